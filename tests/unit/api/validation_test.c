/* What admission refuses, and under which paths. */
#include "api/admitting.h"

#define SCALING(annotations) METADATA("annotations: {" annotations "}")
#define ANNOTATION TEMPLATE "metadata.annotations."
#define AS PREFIX_AUTOSCALING
#define SERVING "{image: i, ports: [{containerPort: 80}]}"
#define REF "spec: {ref: {apiVersion: v1, kind: Service, name: s"
#define EXAMPLE(text)                                                                         \
    "{metadata: {annotations: {knative.dev/example-checksum: '9fbadef3'}}, data: {_example: " \
    "\"" text "\"}}"

static void test_services(void **state)
{
    static const char *const rows[][2] = {
        {"{}", POD_PATH "containers"},
        {"{metadata: {name: 1a, labels: {a: b c}}, " CONTAINER("") "}",
         "metadata.name metadata.labels.a"},
        {"{metadata: {name: null, generateName: a-}, " CONTAINER("") "}", ""},
        {"{metadata: {name: null, generateName: a-}, " METADATA("name: a-b") "}",
         TEMPLATE "metadata.name"},
        {"{metadata: {annotations: {" AS "target: '1'}}, " CONTAINER("") "}",
         "metadata.annotations." AS "target"},
        {"{metadata: {annotations: {" ANNOTATION_ROLLOUT_DURATION ": 1.5s}}, " CONTAINER("") "}",
         "metadata.annotations." ANNOTATION_ROLLOUT_DURATION},
        {"{metadata: {labels: {" LABEL_VISIBILITY ": private}}, " CONTAINER("") "}",
         "metadata.labels." LABEL_VISIBILITY},
        {METADATA("name: apple"), TEMPLATE "metadata.name"},
        {SCALING(AS "target: 10"), ANNOTATION AS "target"},
        {SCALING(AS "min-scale: '3', " AS "maxScale: '2'"), ANNOTATION AS "maxScale"},
        {SCALING(AS "activation-scale: '1'"), ANNOTATION AS "activation-scale"},
        {SCALING(AS "class: x.knative.dev"), ANNOTATION AS "class"},
        {SCALING(AS "class: mine, " AS "metric: moon, " AS "other: x"), ""},
        {SCALING(PREFIX_NETWORKING "what: x"), ANNOTATION PREFIX_NETWORKING "what"},
        {SCALING(ANNOTATION_PROGRESS_DEADLINE ": -1s"), ANNOTATION ANNOTATION_PROGRESS_DEADLINE},
        {POD("timeoutSeconds: 601, containerConcurrency: -1"),
         POD_PATH "timeoutSeconds " POD_PATH "containerConcurrency"},
        {POD("timeoutSeconds: '5'"), POD_PATH "timeoutSeconds"},
        {POD("automountServiceAccountToken: true"), POD_PATH "automountServiceAccountToken"},
        {POD("serviceAccountName: a@b"), POD_PATH "serviceAccountName"},
        {POD("hostAliases: [{ip: a, hostnames: [b c]}]"),
         POD_PATH "hostAliases[0].ip " POD_PATH "hostAliases[0].hostnames[0]"},
        {POD("dnsConfig: {searches: [a., b c]}"), POD_PATH "dnsConfig.searches[1]"},
        {POD("initContainers: [{image: i, env: [{name: PORT}], startupProbe: {grpc: {}}}]"),
         POD_PATH "initContainers[0].startupProbe"},
        {POD("initContainers: [{image: i, name: a}, {image: i, name: a}]"),
         POD_PATH "initContainers[1].name"},
        {POD("volumes: [{name: v, emptyDir: {}}]"), POD_PATH "volumes[0].name"},
        {CONTAINERS("oops"), POD_PATH "containers[0]"},
        {CONTAINERS("{name: queue-proxy}"), FIRST "image " FIRST "name"},
        {CONTAINERS("{image: A B}"), FIRST "image"},
        {CONTAINERS("{image: i}, {image: j}"), POD_PATH "containers[*].ports"},
        {CONTAINERS(SERVING ", " SERVING), POD_PATH "containers[1].ports[0]"},
        {CONTAINERS(SERVING ", {image: j, env: [{name: PORT}], readinessProbe: {httpGet: {}}}"),
         POD_PATH "containers[1].readinessProbe.httpGet.port"},
        {CONTAINER("ports: [{containerPort: 8012, name: web, protocol: UDP}]"),
         FIRST "ports[0].protocol " FIRST "ports[0].containerPort " FIRST "ports[0].name"},
        {CONTAINER("ports: [{containerPort: 65536}]"), FIRST "ports[0].containerPort"},
        {CONTAINER("ports: [{name: h2c}], readinessProbe: {tcpSocket: {port: h2c}}"), ""},
        {CONTAINER("env: [{name: PORT}, {name: K_SERVICE}, {value: v}]"),
         FIRST "env[2].name " FIRST "env[0].name " FIRST "env[1].name"},
        {CONTAINER("env: [{name: A, valueFrom: {secretKeyRef: {name: s}}}]"),
         FIRST "env[0].valueFrom.secretKeyRef.key"},
        {CONTAINER("envFrom: [{prefix: A}]"), FIRST "envFrom[0]"},
        {CONTAINER("resources: {limits: {memory: 1GB}}"), FIRST "resources.limits.memory"},
        {CONTAINER("resources: {requests: {cpu: 2}, limits: {cpu: 1, gpu: 1}}"),
         FIRST "resources.limits.gpu " FIRST "resources.requests.cpu"},
        {CONTAINER("securityContext: {privileged: true, runAsUser: -1}"),
         FIRST "securityContext.runAsUser " FIRST "securityContext.privileged"},
        {CONTAINER("livenessProbe: {periodSeconds: 1}"), FIRST "livenessProbe"},
        {CONTAINER("readinessProbe: {httpGet: {port: web}, timeoutSeconds: 1}"),
         FIRST "readinessProbe.httpGet.port " FIRST "readinessProbe.timeoutSeconds"},
        {CONTAINER("volumeMounts: [{name: v, mountPath: /v}]"), FIRST "volumeMounts[0].name"},
        {VOLUME("", ""), POD_PATH "volumes[0]"},
        {VOLUME("emptyDir: {}, configMap: {name: c}", ""), POD_PATH "volumes[0]"},
        {VOLUME("emptyDir: {}", "{name: v, mountPath: //v/.}"), FIRST "volumeMounts[1].mountPath"},
        {VOLUME("emptyDir: {}", "{name: v, mountPath: /dev/}"), FIRST "volumeMounts[1].mountPath"},
        {VOLUME("emptyDir: {}", "{name: v, mountPath: w, subPath: a/../..}"),
         FIRST "volumeMounts[1].mountPath " FIRST "volumeMounts[1].subPath"},
        {VOLUME("secret: {secretName: s, items: [{key: k, path: ../k}]}", ""),
         POD_PATH "volumes[0].secret.items[0].path"},
        {VOLUME("projected: {sources: [{serviceAccountToken: {}}]}", ""),
         POD_PATH "volumes[0].projected.sources[0].serviceAccountToken.path"},
        {VOLUME("persistentVolumeClaim: {claimName: c, readOnly: true}", ""),
         FIRST "volumeMounts[0].readOnly"},
        {TRAFFIC("{percent: 60}, {revisionName: r, tag: t}"), "spec.traffic"},
        {TRAFFIC("{percent: 101}, {percent: -1}"),
         "spec.traffic[0].percent spec.traffic[1].percent"},
        {TRAFFIC("{percent: 100, tag: a}, {tag: a}, {tag: A}"),
         "spec.traffic[1].tag spec.traffic[2].tag"},
        {TRAFFIC("{percent: 100, latestRevision: true, revisionName: r}, {latestRevision: false}"),
         "spec.traffic[0].latestRevision spec.traffic[1].latestRevision"},
        {TRAFFIC("{percent: 100, configurationName: c, url: u}"),
         "spec.traffic[0].configurationName spec.traffic[0].url"},
    };
    for (size_t i = 0; i < countof(rows); i++)
        json_decref(admitting_create(KIND_SERVICE, rows[i][0], rows[i][1]));
}

