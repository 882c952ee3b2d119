#include "kube/api/reviewer.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "cluster/remote.h"

enum {
    REMEMBER_MS = 10 * 1000,
    REMEMBER_MAX = 1000,
    BAD_TOKENS_MAX = 5,
    BAD_TOKENS_MS = 1000,
    TOKEN_BYTES_MAX = 8192,
};

void reviewer_fini(struct reviewer *reviewer)
{
    json_decref(take(reviewer->granted));
}

static json_t *recall(struct reviewer *reviewer, const char *question)
{
    if (clock_mono_ms() >= reviewer->forget_ms ||
        json_object_size(reviewer->granted) >= REMEMBER_MAX) {
        json_decref(reviewer->granted);
        reviewer->granted = json_object();
        reviewer->forget_ms = clock_mono_ms() + REMEMBER_MS;
    }
    return json_object_get(reviewer->granted, question);
}

static json_t *ask(struct reviewer *reviewer, const char *group, const char *kind,
                   const char *plural, json_t *spec, struct err *err)
{
    scoped(free_drop) char *path = xasprintf("/apis/%s/v1/%s", group, plural);
    json_auto_t *review =
        json_pack("{s:s+, s:s, s:O}", "apiVersion", group, "/v1", "kind", kind, "spec", spec);
    json_t *answer = remote_call(reviewer->cluster, "POST", path, review, err);
    if (!answer) {
        err->code = ERR_UNAVAILABLE;
        err_wrap(err, "cannot ask Kubernetes for a %s", kind);
    }
    return answer;
}

static json_t *refuse_token(struct err *err)
{
    err_set(err, ERR_UNAUTHORIZED,
            "Unauthorized: this needs a ServiceAccount's token for the audience "
            "\"" REVIEWER_AUDIENCE "\"");
    return NULL;
}

json_t *reviewer_identify(struct reviewer *reviewer, struct slice token, struct err *err)
{
    json_auto_t *spec = json_pack("{s:s%, s:[s]}", "token", token.data ?: "", token.len,
                                  "audiences", REVIEWER_AUDIENCE);
    if (!spec || !token.len || token.len > TOKEN_BYTES_MAX)
        return refuse_token(err);
    scoped(free_drop) char *question = obj_dump(spec);
    json_t *user = recall(reviewer, question);
    if (user)
        return json_incref(user);
    if (clock_mono_ms() >= reviewer->calm_ms) {
        reviewer->calm_ms = clock_mono_ms() + BAD_TOKENS_MS;
        reviewer->bad_tokens = 0;
    }
    if (reviewer->bad_tokens >= BAD_TOKENS_MAX) {
        err_set(err, ERR_UNAVAILABLE, "too many bad tokens are arriving; try again");
        return NULL;
    }
    json_auto_t *answer =
        ask(reviewer, "authentication.k8s.io", "TokenReview", "tokenreviews", spec, err);
    user = obj_get(answer, "status.user");
    if (obj_bool(answer, "status.authenticated", false) &&
        obj_lists(answer, "status.audiences", REVIEWER_AUDIENCE) && user) {
        json_object_set(reviewer->granted, question, user);
        return json_incref(user);
    }
    reviewer->bad_tokens++;
    return answer ? refuse_token(err) : NULL;
}

bool reviewer_allows(struct reviewer *reviewer, const json_t *user, const json_t *attributes,
                     struct err *err)
{
    json_auto_t *spec =
        json_pack("{s:O*, s:O*, s:O*, s:O*, s:O}", "user", obj_get(user, "username"), "uid",
                  obj_get(user, "uid"), "groups", obj_get(user, "groups"), "extra",
                  obj_get(user, "extra"), "resourceAttributes", attributes);
    if (!spec)
        return err_set(err, ERR_MALFORMED, "a name is not UTF-8");
    scoped(free_drop) char *question = obj_dump(spec);
    if (recall(reviewer, question))
        return true;
    json_auto_t *answer = ask(reviewer, "authorization.k8s.io", "SubjectAccessReview",
                              "subjectaccessreviews", spec, err);
    if (obj_bool(answer, "status.allowed", false)) {
        json_object_set_new(reviewer->granted, question, json_true());
        return true;
    }
    const char *ns = obj_str(attributes, "namespace");
    return answer &&
           err_set(err, ERR_FORBIDDEN,
                   "forbidden: User \"%s\" cannot %s resource \"%s\" in API group \"%s\" %s%s",
                   obj_str(user, "username"), obj_str(attributes, "verb"),
                   obj_str(attributes, "resource"), obj_str(attributes, "group"),
                   ns ? "in the namespace " : "at the cluster scope", ns ?: "");
}
