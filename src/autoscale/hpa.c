#include "autoscale/hpa.h"

#include "autoscale/count.h"
#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"

#define TOLERANCE 0.1

enum {
    DOWN_WINDOW_SECONDS = 300,
    POLICY_PERIOD_SECONDS = 15,
    POLICY_PERIOD_MAX_MS = 1800 * 1000,
    UP_PODS = 4,
};

static bool is_tolerable(double ratio)
{
    return ratio >= 1 - TOLERANCE && ratio <= 1 + TOLERANCE;
}

int32_t hpa_recommend(const struct hpa_pod *pods, size_t count, int32_t replicas)
{
    double usage = 0, target = 0, counted = 0;
    for (size_t i = 0; i < count; i++) {
        if (pods[i].state == HPA_POD_MEASURED) {
            usage += pods[i].usage;
            target += pods[i].target;
            counted++;
        }
    }
    double measured = counted;
    bool up = usage > target;

    /* The other pods are assumed to use whatever argues against the change. */
    for (size_t i = 0; i < count; i++) {
        if (pods[i].state == HPA_POD_MISSING || (up && pods[i].state == HPA_POD_UNREADY)) {
            usage += up ? 0 : pods[i].unseen;
            target += pods[i].target;
            counted++;
        }
    }
    double ratio = usage / target;
    if (is_tolerable(ratio) || (ratio > 1) != up)
        return replicas;
    int32_t recommended = count_ceil(usage * counted / target);
    if (counted == measured)
        return recommended;
    return up ? MAX(recommended, replicas) : MIN(recommended, replicas);
}

void hpa_memory_fini(struct hpa_memory *memory)
{
    peak_fini(&memory->highest);
    peak_fini(&memory->lowest);
    free(memory->steps);
}

int64_t hpa_down_window_ms(const json_t *spec)
{
    return 1000 *
           obj_int(spec, "behavior.scaleDown.stabilizationWindowSeconds", DOWN_WINDOW_SECONDS);
}

static int32_t stabilize(struct hpa_memory *memory, const json_t *spec, int32_t replicas,
                         int32_t recommended, int64_t now_ms)
{
    int64_t down_ms = hpa_down_window_ms(spec);
    int64_t up_ms = 1000 * obj_int(spec, "behavior.scaleUp.stabilizationWindowSeconds", 0);
    if (!memory->highest.count) { /* what runs now counts as the first recommendation */
        peak_add(&memory->highest, replicas, down_ms, now_ms);
        peak_add(&memory->lowest, -replicas, up_ms, now_ms);
    }
    int32_t least = -peak_add(&memory->lowest, -recommended, up_ms, now_ms);
    int32_t most = peak_add(&memory->highest, recommended, down_ms, now_ms);
    return MIN(MAX(replicas, least), most);
}

/* How far from `replicas` one policy lets the count move; `sign` is the direction. */
static double policy_room(const struct hpa_memory *memory, bool percent, int64_t value,
                          int64_t period_seconds, int sign, int32_t replicas, int64_t now_ms)
{
    double start = replicas;
    for (size_t i = 0; i < memory->step_count; i++)
        if (now_ms - memory->steps[i].at_ms < period_seconds * 1000)
            start -= memory->steps[i].change;
    double change = percent ? ceil(start * (double)value / 100) : (double)value;
    return fmax(0, change + sign * (start - replicas));
}

static double room(const struct hpa_memory *memory, const json_t *spec, int sign, int32_t replicas,
                   int64_t now_ms)
{
    if (!obj_get(spec, "behavior"))
        return sign > 0 ? fmax(replicas, UP_PODS - replicas) : replicas;
    const json_t *rules = obj_get(spec, sign > 0 ? "behavior.scaleUp" : "behavior.scaleDown");
    const json_t *policies = obj_get(rules, "policies");
    const char *select = obj_str(rules, "selectPolicy");
    if (text_eq(select, "Disabled"))
        return 0;
    double (*choose)(double, double) = text_eq(select, "Min") ? fmin : fmax;

    if (!json_array_size(policies)) {
        double all = policy_room(memory, true, 100, POLICY_PERIOD_SECONDS, sign, replicas, now_ms);
        return sign < 0 ? all
                        : choose(all, policy_room(memory, false, UP_PODS, POLICY_PERIOD_SECONDS,
                                                  sign, replicas, now_ms));
    }
    double chosen = NAN; /* which fmin and fmax pass over */
    obj_each(policy, policies)
        chosen = choose(chosen,
                        policy_room(memory, text_eq(obj_str(policy, "type"), "Percent"),
                                    obj_int(policy, "value", 0),
                                    obj_int(policy, "periodSeconds", 0), sign, replicas, now_ms));
    return chosen;
}

static void remember_step(struct hpa_memory *memory, int32_t change, int64_t now_ms)
{
    size_t kept = 0;
    for (size_t i = 0; i < memory->step_count; i++)
        if (now_ms - memory->steps[i].at_ms < POLICY_PERIOD_MAX_MS)
            memory->steps[kept++] = memory->steps[i];
    memory->step_count = kept + 1;
    memory->steps = xreallocarray(memory->steps, memory->step_count, sizeof *memory->steps);
    memory->steps[kept] = (struct hpa_step){now_ms, change};
}

struct hpa_verdict hpa_settle(struct hpa_memory *memory, const json_t *spec, int32_t replicas,
                              int32_t recommended, int64_t now_ms)
{
    struct hpa_verdict verdict = {stabilize(memory, spec, replicas, recommended, now_ms), NULL};
    int32_t ceiling = count_floor(replicas + room(memory, spec, 1, replicas, now_ms));
    int32_t bottom = count_floor(replicas - room(memory, spec, -1, replicas, now_ms));
    if (verdict.replicas > ceiling)
        verdict = (struct hpa_verdict){ceiling, "ScaleUpLimit"};
    else if (verdict.replicas < bottom)
        verdict = (struct hpa_verdict){bottom, "ScaleDownLimit"};

    int32_t min = MAX((int32_t)obj_int(spec, "minReplicas", 1), 1);
    int32_t max = MAX((int32_t)obj_int(spec, "maxReplicas", INT32_MAX), min);
    if (verdict.replicas > max)
        verdict = (struct hpa_verdict){max, "TooManyReplicas"};
    else if (verdict.replicas < min)
        verdict = (struct hpa_verdict){min, "TooFewReplicas"};

    if (verdict.replicas != replicas)
        remember_step(memory, verdict.replicas - replicas, now_ms);
    return verdict;
}