static void test_other_kinds(void **state)
{
    static const struct {
        enum kind_id kind;
        const char *yaml, *want;
    } rows[] = {
        {KIND_ROUTE, "{}", "spec.traffic"},
        {KIND_ROUTE, "spec: {traffic: [{percent: 100}, {configurationName: c}]}",
         "spec.traffic[0]"},
        {KIND_CONFIGURATION, "{metadata: {labels: {" LABEL_SERVICE ": s}}, " CONTAINER("") "}",
         "metadata.labels." LABEL_SERVICE},
        {KIND_DOMAIN_MAPPING, "{metadata: {name: a.com}, " REF "}}}", ""},
        {KIND_DOMAIN_MAPPING, REF ", namespace: other}}", "metadata.name spec.ref.namespace"},
        {KIND_DOMAIN_MAPPING, "{metadata: {name: a.svc.cluster.local}, " REF "}, tls: {}}}",
         "metadata.name spec.tls.secretName"},
        {KIND_INGRESS, "spec: {rules: [{http: {paths: [{splits: [{serviceName: s}]}]}}]}", ""},
        {KIND_INGRESS, "spec: {rules: [{http: {paths: [{appendHeaders: {A: \"b\\r\\n\"}}]}}]}",
         "spec.rules[0].http.paths[0].appendHeaders.A spec.rules[0].http.paths[0].splits"},
        {KIND_KNATIVE_SERVING,
         "spec: {config: {autoscaler: {stable-window: 1s}, config-gc: {a: 1}}}",
         "spec.config.autoscaler.stable-window spec.config.config-gc.a"},
        {KIND_CONFIG_MAP, "{metadata: {name: config-gc}, data: {retain-since-create-time: x}}",
         "data.retain-since-create-time"},
        {KIND_CONFIG_MAP,
         "{metadata: {name: config-gc, namespace: b}, data: {retain-since-create-time: x}}", ""},
        {KIND_CONFIG_MAP, "{data: {a/b: c, d: e}, binaryData: {d: eA==}}", "data.a/b binaryData.d"},
        {KIND_CONFIG_MAP, EXAMPLE("\\na\\n\\nb\\n"), ""},
        {KIND_CONFIG_MAP, EXAMPLE("a\\nc"), "data._example"},
        {KIND_SECRET, "data: {a: '*'}", "data.a"},
        {KIND_SECRET, "{type: kubernetes.io/tls, stringData: {tls.crt: c}}", "data.tls.key"},
        {KIND_SECRET, "{type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: x}}",
         "data..dockerconfigjson"},
        {KIND_NAMESPACE, "metadata: {name: a.b}", "metadata.name"},
        {KIND_SERVICE_ACCOUNT, "metadata: {ownerReferences: [{apiVersion: v1, kind: K, name: a}]}",
         "metadata.ownerReferences[0].uid"},
        {KIND_DEPLOYMENT, DEPLOYMENT("restartPolicy: Never, hostNetwork: true"),
         POD_PATH "hostNetwork " POD_PATH "restartPolicy"},
        {KIND_DEPLOYMENT,
         "spec: {selector: {matchLabels: {a: b}}, strategy: {rollingUpdate: {maxSurge: 0, "
         "maxUnavailable: 0%}}}",
         "spec.strategy.rollingUpdate.maxUnavailable " TEMPLATE "metadata.labels " POD_PATH
         "containers"},
        {KIND_POD,
         "spec: {containers: [{name: c, image: i, ports: [{containerPort: 1, hostPort: 1}]}]}",
         "spec.containers[0].ports[0].hostPort"},
        {KIND_CORE_SERVICE, "spec: {ports: [{port: 80}, {name: b}]}",
         "spec.ports[0].name spec.ports[1].port"},
        {KIND_CORE_SERVICE, "spec: {type: ExternalName, externalName: a.com.}", ""},
        {KIND_ENDPOINTS, "subsets: [{addresses: [{ip: host}]}]", "subsets[0].addresses[0].ip"},
        {KIND_PERSISTENT_VOLUME_CLAIM, "spec: {accessModes: [All]}",
         "spec.accessModes[0] spec.resources.requests.storage"},
        {KIND_PERSISTENT_VOLUME,
         "spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /a}}",
         "spec.hostPath"},
        {KIND_HORIZONTAL_POD_AUTOSCALER,
         "spec: {scaleTargetRef: {kind: D, name: d}, minReplicas: 3, maxReplicas: 2}",
         "spec.maxReplicas"},
    };
    for (size_t i = 0; i < countof(rows); i++)
        json_decref(admitting_create(rows[i].kind, rows[i].yaml, rows[i].want));
}

