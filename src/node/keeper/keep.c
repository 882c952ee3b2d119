#include "node/keeper/keep.h"

#include <inttypes.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "node/keeper/cdi.h"
#include "node/keeper/conduit.h"
#include "node/keeper/crun.h"
#include "node/keeper/door.h"
#include "node/keeper/exec.h"
#include "node/keeper/firewall.h"
#include "node/keeper/freezer.h"
#include "node/keeper/launch.h"
#include "node/keeper/layers.h"
#include "node/keeper/ledger.h"
#include "node/keeper/oci.h"
#include "node/keeper/pod.h"
#include "node/keeper/services.h"
#include "node/keeper/session.h"
#include "node/keeper/syscalls.h"
#include "node/keeper/volume.h"

#define CGROUP_RECORD "cgroups"

/* Answers */

struct keep_order keep_order_take(struct keep_order *order)
{
    struct keep_order taken = *order;
    *order = (struct keep_order){0};
    return taken;
}

void keep_send_fds(struct keep *keep, struct keeper_answer *answer, int *fds, size_t count)
{
    scoped(wire_fini) struct wire message = {0};
    ledger_see_answer(keep->ledger, answer);
    wire_answer(&message, answer);
    for (size_t i = 0; i < count; i++)
        wire_add_fd(&message, take_fd(fds[i]));
    if (keep->requests)
        conduit_send(keep->requests, &message);
}

void keep_send(struct keep *keep, struct keeper_answer *answer, int fd)
{
    keep_send_fds(keep, answer, &fd, fd >= 0);
}

void keep_answer(struct keep *keep, uint64_t call, const struct err *failure)
{
    struct keeper_answer answer = {.call = call};
    if (failure) {
        answer.error = failure->code;
        answer.text = failure->message;
    }
    keep_send(keep, &answer, -1);
}

struct delegation {
    struct keep *keep;
    uint64_t call;
};

static void on_delegated(void *arg, const struct errand_end *end)
{
    scoped(free_drop) struct delegation *delegation = arg;
    keep_answer(delegation->keep, delegation->call, end->failure);
}

void keep_delegate(struct keep *keep, uint64_t call, struct errand_spec spec)
{
    struct delegation *delegation = xmalloc(sizeof *delegation);
    *delegation = (struct delegation){keep, call};
    spec.done = on_delegated;
    spec.arg = delegation;
    errand_start(&keep->reaper, &spec);
}

char *keep_trash_name(struct keep *keep)
{
    return xasprintf("trash/%" PRIu64, ++keep->last_serial);
}

static bool discard(void *path, struct wire *result, struct err *err)
{
    (void)result;
    return dir_remove(AT_FDCWD, path, err);
}

void keep_discard(struct keep *keep, uint64_t call, const char *path)
{
    keep_delegate(keep, call, (struct errand_spec){.work = discard, .work_arg = (void *)path});
}

/* Requests */

/* A handler either answers, now or later, or fails and is answered for. */
static const struct handler {
    bool (*of_keep)(struct keep *, struct keep_order *, struct err *);
    bool (*of_pod)(struct kept_pod *, struct keep_order *, struct err *);
} handlers[KEEPER_VERB_COUNT] = {
    [KEEPER_UNPACK] = {.of_keep = kept_layers_unpack},
    [KEEPER_PRUNE] = {.of_keep = kept_layers_prune},
    [KEEPER_REMOVE_CLAIM] = {.of_keep = kept_claim_remove},
    [KEEPER_LISTEN] = {.of_keep = kept_services_listen},
    [KEEPER_CREATE_POD] = {.of_keep = kept_pod_create},
    [KEEPER_REMOVE_POD] = {.of_keep = kept_pod_remove},
    [KEEPER_UPDATE_VOLUME] = {.of_pod = kept_volume_update},
    [KEEPER_LIST_PORTS] = {.of_pod = kept_pod_list_ports},
    [KEEPER_EXPOSE_LOOPBACK] = {.of_pod = kept_pod_expose_loopback},
    [KEEPER_START] = {.of_pod = kept_container_start},
    [KEEPER_PREPARE] = {.of_pod = kept_container_prepare},
    [KEEPER_SIGNAL] = {.of_pod = kept_container_signal},
    [KEEPER_EXEC] = {.of_pod = kept_exec_start},
    [KEEPER_SESSION] = {.of_pod = kept_session_start},
    [KEEPER_FREEZE] = {.of_pod = kept_pod_freeze},
    [KEEPER_RECLAIM] = {.of_pod = kept_pod_reclaim},
    [KEEPER_THAW] = {.of_pod = kept_pod_thaw},
};

bool keep_order_read(struct keep_order *order, struct wire *message, struct err *err)
{
    *order = (struct keep_order){.message = *message};
    *message = (struct wire){0};
    wire_request(&order->message, &order->request);
    if (order->message.bad)
        return err_set(err, ERR_MALFORMED, "the keeper cannot read the request");
    return keeper_request_check(&order->request, err);
}

