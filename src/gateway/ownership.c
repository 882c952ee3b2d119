#include "gateway/ownership.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"
#include "gateway/queue_private.h"

enum {
    GUEST_TIMEOUT_S = 300
};

struct ownership {
    pthread_mutex_t lock; /* of `owners`; taken after a queue's */
    struct shard_owner owners[SHARD_COUNT];
    json_t *leftovers;  /* the others', as last set */
    bool may_have_left; /* leftovers of its own */
};

void queues_share(struct queues *queues)
{
    queues->ownership = xmalloc(sizeof *queues->ownership);
    *queues->ownership = (struct ownership){.lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < SHARD_COUNT; i++)
        queues->ownership->owners[i].state = SHARD_UNOWNED;
}

void ownership_free(struct ownership *ownership)
{
    if (ownership)
        json_decref(ownership->leftovers);
    free(ownership);
}

static struct shard_owner owner_of(const struct queue *queue)
{
    struct ownership *ownership = queue->queues->ownership;
    if (queue->queues->left || text_eq(queue->key, QUEUE_FOR_GUEST))
        return (struct shard_owner){SHARD_ELSEWHERE, queue->queues->successor};
    if (!ownership || !queue->concurrency)
        return (struct shard_owner){.state = SHARD_HERE};
    pthread_mutex_lock(&ownership->lock);
    struct shard_owner owner = ownership->owners[hash_name(slice_of(queue->key)) % SHARD_COUNT];
    pthread_mutex_unlock(&ownership->lock);
    return owner;
}

enum queue_answer ownership_answer(const struct queue *queue)
{
    struct shard_owner owner = owner_of(queue);
    if (owner.state == SHARD_CUT_OFF)
        return QUEUE_TURNED_AWAY;
    return owner.state == SHARD_ELSEWHERE && !queue->owner_resting ? QUEUE_RECALLED : QUEUE_WAIT;
}

void ownership_follow(struct queue *queue)
{
    queue->away = owner_of(queue).state != SHARD_HERE;
    enum queue_answer answer = ownership_answer(queue);
    if (answer == QUEUE_TURNED_AWAY)
        queue_turn_away(queue, CUT_OFF_REASON, CUT_OFF_MESSAGE);
    else if (answer == QUEUE_RECALLED)
        queue_turn_away(queue, NULL, NULL);
    else
        queue_dispatch(queue, NULL);
}

bool queue_is_away(const struct queue *queue)
{
    return queue->away;
}

bool queue_find_owner(struct queue *queue, union address *owner)
{
    if (!queue->away || queue->owner_resting)
        return false;
    struct shard_owner found = owner_of(queue);
    *owner = found.address;
    return found.state == SHARD_ELSEWHERE;
}

bool queue_owner_refused(struct queue *queue)
{
    return !atomic_exchange(&queue->owner_resting, true);
}

void queue_owner_rouse(struct queue *queue)
{
    HOLD(hold, queue);
    queue->owner_resting = false;
    ownership_follow(queue);
}

/* A queue's hooks may look up queues, so the visits come after the table is let go. */
static void visit_queues(struct queues *queues, bool (*wanted)(const struct queue *),
                         void (*visit)(struct queue *, json_t *out), json_t *out)
{
    pthread_mutex_lock(&queues->lock);
    scoped(free_drop) struct queue **found =
        xreallocarray(NULL, queues->by_name.count + 1, sizeof *found);
    size_t count = 0;
    map_foreach(entry, &queues->by_name)
        if (wanted(entry->value))
            found[count++] = queue_ref(entry->value);
    pthread_mutex_unlock(&queues->lock);
    for (size_t i = 0; i < count; i++) {
        visit(found[i], out);
        queue_unref(found[i]);
    }
}

static bool is_limited(const struct queue *queue)
{
    return queue->concurrency > 0;
}

static void follow(struct queue *queue, json_t *out)
{
    (void)out;
    HOLD(hold, queue);
    ownership_follow(queue);
}

void queues_set_owners(struct queues *queues, const struct shard_owner owners[SHARD_COUNT])
{
    struct ownership *ownership = queues->ownership;
    pthread_mutex_lock(&ownership->lock);
    memcpy(ownership->owners, owners, sizeof ownership->owners);
    pthread_mutex_unlock(&ownership->lock);
    visit_queues(queues, is_limited, follow, NULL);
    ownership->may_have_left = true;
}

