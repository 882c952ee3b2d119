#include "node/keeper/protocol.h"

#include <ctype.h>
#include <limits.h>
#include <signal.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

enum {
    MAX_NAME = 128,
    MAX_VOLUMES = 256,
    MAX_FILE_DEPTH = 32,
};

/* Encoding */

static void wire_volume(struct wire *wire, struct keeper_volume *volume)
{
    uint32_t kind = volume->kind;
    wire_value(wire, &kind);
    wire_text(wire, &volume->name);
    wire_value(wire, &volume->size_bytes);
    wire_text(wire, &volume->source);
    wire_text(wire, &volume->host_type);
    struct keeper_file *files = wire_array(wire, volume->files, &volume->file_count, sizeof *files);
    for (size_t i = 0; i < volume->file_count; i++) {
        wire_text(wire, &files[i].path);
        wire_slice(wire, &files[i].data);
        wire_value(wire, &files[i].mode);
    }
    if (wire->reading) {
        volume->kind = kind;
        volume->files = files;
    }
}

static void wire_pod(struct wire *wire, struct keeper_pod_spec *pod)
{
    wire_text(wire, &pod->uid);
    wire_text(wire, &pod->hostname);
    wire_text(wire, &pod->runtime);
    wire_text(wire, &pod->hosts);
    wire_text(wire, &pod->resolv_conf);
    wire_bool(wire, &pod->has_fs_group);
    wire_value(wire, &pod->fs_group);
    wire_bool(wire, &pod->share_processes);
    wire_bool(wire, &pod->freezable);
    wire_texts(wire, &pod->sysctls);
    struct keeper_volume *volumes =
        wire_array(wire, pod->volumes, &pod->volume_count, sizeof *volumes);
    for (size_t i = 0; i < pod->volume_count && !wire->bad; i++)
        wire_volume(wire, &volumes[i]);
    pod->volumes = volumes;
}

static void wire_container(struct wire *wire, struct keeper_container_spec *spec)
{
    wire_text(wire, &spec->name);
    wire_value(wire, &spec->run);
    wire_texts(wire, &spec->layers);
    wire_texts(wire, &spec->args);
    wire_texts(wire, &spec->env);
    wire_text(wire, &spec->cwd);
    wire_text(wire, &spec->user);
    wire_text(wire, &spec->group);
    wire_bool(wire, &spec->non_root);
    wire_texts(wire, &spec->cap_add);
    wire_texts(wire, &spec->cap_drop);
    wire_bool(wire, &spec->no_new_privileges);
    wire_bool(wire, &spec->read_only_root);
    wire_bool(wire, &spec->seccomp_unconfined);
    wire_value(wire, &spec->cpu_request_milli);
    wire_value(wire, &spec->cpu_limit_milli);
    wire_value(wire, &spec->memory_limit_bytes);
    wire_value(wire, &spec->pids_limit);
    wire_text(wire, &spec->termination_path);
    wire_texts(wire, &spec->devices);

    uint32_t *groups = wire_array(wire, spec->groups, &spec->group_count, sizeof *groups);
    for (size_t i = 0; i < spec->group_count; i++)
        wire_value(wire, &groups[i]);
    spec->groups = groups;

    struct keeper_mount *mounts =
        wire_array(wire, spec->mounts, &spec->mount_count, sizeof *mounts);
    for (size_t i = 0; i < spec->mount_count; i++) {
        wire_text(wire, &mounts[i].volume);
        wire_text(wire, &mounts[i].path);
        wire_text(wire, &mounts[i].sub_path);
        wire_bool(wire, &mounts[i].read_only);
    }
    spec->mounts = mounts;
}

bool keeper_containers_equal(const struct keeper_container_spec *a,
                             const struct keeper_container_spec *b)
{
    struct keeper_container_spec specs[] = {*a, *b};
    scoped(wire_fini) struct wire first = {0};
    scoped(wire_fini) struct wire second = {0};
    wire_container(&first, &specs[0]);
    wire_container(&second, &specs[1]);
    return slice_eq(buf_slice(&first.body), buf_slice(&second.body));
}

