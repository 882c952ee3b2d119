#include "cli/resources.h"

#include "api/object.h"
#include "base/alloc.h"
#include "base/encode.h"
#include "base/text.h"
#include "base/uri.h"
#include "cli/exit.h"
#include "cli/help/guess.h"

#define PAGE_SIZE "500"

static struct buf version_path(const char *api_version)
{
    struct buf path = {0};
    struct slice version = slice_of(api_version), group = slice_cut(&version, '/');
    buf_add_text(&path, version.len ? "/apis/" : "/api/");
    percent_encode(&path, group);
    if (version.len) {
        buf_add_char(&path, '/');
        percent_encode(&path, version);
    }
    return path;
}

/* Borrowed from the client, which keeps what a `fresh` one displaces too. */
static const json_t *discover(struct client *client, const char *path, bool fresh, struct err *err)
{
    json_t *known = json_object_get(client->documents, path);
    if (known && !fresh)
        return json_array_get(known, 0);
    json_t *document = client_call(client, &(struct client_request){.path = path}, err);
    if (!document)
        return NULL;
    if (!known)
        json_object_set_new(client->documents, path, known = json_array());
    json_array_insert_new(known, 0, document);
    return document;
}

static const json_t *discover_version(struct client *client, const char *api_version, bool fresh,
                                      struct err *err)
{
    scoped(buf_fini) struct buf path = version_path(api_version);
    return discover(client, path.data, fresh, err);
}

/* Fails for a subresource. */
static bool read_resource(const json_t *list, const json_t *entry, struct resource *resource)
{
    *resource = (struct resource){obj_str(list, "groupVersion"), obj_str(entry, "kind"),
                                  obj_str(entry, "name"), obj_bool(entry, "namespaced", false)};
    return resource->api_version && resource->kind && resource->plural &&
           !strchr(resource->plural, '/');
}

bool resource_of_object(struct client *client, const json_t *object, struct resource *resource,
                        struct err *err)
{
    const char *api_version = obj_str(object, "apiVersion"), *kind = obj_str(object, "kind");
    scoped(buf_fini) struct buf kinds = {0};
    /* The second look is for a kind that an earlier object of this command has defined. */
    for (int fresh = 0; fresh <= 1; fresh++) {
        const json_t *list = discover_version(client, api_version, fresh, err);
        if (!list)
            return err->code == ERR_NOT_FOUND &&
                   err_set(err, ERR_NOT_FOUND, "the server has no apiVersion \"%s\"", api_version);
        obj_each(entry, obj_get(list, "resources")) {
            if (!read_resource(list, entry, resource))
                continue;
            if (text_eq(resource->kind, kind))
                return true;
            if (fresh)
                buf_printf(&kinds, "%s%s", kinds.len ? ", " : "", resource->kind);
        }
    }
    return err_set(err, ERR_NOT_FOUND, "the server has no kind \"%s\" in %s, only %s", kind,
                   api_version, kinds.data ?: "none");
}

struct resource resource_of_kind(enum kind_id id)
{
    const struct kind *kind = kind_get(id);
    return (struct resource){kind->api_version, kind->name, kind->plural, kind->namespaced};
}

struct buf resource_path(const struct resource *resource, const char *ns, const char *name)
{
    struct buf path = version_path(resource->api_version);
    if (resource->namespaced && ns) {
        buf_add_text(&path, "/namespaces/");
        percent_encode(&path, slice_of(ns));
    }
    buf_printf(&path, "/%s%s", resource->plural, name ? "/" : "");
    percent_encode(&path, slice_of(name));
    return path;
}

char *resource_label(const struct resource *resource, const char *name)
{
    struct buf label = {0};
    for (const char *c = resource->kind; *c; c++)
        buf_add_char(&label, ascii_lower(*c));
    const char *slash = strchr(resource->api_version, '/');
    if (slash)
        buf_printf(&label, ".%.*s", (int)(slash - resource->api_version), resource->api_version);
    buf_printf(&label, "/%s", name ?: "");
    return buf_take(&label);
}

bool resource_place(const struct client *client, const struct resource *resource, json_t *object,
                    struct err *err)
{
    const char *own = obj_namespace(object);
    if (!resource->namespaced)
        obj_set(object, "metadata.namespace", NULL);
    else if (!*own)
        obj_set_str(object, "metadata.namespace", client->ns);
    else if (client->ns_given && !text_eq(own, client->ns))
        return err_set(
            err, ERR_INVALID,
            "\"%s\" is in the namespace \"%s\", but -n says \"%s\"; leave one of them out",
            obj_name(object), own, client->ns);
    return true;
}

