#include "node/spec/share.h"

#include "base/alloc.h"
#include "base/text.h"

enum {
    STAY_PER_START = 4, /* so that at most a fifth of a busy device's time goes to loading */
    /* During its stay, a pod is not idle just because its client is between two requests. */
    PAUSE_MIN_MS = 100,
    PAUSE_MAX_MS = 2000,
    HANDOVER_MS = 2000,    /* for the Route to move to a new revision that has become ready */
    BACKLOG_CHECK_MS = 10, /* no event says that the head of a queue has moved */
    ABORT_MS = 5000,       /* for a pod that is not ready to be stopped and removed */
};

enum claim {
    CLAIM_URGENT, /* requests with no pod, min-scale or a new revision: may drain a busy pod */
    CLAIM_IDLE,   /* one more pod for requests that queue: may take an idle one's place */
    CLAIM_UNUSED, /* nobody waits for it: takes only what nobody uses */
};

struct place {
    struct share_waiter *waiter;
    const struct share_service *service;
    enum claim claim;
    int64_t since_ms;
};

struct pick {
    struct share_holder *holder;
    int64_t at_ms;
    bool naps;
};

struct round {
    const struct share *share;
    int64_t now_ms;
    struct place *line;
    int64_t *free;   /* and not promised to anyone */
    int64_t *coming; /* the same, of what the pods that give way will leave */
    int64_t *lack;   /* of the waiter in hand */
    int *active;     /* for each service, the pods that stay and do not nap */
    int *starting;   /* and those of them that are not ready yet */
    bool *taken;     /* for each holder, whether a waiter counts on it */
    struct pick *picks;
    size_t pick_count;
};

#define each_resource(r, round) for (size_t r = 0; (r) < (round)->share->resource_count; (r)++)

static bool is_active(const struct share_holder *holder)
{
    return holder->state != SHARE_LEAVING && holder->state != SHARE_NAPPING;
}

static bool are_kin(const struct share_service *a, const struct share_service *b)
{
    return a->family && text_eq(a->family, b->family);
}

static bool succeeds(const struct share_service *newer, const struct share_service *older)
{
    return are_kin(newer, older) && newer->on_trial && newer->generation > older->generation;
}

static void count_pod(struct round *round, const struct share_holder *holder, int sign)
{
    round->active[holder->service] += sign * is_active(holder);
    round->starting[holder->service] += sign * (holder->state == SHARE_STARTING);
}

/* The line */

static int compare_places(const void *left, const void *right)
{
    const struct place *a = left, *b = right;
    if (a->claim != b->claim)
        return a->claim < b->claim ? -1 : 1;
    if (a->since_ms != b->since_ms)
        return a->since_ms < b->since_ms ? -1 : 1;
    return a->waiter < b->waiter ? -1 : 1;
}

/* A service that has just had its turn goes to the back, however old its requests are. */
static void form_line(struct round *round)
{
    const struct share *share = round->share;
    scoped(free_drop) int *ahead = xcalloc(share->service_count + 1, sizeof *ahead);
    for (size_t i = 0; i < share->waiter_count; i++) {
        struct share_waiter *waiter = &share->waiters[i];
        const struct share_service *service = &share->services[waiter->service];
        int pods = round->active[waiter->service] + ahead[waiter->service]++;
        bool requested = service->waiting_since_ms != 0;
        enum claim claim = pods < MAX(service->floor, requested) ? CLAIM_URGENT
                           : requested || service->plain         ? CLAIM_IDLE
                                                                 : CLAIM_UNUSED;
        int64_t since_ms = pods < service->floor ? waiter->since_ms
                                                 : MAX(waiter->since_ms, service->waiting_since_ms);
        round->line[i] = (struct place){waiter, service, claim, since_ms};
        waiter->admitted = false;
        waiter->pointless = claim == CLAIM_UNUSED && !round->active[waiter->service];
    }
    qsort(round->line, share->waiter_count, sizeof *round->line, compare_places);
}

