/* directory.h: the core Services, in the compact form that DNS and the relay read. No I/O. */
#pragma once

#include <jansson.h>
#include <netinet/in.h>

#include "base/map.h"

struct backend {
    struct in_addr ip;
    uint16_t port, target_port; /* the Service's and its own; 0 if the Service has no ports */
};

struct service {
    char *name;                /* "name.namespace" */
    char *alias;               /* of an ExternalName Service; else NULL */
    struct in_addr cluster_ip; /* 0 if it has none */
    bool sticky;               /* sessionAffinity ClientIP */
    size_t turn;
    size_t backend_count;
    struct backend backends[];
};

/* From the objects; `endpoints` may be NULL. Endpoints that would lead to this machine's loopback
 * or link-local addresses are left out. */
struct service *service_new(const json_t *object, const json_t *endpoints);
void service_free(struct service *service);

/* The backend for a new connection from `client` to that port, or NULL. */
const struct backend *service_pick(struct service *service, uint16_t port, struct in_addr client);

/* Start from {0}. */
struct directory {
    struct map by_name, by_ip;
};

/* Takes `service`, in place of any of its name. */
void directory_put(struct directory *directory, struct service *service);
void directory_remove(struct directory *directory, const char *name);
struct service *directory_find_ip(const struct directory *directory, struct in_addr ip);
void directory_fini(struct directory *directory);
