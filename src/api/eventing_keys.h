/* eventing_keys.h: the labels, annotations and well-known names of Knative Eventing. */
#pragma once

#include "api/keys.h"

#define EVENTING_NAMESPACE "knative-eventing"
/* Core Services of that namespace. Below each, an object has the path /NAMESPACE/NAME. */
#define BROKER_INGRESS "broker-ingress"
#define KAFKA_SINK_INGRESS "kafka-sink-ingress"
#define BROKER_INGRESS_HOST BROKER_INGRESS "." EVENTING_NAMESPACE "." CLUSTER_SERVICE_DOMAIN
#define KAFKA_SINK_INGRESS_HOST KAFKA_SINK_INGRESS "." EVENTING_NAMESPACE "." CLUSTER_SERVICE_DOMAIN

#define PREFIX_EVENTING "eventing.knative.dev/"
#define PREFIX_MESSAGING "messaging.knative.dev/"

#define LABEL_BROKER PREFIX_EVENTING "broker"

#define ANNOTATION_BROKER_CLASS PREFIX_EVENTING "broker.class"
#define ANNOTATION_INJECTION PREFIX_EVENTING "injection"
#define ANNOTATION_DEPENDENCY "knative.dev/dependency"
#define ANNOTATION_SUBSCRIBABLE PREFIX_MESSAGING "subscribable"

/* In the status of a Trigger or a Subscription: counts of its events. */
#define ANNOTATION_BACKLOG PREFIX_KNAP "backlog"
#define ANNOTATION_FAILED PREFIX_KNAP "failed"
#define ANNOTATION_DROPPED PREFIX_KNAP "dropped"

#define BROKER_CLASS_KAFKA "Kafka"
#define BROKER_CLASS_DEFAULT "MTChannelBasedBroker"
