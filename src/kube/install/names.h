/* names.h: what an installation calls its objects. All are in SYSTEM_NAMESPACE, or in none. */
#pragma once

#include "api/keys.h"

/* The StatefulSet and its headless Service, the ServiceAccount, the Lease, the roles, the webhook
 * configurations, and the value of the pods' LABEL_APP. */
#define INSTALL_NAME "knap"
#define INSTALL_USER "system:serviceaccount:" SYSTEM_NAMESPACE ":" INSTALL_NAME
#define INSTALL_OPERATOR "knap-operator" /* the account of the console and of `knap events` */
#define INSTALL_DATA_DIR "/var/lib/knap"
#define INSTALL_INGRESS_CLASS "knap.ingress.networking.knative.dev"

#define INSTALL_SUMMARY "Knative Serving and Eventing as one small program"
#define INSTALL_MIN_KUBERNETES "1.28.0" /* for the webhooks' matchConditions */

#define INSTALL_GATEWAY_SERVICE "knap-gateway"   /* ports 80 and 443 */
#define INSTALL_INTERNAL_SERVICE "knap-internal" /* port 80 */
#define INSTALL_WEBHOOK_SERVICE "knap-webhook"
#define INSTALL_WEBHOOK_SECRET "knap-webhook-certs"

enum install_port {
    INSTALL_PORT_PUBLIC = 8080,
    INSTALL_PORT_TLS = 8443,
    INSTALL_PORT_INTERNAL = 8081,
    INSTALL_PORT_METRICS = 9090,
    INSTALL_PORT_WEBHOOKS = 9443,
    INSTALL_PORT_PEERS = 7443,
    INSTALL_PORT_API = 6443,
    INSTALL_PORT_HEALTH = 8022,
};

#define WEBHOOK_PATH_DEFAULT "/default"
#define WEBHOOK_PATH_VALIDATE "/validate"
#define WEBHOOK_PATH_BIND "/bind"
#define WEBHOOK_PATH_CONVERT "/convert"

/* On the objects whose caBundle knap keeps. */
#define LABEL_CALLS_WEBHOOK PREFIX_KNAP "calls-webhook"

#define LABEL_ADDRESSABLE "duck.knative.dev/addressable"
#define LABEL_PODSPECABLE "duck.knative.dev/podspecable"
#define LABEL_SOURCE "duck.knative.dev/source"
