/* sidecar.c: `knap sidecar`. The proxy has a thread of its own; this one probes the app, answers on
 * the admin port and orders the pod's end.
 *
 * The kubelet sends the sidecar SIGTERM and calls the app's preStop hook at the same moment. The
 * sidecar goes on serving until no request has come for a while, waits for those in flight, and
 * only then answers the hook, upon which the app gets its own SIGTERM. */
#include "api/sidecar.h"

#include <signal.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "base/log.h"
#include "base/rations.h"
#include "cli/command.h"
#include "cli/flags.h"
#include "gateway/sidecar.h"
#include "http/probe/prober.h"
#include "http/server.h"

#define LOOPBACK "127.0.0.1"

enum {
    /* A hook that no SIGTERM follows is for a restart of the app alone. */
    HOOK_PATIENCE_MS = 5000,
    HOOKS_MAX = 64, /* one for each container */
    QUIET_STEP_MS = 250,
    /* The kubelet's grace period ends a drain long before this. */
    DRAIN_MS = 24 * 3600 * 1000,
    ADMIN_DRAIN_MS = 1000,
};

struct settings {
    const char *ns, *revision, *ip, *probe;
    int64_t port, admin_port, app_port, concurrency, quiet_s;
    int64_t timeout_s, response_start_s, idle_s;
    bool h2c;
};

struct process {
    uv_loop_t loop;
    uv_signal_t signals[2];
    struct sidecar *sidecar;
    struct http_loop *http;
    struct http_server *admin;

    struct checker checker;
    struct check_target target;
    struct prober *prober;
    int64_t started_ns;
    unsigned crowd;
    bool was_bad;

    struct http_stream *hooks[HOOKS_MAX];
    size_t hook_count;
    struct delay *patience, *quiet, *last_call;
    bool stopping;
    uint64_t requests;
    int64_t quiet_ms, quiet_since_ms;
};

static void answer(struct http_stream *stream, int status, const char *type, const char *body)
{
    http_stream_respond(stream, status, type, (struct http_fields){0}, slice_of(body));
}

static void release_hooks(void *arg)
{
    struct process *process = arg;
    while (process->hook_count)
        answer(process->hooks[--process->hook_count], 200, NULL, "");
}

static void hold_hook(struct process *process, struct http_stream *stream)
{
    if (process->hook_count == HOOKS_MAX) {
        answer(stream, 503, "text/plain", "too many wait for the drain");
        return;
    }
    process->hooks[process->hook_count++] = stream;
    if (!process->stopping)
        delay_start(process->patience, HOOK_PATIENCE_MS);
}

static void report_demand(const struct process *process, struct http_stream *stream)
{
    struct gateway_demand demand = sidecar_direct_demand(process->sidecar);
    json_auto_t *report =
        json_pack("{s:I, s:I, s:I}", "requests", (json_int_t)demand.requests, "requestMicroseconds",
                  (json_int_t)demand.request_us, "open", (json_int_t)demand.open);
    scoped(free_drop) char *text = obj_dump(report);
    answer(stream, 200, "application/json", text);
}

static void on_admin(void *arg, struct http_stream *stream, const struct http_head *head, bool end)
{
    (void)end;
    if (slice_eq(head->target, SLICE(SIDECAR_PATH_DRAIN)))
        hold_hook(arg, stream);
    else if (slice_eq(head->target, SLICE(SIDECAR_PATH_DEMAND)))
        report_demand(arg, stream);
    else
        answer(stream, 404, "text/plain", "ask for " SIDECAR_PATH_DRAIN " or " SIDECAR_PATH_DEMAND);
}

static void on_probed(void *arg, const struct prober_result *result)
{
    struct process *process = arg;
    bool bad = result->verdict == PROBE_BAD;
    if (bad && !process->was_bad)
        log_warn("sidecar", "the app's readiness probe fails: %s", result->cause);
    process->was_bad = bad;
    sidecar_set_ready(process->sidecar, result->verdict == PROBE_GOOD);
}

