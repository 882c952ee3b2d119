#include "telemetry/family.h"

#define MS(n) ((int64_t)((n)*1000))

static const int64_t serving_bounds[] = {
    MS(5),   MS(10),   MS(20),   MS(40),   MS(60),    MS(80),    MS(100),   MS(150),    MS(200),
    MS(250), MS(300),  MS(350),  MS(400),  MS(450),   MS(500),   MS(600),   MS(700),    MS(800),
    MS(900), MS(1000), MS(2000), MS(5000), MS(10000), MS(20000), MS(50000), MS(100000), INT64_MAX};
static const int64_t eventing_bounds[] = {MS(1),    MS(2),    MS(5),     MS(10),   MS(20),
                                          MS(50),   MS(100),  MS(200),   MS(500),  MS(1000),
                                          MS(2000), MS(5000), MS(10000), INT64_MAX};
static const int64_t otel_bounds[] = {MS(5),    MS(10),   MS(25),   MS(50),    MS(75),
                                      MS(100),  MS(250),  MS(500),  MS(750),   MS(1000),
                                      MS(2500), MS(5000), MS(7500), MS(10000), INT64_MAX};
static const int64_t wait_bounds[] = {
    MS(1),    MS(5),    MS(10),    MS(25),    MS(50),    MS(100),    MS(250),    MS(500),  MS(1000),
    MS(2500), MS(5000), MS(10000), MS(20000), MS(50000), MS(100000), MS(300000), INT64_MAX};

#define ON(kind) (1U << METER_##kind)
#define SOURCES (ON(PING_SOURCE) | ON(API_SERVER_SOURCE) | ON(KAFKA_SOURCE))

/* Dashboards group by these. knap is one pod, so that a revision's series outlive its pods. */
#define POD(container) .constant = "container_name=\"" container "\",pod_name=\"knap\""

#define COUNT_1_14(name, help, on, what, ...)                                                      \
    {                                                                                              \
        name, help, FAMILY_1_14, FAMILY_COUNTER, on, .measure = MEASURE_##what, .by_status = true, \
                                                     __VA_ARGS__                                   \
    }
#define MILLIS_1_14(name, help, on, what, bounds_, ...)                               \
    {                                                                                 \
        name, help, FAMILY_1_14, FAMILY_HISTOGRAM, on,                                \
            .measure = MEASURE_##what, .bounds = bounds_, .unit_us = 1e3, __VA_ARGS__ \
    }
/* A count and a histogram with the same labels. */
#define REQUESTS_1_14(prefix, help, what, ...)                                         \
    COUNT_1_14(prefix "_count", help, ON(REVISION), what, __VA_ARGS__),                \
        MILLIS_1_14(prefix "_latencies", help ", by milliseconds", ON(REVISION), what, \
                    serving_bounds, .by_status = true, __VA_ARGS__)
#define EVENTS_1_14(prefix, help, on, text)                                                     \
    COUNT_1_14(prefix "_event_count", help, on, DISPATCH, .by_text = (text)),                   \
        MILLIS_1_14(prefix "_event_dispatch_latencies", help ", by milliseconds", on, DISPATCH, \
                    eventing_bounds, .by_status = true, .by_text = (text))
#define SECONDS(set, name, help, on, what, bounds_, ...)                              \
    {                                                                                 \
        name, help, FAMILY_##set, FAMILY_HISTOGRAM, on,                               \
            .measure = MEASURE_##what, .bounds = bounds_, .unit_us = 1e6, __VA_ARGS__ \
    }
#define GAUGE(set, name, what, help, ...)                                                        \
    {                                                                                            \
        name, help, FAMILY_##set, FAMILY_GAUGE, ON(REVISION), .value = SCALE_##what, __VA_ARGS__ \
    }
#define GAUGES(old, today, what, help, ...) \
    GAUGE(1_14, old, what, help, __VA_ARGS__), GAUGE(OTEL, today, what, help)

