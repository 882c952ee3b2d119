#include "cli/files/export.h"

#include "api/keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
#include "cli/files/findings.h"

#define RUN "run.googleapis.com/"

/* What the other server wrote about its own copy. */
static void drop_server_fields(json_t *object)
{
    static const char *const fields[] = {
        "status",
        "metadata.uid",
        "metadata.resourceVersion",
        "metadata.generation",
        "metadata.selfLink",
        "metadata.creationTimestamp",
        "metadata.managedFields",
    };
    for (size_t i = 0; i < countof(fields); i++)
        obj_set(object, fields[i], NULL);
    obj_set_annotation(object, ANNOTATION_CREATOR, NULL);
    obj_set_annotation(object, ANNOTATION_LAST_MODIFIER, NULL);
    obj_set_annotation(object, ANNOTATION_LAST_APPLIED, NULL);
}

/* An address was that cluster's to give. */
static void drop_cluster_ip(json_t *object)
{
    const char *address = obj_str(object, "spec.clusterIP");
    if (kind_of(object) == kind_get(KIND_CORE_SERVICE) && address && !text_eq(address, "None")) {
        obj_set(object, "spec.clusterIP", NULL);
        obj_set(object, "spec.clusterIPs", NULL);
    }
}

static bool is_googles(const char *key)
{
    struct slice rest = slice_of(key);
    scoped(free_drop) char *domain = slice_dup(slice_cut(&rest, '/'));
    return text_eq(domain, "run.googleapis.com") || text_eq(domain, "cloud.googleapis.com");
}

/* NULL for a key that only records something, and so is dropped in silence. */
static const char *advice_for(const char *key, const char *value)
{
    static const char *const records[] = {
        RUN "client-name",    RUN "client-version", RUN "operation-id",     RUN "urls",
        RUN "ingress-status", RUN "satisfiesPzs",   RUN "startupProbeType", NULL};
    static const char *const advice[][2] = {
        {RUN "minScale", "; set " PREFIX_AUTOSCALING "min-scale on the template"},
        {RUN "maxScale", "; set " PREFIX_AUTOSCALING "max-scale on the template"},
        {RUN "container-dependencies", "; the containers do not wait for each other"},
        {RUN "cloudsql-instances", "; run the Cloud SQL proxy as another container"},
        {RUN "secrets", "; create a Secret for each name that the containers use"},
    };
    if (text_in(key, records))
        return NULL;
    if (text_eq(key, RUN "ingress") && !text_eq(value, "all"))
        return "; the Service is public unless it has the label " LABEL_VISIBILITY
               ": " VISIBILITY_CLUSTER_LOCAL;
    for (size_t i = 0; i < countof(advice); i++)
        if (text_eq(key, advice[i][0]))
            return advice[i][1];
    return "";
}

static void warn(const json_t *document, json_t *findings, const char *field, const char *advice)
{
    findings_add(findings, document, SEVERITY_WARNING, field,
                 "ignored, since only Cloud Run has it%s", advice);
}

/* Returns whether there were any. */
static bool drop_google_keys(const json_t *document, const char *path, json_t *findings)
{
    json_t *object = obj_get(document, "object"), *map = obj_get(object, path), *value;
    const char *key;
    void *next;
    bool any = false;
    json_object_foreach_safe(map, next, key, value) {
        if (!is_googles(key))
            continue;
        const char *advice = advice_for(key, json_string_value(value));
        scoped(free_drop) char *field = xasprintf("%s.%s", path, key);
        if (advice)
            warn(document, findings, field, advice);
        json_object_del(map, key);
        any = true;
    }
    if (any && !json_object_size(map))
        obj_set(object, path, NULL);
    return any;
}

static void adapt_cloud_run(const json_t *document, json_t *findings)
{
    static const char *const maps[] = {
        "metadata.labels",
        "metadata.annotations",
        "spec.template.metadata.labels",
        "spec.template.metadata.annotations",
        "spec.template.spec.nodeSelector",
    };
    static const char account[] = "spec.template.spec.serviceAccountName";
    static const char runtime[] = "spec.template.spec.runtimeClassName";
    json_t *object = obj_get(document, "object");
    bool cloud_run = false;
    for (size_t i = 0; i < countof(maps); i++)
        cloud_run |= drop_google_keys(document, maps[i], findings);
    if (text_has_suffix(obj_str(object, account), ".gserviceaccount.com")) {
        warn(document, findings, account, "; the pods get no Google credentials");
        obj_set(object, account, NULL);
        cloud_run = true;
    }
    if (is_googles(obj_str(object, runtime))) {
        warn(document, findings, runtime, "");
        obj_set(object, runtime, NULL);
    }
    const char *ns = obj_namespace(object);
    if (cloud_run && *ns && !ns[strspn(ns, "0123456789")]) {
        findings_add(findings, document, SEVERITY_WARNING, "metadata.namespace",
                     "ignored, since it is a Google project's number; -n chooses a namespace");
        obj_set(object, "metadata.namespace", NULL);
    }
}

bool export_adapt(const json_t *document, json_t *findings)
{
    json_t *object = obj_get(document, "object");
    if (*obj_uid(object) || obj_get(object, "metadata.creationTimestamp")) {
        const json_t *owner = obj_controller(object);
        if (owner) {
            findings_add(findings, document, SEVERITY_WARNING, "metadata.ownerReferences",
                         "%s \"%s\" is left out, since %s \"%s\" makes it; to keep it by itself, "
                         "remove this field",
                         obj_str(object, "kind"), obj_name(object), obj_str(owner, "kind") ?: "",
                         obj_str(owner, "name") ?: "");
            return false;
        }
        drop_server_fields(object);
        drop_cluster_ip(object);
    }
    if (kind_of(object) == kind_get(KIND_SERVICE))
        adapt_cloud_run(document, findings);
    return true;
}