void wire_request(struct wire *wire, struct keeper_request *request)
{
    wire_value(wire, &request->verb);
    wire_value(wire, &request->call);
    wire_value(wire, &request->pod);
    wire_text(wire, &request->name);
    wire_texts(wire, &request->list);
    wire_value(wire, &request->number);
    wire_slice(wire, &request->data);
    wire_value(wire, &request->address);
    if (request->verb == KEEPER_UPDATE_VOLUME)
        wire_volume(wire, &request->volume);
    else if (request->verb == KEEPER_CREATE_POD)
        wire_pod(wire, &request->pod_spec);
    else if (request->verb == KEEPER_START || request->verb == KEEPER_PREPARE)
        wire_container(wire, &request->container);
}

void wire_answer(struct wire *wire, struct keeper_answer *answer)
{
    wire_value(wire, &answer->call);
    wire_value(wire, &answer->error);
    wire_text(wire, &answer->text);
    wire_text(wire, &answer->exited);
    wire_value(wire, &answer->number);
    wire_value(wire, &answer->signal);
    wire_bool(wire, &answer->killed);
    wire_slice(wire, &answer->data);
    wire_value(wire, &answer->address);
}

void wire_error(struct wire *wire, struct err *err)
{
    uint32_t code = err->code;
    const char *message = err->message;
    wire_value(wire, &code);
    wire_text(wire, &message);
    if (wire->reading && code != ERR_NONE)
        err_set(err, code, "%s", message ?: "failed");
}

void wire_hello(struct wire *wire, struct keeper_hello *hello)
{
    wire_value(wire, &hello->protocol);
    wire_text(wire, &hello->settings);
}

void wire_survey(struct wire *wire, struct keeper_survey *survey)
{
    wire_slice(wire, &survey->facts);
    for (size_t i = 0; i < KEEPER_NOTES; i++)
        wire_slice(wire, &survey->notes[i]);
    wire_value(wire, &survey->last_call);
}

static void wire_cgroups(struct wire *wire, struct cgroup_tree *cgroups)
{
    wire_bool(wire, &cgroups->unified);
    for (size_t i = 0; i < CGROUP_ROOTS; i++) {
        const char *root = cgroups->roots[i];
        wire_text(wire, &root);
        if (wire->reading)
            cgroups->roots[i] = xstrdup(root);
    }
}

void wire_info(struct wire *wire, struct keeper_info *info, struct cgroup_tree *cgroups)
{
    wire_cgroups(wire, cgroups);
    wire_text(wire, &info->data_dir);
    wire_value(wire, &info->pid);
    wire_value(wire, &info->listeners);
    wire_text(wire, &info->pod_cidr);
    wire_value(wire, &info->service_network);
    wire_value(wire, &info->service_prefix);
    wire_text(wire, &info->runtime);
    wire_text(wire, &info->warning);
    wire_value(wire, &info->lacks);
    wire_bool(wire, &info->fed);
    wire_text(wire, &info->inventory);
    wire_value(wire, &info->bridge);
}

/* Checking */

const char *keeper_layer_name(const char *diff_id)
{
    if (!text_has_prefix(diff_id, "sha256:"))
        return NULL;
    const char *hex = diff_id + strlen("sha256:");
    return strspn(hex, "0123456789abcdef") == 64 && !hex[64] ? hex : NULL;
}

static bool check_layer(const char *diff_id, struct err *err)
{
    return keeper_layer_name(diff_id) ||
           err_set(err, ERR_INVALID, "\"%s\" is not a sha256 diff ID", diff_id ?: "");
}

/* A name becomes one step of a path. */
static bool check_name(const char *name, const char *what, struct err *err)
{
    bool ok = name && isalnum((unsigned char)*name) && strlen(name) <= MAX_NAME;
    for (const char *c = name; ok && *c; c++)
        ok = isalnum((unsigned char)*c) || strchr("-_.", *c);
    return ok || err_set(err, ERR_INVALID, "\"%s\" cannot name a %s", name ?: "", what);
}

