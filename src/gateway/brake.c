#include "gateway/brake.h"

#include "base/alloc.h"
#include "base/delay.h"
#include "base/list.h"
#include "gateway/refusal.h"
#include "http/overload.h"

enum {
    STEP_MS = 10,
    REFUSALS_PER_STEP = 20,
    LONGEST_MS = 1000,
};

struct brake {
    uv_loop_t *loop;
    struct delay *step; /* armed unless the allowance is whole */
    int allowance;
    struct list held; /* empty while there is an allowance */
};

struct held {
    struct list link;
    struct brake *brake;
    struct http_stream *client;
    struct gateway_refusal refusal;
    uint64_t due_ms;
};

static void send_held(void *arg)
{
    struct held *held = arg;
    list_remove(&held->link);
    refusal_deliver(held->client, held->refusal);
    free(held);
}

static void on_client_error(void *arg, const struct http_failure *failure)
{
    (void)failure;
    struct held *held = arg;
    list_remove(&held->link);
    http_stream_close(held->client);
    free((char *)held->refusal.message);
    free(held);
}

static struct http_holding weigh(void *arg)
{
    const struct held *held = arg;
    return (struct http_holding){held->brake, sizeof *held, true};
}

static void on_step(void *arg)
{
    struct brake *brake = arg;
    brake->allowance = REFUSALS_PER_STEP;
    list_foreach(held, &brake->held, struct held, link) {
        if (brake->allowance)
            brake->allowance--;
        else if (held->due_ms > uv_now(brake->loop))
            break;
        send_held(held);
    }
    if (brake->allowance < REFUSALS_PER_STEP)
        delay_start(brake->step, STEP_MS);
}

void brake_refuse(struct brake *brake, struct http_stream *client,
                  const struct gateway_refusal *refusal)
{
    static const struct http_events events = {.on_error = on_client_error};
    static const struct http_holder holder = {weigh, send_held};
    if (!delay_armed(brake->step))
        delay_start(brake->step, STEP_MS);
    if (brake->allowance) {
        brake->allowance--;
        refusal_send(client, refusal->status, refusal->reason, "%s", refusal->message);
        return;
    }

    struct held *held = xmalloc(sizeof *held);
    *held = (struct held){
        .brake = brake,
        .client = client,
        .refusal = {refusal->status, refusal->reason, xstrdup(refusal->message)},
        .due_ms = uv_now(brake->loop) + LONGEST_MS,
    };
    list_push_back(&brake->held, &held->link);
    http_stream_pause(client);
    http_stream_watch(client, &events, held);
    http_stream_set_holder(client, &holder);
}

void brake_release(struct brake *brake)
{
    list_foreach(held, &brake->held, struct held, link)
        send_held(held);
}

struct brake *brake_new(uv_loop_t *loop)
{
    struct brake *brake = xmalloc(sizeof *brake);
    *brake = (struct brake){
        .loop = loop,
        .step = delay_new(loop, on_step, brake),
        .allowance = REFUSALS_PER_STEP,
    };
    list_init(&brake->held);
    return brake;
}

void brake_free(struct brake *brake)
{
    delay_free(brake->step);
    free(brake);
}
