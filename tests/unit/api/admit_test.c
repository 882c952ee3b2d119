/* Defaults, pruning and feature gates. */
#include "api/admitting.h"

#include "api/schema.h"
#include "api/table.h"

static void test_service_defaults(void **state)
{
    json_auto_t *service = admitting_create(KIND_SERVICE, CONTAINER(""), "");
    unit_assert_json(obj_get(service, "spec"),
                     "{traffic: [{latestRevision: true, percent: 100}],"
                     " template: {spec: {timeoutSeconds: 300, containerConcurrency: 0, "
                     "enableServiceLinks: false,"
                     "   containers: [{name: user-container, image: i, readinessProbe: {tcpSocket: "
                     "{}, successThreshold: 1}}]}}}");
    assert_string_equal(obj_annotation(service, ANNOTATION_CREATOR), "ann");
}

static void test_configured_defaults(void **state)
{
    admitting_configure("config-defaults",
                        "{revision-cpu-request: '0.5', revision-idle-timeout-seconds: '9', "
                        "revision-response-start-timeout-seconds: '20',"
                        " container-name-template: '{{.Name}}', enable-service-links: default}");
    admitting_configure("config-features", "secure-pod-defaults: AllowRootBounded");
    json_auto_t *revision =
        admitting_create(KIND_REVISION,
                         "spec: {timeoutSeconds: 10, volumes: [{name: s, secret: {secretName: s}}, "
                         "{name: e, emptyDir: {}}],"
                         " containers: [{name: app-0, image: i, resources: {requests: {cpu: 1}}, "
                         "securityContext: {capabilities: {}}},"
                         "  {image: i, ports: [{containerPort: 80}], readinessProbe: "
                         "{periodSeconds: 2, httpGet: {}},"
                         "   volumeMounts: [{name: s, mountPath: /s}, {name: e, mountPath: /e}]}]}",
                         "");
    unit_assert_json(
        json_array_get(obj_get(revision, "spec.containers"), 1),
        "{name: app-1, image: i, ports: [{containerPort: 80}], resources: {requests: {cpu: 500m}},"
        " readinessProbe: {periodSeconds: 2, httpGet: {}, successThreshold: 1, failureThreshold: "
        "3, timeoutSeconds: 1},"
        " volumeMounts: [{name: s, mountPath: /s, readOnly: true}, {name: e, mountPath: /e}],"
        " securityContext: {allowPrivilegeEscalation: false, seccompProfile: {type: "
        "RuntimeDefault},"
        "   capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}}}");
    assert_null(obj_get(json_array_get(obj_get(revision, "spec.containers"), 0), "readinessProbe"));
    assert_int_equal(obj_int(revision, "spec.idleTimeoutSeconds", 0), 9);
    assert_null(obj_get(revision, "spec.responseStartTimeoutSeconds"));
    assert_null(obj_get(revision, "spec.enableServiceLinks"));
}

static void test_a_go_client_spells_the_same_object(void **state)
{
    json_auto_t *typed = admitting_create(
        KIND_SERVICE, CONTAINER("resources: {limits: {cpu: 0.5, memory: 1.5Gi, a.b/c: 1000}}"), "");
    json_auto_t *sent =
        admitting_create(KIND_SERVICE,
                         "spec: {template: {metadata: {creationTimestamp: null}, spec: "
                         "{containers: [{name: '', image: i, env: [],"
                         " readinessProbe: {tcpSocket: {port: 0}}, resources: {requests: {}, "
                         "limits: {cpu: 500m, memory: 1536Mi, a.b/c: 1k}}}]}}}",
                         "");
    assert_true(json_equal(typed, sent));
}

static void test_an_update_is_judged_on_what_it_changes(void **state)
{
    json_auto_t *old = admitting_create(KIND_SERVICE, POD("nodeSelector: {a: b}"), "");
    admitting_configure("config-features", "{}");
    admitting_configure("config-defaults", "revision-cpu-request: '1'");
    json_auto_t *labelled = admitting_update(old, "metadata: {labels: {a: b}}", "");
    assert_true(json_equal(obj_get(labelled, "spec"), obj_get(old, "spec")));
    assert_string_equal(obj_annotation(labelled, ANNOTATION_LAST_MODIFIER), "ann");

    json_auto_t *changed = admitting_update(old, CONTAINERS("{image: j}"), POD_PATH "nodeSelector");
    assert_string_equal(obj_annotation(changed, ANNOTATION_LAST_MODIFIER), "bob");
}

