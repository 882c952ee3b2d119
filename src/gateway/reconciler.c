#include "gateway/reconciler.h"

#include "api/condition.h"
#include "api/keys.h"
#include "api/object.h"
#include "api/route_policy.h"
#include "base/alloc.h"
#include "base/json_tree.h"
#include "base/map.h"
#include "base/text.h"
#include "cluster/classes.h"
#include "gateway/certificates.h"
#include "gateway/policy.h"

#define NETWORK_CONFIGURED "NetworkConfigured"
#define LOAD_BALANCER_READY "LoadBalancerReady"

static const char *const dependents[] = {LOAD_BALANCER_READY, NETWORK_CONFIGURED, NULL};

struct reconciler {
    struct reconciler_options options;
    struct cluster *cluster;
    char *internal_ip;
    struct certificates certificates;
    struct controller *controller;
    struct map served; /* "namespace/name" to its struct ingress */
};

/* Whoever else claims one of these hosts may have won or lost it. */
static void requeue_rivals(const struct reconciler *reconciler, const struct ingress *ingress)
{
    for (size_t i = 0; ingress && i < ingress->host_count; i++) {
        const struct ingress_host *host = &ingress->hosts[i];
        struct routes_claims claims =
            routes_claims(reconciler->options.routes, host->name, host->scope);
        for (const struct ingress_host *claim; (claim = routes_claims_next(&claims));)
            if (!text_eq(claim->ingress->name, ingress->name) ||
                !text_eq(claim->ingress->ns, ingress->ns))
                controller_enqueue(reconciler->controller, claim->ingress->ns,
                                   claim->ingress->name);
    }
}

static const char *models_of(const struct ingress *ingress)
{
    return ingress->policy ? ingress->policy->models : NULL;
}

/* Rivals requeue each other only when a claim changes, or they would do so for ever. */
static bool same_claims(const struct ingress *a, const struct ingress *b)
{
    if (!a || !b || a->created_ms != b->created_ms || a->host_count != b->host_count ||
        !text_eq(models_of(a), models_of(b)))
        return false;
    for (size_t i = 0; i < a->host_count; i++)
        if (a->hosts[i].scope != b->hosts[i].scope || !slice_eq(a->hosts[i].name, b->hosts[i].name))
            return false;
    return true;
}

/* Takes `next`, which may be NULL. */
static void serve(struct reconciler *reconciler, const char *ns, const char *name,
                  struct ingress *next)
{
    scoped(free_drop) char *key = xasprintf("%s/%s", ns, name);
    struct ingress *old = map_remove(&reconciler->served, key);
    if (next)
        map_put(&reconciler->served, key, next);
    struct routes_litter *litter = routes_replace(reconciler->options.routes, old, next);
    if (!same_claims(old, next)) {
        requeue_rivals(reconciler, old);
        requeue_rivals(reconciler, next);
    }
    reconciler->options.discard(reconciler->options.arg, litter);
}

/* If the object is invalid, its last good routes stay in force. `pass` may be NULL. */
static const struct ingress *apply(struct reconciler *reconciler, struct pass *pass,
                                   const json_t *object, struct err *err)
{
    struct ingress *ingress =
        ingress_compile(object, backends_open, reconciler->options.backends, err);
    if (!ingress)
        return NULL;
    const struct secrets secrets = {reconciler->cluster, pass};
    certificates_attach(&reconciler->certificates, ingress, object, &secrets);
    if (ingress->policy && ingress->policy->key_secret) {
        json_auto_t *secret = secrets_get(&secrets, ingress, ingress->policy->key_secret);
        policy_read_keys(ingress->policy, secret);
    }
    serve(reconciler, ingress->ns, ingress->name, ingress);
    return ingress;
}

/* If the Ingress is another plugin's, does the gateway's share and returns true. */
static bool stand_behind(struct reconciler *reconciler, const json_t *object)
{
    enum gateway_classes classes = reconciler->options.classes;
    if (classes != GATEWAY_OWN_CLASSES)
        return classes == GATEWAY_NO_CLASS;
    if (class_serves_ingress(reconciler->cluster, object))
        return false;
    scoped(free_drop) char *key = xasprintf("%s/%s", obj_namespace(object), obj_name(object));
    serve(reconciler, obj_namespace(object), obj_name(object),
          ingress_compile_revisions(object, map_get(&reconciler->served, key), backends_open,
                                    reconciler->options.backends));
    return true;
}

/* Each of these three returns whether it marked the Ingress as not configured. */

static bool report_lost_host(const struct conditions *conditions, const struct routes *routes,
                             const struct ingress *ingress)
{
    for (size_t i = 0; i < ingress->host_count; i++) {
        const struct ingress_host *host = &ingress->hosts[i];
        struct routes_claims claims = routes_claims(routes, host->name, host->scope);
        const struct ingress *winner = routes_claims_next(&claims)->ingress;
        if (host->scope == INGRESS_MODELS || winner == ingress)
            continue;
        conditions_mark_false(conditions, NETWORK_CONFIGURED, "DomainConflict",
                              "The host %s is served by the Ingress %s/%s, which has the older "
                              "claim; give one of the two another host.",
                              host->name.data, winner->ns, winner->name);
        return true;
    }
    return false;
}

