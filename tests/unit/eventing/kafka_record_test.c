/* Records as events, and the offsets that may be committed. */
#include "unit.h"

#include <stdio.h>

#include "eventing/kafka/ledger.h"
#include "eventing/kafka/record.h"

#define HEADER(name, value)                 \
    {                                       \
        SLICE_INIT(name), SLICE_INIT(value) \
    }

static void convert(struct kafka_record record, const char *key_type, struct ce_event *event)
{
    record.partition = 2;
    record.offset = 5000000000;
    record.time_ms = 1500;
    ce_init(event);
    kafka_record_to_event(&record, "/s#t", key_type, event);
    scoped(err_fini) struct err err = {0};
    if (!ce_check(event, &err))
        fail_msg("%s", err.message);
}

static json_t *attributes(const struct ce_event *event)
{
    json_t *all = json_object();
    for (enum ce_core i = CE_ID; i < CE_CORE_COUNT; i++)
        if (event->core[i].data)
            json_object_setn_new(all, ce_core_name(event, i).data, ce_core_name(event, i).len,
                                 json_stringn(event->core[i].data, event->core[i].len));
    for (size_t i = 0; i < event->extension_count; i++) {
        const struct ce_attribute *extension = &event->extensions[i];
        json_object_setn_new(all, extension->name.data, extension->name.len,
                             json_stringn(extension->value.data, extension->value.len));
    }
    return all;
}

#define POSITION "knativekafkapartition: '2', knativekafkaoffset: '5000000000'"
#define WRAPPED                                                                           \
    POSITION ", id: 'partition:2/offset:5000000000', subject: 'partition:2#5000000000', " \
             "source: '/s#t', type: dev.knative.kafka.event, time: '1970-01-01T00:00:01.5Z'"

static void test_forms(void **state)
{
    static const struct {
        struct ce_header headers[5];
        const char *value, *want;
    } rows[] = {
        {{HEADER("content-type", "Text/Plain"), HEADER("contentType", "a"), HEADER("X-b_1", "\1")},
         "v",
         "{" WRAPPED ", datacontenttype: text/plain, kafkaheadercontenttype: a, "
         "kafkaheaderxb1: AQ==}"},
        {{HEADER("content-type", "no type")}, "", "{" WRAPPED ", kafkaheadercontenttype: no type}"},
        {{HEADER("ce_specversion", "1.0"), HEADER("ce_id", "i"), HEADER("ce_source", "/o"),
          HEADER("ce_type", "t"), HEADER("other", "x")},
         "",
         "{" POSITION ", id: i, source: /o, type: t}"},
        {{HEADER("content-type", "application/cloudevents+json")},
         "{\"specversion\": \"1.0\", \"id\": \"i\", \"source\": \"/o\", \"type\": \"t\"}",
         "{" POSITION ", id: i, source: /o, type: t}"},
        /* Malformed in each mode. */
        {{HEADER("ce_specversion", "1.0"), HEADER("ce_id", "i")},
         "v",
         "{" WRAPPED ", kafkaheadercespecversion: '1.0', kafkaheaderceid: i}"},
        {{HEADER("content-type", "application/cloudevents+json")},
         "{",
         "{" WRAPPED ", kafkaheadercontenttype: application/cloudevents+json}"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        struct kafka_record record = {.value = slice_of(rows[i].value), .headers = rows[i].headers};
        while (record.header_count < 5 && record.headers[record.header_count].name.len)
            record.header_count++;
        scoped(ce_fini) struct ce_event event;
        convert(record, NULL, &event);
        json_auto_t *got = attributes(&event);
        unit_assert_json(got, rows[i].want);
        if (obj_get(got, "subject"))
            assert_true(slice_eq(event.data, record.value));
    }
}

static void test_keys(void **state)
{
    static const struct {
        const char *type;
        struct slice key;
        const char *want;
    } rows[] = {
        {NULL, SLICE_INIT("k\xc3\xa4"), "k\xc3\xa4"},
        {NULL, SLICE_INIT("\xff\0"), "/wA="},
        {"int", SLICE_INIT("\xff\xff\xff\xfe"), "-2"},
        {"int", SLICE_INIT("123"), "123"},
        {"float", SLICE_INIT("\x3d\xcc\xcc\xcd"), "0.1"},
        {"float", SLICE_INIT("\x40\x59\0\0\0\0\0\0"), "100.0"},
        {"float", SLICE_INIT("\x7f\xc0\0\0"), "NaN"},
        {"byte-array", SLICE_INIT("a"), "YQ=="},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(ce_fini) struct ce_event event;
        convert((struct kafka_record){.key = rows[i].key}, rows[i].type, &event);
        json_auto_t *got = attributes(&event);
        assert_string_equal(obj_str(got, "key"), rows[i].want);
        assert_string_equal(obj_str(got, "partitionkey"), rows[i].want);
    }
}

static void test_too_much(void **state)
{
    static char names[200][8], bytes[60000];
    struct ce_header headers[countof(names)];
    for (size_t size = 1; size <= sizeof bytes; size *= 3) {
        for (size_t i = 0; i < countof(names); i++) {
            snprintf(names[i], sizeof names[i], "h%zu", i);
            headers[i] = (struct ce_header){slice_of(names[i]), {bytes, size}};
        }
        scoped(ce_fini) struct ce_event event;
        convert((struct kafka_record){.key = {bytes, size},
                                      .headers = headers,
                                      .header_count = countof(headers)},
                NULL, &event);
        assert_true(event.extension_count + 32 <= CE_MAX_EXTENSIONS); /* room for ceOverrides */
    }
}

static void test_ledger(void **state)
{
    struct ledger ledger;
    struct ledger_entry entries[4];
    static const int64_t offsets[] = {3, 4, 10, 20};
    ledger_init(&ledger);
    for (size_t i = 0; i < countof(entries); i++)
        ledger_open(&ledger, &entries[i], offsets[i]);
    ledger_skip_to(&ledger, 25);

    static const struct {
        size_t finished;
        int64_t safe;
    } steps[] = {{1, -1}, {3, -1}, {0, 5}, {2, 25}};
    for (size_t i = 0; i < countof(steps); i++) {
        ledger_finish(&ledger, &entries[steps[i].finished]);
        assert_int_equal(ledger.safe, steps[i].safe);
    }
    assert_int_equal(ledger.open_count, 0);
    ledger_skip_to(&ledger, 30);
    assert_int_equal(ledger.safe, 30);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_forms),
        cmocka_unit_test(test_keys),
        cmocka_unit_test(test_too_much),
        cmocka_unit_test(test_ledger),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
