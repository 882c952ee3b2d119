#include "unit.h"

#include "base/text.h"
#include "telemetry/span_queue.h"

#define TRACE "4bf92f3577b34da6a3ce929d0e0e4736"
#define SPAN "00f067aa0ba902b7"
#define PARENT "00-" TRACE "-" SPAN

/* From "name: value" lines. Lasts until the next call. */
static struct http_fields fields_of(const char *lines)
{
    static struct http_field items[8];
    size_t count = 0;
    for (struct slice rest = slice_of(lines); rest.len; count++) {
        struct slice line = slice_cut(&rest, '\n');
        items[count].name = slice_cut(&line, ':');
        items[count].value = slice_trim(line);
    }
    return (struct http_fields){items, count};
}

static void trace_at(double rate)
{
    span_queue_set(&(struct span_setting){SPAN_WIRE_ZIPKIN, rate});
}

static int tear_down(void **state)
{
    span_queue_set(&(struct span_setting){0});
    return 0;
}

static void test_contexts_in_fields(void **state)
{
    static const struct {
        const char *lines, *traceparent;
        enum trace_sampling sampling;
    } rows[] = {
        {"", "", TRACE_UNDECIDED},
        {"TraceParent: " PARENT "-01", PARENT "-01", TRACE_SAMPLED},
        {"traceparent: " PARENT "-02", PARENT "-00", TRACE_DROPPED},
        {"traceparent: cc-" TRACE "-" SPAN "-01-later", PARENT "-01", TRACE_SAMPLED},
        {"traceparent: " PARENT "-01-later", "", TRACE_UNDECIDED},
        {"traceparent: ff-" TRACE "-" SPAN "-01", "", TRACE_UNDECIDED},
        {"traceparent: 00-" TRACE "-0000000000000000-01", "", TRACE_UNDECIDED},
        {"traceparent: 00-00000000000000000000000000000000-" SPAN "-01", "", TRACE_UNDECIDED},
        {"traceparent: 00-" TRACE "-00F067AA0BA902B7-01", "", TRACE_UNDECIDED},
        {"traceparent: " PARENT, "", TRACE_UNDECIDED},
        {"b3: 0\ntraceparent: " PARENT "-01", PARENT "-01", TRACE_SAMPLED},
        {"traceparent: junk\nb3: " TRACE "-" SPAN "-d-" SPAN, PARENT "-01", TRACE_SAMPLED},
        {"b3: " TRACE "-" SPAN, PARENT "-00", TRACE_UNDECIDED},
        {"b3: 0", "", TRACE_DROPPED},
        {"b3: ---", "", TRACE_UNDECIDED},
        {"x-b3-traceid: " TRACE "\nx-b3-spanid: " SPAN "\nx-b3-sampled: 0", PARENT "-00",
         TRACE_DROPPED},
        {"X-B3-TraceId: " SPAN "\nX-B3-SpanId: " SPAN "\nX-B3-Flags: 1",
         "00-0000000000000000" SPAN "-" SPAN "-01", TRACE_SAMPLED},
        {"X-B3-TraceId: " TRACE, "", TRACE_UNDECIDED},
        {"X-B3-TraceId: " SPAN "0\nX-B3-SpanId: " SPAN, "", TRACE_UNDECIDED},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        struct trace_context got = trace_from_fields(fields_of(rows[i].lines));
        if (!text_eq(trace_traceparent(&got).text, rows[i].traceparent) ||
            got.sampling != rows[i].sampling)
            fail_msg("%s: \"%s\", %d", rows[i].lines, trace_traceparent(&got).text, got.sampling);
    }
}

static void test_fields_pass_unchanged_while_tracing_is_off(void **state)
{
    struct http_fields fields = fields_of("traceparent: " PARENT "-01");
    struct span span = span_begin_request(fields, 0);
    assert_false(span_sampled(&span));
    assert_ptr_equal(span_inject(&span, fields).items, fields.items);
}

