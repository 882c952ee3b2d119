#include "unit.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/map.h"
#include "telemetry/cold_start.h"
#include "telemetry/family.h"
#include "telemetry/report.h"
#include "telemetry/scrape.h"
#include "telemetry/served.h"

#define NAMES_1_14 \
    "namespace_name=\"ns\",service_name=\"s\",configuration_name=\"c\",revision_name=\"r\""
#define NAMES_OTEL                                                                             \
    "k8s_namespace_name=\"ns\",kn_service_name=\"s\",kn_configuration_name=\"c\",kn_revision_" \
    "name=\"r\""
#define PROXY ",container_name=\"queue-proxy\",pod_name=\"knap\""
#define OK ",response_code=\"200\",response_code_class=\"2xx\""

static struct meter *revision;
static char *text;

/* Also fails if a series comes twice, for which Prometheus would refuse it. */
static const char *scrape_at(int64_t now_ms)
{
    struct buf out = {0};
    struct scrape *scrape =
        scrape_new((struct scrape_names){true, true}, &(struct scrape_hooks){0}, now_ms);
    while (scrape_step(scrape, &out))
        ;
    scrape_free(scrape);

    scoped(map_fini) struct map seen = {0};
    for (struct slice rest = buf_slice(&out); rest.len;) {
        scoped(free_drop) char *line = slice_dup(slice_cut(&rest, '\n'));
        *strrchr(line, ' ') = '\0';
        if (map_get(&seen, line))
            fail_msg("twice: %s", line);
        map_put(&seen, line, &seen);
    }
    free(text);
    return text = buf_take(&out);
}

static size_t count_in_text(const char *part)
{
    size_t count = 0;
    for (const char *at = text; (at = strstr(at, part)); at++)
        count++;
    return count;
}

static int set_up(void **state)
{
    revision = meter_open(&(struct meter_name){METER_REVISION, "ns", "r", "c", "s"});
    return 0;
}

static int tear_down(void **state)
{
    tallies_clear();
    meter_drop(&revision);
    free(take(text));
    assert_null(meter_find_revision("ns", "r"));
    return 0;
}

static void serve(int status, int64_t latency_us, struct http_field asked, struct http_field added)
{
    const struct http_head head = {.fields = {&asked, asked.name.len > 0}};
    const struct http_fields steps = {&added, added.name.len > 0};
    struct served served = {0};
    served_begin(&served, revision, &head, 1);
    if (status)
        served_send(&served, head.fields);
    served_end(&served,
               &(struct served_outcome){&head, .added = &steps, .added_count = 1, .status = status},
               1 + latency_us);
}

static void test_bounds_of_every_family_are_counted(void **state)
{
    for (const struct family *family = families; family < families + family_count; family++) {
        for (const int64_t *bound = family->bounds; bound && *bound != INT64_MAX; bound++) {
            struct histogram histogram = {0};
            histogram_add(&histogram, *bound);
            histogram_add(&histogram, *bound + 1);
            if (histogram_count(&histogram, *bound) != 1)
                fail_msg("%s: %lld", family->name, (long long)*bound);
        }
    }
}

