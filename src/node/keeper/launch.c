/* The container's root and its subPaths are mounted in a mount namespace that only this errand has,
 * and that crun's is copied from. So they vanish with the container: nothing is ever unmounted. */
#include "node/keeper/launch.h"

#include <errno.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "node/keeper/cdi.h"
#include "node/keeper/crun.h"
#include "node/keeper/identity.h"
#include "node/keeper/oci.h"
#include "node/keeper/space.h"
#include "node/keeper/syscalls.h"
#include "node/keeper/volume.h"

#define SKELETON "skeleton"

enum {
    MAX_LAYERS = 499, /* overlayfs takes 500, and one is the skeleton */
    MAX_CONFIG_BYTES = 4 * WIRE_MAX_BYTES,
};

const char *const launch_pause_args[] = {"/catatonit", "-P", NULL};

bool launch_make_skeleton(struct err *err)
{
    static const char *const folders[] = {SKELETON "/dev", SKELETON "/etc", SKELETON "/proc",
                                          SKELETON "/sys"};
    static const char *const files[] = {SKELETON "/etc/hostname", SKELETON "/etc/hosts",
                                        SKELETON "/etc/resolv.conf"};
    bool ok = true;
    for (size_t i = 0; ok && i < countof(folders); i++)
        ok = dir_make(AT_FDCWD, folders[i], 0755, err);
    for (size_t i = 0; ok && i < countof(files); i++)
        ok = file_write(AT_FDCWD, files[i], SLICE(""), 0644, err);
    return ok;
}

static int make_and_open(const char *dir, const char *name, struct err *err)
{
    scoped(free_drop) char *path = xasprintf("%s/%s", dir, name);
    if (!dir_make(AT_FDCWD, path, 0755, err))
        return -1;
    int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        err_errno(err, "cannot open %s", path);
    return fd;
}

/* Highest first. overlayfs refuses a layer that comes twice, and the higher one has the same
 * effect as both. The descriptors stay open until the errand becomes crun. */
static bool add_lower_layers(struct buf *options, const struct kept_container *container,
                             struct err *err)
{
    const char *const *layers = container->spec->layers;
    size_t count = 0, used = 0;
    while (layers[count])
        count++;
    for (size_t i = count; i--;) {
        if (text_in(layers[i], layers + i + 1))
            continue;
        if (++used > MAX_LAYERS)
            return err_set(err, ERR_TOO_LARGE, "the image has more than %d layers: squash it",
                           MAX_LAYERS);
        scoped(free_drop) char *path = xasprintf("layers/%s/fs", keeper_layer_name(layers[i]));
        int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
            return err_errno(err, "layer %s is not unpacked", layers[i]);
        buf_printf(options, "%d:", fd);
    }
    int skeleton = open(SKELETON, O_PATH | O_DIRECTORY | O_CLOEXEC);
    buf_printf(options, "%d", skeleton);
    return skeleton >= 0 || err_errno(err, "cannot open the keeper's folder " SKELETON);
}

/* The options of a mount must fit in a page, so folders are named by their descriptors. With
 * "volatile", neither the container nor its end syncs files that are about to be thrown away. */
static bool mount_root(const struct kept_container *container, const char *target, struct err *err)
{
    scoped(free_drop) char *scratch =
        space_for_root(container->scratch_dir, container->bundle, err);
    if (!scratch)
        return false;
    scoped(fd_drop) int upper = make_and_open(scratch, "upper", err);
    scoped(fd_drop) int work = make_and_open(scratch, "work", err);
    scoped(buf_fini) struct buf options = {0};
    buf_printf(&options, "%svolatile,index=off,upperdir=%d,workdir=%d,lowerdir=",
               container->pod->keep->rootless.active ? "userxattr," : "", upper, work);
    if (upper < 0 || work < 0 || !add_lower_layers(&options, container, err) ||
        !dir_make(AT_FDCWD, target, 0755, err))
        return false;
    if (chdir("/proc/self/fd") < 0 || mount("overlay", target, "overlay", 0, options.data) < 0)
        return err_errno(err, "cannot mount the image: the data folder must be on a file system "
                              "that overlayfs can write to, such as ext4, XFS or Btrfs");
    return chdir(container->pod->keep->layout->keeper_dir) == 0 ||
           err_errno(err, "cannot return to the data folder");
}