static bool list_has(const json_t *list, struct slice word)
{
    obj_each(item, list)
        if (slice_eq_nocase(slice_of(json_string_value(item)), word))
            return true;
    return false;
}

static bool goes_by(const json_t *entry, struct slice word)
{
    static const char *const names[] = {"name", "singularName", "kind"};
    for (size_t i = 0; i < countof(names); i++)
        if (slice_eq_nocase(slice_of(obj_str(entry, names[i])), word))
            return true;
    return list_has(obj_get(entry, "shortNames"), word);
}

static void subjects_add(struct subjects *subjects, struct resource resource, const char *name)
{
    subjects->items = xreallocarray(subjects->items, subjects->count + 1, sizeof *subjects->items);
    subjects->items[subjects->count++] = (struct subject){resource, name};
}

void subjects_fini(struct subjects *subjects)
{
    free(subjects->items);
    *subjects = (struct subjects){0};
}

/* Whether what was typed after the first dot is the group, its start, or the version and group. */
static bool is_qualified_by(const char *api_version, struct slice qualifier)
{
    struct slice version = slice_of(api_version), group = slice_cut(&version, '/');
    scoped(free_drop) char *whole = xasprintf("%.*s.%.*s", SLICE_ARG(version), SLICE_ARG(group));
    return slice_eq(qualifier, slice_of(whole)) || slice_eq(qualifier, group) ||
           (slice_has_prefix(group, qualifier) && group.data[qualifier.len] == '.');
}

/* The versions to look in, best first. */
static json_t *versions_for(struct client *client, struct slice qualifier, struct err *err)
{
    const json_t *groups = discover(client, "/apis", false, err);
    if (!groups)
        return NULL;
    json_t *versions = qualifier.len ? json_array() : json_pack("[s]", "v1");
    obj_each(group, obj_get(groups, "groups")) {
        obj_each(version, obj_get(group, "versions")) {
            const char *name = obj_str(version, "groupVersion");
            if (name && (!qualifier.len || is_qualified_by(name, qualifier)))
                json_array_append_new(versions, json_string(name));
        }
    }
    return versions;
}

static bool has_kind(const struct subjects *found, const struct resource *resource)
{
    scoped(free_drop) char *label = resource_label(resource, NULL);
    for (size_t i = 0; i < found->count; i++) {
        scoped(free_drop) char *other = resource_label(&found->items[i].resource, NULL);
        if (text_eq(label, other))
            return true;
    }
    return false;
}

/* The first resource of that name, or else those of that category. */
static bool find_type(struct client *client, struct slice type, struct subjects *found,
                      struct err *err)
{
    struct slice qualifier = type, word = slice_cut(&qualifier, '.');
    json_auto_t *versions = versions_for(client, qualifier, err);
    if (!versions)
        return false;
    scoped(free_drop) char *typed = slice_dup(word);
    struct guess guess = {.typed = typed};
    obj_each(version, word.len ? versions : NULL) {
        /* A cluster often has an extension that is down, which must not hide the other kinds. */
        const json_t *list = discover_version(client, json_string_value(version), false, err);
        if (!list && err->code == ERR_UNAVAILABLE)
            return false;
        err_fini(err);
        obj_each(entry, obj_get(list, "resources")) {
            struct resource resource;
            if (!read_resource(list, entry, &resource))
                continue;
            if (goes_by(entry, word)) {
                found->count = 0;
                subjects_add(found, resource, NULL);
                return true;
            }
            guess_offer(&guess, resource.plural);
            guess_offer(&guess, obj_str(entry, "singularName"));
            obj_each(name, obj_get(entry, "shortNames"))
                guess_offer(&guess, json_string_value(name));
            if (list_has(obj_get(entry, "categories"), word) && !has_kind(found, &resource))
                subjects_add(found, resource, NULL);
        }
    }
    if (!found->count && guess.best)
        return err_set(err, ERR_NOT_FOUND, "the server has no type \"%.*s\"; did you mean \"%s\"?",
                       SLICE_ARG(type), guess.best);
    return found->count ||
           err_set(err, ERR_NOT_FOUND,
                   "the server has no type \"%.*s\"; some are ksvc, revisions, routes and pods",
                   SLICE_ARG(type));
}

