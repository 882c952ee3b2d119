#include "http/url.h"

#include "base/text.h"
#include "unit.h"

static void test_parse(void **state)
{
    static const struct {
        const char *text, *want; /* "secure|userinfo|authority|host|port|target", or the error */
    } rows[] = {
        {"http://a.b", "0||a.b|a.b|80|"},
        {"HTTPS://a.b/x?y=1#z", "1||a.b|a.b|443|/x?y=1"},
        {"http://a:81?q=/", "0||a:81|a|81|?q=/"},
        {"http://a:/", "0||a:|a|80|/"},
        {"http://u:p@w@[::1]:8/@", "0|u:p@w|[::1]:8|::1|8|/@"},
        {"http://a#@b", "0||a|a|80|"},
        {"", "the URL starts with"},
        {"ftp://a", "the URL starts with"},
        {"http://", "the URL has no host"},
        {"http://u@/x", "the URL has no host"},
        {"http://:80", "the URL's host"},
        {"http://[a.b]", "the URL's host"},
        {"http://[::1", "the URL's host"},
        {"http://[::1]x", "the URL's host"},
        {"http://a:0", "the URL's port"},
        {"http://a:65536", "the URL's port"},
        {"http://a:b", "the URL's port"},
        {"http://a/b c", "the URL has a space"},
        {"http://a/\r\nX: y", "the URL has a space"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        struct http_url url;
        bool ok = http_url_parse(slice_of(rows[i].text), &url, &err);
        scoped(free_drop) char *got =
            ok ? xasprintf("%d|%.*s|%.*s|%.*s|%u|%.*s", url.secure, SLICE_ARG(url.userinfo),
                           SLICE_ARG(url.authority), SLICE_ARG(url.host), url.port,
                           SLICE_ARG(url.target))
               : xstrdup(err.message);
        if (ok ? !text_eq(got, rows[i].want) : !text_has_prefix(got, rows[i].want))
            fail_msg("%s: %s", rows[i].text, got);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_parse)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
