#include "eventing/plane/entrance.h"

#include "base/alloc.h"
#include "eventing/plane/plane.h"
#include "telemetry/meter.h"

enum {
    KEY_MAX = 512
};

struct entrance *entrance_new(enum entrance_kind kind, char *label)
{
    struct entrance *entrance = xcalloc(1, sizeof *entrance);
    entrance->refs = 1;
    entrance->kind = kind;
    entrance->label = label;
    entrance->max_event_bytes = PLANE_DEFAULT_EVENT_BYTES;
    return entrance;
}

struct entrance *entrance_ref(struct entrance *entrance)
{
    entrance->refs++;
    return entrance;
}

void entrance_unref(void *pointer)
{
    struct entrance *entrance = pointer;
    if (!entrance || --entrance->refs)
        return;
    if (entrance->sink.release)
        entrance->sink.release(entrance->sink.arg);
    if (entrance->matcher)
        ce_matcher_free(entrance->matcher);
    eventlog_topic_unref(entrance->topic);
    meter_unref(entrance->meter);
    free(entrance->readers);
    free(entrance->label);
    free(entrance);
}

char *entrance_key_by_host(const char *service, const char *ns)
{
    return xasprintf("%s.%s", service, ns);
}

char *entrance_key_by_path(const char *service, const char *ns, const char *name)
{
    return xasprintf("%s." SYSTEM_NAMESPACE "/%s/%s", service, ns, name);
}

struct slice entrance_service_of(struct slice authority)
{
    struct slice host = slice_cut(&authority, ':'), rest = host;
    struct slice service = slice_cut(&rest, '.'), ns = slice_cut(&rest, '.');
    if (!ns.len || (rest.len && !slice_eq_nocase(slice_cut(&rest, '.'), SLICE("svc"))))
        return (struct slice){0};
    return (struct slice){host.data, service.len + 1 + ns.len};
}

enum entrance_found entrance_find(const struct map *entrances, struct slice authority,
                                  struct slice target, struct entrance **entrance)
{
    static const struct slice ingress = SLICE_INIT("-ingress." SYSTEM_NAMESPACE);
    struct slice service = entrance_service_of(authority);
    char key[KEY_MAX];
    if (!service.data || service.len > KEY_MAX / 2)
        return ENTRANCE_FOREIGN;
    for (size_t i = 0; i < service.len; i++)
        key[i] = ascii_lower(service.data[i]);
    service.data = key;

    bool by_path = service.len > ingress.len &&
                   slice_eq(slice_skip(service, service.len - ingress.len), ingress);
    if (!by_path) {
        *entrance = map_get_slice(entrances, service);
        if (!*entrance)
            return ENTRANCE_FOREIGN;
        return slice_cut(&target, '?').len <= 1 ? ENTRANCE_FOUND : ENTRANCE_MISSING;
    }

    if (target.len && target.data[target.len - 1] == '/')
        target.len--;
    size_t slashes = 0;
    for (size_t i = 0; i < target.len; i++)
        slashes += target.data[i] == '/';
    if (target.len && slashes != 2)
        return ENTRANCE_BAD_PATH;
    if (!target.len || service.len + target.len > sizeof key)
        return ENTRANCE_MISSING;
    memcpy(key + service.len, target.data, target.len);
    *entrance = map_get_slice(entrances, (struct slice){key, service.len + target.len});
    return *entrance ? ENTRANCE_FOUND : ENTRANCE_MISSING;
}