static void test_requests_under_both_sets_of_names(void **state)
{
    const struct http_field none = {0}, tag = {SLICE("knative-serving-tag"), SLICE("next")};
    const struct http_field by_default = {SLICE("Knative-Serving-Default-Route"), SLICE("true")};
    serve(200, 5000, none, none);
    scrape_at(0);
    serve(200, 22000, none, none);
    serve(200, 1000, none, tag);
    serve(200, 1000, none, by_default);
    serve(200, 1000, tag, by_default);
    serve(0, 2000000, none, none);

    static const char *const lines[] = {
        "# TYPE revision_request_count counter\n",
        "revision_request_count{" NAMES_1_14 PROXY OK ",route_tag=\"DISABLED\"} 2\n",
        "revision_request_count{" NAMES_1_14 PROXY OK ",route_tag=\"next\"} 1\n",
        "revision_request_count{" NAMES_1_14 PROXY OK ",route_tag=\"DEFAULT\"} 1\n",
        "revision_request_count{" NAMES_1_14 PROXY OK ",route_tag=\"UNDEFINED\"} 1\n",
        "revision_request_latencies_bucket{" NAMES_1_14 PROXY OK
        ",route_tag=\"DISABLED\",le=\"20\"} 1\n",
        "revision_request_latencies_bucket{" NAMES_1_14 PROXY OK
        ",route_tag=\"DISABLED\",le=\"40\"} 2\n",
        "revision_request_latencies_sum{" NAMES_1_14 PROXY OK ",route_tag=\"DISABLED\"} 27\n",
        "revision_app_request_count{" NAMES_1_14 PROXY OK "} 5\n",
        "activator_request_count{" NAMES_1_14 ",container_name=\"activator\",pod_name=\"knap\"" OK
        "} 5\n",
        "response_code=\"499\",response_code_class=\"4xx\"} 1\n",
        "knap_queue_seconds_sum{" NAMES_1_14 "} 2\n",
        "http_server_request_duration_seconds_bucket{" NAMES_OTEL
        ",http_response_status_code=\"200\",kn_route_tag=\"kn:disabled\",le=\"0.025\"} 2\n",
        "kn_serving_invocation_duration_seconds_count{" NAMES_OTEL
        ",http_response_status_code=\"200\"} 5\n",
    };
    scrape_at(0);
    for (size_t i = 0; i < countof(lines); i++)
        unit_assert_contains(text, lines[i]);
    assert_int_equal(count_in_text("revision_app_request_count{"), 1);
}

static void test_clients_cannot_add_series_without_end(void **state)
{
    scoped(meter_drop) struct meter *broker =
        meter_open(&(struct meter_name){METER_BROKER, "ns", "b"});
    meter_record_event(broker, MEASURE_DISPATCH, 202, SLICE("a\"} 1\\"), 1);
    meter_record_event(broker, MEASURE_DISPATCH, 202, SLICE("a\nb"), 1);
    meter_record_event(broker, MEASURE_DISPATCH, 202, SLICE("\xff"), 1);
    unit_assert_contains(scrape_at(0), "event_type=\"a\\\"} 1\\\\\"} 1\n");
    unit_assert_contains(text, "event_type=\"other\"} 2\n");

    for (int i = 0; i < 5000; i++) {
        scoped(free_drop) char *type = xasprintf("type-%d", i);
        meter_record_event(broker, MEASURE_DISPATCH, 100 + i % 900, slice_of(type), 1);
        if (i % 1000 == 0)
            tallies_gather(0);
    }
    scrape_at(0);
    assert_in_range(count_in_text("mt_broker_ingress_event_count{"), 100, 130);
    uint64_t total = 0;
    for (const char *at = text; (at = strstr(at, "mt_broker_ingress_event_count{"));) {
        at = strchr(at, '\n');
        total += strtoull((char *)memrchr(text, ' ', at - text) + 1, NULL, 10);
    }
    assert_int_equal(total, 5003);
}

static void test_sleeping_revision_has_nothing(void **state)
{
    tally_scale("ns", "r", &(struct scale_sample){0}, false, 0);
    assert_true(list_empty(tallies_gather(0)));

    tally_scale("ns", "r", &(struct scale_sample){.awake = true, .ready = 3, .target = 70}, true,
                0);
    unit_assert_contains(scrape_at(0), "autoscaler_actual_pods{" NAMES_1_14 "} 3\n");
    unit_assert_contains(text, "kn_revision_concurrency_target{" NAMES_OTEL "} 70\n");
    assert_null(strstr(text, "per_second"));

    tally_scale("ns", "r", &(struct scale_sample){0}, false, 1000);
    tally_scale("ns", "r", &(struct scale_sample){0}, false, 9000);
    unit_assert_contains(scrape_at(TALLY_KEEP_MS), "autoscaler_actual_pods{" NAMES_1_14 "} 0\n");
    assert_true(list_empty(tallies_gather(TALLY_KEEP_MS + 1000)));
}

static void test_a_deleted_objects_series_go_sooner(void **state)
{
    struct meter *deleted = meter_open(&(struct meter_name){METER_BROKER, "ns", "deleted"});
    meter_record_event(deleted, MEASURE_DISPATCH, 202, SLICE("x"), 1);
    meter_record_event(revision, MEASURE_REQUEST, 200, SLICE(""), 1);
    tallies_gather(0);
    meter_unref(deleted);
    unit_assert_contains(scrape_at(TALLY_KEEP_GONE_MS - 1), "deleted");
    unit_assert_contains(scrape_at(TALLY_KEEP_GONE_MS), NAMES_1_14);
    assert_null(strstr(text, "deleted"));
}

