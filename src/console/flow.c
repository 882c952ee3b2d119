/* flow.c: the graph of where events go. Objects name each other by resolved URL, so that is what
 * joins the nodes. */
#include "api/condition.h"
#include "api/keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "console/views.h"

/* Where each kind's status says that it takes events, and where they go from it. */
static const struct part {
    enum kind_id kind;
    const char *address;
    const char *parent; /* the path of the name of its topic */
    const char *targets[2], *dead_letter;
} parts[] = {
    {KIND_PING_SOURCE, .targets = {"status.sinkUri"}},
    {KIND_API_SERVER_SOURCE, .targets = {"status.sinkUri"}},
    {KIND_KAFKA_SOURCE, .targets = {"status.sinkUri"}, .dead_letter = "status.deadLetterSinkUri"},
    {KIND_CONTAINER_SOURCE, .targets = {"status.sinkUri"}},
    {KIND_SINK_BINDING, .targets = {"status.sinkUri"}},
    {KIND_BROKER, .address = "status.address.url"},
    {KIND_IN_MEMORY_CHANNEL, .address = "status.address.url"},
    {KIND_KAFKA_SINK, .address = "status.address.url"},
    {KIND_TRIGGER, .parent = "spec.broker", .targets = {"status.subscriberUri"},
     .dead_letter = "status.deadLetterSinkUri"},
    {KIND_SUBSCRIPTION, .parent = "spec.channel.name",
     .targets = {"status.physicalSubscription.subscriberUri",
                 "status.physicalSubscription.replyUri"},
     .dead_letter = "status.physicalSubscription.deadLetterSinkUri"},
};

struct graph {
    struct cluster *cluster;
    json_t *nodes; /* by id, in the order of their adding */
    json_t *by_url, *edges;
};

static void graph_fini(struct graph *graph)
{
    json_decref(graph->nodes);
    json_decref(graph->by_url);
    json_decref(graph->edges);
}

static char *id_of(enum kind_id kind, const char *ns, const char *name)
{
    return xasprintf("%s/%s/%s", kind_get(kind)->plural, ns, name);
}

static json_t *find_node(const struct graph *graph, enum kind_id kind, const char *ns,
                         const char *name)
{
    scoped(free_drop) char *id = id_of(kind, ns ?: "", name ?: "");
    return json_object_get(graph->nodes, id);
}

static json_t *add_node(struct graph *graph, const char *id, const char *kind, const char *ns,
                        const char *name)
{
    if (!json_object_get(graph->nodes, id))
        json_object_set_new(graph->nodes, id,
                            json_pack("{s:s, s:s, s:s, s:s}", "id", id, "kind", kind, "namespace",
                                      ns, "name", name));
    return json_object_get(graph->nodes, id);
}

/* A Service, if the host is NAME.NAMESPACE.svc; else the URL itself, without any login in it. */
static json_t *node_of_url(struct graph *graph, const char *url)
{
    json_t *known = json_object_get(graph->by_url, url);
    if (known)
        return known;
    const char *scheme_end = strstr(url, "://");
    struct slice rest = slice_of(scheme_end ? scheme_end + 3 : url);
    struct slice host = slice_cut(&rest, '/');
    const char *login_end = memrchr(host.data, '@', host.len);
    if (login_end)
        host = slice_skip(host, (size_t)(login_end + 1 - host.data));
    scoped(free_drop) char *shown = xstrdup(host.data);
    scoped(free_drop) char *name = slice_dup(slice_cut(&host, '.'));
    scoped(free_drop) char *ns = slice_dup(slice_cut(&host, '.'));
    if (!slice_eq(slice_cut(&host, '.'), SLICE("svc")))
        return add_node(graph, shown, "URL", "", shown);
    scoped(free_drop) char *id = id_of(KIND_SERVICE, ns, name);
    json_t *node = add_node(graph, id, "Service", ns, name);
    obj_set(node, "knative", json_boolean(cluster_has(graph->cluster, KIND_SERVICE, ns, name)));
    return node;
}

