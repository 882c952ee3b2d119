#include "cli/data/formats.h"

#include <errno.h>

#include "apiserver/credentials.h"
#include "base/alloc.h"
#include "base/file.h"
#include "eventlog/file.h"
#include "image/catalog.h"
#include "node/keeper/format.h"
#include "store/database.h"

static bool check_images(const char *path, struct err *err)
{
    scoped(fd_drop) int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return errno == ENOENT || err_errno(err, "cannot open %s", path);
    scoped(map_fini) struct map blobs = {0};
    json_auto_t *catalog = catalog_read(dir, false, &blobs, err);
    return catalog || err_wrap(err, "%s", path);
}

bool data_check_formats(const char *data_dir, struct err *err)
{
    static const struct {
        const char *path;
        bool (*check)(const char *path, struct err *err);
    } parts[] = {
        {DATA_OBJECTS, database_check_format},
        {DATA_EVENTS, eventfile_check_format},
        {DATA_STATE, credentials_check_format},
        {DATA_IMAGES, check_images},
    };
    bool ok = folder_check_format(data_dir, err);
    for (size_t i = 0; ok && i < countof(parts); i++) {
        scoped(free_drop) char *path = xasprintf("%s/%s", data_dir, parts[i].path);
        ok = parts[i].check(path, err);
    }
    return ok;
}
