/* serve.c: `knap serve`, from its flags to its exit.
 *
 * Standalone, as root it binds the listeners and starts the keeper; then it gives up its
 * privileges, and only then starts threads and reads anything from the network. */
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/exit.h"
#include "cli/flags.h"
#include "cli/kubeconfig.h"
#include "cli/kubernetes.h"
#include "cli/kubernetes/login.h"
#include "cli/standalone.h"
#include "node/keeper/keeper.h"

#define LISTEN_TLS "127.0.0.1:8443"
#define LISTEN_METRICS "127.0.0.1:9090"

enum {
    WORKERS_MAX = 256,
    /* A large node should not make a replica large. More replicas add capacity. */
    REPLICA_WORKERS = 4,
    DRAIN_MS = 30 * 1000,
    /* A replica stops for every update and node drain, while its pods run on. */
    REPLICA_DRAIN_MS = 300 * 1000,
};

/* Told apart from a flag of the same value by their addresses. */
static const char LISTEN[] = "127.0.0.1:8080", LISTEN_INTERNAL[] = "127.0.0.1:8081",
                  LISTEN_API[] = "127.0.0.1:6443";

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};

struct serve_flags {
    const char *data_dir, *pod_cidr, *cgroup, *listen, *listen_internal, *api, *log_level,
        *log_format;
    const char *listen_tls, *metrics, *webhook, *peers, *health; /* NULL: not given */
    bool kubernetes, serving_only, eventing_only;
    struct flag_list cdi_dirs;
    int64_t workers;
};

struct server {
    uv_loop_t loop;
    uv_signal_t signals[countof(stop_signals)];
    uv_poll_t keeper_gone;
    struct standalone *standalone; /* or */
    struct kubernetes *kubernetes;
    bool stopping;
    struct err *err;
};

static int64_t usable_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? MIN(CPU_COUNT(&cores), WORKERS_MAX)
                                                           : 1;
}

static bool check_mode(const struct serve_flags *f, struct err *err)
{
    const struct {
        const char *name;
        bool given, kubernetes;
    } rows[] = {
        {"serving-only", f->serving_only, true},
        {"eventing-only", f->eventing_only, true},
        {"webhook", f->webhook, true},
        {"peers", f->peers, true},
        {"health", f->health, true},
        {"pod-cidr", f->pod_cidr, false},
        {"cgroup", f->cgroup, false},
        {"cdi-dir", f->cdi_dirs.count, false},
    };
    for (size_t i = 0; i < countof(rows); i++)
        if (rows[i].given && rows[i].kubernetes != f->kubernetes)
            return exit_usage(err, "--%s %s --kubernetes", rows[i].name,
                              f->kubernetes ? "has no meaning with" : "needs");
    return !f->serving_only || !f->eventing_only ||
           exit_usage(err, "give --serving-only or --eventing-only, or neither for both halves");
}

