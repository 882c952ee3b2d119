#include "http/websocket.h"

#include "unit.h"

#define NO_MASK "\0\0\0\0"

/* Messages end with ";", and other events are in brackets. */
static char *transcribe(struct slice bytes, size_t step)
{
    struct websocket_reader reader = {0};
    scoped(buf_fini) struct buf payload = {0};
    struct buf out = {0};
    for (size_t at = 0; at < bytes.len; at += step) {
        for (struct slice in = {bytes.data + at, MIN(step, bytes.len - at)}; in.len;) {
            enum websocket_event event = websocket_read(&reader, &in, &payload);
            if (event == WEBSOCKET_MALFORMED) {
                buf_add_text(&out, "[bad]");
                return buf_take(&out);
            }
            if (event == WEBSOCKET_PINGED || event == WEBSOCKET_CLOSED)
                buf_printf(&out, "[%s%.*s]", event == WEBSOCKET_PINGED ? "ping" : "close",
                           SLICE_ARG(buf_slice(&payload)));
            else
                buf_printf(&out, "%.*s%s", SLICE_ARG(buf_slice(&payload)),
                           event == WEBSOCKET_LAST_PART ? ";" : "");
        }
    }
    return buf_take(&out);
}

static void test_frames_read_alike_however_they_are_cut(void **state)
{
    static const struct {
        struct slice bytes;
        const char *want;
    } rows[] = {
        {SLICE_INIT("\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58"), "Hello;"}, /* section 5.7 */
        {SLICE_INIT("\x82\x80" NO_MASK "\x82\x81" NO_MASK "x"), ";x;"},
        {SLICE_INIT("\x02\x81" NO_MASK "x\x89\x82" NO_MASK " p\x80\x81" NO_MASK "y"),
         "x[ping p]y;"},
        {SLICE_INIT("\x82\xfe\0\2" NO_MASK "xy"), "xy;"},
        {SLICE_INIT("\x82\xff\0\0\0\0\0\0\0\2" NO_MASK "xy"), "xy;"},
        {SLICE_INIT("\x8a\x81" NO_MASK "x\x88\x80" NO_MASK), "[close]"},
        {SLICE_INIT("\x82\x01x"), "[bad]"},
        {SLICE_INIT("\xc2\x80"), "[bad]"},
        {SLICE_INIT("\x83\x80"), "[bad]"},
        {SLICE_INIT("\x8b\x80"), "[bad]"},
        {SLICE_INIT("\x80\x80"), "[bad]"},
        {SLICE_INIT("\x09\x80"), "[bad]"},
        {SLICE_INIT("\x89\xfe"), "[bad]"},
        {SLICE_INIT("\x02\x80" NO_MASK "\x82\x80"), "[bad]"},
        {SLICE_INIT("\x82\xff\x80\0\0\0\0\0\0\0" NO_MASK), "[bad]"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        for (size_t step = 1; step <= rows[i].bytes.len; step++) {
            scoped(free_drop) char *got = transcribe(rows[i].bytes, step);
            if (strcmp(got, rows[i].want) != 0)
                fail_msg("row %zu in steps of %zu: %s", i, step, got);
        }
    }
}

static void test_a_header_has_the_shortest_length(void **state)
{
    static const struct {
        size_t size;
        struct slice want;
    } rows[] = {
        {125, SLICE_INIT("\x82\x7d")},
        {126, SLICE_INIT("\x82\x7e\0\x7e")},
        {65535, SLICE_INIT("\x82\x7e\xff\xff")},
        {65536, SLICE_INIT("\x82\x7f\0\0\0\0\0\1\0\0")},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(buf_fini) struct buf got = {0};
        websocket_add_header(&got, WEBSOCKET_BINARY, rows[i].size);
        if (!slice_eq(buf_slice(&got), rows[i].want))
            fail_msg("%zu bytes", rows[i].size);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_frames_read_alike_however_they_are_cut),
        cmocka_unit_test(test_a_header_has_the_shortest_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
