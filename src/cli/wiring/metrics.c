#include "cli/wiring/metrics.h"

#include "base/alloc.h"
#include "base/text.h"
#include "telemetry/exposition.h"

static const struct backlog_family {
    const char *suffix, *type, *field, *help;
} backlog_families[] = {
    {"backlog_events", "gauge", "backlog", "Events that are not delivered yet"},
    {"backlog_bytes", "gauge", "backlogBytes", "The size of those"},
    {"failed_events", "gauge", "failed", "Events that are kept after their last try failed"},
    {"delivered_events_total", "counter", "delivered", "Events that were delivered"},
    {"dead_lettered_events_total", "counter", "deadLettered",
     "Events that went to the dead letter sink"},
    {"dropped_events_total", "counter", "dropped", "Events that were dropped for lack of room"},
};

static const struct topic_kind {
    const char *kind, *label, *subscriber, *subscriber_label;
} topic_kinds[] = {
    {"Broker", "broker_name", "trigger", "trigger_name"},
    {"Channel", "channel_name", "subscription", "subscription_name"},
};

static void write_backlog(struct buf *out, const struct topic_kind *kind,
                          const struct backlog_family *family, const json_t *topics)
{
    scoped(free_drop) char *name = xasprintf("knap_%s_%s", kind->subscriber, family->suffix);
    bool headed = false;
    obj_each(topic, topics) {
        if (!text_eq(obj_str(topic, "kind"), kind->kind))
            continue;
        obj_each(subscriber, obj_get(topic, "subscribers")) {
            if (!headed)
                exposition_family(out, name, family->type, family->help);
            headed = true;
            scoped(buf_fini) struct buf labels = {0};
            exposition_label(&labels, "namespace_name", obj_str(topic, "namespace"));
            exposition_label(&labels, kind->label, obj_str(topic, "name"));
            exposition_label(&labels, kind->subscriber_label, obj_str(subscriber, "name"));
            exposition_sample(out, name, "", &labels,
                              (double)obj_int(subscriber, family->field, 0));
        }
    }
}

void metrics_write_backlogs(struct buf *out, const json_t *topics)
{
    for (size_t kind = 0; kind < countof(topic_kinds); kind++)
        for (size_t family = 0; family < countof(backlog_families); family++)
            write_backlog(out, &topic_kinds[kind], &backlog_families[family], topics);
}

/* With `holder` (may be NULL) among the labels. */
static void write_device(struct buf *out, const char *name, const json_t *device,
                         const json_t *holder, double value)
{
    scoped(buf_fini) struct buf labels = {0};
    exposition_label(&labels, "resource", obj_str(device, "resource"));
    exposition_label(&labels, "device", obj_str(device, "name"));
    exposition_label(&labels, "namespace_name", obj_str(holder, "namespace"));
    exposition_label(&labels, "revision_name", obj_str(holder, "revision"));
    exposition_label(&labels, "state", obj_str(holder, "state"));
    exposition_sample(out, name, "", &labels, value);
}

void metrics_write_devices(struct buf *out, const json_t *devices)
{
    static const char in_use[] = "knap_device_in_use", waiting[] = "knap_device_waiting_pods",
                      holder[] = "knap_device_holder";
    if (!json_array_size(devices))
        return;
    exposition_family(out, in_use, "gauge", "1 if a pod has the device, else 0");
    obj_each(device, devices)
        write_device(out, in_use, device, NULL, obj_get(device, "holder") != NULL);
    exposition_family(out, waiting, "gauge", "Pods that wait for the device, or for any like it");
    obj_each(device, devices)
        write_device(out, waiting, device, NULL,
                     (double)json_array_size(obj_get(device, "waiting")));
    exposition_family(out, holder, "gauge", "1, with the revision that has the device");
    obj_each(device, devices)
        if (obj_get(device, "holder"))
            write_device(out, holder, device, obj_get(device, "holder"), 1);
}
