#include "base/clock.h"
#include "base/text.h"
#include "cloudevent/binding.h"
#include "cloudevent/json_format.h"
#include "cloudevent/stored.h"
#include "unit.h"

#define HEADERS "ce-specversion:1.0\nce-id:1\nce-source:/s\nce-type:t\n"
#define MEMBERS "\"specversion\":\"1.0\",\"id\":\"1\",\"source\":\"/s\",\"type\":\"t\""

/* "name:value" lines, an empty line and the body. */
static bool read_message(struct ce_event *event, enum ce_binding binding, const char *message,
                         struct err *err)
{
    struct slice rest = slice_of(message);
    ce_fini(event);
    for (struct slice line; (line = slice_cut(&rest, '\n')).len;) {
        struct slice name = slice_cut(&line, ':');
        ce_read_header(event, binding, name, line);
    }
    return ce_read_body(event, rest, err);
}

static char *write_message(struct ce_event *event, enum ce_binding binding)
{
    struct ce_header headers[CE_MAX_HEADERS];
    struct buf out = {0};
    for (size_t i = 0, count = ce_write_headers(event, binding, headers); i < count; i++)
        buf_printf(&out, "%.*s:%.*s\n", SLICE_ARG(headers[i].name), SLICE_ARG(headers[i].value));
    buf_add_char(&out, '\n');
    buf_add_slice(&out, event->data);
    return buf_take(&out);
}

/* `want` is the event in binary mode, or "!" and a part of the error. */
static void check(const char *input, const char *want)
{
    scoped(err_fini) struct err err = {0};
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    bool ok = *input == '{' ? ce_json_read(&event, slice_of(input), &err)
                            : read_message(&event, CE_HTTP, input, &err);
    scoped(free_drop) char *got = ok ? write_message(&event, CE_HTTP) : xstrdup(err.message);
    if (*want == '!' ? err.code != ERR_MALFORMED || !strstr(got, want + 1) : !text_eq(got, want))
        fail_msg("%.300s\ngave: %.300s\nwant: %s", input, got, want);
}

static void test_binary(void **state)
{
    static const char *const rows[][2] = {
        {HEADERS "Accept:x\n\n", HEADERS "\n"},
        {"CE-SpecVersion:1.0\nCe-Id:1\nCe-Source:/s\nCe-Type:t\nCe-MyExt:A\nContent-Type:a/b\n\nx",
         HEADERS "ce-myext:A\ncontent-type:a/b\n\nx"},
        {HEADERS "ce-id:2\nce-a:1\nCe-A:2\n\n", HEADERS "ce-a:1\n\n"},
        {HEADERS "ce-subject:50%25 \"ü\"\nce-a:\n\n", HEADERS "ce-subject:50%25 \"ü\"\nce-a:\n\n"},
        {HEADERS "ce-kafkaheadercontenttype:x\n\n", HEADERS "ce-kafkaheadercontenttype:x\n\n"},
        {HEADERS "ce-datacontenttype:a/b\ncontent-type:c/d\n\n", HEADERS "content-type:c/d\n\n"},
        {HEADERS "ce-datacontenttype:a/b\ncontent-type:\n\n", HEADERS "content-type:a/b\n\n"},
        {"ce-specversion:0.3\nce-schemaurl:a:b\n" HEADERS "\n",
         "ce-specversion:0.3\nce-id:1\nce-source:/s\nce-type:t\nce-schemaurl:a:b\n\n"},
        {"ce-id:9\nce-a:1\ncontent-type:Application/CloudEvents+JSON; charset=utf-8\n\n{" MEMBERS
         "}",
         HEADERS "\n"},

        {"ce-id:1\nce-source:/s\nce-type:t\n\n", "!\"specversion\" is missing"},
        {"ce-specversion:1.0\nce-source:/s\nce-type:t\n\n", "!\"id\" is missing"},
        {"ce-specversion:1.0\nce-id:1\nce-type:t\n\n", "!\"source\" is missing"},
        {"ce-specversion:1.0\nce-id:1\nce-source:/s\n\n", "!\"type\" is missing"},
        {"ce-specversion:2.0\n" HEADERS "\n", "!\"specversion\" must be 1.0 or 0.3"},
        {"ce-id: \n" HEADERS "\n", "!\"id\" is empty"},
        {"ce-subject:\n" HEADERS "\n", "!\"subject\" is empty"},
        {"ce-source:/100%\n" HEADERS "\n", "!\"source\" must be a URI"},
        {"ce-source:10.0.0.1:80\n" HEADERS "\n", "!\"source\" must be a URI"},
        {"ce-source:http://a b/\n" HEADERS "\n", "!\"source\" must be a URI"},
        {"ce-dataschema:/relative\n" HEADERS "\n", "!\"dataschema\" must be an absolute"},
        {"content-type:text/\n" HEADERS "\n", "!\"datacontenttype\" must be a media type"},
        {HEADERS "ce-content-type:a/b\n\n", "!\"content-type\" may have only letters"},
        {HEADERS "ce-:x\n\n", "!has no name"},
        {HEADERS "ce-data:x\n\n", "!\"data\" has the name"},
        {HEADERS "ce-a:\xfc\n\n", "!\"a\" must be UTF-8"},
        {HEADERS "ce-\x1b\xff:x\n\n", "!\"??\" may have only"},
        {"content-type:" CE_BATCH_TYPE "\n\n[]", "!a batch"},
    };
    for (size_t i = 0; i < countof(rows); i++)
        check(rows[i][0], rows[i][1]);
}

