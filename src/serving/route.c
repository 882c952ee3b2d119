/* route.c: turns a Route's traffic block into an Ingress.
 *
 * A change takes effect whole or not at all. While a target is missing or not ready, or a host has
 * no valid name, the Ingress and status.traffic stay as they are, and requests flow as before. */
#include "base/alloc.h"
#include "base/text.h"
#include "cluster/peek.h"
#include "serving/child.h"
#include "serving/hosts.h"
#include "serving/https.h"
#include "serving/ingress.h"
#include "serving/placeholder.h"
#include "serving/plugin.h"
#include "serving/reconcilers.h"
#include "serving/revision_children.h"
#include "serving/rollout.h"
#include "serving/routing_state.h"
#include "serving/traffic.h"

static const char *const dependents[] = {ALL_TRAFFIC_ASSIGNED, INGRESS_READY,
                                         CERTIFICATE_PROVISIONED, NULL};

/* Adds the port of each Revision in `items` that exists and, unless `even_failed`, works. */
static void add_ports(struct pass *pass, json_t *ports, const json_t *items, bool even_failed)
{
    obj_each(item, items) {
        const char *name = obj_str(item, "revisionName");
        if (!name || json_object_get(ports, name))
            continue;
        json_auto_t *revision = pass_peek(pass, KIND_REVISION, pass->ns, name);
        if (revision && (even_failed || !obj_failed(revision)))
            json_object_set_new(ports, name, json_integer(revision_is_h2c(revision) ? 81 : 80));
    }
}

/* Also fills `ports` for every Revision that the result may name. */
static json_t *next_rollout(struct pass *pass, const json_t *route, const json_t *targets,
                            json_t *ports)
{
    int64_t duration_ms = config_rollout_duration_ms(pass->config, obj_annotations(route));
    json_auto_t *ingress =
        duration_ms > 0 ? cluster_peek(pass->cluster, KIND_INGRESS, pass->ns, pass->name) : NULL;
    json_auto_t *previous = json_loads(obj_annotation(ingress, ANNOTATION_ROLLOUT) ?: "", 0, NULL);

    add_ports(pass, ports, targets, true);
    obj_each(entry, obj_get(previous, "configurations"))
        add_ports(pass, ports, obj_get(entry, "revisions"), false);
    return rollout_advance(&(struct rollout_input){
        .targets = targets,
        .previous = previous,
        .usable = ports,
        .duration_ms = duration_ms,
        .now_ms = pass->now_ms,
        .ingress_ready = obj_ready(ingress),
    });
}

static void set_addresses(const struct pass *pass, json_t *route, const json_t *host)
{
    scoped(free_drop) char *url = hosts_url(pass, host);
    obj_set_str(route, "status.url", url);
    obj_set(route, "status.address.url", json_sprintf("http://%s", obj_str(host, "local")));
}

static json_t *status_traffic(const struct pass *pass, const struct ingress_plan *plan)
{
    json_t *traffic = rollout_targets(plan->rollout, plan->targets, "");
    obj_each(target, traffic) {
        json_object_del(target, "configurationName");
        const char *tag = obj_str(target, "tag");
        scoped(free_drop) char *url =
            tag ? hosts_url(pass, obj_find(plan->hosts, "tag", tag)) : NULL;
        obj_set_str(target, "url", url);
    }
    return traffic;
}

static bool publish(struct pass *pass, const struct conditions *set, const json_t *hosts,
                    const json_t *targets, struct err *err)
{
    json_t *route = set->object;
    json_auto_t *ports = json_object();
    json_auto_t *rollout = next_rollout(pass, route, targets, ports);
    const struct ingress_plan plan = {hosts, targets, rollout, ports};
    json_auto_t *want = ingress_for_route(route, pass->config, &plan);
    ingress_secure(want, hosts);
    if (!plugin_check(pass, set, want, err))
        return false;
    json_auto_t *ingress = child_apply(pass, set, INGRESS_READY, want, NULL, err);
    if (!ingress || !pass_prune_children(pass, route, KIND_CERTIFICATE, err))
        return false;
    obj_set(route, "status.traffic", status_traffic(pass, &plan));

    int64_t wait_ms = rollout_wait_ms(rollout, pass->now_ms);
    if (wait_ms >= 0)
        pass_requeue_after(pass, wait_ms);
    if (!placeholders_apply(pass, set, hosts, ingress, err))
        return false;
    if (rollout_done(rollout) || obj_failed(ingress))
        ingress_follow(set, ingress);
    else
        conditions_mark_unknown(set, INGRESS_READY, "RolloutInProgress",
                                "Traffic is moving to the latest Revision in steps.");
    return true;
}

