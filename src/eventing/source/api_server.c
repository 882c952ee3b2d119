/* ApiServerSource: says what its watcher may see. */
#include "api/object.h"
#include "api/selector.h"
#include "api/source_keys.h"
#include "base/alloc.h"
#include "base/text.h"
#include "cluster/remote.h"
#include "eventing/source/reconcilers.h"
#include "eventing/source/source.h"
#include "eventing/source/watcher.h"

#define CONDITION_PERMISSIONS "SufficientPermissions"

enum {
    LACKS_NAMED_MAX = 8,
    /* On Kubernetes nothing tells of new rights or kinds. */
    LOOK_AGAIN_MS = 5000,
};

static bool add_name(void *names, const struct cluster_item *item)
{
    json_array_append_new(names, json_string(item->name));
    return true;
}

static json_t *watched_namespaces(const struct pass *pass, const json_t *source)
{
    const json_t *spec = obj_get(source, "spec.namespaceSelector");
    if (!spec)
        return json_pack("[s]", pass->ns);
    scoped(err_fini) struct err admitted = {0};
    scoped(selector_drop) struct selector *labels = selector_from_json(spec, &admitted);
    json_t *names = json_array();
    cluster_scan_names(pass->cluster,
                       &(struct cluster_query){.kind = KIND_NAMESPACE, .labels = labels}, add_name,
                       names);
    return names;
}

/* Only a clear no counts. The account's own watch is refused all the same, and a source must not
 * lose its place because the API server is away. */
