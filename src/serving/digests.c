#include "serving/digests.h"

#include "api/config.h"
#include "api/image_ref.h"
#include "api/keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/json_tree.h"
#include "base/map.h"
#include "base/text.h"
#include "cluster/alarm.h"
#include "image/image.h"

enum {
    RETRY_FIRST_MS = 500,
    RETRY_MAX_MS = 30 * 1000,
    RETRY_MAX_RESERVE_MS = 60 * 60 * 1000, /* a mistyped image stays in the history for days */
};

static const struct {
    const char *containers, *statuses;
} lists[] = {
    {"spec.containers", "status.containerStatuses"},
    {"spec.initContainers", "status.initContainerStatuses"},
};

struct digests {
    struct cluster *cluster;
    struct image_store *images;
    struct controller *revisions;
    struct map jobs; /* by "ns/name" */
};

/* One Revision's way to its digests: the images one after another, then the write, then the sync.
 */
struct job {
    struct digests *digests;
    json_t *revision; /* a copy, in whose status the digests gather */
    json_t *inputs;   /* what the outcome of the latest try depends on, besides the registry */
    json_t *current;  /* the entry of that status which `op` will fill */
    const char *image;
    struct image_op *op;
    struct cluster_sync *sync;
    enum digests_state state;
    char *cause;
    int64_t failed_at_ms, backoff_ms;
    bool retry_now;
};

static void job_free(void *arg)
{
    struct job *job = arg;
    if (!job)
        return;
    image_op_cancel(job->op);
    if (job->sync)
        cluster_sync_cancel(job->sync);
    json_decref(job->revision);
    json_decref(job->inputs);
    free(job->cause);
    free(job);
}

static void job_report(struct job *job, enum digests_state state)
{
    job->state = state;
    controller_enqueue(job->digests->revisions, obj_namespace(job->revision),
                       obj_name(job->revision));
}

/* Takes `cause`. */
static void job_fail(struct job *job, enum digests_state state, char *cause)
{
    free(job->cause);
    job->cause = cause;
    job->failed_at_ms = cluster_mono_ms(job->digests->cluster);
    job->backoff_ms = MIN(MAX(2 * job->backoff_ms, RETRY_FIRST_MS), RETRY_MAX_RESERVE_MS);
    job_report(job, state);
}

static bool has_statuses(const json_t *revision)
{
    for (size_t i = 0; i < countof(lists); i++)
        if (json_array_size(obj_get(revision, lists[i].containers)) !=
            json_array_size(obj_get(revision, lists[i].statuses)))
            return false;
    return true;
}

/* Gives each container an entry in the status, as yet without a digest. */
static void add_statuses(json_t *revision)
{
    for (size_t i = 0; i < countof(lists); i++) {
        obj_set(revision, lists[i].statuses, NULL);
        obj_each(container, obj_get(revision, lists[i].containers))
            json_array_append_new(obj_ensure_array(revision, lists[i].statuses),
                                  json_pack("{s:s*}", "name", obj_str(container, "name")));
    }
}

static bool skips_resolving(const struct config *config, const char *image)
{
    struct image_ref ref;
    scoped(err_fini) struct err err = {0};
    return image_ref_parse(image, &ref, &err) && !*ref.digest &&
           config_list_has(config->deployment.registries_skipping_tag_resolving, ref.registry);
}

/* The next image that needs a digest and has none, and its entry in the status. */
static const char *next_image(const json_t *revision, const struct config *config, json_t **status)
{
    for (size_t i = 0; i < countof(lists); i++) {
        obj_each(container, obj_get(revision, lists[i].containers)) {
            const char *image = obj_str(container, "image") ?: "";
            *status = json_array_get(obj_get(revision, lists[i].statuses), container_index);
            if (!obj_get(*status, "imageDigest") && !skips_resolving(config, image))
                return image;
        }
    }
    return NULL;
}

static void on_synced(void *arg, const struct err *err)
{
    struct job *job = arg;
    job->sync = NULL;
    if (err)
        job_fail(job, DIGESTS_DELAYED, xasprintf("Cannot save the digests: %s", err->message));
    else
        job_report(job, DIGESTS_PINNED);
}

static void job_save(struct job *job)
{
    struct cluster *cluster = job->digests->cluster;
    json_auto_t *revision =
        cluster_get(cluster, KIND_REVISION, obj_namespace(job->revision), obj_name(job->revision));
    if (!text_eq(obj_uid(revision), obj_uid(job->revision)))
        return; /* the pass that is due ends the job */
    for (size_t i = 0; i < countof(lists); i++)
        obj_set(revision, lists[i].statuses, obj_copy(obj_get(job->revision, lists[i].statuses)));

    scoped(err_fini) struct err err = {0};
    json_auto_t *stored = cluster_update_status(cluster, KIND_REVISION, revision, NULL, &err);
    if (stored)
        job->sync = cluster_sync(cluster, on_synced, job);
    else
        on_synced(job, &err);
}

static void on_resolved(void *arg, const char *pinned, const struct err *err);

