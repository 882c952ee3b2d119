#include "kube/pods/pods.h"

#include "api/condition.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "base/map.h"
#include "base/text.h"
#include "cluster/watch.h"
#include "http/probe/prober.h"
#include "kube/pods/standing.h"

enum {
    FAILURE_REPEAT_MS = 500, /* for requests that have come to wait since */
    /* Every replica probes, over a network, so the finest steps are this much coarser. */
    CROWD_LEAST = 10,
};

struct pods {
    struct cluster *cluster;
    struct pods_hooks hooks;
    struct cluster_subscription *subscription;
    struct checker checker;
    struct map known; /* "ns/name" to its struct known_pod */
    unsigned crowd;
};

struct trial {
    struct known_pod *pod;
    struct prober *prober;
    struct check_target target;
    bool passed;
};

struct known_pod {
    struct pods *pods;
    char *ns, *name, *revision;
    union address address;
    struct address_text ip;
    int64_t addressed_ns;

    bool admissible; /* all that is left to ask is whether `trials` pass */
    bool draining;
    bool serving; /* as the hooks were last told */

    json_t *probes; /* of standing_probes; NULL without trials */
    struct trial *trials;
    struct delay *failing;
};

static void end_trials(struct known_pod *pod)
{
    for (size_t i = 0; i < json_array_size(pod->probes); i++)
        prober_free(pod->trials[i].prober);
    pod->pods->crowd -= pod->probes != NULL;
    free(take(pod->trials));
    json_decref(take(pod->probes));
}

static void announce(struct known_pod *pod)
{
    const struct pods_hooks *hooks = &pod->pods->hooks;
    bool serving = pod->admissible && !pod->draining;
    for (size_t i = 0; i < json_array_size(pod->probes); i++)
        serving = serving && pod->trials[i].passed;
    if (serving && !pod->serving)
        hooks->ready(hooks->arg, pod->ns, pod->revision, pod->name, &pod->address);
    else if (!serving && pod->serving)
        hooks->retire(hooks->arg, pod->ns, pod->revision, pod->name);
    pod->serving = serving;
}

static void on_result(void *arg, const struct prober_result *result)
{
    struct trial *trial = arg;
    trial->passed = result->verdict == PROBE_GOOD;
    announce(trial->pod);
}

/* A probe that was wanted before, and has passed, counts as passed until it says otherwise. */
static bool has_passed(const struct known_pod *pod, const json_t *entry)
{
    obj_each(old, pod->probes)
        if (obj_equal(old, entry))
            return pod->trials[old_index].passed;
    return false;
}

static void set_trials(struct known_pod *pod, json_t *probes)
{
    if (obj_equal(probes, pod->probes))
        return;
    if (!probes) {
        end_trials(pod);
        return;
    }
    struct trial *trials = xcalloc(json_array_size(probes), sizeof *trials);
    obj_each(entry, probes)
        trials[entry_index] = (struct trial){
            .pod = pod,
            .target = {.container = obj_get(entry, "container"), .ip = pod->ip.text},
            .passed = has_passed(pod, entry),
        };
    end_trials(pod);
    pod->trials = trials;
    pod->probes = json_incref(probes);
    pod->pods->crowd++;
    obj_each(entry, probes)
        trials[entry_index].prober = prober_new(&(struct prober_options){
            .checker = &pod->pods->checker,
            .spec = obj_get(entry, "probe"),
            .role = PROBE_READINESS,
            .revision = true,
            .target = &trials[entry_index].target,
            .started_ns = &pod->addressed_ns,
            .crowd = &pod->pods->crowd,
            .on_result = on_result,
            .arg = &trials[entry_index],
        });
}

/* Requests go on waiting while another pod of the revision may yet start. */
static void on_failing(void *arg)
{
    struct known_pod *pod = arg;
    const struct pods_hooks *hooks = &pod->pods->hooks;
    delay_start(pod->failing, FAILURE_REPEAT_MS);
    const char *reason = NULL;
    scoped(free_drop) char *message = NULL;
    json_auto_t *all =
        cluster_list_labeled(pod->pods->cluster, KIND_POD, pod->ns, LABEL_REVISION, pod->revision);
    obj_each(other, all) {
        if (!standing_live(other))
            continue;
        if (!message && !text_eq(obj_name(other), pod->name))
            return; /* the first speaks for all */
        free(take(message));
        if (!standing_failure(other, &reason, &message))
            return;
    }
    if (message)
        hooks->failed(hooks->arg, pod->ns, pod->revision, reason, message);
}

