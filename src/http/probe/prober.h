/* prober.h: runs one probe of one container, again and again. */
#pragma once

#include "http/probe/check.h"

struct prober;

struct prober_result {
    enum probe_role role;
    enum probe_outcome outcome;
    enum probe_verdict verdict;
    const char *cause; /* NULL for a pass */
    uint16_t port;     /* 0 for a command */
    int64_t waited_ms;
};

struct prober_options {
    struct checker *checker;
    json_t *spec; /* a Probe; gains a reference */
    enum probe_role role;
    bool revision;
    /* These must outlive the prober, and are read anew for each attempt. */
    const struct check_target *target;
    const int64_t *started_ns; /* on the monotonic clock */
    const unsigned *crowd;     /* for probe_pause_us */
    /* After each attempt. It may free the prober. */
    void (*on_result)(void *arg, const struct prober_result *result);
    void *arg;
};

struct prober *prober_new(const struct prober_options *options);

/* Makes the next attempt now, if it is an eager one. Takes NULL. */
void prober_hurry(struct prober *prober);

/* Takes NULL. */
void prober_free(struct prober *prober);
