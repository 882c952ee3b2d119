#include "node/spec/share.h"

#include <stdio.h>

#include "unit.h"

enum {
    GPU,
    MEMORY,
    RESOURCES,
    MAX_ITEMS = 4,
    NOW = 1000 * 1000,
    LEAST_STAY = 10 * 1000,
    LONGEST_WAIT = 100 * 1000,
};

#define AMOUNTS(gpus, memory) ((const int64_t[RESOURCES]){gpus, memory})
#define CARD AMOUNTS(1, 0)
#define AGO(ms) (NOW - (ms))
#define LONG_AGO AGO(500 * 1000)
#define ASKED(ms) .waiting_since_ms = AGO(ms)
#define IDLE(index, ms, ...)                                                         \
    {                                                                                \
        index, SHARE_SERVING, LONG_AGO, .last_end_ms = AGO(ms), .holds = __VA_ARGS__ \
    }
#define BUSY(index, ms, ...)                                      \
    {                                                             \
        index, SHARE_SERVING, AGO(ms), true, .holds = __VA_ARGS__ \
    }
#define IN(state, index, ms, ...)                   \
    {                                               \
        index, state, AGO(ms), .holds = __VA_ARGS__ \
    }
#define WANTS(index, ms, amounts) \
    {                             \
        index, AGO(ms), amounts   \
    }

struct situation {
    const char *name;
    struct share_service services[MAX_ITEMS];
    struct share_holder holders[MAX_ITEMS];
    struct share_waiter waiters[MAX_ITEMS];
    /* A letter for each holder: - stays, N naps, S stops, T stops as too slow. Then for each
     * waiter: - waits, A is in. */
    const char *outcome;
    int64_t again_in_ms; /* 0: never */
    int64_t free[RESOURCES];
};

static void check(struct situation *row)
{
    struct share share = {LEAST_STAY,
                          LONGEST_WAIT,
                          RESOURCES,
                          row->free,
                          row->services,
                          MAX_ITEMS,
                          .holders = row->holders,
                          .waiters = row->waiters};
    while (share.holder_count < MAX_ITEMS && row->holders[share.holder_count].holds)
        share.holder_count++;
    while (share.waiter_count < MAX_ITEMS && row->waiters[share.waiter_count].needs)
        share.waiter_count++;
    int64_t again_ms = share_decide(&share, NOW);

    char outcome[2 * MAX_ITEMS + 2] = {0}, *next = outcome;
    for (size_t i = 0; i < share.holder_count; i++)
        *next++ = row->holders[i].too_slow ? 'T' : "-NS"[row->holders[i].verdict];
    *next++ = ' ';
    for (size_t i = 0; i < share.waiter_count; i++)
        *next++ = row->waiters[i].admitted ? 'A' : '-';
    long long again_in_ms = again_ms == SHARE_NEVER ? 0 : again_ms - NOW;
    if (strcmp(outcome, row->outcome) != 0 || again_in_ms != row->again_in_ms)
        fail_msg("%s: \"%s\", again in %lld ms", row->name, outcome, again_in_ms);
}

