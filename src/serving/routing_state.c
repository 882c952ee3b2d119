#include "serving/routing_state.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json_tree.h"
#include "base/text.h"
#include "cluster/peek.h"
#include "serving/configuration.h"
#include "serving/reconcilers.h"

/* Where a Route names its targets. The status names those that take requests now. */
static const char *const traffic_paths[] = {"spec.traffic", "status.traffic"};

void routing_state_set(json_t *revision, const char *state, int64_t now_ms)
{
    if (text_eq(obj_label(revision, LABEL_ROUTING_STATE), state))
        return;
    obj_set_label(revision, LABEL_ROUTING_STATE, state);
    obj_set_annotation(revision, ANNOTATION_ROUTING_STATE_MODIFIED, time_format(now_ms).text);
}

static void add_item(struct buf *list, struct slice item)
{
    if (list->len)
        buf_add_char(list, ',');
    buf_add_slice(list, item);
}

/* The sorted list with `name` in it, or without. */
static char *list_with(const char *list, const char *name, bool present)
{
    struct buf out = {0};
    for (struct slice rest = slice_of(list); rest.len;) {
        scoped(free_drop) char *item = slice_dup(slice_cut(&rest, ','));
        if (present && strcmp(name, item) < 0) {
            add_item(&out, slice_of(name));
            present = false;
        }
        if (*item && !text_eq(item, name))
            add_item(&out, slice_of(item));
    }
    if (present)
        add_item(&out, slice_of(name));
    return buf_take(&out);
}

/* Writes the object if its list or its state would change. */
static bool write_routes(struct pass *pass, const json_t *object, const char *routes,
                         struct err *err)
{
    enum kind_id kind = kind_of(object)->id;
    const char *state = *routes ? ROUTING_STATE_ACTIVE : ROUTING_STATE_RESERVE;
    if (text_eq(obj_annotation(object, ANNOTATION_ROUTES), routes) &&
        (kind != KIND_REVISION || text_eq(obj_label(object, LABEL_ROUTING_STATE), state)))
        return true;

    json_auto_t *next = obj_copy(object);
    obj_set_annotation(next, ANNOTATION_ROUTES, *routes ? routes : NULL);
    if (kind == KIND_REVISION)
        routing_state_set(next, state, pass->now_ms);
    json_auto_t *stored = cluster_update(pass->cluster, kind, next, NULL, err);
    return stored != NULL;
}

/* `object` may be NULL. */
static bool sync_object(struct pass *pass, const json_t *route, const json_t *object,
                        struct err *err)
{
    const char *before = obj_annotation(object, ANNOTATION_ROUTES);
    if (!object || (!before && obj_deleting(route)))
        return true;
    scoped(free_drop) char *routes = list_with(before, obj_name(route), !obj_deleting(route));
    return write_routes(pass, object, routes, err);
}

static bool sync_target(struct pass *pass, const json_t *route, const json_t *target,
                        struct err *err)
{
    json_auto_t *pinned =
        cluster_peek(pass->cluster, KIND_REVISION, pass->ns, obj_str(target, "revisionName"));
    const char *name =
        pinned ? obj_label(pinned, LABEL_CONFIGURATION) : obj_str(target, "configurationName");
    json_auto_t *configuration = cluster_peek(pass->cluster, KIND_CONFIGURATION, pass->ns, name);
    json_auto_t *revision = take(pinned);
    if (!revision)
        revision = cluster_peek(pass->cluster, KIND_REVISION, pass->ns,
                                obj_str(configuration, "status.latestCreatedRevisionName"));
    return sync_object(pass, route, configuration, err) && sync_object(pass, route, revision, err);
}

bool routing_state_sync(struct pass *pass, const json_t *route, struct err *err)
{
    for (size_t i = 0; i < countof(traffic_paths); i++)
        obj_each(target, obj_get(route, traffic_paths[i]))
            if (!sync_target(pass, route, target, err))
                return false;
    return true;
}

static bool target_uses_revision(struct pass *pass, const json_t *target, const json_t *revision)
{
    if (text_eq(obj_str(target, "revisionName"), obj_name(revision)))
        return true;
    const char *name = obj_str(target, "configurationName");
    if (text_empty(name) || !text_eq(name, obj_label(revision, LABEL_CONFIGURATION)))
        return false;
    json_auto_t *configuration = pass_peek(pass, KIND_CONFIGURATION, pass->ns, name);
    return text_eq(obj_str(configuration, "status.latestCreatedRevisionName"),
                   obj_name(revision)) ||
           text_eq(obj_str(configuration, "status.latestReadyRevisionName"), obj_name(revision)) ||
           configuration_generation_of(revision) >
               obj_int(configuration, "status.observedGeneration", 0);
}

static bool target_uses_configuration(struct pass *pass, const json_t *target,
                                      const json_t *configuration)
{
    if (text_eq(obj_str(target, "configurationName"), obj_name(configuration)))
        return true;
    json_auto_t *revision =
        cluster_peek(pass->cluster, KIND_REVISION, pass->ns, obj_str(target, "revisionName"));
    return text_eq(obj_label(revision, LABEL_CONFIGURATION), obj_name(configuration));
}

static bool route_needs(struct pass *pass, const char *name, const json_t *object)
{
    json_auto_t *route = pass_peek(pass, KIND_ROUTE, pass->ns, name);
    if (!route || obj_deleting(route))
        return false;
    /* Until the Route settles, the gateway may still send requests by its previous table. */
    if (!obj_ready(route) && !obj_failed(route))
        return true;
    for (size_t i = 0; i < countof(traffic_paths); i++)
        obj_each(target, obj_get(route, traffic_paths[i]))
            if (pass->kind == KIND_REVISION ? target_uses_revision(pass, target, object)
                                            : target_uses_configuration(pass, target, object))
                return true;
    return false;
}

static bool release(struct pass *pass, json_t *object, struct err *err)
{
    scoped(buf_fini) struct buf routes = {0};
    buf_add_text(&routes, "");
    for (struct slice rest = slice_of(obj_annotation(object, ANNOTATION_ROUTES)); rest.len;) {
        scoped(free_drop) char *name = slice_dup(slice_cut(&rest, ','));
        if (route_needs(pass, name, object))
            add_item(&routes, slice_of(name));
    }
    return write_routes(pass, object, routes.data, err);
}

static bool has_routes(const json_t *object)
{
    return obj_annotation(object, ANNOTATION_ROUTES) != NULL;
}

const struct controller_type configuration_routing_controller = {
    .name = "configuration-routing",
    .kind = KIND_CONFIGURATION,
    .height = HEIGHT_TIDYING,
    .edits_only_status = true,
    .accepts = has_routes,
    .reconcile = release,
};

const struct controller_type revision_routing_controller = {
    .name = "revision-routing",
    .kind = KIND_REVISION,
    .height = HEIGHT_TIDYING,
    .edits_only_status = true,
    .accepts = has_routes,
    .reconcile = release,
};
