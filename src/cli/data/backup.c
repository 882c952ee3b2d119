/* knap backup. It reads the data folder and not the API, so it needs no running server, and costs
 * a running one nothing. */
#include <dirent.h>
#include <errno.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "cli/command.h"
#include "cli/data/bundle.h"
#include "cli/data/formats.h"
#include "cli/data/snapshot.h"
#include "cli/exit.h"
#include "cli/flags.h"
#include "cli/kubeconfig.h"
#include "cli/output.h"
#include "image/catalog.h"
#include "image/digest.h"

#define CATALOG DATA_IMAGES "/catalog.json"

enum {
    IMAGE_TRIES = 3
};

struct backup {
    char *data_dir;
    int data;
    bool all_images;
    struct bundle bundle;
};

static void backup_fini(struct backup *backup)
{
    bundle_fini(&backup->bundle);
    fd_drop(&backup->data);
    free(backup->data_dir);
}

static bool exists(const struct backup *backup, const char *name)
{
    return faccessat(backup->data, name, F_OK, 0) == 0;
}

static bool open_data(struct backup *backup, const char *data_dir, struct err *err)
{
    if ((backup->data_dir = realpath(data_dir, NULL)))
        backup->data = open(backup->data_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (backup->data >= 0 && exists(backup, DATA_OBJECTS))
        return data_check_formats(backup->data_dir, err);
    if (errno == EACCES)
        return err_set(err, ERR_FORBIDDEN,
                       "cannot read %s: run knap backup as the user who runs knap serve, or with "
                       "sudo",
                       data_dir);
    return err_set(err, ERR_NOT_FOUND,
                   "%s is not the data folder of a standalone knap; name that with --data-dir",
                   data_dir);
}

static bool take_snapshot(const struct backup *backup, const char *name, struct snapshot *snapshot,
                          struct err *err)
{
    scoped(free_drop) char *path = xasprintf("%s/%s", backup->data_dir, name);
    return snapshot_take(snapshot, path, err);
}

static bool save_snapshot(struct backup *backup, const char *name, struct snapshot *snapshot,
                          struct err *err)
{
    scoped(free_drop) char *path = xasprintf("%s/%s", backup->bundle.path, name);
    bool saved = snapshot_save(snapshot, path, err);
    snapshot_fini(snapshot);
    return saved && bundle_adopt(&backup->bundle, name, err);
}

/* Both moments are fixed before the slow part. The objects' comes first, so every Trigger among
 * them has its place in the log; a start deals with any other difference as it does after a crash.
 */
static bool copy_databases(struct backup *backup, struct err *err)
{
    scoped(snapshot_fini) struct snapshot objects = {0};
    scoped(snapshot_fini) struct snapshot events = {0};
    return take_snapshot(backup, DATA_OBJECTS, &objects, err) &&
           (!exists(backup, DATA_EVENTS) || take_snapshot(backup, DATA_EVENTS, &events, err)) &&
           save_snapshot(backup, DATA_OBJECTS, &objects, err) &&
           (!events.path || save_snapshot(backup, DATA_EVENTS, &events, err));
}

static bool copy_keys(struct backup *backup, struct err *err)
{
    static const char *const names[] = {DATA_STATE "/credentials.json",
                                        DATA_STATE "/service-account.key"};
    for (size_t i = 0; i < countof(names); i++)
        if (exists(backup, names[i]) &&
            !bundle_copy(&backup->bundle, backup->data, names[i], NULL, err))
            return false;
    return true;
}

static bool copy_images_once(struct backup *backup, struct err *err)
{
    scoped(fd_drop) int dir = openat(backup->data, DATA_IMAGES, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return err_errno(err, "cannot open " DATA_IMAGES);
    scoped(map_fini) struct map blobs = {0};
    json_auto_t *catalog = catalog_read(dir, !backup->all_images, &blobs, err);
    if (!catalog)
        return false;
    map_foreach(blob, &blobs) {
        scoped(free_drop) char *name = xasprintf(DATA_IMAGES "/blobs/%s", digest_hex(blob->key));
        if (!json_object_get(backup->bundle.files, name) &&
            !bundle_copy(&backup->bundle, backup->data, name, blob->key, err))
            return false;
    }
    scoped(free_drop) char *text = obj_dump(catalog);
    return file_write(backup->bundle.dir, CATALOG, slice_of(text), 0600, err) &&
           bundle_adopt(&backup->bundle, CATALOG, err);
}

/* An image may be removed meanwhile. The catalog loses it before its blobs go. */
static bool copy_images(struct backup *backup, struct err *err)
{
    for (int tries = 1; !copy_images_once(backup, err); tries++) {
        if (err->code != ERR_NOT_FOUND || tries == IMAGE_TRIES)
            return false;
        err_fini(err);
    }
    return true;
}

static int is_named(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static void mention_volumes(const struct backup *backup)
{
    struct dirent **claims = NULL;
    int count = scandirat(backup->data, "keeper/claims", &claims, is_named, NULL);
    if (count > 0)
        output_note("the files of %d PersistentVolumeClaim%s are not in the backup; they are in "
                    "%s/keeper/claims",
                    count, count == 1 ? "" : "s", backup->data_dir);
    while (count > 0)
        free(claims[--count]);
    free(claims);
}

bool command_backup(int argc, char **argv, struct err *err)
{
    scoped(backup_fini) struct backup backup = {.data = -1};
    const char *data_dir = kubeconfig_default_data_dir(), *output = NULL;
    const struct flag flags[] = {
        {"data-dir", 0, "DIR", "The data folder of knap serve", .text = &data_dir},
        {"all-images", 0, NULL, "Include the images that came from a registry",
         .on = &backup.all_images},
        {"output", 'o', "FORMAT", OUTPUT_HELP_DATA, .text = &output},
    };
    const struct usage usage = {
        "backup FOLDER",
        "Copies the objects, events, keys and imported images of a standalone knap to a new "
        "folder,\nalso while it serves. Volumes and logs are left out. The copy holds every "
        "Secret.",
        flags, countof(flags)};
    enum output_format format;
    if (!flags_parse(&usage, &argc, argv, err) || !output_data_parse(output, &format, err))
        return false;
    if (argc != 1)
        return exit_usage(err, "write: knap backup FOLDER");

    int64_t taken_ms = clock_wall_ms();
    if (!open_data(&backup, data_dir, err) || !bundle_begin(&backup.bundle, argv[0], err) ||
        !copy_databases(&backup, err) || !copy_keys(&backup, err) || !copy_images(&backup, err))
        return false;
    json_auto_t *manifest = bundle_seal(&backup.bundle, taken_ms, err);
    if (!manifest)
        return false;
    if (output_is_data(format))
        output_value(format, manifest);
    else
        printf("Backed up %s to %s.\n", backup.data_dir, argv[0]);
    mention_volumes(&backup);
    return true;
}
