/* knap logs. A Service's pods come and go, so following one, or a selector, also watches for pods:
 * each container is read from its first line as soon as it has started. What the server has kept of
 * pods that have gone comes first. */
#include <inttypes.h>
#include <stdio.h>

#include "api/keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/list.h"
#include "base/map.h"
#include "base/text.h"
#include "base/uri.h"
#include "cli/command.h"
#include "cli/exit.h"
#include "cli/flags.h"
#include "cli/follow.h"
#include "cli/output.h"
#include "cli/resources.h"

static const struct resource pods = {"v1", "Pod", "pods", true};

struct logs {
    struct client client;
    const char *container;
    char *selector; /* NULL for one named pod */
    bool follow, previous, timestamps, prefix, json;
    int64_t tail, since_ms;

    struct list readers;
    struct map runs; /* by pod UID: which run of its container was last read */
    bool failed;
};

struct reader {
    struct list link;
    struct client_stream *stream;
    char *pod, *container;
};

static void reader_free(struct reader *reader)
{
    list_remove(&reader->link);
    client_stream_free(reader->stream);
    free(reader->pod);
    free(reader->container);
    free(reader);
}

static void logs_fini(struct logs *logs)
{
    list_foreach(reader, &logs->readers, struct reader, link)
        reader_free(reader);
    map_clear(&logs->runs, free);
    free(logs->selector);
    client_fini(&logs->client);
}

static const char *container_of_pod(const struct logs *logs, const json_t *pod)
{
    return logs->container
               ?: obj_annotation(pod, ANNOTATION_DEFAULT_CONTAINER)
               ?: obj_str(json_array_get(obj_get(pod, "spec.containers"), 0), "name") ?: "";
}

static const json_t *container_status(const struct logs *logs, const json_t *pod)
{
    const char *name = container_of_pod(logs, pod);
    return obj_find(obj_get(pod, "status.containerStatuses"), "name", name)
               ?: obj_find(obj_get(pod, "status.initContainerStatuses"), "name", name);
}

static void add_number(struct buf *path, const char *name, int64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, number);
    uri_add_query(path, name, text);
}

static void reader_start(struct logs *logs, const char *pod, const char *container)
{
    struct reader *reader = xcalloc(1, sizeof *reader);
    reader->pod = xstrdup(pod);
    reader->container = xstrdup(container);
    scoped(buf_fini) struct buf path = resource_path(&pods, logs->client.ns, reader->pod);
    buf_add_text(&path, "/log");
    uri_add_query(&path, "container", reader->container);
    uri_add_query(&path, "follow", logs->follow ? "true" : NULL);
    uri_add_query(&path, "previous", logs->previous ? "true" : NULL);
    uri_add_query(&path, "timestamps", logs->timestamps ? "true" : NULL);
    uri_add_query(&path, "gone", logs->previous ? NULL : "true");
    if (logs->tail >= 0)
        add_number(&path, "tailLines", logs->tail);
    if (logs->since_ms > 0)
        add_number(&path, "sinceSeconds", (logs->since_ms + 999) / 1000);
    struct client_request request = {.path = path.data, .accept = "*/*", .endless = logs->follow};
    reader->stream = client_stream_new(&logs->client, &request);
    list_push_back(&logs->readers, &reader->link);
}

static void print_line(const struct logs *logs, const struct reader *reader, struct slice line)
{
    bool whole = line.data[line.len - 1] == '\n';
    if (logs->json) {
        scoped(free_drop) char *text = text_from_bytes((struct slice){line.data, line.len - whole});
        json_auto_t *record = json_pack("{s:s, s:s, s:s}", "pod", reader->pod, "container",
                                        reader->container, "line", text);
        scoped(free_drop) char *dumped = obj_dump(record);
        puts(dumped);
        return;
    }
    if (logs->prefix)
        printf("[pod/%s/%s] ", reader->pod, reader->container);
    fwrite(line.data, 1, line.len, stdout);
    if (!whole && logs->selector)
        putchar('\n');
}