static json_t *read_loads(struct queue *queue)
{
    HOLD(hold, queue);
    json_t *loads = json_object();
    for (size_t i = 0; i < pod_set_count(queue->pods); i++) {
        const struct pod *pod = queue->pods->pods[i];
        uint32_t load = pod_own_load(pod);
        if (load && !pod->superseded)
            json_object_set_new(loads, pod->name, json_integer(load));
    }
    return loads;
}

static bool may_have_leftovers(const struct queue *queue)
{
    return queue->away && queue->lanes;
}

static void add_leftovers(struct queue *queue, json_t *out)
{
    json_auto_t *loads = read_loads(queue);
    if (json_object_size(loads))
        json_object_set(out, queue->key, loads);
}

static bool is_any(const struct queue *queue)
{
    (void)queue;
    return true;
}

void queues_leave(struct queues *queues)
{
    queues->left = true;
    visit_queues(queues, is_any, follow, NULL);
}

json_t *queues_read_loads(struct queues *queues)
{
    json_t *loads = json_object();
    visit_queues(queues, may_have_leftovers, add_leftovers, loads);
    return loads;
}

struct queue *queues_open_for_guest(struct queues *queues)
{
    struct queue *queue = queue_open(queues, "", "");
    queue_set_limits(queue, (struct queue_limits){
                                .exists = true, .unscaled = true, .timeout_s = GUEST_TIMEOUT_S});
    return queue;
}

json_t *queues_read_leftovers(struct queues *queues)
{
    json_t *leftovers = json_object();
    if (queues->ownership->may_have_left)
        visit_queues(queues, may_have_leftovers, add_leftovers, leftovers);
    queues->ownership->may_have_left = json_object_size(leftovers) > 0;
    return leftovers;
}

void ownership_reserve(const struct queue *queue, struct pod *pod)
{
    json_int_t wanted =
        pod->superseded ? 0 : json_integer_value(json_object_get(queue->leftovers, pod->name));
    uint32_t reserved = MIN(MAX(wanted, 0), POD_LOAD / 2);
    pod->state += reserved - pod->reserved;
    pod->reserved = reserved;
}

static void set_leftovers(struct queues *queues, const char *key, const json_t *loads)
{
    struct slice name = slice_of(key);
    scoped(free_drop) char *ns = slice_dup(slice_cut(&name, '/'));
    scoped(queue_drop) struct queue *queue = queue_find(queues, ns, name.data);
    if (!queue)
        return;
    HOLD(hold, queue);
    json_decref(queue->leftovers);
    queue->leftovers = json_deep_copy(loads);
    struct pod_set *pods = pod_set_ref(queue->pods);
    for (size_t i = 0; i < pod_set_count(pods); i++) {
        ownership_reserve(queue, pods->pods[i]);
        queue_forget_if_drained(&hold, pods->pods[i]);
    }
    pod_set_unref(pods);
    queue_dispatch(queue, NULL);
}

void queues_set_leftovers(struct queues *queues, const json_t *leftovers)
{
    json_auto_t *before = queues->ownership->leftovers;
    queues->ownership->leftovers = json_deep_copy(leftovers);
    obj_each_key(key, before)
        if (!json_object_get(leftovers, key))
            set_leftovers(queues, key, NULL);
    obj_each_key(key, leftovers)
        set_leftovers(queues, key, json_object_get(leftovers, key));
}

static bool has_news(const struct queue *queue)
{
    const struct lane *lanes = queue->lanes;
    struct gateway_demand now = {0};
    for (unsigned i = 0; lanes && i < queue->queues->loops; i++)
        demand_add(&lanes[i].demand, 0, &now);
    return !queue->unscaled &&
           (now.open || queue->taken.open || now.requests != queue->taken.requests);
}

static void add_demand(struct queue *queue, json_t *out)
{
    struct gateway_demand now = queue_read_demand(queue, clock_mono_ns() / 1000);
    json_object_set_new(out, queue->key,
                        json_pack("{s:I, s:I, s:I, s:I, s:o}", "requests",
                                  (json_int_t)(now.requests - queue->taken.requests), "requestUs",
                                  (json_int_t)(now.request_us - queue->taken.request_us), "open",
                                  (json_int_t)now.open, "waiting", (json_int_t)now.waiting, "pods",
                                  read_loads(queue)));
    queue->taken = (struct taken){now.requests, now.request_us, now.open};
}

json_t *queues_take_demand(struct queues *queues)
{
    json_t *demand = json_object();
    visit_queues(queues, has_news, add_demand, demand);
    return demand;
}
