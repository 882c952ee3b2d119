/* token_request.c: serviceaccounts/NAME/token. */
#include "api/object.h"
#include "apiserver/apiserver.h"
#include "apiserver/credentials.h"
#include "apiserver/verbs.h"
#include "base/clock.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "cluster/token.h"

static bool check_spec(const json_t *spec, struct err *err)
{
    const json_t *lifetime = obj_get(spec, "expirationSeconds"),
                 *audiences = obj_get(spec, "audiences");
    if (lifetime && (json_integer_value(lifetime) < TOKEN_LIFETIME_MIN_S ||
                     json_integer_value(lifetime) > TOKEN_LIFETIME_MAX_S))
        err_add_cause(err, "spec.expirationSeconds",
                      "may not specify a duration less than 10 minutes or of 2^32 seconds or more");
    bool all_text = !audiences || json_is_array(audiences);
    obj_each(audience, audiences)
        all_text = all_text && json_is_string(audience);
    if (!all_text)
        err_add_cause(err, "spec.audiences", "must be a list of strings");
    return !err->code;
}

static json_t *find_bound(const struct api_request *request, const json_t *reference,
                          struct err *err)
{
    const char *kind = obj_str(reference, "kind"), *name = obj_str(reference, "name") ?: "",
               *uid = obj_str(reference, "uid");
    bool pod = text_eq(kind, "Pod");
    if (!pod && !text_eq(kind, "Secret")) {
        err_set(err, ERR_MALFORMED, "a token can be bound to a Pod or a Secret, not to \"%s\"",
                kind ?: "");
        return NULL;
    }
    json_auto_t *object =
        cluster_get(request->options->cluster, pod ? KIND_POD : KIND_SECRET, request->ns, name);
    const char *account = obj_str(object, "spec.serviceAccountName");
    if (!object)
        err_set(err, ERR_NOT_FOUND, "%s \"%s\" not found", pod ? "pods" : "secrets", name);
    else if (!text_empty(uid) && !text_eq(uid, obj_uid(object)))
        err_set(err, ERR_CONFLICT, "%s \"%s\" has another UID, so it was created again", kind,
                name);
    else if (pod && !text_eq(text_empty(account) ? "default" : account, request->name))
        err_set(err, ERR_MALFORMED, "pod \"%s\" does not run as service account \"%s\"", name,
                request->name);
    return err->code ? NULL : take(object);
}

static json_t *issue(const struct api_request *request, struct slice body, struct err *err)
{
    json_auto_t *asked = verb_decode(request, body, err);
    json_auto_t *account = asked ? verb_find(request, err) : NULL;
    if (!account || !check_spec(obj_get(asked, "spec"), err))
        return NULL;
    const json_t *reference = obj_get(asked, "spec.boundObjectRef");
    json_auto_t *bound = reference ? find_bound(request, reference, err) : NULL;
    const struct token_claims claims = {
        .ns = request->ns,
        .account = request->name,
        .account_uid = obj_uid(account),
        .bound_kind = bound ? kind_of(bound)->singular : NULL,
        .bound_name = obj_name(bound),
        .bound_uid = obj_uid(bound),
        .audiences = obj_get(asked, "spec.audiences"),
        .lifetime_s = obj_int(asked, "spec.expirationSeconds", TOKEN_LIFETIME_DEFAULT_S),
    };
    int64_t now_ms = cluster_now_ms(request->options->cluster);
    scoped(buf_fini) struct buf token = {0};
    if (err->code || !token_issue(request->credentials->account_key, &claims, now_ms, &token, err))
        return NULL;

    json_t *audiences = json_array_size(claims.audiences) ? json_deep_copy(claims.audiences)
                                                          : json_pack("[s]", TOKEN_ISSUER);
    json_t *spec = json_pack("{s:o, s:I, s:O*}", "audiences", audiences, "expirationSeconds",
                             (json_int_t)claims.lifetime_s, "boundObjectRef", reference);
    json_t *status = json_pack("{s:s, s:s}", "token", token.data, "expirationTimestamp",
                               time_format(now_ms + claims.lifetime_s * 1000).text);
    return json_pack("{s:s, s:s, s:{s:s, s:s}, s:o, s:o}", "apiVersion", "authentication.k8s.io/v1",
                     "kind", "TokenRequest", "metadata", "name", request->name, "namespace",
                     request->ns, "spec", spec, "status", status);
}

static void on_body(struct api_request *request, struct slice body)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *answer = issue(request, body, &err);
    if (answer)
        api_respond_json(request, 201, answer);
    else
        api_fail(request, &err);
}

void verb_token(struct api_request *request)
{
    api_read_body(request, on_body);
}