static void test_injection_replaces_every_other_context(void **state)
{
    trace_at(0);
    struct http_fields in = fields_of("traceparent: " PARENT
                                      "-01\nb3: 0\nX-B3-Flags: 1\ntracestate: a=b\nbaggage: c=d");
    struct span span = span_begin_request(in, 0);
    struct http_fields out = span_inject(&span, in);
    assert_int_equal(out.count, 7);
    assert_non_null(http_fields_get(out, SLICE("tracestate")).data);
    assert_true(slice_eq(http_fields_get(out, SLICE("X-B3-ParentSpanId")), SLICE(SPAN)));
    assert_true(span.context.span != span.parent);
    /* With traceparent, and with only what follows it. */
    for (size_t skip = 2; skip <= 3; skip++) {
        struct trace_context got =
            trace_from_fields((struct http_fields){out.items + skip, 7 - skip});
        assert_string_equal(trace_traceparent(&got).text, trace_traceparent(&span.context).text);
        assert_string_equal(trace_id(&got).text, TRACE);
    }

    in = fields_of("traceparent: junk\ntracestate: a=b");
    span = span_begin_request(in, 0);
    assert_null(http_fields_get(span_inject(&span, in), SLICE("tracestate")).data);
}

static void test_sampling(void **state)
{
    static const struct {
        double rate;
        const char *lines;
        unsigned least, most; /* of 10,000; ten standard deviations either way */
    } rows[] = {
        {0, "", 0, 0},        {0.1, "", 700, 1300},       {1, "", 10000, 10000},
        {0.9, "b3: 0", 0, 0}, {0, "b3: 1", 10000, 10000}, {1, "b3: 0", 10000, 10000},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        trace_at(rows[i].rate);
        unsigned sampled = 0;
        for (int n = 0; n < 10000; n++) {
            struct span span = span_begin_request(fields_of(rows[i].lines), 0);
            struct span child = span_begin(&span.context, 0);
            assert_int_equal(span_sampled(&span), span_sampled(&child));
            sampled += span_sampled(&span);
        }
        if (sampled < rows[i].least || sampled > rows[i].most)
            fail_msg("row %zu: %u", i, sampled);
    }
}

static void test_queue_is_bounded_and_text_stays_text(void **state)
{
    trace_at(1);
    const struct span_attribute attributes[] = {{"a", SLICE("\"},\n\xff")}, {"empty"}};
    uint64_t dropped = span_queue_dropped();
    for (int i = 0; i < 20000; i++) {
        struct span span = span_begin(NULL, 5);
        span_end(&span, &(struct span_facts){"n", SPAN_SERVER, NULL, 503, true, attributes, 2}, 12);
    }
    struct span_batch batch = span_queue_take();
    assert_in_range(batch.pieces.len, SPAN_QUEUE_BYTES - 1000, SPAN_QUEUE_BYTES);
    assert_int_equal(batch.count + span_queue_dropped() - dropped, 20000);

    scoped(buf_fini) struct buf body = {0};
    scoped(err_fini) struct err err = {0};
    span_wire_batch(&body, SPAN_WIRE_ZIPKIN, buf_slice(&batch.pieces));
    buf_fini(&batch.pieces);
    json_auto_t *spans = obj_parse(buf_slice(&body), &err);
    assert_int_equal(json_array_size(spans), batch.count);
    assert_int_equal(obj_int(json_array_get(spans, 0), "duration", 0), 7);
    unit_assert_json(obj_get(json_array_get(spans, 0), "tags"),
                     "{error: 'true', http.response.status_code: '503', a: \"\\\"},\\n\\uFFFD\"}");
}

#define TEST(name) cmocka_unit_test_teardown(name, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_contexts_in_fields),
        TEST(test_fields_pass_unchanged_while_tracing_is_off),
        TEST(test_injection_replaces_every_other_context),
        TEST(test_sampling),
        TEST(test_queue_is_bounded_and_text_stays_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
