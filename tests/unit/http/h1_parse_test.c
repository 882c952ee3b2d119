#include "http/head.h"
#include "http/transcript.h"
#include "unit.h"

#define GET "GET / HTTP/1.1\r\nHost: h\r\n"
#define POST "POST / HTTP/1.1\r\nHost: h\r\n"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\n"

struct row {
    struct slice input;
    const char *want; /* the whole transcript; or, from '!' on, a part of it */
};

#define ROW(input, want)        \
    {                           \
        SLICE_INIT(input), want \
    }

static void check(enum transcript_of kind, struct slice input, size_t step, const char *want)
{
    scoped(free_drop) char *got = transcript(kind, input, step);
    if (want[0] == '!' ? !strstr(got, want) : strcmp(got, want) != 0)
        fail_msg("%.200s\nin steps of %zu gave: %.200s\nwant: %s", input.data, step, got, want);
}

static void check_rows(enum transcript_of kind, const struct row *rows, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (size_t step = 1; step <= rows[i].input.len; step++)
            check(kind, rows[i].input, step, rows[i].want);
}

static void test_requests(void **state)
{
    static const struct row rows[] = {
        ROW(GET "\r\n", "GET h / 1.1;"),
        ROW(GET "A: \t b\tc \t\r\nE:\r\nU:caf\xc3\xa9\r\n\r\n",
            "GET h / 1.1 [A=b\tc] [E=] [U=caf\xc3\xa9];"),
        ROW("M-SEARCH /a?b={c}|%zz HTTP/1.1\r\nhOST: [::1]:80\r\n\r\n",
            "M-SEARCH [::1]:80 /a?b={c}|%zz 1.1;"),
        ROW("OPTIONS * HTTP/1.1\r\nHost: h\r\n\r\n", "OPTIONS h * 1.1;"),
        ROW("GET http://a:1/p?q HTTP/1.1\r\nHost: h\r\n\r\n", "GET a:1 /p?q 1.1;"),
        ROW("GET HTTPS://a HTTP/1.1\r\nHost: h\r\n\r\n", "GET a / 1.1;"),
        ROW("GET / HTTP/1.0\r\n\r\n", "GET  / 1.0 close;"),
        ROW("GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n", "GET  / 1.0;"),
        ROW("GET / HTTP/1.2\r\nHost: h\r\n\r\n", "GET h / 1.1;"),
        ROW(GET
            "A: 1\r\nConnection: a, close\r\nKeep-Alive: 1\r\nProxy-Connection: x\r\nB: 2\r\n\r\n",
            "GET h / 1.1 [B=2] close;"),
        ROW(POST "Connection: content-length, host\r\nContent-Length: 1\r\n\r\nx",
            "POST h / 1.1 len=1 {x};"),
        ROW(GET "TE: gzip, trailers\r\nConnection: TE\r\nTE: gzip\r\n\r\n",
            "GET h / 1.1 [TE=trailers];"),
        ROW(GET "Connection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n\r\n",
            "GET h / 1.1 upgrade=websocket;"),
        ROW(GET "Upgrade: websocket\r\n\r\n", "GET h / 1.1;"),
        ROW(GET "Connection: Upgrade\r\nUpgrade: x, h2c\r\nHTTP2-Settings: AA\r\n\r\n",
            "GET h / 1.1;"),
        ROW(POST "Connection: Upgrade\r\nUpgrade: x\r\nContent-Length: 1\r\n\r\nx",
            "POST h / 1.1 len=1 {x};"),
        ROW(POST "Content-Length: 0\r\n\r\n", "POST h / 1.1 len=0;"),
        ROW(POST "Content-Length: 002\r\n\r\nhi" GET "\r\n",
            "POST h / 1.1 len=2 {hi};GET h / 1.1;"),
        ROW(POST "Content-Length: 9223372036854775807\r\n\r\nx",
            "POST h / 1.1 len=9223372036854775807 {x..."),
        ROW(CHUNKED "1\r\na\r\n0A ;x=\"y\"\r\n0123456789\r\n0\r\n\r\n",
            "POST h / 1.1 {a0123456789};"),
        ROW(CHUNKED "0\r\nSum: 1\r\nContent-Length: 5\r\n\r\n", "POST h / 1.1 {} [Sum=1];"),
        ROW(GET "A: b\r\n\r", "..."),
    };
    check_rows(OF_REQUESTS, rows, countof(rows));
}

