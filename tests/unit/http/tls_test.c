#include "http/rig.h"

/* Asks the rig's server with another client, and returns why that failed, or NULL. */
static const char *ask(struct rig *rig, struct tls_client_options options, const char *name)
{
    scoped(err_fini) struct err err = {0};
    struct tls_context *tls = tls_client_new(&options, &err);
    http_pool_free(rig->pool);
    rig->pool = http_pool_new(
        rig->loop,
        &(struct http_pool_options){.address = rig->address, .tls = tls, .server_name = name});
    struct end *client = rig_get(rig);
    rig_until(rig, client->failed || rig->server_count > rig->accepted_count);
    if (client->failed)
        assert_true(client->failure.error == HTTP_ERROR_TLS && client->failure.unseen);
    else
        assert_true(http_stream_secure(rig_accept(rig)->stream));
    end_close(client);
    http_pool_free(take(rig->pool));
    tls_context_free(tls);
    return client->failure.message;
}

static void test_verification(void **state)
{
    scoped(rig_drop) struct rig *rig = rig_new((struct rig_options){LINK_TLS_H1});
    scoped(err_fini) struct err err = {0};
    scoped(tls_identity_fini) struct tls_identity other = {0};
    assert_true(tls_make_authority("other", 1, &other, &err));
    struct tls_client_options trusting = {.ca = slice_of(rig->authority.cert)};

    assert_null(ask(rig, trusting, NULL));
    assert_null(ask(rig, trusting, "knap.test"));
    assert_null(ask(rig, (struct tls_client_options){.insecure = true}, "other.test"));
    unit_assert_contains(ask(rig, trusting, "other.test"), "hostname mismatch");
    unit_assert_contains(ask(rig, trusting, "127.0.0.2"), "IP address mismatch");
    unit_assert_contains(ask(rig, (struct tls_client_options){.ca = slice_of(other.cert)}, NULL),
                         "issuer");
    unit_assert_contains(ask(rig, (struct tls_client_options){0}, NULL), "issuer");
}

static void test_plain_peer_fails_the_handshake(void **state)
{
    scoped(rig_drop) struct rig *plain = rig_new((struct rig_options){LINK_H1});
    assert_non_null(ask(plain, (struct tls_client_options){.insecure = true}, NULL));

    scoped(rig_drop) struct rig *secure = rig_new((struct rig_options){LINK_TLS_H1});
    scoped(raw_fini) struct raw raw = raw_dial(&secure->address);
    raw_send(secure, &raw, SLICE("GET / HTTP/1.1\r\nHost: h\r\n\r\n"));
    rig_until(secure, raw_closed(&raw));
    unit_assert_contains(raw.in.data, "HTTP/1.1 400 ");
    unit_assert_contains(raw.in.data, "use https");
    assert_int_equal(secure->server_count, 0);
}

static void test_silent_server_times_out(void **state)
{
    scoped(rig_drop) struct rig *rig = rig_new((struct rig_options){LINK_TLS_H1});
    scoped(raw_fini) struct raw listener = raw_listen(rig, HTTP_PROTOCOL_1);
    struct http_pool_options options = {.tls = rig->client_tls, .connect_timeout_ms = 20};
    assert_int_equal(
        getsockname(listener.fd, &options.address.any, &(socklen_t){sizeof options.address}), 0);
    http_pool_free(rig->pool);
    rig->pool = http_pool_new(rig->loop, &options);
    struct end *client = rig_get(rig);
    rig_until(rig, client->failed);
    unit_assert_contains(client->failure.message, "timed out");
    assert_true(client->failure.unseen);
}

static void test_bad_pem_is_named(void **state)
{
    scoped(err_fini) struct err err = {0};
    scoped(tls_identity_fini) struct tls_identity a = {0}, b = {0}, server = {0};
    assert_true(tls_make_authority("a", 1, &a, &err) && tls_make_authority("b", 1, &b, &err));

    assert_null(tls_server_new(SLICE("junk"), slice_of(a.key), &err));
    unit_assert_contains(err.message, "the certificate is not");
    assert_null(tls_server_new(slice_of(a.cert), SLICE(""), &err));
    unit_assert_contains(err.message, "the private key is not");
    assert_null(tls_server_new(slice_of(a.cert), slice_of(b.key), &err));
    unit_assert_contains(err.message, "with this key");
    assert_null(tls_client_new(&(struct tls_client_options){.ca = {a.cert, 100}}, &err));
    unit_assert_contains(err.message, "authority is not");
    assert_false(tls_make_server(&(struct tls_identity){a.cert, b.key}, (const char *[]){"h", NULL},
                                 1, &server, &err));
    unit_assert_contains(err.message, "not that of its certificate");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_verification),
        cmocka_unit_test(test_plain_peer_fails_the_handshake),
        cmocka_unit_test(test_silent_server_times_out),
        cmocka_unit_test(test_bad_pem_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