static bool parse_flags(int argc, char **argv, struct serve_flags *f, struct err *err)
{
    *f = (struct serve_flags){
        .data_dir = kubeconfig_default_data_dir(),
        .listen = LISTEN,
        .listen_internal = LISTEN_INTERNAL,
        .api = LISTEN_API,
        .log_level = "info",
        .log_format = "text",
        .workers = INT64_MIN,
    };
    const struct flag flags[] = {
        {"data-dir", 0, "DIR", "Where objects, images and the kubeconfig live",
         .text = &f->data_dir},
        {"listen", 0, "ADDRESS", "Where Services answer", .text = &f->listen},
        {"listen-tls", 0, "ADDRESS", "Where they answer with TLS, or off (default: " LISTEN_TLS ")",
         .text = &f->listen_tls},
        {"listen-internal", 0, "ADDRESS", "Where cluster-local hosts and Brokers answer too",
         .text = &f->listen_internal},
        {"api", 0, "ADDRESS", "Where the Kubernetes API answers, with TLS", .text = &f->api},
        {"metrics", 0, "ADDRESS", "Where Prometheus scrapes, or off (default: " LISTEN_METRICS ")",
         .text = &f->metrics},
        {"cdi-dir", 0, "DIR", "A folder of CDI specs, after /etc/cdi and /var/run/cdi",
         .list = &f->cdi_dirs},
        {"workers", 0, "N", "Threads for requests (default: one a core; in a replica, 4 at most)",
         .number = &f->workers},
        {"pod-cidr", 0, "CIDR", "The pods' IPv4 subnet (default: a free one)",
         .text = &f->pod_cidr},
        {"cgroup", 0, "PATH",
         "A delegated v2 cgroup for the pods, such as /system.slice/knap-pods.service",
         .text = &f->cgroup},
        {"kubernetes", 0, NULL, "Be a replica on the cluster of this pod, or of $KUBECONFIG",
         .on = &f->kubernetes},
        {"serving-only", 0, NULL, "With --kubernetes: without Eventing", .on = &f->serving_only},
        {"eventing-only", 0, NULL, "With --kubernetes: without Serving", .on = &f->eventing_only},
        {"webhook", 0, "ADDRESS", "With --kubernetes: for admission (default: port 9443)",
         .text = &f->webhook},
        {"peers", 0, "ADDRESS", "With --kubernetes: for other replicas (default: port 7443)",
         .text = &f->peers},
        {"health", 0, "ADDRESS", "With --kubernetes: for the kubelet (default: port 8022)",
         .text = &f->health},
        {"log-level", 0, "LEVEL", "debug, info, warn or error", .text = &f->log_level},
        {"log-format", 0, "FORMAT", "text or json", .text = &f->log_format},
    };
    const struct usage usage = {
        "serve [FLAGS]",
        "Runs the API, the gateway and the pods on this machine, and writes DIR/kubeconfig once "
        "it\nis ready. Ctrl-C drains and cleans up; a second one does not wait.",
        flags, countof(flags)};
    if (!flags_parse(&usage, &argc, argv, err))
        return false;
    if (argc > 0)
        return exit_usage(err, "serve takes only flags, not \"%s\"", argv[0]);
    if (!check_mode(f, err))
        return false;
    if (f->workers == INT64_MIN)
        f->workers = f->kubernetes ? MIN(usable_cores(), REPLICA_WORKERS) : usable_cores();
    if (f->workers < 1 || f->workers > WORKERS_MAX)
        return exit_usage(err, "--workers must be from 1 to %d", WORKERS_MAX);
    if (!log_set_format(f->log_format))
        return exit_usage(err, "--log-format must be text or json, not \"%s\"", f->log_format);
    return log_set_level(f->log_level) ||
           exit_usage(err, "--log-level must be debug, info, warn or error, not \"%s\"",
                      f->log_level);
}

static bool listen_on(struct listener *listener, const char *flag, const char *text,
                      struct err *err)
{
    if (!address_parse(text, &listener->address, err))
        return err_wrap(err, "--%s", flag);
    listener->fd = address_listen(&listener->address, err);
    if (listener->fd < 0)
        return err_set(err, err->code, "%s; %schoose another address with --%s", err->message,
                       err->code == ERR_EXISTS ? "stop the program that listens there, or " : "",
                       flag);
    return true;
}

/* knap is of use without this listener, so a default address that is taken does not stop it. */
static bool listen_if_wanted(struct listener *listener, const char *flag, const char *text,
                             const char *fallback, struct err *err)
{
    if (text)
        return text_eq(text, "off") || listen_on(listener, flag, text, err);
    scoped(err_fini) struct err taken = {0};
    if (!listen_on(listener, flag, fallback, &taken))
        log_warn("serve", "--%s is off: %s", flag, taken.message);
    return true;
}

static void flags_fini(struct serve_flags *flags)
{
    free(flags->cdi_dirs.items);
}

/* Each proxied request holds two descriptors, and the usual soft limit is 1,024. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static void on_stopped(void *arg)
{
    struct server *server = arg;
    uv_stop(&server->loop);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct server *server = handle->data;
    if (!server->stopping) {
        int drain_ms = server->kubernetes ? REPLICA_DRAIN_MS : DRAIN_MS;
        log_info("serve", "stopping: open requests get %d s", drain_ms / 1000);
        server->stopping = true;
        if (server->kubernetes)
            kubernetes_stop(server->kubernetes, drain_ms, on_stopped, server);
        else
            standalone_stop(server->standalone, drain_ms, on_stopped, server);
    } else if (number == SIGINT) {
        on_stopped(server);
    }
}

/* keeper_stop reports it. */
static void on_keeper_gone(uv_poll_t *handle, int status, int events)
{
    (void)status;
    (void)events;
    on_stopped(handle->data);
}

