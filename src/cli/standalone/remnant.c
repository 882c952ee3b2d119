#include "cli/standalone/remnant.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "base/fd_watch.h"
#include "base/file.h"
#include "base/json.h"
#include "base/list.h"
#include "base/log.h"
#include "base/map.h"
#include "gateway/replicas.h"
#include "gateway/succession.h"
#include "node/net/network.h"
#include "telemetry/printer.h"

enum {
    LOOK_MIN_MS = 2, /* between looks at the loads, which doubles while they stay as they are */
    LOOK_MAX_MS = 50,
};

/* The remnant's side */

static void report(int link, const json_t *loads)
{
    scoped(free_drop) char *text = obj_dump(loads);
    /* One that is lost leaves slots counted as taken for longer. */
    send(link, text, strlen(text), MSG_NOSIGNAL);
}

/* Signals stay blocked: it is the server that hears them, and then shuts the link down. */
__attribute__((noreturn)) static void live(struct gateway *gateway, struct network *network,
                                           int link, json_t *loads)
{
    scoped(err_fini) struct err err = {0};
    if (!gateway_resume(gateway, &err) || !network_resume(network, &err)) {
        log_error("serve", "the requests from before the upgrade are lost: %s", err.message);
        _exit(EXIT_FAILURE);
    }
    struct pollfd hurry = {.fd = link, .events = POLLIN};
    int pause_ms = LOOK_MIN_MS;
    while (!gateway_is_empty(gateway) || (hurry.fd >= 0 && !network_is_empty(network))) {
        if (poll(&hurry, 1, pause_ms) > 0) {
            hurry.fd = -1;
            gateway_hurry(gateway);
        }
        json_auto_t *before = loads;
        loads = gateway_read_loads(gateway);
        bool changed = !obj_equal(before, loads);
        if (changed)
            report(link, loads);
        pause_ms = changed ? LOOK_MIN_MS : MIN(2 * pause_ms, LOOK_MAX_MS);
    }
    printer_stop();
    _exit(EXIT_SUCCESS);
}

json_t *remnant_fork(struct gateway *gateway, struct network *network,
                     void (*close_others)(void *arg), void *arg, struct err *err)
{
    json_auto_t *loads = gateway_read_loads(gateway);
    int link[2] = {-1, -1};
    pid_t server = getpid(), pid = -1;
    printer_stop(); /* its thread starts again when there is something to print */
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, link) == 0)
        pid = fork();
    if (pid == 0) {
        prctl(PR_SET_NAME, "knap-remnant");
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != server)
            _exit(EXIT_FAILURE);
        close(link[0]);
        close_others(arg);
        live(gateway, network, link[1], loads);
    }
    fd_drop(&link[1]);
    if (pid > 0)
        return json_pack("{s:i, s:i, s:O}", "pid", (int)pid, "link", link[0], "loads", loads);
    err_errno(err, "cannot fork");
    fd_drop(&link[0]);
    return NULL;
}

/* The server's side */

struct remnant {
    struct list link;
    struct remnants *all;
    pid_t pid;
    struct fd_watch *watch;
    json_t *loads;
};

/* Kept for good, since a total must not go back. */
struct tally {
    uint32_t open;
    uint64_t request_us;
    int64_t since_us;
};

struct remnants {
    struct gateway *gateway;
    struct list list;
    struct map tallies; /* by "namespace/revision" */
    struct delay *deadline;
    void (*drained)(void *);
    void *drained_arg;
};

static void bring_up_to_date(struct tally *tally)
{
    int64_t now_us = clock_mono_ns() / 1000;
    tally->request_us += tally->open * (uint64_t)(now_us - tally->since_us);
    tally->since_us = now_us;
}

static void add_loads(struct remnants *all, json_t *sum, const char *revision, const json_t *pods)
{
    struct tally *tally = map_get(&all->tallies, revision);
    if (!tally) {
        map_put(&all->tallies, revision, tally = xcalloc(1, sizeof *tally));
        bring_up_to_date(tally);
    }
    if (!json_object_get(sum, revision))
        json_object_set_new(sum, revision, json_object());
    json_t *total = json_object_get(sum, revision);
    obj_each_key(pod, pods) {
        json_int_t load = json_integer_value(json_object_get(pods, pod));
        tally->open += load;
        json_object_set_new(total, pod,
                            json_integer(json_integer_value(json_object_get(total, pod)) + load));
    }
}

