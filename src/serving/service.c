/* service.c: a Service is a Configuration and a Route of the same name. */
#include "base/json_tree.h"
#include "base/text.h"
#include "cluster/peek.h"
#include "serving/child.h"
#include "serving/configuration.h"
#include "serving/reconcilers.h"

#define CONFIGURATIONS_READY "ConfigurationsReady"
#define ROUTES_READY "RoutesReady"

static const char *const dependents[] = {CONFIGURATIONS_READY, ROUTES_READY, NULL};

static json_t *desired_configuration(const json_t *service)
{
    static const char *const dropped[] = {ANNOTATION_ROLLOUT_DURATION,
                                          ANNOTATION_ROLLOUT_DURATION_LEGACY, NULL};
    json_t *configuration = child_new(KIND_CONFIGURATION, obj_name(service), service, dropped);
    obj_set_label(configuration, LABEL_SERVICE, obj_name(service));
    obj_set_label(configuration, LABEL_SERVICE_UID, obj_uid(service));
    /* So that the first Revision is born active. From then on routing_state.c keeps the list. */
    obj_set_annotation(configuration, ANNOTATION_ROUTES, obj_name(service));
    obj_set(configuration, "spec.template", obj_copy(obj_get(service, "spec.template")));
    return configuration;
}

static json_t *desired_route(const json_t *service)
{
    json_t *route = child_new(KIND_ROUTE, obj_name(service), service, NULL);
    obj_set_label(route, LABEL_SERVICE, obj_name(service));
    json_t *traffic = obj_copy(obj_get(service, "spec.traffic"));
    obj_each(target, traffic)
        if (text_empty(obj_str(target, "revisionName")))
            obj_set_str(target, "configurationName", obj_name(service));
    obj_set(route, "spec.traffic", traffic);
    return route;
}

static void copy_field(json_t *service, const json_t *child, const char *path)
{
    obj_set(service, path, obj_copy(obj_get(child, path)));
}

static void follow_configuration(const struct conditions *set, const json_t *configuration)
{
    if (!obj_observed(configuration)) {
        conditions_mark_unknown(set, CONFIGURATIONS_READY, "OutOfDate",
                                "The Configuration has not caught up with the latest change.");
        return;
    }
    copy_field(set->object, configuration, "status.latestCreatedRevisionName");
    copy_field(set->object, configuration, "status.latestReadyRevisionName");
    conditions_propagate(set, CONFIGURATIONS_READY, configuration, CONDITION_READY);
}

/* A Route's generation does not change when the latest ready Revision does, so its Ready condition
 * can be true of the Revision before. */
static bool traffic_migrated(const json_t *route, const json_t *configuration)
{
    const char *latest = obj_str(configuration, "status.latestReadyRevisionName");
    obj_each(target, obj_get(route, "status.traffic"))
        if (obj_bool(target, "latestRevision", false) &&
            !text_eq(obj_str(target, "revisionName"), latest))
            return false;
    return true;
}

static void follow_route(const struct conditions *set, const json_t *route,
                         const json_t *configuration)
{
    if (!obj_observed(route)) {
        conditions_mark_unknown(set, ROUTES_READY, "OutOfDate",
                                "The Route has not caught up with the latest change.");
        return;
    }
    copy_field(set->object, route, "status.url");
    copy_field(set->object, route, "status.address");
    copy_field(set->object, route, "status.traffic");
    if (obj_ready(route) && !traffic_migrated(route, configuration))
        conditions_mark_unknown(set, ROUTES_READY, "TrafficNotMigrated",
                                "Traffic has not moved to the latest Revision yet.");
    else
        conditions_propagate(set, ROUTES_READY, route, CONDITION_READY);
}

/* The traffic block may name the Revision that the Configuration is about to create. A Route that
 * saw the name first would fail for a moment, and clients that wait take that as final. */
static bool route_must_wait(const json_t *service, const json_t *configuration)
{
    if (obj_observed(configuration))
        return false;
    obj_each(target, obj_get(service, "spec.traffic"))
        if (!text_empty(obj_str(target, "revisionName")))
            return true;
    return false;
}

/* child_apply, with an Event for a new child. */
static json_t *apply_child(struct pass *pass, const struct conditions *set, const char *type,
                           const json_t *want, const char *const *keep, struct err *err)
{
    const struct kind *kind = kind_of(want);
    bool existed = cluster_has(pass->cluster, kind->id, pass->ns, obj_name(want));
    json_t *child = child_apply(pass, set, type, want, keep, err);
    if (child && !existed)
        pass_event(pass, set->object, "Normal", "Created", "Created %s \"%s\"", kind->name,
                   obj_name(want));
    return child;
}

static bool reconcile(struct pass *pass, json_t *service, struct err *err)
{
    const struct conditions set = {service, dependents, pass->now_ms};

    static const char *const keep[] = {"metadata.annotations." ANNOTATION_ROUTES, NULL};
    json_auto_t *want_configuration = desired_configuration(service);
    json_auto_t *configuration =
        apply_child(pass, &set, CONFIGURATIONS_READY, want_configuration, keep, err);
    if (!configuration)
        return false;
    follow_configuration(&set, configuration);
    if (route_must_wait(service, configuration))
        return true;

    const char *name = obj_str(configuration, "spec.template.metadata.name");
    json_auto_t *named = text_empty(name) ? NULL : pass_peek(pass, KIND_REVISION, pass->ns, name);
    if (named && !configuration_matches(configuration, named)) {
        conditions_mark_false(&set, ROUTES_READY, "RevisionNameTaken",
                              "The name \"%s\" belongs to a different Revision, so traffic stays "
                              "where it is. Give the template another name.",
                              name);
        return child_pass_key(pass, service, KIND_ROUTE, pass->name, err);
    }

    json_auto_t *want_route = desired_route(service);
    json_auto_t *route = apply_child(pass, &set, ROUTES_READY, want_route, NULL, err);
    if (!route)
        return false;
    follow_route(&set, route, configuration);
    return true;
}

const struct controller_type service_controller = {
    .name = "service",
    .kind = KIND_SERVICE,
    .height = HEIGHT_SERVICE,
    .edits_only_status = true,
    .reconcile = reconcile,
    .conditions = true,
    .dependents = dependents,
    .owns = CONTROLLER_OWNS(KIND_CONFIGURATION, KIND_ROUTE),
};