static bool add_type(struct client *client, struct slice type, char *const *names, int name_count,
                     struct subjects *subjects, struct err *err)
{
    scoped(subjects_fini) struct subjects found = {0};
    if (!find_type(client, type, &found, err))
        return false;
    for (size_t i = 0; i < found.count; i++) {
        if (!name_count)
            subjects_add(subjects, found.items[i].resource, NULL);
        for (int n = 0; n < name_count; n++) {
            /* Each of these would name the collection, or what lies above it. */
            if (text_in(names[n], (const char *const[]){"", ".", "..", NULL}) ||
                strchr(names[n], '/'))
                return exit_usage(err, "\"%s\" is not a name; write TYPE NAME... or TYPE/NAME...",
                                  names[n]);
            subjects_add(subjects, found.items[i].resource, names[n]);
        }
    }
    return true;
}

bool subjects_parse(struct client *client, int argc, char **argv, struct subjects *subjects,
                    struct err *err)
{
    if (argc == 0 || !*argv[0])
        return exit_usage(err, "name a type, such as ksvc, revisions, routes or pods");
    if (!strchr(argv[0], '/')) {
        for (struct slice rest = slice_of(argv[0]); rest.len;)
            if (!add_type(client, slice_cut(&rest, ','), argv + 1, argc - 1, subjects, err))
                return false;
        return true;
    }
    for (int i = 0; i < argc; i++) {
        char *slash = strchr(argv[i], '/');
        if (!slash)
            return exit_usage(err, "\"%s\" has no type; write TYPE NAME... or TYPE/NAME...",
                              argv[i]);
        char *name = slash + 1;
        if (!add_type(client, (struct slice){argv[i], (size_t)(slash - argv[i])}, &name, 1,
                      subjects, err))
            return false;
    }
    return true;
}

json_t *resource_list(struct client *client, const struct resource *resource, const char *path,
                      const char *accept, struct err *err)
{
    json_auto_t *whole = NULL;
    scoped(free_drop) char *next = NULL;
    do {
        scoped(buf_fini) struct buf page_path = {0};
        buf_add_text(&page_path, path);
        uri_add_query(&page_path, "limit", PAGE_SIZE);
        uri_add_query(&page_path, "continue", next);
        json_auto_t *page = client_call(
            client, &(struct client_request){.path = page_path.data, .accept = accept}, err);
        if (!page)
            return NULL;
        /* The items of Kubernetes' own kinds come without these. */
        obj_each(item, obj_get(page, "items")) {
            obj_set_str(item, "apiVersion", resource->api_version);
            obj_set_str(item, "kind", resource->kind);
        }
        const char *field = obj_get(page, "rows") ? "rows" : "items";
        if (whole)
            json_array_extend(obj_ensure_array(whole, field), obj_get(page, field));
        else
            whole = json_incref(page);
        free(next);
        next = xstrdup(obj_str(page, "metadata.continue"));
    } while (!text_empty(next));
    return take(whole);
}

json_t *resource_select(struct client *client, enum kind_id id, const char *ns,
                        const char *selector, struct err *err)
{
    const struct resource resource = resource_of_kind(id);
    scoped(buf_fini) struct buf path = resource_path(&resource, ns, NULL);
    uri_add_query(&path, "labelSelector", selector);
    json_auto_t *list = resource_list(client, &resource, path.data, NULL, err);
    return list ? json_incref(obj_ensure_array(list, "items")) : NULL;
}

json_t *resource_get(struct client *client, enum kind_id id, const char *ns, const char *name,
                     struct err *err)
{
    const struct resource resource = resource_of_kind(id);
    scoped(buf_fini) struct buf path = resource_path(&resource, ns, name);
    json_t *object = client_call(client, &(struct client_request){.path = path.data}, err);
    if (object || err->code != ERR_NOT_FOUND)
        return object;
    scoped(err_fini) struct err ignored = {0};
    json_auto_t *others = resource_select(client, id, ns, NULL, &ignored);
    struct guess guess = {.typed = name};
    obj_each(other, others)
        guess_offer(&guess, obj_name(other));
    err_set(err, ERR_NOT_FOUND, "the namespace \"%s\" has no %s \"%s\"", ns, resource.kind, name);
    if (guess.best)
        err_set(err, ERR_NOT_FOUND, "%s; did you mean \"%s\"?", err->message, guess.best);
    return NULL;
}