static bool configure_sandbox(const struct keeper_pod_spec *pod, struct err *err)
{
    if (sethostname(pod->hostname, strlen(pod->hostname)) < 0)
        return err_errno(err, "cannot set the hostname");
    for (const char *const *setting = pod->sysctls; *setting; setting++) {
        struct slice value = slice_of(*setting), name = slice_cut(&value, '=');
        if (!sysctl_write(name, value, err))
            return err_wrap(err, "sysctl %s", *setting);
    }
    return true;
}

static bool add_pause_program(json_t *config, struct err *err)
{
    scoped(free_drop) char *path = crun_find_program("catatonit");
    if (!path)
        return err_set(err, ERR_NOT_FOUND,
                       "catatonit is not in PATH: install it, for example with `apt install "
                       "catatonit`");
    oci_add_bind(config, path, launch_pause_args[0], true);
    return true;
}

static void add_pod_file(json_t *config, const char *home, const char *dir, const char *name,
                         const char *destination, bool read_only)
{
    scoped(free_drop) char *source = xasprintf("%s/%s/%s", home, dir, name);
    oci_add_bind(config, source, destination, read_only);
}

static bool add_mounts(json_t *config, const struct kept_container *container, struct err *err)
{
    const struct kept_pod *pod = container->pod;
    const struct keeper_container_spec *spec = container->spec;
    const char *home = pod->keep->layout->keeper_dir;
    if (container == pod->pause)
        return add_pause_program(config, err);
    bool sealed = spec->read_only_root;
    add_pod_file(config, home, "run", "shm", "/dev/shm", false);
    add_pod_file(config, home, pod->run_dir, "hosts", "/etc/hosts", sealed);
    add_pod_file(config, home, pod->run_dir, "hostname", "/etc/hostname", sealed);
    add_pod_file(config, home, pod->run_dir, "resolv.conf", "/etc/resolv.conf", sealed);
    if (!text_empty(spec->termination_path)) {
        scoped(free_drop) char *path = xasprintf("%s/" LAUNCH_TERMINATION_FILE, container->bundle);
        if (!file_write(AT_FDCWD, path, SLICE(""), 0666, err))
            return false;
        chmod(path, 0666);
        add_pod_file(config, home, container->bundle, LAUNCH_TERMINATION_FILE,
                     spec->termination_path, false);
    }
    for (size_t i = 0; i < spec->mount_count; i++) {
        bool read_only;
        scoped(free_drop) char *source = kept_volume_source(container, i, &read_only, err);
        if (!source)
            return false;
        oci_add_bind(config, source, spec->mounts[i].path, read_only);
    }
    return true;
}

/* The specs are read anew, since an update of a driver rewrites them. */
static bool add_devices(json_t *config, const struct kept_container *container, struct err *err)
{
    const struct keep *keep = container->pod->keep;
    if (!kept_container_has_devices(container))
        return true;
    json_auto_t *catalog = cdi_load(strings_list(&keep->cdi_dirs), NULL);
    scoped(buf_fini) struct buf rules = {0};
    return cdi_apply(config, catalog, container->spec->devices, &rules, err) &&
           cgroup_grant(keep->cgroups, container->cgroup, buf_slice(&rules), err);
}

static bool write_json(const char *dir, const char *name, const json_t *value, struct err *err)
{
    scoped(free_drop) char *path = xasprintf("%s/%s", dir, name);
    scoped(free_drop) char *text = obj_dump(value);
    return file_write(AT_FDCWD, path, slice_of(text), 0600, err);
}

