/* service.c: one Service, and the change of its traffic. */
#include "api/condition.h"
#include "api/keys.h"
#include "api/object.h"
#include "api/why.h"
#include "api/why_sources.h"
#include "base/alloc.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "console/views.h"
#include "telemetry/report.h"

enum {
    GONE_LOGS_SHOWN = 3
};

static json_t *find_service(const struct console_call *call, const char *verb, const char *ns,
                            const char *name, struct err *err)
{
    if (!call->may(call->may_arg, verb, KIND_SERVICE, ns, name, err))
        return NULL;
    json_t *service = cluster_get(call->cluster, KIND_SERVICE, ns, name);
    if (!service)
        err_set(err, ERR_NOT_FOUND, "There is no Service %s in the namespace %s.", name, ns);
    return service;
}

/* Those that the user may list, as for `knap why`. */
static json_t *gather_objects(const struct console_call *call, const char *ns, const char *name)
{
    json_t *objects = json_array();
    for (const struct why_source *source = why_sources; source < why_sources + countof(why_sources);
         source++) {
        scoped(err_fini) struct err refused = {0};
        if (!call->may(call->may_arg, "list", source->kind, ns, NULL, &refused))
            continue;
        json_auto_t *found =
            cluster_list_labeled(call->cluster, source->kind, ns, source->label, name);
        json_array_extend(objects, found);
    }
    return objects;
}

static int64_t generation_of(const json_t *revision)
{
    int64_t generation = 0;
    text_to_i64(obj_label(revision, LABEL_CONFIGURATION_GENERATION), 0, INT64_MAX, &generation);
    return generation;
}

static void add_revision(json_t *rows, const json_t *revision)
{
    int64_t generation = generation_of(revision);
    json_auto_t *history = report_revision(obj_namespace(revision), obj_name(revision));
    bool blank =
        !json_array_size(obj_get(history, "timeline")) && !obj_get(history, "lastColdStart");
    size_t at = 0;
    while (obj_int(json_array_get(rows, at), "generation", -1) > generation)
        at++;
    json_array_insert_new(rows, at,
                          json_pack("{s:s, s:I, s:b, s:O*}", "name", obj_name(revision),
                                    "generation", (json_int_t)generation, "ready",
                                    obj_ready(revision), "history", blank ? NULL : history));
}

/* The label is "00002 x7k2p" for hello-00002-deployment-5c9d7-x7k2p of the Service hello. */
static json_t *container_row(const char *pod, const json_t *labels, const char *container,
                             bool only, int64_t restarts)
{
    const char *revision = json_string_value(json_object_get(labels, LABEL_REVISION)) ?: "";
    const char *number = strrchr(revision, '-'), *suffix = strrchr(pod, '-');
    scoped(free_drop) char *label =
        xasprintf("%s %s%s%s", number ? number + 1 : revision, suffix ? suffix + 1 : pod,
                  only ? "" : " ", only ? "" : container);
    return json_pack("{s:s, s:s, s:s, s:I}", "pod", pod, "container", container, "label", label,
                     "restarts", (json_int_t)restarts);
}

static void add_containers(json_t *rows, const json_t *pod)
{
    static const char *const paths[] = {"status.initContainerStatuses", "status.containerStatuses"};
    bool only =
        json_array_size(obj_get(pod, paths[0])) + json_array_size(obj_get(pod, paths[1])) == 1;
    for (size_t i = 0; i < countof(paths); i++)
        obj_each(status, obj_get(pod, paths[i]))
            if (!obj_get(status, "state.waiting") || obj_get(status, "lastState.terminated"))
                json_array_append_new(rows, container_row(obj_name(pod), obj_labels(pod),
                                                          obj_str(status, "name") ?: "", only,
                                                          obj_int(status, "restartCount", 0)));
}

/* So that a Service which sleeps, or has crashed, still shows its last words. */
static json_t *gone_containers(const struct console_call *call, const char *ns, const char *name)
{
    json_t *rows = json_array();
    scoped(err_fini) struct err refused = {0};
    if (!call->gone_logs || !call->may(call->may_arg, "list", KIND_POD, ns, NULL, &refused))
        return rows;
    json_auto_t *gone = call->gone_logs(call->arg, ns);
    obj_each(log, gone) {
        const json_t *labels = obj_get(log, "labels");
        if (!text_eq(json_string_value(json_object_get(labels, LABEL_SERVICE)), name))
            continue;
        if (json_array_size(rows) == GONE_LOGS_SHOWN)
            json_array_remove(rows, 0);
        json_array_append_new(rows, container_row(obj_str(log, "pod") ?: "", labels,
                                                  obj_str(log, "container") ?: "",
                                                  obj_bool(log, "default", false), -1));
    }
    return rows;
}

json_t *view_service(const struct console_call *call, const char *ns, const char *name,
                     struct err *err)
{
    json_auto_t *service = find_service(call, "get", ns, name, err);
    if (!service)
        return NULL;
    json_auto_t *objects = gather_objects(call, ns, name);
    json_t *revisions = json_array(), *containers = gone_containers(call, ns, name);
    obj_each(object, objects) {
        if (text_eq(obj_str(object, "kind"), "Revision"))
            add_revision(revisions, object);
        else if (text_eq(obj_str(object, "kind"), "Pod"))
            add_containers(containers, object);
    }
    const struct why_input input = {service, objects, cluster_config(call->cluster),
                                    cluster_now_ms(call->cluster)};
    return json_pack("{s:o, s:O, s:O, s:s*, s:o, s:o}", "why", why_service(&input), "traffic",
                     obj_ensure_array(service, "spec.traffic"), "routed",
                     obj_ensure_array(service, "status.traffic"), "latestReady",
                     obj_str(service, "status.latestReadyRevisionName"), "revisions", revisions,
                     "containers", containers);
}

json_t *view_set_traffic(const struct console_call *call, const char *ns, const char *name,
                         struct err *err)
{
    json_auto_t *service = find_service(call, "update", ns, name, err);
    json_auto_t *body = service ? obj_parse(call->body, err) : NULL;
    if (!body)
        return NULL;
    if (!json_array_size(obj_get(body, "to"))) {
        err_set(err, ERR_MALFORMED, "\"to\" must list the traffic targets");
        return NULL;
    }
    if (!obj_equal(obj_get(body, "from"), obj_get(service, "spec.traffic"))) {
        err_set(err, ERR_CONFLICT, "The traffic was changed meanwhile. Reset, and try again.");
        return NULL;
    }
    obj_set(service, "spec.traffic", json_incref(obj_get(body, "to")));
    const struct cluster_options options = {
        .user = call->user, .fields = CLUSTER_FIELDS_STRICT, .author.name = "knap-console"};
    json_auto_t *stored = cluster_update(call->cluster, KIND_SERVICE, service, &options, err);
    return stored ? json_pack("{s:O}", "traffic", obj_get(stored, "spec.traffic")) : NULL;
}