/* `how` is SIG_BLOCK or SIG_UNBLOCK. A signal that comes during start-up waits for the loop, so
 * that the host is clean by the time the command returns. */
static void mask_signals(int how)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < countof(stop_signals); i++)
        sigaddset(&set, stop_signals[i]);
    pthread_sigmask(how, &set, NULL);
}

static bool under_nohup(void)
{
    struct sigaction action;
    return sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static void watch_signals(struct server *server)
{
    for (size_t i = 0; i < countof(stop_signals); i++) {
        uv_signal_init(&server->loop, &server->signals[i]);
        server->signals[i].data = server;
        if (stop_signals[i] != SIGHUP || !under_nohup())
            uv_signal_start(&server->signals[i], on_signal, stop_signals[i]);
    }
}

/* All that is left is to clean up, which a late signal must not cut short. */
static void ignore_signals(struct server *server)
{
    mask_signals(SIG_BLOCK);
    for (size_t i = 0; i < countof(stop_signals); i++) {
        uv_close((uv_handle_t *)&server->signals[i], NULL);
        signal(stop_signals[i], SIG_IGN);
    }
}

static bool server_init(struct server *server, struct err *err)
{
    *server = (struct server){.err = err};
    int failure = uv_loop_init(&server->loop);
    if (failure)
        return err_set(err, ERR_SYSTEM, "cannot make an event loop: %s", uv_strerror(failure));
    watch_signals(server);
    return true;
}

static void server_fini(struct server *server)
{
    ignore_signals(server);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    uv_loop_close(&server->loop);
}

static bool run(const struct standalone_options *options, struct err *err)
{
    const struct keeper_info *host = keeper_info(options->keeper);
    struct server server;
    if (!server_init(&server, err))
        return false;
    uv_poll_init(&server.loop, &server.keeper_gone, host->gone_fd);
    server.keeper_gone.data = &server;
    uv_poll_start(&server.keeper_gone, UV_READABLE, on_keeper_gone);

    server.standalone = standalone_new(&server.loop, options, err);
    bool started = server.standalone;
    if (started) {
        if (host->warning)
            log_warn("serve", "%s", host->warning);
        log_info("serve", "ready: Services answer on %s; export KUBECONFIG=%s",
                 address_format(&options->public.address).text, host->kubeconfig);
        mask_signals(SIG_UNBLOCK);
        uv_run(&server.loop, UV_RUN_DEFAULT);
    }

    standalone_free(server.standalone);
    uv_close((uv_handle_t *)&server.keeper_gone, NULL);
    server_fini(&server);
    return started;
}

static void on_failed(void *arg, const struct err *err)
{
    struct server *server = arg;
    err_set(server->err, err->code, "%s", err->message);
    on_stopped(server);
}

static bool run_replica(struct kubernetes_options *options, struct err *err)
{
    struct server server;
    if (!server_init(&server, err))
        return false;
    options->failed = on_failed;
    options->arg = &server;
    server.kubernetes = kubernetes_new(&server.loop, options, err);
    if (server.kubernetes) {
        mask_signals(SIG_UNBLOCK);
        uv_run(&server.loop, UV_RUN_DEFAULT);
    }
    kubernetes_free(server.kubernetes);
    server_fini(&server);
    return !err->code;
}

static const char *unless_default(const char *text, const char *fallback)
{
    return text == fallback ? NULL : text;
}

/* In a pod, the default is every address of the pod's family. */
static const char *replica_host(void)
{
    if (!login_in_pod())
        return "127.0.0.1";
    return strchr(getenv("POD_IP") ?: "", ':') ? "[::]" : "";
}

static bool serve_kubernetes(const struct serve_flags *f, struct err *err)
{
    struct kubernetes_options options = {.data_dir = f->data_dir,
                                         .workers = (unsigned)f->workers,
                                         .serving = !f->eventing_only,
                                         .eventing = !f->serving_only};
    const struct {
        struct listener *listener;
        const char *flag, *given;
        int port;
        bool optional;
    } rows[] = {
        {&options.public, "listen", unless_default(f->listen, LISTEN), 8080, false},
        {&options.internal, "listen-internal", unless_default(f->listen_internal, LISTEN_INTERNAL),
         8081, false},
        {&options.api, "api", unless_default(f->api, LISTEN_API), 6443, false},
        {&options.webhook, "webhook", f->webhook, 9443, false},
        {&options.peers, "peers", f->peers, 7443, false},
        {&options.health, "health", f->health, 8022, false},
        {&options.tls, "listen-tls", f->listen_tls, 8443, true},
        {&options.metrics, "metrics", f->metrics, 9090, true},
    };
    bool ok = true;
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(free_drop) char *usual = xasprintf("%s:%d", replica_host(), rows[i].port);
        struct listener *listener = rows[i].listener;
        listener->fd = -1;
        if (ok && rows[i].optional)
            ok = listen_if_wanted(listener, rows[i].flag, rows[i].given, usual, err);
        else if (ok)
            ok = listen_on(listener, rows[i].flag, rows[i].given ?: usual, err);
    }
    signal(SIGPIPE, SIG_IGN);
    mask_signals(SIG_BLOCK);
    raise_descriptor_limit();
    ok = ok && dir_make(AT_FDCWD, f->data_dir, 0700, err) && run_replica(&options, err);
    for (size_t i = 0; i < countof(rows); i++)
        fd_drop(&rows[i].listener->fd);
    return ok;
}

