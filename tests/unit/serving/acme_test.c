/* What a sound server does is tested against pebble, end to end. This one is scripted, to
 * misbehave. */
#include "serving/certs/acme.h"

#include "http/rig.h"

/* In each body and field, '@' stands for the server's origin and a single quote for a double one.
 */
struct reply {
    const char *path;
    int status;
    const char *body, *retry_after;
};

#define DIRECTORY "{'newNonce': '@/nonce', 'newAccount': '@/account', 'newOrder': '@/new'}"
#define AUTHORIZATION(host, token)                                    \
    "{'status': 'pending', 'identifier': {'value': '" host "'}, "     \
    "'challenges': [{'type': 'http-01', 'status': 'pending', 'url': " \
    "'@/challenge', 'token': '" token "'}]}"
#define PROBLEM(type) "{'type': 'urn:ietf:params:acme:error:" type "', 'detail': 'No'}"

static const struct reply sound[] = {
    {"/dir", 200, DIRECTORY},
    {"/nonce", 200, ""},
    {"/account", 201, "{}"},
    {"/new", 201, "{'status': 'pending', 'authorizations': ['@/authorization']}"},
    {"/authorization", 200, AUTHORIZATION("a.test", "token")},
    {"/challenge", 200, "{}"},
    {"/location", 200, "{'status': 'ready', 'finalize': '@/finalize'}"},
    {"/finalize", 200, "{'status': 'valid', 'certificate': '@/certificate'}"},
    {"/certificate", 200, "PEM"},
};

static char *expand(const struct rig *rig, const char *text)
{
    struct buf out = {0};
    for (; *text; text++)
        if (*text == '@')
            buf_printf(&out, "https://%s", address_format(&rig->address).text);
        else
            buf_add_char(&out, *text == '\'' ? '"' : *text);
    return buf_take(&out);
}

static void serve(struct rig *rig, const struct reply *odd)
{
    struct end *server = rig_accept(rig);
    rig_until(rig, server->ended);
    struct slice path = end_head(server)->target;
    const struct reply *reply = slice_eq(path, slice_of(odd->path)) ? odd : NULL;
    for (size_t i = 0; !reply && i < countof(sound); i++)
        if (slice_eq(path, slice_of(sound[i].path)))
            reply = &sound[i];
    if (!reply) {
        fail_msg("a request for %.*s", SLICE_ARG(path));
        return;
    }
    scoped(free_drop) char *body = expand(rig, reply->body), *location = expand(rig, "@/location");
    http_stream_respond(take(server->stream), reply->status, NULL,
                        FIELDS(FIELD("Replay-Nonce", "n"), {SLICE("Location"), slice_of(location)},
                               {SLICE("Retry-After"), slice_of(reply->retry_after)}),
                        slice_of(body));
}

static void on_changed(void *arg)
{
    *(bool *)arg = true;
}

static void test_replies(void **state)
{
    static const struct {
        struct reply odd;
        const char *want;
        int64_t retry_after_ms;
    } rows[] = {
        {{""}, "PEM"},
        {{"/dir", 200, "<html>"}, "not that of an ACME directory"},
        {{"/dir", 404, ""}, "answers with status 404"},
        {{"/account", 400, PROBLEM("badNonce")}, "says: No (badNonce)"},
        {{"/new", 429, PROBLEM("rateLimited"), "7200"}, "No (rateLimited)", 7200000},
        {{"/new", 503, "", "Fri, 31 Dec 2999 23:59:59 GMT"}, "status 503", 604800000},
        {{"/new", 201, "{'authorizations': ['@/a', '@/b']}"}, "malformed order"},
        {{"/new", 201, "{'authorizations': [1]}"}, "not https"},
        {{"/new", 201, "[]"}, "without a reason"},
        {{"/authorization", 200, AUTHORIZATION("a.test", "../x")}, "no usable HTTP-01"},
        {{"/authorization", 200, AUTHORIZATION("b.test", "token")}, "no usable HTTP-01"},
        {{"/location", 200, "{'status': 'valid'}"}, "without a reason"},
        {{"/finalize", 200, "{'status': 'invalid', 'error': " PROBLEM("caa") "}"}, "it: No (caa)"},
    };
    scoped(rig_drop) struct rig *rig = rig_new((struct rig_options){LINK_TLS_ALPN});
    scoped(err_fini) struct err err = {0};
    scoped(free_drop) char *key = tls_make_key(&err);
    json_auto_t *names = unit_yaml("[a.test]");
    struct acme *acme = acme_new(&rig->uv);
    for (size_t i = 0; i < countof(rows); i++) {
        struct acme_account account = {.directory_url = expand(rig, "@/dir")};
        buf_add_text(&account.ca, rig->authority.cert);
        buf_add_text(&account.key, key);
        bool changed = false;
        struct acme_order *order = acme_order_new(acme, &account, names, on_changed, &changed);
        const struct acme_progress *progress = acme_order_progress(order);
        while (progress->state != ACME_ISSUED && progress->state != ACME_FAILED) {
            rig_until(rig, changed || rig->server_count > rig->accepted_count);
            if (changed)
                acme_order_proceed(order);
            else
                serve(rig, &rows[i].odd);
            changed = false;
        }
        unit_assert_contains(progress->error ?: progress->issued.cert, rows[i].want);
        assert_int_equal(progress->retry_after_ms, rows[i].retry_after_ms);
        acme_order_free(order);
    }
    acme_free(acme);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_replies)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
