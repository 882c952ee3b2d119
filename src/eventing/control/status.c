/* The conditions that several kinds have. */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"
#include "eventing/control/reconcilers.h"
#include "eventing/plane/totals.h"

#define BACKLOG_HAS_ROOM "BacklogHasRoom"
#define DELIVERING "Delivering"

void mark_no_policies(const struct conditions *set)
{
    conditions_mark(set, EVENT_POLICIES_READY, CONDITION_TRUE, "OIDCDisabled",
                    "Whoever can reach the address may send events.");
}

void mark_no_identity(const struct conditions *set)
{
    conditions_mark(set, OIDC_IDENTITY_CREATED, CONDITION_TRUE,
                    "authentication-oidc feature disabled", NULL);
}

void mark_outcome(const struct conditions *set, const char *type, const char *reason,
                  const struct err *err)
{
    if (err->code)
        conditions_mark(set, type, CONDITION_FALSE, reason, err->message);
    else
        conditions_mark_true(set, type);
}

void mark_like(const struct conditions *set, const char *type, const json_t *other)
{
    const char *kind = obj_str(other, "kind");
    scoped(free_drop) char *reason = xasprintf("%sNotConfigured", kind);
    if (obj_get(other, "status.observedGeneration") && !obj_observed(other))
        conditions_mark_unknown(set, type, "GenerationNotEqual",
                                "%s %s has changed, and its status has not yet.", kind,
                                obj_name(other));
    else if (!condition_get(other, CONDITION_READY))
        conditions_mark_unknown(set, type, reason, "%s %s does not say whether it is ready.", kind,
                                obj_name(other));
    else
        conditions_propagate(set, type, other, CONDITION_READY);
}

void mark_address(const struct conditions *set, const char *url)
{
    address_write(set->object, url);
    if (url)
        conditions_mark_true(set, ADDRESSABLE);
    else
        conditions_mark_unknown(set, ADDRESSABLE, "NoAddress", "It cannot take events yet.");
}

void mark_dead_letter_sink(const struct conditions *set, const struct destination *sink,
                           const struct err *err)
{
    destination_write(sink, set->object, "status.deadLetterSink");
    if (sink->url || err->code)
        mark_outcome(set, DEAD_LETTER_SINK_RESOLVED, "Unable to get the dead letter sink's URI",
                     err);
    else
        conditions_mark(set, DEAD_LETTER_SINK_RESOLVED, CONDITION_TRUE,
                        "DeadLetterSinkNotConfigured", "No dead letter sink is configured.");
}

void resolve_dead_letter_sink(struct pass *pass, const struct conditions *set)
{
    const json_t *spec = obj_get(set->object, "spec.delivery.deadLetterSink");
    scoped(destination_fini) struct destination sink = {0};
    scoped(err_fini) struct err err = {0};
    if (spec)
        destination_resolve(pass, spec, &sink, &err);
    mark_dead_letter_sink(set, &sink, &err);
}

/* A new reason is also worth an Event, which outlasts the trouble. */
static void warn(struct pass *pass, const struct conditions *set, const char *type,
                 const char *reason, const char *message)
{
    if (!text_eq(condition_reason(set->object, type), reason))
        pass_event(pass, set->object, "Warning", reason, "%s", message);
    conditions_mark(set, type, CONDITION_FALSE, reason, message);
}

void mark_log(struct pass *pass, const struct conditions *set, struct plane_topic_name topic)
{
    const struct eventing_control *control = pass->context;
    struct plane_topic_state state;
    if (!plane_read_topic(control->plane, topic, &state))
        return;
    totals_add_topic(&state, totals_find(control->elsewhere, topic));
    bool full = state.pressure == PLANE_FULL;
    scoped(free_drop) char *message = xasprintf(
        "Undelivered events take %s the quota of %" PRId64
        " bytes. %s for subscribers that are behind are refused. Mend those, or raise " PREFIX_KNAP
        "quota.",
        full ? "all" : "over half", state.quota_bytes,
        full ? "New events" : "Once it is used up, new events");
    if (*state.problem)
        warn(pass, set, LOG_HAS_ROOM, "LogNotWritable", state.problem);
    else if (state.pressure != PLANE_ROOMY)
        warn(pass, set, LOG_HAS_ROOM, full ? "LogFull" : "LogFilling", message);
    else
        conditions_mark_true(set, LOG_HAS_ROOM);
}

static char *describe_cap(const struct plane_subscriber_state *state, bool reject)
{
    bool full = state->pressure == PLANE_FULL;
    struct buf text = {0};
    buf_printf(&text, "Waiting and failed events %s the cap of ",
               full ? "have reached" : "take over half");
    if (state->max_backlog)
        buf_printf(&text, "%" PRId64 " events or ", state->max_backlog);
    buf_printf(&text,
               "%" PRId64 " bytes. At the cap, %s. Mend the subscriber, or raise " PREFIX_KNAP
               "max-backlog%s.",
               state->max_backlog_bytes,
               reject ? "producers of its events get 429" : "the oldest are dropped",
               state->max_backlog ? "" : "-size");
    return buf_take(&text);
}

void mark_backlog(struct pass *pass, const struct conditions *set, struct plane_topic_name topic,
                  bool reject)
{
    const struct eventing_control *control = pass->context;
    struct plane_subscriber_state state;
    if (!plane_read_subscriber(control->plane, topic, obj_uid(set->object), &state))
        return;
    const json_t *others = obj_get(totals_find(control->elsewhere, topic), "subscribers");
    totals_add_subscriber(&state, obj_find(others, "name", obj_name(set->object)));
    obj_set(set->object, "status.annotations",
            json_pack("{s:o, s:o, s:o}", ANNOTATION_BACKLOG,
                      json_sprintf("%" PRId64, state.backlog.waiting), ANNOTATION_FAILED,
                      json_sprintf("%" PRId64, state.backlog.failed), ANNOTATION_DROPPED,
                      json_sprintf("%" PRId64, state.backlog.dropped)));

    scoped(free_drop) char *message = describe_cap(&state, reject);
    if (state.pressure == PLANE_ROOMY)
        conditions_mark_true(set, BACKLOG_HAS_ROOM);
    else
        warn(pass, set, BACKLOG_HAS_ROOM,
             state.pressure == PLANE_FULL ? "BacklogFull" : "BacklogFilling", message);
    if (*state.problem)
        conditions_mark(set, DELIVERING, CONDITION_FALSE, "AttemptFailed", state.problem);
    else
        conditions_mark_true(set, DELIVERING);
}

void forget_backlog(json_t *member)
{
    obj_set(member, "status.annotations", NULL);
    condition_remove(member, BACKLOG_HAS_ROOM);
    condition_remove(member, DELIVERING);
}
