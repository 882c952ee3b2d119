/* OpenSSL reads from a slice and writes to a queue, so it never blocks on output and never holds
 * input that the poller cannot see. The socket stays the connection's business. */
#include "http/tls_session.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <pthread.h>

#include "base/address.h"
#include "base/alloc.h"
#include "http/tls_private.h"

/* What TLS may say on its own, such as answers to key updates, to a peer that does not read. */
enum {
    MAX_UNSENT_REPLIES = 1024 * 1024
};

struct tls_session {
    SSL *ssl;
    struct http_loop *loop;
    struct slice input;
    struct fifo output;
    size_t replies;
    const char *error;
    bool established;
};

static BIO_METHOD *bio_method;

static int bio_read(BIO *bio, char *to, size_t size, size_t *count)
{
    struct tls_session *session = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    *count = MIN(size, session->input.len);
    if (*count == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(to, session->input.data, *count);
    session->input = slice_skip(session->input, *count);
    return 1;
}

static int bio_write(BIO *bio, const char *data, size_t size, size_t *count)
{
    struct tls_session *session = BIO_get_data(bio);
    fifo_add(&session->output, session->loop, (struct slice){data, size});
    *count = size;
    return 1;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static void make_bio_method(void)
{
    bio_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "knap");
    if (!bio_method)
        abort();
    BIO_meth_set_read_ex(bio_method, bio_read);
    BIO_meth_set_write_ex(bio_method, bio_write);
    BIO_meth_set_ctrl(bio_method, bio_control);
}

static struct tls_session *session_new(struct tls_context *context, struct http_loop *loop)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_bio_method);

    struct tls_session *session = xcalloc(1, sizeof *session);
    session->loop = loop;
    session->ssl = tls_context_new_ssl(context);
    BIO *bio = BIO_new(bio_method);
    if (!bio)
        abort(); /* out of memory */
    BIO_set_data(bio, session);
    SSL_set_bio(session->ssl, bio, bio);
    return session;
}

struct tls_session *tls_session_accept(struct tls_context *context, struct http_loop *loop)
{
    struct tls_session *session = session_new(context, loop);
    SSL_set_accept_state(session->ssl);
    return session;
}

static bool expect_name(SSL *ssl, const char *name)
{
    union address address;
    if (address_from_ip(name, 0, &address))
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name);
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set_tlsext_host_name(ssl, name) && SSL_set1_host(ssl, name);
}

struct tls_session *tls_session_connect(struct tls_context *context, struct http_loop *loop,
                                        const char *server_name, struct slice alpn)
{
    struct tls_session *session = session_new(context, loop);
    SSL_set_connect_state(session->ssl);
    if (!expect_name(session->ssl, server_name) ||
        SSL_set_alpn_protos(session->ssl, (const uint8_t *)alpn.data, (unsigned)alpn.len) != 0)
        session->error = tls_take_error();
    return session;
}

void tls_session_free(struct tls_session *session)
{
    if (!session)
        return;
    SSL_free(session->ssl);
    fifo_clear(&session->output, session->loop);
    free(session);
}

static enum tls_status fail(struct tls_session *session)
{
    long verdict = SSL_get_verify_result(session->ssl);
    bool plain_http = !session->established && SSL_is_server(session->ssl) &&
                      ERR_GET_REASON(ERR_peek_error()) == SSL_R_HTTP_REQUEST;
    session->error = tls_take_error();
    if (verdict != X509_V_OK && SSL_get_verify_mode(session->ssl) != SSL_VERIFY_NONE)
        session->error = X509_verify_cert_error_string(verdict);
    return plain_http ? TLS_PLAIN_HTTP : TLS_FAILED;
}

enum tls_status tls_session_read(struct tls_session *session, struct slice records,
                                 struct slice *plain)
{
    char *buffer = session->loop->plain_buffer;
    *plain = (struct slice){buffer, 0};
    if (session->error)
        return TLS_FAILED;

    size_t unsent = fifo_len(&session->output), count;
    session->input = records;
    ERR_clear_error();
    session->established = session->established || SSL_do_handshake(session->ssl) == 1;
    while (session->established &&
           SSL_read_ex(session->ssl, buffer + plain->len, LOOP_PLAIN_BYTES - plain->len, &count))
        plain->len += count;
    session->input = SLICE("");

    int code = SSL_get_error(session->ssl, 0);
    if (code != SSL_ERROR_WANT_READ)
        return code == SSL_ERROR_ZERO_RETURN ? TLS_ENDED : fail(session);
    session->replies = (unsent ? session->replies : 0) + fifo_len(&session->output) - unsent;
    if (session->replies <= MAX_UNSENT_REPLIES)
        return TLS_OK;
    session->error = "the peer does not read what it asks TLS for";
    return TLS_FAILED;
}

bool tls_session_write(struct tls_session *session, struct slice plain)
{
    if (plain.len == 0)
        return true;
    size_t count;
    /* With room for the records' overhead, so that the queue grows once. */
    fifo_reserve(&session->output, session->loop, plain.len + plain.len / 256 + 64);
    ERR_clear_error();
    if (SSL_write_ex(session->ssl, plain.data, plain.len, &count))
        return true;
    fail(session);
    return false;
}

void tls_session_shutdown(struct tls_session *session)
{
    if (!(SSL_get_shutdown(session->ssl) & SSL_SENT_SHUTDOWN) && SSL_shutdown(session->ssl) < 0)
        ERR_clear_error();
}

struct fifo *tls_session_output(struct tls_session *session)
{
    return &session->output;
}

bool tls_session_established(const struct tls_session *session)
{
    return session->established;
}

bool tls_session_chose_h2(const struct tls_session *session)
{
    const uint8_t *name;
    unsigned len;
    SSL_get0_alpn_selected(session->ssl, &name, &len);
    return slice_eq((struct slice){(const char *)name, len}, SLICE("h2"));
}

const char *tls_session_error(const struct tls_session *session)
{
    return session->error;
}
