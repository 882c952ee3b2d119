#include "api/admitting.h"

#include "api/delivery.h"
#include "api/eventing_keys.h"
#include "base/text.h"
#include "cloudevent/filter.h"

#define URI "{uri: 'http://a'}"
#define REF "{apiVersion: v1, kind: Service, name: s}"
#define CHANNEL "{apiVersion: messaging.knative.dev/v1, kind: Channel, name: c"
#define TRIGGER(fields) "spec: {broker: b, subscriber: " URI ", " fields "}"
#define SUBSCRIBER(destination) "spec: {broker: b, subscriber: " destination "}"
#define NOTED(annotation, spec) "{metadata: {annotations: {" annotation "}}, " spec "}"
#define NOTE_PATH "metadata.annotations."

static bool configure(const char *name, const char *key, const char *value)
{
    json_auto_t *data = json_pack("{s:s}", key, value);
    scoped(err_fini) struct err err = {0};
    return config_eventing_apply(&admitting_config.eventing, name, data, &err);
}

static void test_durations(void **state)
{
    enum {
        BAD = -1
    };
    static const struct {
        const char *text;
        int64_t ms;
    } rows[] = {
        {"PT0.25S", 250}, {"PT0,05S", 50},     {"PT0.3S", 300},
        {"PT1.1S", 1100}, {"PT0.0001S", 1},    {"PT0S", 0},
        {"PT1M", 60000},  {"P1M", 2629746000}, {"+P1W1DT1H", 694800000},
        {"-PT2S", -2000}, {"", BAD},           {"P", BAD},
        {"PT", BAD},      {"P1DT", BAD},       {"P1S", BAD},
        {"PT1D", BAD},    {"PT1", BAD},        {"1s", BAD},
        {"PT1S1M", BAD},  {"PT1S1S", BAD},     {"PT.5S", BAD},
        {"PT1.S", BAD},   {"P101Y", BAD},      {"PT1e9S", BAD},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        int64_t ms = BAD;
        if (iso_duration_parse(rows[i].text, &ms, &err) != (rows[i].ms != BAD) || ms != rows[i].ms)
            fail_msg("\"%s\": %lld ms, %s", rows[i].text, (long long)ms, err.message ?: "ok");
    }
}