/* clang-format off */
static void test_who_gives_way(void **state)
{
    struct situation rows[] = {
        {"the longest idle", {{ASKED(0)}},
         {IDLE(1, 5, CARD), IDLE(2, 9000, CARD), BUSY(3, 90000, CARD)}, {WANTS(0, 0, CARD)}, "-S- -"},
        {"a napper before an idle one", {{ASKED(0)}},
         {IDLE(1, 9000, CARD), IN(SHARE_NAPPING, 2, 1, CARD)}, {WANTS(0, 0, CARD)}, "-S -"},
        {"nobody else while one leaves", {{ASKED(0)}},
         {IDLE(1, 9000, CARD), IN(SHARE_LEAVING, 2, 1, CARD)}, {WANTS(0, 0, CARD)}, "-S -"},
        {"only one that holds what is short", {{ASKED(0)}},
         {IDLE(1, 9000, AMOUNTS(0, 5)), IDLE(2, 5, CARD)}, {WANTS(0, 0, AMOUNTS(1, 1))}, "-S -",
         .free = {0, 1}},
        {"no small one if a large one must go anyway", {{ASKED(0)}},
         {IDLE(1, 9000, AMOUNTS(0, 1)), IDLE(2, 5, AMOUNTS(0, 8))}, {WANTS(0, 0, AMOUNTS(0, 8))}, "-S -"},
        {"nobody if that would not be enough", {{ASKED(0)}, {}, {.plain = true}},
         {IDLE(1, 9000, CARD), IDLE(2, 9000, CARD)}, {WANTS(0, 0, AMOUNTS(2, 0))}, "-- -"},
        {"only what is above min-scale", {{ASKED(0)}, {.floor = 1}, {ASKED(0)}},
         {IDLE(1, 9000, CARD), IDLE(1, 8000, CARD)}, {WANTS(0, 0, CARD), WANTS(2, 0, CARD)}, "S- --"},
        {"a pod that starts, not the one that keeps min-scale", {{ASKED(0)}, {.floor = 1}},
         {IDLE(1, 9000, CARD), IN(SHARE_STARTING, 1, 5, CARD)}, {WANTS(0, 0, CARD)}, "-S -"},
        {"a nap if it frees the card", {{ASKED(0)}},
         {IDLE(1, 9000, AMOUNTS(1, 4), AMOUNTS(0, 4))}, {WANTS(0, 0, AMOUNTS(1, 4))}, "N -", .free = {0, 4}},
        {"a stop if memory is short too", {{ASKED(0)}},
         {IDLE(1, 9000, AMOUNTS(1, 4), AMOUNTS(0, 4))}, {WANTS(0, 0, AMOUNTS(1, 4))}, "S -"},
        {"nobody for a pod that no request waits for", {},
         {IDLE(1, 9000, CARD)}, {WANTS(0, 0, CARD)}, "- -"},
        {"no busy one for a second pod", {{ASKED(0)}},
         {BUSY(0, 90000, CARD), BUSY(1, 90000, CARD)}, {WANTS(0, 0, CARD)}, "-- -"},
        {"an idle one for a second pod", {{ASKED(0)}},
         {BUSY(0, 90000, CARD), IDLE(1, 9000, CARD)}, {WANTS(0, 0, CARD)}, "-S -"},
        {"a broken one", {{ASKED(0)}, {ASKED(0)}},
         {IN(SHARE_BROKEN, 1, 1, CARD)}, {WANTS(0, 0, CARD)}, "S -"},
    };
    for (size_t i = 0; i < countof(rows); i++)
        check(&rows[i]);
}

static void test_when_it_gives_way(void **state)
{
    struct situation rows[] = {
        {"after its least stay", {{ASKED(0)}},
         {BUSY(1, 4000, CARD)}, {WANTS(0, 0, CARD)}, "- -", 6000},
        {"which is over", {{ASKED(0)}}, {BUSY(1, 10000, CARD)}, {WANTS(0, 0, CARD)}, "S -"},
        {"or four times its start", {{ASKED(0)}, {.start_ms = 5000}},
         {BUSY(1, 4000, CARD)}, {WANTS(0, 0, CARD)}, "- -", 16000},
        {"with no stay for a second pod", {{ASKED(0)}},
         {BUSY(1, 2, CARD), BUSY(1, 1, CARD)}, {WANTS(0, 0, CARD)}, "S- -"},
        {"after a pause, if it falls idle in its stay", {{ASKED(0)}},
         {{1, SHARE_SERVING, AGO(500), .last_end_ms = AGO(30), .holds = CARD}}, {WANTS(0, 0, CARD)}, "- -", 70},
        {"in time for the longest wait", {{ASKED(70000), .start_ms = 2000}, {.leave_ms = 1000}},
         {BUSY(1, 0, CARD)}, {WANTS(0, 70000, CARD)}, "- -", 2000},
        {"of those behind as well", {{ASKED(61000), .start_ms = 6000}, {}, {ASKED(60000), .start_ms = 6000}},
         {BUSY(1, 0, CARD)}, {WANTS(0, 61000, CARD), WANTS(2, 60000, CARD)}, "- --", 3000},
        {"but not before its own backlog", {{ASKED(99000)}, {ASKED(99999)}},
         {BUSY(1, 5, CARD)}, {WANTS(0, 99000, CARD)}, "- -", 10},
        {"nor while it starts for a request", {{ASKED(99000)}, {ASKED(9), .deadline_ms = 600000}},
         {IN(SHARE_STARTING, 1, 100000, CARD)}, {WANTS(0, 99000, CARD)}, "- -", 500000},
    };
    for (size_t i = 0; i < countof(rows); i++)
        check(&rows[i]);
}

