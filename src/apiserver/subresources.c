#include "apiserver/subresources.h"

#include "apiserver/scale.h"
#include "apiserver/verbs.h"
#include "base/text.h"

#define VERBS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void refuse_attach(struct api_request *request)
{
    api_refuse(request, 400, "BadRequest",
               "knap does not attach to a container's first process: read its output with `kubectl "
               "logs -f -n %s %s`, or start a command with `kubectl exec -it`",
               request->ns, request->name);
}

static void refuse_port_forward(struct api_request *request)
{
    api_refuse(request, 400, "BadRequest",
               "knap does not forward ports: call the Service's URL (`kubectl get ksvc`), or on "
               "knap's machine the pod's own address (`kubectl get pod -o wide -n %s %s`)",
               request->ns, request->name);
}

static void handle_scale(struct api_request *request)
{
    if (!api_method_is(request, "GET")) {
        verb_write(request);
        return;
    }
    scoped(err_fini) struct err err = {0};
    json_auto_t *object = verb_find(request, &err);
    json_auto_t *scale = object ? scale_of(object) : NULL;
    if (scale)
        api_respond_json(request, 200, scale);
    else
        api_fail(request, &err);
}

const struct subresource subresources[] = {
    {"attach", KIND_POD, .connects = true, VERBS("create", "get"), refuse_attach,
     .kind = "PodAttachOptions"},
    {"exec", KIND_POD, .connects = true, VERBS("create", "get"), verb_exec,
     .kind = "PodExecOptions"},
    {"log", KIND_POD, .verbs = VERBS("get"), verb_log},
    {"portforward", KIND_POD, .connects = true, VERBS("create", "get"), refuse_port_forward,
     .kind = "PodPortForwardOptions"},
    {"scale", KIND_DEPLOYMENT, .verbs = VERBS("get", "patch", "update"), handle_scale,
     .kind = "Scale", .group = "autoscaling"},
    {"scale", KIND_KAFKA_SOURCE, .verbs = VERBS("get", "patch", "update"), handle_scale,
     .kind = "Scale", .group = "autoscaling"},
    {"status", KIND_COUNT, .verbs = VERBS("get", "patch", "update")},
    {"token", KIND_SERVICE_ACCOUNT, .verbs = VERBS("create"), verb_token, .kind = "TokenRequest",
     .group = "authentication.k8s.io"},
    {0},
};

bool subresource_is_of(const struct subresource *subresource, const struct kind *kind)
{
    return subresource->parent == KIND_COUNT ? kind->has_status : subresource->parent == kind->id;
}

const struct subresource *subresource_find(const struct kind *kind, const char *name)
{
    for (const struct subresource *row = subresources; row->name; row++)
        if (text_eq(row->name, name) && subresource_is_of(row, kind))
            return row;
    return NULL;
}
