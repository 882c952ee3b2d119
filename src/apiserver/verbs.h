/* verbs.h: the handlers of requests for resources. The request's kind is set. */
#pragma once

#include "apiserver/request.h"

void verb_get(struct api_request *request);
void verb_list(struct api_request *request);
void verb_watch(struct api_request *request);
void verb_log(struct api_request *request);
void verb_exec(struct api_request *request);
void verb_token(struct api_request *request);

/* POST, PUT, PATCH and DELETE. Answers only once the change is on disk. */
void verb_write(struct api_request *request);

/* The object that the request names, or NULL and ERR_NOT_FOUND. */
json_t *verb_find(const struct api_request *request, struct err *err);

/* A body in JSON, YAML or protobuf, which must be an object. */
json_t *verb_decode(const struct api_request *request, struct slice body, struct err *err);
