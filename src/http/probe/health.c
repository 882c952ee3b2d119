#include "http/probe/health.h"

#include <arpa/inet.h>

enum {
    FRAME_SIZE = 5, /* a flag for compression, and the length */
    TAG_SERVICE = 1 << 3 | 2,
    TAG_STATUS = 1 << 3 | 0,
    STATUS_SERVING = 1,
};

void health_request(struct buf *out, const char *service)
{
    scoped(buf_fini) struct buf message = {0};
    struct slice name = slice_of(service);
    if (name.len) {
        buf_add_char(&message, TAG_SERVICE);
        size_t rest = name.len;
        for (; rest >= 0x80; rest >>= 7)
            buf_add_char(&message, (char)(rest | 0x80));
        buf_add_char(&message, (char)rest);
        buf_add_slice(&message, name);
    }
    uint32_t size = htonl(message.len);
    buf_add_char(out, 0);
    buf_add(out, &size, sizeof size);
    buf_add_slice(out, buf_slice(&message));
}

bool health_judge(struct slice grpc_status, struct slice body, struct err *err)
{
    static const char *const names[] = {"UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN"};
    uint64_t code = 0;
    if (!slice_to_u64(grpc_status, UINT8_MAX, &code))
        return err_set(err, ERR_MALFORMED, "the answer is not gRPC");
    if (code == 12)
        return err_set(err, ERR_UNSUPPORTED, "the app does not implement grpc.health.v1.Health");
    if (code)
        return err_set(err, ERR_UNAVAILABLE, "the health check gave gRPC status %d", (int)code);
    if (body.len < FRAME_SIZE || body.data[0])
        return err_set(err, ERR_MALFORMED, "the health check's answer is cut short or compressed");

    /* The response has one field, which is left out when it is zero. */
    struct slice message = slice_skip(body, FRAME_SIZE);
    uint8_t status = message.len >= 2 && message.data[0] == TAG_STATUS ? message.data[1] : 0;
    return status == STATUS_SERVING || err_set(err, ERR_UNAVAILABLE, "the service's health is %s",
                                               names[status < countof(names) ? status : 0]);
}
