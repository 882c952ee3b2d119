/* review.h: the answers to the API server's reviews, by the rules of api/admit.h. No I/O. */
#pragma once

#include "api/config.h"
#include "base/slice.h"

struct reviewer {
    const struct config *config;

    /* Optional: applies SinkBindings to an object, in place. */
    void (*bind)(void *arg, json_t *object);
    void *bind_arg;
};

/* `path` is one of the WEBHOOK_PATH_ names, and `review` an AdmissionReview or a ConversionReview.
 * A refusal is an answer too. NULL means a wrong path or no review. */
json_t *review_answer(const struct reviewer *reviewer, struct slice path, const json_t *review,
                      struct err *err);
