/* libuv's timers count whole milliseconds, which is too coarse for the first attempts, so a short
 * pause is timed by a timerfd. A prober holds one only until its probe first passes. */
#include "http/probe/prober.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "base/fd_watch.h"
#include "base/log.h"
#include "base/rations.h"

enum {
    FINE_BELOW_US = 10 * 1000,
    SHORTAGE_PAUSE_US = 100 * 1000,
};

struct prober {
    struct prober_options options;
    struct probe probe;
    struct delay *coarse;
    struct fd_watch *fine;
    struct check *check;
    bool put_off;
};

static int64_t waited_us(const struct prober *prober)
{
    return (clock_mono_ns() - *prober->options.started_ns) / 1000;
}

static void attempt(void *arg);

static void on_fine_due(void *arg)
{
    struct prober *prober = arg;
    uint64_t count;
    if (read(fd_watch_fd(prober->fine), &count, sizeof count) == sizeof count)
        attempt(prober);
}

static bool open_fine(struct prober *prober)
{
    int fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (fd < 0)
        return false;
    prober->fine = fd_watch_new(prober->options.checker->loop, fd, on_fine_due, prober);
    fd_watch_want(prober->fine, UV_READABLE);
    return true;
}

static void attempt_after(struct prober *prober, int64_t pause_us)
{
    if (pause_us < FINE_BELOW_US && (prober->fine || open_fine(prober))) {
        struct itimerspec when = {.it_value.tv_nsec = MAX(pause_us, 1) * 1000};
        timerfd_settime(fd_watch_fd(prober->fine), 0, &when, NULL);
        return;
    }
    fd_watch_close(take(prober->fine));
    delay_start(prober->coarse, (pause_us + 999) / 1000);
}

static void on_checked(void *arg, enum probe_outcome outcome, const char *cause)
{
    struct prober *prober = arg;
    const struct prober_options *options = &prober->options;
    prober->check = NULL;
    if (outcome == PROBE_FAILED && ration_descriptors_exhausted()) { /* no fault of the app's */
        if (!prober->put_off)
            log_warn("probe", "a probe is put off until knap can open another descriptor");
        prober->put_off = true;
        attempt_after(prober, SHORTAGE_PAUSE_US);
        return;
    }
    prober->put_off = false;
    int64_t waited = waited_us(prober);
    probe_record(&prober->probe, outcome, waited);
    attempt_after(prober, probe_pause_us(&prober->probe, waited, *options->crowd));

    struct prober_result result = {
        .role = options->role,
        .outcome = outcome,
        .verdict = prober->probe.verdict,
        .cause = cause,
        .port = check_port(options->spec, options->target),
        .waited_ms = waited / 1000,
    };
    options->on_result(options->arg, &result);
}

static void attempt(void *arg)
{
    struct prober *prober = arg;
    const struct prober_options *options = &prober->options;
    if (prober->check)
        return;
    int64_t early_us = prober->probe.initial_delay_us - waited_us(prober);
    if (early_us > 0) {
        attempt_after(prober, early_us);
        return;
    }
    delay_stop(prober->coarse);
    prober->check = check_start(options->checker, options->spec, options->target,
                                prober->probe.timeout_ms, on_checked, prober);
}

struct prober *prober_new(const struct prober_options *options)
{
    struct prober *prober = xcalloc(1, sizeof *prober);
    prober->options = *options;
    prober->probe = probe_parse(json_incref(options->spec), options->role, options->revision);
    prober->coarse = delay_new(options->checker->loop, attempt, prober);
    attempt(prober);
    return prober;
}

void prober_hurry(struct prober *prober)
{
    if (prober && prober->probe.verdict == PROBE_UNDECIDED && prober->probe.last != PROBE_PASSED)
        attempt(prober);
}

void prober_free(struct prober *prober)
{
    if (!prober)
        return;
    check_cancel(prober->check);
    fd_watch_close(take(prober->fine));
    delay_free(prober->coarse);
    json_decref(prober->options.spec);
    free(prober);
}