static bool write_config(const struct kept_container *container, const char *root, struct err *err)
{
    const struct kept_pod *pod = container->pod;
    scoped(identity_fini) struct identity identity = {0};
    struct oci_input input = {.pod = pod->spec,
                              .container = container->spec,
                              .identity = &identity,
                              .root = root,
                              .share_with = pod->pause ? pod->pause->process.pid : 0};
    if (!identity_resolve(&identity, root, pod->spec, container->spec, err) ||
        !oci_capabilities(container->spec, &input.capabilities, err))
        return false;
    bool confined = !container->spec->seccomp_unconfined;
    scoped(free_drop) char *filter = NULL;
    if (confined && !pod->runtime &&
        !(input.syscall_filter = filter = syscalls_filter(input.capabilities, err)))
        return false;
    json_auto_t *config = oci_config(&input);
    if (confined && pod->runtime) /* only crun takes a compiled filter */
        obj_set(config, "linux.seccomp", syscalls_profile(input.capabilities));
    if (!add_mounts(config, container, err) || !add_devices(config, container, err) ||
        !rootless_fit_container(pod->keep, config, err))
        return false;
    oci_order_mounts(config);
    return write_json(container->bundle, "config.json", config, err);
}

static int64_t pod_cpu_request_milli(const struct kept_pod *pod)
{
    int64_t sum = 0;
    list_foreach(container, &pod->containers, struct kept_container, link)
        if (container->state != KEPT_ENDED)
            sum += container->spec->cpu_request_milli;
    return sum;
}

/* Without input, stdin is a pipe at its end and not /dev/null, since crun gives the streams to the
 * container's user. */
static bool hand_over(const struct launch *launch, struct err *err)
{
    const struct kept_container *container = launch->container;
    int input[2];
    if (pipe2(input, O_CLOEXEC) < 0 ||
        dup2(launch->input ? *launch->input : input[0], STDIN_FILENO) < 0 || close(input[1]) < 0 ||
        dup2(launch->output[0], STDOUT_FILENO) < 0 || dup2(launch->output[1], STDERR_FILENO) < 0)
        return err_errno(err, "cannot connect the container's streams");
    const struct cgroup_traits traits = {kept_container_has_devices(container),
                                         container->pod->spec->freezable};
    return cgroup_enter(container->pod->keep->cgroups, container->cgroup, traits, err);
}

bool launch_container(void *arg, struct wire *result, struct err *err)
{
    (void)result;
    const struct launch *launch = arg;
    const struct kept_container *container = launch->container;
    const struct kept_pod *pod = container->pod;
    const char *home = pod->keep->layout->keeper_dir;
    scoped(free_drop) char *root = xasprintf("%s/%s/rootfs", home, container->bundle);
    if (!sandbox_enter(pod->sandbox, home, err) || !configure_sandbox(pod->spec, err) ||
        !kept_volumes_prepare(pod, err))
        return false;
    if (unshare(CLONE_NEWNS) < 0)
        return err_errno(err, "cannot make a mount namespace");
    return mount_root(container, root, err) &&
           cgroup_make(pod->keep->cgroups, container->cgroup, container->spec,
                       pod_cpu_request_milli(pod), err) &&
           write_config(container, root, err) && hand_over(launch, err) &&
           (kept_container_is_ahead(container) ? crun_create(container->bundle, err)
                                               : crun_run(pod->runtime, container->bundle, err));
}

bool launch_exec(void *arg, struct wire *result, struct err *err)
{
    (void)result;
    const struct launch *launch = arg;
    const struct kept_container *container = launch->container;
    const struct kept_pod *pod = container->pod;
    scoped(free_drop) char *path = xasprintf("%s/config.json", container->bundle);
    scoped(buf_fini) struct buf text = {0};
    if (!sandbox_enter(pod->sandbox, pod->keep->layout->keeper_dir, err) ||
        !file_read(AT_FDCWD, path, MAX_CONFIG_BYTES, &text, err))
        return false;
    json_auto_t *config = obj_parse(buf_slice(&text), err);
    if (!config)
        return false;
    obj_set(config, "process.args", oci_strings(launch->args));
    if (launch->console)
        oci_add_terminal(config);
    return dir_make(AT_FDCWD, launch->dir, 0700, err) &&
           write_json(launch->dir, "process.json", obj_get(config, "process"), err) &&
           hand_over(launch, err) &&
           crun_exec(pod->runtime, container->bundle, launch->dir, launch->console, err);
}
