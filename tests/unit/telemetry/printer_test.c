#include "unit.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "telemetry/printer.h"

enum {
    LINES = 10000,
    LINE_SIZE = 1000, /* together more than the queue and a pipe hold */
};

struct capture {
    int saved, reader;
    struct buf text;
};

static void capture_begin(struct capture *capture)
{
    int ends[2];
    fflush(stdout);
    assert_int_equal(pipe(ends), 0);
    *capture = (struct capture){.saved = dup(STDOUT_FILENO), .reader = ends[0]};
    dup2(ends[1], STDOUT_FILENO);
    close(ends[1]);
}

static void *read_to_end(void *arg)
{
    struct capture *capture = arg;
    scoped(err_fini) struct err err = {0};
    fd_read_all(capture->reader, SIZE_MAX / 2, &capture->text, &err);
    fd_drop(&capture->reader);
    return NULL;
}

/* Every line is either whole and in its place, or counted. */
static void print_lines(bool reader_stalls)
{
    struct capture capture;
    pthread_t reader;
    uint64_t dropped = printer_dropped();
    capture_begin(&capture);
    if (!reader_stalls)
        assert_int_equal(pthread_create(&reader, NULL, read_to_end, &capture), 0);
    for (int i = 0; i < LINES; i++) {
        scoped(free_drop) char *line = xasprintf("%0*d", LINE_SIZE, i);
        printer_print(slice_of(line));
    }
    printer_stop();
    dup2(capture.saved, STDOUT_FILENO);
    close(capture.saved);
    if (reader_stalls)
        read_to_end(&capture);
    else
        pthread_join(reader, NULL);

    uint64_t lines = 0, number = 0;
    for (struct slice rest = buf_slice(&capture.text); rest.len; lines++) {
        struct slice line = slice_cut(&rest, '\n');
        uint64_t before = number;
        assert_int_equal(line.len, LINE_SIZE);
        assert_true(slice_to_u64(slice_skip(line, LINE_SIZE - 5), LINES, &number));
        assert_true(number > before || !lines);
    }
    buf_fini(&capture.text);
    assert_in_range(lines, 1, reader_stalls ? LINES / 2 : LINES);
    assert_int_equal(lines + printer_dropped() - dropped, LINES);
}

static void test_lines_keep_their_order(void **state)
{
    print_lines(false);
}

static void test_stalled_reader_holds_up_neither_writers_nor_the_stop(void **state)
{
    print_lines(true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_lines_keep_their_order),
        cmocka_unit_test(test_stalled_reader_holds_up_neither_writers_nor_the_stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
