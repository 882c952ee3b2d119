#include "eventing/control/control.h"

#include "base/alloc.h"
#include "cluster/operator.h"
#include "eventing/control/roster.h"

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

struct eventing_control *eventing_control_new(struct cluster *cluster, struct plane *plane)
{
    static const struct controller_type *const others[] = {
        &eventing_operator_controller, &ingress_hosts_controller, &namespace_sugar_controller,
        &trigger_sugar_controller,     &channel_controller,       &sequence_controller,
        &parallel_controller,          &event_type_controller,
    };
    struct eventing_control *control = xmalloc(sizeof *control);
    _Static_assert(countof(others) == countof(control->others), "one controller for each type");
    *control = (struct eventing_control){
        .cluster = cluster, .plane = plane, .start_version = cluster_version(cluster)};
    control->topics[PLANE_BROKER] = controller_new(cluster, &broker_controller, control);
    control->topics[PLANE_CHANNEL] =
        controller_new(cluster, &in_memory_channel_controller, control);
    control->members[PLANE_BROKER] = controller_new(cluster, &trigger_controller, control);
    control->members[PLANE_CHANNEL] =
        controller_new(cluster, &channel_subscription_controller, control);
    for (size_t i = 0; i < countof(others); i++)
        control->others[i] = controller_new(cluster, others[i], control);
    plane_each_topic(plane, on_stored_topic, control);
    plane_watch(plane, on_state, control);
    return control;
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
    free(control);
}
