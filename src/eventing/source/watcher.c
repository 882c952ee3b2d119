#include "eventing/source/watcher.h"

#include "api/object.h"
#include "api/selector.h"
#include "base/alloc.h"
#include "base/random.h"
#include "base/text.h"
#include "cloudevent/filter.h"
#include "cluster/watch.h"
#include "eventing/source/feeds.h"
#include "eventing/source/outbox.h"

enum {
    WAITING_MAX = 10000,
    WAITING_BYTES_MAX = 16 << 20,
};

enum action {
    ACTION_ADD,
    ACTION_UPDATE,
    ACTION_DELETE,
};

struct resource {
    struct watcher *watcher;
    const struct kind *kind;
    struct selector *labels;
    struct cluster_subscription *subscription;
};

struct watcher {
    struct sources *sources;
    const struct sources_options *options;
    struct controller *controller;
    struct outbox *outbox;

    json_t *source;              /* what the rest is made from */
    struct selector *namespaces; /* NULL: its own */
    struct ce_filter *filter;
    struct resource *resources;
    size_t resource_count;
    struct feeds *feeds; /* on Kubernetes, in place of their subscriptions */
};

const struct kind *watcher_kind(struct sources *sources, const json_t *resource, struct err *err)
{
    const char *api_version = obj_str(resource, "apiVersion"), *name = obj_str(resource, "kind");
    if (sources->options.remote)
        return discovery_find(&sources->discovery, api_version, name, err);
    const struct kind *kind = kind_find(api_version, name);
    if (!kind)
        err_set(err, ERR_NOT_FOUND, "the API has no kind \"%s\" with apiVersion \"%s\"", name,
                api_version ?: "");
    return kind;
}

static bool sends_whole_objects(const json_t *source)
{
    return text_eq(obj_str(source, "spec.mode"), "Resource");
}

const char *const *watcher_event_types(const json_t *source)
{
#define TYPES(mode)                                                      \
    {                                                                    \
        [ACTION_ADD] = "dev.knative.apiserver." mode ".add",             \
        [ACTION_UPDATE] = "dev.knative.apiserver." mode ".update",       \
        [ACTION_DELETE] = "dev.knative.apiserver." mode ".delete", NULL, \
    }
    static const char *const whole[] = TYPES("resource"), *const references[] = TYPES("ref");
    return sends_whole_objects(source) ? whole : references;
}

static bool watches_namespace(const struct watcher *watcher, const char *ns)
{
    if (!watcher->namespaces)
        return text_eq(ns, obj_namespace(watcher->source));
    if (selector_empty(watcher->namespaces))
        return true;
    json_auto_t *object = cluster_get(watcher->options->cluster, KIND_NAMESPACE, NULL, ns);
    return object && selector_matches(watcher->namespaces, obj_labels(object));
}

static bool has_wanted_owner(const struct watcher *watcher, const json_t *object)
{
    const json_t *wanted = obj_get(watcher->source, "spec.owner"), *owner = obj_controller(object);
    const char *api_version = obj_str(wanted, "apiVersion");
    return !wanted || (text_eq(obj_str(wanted, "kind"), obj_str(owner, "kind")) &&
                       (!api_version || text_eq(api_version, obj_str(owner, "apiVersion"))));
}

static bool may_watch(const struct watcher *watcher, const struct kind *kind, const char *ns)
{
    const struct source_access access = {
        .account_ns = obj_namespace(watcher->source),
        .account = obj_str(watcher->source, "spec.serviceAccountName"),
        .verb = "watch",
        .kind = kind,
        .ns = kind->namespaced ? ns : NULL,
    };
    struct cluster *cluster = watcher->options->cluster;
    return cluster_has(cluster, KIND_SERVICE_ACCOUNT, access.account_ns, access.account) &&
           watcher->options->allows(cluster, &access);
}

/* An API server has converted it already. */
static json_t *whole(const struct resource *resource, const json_t *object)
{
    json_t *copy = json_deep_copy(object);
    return resource->watcher->feeds ? copy : kind_present(resource->kind, copy);
}

