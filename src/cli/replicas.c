#include "cli/replicas.h"

#include "api/condition.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/encode.h"
#include "base/text.h"
#include "cli/exit.h"
#include "kube/api/reviewer.h"
#include "kube/install/names.h"

#define PODS_PATH "/api/v1/namespaces/" SYSTEM_NAMESPACE "/pods"

enum {
    TOKEN_S = 12 * 3600 /* as long as a link to the console lasts */
};

static json_t *get(struct client *client, const char *path, struct err *err)
{
    return client_call(client, &(struct client_request){.path = path}, err);
}

static bool find_pods(struct replicas *replicas, struct err *err)
{
    struct client *client = replicas->client;
    json_auto_t *list = get(client, PODS_PATH "?labelSelector=app%3D" INSTALL_NAME, err);
    if (!list)
        return err_wrap(err, "cannot find knap's replicas");
    scoped(err_fini) struct err any_will_do = {0};
    json_auto_t *lease = get(
        client, "/apis/coordination.k8s.io/v1/namespaces/" SYSTEM_NAMESPACE "/leases/" INSTALL_NAME,
        &any_will_do);
    struct slice holder = slice_of(obj_str(lease, "spec.holderIdentity"));
    struct slice leader = slice_cut(&holder, '_');
    replicas->pods = json_array();
    obj_each(pod, obj_get(list, "items")) {
        if (condition_is_true(pod, CONDITION_READY) && !obj_deleting(pod)) {
            bool leads = slice_eq(leader, slice_of(obj_name(pod)));
            json_array_insert_new(replicas->pods, leads ? 0 : replicas->count,
                                  json_string(obj_name(pod)));
            replicas->count++;
            continue;
        }
        scoped(free_drop) char *warning =
            xasprintf("replica %s is not ready, so its events are left out", obj_name(pod));
        client_warn(client, warning);
    }
    return replicas->count ||
           err_set(err, ERR_UNAVAILABLE, "%s has no ready replica of knap in " SYSTEM_NAMESPACE,
                   client->config.server);
}

static bool ask_for_token(struct replicas *replicas, const char *account, struct err *err)
{
    struct slice name = slice_of(account);
    struct slice ns = strchr(account, '/') ? slice_cut(&name, '/') : slice_of(replicas->client->ns);
    scoped(buf_fini) struct buf path = {0};
    buf_add_text(&path, "/api/v1/namespaces/");
    percent_encode(&path, ns);
    buf_add_text(&path, "/serviceaccounts/");
    percent_encode(&path, name);
    buf_add_text(&path, "/token");
    json_auto_t *body = json_pack("{s:s, s:s, s:{s:[s], s:i}}", "apiVersion",
                                  "authentication.k8s.io/v1", "kind", "TokenRequest", "spec",
                                  "audiences", REVIEWER_AUDIENCE, "expirationSeconds", TOKEN_S);
    json_auto_t *answer = client_call(
        replicas->client, &(struct client_request){"POST", path.data, .body = body}, err);
    replicas->token = xstrdup(obj_str(answer, "status.token"));
    return answer || err_wrap(err, "cannot act as ServiceAccount %s", account);
}

bool replicas_find(struct replicas *replicas, struct client *client, const char *account,
                   struct err *err)
{
    replicas->client = client;
    json_auto_t *version = get(client, "/version", err);
    if (!version)
        return false;
    if (!strstr(obj_str(version, "gitVersion") ?: "", "+knap"))
        return find_pods(replicas, err) &&
               ask_for_token(replicas, account ?: SYSTEM_NAMESPACE "/" INSTALL_OPERATOR, err);
    replicas->count = 1;
    return !account || exit_usage(err, "--account is only for knap on Kubernetes");
}

void replicas_fini(struct replicas *replicas)
{
    json_decref(replicas->pods);
    free(replicas->token);
}

const char *replicas_name(const struct replicas *replicas, size_t index)
{
    return json_string_value(json_array_get(replicas->pods, index));
}

json_t *replicas_call(const struct replicas *replicas, size_t index, struct client_request request,
                      struct err *err)
{
    const char *pod = replicas_name(replicas, index);
    scoped(free_drop) char *path =
        pod ? xasprintf(PODS_PATH "/https:%s:%d/proxy%s", pod, INSTALL_PORT_API, request.path)
            : NULL;
    request.path = path ?: request.path;
    request.token = replicas->token;
    json_t *answer = client_call(replicas->client, &request, err);
    if (!answer && pod)
        err_wrap(err, "replica %s", pod);
    return answer;
}
