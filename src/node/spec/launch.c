#include "node/spec/launch.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <strings.h>

#include "api/keys.h"
#include "base/alloc.h"
#include "base/text.h"
#include "node/spec/env.h"

static int64_t bytes_of(int64_t milli)
{
    return milli / 1000 + (milli % 1000 != 0);
}

static void set_hostname(struct sandbox_launch *launch, const json_t *spec, const char *pod)
{
    const char *name = obj_str(spec, "hostname");
    snprintf(launch->hostname, sizeof launch->hostname, "%s", text_empty(name) ? pod : name);
    for (size_t end = strlen(launch->hostname); end && strchr("-.", launch->hostname[end - 1]);)
        launch->hostname[--end] = '\0';
}

/* Appends " word", cut at white space so that no value can add a line to the file. */
static void add_word(struct buf *out, const char *word)
{
    word = word ?: "";
    buf_printf(out, " %.*s", (int)strcspn(word, " \t\r\n"), word);
}

static void add_words(struct buf *out, const json_t *words)
{
    obj_each(word, words)
        add_word(out, json_string_value(word));
}

static void write_hosts(struct buf *out, const json_t *spec)
{
    obj_each(alias, obj_get(spec, "hostAliases")) {
        union address address;
        if (!address_from_ip(obj_str(alias, "ip") ?: "", 0, &address))
            continue;
        buf_add_text(out, address_format_ip(&address).text);
        add_words(out, obj_get(alias, "hostnames"));
        buf_add_char(out, '\n');
    }
}

/* With dnsPolicy Default the pod still asks knap, because the host's resolver may listen on a
 * loopback address, which a pod cannot reach. */
static void write_resolv_conf(struct buf *out, const struct files_context *context,
                              const json_t *host_search)
{
    const json_t *spec = plan_spec(context->plan), *config = obj_get(spec, "dnsConfig");
    const char *policy = obj_str(spec, "dnsPolicy");
    bool ours = !text_eq(policy, "None"), cluster = ours && !text_eq(policy, "Default");

    if (ours)
        buf_printf(out, "nameserver %s\n", context->pod->host_ip);
    obj_each(server, obj_get(config, "nameservers")) {
        buf_add_text(out, "nameserver");
        add_word(out, json_string_value(server));
        buf_add_char(out, '\n');
    }

    scoped(buf_fini) struct buf line = {0};
    if (cluster)
        buf_printf(&line,
                   " %s." CLUSTER_SERVICE_DOMAIN " " CLUSTER_SERVICE_DOMAIN " " CLUSTER_DOMAIN,
                   obj_str(context->plan, "namespace"));
    if (ours)
        add_words(&line, host_search);
    add_words(&line, obj_get(config, "searches"));
    if (line.len)
        buf_printf(out, "search%s\n", line.data);

    buf_truncate(&line, 0);
    if (cluster && !obj_find(obj_get(config, "options"), "name", "ndots"))
        add_word(&line, "ndots:5");
    obj_each(option, obj_get(config, "options")) {
        const char *value = obj_str(option, "value");
        scoped(free_drop) char *word =
            xasprintf("%s%s%s", obj_str(option, "name") ?: "", value ? ":" : "", value ?: "");
        add_word(&line, word);
    }
    if (line.len)
        buf_printf(out, "options%s\n", line.data);
}

static bool build_volume(struct keeper_volume *out, struct files *files,
                         const struct files_context *context, const json_t *volume, struct err *err)
{
    const char *claim = obj_str(volume, "persistentVolumeClaim.claimName");
    const json_t *bound = claim ? json_object_get(obj_get(context->plan, "claims"), claim) : NULL;
    const json_t *host_path = json_is_object(bound) ? bound : obj_get(volume, "hostPath");
    *out = (struct keeper_volume){.name = obj_str(volume, "name"), .kind = KEEPER_VOLUME_DISK};
    if (files_volume(volume)) {
        if (!files_build(context, volume, files, err))
            return false;
        out->kind = KEEPER_VOLUME_FILES;
        out->files = files->items;
        out->file_count = files->count;
    } else if (host_path) {
        const char *type = obj_str(host_path, "type");
        out->kind = KEEPER_VOLUME_HOST;
        out->source = obj_str(host_path, "path");
        out->host_type = text_empty(type) ? NULL : type;
    } else if (claim) {
        out->kind = KEEPER_VOLUME_CLAIM;
        out->source = json_string_value(bound);
        if (!out->source)
            return err_set(err, ERR_NOT_FOUND, "persistentvolumeclaim \"%s\" not found", claim);
    } else if (text_eq(obj_str(volume, "emptyDir.medium"), "Memory")) {
        out->kind = KEEPER_VOLUME_MEMORY;
        out->size_bytes = bytes_of(spec_milli(obj_get(volume, "emptyDir.sizeLimit")));
    }
    return true;
}

