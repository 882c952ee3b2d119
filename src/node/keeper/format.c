#include "node/keeper/format.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/slice.h"

#define FORMAT_PATH "%s/keeper/format"

enum {
    FORMAT_VERSION = 1
};

/* *version stays as it is if there is no file. */
static bool read_version(const char *data_dir, uint64_t *version, struct err *err)
{
    scoped(free_drop) char *path = xasprintf(FORMAT_PATH, data_dir);
    scoped(buf_fini) struct buf text = {0};
    if (!file_read(AT_FDCWD, path, 64, &text, err)) {
        if (err->code != ERR_NOT_FOUND)
            return false;
        err_fini(err);
        return true;
    }
    struct slice rest = buf_slice(&text);
    return slice_to_u64(slice_cut(&rest, '\n'), INT32_MAX, version) ||
           err_set(err, ERR_MALFORMED, "%s is damaged: it should hold a number, such as %d", path,
                   FORMAT_VERSION);
}

bool folder_check_format(const char *data_dir, struct err *err)
{
    uint64_t version = 0;
    return read_version(data_dir, &version, err) &&
           (version <= FORMAT_VERSION ||
            err_set(err, ERR_UNSUPPORTED,
                    "the data folder %s has format %d, but this knap reads up to %d; run a newer "
                    "knap",
                    data_dir, (int)version, FORMAT_VERSION));
}

/* The number is written last, so a step of an upgrade must bear being repeated after a crash. */
bool folder_upgrade(const char *data_dir, struct err *err)
{
    uint64_t version = 0;
    if (!read_version(data_dir, &version, err))
        return false;
    scoped(free_drop) char *path = xasprintf(FORMAT_PATH, data_dir);
    scoped(free_drop) char *text = xasprintf("%d\n", FORMAT_VERSION);
    return version == FORMAT_VERSION || file_replace(AT_FDCWD, path, slice_of(text), 0644, err);
}
