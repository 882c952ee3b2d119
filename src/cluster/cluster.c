#include "cluster/cluster.h"

#include <assert.h>

#include "api/config.h"
#include "api/eventing_keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/clock_watch.h"
#include "base/json_tree.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/backend.h"
#include "cluster/clock_step.h"
#include "cluster/feed.h"
#include "cluster/peek.h"
#include "cluster/queue.h"

const struct cluster_options cluster_no_options;

static bool is_setting(const char *ns, const char *name)
{
    return (text_eq(ns, SYSTEM_NAMESPACE) && config_knows(name)) ||
           (text_eq(ns, EVENTING_NAMESPACE) && config_eventing_knows(name));
}

static bool apply_config_map(void *arg, const struct cluster_item *item)
{
    struct config *config = arg;
    if (!is_setting(item->ns, item->name))
        return true;
    json_auto_t *map = cluster_parse(item->bytes);
    const json_t *data = obj_get(map, "data");
    scoped(err_fini) struct err err = {0};
    /* Admission refuses bad values, so this one was stored by a knap with other rules. */
    if (text_eq(item->ns, SYSTEM_NAMESPACE)
            ? !config_apply(config, item->name, data, &err)
            : !config_eventing_apply(&config->eventing, item->name, data, &err))
        log_warn("cluster", "ConfigMap %s is ignored: %s", item->key, err.message);
    return true;
}

struct config *cluster_read_config(struct cluster *cluster)
{
    struct config *config = xmalloc(sizeof *config);
    config_init(config);
    cluster_scan(cluster, &(struct cluster_query){.kind = KIND_CONFIG_MAP, .ns = SYSTEM_NAMESPACE},
                 apply_config_map, config);
    cluster_scan(cluster,
                 &(struct cluster_query){.kind = KIND_CONFIG_MAP, .ns = EVENTING_NAMESPACE},
                 apply_config_map, config);
    return config;
}

void cluster_init(struct cluster *cluster, const struct cluster_ops *ops, uv_loop_t *loop)
{
    *cluster = (struct cluster){.ops = ops, .loop = loop};
    list_init(&cluster->controllers);
    list_init(&cluster->alarms);
    cluster_watch_clock(cluster);
    cluster->feed = feed_new(cluster);
    cluster->scheduler = scheduler_new(cluster);
    cluster->config = cluster_read_config(cluster);
}

void cluster_fini(struct cluster *cluster)
{
    clock_watch_free(cluster->clock_watch);
    scheduler_free(cluster->scheduler);
    feed_free(cluster->feed);
    config_fini(cluster->config);
    free(cluster->config);
}

void cluster_publish(struct cluster *cluster, enum kind_id kind, json_t *before, json_t *after)
{
    const json_t *object = after ?: before;
    if (kind == KIND_CONFIG_MAP && is_setting(obj_namespace(object), obj_name(object)) &&
        !obj_equal(obj_get(before, "data"), obj_get(after, "data"))) {
        feed_post_config(cluster->feed, cluster->config);
        cluster->config = cluster_read_config(cluster);
    }
    feed_post(cluster->feed, kind, before, after);
}

void cluster_set_mutator(struct cluster *cluster, cluster_mutate_fn *mutate, void *arg)
{
    cluster->mutate = mutate;
    cluster->mutate_arg = arg;
}

void cluster_mutate(struct cluster *cluster, enum kind_id kind, json_t *object)
{
    if (cluster->mutate)
        cluster->mutate(cluster->mutate_arg, kind, object);
}

char *cluster_key(enum kind_id kind, const char *ns, const char *name)
{
    ns = ns && kind_get(kind)->namespaced ? ns : "";
    name = name ?: "";
    char *key = xmalloc(strlen(ns) + sizeof "/" + strlen(name));
    stpcpy(stpcpy(stpcpy(key, ns), "/"), name);
    return key;
}

char *cluster_key_namespace(const char *key)
{
    return xmemdup(key, strcspn(key, "/"));
}

const char *cluster_key_name(const char *key)
{
    return key + strcspn(key, "/") + 1;
}

json_t *cluster_parse(struct slice bytes)
{
    json_t *object = obj_load(bytes);
    assert(object);
    return object;
}

void cluster_free(struct cluster *cluster)
{
    if (cluster)
        cluster->ops->free(cluster);
}

uv_loop_t *cluster_loop(const struct cluster *cluster)
{
    return cluster->loop;
}

const struct config *cluster_config(const struct cluster *cluster)
{
    return cluster->config;
}