static void print_arrivals(struct logs *logs)
{
    list_foreach(reader, &logs->readers, struct reader, link) {
        struct slice line;
        while (client_stream_line(reader->stream, &line))
            print_line(logs, reader, line);
        scoped(err_fini) struct err err = {0};
        if (!client_stream_ended(reader->stream, &err))
            continue;
        /* One of several pods may well be scaled away between the list and the read. */
        if (err.code && !(logs->selector && err.code == ERR_NOT_FOUND)) {
            output_error(&err);
            logs->failed = true;
        }
        reader_free(reader);
    }
}

static void print_log(struct logs *logs, const char *pod, const char *container)
{
    reader_start(logs, pod, container);
    while (!list_empty(&logs->readers) && !ferror(stdout)) {
        client_wait(&logs->client);
        print_arrivals(logs);
    }
}

static void print_pod(struct logs *logs, const json_t *pod)
{
    print_log(logs, obj_name(pod), container_of_pod(logs, pod));
}

/* {pod, uid, container} for each log that is kept of the pods that have gone. Only a standalone
 * knap has any. */
static json_t *list_gone(struct logs *logs, const char *selector)
{
    scoped(err_fini) struct err err = {0};
    scoped(buf_fini) struct buf path = resource_path(&pods, logs->client.ns, "-");
    buf_add_text(&path, "/log");
    uri_add_query(&path, "labelSelector", selector);
    const struct client_request request = {.path = path.data};
    json_auto_t *list = logs->previous ? NULL : client_call(&logs->client, &request, &err);
    json_t *wanted = json_array();
    obj_each(item, obj_get(list, "items"))
        if (logs->container ? text_eq(obj_str(item, "container"), logs->container)
                            : obj_bool(item, "default", false))
            json_array_append(wanted, item);
    return wanted;
}

/* `present` was listed first, so a pod that goes meanwhile is in one of the two. */
static size_t print_gone(struct logs *logs, const json_t *present)
{
    json_auto_t *gone = list_gone(logs, logs->selector);
    obj_each(item, gone) {
        const char *uid = obj_str(item, "uid") ?: "";
        const int64_t last_run = INT64_MAX;
        if (obj_find(present, "metadata.uid", uid) || map_get(&logs->runs, uid))
            continue;
        map_put(&logs->runs, uid, xmemdup(&last_run, sizeof last_run));
        print_log(logs, obj_str(item, "pod") ?: "", obj_str(item, "container"));
    }
    return json_array_size(gone);
}

/* Reads each run of the pod's container once. One that waits to be restarted still has the log of
 * its last run. */
static void follow_pod(struct logs *logs, const json_t *pod)
{
    const json_t *status = container_status(logs, pod);
    if (!obj_get(status, "state.running") && !obj_get(status, "state.terminated") &&
        !obj_get(status, "lastState.terminated"))
        return;
    int64_t run = obj_int(status, "restartCount", 0), *last = map_get(&logs->runs, obj_uid(pod));
    if (last && *last >= run)
        return;
    free(last);
    map_put(&logs->runs, obj_uid(pod), xmemdup(&run, sizeof run));
    reader_start(logs, obj_name(pod), container_of_pod(logs, pod));
}

static bool follow_pods(struct logs *logs, const char *path, const json_t *list, struct err *err)
{
    obj_each(pod, obj_get(list, "items"))
        follow_pod(logs, pod);
    logs->tail = -1; /* it is about what was there before */
    scoped(follower_fini) struct follower follower = {
        .client = &logs->client,
        .path = path,
        .version = xstrdup(obj_str(list, "metadata.resourceVersion")),
    };
    while (!err->code && !ferror(stdout)) {
        json_auto_t *event = follower_next(&follower, err);
        if (text_eq(obj_str(event, "type"), "DELETED"))
            free(map_remove(&logs->runs, obj_uid(obj_get(event, "object"))));
        else if (event)
            follow_pod(logs, obj_get(event, "object"));
        else if (!err->code)
            client_wait(&logs->client);
        print_arrivals(logs);
    }
    return err->code ? false : err_errno(err, "cannot write the output");
}

