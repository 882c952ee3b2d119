#include "unit.h"

#include <semaphore.h>

#include "eventing/kafka/librdkafka.h"

static sem_t released, finished;
static __typeof__(rdkafka.destroy_flags) real_destroy;

static void destroy_once_released(rd_kafka_t *rk, int flags)
{
    sem_wait(&released);
    real_destroy(rk, flags);
    sem_post(&finished);
}

static rd_kafka_t *new_handle(void)
{
    struct err err = {0};
    assert_true(rdkafka_load(&err));
    char text[256];
    rd_kafka_t *rk = rdkafka.new(RD_KAFKA_CONSUMER, rdkafka_conf_new(), text, sizeof text);
    assert_non_null(rk);
    return rk;
}

static void test_a_handle_that_does_not_end_is_abandoned(void **state)
{
    assert_true(rdkafka_destroy(new_handle(), 60));

    sem_init(&released, 0, 0);
    sem_init(&finished, 0, 0);
    real_destroy = rdkafka.destroy_flags;
    rdkafka.destroy_flags = destroy_once_released;
    assert_false(rdkafka_destroy(new_handle(), 0));
    sem_post(&released);
    sem_wait(&finished);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_handle_that_does_not_end_is_abandoned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