static void test_sources_that_knative_takes(void **state)
{
    static const char *const sources[] = {
        "my service", "urn:uuid:6e8bc430", "1-555-123", "/a:b", "https://[::1]:6443/a b?c=%#d",
        "//host",     "/k#topic"};
    for (size_t i = 0; i < countof(sources); i++) {
        scoped(free_drop) char *message =
            xasprintf("ce-specversion:1.0\nce-id:1\nce-source:%s\nce-type:t\n\n", sources[i]);
        check(message, message);
    }
}

static void test_times(void **state)
{
    static const char *const rows[][2] = {
        {"2024-05-01T12:00:00Z", "2024-05-01T12:00:00Z"},
        {"2024-05-01T12:00:10.000Z", "2024-05-01T12:00:10Z"},
        {"2024-05-01t12:00:00.1234567890z", "2024-05-01T12:00:00.123456789Z"},
        {"2024-03-01T01:30:00.50+02:00", "2024-02-29T23:30:00.5Z"},
        {"2100-03-01T00:00:00+00:01", "2100-02-28T23:59:00Z"},
        {"2016-12-31T18:59:60-05:00", "2016-12-31T23:59:60Z"},
        {"1969-12-31T23:00:00-01:00", "1970-01-01T00:00:00Z"},
        {"0000-01-01T00:00:00+01:00", "0000-01-01T00:00:00+01:00"},
        {"2023-02-29T00:00:00Z"},
        {"2023-12-32T00:00:00Z"},
        {"2023-13-01T00:00:00Z"},
        {"2024-05-01T24:00:00Z"},
        {"2024-05-01T12:00:00"},
        {"2024-05-01 12:00:00Z"},
        {"2024-05-01T12:00:00.Z"},
        {"2024-05-01T12:00:00+0200"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(free_drop) char *input = xasprintf(HEADERS "ce-time:%s\n\n", rows[i][0]);
        scoped(free_drop) char *want = xasprintf(HEADERS "ce-time:%s\n\n", rows[i][1] ?: "");
        check(input, rows[i][1] ? want : "!\"time\" must be an RFC 3339");
    }
}

static void test_calendar_agrees_with_libc(void **state)
{
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    for (int64_t s = 0; s < INT64_C(140) * 366 * 86400; s += 86399, ce_fini(&event)) {
        ce_set_time(&event, SLICE("time"), s * 1000000000 + 123456789);
        struct time_text want = time_format_ns(s * 1000000000 + 123456789);
        if (!slice_eq(event.core[CE_TIME], slice_of(want.text)))
            fail_msg("%.*s, not %s", SLICE_ARG(event.core[CE_TIME]), want.text);
    }
}

static void test_structured(void **state)
{
#define AS_JSON "content-type:application/json\n\n"
#define PAYLOAD \
    "{ \"n\": 123456789012345678901234567890, \"r\":1.10e+0,\"s\":\"\\u00e4\",\"n\":[] }"
    static const char *const rows[][2] = {
        {"{" MEMBERS ", \"data\" : " PAYLOAD " }\n", HEADERS AS_JSON PAYLOAD},
        {"{\"data\":\"a\\n\"," MEMBERS ",\"datacontenttype\":\"a/b+json; x=y\"}",
         HEADERS "content-type:a/b+json; x=y\n\n\"a\\n\""},
        {"{\"data\":\"<a>\\n\\ud83d\\ude00\\ud83d\\/\"," MEMBERS
         ",\"datacontenttype\":\"text/xml\"}",
         HEADERS "content-type:text/xml\n\n<a>\n😀\xef\xbf\xbd/"},
        {"{" MEMBERS ",\"data\":null}", HEADERS AS_JSON "null"},
        {"{" MEMBERS ",\"data\":null,\"data_base64\":\"/wE=\"}", HEADERS "\n\xff\x01"},
        {"{" MEMBERS ",\"subject\":null,\"N\":-5,\"b\":true,\"\\u0073\":\" \\u00e4\"}",
         HEADERS "ce-n:-5\nce-b:true\nce-s:ä\n\n"},
        {"{\"specversion\":\"0.3\",\"id\":\"1\",\"source\":\"/s\",\"type\":\"t\","
         "\"datacontentencoding\":\"base64\",\"data\":\"aGk=\"}",
         "ce-specversion:0.3\nce-id:1\nce-source:/s\nce-type:t\n\nhi"},

        {"{}", "!\"specversion\" is missing"},
        {"{\"id\":1," MEMBERS "}", "!\"id\" must be a string"},
        {"{\"id\":\"2\"," MEMBERS "}", "!\"id\" is given twice"},
        {"{" MEMBERS ",\"data\":1,\"data\":2}", "!\"data\" is given twice"},
        {"{" MEMBERS ",\"a\":2147483648}", "!\"a\" must be a string, a Boolean or"},
        {"{" MEMBERS ",\"a\":1.5}", "!\"a\" must be a string, a Boolean or"},
        {"{" MEMBERS ",\"a\":{}}", "!\"a\" must be a string, a Boolean or"},
        {"{" MEMBERS ",\"a\":\"x\\r\\nHost: y\"}", "!\"a\" must be UTF-8 without control"},
        {"{" MEMBERS ",\"a\\u0000\":\"x\"}", "!\"a?\" may have only"},
        {"{" MEMBERS ",\"data\":1,\"data_base64\":\"\"}", "!together with data"},
        {"{" MEMBERS ",\"data_base64\":\"*\"}", "!\"data_base64\" must be a string in base64"},
        {"{" MEMBERS ",\"datacontenttype\":\"text/plain\",\"data\":{}}", "!\"data\" must be a str"},
        {"{\"id\":\"1\",}", "!malformed at byte 11"},
        {"{" MEMBERS "}x", "!malformed at byte"},
        {"{" MEMBERS, "!ends too early"},
    };
    for (size_t i = 0; i < countof(rows); i++)
        check(rows[i][0], rows[i][1]);
}

static void test_json_grammar(void **state)
{
    static const char *const good[] = {"0",
                                       "-0.5E-10",
                                       " [ ] ",
                                       "{\"\":{},\"a\":[[],1]}",
                                       "\"\\u0000 eight or more plain bytes ä\x7f\"",
                                       "null"};
    static const char *const bad[] = {"",
                                      "01",
                                      "1.",
                                      "-",
                                      "+1",
                                      "1e",
                                      "[1,]",
                                      "[,]",
                                      "[1}",
                                      "{1:2}",
                                      "nul",
                                      "1 2",
                                      "{\"a\"}",
                                      "{\"a\":}",
                                      "\"\\x\"",
                                      "\"\\u12\"",
                                      "\"a",
                                      "NaN",
                                      "{\"a\":1,}",
                                      "\"12345678\t12345678\"",
                                      "\"12345678\xc0\x80 2345678\"",
                                      "\"\xed\xa0\x80\""};
    for (size_t i = 0; i < countof(good); i++)
        if (!ce_is_json(slice_of(good[i])))
            fail_msg("refused %s", good[i]);
    for (size_t i = 0; i < countof(bad); i++)
        if (ce_is_json(slice_of(bad[i])))
            fail_msg("took %s", bad[i]);
    for (size_t depth = 10000; depth <= 10001; depth++) {
        scoped(free_drop) char *deep = memset(xmalloc(2 * depth), ']', 2 * depth);
        memset(deep, '[', depth);
        assert_int_equal(ce_is_json((struct slice){deep, 2 * depth}), depth == 10000);
    }
}

static void test_written_as_json(void **state)
{
    static const char *const rows[][2] = {
        {"\n", ""},
        {"content-type:text/json\n\n1.10", ",\"datacontenttype\":\"text/json\",\"data\":1.10"},
        {"content-type:text/json\n\n{",
         ",\"datacontenttype\":\"text/json\",\"data_base64\":\"ew==\""},
        {"content-type:a/b\n\n\"ä\x01\n/",
         ",\"datacontenttype\":\"a/b\",\"data\":\"\\\"ä\\u0001\\n/\""},
        {"content-type:a/b\n\n\xff", ",\"datacontenttype\":\"a/b\",\"data_base64\":\"/w==\""},
        {"ce-n:5\n\nhi", ",\"n\":\"5\",\"data_base64\":\"aGk=\""},
    };
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        scoped(free_drop) char *input = xasprintf(HEADERS "%s", rows[i][0]);
        scoped(free_drop) char *want = xasprintf("{" MEMBERS "%s}", rows[i][1]);
        scoped(buf_fini) struct buf got = {0};
        assert_true(read_message(&event, CE_HTTP, input, &err));
        ce_json_write(&got, &event);
        assert_string_equal(got.data, want);
    }
}