static void test_updates(void **state)
{
    static const struct {
        enum kind_id kind;
        const char *before, *patch, *want;
    } rows[] = {
        {KIND_SERVICE, METADATA("name: app-a"), TRAFFIC("{revisionName: app-a, percent: 100}"), ""},
        {KIND_SERVICE, METADATA("name: app-a"), CONTAINERS("{image: j}"), TEMPLATE "metadata.name"},
        {KIND_SERVICE, METADATA("name: app-a"), METADATA("name: app-b, labels: {a: b}"), ""},
        {KIND_SERVICE, CONTAINER(""), "metadata: {annotations: {" ANNOTATION_CREATOR ": eve}}",
         "metadata.annotations." ANNOTATION_CREATOR},
        {KIND_SERVICE, CONTAINER(""),
         "metadata: {annotations: {" ANNOTATION_LAST_MODIFIER ": eve}}",
         "metadata.annotations." ANNOTATION_LAST_MODIFIER},
        {KIND_SERVICE, CONTAINER(""), "metadata: {annotations: null}", ""},
        {KIND_REVISION, "spec: {containers: [{image: i}]}", "spec: {timeoutSeconds: 5}", "spec"},
        {KIND_REVISION, "spec: {containers: [{image: i}]}",
         "metadata: {annotations: {" PREFIX_AUTOSCALING "min-scale: '-1'}}",
         "metadata.annotations." PREFIX_AUTOSCALING "min-scale"},
        {KIND_DEPLOYMENT, DEPLOYMENT(""), "spec: {replicas: 0}", ""},
        {KIND_DEPLOYMENT, DEPLOYMENT(""), "spec: {selector: {matchLabels: {c: d}}}",
         "spec.selector"},
        {KIND_DEPLOYMENT, DEPLOYMENT(""), DEPLOYMENT("hostPID: true"), POD_PATH "hostPID"},
        {KIND_POD, "spec: {containers: [{name: c, image: i}]}", "spec: {hostPID: true}", "spec"},
        {KIND_CORE_SERVICE, "spec: {clusterIP: None}", "spec: {clusterIP: null}", ""},
        {KIND_CORE_SERVICE, "spec: {clusterIP: 10.0.0.1, ports: [{port: 1}]}",
         "spec: {clusterIP: 10.0.0.2}", "spec.clusterIP"},
        {KIND_SECRET, "{}", "type: other", "type"},
        {KIND_CONFIG_MAP, "{immutable: true}", "{data: {a: b}, immutable: false}",
         "data immutable"},
        {KIND_CONFIG_MAP, "metadata: {deletionTimestamp: '2020-01-01T00:00:00Z'}",
         "metadata: {finalizers: [a]}", "metadata.finalizers[0]"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *old = admitting_create(rows[i].kind, rows[i].before, "");
        json_decref(admitting_update(old, rows[i].patch, rows[i].want));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ADMITTING_TEST(test_services),
        ADMITTING_TEST(test_other_kinds),
        ADMITTING_TEST(test_updates),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
