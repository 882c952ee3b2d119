/* No operation lists strategic merge among its bodies: kubectl would then build patches from these
 * schemas rather than from the types that it was compiled with. */
#include "apiserver/openapi.h"

#include "api/kind.h"
#include "api/schema.h"
#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"

#define ROOT "/openapi/v3"

/* "api/v1" or "apis/GROUP/VERSION". */
static char *base_of(const struct kind *kind)
{
    return xasprintf("%s/%s", *kind->group ? "apis" : "api", kind->api_version);
}

static void add_kind(json_t *document, const struct kind *kind, const char *base)
{
    static const char extension[] = "x-kubernetes-group-version-kind";
    json_auto_t *identity = json_pack("{s:s, s:s, s:s}", "group", kind->group, "version",
                                      kind->version, "kind", kind->name);
    scoped(free_drop) char *path = xasprintf(
        "/%s/%s%s/{name}", base, kind->namespaced ? "namespaces/{namespace}/" : "", kind->plural);
    /* This parameter tells clients to leave the checking of fields to the server. */
    json_t *parameter = json_pack("{s:s, s:s, s:{s:s}}", "name", "fieldValidation", "in", "query",
                                  "schema", "type", "string");
    json_t *patch = json_pack("{s:O, s:[o], s:{s:{s:s}}}", extension, identity, "parameters",
                              parameter, "responses", "200", "description", "OK");
    json_object_set_new(obj_ensure(document, "paths"), path, json_pack("{s:o}", "patch", patch));

    scoped(free_drop) char *name =
        xasprintf("%s.%s.%s", *kind->group ? kind->group : "core", kind->version, kind->name);
    json_t *schema = schema_openapi(kind->schema);
    obj_set_str(schema, "description", kind->description ?: kind->no_effect);
    json_object_set_new(schema, extension, json_pack("[O]", identity));
    json_object_set_new(obj_ensure(document, "components.schemas"), name, schema);
}

json_t *openapi_document(const char *path)
{
    if (!text_has_prefix(path, ROOT))
        return NULL;
    json_auto_t *document = json_object();
    bool index = text_eq(path, ROOT);
    for (size_t i = 0; kind_served(i); i++) {
        scoped(free_drop) char *base = base_of(kind_served(i));
        scoped(free_drop) char *url = xasprintf(ROOT "/%s", base);
        if (index)
            json_object_set_new(obj_ensure(document, "paths"), base,
                                json_pack("{s:s}", "serverRelativeURL", url));
        else if (text_eq(path, url))
            add_kind(document, kind_served(i), base);
    }
    if (json_object_size(document) == 0)
        return NULL;
    if (!index) {
        obj_set_str(document, "openapi", "3.0.0");
        obj_set(document, "info",
                json_pack("{s:s, s:s}", "title", "knap", "version", KNAP_VERSION));
    }
    return take(document);
}
