#include "unit.h"

#include <sched.h>
#include <semaphore.h>
#include <stdio.h>

#include "gateway/queue.h"

enum {
    LOOPS = 4,
    SECOND = 1000000,
};

struct loop {
    struct inbox inbox;
    sem_t woken;
};

static struct {
    struct queues queues;
    struct queue *queue;
    struct loop loops[LOOPS];
    _Atomic unsigned notices, noticed_pods, pools_unused;
} t;

static void on_waiting(void *arg, const char *ns, const char *revision, uint32_t pods)
{
    if (strcmp(ns, "ns") == 0 && strcmp(revision, "rev") == 0)
        t.notices++;
    t.noticed_pods = pods;
}

static void on_pool_unused(struct queues *queues, unsigned loop, void *pool)
{
    t.pools_unused++;
}

static void wake(struct inbox *inbox)
{
    sem_post(&container_of(inbox, struct loop, inbox)->woken);
}

static void limit_to(uint32_t concurrency)
{
    queue_set_limits(t.queue, (struct queue_limits){.exists = true, .concurrency = concurrency});
}

static int setup(void **state)
{
    memset(&t, 0, sizeof t);
    t.queues = (struct queues){LOOPS, {on_waiting}, on_pool_unused, PTHREAD_MUTEX_INITIALIZER};
    t.queue = queue_open(&t.queues, "ns", "rev");
    for (unsigned i = 0; i < LOOPS; i++) {
        inbox_init(&t.loops[i].inbox, i, wake);
        sem_init(&t.loops[i].woken, 0, 0);
    }
    limit_to(1);
    return 0;
}

static int teardown(void **state)
{
    queues_fini(&t.queues);
    return 0;
}

/* The port is the pod's number, and its name. */
static void ready(unsigned number)
{
    union address address;
    char name[16];
    snprintf(name, sizeof name, "%u", number);
    address_from_ip("10.0.0.1", number, &address);
    queue_pod_ready(t.queue, name, &address);
}

static unsigned pod_of(const struct ticket *ticket)
{
    return ticket->pod ? address_port(&ticket->pod->address) : 0;
}

static enum queue_answer enter(struct ticket *ticket, unsigned loop, int64_t now_us)
{
    *ticket = (struct ticket){.inbox = &t.loops[loop % LOOPS].inbox};
    return queue_enter(t.queue, ticket, now_us);
}

static void leave_all(struct ticket *tickets, size_t count)
{
    for (size_t i = 0; i < count; i++)
        queue_leave(t.queue, &tickets[i], SECOND);
}

static bool handed_back(struct ticket *ticket)
{
    return inbox_take(ticket->inbox) == &ticket->link;
}

static void count_call(void *counter)
{
    ++*(_Atomic unsigned *)counter;
}

static void test_order_holds_across_loops(void **state)
{
    struct ticket tickets[9];
    for (unsigned i = 0; i < countof(tickets); i++)
        assert_int_not_equal(enter(&tickets[i], i * 3, i), QUEUE_BOUND);
    ready(1);
    for (unsigned i = 0; i < countof(tickets); i++) {
        assert_true(handed_back(&tickets[i]));
        assert_int_equal(queue_read_demand(t.queue, 0).waiting, countof(tickets) - 1 - i);
        queue_leave(t.queue, &tickets[i], SECOND);
    }
    assert_int_equal(queue_pod_load(t.queue, "1"), 0);
}

static void test_leaving_frees_the_place_and_a_slot_on_its_way(void **state)
{
    struct ticket tickets[3];
    for (unsigned i = 0; i < 3; i++)
        enter(&tickets[i], i, i);
    queue_leave(t.queue, &tickets[0], 5);
    ready(1);
    queue_leave(t.queue, &tickets[1], 5);
    assert_null(inbox_take(tickets[1].inbox));
    assert_true(handed_back(&tickets[2]));
    leave_all(&tickets[2], 1);
}

static void test_depth_is_bounded(void **state)
{
    scoped(free_drop) struct ticket *tickets = xcalloc(QUEUE_DEPTH + 1, sizeof *tickets);
    for (unsigned i = 0; i < QUEUE_DEPTH; i++)
        assert_int_not_equal(enter(&tickets[i], i, 0), QUEUE_FULL);
    assert_int_equal(enter(&tickets[QUEUE_DEPTH], 0, 0), QUEUE_FULL);
    leave_all(tickets, QUEUE_DEPTH + 1);
    assert_int_equal(queue_read_demand(t.queue, SECOND).open, 0);
}

