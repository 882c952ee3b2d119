#include "console/console.h"

#include "api/keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "console/views.h"
#include "telemetry/report.h"

/* A revision of the HPA class has no gauges, and with no request of late, no row. */
static void count_pods(json_t *rows, const json_t *autoscaler)
{
    const char *ns = obj_namespace(autoscaler), *name = obj_label(autoscaler, LABEL_REVISION);
    json_t *row = NULL;
    obj_each(other, rows)
        if (text_eq(obj_str(other, "name"), name) && text_eq(obj_str(other, "namespace"), ns))
            row = other;
    if (!row) {
        row = json_pack("{s:s, s:s, s:s*, s:i, s:i, s:i, s:[]}", "namespace", ns, "name", name,
                        "service", obj_label(autoscaler, LABEL_SERVICE), "requests", 0, "errors", 0,
                        "waiting", 0, "buckets");
        json_array_append_new(rows, row);
    }
    obj_set(row, "ready", json_integer(obj_int(autoscaler, "status.currentReplicas", 0)));
}

static json_t *view_load(const struct console_call *call, struct err *err)
{
    if (!call->may(call->may_arg, "list", KIND_REVISION, NULL, NULL, err))
        return NULL;
    json_t *load = report_revisions();
    json_auto_t *autoscalers = cluster_list(
        call->cluster, &(struct cluster_query){.kind = KIND_HORIZONTAL_POD_AUTOSCALER});
    obj_each(autoscaler, autoscalers)
        if (obj_label(autoscaler, LABEL_REVISION))
            count_pods(obj_get(load, "revisions"), autoscaler);
    return load;
}

static json_t *view_devices(const struct console_call *call, struct err *err)
{
    if (!call->may(call->may_arg, "list", KIND_NODE, NULL, NULL, err) ||
        !call->may(call->may_arg, "list", KIND_POD, NULL, NULL, err))
        return NULL;
    return json_pack("{s:I, s:o}", "time", (json_int_t)cluster_now_ms(call->cluster), "devices",
                     call->devices ? call->devices(call->arg) : json_array());
}

json_t *console_answer(const struct console_call *call, struct err *err)
{
    static const struct {
        const char *path;
        json_t *(*view)(const struct console_call *, struct err *);
    } lists[] = {
        {"services", view_services},
        {"load", view_load},
        {"devices", view_devices},
        {"flow", view_flow},
    };
    bool get = text_eq(call->method, "GET");
    for (size_t i = 0; get && i < countof(lists); i++)
        if (text_eq(call->path, lists[i].path))
            return lists[i].view(call, err);

    struct slice rest = slice_of(call->path);
    bool services = slice_eq(slice_cut(&rest, '/'), SLICE("services"));
    scoped(free_drop) char *ns = slice_dup(slice_cut(&rest, '/'));
    scoped(free_drop) char *name = slice_dup(slice_cut(&rest, '/'));
    if (services && *ns && *name) {
        if (get && !rest.len)
            return view_service(call, ns, name, err);
        if (text_eq(call->method, "PUT") && slice_eq(rest, SLICE("traffic")))
            return view_set_traffic(call, ns, name, err);
    }
    err_set(err, ERR_NOT_FOUND, "the console has no %s for \"%s\"", call->method, call->path);
    return NULL;
}
