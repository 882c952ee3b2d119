#include "serving/rollout.h"

#include <math.h>

#include "base/json.h"
#include "base/text.h"
#include "serving/traffic.h"

#define NS_PER_MS 1000000
#define NS_PER_S 1e9

static int64_t percent_of(const json_t *item)
{
    return obj_int(item, "percent", 0);
}

static void add_percent(json_t *item, int64_t amount)
{
    obj_set(item, "percent", json_integer(percent_of(item) + amount));
}

static json_t *share_new(const char *revision, int64_t percent)
{
    return json_pack("{s:s, s:I}", "revisionName", revision, "percent", (json_int_t)percent);
}

static json_t *find_entry(const json_t *rollout, const char *tag, const char *configuration)
{
    obj_each(entry, obj_get(rollout, "configurations"))
        if (text_eq(obj_str(entry, "tag"), tag) &&
            text_eq(obj_str(entry, "configurationName"), configuration))
            return entry;
    return NULL;
}

static bool entry_done(const json_t *entry)
{
    return json_array_size(obj_get(entry, "revisions")) < 2;
}

static json_t *newest_share(const json_t *entry)
{
    const json_t *shares = obj_get(entry, "revisions");
    return json_array_get(shares, json_array_size(shares) - 1);
}

/* Counts the target towards the end state of the host with this tag. */
static void add_goal(json_t *rollout, const char *tag, const json_t *target, int64_t percent)
{
    const char *configuration = obj_str(target, "configurationName");
    json_t *entry = find_entry(rollout, tag, configuration);
    if (!entry) {
        entry =
            json_pack("{s:s, s:s*, s:[o], s:{}}", "configurationName", configuration, "tag", tag,
                      "revisions", share_new(obj_str(target, "revisionName"), 0), "stepParams");
        json_array_append_new(obj_ensure_array(rollout, "configurations"), entry);
    }
    add_percent(entry, percent);
    add_percent(newest_share(entry), percent);
}

/* Takes up to `amount` from one end of the shares, and drops those that it empties. */
static void drain(json_t *shares, int64_t amount, bool newest_first)
{
    while (amount > 0 && json_array_size(shares)) {
        size_t index = newest_first ? json_array_size(shares) - 1 : 0;
        json_t *share = json_array_get(shares, index);
        int64_t taken = MIN(amount, percent_of(share));
        add_percent(share, -taken);
        amount -= taken;
        if (percent_of(share) == 0)
            json_array_remove(shares, index);
    }
}

static int64_t total_of(const json_t *shares)
{
    int64_t total = 0;
    obj_each(share, shares)
        total += percent_of(share);
    return total;
}

/* The shares of `before` that stay with Revisions other than `goal`. */
static json_t *older_shares(const json_t *before, const char *goal, const json_t *usable)
{
    json_t *shares = json_array();
    obj_each(share, obj_get(before, "revisions")) {
        const char *name = obj_str(share, "revisionName");
        if (name && !text_eq(name, goal) && json_object_get(usable, name) &&
            percent_of(share) > 0 && percent_of(share) <= 100)
            json_array_append_new(shares, share_new(name, percent_of(share)));
    }
    return shares;
}

/* A step takes no less time than the Ingress took to follow the first. */
static void plan_steps(json_t *params, int64_t percent, const struct rollout_input *input)
{
    double now_ns = (double)input->now_ms * NS_PER_MS;
    double least_s = fmax(1, ceil((now_ns - (double)obj_int(params, "starttime", 0)) / NS_PER_S));
    double left_s = fmax(1, (double)input->duration_ms / 1000 - least_s);
    double rest = (double)(percent - 1), steps = fmin(fmax(1, left_s / least_s), rest);
    obj_set(params, "stepSize", json_integer(llround(rest / steps)));
    obj_set(params, "stepDuration", json_integer(llround(left_s / steps * NS_PER_S)));
}

static void schedule_step(json_t *params, int64_t now_ns)
{
    int64_t due_ns = 0;
    if (__builtin_add_overflow(now_ns, obj_int(params, "stepDuration", 0), &due_ns))
        due_ns = INT64_MAX;
    obj_set(params, "nextStepTime", json_integer(due_ns));
}