static void test_the_least_loaded_and_oldest_pod_is_chosen(void **state)
{
    limit_to(0);
    for (unsigned i = 1; i <= 3; i++)
        ready(i);
    struct ticket tickets[5];
    for (unsigned i = 0; i < 5; i++) {
        enter(&tickets[0], i, 0);
        assert_int_equal(pod_of(&tickets[0]), 1);
        leave_all(tickets, 1);
    }
    for (unsigned i = 0; i < 5; i++) {
        enter(&tickets[i], i, 0);
        assert_int_equal(pod_of(&tickets[i]), i % 3 + 1);
    }
    leave_all(tickets, 5);
}

static void test_every_slot_of_many_pods_is_found(void **state)
{
    struct ticket tickets[40 * 5 + 1];
    limit_to(5);
    for (unsigned i = 1; i <= 40; i++)
        ready(i);
    for (unsigned i = 0; i < countof(tickets); i++)
        assert_int_equal(enter(&tickets[i], i, 0), i < 200 ? QUEUE_BOUND : QUEUE_WAIT);
    leave_all(tickets, countof(tickets));
}

static void test_retirement(void **state)
{
    _Atomic unsigned drained = 0;
    struct ticket first, second;
    queue_pod_retire(t.queue, "unknown", count_call, &drained);
    assert_int_equal(drained, 1);

    limit_to(0);
    ready(1);
    enter(&first, 0, 0);
    first.pod->pools[0] = &t;
    queue_pod_retire(t.queue, "1", count_call, &drained);
    assert_int_equal(enter(&second, 0, 0), QUEUE_WAIT);
    assert_int_equal(drained, 1);

    ready(1); /* takes it back */
    assert_int_equal(drained, 2);
    assert_true(handed_back(&second));

    queue_pod_retire(t.queue, "1", count_call, &drained);
    leave_all(&first, 1);
    assert_int_equal(drained, 2);
    assert_int_equal(t.pools_unused, 0);
    leave_all(&second, 1);
    assert_int_equal(drained, 3);
    assert_int_equal(t.pools_unused, 1);

    queue_unref(t.queue);
    assert_null(queue_find(&t.queues, "ns", "rev"));
}

static void test_a_pod_that_comes_back_at_another_address(void **state)
{
    struct ticket tickets[2];
    union address moved;
    address_from_ip("10.0.0.2", 7, &moved);
    ready(1);
    enter(&tickets[0], 0, 0);
    queue_pod_ready(t.queue, "1", &moved);
    enter(&tickets[1], 0, 0);
    assert_int_equal(pod_of(&tickets[0]), 1);
    assert_int_equal(pod_of(&tickets[1]), 7);
    assert_int_equal(queue_ready_pods(t.queue), 1);
    leave_all(tickets, 2);
}

static void test_notices(void **state)
{
    struct ticket tickets[4];
    assert_int_equal(enter(&tickets[0], 0, 100), QUEUE_WAIT);
    assert_int_equal(enter(&tickets[1], 1, 200), QUEUE_WAIT_AND_REMIND);
    assert_int_equal(enter(&tickets[2], 2, 300), QUEUE_WAIT);
    assert_int_equal(t.notices, 1);
    ready(1);
    queue_remind(t.queue, 10200);
    assert_int_equal(t.notices, 2);
    assert_int_equal(t.noticed_pods, 1);

    queue_pod_retire(t.queue, "1", NULL, NULL);
    assert_int_equal(t.notices, 3);
    assert_int_equal(t.noticed_pods, 0);

    leave_all(tickets, 3);
    enter(&tickets[3], 0, 10300); /* a cold start is never held back by the rate */
    assert_int_equal(t.notices, 4);
    leave_all(&tickets[3], 1);

    queue_set_limits(t.queue, (struct queue_limits){.exists = true, .unscaled = true});
    enter(&tickets[3], 0, SECOND);
    assert_int_equal(t.notices, 4);
    leave_all(&tickets[3], 1);
}

static void test_failure_reaches_waiters_only_without_a_ready_pod(void **state)
{
    struct ticket tickets[3];
    ready(1);
    enter(&tickets[0], 0, 0);
    enter(&tickets[1], 1, 0);
    queue_pod_failed(t.queue, "Crashed", "it exited");
    assert_false(handed_back(&tickets[1]));

    queue_pod_retire(t.queue, "1", NULL, NULL);
    queue_pod_failed(t.queue, "Crashed", "it exited");
    assert_true(handed_back(&tickets[1]));
    assert_null(tickets[1].pod);
    assert_string_equal(tickets[1].reason, "Crashed");

    queue_set_limits(t.queue, (struct queue_limits){0});
    assert_int_equal(enter(&tickets[2], 0, 0), QUEUE_MISSING);
    leave_all(tickets, 3);
}

