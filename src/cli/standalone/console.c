#include "apiserver/apiserver.h"
#include "apiserver/request.h"
#include "cli/standalone/parts.h"
#include "cli/wiring/console_api.h"
#include "eventing/plane/plane.h"
#include "node/node.h"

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
    const struct console_call sources = {
        .devices = report_devices,
        .gone_logs = list_gone_logs,
        .topics = report_topics,
        .arg = request->options->arg,
    };
    console_api_answer(request, body, &sources);
}

void standalone_serve_console(void *arg, struct api_request *request)
{
    (void)arg;
    api_read_body(request, on_body);
}
