/* kubernetes.c: takes the parts of table.c through the life of a replica. */
#include "cli/kubernetes.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/delay.h"
#include "base/file.h"
#include "base/log.h"
#include "base/log_history.h"
#include "base/text.h"
#include "cli/kubernetes/health.h"
#include "cli/kubernetes/login.h"
#include "cli/kubernetes/table.h"

struct replica {
    struct kubernetes k;
    struct login login;
    struct remote_kind kinds[KIND_COUNT];
    char *own_name;
    struct address_text own_ip;
    struct health *health;
    struct delay *next; /* the start after the cluster was read, or the next part's drain */

    bool started;
    unsigned holds;
    size_t undrained; /* the parts before this one have yet to drain */
    void (*stopped)(void *);
    void *stopped_arg;

    void *states[]; /* of each part that runs */
};

static struct replica *replica_of(struct kubernetes *k)
{
    return container_of(k, struct replica, k);
}

static void report_health(struct replica *r)
{
    health_set_unready(r->health, r->k.stopping ? "knap is stopping"
                                  : !r->started ? "knap has yet to read the cluster; see its log"
                                  : r->holds    ? "knap is starting"
                                                : NULL);
}

void kubernetes_hold_ready(struct kubernetes *k)
{
    replica_of(k)->holds++;
    report_health(replica_of(k));
}

void kubernetes_release_ready(struct kubernetes *k)
{
    replica_of(k)->holds--;
    report_health(replica_of(k));
}

static bool start_stage(struct replica *r, enum part_stage stage, struct err *err)
{
    for (size_t i = 0; i < kubernetes_part_count; i++) {
        const struct part *part = kubernetes_parts[i];
        if (part->stage == stage && kubernetes_runs(r->k.options, part->half) &&
            !(r->states[i] = part->start(&r->k, err)))
            return false;
    }
    return true;
}

static void stop_stage(struct replica *r, enum part_stage stage)
{
    for (size_t i = kubernetes_part_count; i-- > 0;) {
        const struct part *part = kubernetes_parts[i];
        void *state = part->stage == stage ? take(r->states[i]) : NULL;
        if (state && part->stop)
            part->stop(&r->k, state);
    }
}

static bool start_or_fail(struct replica *r, enum part_stage stage)
{
    scoped(err_fini) struct err err = {0};
    if (start_stage(r, stage, &err))
        return true;
    r->k.options->failed(r->k.options->arg, &err);
    return false;
}

void kubernetes_lead(struct kubernetes *k, bool lead)
{
    if (lead == k->leading || (lead && k->stopping))
        return;
    k->leading = lead;
    log_info("serve", "%s %s the controllers", k->pod_name, lead ? "runs" : "no longer runs");
    if (lead)
        start_or_fail(replica_of(k), PART_LEADER);
    else
        stop_stage(replica_of(k), PART_LEADER);
}

static void drain_next(struct replica *r)
{
    while (r->undrained > 0) {
        size_t i = --r->undrained;
        if (r->states[i] && kubernetes_parts[i]->drain) {
            kubernetes_parts[i]->drain(&r->k, r->states[i]);
            return;
        }
    }
    r->stopped(r->stopped_arg);
}

static void on_next(void *arg)
{
    struct replica *r = arg;
    if (r->k.stopping) {
        drain_next(r);
    } else if (start_or_fail(r, PART_REPLICA)) {
        r->started = true;
        report_health(r);
        log_info("serve", "ready: Services answer on %s",
                 address_format(&r->k.options->public.address).text);
    }
}

static void on_synced(void *arg)
{
    struct replica *r = arg;
    if (!r->k.stopping)
        delay_start(r->next, 0);
}

void kubernetes_drained(struct kubernetes *k)
{
    delay_start(replica_of(k)->next, 0);
}

static void find_identity(struct replica *r)
{
    struct kubernetes *k = &r->k;
    r->own_name = xasprintf("knap-%d", getpid());
    r->own_ip = address_format_ip(&k->options->peers.address);
    k->in_pod = r->login.in_pod;
    k->pod_name = text_empty(getenv("POD_NAME")) ? r->own_name : getenv("POD_NAME");
    k->pod_ip = text_empty(getenv("POD_IP")) ? r->own_ip.text : getenv("POD_IP");
}

static bool begin(struct replica *r, struct err *err)
{
    struct kubernetes *k = &r->k;
    if (!login_load(&r->login, &k->access, err))
        return false;
    find_identity(r);
    kubernetes_preset_gateway(k);
    kubernetes_preset_serving(k);
    r->health = health_new(k->loop, k->options->health.fd, err);
    if (!r->health)
        return false;
    report_health(r);
    k->cluster = cluster_open_remote(k->loop, &k->access, r->kinds,
                                     kubernetes_kinds(k->options, r->kinds), on_synced, r, err);
    if (k->cluster)
        log_info("serve", "reading the cluster at %s", k->access.server);
    return k->cluster && start_stage(r, PART_AT_ONCE, err);
}

struct kubernetes *kubernetes_new(uv_loop_t *loop, const struct kubernetes_options *options,
                                  struct err *err)
{
    struct replica *r = xcalloc(1, sizeof *r + kubernetes_part_count * sizeof *r->states);
    r->k.loop = loop;
    r->k.options = options;
    r->next = delay_new(loop, on_next, r);
    pthread_mutex_init(&r->k.autoscale_lock, NULL);
    log_history_enable();
    if (begin(r, err))
        return &r->k;
    kubernetes_free(&r->k);
    return NULL;
}

void kubernetes_stop(struct kubernetes *k, int64_t drain_ms, void (*done)(void *), void *arg)
{
    struct replica *r = replica_of(k);
    k->stopping = true;
    k->drain_ms = drain_ms;
    r->stopped = done;
    r->stopped_arg = arg;
    r->undrained = kubernetes_part_count;
    report_health(r);
    kubernetes_lead(k, false);
    kubernetes_drained(k);
}

void kubernetes_free(struct kubernetes *k)
{
    if (!k)
        return;
    struct replica *r = replica_of(k);
    k->stopping = true;
    kubernetes_lead(k, false);
    stop_stage(r, PART_REPLICA);
    stop_stage(r, PART_AT_ONCE);
    cluster_free(k->cluster);
    health_free(r->health);
    delay_free(r->next);
    login_fini(&r->login);
    pthread_mutex_destroy(&k->autoscale_lock);
    free(r->own_name);
    free(r);
}
