/* subresources.h: what lies below an object's path. One table serves routing and discovery. */
#pragma once

#include "apiserver/request.h"

struct subresource {
    const char *name;
    enum kind_id parent; /* KIND_COUNT: every kind that has a status */
    bool connects;       /* it opens a stream into a pod, which even a GET needs `create` for */
    const char *const *verbs;
    void (*handle)(struct api_request *request); /* NULL: as for the object itself */
    const char *kind, *group;                    /* of its bodies, if not the parent's; all v1 */
};

/* Ends with a row without a name. */
extern const struct subresource subresources[];

bool subresource_is_of(const struct subresource *subresource, const struct kind *kind);
/* NULL if the kind has none of that name. */
const struct subresource *subresource_find(const struct kind *kind, const char *name);