static void recount(struct remnants *all)
{
    map_foreach(entry, &all->tallies) {
        struct tally *tally = entry->value;
        bring_up_to_date(tally);
        tally->open = 0;
    }
    json_auto_t *sum = json_object();
    list_foreach(remnant, &all->list, struct remnant, link)
        obj_each_key(revision, remnant->loads)
            add_loads(all, sum, revision, json_object_get(remnant->loads, revision));
    gateway_set_leftovers(all->gateway, sum);
}

static void remnant_free(struct remnant *remnant)
{
    kill(remnant->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(remnant->pid, NULL, 0));
    list_remove(&remnant->link);
    fd_watch_close(remnant->watch);
    json_decref(remnant->loads);
    free(remnant);
}

static void on_report(void *arg)
{
    struct remnant *remnant = arg;
    struct remnants *all = remnant->all;
    int fd = fd_watch_fd(remnant->watch);
    ssize_t size = recv(fd, NULL, 0, MSG_PEEK | MSG_TRUNC);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (size > 0) {
        scoped(free_drop) char *text = xmalloc(size);
        size = recv(fd, text, size, 0);
        json_decref(remnant->loads);
        remnant->loads = json_loadb(text, MAX(size, 0), 0, NULL);
    } else {
        log_info("serve", "the connections from before an upgrade have ended");
        remnant_free(remnant);
    }
    recount(all);
    if (all->drained && list_empty(&all->list))
        take(all->drained)(all->drained_arg);
}

static void on_deadline(void *arg)
{
    struct remnants *all = arg;
    list_foreach(remnant, &all->list, struct remnant, link)
        kill(remnant->pid, SIGKILL);
}

struct remnants *remnants_new(uv_loop_t *loop, struct gateway *gateway, const json_t *described)
{
    struct remnants *all = xcalloc(1, sizeof *all);
    all->gateway = gateway;
    all->deadline = delay_new(loop, on_deadline, all);
    list_init(&all->list);
    obj_each(item, described) {
        struct remnant *remnant = xmalloc(sizeof *remnant);
        *remnant = (struct remnant){
            .all = all,
            .pid = (pid_t)obj_int(item, "pid", INT32_MAX),
            .watch = fd_watch_new(loop, (int)obj_int(item, "link", -1), on_report, remnant),
            .loads = json_incref(obj_get(item, "loads")),
        };
        fd_watch_want(remnant->watch, UV_READABLE);
        list_push_back(&all->list, &remnant->link);
    }
    recount(all);
    return all;
}

json_t *remnants_describe(const struct remnants *all)
{
    json_t *described = json_array();
    if (!all)
        return described;
    list_foreach(remnant, &all->list, struct remnant, link)
        json_array_append_new(described,
                              json_pack("{s:i, s:i, s:O*}", "pid", (int)remnant->pid, "link",
                                        fd_watch_fd(remnant->watch), "loads", remnant->loads));
    return described;
}

void remnants_add_demand(struct remnants *all, const char *ns, const char *revision,
                         struct gateway_demand *demand)
{
    if (!all || !all->tallies.count)
        return;
    scoped(free_drop) char *key = xasprintf("%s/%s", ns, revision);
    struct tally *tally = map_get(&all->tallies, key);
    if (!tally)
        return;
    bring_up_to_date(tally);
    demand->open += tally->open;
    demand->request_us += tally->request_us;
}

void remnants_drain(struct remnants *all, int64_t deadline_ms, void (*done)(void *), void *arg)
{
    if (!all || list_empty(&all->list)) {
        done(arg);
        return;
    }
    all->drained = done;
    all->drained_arg = arg;
    delay_start(all->deadline, deadline_ms);
    list_foreach(remnant, &all->list, struct remnant, link)
        shutdown(fd_watch_fd(remnant->watch), SHUT_WR);
}

void remnants_free(struct remnants *all)
{
    if (!all)
        return;
    list_foreach(remnant, &all->list, struct remnant, link)
        remnant_free(remnant);
    map_clear(&all->tallies, free);
    delay_free(all->deadline);
    free(all);
}