static void test_each_flag_gates_its_field(void **state)
{
    static const struct {
        enum feature feature;
        const char *yaml;
    } rows[] = {
        {FEATURE_MULTI_CONTAINER,
         CONTAINERS("{image: i, ports: [{containerPort: 80}]}, {image: j}")},
        {FEATURE_MULTI_CONTAINER_PROBING,
         CONTAINERS("{image: i, ports: [{containerPort: 80}]}, {image: j, livenessProbe: "
                    "{tcpSocket: {port: 1}}}")},
        {FEATURE_INIT_CONTAINERS, POD("initContainers: [{image: i}]")},
        {FEATURE_AFFINITY,
         POD("affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "
             "[{topologyKey: a}]}}")},
        {FEATURE_TOPOLOGY_SPREAD, POD("topologySpreadConstraints: [{maxSkew: 1}]")},
        {FEATURE_HOST_ALIASES, POD("hostAliases: [{ip: '::1', hostnames: [a]}]")},
        {FEATURE_NODE_SELECTOR, POD("nodeSelector: {a: b}")},
        {FEATURE_TOLERATIONS, POD("tolerations: [{operator: Exists}]")},
        {FEATURE_RUNTIME_CLASS_NAME, POD("runtimeClassName: a")},
        {FEATURE_PRIORITY_CLASS_NAME, POD("priorityClassName: a")},
        {FEATURE_SCHEDULER_NAME, POD("schedulerName: a")},
        {FEATURE_DNS_POLICY, POD("dnsPolicy: Default")},
        {FEATURE_DNS_CONFIG, POD("dnsConfig: {searches: [a]}")},
        {FEATURE_SHARE_PROCESS_NAMESPACE, POD("shareProcessNamespace: true")},
        {FEATURE_FIELD_REF,
         CONTAINER("env: [{name: A, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]")},
        {FEATURE_SECURITY_CONTEXT, POD("securityContext: {runAsUser: 0}")},
        {FEATURE_VOLUMES_EMPTY_DIR, VOLUME("emptyDir: {}", "")},
        {FEATURE_VOLUMES_CSI, VOLUME("csi: {driver: d}", "")},
        {FEATURE_VOLUMES_EPHEMERAL,
         VOLUME("ephemeral: {volumeClaimTemplate: {spec: {volumeName: a}}}", "")},
        {FEATURE_VOLUMES_IMAGE, VOLUME("image: {reference: i}", "")},
        {FEATURE_PERSISTENT_VOLUME_CLAIM, VOLUME("persistentVolumeClaim: {claimName: c}", "")},
        {FEATURE_PERSISTENT_VOLUME_WRITE, VOLUME("persistentVolumeClaim: {claimName: c}", "")},
        {FEATURE_HOST_IPC, POD("hostIPC: true")},
        {FEATURE_HOST_PID, POD("hostPID: true")},
        {FEATURE_HOST_NETWORK, POD("hostNetwork: true")},
        {FEATURE_VOLUMES_HOST_PATH, VOLUME("hostPath: {path: /a}", "")},
        {FEATURE_MOUNT_PROPAGATION,
         VOLUME("emptyDir: {}", "{name: v, mountPath: /w, mountPropagation: None}")},
        {FEATURE_ADD_CAPABILITIES, CONTAINER("securityContext: {capabilities: {add: [IPC_LOCK]}}")},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        memset(admitting_config.features.on, true, sizeof admitting_config.features.on);
        json_auto_t *service = admitting_create(KIND_SERVICE, rows[i].yaml, "");
        admitting_config.features.on[rows[i].feature] = false;
        struct admit_request request = admitting_request(service, NULL);
        scoped(err_fini) struct err err = {0};
        assert_false(admit(&request, &err));
        unit_assert_contains(err.message, feature_key(rows[i].feature));

        json_auto_t *pod = admitting_make(KIND_POD, "{}");
        obj_set(pod, "spec", json_deep_copy(obj_get(service, "spec.template.spec")));
        request = admitting_request(pod, NULL);
        request.field_validation = FIELD_VALIDATION_IGNORE;
        err_fini(&err);
        assert_int_equal(admit(&request, &err), !feature_reaches_host(rows[i].feature));
    }
}

static void test_unknown_fields(void **state)
{
    static const char yaml[] = CONTAINER("comand: [a], lifecycle: {preStop: {}}");
    json_auto_t *warned = admitting_make(KIND_SERVICE, yaml),
                *plain = admitting_create(KIND_SERVICE, CONTAINER(""), "");
    json_auto_t *warnings = json_array();
    scoped(err_fini) struct err err = {0};
    struct admit_request request = admitting_request(warned, NULL);
    request.field_validation = FIELD_VALIDATION_WARN;
    request.warnings = warnings;
    assert_true(admit(&request, &err));
    assert_true(json_equal(warned, plain));
    unit_assert_json(warnings,
                     "['unknown field \"" FIRST "comand\" (did you mean \"command\"?)',"
                     " 'unknown field \"" FIRST "lifecycle\" (a revision cannot have it)']");

    json_auto_t *strict = admitting_make(KIND_SERVICE, yaml);
    obj_set_str(strict, "metadata.name", "Bad");
    request = admitting_request(strict, NULL);
    assert_false(admit(&request, &err));
    assert_int_equal(err.code, ERR_MALFORMED);
    unit_assert_contains(err.message, "strict decoding error: unknown field \"" FIRST "comand\"");
    unit_assert_contains(err.message, "metadata.name");
}