enum listener_slot {
    SLOT_PUBLIC,
    SLOT_INTERNAL,
    SLOT_API,
    SLOT_TLS,
    SLOT_METRICS,
};

static bool open_listeners(void *arg, int fds[KEEPER_LISTENERS], struct err *err)
{
    const struct serve_flags *f = arg;
    struct listener all[KEEPER_LISTENERS];
    for (size_t i = 0; i < KEEPER_LISTENERS; i++)
        all[i].fd = -1;
    bool ok = listen_on(&all[SLOT_PUBLIC], "listen", f->listen, err) &&
              listen_on(&all[SLOT_INTERNAL], "listen-internal", f->listen_internal, err) &&
              listen_on(&all[SLOT_API], "api", f->api, err) &&
              listen_if_wanted(&all[SLOT_TLS], "listen-tls", f->listen_tls, LISTEN_TLS, err) &&
              listen_if_wanted(&all[SLOT_METRICS], "metrics", f->metrics, LISTEN_METRICS, err);
    for (size_t i = 0; i < KEEPER_LISTENERS; i++)
        fds[i] = all[i].fd;
    return ok;
}

static struct listener listener_in(const struct keeper *keeper, enum listener_slot slot)
{
    struct listener listener = {.fd = keeper_info(keeper)->listeners[slot]};
    getsockname(listener.fd, &listener.address.any, &(socklen_t){sizeof listener.address});
    return listener;
}

static struct keeper *start_keeper(struct serve_flags *f, struct err *err)
{
    scoped(free_drop) char *addresses = xasprintf("%s %s %s %s %s", f->listen, f->listen_internal,
                                                  f->api, f->listen_tls ?: "", f->metrics ?: "");
    return keeper_start(
        &(struct keeper_options){
            .data_dir = f->data_dir,
            .cgroup = f->cgroup,
            .pod_cidr = f->pod_cidr,
            .listen = open_listeners,
            .arg = f,
            .addresses = addresses,
            .cdi_dirs = f->cdi_dirs.items,
            .cdi_dir_count = f->cdi_dirs.count,
        },
        err);
}

bool command_serve(int argc, char **argv, struct err *err)
{
    scoped(flags_fini) struct serve_flags flags = {0};
    if (!parse_flags(argc, argv, &flags, err))
        return false;
    if (flags.kubernetes)
        return serve_kubernetes(&flags, err);
    signal(SIGPIPE, SIG_IGN);
    mask_signals(SIG_BLOCK);
    struct keeper *keeper = start_keeper(&flags, err);
    if (!keeper)
        return false;
    const struct standalone_options options = {
        .keeper = keeper,
        .public = listener_in(keeper, SLOT_PUBLIC),
        .internal = listener_in(keeper, SLOT_INTERNAL),
        .api = listener_in(keeper, SLOT_API),
        .tls = listener_in(keeper, SLOT_TLS),
        .metrics = listener_in(keeper, SLOT_METRICS),
        .workers = (unsigned)flags.workers,
    };
    raise_descriptor_limit();
    if (keeper_confine(keeper, err) && run(&options, err))
        return keeper_stop(keeper, err);
    keeper_give_up(keeper);
    return false;
}
