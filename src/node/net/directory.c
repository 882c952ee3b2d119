#include "node/net/directory.h"

#include <arpa/inet.h>

#include "api/object.h"
#include "base/address.h"
#include "base/alloc.h"
#include "base/text.h"

static bool parse_backend_ip(const char *text, struct in_addr *ip)
{
    if (!text || inet_pton(AF_INET, text, ip) != 1)
        return false;
    uint32_t bits = ntohl(ip->s_addr);
    return bits >> 24 != 0 && bits >> 24 != 127 && bits >> 16 != 0xa9fe && !IN_MULTICAST(bits);
}

static bool is_tcp(const json_t *port)
{
    return text_eq(obj_str(port, "protocol") ?: "TCP", "TCP");
}

/* A Service's port and its endpoints' port are paired by name. */
static void add_backends(struct buf *out, struct in_addr ip, const json_t *object,
                         const json_t *subset)
{
    size_t before = out->len;
    obj_each(port, obj_get(object, "spec.ports")) {
        obj_each(target, obj_get(subset, "ports")) {
            struct backend backend = {ip, obj_int(port, "port", 0), obj_int(target, "port", 0)};
            if (is_tcp(port) && text_eq(obj_str(port, "name"), obj_str(target, "name")))
                buf_add(out, &backend, sizeof backend);
        }
    }
    if (out->len == before)
        buf_add(out, &(struct backend){.ip = ip}, sizeof(struct backend));
}

struct service *service_new(const json_t *object, const json_t *endpoints)
{
    scoped(buf_fini) struct buf backends = {0};
    obj_each(subset, obj_get(endpoints, "subsets")) {
        obj_each(address, obj_get(subset, "addresses")) {
            struct in_addr ip;
            if (parse_backend_ip(obj_str(address, "ip"), &ip))
                add_backends(&backends, ip, object, subset);
        }
    }
    struct service *service = xcalloc(1, sizeof *service + backends.len);
    service->name = xasprintf("%s.%s", obj_name(object), obj_namespace(object));
    service->sticky = text_eq(obj_str(object, "spec.sessionAffinity"), "ClientIP");
    service->backend_count = backends.len / sizeof(struct backend);
    memcpy(service->backends, buf_slice(&backends).data, backends.len);
    if (text_eq(obj_str(object, "spec.type"), "ExternalName"))
        service->alias = xstrdup(obj_str(object, "spec.externalName") ?: "");
    else
        inet_pton(AF_INET, obj_str(object, "spec.clusterIP") ?: "", &service->cluster_ip);
    return service;
}

void service_free(struct service *service)
{
    if (!service)
        return;
    free(service->name);
    free(service->alias);
    free(service);
}

const struct backend *service_pick(struct service *service, uint16_t port, struct in_addr client)
{
    size_t count = 0;
    for (size_t i = 0; i < service->backend_count; i++)
        count += service->backends[i].port == port;
    if (count == 0)
        return NULL;
    size_t skip = (service->sticky ? ntohl(client.s_addr) : service->turn++) % count;
    const struct backend *backend = service->backends;
    while (backend->port != port || skip-- > 0)
        backend++;
    return backend;
}

static struct address_text ip_key(struct in_addr ip)
{
    struct address_text key;
    inet_ntop(AF_INET, &ip, key.text, sizeof key.text);
    return key;
}

struct service *directory_find_ip(const struct directory *directory, struct in_addr ip)
{
    return map_get(&directory->by_ip, ip_key(ip).text);
}

void directory_remove(struct directory *directory, const char *name)
{
    struct service *service = map_remove(&directory->by_name, name);
    if (service && directory_find_ip(directory, service->cluster_ip) == service)
        map_remove(&directory->by_ip, ip_key(service->cluster_ip).text);
    service_free(service);
}

void directory_put(struct directory *directory, struct service *service)
{
    directory_remove(directory, service->name);
    map_put(&directory->by_name, service->name, service);
    if (service->cluster_ip.s_addr)
        map_put(&directory->by_ip, ip_key(service->cluster_ip).text, service);
}

void directory_fini(struct directory *directory)
{
    map_foreach(entry, &directory->by_name)
        service_free(entry->value);
    map_fini(&directory->by_name);
    map_fini(&directory->by_ip);
}
