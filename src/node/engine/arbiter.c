/* Puts the pods and the gateway's queues before the policy of spec/share.h, and carries out what it
 * decides. It runs only while some pod waits for room. */
#include "api/keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "node/engine/state.h"
#include "node/spec/schedule.h"

enum {
    RECONSIDER_GAP_MS = 5, /* a fast revision may fall idle thousands of times a second */
    CALLER_CHECK_MS = 500, /* no event says that a caller has given up */
};

struct survey {
    struct share share;
    json_t *resources; /* as keys: those that someone waits for */
    struct share_service *services;
    struct pod **holders, **waiters;
    int64_t *amounts, *next_amounts;
};

void arbiter_wake(struct engine *engine)
{
    if (!list_empty(&engine->line))
        delay_start(engine->arbiter_timer, 0);
}

void arbiter_reconsider(struct engine *engine)
{
    int64_t pause_ms = engine->arbitrated_ms + RECONSIDER_GAP_MS - clock_mono_ms();
    if (!list_empty(&engine->line))
        delay_start(engine->arbiter_timer, MAX(pause_ms, 0));
}

enum share_state arbiter_state_of(const struct pod *pod)
{
    enum nap_stage stage = pod->nap.stage;
    if (pod->stopping || pod->finished || (stage > NAP_AWAKE && stage < NAP_RESTING))
        return SHARE_LEAVING;
    if (stage == NAP_RESTING)
        return SHARE_NAPPING;
    if (pod->failure_reason)
        return SHARE_BROKEN;
    bool has_served = pod_revision(pod) ? pod->announced : pod->conditions[POD_CONDITION_READY];
    return has_served && stage == NAP_AWAKE ? SHARE_SERVING : SHARE_STARTING;
}

static struct share_service describe_service(const struct pod *pod)
{
    const struct node_hooks *hooks = &pod->engine->hooks;
    const struct workload *workload = pod->workload;
    const json_t *plan = workload->plan ?: pod->plan, *template = obj_get(plan, "template");
    if (!pod_revision(pod))
        return (struct share_service){.plain = true};
    bool wakes = pod->room.lent || (pod->announced && pod->nap.settings.wake_hook);
    struct share_service service = {
        .family = obj_label(template, LABEL_CONFIGURATION_UID),
        .floor = workload->given_up ? 0 : (int)obj_int(plan, "share.floor", 0),
        .on_trial = !workload->given_up && obj_get(plan, "share.onTrial") &&
                    !obj_get(plan, "share.unreachable"),
        .proven_ms = workload->proven_ms,
        .waiting_since_ms = hooks->waiting_since(hooks->arg, pod_namespace(pod), pod_revision(pod)),
        .start_ms = wakes ? workload->wake_ms : workload->start_ms,
        .leave_ms = workload->leave_ms,
        .deadline_ms = 1000 * obj_int(plan, "share.deadline", PLAN_USUAL_DEADLINE_S),
        .deadline_firm = obj_annotation(template, ANNOTATION_PROGRESS_DEADLINE) != NULL,
        .timeout_ms = pod_grace_ms(pod),
    };
    text_to_i64(obj_label(template, LABEL_CONFIGURATION_GENERATION) ?: "", 0, INT64_MAX,
                &service.generation);
    return service;
}

static size_t service_of(struct survey *survey, struct map *seen, const struct pod *pod)
{
    struct share_service *service = map_get(seen, pod->workload->key);
    if (!service) {
        service = &survey->services[survey->share.service_count++];
        *service = describe_service(pod);
        map_put(seen, pod->workload->key, service);
    }
    return service - survey->services;
}

/* With `napper`, only what that pod keeps in a nap. */
static const int64_t *lay_out(struct survey *survey, const json_t *amounts,
                              const struct pod *napper)
{
    const int64_t *first = survey->next_amounts;
    obj_each_key(resource, survey->resources)
        *survey->next_amounts++ =
            !napper || room_kept_in_nap(napper, resource) ? schedule_amount(amounts, resource) : 0;
    return first;
}

static bool holds_any(const struct survey *survey, const struct pod *pod)
{
    obj_each_key(resource, survey->resources)
        if (schedule_amount(pod->room.holds, resource))
            return true;
    return false;
}

static struct share_holder describe_holder(struct survey *survey, const struct pod *pod)
{
    const struct node_hooks *hooks = &pod->engine->hooks;
    struct share_holder holder = {
        .state = arbiter_state_of(pod),
        .since_ms = pod->room.since_ms,
        .holds = lay_out(survey, pod->room.holds, NULL),
    };
    if (holder.state == SHARE_LEAVING ? nap_is_near(pod)
                                      : holder.state == SHARE_SERVING && nap_possible(pod))
        holder.keeps = lay_out(survey, pod->room.holds, pod);
    if (holder.state == SHARE_SERVING && pod->announced) {
        struct node_pod_use use =
            hooks->watch(hooks->arg, pod_namespace(pod), pod_revision(pod), pod->name);
        holder.busy = use.load > 0;
        holder.last_end_ms = use.last_end_ms;
    }
    return holder;
}

