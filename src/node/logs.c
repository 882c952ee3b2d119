/* Finds the log that a request means, by the Pod's status and in the API server's words. */
#include "api/keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
#include "node/control.h"
#include "node/keeper/keeper.h"
#include "node/log/archive.h"
#include "node/log/reader.h"
#include "node/spec/plan.h"

const char *pods_choose_container(const json_t *pod, const char *asked, struct err *err)
{
    const json_t *spec = obj_get(pod, "spec"), *containers = obj_get(spec, "containers");
    const char *name =
        text_empty(asked) ? obj_annotation(pod, ANNOTATION_DEFAULT_CONTAINER) : asked;
    if (!name && json_array_size(containers) == 1)
        name = obj_str(json_array_get(containers, 0), "name");

    scoped(buf_fini) struct buf names = {0};
    spec_each_container(container, spec) {
        if (text_eq(obj_str(container, "name"), name))
            return name;
        buf_printf(&names, "%s%s", names.len ? " " : "", obj_str(container, "name"));
    }
    if (name)
        err_set(err, ERR_MALFORMED, "container %s is not valid for pod %s, choose one of: [%s]",
                name, obj_name(pod), names.data);
    else
        err_set(err, ERR_MALFORMED,
                "a container name must be specified for pod %s, choose one of: [%s]", obj_name(pod),
                names.data);
    return NULL;
}

/* While a container waits to restart, its latest run is also its previous one. */
static bool choose_run(const json_t *pod, bool previous, struct log_source *source, struct err *err)
{
    const json_t *status =
        obj_find(obj_get(pod, "status.containerStatuses"), "name", source->container)
            ?: obj_find(obj_get(pod, "status.initContainerStatuses"), "name", source->container);
    bool waiting = !status || obj_get(status, "state.waiting");
    bool ran_before = obj_get(status, "lastState.terminated") != NULL;
    if (previous && !ran_before)
        return err_set(err, ERR_MALFORMED,
                       "previous terminated container \"%s\" in pod \"%s\" not found",
                       source->container, obj_name(pod));
    if (waiting && !ran_before)
        return err_set(err, ERR_MALFORMED, "container \"%s\" in pod \"%s\" is waiting to start: %s",
                       source->container, obj_name(pod),
                       obj_str(status, "state.waiting.reason") ?: "Pending");
    source->run = MAX(obj_int(status, "restartCount", 0) - (previous && !waiting), 0);
    source->growing = !previous && obj_get(status, "state.running");
    return true;
}

static struct node_log *open_present(struct node *node, const char *ns, const char *pod,
                                     const struct node_log_query *query, void (*on_more)(void *),
                                     void *arg, struct err *err)
{
    json_auto_t *object = cluster_get(node->cluster, KIND_POD, ns, pod);
    if (!object) {
        err_set(err, ERR_NOT_FOUND, "pods \"%s\" not found", pod);
        return NULL;
    }
    struct log_source source = {.readers = &node->log_readers,
                                .pod_uid = obj_uid(object),
                                .container = pods_choose_container(object, query->container, err)};
    if (!source.container || !choose_run(object, query->previous, &source, err))
        return NULL;

    const struct pod_record *record = pods_find_record(node, ns, pod);
    scoped(free_drop) char *path = NULL;
    if (record && record->logs) {
        const json_t *kept = json_object_get(record->logs, source.container);
        source.records = (struct slice){json_string_value(kept) ?: "", json_string_length(kept)};
    } else {
        source.path = path =
            keeper_log_path(node->keeper, source.pod_uid, source.container, source.run);
    }
    return log_reader_open(cluster_loop(node->cluster), &source, query, on_more, arg, err);
}

/* A namespace does not inherit the logs of an earlier one of its name. */
static json_t *list_archived(struct node *node, const char *ns)
{
    json_auto_t *namespace = cluster_get(node->cluster, KIND_NAMESPACE, NULL, ns);
    if (!namespace)
        return json_array();
    return log_archive_list(keeper_info(node->keeper)->state_dir, ns,
                            obj_created_ms(namespace) * 1000000);
}

json_t *node_log_list_gone(struct node *node, const char *ns)
{
    json_t *list = list_archived(node, ns);
    obj_each(about, list)
        obj_set(about, "path", NULL);
    return list;
}

struct node_log *node_log_open(struct node *node, const char *ns, const char *pod,
                               const struct node_log_query *query, void (*on_more)(void *),
                               void *arg, struct err *err)
{
    struct node_log *log = open_present(node, ns, pod, query, on_more, arg, err);
    if (log || !query->gone || err->code != ERR_NOT_FOUND)
        return log;
    json_auto_t *list = list_archived(node, ns);
    struct log_source source = {.readers = &node->log_readers, .container = query->container};
    const json_t *found = NULL;
    obj_each(about, list)
        if (text_eq(obj_str(about, "pod"), pod) &&
            (query->container ? text_eq(obj_str(about, "container"), query->container)
                              : obj_bool(about, "default", false)))
            found = about;
    if (obj_bool(found, "newer", false)) {
        err_set(err, ERR_UNSUPPORTED, "the log of pod %s has a newer format; run a newer knap",
                pod);
        return NULL;
    }
    if (!(source.path = obj_str(found, "path")))
        return NULL;
    err_fini(err);
    return log_reader_open(cluster_loop(node->cluster), &source, query, on_more, arg, err);
}
