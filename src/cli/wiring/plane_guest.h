/* plane_guest.h: Eventing's data plane, as a guest of the gateway. */
#pragma once

#include "gateway/guest.h"

struct plane;

/* Make it before the gateway, which has `loops` workers, and call plane_free after gateway_free. */
struct plane *wiring_plane_new(uv_loop_t *loop, const char *state_dir, unsigned loops);

struct gateway_guest wiring_plane_guest(struct plane *plane);