static void announce(const struct resource *resource, enum action action, const json_t *object)
{
    const struct watcher *watcher = resource->watcher;
    const struct kind *kind = resource->kind;
    const char *ns = obj_namespace(object), *name = obj_name(object);
    char id[UUID_SIZE];
    random_uuid(id);
    scoped(free_drop) char *subject =
        xasprintf("/apis/%s/namespaces/%s/%s/%s", kind->api_version, ns, kind->plural, name);
    json_auto_t *shown =
        sends_whole_objects(watcher->source)
            ? whole(resource, object)
            : json_pack("{s:s, s:s, s:s*, s:s}", "apiVersion", kind->api_version, "kind",
                        kind->name, "namespace", *ns ? ns : NULL, "name", name);
    scoped(free_drop) char *data = obj_dump(shown);

    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    ce_start(&event, slice_of(id), slice_of(watcher->options->api_url),
             slice_of(watcher_event_types(watcher->source)[action]));
    ce_set_time(&event, SLICE("time"), cluster_now_ms(watcher->options->cluster) * 1000000);
    ce_set(&event, SLICE("kind"), slice_of(kind->name));
    ce_set(&event, SLICE("apiversion"), slice_of(kind->api_version));
    ce_set(&event, SLICE("namespace"), slice_of(ns));
    /* The name of a role may hold a line end. It is in the data all the same. */
    if (ce_value_valid(slice_of(name))) {
        ce_set(&event, SLICE("name"), slice_of(name));
        event.core[CE_SUBJECT] = slice_of(subject);
    }
    event.core[CE_DATACONTENTTYPE] = SLICE("application/json");
    event.data = slice_of(data);
    if (ce_filter_passes(watcher->filter, &event))
        outbox_add(watcher->outbox, &event, NULL);
}

/* As in a watch with a selector, to gain the labels is to be added, and to lose them deleted. */
static void on_change(void *arg, const struct cluster_change *change)
{
    const struct resource *resource = arg;
    const struct watcher *watcher = resource->watcher;
    bool was = change->before && selector_matches(resource->labels, obj_labels(change->before));
    bool is = change->after && selector_matches(resource->labels, obj_labels(change->after));
    const json_t *object = is ? change->after : change->before;
    if ((was || is) && has_wanted_owner(watcher, object) &&
        (!resource->kind->namespaced || watches_namespace(watcher, change->ns)) &&
        may_watch(watcher, resource->kind, change->ns))
        announce(resource, !was ? ACTION_ADD : is ? ACTION_UPDATE : ACTION_DELETE, object);
}

static void on_fed(void *tag, enum cluster_event_type type, const json_t *object)
{
    static const enum action actions[] = {[CLUSTER_ADDED] = ACTION_ADD,
                                          [CLUSTER_MODIFIED] = ACTION_UPDATE,
                                          [CLUSTER_DELETED] = ACTION_DELETE};
    const struct resource *resource = tag;
    if (has_wanted_owner(resource->watcher, object))
        announce(resource, actions[type], object);
}

static void on_feeds_state(void *arg)
{
    const struct watcher *watcher = arg;
    controller_enqueue(watcher->controller, obj_namespace(watcher->source),
                       obj_name(watcher->source));
}

static void follow_namespaces(struct watcher *watcher, const json_t *source)
{
    const json_t *account = obj_get(watcher->source, "spec.serviceAccountName");
    watcher->feeds = watcher->feeds
                         ?: feeds_new(&(struct feeds_options){
                                .cluster = watcher->options->cluster,
                                .access = watcher->options->remote,
                                .account_ns = obj_namespace(watcher->source),
                                .account = json_string_value(account),
                                .on_event = on_fed,
                                .on_state = on_feeds_state,
                                .arg = watcher,
                            });
    for (size_t i = 0; i < watcher->resource_count; i++) {
        struct resource *resource = &watcher->resources[i];
        const json_t *labels =
            obj_get(json_array_get(obj_get(source, "spec.resources"), i), "selector");
        if (!resource->kind->namespaced) {
            feeds_want(watcher->feeds, resource, resource->kind, NULL, labels);
            continue;
        }
        obj_each(ns, obj_get(source, "status.namespaces"))
            feeds_want(watcher->feeds, resource, resource->kind, json_string_value(ns), labels);
    }
    feeds_sweep(watcher->feeds);
}

