#include "serving/sidecar.h"

#include "api/admit.h"
#include "api/object.h"
#include "api/sidecar.h"
#include "base/alloc.h"
#include "base/quantity.h"
#include "base/text.h"
#include "serving/revision_children.h"

#define MEBI (1024 * 1024 * 1000LL) /* in thousandths */

/* A share of the app's amount is held between `least` and `most`, in thousandths. */
static const struct amount {
    const char *resource, *side;
    const char *word, *legacy_key, *fallback;
    int64_t least, most;
} amounts[] = {
    {"cpu", "requests", "request", "queueSidecarCPURequest", "25m", 25, 100},
    {"cpu", "limits", "limit", "queueSidecarCPULimit", NULL, 40, 500},
    {"memory", "requests", "request", "queueSidecarMemoryRequest", NULL, 50 * MEBI, 200 * MEBI},
    {"memory", "limits", "limit", "queueSidecarMemoryLimit", NULL, 200 * MEBI, 500 * MEBI},
    {"ephemeral-storage", "requests", "request", "queueSidecarEphemeralStorageRequest", NULL, 0, 0},
    {"ephemeral-storage", "limits", "limit", "queueSidecarEphemeralStorageLimit", NULL, 0, 0},
};

bool sidecar_wanted(const json_t *revision, bool default_class_served)
{
    const char *wish = obj_annotation(revision, ANNOTATION_SIDECAR);
    return wish ? text_eq(wish, "true") : !default_class_served;
}

static json_t *share_of_app(const struct amount *amount, const json_t *revision, const json_t *app)
{
    const char *text = obj_annotation(revision, PREFIX_QUEUE_SIDECAR "resource-percentage")
                           ?: obj_annotation(revision, PREFIX_QUEUE_SIDECAR "resourcePercentage");
    const json_t *whole =
        obj_get(obj_get(obj_get(app, "resources"), amount->side), amount->resource);
    scoped(err_fini) struct err err = {0};
    double percent = 0;
    int64_t milli = 0;
    if (!amount->most || !text || !text_to_double(text, &percent) || !whole ||
        !quantity_from_json(whole, &milli, &err) || milli <= 0)
        return NULL;
    long long share = MIN(MAX(milli * percent / 100, (double)amount->least), (double)amount->most);
    return text_eq(amount->resource, "cpu") ? json_sprintf("%lldm", share)
                                            : json_sprintf("%lldMi", share / MEBI);
}

/* An annotation wins over a share of the app's amount, and that over config-deployment. */
static json_t *resources_new(const json_t *revision, const json_t *app, const json_t *settings)
{
    json_t *resources = json_object();
    for (const struct amount *amount = amounts; amount < amounts + countof(amounts); amount++) {
        scoped(free_drop) char *key =
            xasprintf(PREFIX_QUEUE_SIDECAR "%s-resource-%s", amount->resource, amount->word);
        scoped(free_drop) char *name =
            xasprintf("queue-sidecar-%s-%s", amount->resource, amount->word);
        const char *setting =
            obj_str(settings, name) ?: obj_str(settings, amount->legacy_key) ?: amount->fallback;
        json_t *value = obj_text(obj_annotation(revision, key))
                            ?: share_of_app(amount, revision, app) ?: obj_text(text_empty(setting) ? NULL : setting);
        if (value)
            obj_set(obj_ensure(resources, amount->side), amount->resource, value);
    }
    return resources;
}

/* The kubelet expands $(NAME) and $$ in arguments. In JSON a dollar can only be in a string. */
static json_t *probe_argument(const json_t *probe)
{
    scoped(free_drop) char *text = obj_dump(probe);
    scoped(buf_fini) struct buf out = {0};
    for (const char *c = text; *c; c++)
        buf_add_slice(&out, *c == '$' ? SLICE("\\u0024") : (struct slice){c, 1});
    return json_sprintf("--probe=%.*s", SLICE_ARG(buf_slice(&out)));
}

