/* link.h: connections from one loop to the API server, with its credentials. */
#pragma once

#include "base/buf.h"
#include "cluster/remote.h"
#include "http/stream.h"

struct link *link_new(uv_loop_t *loop, const struct remote_access *access, struct err *err);
/* Takes NULL. Close its streams first. */
void link_free(struct link *link);

struct link_request {
    const char *method; /* NULL for GET */
    const char *path;
    const char *accept; /* NULL for JSON */
    struct slice body;
};

/* NULL if the server's name does not resolve. */
struct http_stream *link_send(struct link *link, const struct link_request *request,
                              struct err *err);

/* After a failure: the next request looks the name up, connects and reads the token anew. */
void link_reset(struct link *link);

struct link_answer {
    json_t *body;           /* of a success; else `err` is set */
    int status;             /* 0 without an answer */
    int64_t retry_after_ms; /* that the server asked for, or 0 */
};

struct link_answer link_read_answer(struct http_stream *stream, const struct http_body *body,
                                    struct err *err);

/* The error that a Status object tells of. */
bool link_fail_status(const json_t *status, struct err *err);

/* Appends the path of a collection, or of the object if `name` is given. */
void link_add_path(struct buf *out, enum kind_id id, const char *ns, const char *name);
