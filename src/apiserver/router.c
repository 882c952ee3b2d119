#include "apiserver/router.h"

#include "apiserver/discovery.h"
#include "apiserver/images.h"
#include "apiserver/openapi.h"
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
    if (subresource && !(kind->has_status && text_eq(subresource, "status")) &&
        !(kind->id == KIND_POD && text_eq(subresource, "log")))
        return false;
    request->kind = kind;
    request->ns = xstrdup(ns);
    request->name = xstrdup(name);
    request->subresource = xstrdup(subresource);
    return true;
}

static bool is_allowed_write(const struct api_request *request)
{
    bool has_scope = request->ns || !request->kind->namespaced;
    if (api_method_is(request, "POST"))
        return !request->name && has_scope;
    if (api_method_is(request, "PUT") || api_method_is(request, "PATCH"))
        return request->name && !text_eq(request->subresource, "log");
    return api_method_is(request, "DELETE") && !request->subresource && has_scope &&
           (request->name || request->kind->id != KIND_NAMESPACE);
}

static void refuse_method(struct api_request *request)
{
    api_refuse(request, 405, "MethodNotAllowed", "%s does not take %.*s", request->path,
               SLICE_ARG(request->head->method));
}

static void dispatch_resource(struct api_request *request)
{
    if (is_allowed_write(request))
        verb_write(request);
    else if (!api_method_is(request, "GET"))
        refuse_method(request);
    else if (text_eq(request->subresource, "log"))
        verb_log(request);
    else if (api_query_on(request, "watch"))
        verb_watch(request);
    else if (request->name)
        verb_get(request);
    else
        verb_list(request);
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

void router_dispatch(struct api_request *request)
{
    if (parse_resource(request))
        dispatch_resource(request);
    else if (text_eq(request->path, "/knap/v1/images"))
        images_handle(request);
    else
        dispatch_document(request);
}
