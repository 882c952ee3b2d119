/* source_keys.h: the labels and annotations of Eventing's sources. */
#pragma once

#include "api/keys.h"

#define LABEL_SOURCE "sources.knative.dev/source"
#define LABEL_CONTAINER_SOURCE "sources.knative.dev/containerSource"
#define LABEL_BINDING_EXCLUDE "bindings.knative.dev/exclude"
#define LABEL_KAFKA_KEY_TYPE "kafkasources.sources.knative.dev/key-type"

#define ANNOTATION_SKIP_PERMISSIONS "features.knative.dev/apiserversource-skip-permissions-check"
/* What a KafkaSource does with a record that could not be delivered: "hold" or "skip". */
#define ANNOTATION_ON_FAILURE PREFIX_KNAP "on-failure"
