/* tls_session.h: the TLS of one connection, from bytes to bytes. No I/O. Private to this folder. */
#pragma once

#include "http/block.h"
#include "http/tls.h"

#define ALPN_H1 "\x08http/1.1"
#define ALPN_H2 "\x02h2"

struct tls_session;

enum tls_status {
    TLS_OK,
    TLS_ENDED, /* by close_notify */
    TLS_FAILED,
    TLS_PLAIN_HTTP, /* came in place of a handshake */
};

struct tls_session *tls_session_accept(struct tls_context *context, struct http_loop *loop);
struct tls_session *tls_session_connect(struct tls_context *context, struct http_loop *loop,
                                        const char *server_name, struct slice alpn);
/* Takes NULL. */
void tls_session_free(struct tls_session *session);

/* Takes all of `records`, at most LOOP_READ_BYTES, and advances the handshake. Whatever the status,
 * *plain is what they held, in the loop's buffer. */
enum tls_status tls_session_read(struct tls_session *session, struct slice records,
                                 struct slice *plain);
bool tls_session_write(struct tls_session *session, struct slice plain);
/* Adds close_notify, once. */
void tls_session_shutdown(struct tls_session *session);

/* The records that wait to be sent. */
struct fifo *tls_session_output(struct tls_session *session);

bool tls_session_established(const struct tls_session *session);
bool tls_session_chose_h2(const struct tls_session *session);
/* Static. */
const char *tls_session_error(const struct tls_session *session);