static void test_the_line(void **state)
{
    struct situation rows[] = {
        {"the oldest request first", {{ASKED(5)}, {ASKED(9)}}, {},
         {WANTS(0, 5, CARD), WANTS(1, 9, CARD)}, " -A", .free = {1}},
        {"one that has just had its turn last", {{ASKED(900)}, {ASKED(9)}}, {},
         {WANTS(0, 1, CARD), WANTS(1, 9, CARD)}, " -A", .free = {1}},
        {"a first pod before another's second", {{ASKED(9)}, {ASKED(1)}}, {},
         {WANTS(0, 9, CARD), WANTS(0, 9, CARD), WANTS(1, 1, CARD)}, " A-A", .free = {2}},
        {"a small one does not starve a large one", {{ASKED(9)}, {ASKED(1)}},
         {BUSY(2, 0, CARD)}, {WANTS(0, 9, AMOUNTS(2, 0)), WANTS(1, 1, CARD)}, "- --", 10000, {1}},
        {"but passes one that has no hope", {{ASKED(9)}, {ASKED(1)}, {.floor = 1}},
         {BUSY(2, 0, CARD)}, {WANTS(0, 9, AMOUNTS(2, 0)), WANTS(1, 1, CARD)}, "- -A", .free = {1}},
        {"one pod's leaving serves two", {{ASKED(9)}, {ASKED(1)}},
         {IDLE(2, 9000, AMOUNTS(2, 0)), IDLE(3, 5, CARD)}, {WANTS(0, 9, CARD), WANTS(1, 1, CARD)}, "S- --"},
    };
    for (size_t i = 0; i < countof(rows); i++)
        check(&rows[i]);
}

#define OLD .family = "llm", .generation = 1, .floor = 1
#define NEW .family = "llm", .generation = 2, .floor = 1, .deadline_ms = 600000

static void test_updates(void **state)
{
    struct situation rows[] = {
        {"the old revision drains at once", {{OLD}, {NEW, .on_trial = true}},
         {BUSY(0, 1, CARD)}, {WANTS(1, 0, CARD)}, "S -"},
        {"another Service's min-scale holds", {{.family = "db", .floor = 1}, {NEW, .on_trial = true}},
         {IDLE(0, 9000, CARD)}, {WANTS(1, 0, CARD)}, "- -"},
        {"the new one gets its trial", {{OLD, ASKED(99000)}, {NEW, .on_trial = true}},
         {IN(SHARE_STARTING, 1, 99000, CARD)}, {WANTS(0, 99000, CARD)}, "- -", 501000},
        {"unless it fails", {{OLD}, {NEW, .on_trial = true}},
         {IN(SHARE_BROKEN, 1, 1, CARD)}, {WANTS(0, 1, CARD)}, "S -"},
        {"the Route gets time to move", {{OLD, ASKED(99000)}, {NEW, .proven_ms = AGO(500)}},
         {IDLE(1, 9000, CARD)}, {WANTS(0, 99000, CARD)}, "- -", 1500},
        {"traffic that stays is served", {{OLD, ASKED(99000)}, {NEW, .proven_ms = AGO(5000)}},
         {IDLE(1, 9000, CARD)}, {WANTS(0, 99000, CARD)}, "S -"},
        {"two min-scales do not take turns", {{OLD}, {NEW, .proven_ms = AGO(5000)}},
         {IDLE(1, 9000, CARD)}, {WANTS(0, 99000, CARD)}, "- -"},
        {"min-scale holds against a sibling's second pod", {{OLD, ASKED(5)}, {NEW}},
         {BUSY(0, 90000, CARD), IDLE(1, 9000, CARD)}, {WANTS(0, 5, CARD)}, "-- -"},
    };
    for (size_t i = 0; i < countof(rows); i++)
        check(&rows[i]);
}

#define HELD(ms, start) ASKED(ms), .timeout_ms = 300000, .start_ms = (start)
#define TRIAL NEW, .on_trial = true
#define LOADING(index, ms) IN(SHARE_STARTING, index, ms, CARD)

