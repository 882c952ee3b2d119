/* models.h: what a host that routes by model answers by itself, from the routes alone. Its models
 * are those that the Services of its namespace claim. */
#pragma once

#include "gateway/routes.h"
#include "http/stream.h"

/* If the request is for /v1/models or /v1/models/NAME: answers with what the request's key opens,
 * closes the stream and returns true. */
bool models_answer(const struct routes *routes, const char *ns, struct http_stream *client);

/* Answers 404 and closes the stream. `name` may be any bytes. */
void models_refuse_unknown(struct http_stream *client, struct slice name);
