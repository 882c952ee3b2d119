/* A revision that has gone to zero keeps a standby: the sandbox of its next pod, with containers
 * that are created but whose commands have not run. It is no pod yet: it has no object, and holds
 * none of the machine's room.
 *
 * It cannot be stale. Any change of the plan replaces it, which covers Secrets and ConfigMaps, and
 * the pod that takes it asks for its containers as usual: the keeper compares. What no plan shows
 * is kept out: devices, tokens, and folders that outlast a pod. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "node/engine/state.h"
#include "node/spec/env.h"
#include "node/spec/launch.h"
#include "node/spec/schedule.h"

enum {
    MAX_STANDBYS = 8,
    MAX_CONTAINERS = 2,         /* created in each */
    MAX_PLAN_BYTES = 256 << 10, /* bounds the files and variables that one holds in memory */
    MAKE_STEP_MS = 100,         /* when many go to zero at once, most are never made */
    REMOVAL_MS = 5000,          /* ample for the keeper to remove them all */
};

struct standby {
    struct list link; /* in engine->standbys, the latest first */
    struct workload *workload;
    struct keeper_pod *sandbox; /* NULL until its turn has come */
    char *name;
    char uid[UUID_SIZE];
    union address address;
    bool created;
};

static void unmake(struct standby *standby)
{
    if (standby->sandbox)
        keeper_pod_remove(take(standby->sandbox), NULL, NULL);
    free(take(standby->name));
    standby->created = false;
}

void standby_drop(struct workload *workload)
{
    struct standby *standby = take(workload->standby);
    if (!standby)
        return;
    unmake(standby);
    list_remove(&standby->link);
    free(standby);
}

void standbys_drop(struct engine *engine)
{
    list_foreach(standby, &engine->standbys, struct standby, link)
        standby_drop(standby->workload);
}

bool standbys_give_way(struct engine *engine)
{
    if (!list_empty(&engine->standbys))
        engine->standbys_gone_ms = clock_mono_ms() + REMOVAL_MS;
    standbys_drop(engine);
    return clock_mono_ms() < engine->standbys_gone_ms;
}

static void make_soon(struct engine *engine)
{
    if (!delay_armed(engine->standby_timer))
        delay_start(engine->standby_timer, MAKE_STEP_MS);
}

static bool suits(const json_t *plan, const json_t *packed)
{
    const json_t *spec = plan_spec(plan);
    const char *runtime = obj_str(spec, "runtimeClassName");
    size_t bytes = 0;
    obj_each(part, packed)
        bytes += json_string_length(part);
    if (bytes > MAX_PLAN_BYTES || obj_get(plan, "refusal") || obj_get(plan, "share.unreachable") ||
        obj_bool(spec, "shareProcessNamespace", false) ||
        !(text_empty(runtime) || text_eq(runtime, "crun")))
        return false;
    json_auto_t *requests = schedule_requests(spec);
    obj_each_key(resource, requests)
        if (strchr(resource, '/'))
            return false;
    obj_each(volume, obj_get(spec, "volumes")) {
        if (obj_get(volume, "hostPath") || obj_get(volume, "persistentVolumeClaim"))
            return false;
        obj_each(source, obj_get(volume, "projected.sources"))
            if (obj_get(source, "serviceAccountToken"))
                return false;
    }
    return true;
}

void standby_offer(struct workload *workload)
{
    struct engine *engine = workload->engine;
    if (engine->stopping || workload->standby || !suits(workload->plan, workload->packed))
        return;
    workload->standby = xcalloc(1, sizeof *workload->standby);
    workload->standby->workload = workload;
    list_push_front(&engine->standbys, &workload->standby->link);
    int count = 0;
    list_foreach(standby, &engine->standbys, struct standby, link)
        if (++count > MAX_STANDBYS)
            standby_drop(standby->workload);
    make_soon(engine);
}

void standby_renew(struct workload *workload)
{
    if (!workload->standby)
        return;
    unmake(workload->standby);
    make_soon(workload->engine);
}

/* What cannot be done now is left to the pod, which also says why. */
static void prepare(const struct standby *standby, const json_t *plan, const json_t *container)
{
    struct engine *engine = standby->workload->engine;
    struct address_text ip = address_format_ip(&standby->address);
    const struct pod_identity identity = {standby->name, standby->uid, ip.text,
                                          engine->host_ip.text};
    scoped(err_fini) struct err ignored = {0};
    scoped(container_launch_fini) struct container_launch launch = {0};
    json_auto_t *env = env_resolve(plan, &identity, container, &ignored);
    scoped(image_drop) struct image *image = puller_unpacked_image(&engine->puller, container);
    if (env && image &&
        container_launch_build(&launch, plan_spec(plan), container, env, image, &ignored))
        keeper_container_prepare(standby->sandbox, &launch.spec);
}

static void on_created(void *arg, const union address *address, const struct err *failure)
{
    struct standby *standby = arg;
    if (failure) {
        standby_drop(standby->workload);
        return;
    }
    standby->address = *address;
    standby->created = true;
    json_auto_t *plan = plan_open(standby->workload->packed);
    /* A container that comes after an init container must find what that one has left. */
    size_t count = json_array_size(obj_get(plan_spec(plan), "initContainers")) ? 1 : MAX_CONTAINERS;
    for (size_t i = 0; i < count && spec_container(plan_spec(plan), i); i++)
        prepare(standby, plan, spec_container(plan_spec(plan), i));
}

static bool make(struct standby *standby)
{
    static const struct keeper_pod_events events = {.created = on_created};
    struct workload *workload = standby->workload;
    struct engine *engine = workload->engine;
    json_auto_t *plan = plan_open(workload->packed);
    if (!suits(plan, workload->packed))
        return false;
    standby->name = pod_new_name(workload, plan);
    random_uuid(standby->uid);
    const struct pod_identity identity = {standby->name, standby->uid, NULL, engine->host_ip.text};
    const struct files_context context = {plan, &identity, engine->token_key, clock_wall_ms()};
    scoped(err_fini) struct err ignored = {0};
    scoped(sandbox_launch_fini) struct sandbox_launch launch = {0};
    if (!sandbox_launch_build(&launch, &context, engine->host_search, &ignored))
        return false;
    launch.spec.freezable = nap_settings_of(plan).freeze;
    standby->sandbox = keeper_pod_create(engine->keeper, &launch.spec, &events, standby);
    return true;
}

void standbys_make(void *arg)
{
    struct engine *engine = arg;
    list_foreach(standby, &engine->standbys, struct standby, link) {
        if (standby->sandbox)
            continue;
        if (!make(standby))
            standby_drop(standby->workload);
        make_soon(engine);
        return;
    }
}

bool standby_hand_over(struct pod *pod, union address *address)
{
    struct standby *standby = pod->workload->standby;
    if (!standby->created)
        return false;
    pod->sandbox = take(standby->sandbox);
    pod->name = take(standby->name);
    memcpy(pod->uid, standby->uid, sizeof pod->uid);
    *address = standby->address;
    return true;
}
