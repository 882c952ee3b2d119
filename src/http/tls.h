/* tls.h: TLS 1.2 and 1.3 contexts for servers and pools, and a private certificate authority.
 * Keys and certificates are PEM. Loops on any thread may share a context. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

struct tls_certificate;
struct tls_context;

/* `chain` is the server's certificate, then any intermediates. */
struct tls_context *tls_server_new(struct slice chain, struct slice key, struct err *err);

/* A server that asks `pick` for a certificate (certificate.h) in each handshake. `name` is the
 * client's SNI in lower case, or empty. The result is borrowed for the call; NULL refuses the
 * handshake. `pick` runs on the loop that accepted the connection, so make one context for each
 * loop. They cost next to nothing, and a session that began on one resumes on any other. */
struct tls_context *
tls_server_by_name(struct tls_certificate *(*pick)(void *arg, struct slice name), void *arg);

struct tls_client_options {
    struct slice ca;         /* the authorities to trust; empty for the system's */
    bool system_too;         /* trusts the system's besides `ca` */
    struct slice chain, key; /* a client certificate; may be empty */
    bool insecure;           /* accepts any certificate */
};

struct tls_context *tls_client_new(const struct tls_client_options *options, struct err *err);

enum {
    TLS_SHARED_KEY_BYTES = 32
};

/* For servers and pools alike, whose two ends prove to each other that they have the same key
 * (RFC 8446, section 2.2, with forward secrecy). Every handshake fails until the key is set. It can
 * be replaced on any thread, which leaves open connections as they are. */
struct tls_context *tls_shared_key_new(struct err *err);
void tls_shared_key_set(struct tls_context *context, const uint8_t key[TLS_SHARED_KEY_BYTES]);

/* Takes NULL. */
void tls_context_free(struct tls_context *context);

/* A certificate and its ECDSA P-256 key, as C strings. */
struct tls_identity {
    char *cert, *key;
};

/* Makes a self-signed authority. Certificates are valid from an hour ago, for `days`. */
bool tls_make_authority(const char *common_name, int days, struct tls_identity *authority,
                        struct err *err);

/* Makes a server certificate for `names`: DNS names and IP addresses, NULL-terminated. It does not
 * outlive the authority, and is followed by the authority's chain unless that is a root. */
bool tls_make_server(const struct tls_identity *authority, const char *const *names, int days,
                     struct tls_identity *server, struct err *err);

/* The same, as if the wall clock said `now_ms`. */
bool tls_make_authority_at(const char *common_name, int64_t now_ms, int days,
                           struct tls_identity *authority, struct err *err);
bool tls_make_server_at(const struct tls_identity *authority, const char *const *names,
                        int64_t now_ms, int days, struct tls_identity *server, struct err *err);

/* Whether it can sign certificates at that time. */
bool tls_check_authority(const struct tls_identity *authority, int64_t now_ms, struct err *err);

/* A new P-256 key, which the caller frees. */
char *tls_make_key(struct err *err);
/* Appends a certificate request in DER (RFC 2986). The key is one of tls_make_key's. */
bool tls_make_request(const char *key_pem, const char *const *names, struct buf *out,
                      struct err *err);

void tls_identity_fini(struct tls_identity *identity);