static void test_starts_that_hang(void **state)
{
    struct situation rows[] = {
        {"a trial lasts while held requests can wait", {{OLD, HELD(100000, 60000)}, {TRIAL}},
         {LOADING(1, 100000)}, {WANTS(0, 100000, CARD)}, "- -", 105000},
        {"and no longer", {{OLD, HELD(205000, 60000)}, {TRIAL}},
         {LOADING(1, 205000)}, {WANTS(0, 205000, CARD)}, "T -"},
        {"but longer than the old revision's start", {{OLD, HELD(205000, 200000)}, {TRIAL}},
         {LOADING(1, 205000)}, {WANTS(0, 205000, CARD)}, "- -", 47000},
        {"and to a deadline of its owner's", {{OLD, HELD(205000, 60000)}, {TRIAL, .deadline_firm = true}},
         {LOADING(1, 205000)}, {WANTS(0, 205000, CARD)}, "- -", 395000},
        {"or to the usual one if no request waits", {{OLD, .timeout_ms = 300000}, {TRIAL}},
         {LOADING(1, 500000)}, {WANTS(0, 500000, CARD)}, "- -", 100000},
        {"a ready one gets its Route", {{OLD, HELD(280000, 0)}, {TRIAL}},
         {IN(SHARE_SERVING, 1, 500, CARD)}, {WANTS(0, 280000, CARD)}, "- -", 1500},
        {"requests further back count", {{.floor = 1}, {TRIAL}, {HELD(265000, 0)}},
         {LOADING(1, 400000)}, {WANTS(0, 300000, CARD), WANTS(2, 265000, CARD)}, "T --"},
        {"a stranger's short timeout does not", {{ASKED(9000), .timeout_ms = 10000}, {TRIAL}},
         {LOADING(1, 9000)}, {WANTS(0, 9000, CARD)}, "- -", LONGEST_WAIT - 14000},
        {"a cold start that takes unusually long", {{HELD(265000, 0)}, {HELD(280000, 60000), .deadline_ms = 600000}},
         {LOADING(1, 280000)}, {WANTS(0, 265000, CARD)}, "S -"},
        {"unless that is not known", {{HELD(265000, 0)}, {HELD(280000, 0), .deadline_ms = 600000}},
         {LOADING(1, 280000)}, {WANTS(0, 265000, CARD)}, "- -", 320000},
    };
    for (size_t i = 0; i < countof(rows); i++)
        check(&rows[i]);
}
/* clang-format on */

/* The committed trace, on a simulated machine with one card. */

enum {
    SERVICES = 10,
    MAX_REQUESTS = 1000,
    STEP_MS = 10,
};

struct request {
    int64_t at_ms, duration_ms;
    size_t service;
    bool served;
};

struct machine {
    struct request requests[MAX_REQUESTS];
    size_t request_count, served;
    struct share_service services[SERVICES];
    int64_t pod_since_ms[SERVICES]; /* of the pod that waits, or 0 */
    struct share_holder holder;
    bool held, stopping;
    int64_t busy_until_ms, change_ms, leaving_since_ms;
    int64_t swaps, longest_wait_ms;
};

struct run {
    int64_t stretch, start_ms, stop_ms, least_stay_ms, longest_wait_ms;
};

static void read_trace(struct machine *m, int64_t stretch)
{
    FILE *file = fopen(KNAP_SOURCE_DIR "/tests/unit/node/share_trace.txt", "r");
    assert_non_null(file);
    for (char line[256], *rest; fgets(line, sizeof line, file);) {
        if (*line == '#')
            continue;
        assert_true(m->request_count < MAX_REQUESTS);
        struct request *request = &m->requests[m->request_count++];
        request->at_ms = 1 + stretch * strtol(line, &rest, 10);
        request->service = strtol(rest, &rest, 10);
        request->duration_ms = stretch * strtol(rest, &rest, 10);
    }
    fclose(file);
}

static void serve_requests(struct machine *m, int64_t now_ms)
{
    for (size_t i = 0; i < SERVICES; i++)
        m->services[i].waiting_since_ms = 0;
    for (struct request *r = m->requests; r < m->requests + m->request_count; r++) {
        struct share_service *service = &m->services[r->service];
        if (r->served || r->at_ms > now_ms)
            continue;
        r->served = m->held && m->holder.service == r->service && m->holder.state == SHARE_SERVING;
        if (r->served) {
            m->served++;
            m->busy_until_ms = MAX(m->busy_until_ms, now_ms + r->duration_ms);
            m->longest_wait_ms = MAX(m->longest_wait_ms, now_ms - r->at_ms);
        } else if (!service->waiting_since_ms) {
            service->waiting_since_ms = r->at_ms;
        }
    }
    m->holder.busy = m->busy_until_ms > now_ms;
    m->holder.last_end_ms = m->holder.busy ? 0 : m->busy_until_ms;
}

