/* A pod that would make others give way gets its images first. Otherwise a device would stand idle,
 * and an update hold its requests, for as long as a pull takes, or fails. */
#include "base/alloc.h"
#include "base/text.h"
#include "node/engine/state.h"

#define LEAD "It asks for room once it has its image"

static void on_pulled(struct pull_wait *wait, const struct image *image, const struct err *failure)
{
    struct pod *pod = container_of(wait, struct pod, prefetch.pull);
    if (image) {
        pod->prefetch.done++;
    } else {
        scoped(free_drop) char *cause = xasprintf(LEAD ": %s.", failure->message);
        pod_set_unscheduled(pod, cause, image_error_may_pass(failure));
        delay_start(pod->timer, backoff_ms(++pod->setbacks));
    }
    pod_advance(pod);
}

static void on_progress(struct pull_wait *wait, const char *text)
{
    (void)text; /* each new message would be an Event */
    struct pod *pod = container_of(wait, struct pod, prefetch.pull);
    if (!pod->setbacks)
        pod_set_unscheduled(pod, LEAD ", which is being pulled.", true);
}

bool prefetch_advance(struct pod *pod)
{
    struct prefetch *prefetch = &pod->prefetch;
    struct puller *puller = &pod->engine->puller;
    if (prefetch->pull.pull || delay_armed(pod->timer))
        return false;
    for (; prefetch->done < pod->container_count; prefetch->done++) {
        const json_t *container = pod->containers[prefetch->done].spec;
        if (puller_has_image(puller, container))
            continue;
        prefetch->pull = (struct pull_wait){.done = on_pulled, .progress = on_progress};
        pull_wait_start(&prefetch->pull, puller, pod->plan, container);
        return false;
    }
    return true;
}

void prefetch_stop(struct pod *pod)
{
    pull_wait_cancel(&pod->prefetch.pull);
    if (pod->stage == POD_UNSCHEDULED) {
        delay_stop(pod->timer);
        pod->setbacks = 0;
    }
}