static json_t *arguments_new(const json_t *revision, int64_t app_port)
{
    static const char *const limits[][2] = {
        {"concurrency", "spec.containerConcurrency"},
        {"timeout", "spec.timeoutSeconds"},
        {"response-start-timeout", "spec.responseStartTimeoutSeconds"},
        {"idle-timeout", "spec.idleTimeoutSeconds"},
    };
    json_t *args =
        json_pack("[s, s, s+, s+, o, s*]", "sidecar", "--address=$(POD_IP)",
                  "--namespace=", obj_namespace(revision), "--revision=", obj_name(revision),
                  json_sprintf("--app-port=%lld", (long long)app_port),
                  revision_is_h2c(revision) ? "--h2c" : NULL);
    for (size_t i = 0; i < countof(limits); i++) {
        long long value = obj_int(revision, limits[i][1], 0);
        if (value)
            json_array_append_new(args, json_sprintf("--%s=%lld", limits[i][0], value));
    }
    return args;
}

static json_t *container_new(const char *image)
{
    json_t *container = json_pack("{s:s, s:s, s:s}", "name", SIDECAR_CONTAINER, "image", image,
                                  "terminationMessagePolicy", "FallbackToLogsOnError");
    obj_set(container, "env",
            json_pack("[{s:s, s:{s:{s:s, s:s}}}]", "name", "POD_IP", "valueFrom", "fieldRef",
                      "apiVersion", "v1", "fieldPath", "status.podIP"));
    obj_set(container, "ports",
            json_pack("[{s:s, s:i}, {s:s, s:i}]", "name", USER_PORT_NAME, "containerPort",
                      SIDECAR_PORT, "name", "http-queueadm", "containerPort", SIDECAR_ADMIN_PORT));
    /* The sidecar has applied the app's thresholds already. */
    obj_set(container, "readinessProbe",
            json_pack("{s:{s:s, s:i, s:[{s:s, s:s}]}, s:i, s:i, s:i}", "httpGet", "path", "/",
                      "port", SIDECAR_PORT, "httpHeaders", "name", "K-Network-Probe", "value",
                      "queue", "periodSeconds", 1, "timeoutSeconds", 10, "failureThreshold", 1));
    obj_set(container, "securityContext",
            json_pack("{s:b, s:b, s:b, s:{s:[s]}, s:{s:s}}", "allowPrivilegeEscalation", false,
                      "readOnlyRootFilesystem", true, "runAsNonRoot", true, "capabilities", "drop",
                      "ALL", "seccompProfile", "type", "RuntimeDefault"));
    return container;
}

void sidecar_add(json_t *deployment, const json_t *revision, const json_t *settings,
                 const char *image)
{
    json_t *spec = obj_get(deployment, "spec.template.spec"), *app = serving_container(spec);
    if (!app)
        return;
    json_t *port = json_array_get(obj_get(app, "ports"), 0);
    obj_set_str(port, "name", "app-port");

    json_t *sidecar = container_new(image);
    obj_set(sidecar, "args", arguments_new(revision, obj_int(port, "containerPort", 0)));
    obj_set(sidecar, "resources", resources_new(revision, app, settings));
    const json_t *probe = obj_get(app, "readinessProbe");
    if (probe && !obj_get(probe, "exec")) {
        json_array_append_new(obj_get(sidecar, "args"), probe_argument(probe));
        obj_set(app, "readinessProbe", NULL);
    }

    obj_each(container, obj_get(spec, "containers"))
        if (obj_get(container, "lifecycle.preStop.sleep"))
            obj_set(container, "lifecycle.preStop",
                    json_pack("{s:{s:s, s:i}}", "httpGet", "path", SIDECAR_PATH_DRAIN, "port",
                              SIDECAR_ADMIN_PORT));
    obj_set(spec, "terminationGracePeriodSeconds",
            json_integer(obj_int(spec, "terminationGracePeriodSeconds", 0) + SIDECAR_QUIET_S));
    json_array_append_new(obj_get(spec, "containers"), sidecar);
}
