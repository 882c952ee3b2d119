#include "apiserver/reviews.h"

#include "apiserver/apiserver.h"
#include "apiserver/credentials.h"
#include "apiserver/rbac.h"
#include "apiserver/user.h"
#include "apiserver/verbs.h"
#include "base/alloc.h"
#include "base/text.h"
#include "cluster/token.h"

enum {
    AUDIENCES_MAX = 16
};

static json_t *decide(const struct api_request *request, const json_t *user, const json_t *spec,
                      struct err *err)
{
    const json_t *of_resource = obj_get(spec, "resourceAttributes"),
                 *of_path = obj_get(spec, "nonResourceAttributes");
    if (!of_resource == !of_path) {
        err_add_cause(err, "spec.resourceAttributes",
                      "exactly one of nonResourceAttributes or resourceAttributes must be given");
        return NULL;
    }
    const char *subresource = obj_str(of_resource, "subresource") ?: "";
    scoped(free_drop) char *resource = xasprintf("%s%s%s", obj_str(of_resource, "resource") ?: "",
                                                 *subresource ? "/" : "", subresource);
    const struct access access = {
        .verb = obj_str(of_resource ?: of_path, "verb"),
        .group = obj_str(of_resource, "group"),
        .resource = of_resource ? resource : NULL,
        .ns = obj_str(of_resource, "namespace"),
        .name = obj_str(of_resource, "name"),
        .path = obj_str(of_path, "path"),
    };
    return json_pack("{s:b}", "allowed", rbac_allows(request->options->cluster, user, &access));
}

static json_t *own_access(const struct api_request *request, const json_t *spec, struct err *err)
{
    return decide(request, request->identity, spec, err);
}

static json_t *others_access(const struct api_request *request, const json_t *spec, struct err *err)
{
    json_auto_t *user = json_pack("{s:s*, s:O*}", "username", obj_str(spec, "user"), "groups",
                                  obj_get(spec, "groups"));
    if (json_object_size(user))
        return decide(request, user, spec, err);
    err_add_cause(err, "spec.user", "at least one of user or groups must be given");
    return NULL;
}

static json_t *own_rules(const struct api_request *request, const json_t *spec, struct err *err)
{
    const char *ns = obj_str(spec, "namespace");
    if (text_empty(ns)) {
        err_set(err, ERR_MALFORMED, "no namespace on request: set spec.namespace");
        return NULL;
    }
    json_auto_t *local = rbac_rules(request->options->cluster, request->identity, ns);
    json_auto_t *global = rbac_rules(request->options->cluster, request->identity, NULL);
    json_t *status =
        json_pack("{s:[], s:[], s:b}", "resourceRules", "nonResourceRules", "incomplete", false);
    obj_each(rule, local)
        if (json_array_size(obj_get(rule, "resources")))
            json_array_append(obj_get(status, "resourceRules"), rule);
    obj_each(rule, global)
        if (json_array_size(obj_get(rule, "nonResourceURLs")))
            json_array_append(obj_get(status, "nonResourceRules"), rule);
    return status;
}

static json_t *own_user(const struct api_request *request, const json_t *spec, struct err *err)
{
    (void)spec, (void)err;
    return json_pack("{s:O}", "userInfo", request->identity);
}

/* Only of service accounts: a service that reviews tokens must not become a way to try the
 * administrator's. */
static json_t *token_user(const struct api_request *request, const json_t *spec, struct err *err)
{
    const json_t *asked = obj_get(spec, "audiences");
    if (json_array_size(asked) > AUDIENCES_MAX) {
        err_add_cause(err, "spec.audiences", "may have at most %d items", AUDIENCES_MAX);
        return NULL;
    }
    json_auto_t *audiences =
        json_array_size(asked) ? json_deep_copy(asked) : json_pack("[s]", TOKEN_ISSUER);
    json_t *status = json_object();
    scoped(err_fini) struct err refusal = {0};
    obj_each(audience, audiences) {
        json_t *user = user_of_token(request->options->cluster, request->credentials->account_key,
                                     slice_of(obj_str(spec, "token")),
                                     json_string_value(audience) ?: "", &refusal);
        if (user) {
            obj_set(status, "user", user);
            json_array_append(obj_ensure_array(status, "audiences"), audience);
        }
    }
    bool authenticated = obj_get(status, "user") != NULL;
    obj_set(status, "authenticated", json_boolean(authenticated));
    obj_set_str(status, "error", authenticated ? NULL : refusal.message);
    return status;
}

const struct review reviews[] = {
    {"authentication.k8s.io", "selfsubjectreviews", "SelfSubjectReview", own_user},
    {"authentication.k8s.io", "tokenreviews", "TokenReview", token_user},
    {"authorization.k8s.io", "selfsubjectaccessreviews", "SelfSubjectAccessReview", own_access},
    {"authorization.k8s.io", "selfsubjectrulesreviews", "SelfSubjectRulesReview", own_rules},
    {"authorization.k8s.io", "subjectaccessreviews", "SubjectAccessReview", others_access},
    {0},
};

static void on_body(struct api_request *request, struct slice body)
{
    const struct review *review = request->state;
    scoped(err_fini) struct err err = {0};
    json_auto_t *asked = verb_decode(request, body, &err);
    json_t *status = asked ? review->status(request, obj_get(asked, "spec"), &err) : NULL;
    if (!status) {
        api_fail(request, &err);
        return;
    }
    json_auto_t *answer =
        json_pack("{s:s+, s:s, s:{}, s:O*, s:o}", "apiVersion", review->group, "/v1", "kind",
                  review->kind, "metadata", "spec", obj_get(asked, "spec"), "status", status);
    api_respond_json(request, 201, answer);
}

void review_handle(struct api_request *request, const struct review *review)
{
    request->state = (void *)review;
    api_read_body(request, on_body);
}
