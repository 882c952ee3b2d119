#include "gateway/refusal.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/encode.h"
#include "base/log.h"
#include "gateway/fields.h"
#include "gateway/policy.h"
#include "telemetry/served.h"

struct gateway_refusal refusal_of_queue(const struct queue *queue, const struct ticket *ticket,
                                        enum queue_answer answer)
{
    const char *name = queue_name(queue);
    if (answer == QUEUE_FULL)
        return (struct gateway_refusal){
            503, "QueueFull",
            xasprintf("%d requests already wait for %s; try again later.", QUEUE_DEPTH, name)};
    if (answer == QUEUE_MISSING)
        return (struct gateway_refusal){
            404, "BackendMissing", xasprintf("The route leads to %s, which does not exist.", name)};

    struct slice cause = slice_trim(slice_of(ticket->message));
    if (cause.len && cause.data[cause.len - 1] == '.')
        cause.len--;
    return (struct gateway_refusal){
        503, ticket->reason,
        xasprintf("%s has no pod for this request: %.*s.", name, SLICE_ARG(cause))};
}

bool refusal_of_key(const struct ingress *ingress, struct http_fields fields,
                    struct gateway_refusal *refusal)
{
    const char *ns = ingress->ns, *name = ingress->name;
    switch (policy_check_key(ingress->policy, fields)) {
    case POLICY_PASS:
        return false;
    case POLICY_KEY_ABSENT:
        *refusal = (struct gateway_refusal){
            401, "ApiKeyRequired",
            xasprintf("%s/%s needs an API key; send it as \"Authorization: Bearer KEY\".", ns,
                      name)};
        break;
    case POLICY_KEY_WRONG:
        *refusal = (struct gateway_refusal){
            401, "ApiKeyInvalid", xasprintf("%s/%s does not accept this API key.", ns, name)};
        break;
    case POLICY_NO_KEYS:
        *refusal = (struct gateway_refusal){
            503, REASON_NO_API_KEYS,
            xasprintf("%s/%s needs an API key, but the Secret with its keys is missing or empty.",
                      ns, name)};
        break;
    }
    return true;
}

void refusal_deliver(struct http_stream *client, struct gateway_refusal refusal)
{
    refusal_send(client, refusal.status, refusal.reason, "%s", refusal.message);
    free((char *)refusal.message);
}

static bool is_grpc(const struct http_head *request)
{
    struct slice type = http_fields_get(request->fields, SLICE("Content-Type"));
    return request->version == HTTP_2 && (slice_eq(type, SLICE("application/grpc")) ||
                                          slice_has_prefix(type, SLICE("application/grpc+")));
}

static const char *grpc_code(int status)
{
    switch (status) {
    case 400:
        return "13"; /* INTERNAL */
    case 401:
        return "16"; /* UNAUTHENTICATED */
    case 404:
        return "12"; /* UNIMPLEMENTED */
    case 504:
        return "4"; /* DEADLINE_EXCEEDED */
    default:
        return "14"; /* UNAVAILABLE */
    }
}

/* What gRPC's specification for HTTP/2 calls Trailers-Only. */
static void send_grpc(struct http_stream *client, int status, const char *reason,
                      const char *sentence)
{
    scoped(buf_fini) struct buf message = {0};
    percent_encode(&message, slice_of(sentence));
    struct http_field fields[] = {
        {SLICE("content-type"), SLICE("application/grpc")},
        {SLICE("grpc-status"), slice_of(grpc_code(status))},
        {SLICE("grpc-message"), buf_slice(&message)},
        {SLICE(FIELD_NAME_REASON), slice_of(reason)},
    };
    struct http_head head = {.status = 200, .fields = {fields, countof(fields)}};
    http_stream_send_head(client, &head, true);
    http_stream_close(client);
}

static void note(int status, const char *reason, const char *sentence)
{
    static struct log_budget budget;
    uint64_t skipped;
    if (!log_budget_take(&budget, clock_mono_ms(), &skipped))
        return;
    if (skipped)
        log_note("gateway", "refused %" PRIu64 " more requests, which are not listed", skipped);
    log_note("gateway", "refused a request with %d %s: %s", status, reason, sentence);
}

void refusal_send(struct http_stream *client, int status, const char *reason, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    scoped(free_drop) char *sentence = xvasprintf(fmt, args);
    va_end(args);
    note(status, reason, sentence);
    served_refusal(status, reason);
    if (is_grpc(http_stream_head(client))) {
        send_grpc(client, status, reason, sentence);
        return;
    }

    scoped(free_drop) char *body = xasprintf("%s\n", sentence);
    struct http_field fields[] = {
        {SLICE(FIELD_NAME_REASON), slice_of(reason)},
        {SLICE("X-Content-Type-Options"), SLICE("nosniff")}, /* it may quote the request */
        {SLICE("WWW-Authenticate"), SLICE("Bearer")},        /* last, since only a 401 has it */
    };
    http_stream_respond(client, status, "text/plain; charset=utf-8",
                        (struct http_fields){fields, countof(fields) - (status != 401)},
                        slice_of(body));
}