static void job_continue(struct job *job)
{
    struct cluster *cluster = job->digests->cluster;
    const struct config *config = cluster_config(cluster);
    job->image = next_image(job->revision, config, &job->current);
    if (!job->image) {
        job_save(job);
        return;
    }
    const struct image_request request = {
        .reference = job->image,
        .pull_secrets = obj_get(job->inputs, "secrets"),
        .insecure_registries = config->deployment.insecure_registries,
        .registry_ca = config->deployment.registry_ca,
        .timeout_ms = config->deployment.digest_resolution_timeout_ms,
    };
    job->op =
        image_resolve(job->digests->images, cluster_loop(cluster), &request, on_resolved, job);
}

static void on_resolved(void *arg, const char *pinned, const struct err *err)
{
    struct job *job = arg;
    job->op = NULL;
    if (!err) {
        obj_set_str(job->current, "imageDigest", pinned);
        job_continue(job);
        return;
    }
    struct buf cause = {0};
    buf_printf(&cause, "Unable to fetch image \"%s\": %s", job->image, err->message);
    obj_each(name, obj_get(job->inputs, "absent"))
        buf_printf(&cause, "; the pull Secret \"%s\" does not exist", json_string_value(name));
    job_fail(job, image_error_may_pass(err) ? DIGESTS_DELAYED : DIGESTS_MISSING, buf_take(&cause));
}

static void add_secrets(struct pass *pass, json_t *inputs, const json_t *references)
{
    obj_each(reference, references) {
        const char *name = obj_str(reference, "name");
        if (text_empty(name))
            continue;
        json_t *secret = pass_get(pass, KIND_SECRET, pass->ns, name);
        json_array_append_new(obj_ensure_array(inputs, secret ? "secrets" : "absent"),
                              secret ?: json_string(name));
    }
}

static json_t *read_inputs(struct pass *pass, const json_t *revision)
{
    const struct config_deployment *config = &pass->config->deployment;
    json_t *inputs = json_object();
    obj_set_str(inputs, "skipped", config->registries_skipping_tag_resolving);
    obj_set_str(inputs, "insecure", config->insecure_registries);
    obj_set_str(inputs, "ca", config->registry_ca);

    const char *name = obj_str(revision, "spec.serviceAccountName");
    json_auto_t *account =
        pass_get(pass, KIND_SERVICE_ACCOUNT, pass->ns, text_empty(name) ? "default" : name);
    add_secrets(pass, inputs, obj_get(revision, "spec.imagePullSecrets"));
    add_secrets(pass, inputs, obj_get(account, "imagePullSecrets"));
    return inputs;
}

/* Starts a try if one is due. */
static void job_drive(struct job *job, struct pass *pass, const json_t *revision)
{
    json_auto_t *inputs = read_inputs(pass, revision);
    if (job->op || job->sync)
        return;

    bool reserve = text_eq(obj_label(revision, LABEL_ROUTING_STATE), ROUTING_STATE_RESERVE);
    int64_t due_ms =
        job->failed_at_ms + (reserve ? job->backoff_ms : MIN(job->backoff_ms, RETRY_MAX_MS));
    int64_t left_ms = due_ms - cluster_mono_ms(pass->cluster);
    if (!job->retry_now && left_ms > 0 && obj_equal(inputs, job->inputs)) {
        pass_requeue_after(pass, left_ms);
        return;
    }
    job->retry_now = false;
    json_decref(job->inputs);
    job->inputs = take(inputs);
    job_continue(job);
}

static char *job_key(const char *ns, const char *name)
{
    return xasprintf("%s/%s", ns, name);
}

enum digests_state digests_pin(struct digests *digests, struct pass *pass, json_t *revision,
                               const char **cause)
{
    scoped(free_drop) char *key = job_key(pass->ns, pass->name);
    struct job *job = map_get(&digests->jobs, key);
    if (job &&
        (job->state == DIGESTS_PINNED || !text_eq(obj_uid(job->revision), obj_uid(revision)))) {
        job_free(map_remove(&digests->jobs, key));
        job = NULL;
    }
    if (!job && has_statuses(revision))
        return DIGESTS_PINNED;

    if (!job) {
        json_auto_t *copy = obj_copy(revision);
        json_t *status = NULL;
        add_statuses(copy);
        if (!next_image(copy, pass->config, &status)) {
            add_statuses(revision);
            return DIGESTS_PINNED;
        }
        job = xcalloc(1, sizeof *job);
        *job = (struct job){.digests = digests, .revision = take(copy), .state = DIGESTS_PENDING};
        map_put(&digests->jobs, key, job);
    }
    job_drive(job, pass, revision);
    *cause = job->cause;
    return job->state;
}

void digests_forget(struct digests *digests, const char *ns, const char *name)
{
    scoped(free_drop) char *key = job_key(ns, name);
    job_free(map_remove(&digests->jobs, key));
}

void digests_retry_now(struct digests *digests)
{
    map_foreach(entry, &digests->jobs) {
        struct job *job = entry->value;
        job->retry_now = true;
        job_report(job, job->state);
    }
}

struct digests *digests_new(struct cluster *cluster, struct image_store *images,
                            struct controller *revisions)
{
    struct digests *digests = xcalloc(1, sizeof *digests);
    *digests = (struct digests){.cluster = cluster, .images = images, .revisions = revisions};
    return digests;
}

void digests_free(struct digests *digests)
{
    map_clear(&digests->jobs, job_free);
    free(digests);
}