static bool compete(const struct round *round, const struct place *a, const struct place *b)
{
    each_resource(r, round) if (a->waiter->needs[r] > round->share->free[r] &&
                                b->waiter->needs[r]) return true;
    return false;
}

/* The last moment at which `first` can get its room if neither it nor anyone behind it is to wait
 * too long, given the shortest turns. A quarter of the longest wait is kept for bad estimates. */
static int64_t due_ms(const struct round *round, const struct place *first)
{
    const struct share *share = round->share;
    int64_t due = SHARE_NEVER, turns_ms = 0;
    for (const struct place *place = first;
         place < round->line + share->waiter_count && place->claim == CLAIM_URGENT; place++) {
        if (!compete(round, first, place))
            continue;
        int64_t since_ms = place->service->waiting_since_ms ?: place->since_ms;
        turns_ms += place->service->start_ms;
        due = MIN(due, since_ms + share->longest_wait_ms * 3 / 4 - turns_ms);
        turns_ms += place->service->leave_ms;
    }
    return due;
}

/* When a pod gives way */

static int64_t stay_end_ms(const struct round *round, const struct share_holder *holder,
                           int64_t due)
{
    const struct share_service *own = &round->share->services[holder->service];
    int64_t stay_ms = MAX(round->share->least_stay_ms, STAY_PER_START * own->start_ms);
    return MIN(holder->since_ms + stay_ms, due - own->leave_ms);
}

/* A start cannot be told from a hang, and ending a trial fails a revision. So it goes on until the
 * last moment that still saves the requests in the line, and longer than such a start usually
 * takes. Another Service's short timeout does not count, or it would bar every slow starter. */
static int64_t start_end_ms(const struct round *round, const struct share_holder *holder,
                            const struct place *first)
{
    const struct share *share = round->share;
    const struct share_service *own = &share->services[holder->service];
    int64_t end_ms = holder->since_ms + own->deadline_ms;
    if (own->deadline_firm || !(own->on_trial || own->start_ms))
        return end_ms;
    for (const struct place *place = first;
         place < round->line + share->waiter_count && place->claim == CLAIM_URGENT; place++) {
        const struct share_service *other = place->service;
        if (other == own || !other->waiting_since_ms || !other->timeout_ms ||
            !compete(round, first, place))
            continue;
        bool kin = are_kin(own, other);
        int64_t patience_ms = MAX(other->timeout_ms * 9 / 10, kin ? 0 : share->longest_wait_ms);
        int64_t last_ms = other->waiting_since_ms + patience_ms - other->start_ms - ABORT_MS;
        int64_t usual_ms = MAX(own->start_ms, kin ? other->start_ms : 0);
        end_ms = MIN(end_ms, MAX(last_ms, holder->since_ms + usual_ms * 5 / 4 + HANDOVER_MS));
    }
    return end_ms;
}

static int64_t serving_until_ms(const struct round *round, const struct share_holder *holder,
                                enum claim claim, int64_t stay_end)
{
    const struct share_service *own = &round->share->services[holder->service];
    if (!holder->busy && !own->waiting_since_ms) {
        int64_t pause_ms = MIN(MAX(own->start_ms / 10, PAUSE_MIN_MS), PAUSE_MAX_MS);
        return MIN(stay_end, MAX(holder->last_end_ms, holder->since_ms) + pause_ms);
    }
    if (claim != CLAIM_URGENT)
        return SHARE_NEVER;
    /* A turn serves at least those who waited for it. */
    bool backlog = own->waiting_since_ms && own->waiting_since_ms <= holder->since_ms &&
                   round->active[holder->service] == 1;
    return backlog ? MAX(stay_end, round->now_ms + BACKLOG_CHECK_MS) : stay_end;
}

