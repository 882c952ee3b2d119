#include "eventing/plane/itinerary.h"

#include "base/alloc.h"
#include "base/text.h"
#include "telemetry/meter.h"

static void stop_init(struct stop *stop, struct plane_destination destination)
{
    if (text_empty(destination.url))
        return;
    scoped(err_fini) struct err ignored = {0}; /* the HTTP client says so at each attempt */
    stop->url = xstrdup(destination.url);
    stop->ca_certs = xstrdup(destination.ca_certs);
    struct http_url *parts = &stop->parts;
    if (!http_url_parse(slice_of(stop->url), parts, &ignored)) {
        *parts = (struct http_url){0};
        stop->shown = xstrdup("a malformed URL");
        return;
    }
    stop->shown = xasprintf("%s://%.*s%.*s", parts->secure ? "https" : "http",
                            SLICE_ARG(parts->authority), SLICE_ARG(parts->target));
    stop->target = xasprintf("%s%.*s", slice_has_prefix(parts->target, SLICE("/")) ? "" : "/",
                             SLICE_ARG(parts->target));
}

struct itinerary *itinerary_new(const char *ns, struct plane_destination target,
                                struct plane_destination reply, const struct plane_policy *policy)
{
    struct itinerary *itinerary = xmalloc(sizeof *itinerary);
    *itinerary = (struct itinerary){
        .refs = 1, .ns = xstrdup(ns), .policy = {.spec = policy->spec, .dialect = policy->dialect}};
    stop_init(&itinerary->stops[STAGE_SUBSCRIBER], target);
    stop_init(&itinerary->stops[STAGE_REPLY], reply);
    stop_init(&itinerary->stops[STAGE_DEAD_LETTER], policy->dead_letter);
    return itinerary;
}

struct itinerary *itinerary_ref(struct itinerary *itinerary)
{
    itinerary->refs++;
    return itinerary;
}

void itinerary_unref(struct itinerary *itinerary)
{
    if (!itinerary || --itinerary->refs)
        return;
    for (size_t i = 0; i < STAGES; i++) {
        struct stop *stop = &itinerary->stops[i];
        free(stop->url);
        free(stop->ca_certs);
        free(stop->shown);
        free(stop->target);
    }
    meter_unref(itinerary->meter);
    free(itinerary->ns);
    free(itinerary);
}

static bool specs_equal(const struct delivery_spec *a, const struct delivery_spec *b)
{
    return a->retry == b->retry && a->backoff_policy == b->backoff_policy &&
           a->backoff_delay_ms == b->backoff_delay_ms && a->timeout_ms == b->timeout_ms &&
           a->retry_after_max_ms == b->retry_after_max_ms && a->structured == b->structured;
}

bool itinerary_equal(const struct itinerary *a, const struct itinerary *b)
{
    for (size_t i = 0; i < STAGES; i++)
        if (!text_eq(a->stops[i].url, b->stops[i].url) ||
            !text_eq(a->stops[i].ca_certs, b->stops[i].ca_certs))
            return false;
    return specs_equal(&a->policy.spec, &b->policy.spec) &&
           a->policy.dialect == b->policy.dialect && a->meter == b->meter &&
           a->max_reply_bytes == b->max_reply_bytes && a->paused == b->paused &&
           a->ordered == b->ordered && a->max_in_flight == b->max_in_flight &&
           a->cap.count == b->cap.count && a->cap.bytes == b->cap.bytes &&
           a->cap.reject == b->cap.reject;
}
