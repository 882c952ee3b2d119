/* knap restore. The files are copied and checked beside their place, and then take it at once. */
#include <errno.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "cli/command.h"
#include "cli/data/bundle.h"
#include "cli/data/formats.h"
#include "cli/exit.h"
#include "cli/flags.h"
#include "cli/kubeconfig.h"
#include "cli/output.h"
#include "store/database.h"

#define DRAFT "restoring"
#define LOCK "restoring.lock"

/* Clients may have seen versions that came after the backup, and none may get another meaning. */
#define VERSIONS_SKIPPED (UINT64_C(1) << 32)

static bool copy_files(struct bundle *draft, const char *path, const json_t *files, struct err *err)
{
    scoped(fd_drop) int backup = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (backup < 0)
        return err_errno(err, "cannot open %s", path);
    obj_each_key(name, files)
        if (!bundle_copy(draft, backup, name, obj_str(json_object_get(files, name), "digest"), err))
            return err_wrap(err, "%s", path);
    return true;
}

static void pass_over(void *arg, const struct database_row *row)
{
    (void)arg, (void)row;
}

/* Loading checks each object. */
static bool skip_versions(const struct bundle *draft, struct err *err)
{
    scoped(free_drop) char *path = xasprintf("%s/" DATA_OBJECTS, draft->path);
    struct database *database = database_open(path, err);
    uint64_t limit = 0;
    bool ok = database && database_load(database, pass_over, NULL, &limit, err) &&
              database_commit(database, NULL, 0, limit + VERSIONS_SKIPPED, err);
    database_close(database);
    return ok;
}

static bool fill(int data, const char *data_dir, const char *backup, const json_t *manifest,
                 struct err *err)
{
    if (faccessat(data, DATA_SERVER, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return err_set(err, ERR_EXISTS,
                       "%s holds data; stop knap and move %s/" DATA_SERVER
                       " away, or choose another folder with --data-dir",
                       data_dir, data_dir);

    scoped(free_drop) char *path = xasprintf("%s/" DRAFT, data_dir);
    scoped(bundle_fini) struct bundle draft = {0};
    if (!data_check_formats(data_dir, err) || !dir_remove(data, DRAFT, err) ||
        !bundle_begin(&draft, path, err) ||
        !copy_files(&draft, backup, obj_get(manifest, "files"), err) ||
        !data_check_formats(path, err) || !skip_versions(&draft, err) || !bundle_sync(&draft, err))
        return false;
    return (renameat(draft.dir, DATA_SERVER, data, DATA_SERVER) == 0 && fsync(data) == 0) ||
           err_errno(err, "cannot make %s/" DATA_SERVER, data_dir);
}

/* The lock is on a private file, since any user may open the folder and so hold a lock on that. */
static bool restore(const char *backup, const json_t *manifest, const char *data_dir,
                    struct err *err)
{
    if (!dir_make(AT_FDCWD, data_dir, 0755, err))
        return false;
    scoped(fd_drop) int data = open(data_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (data < 0)
        return err_errno(err, "cannot open %s", data_dir);
    scoped(fd_drop) int lock = openat(data, LOCK, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    bool locked = lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0;
    if (!locked && errno != EWOULDBLOCK)
        return err_errno(err, "cannot lock %s/" LOCK, data_dir);
    struct stat st;
    if (!locked || (fstat(lock, &st) == 0 && !st.st_nlink)) /* its holder has just removed it */
        return err_set(err, ERR_CONFLICT, "another knap restore is filling %s", data_dir);
    bool ok = fill(data, data_dir, backup, manifest, err);
    unlinkat(data, LOCK, 0);
    return ok;
}

bool command_restore(int argc, char **argv, struct err *err)
{
    const char *data_dir = kubeconfig_default_data_dir(), *output = NULL;
    const struct flag flags[] = {
        {"data-dir", 0, "DIR", "The data folder to fill", .text = &data_dir},
        {"output", 'o', "FORMAT", OUTPUT_HELP_DATA, .text = &output},
    };
    const struct usage usage = {
        "restore FOLDER",
        "Checks a backup, and fills a data folder from it for knap serve. It overwrites nothing.",
        flags, countof(flags)};
    enum output_format format;
    if (!flags_parse(&usage, &argc, argv, err) || !output_data_parse(output, &format, err))
        return false;
    if (argc != 1)
        return exit_usage(err, "write: knap restore FOLDER");
    json_auto_t *manifest = bundle_read_manifest(argv[0], err);
    if (!manifest || !restore(argv[0], manifest, data_dir, err))
        return false;
    if (output_is_data(format))
        output_value(format, manifest);
    else
        printf("Restored %s as of %s.\n", data_dir, obj_str(manifest, "taken") ?: "the backup");
    return true;
}
