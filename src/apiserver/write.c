/* write.c: create, update, patch and delete. A write takes effect at once, and its answer waits for
 * the disk. The control loop does one thing at a time, so a patch never meets a conflict. */
#include "api/admit.h"
#include "api/object.h"
#include "api/patch.h"
#include "api/protobuf.h"
#include "apiserver/apiserver.h"
#include "apiserver/rbac.h"
#include "apiserver/scale.h"
#include "apiserver/status.h"
#include "apiserver/verbs.h"
#include "apiserver/view.h"
#include "base/alloc.h"
#include "base/text.h"
#include "base/yaml.h"

#define APPLY_PATCH "application/apply-patch+yaml"

/* Takes `body`; if that is NULL, answers with the error. */
static void finish(struct api_request *request, int status, json_t *body, const struct err *err)
{
    json_auto_t *taken = body;
    if (!taken) {
        api_fail(request, err);
        return;
    }
    kind_present(request->kind, taken);
    api_respond_synced(request, status, taken);
}

static struct slice media_type(const struct api_request *request)
{
    struct slice value = http_fields_get(request->head->fields, SLICE("Content-Type"));
    return slice_trim(slice_cut(&value, ';'));
}

static bool has_type(const struct api_request *request, const char *type)
{
    return slice_eq_nocase(media_type(request), slice_of(type));
}

json_t *verb_decode(const struct api_request *request, struct slice body, struct err *err)
{
    json_auto_t *value = NULL;
    if (has_type(request, "application/json") || has_type(request, ""))
        value = obj_parse(body, err);
    else if (has_type(request, "application/yaml"))
        value = yaml_parse_one(body, err);
    else if (has_type(request, "application/vnd.kubernetes.protobuf"))
        value = protobuf_decode(body, err);
    else
        err_set(err, ERR_UNSUPPORTED,
                "the body must be JSON, YAML or Kubernetes' protobuf, not %.*s",
                SLICE_ARG(media_type(request)));
    if (value && !json_is_object(value))
        err_set(err, ERR_MALFORMED, "the body must be an object");
    return json_is_object(value) ? take(value) : NULL;
}

/* What the router cannot see: that a patch creates, and what a role or a binding would grant. */
static bool permit(const void *arg, const json_t *object, const json_t *old, struct err *err)
{
    const struct api_request *request = arg;
    struct cluster *cluster = request->options->cluster;
    const struct access creation = {.verb = "create",
                                    .group = request->kind->group,
                                    .resource = request->kind->plural,
                                    .ns = request->ns,
                                    .name = request->name};
    return (old || api_method_is(request, "POST") ||
            rbac_check(cluster, request->identity, &creation, err)) &&
           rbac_check_grant(cluster, request->identity, request->kind, object, err);
}

static bool parse_options(const struct api_request *request, struct cluster_options *options,
                          struct err *err)
{
    const char *dry_run = api_query(request, "dryRun"),
               *fields = api_query(request, "fieldValidation");
    *options = (struct cluster_options){
        .user = request->user,
        .permit = permit,
        .permit_arg = request,
        .dry_run = !text_empty(dry_run),
        .fields = text_eq(fields, "Strict")   ? CLUSTER_FIELDS_STRICT
                  : text_eq(fields, "Ignore") ? CLUSTER_FIELDS_IGNORE
                                              : CLUSTER_FIELDS_WARN,
        .warnings = request->warnings,
        .author = {.name = request->manager, .subresource = request->subresource},
    };
    if (options->dry_run && !text_eq(dry_run, "All"))
        return err_set(err, ERR_MALFORMED, "dryRun must be All, not \"%s\"", dry_run);
    if (options->fields == CLUSTER_FIELDS_WARN && !text_empty(fields) && !text_eq(fields, "Warn"))
        return err_set(err, ERR_MALFORMED,
                       "fieldValidation must be Strict, Warn or Ignore, not \"%s\"", fields);
    return true;
}

/* Fills in a field that the URL fixes, and refuses a body that disagrees. */
static bool pin(json_t *object, const char *path, const char *wanted, struct err *err)
{
    const json_t *given = obj_get(object, path);
    if (given && (!json_is_string(given) ||
                  (json_string_length(given) && !text_eq(json_string_value(given), wanted)))) {
        scoped(free_drop) char *text = obj_dump(given);
        return err_set(err, ERR_MALFORMED, "the body's %s is %s, but the URL asks for \"%s\"", path,
                       text, wanted);
    }
    obj_set_str(object, path, wanted);
    return true;
}

static bool pin_identity(const struct api_request *request, json_t *object, struct err *err)
{
    const json_t *metadata = obj_get(object, "metadata");
    if (!json_is_object(object) || (metadata && !json_is_object(metadata)))
        return err_set(err, ERR_MALFORMED, "an object and its metadata must be maps");
    return pin(object, "apiVersion", request->kind->api_version, err) &&
           pin(object, "kind", request->kind->name, err) &&
           (!request->ns || pin(object, "metadata.namespace", request->ns, err)) &&
           (!request->name || pin(object, "metadata.name", request->name, err));
}