static void follow_failure(struct known_pod *pod, const json_t *object)
{
    const char *reason;
    scoped(free_drop) char *message = NULL;
    if (!standing_failure(object, &reason, &message)) {
        delay_free(take(pod->failing));
    } else if (!pod->failing) {
        pod->failing = delay_new(cluster_loop(pod->pods->cluster), on_failing, pod);
        delay_start(pod->failing, 0);
    }
}

static void known_pod_free(void *arg)
{
    struct known_pod *pod = arg;
    end_trials(pod);
    delay_free(pod->failing);
    free(pod->ns);
    free(pod->name);
    free(pod->revision);
    free(pod);
}

static void withdraw(struct known_pod *pod)
{
    pod->admissible = false;
    end_trials(pod);
    announce(pod);
}

/* With `trust`, the kubelet's Ready is enough. */
static void follow(struct known_pod *pod, const json_t *object, bool trust)
{
    union address address = {0};
    bool addressed = standing_address(object, &address);
    struct address_text ip = addressed ? address_format_ip(&address) : (struct address_text){0};
    if (!text_eq(ip.text, pod->ip.text)) {
        withdraw(pod);
        pod->address = address;
        pod->ip = ip;
        pod->addressed_ns = clock_mono_ns();
    }
    json_auto_t *probes = addressed ? standing_probes(object) : NULL;
    bool proven = condition_is_true(object, CONDITION_READY) && (trust || pod->serving);
    pod->admissible = probes != NULL;
    pod->draining = obj_annotation(object, ANNOTATION_DRAINING) != NULL;
    set_trials(pod, proven || !json_array_size(probes) ? NULL : probes);
    announce(pod);
    follow_failure(pod, object);
}

static void observe(struct pods *pods, const char *ns, const char *name, const json_t *object,
                    bool trust)
{
    scoped(free_drop) char *key = xasprintf("%s/%s", ns, name);
    const char *revision = standing_live(object) ? obj_label(object, LABEL_REVISION) : NULL;
    struct known_pod *pod = map_get(&pods->known, key);
    if (pod && !text_eq(pod->revision, revision)) {
        withdraw(pod);
        known_pod_free(map_remove(&pods->known, key));
        pod = NULL;
    }
    if (!revision)
        return;
    if (!pod) {
        pod = xmalloc(sizeof *pod);
        *pod = (struct known_pod){
            .pods = pods, .ns = xstrdup(ns), .name = xstrdup(name), .revision = xstrdup(revision)};
        map_put(&pods->known, key, pod);
    }
    follow(pod, object, trust);
}

static void on_pod(void *pods, const struct cluster_change *change)
{
    observe(pods, change->ns, change->name, change->after, false);
}

static bool load(void *pods, const struct cluster_item *item)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *object = obj_parse(item->bytes, &err);
    observe(pods, item->ns, item->name, object, true);
    return true;
}

struct pods *pods_new(struct cluster *cluster, const struct pods_hooks *hooks)
{
    struct pods *pods = xmalloc(sizeof *pods);
    *pods = (struct pods){
        .cluster = cluster,
        .hooks = *hooks,
        .subscription = cluster_subscribe(cluster, KIND_POD, on_pod, pods),
        .crowd = CROWD_LEAST,
    };
    checker_init(&pods->checker, cluster_loop(cluster));
    cluster_scan(cluster, &(struct cluster_query){.kind = KIND_POD}, load, pods);
    return pods;
}

void pods_free(struct pods *pods)
{
    if (!pods)
        return;
    cluster_unsubscribe(pods->subscription);
    map_clear(&pods->known, known_pod_free);
    checker_fini(&pods->checker);
    free(pods);
}
