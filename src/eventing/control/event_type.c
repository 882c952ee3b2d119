/* EventType: an entry in a catalogue, which routes nothing. */
#include "api/event_type.h"

#include "eventing/control/reconcilers.h"

#define REFERENCE_EXISTS "ReferenceExists"

static const char *const dependents[] = {REFERENCE_EXISTS, NULL};

static bool reconcile(struct pass *pass, json_t *event_type, struct err *err)
{
    (void)err;
    const struct conditions set = {event_type, dependents, pass->now_ms};
    scoped(err_fini) struct err missing = {0};
    json_auto_t *ref = event_type_reference(event_type);
    json_decref(ref ? reference_get(pass, ref, &missing) : NULL);
    if (ref)
        mark_outcome(&set, REFERENCE_EXISTS, "ResourceDoesNotExist", &missing);
    else
        conditions_mark(&set, REFERENCE_EXISTS, CONDITION_TRUE, "ReferenceNotSet",
                        "It refers to no object.");
    return true;
}

const struct controller_type event_type_controller = {
    .name = "eventtype",
    .kind = KIND_EVENT_TYPE,
    .reconcile = reconcile,
    .conditions = true,
    .dependents = dependents,
};