static bool dispatch(struct keep *keep, struct keep_order *order, struct err *err)
{
    const struct handler *handler = &handlers[order->request.verb];
    ledger_see_request(keep->ledger, &order->request);
    if (order->request.verb == KEEPER_NOTE)
        return true;
    if (handler->of_keep)
        return handler->of_keep(keep, order, err);
    struct kept_pod *pod = handler->of_pod ? kept_pod_find(keep, order->request.pod) : NULL;
    return pod ? handler->of_pod(pod, order, err)
               : err_set(err, ERR_NOT_FOUND, "the pod has no sandbox");
}

static void on_request(void *arg, struct wire *message)
{
    struct keep_order order;
    scoped(err_fini) struct err err = {0};
    if (!keep_order_read(&order, message, &err) || !dispatch(arg, &order, &err))
        keep_answer(arg, order.request.call, &err);
    wire_fini(&order.message);
}

static void on_requests_end(void *arg)
{
    struct keep *keep = arg;
    conduit_close(take(keep->requests));
}

void keep_take_requests(struct keep *keep, int socket)
{
    static const struct conduit_events events = {on_request, on_requests_end, true};
    if (keep->requests)
        conduit_collect(keep->requests);
    conduit_close(keep->requests);
    keep->requests = conduit_open(&keep->loop, socket, &events, keep);
    keep->servers++;
    kept_services_offer(keep->services);
}

static void close_listeners(struct keep *keep)
{
    for (size_t i = 0; i < KEEPER_LISTENERS; i++)
        fd_drop(&keep->listeners[i]);
}

void keep_stop(struct keep *keep)
{
    close_listeners(keep);
    keep->stopping = true;
    door_close(keep);
    conduit_close(take(keep->requests));
    kept_layers_stop(keep);
    kept_services_stop(keep->services);
    list_foreach(pod, &keep->pods, struct kept_pod, link)
        kept_pod_end(pod);
    sandbox_pool_stop(keep->sandboxes);
    reaper_close_when_idle(&keep->reaper);
}

static bool compile_syscalls(void *arg, struct wire *result, struct err *err)
{
    (void)arg, (void)result;
    scoped(free_drop) char *filter = syscalls_filter(oci_default_capabilities(), err);
    return filter;
}

static bool serve(struct keep *keep, const struct keep_start *start, struct err *err)
{
    int failure = uv_loop_init(&keep->loop);
    if (failure)
        return err_set(err, ERR_SYSTEM, "the keeper has no event loop: %s", uv_strerror(failure));
    if (!reaper_init(&keep->reaper, &keep->loop, err) || !door_open(keep, start->control, err))
        return false;
    keep->ledger = ledger_new();
    keep->sandboxes = sandbox_pool_new(&keep->reaper, &keep->bridge);
    keep->services = kept_services_new(keep);
    errand_start(&keep->reaper, &(struct errand_spec){.work = compile_syscalls});
    malloc_trim(0);
    uv_run(&keep->loop, UV_RUN_DEFAULT);
    ledger_free(keep->ledger);
    kept_services_free(keep->services);
    sandbox_pool_free(keep->sandboxes);
    uv_loop_close(&keep->loop);
    return true;
}

/* The host */

/* The terminal and the service manager signal the server, which must be free to drain first. */
static void stand_alone(struct keep *keep, const struct keep_start *start)
{
    setsid();
    prctl(PR_SET_NAME, "knap-keeper");
    static const int ignored[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGQUIT};
    for (size_t i = 0; i < countof(ignored); i++)
        signal(ignored[i], SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    umask(022);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    int own[KEEPER_LISTENERS + 2] = {start->control, start->layout->keeper_lock};
    memcpy(keep->listeners, start->listeners, sizeof keep->listeners);
    memcpy(own + 2, start->listeners, sizeof keep->listeners);
    close_other_fds(own, countof(own));
    scoped(fd_drop) int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
}

/* Mounts are made in a namespace of the keeper's own, so none can be left on the host. */
static bool enter_own_mounts(const struct keep *keep, struct err *err)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return err_set(err, ERR_FORBIDDEN,
                       "running containers needs all of root's capabilities: if knap itself runs "
                       "in a container, make that one privileged");
    /* crun refuses to start on a hybrid host while it can see the v2 half. */
    static const char half[] = "/sys/fs/cgroup/unified";
    if (!keep->cgroups->unified && umount2(half, MNT_DETACH) < 0 && keep->rootless.active)
        mount("tmpfs", half, "tmpfs", MS_RDONLY, NULL); /* a user namespace may only cover it */
    return chdir(keep->layout->keeper_dir) == 0 ||
           err_errno(err, "cannot enter %s", keep->layout->keeper_dir);
}

static bool make_run_folder(struct err *err)
{
    if (mount("tmpfs", "run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=700") < 0)
        return err_errno(err, "cannot mount a tmpfs in the data folder");
    return dir_make(AT_FDCWD, "run/shm", 0700, err) && dir_make(AT_FDCWD, "run/pods", 0700, err);
}

static bool install_firewall(void *bridge, struct wire *result, struct err *err)
{
    if (!firewall_install(bridge, err))
        return false;
    const char *obstacle = firewall_find_obstacle();
    wire_text(result, &obstacle);
    return true;
}