static json_t *create(struct api_request *request, struct slice body, struct err *err)
{
    struct cluster_options options;
    json_auto_t *object = verb_decode(request, body, err);
    if (!object || !parse_options(request, &options, err) || !pin_identity(request, object, err))
        return NULL;
    request->name = xstrdup(obj_name(object)); /* for the error */
    return cluster_create(request->options->cluster, request->kind->id, object, &options, err);
}

static json_t *replace(const struct api_request *request, json_t *object, struct err *err)
{
    struct cluster_options options;
    if (!parse_options(request, &options, err) || !pin_identity(request, object, err))
        return NULL;
    return (request->subresource ? cluster_update_status : cluster_update)(
        request->options->cluster, request->kind->id, object, &options, err);
}

static json_t *update(const struct api_request *request, struct slice body, struct err *err)
{
    json_auto_t *object = verb_decode(request, body, err);
    json_auto_t *current = object ? verb_find(request, err) : NULL;
    if (!current)
        return NULL;
    if (request->kind->custom && !*obj_resource_version(object)) {
        err_add_cause(err, "metadata.resourceVersion", "must be specified for an update");
        return NULL;
    }
    return replace(request, object, err);
}

static json_t *patched(const struct api_request *request, const json_t *current, struct slice body,
                       struct err *err)
{
    bool custom = request->kind->custom;
    bool merge = has_type(request, "application/merge-patch+json");
    bool strategic = !custom && has_type(request, "application/strategic-merge-patch+json");
    if (!merge && !strategic && !has_type(request, "application/json-patch+json")) {
        err_set(err, ERR_UNSUPPORTED,
                "a patch of this kind must be application/merge-patch+json%s, " APPLY_PATCH " or "
                "application/json-patch+json, not \"%.*s\"",
                custom ? "" : ", application/strategic-merge-patch+json",
                SLICE_ARG(media_type(request)));
        return NULL;
    }
    json_auto_t *changes = obj_parse(body, err);
    if (!changes)
        return NULL;
    return merge       ? patch_merge(current, changes)
           : strategic ? patch_strategic(request->kind, current, changes, err)
                       : patch_json(current, changes, err);
}

static json_t *patch(const struct api_request *request, struct slice body, struct err *err)
{
    json_auto_t *current = verb_find(request, err);
    json_auto_t *object = current ? patched(request, current, body, err) : NULL;
    json_t *result = err->code ? NULL : replace(request, object, err);
    /* To Kubernetes, an unknown field makes a patch invalid, and an object malformed. */
    if (!result && text_has_prefix(err->message, ADMIT_STRICT_ERROR)) {
        err->code = ERR_INVALID;
        err_at(err, "patch");
    }
    return result;
}

static json_t *rescale(const struct api_request *request, struct slice body, struct err *err)
{
    struct cluster_options options;
    if (has_type(request, APPLY_PATCH)) {
        err_set(err, ERR_UNSUPPORTED, "a Scale cannot be applied: send a merge patch or a PUT");
        return NULL;
    }
    json_auto_t *object = verb_find(request, err);
    if (!object || !parse_options(request, &options, err))
        return NULL;
    json_auto_t *current = scale_of(object);
    json_auto_t *wanted = api_method_is(request, "PUT") ? verb_decode(request, body, err)
                                                        : patched(request, current, body, err);
    if (err->code || !scale_apply(object, wanted, err))
        return NULL;
    json_auto_t *stored =
        cluster_update(request->options->cluster, request->kind->id, object, &options, err);
    return stored ? scale_of(stored) : NULL;
}

/* Most clients send JSON, some of whose escapes YAML lacks. */
static json_t *decode_manifest(const struct api_request *request, struct slice body,
                               struct err *err)
{
    json_auto_t *manifest =
        json_loadb(body.data, body.len, JSON_REJECT_DUPLICATES, NULL) ?: yaml_parse_one(body, err);
    if (!manifest)
        return NULL;
    if (!obj_get(manifest, "apiVersion") || !obj_get(manifest, "kind"))
        err_set(err, ERR_MALFORMED, "what is applied must be an object with apiVersion and kind");
    else if (obj_get(manifest, "metadata.managedFields"))
        err_set(err, ERR_MALFORMED, "metadata.managedFields must be nil: remove it to apply");
    return !err->code && pin_identity(request, manifest, err) ? take(manifest) : NULL;
}

static json_t *apply(const struct api_request *request, struct slice body, bool *created,
                     struct err *err)
{
    struct cluster *cluster = request->options->cluster;
    const struct kind *kind = request->kind;
    struct cluster_options options;
    json_auto_t *manifest = decode_manifest(request, body, err);
    if (!manifest || !parse_options(request, &options, err))
        return NULL;
    options.author.manifest = manifest;
    options.author.force = api_query_on(request, "force");
    json_auto_t *live = request->subresource
                            ? verb_find(request, err)
                            : cluster_get(cluster, kind->id, request->ns, request->name);
    if (!live && !err->code && *obj_uid(manifest))
        err_set(err, ERR_CONFLICT, "the manifest has metadata.uid, but the object does not exist");
    if (err->code)
        return NULL;
    json_auto_t *object = ownership_merge(kind, kind_present(kind, live), &options.author);
    *created = !live;
    if (request->subresource)
        return cluster_update_status(cluster, kind->id, object, &options, err);
    return (live ? cluster_update : cluster_create)(cluster, kind->id, object, &options, err);
}