static void test_malformed_requests(void **state)
{
    static const struct row rows[] = {
        ROW("GET / HTTP/1.1\nHost: h\n\n", "!400 a line must end"),
        ROW(GET "A: b\nC: d\r\n\r\n", "!400 a line must end"),
        ROW(GET "A: b\rC: d\r\n\r\n", "!400 a line must end"),
        ROW(GET "\n", "!400 a line must end"),
        ROW(GET "\r\r\n", "!400 a line must end"),
        ROW(GET "A: b\r\n c\r\n\r\n", "!400 a field line must not start"),
        ROW("GET / HTTP/1.1\r\n\tHost: h\r\n\r\n", "!400 a field line must not start"),
        ROW(GET "A : b\r\n\r\n", "!400 a field name"),
        ROW(GET "A\r\n\r\n", "!400 a field name"),
        ROW(GET "A\xe9: b\r\n\r\n", "!400 a field name"),
        ROW(GET ": b\r\n\r\n", "!400 a field has no valid name"),
        ROW(GET "A: 01234567\0\r\n\r\n", "!400 a field value"),
        ROW(GET "A: 0123\x7f"
                "56789\r\n\r\n",
            "!400 a field value"),
        ROW("GET / HTTP/1.1\r\n\r\n", "!400 HTTP/1.1 needs a Host"),
        ROW(GET "Host: h\r\n\r\n", "!400 there is more than one Host"),
        ROW("GET / HTTP/1.1\r\nHost:\r\n\r\n", "!400 Host must"),
        ROW("GET / HTTP/1.1\r\nHost: a b\r\n\r\n", "!400 Host must"),
        ROW("GET / HTTP/1.1\r\nHost: u@h\r\n\r\n", "!400 Host must"),
        ROW("GET / HTTP/1.1\r\nHost: h:x\r\n\r\n", "!400 Host must"),
        ROW("GET / HTTP/1.1\r\nHost: [::1\r\n\r\n", "!400 Host must"),
        ROW("GET  / HTTP/1.1\r\n", "!400 the first line"),
        ROW(" / HTTP/1.1\r\n", "!400 the first line"),
        ROW("GET /a b HTTP/1.1\r\n", "!400 the first line"),
        ROW("GET /#a HTTP/1.1\r\n", "!400 the first line"),
        ROW("GET\t/ HTTP/1.1\r\n", "!400 the first line"),
        ROW("GET /\r\n", "!400 the first line"),
        ROW("GET / http/1.1\r\n", "!400 the first line"),
        ROW("GET / HTTP/1.1 \r\n", "!400 the first line"),
        ROW("GET / HTTP/1.11\r\n", "!400 the first line"),
        ROW("\x16\x03\x01", "!400 the first line"),
        ROW("GET / HTTP/3.0\r\n", "!505"),
        ROW("GET * HTTP/1.1\r\nHost: h\r\n\r\n", "!400 the target must"),
        ROW("GET p HTTP/1.1\r\nHost: h\r\n\r\n", "!400 the target must"),
        ROW("GET http://u@a/ HTTP/1.1\r\nHost: h\r\n\r\n", "!400 the target has no"),
        ROW("CONNECT h:1 HTTP/1.1\r\nHost: h\r\n\r\n", "!501"),
        ROW(POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "!400 there is both"),
        ROW(POST "Transfer-Encoding: chunked\r\nContent-Length: 0\r\n\r\n", "!400 there is both"),
        ROW(POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\n", "!400 there is more than one C"),
        ROW(POST "Content-Length: 1, 1\r\n\r\n", "!400 Content-Length must"),
        ROW(POST "Content-Length: +1\r\n\r\n", "!400 Content-Length must"),
        ROW(POST "Content-Length: -1\r\n\r\n", "!400 Content-Length must"),
        ROW(POST "Content-Length: 0x1\r\n\r\n", "!400 Content-Length must"),
        ROW(POST "Content-Length:\r\n\r\n", "!400 Content-Length must"),
        ROW(POST "Content-Length: 18446744073709551617\r\n\r\n", "!400 Content-Length must"),
        ROW(POST "Transfer-Encoding: gzip, chunked\r\n\r\n", "!400 Transfer-Encoding must"),
        ROW(POST "Transfer-Encoding: identity\r\n\r\n", "!400 Transfer-Encoding must"),
        ROW(POST "Transfer-Encoding:\r\n\r\n", "!400 Transfer-Encoding must"),
        ROW(POST "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n",
            "!400 there is more than one T"),
        ROW("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", "!400 HTTP/1.0 has no"),
        ROW(GET "Connection: a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q\r\n\r\n", "!400 Connection names"),
        ROW(CHUNKED "\r\n", "!400 a chunk must start"),
        ROW(CHUNKED "-1\r\n", "!400 a chunk must start"),
        ROW(CHUNKED "0x1\r\n", "!400 a chunk must start"),
        ROW(CHUNKED "1 \r\n", "!400 a chunk must start"),
        ROW(CHUNKED "1\na\r\n", "!400 a line must end"),
        ROW(CHUNKED "1;a\nb\r\n", "!400 a line must end"),
        ROW(CHUNKED "1\r\nab\r\n", "!400 a chunk is longer"),
        ROW(CHUNKED "1\r\na\n0\r\n\r\n", "!400 a line must end"),
        ROW(CHUNKED "10000000000000001\r\n", "!400 a chunk is too large"),
        ROW(CHUNKED "0\r\nA : b\r\n\r\n", "!400 a field name"),
    };
    check_rows(OF_REQUESTS, rows, countof(rows));
}

static void test_responses(void **state)
{
    static const struct row rows[] = {
        ROW(OK "Content-Length: 2\r\nA: b\r\n\r\nhi", "200 1.1 [A=b] len=2 {hi};"),
        ROW("HTTP/1.1 599\r\nContent-Length: 0\r\n\r\n", "599 1.1 len=0;"),
        ROW(OK "Transfer-Encoding: Chunked\r\n\r\n2\r\nhi\r\n0\r\nA: b\r\n\r\n",
            "200 1.1 {hi} [A=b];"),
        ROW(OK "\r\nto the end", "200 1.1 close {to the end..."),
        ROW("HTTP/1.0 200 \r\nContent-Length: 0\r\n\r\n", "200 1.0 len=0 close;"),
        ROW("HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 204 No\r\nContent-Length: 5\r\n\r\n",
            "100 1.1;204 1.1;"),
        ROW("HTTP/1.1 304 Same\r\nContent-Length: 5\r\n\r\n", "304 1.1 len=5;"),
        ROW("HTTP/1.1 101 Go\r\nUpgrade: x\r\n\r\nraw", "101 1.1 upgrade=x close {raw..."),
        ROW("HTTP/1.1 200 OK\nA: b\r\nContent-Length: 2\n\nhi", "200 1.1 [A=b] len=2 {hi};"),
        ROW(OK "Content-Length: 2\r\nContent-Length: 2\r\n\r\nhi", "200 1.1 len=2 {hi};"),
        ROW(OK "Content-Length: 2\r\nContent-Length: 3\r\n\r\nhi", "!400 there is more than one"),
        ROW(OK "A: b\rC: d\r\n\r\n", "!400 a line must end"),
        ROW("HTTP/1.1 20 OK\r\n", "!400"),
        ROW("HTTP/1.1 2000 OK\r\n", "!400"),
        ROW("HTTP/1.1 099 OK\r\n", "!400"),
        ROW("SSH-2.0-OpenSSH\r\n", "!400"),
        ROW(OK "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "!400 there is both"),
    };
    static const struct row to_head[] = {
        ROW(OK "Content-Length: 5\r\n\r\n" OK "Transfer-Encoding: chunked\r\n\r\n" OK "\r\n",
            "200 1.1 len=5;200 1.1;200 1.1;"),
    };
    check_rows(OF_RESPONSES, rows, countof(rows));
    check_rows(OF_RESPONSES_TO_HEAD, to_head, countof(to_head));
}

static void test_bounds(void **state)
{
    static const struct {
        const char *before, *unit;
        size_t count;
        const char *after, *refusal;
    } rows[] = {
        {GET "A: ", "a", HTTP_MAX_HEAD_BYTES - sizeof(GET "A: \r\n\r\n") + 1, "\r\n\r\n", "!431"},
        {GET, "A: b\r\n", HTTP_MAX_FIELDS - 1, "\r\n", "!431"},
        {CHUNKED "0\r\n", "A: b\r\n", HTTP_MAX_FIELDS, "\r\n", "!431"},
        {CHUNKED "0;", "a", 4096 - 4, "\r\n\r\n", "!400"},
    };
    for (size_t i = 0; i < 2 * countof(rows); i++) {
        bool over = i % 2;
        scoped(buf_fini) struct buf input = {0};
        buf_add_text(&input, rows[i / 2].before);
        for (size_t n = 0; n < rows[i / 2].count + over; n++)
            buf_add_text(&input, rows[i / 2].unit);
        buf_add_text(&input, rows[i / 2].after);
        scoped(free_drop) char *got = transcript(OF_REQUESTS, buf_slice(&input), 1000);
        if (over ? !strstr(got, rows[i / 2].refusal) : got[strlen(got) - 1] != ';')
            fail_msg("row %zu, %s its bound: %.80s", i / 2, over ? "over" : "at", got);
    }
    scoped(free_drop) char *line = xasprintf("GET /%0*d", HTTP_MAX_HEAD_BYTES, 0);
    check(OF_REQUESTS, slice_of(line), 1000, "!414");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_requests),
        cmocka_unit_test(test_malformed_requests),
        cmocka_unit_test(test_responses),
        cmocka_unit_test(test_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
