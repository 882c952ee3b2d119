/* health.h: the two messages of the gRPC Health Checking Protocol, with their framing. No I/O. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#define HEALTH_PATH "/grpc.health.v1.Health/Check"

/* Appends the body of a request. `service` may be NULL. */
void health_request(struct buf *out, const char *service);

/* Whether an answer with this grpc-status (empty if there was none) and body says SERVING. */
bool health_judge(struct slice grpc_status, struct slice body, struct err *err);