bool sandbox_launch_build(struct sandbox_launch *launch, const struct files_context *context,
                          const json_t *host_search, struct err *err)
{
    const json_t *spec = plan_spec(context->plan), *volumes = obj_get(spec, "volumes");
    launch->volume_count = json_array_size(volumes);
    launch->volumes = xcalloc(launch->volume_count + 1, sizeof *launch->volumes);
    launch->files = xcalloc(launch->volume_count + 1, sizeof *launch->files);
    obj_each(volume, volumes) {
        struct files *files = &launch->files[volume_index];
        if (!build_volume(&launch->volumes[volume_index], files, context, volume, err))
            return false;
        if (files->renew_after_ms)
            launch->renew_after_ms =
                MIN(launch->renew_after_ms ?: INT64_MAX, files->renew_after_ms);
    }
    set_hostname(launch, spec, context->pod->name);
    write_hosts(&launch->hosts, spec);
    write_resolv_conf(&launch->resolv_conf, context, host_search);
    obj_each(sysctl, obj_get(spec, "securityContext.sysctls"))
        strings_add(&launch->sysctls, xasprintf("%s=%s", obj_str(sysctl, "name") ?: "",
                                                obj_str(sysctl, "value") ?: ""));

    const char *runtime = obj_str(spec, "runtimeClassName");
    launch->spec = (struct keeper_pod_spec){
        .uid = context->pod->uid,
        .hostname = launch->hostname,
        .runtime = text_empty(runtime) ? NULL : runtime,
        .hosts = launch->hosts.data,
        .resolv_conf = buf_slice(&launch->resolv_conf).data,
        .volumes = launch->volumes,
        .volume_count = launch->volume_count,
        .has_fs_group = obj_get(spec, "securityContext.fsGroup") != NULL,
        .fs_group = obj_int(spec, "securityContext.fsGroup", 0),
        .share_processes = obj_bool(spec, "shareProcessNamespace", false),
        .sysctls = strings_list(&launch->sysctls),
    };
    return true;
}

void sandbox_launch_fini(struct sandbox_launch *launch)
{
    for (size_t i = 0; i < launch->volume_count; i++)
        files_fini(&launch->files[i]);
    free(launch->files);
    free(launch->volumes);
    buf_fini(&launch->hosts);
    buf_fini(&launch->resolv_conf);
    strings_fini(&launch->sysctls);
}

/* A command replaces both of the image's parts, and args replace only its second. */
static bool build_args(struct strings *args, const json_t *container, const json_t *env,
                       const struct image *image, struct err *err)
{
    const json_t *command = obj_get(container, "command"), *rest = obj_get(container, "args");
    if (json_array_size(command) == 0) {
        strings_add_array(args, image->entrypoint);
        if (json_array_size(rest) == 0)
            strings_add_array(args, image->cmd);
    }
    if (!env_expand_all(env, command, args, err) || !env_expand_all(env, rest, args, err))
        return false;
    return args->count ||
           err_set(err, ERR_INVALID, "the image has no entrypoint; set the container's command");
}

static bool build_mounts(struct container_launch *launch, const json_t *pod_spec,
                         const json_t *container, const json_t *env, struct err *err)
{
    const json_t *mounts = obj_get(container, "volumeMounts");
    launch->mounts = xcalloc(json_array_size(mounts) + 1, sizeof *launch->mounts);
    obj_each(mount, mounts) {
        const char *name = obj_str(mount, "name") ?: "";
        const json_t *volume = obj_find(obj_get(pod_spec, "volumes"), "name", name);
        scoped(buf_fini) struct buf sub_path = {0};
        buf_add_text(&sub_path, obj_str(mount, "subPath") ?: "");
        if (!env_expand(env, obj_str(mount, "subPathExpr") ?: "", &sub_path, err))
            return err_wrap(err, "subPathExpr of mount \"%s\"", name);

        launch->mounts[mount_index] = (struct keeper_mount){
            .volume = name,
            .path = obj_str(mount, "mountPath"),
            .sub_path = sub_path.len ? sub_path.data : NULL,
            .read_only = obj_bool(mount, "readOnly", false) ||
                         obj_bool(volume, "persistentVolumeClaim.readOnly", false),
        };
        strings_add(&launch->sub_paths, buf_take(&sub_path));
    }
    launch->spec.mounts = launch->mounts;
    launch->spec.mount_count = json_array_size(mounts);
    return true;
}

