#include "eventing/source/source.h"

#include "base/alloc.h"
#include "base/json.h"
#include "eventing/control/destination.h"

char *source_key(const struct pass *pass)
{
    return xasprintf("%s/%s", pass->ns, pass->name);
}

bool source_resolve_sink(struct pass *pass, const struct conditions *set)
{
    json_t *source = set->object;
    const json_t *dead_letter_spec = obj_get(source, "spec.delivery.deadLetterSink");
    scoped(destination_fini) struct destination sink = {0}, dead_letter = {0};
    scoped(err_fini) struct err err = {0};
    if (!destination_resolve(pass, obj_get(source, "spec.sink"), &sink, &err)) {
        conditions_mark_false(set, CONDITION_SINK_PROVIDED, "NotFound", "%s", err.message);
    } else if (dead_letter_spec &&
               !destination_resolve(pass, dead_letter_spec, &dead_letter, &err)) {
        conditions_mark_false(set, CONDITION_SINK_PROVIDED, "DeadLetterSinkNotFound", "%s",
                              err.message);
        destination_fini(&sink);
    } else {
        conditions_mark_true(set, CONDITION_SINK_PROVIDED);
    }
    destination_write(&sink, source, "status.sink");
    destination_write(&dead_letter, source, "status.deadLetterSink");
    return sink.url != NULL;
}

void source_mark_no_oidc(const struct conditions *set, const char *type)
{
    conditions_mark(set, type, CONDITION_TRUE, "authentication-oidc feature disabled", NULL);
}

void source_declare_event(json_t *source, const char *type, const char *event_source)
{
    json_array_append_new(obj_ensure_array(source, "status.ceAttributes"),
                          json_pack("{s:s, s:s}", "type", type, "source", event_source));
}
