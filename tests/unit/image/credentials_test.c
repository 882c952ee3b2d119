#include "image/credentials.h"

#include "base/encode.h"
#include "base/text.h"
#include "image/fetch.h"
#include "unit.h"

static json_t *secret_of(const char *name, const char *key, const char *text)
{
    scoped(buf_fini) struct buf encoded = {0};
    base64_encode(&encoded, text, strlen(text));
    return json_pack("{s:s, s:s, s:{s:s}, s:{s:s}}", "apiVersion", "v1", "kind", "Secret",
                     "metadata", "name", name, "data", key, encoded.data);
}

/* Takes `secrets`. */
static json_t *logins_for(json_t *secrets, const char *image)
{
    scoped(err_fini) struct err err = {0};
    struct image_ref ref;
    assert_true(image_ref_parse(image, &ref, &err));
    json_t *logins = credentials_for(secrets, &ref);
    json_decref(secrets);
    return logins;
}

static void test_which_keys_match(void **state)
{
    static const struct {
        const char *key, *image;
        bool match;
    } rows[] = {
        {"r.example", "r.example/a", true},
        {"https://r.example/v2/", "r.example/a", true},
        {"https://index.docker.io/v1/", "nginx", true},
        {"docker.io", "user/app", true},
        {"docker.io", "r.example/a", false},
        {"r.example", "r.example:5000/a", false},
        {"r.example:5000", "r.example:5000/a", true},
        {"r.example", "r.example.other.example/a", false},
        {"*.example", "r.example/a", true},
        {"*.example", "a.r.example/a", false},
        {"*.example", "r.example:5000/a", false},
        {"r.example/team", "r.example/team/a", true},
        {"r.example/team", "r.example/team2/a", false},
        {"", "r.example/a", false},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(free_drop) char *config =
            xasprintf("{\"auths\": {\"%s\": {\"auth\": \"dTpw\"}}}", rows[i].key);
        json_auto_t *logins = logins_for(
            json_pack("[o]", secret_of("s", ".dockerconfigjson", config)), rows[i].image);
        if (json_array_size(logins) != rows[i].match)
            fail_msg("%s for %s", rows[i].key, rows[i].image);
    }
}

static void test_order_and_forms(void **state)
{
    json_auto_t *logins = logins_for(
        json_pack("[ooooo]", secret_of("broken", ".dockerconfigjson", "{hunter2"),
                  secret_of("other", "password", "x"),
                  secret_of("old", ".dockercfg",
                            "{\"r.example\": {\"username\": \"u\", \"password\": \"p\"}}"),
                  secret_of("token", ".dockerconfigjson",
                            "{\"auths\": {\"*.example\": {\"identitytoken\": \"t\"}}}"),
                  secret_of("team", ".dockerconfigjson",
                            "{\"auths\": {\"r.example/team\": {\"auth\": \"YTpi\"}}}")),
        "r.example/team/app");
    obj_each(login, logins)
        json_object_del(login, "fit");
    unit_assert_json(logins, "[{secret: team, basic: YTpi}, {secret: old, basic: dTpw},"
                             " {secret: token, identitytoken: t},"
                             " {secret: broken, fault: 'is not a Docker config with \"auths\"'}]");
}

static void test_challenges(void **state)
{
    static const struct {
        const char *header, *want;
    } rows[] = {
        {"Bearer realm=\"https://a/t\",service=\"s\",scope=\"repository:a:pull,push\"",
         "{scheme: bearer, realm: 'https://a/t', service: s, scope: 'repository:a:pull,push'}"},
        {"BASIC Realm = \"a \\\"b\\\"\"", "{scheme: basic, realm: 'a \"b\"'}"},
        {"Basic realm=x, Bearer realm=z, scheme=basic", "{scheme: bearer, realm: z}"},
        {"Negotiate abc==, Basic", "{scheme: basic}"},
        {"Bearer realm=\"open\\", "{scheme: bearer, realm: 'open\\'}"},
        {"Negotiate", NULL},
        {"=,=\"", NULL},
        {"", NULL},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *got = credentials_parse_challenge(rows[i].header);
        if (rows[i].want)
            unit_assert_json(got, rows[i].want);
        else
            assert_null(got);
    }
}

static void test_who_may_speak_plain_http(void **state)
{
    static const struct {
        const char *registry, *listed, *host;
        bool allowed;
    } rows[] = {
        {"127.0.0.1:5000", NULL, "127.0.0.1:5000", true},
        {"localhost", NULL, "[::1]:80", true},
        {"r.localhost:5000", NULL, "127.8.0.1:1", true},
        {"localhost:5000", NULL, "cdn.example:80", false},
        {"r.example", NULL, "r.example:80", false},
        {"r.example", NULL, "127.0.0.1:80", false},
        {"127.0.0.1.example", NULL, "127.0.0.1.example", false},
        {"r.example:5000", "a, r.example:5000", "r.example:5000", true},
        {"r.example:5000", "r.example", "r.example:5000", true},
        {"r.example:5000", "r.example:5001", "r.example:5000", false},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        struct fetch_policy policy = {rows[i].registry, rows[i].listed};
        if (fetch_allows_plain(&policy, rows[i].host) != rows[i].allowed)
            fail_msg("%s, for the registry %s", rows[i].host, rows[i].registry);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_which_keys_match),
        cmocka_unit_test(test_order_and_forms),
        cmocka_unit_test(test_challenges),
        cmocka_unit_test(test_who_may_speak_plain_http),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