uint64_t cluster_version(const struct cluster *cluster)
{
    return cluster->ops->version(cluster);
}

json_t *cluster_get(struct cluster *cluster, enum kind_id kind, const char *ns, const char *name)
{
    scoped(free_drop) char *key = cluster_key(kind, ns, name);
    return cluster->ops->get(cluster, kind, key);
}

json_t *cluster_peek(struct cluster *cluster, enum kind_id kind, const char *ns, const char *name)
{
    scoped(free_drop) char *key = cluster_key(kind, ns, name);
    return (cluster->ops->peek ?: cluster->ops->get)(cluster, kind, key);
}

bool cluster_has(struct cluster *cluster, enum kind_id kind, const char *ns, const char *name)
{
    scoped(free_drop) char *key = cluster_key(kind, ns, name);
    return cluster->ops->has(cluster, kind, key);
}

void cluster_scan(struct cluster *cluster, const struct cluster_query *query,
                  cluster_visit_fn *visit, void *arg)
{
    cluster->ops->scan(cluster, query, true, visit, arg);
}

void cluster_scan_names(struct cluster *cluster, const struct cluster_query *query,
                        cluster_visit_fn *visit, void *arg)
{
    cluster->ops->scan(cluster, query, false, visit, arg);
}

static bool append_item(void *array, const struct cluster_item *item)
{
    json_array_append_new(array, cluster_parse(item->bytes));
    return true;
}

json_t *cluster_list(struct cluster *cluster, const struct cluster_query *query)
{
    json_t *array = json_array();
    cluster_scan(cluster, query, append_item, array);
    return array;
}

json_t *cluster_list_labeled(struct cluster *cluster, enum kind_id kind, const char *ns,
                             const char *label, const char *value)
{
    return cluster_list(
        cluster, &(struct cluster_query){.kind = kind, .ns = ns, .label = label, .value = value});
}

json_t *cluster_list_owned(struct cluster *cluster, enum kind_id kind, const json_t *owner)
{
    return cluster_list(cluster, &(struct cluster_query){.kind = kind,
                                                         .ns = obj_namespace(owner),
                                                         .owner_uid = obj_uid(owner)});
}

json_t *cluster_create(struct cluster *cluster, enum kind_id kind, const json_t *object,
                       const struct cluster_options *options, struct err *err)
{
    json_auto_t *shared =
        cluster->ops->create(cluster, kind, object, options ?: &cluster_no_options, err);
    return obj_copy(shared);
}

json_t *cluster_update(struct cluster *cluster, enum kind_id kind, const json_t *object,
                       const struct cluster_options *options, struct err *err)
{
    json_auto_t *shared =
        cluster->ops->update(cluster, kind, object, options ?: &cluster_no_options, err);
    return obj_copy(shared);
}

json_t *cluster_update_status(struct cluster *cluster, enum kind_id kind, const json_t *object,
                              const struct cluster_options *options, struct err *err)
{
    json_auto_t *shared =
        cluster->ops->update_status(cluster, kind, object, options ?: &cluster_no_options, err);
    return obj_copy(shared);
}

json_t *cluster_delete(struct cluster *cluster, enum kind_id kind, const char *ns, const char *name,
                       const struct cluster_options *options, struct err *err)
{
    return cluster->ops->delete (cluster, kind, ns, name, options ?: &cluster_no_options, err);
}

bool cluster_remove(struct cluster *cluster, enum kind_id kind, const char *ns, const char *name,
                    struct err *err)
{
    if (!cluster_has(cluster, kind, ns, name))
        return true;
    json_auto_t *last = cluster_delete(cluster, kind, ns, name, NULL, err);
    return last != NULL;
}

struct cluster_sync *cluster_sync(struct cluster *cluster,
                                  void (*done)(void *arg, const struct err *err), void *arg)
{
    return cluster->ops->sync(cluster, done, arg);
}

void cluster_sync_cancel(struct cluster_sync *sync)
{
    if (sync)
        sync->ops->sync_cancel(sync);
}

struct cluster_watch *cluster_watch_open(struct cluster *cluster, const struct cluster_query *query,
                                         uint64_t since, void (*on_more)(void *arg), void *arg)
{
    return cluster->ops->watch_open(cluster, query, since, on_more, arg);
}

bool cluster_watch_next(struct cluster_watch *watch, struct cluster_event *event, struct err *err)
{
    return watch->ops->watch_next(watch, event, err);
}

void cluster_watch_close(struct cluster_watch *watch)
{
    if (watch)
        watch->ops->watch_close(watch);
}