static void test_batch(void **state)
{
    scoped(err_fini) struct err err = {0};
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    struct ce_batch batch;
    assert_true(ce_batch_open(&batch, SLICE("[{" MEMBERS ",\"a\":1} , {" MEMBERS "}] "), &err));
    assert_int_equal(batch.count, 2);
    assert_true(ce_batch_next(&batch, &event) && event.extension_count == 1);
    assert_true(ce_batch_next(&batch, &event) && event.extension_count == 0);
    assert_false(ce_batch_next(&batch, &event));

    assert_true(ce_batch_open(&batch, SLICE("\xef\xbb\xbf[ ]"), &err));
    assert_false(batch.count || ce_batch_next(&batch, &event));
    assert_false(ce_batch_open(&batch, SLICE("[{" MEMBERS "},{\"specversion\":\"1.0\"}]"), &err));
    assert_string_equal(err.message, "event at index 1: attribute \"id\" is missing");
    assert_false(ce_batch_open(&batch, SLICE("{" MEMBERS "}"), &err));
    assert_false(ce_batch_open(&batch, SLICE("[{" MEMBERS "},]"), &err));
}

static void test_bounds(void **state)
{
    scoped(buf_fini) struct buf headers = {0};
    scoped(buf_fini) struct buf members = {0};
    buf_add_text(&headers, HEADERS);
    buf_add_text(&members, "{" MEMBERS);
    for (int count = 1; count <= 2 * CE_MAX_EXTENSIONS; count++) {
        buf_printf(&headers, "ce-x%d:1\n", count);
        buf_printf(&members, ",\"X%d\":1", count);
        scoped(free_drop) char *message = xasprintf("%s\n", headers.data);
        scoped(free_drop) char *object = xasprintf("%s}", members.data);
        const char *want = count <= CE_MAX_EXTENSIONS ? message : "!\"x101\" is one more than";
        check(message, want);
        check(object, want);
    }
    scoped(free_drop) char *large = xasprintf(HEADERS "ce-a:%0*d\n\n", CE_MAX_ATTRIBUTE_BYTES, 0);
    check(large, "!\"a\" takes the attributes past");
}

