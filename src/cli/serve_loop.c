#include "cli/serve_loop.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/standalone/notify.h"
#include "cli/standalone/retreat.h"
#include "cli/standalone/upgrade.h"
#include "node/keeper/keeper.h"

enum {
    DRAIN_MS = 30 * 1000,
    /* A replica stops for every update and node drain, while its pods run on. */
    REPLICA_DRAIN_MS = 300 * 1000,
};

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};

struct server {
    uv_loop_t loop;
    uv_signal_t signals[countof(stop_signals)];
    uv_poll_t keeper_gone;
    struct standalone *standalone; /* or */
    struct kubernetes *kubernetes;
    char **argv;
    struct upgrade *upgrade;
    int deferred; /* a signal that came during the upgrade, or 0 */
    bool stopping, leaving;
    struct err *err;
};

static void on_stopped(void *arg)
{
    struct server *server = arg;
    uv_stop(&server->loop);
}

static void on_upgrade_done(void *arg, const struct err *failure)
{
    struct server *server = arg;
    if (!failure) {
        server->leaving = true;
        on_stopped(server);
        return;
    }
    log_error("serve", "not upgraded, and serving on, since the new binary cannot take over: %s",
              failure->message);
    server->upgrade = NULL;
    notify_ready();
    if (server->deferred)
        raise(server->deferred);
    server->deferred = 0;
}

/* That is the other meaning of HUP. */
static bool terminal_has_closed(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (!isatty(fd) && errno == EIO)
            return true;
    return false;
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct server *server = handle->data;
    if (server->upgrade) {
        if (number != SIGHUP || !server->deferred)
            server->deferred = number;
    } else if (number == SIGHUP && server->standalone && !server->stopping &&
               !terminal_has_closed()) {
        log_info("serve", "upgrading: trying the binary");
        notify_reloading();
        server->upgrade =
            upgrade_begin(&server->loop, server->standalone, server->argv, on_upgrade_done, server);
    } else if (!server->stopping) {
        int drain_ms = server->kubernetes ? REPLICA_DRAIN_MS : DRAIN_MS;
        log_info("serve", "stopping: open requests get %d s", drain_ms / 1000);
        notify_stopping();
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

/* `how` is SIG_BLOCK or SIG_UNBLOCK. */
static void mask_signals(int how)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < countof(stop_signals); i++)
        sigaddset(&set, stop_signals[i]);
    pthread_sigmask(how, &set, NULL);
}

void serve_hold_signals(void)
{
    signal(SIGPIPE, SIG_IGN);
    mask_signals(SIG_BLOCK);
}

static bool under_nohup(void)
{
    struct sigaction action;
    return sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

/* An upgrade does no harm under nohup, but a stop does. */
static void watch_signals(struct server *server)
{
    for (size_t i = 0; i < countof(stop_signals); i++) {
        uv_signal_init(&server->loop, &server->signals[i]);
        server->signals[i].data = server;
        if (stop_signals[i] != SIGHUP || server->argv || !under_nohup())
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

static bool server_init(struct server *server, char **argv, struct err *err)
{
    *server = (struct server){.argv = argv, .err = err};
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

/* Signals stay pending across the execution, so the successor gets what came too late. */
__attribute__((noreturn)) static void leave(struct server *server)
{
    mask_signals(SIG_BLOCK);
    uv_run(&server->loop, UV_RUN_NOWAIT);
    if (server->deferred)
        raise(server->deferred);
    upgrade_finish(server->upgrade, server->err);
    log_error("serve", "%s", server->err->message);
    _exit(EXIT_FAILURE);
}

static bool run(const struct standalone_options *options, char **argv, struct err *err)
{
    const struct keeper_info *host = keeper_info(options->keeper);
    struct server server;
    if (!server_init(&server, argv, err)) {
        retreat_if_armed(err);
        return false;
    }
    uv_poll_init(&server.loop, &server.keeper_gone, host->gone_fd);
    server.keeper_gone.data = &server;
    uv_poll_start(&server.keeper_gone, UV_READABLE, on_keeper_gone);

    server.standalone = standalone_new(&server.loop, options, err);
    bool started = server.standalone;
    retreat_disarm();
    if (started) {
        if (host->warning)
            log_warn("serve", "%s", host->warning);
        log_info("serve", "ready: Services answer on %s; export KUBECONFIG=%s",
                 address_format(&options->public.address).text, host->kubeconfig);
        notify_ready();
        mask_signals(SIG_UNBLOCK);
        uv_run(&server.loop, UV_RUN_DEFAULT);
    }
    if (server.leaving)
        leave(&server);

    upgrade_abandon(server.upgrade);
    standalone_free(server.standalone);
    uv_close((uv_handle_t *)&server.keeper_gone, NULL);
    server_fini(&server);
    return started;
}

bool serve_standalone(const struct standalone_options *options, char **argv, struct err *err)
{
    if (run(options, argv, err))
        return keeper_stop(options->keeper, err);
    keeper_give_up(options->keeper);
    return false;
}

static void on_failed(void *arg, const struct err *err)
{
    struct server *server = arg;
    err_set(server->err, err->code, "%s", err->message);
    on_stopped(server);
}

bool serve_replica(struct kubernetes_options *options, struct err *err)
{
    struct server server;
    if (!server_init(&server, NULL, err))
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
