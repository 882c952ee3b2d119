#include "kube/install/crds.h"

#include "api/eventing_keys.h"
#include "api/object.h"
#include "api/schema.h"
#include "api/table.h"
#include "base/alloc.h"
#include "base/text.h"
#include "kube/install/hooks.h"
#include "kube/install/names.h"

static json_t *list_of(const char *const *words)
{
    json_t *list = *words ? json_array() : NULL;
    for (; *words; words++)
        json_array_append_new(list, json_string(*words));
    return list;
}

/* A CRD's schema may not speak of strategic merge. */
static void make_structural(json_t *schema)
{
    if (!schema)
        return;
    json_object_del(schema, "x-kubernetes-patch-strategy");
    json_object_del(schema, "x-kubernetes-patch-merge-key");
    make_structural(json_object_get(schema, "items"));
    make_structural(json_object_get(schema, "additionalProperties"));
    json_t *properties = json_object_get(schema, "properties");
    obj_each_key(key, properties)
        make_structural(json_object_get(properties, key));
}

/* NULL for a cell that only code can compute. */
static json_t *json_path_of(const struct column *column)
{
    if (column->cell)
        return NULL;
    if (column->condition)
        return json_sprintf(".status.conditions[?(@.type==\"%s\")].%s", column->condition,
                            column->path);
    if (!column->label)
        return json_sprintf(".%s", column->path);
    scoped(buf_fini) struct buf key = {0};
    for (const char *c = column->label; *c; c++)
        buf_printf(&key, "%s%c", *c == '.' ? "\\" : "", *c);
    return json_sprintf(".metadata.labels.%s", key.data);
}

static json_t *version_new(const struct kind *kind)
{
    json_t *schema = schema_openapi(kind->schema);
    make_structural(schema);
    obj_set(schema, "properties.metadata", json_pack("{s:s}", "type", "object"));
    obj_set_str(schema, "description", kind->description);
    json_t *version =
        json_pack("{s:s, s:b, s:b, s:{s:o}}", "name", kind->version, "served", true, "storage",
                  kind == kind_get(kind->id), "schema", "openAPIV3Schema", schema);
    if (kind->has_status)
        obj_ensure(version, "subresources.status");
    if (kind->id == KIND_KAFKA_SOURCE)
        obj_set(version, "subresources.scale",
                json_pack("{s:s, s:s}", "specReplicasPath", ".spec.consumers", "statusReplicasPath",
                          ".status.consumers"));
    for (const struct column *column = kind->columns; column->name; column++) {
        json_t *path = text_eq(column->name, "Name") ? NULL : json_path_of(column);
        if (path)
            json_array_append_new(obj_ensure_array(version, "additionalPrinterColumns"),
                                  json_pack("{s:s, s:s, s:o, s:i}", "name", column->name, "type",
                                            column->type, "jsonPath", path, "priority",
                                            (int)column->wide));
    }
    return version;
}

bool crd_is_wanted(enum kind_id id, const struct install *install)
{
    return text_has_suffix(kind_get(id)->group, ".knative.dev") &&
           (id < KIND_FIRST_EVENTING ? install->serving : install->eventing);
}

/* Whether its versions differ, so that the API server must ask the webhook. */
static bool is_converted(enum kind_id id)
{
    for (size_t i = 0; kind_served(i); i++)
        if (kind_served(i)->id == id && kind_served(i)->to_stored)
            return true;
    return false;
}

/* Tools, kn for one, find kinds by these. */
static void add_duck_labels(json_t *crd, const struct kind *kind)
{
    bool channel = text_in("channel", kind->categories);
    const struct {
        const char *key;
        bool applies;
    } labels[] = {
        {"knative.dev/crd-install", true},
        {LABEL_ADDRESSABLE, obj_get(json_array_get(obj_get(crd, "spec.versions"), 0),
                                    "schema.openAPIV3Schema.properties.status.properties.address")},
        {LABEL_PODSPECABLE, kind->id == KIND_SERVICE || kind->id == KIND_CONFIGURATION},
        {LABEL_SOURCE, text_in("sources", kind->categories)},
        {"duck.knative.dev/binding", text_in("bindings", kind->categories)},
        {ANNOTATION_SUBSCRIBABLE, channel},
        {LABEL_CALLS_WEBHOOK, is_converted(kind->id)},
    };
    for (size_t i = 0; i < countof(labels); i++)
        if (labels[i].applies)
            obj_set_label(crd, labels[i].key, "true");
}

static json_t *conversion_new(enum kind_id id)
{
    if (!is_converted(id))
        return json_pack("{s:s}", "strategy", "None");
    return json_pack("{s:s, s:{s:[s], s:o}}", "strategy", "Webhook", "webhook",
                     "conversionReviewVersions", "v1", "clientConfig",
                     hooks_client_config(WEBHOOK_PATH_CONVERT));
}

json_t *crd_new(enum kind_id id)
{
    const struct kind *kind = kind_get(id);
    scoped(free_drop) char *name = xasprintf("%s.%s", kind->plural, kind->group);
    json_t *crd = obj_new(KIND_CUSTOM_RESOURCE_DEFINITION, NULL, name);
    obj_set(crd, "spec",
            json_pack("{s:s, s:s, s:{s:s, s:s, s:s, s:o*, s:o*}}", "group", kind->group, "scope",
                      kind->namespaced ? "Namespaced" : "Cluster", "names", "kind", kind->name,
                      "plural", kind->plural, "singular", kind->singular, "shortNames",
                      list_of(kind->short_names), "categories", list_of(kind->categories)));
    for (size_t i = 0; kind_served(i); i++)
        if (kind_served(i)->id == id)
            json_array_append_new(obj_ensure_array(crd, "spec.versions"),
                                  version_new(kind_served(i)));
    obj_set(crd, "spec.conversion", conversion_new(id));
    add_duck_labels(crd, kind);
    return crd;
}
