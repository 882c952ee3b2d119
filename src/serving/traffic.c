#include "serving/traffic.h"

#include "api/keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/json_tree.h"
#include "base/text.h"
#include "cluster/peek.h"

enum {
    NAMES_SHOWN = 10
};

/* Why the traffic cannot be assigned. */
struct obstacle {
    enum condition_status status;
    const char *reason;
    char *message;
};

/* Keeps the first failure or, without one, the first wait. Gives NULL. */
static printf_like(4, 5) json_t *block(struct obstacle *obstacle, bool failed, const char *reason,
                                       const char *fmt, ...)
{
    if (obstacle->message && (!failed || obstacle->status == CONDITION_FALSE))
        return NULL;
    free(obstacle->message);
    va_list args;
    va_start(args, fmt);
    *obstacle = (struct obstacle){failed ? CONDITION_FALSE : CONDITION_UNKNOWN, reason,
                                  xvasprintf(fmt, args)};
    va_end(args);
    return NULL;
}

static bool add_name(void *names, const struct cluster_item *item)
{
    json_array_append_new(names, json_string(item->name));
    return true;
}

/* The Revisions that the Route could name. Of many it gives the last, which are the newest. Only a
 * Service's are given, since nothing would tell the Route of a new one among the others. */
static char *describe_revisions(struct pass *pass, const json_t *route)
{
    const char *service = obj_label(route, LABEL_SERVICE);
    if (!service)
        return xstrdup("List the Revisions of its namespace to see their names");
    const struct cluster_query query = {
        .kind = KIND_REVISION, .ns = pass->ns, .label = LABEL_SERVICE, .value = service};
    json_auto_t *names = json_array();
    cluster_scan_names(pass->cluster, &query, add_name, names);
    pass_track(pass, KIND_CONFIGURATION, pass->ns, service);
    obj_each(name, names)
        pass_track(pass, KIND_REVISION, pass->ns, json_string_value(name));

    size_t count = json_array_size(names), first = count - MIN(count, NAMES_SHOWN);
    struct buf text = {0};
    buf_add_text(&text, count ? "These exist: " : "There are no Revisions");
    for (size_t i = first; i < count; i++)
        buf_printf(&text, "%s%s", i > first ? ", " : "",
                   json_string_value(json_array_get(names, i)));
    if (first)
        buf_printf(&text, " and %zu more", first);
    return buf_take(&text);
}

static json_t *find_revision(struct pass *pass, const json_t *route, const char *name,
                             struct obstacle *obstacle)
{
    json_t *revision = pass_peek(pass, KIND_REVISION, pass->ns, name);
    if (revision)
        return revision;
    scoped(free_drop) char *others = describe_revisions(pass, route);
    return block(obstacle, true, "RevisionMissing",
                 "Revision \"%s\" referenced in traffic not found. %s.", name, others);
}

/* A Service shows the condition that changed last, so the Route repeats the cause. */
static json_t *block_on(struct obstacle *obstacle, const json_t *object, const char *what)
{
    const char *cause = condition_message(object, CONDITION_READY);
    return block(obstacle, obj_failed(object), "RevisionMissing", "%s \"%s\" %s.%s%s",
                 obj_str(object, "kind"), obj_name(object), what, *cause ? " " : "", cause);
}

static json_t *pinned_revision(struct pass *pass, const json_t *route, const char *name,
                               struct obstacle *obstacle)
{
    json_auto_t *revision = find_revision(pass, route, name, obstacle);
    if (!revision)
        return NULL;
    const char *service = obj_label(route, LABEL_SERVICE);
    if (service && !text_eq(obj_label(revision, LABEL_SERVICE), service))
        return block(obstacle, true, "RevisionNotOwned",
                     "Revision \"%s\" does not belong to Service \"%s\".", name, service);
    if (!obj_ready(revision))
        return block_on(obstacle, revision,
                        obj_failed(revision) ? "failed to become ready" : "is not yet ready");
    return take(revision);
}

static json_t *latest_revision(struct pass *pass, const json_t *route, const char *name,
                               struct obstacle *obstacle)
{
    json_auto_t *configuration = pass_peek(pass, KIND_CONFIGURATION, pass->ns, name);
    if (!configuration)
        return block(obstacle, true, "ConfigurationMissing",
                     "Configuration \"%s\" referenced in traffic not found.", name);
    const char *latest = obj_str(configuration, "status.latestReadyRevisionName");
    if (text_empty(latest))
        return block_on(obstacle, configuration,
                        obj_failed(configuration) ? "does not have any ready Revision"
                                                  : "is waiting for a Revision to become ready");
    return find_revision(pass, route, latest, obstacle);
}

static json_t *resolve_target(struct pass *pass, const json_t *route, const json_t *entry,
                              struct obstacle *obstacle)
{
    const char *name = obj_str(entry, "revisionName"), *tag = obj_str(entry, "tag");
    bool latest = text_empty(name);
    const char *configuration = latest ? obj_str(entry, "configurationName") ?: "" : NULL;
    json_auto_t *revision = latest ? latest_revision(pass, route, configuration, obstacle)
                                   : pinned_revision(pass, route, name, obstacle);
    if (!revision)
        return NULL;
    return json_pack("{s:s, s:I, s:b, s:s*, s:s*}", "revisionName", obj_name(revision), "percent",
                     (json_int_t)obj_int(entry, "percent", 0), "latestRevision", latest, "tag",
                     text_empty(tag) ? NULL : tag, "configurationName", configuration);
}

json_t *traffic_resolve(struct pass *pass, const struct conditions *set)
{
    json_auto_t *targets = json_array();
    struct obstacle obstacle = {0};
    obj_each(entry, obj_get(set->object, "spec.traffic")) {
        json_t *target = resolve_target(pass, set->object, entry, &obstacle);
        if (target)
            traffic_merge(targets, target);
    }
    if (!obstacle.message)
        return take(targets);
    conditions_mark(set, ALL_TRAFFIC_ASSIGNED, obstacle.status, obstacle.reason, obstacle.message);
    free(obstacle.message);
    return NULL;
}

json_t *traffic_for_tag(const json_t *targets, const char *tag)
{
    if (!*tag)
        return obj_copy(targets);
    json_t *target = obj_copy(obj_find(targets, "tag", tag));
    obj_set(target, "percent", json_integer(100));
    return json_pack("[o]", target);
}

void traffic_merge(json_t *targets, json_t *target)
{
    obj_each(other, targets) {
        if (obj_equal(obj_get(other, "revisionName"), obj_get(target, "revisionName")) &&
            obj_equal(obj_get(other, "latestRevision"), obj_get(target, "latestRevision")) &&
            obj_equal(obj_get(other, "tag"), obj_get(target, "tag"))) {
            obj_set(other, "percent",
                    json_integer(obj_int(other, "percent", 0) + obj_int(target, "percent", 0)));
            json_decref(target);
            return;
        }
    }
    json_array_append_new(targets, target);
}