static bool check_container(const struct logs *logs, const json_t *pod, struct err *err)
{
    const json_t *lists[] = {obj_get(pod, "spec.containers"), obj_get(pod, "spec.initContainers")};
    scoped(buf_fini) struct buf names = {0};
    for (size_t i = 0; i < countof(lists); i++) {
        obj_each(container, lists[i]) {
            if (text_eq(obj_str(container, "name"), container_of_pod(logs, pod)))
                return true;
            buf_printf(&names, "%s%s", names.len ? ", " : "", obj_str(container, "name"));
        }
    }
    return err_set(err, ERR_INVALID, "pod %s has no container \"%s\", only %s", obj_name(pod),
                   container_of_pod(logs, pod), names.data ?: "none");
}

static bool print_selected(struct logs *logs, struct err *err)
{
    scoped(buf_fini) struct buf path = resource_path(&pods, logs->client.ns, NULL);
    uri_add_query(&path, "labelSelector", logs->selector);
    json_auto_t *list = resource_list(&logs->client, &pods, path.data, NULL, err);
    if (!list)
        return false;
    const json_t *items = obj_get(list, "items");
    if (!print_gone(logs, items) && !json_array_size(items))
        output_note("No pod has %s now. A Service that is scaled to zero gets one with its next "
                    "request%s.",
                    logs->selector, logs->follow ? "; waiting" : ", and -f waits for that");
    obj_each(pod, items) {
        if (!check_container(logs, pod, err)) {
            output_error(err);
            logs->failed = true;
        } else if (!logs->follow) {
            print_pod(logs, pod);
        }
    }
    return logs->follow ? follow_pods(logs, path.data, list, err) : !logs->failed;
}

/* The selector of the pods that `object` has, or NULL if it is not a kind that has any. */
static char *selector_of(const json_t *object)
{
    static const struct {
        const char *kind, *label;
    } knative[] = {
        {"Service", LABEL_SERVICE},
        {"Configuration", LABEL_CONFIGURATION},
        {"Revision", LABEL_REVISION},
    };
    for (size_t i = 0; i < countof(knative); i++)
        if (text_has_prefix(obj_str(object, "apiVersion"), PREFIX_SERVING) &&
            text_eq(obj_str(object, "kind"), knative[i].kind))
            return xasprintf("%s=%s", knative[i].label, obj_name(object));

    struct buf selector = {0};
    const json_t *labels =
        obj_get(object, "spec.selector.matchLabels") ?: obj_get(object, "spec.selector");
    obj_each_key(key, labels) {
        const char *value = json_string_value(json_object_get(labels, key));
        if (value)
            buf_printf(&selector, "%s%s=%s", selector.len ? "," : "", key, value);
    }
    return selector.data;
}

/* For a Service, a Revision or a pod that does not exist. `err` says so, and is kept unless there
 * are logs. */
static bool print_deleted(struct logs *logs, const char *kind, const char *name, struct err *err)
{
    const char *label = text_eq(kind, "Revision") ? LABEL_REVISION : LABEL_SERVICE;
    json_auto_t *gone = list_gone(logs, NULL);
    obj_each(item, gone) {
        if (text_eq(kind, pods.kind) && text_eq(obj_str(item, "pod"), name)) {
            err_fini(err);
            print_log(logs, name, obj_str(item, "container"));
            return !logs->failed;
        }
        if ((text_eq(kind, "Service") || text_eq(kind, "Revision")) &&
            text_eq(json_string_value(json_object_get(obj_get(item, "labels"), label)), name)) {
            err_fini(err);
            logs->selector = xasprintf("%s=%s", label, name);
            return print_selected(logs, err);
        }
    }
    return false;
}