static void test_a_refused_request_keeps_its_place(void **state)
{
    struct ticket tickets[2];
    ready(1);
    enter(&tickets[0], 0, 1);
    enter(&tickets[1], 1, 2);
    struct pod *pod = tickets[0].pod;
    int64_t now_ms = 5000;
    for (; now_ms < 5000 + QUEUE_PATIENCE_MS; now_ms += QUEUE_REST_MS) {
        assert_int_equal(queue_pod_refused(t.queue, pod, now_ms), QUEUE_RETRY_AND_ROUSE);
        assert_int_equal(queue_reenter(t.queue, t.queue, &tickets[0], now_ms * 1000), QUEUE_WAIT);
        queue_pod_rouse(t.queue, pod);
        assert_true(handed_back(&tickets[0]));
    }
    assert_int_equal(queue_pod_refused(t.queue, pod, now_ms), QUEUE_GIVE_UP);
    ready(2);
    assert_int_equal(queue_pod_refused(t.queue, pod, now_ms), QUEUE_RETRY_AND_ROUSE);
    queue_pod_rouse(t.queue, pod);
    leave_all(tickets, 2);
}

static void test_demand(void **state)
{
    struct ticket a, b;
    assert_int_equal(queue_read_demand(t.queue, 500).request_us, 0);
    enter(&a, 0, 1000);
    enter(&b, 1, 1500);
    assert_int_equal(queue_read_demand(t.queue, 900).request_us, 0); /* a late reader */
    assert_int_equal(queue_read_demand(t.queue, 2000).request_us, 1500);
    queue_leave(t.queue, &a, 1990); /* a late writer */
    assert_int_equal(queue_read_demand(t.queue, 2000).request_us, 1500);

    struct gateway_demand demand = queue_read_demand(t.queue, 3000);
    assert_int_equal(demand.request_us, 990 + 1500);
    assert_int_equal(demand.requests, 2);
    assert_int_equal(demand.open, 1);
    assert_int_equal(demand.waiting, 1);
    leave_all(&b, 1);
}

enum {
    ROUNDS = 3000,
    PODS = 3,
};

static struct {
    _Atomic unsigned busy[PODS + 1], faults, running;
    _Atomic bool drained[PODS + 1];
} race;

/* A lost wake-up makes this hang. */
static void *run_client(void *arg)
{
    struct loop *loop = arg;
    for (unsigned round = 0; round < ROUNDS; round++) {
        struct ticket ticket;
        bool bound = enter(&ticket, loop->inbox.loop, round) == QUEUE_BOUND;
        if (bound || round % 7) { /* The others leave while a slot may be on its way. */
            while (!bound && !inbox_take(&loop->inbox))
                sem_wait(&loop->woken);
            unsigned pod = pod_of(&ticket);
            race.faults += ++race.busy[pod] > 1;
            sched_yield();
            race.faults += race.drained[pod];
            race.busy[pod]--;
        }
        queue_leave(t.queue, &ticket, round);
    }
    race.running--;
    return NULL;
}

static void set_flag(void *flag)
{
    *(_Atomic bool *)flag = true;
}

static void test_the_limit_is_exact_under_threads_while_pods_change(void **state)
{
    static const char *const names[] = {NULL, "1", "2", "3"};
    pthread_t threads[LOOPS];
    race.running = LOOPS;
    for (unsigned i = 1; i <= PODS; i++)
        ready(i);
    for (unsigned i = 0; i < LOOPS; i++)
        pthread_create(&threads[i], NULL, run_client, &t.loops[i]);
    for (unsigned pod = 1; race.running; pod = pod % PODS + 1) {
        queue_pod_retire(t.queue, names[pod], set_flag, &race.drained[pod]);
        do
            sched_yield();
        while (!race.drained[pod]);
        race.faults += queue_read_demand(t.queue, ROUNDS).open > LOOPS;
        race.drained[pod] = false;
        ready(pod);
    }
    for (unsigned i = 0; i < LOOPS; i++)
        pthread_join(threads[i], NULL);

    struct gateway_demand demand = queue_read_demand(t.queue, ROUNDS);
    assert_int_equal(race.faults, 0);
    assert_int_equal(demand.requests, LOOPS * ROUNDS);
    assert_int_equal(demand.open + demand.waiting, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_order_holds_across_loops),
        TEST(test_leaving_frees_the_place_and_a_slot_on_its_way),
        TEST(test_depth_is_bounded),
        TEST(test_the_least_loaded_and_oldest_pod_is_chosen),
        TEST(test_every_slot_of_many_pods_is_found),
        TEST(test_retirement),
        TEST(test_a_pod_that_comes_back_at_another_address),
        TEST(test_notices),
        TEST(test_failure_reaches_waiters_only_without_a_ready_pod),
        TEST(test_a_refused_request_keeps_its_place),
        TEST(test_demand),
        TEST(test_the_limit_is_exact_under_threads_while_pods_change),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