static void add_edge(struct graph *graph, const json_t *from, const json_t *to, bool failures)
{
    if (from && to)
        json_array_append_new(graph->edges,
                              json_pack("{s:s, s:s, s:b}", "from", obj_str(from, "id"), "to",
                                        obj_str(to, "id"), "failures", failures));
}

static void add_object(struct graph *graph, const struct part *part, const json_t *object)
{
    scoped(free_drop) char *id = id_of(part->kind, obj_namespace(object), obj_name(object));
    const char *kind =
        part->kind == KIND_IN_MEMORY_CHANNEL ? "Channel" : kind_get(part->kind)->name;
    json_t *node = add_node(graph, id, kind, obj_namespace(object), obj_name(object));
    const char *url = part->address ? obj_str(object, part->address) : NULL;
    if (url)
        json_object_set(graph->by_url, url, node);
    if (obj_ready(object))
        return;
    const char *message = condition_message(object, CONDITION_READY);
    obj_set_str(node, "problem", *message ? message : "It is not ready.");
}

static void link_object(struct graph *graph, const struct part *part, const json_t *object)
{
    const char *ns = obj_namespace(object);
    const json_t *node = find_node(graph, part->kind, ns, obj_name(object));
    enum kind_id topic = part->kind == KIND_TRIGGER ? KIND_BROKER : KIND_IN_MEMORY_CHANNEL;
    if (part->parent)
        add_edge(graph, find_node(graph, topic, ns, obj_str(object, part->parent)), node, false);
    const char *const paths[] = {part->targets[0], part->targets[1], part->dead_letter};
    for (size_t i = 0; i < countof(paths); i++) {
        const char *url = paths[i] ? obj_str(object, paths[i]) : NULL;
        if (!text_empty(url))
            add_edge(graph, node, node_of_url(graph, url), paths[i] == part->dead_letter);
    }
}

static void copy_counts(json_t *node, const json_t *report)
{
    static const char *const keys[] = {"accepted",  "backlog", "failed",      "dropped",
                                       "delivered", "problem", "deadLettered"};
    for (size_t i = 0; node && i < countof(keys); i++)
        if (obj_get(report, keys[i]))
            json_object_set(node, keys[i], obj_get(report, keys[i]));
}

static void add_counts(const struct graph *graph, const json_t *topic)
{
    bool broker = text_eq(obj_str(topic, "kind"), "Broker");
    const char *ns = obj_str(topic, "namespace");
    copy_counts(
        find_node(graph, broker ? KIND_BROKER : KIND_IN_MEMORY_CHANNEL, ns, obj_str(topic, "name")),
        topic);
    obj_each(subscriber, obj_get(topic, "subscribers"))
        copy_counts(find_node(graph, broker ? KIND_TRIGGER : KIND_SUBSCRIPTION, ns,
                              obj_str(subscriber, "name")),
                    subscriber);
}

/* A ContainerSource works through a SinkBinding of its own, which would show it twice. */
static bool is_shown(const json_t *object)
{
    return !text_eq(obj_str(obj_controller(object), "kind"), "ContainerSource");
}

json_t *view_flow(const struct console_call *call, struct err *err)
{
    scoped(graph_fini) struct graph graph = {call->cluster, json_object(), json_object(),
                                             json_array()};
    json_auto_t *lists = json_array();
    for (const struct part *part = parts; part < parts + countof(parts); part++) {
        if (!call->may(call->may_arg, "list", part->kind, NULL, NULL, err))
            return NULL;
        json_t *objects = cluster_list(call->cluster, &(struct cluster_query){.kind = part->kind});
        json_array_append_new(lists, objects);
        obj_each(object, objects)
            if (is_shown(object))
                add_object(&graph, part, object);
    }
    obj_each(objects, lists)
        obj_each(object, objects)
            if (is_shown(object))
                link_object(&graph, &parts[objects_index], object);
    json_auto_t *topics = call->topics ? call->topics(call->arg) : NULL;
    obj_each(topic, topics)
        add_counts(&graph, topic);

    json_t *nodes = json_array();
    obj_each_key(id, graph.nodes)
        json_array_append(nodes, json_object_get(graph.nodes, id));
    return json_pack("{s:o, s:O}", "nodes", nodes, "edges", graph.edges);
}
