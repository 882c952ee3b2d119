/* What admission makes of the sources and of KafkaSink. */
#include "api/admitting.h"

#define SINK "sink: {uri: 'http://a.test'}"
#define PING(fields) KIND_PING_SOURCE, "spec: {" SINK ", " fields "}"
#define WATCH(fields) KIND_API_SERVER_SOURCE, "spec: {" SINK ", " fields "}"
#define BIND(subject) KIND_SINK_BINDING, "spec: {" SINK ", subject: {" subject "}}"
#define RUN(pod) KIND_CONTAINER_SOURCE, "spec: {" SINK ", template: {spec: {" pod "}}}"
#define KAFKA_SPEC(fields) "spec: {" SINK ", bootstrapServers: ['k:9092'], topics: [t], " fields "}"
#define READ(fields) KIND_KAFKA_SOURCE, KAFKA_SPEC(fields)
#define WRITE(fields) KIND_KAFKA_SINK, "spec: {bootstrapServers: ['k:9092'], " fields "}"
#define DEPLOYMENTS "apiVersion: apps/v1, kind: Deployment"

static void test_refusals(void **state)
{
    static const struct {
        enum kind_id kind;
        const char *yaml, *want;
    } rows[] = {
        {KIND_PING_SOURCE, "{}", "spec.sink"},
        {PING("schedule: '0 15 * * ?', timezone: Asia/Shanghai"), ""},
        {PING("schedule: '0 15 * * ?', timezone: UTC+8"), "spec.timezone"},
        {PING("schedule: '0 25 * * *', timezone: Mars"), "spec.schedule spec.timezone"},
        {PING("schedule: 'TZ=Mars * * * * *'"), "spec.schedule"},
        {PING("schedule: 'TZ=UTC * * * * *', timezone: UTC"), "spec.timezone"},
        {PING("schedule: '@every 1m'"), "spec.schedule"},
        {PING("data: a, dataBase64: YQ=="), "spec"},
        {PING("dataBase64: '*'"), "spec.dataBase64"},
        {PING("contentType: json, data: a"), "spec.contentType"},
        {PING("contentType: application/json, data: '[1]'"), "spec.data"},
        {PING("contentType: application/json, dataBase64: ew=="), "spec.dataBase64"},
        {PING("contentType: application/json, data: '{\"n\": 99999999999999999999999}'"), ""},
        {PING("contentType: 'application/json; charset=utf-8', data: '[1]'"), ""},
        {PING("ceOverrides: {extensions: {a-b: c}}"), "spec.ceOverrides.extensions.a-b"},
        {PING("ceOverrides: {extensions: {aB: \"c\\r\\nd\"}}"), "spec.ceOverrides.extensions.aB"},

        {WATCH(""), "spec.resources"},
        {WATCH("mode: Ref, resources: [{apiVersion: a/b/c}]"),
         "spec.mode spec.resources[0].kind spec.resources[0].apiVersion"},
        {WATCH("resources: [{kind: Pod, selector: {matchExpressions: [{key: a, operator: In}]}}]"),
         "spec.resources[0].selector"},
        {WATCH("resources: [{kind: Pod}], owner: {apiVersion: v1}"), "spec.owner.kind"},
        {WATCH("resources: [{kind: Pod}], filters: [{exact: {kind: Pod}}]"), "spec.filters"},

        {BIND(DEPLOYMENTS ", selector: {}"), ""},
        {BIND(DEPLOYMENTS), "spec.subject"},
        {BIND(DEPLOYMENTS ", name: a, selector: {}"), "spec.subject"},
        {BIND(DEPLOYMENTS ", name: a, namespace: other"), "spec.subject.namespace"},

        {RUN("containers: [{image: i}, {image: j}]"), ""},
        {RUN("containers: [{name: a}]"), "spec.template.spec.containers[0].image"},
        {RUN("containers: [{image: i}], hostNetwork: true"), "spec.template.spec.hostNetwork"},

        {KIND_KAFKA_SOURCE, "spec: {" SINK "}", "spec.bootstrapServers spec.topics"},
        {KIND_KAFKA_SOURCE,
         "spec: {" SINK ", bootstrapServers: ['a:1, [::1]:2', a, 'ssl://a:1', 'a:0'], "
         "topics: ['a, b', '^a.*', '..']}",
         "spec.bootstrapServers[1] spec.bootstrapServers[2] spec.bootstrapServers[3] "
         "spec.topics[1] spec.topics[2]"},
        {READ("consumers: -1, initialOffset: first, ordering: none, delivery: {retry: -1}"),
         "spec.consumers spec.initialOffset spec.ordering spec.delivery.retry"},
        {READ("net: {sasl: {enable: true, user: {secretKeyRef: {name: s}}, password: {}}}"),
         "spec.net.sasl.user.secretKeyRef.key"},
        {KIND_KAFKA_SOURCE,
         "{metadata: {annotations: {knap.dev/on-failure: drop}}, " KAFKA_SPEC("") "}",
         "metadata.annotations.knap.dev/on-failure"},

        {WRITE(""), "spec.topic"},
        {WRITE("topic: 'a,b', contentMode: json, numPartitions: 0, replicationFactor: 40000"),
         "spec.topic spec.contentMode spec.numPartitions spec.replicationFactor"},
    };
    for (size_t i = 0; i < countof(rows); i++)
        json_decref(admitting_create(rows[i].kind, rows[i].yaml, rows[i].want));
}

static void test_kafka_defaults(void **state)
{
    json_auto_t *source = admitting_create(READ(""), "");
    unit_assert_json(obj_get(source, "spec.delivery"),
                     "{retry: 10, backoffPolicy: exponential, backoffDelay: PT0.3S, "
                     "timeout: PT600S}");
    unit_assert_contains(obj_str(source, "spec.consumerGroup"), "knative-kafka-source-");

    /* A manifest without a group can be applied again. */
    json_auto_t *again = admitting_update(source, "spec: {consumerGroup: null, consumers: 0}", "");
    assert_string_equal(obj_str(again, "spec.consumerGroup"),
                        obj_str(source, "spec.consumerGroup"));
    assert_int_equal(obj_int(again, "spec.consumers", 1), 0);
    json_decref(admitting_update(source, "spec: {consumerGroup: new}", "spec.consumerGroup"));

    json_auto_t *sink = admitting_create(WRITE("topic: a"), "");
    assert_string_equal(obj_str(sink, "spec.contentMode"), "binary");
    json_decref(admitting_update(sink, "spec: {topic: b, numPartitions: 1}",
                                 "spec.topic spec.numPartitions"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ADMITTING_TEST(test_refusals),
        ADMITTING_TEST(test_kafka_defaults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
