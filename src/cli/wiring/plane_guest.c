#include "cli/wiring/plane_guest.h"

#include "base/alloc.h"
#include "eventing/plane/host.h"

static enum plane_claim_state claim_state(const struct gateway_claim *claim,
                                          struct plane_refusal *refusal)
{
    enum gateway_claim_state state = gateway_claim_state(claim);
    if (state != GATEWAY_CLAIM_REFUSED)
        return state == GATEWAY_CLAIM_GRANTED ? PLANE_CLAIM_GRANTED : PLANE_CLAIM_WAITING;
    struct gateway_refusal why = gateway_claim_refusal(claim);
    *refusal = (struct plane_refusal){why.status, why.reason, why.message};
    return PLANE_CLAIM_REFUSED;
}

struct plane *wiring_plane_new(uv_loop_t *loop, const char *state_dir, unsigned loops)
{
    const struct plane_host host = {
        .loops = loops,
        .post = gateway_loop_post,
        .claim_new = gateway_claim_new,
        .claim_free = gateway_claim_free,
        .claim_state = claim_state,
        .claim_timeout_s = gateway_claim_timeout_s,
        .claim_send = gateway_claim_send,
        .claim_retry = gateway_claim_retry,
    };
    scoped(free_drop) char *path = xasprintf("%s/events.db", state_dir);
    return plane_new(loop, path, &host);
}

static void *start(void *plane, struct gateway_loop *loop)
{
    return station_start(plane, loop->number, loop, loop->uv, loop->http);
}

static bool offer(void *station, struct http_stream *stream, bool end)
{
    return station_offer(station, stream, end);
}

static void drain(void *station, void (*done)(void *arg), void *arg)
{
    station_drain(station, done, arg);
}

static bool has_requests(void *station)
{
    return station_has_requests(station);
}

static void stop(void *station)
{
    station_stop(station);
}

struct gateway_guest wiring_plane_guest(struct plane *plane)
{
    return (struct gateway_guest){start, offer, drain, stop, plane, has_requests};
}
