#include "node/keeper/volume.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "node/keeper/within.h"

static const struct keeper_volume *find_volume(const struct kept_pod *pod, const char *name)
{
    for (size_t i = 0; i < pod->spec->volume_count; i++)
        if (text_eq(pod->spec->volumes[i].name, name))
            return &pod->spec->volumes[i];
    return NULL;
}

static char *volume_path(const struct kept_pod *pod, const struct keeper_volume *volume)
{
    const char *home = pod->keep->layout->keeper_dir;
    if (volume->kind == KEEPER_VOLUME_HOST)
        return xstrdup(volume->source);
    if (volume->kind == KEEPER_VOLUME_CLAIM)
        return xasprintf("%s/claims/%s", home, volume->source);
    return xasprintf("%s/%s/volumes/%s", home,
                     volume->kind == KEEPER_VOLUME_DISK ? pod->scratch_dir : pod->run_dir,
                     volume->name);
}

/* Files, laid out as the kubelet does it, since apps watch for that: they lie in a folder that the
 * link "..data" names, each top-level name is a link through that one, and an update moves it. */

static bool write_file(int dir, const struct keeper_file *file, const struct keeper_pod_spec *pod,
                       struct err *err)
{
    const char *slash = strrchr(file->path, '/');
    scoped(free_drop) char *parent = slash ? xmemdup(file->path, slash - file->path) : NULL;
    if ((parent && !dir_make(dir, parent, 0755, err)) ||
        !file_write(dir, file->path, file->data, 0600, err))
        return false;
    return (fchownat(dir, file->path, 0, pod->has_fs_group ? pod->fs_group : 0, 0) == 0 &&
            fchmodat(dir, file->path, file->mode | (pod->has_fs_group ? 0440 : 0), 0) == 0) ||
           err_errno(err, "cannot set the mode of %s", file->path);
}

/* Visits the names in a folder, other than those that begin with "..", and "." itself. */
static void each_name(int dir, const char *path, void (*visit)(int dir, const char *name))
{
    DIR *listing = fdopendir(openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (!text_eq(entry->d_name, ".") && !text_has_prefix(entry->d_name, ".."))
            visit(dir, entry->d_name);
    closedir(listing);
}

static void link_name(int dir, const char *name)
{
    scoped(free_drop) char *target = xasprintf("..data/%s", name);
    if (symlinkat(target, dir, name) < 0)
        return; /* it is there from an earlier version */
}

static void unlink_if_dangling(int dir, const char *name)
{
    if (faccessat(dir, name, F_OK, 0) < 0)
        unlinkat(dir, name, 0);
}

static bool write_version(int dir, const char *version, const struct keeper_volume *contents,
                          const struct keeper_pod_spec *pod, struct err *err)
{
    if (!dir_make(dir, version, 0755, err))
        return false;
    scoped(fd_drop) int files = openat(dir, version, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; i < contents->file_count; i++)
        if (!write_file(files, &contents->files[i], pod, err))
            return false;
    return (symlinkat(version, dir, "..data_tmp") == 0 &&
            renameat(dir, "..data_tmp", dir, "..data") == 0) ||
           err_errno(err, "cannot switch to the new files");
}

static bool write_files(const struct kept_pod *pod, const struct keeper_volume *volume,
                        const struct keeper_volume *contents, struct err *err)
{
    scoped(free_drop) char *path = volume_path(pod, volume);
    scoped(free_drop) char *version = xasprintf("..%" PRIu64, ++pod->keep->last_serial);
    if (!dir_make(AT_FDCWD, path, 0755, err))
        return false;
    scoped(fd_drop) int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    scoped(err_fini) struct err ignored = {0};
    char before[32] = {0};
    bool replaces = readlinkat(dir, "..data", before, sizeof before - 1) > 0;
    if (!write_version(dir, version, contents, pod->spec, err)) {
        dir_remove(dir, version, &ignored);
        return err_wrap(err, "volume %s", volume->name);
    }
    each_name(dir, version, link_name);
    each_name(dir, ".", unlink_if_dangling);
    if (replaces && text_has_prefix(before, "..") && !strchr(before, '/') && before[2])
        dir_remove(dir, before, &ignored);
    return true;
}

bool kept_volumes_write(const struct kept_pod *pod, struct err *err)
{
    for (size_t i = 0; i < pod->spec->volume_count; i++) {
        const struct keeper_volume *volume = &pod->spec->volumes[i];
        if (volume->kind == KEEPER_VOLUME_FILES && !write_files(pod, volume, volume, err))
            return false;
    }
    return true;
}

bool kept_volume_update(struct kept_pod *pod, struct keep_order *order, struct err *err)
{
    const struct keeper_volume *contents = &order->request.volume;
    const struct keeper_volume *volume = find_volume(pod, contents->name);
    if (!volume || volume->kind != KEEPER_VOLUME_FILES)
        return err_set(err, ERR_NOT_FOUND, "the pod has no volume of files named %s",
                       contents->name);
    if (!write_files(pod, volume, contents, err))
        return false;
    keep_answer(pod->keep, order->request.call, NULL);
    return true;
}

/* Folders */

static bool prepare_folder(const struct keeper_pod_spec *pod, const struct keeper_volume *volume,
                           const char *path, struct err *err)
{
    bool fresh = access(path, F_OK) < 0;
    if (fresh && !dir_make(AT_FDCWD, path, 0755, err))
        return false;
    if (fresh && volume->kind == KEEPER_VOLUME_MEMORY) {
        scoped(free_drop) char *options =
            volume->size_bytes ? xasprintf("size=%" PRId64, volume->size_bytes) : NULL;
        if (mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, options) < 0) {
            err_errno(err, "cannot mount a tmpfs");
            rmdir(path);
            return false;
        }
    }
    struct stat st;
    if ((fresh && chmod(path, 0777) < 0) || stat(path, &st) < 0)
        return err_errno(err, "cannot open it to the pod");
    if (!pod->has_fs_group || (!fresh && st.st_gid == pod->fs_group))
        return true;
    return (chown(path, -1, pod->fs_group) == 0 &&
            chmod(path, (st.st_mode & 07777) | S_ISGID | S_IRWXG) == 0) ||
           err_errno(err, "cannot give it to fsGroup");
}

