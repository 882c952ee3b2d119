/* knap delete. Every deletion is asked for before any is waited for, so that they overlap. */
#include <stdio.h>
#include <unistd.h>

#include "api/object.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/uri.h"
#include "cli/command.h"
#include "cli/exit.h"
#include "cli/files/documents.h"
#include "cli/output.h"
#include "cli/resources.h"

enum {
    FIRST_PAUSE_MS = 5,
    LONGEST_PAUSE_MS = 250,
    EXPLAIN_AFTER_MS = 5000,
};

struct deletion {
    struct client client;
    struct flag_list files;
    const char *selector;
    bool all, all_namespaces, recursive, ignore_not_found, wait;
    enum output_format format;
    int64_t timeout_ms;

    json_t *deleted;   /* the objects, as far as they are known */
    json_t *lingering; /* {path, uid, label} */
    bool failed;
};

static void deletion_fini(struct deletion *d)
{
    client_fini(&d->client);
    free(d->files.items);
    json_decref(d->deleted);
    json_decref(d->lingering);
}

/* Prints the error of one object. False if there is no point in trying the others. */
static bool go_on_after(struct deletion *d, struct err *err)
{
    if (err->code == ERR_UNAVAILABLE || err->code == ERR_UNAUTHORIZED)
        return false;
    d->failed = true;
    output_error(err);
    return true;
}

static bool delete_one(struct deletion *d, const struct resource *resource, const char *ns,
                       const char *name, struct err *err)
{
    scoped(buf_fini) struct buf path = resource_path(resource, ns, name);
    json_auto_t *options = json_pack("{s:s}", "propagationPolicy", "Background");
    struct client_request request = {.method = "DELETE", .path = path.data, .body = options};
    json_auto_t *answer = client_call(&d->client, &request, err);
    if (!answer && err->code == ERR_NOT_FOUND && d->ignore_not_found) {
        err_fini(err);
        return true;
    }
    if (!answer)
        return go_on_after(d, err);

    scoped(free_drop) char *label = resource_label(resource, name);
    if (d->format == OUTPUT_NAME)
        puts(label);
    else if (!output_is_data(d->format))
        printf("%.*s \"%s\" deleted\n", (int)strcspn(label, "/"), label, name);
    json_array_append_new(d->deleted,
                          json_pack("{s:s, s:s, s:{s:s, s:s*}}", "apiVersion",
                                    resource->api_version, "kind", resource->kind, "metadata",
                                    "name", name, "namespace", resource->namespaced ? ns : NULL));
    if (!text_eq(obj_str(answer, "kind"), "Status"))
        json_array_append_new(d->lingering, json_pack("{s:s, s:s, s:s}", "path", path.data, "uid",
                                                      obj_uid(answer), "label", label));
    return true;
}

static bool delete_from_files(struct deletion *d, struct err *err)
{
    json_auto_t *documents = documents_read_all(&d->files, d->recursive, err);
    obj_each(document, documents) {
        json_t *object = obj_get(document, "object");
        struct resource resource;
        if (resource_of_object(&d->client, object, &resource, err) &&
            resource_place(&d->client, &resource, object, err)) {
            if (!delete_one(d, &resource, obj_namespace(object), obj_name(object), err))
                return false;
        } else if (!go_on_after(d, err)) {
            return false;
        }
    }
    return documents;
}

static bool delete_matching(struct deletion *d, const struct resource *resource, struct err *err)
{
    scoped(buf_fini) struct buf path =
        resource_path(resource, d->all_namespaces ? NULL : d->client.ns, NULL);
    uri_add_query(&path, "labelSelector", d->selector);
    json_auto_t *list = resource_list(&d->client, resource, path.data, NULL, err);
    if (!list)
        return go_on_after(d, err);
    d->ignore_not_found = true; /* an owner's deletion may get there first */
    obj_each(item, obj_get(list, "items"))
        if (!delete_one(d, resource, obj_namespace(item), obj_name(item), err))
            return false;
    return true;
}