static void test_refusals(void **state)
{
    static const struct {
        enum kind_id kind;
        const char *yaml, *want;
    } rows[] = {
        {KIND_BROKER, "{}", ""},
        {KIND_BROKER, "spec: {config: {name: c}}", "spec.config.kind spec.config.apiVersion"},
        {KIND_BROKER,
         "spec: {delivery: {retry: -1, backoffPolicy: x, backoffDelay: 1s, timeout: PT0S}}",
         "spec.delivery.retry spec.delivery.backoffPolicy spec.delivery.backoffDelay "
         "spec.delivery.timeout"},
        {KIND_BROKER, "spec: {delivery: {retryAfterMax: PT1S}}", "spec.delivery.retryAfterMax"},
        {KIND_BROKER, "spec: {delivery: {deadLetterSink: {}}}", "spec.delivery.deadLetterSink"},
        {KIND_BROKER, NOTED("knap.dev/quota: 1Gi, knap.dev/retention: 48h", "spec: {}"), ""},
        {KIND_BROKER, NOTED("knap.dev/max-event-size: 65Mi", "spec: {}"),
         NOTE_PATH "knap.dev/max-event-size"},
        {KIND_TRIGGER, "{}", "spec.broker spec.subscriber"},
        {KIND_TRIGGER, SUBSCRIBER("{uri: /x}"), "spec.subscriber.uri"},
        {KIND_TRIGGER, SUBSCRIBER("{ref: " REF ", uri: /x}"), ""},
        {KIND_TRIGGER, SUBSCRIBER("{ref: " REF ", uri: //elsewhere}"), "spec.subscriber.uri"},
        {KIND_TRIGGER, SUBSCRIBER("{ref: {group: g, kind: K, name: a}}"),
         "spec.subscriber.ref.group"},
        {KIND_TRIGGER, SUBSCRIBER("{uri: 'https://a', CACerts: x}"), "spec.subscriber.CACerts"},
        {KIND_TRIGGER, TRIGGER("filters: [{cesql: 'a ='}]"), "spec.filters[0].cesql"},
        {KIND_TRIGGER, TRIGGER("filters: [{cesql: 'true', exact: {a: b}}]"), "spec.filters[0]"},
        {KIND_TRIGGER, NOTED("knative.dev/dependency: '{}'", TRIGGER("")),
         NOTE_PATH "knative.dev/dependency"},
        {KIND_TRIGGER, NOTED("knap.dev/max-in-flight: '0'", TRIGGER("")),
         NOTE_PATH "knap.dev/max-in-flight"},
        {KIND_EVENT_TYPE, "{}", "spec.type"},
        {KIND_EVENT_TYPE,
         "{apiVersion: eventing.knative.dev/v1beta3, spec: {attributes: [{name: id}, {name: "
         "source}, {name: type, value: t}]}}",
         "spec.attributes"},
        {KIND_CHANNEL, "spec: {subscribers: [{uid: u}]}", "spec.subscribers"},
        {KIND_SUBSCRIPTION, "{}", "spec.channel spec.subscriber"},
        {KIND_SUBSCRIPTION, "spec: {channel: " CHANNEL "}, subscriber: " URI ", reply: {}}", ""},
        {KIND_SUBSCRIPTION, "spec: {channel: " CHANNEL ", namespace: other}, subscriber: " URI "}",
         "spec.channel.namespace"},
        {KIND_SEQUENCE, "spec: {steps: []}", "spec.steps"},
        {KIND_SEQUENCE, "spec: {steps: [" URI ", {delivery: {retry: 1}}]}", "spec.steps[1]"},
        {KIND_PARALLEL, "spec: {branches: [{filter: " URI "}]}", "spec.branches[0].subscriber"},
    };
    for (size_t i = 0; i < countof(rows); i++)
        json_decref(admitting_create(rows[i].kind, rows[i].yaml, rows[i].want));

    assert_true(configure("config-features", "delivery-retryafter", "enabled"));
    json_decref(admitting_create(KIND_BROKER, "spec: {delivery: {retryAfterMax: PT1S}}", ""));
}

