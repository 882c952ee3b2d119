#include "eventing/source/binder.h"

#include <pthread.h>

#include "api/object.h"
#include "base/alloc.h"
#include "cluster/watch.h"
#include "eventing/source/subject.h"

struct binder {
    struct cluster *cluster;
    struct cluster_subscription *bindings, *namespaces;
    pthread_mutex_t lock;
    json_t *by_namespace; /* arrays of bindings, for those that have any and are not excluded */
};

static void load(struct binder *binder, const char *ns)
{
    json_auto_t *namespace = cluster_get(binder->cluster, KIND_NAMESPACE, NULL, ns);
    json_t *bindings =
        cluster_list(binder->cluster, &(struct cluster_query){.kind = KIND_SINK_BINDING, .ns = ns});
    pthread_mutex_lock(&binder->lock);
    if (json_array_size(bindings) && !subject_excluded(namespace))
        json_object_set(binder->by_namespace, ns, bindings);
    else
        json_object_del(binder->by_namespace, ns);
    json_decref(bindings);
    pthread_mutex_unlock(&binder->lock);
}

static void on_change(void *binder, const struct cluster_change *change)
{
    load(binder, change->kind == KIND_NAMESPACE ? change->name : change->ns);
}

static bool load_namespace(void *binder, const struct cluster_item *item)
{
    load(binder, item->name);
    return true;
}

struct binder *binder_new(struct cluster *cluster)
{
    struct binder *binder = xmalloc(sizeof *binder);
    *binder = (struct binder){
        .cluster = cluster,
        .bindings = cluster_subscribe(cluster, KIND_SINK_BINDING, on_change, binder),
        .namespaces = cluster_subscribe(cluster, KIND_NAMESPACE, on_change, binder),
        .by_namespace = json_object(),
    };
    pthread_mutex_init(&binder->lock, NULL);
    cluster_scan_names(cluster, &(struct cluster_query){.kind = KIND_NAMESPACE}, load_namespace,
                       binder);
    return binder;
}

void binder_free(struct binder *binder)
{
    if (!binder)
        return;
    cluster_unsubscribe(binder->bindings);
    cluster_unsubscribe(binder->namespaces);
    pthread_mutex_destroy(&binder->lock);
    json_decref(binder->by_namespace);
    free(binder);
}

void binder_apply(struct binder *binder, json_t *object)
{
    const struct kind *kind = kind_of(object);
    if (!kind || subject_excluded(object))
        return;
    pthread_mutex_lock(&binder->lock);
    obj_each(binding, json_object_get(binder->by_namespace, obj_namespace(object)))
        if (subject_is_bound(binding, kind->id, object))
            subject_set_variables(object, binding);
    pthread_mutex_unlock(&binder->lock);
}
