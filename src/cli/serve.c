/* serve.c: `knap serve`, from its flags to its loop.
 *
 * Standalone, as root it binds the listeners and starts the keeper; then it gives up its
 * privileges, and only then starts threads and reads anything from the network. */
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/rations.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/exit.h"
#include "cli/flags.h"
#include "cli/kubeconfig.h"
#include "cli/kubernetes.h"
#include "cli/kubernetes/login.h"
#include "cli/serve_loop.h"
#include "cli/standalone/retreat.h"
#include "cli/standalone/successor.h"
#include "node/keeper/keeper.h"
#include "node/spec/strings.h"

#define LISTEN_TLS "127.0.0.1:8443"
#define LISTEN_METRICS "127.0.0.1:9090"

enum {
    WORKERS_MAX = 256,
    /* A large node should not make a replica large. More replicas add capacity. */
    REPLICA_WORKERS = 4,
    /* A loop may hold a quarter of its part of the memory, and cannot borrow from another. */
    BYTES_PER_WORKER = 128 << 20,
};

/* Told apart from a flag of the same value by their addresses. */
static const char LISTEN[] = "127.0.0.1:8080", LISTEN_INTERNAL[] = "127.0.0.1:8081",
                  LISTEN_API[] = "127.0.0.1:6443";

struct serve_flags {
    const char *data_dir, *pod_cidr, *cgroup, *listen, *listen_internal, *api, *log_level,
        *log_format;
    const char *listen_tls, *metrics, *webhook, *peers, *health; /* NULL: not given */
    bool kubernetes, serving_only, eventing_only;
    struct flag_list cdi_dirs;
    int64_t workers;
};

static int64_t usable_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? MIN(CPU_COUNT(&cores), WORKERS_MAX)
                                                           : 1;
}

static int64_t default_workers(bool kubernetes)
{
    int64_t cores = usable_cores(),
            affordable = (int64_t)(ration_memory_bytes() / BYTES_PER_WORKER);
    int64_t count = affordable ? MIN(cores, affordable) : 1;
    return kubernetes ? MIN(count, REPLICA_WORKERS) : count;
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
        {"listen-tls", 0, "ADDRESS", "Where they answer with TLS, or off (default " LISTEN_TLS ")",
         .text = &f->listen_tls},
        {"listen-internal", 0, "ADDRESS", "Where cluster-local hosts and Brokers answer too",
         .text = &f->listen_internal},
        {"api", 0, "ADDRESS", "Where the Kubernetes API answers, with TLS", .text = &f->api},
        {"metrics", 0, "ADDRESS", "Where Prometheus scrapes, or off (default " LISTEN_METRICS ")",
         .text = &f->metrics},
        {"cdi-dir", 0, "DIR", "A folder of CDI specs, after /etc/cdi and /var/run/cdi",
         .list = &f->cdi_dirs},
        {"workers", 0, "N",
         "Threads for requests (default: by cores and memory; 4 at most in a replica)",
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
        f->workers = default_workers(f->kubernetes);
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
    serve_hold_signals();
    ration_raise_descriptors();
    ok = ok && dir_make(AT_FDCWD, f->data_dir, 0700, err) && serve_replica(&options, err);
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

/* An address that is in use passes, since the earlier keeper may be what has it. */
static bool check_listeners(void *arg, struct err *err)
{
    const struct serve_flags *f = arg;
    const struct {
        const char *flag, *text;
        bool optional;
    } rows[] = {
        {"listen", f->listen, false},  {"listen-internal", f->listen_internal, false},
        {"api", f->api, false},        {"listen-tls", f->listen_tls, true},
        {"metrics", f->metrics, true},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        if (rows[i].optional && text_eq(rows[i].text ?: "off", "off"))
            continue;
        struct listener trial = {.fd = -1};
        if (!listen_on(&trial, rows[i].flag, rows[i].text, err) && err->code != ERR_EXISTS)
            return false;
        err_fini(err);
        fd_drop(&trial.fd);
    }
    return true;
}

static struct listener listener_in(const struct keeper *keeper, enum listener_slot slot)
{
    struct listener listener = {.fd = keeper_info(keeper)->listeners[slot]};
    getsockname(listener.fd, &listener.address.any, &(socklen_t){sizeof listener.address});
    return listener;
}

/* As it was executed, with its symbolic links, since an upgrade may repoint one. */
static char *own_path(void)
{
    const char *path = (const char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */
    scoped(free_drop) char *folder = getcwd(NULL, 0);
    return !path || *path == '/' ? xstrdup(path) : xasprintf("%s/%s", folder ?: "", path);
}

static struct keeper *start_keeper(struct serve_flags *f, struct err *err)
{
    scoped(free_drop) char *binary = own_path();
    scoped(free_drop) char *addresses = xasprintf("%s %s %s %s %s", f->listen, f->listen_internal,
                                                  f->api, f->listen_tls ?: "", f->metrics ?: "");
    return keeper_start(
        &(struct keeper_options){
            .data_dir = f->data_dir,
            .cgroup = f->cgroup,
            .pod_cidr = f->pod_cidr,
            .binary = binary,
            .listen = open_listeners,
            .check = check_listeners,
            .arg = f,
            .addresses = addresses,
            .cdi_dirs = f->cdi_dirs.items,
            .cdi_dir_count = f->cdi_dirs.count,
        },
        err);
}

static void bequest_fini(struct bequest *bequest)
{
    json_decref(bequest->remnants);
}

bool command_serve(int argc, char **argv, struct err *err)
{
    scoped(strings_fini) struct strings words = {0}; /* as they were before they are parsed */
    strings_add(&words, xstrdup(program_invocation_name));
    for (int i = 0; i < argc; i++)
        strings_add(&words, xstrdup(argv[i]));
    scoped(flags_fini) struct serve_flags flags = {0};
    if (!parse_flags(argc, argv, &flags, err))
        return false;
    if (flags.kubernetes)
        return serve_kubernetes(&flags, err);
    if (successor_is_on_trial())
        return successor_stand_trial(err);
    serve_hold_signals();
    scoped(bequest_fini) struct bequest bequest = {0};
    bool upgraded = successor_has_bequest();
    if (upgraded && !successor_inherit(&bequest, (char **)strings_list(&words), err))
        return false;
    struct keeper *keeper = upgraded ? keeper_resume(bequest.ties, err) : start_keeper(&flags, err);
    if (!keeper) {
        retreat_if_armed(err);
        return false;
    }
    const struct standalone_options options = {
        .keeper = keeper,
        .public = listener_in(keeper, SLOT_PUBLIC),
        .internal = listener_in(keeper, SLOT_INTERNAL),
        .api = listener_in(keeper, SLOT_API),
        .tls = listener_in(keeper, SLOT_TLS),
        .metrics = listener_in(keeper, SLOT_METRICS),
        .workers = (unsigned)flags.workers,
        .bequest = upgraded ? &bequest : NULL,
    };
    ration_raise_descriptors();
    if (upgraded || keeper_confine(keeper, err))
        return serve_standalone(&options, (char **)strings_list(&words), err);
    keeper_give_up(keeper);
    return false;
}
