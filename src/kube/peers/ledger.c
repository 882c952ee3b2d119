#include "kube/peers/ledger.h"

#include "base/alloc.h"
#include "base/json.h"

struct last_report {
    json_t *demand;
    int64_t at_ms;
};

struct totals {
    uint64_t requests, request_us;
    uint64_t highest_us; /* that was read */
};

static void last_report_free(void *arg)
{
    struct last_report *report = arg;
    if (report)
        json_decref(report->demand);
    free(report);
}

void ledger_fini(struct ledger *ledger)
{
    map_clear(&ledger->replicas, last_report_free);
    map_clear(&ledger->revisions, free);
}

static uint64_t count_of(const json_t *value)
{
    return MAX(json_integer_value(value), 0);
}

void ledger_record(struct ledger *ledger, const char *replica, const json_t *demand, int64_t now_ms)
{
    ledger_forget_replica(ledger, replica);
    struct last_report *report = xmalloc(sizeof *report);
    *report = (struct last_report){json_deep_copy(demand), now_ms};
    map_put(&ledger->replicas, replica, report);
    obj_each_key(revision, demand) {
        const json_t *seen = json_object_get(demand, revision);
        struct totals *totals = map_get(&ledger->revisions, revision);
        if (!totals)
            map_put(&ledger->revisions, revision, totals = xcalloc(1, sizeof *totals));
        totals->requests += count_of(obj_get(seen, "requests"));
        totals->request_us += count_of(obj_get(seen, "requestUs"));
    }
}

static const json_t *seen_lately(const struct last_report *report, const char *revision,
                                 int64_t now_ms)
{
    return now_ms < report->at_ms + LEDGER_FRESH_MS ? json_object_get(report->demand, revision)
                                                    : NULL;
}

/* Open requests are taken to have stayed open since their report. Else a steady load would seem to
 * swing with the phase between reports and samples. */
struct ledger_demand ledger_read(struct ledger *ledger, const char *revision, int64_t now_ms)
{
    struct totals *totals = map_get(&ledger->revisions, revision);
    if (!totals)
        return (struct ledger_demand){0};
    struct ledger_demand sum = {.requests = totals->requests, .request_us = totals->request_us};
    map_foreach(entry, &ledger->replicas) {
        const struct last_report *report = entry->value;
        const json_t *seen = seen_lately(report, revision, now_ms);
        uint64_t open = count_of(obj_get(seen, "open"));
        sum.open += open;
        sum.waiting += count_of(obj_get(seen, "waiting"));
        sum.request_us += open * 1000 * MAX(now_ms - report->at_ms, 0);
    }
    sum.request_us = totals->highest_us = MAX(totals->highest_us, sum.request_us);
    return sum;
}

uint32_t ledger_pod_load(const struct ledger *ledger, const char *revision, const char *pod,
                         int64_t now_ms)
{
    uint32_t load = 0;
    map_foreach(entry, &ledger->replicas)
        load += count_of(
            json_object_get(obj_get(seen_lately(entry->value, revision, now_ms), "pods"), pod));
    return load;
}

bool ledger_has_since(const struct ledger *ledger, const char *replica, int64_t since_ms)
{
    const struct last_report *report = map_get(&ledger->replicas, replica);
    return report && report->at_ms >= since_ms;
}

void ledger_forget_revision(struct ledger *ledger, const char *revision)
{
    free(map_remove(&ledger->revisions, revision));
}

void ledger_forget_replica(struct ledger *ledger, const char *replica)
{
    last_report_free(map_remove(&ledger->replicas, replica));
}