static void stop_loop(void *arg)
{
    uv_stop(&((struct process *)arg)->loop);
}

static void on_drained(void *arg)
{
    struct process *process = arg;
    release_hooks(process);
    http_server_drain(process->admin, stop_loop, process);
    delay_start(process->last_call, ADMIN_DRAIN_MS);
}

static void await_quiet(void *arg)
{
    struct process *process = arg;
    uint64_t requests = sidecar_requests(process->sidecar);
    if (requests != process->requests || !process->quiet_since_ms)
        process->quiet_since_ms = clock_mono_ms();
    process->requests = requests;
    if (clock_mono_ms() - process->quiet_since_ms < process->quiet_ms)
        delay_start(process->quiet, QUIET_STEP_MS);
    else
        sidecar_drain(process->sidecar, DRAIN_MS, on_drained, process);
}

static void on_signal(uv_signal_t *handle, int number)
{
    (void)number;
    struct process *process = handle->data;
    if (process->stopping)
        return;
    log_info("sidecar", "draining");
    process->stopping = true;
    delay_stop(process->patience);
    prober_free(take(process->prober));
    sidecar_set_ready(process->sidecar, false);
    await_quiet(process);
}

static int listen_at(const char *ip, uint16_t port, struct err *err)
{
    union address address;
    if (address_from_ip(ip, port, &address))
        return address_listen(&address, err);
    err_set(err, ERR_INVALID, "--address: \"%s\" is not an IP address", ip);
    return -1;
}

static bool start_proxy(struct process *process, const struct settings *settings, struct err *err)
{
    struct sidecar_options options = {
        .fd = listen_at(settings->ip, settings->port, err),
        .ns = settings->ns,
        .revision = settings->revision,
        .limits = {.exists = true,
                   .unscaled = true,
                   .h2c = settings->h2c,
                   .concurrency = settings->concurrency,
                   .timeout_s = settings->timeout_s,
                   .response_start_s = settings->response_start_s,
                   .idle_s = settings->idle_s},
    };
    if (options.fd < 0)
        return false;
    address_from_ip(LOOPBACK, settings->app_port, &options.app);
    process->sidecar = sidecar_new(&process->loop, &options, err);
    close(options.fd);
    return process->sidecar != NULL;
}

static bool start_admin(struct process *process, const struct settings *settings, struct err *err)
{
    const struct http_server_options options = {
        .fd = listen_at(settings->ip, settings->admin_port, err),
        .on_request = on_admin,
        .arg = process,
    };
    if (options.fd < 0)
        return false;
    process->admin = http_server_new(process->http, &options, err);
    close(options.fd);
    return process->admin != NULL;
}

static bool start_probing(struct process *process, const struct settings *settings, struct err *err)
{
    json_auto_t *probe = obj_parse(slice_of(settings->probe), err);
    if (!probe)
        return err_wrap(err, "--probe");
    if (obj_get(probe, "exec") ||
        !(obj_get(probe, "httpGet") || obj_get(probe, "tcpSocket") || obj_get(probe, "grpc")))
        return err_set(err, ERR_INVALID, "--probe needs httpGet, tcpSocket or grpc");
    process->target = (struct check_target){.ip = LOOPBACK, .default_port = settings->app_port};
    process->prober = prober_new(&(struct prober_options){
        .checker = &process->checker,
        .spec = probe,
        .role = PROBE_READINESS,
        .revision = true,
        .target = &process->target,
        .started_ns = &process->started_ns,
        .crowd = &process->crowd,
        .on_result = on_probed,
        .arg = process,
    });
    return true;
}