static bool check_path(const char *path, bool absolute, const char *what, struct err *err)
{
    if (!text_empty(path) && (*path == '/') == absolute && strlen(path) < PATH_MAX &&
        !path_climbs(path))
        return true;
    return err_set(err, ERR_INVALID, "%s \"%s\" must be %s path without \"..\"", what, path ?: "",
                   absolute ? "an absolute" : "a relative");
}

static bool check_range(int64_t value, int64_t min, int64_t max, const char *what, struct err *err)
{
    return (value >= min && value <= max) ||
           err_set(err, ERR_INVALID, "%s must be between %lld and %lld", what, (long long)min,
                   (long long)max);
}

static bool check_files(const struct keeper_volume *volume, struct err *err)
{
    for (size_t i = 0; i < volume->file_count; i++) {
        const char *path = volume->files[i].path;
        if (!check_path(path, false, "the file", err))
            return false;
        int depth = 0;
        for (const char *c = path; *c; c++)
            depth += *c == '/';
        if (text_has_prefix(path, "..") || depth > MAX_FILE_DEPTH || volume->files[i].mode > 0777)
            return err_set(err, ERR_INVALID,
                           "the file \"%s\" has a path or mode that is not allowed", path);
    }
    return true;
}

static bool check_volume(const struct keeper_volume *volume, struct err *err)
{
    if (!check_name(volume->name, "volume", err))
        return false;
    switch (volume->kind) {
    case KEEPER_VOLUME_FILES:
        return check_files(volume, err);
    case KEEPER_VOLUME_DISK:
        return true;
    case KEEPER_VOLUME_MEMORY:
        return check_range(volume->size_bytes, 0, INT64_MAX, "sizeLimit", err);
    case KEEPER_VOLUME_CLAIM:
        return check_name(volume->source, "claim", err);
    case KEEPER_VOLUME_HOST:
        return check_path(volume->source, true, "hostPath", err);
    }
    return err_set(err, ERR_INVALID, "volume \"%s\" is of no known kind", volume->name);
}

/* Those that belong to the pod's own namespaces and cannot harm its neighbours. */
static bool check_sysctl(const char *setting, struct err *err)
{
    static const char *const safe[] = {
        "kernel.shm_rmid_forced",           "net.ipv4.ip_local_port_range",
        "net.ipv4.ip_local_reserved_ports", "net.ipv4.ip_unprivileged_port_start",
        "net.ipv4.ping_group_range",        "net.ipv4.tcp_fin_timeout",
        "net.ipv4.tcp_keepalive_intvl",     "net.ipv4.tcp_keepalive_probes",
        "net.ipv4.tcp_keepalive_time",      "net.ipv4.tcp_rmem",
        "net.ipv4.tcp_syncookies",          "net.ipv4.tcp_wmem",
    };
    struct slice value = slice_of(setting), name = slice_cut(&value, '=');
    for (size_t i = 0; i < countof(safe); i++)
        if (slice_eq(name, slice_of(safe[i])))
            return true;
    return err_set(err, ERR_FORBIDDEN, "sysctl %.*s is not one of those that a pod may set",
                   SLICE_ARG(name));
}

static bool check_pod(const struct keeper_pod_spec *pod, struct err *err)
{
    if (!check_name(pod->uid, "pod", err) ||
        (pod->runtime && !check_name(pod->runtime, "runtime", err)) ||
        !check_range(strlen(pod->hostname ?: ""), 1, HOST_NAME_MAX, "the hostname's length", err) ||
        !check_range(pod->fs_group, 0, INT32_MAX, "fsGroup", err) ||
        !check_range(pod->volume_count, 0, MAX_VOLUMES, "the number of volumes", err))
        return false;
    for (size_t i = 0; i < pod->volume_count; i++) {
        if (!check_volume(&pod->volumes[i], err))
            return false;
        for (size_t j = 0; j < i; j++)
            if (text_eq(pod->volumes[i].name, pod->volumes[j].name))
                return err_set(err, ERR_INVALID, "two volumes are named \"%s\"",
                               pod->volumes[i].name);
    }
    for (const char *const *setting = pod->sysctls; setting && *setting; setting++)
        if (!check_sysctl(*setting, err))
            return false;
    return true;
}

