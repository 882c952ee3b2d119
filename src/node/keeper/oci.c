#include "node/keeper/oci.h"

#include <ctype.h>
#include <strings.h>
#include <sys/capability.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"

#define BIT(capability) (UINT64_C(1) << (capability))

enum {
    MAX_OPEN_FILES = 1 << 20,
    OOM_SCORE_ADJ = 900, /* when the machine runs out of memory, a container goes before knap */
};

static const struct {
    const char *destination, *type;
    const char *options[7];
} standard_mounts[] = {
    {"/proc", "proc", {"nosuid", "noexec", "nodev"}},
    {"/dev", "tmpfs", {"nosuid", "strictatime", "mode=755", "size=65536k"}},
    {"/dev/pts",
     "devpts",
     {"nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"}},
    {"/dev/mqueue", "mqueue", {"nosuid", "noexec", "nodev"}},
    {"/sys", "sysfs", {"nosuid", "noexec", "nodev", "ro"}},
    {"/sys/fs/cgroup", "cgroup", {"nosuid", "noexec", "nodev", "relatime", "ro"}},
};

/* Those that Kubernetes hides or seals. */
static const char *const masked_paths[] = {
    "/proc/acpi",
    "/proc/asound",
    "/proc/interrupts",
    "/proc/kcore",
    "/proc/keys",
    "/proc/latency_stats",
    "/proc/sched_debug",
    "/proc/scsi",
    "/proc/timer_list",
    "/proc/timer_stats",
    "/sys/devices/virtual/powercap",
    "/sys/firmware",
    NULL,
};
static const char *const read_only_paths[] = {
    "/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger", NULL,
};

/* Capabilities */

uint64_t oci_default_capabilities(void)
{
    return BIT(CAP_AUDIT_WRITE) | BIT(CAP_CHOWN) | BIT(CAP_DAC_OVERRIDE) | BIT(CAP_FOWNER) |
           BIT(CAP_FSETID) | BIT(CAP_KILL) | BIT(CAP_MKNOD) | BIT(CAP_NET_BIND_SERVICE) |
           BIT(CAP_NET_RAW) | BIT(CAP_SETFCAP) | BIT(CAP_SETGID) | BIT(CAP_SETPCAP) |
           BIT(CAP_SETUID) | BIT(CAP_SYS_CHROOT);
}

/* Those that the keeper is able to pass on. */
static uint64_t available_capabilities(void)
{
    uint64_t set = 0;
    for (cap_value_t capability = 0; capability < MIN(cap_max_bits(), 64); capability++)
        if (cap_get_bound(capability) > 0)
            set |= BIT(capability);
    return set;
}

static bool parse_capabilities(const char *const *names, uint64_t *set, bool *all, struct err *err)
{
    for (; names && *names; names++) {
        const char *name = *names + (strncasecmp(*names, "CAP_", 4) == 0 ? 4 : 0);
        scoped(free_drop) char *full = xasprintf("cap_%s", name);
        cap_value_t capability;
        if (strcasecmp(name, "ALL") == 0)
            *all = true;
        else if (cap_from_name(full, &capability) == 0 && capability < 64)
            *set |= BIT(capability);
        else
            return err_set(err, ERR_INVALID, "\"%s\" is not a capability: see capabilities(7)",
                           *names);
    }
    return true;
}

/* In containerd's order: add all, drop all, add, drop. */
bool oci_capabilities(const struct keeper_container_spec *spec, uint64_t *set, struct err *err)
{
    uint64_t added = 0, dropped = 0;
    bool add_all = false, drop_all = false;
    if (!parse_capabilities(spec->cap_add, &added, &add_all, err) ||
        !parse_capabilities(spec->cap_drop, &dropped, &drop_all, err))
        return false;
    uint64_t base = drop_all ? 0 : add_all ? UINT64_MAX : oci_default_capabilities();
    *set = (base | added) & ~dropped & available_capabilities();
    return true;
}

static json_t *capability_names(uint64_t set)
{
    json_t *names = json_array();
    for (cap_value_t capability = 0; capability < 64; capability++) {
        char *name = set & BIT(capability) ? cap_to_name(capability) : NULL;
        if (!name)
            continue;
        for (char *c = name; *c; c++)
            *c = toupper((unsigned char)*c);
        json_array_append_new(names, json_string(name));
        cap_free(name);
    }
    return names;
}

/* The process */

json_t *oci_strings(const char *const *list)
{
    json_t *array = json_array();
    for (; list && *list; list++)
        json_array_append_new(array, obj_text(*list));
    return array;
}

