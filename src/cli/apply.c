/* knap apply. All files are read before anything is sent; after that, one object's failure does not
 * hold back the others. */
#include <stdio.h>

#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
#include "base/uri.h"
#include "cli/command.h"
#include "cli/exit.h"
#include "cli/files/documents.h"
#include "cli/files/findings.h"
#include "cli/files/kinds.h"
#include "cli/files/three_way.h"
#include "cli/output.h"
#include "cli/resources.h"

enum {
    MAX_TRIES = 8
};

struct apply {
    struct client client;
    struct flag_list files;
    enum output_format format;
    bool dry_run, validate;
};

/* One object's way through. */
struct applying {
    struct resource resource;
    json_t *annotated, *result;
    const char *outcome;
};

static void apply_fini(struct apply *apply)
{
    client_fini(&apply->client);
    free(apply->files.items);
}

static void applying_fini(struct applying *a)
{
    json_decref(a->annotated);
    json_decref(a->result);
}

/* Creates with `body` if `name` is NULL, and else patches. */
static bool write_object(struct apply *apply, struct applying *a, const char *name,
                         const json_t *body, struct err *err)
{
    scoped(buf_fini) struct buf path =
        resource_path(&a->resource, obj_namespace(a->annotated), name);
    uri_add_query(&path, "fieldManager", "kubectl-client-side-apply");
    uri_add_query(&path, "fieldValidation", apply->validate ? "Strict" : "Ignore");
    uri_add_query(&path, "dryRun", apply->dry_run ? "All" : NULL);
    struct client_request request = {
        .method = name ? "PATCH" : "POST",
        .path = path.data,
        .content_type = name ? "application/merge-patch+json" : NULL,
        .body = body,
    };
    a->result = client_call(&apply->client, &request, err);
    return a->result;
}

/* Without what changes by itself, whoever writes. */
static json_t *settings_of(const json_t *object)
{
    json_t *copy = json_deep_copy(object);
    obj_set(copy, "status", NULL);
    obj_set(copy, "metadata.resourceVersion", NULL);
    obj_set(copy, "metadata.managedFields", NULL);
    return copy;
}

static bool update(struct apply *apply, struct applying *a, json_t *live, struct err *err)
{
    /* kubectl merges lists only in Kubernetes' own kinds. */
    const struct kind *kind = kind_find(a->resource.api_version, a->resource.kind);
    const struct field *schema = kind && !kind->custom ? kind->schema : NULL;
    json_auto_t *patch = three_way_patch(schema, live, a->annotated);
    a->outcome = "unchanged";
    if (!json_object_size(patch)) {
        a->result = json_incref(live);
        return true;
    }
    /* A merged list holds others' items as they were a moment ago. */
    if (schema && !obj_get(patch, "metadata.resourceVersion"))
        obj_set_str(patch, "metadata.resourceVersion", obj_resource_version(live));
    if (!write_object(apply, a, obj_name(live), patch, err))
        return false;
    json_auto_t *before = settings_of(live), *after = settings_of(a->result);
    if (!obj_equal(before, after))
        a->outcome = "configured";
    return true;
}

static bool try_apply(struct apply *apply, struct applying *a, struct err *err)
{
    scoped(buf_fini) struct buf path =
        resource_path(&a->resource, obj_namespace(a->annotated), obj_name(a->annotated));
    json_auto_t *live =
        client_call(&apply->client, &(struct client_request){.path = path.data}, err);
    if (obj_deleting(live))
        output_note("Warning: %s \"%s\" is being deleted; apply it again once it is gone",
                    a->resource.kind, obj_name(live));
    if (live)
        return update(apply, a, live, err);
    a->outcome = "created";
    return err->code == ERR_NOT_FOUND && write_object(apply, a, NULL, a->annotated, err);
}

static bool apply_object(struct apply *apply, json_t *manifest, json_t *results, struct err *err)
{
    scoped(applying_fini) struct applying a = {0};
    if (!resource_of_object(&apply->client, manifest, &a.resource, err) ||
        !resource_place(&apply->client, &a.resource, manifest, err))
        return false;
    a.annotated = three_way_annotate(manifest);
    for (int tries = 1; !try_apply(apply, &a, err); tries++)
        if (err->code != ERR_CONFLICT || tries == MAX_TRIES)
            return false;

    scoped(free_drop) char *label = resource_label(&a.resource, obj_name(manifest));
    if (output_is_data(apply->format))
        json_array_append(results, a.result);
    else if (apply->format == OUTPUT_NAME)
        puts(label);
    else
        printf("%s %s%s\n", label, a.outcome, apply->dry_run ? " (server dry run)" : "");
    return true;
}

static void report_failure(struct client *client, const json_t *document, struct err *err)
{
    json_auto_t *findings = json_array();
    scoped(err_fini) struct err unserved = {0};
    struct resource resource;
    if (resource_of_object(client, obj_get(document, "object"), &resource, &unserved))
        findings_add_refusal(findings, document, err);
    else if (unserved.code != ERR_NOT_FOUND || !kinds_explain(document, findings))
        findings_add(findings, document, SEVERITY_ERROR, "kind", "%s", err->message);
    findings_print(findings);
    exit_with(err->code == ERR_FORBIDDEN ? EXIT_DENIED : EXIT_FAILED);
    err_fini(err);
}

static bool apply_all(struct apply *apply, const json_t *documents, struct err *err)
{
    json_auto_t *results = json_array();
    bool ok = true;
    obj_each(document, documents) {
        if (apply_object(apply, obj_get(document, "object"), results, err))
            continue;
        ok = false;
        if (err->code == ERR_UNAVAILABLE || err->code == ERR_UNAUTHORIZED)
            break;
        report_failure(&apply->client, document, err);
    }
    if (json_array_size(results))
        output_objects(apply->format, results, json_array_size(documents) == 1);
    return ok;
}

bool command_apply(int argc, char **argv, struct err *err)
{
    scoped(apply_fini) struct apply apply = {.validate = true};
    struct client_flags common = {0};
    bool recursive = false;
    const char *dry_run = NULL;
    const struct flag flags[] = {
        DOCUMENTS_FLAGS(apply.files, recursive),
        {"dry-run", 0, "server", "Have the server check everything and store nothing",
         .text = &dry_run},
        {"validate", 0, NULL, "Refuse unknown fields; =false drops them", .on = &apply.validate},
        CLIENT_FLAGS(common, "json, yaml or name"),
    };
    const struct usage usage = {"apply -f FILE|DIR|-",
                                "Creates objects, or updates them as `kubectl apply` does.", flags,
                                countof(flags)};
    if (!flags_parse(&usage, &argc, argv, err) ||
        !output_format_parse(common.output, &apply.format, err))
        return false;
    if (dry_run && !text_eq(dry_run, "server") && !text_eq(dry_run, "none"))
        return exit_usage(err, "write --dry-run=server");
    apply.dry_run = text_eq(dry_run, "server");
    if (argc || !apply.files.count)
        return exit_usage(err, "name each file or folder with -f, as in: knap apply -f %s",
                          argc ? argv[0] : "service.yaml");
    json_auto_t *documents = documents_read_all(&apply.files, recursive, err);
    return documents && client_init(&apply.client, &common, err) &&
           apply_all(&apply, documents, err);
}