/* The container's setting, or else the pod's. */
static const json_t *security(const json_t *pod_spec, const json_t *container, const char *path)
{
    return obj_get(obj_get(container, "securityContext"), path)
               ?: obj_get(obj_get(pod_spec, "securityContext"), path);
}

static char *id_text(const json_t *id, struct slice fallback)
{
    if (id)
        return xasprintf("%" PRId64, (int64_t)json_integer_value(id));
    return fallback.len ? slice_dup(fallback) : NULL;
}

static void set_security(struct container_launch *launch, const json_t *pod_spec,
                         const json_t *container, const struct image *image)
{
    struct keeper_container_spec *spec = &launch->spec;
    const json_t *user = security(pod_spec, container, "runAsUser");
    struct slice image_group = slice_of(user ? NULL : image->user);
    struct slice image_user = slice_cut(&image_group, ':');
    spec->user = launch->user = id_text(user, image_user);
    spec->group = launch->group = id_text(security(pod_spec, container, "runAsGroup"), image_group);

    const json_t *groups = obj_get(pod_spec, "securityContext.supplementalGroups");
    spec->group_count = json_array_size(groups);
    spec->groups = launch->groups = xcalloc(spec->group_count + 1, sizeof *launch->groups);
    obj_each(group, groups)
        launch->groups[group_index] = json_integer_value(group);

    const json_t *own = obj_get(container, "securityContext");
    strings_add_array(&launch->cap_add, obj_get(own, "capabilities.add"));
    strings_add_array(&launch->cap_drop, obj_get(own, "capabilities.drop"));
    spec->cap_add = strings_list(&launch->cap_add);
    spec->cap_drop = strings_list(&launch->cap_drop);
    spec->non_root = json_is_true(security(pod_spec, container, "runAsNonRoot"));
    spec->no_new_privileges = !obj_bool(own, "allowPrivilegeEscalation", true);
    spec->read_only_root = obj_bool(own, "readOnlyRootFilesystem", false);
    spec->seccomp_unconfined = text_eq(
        json_string_value(security(pod_spec, container, "seccompProfile.type")), "Unconfined");
}

bool container_launch_build(struct container_launch *launch, const json_t *pod_spec,
                            const json_t *container, const json_t *env, const struct image *image,
                            struct err *err)
{
    if (!build_args(&launch->args, container, env, image, err))
        return false;
    env_list(env, image->env, &launch->env);
    for (size_t i = 0; i < image->layer_count; i++)
        strings_add(&launch->layers, xstrdup(image->layers[i].diff_id));

    const char *cwd = obj_str(container, "workingDir");
    const char *termination_path = obj_str(container, "terminationMessagePath");
    launch->spec = (struct keeper_container_spec){
        .name = obj_str(container, "name"),
        .layers = strings_list(&launch->layers),
        .args = strings_list(&launch->args),
        .env = strings_list(&launch->env),
        .cwd = text_empty(cwd) ? image->workdir : cwd,
        .cpu_request_milli = spec_request_milli(container, "cpu"),
        .cpu_limit_milli = spec_limit_milli(container, "cpu"),
        .memory_limit_bytes = bytes_of(spec_limit_milli(container, "memory")),
        .termination_path =
            text_empty(termination_path) ? "/dev/termination-log" : termination_path,
    };
    set_security(launch, pod_spec, container, image);
    return build_mounts(launch, pod_spec, container, env, err);
}

void container_launch_fini(struct container_launch *launch)
{
    strings_fini(&launch->layers);
    strings_fini(&launch->args);
    strings_fini(&launch->env);
    strings_fini(&launch->cap_add);
    strings_fini(&launch->cap_drop);
    strings_fini(&launch->sub_paths);
    free(launch->user);
    free(launch->group);
    free(launch->groups);
    free(launch->mounts);
}

int launch_stop_signal(const char *name)
{
    int64_t number = 0;
    if (text_empty(name))
        return SIGTERM;
    if (text_to_i64(name, 1, SIGRTMAX, &number))
        return (int)number;
    if (strncasecmp(name, "SIG", 3) == 0)
        name += 3;
    if (text_has_prefix(name, "RTMIN+") && text_to_i64(name + 6, 0, SIGRTMAX - SIGRTMIN, &number))
        return SIGRTMIN + (int)number;
    for (int signal = 1; signal <= SIGSYS; signal++)
        if (strcasecmp(sigabbrev_np(signal) ?: "", name) == 0)
            return signal;
    return SIGTERM;
}
