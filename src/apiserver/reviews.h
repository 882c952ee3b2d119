/* reviews.h: the resources that answer a question about users, and are never stored. */
#pragma once

#include "apiserver/request.h"

/* All are of version v1 and in no namespace, and take only POST. */
struct review {
    const char *group, *plural, *kind;
    json_t *(*status)(const struct api_request *request, const json_t *spec, struct err *err);
};

/* Ends with a row without a group. */
extern const struct review reviews[];

void review_handle(struct api_request *request, const struct review *review);