/* Those bytes are on users' disks. */
static void test_stored_form_stays(void **state)
{
    static const char stored[] = "\1\x0f\1\1\0031.0\0011\2/s\1t\1\1n\2-5\1h\1v\2hi";
    scoped(buf_fini) struct buf bytes = {0};
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    ce_start(&event, SLICE("1"), SLICE("/s"), SLICE("t"));
    ce_set(&event, SLICE("gone"), SLICE("x"));
    ce_set(&event, SLICE("N"), SLICE("old"));
    ce_set_integer(&event, SLICE("n"), -5);
    ce_remove(&event, SLICE("gone"));
    ce_carry(&event, SLICE("H"), SLICE("old"));
    ce_carry(&event, SLICE("h"), SLICE("v"));
    event.data = SLICE("hi");
    ce_store_buf(&event, &bytes);
    assert_true(slice_eq(buf_slice(&bytes), slice_of(stored)));

    for (size_t len = 0; len <= sizeof stored; len++)
        assert_int_equal(ce_load(&event, (struct slice){stored, len}), len == strlen(stored));
    assert_true(ce_load(&event, slice_of(stored)));
    assert_int_equal(ce_get(&event, SLICE("n")).type, CE_INTEGER);
    scoped(free_drop) char *record = write_message(&event, CE_KAFKA);
    assert_string_equal(record, "ce_specversion:1.0\nce_id:1\nce_source:/s\nce_type:t\nce_n:-5\n"
                                "h:v\n\nhi");
    scoped(err_fini) struct err err = {0};
    assert_true(read_message(&event, CE_KAFKA, record, &err));
    assert_false(read_message(&event, CE_HTTP, record, &err));
}

