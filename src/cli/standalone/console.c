#include "console/console.h"

#include "apiserver/apiserver.h"
#include "apiserver/rbac.h"
#include "apiserver/request.h"
#include "base/alloc.h"
#include "base/text.h"
#include "cli/standalone/parts.h"
#include "eventing/plane/plane.h"
#include "node/node.h"

static bool may(void *arg, const char *verb, enum kind_id id, const char *ns, const char *name,
                struct err *err)
{
    const struct api_request *request = arg;
    const struct kind *kind = kind_get(id);
    const struct access access = {
        .verb = verb, .group = kind->group, .resource = kind->plural, .ns = ns, .name = name};
    return rbac_check(request->options->cluster, request->identity, &access, err);
}

static json_t *list_gone_logs(void *arg, const char *ns)
{
    struct standalone *s = arg;
    return node_log_list_gone(s->node, ns);
}

static json_t *report_devices(void *arg)
{
    struct standalone *s = arg;
    return node_report_devices(s->node);
}

static json_t *report_topics(void *arg)
{
    struct standalone *s = arg;
    return plane_report(s->plane);
}

static void on_body(struct api_request *request, struct slice body)
{
    struct standalone *s = request->options->arg;
    scoped(free_drop) char *method = text_from_bytes(request->head->method);
    const char *below = request->path + strlen(API_CONSOLE_PATH);
    const struct console_call call = {
        .cluster = s->cluster,
        .method = method,
        .path = below + (*below == '/'),
        .since = api_query(request, "since"),
        .after = api_query(request, "after"),
        .body = body,
        .user = request->user,
        .may = may,
        .may_arg = request,
        .devices = report_devices,
        .gone_logs = list_gone_logs,
        .topics = report_topics,
        .arg = s,
    };
    scoped(err_fini) struct err err = {0};
    json_auto_t *answer = console_answer(&call, &err);
    if (!answer)
        api_fail(request, &err);
    else if (api_method_is(request, "GET"))
        api_respond_json(request, 200, answer);
    else
        api_respond_synced(request, 200, answer);
}

void standalone_serve_console(void *arg, struct api_request *request)
{
    (void)arg;
    api_read_body(request, on_body);
}

bool standalone_find_page(const char *name, const char **type, struct slice *bytes)
{
    struct console_file file;
    if (!console_find_file(name, &file))
        return false;
    *type = file.type;
    *bytes = file.bytes;
    return true;
}