static bool server_allows(struct cluster *cluster, const struct source_access *access)
{
    json_auto_t *review =
        json_pack("{s:s, s:s, s:{s:o, s:[s, s, o], s:{s:s, s:s, s:s, s:s*}}}", "apiVersion",
                  "authorization.k8s.io/v1", "kind", "SubjectAccessReview", "spec", "user",
                  json_sprintf("system:serviceaccount:%s:%s", access->account_ns, access->account),
                  "groups", "system:authenticated", "system:serviceaccounts",
                  json_sprintf("system:serviceaccounts:%s", access->account_ns),
                  "resourceAttributes", "verb", access->verb, "group", access->kind->group,
                  "resource", access->kind->plural, "namespace", access->ns);
    scoped(err_fini) struct err err = {0};
    json_auto_t *answer = remote_call(
        cluster, "POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review, &err);
    return !answer || obj_bool(answer, "status.allowed", false);
}

/* Adds "get, watch resource ..." to `lacks`, and says whether there was anything to add. */
static bool find_lack(const struct pass *pass, struct source_access access, struct buf *lacks)
{
    const struct sources *sources = pass->context;
    static const char *const verbs[] = {"get", "list", "watch"};
    size_t count = 0;
    for (size_t i = 0; i < countof(verbs); i++) {
        access.verb = verbs[i];
        if (!(sources->options.allows ?: server_allows)(pass->cluster, &access))
            buf_printf(lacks, "%s%s", count++ ? ", " : lacks->len ? "; " : "", access.verb);
    }
    if (!count)
        return false;
    buf_printf(lacks, " resource \"%s\" in API group \"%s\"", access.kind->plural,
               access.kind->group);
    if (access.ns)
        buf_printf(lacks, " in namespace \"%s\"", access.ns);
    return true;
}

static void find_lacks(const struct pass *pass, const json_t *source, struct buf *lacks)
{
    const json_t *namespaces = obj_get(source, "status.namespaces");
    struct source_access access = {.account_ns = pass->ns,
                                   .account = obj_str(source, "spec.serviceAccountName")};
    size_t count = 0;
    obj_each(resource, obj_get(source, "spec.resources")) {
        scoped(err_fini) struct err reported_later = {0};
        access.kind = watcher_kind(pass->context, resource, &reported_later);
        size_t places = !access.kind              ? 0
                        : access.kind->namespaced ? json_array_size(namespaces)
                                                  : 1;
        for (size_t i = 0; i < places && count < LACKS_NAMED_MAX; i++) {
            access.ns =
                access.kind->namespaced ? json_string_value(json_array_get(namespaces, i)) : NULL;
            count += find_lack(pass, access, lacks);
        }
    }
}

static bool check_permissions(struct pass *pass, const struct conditions *set)
{
    const char *account = obj_str(set->object, "spec.serviceAccountName");
    pass_track(pass, KIND_SERVICE_ACCOUNT, pass->ns, account);
    if (!cluster_has(pass->cluster, KIND_SERVICE_ACCOUNT, pass->ns, account)) {
        conditions_mark_false(set, CONDITION_PERMISSIONS, "ServiceAccountNotFound",
                              "ServiceAccount \"%s\" does not exist", account);
        return false;
    }
    scoped(buf_fini) struct buf lacks = {0};
    if (!text_eq(obj_annotation(set->object, ANNOTATION_SKIP_PERMISSIONS), "true"))
        find_lacks(pass, set->object, &lacks);
    if (lacks.len)
        conditions_mark_false(set, CONDITION_PERMISSIONS, "InsufficientPermissions",
                              "User system:serviceaccount:%s:%s cannot %s. Bind a role that allows "
                              "it to the ServiceAccount",
                              pass->ns, account, lacks.data);
    else
        conditions_mark_true(set, CONDITION_PERMISSIONS);
    return !lacks.len;
}

static void stop(struct pass *pass)
{
    struct sources *sources = pass->context;
    scoped(free_drop) char *key = source_key(pass);
    watcher_free(map_remove(&sources->watchers, key));
}

static void run(struct pass *pass, const struct conditions *set)
{
    struct sources *sources = pass->context;
    scoped(free_drop) char *key = source_key(pass);
    struct watcher *watcher = map_get(&sources->watchers, key)
                                  ?: watcher_new(sources, pass->controller, pass->ns, pass->name);
    map_put(&sources->watchers, key, watcher);
    scoped(err_fini) struct err err = {0};
    if (!watcher_configure(watcher, set->object, &err))
        conditions_mark_false(set, CONDITION_DEPLOYED, "InvalidSpec", "%s", err.message);
    else if (!watcher_problem(watcher))
        conditions_mark_true(set, CONDITION_DEPLOYED);
    else if (*watcher_problem(watcher))
        conditions_mark_false(set, CONDITION_DEPLOYED, "WatchFailed", "%s",
                              watcher_problem(watcher));
    else
        conditions_mark_unknown(set, CONDITION_DEPLOYED, "Starting", "Its watches are starting");
}

static const char *const dependents[] = {CONDITION_SINK_PROVIDED, CONDITION_DEPLOYED,
                                         CONDITION_PERMISSIONS, CONDITION_OIDC_IDENTITY, NULL};

static bool reconcile(struct pass *pass, json_t *source, struct err *err)
{
    (void)err;
    const struct sources *sources = pass->context;
    const struct conditions set = {source, dependents, pass->now_ms};
    source_mark_no_oidc(&set, CONDITION_OIDC_IDENTITY);
    obj_set(source, "status.namespaces", watched_namespaces(pass, source));
    obj_set(source, "status.ceAttributes", NULL);
    for (const char *const *type = watcher_event_types(source); *type; type++)
        source_declare_event(source, *type, sources->options.api_url);

    source_resolve_sink(pass, &set);
    if (check_permissions(pass, &set)) {
        run(pass, &set);
    } else {
        stop(pass);
        conditions_mark_unknown(&set, CONDITION_DEPLOYED, "InsufficientPermissions",
                                "It watches nothing until its ServiceAccount may");
    }
    if (sources->options.remote && !condition_is_true(source, CONDITION_DEPLOYED))
        pass_requeue_after(pass, LOOK_AGAIN_MS);
    return true;
}

static void on_rights(struct controller *controller, void *context,
                      const struct cluster_change *change)
{
    (void)context;
    (void)change;
    controller_enqueue_all(controller, NULL);
}

const struct controller_type api_server_controller = {
    .name = "apiserver-source-controller",
    .kind = KIND_API_SERVER_SOURCE,
    .reconcile = reconcile,
    .gone = stop,
    .conditions = true,
    .dependents = dependents,
    .watches = CONTROLLER_WATCHES({KIND_NAMESPACE, .map = on_rights}, {KIND_ROLE, .map = on_rights},
                                  {KIND_ROLE_BINDING, .map = on_rights},
                                  {KIND_CLUSTER_ROLE, .map = on_rights},
                                  {KIND_CLUSTER_ROLE_BINDING, .map = on_rights}),
};
