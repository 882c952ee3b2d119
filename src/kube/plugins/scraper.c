#include "kube/plugins/scraper.h"

#include "api/object.h"
#include "api/sidecar.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "cluster/watch.h"
#include "http/client.h"

enum {
    INTERVAL_MS = 800, /* less than the autoscaler's tick, so that each one finds news */
    TIMEOUT_MS = 3000,
    REPORT_MAX = 1024,
};

struct source {
    struct revision *revision;
    char *url;
    struct http_call *call;
    bool known; /* `last` is set */
    struct scraped last;
};

struct revision {
    struct scraper *scraper;
    struct map sources; /* by the pod's name */
    uint64_t requests, request_us;
    int64_t asked_ms;
};

struct scraper {
    struct cluster *cluster;
    struct cluster_subscription *pods, *revisions;
    struct http_loop *http;
    struct http_client *client;
    struct log_budget complaints;
    struct map by_name; /* "ns/name" of each revision that has had a sidecar */
};

static void source_free(void *arg)
{
    struct source *source = arg;
    if (!source)
        return;
    http_call_cancel(source->call);
    free(source->url);
    free(source);
}

static void revision_free(void *arg)
{
    struct revision *revision = arg;
    if (revision)
        map_clear(&revision->sources, source_free);
    free(revision);
}

static uint64_t number(const json_t *report, const char *key)
{
    return MAX(obj_int(report, key, 0), 0);
}

/* The first report is only a base line, and so is one from a sidecar that has started again. */
static void record(struct source *source, const json_t *report)
{
    struct scraped now = {number(report, "requests"), number(report, "requestMicroseconds"),
                          MIN(number(report, "open"), UINT16_MAX)};
    if (source->known && now.requests >= source->last.requests &&
        now.request_us >= source->last.request_us) {
        source->revision->requests += now.requests - source->last.requests;
        source->revision->request_us += now.request_us - source->last.request_us;
    }
    source->last = now;
    source->known = true;
}

static void on_answer(void *arg, const struct http_response *response)
{
    struct source *source = arg;
    source->call = NULL;
    scoped(err_fini) struct err err = {0};
    json_auto_t *report = response->outcome == HTTP_ANSWERED && response->head->status == 200
                              ? obj_parse(response->body, &err)
                              : NULL;
    if (report) {
        record(source, report);
        return;
    }
    source->last.open = 0;
    uint64_t skipped = 0;
    /* A sidecar that has not started, or has ended, refuses. A network policy makes it silent. */
    if (response->outcome == HTTP_TIMED_OUT &&
        log_budget_take(&source->revision->scraper->complaints, clock_mono_ms(), &skipped))
        log_warn("autoscaler", "%s does not answer, so its requests are not counted: %s",
                 source->url, response->error);
}

static void ask(struct scraper *scraper, struct revision *revision)
{
    revision->asked_ms = clock_mono_ms();
    map_foreach(entry, &revision->sources) {
        struct source *source = entry->value;
        const struct http_request request = {
            .url = source->url, .timeout_ms = TIMEOUT_MS, .max_body = REPORT_MAX};
        if (!source->call)
            source->call = http_client_call(scraper->client, &request, on_answer, source);
    }
}

struct scraped scraper_read(struct scraper *scraper, const char *ns, const char *name)
{
    scoped(free_drop) char *key = xasprintf("%s/%s", ns, name);
    struct revision *revision = map_get(&scraper->by_name, key);
    if (!revision)
        return (struct scraped){0};
    /* Without public Endpoints no request can go past the gateways. */
    if (clock_mono_ms() - revision->asked_ms >= INTERVAL_MS &&
        cluster_has(scraper->cluster, KIND_ENDPOINTS, ns, name))
        ask(scraper, revision);
    struct scraped total = {revision->requests, revision->request_us, 0};
    map_foreach(entry, &revision->sources)
        total.open += ((const struct source *)entry->value)->last.open;
    return total;
}

static void on_pod(void *arg, const struct cluster_change *change)
{
    struct scraper *scraper = arg;
    const json_t *pod = change->after ?: change->before;
    const char *name = obj_label(pod, LABEL_REVISION);
    if (!name || !obj_find(obj_get(pod, "spec.containers"), "name", SIDECAR_CONTAINER))
        return;
    scoped(free_drop) char *key = xasprintf("%s/%s", change->ns, name);
    struct revision *revision = map_get(&scraper->by_name, key);
    union address address;
    if (!address_from_ip(obj_str(change->after, "status.podIP") ?: "", SIDECAR_ADMIN_PORT,
                         &address)) {
        if (revision)
            source_free(map_remove(&revision->sources, change->name));
        return;
    }
    if (!revision) {
        if (!cluster_has(scraper->cluster, KIND_REVISION, change->ns, name))
            return;
        revision = xcalloc(1, sizeof *revision);
        revision->scraper = scraper;
        map_put(&scraper->by_name, key, revision);
    }
    struct source *source = map_get(&revision->sources, change->name);
    if (!source) {
        source = xcalloc(1, sizeof *source);
        source->revision = revision;
        map_put(&revision->sources, change->name, source);
    }
    free(source->url);
    source->url = xasprintf("http://%s" SIDECAR_PATH_DEMAND, address_format(&address).text);
}

static void on_revision(void *arg, const struct cluster_change *change)
{
    struct scraper *scraper = arg;
    if (change->after)
        return;
    scoped(free_drop) char *key = xasprintf("%s/%s", change->ns, change->name);
    revision_free(map_remove(&scraper->by_name, key));
}

static bool load_pod(void *arg, const struct cluster_item *item)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *pod = obj_parse(item->bytes, &err);
    on_pod(arg, &(struct cluster_change){KIND_POD, item->ns, item->name, NULL, pod});
    return true;
}

struct scraper *scraper_new(struct cluster *cluster)
{
    struct scraper *scraper = xcalloc(1, sizeof *scraper);
    scraper->cluster = cluster;
    scraper->http = http_loop_new(cluster_loop(cluster));
    scraper->client = http_client_new(scraper->http);
    scraper->pods = cluster_subscribe(cluster, KIND_POD, on_pod, scraper);
    scraper->revisions = cluster_subscribe(cluster, KIND_REVISION, on_revision, scraper);
    cluster_scan(cluster, &(struct cluster_query){.kind = KIND_POD}, load_pod, scraper);
    return scraper;
}

void scraper_free(struct scraper *scraper)
{
    cluster_unsubscribe(scraper->pods);
    cluster_unsubscribe(scraper->revisions);
    map_clear(&scraper->by_name, revision_free);
    http_client_free(scraper->client);
    http_loop_free(scraper->http);
    free(scraper);
}