static bool prepare_host_path(const struct keeper_volume *volume, struct err *err)
{
    static const struct {
        const char *name;
        mode_t format; /* 0: any */
        bool create;
    } types[] = {
        {"", 0, true},
        {"DirectoryOrCreate", S_IFDIR, true},
        {"Directory", S_IFDIR, false},
        {"FileOrCreate", S_IFREG, true},
        {"File", S_IFREG, false},
        {"Socket", S_IFSOCK, false},
        {"CharDevice", S_IFCHR, false},
        {"BlockDevice", S_IFBLK, false},
    };
    const char *path = volume->source;
    for (size_t i = 0; i < countof(types); i++) {
        struct stat st;
        if (!text_eq(types[i].name, volume->host_type))
            continue;
        if (types[i].create && stat(path, &st) < 0 &&
            !(types[i].format == S_IFREG ? file_write(AT_FDCWD, path, SLICE(""), 0644, err)
                                         : dir_make(AT_FDCWD, path, 0755, err)))
            return false;
        if (stat(path, &st) < 0)
            return err_errno(err, "hostPath %s", path);
        return !types[i].format || (st.st_mode & S_IFMT) == types[i].format ||
               err_set(err, ERR_INVALID, "hostPath %s is not of the type %s", path, types[i].name);
    }
    return err_set(err, ERR_INVALID, "\"%s\" is not a type of hostPath", volume->host_type);
}