static bool report_lost_model(const struct conditions *conditions, const struct routes *routes,
                              const struct ingress *ingress)
{
    struct slice list = slice_of(models_of(ingress));
    for (struct slice model; route_policy_next_model(&list, &model);) {
        const struct ingress_host *winner = routes_model(routes, ingress->ns, model);
        if (!winner || winner->ingress == ingress)
            continue;
        conditions_mark_false(conditions, NETWORK_CONFIGURED, "ModelConflict",
                              "The model %.*s is served by %s, which is older; take it out of the "
                              "annotation " ANNOTATION_MODELS " of one of the two.",
                              SLICE_ARG(model), winner->ingress->name);
        return true;
    }
    return false;
}

static bool report_missing_keys(const struct conditions *conditions, const struct policy *policy)
{
    if (!policy || !policy->key_secret || policy->key_count)
        return false;
    conditions_mark_false(conditions, NETWORK_CONFIGURED, REASON_NO_API_KEYS,
                          "The Secret %s is missing or has no value, so every request is refused; "
                          "create it with an API key as a value.",
                          policy->key_secret);
    return true;
}

static json_t *load_balancer(const struct reconciler *reconciler, bool public)
{
    const char *service =
        public ? "kourier." INGRESS_NAMESPACE : "kourier-internal." INGRESS_NAMESPACE;
    if (reconciler->options.classes == GATEWAY_OWN_CLASSES)
        service = public ? GATEWAY_SERVICE_PUBLIC "." SYSTEM_NAMESPACE
                         : GATEWAY_SERVICE_INTERNAL "." SYSTEM_NAMESPACE;
    return json_pack("{s:[{s:s*, s:s+}]}", "ingress", "ip", reconciler->internal_ip,
                     "domainInternal", service, "." CLUSTER_SERVICE_DOMAIN);
}

static bool reconcile(struct pass *pass, json_t *object, struct err *unused)
{
    (void)unused;
    struct reconciler *reconciler = pass->context;
    if (stand_behind(reconciler, object))
        return true;
    /* Not left to the controller, which would also begin the status of other plugins' objects. */
    struct conditions conditions = {object, dependents, pass->now_ms};
    conditions_begin(&conditions);

    scoped(err_fini) struct err err = {0};
    const struct ingress *ingress = apply(reconciler, pass, object, &err);
    const struct routes *routes = reconciler->options.routes;
    if (!ingress)
        conditions_mark_false(&conditions, NETWORK_CONFIGURED, "InvalidRule", "%s: %s", err.path,
                              err.message);
    else if (!report_lost_host(&conditions, routes, ingress) &&
             !report_missing_keys(&conditions, ingress->policy) &&
             !report_lost_model(&conditions, routes, ingress))
        conditions_mark_true(&conditions, NETWORK_CONFIGURED);

    obj_set(object, "status.publicLoadBalancer", load_balancer(reconciler, true));
    obj_set(object, "status.privateLoadBalancer", load_balancer(reconciler, false));
    conditions_mark_true(&conditions, LOAD_BALANCER_READY);
    return true;
}

static void gone(struct pass *pass)
{
    serve(pass->context, pass->ns, pass->name, NULL);
}

static void on_secret(struct controller *controller, void *context,
                      const struct cluster_change *change)
{
    (void)controller;
    struct reconciler *reconciler = context;
    if (!change->after)
        certificates_forget(&reconciler->certificates, change->ns, change->name);
}

static const struct controller_type ingress_controller = {
    .name = "ingress",
    .kind = KIND_INGRESS,
    .edits_only_status = true,
    .reconcile = reconcile,
    .gone = gone,
    .watches = CONTROLLER_WATCHES({KIND_SECRET, .map = on_secret},
                                  {KIND_KNATIVE_SERVING, .map = class_on_operator}),
};

/* The first pass of the controller reports what is wrong with an object. */
static bool load(void *arg, const struct cluster_item *item)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *object = obj_load(item->bytes);
    if (object && !stand_behind(arg, object))
        apply(arg, NULL, object, &err);
    return true;
}

struct reconciler *reconciler_new(struct cluster *cluster, const struct reconciler_options *options)
{
    struct reconciler *reconciler = xmalloc(sizeof *reconciler);
    *reconciler = (struct reconciler){
        .options = *options,
        .cluster = cluster,
        .internal_ip = xstrdup(options->internal_ip),
        .controller = controller_new(cluster, &ingress_controller, reconciler),
    };
    cluster_scan(cluster, &(struct cluster_query){.kind = KIND_INGRESS}, load, reconciler);
    return reconciler;
}

void reconciler_free(struct reconciler *reconciler)
{
    if (!reconciler)
        return;
    controller_free(reconciler->controller);
    map_foreach(entry, &reconciler->served)
        routes_litter_free(routes_replace(reconciler->options.routes, entry->value, NULL));
    map_fini(&reconciler->served);
    certificates_fini(&reconciler->certificates);
    free(reconciler->internal_ip);
    free(reconciler);
}

void reconciler_mute(struct reconciler *reconciler, bool muted)
{
    controller_mute(reconciler->controller, muted);
}
