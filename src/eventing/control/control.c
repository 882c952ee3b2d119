#include "eventing/control/control.h"

#include "base/alloc.h"
#include "cluster/operator.h"
#include "eventing/control/roster.h"
#include "eventing/plane/totals.h"

static void on_state(void *arg, struct plane_topic_name topic, const char *subscriber)
{
    struct eventing_control *control = arg;
    struct controller **controllers = subscriber ? control->members : control->topics;
    controller_enqueue(controllers[topic.kind], topic.ns, subscriber ?: topic.name);
}

/* Its object may have gone while the log was closed. */
static void on_stored_topic(void *control, struct plane_topic_name topic)
{
    on_state(control, topic, NULL);
}

struct eventing_control *eventing_control_new_replica(struct cluster *cluster, struct plane *plane,
                                                      const struct eventing_replica *replica)
{
    struct eventing_control *control = xmalloc(sizeof *control);
    *control = (struct eventing_control){.cluster = cluster,
                                         .plane = plane,
                                         .replica = *replica,
                                         .start_version = cluster_version(cluster)};
    control->topics[PLANE_BROKER] = controller_new(cluster, &broker_controller, control);
    control->topics[PLANE_CHANNEL] =
        controller_new(cluster, &in_memory_channel_controller, control);
    control->members[PLANE_BROKER] = controller_new(cluster, &trigger_controller, control);
    control->members[PLANE_CHANNEL] =
        controller_new(cluster, &channel_subscription_controller, control);
    eventing_control_lead(control, false);
    plane_each_topic(plane, on_stored_topic, control);
    plane_watch(plane, on_state, control);
    return control;
}

void eventing_control_lead(struct eventing_control *control, bool lead)
{
    static const struct controller_type *const others[] = {
        &eventing_operator_controller, &ingress_hosts_controller, &namespace_sugar_controller,
        &trigger_sugar_controller,     &channel_controller,       &sequence_controller,
        &parallel_controller,          &event_type_controller,
    };
    _Static_assert(countof(others) == countof(control->others), "one controller for each type");
    for (size_t i = 0; i < countof(control->topics); i++) {
        controller_mute(control->topics[i], !lead);
        controller_mute(control->members[i], !lead);
    }
    for (size_t i = 0; i < countof(others); i++) {
        controller_free(control->others[i]);
        control->others[i] = lead ? controller_new(control->cluster, others[i], control) : NULL;
    }
}

struct eventing_control *eventing_control_new(struct cluster *cluster, struct plane *plane)
{
    static const struct eventing_replica alone = {
        .gateway_host = "kourier-internal." INGRESS_NAMESPACE "." CLUSTER_SERVICE_DOMAIN};
    struct eventing_control *control = eventing_control_new_replica(cluster, plane, &alone);
    eventing_control_lead(control, true);
    return control;
}

static bool says_the_same(const json_t *a, const json_t *b)
{
    static const char *const counts[] = {"backlog", "failed", "dropped"};
    for (size_t i = 0; i < countof(counts); i++)
        if (obj_int(a, counts[i], 0) != obj_int(b, counts[i], 0))
            return false;
    return obj_equal(obj_get(a, "pressure"), obj_get(b, "pressure")) &&
           obj_equal(obj_get(a, "problem"), obj_get(b, "problem"));
}

static void wake_changed(struct eventing_control *control, const json_t *report,
                         const json_t *other)
{
    obj_each(topic, report) {
        struct plane_topic_name name = totals_name(topic);
        const json_t *same = totals_find(other, name);
        if (!says_the_same(topic, same))
            on_state(control, name, NULL);
        obj_each(subscriber, obj_get(topic, "subscribers")) {
            const char *member = obj_str(subscriber, "name") ?: "";
            if (!says_the_same(subscriber, obj_find(obj_get(same, "subscribers"), "name", member)))
                on_state(control, name, member);
        }
    }
}

void eventing_control_set_elsewhere(struct eventing_control *control, json_t *report)
{
    wake_changed(control, report, control->elsewhere);
    wake_changed(control, control->elsewhere, report);
    json_decref(control->elsewhere);
    control->elsewhere = json_incref(report);
}

static bool has_topics(struct eventing_control *control, enum kind_id id,
                       enum plane_topic_kind kind)
{
    json_auto_t *topics = cluster_list(control->cluster, &(struct cluster_query){.kind = id});
    obj_each(topic, topics) {
        struct plane_topic_name name = {kind, obj_namespace(topic), obj_name(topic)};
        struct plane_topic_state state;
        const struct broker_class *class =
            id == KIND_BROKER ? class_of_broker(control, topic) : NULL;
        if (condition_is_true(topic, CONDITION_READY) && !obj_deleting(topic) &&
            !(class ? class->has_tried(class->arg, topic)
                    : plane_read_topic(control->plane, name, &state)))
            return false;
    }
    return true;
}

bool eventing_control_loaded(struct eventing_control *control)
{
    return has_topics(control, KIND_BROKER, PLANE_BROKER) &&
           has_topics(control, KIND_IN_MEMORY_CHANNEL, PLANE_CHANNEL);
}

void eventing_control_free(struct eventing_control *control)
{
    if (!control)
        return;
    plane_watch(control->plane, NULL, NULL);
    map_clear(&control->rosters, roster_free);
    for (size_t i = 0; i < countof(control->others); i++)
        controller_free(control->others[i]);
    for (size_t i = 0; i < countof(control->topics); i++) {
        controller_free(control->members[i]);
        controller_free(control->topics[i]);
    }
    json_decref(control->elsewhere);
    free(control);
}
