/* brake.h: paces one loop's refusals for overload. For that loop's thread.
 *
 * A client that tries again as soon as it is refused would otherwise take all of the loop's time
 * from the other revisions. So refusals go out at a bounded rate, in order, and none waits long. */
#pragma once

#include <uv.h>

#include "gateway/guest.h"

struct brake;

struct brake *brake_new(uv_loop_t *loop);
/* brake_release must have come after the last brake_refuse. */
void brake_free(struct brake *brake);

/* refusal_send, now or soon. Takes the stream. The reason is kept, and the message is copied. */
void brake_refuse(struct brake *brake, struct http_stream *client,
                  const struct gateway_refusal *refusal);

/* Sends all that wait. */
void brake_release(struct brake *brake);