static void test_a_brokers_work_needs_no_heap(void **state)
{
    static const char message[] =
        "Ce-Specversion:1.0\nCe-Id:1\nCe-Source:/s\nCe-Type:t\nCe-Subject:s\nCe-Partitionkey:k\n"
        "Ce-Time:2024-05-01T12:00:00.500+02:00\nCe-Traceparent:0\nContent-Type:a/b\n\npayload";
    scoped(err_fini) struct err err = {0};
    scoped(ce_fini) struct ce_event event;
    struct ce_header headers[CE_MAX_HEADERS];
    ce_init(&event);
    assert_true(read_message(&event, CE_HTTP, message, &err));
    ce_set_time(&event, SLICE("knativearrivaltime"), INT64_MAX);
    ce_set_integer(&event, SLICE("knativebrokerttl"), 255);
    assert_int_equal(ce_write_headers(&event, CE_HTTP, headers), 11);
    assert_null(event.blocks);
    assert_ptr_equal(event.data.data, strstr(message, "payload"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_binary),
        cmocka_unit_test(test_sources_that_knative_takes),
        cmocka_unit_test(test_times),
        cmocka_unit_test(test_calendar_agrees_with_libc),
        cmocka_unit_test(test_structured),
        cmocka_unit_test(test_json_grammar),
        cmocka_unit_test(test_written_as_json),
        cmocka_unit_test(test_batch),
        cmocka_unit_test(test_bounds),
        cmocka_unit_test(test_stored_form_stays),
        cmocka_unit_test(test_a_brokers_work_needs_no_heap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