static bool remove_firewall(void *bridge, struct wire *result, struct err *err)
{
    (void)result;
    return firewall_remove(bridge, err);
}

/* Before the keeper leaves the folder that knap was started in. */
static bool find_cdi_dirs(struct keep *keep, const struct keeper_options *options, struct err *err)
{
    strings_add(&keep->cdi_dirs, xstrdup("/etc/cdi"));
    strings_add(&keep->cdi_dirs, xstrdup("/var/run/cdi"));
    for (size_t i = 0; i < options->cdi_dir_count; i++) {
        char *path = realpath(options->cdi_dirs[i], NULL);
        if (!path)
            return err_errno(err, "--cdi-dir %s", options->cdi_dirs[i]);
        strings_add(&keep->cdi_dirs, path);
    }
    return true;
}

static bool take_inventory(void *cdi_dirs, struct wire *result, struct err *err)
{
    (void)err;
    json_auto_t *warnings = json_array();
    json_auto_t *catalog = cdi_load(strings_list(cdi_dirs), warnings);
    json_auto_t *inventory =
        json_pack("{s:o, s:O}", "devices", cdi_inventory(catalog, "/proc/driver/nvidia/gpus"),
                  "warnings", warnings);
    scoped(free_drop) char *text = obj_dump(inventory);
    wire_text(result, &(const char *){text});
    return true;
}

/* Also what a keeper that was killed has left. Goes on after a failure, and reports the last. */
static bool clean_host(struct keep *keep, struct err *err)
{
    bool ok = cgroup_tree_remove(keep->cgroups, CGROUP_RECORD, err);
    ok = bridge_remove(&keep->bridge, err) && ok;
    return layout_sweep(keep->layout, err) && ok;
}

static bool prepare_host(struct keep *keep, const struct keep_start *start, struct err *err)
{
    const char *pod_cidr = start->options->pod_cidr;
    scoped(free_drop) char *runtime = NULL;
    scoped(wire_fini) struct wire obstacle = {0};
    scoped(wire_fini) struct wire inventory = {0};
    const struct errand_spec firewall = {.work = install_firewall, .arg = &keep->bridge};
    const struct errand_spec census = {.work = take_inventory, .arg = &keep->cdi_dirs};
    if (!clean_host(keep, err) || !make_run_folder(err) || !(runtime = crun_install(err)) ||
        !launch_make_skeleton(err) || !bridge_make(&keep->bridge, pod_cidr, err) ||
        !errand_run(&firewall, &obstacle, err) || !errand_run(&census, &inventory, err) ||
        !cgroup_tree_make(keep->cgroups, CGROUP_RECORD, err))
        return false;

    struct address_text cidr = subnet_format(keep->bridge.subnet);
    struct keeper_info info = {
        .data_dir = keep->layout->data_dir,
        .pid = getpid(),
        .pod_cidr = cidr.text,
        .service_network = keep->bridge.services.network,
        .service_prefix = keep->bridge.services.prefix,
        .runtime = runtime,
        .lacks = rootless_lacks(keep),
        .fed = keep->rootless.active,
        .bridge = address_from_host_order(keep->bridge.ip),
    };
    wire_text(&obstacle, &info.warning);
    scoped(free_drop) char *unenforced = rootless_describe(keep);
    info.warning = info.warning ?: unenforced;
    wire_text(&inventory, &info.inventory);
    memcpy(info.listeners, keep->listeners, sizeof info.listeners);
    wire_info(&keep->greeting, &info, start->cgroups);
    return true;
}

int keep_main(const struct keep_start *start)
{
    struct keep keep = {
        .layout = start->layout, .cgroups = start->cgroups, .settings = start->settings};
    list_init(&keep.pods);
    list_init(&keep.unpacks);
    bridge_init(&keep.bridge, start->layout->instance);
    stand_alone(&keep, start);

    scoped(err_fini) struct err err = {0};
    scoped(wire_fini) struct wire message = {0};
    bool entered = find_cdi_dirs(&keep, start->options, &err) &&
                   rootless_enter(&keep, start->options->pod_cidr, &err) &&
                   enter_own_mounts(&keep, &err);
    bool ready = entered && prepare_host(&keep, start, &err);
    wire_error(&message, ready ? &(struct err){0} : &err);
    wire_send(&message, start->control);
    wire_fini(&message);

    bool ok = !ready || serve(&keep, start, &err);
    close_listeners(&keep);
    wire_fini(&keep.greeting);
    strings_fini(&keep.cdi_dirs);
    if (!entered) {
        rootless_leave(&keep);
        return EXIT_FAILURE;
    }
    const struct errand_spec firewall = {.work = remove_firewall, .arg = &keep.bridge};
    umount2("run", MNT_DETACH);
    ok = clean_host(&keep, &err) && ok;
    ok = errand_run(&firewall, &message, &err) && ok;
    rootless_leave(&keep);
    if (!ok && ready)
        log_error("keeper", "%s", err.message);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
