#include "gateway/front.h"

#include "api/names.h"
#include "base/alloc.h"
#include "gateway/fields.h"
#include "gateway/queue.h"
#include "gateway/refusal.h"
#include "telemetry/served.h"

struct probe {
    bool kubelet, names_revision;
    struct slice network;
};

static struct probe probe_of(const struct http_head *request)
{
    struct probe probe = {0};
    for (size_t i = 0; i < request->fields.count; i++) {
        struct http_field field = request->fields.items[i];
        if (slice_eq_nocase(field.name, field_names[FIELD_USER_AGENT]))
            probe.kubelet |= slice_has_prefix(field.value, SLICE("kube-probe/"));
        else if (slice_eq_nocase(field.name, field_names[FIELD_KUBELET_PROBE]))
            probe.kubelet |= field.value.len > 0;
        else if (slice_eq_nocase(field.name, field_names[FIELD_NETWORK_PROBE]))
            probe.network = field.value;
        else if (slice_eq_nocase(field.name, field_names[FIELD_REVISION]))
            probe.names_revision = true;
    }
    return probe;
}

static void answer_with_field(struct http_stream *client, int status, struct http_field field)
{
    http_stream_respond(client, status, NULL, (struct http_fields){&field, 1}, SLICE(""));
}

static void note_probe(const struct http_stream *client, const struct queue *queue)
{
    const struct served_outcome outcome = {
        .request = http_stream_head(client),
        .peer = http_stream_peer(client),
        .status = 200,
    };
    served_probe(queue ? queue_meter(queue) : NULL, &outcome);
}

static void pass_probe(struct http_stream *client, const struct queue *queue, struct slice body)
{
    note_probe(client, queue);
    http_stream_respond(client, 200, body.len ? "text/plain" : NULL, (struct http_fields){0}, body);
}

static void answer_hash_probe(struct http_stream *client, const struct queue *queue)
{
    struct http_field hash = {.name = SLICE("K-Network-Hash")};
    hash.value = http_fields_get(http_stream_head(client)->fields, hash.name);
    if (!hash.value.len) {
        refusal_send(client, 400, "InvalidProbe", "This probe needs a K-Network-Hash header.");
        return;
    }
    note_probe(client, queue);
    answer_with_field(client, 200, hash);
}

static void answer_network_probe(struct http_stream *client, struct slice kind, struct queue *queue)
{
    bool of_pod = slice_eq(kind, SLICE("queue"));
    if (slice_eq(kind, SLICE("probe")))
        answer_hash_probe(client, queue);
    else if (of_pod && !queue_ready_pods(queue))
        refusal_send(client, 503, "NoReadyPod",
                     "%s has no ready pod, and a probe does not start one.", queue_name(queue));
    else if (of_pod || slice_eq(kind, SLICE("activator")))
        pass_probe(client, queue, kind);
    else
        refusal_send(client, 400, "InvalidProbe",
                     "K-Network-Probe must be probe, queue or activator.");
}

/* A proxy in front of knap may have ended the TLS, and would be redirected for ever. */
static bool came_by_https(const struct http_stream *client, bool trusted)
{
    struct slice schemes =
        http_fields_get(http_stream_head(client)->fields, field_names[FIELD_FORWARDED_PROTO]);
    return http_stream_secure(client) ||
           (trusted && slice_eq_nocase(slice_trim(slice_cut(&schemes, ',')), SLICE("https")));
}

/* A `port` of 0 is the scheme's own. */
static void redirect_to_https(struct http_stream *client, struct slice host, uint16_t port,
                              struct slice target)
{
    if (!slice_has_prefix(target, SLICE("/")))
        target = SLICE("/");
    scoped(free_drop) char *url =
        port && port != 443
            ? xasprintf("https://%.*s:%u%.*s", SLICE_ARG(host), port, SLICE_ARG(target))
            : xasprintf("https://%.*s%.*s", SLICE_ARG(host), SLICE_ARG(target));
    answer_with_field(client, 301, (struct http_field){SLICE("Location"), slice_of(url)});
}

static enum routes_found find_route(const struct front *front, const struct http_stream *client,
                                    bool internal, const struct probe *probe, struct route *route)
{
    const struct http_head *request = http_stream_head(client);
    if (front->sole) {
        route_to_revision(front->sole, request, route);
        return ROUTES_FOUND;
    }
    if (internal && probe->names_revision && routes_find_revision(front->routes, request, route))
        return ROUTES_FOUND;
    enum routes_found found = routes_find(front->routes, request, internal, route);
    if (internal && found == ROUTES_NO_HOST && routes_find_revision(front->routes, request, route))
        return ROUTES_FOUND;
    route->trusted =
        front->proxies.count && networks_have(&front->proxies, http_stream_peer(client));
    return found;
}

bool front_admit(const struct front *front, struct http_stream *client, bool internal,
                 struct route *route)
{
    const struct http_head *request = http_stream_head(client);
    struct probe probe = probe_of(request);
    enum routes_found found = find_route(front, client, internal, &probe, route);
    bool redirect =
        found == ROUTES_FOUND && route->https_only && !came_by_https(client, route->trusted);
    if (found == ROUTES_FOUND && !probe.kubelet && !probe.network.len && !redirect)
        return true;

    /* A cluster-local host reads as unknown, so that the answer does not give it away. */
    struct slice host = routes_host_of(request->authority);
    host.len = MIN(host.len, DNS_NAME_MAX);
    if (probe.kubelet)
        pass_probe(client, found == ROUTES_FOUND ? route->queue : NULL, SLICE(""));
    else if (found == ROUTES_NO_HOST)
        refusal_send(client, 404, "UnknownHost",
                     "No route serves the host \"%.*s\" here; send the host of a Service's URL.",
                     SLICE_ARG(host));
    else if (found == ROUTES_NO_PATH)
        refusal_send(client, 404, "UnknownPath",
                     "No rule for the host \"%.*s\" matches this path and these headers.",
                     SLICE_ARG(host));
    else if (found == ROUTES_ANSWER)
        http_stream_respond(client, 200, "text/plain", (struct http_fields){0},
                            route->path->answer);
    else if (probe.network.len)
        answer_network_probe(client, probe.network, route->queue);
    else /* A proxy's clients do not reach knap's own port. */
        redirect_to_https(client, host, route->trusted ? 0 : front->tls_port, request->target);
    return false;
}