static int64_t gives_way_ms(const struct round *round, const struct share_holder *holder,
                            const struct place *place, int64_t due)
{
    const struct share_service *own = &round->share->services[holder->service];
    const struct share_service *other = place->service;
    if (holder->state == SHARE_LEAVING)
        return 0;
    if (own == other || own->plain)
        return SHARE_NEVER;
    if (holder->state == SHARE_NAPPING)
        return own->waiting_since_ms && own->waiting_since_ms < place->since_ms ? SHARE_NEVER : 0;
    if (place->claim == CLAIM_UNUSED)
        return SHARE_NEVER;

    bool kin = are_kin(own, other), succeeded = succeeds(other, own);
    if (own->on_trial)
        return succeeded || holder->state == SHARE_BROKEN ? 0 : start_end_ms(round, holder, place);
    /* Between the revisions of one Service, min-scale would bar every update, and every request to
     * the one that has no pod. */
    bool shut_out = other->waiting_since_ms && !round->active[place->waiter->service];
    int active = round->active[holder->service];
    if (active <= own->floor && !succeeded && !(kin && shut_out))
        return SHARE_NEVER;
    if (holder->state == SHARE_BROKEN)
        return 0;
    if (holder->state == SHARE_SERVING && round->starting[holder->service])
        return SHARE_NEVER; /* a service keeps a pod that works rather than one that may */

    bool has_stay = !succeeded && (active == 1 || place->claim != CLAIM_URGENT);
    int64_t stay_end = has_stay ? stay_end_ms(round, holder, due) : 0;
    if (holder->state == SHARE_STARTING)
        return has_stay && own->waiting_since_ms ? start_end_ms(round, holder, place) : stay_end;
    int64_t handover_end = kin && !succeeded && own->proven_ms ? own->proven_ms + HANDOVER_MS : 0;
    return MAX(serving_until_ms(round, holder, place->claim, stay_end), handover_end);
}

/* Choosing pods */

static int64_t released(const struct pick *pick, size_t r)
{
    return pick->holder->holds[r] - (pick->naps ? pick->holder->keeps[r] : 0);
}

/* A nap will do if it keeps nothing that is lacking. One that is leaving has made its choice. */
static bool would_nap(const struct round *round, const struct share_holder *holder)
{
    if (!holder->keeps || holder->state == SHARE_LEAVING)
        return holder->keeps;
    each_resource(r, round) if (round->lack[r] > 0 && holder->keeps[r]) return false;
    return true;
}

static bool helps(const struct round *round, const struct pick *pick)
{
    each_resource(r, round) if (round->lack[r] > 0 && released(pick, r) > 0) return true;
    return false;
}

static bool goes_before(const struct pick *a, const struct pick *b)
{
    const struct share_holder *x = a->holder, *y = b->holder;
    if (a->at_ms != b->at_ms)
        return a->at_ms < b->at_ms;
    if (x->busy != y->busy && x->state != SHARE_LEAVING && y->state != SHARE_LEAVING)
        return y->busy;
    if (x->state != y->state)
        return x->state < y->state;
    if (x->busy)
        return x->since_ms < y->since_ms;
    return MAX(x->last_end_ms, x->since_ms) < MAX(y->last_end_ms, y->since_ms);
}

/* With `sign` -1, undoes that. */
static void count_on(struct round *round, const struct pick *pick, int sign)
{
    round->taken[pick->holder - round->share->holders] = sign > 0;
    count_pod(round, pick->holder, -sign);
    each_resource(r, round) round->lack[r] -= sign * released(pick, r);
}

static bool lacks(const struct round *round)
{
    each_resource(r, round) if (round->lack[r] > 0) return true;
    return false;
}

static bool pick_next(struct round *round, const struct place *place, int64_t due)
{
    struct pick best = {0};
    for (size_t i = 0; i < round->share->holder_count; i++) {
        struct share_holder *holder = &round->share->holders[i];
        struct pick pick = {.holder = holder, .naps = would_nap(round, holder)};
        if (round->taken[i] || !helps(round, &pick))
            continue;
        pick.at_ms = MAX(gives_way_ms(round, holder, place, due), round->now_ms);
        if (pick.at_ms < SHARE_NEVER && (!best.holder || goes_before(&pick, &best)))
            best = pick;
    }
    if (best.holder) {
        count_on(round, &best, 1);
        round->picks[round->pick_count++] = best;
    }
    return best.holder;
}

