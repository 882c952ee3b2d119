/* rig.h: a server, a pool and perhaps a proxy between them, on one loop and real sockets. The test
 * plays the owner at both ends. */
#pragma once

#include "base/buf.h"
#include "http/pool.h"
#include "http/server.h"
#include "http/tls.h"
#include "unit.h"

enum link {
    LINK_NONE,
    LINK_H1,
    LINK_H2,
    LINK_TLS_H1,
    LINK_TLS_H2,
    LINK_TLS_ALPN,
};

/* One end of a stream, and all that it has heard. */
struct end {
    struct http_stream *stream; /* NULL once closed */
    struct buf data, trailers, interim;
    bool has_head, ended, failed;
    struct http_failure failure;

    /* A pumped body is a known pattern, which is checked and not kept. */
    bool expects_pattern, blocked;
    uint64_t received, pumped, pump_total;
};

struct rig_options {
    enum link front;
    enum link back; /* from a proxy to the server; LINK_NONE for no proxy */
    struct http_server_options server;
    struct http_pool_options pool;
};

enum {
    RIG_MAX_ENDS = 700
};

struct rig {
    uv_loop_t uv;
    uv_timer_t tick;
    struct http_loop *loop;
    struct tls_identity authority;
    struct tls_context *server_tls, *client_tls;
    union address address; /* where clients connect */
    struct http_server *server, *proxy;
    struct http_pool *pool, *proxy_pool;
    struct end *clients[RIG_MAX_ENDS], *servers[RIG_MAX_ENDS];
    size_t client_count, server_count, accepted_count;
};

#define NO_FIELDS ((struct http_fields){0})
#define FIELD(name, value) ((struct http_field){SLICE(name), SLICE(value)})
#define FIELDS(...)                                           \
    ((struct http_fields){(struct http_field[]){__VA_ARGS__}, \
                          countof(((struct http_field[]){__VA_ARGS__}))})

struct rig *rig_new(struct rig_options options);
/* Fails the test unless the loop then has nothing left. */
void rig_drop(struct rig **pointer);

/* Runs the loop until the condition holds, and fails the test if it never does. */
#define rig_until(rig, condition)                                 \
    for (int64_t deadline_ms_ = rig_deadline_ms(); !(condition);) \
    rig_turn(rig, deadline_ms_, #condition, __LINE__)
int64_t rig_deadline_ms(void);
void rig_turn(struct rig *rig, int64_t deadline_ms, const char *condition, int line);
/* Runs the loop until no socket has anything to do. */
void rig_settle(struct rig *rig);

struct end *rig_request(struct rig *rig, struct http_head head, bool end);
struct end *rig_get(struct rig *rig);
/* A POST of unknown length. */
struct end *rig_post(struct rig *rig);
/* Waits for the next request at the server. */
struct end *rig_accept(struct rig *rig);

void end_respond(struct end *end, int status, const char *body);
void end_start_response(struct end *end);
void end_close(struct end *end);
/* Sends `total` bytes of the pattern as fast as there is room, and then ends. */
void end_pump(struct end *end, uint64_t total);
const struct http_head *end_head(const struct end *end);

void assert_slice(struct slice got, const char *want);

/* A peer that the test scripts byte by byte. */
struct raw {
    int fd;
    struct buf in;
    bool closed, reset;
};

void raw_fini(struct raw *raw);
struct raw raw_dial(const union address *address);
/* Points the rig's pool at a listener of the test's, and returns that. */
struct raw raw_listen(struct rig *rig, enum http_protocol protocol);
struct raw raw_accept(struct rig *rig, const struct raw *listener);
void raw_send(struct rig *rig, struct raw *raw, struct slice data);
/* Reads what is there, and returns whether `text` has come. */
bool raw_has(struct raw *raw, const char *text);
bool raw_closed(struct raw *raw);
