#include "unit.h"

#include "base/text.h"
#include "gateway/forward.h"

/* From "Name: value|Name: value". */
static struct http_fields parse_fields(const char *text, struct http_field *items)
{
    size_t count = 0;
    for (struct slice rest = slice_of(text); rest.len; count++) {
        struct slice line = slice_cut(&rest, '|');
        items[count].name = slice_cut(&line, ':');
        items[count].value = slice_trim(line);
    }
    return (struct http_fields){items, count};
}

struct row {
    const char *sent, *name, *want; /* all values of `name`, each followed by '|' */
    const char *peer, *added[ROUTE_STEPS];
    bool secure, untrusted;
};

static char *values_at_app(struct forward *forward, const struct row *row)
{
    struct http_field sent[8], added[ROUTE_STEPS][4];
    struct http_head request = {.authority = SLICE("h.example:8080"),
                                .fields = parse_fields(row->sent, sent)};
    struct route route = {.trusted = !row->untrusted};
    for (size_t i = 0; i < ROUTE_STEPS; i++)
        route.added[i] = parse_fields(row->added[i], added[i]);
    union address peer;
    assert_true(address_from_ip(row->peer ?: "10.0.200.7", 1, &peer));

    struct http_head head = forward_head(forward, &request, &route, &peer, row->secure);
    struct buf values = {0};
    for (size_t i = 0; i < head.fields.count; i++)
        if (slice_eq_nocase(head.fields.items[i].name, slice_of(row->name)))
            buf_printf(&values, "%.*s|", SLICE_ARG(head.fields.items[i].value));
    return buf_take(&values);
}

static void test_fields(void **state)
{
    static const struct row rows[] = {
        {"A: 1|B: 2|a:|A: 3", "A", "1||3|"},
        {"", "Accept-Encoding", ""},
        {"", "X-Forwarded-For", "10.0.200.7|"},
        {"", "X-Forwarded-For", "192.0.2.1|", "::ffff:192.0.2.1"},
        {"x-forwarded-for: a, b|X-Forwarded-For: c", "X-Forwarded-For", "a, b, c, 10.0.200.7|"},
        {"X-Forwarded-For:", "X-Forwarded-For", "10.0.200.7|"},
        {"", "X-Forwarded-Host", "h.example:8080|"},
        {"X-Forwarded-Host: edge", "X-Forwarded-Host", "edge|"},
        {"X-Forwarded-Proto:", "X-Forwarded-Proto", "http|"},
        {"", "X-Forwarded-Proto", "https|", .secure = true},
        {"X-Forwarded-Proto: https", "X-Forwarded-Proto", "https|"},
        {"", "Forwarded", "for=10.0.200.7;host=\"h.example:8080\";proto=http|"},
        {"X-Forwarded-Host: e", "Forwarded", "for=\"[fd00::1]\";host=e;proto=http|", "fd00::1"},
        {"X-Forwarded-For: 192.0.2.1:5, [::2]|X-Forwarded-Host: e|X-Forwarded-Proto: https",
         "Forwarded", "for=\"192.0.2.1:5\";host=e;proto=https, for=\"[::2]\", for=10.0.200.7|"},
        {"X-Forwarded-Host: e\";by=\\", "Forwarded",
         "for=10.0.200.7;host=\"e\\\";by=\\\\\";proto=http|"},
        {"forwarded: for=x", "Forwarded", "for=x|"},
        {"X-Real-IP: 1|X-Forwarded-User: u", "X-Forwarded-User", "u|"},
        {"X-Forwarded-For: a", "X-Forwarded-For", "10.0.200.7|", .untrusted = true},
        {"X-Forwarded-Host: e", "X-Forwarded-Host", "h.example:8080|", .untrusted = true},
        {"X-Forwarded-Proto: https", "X-Forwarded-Proto", "http|", .untrusted = true},
        {"Forwarded: for=x|X-Forwarded-Host: e", "Forwarded",
         "for=10.0.200.7;host=\"h.example:8080\";proto=http|", .untrusted = true},
        {"x-forwarded-user: root", "X-Forwarded-User", "", .untrusted = true},
        {"X_Forwarded_For: a", "X_Forwarded_For", "", .untrusted = true},
        {"X-Real-Ip: a", "X-Real-IP", "", .untrusted = true},
        {"X-Real-IPs: a|X-Request-Id: b", "X-Real-IPs", "a|", .untrusted = true},
        {"K-Proxy-Request: me", "K-Proxy-Request", "activator|"},
        {"knative-serving-revision: r", "Knative-Serving-Revision", ""},
        {"Knative-Serving-Namespace: n", "Knative-Serving-Namespace", ""},
        {"K-Original-Host: h", "K-Original-Host", ""},
        {"Knative-Serving-Default-Route: true", "Knative-Serving-Default-Route", ""},
        {"", "Knative-Serving-Default-Route", "true|",
         .added = {"Knative-Serving-Default-Route: true"}},
        {"Knative-Serving-Tag: mine", "Knative-Serving-Tag", "mine|"},
        {"knative-serving-tag: mine", "Knative-Serving-Tag", "blue|",
         .added = {"Knative-Serving-Tag: blue"}},
        {"A: client", "A", "route|", .added = {"A: mapping", "a: route"}},
        {"", "X-Forwarded-Proto", "https|", .added = {"X-Forwarded-Proto: https"}},
        {"Traceparent: theirs", "traceparent", "theirs|"},
        {"", "traceparent", ""},
    };
    scoped(forward_fini) struct forward forward = {0};
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(free_drop) char *got = values_at_app(&forward, &rows[i]);
        if (!text_eq(got, rows[i].want))
            fail_msg("row %zu, %s after \"%s\": %s", i, rows[i].name, rows[i].sent, got);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_fields),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