static void test_a_refusal_does_not_grow_with_the_input(void **state)
{
    scoped(free_drop) char *huge = xasprintf("%0100000d", 0);
    json_auto_t *map = admitting_make(KIND_CONFIG_MAP, "{}");
    obj_set_label(map, huge, huge);
    struct admit_request request = admitting_request(map, NULL);
    scoped(err_fini) struct err err = {0};
    assert_false(admit(&request, &err));
    assert_in_range(strlen(err.message), 1, 4096);
}

static void test_status_keeps_its_zeros(void **state)
{
    json_auto_t *revision = admitting_make(KIND_REVISION, "status: {actualReplicas: 0, other: 1}");
    struct admit_request request = admitting_request(revision, revision);
    request.status = true;
    request.field_validation = FIELD_VALIDATION_IGNORE;
    assert_true(admit(&request, &(struct err){0}));
    unit_assert_json(obj_get(revision, "status"), "{actualReplicas: 0}");
}

static void test_string_data(void **state)
{
    json_auto_t *secret =
        admitting_create(KIND_SECRET, "{data: {a: eA==, b: eA==}, stringData: {a: hi, c: ''}}", "");
    unit_assert_json(obj_get(secret, "data"), "{a: aGk=, b: eA==, c: ''}");
    assert_null(obj_get(secret, "stringData"));
}

static json_t *sample(const struct field *fields, unsigned *seed);

static json_t *sample_value(const struct field *field, unsigned *seed)
{
    static const char *const strays[] = {"null", "''",     "a",  "-1",     "9223372036854775807",
                                         "1.5",  "true",   "[]", "[null]", "[1]",
                                         "{}",   "{a: []}"};
    if (rand_r(seed) % 12 == 0 || field->type != FIELD_OBJECT)
        return unit_yaml(strays[rand_r(seed) % 2 ? 2 : rand_r(seed) % countof(strays)]);
    return sample(field->fields, seed);
}

/* Has most of the schema's fields, many of them with the wrong type. */
static json_t *sample(const struct field *fields, unsigned *seed)
{
    json_t *object = json_object();
    for (const struct field *field = fields; field->name; field++) {
        if (field->flags & FIELD_INLINE) {
            json_object_update_new(object, sample(field->fields, seed));
        } else if (rand_r(seed) % 3) {
            json_t *value = sample_value(field, seed);
            if (field->flags & (FIELD_LIST | FIELD_MAP) && rand_r(seed) % 8)
                value = field->flags & FIELD_LIST ? json_pack("[o]", value)
                                                  : json_pack("{s:o}", "k", value);
            json_object_set_new(object, field->name, value);
        }
    }
    return object;
}

static void test_any_shape_gets_an_answer(void **state)
{
    admitting_configure("config-features", "secure-pod-defaults: enabled");
    for (unsigned round = 0; round < 40 * KIND_COUNT; round++) {
        const struct kind *kind = kind_get(round % KIND_COUNT);
        unsigned seed = round;
        json_auto_t *object = sample(kind->schema, &seed), *old = sample(kind->schema, &seed);
        json_auto_t *warnings = json_array();
        scoped(err_fini) struct err err = {0};
        struct admit_request request = {kind,
                                        object,
                                        rand_r(&seed) % 2 ? old : NULL,
                                        "ann",
                                        &admitting_config,
                                        .warnings = warnings};
        bool ok = admit(&request, &err);
        assert_int_equal(ok, err.code == ERR_NONE);
        json_decref(table_cells(kind, object, 0));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ADMITTING_TEST(test_service_defaults),
        ADMITTING_TEST(test_configured_defaults),
        ADMITTING_TEST(test_a_go_client_spells_the_same_object),
        ADMITTING_TEST(test_an_update_is_judged_on_what_it_changes),
        ADMITTING_TEST(test_each_flag_gates_its_field),
        ADMITTING_TEST(test_unknown_fields),
        ADMITTING_TEST(test_a_refusal_does_not_grow_with_the_input),
        ADMITTING_TEST(test_status_keeps_its_zeros),
        ADMITTING_TEST(test_string_data),
        ADMITTING_TEST(test_any_shape_gets_an_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
