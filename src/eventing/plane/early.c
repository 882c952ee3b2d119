#include "eventing/plane/early.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"

enum {
    RETRY_MS = 10,
    START_MS = 30 * 1000,
};

struct early {
    struct lodger lodger;
    struct station *station;
    struct http_stream *stream;
    bool end;
    struct delay *retry;
};

static void early_free(struct early *early)
{
    list_remove(&early->lodger.link);
    early->station->arriving--;
    delay_free(early->retry);
    free(early);
}

static void turn_away(struct http_stream *stream)
{
    struct http_field retry = {SLICE("Retry-After"), SLICE("1")};
    http_stream_respond(stream, 503, NULL, (struct http_fields){&retry, 1}, SLICE(""));
}

static void on_retry(void *arg)
{
    struct early held = *(struct early *)arg;
    early_free(arg);
    http_stream_resume(held.stream);
    if (!station_offer(held.station, held.stream, held.end))
        turn_away(held.stream);
}

static void on_error(void *arg, const struct http_failure *failure)
{
    (void)failure;
    struct early *early = arg;
    http_stream_close(early->stream);
    early_free(early);
}

static void on_stop(struct lodger *lodger)
{
    struct early *early = container_of(lodger, struct early, lodger);
    turn_away(early->stream);
    early_free(early);
}

bool early_hold(struct station *station, struct http_stream *stream, bool end)
{
    static const struct http_events waiting = {.on_error = on_error};
    if (clock_mono_ms() - station->born_ms > START_MS)
        return false;
    struct early *early = xmalloc(sizeof *early);
    *early = (struct early){.lodger.stop = on_stop,
                            .station = station,
                            .stream = stream,
                            .end = end,
                            .retry = delay_new(station->uv, on_retry, early)};
    list_push_back(&station->lodgers, &early->lodger.link);
    station->arriving++;
    http_stream_watch(stream, &waiting, early);
    http_stream_pause(stream);
    delay_start(early->retry, RETRY_MS);
    return true;
}
