/* configuration.c: one Revision for each generation of a Configuration. */
#include "serving/configuration.h"

#include <inttypes.h>
#include <stdio.h>

#include "api/names.h"
#include "base/json_tree.h"
#include "base/text.h"
#include "cluster/peek.h"
#include "serving/child.h"
#include "serving/reconcilers.h"
#include "serving/routing_state.h"

#define LATEST_CREATED "status.latestCreatedRevisionName"
#define LATEST_READY "status.latestReadyRevisionName"

int64_t configuration_generation_of(const json_t *revision)
{
    const char *label = obj_label(revision, LABEL_CONFIGURATION_GENERATION);
    int64_t generation = 0;
    return label && text_to_i64(label, 0, INT64_MAX, &generation) ? generation : 0;
}

bool configuration_matches(const json_t *configuration, const json_t *revision)
{
    return obj_controlled_by(revision, configuration) &&
           (configuration_generation_of(revision) == obj_generation(configuration) ||
            obj_equal(obj_get(revision, "spec"), obj_get(configuration, "spec.template.spec")));
}

static struct name_text revision_name(const json_t *configuration)
{
    const char *own = obj_str(configuration, "spec.template.metadata.name");
    if (!text_empty(own))
        return child_name(own, "");
    char suffix[24];
    snprintf(suffix, sizeof suffix, "-%05" PRId64, obj_generation(configuration));
    return child_name(obj_name(configuration), suffix);
}

static json_t *desired_revision(const json_t *configuration, const char *name, int64_t now_ms)
{
    const json_t *template = obj_get(configuration, "spec.template");
    json_t *revision = child_new(KIND_REVISION, name, template, NULL);
    obj_set_str(revision, "metadata.namespace", obj_namespace(configuration));
    obj_set_controller(revision, configuration);
    obj_set(revision, "spec", obj_copy(obj_get(template, "spec")));

    char generation[24];
    snprintf(generation, sizeof generation, "%" PRId64, obj_generation(configuration));
    obj_set_label(revision, LABEL_CONFIGURATION, obj_name(configuration));
    obj_set_label(revision, LABEL_CONFIGURATION_UID, obj_uid(configuration));
    obj_set_label(revision, LABEL_CONFIGURATION_GENERATION, generation);
    obj_set_label(revision, LABEL_SERVICE, obj_label(configuration, LABEL_SERVICE));
    obj_set_label(revision, LABEL_SERVICE_UID, obj_label(configuration, LABEL_SERVICE_UID));
    obj_set_annotation(revision, ANNOTATION_CREATOR,
                       obj_annotation(configuration, ANNOTATION_LAST_MODIFIER));

    const char *routes = obj_annotation(configuration, ANNOTATION_ROUTES);
    obj_set_annotation(revision, ANNOTATION_ROUTES, routes);
    routing_state_set(revision, routes ? ROUTING_STATE_ACTIVE : ROUTING_STATE_PENDING, now_ms);
    return revision;
}

static json_t *ensure_revision(struct pass *pass, const json_t *configuration, struct err *err)
{
    struct name_text name = revision_name(configuration);
    json_auto_t *revision = cluster_peek(pass->cluster, KIND_REVISION, pass->ns, name.text);
    if (revision && configuration_matches(configuration, revision))
        return take(revision);
    if (revision) {
        pass_track(pass, KIND_REVISION, pass->ns, name.text);
        err_set(err, ERR_EXISTS, "a Revision \"%s\" already exists, %s", name.text,
                obj_controlled_by(revision, configuration) ? "with another spec"
                                                           : "and belongs to something else");
        return NULL;
    }
    json_auto_t *want = desired_revision(configuration, name.text, pass->now_ms);
    revision = cluster_create(pass->cluster, KIND_REVISION, want, NULL, err);
    if (revision)
        pass_event(pass, configuration, "Normal", "Created", "Created Revision \"%s\"", name.text);
    return take(revision);
}

/* While the latest Revision is not ready, an earlier one that became ready late may still take
 * over, but never one older than the present choice. */
static void advance_latest_ready(struct pass *pass, json_t *configuration)
{
    json_auto_t *present =
        cluster_peek(pass->cluster, KIND_REVISION, pass->ns, obj_str(configuration, LATEST_READY));
    int64_t best = configuration_generation_of(present);
    if (best + 1 >= obj_generation(configuration))
        return;
    json_auto_t *revisions = cluster_list_owned(pass->cluster, KIND_REVISION, configuration);
    obj_each(revision, revisions) {
        if (obj_ready(revision) && configuration_generation_of(revision) > best) {
            best = configuration_generation_of(revision);
            obj_set_str(configuration, LATEST_READY, obj_name(revision));
        }
    }
}

static void follow_revision(const struct conditions *set, const json_t *revision)
{
    const char *cause = condition_message(revision, CONDITION_READY);
    if (obj_ready(revision))
        conditions_mark_true(set, CONDITION_READY);
    else if (obj_failed(revision))
        conditions_mark_false(set, CONDITION_READY, "RevisionFailed",
                              "Revision \"%s\" failed with message: %s", obj_name(revision), cause);
    else if (*cause)
        conditions_mark_unknown(set, CONDITION_READY, condition_reason(revision, CONDITION_READY),
                                "Revision \"%s\" is waiting: %s", obj_name(revision), cause);
    else
        conditions_mark(set, CONDITION_READY, CONDITION_UNKNOWN, NULL, NULL);
}

static bool reconcile(struct pass *pass, json_t *configuration, struct err *err)
{
    const struct conditions set = {configuration, NULL, pass->now_ms};

    json_auto_t *latest = ensure_revision(pass, configuration, err);
    if (!latest) {
        conditions_mark_false(&set, CONDITION_READY, "RevisionFailed",
                              "Revision creation failed with message: %s.", err->message);
        return false;
    }
    obj_set_str(configuration, LATEST_CREATED, obj_name(latest));
    follow_revision(&set, latest);
    if (!obj_ready(latest)) {
        advance_latest_ready(pass, configuration);
    } else if (!text_eq(obj_str(configuration, LATEST_READY), obj_name(latest))) {
        obj_set_str(configuration, LATEST_READY, obj_name(latest));
        pass_event(pass, configuration, "Normal", "LatestReadyUpdate",
                   "LatestReadyRevisionName updated to \"%s\"", obj_name(latest));
    }
    return true;
}

/* Replica counts change with every wake-up, and mean nothing here. */
static void on_revision(struct controller *controller, void *context,
                        const struct cluster_change *change)
{
    (void)context;
    const char *name = obj_label(change->after ?: change->before, LABEL_CONFIGURATION);
    if (name && (!change->after || !obj_equal(condition_get(change->before, CONDITION_READY),
                                              condition_get(change->after, CONDITION_READY))))
        controller_enqueue(controller, change->ns, name);
}

const struct controller_type configuration_controller = {
    .name = "configuration",
    .kind = KIND_CONFIGURATION,
    .height = HEIGHT_CONFIGURATION,
    .edits_only_status = true,
    .reconcile = reconcile,
    .conditions = true,
    .watches = CONTROLLER_WATCHES({KIND_REVISION, .map = on_revision}),
};