const struct family families[] = {
    GAUGES("autoscaler_desired_pods", "kn_revision_pods_desired", DESIRED,
           "Pods that the load asks for, before the bounds"),
    GAUGES("autoscaler_requested_pods", "kn_revision_pods_requested", REQUESTED,
           "Replicas of the Deployment"),
    GAUGES("autoscaler_actual_pods", "kn_revision_pods_count", READY, "Ready pods"),
    GAUGES("autoscaler_not_ready_pods", "kn_revision_pods_not_ready_count", NOT_READY,
           "Pods that are pending, unready or terminating"),
    GAUGES("autoscaler_pending_pods", "kn_revision_pods_pending_count", PENDING, "Pending pods"),
    GAUGES("autoscaler_terminating_pods", "kn_revision_pods_terminating_count", TERMINATING,
           "Terminating pods"),
    GAUGES("autoscaler_panic_mode", "kn_revision_panic_mode", PANICKING, "1 in panic, else 0"),
    GAUGES("autoscaler_excess_burst_capacity", "kn_revision_capacity_excess", EXCESS_CAPACITY,
           "What ready pods could take beyond the load and the target burst capacity"),
    GAUGES("autoscaler_stable_request_concurrency", "kn_revision_concurrency_stable",
           STABLE_CONCURRENCY, "Mean open requests over the stable window"),
    GAUGES("autoscaler_panic_request_concurrency", "kn_revision_concurrency_panic",
           PANIC_CONCURRENCY, "Mean open requests over the panic window"),
    GAUGES("autoscaler_target_concurrency_per_pod", "kn_revision_concurrency_target",
           TARGET_CONCURRENCY, "Open requests to aim for at each pod"),
    GAUGES("autoscaler_stable_requests_per_second", "kn_revision_rps_stable_per_second", STABLE_RPS,
           "Requests a second over the stable window"),
    GAUGES("autoscaler_panic_requests_per_second", "kn_revision_rps_panic_per_second", PANIC_RPS,
           "Requests a second over the panic window"),
    GAUGES("autoscaler_target_requests_per_second", "kn_revision_rps_target_per_second", TARGET_RPS,
           "Requests a second to aim for at each pod"),
    GAUGES("activator_request_concurrency", "kn_revision_request_concurrency", CONCURRENCY,
           "Mean open requests over the last second", POD("activator")),
    GAUGES("revision_queue_depth", "kn_serving_queue_depth", OPEN,
           "Requests that wait or are in flight", POD("queue-proxy")),
    GAUGE(OTEL, "kn_revision_request_queued", WAITING, "Requests that wait for a slot"),
    GAUGE(OTEL, "kn_revision_request_active", IN_FLIGHT, "Requests in flight at a pod"),

    REQUESTS_1_14("activator_request", "Requests to the revision", REQUEST, POD("activator")),
    REQUESTS_1_14("revision_request", "Requests to the revision", REQUEST, POD("queue-proxy"),
                  .by_text = "route_tag"),
    REQUESTS_1_14("revision_app_request", "Requests that reached a pod", APP, POD("queue-proxy")),
    SECONDS(OTEL, "http_server_request_duration_seconds", "Requests to the revision", ON(REVISION),
            REQUEST, otel_bounds, .by_status = true, .by_text = "kn_route_tag"),
    SECONDS(OTEL, "kn_serving_invocation_duration_seconds", "Requests that reached a pod",
            ON(REVISION), APP, otel_bounds, .by_status = true),

    EVENTS_1_14("mt_broker_ingress", "Events sent to the Broker", ON(BROKER), "event_type"),
    EVENTS_1_14("mt_broker_filter", "Tries to deliver for the Trigger", ON(TRIGGER), NULL),
    MILLIS_1_14("mt_broker_filter_event_processing_latencies",
                "Milliseconds from an event's arrival to its first try", ON(TRIGGER), PROCESS,
                eventing_bounds),
    EVENTS_1_14("inmemorychannel_dispatcher", "Tries to deliver for the Subscription",
                ON(SUBSCRIPTION), "event_type"),
    COUNT_1_14("pingsource_event_count", "Events that the source sent", ON(PING_SOURCE), DISPATCH,
               .by_text = "event_type"),
    COUNT_1_14("apiserversource_event_count", "Events that the source sent", ON(API_SERVER_SOURCE),
               DISPATCH, .by_text = "event_type"),
    COUNT_1_14("kafkasource_event_count", "Events that the source sent", ON(KAFKA_SOURCE), DISPATCH,
               .by_text = "event_type"),
    SECONDS(OTEL, "kn_eventing_dispatch_duration_seconds", "Events taken in, and tries to send one",
            ON(BROKER) | ON(TRIGGER) | ON(CHANNEL) | ON(SUBSCRIPTION) | SOURCES, DISPATCH,
            otel_bounds, .by_status = true, .by_text = "cloudevents_type"),
    SECONDS(OTEL, "kn_eventing_process_duration_seconds",
            "From an event's arrival to its first try", ON(TRIGGER) | ON(SUBSCRIPTION), PROCESS,
            otel_bounds, .by_text = "cloudevents_type"),

    SECONDS(KNAP, "knap_queue_seconds", "How long requests waited for a slot", ON(REVISION), QUEUE,
            wait_bounds),
    SECONDS(KNAP, "knap_cold_start_seconds", "From a wake-up to the first ready pod", ON(REVISION),
            COLD_START, wait_bounds, .by_text = "kind"),
    {"knap_cold_start_phase_seconds", "The parts of cold starts", FAMILY_KNAP, FAMILY_SUMMARY,
     ON(REVISION), .measure = MEASURE_PHASE, .by_text = "phase", .unit_us = 1e6},
    {"knap_refusals_total", "Errors that the gateway made itself", FAMILY_KNAP, FAMILY_COUNTER,
     ON(GATEWAY), .measure = MEASURE_REFUSAL, .by_status = true, .by_text = "reason"},
};

const size_t family_count = countof(families);