static bool print_object(struct logs *logs, const json_t *object, struct err *err)
{
    if (text_eq(obj_str(object, "kind"), pods.kind)) {
        if (!check_container(logs, object, err))
            return false;
        print_pod(logs, object);
        return !logs->failed;
    }
    logs->selector = selector_of(object);
    if (!logs->selector)
        return err_set(err, ERR_INVALID,
                       "%s selects no pods; name a pod, a ksvc, a revision or a deployment",
                       obj_name(object));
    return print_selected(logs, err);
}

/* A Service, or else a pod. */
static bool print_untyped(struct logs *logs, const char *name, struct err *err)
{
    struct client *client = &logs->client;
    scoped(err_fini) struct err as_service = {0};
    json_auto_t *object = resource_get(client, KIND_SERVICE, client->ns, name, &as_service)
                              ?: resource_get(client, KIND_POD, client->ns, name, err);
    if (object)
        return print_object(logs, object, err);
    if (err->code != ERR_NOT_FOUND)
        return false;
    err_set(err, ERR_NOT_FOUND, "no pod is called \"%s\", and %s", name, as_service.message);
    return print_deleted(logs, "Service", name, err) ||
           (!logs->selector && print_deleted(logs, pods.kind, name, err));
}

static bool print_named(struct logs *logs, char *word, struct err *err)
{
    if (!strchr(word, '/'))
        return print_untyped(logs, word, err);
    scoped(subjects_fini) struct subjects subjects = {0};
    if (!subjects_parse(&logs->client, 1, &word, &subjects, err))
        return false;
    const struct subject *subject = subjects.items;
    scoped(buf_fini) struct buf path =
        resource_path(&subject->resource, logs->client.ns, subject->name);
    json_auto_t *object =
        client_call(&logs->client, &(struct client_request){.path = path.data}, err);
    if (object)
        return print_object(logs, object, err);
    return err->code == ERR_NOT_FOUND &&
           print_deleted(logs, subject->resource.kind, subject->name, err);
}

bool command_logs(int argc, char **argv, struct err *err)
{
    scoped(logs_fini) struct logs logs = {.tail = -1};
    list_init(&logs.readers);
    struct client_flags common = {0};
    const char *selector = NULL, *since = NULL;
    const struct flag flags[] = {
        {"selector", 'l', "SELECTOR", "The pods with these labels", .text = &selector},
        {"container", 'c', "NAME", "The container, if not the first", .text = &logs.container},
        {"follow", 'f', NULL, "Go on printing, also from pods that start later",
         .on = &logs.follow},
        {"previous", 'p', NULL, "The run before the last restart", .on = &logs.previous},
        {"tail", 0, "LINES", "Only each pod's last lines", .number = &logs.tail},
        {"since", 0, "DURATION", "Only lines newer than this, such as 5m", .text = &since},
        {"timestamps", 0, NULL, "Start each line with its time", .on = &logs.timestamps},
        {"prefix", 0, NULL, "Start each line with its pod and container", .on = &logs.prefix},
        CLIENT_FLAGS(common, "json, one object per line"),
    };
    const struct usage usage = {
        "logs NAME | TYPE/NAME | -l SELECTOR",
        "Prints what the containers of a Service or a pod wrote, also those that have gone.", flags,
        countof(flags)};
    if (!flags_parse(&usage, &argc, argv, err))
        return false;
    logs.json = text_eq(common.output, "json");
    logs.follow &= !logs.previous; /* a run that is over has no more to come */
    if (common.output && !logs.json)
        return exit_usage(err, "-o takes only json here");
    if (since && !duration_parse(since, &logs.since_ms, err))
        return exit_usage(err, "--since: %s", err->message);
    if (argc + !text_empty(selector) != 1 || (argc && !*argv[0]))
        return exit_usage(err, "give one of NAME, TYPE/NAME and -l SELECTOR");
    if (!client_init(&logs.client, &common, err))
        return false;
    if (argc)
        return print_named(&logs, argv[0], err);
    logs.selector = xstrdup(selector);
    return print_selected(&logs, err);
}
