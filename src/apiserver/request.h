/* request.h: one authenticated API request, from its head to its answer. For the control loop.
 *
 * A handler ends its request exactly once, now or later: by answering it, or by api_close. If the
 * client leaves or the server stops first, the request is closed for it, which `on_close` tells. */
#pragma once

#include "api/kind.h"
#include "apiserver/rules.h"
#include "base/json.h"
#include "base/list.h"
#include "http/stream.h"

struct apiserver_options;
struct cluster;
struct credentials;

struct api_request {
    const struct apiserver_options *options; /* apiserver.h: the cluster, the images, the logs */
    struct http_stream *stream;
    const struct http_head *head;
    const struct credentials *credentials;
    json_t *identity; /* the UserInfo of whom it acts as */
    const char *user; /* the name in it */
    bool by_admin;    /* it came with the administrator's token */
    bool by_pass;     /* it came with the token of a link to the console */
    char *path;       /* decoded, without the query */
    json_t *query;    /* name → its values */
    json_t *warnings; /* strings, sent as Warning fields */
    char *manager;    /* of a write: who comes to own its fields */

    /* What a resource's path names. Each may be NULL. */
    const struct kind *kind;
    char *ns, *name, *subresource;

    /* The handler's own. `on_close` runs once, however the request ends: cancel and free there. */
    void (*on_close)(void *state);
    void *state;

    /* Private. */
    struct list link;
    json_t *grants; /* what api_authorize has allowed, while that can still be taken back */
    void (*on_body)(struct api_request *request, struct slice body);
    void (*on_room)(void *state);
};

/* Takes `stream`, and joins the list `open`. A malformed target leaves `path` NULL. */
struct api_request *api_request_new(const struct apiserver_options *options,
                                    struct http_stream *stream, struct list *open);
bool api_check_target(const struct api_request *request, struct err *err);

/* Ends the request without a word more. A response that has not ended is cut. A handler that sets
 * its own callbacks on the stream calls this from on_error. */
void api_close(struct api_request *request);

bool api_method_is(const struct api_request *request, const char *method);

/* Empty if there is none. */
struct slice api_bearer_token(const struct api_request *request);

/* Whether the user may do this. If not, the second answers the request. */
bool api_check(const struct api_request *request, const struct access *access, struct err *err);
bool api_authorize(struct api_request *request, const struct access *access);

/* Whether the user may still do all that is in `grants`. */
bool api_recheck(const struct api_request *request, struct err *err);

/* A query parameter, or NULL. */
const char *api_query(const struct api_request *request, const char *name);
/* A new array of all its values. */
json_t *api_query_all(const struct api_request *request, const char *name);
/* Whether it is given, and is neither "false" nor "0". */
bool api_query_on(const struct api_request *request, const char *name);
/* Leaves *value alone if it is absent or empty. Refuses a negative number. */
bool api_query_count(const struct api_request *request, const char *name, int64_t *value,
                     struct err *err);

/* Gathers a body of bounded size. `on_body` is not called if that fails. */
void api_read_body(struct api_request *request,
                   void (*on_body)(struct api_request *request, struct slice body));

/* Each of these answers, which ends the request. */
void api_respond(struct api_request *request, int status, const char *content_type,
                 struct slice body);
void api_respond_json(struct api_request *request, int status, const json_t *body);
/* Once every write so far is on disk. Uses `state` and `on_close`. */
void api_respond_synced(struct api_request *request, int status, json_t *body);
/* A Status: the one that suits the error's code, or one given in full. */
void api_fail(struct api_request *request, const struct err *err);
void api_refuse(struct api_request *request, int status, const char *reason, const char *fmt, ...)
    printf_like(4, 5);

/* Starts a 200 whose body follows through http_stream_send. `on_room` is given `state`. */
void api_start_stream(struct api_request *request, const char *content_type,
                      void (*on_room)(void *state));
/* Ends that body, and the request. */
void api_end_stream(struct api_request *request);