/* Like a new API key, hiding a Route does not wait for its traffic to be mended. */
static bool withdraw_if_hidden(struct pass *pass, const json_t *route, struct err *err)
{
    if (!text_eq(obj_label(route, LABEL_VISIBILITY), VISIBILITY_CLUSTER_LOCAL))
        return true;
    json_auto_t *ingress = cluster_get(pass->cluster, KIND_INGRESS, pass->ns, pass->name);
    if (!obj_controlled_by(ingress, route) || !ingress_drop_external(ingress))
        return true;
    json_auto_t *stored = cluster_update(pass->cluster, KIND_INGRESS, ingress, NULL, err);
    return stored != NULL;
}

/* The last good Ingress still serves, and may have become ready since the traffic broke. */
static void follow_kept_ingress(struct pass *pass, const struct conditions *set)
{
    json_auto_t *ingress = cluster_get(pass->cluster, KIND_INGRESS, pass->ns, pass->name);
    if (obj_controlled_by(ingress, set->object) && !condition_is_false(set->object, INGRESS_READY))
        ingress_follow(set, ingress);
}

static bool assign_traffic(struct pass *pass, const struct conditions *set, struct err *err)
{
    scoped(err_fini) struct err bad_host = {0};
    json_auto_t *hosts = hosts_of_route(pass, set->object, &bad_host);
    if (!hosts) {
        conditions_mark(set, ALL_TRAFFIC_ASSIGNED, CONDITION_FALSE, "ErrorConfig",
                        bad_host.message);
        return true;
    }
    json_auto_t *targets = traffic_resolve(pass, set);
    bool secured =
        targets ? https_apply(pass, set, hosts, err) : https_maintain(pass, set, hosts, err);
    set_addresses(pass, set->object, json_array_get(hosts, 0));
    if (!targets)
        follow_kept_ingress(pass, set);
    if (!targets || !secured)
        return secured;
    conditions_mark_true(set, ALL_TRAFFIC_ASSIGNED);
    if (placeholders_check(pass, set, hosts, err) && publish(pass, set, hosts, targets, err))
        return true;
    if (!condition_is_false(set->object, INGRESS_READY))
        conditions_mark(set, INGRESS_READY, CONDITION_UNKNOWN, "IngressNotConfigured",
                        err->message);
    return false;
}

static bool reconcile(struct pass *pass, json_t *route, struct err *err)
{
    const struct conditions set = {route, dependents, pass->now_ms};
    bool assigned = withdraw_if_hidden(pass, route, err) &&
                    plugin_pass_key(pass, route, pass->name, err) &&
                    assign_traffic(pass, &set, err);
    return routing_state_sync(pass, route, err) && assigned;
}

static bool finalize(struct pass *pass, json_t *route, struct err *err)
{
    return routing_state_sync(pass, route, err);
}

const struct controller_type route_controller = {
    .name = "route",
    .kind = KIND_ROUTE,
    .height = HEIGHT_ROUTE,
    .edits_only_status = true,
    .reconcile = reconcile,
    .conditions = true,
    .dependents = dependents,
    .finalizer = FINALIZER_ROUTE,
    .finalize = finalize,
    .resync_on_config = true,
    .owns = CONTROLLER_OWNS(KIND_INGRESS, KIND_CORE_SERVICE, KIND_ENDPOINTS, KIND_CERTIFICATE),
};