/* A client that gives no name is known by its product: "kubectl" for "kubectl/v1.34.0". */
static bool identify_manager(struct api_request *request, bool applying, struct err *err)
{
    const char *given = api_query(request, "fieldManager");
    if (applying && text_empty(given))
        return err_add_cause(err, "fieldManager", "is required for apply patch");
    if (!applying && api_method_is(request, "PATCH") && api_query(request, "force"))
        return err_add_cause(err, "force", "may not be specified for non-apply patch");
    if (slice_of(given).len > AUTHOR_NAME_MAX)
        return err_add_cause(err, "fieldManager", "may have at most %d bytes", AUTHOR_NAME_MAX);
    struct slice agent = http_fields_get(request->head->fields, SLICE("User-Agent"));
    struct slice product = slice_cut(&agent, '/');
    product.len = MIN(product.len, AUTHOR_NAME_MAX / strlen("\uFFFD"));
    request->manager = text_empty(given) ? text_from_bytes(product.len ? product : SLICE("unknown"))
                                         : xstrdup(given);
    return true;
}

/* DeleteOptions come in the body or in the query. */
static bool parse_delete_options(const struct api_request *request, const json_t *given,
                                 struct cluster_options *options, struct err *err)
{
    if (!parse_options(request, options, err))
        return false;
    const char *policy =
        obj_str(given, "propagationPolicy") ?: api_query(request, "propagationPolicy");
    options->dry_run |= json_array_size(obj_get(given, "dryRun")) > 0;
    options->if_uid = obj_str(given, "preconditions.uid");
    options->if_version = obj_str(given, "preconditions.resourceVersion");
    if (text_eq(policy, "Orphan") ||
        obj_bool(given, "orphanDependents", api_query_on(request, "orphanDependents")))
        options->propagation = CLUSTER_ORPHAN;
    else if (text_eq(policy, "Foreground"))
        options->propagation = CLUSTER_FOREGROUND;
    else if (!text_empty(policy) && !text_eq(policy, "Background"))
        return err_set(err, ERR_MALFORMED,
                       "propagationPolicy must be Background, Foreground or Orphan, not \"%s\"",
                       policy);
    return true;
}

static json_t *delete_collection(const struct api_request *request,
                                 const struct cluster_options *options, struct err *err)
{
    const struct kind *kind = request->kind;
    scoped(view_fini) struct view view = {0};
    if (!view_init(&view, request, err))
        return NULL;
    json_auto_t *items = cluster_list(request->options->cluster, &view.query);
    obj_each(item, items) {
        json_auto_t *last = cluster_delete(request->options->cluster, kind->id, request->ns,
                                           obj_name(item), options, err);
        if (!last)
            return NULL;
        kind_present(kind, item);
    }
    return json_pack("{s:s+, s:s, s:{}, s:O}", "kind", kind->name, "List", "apiVersion",
                     kind->api_version, "metadata", "items", items);
}

static json_t *delete_objects(const struct api_request *request, struct slice body, struct err *err)
{
    struct cluster_options options;
    json_auto_t *given = body.len ? verb_decode(request, body, err) : json_object();
    if (!given || !parse_delete_options(request, given, &options, err))
        return NULL;
    if (!request->name)
        return delete_collection(request, &options, err);
    json_auto_t *last = cluster_delete(request->options->cluster, request->kind->id, request->ns,
                                       request->name, &options, err);
    /* Clients of the Pod API expect the pod, not a Status. */
    if (!last || obj_deleting(last) || request->kind->id == KIND_POD)
        return take(last);
    return status_deleted(request->kind, last);
}

static void on_body(struct api_request *request, struct slice body)
{
    scoped(err_fini) struct err err = {0};
    bool applying = api_method_is(request, "PATCH") && has_type(request, APPLY_PATCH);
    bool created = api_method_is(request, "POST");
    json_t *result;
    if (!identify_manager(request, applying, &err))
        result = NULL;
    else if (text_eq(request->subresource, "scale"))
        result = rescale(request, body, &err);
    else if (created)
        result = create(request, body, &err);
    else if (applying)
        result = apply(request, body, &created, &err);
    else if (api_method_is(request, "PUT"))
        result = update(request, body, &err);
    else if (api_method_is(request, "PATCH"))
        result = patch(request, body, &err);
    else
        result = delete_objects(request, body, &err);
    finish(request, created ? 201 : 200, result, &err);
}

void verb_write(struct api_request *request)
{
    api_read_body(request, on_body);
}