const char *watcher_problem(const struct watcher *watcher)
{
    return watcher->feeds ? feeds_problem(watcher->feeds) : NULL;
}

struct watcher *watcher_new(struct sources *sources, struct controller *controller, const char *ns,
                            const char *name)
{
    const struct sources_options *options = &sources->options;
    struct watcher *watcher = xmalloc(sizeof *watcher);
    *watcher = (struct watcher){.sources = sources, .options = options, .controller = controller};
    watcher->outbox = outbox_new(&(struct outbox_options){
        .plane = options->plane,
        .loop = cluster_loop(options->cluster),
        .kind = METER_API_SERVER_SOURCE,
        .ns = ns,
        .name = name,
        .window = 1,
        .max_count = WAITING_MAX,
        .max_bytes = WAITING_BYTES_MAX,
    });
    return watcher;
}

static void unwatch(struct watcher *watcher)
{
    feeds_free(take(watcher->feeds));
    for (size_t i = 0; i < watcher->resource_count; i++) {
        cluster_unsubscribe(watcher->resources[i].subscription);
        selector_free(watcher->resources[i].labels);
    }
    watcher->resource_count = 0;
    free(take(watcher->resources));
    selector_free(take(watcher->namespaces));
    ce_filter_unref(take(watcher->filter));
    json_decref(take(watcher->source));
}

static bool watch_resource(struct watcher *watcher, const json_t *spec, struct err *err)
{
    const struct kind *kind = watcher_kind(watcher->sources, spec, err);
    if (!kind)
        return false;
    struct resource *resource = &watcher->resources[watcher->resource_count++];
    *resource = (struct resource){watcher, kind,
                                  .labels = selector_from_json(obj_get(spec, "selector"), err)};
    if (!watcher->options->remote)
        resource->subscription =
            cluster_subscribe(watcher->options->cluster, kind->id, on_change, resource);
    return resource->labels != NULL;
}

static bool watch(struct watcher *watcher, const json_t *source, struct err *err)
{
    watcher->source = json_deep_copy(source);
    const json_t *spec = obj_get(source, "spec"), *resources = obj_get(spec, "resources");
    const json_t *namespaces = obj_get(spec, "namespaceSelector");
    if (namespaces)
        watcher->namespaces = selector_from_json(namespaces, err);
    watcher->filter = ce_filter_new(spec, err);
    if (!watcher->filter || (namespaces && !watcher->namespaces))
        return false;
    watcher->resources = xcalloc(json_array_size(resources) + 1, sizeof *watcher->resources);
    obj_each(resource, resources)
        if (!watch_resource(watcher, resource, err))
            return false;
    return true;
}

bool watcher_configure(struct watcher *watcher, const json_t *source, struct err *err)
{
    /* What an earlier source of this name has seen is not for this one's sink. */
    if (!text_eq(obj_uid(watcher->source), obj_uid(source)))
        outbox_clear(watcher->outbox);
    outbox_aim(watcher->outbox, source);
    if (!text_eq(obj_uid(watcher->source), obj_uid(source)) ||
        obj_generation(watcher->source) != obj_generation(source)) {
        unwatch(watcher);
        if (!watch(watcher, source, err)) {
            unwatch(watcher);
            return false;
        }
    }
    if (watcher->options->remote)
        follow_namespaces(watcher, source);
    return true;
}

void watcher_free(struct watcher *watcher)
{
    if (!watcher)
        return;
    unwatch(watcher);
    outbox_free(watcher->outbox);
    free(watcher);
}