static void add_default(json_t *env, const char *prefix, const char *value)
{
    obj_each(entry, env)
        if (text_has_prefix(json_string_value(entry), prefix))
            return;
    scoped(free_drop) char *entry = xasprintf("%s%s", prefix, value);
    json_array_append_new(env, obj_text(entry));
}

static json_t *process_of(const struct oci_input *input)
{
    const struct keeper_container_spec *spec = input->container;
    const struct identity *identity = input->identity;
    json_t *env = oci_strings(spec->env);
    add_default(env, "PATH=", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    add_default(env, "HOSTNAME=", input->pod->hostname);
    add_default(env, "HOME=", identity->home);

    json_t *groups = json_array();
    const uint32_t *gids = (const void *)identity->groups.data;
    for (size_t i = 0; i < identity->groups.len / sizeof *gids; i++)
        json_array_append_new(groups, json_integer(gids[i]));

    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    json_int_t max_files = MIN(files.rlim_max, MAX_OPEN_FILES);
    const char *given = spec->cwd ?: "";
    scoped(free_drop) char *cwd = xasprintf("%s%s", *given == '/' ? "" : "/", given);
    json_auto_t *capabilities = capability_names(input->capabilities);
    /* clang-format off */
    return json_pack("{s:o, s:o, s:o, s:{s:I, s:I, s:o}, s:{s:O, s:O, s:O}, s:b, s:i,"
                     " s:[{s:s, s:I, s:I}]}",
        "args", oci_strings(spec->args),
        "env", env,
        "cwd", obj_text(cwd),
        "user", "uid", (json_int_t)identity->uid, "gid", (json_int_t)identity->gid,
                "additionalGids", groups,
        "capabilities", "bounding", capabilities, "effective", capabilities,
                        "permitted", capabilities,
        "noNewPrivileges", spec->no_new_privileges,
        "oomScoreAdj", OOM_SCORE_ADJ,
        "rlimits", "type", "RLIMIT_NOFILE", "soft", max_files, "hard", max_files);
    /* clang-format on */
}

void oci_add_terminal(json_t *config)
{
    obj_set(config, "process.terminal", json_true());
    add_default(obj_get(config, "process.env"), "TERM=", "xterm");
}

json_t *oci_config(const struct oci_input *input)
{
    json_t *mounts = json_array();
    for (size_t i = 0; i < countof(standard_mounts); i++)
        json_array_append_new(
            mounts, json_pack("{s:s, s:s, s:s, s:o}", "destination", standard_mounts[i].destination,
                              "type", standard_mounts[i].type, "source", standard_mounts[i].type,
                              "options", oci_strings(standard_mounts[i].options)));
    scoped(free_drop) char *pids =
        input->share_with ? xasprintf("/proc/%d/ns/pid", input->share_with) : NULL;
    /* clang-format off */
    return json_pack("{s:s, s:{s:o, s:b}, s:o, s:o, s:{s:s*},"
                     " s:{s:[{s:s, s:s*}, {s:s}, {s:s}], s:o, s:o}}",
        "ociVersion", "1.0.2",
        "root", "path", obj_text(input->root), "readonly", input->container->read_only_root,
        "process", process_of(input),
        "mounts", mounts,
        "annotations", "run.oci.seccomp_bpf_data", input->syscall_filter,
        "linux", "namespaces", "type", "pid", "path", pids, "type", "mount", "type", "cgroup",
                 "maskedPaths", oci_strings(masked_paths),
                 "readonlyPaths", oci_strings(read_only_paths));
    /* clang-format on */
}

/* Mounts */

void oci_add_mount(json_t *config, json_t *mount)
{
    json_t *mounts = obj_get(config, "mounts");
    obj_each(other, mounts) {
        if (text_eq(obj_str(other, "destination"), obj_str(mount, "destination"))) {
            json_array_remove(mounts, other_index);
            break;
        }
    }
    json_array_append_new(mounts, mount);
}

void oci_add_bind(json_t *config, const char *source, const char *destination, bool read_only)
{
    scoped(free_drop) char *place = path_clean(destination);
    oci_add_mount(config, json_pack("{s:o, s:s, s:o, s:[s, s, s]}", "destination", obj_text(place),
                                    "type", "bind", "source", obj_text(source), "options", "rbind",
                                    "rprivate", read_only ? "ro" : "rw"));
}

static size_t place_length(const json_t *mount)
{
    return strlen(obj_str(mount, "destination"));
}

void oci_order_mounts(json_t *config)
{
    json_t *ordered = json_array();
    obj_each(mount, obj_get(config, "mounts")) {
        size_t at = json_array_size(ordered);
        while (at && place_length(json_array_get(ordered, at - 1)) > place_length(mount))
            at--;
        json_array_insert(ordered, at, mount);
    }
    obj_set(config, "mounts", ordered);
}