static void test_warnings(void **state)
{
    static const struct {
        enum kind_id kind;
        const char *yaml, *want;
    } rows[] = {
        {KIND_TRIGGER, TRIGGER("filters: [{all: [{not: {exatc: {a: b}}}]}]"),
         "spec.filters[0].all[0].not.exatc"},
        {KIND_TRIGGER, NOTED("knap.dev/max-inflight: '1'", TRIGGER("")),
         "mean knap.dev/max-in-flight"},
        {KIND_TRIGGER, NOTED("knap.dev/quota: 1Gi", TRIGGER("")), "put it on the Broker"},
        {KIND_BROKER, NOTED(ANNOTATION_BROKER_CLASS ": Kafka", "spec: {}"),
         "class Kafka has no effect"},
        {KIND_CONFIG_MAP,
         "{metadata: {name: config-features, namespace: knative-eventing}, data: "
         "{authentication-oidc: enabled}}",
         "authentication-oidc has no effect"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *object = admitting_make(rows[i].kind, rows[i].yaml), *warnings = json_array();
        struct admit_request request = admitting_request(object, NULL);
        struct err err = {0};
        request.warnings = warnings;
        assert_true(admit(&request, &err));
        assert_int_equal(json_array_size(warnings), 1);
        unit_assert_contains(json_string_value(json_array_get(warnings, 0)), rows[i].want);
    }
}

static void test_defaults(void **state)
{
    json_auto_t *broker = admitting_create(KIND_BROKER, "{}", "");
    assert_string_equal(obj_annotation(broker, ANNOTATION_BROKER_CLASS), "MTChannelBasedBroker");
    assert_string_equal(obj_annotation(broker, PREFIX_EVENTING "creator"), "ann");
    unit_assert_json(obj_get(broker, "spec"),
                     "{config: {apiVersion: v1, kind: ConfigMap, name: config-br-default-channel, "
                     "namespace: knative-eventing}, "
                     "delivery: {retry: 10, backoffPolicy: exponential, backoffDelay: PT0.2S}}");

    json_auto_t *trigger = admitting_create(KIND_TRIGGER, SUBSCRIBER("{ref: " REF "}"), "");
    assert_string_equal(obj_label(trigger, LABEL_BROKER), "b");
    assert_string_equal(obj_str(trigger, "spec.subscriber.ref.namespace"), SYSTEM_NAMESPACE);
    unit_assert_json(obj_get(trigger, "spec.filter"), "{}");

    assert_true(configure("config-br-defaults", "default-br-config",
                          "namespaceDefaults: {knative-serving: {brokerClass: K, brokerClasses: "
                          "{K: {delivery: {retry: 1}}}}}"));
    json_auto_t *later = admitting_create(KIND_BROKER, "{}", "");
    assert_string_equal(obj_annotation(later, ANNOTATION_BROKER_CLASS), "K");
    unit_assert_json(obj_get(later, "spec"), "delivery: {retry: 1}");
    /* New defaults do not make the first manifest an illegal change. */
    json_decref(admitting_update(broker, "{metadata: {annotations: null}, spec: null}", ""));
}

static void test_what_never_changes(void **state)
{
    static const struct {
        enum kind_id kind;
        const char *yaml, *change, *want;
    } rows[] = {
        {KIND_BROKER, "{}", "spec: {config: {name: other}}", "spec.config"},
        {KIND_BROKER, "{}", NOTED(ANNOTATION_BROKER_CLASS ": K", "spec: {}"),
         NOTE_PATH ANNOTATION_BROKER_CLASS},
        {KIND_BROKER, "{}", "spec: {delivery: {retry: 0}}", ""},
        {KIND_TRIGGER, TRIGGER(""), "spec: {broker: c}", "spec.broker"},
        {KIND_CHANNEL, "{}", "spec: {delivery: {retry: 1}}", "spec.delivery"},
        {KIND_IN_MEMORY_CHANNEL, "{}", "spec: {subscribers: [{uid: u}]}", "spec.subscribers"},
        {KIND_SUBSCRIPTION, "spec: {channel: " CHANNEL "}, subscriber: " URI "}",
         "spec: {channel: {name: d}}", "spec.channel"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *old = admitting_create(rows[i].kind, rows[i].yaml, "");
        json_decref(admitting_update(old, rows[i].change, rows[i].want));
    }
}

static void test_bad_settings(void **state)
{
    static const char *const rows[][3] = {
        {"config-br-defaults", "default-br-config", "a: ["},
        {"config-br-defaults", "default-br-config",
         "clusterDefault: {delivery: {backoffDelay: 2s}}"},
        {"default-ch-webhook", "default-ch-config", "namespaceDefaults: {a: {kind: K}}"},
        {"config-features", "delivery-timeout", "yes"},
        {"config-ping-defaults", "data-max-size", "1Ki"},
        {"config-sugar", "trigger-selector", "matchLabel: {a: b}"},
    };
    for (size_t i = 0; i < countof(rows); i++)
        if (configure(rows[i][0], rows[i][1], rows[i][2]))
            fail_msg("\"%s\" passes", rows[i][2]);
    assert_string_equal(config_broker_class(&admitting_config.eventing, "a"), BROKER_CLASS_DEFAULT);
    assert_null(admitting_config.eventing.sugar_triggers);
}

static void test_event_type_versions(void **state)
{
    const struct kind *newest = kind_find("eventing.knative.dev/v1beta3", "EventType");
    json_auto_t *stored = admitting_create(KIND_EVENT_TYPE, "spec: {type: t, schemaData: d}", "");
    json_auto_t *shown = kind_present(newest, json_deep_copy(stored));
    unit_assert_json(
        obj_get(shown, "spec"),
        "attributes: [{name: specversion, required: true}, {name: id, required: true}, "
        "{name: type, required: true, value: t}, {name: source, required: true}]");
    struct admit_request request = admitting_request(shown, stored);
    struct err err = {0};
    assert_true(admit(&request, &err));
    assert_true(json_equal(shown, stored));
}

int main(void)
{
    admit_set_filter_check(ce_filter_check);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_durations),
        ADMITTING_TEST(test_refusals),
        ADMITTING_TEST(test_warnings),
        ADMITTING_TEST(test_defaults),
        ADMITTING_TEST(test_what_never_changes),
        ADMITTING_TEST(test_bad_settings),
        ADMITTING_TEST(test_event_type_versions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