static bool delete_subjects(struct deletion *d, int argc, char **argv, struct err *err)
{
    scoped(subjects_fini) struct subjects subjects = {0};
    if (!subjects_parse(&d->client, argc, argv, &subjects, err))
        return false;
    bool matching = d->all || slice_trim(slice_of(d->selector)).len;
    if (!subjects.items[0].name && !matching)
        return exit_usage(err, "say which to delete: give names, -l SELECTOR or --all");
    if (subjects.items[0].name && (matching || d->all_namespaces))
        return exit_usage(err, "names do not go with -l, --all or -A");
    for (const struct subject *s = subjects.items; s < subjects.items + subjects.count; s++)
        if (matching ? !delete_matching(d, &s->resource, err)
                     : !delete_one(d, &s->resource, d->client.ns, s->name, err))
            return false;
    if (matching && !d->failed && !json_array_size(d->deleted))
        output_note("No resources found.");
    return true;
}

static char *explain(const json_t *entry, const json_t *object)
{
    struct buf text = {0};
    buf_printf(&text, "%s is still being deleted", obj_str(entry, "label"));
    obj_each(finalizer, obj_get(object, "metadata.finalizers"))
        buf_printf(&text, "%s%s", finalizer_index ? ", " : "; it waits for its finalizers: ",
                   json_string_value(finalizer) ?: "");
    return buf_take(&text);
}

static bool await_gone(struct deletion *d, const json_t *entry, int64_t start_ms, struct err *err)
{
    struct client_request request = {.path = obj_str(entry, "path")};
    bool explained = false;
    for (int pause_ms = FIRST_PAUSE_MS;; pause_ms = MIN(2 * pause_ms, LONGEST_PAUSE_MS)) {
        json_auto_t *object = client_call(&d->client, &request, err);
        if (!object && err->code != ERR_NOT_FOUND)
            return false;
        if (!object || !text_eq(obj_uid(object), obj_str(entry, "uid"))) {
            err_fini(err);
            return true;
        }
        int64_t waited_ms = clock_mono_ms() - start_ms;
        scoped(free_drop) char *why = explain(entry, object);
        if (d->timeout_ms && waited_ms >= d->timeout_ms)
            return err_set(err, ERR_EXPIRED, "timed out: %s", why);
        if (waited_ms >= EXPLAIN_AFTER_MS && !explained) {
            output_note("%s", why);
            explained = true;
        }
        usleep((useconds_t)pause_ms * 1000);
    }
}

static bool run(struct deletion *d, int argc, char **argv, struct err *err)
{
    if (d->files.count && (argc || d->selector || d->all || d->all_namespaces))
        return exit_usage(err, "-f does not go with a type, -l, --all or -A");
    if (d->files.count ? !delete_from_files(d, err) : !delete_subjects(d, argc, argv, err))
        return false;
    if (output_is_data(d->format))
        output_objects(d->format, d->deleted, false);
    int64_t start_ms = clock_mono_ms();
    obj_each(entry, d->lingering)
        if (d->wait && !await_gone(d, entry, start_ms, err))
            return false;
    return !d->failed;
}

bool command_delete(int argc, char **argv, struct err *err)
{
    scoped(deletion_fini) struct deletion d = {
        .wait = true, .deleted = json_array(), .lingering = json_array()};
    struct client_flags common = {0};
    const char *timeout = NULL;
    const struct flag flags[] = {
        DOCUMENTS_FLAGS(d.files, d.recursive),
        {"selector", 'l', "SELECTOR", "The objects with these labels", .text = &d.selector},
        {"all", 0, NULL, "Every object of the type", .on = &d.all},
        {"all-namespaces", 'A', NULL, "With -l or --all: in every namespace",
         .on = &d.all_namespaces},
        {"ignore-not-found", 0, NULL, "An absent object is no error", .on = &d.ignore_not_found},
        {"wait", 0, NULL, "Wait until the objects are gone; =false does not", .on = &d.wait},
        {"timeout", 0, "DURATION", "Give up waiting after this long, such as 30s",
         .text = &timeout},
        CLIENT_FLAGS(common, "json, yaml or name"),
    };
    const struct usage usage = {"delete TYPE NAME... | TYPE/NAME... | TYPE -l SELECTOR | -f FILE",
                                "Deletes objects, and waits until they are gone.", flags,
                                countof(flags)};
    if (!flags_parse(&usage, &argc, argv, err) ||
        !output_format_parse(common.output, &d.format, err))
        return false;
    if (timeout && !duration_parse(timeout, &d.timeout_ms, err))
        return exit_usage(err, "--timeout: %s", err->message);
    return client_init(&d.client, &common, err) && run(&d, argc, argv, err);
}