/* Holds `entry`, an end state, back to where the rollout has come since `before`. */
static void step_entry(json_t *entry, const json_t *before, const struct rollout_input *input)
{
    int64_t percent = percent_of(entry), now_ns = input->now_ms * NS_PER_MS;
    const char *goal = obj_str(newest_share(entry), "revisionName");
    bool started = text_eq(obj_str(newest_share(before), "revisionName"), goal);
    json_auto_t *older = older_shares(before, goal, input->usable);
    json_auto_t *params = started ? json_deep_copy(obj_get(before, "stepParams")) : NULL;

    if (!json_is_object(params)) {
        json_decref(params);
        params = json_pack("{s:I}", "starttime", (json_int_t)now_ns);
        /* The new Revision starts with one percent, also if the Configuration's share has grown. */
        if (json_array_size(older))
            add_percent(json_array_get(older, json_array_size(older) - 1),
                        MAX(0, percent - total_of(older)));
        drain(older, 1, true);
    } else if (obj_int(params, "stepSize", 0) <= 0) {
        if (input->ingress_ready) {
            plan_steps(params, percent, input);
            schedule_step(params, now_ns);
        }
    } else if (now_ns >= obj_int(params, "nextStepTime", 0)) {
        drain(older, obj_int(params, "stepSize", 0), true);
        schedule_step(params, now_ns);
    }

    /* A share that has shrunk is taken from the oldest Revisions. */
    int64_t gained = started ? MAX(1, MIN(percent_of(newest_share(before)), 100)) : 1;
    drain(older, total_of(older) + gained - percent, false);
    if (!json_array_size(older))
        return;
    json_array_append_new(older, share_new(goal, percent - total_of(older)));
    obj_set(entry, "revisions", take(older));
    obj_set(entry, "stepParams", take(params));
}

json_t *rollout_advance(const struct rollout_input *input)
{
    json_t *rollout = json_object();
    obj_each(target, input->targets) {
        if (!obj_get(target, "configurationName"))
            continue;
        if (percent_of(target) > 0)
            add_goal(rollout, NULL, target, percent_of(target));
        if (obj_get(target, "tag"))
            add_goal(rollout, obj_str(target, "tag"), target, 100);
    }
    obj_each(entry, obj_get(rollout, "configurations")) {
        const json_t *before =
            find_entry(input->previous, obj_str(entry, "tag"), obj_str(entry, "configurationName"));
        if (before && input->duration_ms > 0 && percent_of(entry) > 1)
            step_entry(entry, before, input);
    }
    return rollout;
}

bool rollout_done(const json_t *rollout)
{
    obj_each(entry, obj_get(rollout, "configurations"))
        if (!entry_done(entry))
            return false;
    return true;
}

int64_t rollout_wait_ms(const json_t *rollout, int64_t now_ms)
{
    int64_t next_ns = INT64_MAX;
    obj_each(entry, obj_get(rollout, "configurations"))
        next_ns = MIN(next_ns, obj_int(entry, "stepParams.nextStepTime", INT64_MAX));
    if (next_ns == INT64_MAX)
        return -1;
    return MAX(0, next_ns / NS_PER_MS + (next_ns % NS_PER_MS != 0) - now_ms);
}

json_t *rollout_targets(const json_t *rollout, const json_t *targets, const char *tag)
{
    json_auto_t *goals = traffic_for_tag(targets, tag);
    json_auto_t *left = json_deep_copy(rollout);
    json_t *result = json_array();
    obj_each(goal, goals) {
        const char *configuration = obj_str(goal, "configurationName");
        json_t *shares =
            configuration ? obj_get(find_entry(left, tag, configuration), "revisions") : NULL;
        for (size_t i = 0; i + 1 < json_array_size(shares); i++) {
            json_t *share = json_array_get(shares, i);
            int64_t moved = MIN(percent_of(share), percent_of(goal));
            if (moved == 0)
                continue;
            add_percent(share, -moved);
            add_percent(goal, -moved);
            json_t *older = share_new(obj_str(share, "revisionName"), moved);
            obj_set(older, "latestRevision", json_true());
            traffic_merge(result, older);
        }
        traffic_merge(result, json_incref(goal));
    }
    return result;
}