/* Service 9 takes about twice as long to start as service 0. The policy learns that as it goes. */
static void advance_holder(struct machine *m, const struct run *run, int64_t now_ms)
{
    struct share_holder *holder = &m->holder;
    struct share_service *service = &m->services[holder->service];
    if (holder->state == SHARE_STARTING && now_ms >= m->change_ms) {
        service->start_ms = now_ms - holder->since_ms;
        holder->state = SHARE_SERVING;
        holder->since_ms = now_ms;
    } else if (holder->state == SHARE_LEAVING && !m->stopping && m->busy_until_ms <= now_ms) {
        m->stopping = true;
        m->change_ms = now_ms + run->stop_ms;
    } else if (m->stopping && now_ms >= m->change_ms) {
        service->leave_ms = now_ms - m->leaving_since_ms;
        m->held = m->stopping = false;
    }
}

static void arbitrate(struct machine *m, const struct run *run, int64_t now_ms)
{
    static const int64_t one = 1, none = 0;
    struct share_waiter waiters[SERVICES];
    struct share share = {run->least_stay_ms,
                          run->longest_wait_ms,
                          1,
                          m->held ? &none : &one,
                          m->services,
                          SERVICES,
                          &m->holder,
                          m->held,
                          waiters};
    for (size_t i = 0; i < SERVICES; i++) {
        bool has_pod = m->held && m->holder.service == i && !m->stopping;
        if (m->services[i].waiting_since_ms && !has_pod && !m->pod_since_ms[i])
            m->pod_since_ms[i] = now_ms;
        if (m->pod_since_ms[i])
            waiters[share.waiter_count++] = (struct share_waiter){i, m->pod_since_ms[i], &one};
    }
    share_decide(&share, now_ms);

    if (m->held && m->holder.verdict != SHARE_STAY && m->holder.state != SHARE_LEAVING) {
        m->holder.state = SHARE_LEAVING;
        m->leaving_since_ms = now_ms;
    }
    for (const struct share_waiter *w = waiters; w < waiters + share.waiter_count; w++) {
        if (!w->admitted)
            continue;
        assert_false(m->held); /* never two holders */
        m->held = true;
        m->holder = (struct share_holder){w->service, SHARE_STARTING, now_ms, .holds = &one};
        m->change_ms = now_ms + run->start_ms * (SERVICES + (int64_t)w->service) / SERVICES;
        m->pod_since_ms[w->service] = 0;
        m->swaps++;
    }
}

static void test_ten_services_on_one_card(void **state)
{
    enum {
        S = 1000,
        HOUR = 3600 * S,
    };
    static const struct run runs[] = {
        {.stretch = 1, 40, 10, 200, 15 * S}, /* as in the end-to-end test */
        {.stretch = 100, 5 * S, 1 * S, 10 * S, 240 * S},
        {.stretch = 100, 1 * S, 100, HOUR, 90 * S}, /* only the longest wait ends a stay */
        {.stretch = 200, 30 * S, 2 * S, 10 * S, 900 * S},
    };
    for (const struct run *run = runs; run < runs + countof(runs); run++) {
        scoped(free_drop) struct machine *m = xcalloc(1, sizeof *m);
        read_trace(m, run->stretch);
        int64_t first_come = 1;
        for (size_t i = 1; i < m->request_count; i++)
            first_come += m->requests[i].service != m->requests[i - 1].service;
        for (size_t i = 0; i < SERVICES; i++)
            m->services[i].deadline_ms = HOUR;

        int64_t step_ms = MAX(run->start_ms / 100, STEP_MS);
        for (int64_t now_ms = 1; m->served < m->request_count; now_ms += step_ms) {
            assert_true(now_ms < HOUR);
            if (m->held)
                advance_holder(m, run, now_ms);
            serve_requests(m, now_ms);
            arbitrate(m, run, now_ms);
        }
        print_message("%lld swaps, %lld in first-come order; longest wait %lld of %lld ms\n",
                      (long long)m->swaps, (long long)first_come, (long long)m->longest_wait_ms,
                      (long long)run->longest_wait_ms);
        assert_true(m->longest_wait_ms <= run->longest_wait_ms);
        assert_true(4 * m->swaps <= first_come);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_who_gives_way),    cmocka_unit_test(test_when_it_gives_way),
        cmocka_unit_test(test_the_line),         cmocka_unit_test(test_updates),
        cmocka_unit_test(test_starts_that_hang), cmocka_unit_test(test_ten_services_on_one_card),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