static void test_trigger_with_a_new_filter_replaces_the_old(void **state)
{
    scoped(meter_drop) struct meter *old =
        meter_open(&(struct meter_name){METER_TRIGGER, "ns", "t", "b"});
    meter_record_event(old, MEASURE_DISPATCH, 0, SLICE("x"), 1);
    unit_assert_contains(scrape_at(0), "mt_broker_filter_event_count{namespace_name=\"ns\",filter_"
                                       "type=\"any\",broker_name=\"b\",trigger_name=\"t\"} 1\n");
    scoped(meter_drop) struct meter *new =
        meter_open(&(struct meter_name){METER_TRIGGER, "ns", "t", "b", "x"});
    meter_record_event(old, MEASURE_DISPATCH, 0, SLICE("x"), 1);
    meter_record_event(new, MEASURE_DISPATCH, 0, SLICE("x"), 1);
    unit_assert_contains(scrape_at(0),
                         "messaging_destination_name=\"trigger:t.ns\",cloudevents_type=\"x\"} 1\n");
    assert_null(strstr(text, "\"any\""));
}

static void test_timeline_is_bounded_and_marks_cold_starts(void **state)
{
    int64_t now_ms = clock_mono_ms(), start_us = now_ms * 1000 - 3000;
    for (int i = 0; i < 2 * TALLY_MOMENTS + 7; i++) {
        if (i == 2 * TALLY_MOMENTS)
            cold_start_report("ns", "r",
                              &(struct cold_start){"thaw",
                                                   start_us,
                                                   start_us + 2500,
                                                   1,
                                                   {{"app", start_us + 250, start_us + 2500}}});
        tally_scale("ns", "r", &(struct scale_sample){.awake = true, .ready = i}, true, now_ms);
    }
    json_auto_t *report = report_revision("ns", "r");
    const json_t *timeline = obj_get(report, "timeline");
    assert_int_equal(json_array_size(timeline), TALLY_MOMENTS);
    obj_each(moment, timeline)
        assert_int_equal(obj_int(moment, "ready", 0), TALLY_MOMENTS + 7 + moment_index);
    assert_int_equal(json_array_size(obj_get(report, "coldStarts")), 1);
    unit_assert_json(obj_get(report, "lastColdStart.phases"),
                     "[{name: app, startMs: 0.25, durationMs: 2.25}]");
    unit_assert_contains(scrape_at(now_ms), "knap_cold_start_phase_seconds_sum{" NAMES_1_14
                                            ",phase=\"app\"} 0.00225\n");
}

enum {
    THREADS = 20, /* more than there are lanes */
    EACH = 20000,
};

static _Atomic unsigned threads_done;

static void *record_many(void *arg)
{
    for (int i = 0; i < EACH; i++)
        meter_record_event(revision, MEASURE_REQUEST, i % 4 ? 200 : 503, SLICE(""), 1000);
    threads_done++;
    return NULL;
}

static void test_no_count_is_lost_while_threads_write_and_one_reads(void **state)
{
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, record_many, NULL), 0);
    while (threads_done < THREADS)
        tallies_gather(clock_mono_ms());
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);

    json_auto_t *report = report_revisions();
    const json_t *totals = obj_find(obj_get(report, "revisions"), "name", "r");
    assert_int_equal(obj_int(totals, "requests", 0), THREADS * EACH);
    assert_int_equal(obj_int(totals, "errors", 0), THREADS * EACH / 4);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_bounds_of_every_family_are_counted),
        TEST(test_requests_under_both_sets_of_names),
        TEST(test_clients_cannot_add_series_without_end),
        TEST(test_sleeping_revision_has_nothing),
        TEST(test_a_deleted_objects_series_go_sooner),
        TEST(test_trigger_with_a_new_filter_replaces_the_old),
        TEST(test_timeline_is_bounded_and_marks_cold_starts),
        TEST(test_no_count_is_lost_while_threads_write_and_one_reads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
