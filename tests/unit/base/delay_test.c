#include "unit.h"

#include "base/delay.h"
#include "base/mailbox.h"

struct busy {
    struct delay *delay;
    struct mailbox *mailbox;
    int turns;
};

static void on_message(void *arg)
{
    struct busy *busy = arg;
    delay_free(busy->delay);
    mailbox_close(busy->mailbox);
}

static void on_turn(void *arg)
{
    struct busy *busy = arg;
    if (++busy->turns == 3)
        mailbox_post(busy->mailbox, on_message, busy);
    if (busy->turns < 100)
        delay_start(busy->delay, 0);
}

static void test_work_in_slices_lets_io_in(void **state)
{
    uv_loop_t loop;
    uv_loop_init(&loop);
    struct busy busy = {.delay = delay_new(&loop, on_turn, &busy), .mailbox = mailbox_new(&loop)};
    delay_start(busy.delay, 1);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(busy.turns, 3);
    assert_int_equal(uv_loop_close(&loop), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_work_in_slices_lets_io_in),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
