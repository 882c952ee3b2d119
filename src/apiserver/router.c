#include "apiserver/router.h"

#include "api/selector.h"
#include "apiserver/apiserver.h"
#include "apiserver/discovery.h"
#include "apiserver/images.h"
#include "apiserver/openapi.h"
#include "apiserver/reviews.h"
#include "apiserver/subresources.h"
#include "apiserver/verbs.h"
#include "base/alloc.h"
#include "base/text.h"

enum {
    SEGMENTS_MAX = 8 /* apis/GROUP/VERSION/namespaces/NS/PLURAL/NAME/SUBRESOURCE */
};

/* Splits `path` in place. Returns the number of segments, or 0 if there are too many. */
static size_t split(char *path, const char *segments[SEGMENTS_MAX])
{
    size_t count = 0;
    for (char *rest, *segment = strtok_r(path, "/", &rest); segment;
         segment = strtok_r(NULL, "/", &rest)) {
        if (count == SEGMENTS_MAX)
            return 0;
        segments[count++] = segment;
    }
    return count;
}

/* Sets the kind and the names, if the path is a resource's. */
static bool parse_resource(struct api_request *request)
{
    scoped(free_drop) char *path = xstrdup(request->path);
    const char *segments[SEGMENTS_MAX + 1] = {0}, *ns = NULL;
    size_t count = split(path, segments);
    bool core = text_eq(segments[0], "api");
    size_t at = core ? 2 : 3;
    if (count <= at || (!core && !text_eq(segments[0], "apis")))
        return false;
    const char *group = core ? "" : segments[1], *version = segments[at - 1];
    if (text_eq(segments[at], "namespaces") && count > at + 2 &&
        kind_find_resource(group, version, segments[at + 2])) {
        ns = segments[at + 1];
        at += 2;
    }
    const struct kind *kind = kind_find_resource(group, version, segments[at]);
    const char *name = segments[at + 1], *subresource = segments[at + 2];
    if (!kind || count > at + 3 || (kind->namespaced ? name && !ns : ns != NULL))
        return false;
    if (subresource && !subresource_find(kind, subresource))
        return false;
    request->kind = kind;
    request->ns = xstrdup(ns);
    request->name = xstrdup(name);
    request->subresource = xstrdup(subresource);
    return true;
}

static void refuse_method(struct api_request *request)
{
    api_refuse(request, 405, "MethodNotAllowed", "%s does not take %.*s", request->path,
               SLICE_ARG(request->head->method));
}

/* NULL if the path does not take the method. One verb decides both the right and the handler. */
static const char *verb_of(const struct api_request *request, const struct subresource *below)
{
    bool has_scope = request->ns || !request->kind->namespaced;
    if (api_method_is(request, "GET")) {
        if (api_query_on(request, "watch") && !below)
            return "watch";
        return request->name ? "get" : "list";
    }
    if (api_method_is(request, "POST"))
        return below || (!request->name && has_scope) ? "create" : NULL;
    if (api_method_is(request, "PUT") && request->name)
        return "update";
    if (api_method_is(request, "PATCH") && request->name)
        return "patch";
    if (!api_method_is(request, "DELETE") || !has_scope)
        return NULL;
    if (request->name)
        return "delete";
    return request->kind->id == KIND_NAMESPACE ? NULL : "deletecollection";
}

/* A list or a watch that selects one name needs only the right to that name. A namespace counts as
 * lying in itself. */
static bool authorize_resource(struct api_request *request, const char *verb)
{
    const struct kind *kind = request->kind;
    scoped(err_fini) struct err malformed = {0};
    scoped(selector_drop) struct selector *fields =
        api_method_is(request, "GET") && !request->name
            ? selector_parse_fields(kind, api_query(request, "fieldSelector"), &malformed)
            : NULL;
    scoped(free_drop) char *resource = xasprintf(
        "%s%s%s", kind->plural, request->subresource ? "/" : "", request->subresource ?: "");
    const struct access access = {
        .verb = verb,
        .group = kind->group,
        .resource = resource,
        .ns = kind->id == KIND_NAMESPACE ? request->name : request->ns,
        .name = request->name ?: selector_required(fields, "metadata.name"),
    };
    return api_authorize(request, &access);
}

