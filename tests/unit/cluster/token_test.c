#include "cluster/token.h"

#include "unit.h"

#define ISSUED_MS 1700000000000

struct issuer {
    char *dir;
    struct token_key *key;
    struct buf token;
};

static void issuer_fini(struct issuer *issuer)
{
    token_key_free(issuer->key);
    buf_fini(&issuer->token);
    unit_dir_drop(&issuer->dir);
}

static struct issuer issue(const char *account)
{
    scoped(err_fini) struct err err = {0};
    struct issuer issuer = {.dir = unit_dir_new()};
    const struct token_claims claims = {.ns = "ns", .account = account, .lifetime_s = 600};
    issuer.key = token_key_open(issuer.dir, &err);
    assert_true(issuer.key && token_issue(issuer.key, &claims, ISSUED_MS, &issuer.token, &err));
    return issuer;
}

static bool passes(const struct issuer *issuer, struct slice token, const char *audience,
                   int64_t age_s)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *payload =
        token_verify(issuer->key, token, audience, ISSUED_MS + age_s * 1000, &err);
    assert_int_equal(err.code, payload ? ERR_NONE : ERR_UNAUTHORIZED);
    return payload != NULL;
}

static void test_time_and_audience(void **state)
{
    static const struct {
        const char *audience;
        int64_t age_s;
        bool passes;
    } rows[] = {
        {TOKEN_ISSUER, 0, true},
        {TOKEN_ISSUER, 599, true},
        {TOKEN_ISSUER, 600, false},
        {TOKEN_ISSUER, -60, true},
        {TOKEN_ISSUER, -61, false},
        {"vault", 0, false},
        {"", 0, false},
    };
    scoped(issuer_fini) struct issuer issuer = issue("bot");
    for (size_t i = 0; i < countof(rows); i++)
        if (passes(&issuer, buf_slice(&issuer.token), rows[i].audience, rows[i].age_s) !=
            rows[i].passes)
            fail_msg("row %zu", i);
}

static void test_only_the_signed_text_passes(void **state)
{
    scoped(issuer_fini) struct issuer issuer = issue("bot");
    scoped(issuer_fini) struct issuer stranger = issue("bot");
    struct buf *token = &issuer.token;
    assert_false(passes(&issuer, buf_slice(&stranger.token), TOKEN_ISSUER, 0));
    for (size_t len = 0; len < token->len; len++)
        assert_false(passes(&issuer, (struct slice){token->data, len}, TOKEN_ISSUER, 0));
    /* The last character has bits that encode nothing. */
    for (size_t i = 0; i + 1 < token->len; i++) {
        char was = token->data[i];
        token->data[i] = was == 'A' ? 'B' : 'A';
        assert_false(passes(&issuer, buf_slice(token), TOKEN_ISSUER, 0));
        token->data[i] = was;
    }
    assert_true(passes(&issuer, buf_slice(token), TOKEN_ISSUER, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_time_and_audience),
        cmocka_unit_test(test_only_the_signed_text_passes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
