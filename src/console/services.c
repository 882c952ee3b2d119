/* services.c: the list of Services. A call parses a bounded number of them, and none while nothing
 * changes, so an open page does not hold up the control loop. */
#include "api/condition.h"
#include "api/object.h"
#include "base/text.h"
#include "cluster/watch.h"
#include "console/views.h"

enum {
    PAGE_SIZE = 250
};

static void add_row(json_t *rows, struct slice bytes, bool gone)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *service = obj_parse(bytes, &err);
    const char *state = obj_ready(service) ? "ready" : obj_failed(service) ? "failed" : "waiting";
    json_array_append_new(
        rows, json_pack("{s:s, s:s, s:s*, s:s, s:s, s:b}", "namespace", obj_namespace(service),
                        "name", obj_name(service), "url", obj_str(service, "status.url"), "state",
                        state, "reason", condition_reason(service, CONDITION_READY), "gone", gone));
}

static json_t *answer_new(uint64_t version)
{
    return json_pack("{s:I, s:[]}", "version", (json_int_t)version, "services");
}

static bool add_to_page(void *answer, const struct cluster_item *item)
{
    json_t *rows = obj_get(answer, "services");
    add_row(rows, item->bytes, false);
    if (json_array_size(rows) < PAGE_SIZE)
        return true;
    obj_set_str(answer, "next", item->key);
    return false;
}

static void ignore(void *arg)
{
    (void)arg;
}

/* NULL if a fresh list would do better. */
static json_t *changes_since(struct cluster *cluster, uint64_t since)
{
    const struct cluster_query query = {.kind = KIND_SERVICE};
    struct cluster_watch *watch = cluster_watch_open(cluster, &query, since, ignore, NULL);
    json_auto_t *answer = answer_new(cluster_version(cluster));
    json_t *rows = obj_get(answer, "services");
    scoped(err_fini) struct err expired = {0};
    struct cluster_event event = {0};
    while (json_array_size(rows) < PAGE_SIZE && cluster_watch_next(watch, &event, &expired) &&
           event.type != CLUSTER_CAUGHT_UP)
        add_row(rows, event.bytes, event.type == CLUSTER_DELETED);
    cluster_watch_close(watch);
    if (expired.code || event.type != CLUSTER_CAUGHT_UP)
        return NULL;
    obj_set(answer, "version", json_integer((json_int_t)event.version));
    return take(answer);
}

json_t *view_services(const struct console_call *call, struct err *err)
{
    if (!call->may(call->may_arg, "list", KIND_SERVICE, NULL, NULL, err))
        return NULL;
    uint64_t version = cluster_version(call->cluster);
    int64_t since;
    json_t *answer = text_to_i64(call->since, 1, (int64_t)version, &since)
                         ? changes_since(call->cluster, (uint64_t)since)
                         : NULL;
    if (answer)
        return answer;
    const char *after = text_empty(call->after) ? NULL : call->after;
    answer = answer_new(version);
    obj_set(answer, "fresh", json_boolean(!after));
    cluster_scan(call->cluster, &(struct cluster_query){.kind = KIND_SERVICE, .after = after},
                 add_to_page, answer);
    return answer;
}
