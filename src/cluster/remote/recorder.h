/* recorder.h: sends Events one after the other, without blocking. Nothing reads them back, and they
 * would be a third of the calls that the control loop waits for. Like client-go's, it drops those
 * that fail or find the queue full. */
#pragma once

#include "cluster/remote/link.h"

/* `link` must outlive it. */
struct recorder *recorder_new(uv_loop_t *loop, struct link *link);
/* Takes NULL. */
void recorder_free(struct recorder *recorder);

/* Creates the Event, or counts it again if one of its name exists. Nobody may edit it later. */
void recorder_add(struct recorder *recorder, json_t *event);
