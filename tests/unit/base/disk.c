#include "base/disk.h"

#include <pthread.h>
#include <sqlite3.h>
#include <unistd.h>

#include "base/file.h"
#include "base/list.h"
#include "base/map.h"
#include "unit.h"

struct write {
    struct list link;
    size_t offset, size;
    bool truncates; /* to `offset` */
    char data[];
};

struct platter {
    struct buf safe;
    struct list unsynced;
};

static struct {
    pthread_mutex_t lock;
    sqlite3_vfs vfs, *real;
    struct map platters; /* by path */
    struct disk_plan plan;
    int operations;
    bool struck, dark;
} disk = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Kept behind the real file's own structure. */
struct shim {
    const sqlite3_io_methods *real;
    sqlite3_io_methods methods;
    struct platter *platter;
};

static struct shim *shim_of(sqlite3_file *file)
{
    return (struct shim *)((char *)file + disk.real->szOsFile);
}

static void land(struct platter *platter, const struct write *write)
{
    struct buf *safe = &platter->safe;
    size_t end = write->offset + write->size;
    if (end > safe->len) {
        size_t gap = end - safe->len;
        memset(buf_reserve(safe, gap), 0, gap);
        buf_commit(safe, gap);
    }
    if (write->truncates)
        buf_truncate(safe, end);
    else
        memcpy(safe->data + write->offset, write->data, write->size);
}

static void settle(struct platter *platter, bool all, unsigned *seed)
{
    list_foreach(write, &platter->unsynced, struct write, link) {
        if (all || (seed && rand_r(seed) % 2))
            land(platter, write);
        free(write);
    }
    list_init(&platter->unsynced);
}

/* Notes a write, a truncation (no data) or a sync (no offset), unless the plan makes it fail. */
static int operate(sqlite3_file *file, sqlite3_int64 offset, const void *data, size_t size)
{
    pthread_mutex_lock(&disk.lock);
    disk.operations++;
    disk.dark |= disk.operations == disk.plan.power_ends_at;
    int result = disk.operations == disk.plan.fails_at ? disk.plan.failure : SQLITE_OK;
    result = disk.dark ? SQLITE_IOERR : result;
    disk.struck |= result != SQLITE_OK;

    struct platter *platter = shim_of(file)->platter;
    if (result == SQLITE_OK && offset >= 0) {
        struct write *write = xmalloc(sizeof *write + size);
        *write = (struct write){.offset = offset, .size = size, .truncates = !data};
        if (data)
            memcpy(write->data, data, size);
        list_push_back(&platter->unsynced, &write->link);
    } else if (result == SQLITE_OK && !disk.plan.ignores_syncs) {
        settle(platter, true, NULL);
    }
    pthread_mutex_unlock(&disk.lock);
    return result;
}

static int on_write(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset)
{
    return operate(file, offset, data, size)
               ?: shim_of(file)->real->xWrite(file, data, size, offset);
}

static int on_truncate(sqlite3_file *file, sqlite3_int64 size)
{
    return operate(file, size, NULL, 0) ?: shim_of(file)->real->xTruncate(file, size);
}

static int on_sync(sqlite3_file *file, int flags)
{
    return operate(file, -1, NULL, 0);
}

static int on_open(sqlite3_vfs *vfs, const char *path, sqlite3_file *file, int flags, int *granted)
{
    int result = disk.real->xOpen(disk.real, path, file, flags, granted);
    if (result != SQLITE_OK || !(flags & (SQLITE_OPEN_MAIN_DB | SQLITE_OPEN_WAL)))
        return result;
    struct shim *shim = shim_of(file);
    *shim = (struct shim){.real = file->pMethods, .methods = *file->pMethods};
    shim->methods.xWrite = on_write;
    shim->methods.xTruncate = on_truncate;
    shim->methods.xSync = on_sync;
    file->pMethods = &shim->methods;
    struct platter *platter = map_get(&disk.platters, path);
    if (!platter) {
        platter = xcalloc(1, sizeof *platter);
        list_init(&platter->unsynced);
        map_put(&disk.platters, path, platter);
        scoped(err_fini) struct err err = {0};
        assert_true(file_read(AT_FDCWD, path, 64 << 20, &platter->safe, &err));
    }
    shim_of(file)->platter = platter;
    return SQLITE_OK;
}

static void platter_free(void *arg)
{
    struct platter *platter = arg;
    settle(platter, false, NULL);
    buf_fini(&platter->safe);
    free(platter);
}

static int on_delete(sqlite3_vfs *vfs, const char *path, int sync)
{
    if (!disk.dark && map_get(&disk.platters, path))
        platter_free(map_remove(&disk.platters, path));
    return disk.real->xDelete(disk.real, path, 0);
}

void disk_install(void)
{
    disk.real = sqlite3_vfs_find(NULL);
    disk.vfs = *disk.real;
    disk.vfs.zName = "failing";
    disk.vfs.szOsFile += sizeof(struct shim);
    disk.vfs.xOpen = on_open;
    disk.vfs.xDelete = on_delete;
    assert_int_equal(sqlite3_vfs_register(&disk.vfs, true), SQLITE_OK);
    disk_follow((struct disk_plan){0});
}

void disk_remove(void)
{
    sqlite3_vfs_unregister(&disk.vfs);
    map_clear(&disk.platters, platter_free);
}

void disk_follow(struct disk_plan plan)
{
    pthread_mutex_lock(&disk.lock);
    disk.plan = plan;
    disk.operations = 0;
    disk.struck = disk.dark = false;
    pthread_mutex_unlock(&disk.lock);
}

bool disk_struck(void)
{
    pthread_mutex_lock(&disk.lock);
    bool struck = disk.struck;
    pthread_mutex_unlock(&disk.lock);
    return struck;
}

void disk_restore_power(unsigned seed)
{
    map_foreach(entry, &disk.platters) {
        struct platter *platter = entry->value;
        settle(platter, false, seed ? &seed : NULL);
        scoped(err_fini) struct err err = {0};
        assert_true(file_write(AT_FDCWD, entry->key, buf_slice(&platter->safe), 0600, &err));
        scoped(free_drop) char *index = xasprintf("%s-shm", entry->key);
        unlink(index);
    }
    disk_follow((struct disk_plan){0});
}
