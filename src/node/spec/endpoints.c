#include "node/spec/endpoints.h"
#include "http/probe/check.h"

#include <ctype.h>

#include "api/condition.h"
#include "api/object.h"
#include "api/selector.h"
#include "base/alloc.h"
#include "base/text.h"
#include "node/spec/plan.h"

/* A named target port may differ from pod to pod. */
static json_t *ports_of(const json_t *service, const json_t *pod)
{
    json_t *ports = json_array();
    obj_each(port, obj_get(service, "spec.ports")) {
        const json_t *target = obj_get(port, "targetPort");
        int number = json_is_string(target) ? 0 : (int)obj_int(port, "port", 0);
        spec_each_container(container, obj_get(pod, "spec"))
            number = container_port(container, target) ?: number;
        if (number)
            json_array_append_new(ports, json_pack("{s:s*, s:i, s:s}", "name",
                                                   obj_str(port, "name"), "port", number,
                                                   "protocol", obj_str(port, "protocol") ?: "TCP"));
    }
    return ports;
}

static json_t *subset_for(json_t *subsets, json_t *ports)
{
    json_t *wanted = json_array_size(ports) ? ports : NULL;
    obj_each(subset, subsets)
        if (obj_equal(obj_get(subset, "ports"), wanted))
            return subset;
    json_t *subset = json_pack("{s:O*}", "ports", wanted);
    json_array_append_new(subsets, subset);
    return subset;
}

json_t *endpoints_subsets(const json_t *service, const json_t *pods)
{
    json_auto_t *subsets = json_array();
    bool everyone = obj_bool(service, "spec.publishNotReadyAddresses", false);
    obj_each(pod, pods) {
        const char *ip = obj_str(pod, "status.podIP"), *phase = obj_str(pod, "status.phase");
        if (!ip || text_eq(phase, "Succeeded") || text_eq(phase, "Failed") ||
            (obj_deleting(pod) && !everyone) ||
            !labels_contain(obj_labels(pod), obj_get(service, "spec.selector")))
            continue;
        json_auto_t *ports = ports_of(service, pod);
        if (json_array_size(ports) == 0 && json_array_size(obj_get(service, "spec.ports")))
            continue;
        bool ready = everyone || condition_is_true(pod, CONDITION_READY);
        json_array_append_new(
            obj_ensure_array(subset_for(subsets, ports), ready ? "addresses" : "notReadyAddresses"),
            json_pack("{s:s, s:{s:s, s:s, s:s, s:s}}", "ip", ip, "targetRef", "kind", "Pod",
                      "namespace", obj_namespace(pod), "name", obj_name(pod), "uid", obj_uid(pod)));
    }
    return json_array_size(subsets) ? take(subsets) : NULL;
}

/* Takes `value`. */
static printf_like(3, 4) void add_link(json_t *links, json_t *value, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    scoped(free_drop) char *name = xvasprintf(fmt, args);
    va_end(args);
    for (char *c = name; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    json_object_set_new(links, name, value);
}

void endpoints_add_links(json_t *links, const json_t *service)
{
    const char *name = obj_name(service), *ip = obj_str(service, "spec.clusterIP");
    add_link(links, json_string(ip), "%s_SERVICE_HOST", name);
    obj_each(port, obj_get(service, "spec.ports")) {
        int number = (int)obj_int(port, "port", 0);
        const char *protocol = text_eq(obj_str(port, "protocol"), "UDP") ? "udp" : "tcp";
        json_auto_t *text = json_sprintf("%d", number);
        json_auto_t *url = json_sprintf("%s://%s:%d", protocol, ip, number);
        if (port_index == 0) {
            add_link(links, json_incref(text), "%s_SERVICE_PORT", name);
            add_link(links, json_incref(url), "%s_PORT", name);
        }
        if (!text_empty(obj_str(port, "name")))
            add_link(links, json_incref(text), "%s_SERVICE_PORT_%s", name, obj_str(port, "name"));
        add_link(links, json_incref(url), "%s_PORT_%d_%s", name, number, protocol);
        add_link(links, json_string(protocol), "%s_PORT_%d_%s_PROTO", name, number, protocol);
        add_link(links, json_incref(text), "%s_PORT_%d_%s_PORT", name, number, protocol);
        add_link(links, json_string(ip), "%s_PORT_%d_%s_ADDR", name, number, protocol);
    }
}