static void dispatch_resource(struct api_request *request)
{
    const struct subresource *below = subresource_find(request->kind, request->subresource);
    const char *verb = verb_of(request, below);
    if (!verb || (below && !text_in(verb, below->verbs))) {
        refuse_method(request);
        return;
    }
    if (!authorize_resource(request, below && below->connects ? "create" : verb))
        return;
    if (below && below->handle)
        below->handle(request);
    else if (text_eq(verb, "get"))
        verb_get(request);
    else if (text_eq(verb, "list"))
        verb_list(request);
    else if (text_eq(verb, "watch"))
        verb_watch(request);
    else
        verb_write(request);
}

static const struct review *find_review(const char *path)
{
    for (const struct review *review = reviews; review->group; review++) {
        scoped(free_drop) char *own = xasprintf("/apis/%s/v1/%s", review->group, review->plural);
        if (text_eq(path, own))
            return review;
    }
    return NULL;
}

static void dispatch_review(struct api_request *request, const struct review *review)
{
    const struct access access = {
        .verb = "create", .group = review->group, .resource = review->plural};
    if (!api_method_is(request, "POST"))
        refuse_method(request);
    else if (api_authorize(request, &access))
        review_handle(request, review);
}

static void dispatch_document(struct api_request *request)
{
    size_t len = strlen(request->path);
    if (len > 1 && request->path[len - 1] == '/')
        request->path[len - 1] = '\0';
    /* An empty OpenAPI v2 document, in protobuf, has clients leave validation to the server. */
    bool empty = text_eq(request->path, "/openapi/v2");
    json_auto_t *document = discovery_document(request->path) ?: openapi_document(request->path);
    if (!document && !empty)
        api_refuse(request, 404, "NotFound", "the server could not find the requested resource: %s",
                   request->path);
    else if (!api_method_is(request, "GET"))
        refuse_method(request);
    else if (empty)
        api_respond(request, 200, "application/octet-stream", SLICE(""));
    else
        api_respond_json(request, 200, document);
}

static void dispatch_path(struct api_request *request)
{
    scoped(free_drop) char *verb = slice_dup(request->head->method);
    for (char *c = verb; *c; c++)
        *c = ascii_lower(*c);
    if (!api_authorize(request, &(struct access){.verb = verb, .path = request->path}))
        return;
    if (text_eq(request->path, "/knap/v1/images"))
        images_handle(request);
    else
        dispatch_document(request);
}

static const struct apiserver_extension *find_extension(const struct api_request *request)
{
    for (const struct apiserver_extension *e = request->options->extensions; e && e->path; e++)
        if (text_has_prefix(request->path, e->path) && strchr("/", request->path[strlen(e->path)]))
            return e;
    return NULL;
}

void router_dispatch(struct api_request *request)
{
    if (parse_resource(request)) {
        dispatch_resource(request);
        return;
    }
    const struct review *review = find_review(request->path);
    const struct apiserver_extension *extension = find_extension(request);
    if (review)
        dispatch_review(request, review);
    else if (extension)
        extension->handle(request->options->arg, request);
    else
        dispatch_path(request);
}

void router_dispatch_pass(struct api_request *request)
{
    const struct apiserver_extension *extension = find_extension(request);
    if (extension && text_eq(extension->path, API_CONSOLE_PATH))
        extension->handle(request->options->arg, request);
    else if (parse_resource(request) && text_eq(request->subresource, "log"))
        dispatch_resource(request);
    else
        api_refuse(request, 403, "Forbidden", "forbidden: a link to the console does not open %s",
                   request->path);
}