static bool run(const struct settings *settings, struct err *err)
{
    static const int stop_signals[] = {SIGINT, SIGTERM};
    struct process process = {
        .started_ns = clock_mono_ns(), .crowd = 1, .quiet_ms = settings->quiet_s * 1000};
    int status = uv_loop_init(&process.loop);
    if (status < 0)
        return err_set(err, ERR_SYSTEM, "cannot make an event loop: %s", uv_strerror(status));
    signal(SIGPIPE, SIG_IGN);
    ration_raise_descriptors();
    for (size_t i = 0; i < countof(stop_signals); i++) {
        uv_signal_init(&process.loop, &process.signals[i]);
        process.signals[i].data = &process;
        uv_signal_start(&process.signals[i], on_signal, stop_signals[i]);
    }
    process.http = http_loop_new(&process.loop);
    process.patience = delay_new(&process.loop, release_hooks, &process);
    process.quiet = delay_new(&process.loop, await_quiet, &process);
    process.last_call = delay_new(&process.loop, stop_loop, &process);
    checker_init(&process.checker, &process.loop);

    bool ok = start_probing(&process, settings, err) && start_proxy(&process, settings, err) &&
              start_admin(&process, settings, err);
    if (ok)
        uv_run(&process.loop, UV_RUN_DEFAULT);

    prober_free(process.prober);
    checker_fini(&process.checker);
    release_hooks(&process);
    http_server_free(process.admin);
    http_loop_free(process.http);
    sidecar_free(process.sidecar);
    delay_free(process.patience);
    delay_free(process.quiet);
    delay_free(process.last_call);
    for (size_t i = 0; i < countof(stop_signals); i++)
        uv_close((uv_handle_t *)&process.signals[i], NULL);
    uv_run(&process.loop, UV_RUN_DEFAULT);
    uv_loop_close(&process.loop);
    return ok;
}

bool command_sidecar(int argc, char **argv, struct err *err)
{
    struct settings s = {
        .ns = "default",
        .revision = "app",
        .ip = LOOPBACK,
        .probe = "{\"tcpSocket\": {}}",
        .port = SIDECAR_PORT,
        .admin_port = SIDECAR_ADMIN_PORT,
        .app_port = USER_PORT_DEFAULT,
        .quiet_s = SIDECAR_QUIET_S,
    };
    const struct flag flags[] = {
        {"namespace", 'n', "NAME", "The Revision's namespace, for messages", .text = &s.ns},
        {"revision", 0, "NAME", "The Revision's name, for messages", .text = &s.revision},
        {"address", 0, "IP", "Where to listen", .text = &s.ip},
        {"port", 0, "PORT", "For requests", .number = &s.port},
        {"admin-port", 0, "PORT", "For the autoscaler and preStop hooks", .number = &s.admin_port},
        {"app-port", 0, "PORT", "The app's, on " LOOPBACK, .number = &s.app_port},
        {"h2c", 0, NULL, "Speak HTTP/2 to the app", .on = &s.h2c},
        {"probe", 0, "JSON", "The app's readiness probe", .text = &s.probe},
        {"concurrency", 0, "N", "containerConcurrency", .number = &s.concurrency},
        {"timeout", 0, "SECONDS", "timeoutSeconds", .number = &s.timeout_s},
        {"response-start-timeout", 0, "SECONDS", "responseStartTimeoutSeconds",
         .number = &s.response_start_s},
        {"idle-timeout", 0, "SECONDS", "idleTimeoutSeconds", .number = &s.idle_s},
        {"quiet-period", 0, "SECONDS", "After SIGTERM, serve until no request comes for this long",
         .number = &s.quiet_s},
    };
    const struct usage usage = {"sidecar",
                                "Proxies for one pod of a Revision, as Knative's queue-proxy does.",
                                flags, countof(flags)};
    if (!flags_parse(&usage, &argc, argv, err))
        return false;
    if (argc)
        return err_set(err, ERR_INVALID, "sidecar takes only flags, not \"%s\"", argv[0]);
    for (const struct flag *flag = flags; flag < flags + countof(flags); flag++) {
        bool port = flag->number && strcmp(flag->value, "PORT") == 0;
        int least = port, most = port ? UINT16_MAX : INT32_MAX;
        if (flag->number && (*flag->number < least || *flag->number > most))
            return err_set(err, ERR_INVALID, "--%s must be from %d to %d", flag->name, least, most);
    }
    return run(&s, err);
}
