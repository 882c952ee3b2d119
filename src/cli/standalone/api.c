#include "apiserver/apiserver.h"
#include "cli/standalone/parts.h"
#include "cli/wiring/console_api.h"
#include "cli/wiring/events_api.h"
#include "node/keeper/keeper.h"
#include "node/node.h"
#include "serving/serving.h"

static void *open_log(void *node, const char *ns, const char *pod,
                      const struct apiserver_log_query *asked, void (*on_more)(void *), void *arg,
                      struct err *err)
{
    const struct node_log_query query = {
        .container = asked->container,
        .follow = asked->follow,
        .previous = asked->previous,
        .timestamps = asked->timestamps,
        .gone = asked->gone,
        .tail_lines = asked->tail_lines,
        .since_wall_ms = asked->since_wall_ms,
        .limit_bytes = asked->limit_bytes,
    };
    return node_log_open(node, ns, pod, &query, on_more, arg, err);
}

static json_t *list_gone_logs(void *node, const char *ns)
{
    return node_log_list_gone(node, ns);
}

static bool read_log(void *log, struct slice *piece)
{
    return node_log_read(log, piece);
}

static void close_log(void *log)
{
    node_log_close(log);
}

static void *start_exec(void *node, const json_t *pod, const struct command_spec *spec,
                        command_started_fn *started, void *arg, struct err *err)
{
    return node_exec_start(node, pod, spec, started, arg, err);
}

static void cancel_exec(void *exec)
{
    node_exec_cancel(exec);
}

static void on_images_changed(void *arg)
{
    struct standalone *s = arg;
    serving_images_changed(s->serving);
    node_prune_layers(s->node);
}

static bool publish_kubeconfig(void *arg, struct slice text, struct err *err)
{
    struct standalone *s = arg;
    return keeper_publish_kubeconfig(s->keeper, text, err);
}

static void serve_events(void *arg, struct api_request *request)
{
    struct standalone *s = arg;
    events_api_handle(s->plane, request);
}

bool standalone_start_api(struct standalone *s, const struct standalone_options *options,
                          struct err *err)
{
    static const struct apiserver_extension extensions[] = {
        {API_CONSOLE_PATH, standalone_serve_console},
        {EVENTS_API_PATH, serve_events},
        {0},
    };
    const struct apiserver_options api = {
        .cluster = s->cluster,
        .images = s->images,
        .logs = {open_log, read_log, close_log, list_gone_logs, s->node},
        .exec = {start_exec, cancel_exec, s->node},
        .on_images_changed = on_images_changed,
        .publish_kubeconfig = publish_kubeconfig,
        .extensions = extensions,
        .arg = s,
        .find_page = console_api_find_page,
        .fd = options->api.fd,
        .address = options->api.address,
        .state_dir = keeper_info(options->keeper)->state_dir,
    };
    s->apiserver = apiserver_new(&api, err);
    return s->apiserver;
}