/* A large pod that was picked late may make up for small ones before it. */
static void spare_needless(struct round *round)
{
    for (size_t i = round->pick_count; i--;) {
        count_on(round, &round->picks[i], -1);
        if (lacks(round))
            count_on(round, &round->picks[i], 1);
        else
            round->picks[i] = round->picks[--round->pick_count];
    }
}

/* Nobody goes unless that makes enough room. */
static bool pick_all(struct round *round, const struct place *place)
{
    int64_t due = due_ms(round, place);
    round->pick_count = 0;
    while (lacks(round)) {
        if (pick_next(round, place, due))
            continue;
        while (round->pick_count)
            count_on(round, &round->picks[--round->pick_count], -1);
        return false;
    }
    spare_needless(round);
    return true;
}

/* Returns when its pods can give way, if that is later. Those behind it get nothing that it counts
 * on, or a stream of small pods would starve a large one. */
static int64_t serve(struct round *round, const struct place *place)
{
    const int64_t *needs = place->waiter->needs;
    bool fits = true;
    each_resource(r, round)
    {
        fits = fits && needs[r] <= round->free[r];
        round->lack[r] = needs[r] - round->free[r] - round->coming[r];
    }
    if (!pick_all(round, place))
        return SHARE_NEVER;
    place->waiter->admitted = fits;

    int64_t at_ms = round->now_ms;
    for (size_t i = 0; i < round->pick_count; i++)
        at_ms = MAX(at_ms, round->picks[i].at_ms);
    for (size_t i = 0; i < round->pick_count; i++) {
        const struct pick *pick = &round->picks[i];
        struct share_holder *holder = pick->holder;
        const struct share_service *own = &round->share->services[holder->service];
        if (at_ms > round->now_ms && holder->state != SHARE_LEAVING)
            continue;
        holder->verdict = pick->naps ? SHARE_NAP : SHARE_STOP;
        holder->too_slow = holder->state == SHARE_STARTING && own->on_trial &&
                           !succeeds(place->service, own) &&
                           at_ms < holder->since_ms + own->deadline_ms;
    }
    each_resource(r, round)
    {
        round->free[r] -= MIN(needs[r], round->free[r]);
        round->coming[r] = -round->lack[r] - round->free[r];
    }
    return at_ms > round->now_ms ? at_ms : SHARE_NEVER;
}

int64_t share_decide(const struct share *share, int64_t now_ms)
{
    size_t resources = share->resource_count, holders = share->holder_count;
    scoped(free_drop) int64_t *amounts = xcalloc(3 * resources + 1, sizeof *amounts);
    scoped(free_drop) struct place *line = xcalloc(share->waiter_count + 1, sizeof *line);
    scoped(free_drop) int *counts = xcalloc(2 * share->service_count + 1, sizeof *counts);
    scoped(free_drop) bool *taken = xcalloc(holders + 1, sizeof *taken);
    scoped(free_drop) struct pick *picks = xcalloc(holders + 1, sizeof *picks);
    struct round round = {.share = share,
                          .now_ms = now_ms,
                          .line = line,
                          .free = amounts,
                          .coming = amounts + resources,
                          .lack = amounts + 2 * resources,
                          .active = counts,
                          .starting = counts + share->service_count,
                          .taken = taken,
                          .picks = picks};
    each_resource(r, &round) round.free[r] = MAX(share->free[r], 0);
    for (size_t i = 0; i < holders; i++) {
        share->holders[i].verdict = SHARE_STAY;
        share->holders[i].too_slow = false;
        count_pod(&round, &share->holders[i], 1);
    }
    form_line(&round);

    int64_t again_ms = SHARE_NEVER;
    for (size_t i = 0; i < share->waiter_count; i++) {
        int64_t at_ms = serve(&round, &line[i]);
        again_ms = MIN(again_ms, at_ms);
    }
    return again_ms;
}
