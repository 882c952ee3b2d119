/* feeds.h: watches on a Kubernetes API server, made with a service account's own token, so that the
 * server decides what they may see. They start at the present, resume where they broke off, and
 * keep no objects. For the control loop. */
#pragma once

#include "cluster/remote.h"
#include "cluster/watch.h"

struct feeds_options {
    struct cluster *cluster;
    const struct remote_access *access; /* must outlive the feeds, like the account's names */
    const char *account_ns, *account;

    /* Neither may change or free the feeds. The second says that feeds_problem has changed. */
    void (*on_event)(void *tag, enum cluster_event_type type, const json_t *object);
    void (*on_state)(void *arg);
    void *arg;
};

struct feeds *feeds_new(const struct feeds_options *options);
/* Takes NULL. */
void feeds_free(struct feeds *feeds);

/* Starts a feed unless it runs. `labels` is a LabelSelector, and `ns` NULL for all namespaces. */
void feeds_want(struct feeds *feeds, void *tag, const struct kind *kind, const char *ns,
                const json_t *labels);
/* Ends the feeds that were not wanted since the last sweep. */
void feeds_sweep(struct feeds *feeds);

/* NULL while every feed runs, empty while one starts, and else why one cannot. */
const char *feeds_problem(const struct feeds *feeds);