/* `first` is any pod that waits: all plans say the same of the machine. */
static void survey_init(struct survey *survey, struct engine *engine, const struct pod *first)
{
    struct share *share = &survey->share;
    size_t pods = engine->pods.count;
    survey->resources = json_object();
    list_foreach(pod, &engine->line, struct pod, room.line)
        json_object_update(survey->resources, pod->room.wants);
    *share = (struct share){
        .least_stay_ms = obj_int(first->plan, "sharing.leastStay", 0),
        .longest_wait_ms = obj_int(first->plan, "sharing.longestWait", 0),
        .resource_count = json_object_size(survey->resources),
        .services = survey->services = xcalloc(pods, sizeof *share->services),
        .holders = xcalloc(pods, sizeof *share->holders),
        .waiters = xcalloc(pods, sizeof *share->waiters),
    };
    survey->holders = xcalloc(pods, sizeof(struct pod *));
    survey->waiters = xcalloc(pods, sizeof(struct pod *));
    share->free = survey->next_amounts = survey->amounts =
        xcalloc((3 * pods + 1) * share->resource_count, sizeof *survey->amounts);
    obj_each_key(resource, survey->resources)
        *survey->next_amounts++ = room_free(first, resource);

    scoped(map_fini) struct map seen = {0};
    list_foreach(pod, &engine->line, struct pod, room.line) {
        survey->waiters[share->waiter_count] = pod;
        share->waiters[share->waiter_count++] =
            (struct share_waiter){.service = service_of(survey, &seen, pod),
                                  .since_ms = pod->room.since_ms,
                                  .needs = lay_out(survey, pod->room.wants, NULL)};
    }
    map_foreach(entry, &engine->pods) {
        struct pod *pod = entry->value;
        if (!holds_any(survey, pod))
            continue;
        survey->holders[share->holder_count] = pod;
        share->holders[share->holder_count] = describe_holder(survey, pod);
        share->holders[share->holder_count++].service = service_of(survey, &seen, pod);
    }
}

static void survey_fini(struct survey *survey)
{
    json_decref(survey->resources);
    free(survey->share.holders);
    free(survey->share.waiters);
    free(survey->services);
    free(survey->holders);
    free(survey->waiters);
    free(survey->amounts);
}

/* It is remembered like a crash, so that its Revision fails now and says why. */
static void blame(struct pod *pod)
{
    int64_t took_ms = (clock_mono_ms() - pod->room.since_ms) / 1000 * 1000;
    pod_each_container(container, pod) {
        if (!container_alive(container) || health_ready(container) || container->killed_for)
            continue;
        pod->crashing = true;
        container->killed_for =
            xasprintf("It was stopped, since it was not ready after %s and requests that wait for "
                      "its room would have timed out. If it only needs longer, set the "
                      "annotation " ANNOTATION_PROGRESS_DEADLINE ".",
                      duration_format(took_ms).text);
    }
}

static void carry_out(struct pod *pod, const struct share_holder *holder)
{
    if (holder->too_slow)
        blame(pod);
    if (holder->state != SHARE_LEAVING && holder->verdict != SHARE_STAY)
        nap_give_way(pod, holder->verdict == SHARE_STOP);
    else if (holder->verdict == SHARE_STAY)
        nap_take_back(pod);
    if (holder->verdict == SHARE_STOP && pod_revision(pod))
        pod_hurry(pod);
}

static void answer(struct pod *pod, const struct share_waiter *waiter)
{
    pod->room.admitted = waiter->admitted;
    if (waiter->admitted)
        pod_advance(pod);
    else if (waiter->pointless && pod->room.wants && !obj_get(pod->plan, "share.onTrial"))
        workload_note_yield(pod); /* its callers have left, or the autoscaler is behind */
}

void arbiter_run(void *arg)
{
    struct engine *engine = arg;
    const struct pod *first = list_first(&engine->line, struct pod, room.line);
    /* Before the gateway is read, so that no later change goes unheard. */
    engine->contended = first != NULL;
    engine->arbitrated_ms = clock_mono_ms();
    if (!first) {
        map_foreach(entry, &engine->pods)
            nap_take_back(entry->value);
        return;
    }

    scoped(survey_fini) struct survey survey = {0};
    survey_init(&survey, engine, first);
    const struct share *share = &survey.share;
    int64_t again_ms = share_decide(share, engine->arbitrated_ms);
    for (size_t i = 0; i < share->waiter_count; i++)
        if (share->services[share->waiters[i].service].waiting_since_ms)
            again_ms = MIN(again_ms, engine->arbitrated_ms + CALLER_CHECK_MS);
    if (again_ms != SHARE_NEVER)
        delay_start(engine->arbiter_timer, again_ms - engine->arbitrated_ms);
    for (size_t i = 0; i < share->holder_count; i++)
        carry_out(survey.holders[i], &share->holders[i]);
    /* Sleepers first, since they need the very devices that they had, and the others take any. */
    for (size_t i = 0; i < share->waiter_count; i++)
        if (survey.waiters[i]->room.lent)
            answer(take(survey.waiters[i]), &share->waiters[i]);
    for (size_t i = 0; i < share->waiter_count; i++)
        if (survey.waiters[i])
            answer(survey.waiters[i], &share->waiters[i]);
    list_foreach(pod, &engine->line, struct pod, room.line) {
        scoped(free_drop) char *cause = room_describe_wait(pod);
        pod_set_unscheduled(pod, cause, true);
    }
}