bool kept_volumes_prepare(const struct kept_pod *pod, struct err *err)
{
    scoped(fd_drop) int turn = open(pod->run_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (turn < 0 || flock(turn, LOCK_EX) < 0)
        return err_errno(err, "cannot lock the pod's folder");
    for (size_t i = 0; i < pod->spec->volume_count; i++) {
        const struct keeper_volume *volume = &pod->spec->volumes[i];
        scoped(free_drop) char *path = volume_path(pod, volume);
        if (volume->kind == KEEPER_VOLUME_FILES)
            continue;
        if (!(volume->kind == KEEPER_VOLUME_HOST ? prepare_host_path(volume, err)
                                                 : prepare_folder(pod->spec, volume, path, err)))
            return err_wrap(err, "volume %s", volume->name);
    }
    return true;
}

/* subPath. Another container of the pod may be changing the volume meanwhile, so the path is
 * resolved once, within the volume, and what that found is bound where no container can reach. */

/* Missing folders are made like the volume's own. */
static int open_sub_path(int volume, const char *sub_path)
{
    struct stat top;
    if (fstat(volume, &top) < 0)
        return -1;
    scoped(fd_drop) int at = fcntl(volume, F_DUPFD_CLOEXEC, 0);
    for (struct slice rest = slice_of(sub_path); rest.len && at >= 0;) {
        struct slice step = slice_cut(&rest, '/');
        scoped(free_drop) char *name = slice_dup(step);
        scoped(free_drop) char *so_far = xmemdup(sub_path, step.data + step.len - sub_path);
        if (step.len && mkdirat(at, name, 0700) == 0) {
            scoped(fd_drop) int made =
                openat(at, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
            fchmod(made, top.st_mode & 07777);
        }
        fd_drop(&at);
        at = open_within(volume, so_far, O_PATH, false);
    }
    return take_fd(at);
}

static bool bind_sub_path(const char *volume_dir, const char *sub_path, const char *target,
                          struct err *err)
{
    scoped(fd_drop) int volume = open(volume_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    scoped(fd_drop) int found = open_sub_path(volume, sub_path);
    struct stat st;
    if (found < 0 && errno == EXDEV)
        return err_set(err, ERR_FORBIDDEN, "subPath %s is a link that leaves the volume", sub_path);
    if (found < 0 || fstat(found, &st) < 0)
        return err_errno(err, "subPath %s", sub_path);
    if (!(S_ISDIR(st.st_mode) ? dir_make(AT_FDCWD, target, 0700, err)
                              : file_write(AT_FDCWD, target, SLICE(""), 0600, err)))
        return false;
    scoped(fd_drop) int tree =
        open_tree(found, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
    return (tree >= 0 && move_mount(tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) == 0) ||
           err_errno(err, "cannot bind subPath %s", sub_path);
}

char *kept_volume_source(const struct kept_container *container, size_t mount_index,
                         bool *read_only, struct err *err)
{
    const struct keeper_mount *mount = &container->spec->mounts[mount_index];
    const struct keeper_volume *volume = find_volume(container->pod, mount->volume);
    if (!volume) {
        err_set(err, ERR_INVALID, "the pod has no volume named %s", mount->volume);
        return NULL;
    }
    *read_only = mount->read_only || volume->kind == KEEPER_VOLUME_FILES;
    scoped(free_drop) char *path = volume_path(container->pod, volume);
    if (text_empty(mount->sub_path))
        return take(path);
    scoped(free_drop) char *target =
        xasprintf("%s/%s/sub-path-%zu", container->pod->keep->layout->keeper_dir, container->bundle,
                  mount_index);
    return bind_sub_path(path, mount->sub_path, target, err) ? take(target) : NULL;
}

bool kept_claim_remove(struct keep *keep, struct keep_order *order, struct err *err)
{
    const char *claim = order->request.name;
    list_foreach(pod, &keep->pods, struct kept_pod, link)
        for (size_t i = 0; i < pod->spec->volume_count; i++)
            if (pod->spec->volumes[i].kind == KEEPER_VOLUME_CLAIM &&
                text_eq(pod->spec->volumes[i].source, claim))
                return err_set(err, ERR_CONFLICT, "pod %s still has the claim",
                               pod->spec->hostname);
    scoped(free_drop) char *path = xasprintf("claims/%s", claim);
    scoped(free_drop) char *bin = keep_trash_name(keep);
    if (rename(path, bin) < 0 && errno != ENOENT)
        return err_errno(err, "cannot remove the claim's folder");
    keep_discard(keep, order->request.call, bin);
    return true;
}
