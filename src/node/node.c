/* The node's share of the control loop. Objects become plans (planner.c), which the engine runs
 * (engine/); its reports become objects again (pods.c). Core Services feed the network (net/). */
#include "base/alloc.h"
#include "base/json.h"
#include "base/log.h"
#include "image/image.h"
#include "node/control.h"
#include "node/keeper/keeper.h"
#include "node/net/network.h"

static void on_unknown_wake(void *arg, const char *ns, const char *deployment)
{
    struct node *node = arg;
    if (node->deployments)
        controller_enqueue_first(node->deployments, ns, deployment);
}

static void on_stopped(void *arg)
{
    struct node *node = arg;
    if (!node->closing)
        node->on_stopped(node->stopped_arg);
}

static void on_yield(void *arg, const char *ns, const char *revision, int pods)
{
    struct node *node = arg;
    if (!node->stopping)
        node->on_yield(node->arg, ns, revision, pods);
}

static void on_found_awake(void *arg, const char *ns, const char *revision)
{
    struct node *node = arg;
    if (!node->stopping)
        node->on_found_awake(node->arg, ns, revision);
}

static void on_devices(void *arg, json_t *report)
{
    struct node *node = arg;
    if (node->closing)
        return;
    json_decref(node->device_report);
    node->device_report = json_incref(report);
}

static json_t *read_inventory(const struct keeper_info *host)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *inventory = obj_parse(slice_of(host->inventory), &err);
    obj_each(warning, obj_get(inventory, "warnings"))
        log_warn("node", "%s", json_string_value(warning));
    return json_incref(obj_get(inventory, "devices"));
}

struct node *node_new(struct cluster *cluster, const struct node_options *options, struct err *err)
{
    const struct keeper_info *host = keeper_info(options->keeper);
    struct node *node = xmalloc(sizeof *node);
    *node = (struct node){
        .cluster = cluster,
        .keeper = options->keeper,
        .images = options->images,
        .mailbox = mailbox_new(cluster_loop(cluster)),
        .bridge_ip = address_format_ip(&host->bridge),
        .pod_summaries = json_object(),
        .devices = read_inventory(host),
        .on_yield = options->on_yield,
        .on_found_awake = options->on_found_awake,
        .arg = options->arg,
    };
    list_init(&node->remains);
    list_init(&node->log_readers);

    const struct engine_events events = {
        .mailbox = node->mailbox,
        .on_report = pods_on_report,
        .on_unknown_wake = on_unknown_wake,
        .on_claim_removed = claims_on_removed,
        .on_listening = services_on_listening,
        .on_yield = on_yield,
        .on_found_awake = on_found_awake,
        .on_devices = on_devices,
        .on_stopped = on_stopped,
        .arg = node,
    };
    json_auto_t *survivors = keeper_take_survivors(options->keeper);
    if (!machine_ensure(node, err) || !(node->network = network_new(host, err)) ||
        !services_begin(node, err) ||
        !(node->engine =
              engine_new(options, node->devices, json_deep_copy(survivors), &events, err))) {
        node_free(node);
        return NULL;
    }
    node->machine = controller_new(cluster, &machine_controller, node);
    node->self = controller_new(cluster, &self_controller, node);
    node->image_collector = controller_new(cluster, &image_collector, node);
    node->claims = controller_new(cluster, &claim_controller, node);
    node->volumes = controller_new(cluster, &volume_controller, node);
    node->services = controller_new(cluster, &core_service_controller, node);
    node->deployments = controller_new(cluster, &deployment_controller, node);
    node->pods = controller_new(cluster, &pod_controller, node);
    pods_sweep(node, survivors);
    return node;
}

static void stop_controllers(struct node *node)
{
    node->stopping = true;
    map_fini(&node->linked);
    controller_free(take(node->machine));
    controller_free(take(node->self));
    controller_free(take(node->image_collector));
    image_op_cancel(take(node->image_collection));
    controller_free(take(node->claims));
    controller_free(take(node->volumes));
    controller_free(take(node->services));
    controller_free(take(node->deployments));
    controller_free(take(node->pods));
}

void node_stop(struct node *node, void (*done)(void *), void *arg)
{
    node->on_stopped = done;
    node->stopped_arg = arg;
    stop_controllers(node);
    engine_stop(node->engine);
}

void node_free(struct node *node)
{
    if (!node)
        return;
    node->closing = true;
    stop_controllers(node);
    engine_free(node->engine);
    planner_fini(node);
    pods_fini(node);
    services_fini(node);
    network_free(node->network);
    map_fini(&node->removed_claims);
    json_decref(node->pod_summaries);
    json_decref(node->devices);
    json_decref(node->images_unused_ms);
    json_decref(node->device_report);
    /* The engine's last messages still name the node, and find it closing. */
    mailbox_post(node->mailbox, free, node);
    mailbox_close(node->mailbox);
}

struct network *node_leave(struct node *node)
{
    struct network *network = take(node->network);
    node_free(node);
    network_suspend(network);
    return network;
}

void node_wake(struct node *node, const char *ns, const char *deployment)
{
    engine_wake(node->engine, ns, deployment);
}

void node_reconsider(struct node *node)
{
    engine_reconsider(node->engine);
}

json_t *node_report_devices(struct node *node)
{
    return json_deep_copy(node->device_report) ?: json_array();
}

void node_prune_layers(struct node *node)
{
    engine_prune_layers(node->engine);
}

bool node_pod_usage(struct node *node, const char *ns, const char *pod, struct node_usage *usage)
{
    const struct pod_record *record = pods_find_record(node, ns, pod);
    struct keeper_usage seen;
    if (!record || !keeper_pod_usage(node->keeper, record->uid, &seen))
        return false;
    *usage = (struct node_usage){seen.cpu_us, seen.memory_bytes};
    return true;
}