static bool check_command(const char *const *args, struct err *err)
{
    return (args && !text_empty(args[0])) ||
           err_set(err, ERR_INVALID, "there is no command to run: set one in the container");
}

static bool check_mount(const struct keeper_mount *mount, struct err *err)
{
    return check_name(mount->volume, "volume", err) &&
           check_path(mount->path, true, "mountPath", err) &&
           (text_empty(mount->sub_path) || check_path(mount->sub_path, false, "subPath", err));
}

static bool check_container(const struct keeper_container_spec *spec, struct err *err)
{
    if (!check_name(spec->name, "container", err) || !check_command(spec->args, err) ||
        !check_range(spec->cpu_request_milli, 0, INT32_MAX, "the CPU request", err) ||
        !check_range(spec->cpu_limit_milli, 0, INT32_MAX, "the CPU limit", err) ||
        !check_range(spec->memory_limit_bytes, 0, INT64_MAX, "the memory limit", err) ||
        !check_range(spec->pids_limit, 0, 1 << 22, "the limit on processes", err) ||
        !check_range(spec->mount_count, 0, MAX_VOLUMES, "the number of mounts", err))
        return false;
    if (!text_empty(spec->termination_path) &&
        !check_path(spec->termination_path, true, "terminationMessagePath", err))
        return false;
    for (const char *const *layer = spec->layers; layer && *layer; layer++)
        if (!check_layer(*layer, err))
            return false;
    for (const char *const *entry = spec->env; entry && *entry; entry++)
        if (**entry == '=' || !strchr(*entry, '='))
            return err_set(err, ERR_INVALID, "an environment variable has no name or no value");
    for (size_t i = 0; i < spec->mount_count; i++)
        if (!check_mount(&spec->mounts[i], err))
            return false;
    return true;
}

bool keeper_request_check(const struct keeper_request *request, struct err *err)
{
    switch (request->verb) {
    case KEEPER_PUBLISH:
        return check_range(request->data.len, 0, 1 << 20, "the kubeconfig's size", err);
    case KEEPER_UNPACK:
        return check_layer(request->name, err);
    case KEEPER_REMOVE_CLAIM:
        return check_name(request->name, "claim", err);
    case KEEPER_LISTEN:
        return (request->address.any.sa_family == AF_INET && request->address.v4.sin_port) ||
               err_set(err, ERR_INVALID, "a Service needs an IPv4 address and a port");
    case KEEPER_CREATE_POD:
        return check_pod(&request->pod_spec, err);
    case KEEPER_UPDATE_VOLUME:
        return check_name(request->volume.name, "volume", err) &&
               check_files(&request->volume, err);
    case KEEPER_EXPOSE_LOOPBACK:
        return check_range(request->number, 1, UINT16_MAX, "the port", err);
    case KEEPER_START:
    case KEEPER_PREPARE:
        return check_container(&request->container, err);
    case KEEPER_SIGNAL:
        return check_name(request->name, "container", err) &&
               check_range(request->number, 1, NSIG - 1, "the signal", err);
    case KEEPER_EXEC:
        return check_name(request->name, "container", err) && check_command(request->list, err) &&
               check_range(request->number, 1, INT64_MAX / 2, "the timeout", err);
    case KEEPER_SESSION:
        return check_name(request->name, "container", err) && check_command(request->list, err) &&
               check_range(request->number, 0, 1, "the terminal flag", err);
    case KEEPER_NOTE:
        return check_range(request->number, 0, KEEPER_NOTES - 1, "the note's number", err);
    case KEEPER_ATTACH:
    case KEEPER_OPEN_BINARY:
    case KEEPER_STOP:
    case KEEPER_PRUNE:
    case KEEPER_REMOVE_POD:
    case KEEPER_LIST_PORTS:
    case KEEPER_FREEZE:
    case KEEPER_RECLAIM:
    case KEEPER_THAW:
        return true;
    default:
        return err_set(err, ERR_UNSUPPORTED, "the keeper knows no request %u", request->verb);
    }
}
