/* A file is called TIME.NAMESPACE, so names sort by age, and a list opens only its own files. */
#include "node/log/archive.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"

#define FOLDER "%s/logs"

enum {
    ABOUT_MAX = 16 << 10,
    FORMAT_VERSION = 1,
};

struct listing {
    struct dirent **entries;
    int count;
};

static int is_log(const struct dirent *entry)
{
    return entry->d_name[0] >= '0' && entry->d_name[0] <= '9';
}

static struct listing listing_read(const char *folder)
{
    struct listing listing = {0};
    listing.count = scandir(folder, &listing.entries, is_log, alphasort);
    return listing;
}

static void listing_fini(struct listing *listing)
{
    for (int i = 0; i < listing->count; i++)
        free(listing->entries[i]);
    free(listing->entries);
}

/* Keeps the newest, up to three quarters of the bounds, so that this seldom runs. */
static void prune(struct log_archive *archive, const char *folder, bool full)
{
    size_t max_bytes = LOG_ARCHIVE_BYTES, max_files = LOG_ARCHIVE_FILES;
    if (full) {
        max_bytes -= max_bytes / 4;
        max_files -= max_files / 4;
    }
    *archive = (struct log_archive){.state_dir = archive->state_dir, .counted = true};
    scoped(listing_fini) struct listing listing = listing_read(folder);
    for (int i = listing.count - 1; i >= 0; i--) {
        scoped(free_drop) char *path = xasprintf("%s/%s", folder, listing.entries[i]->d_name);
        struct stat st;
        if (archive->files < max_files && stat(path, &st) == 0 &&
            archive->bytes + (size_t)st.st_size <= max_bytes) {
            archive->bytes += (size_t)st.st_size;
            archive->files++;
        } else {
            max_files = 0;
            unlink(path);
        }
    }
}

void log_archive_add(struct log_archive *archive, const json_t *about, struct slice records,
                     int64_t now_ns)
{
    scoped(buf_fini) struct buf text = {0};
    json_auto_t *head = json_deep_copy(about);
    obj_set(head, "format", json_integer(FORMAT_VERSION));
    obj_write(&text, head);
    buf_add_char(&text, '\n');
    buf_add_slice(&text, records);

    scoped(err_fini) struct err err = {0};
    scoped(free_drop) char *folder = xasprintf(FOLDER, archive->state_dir);
    if (!archive->counted && dir_make(AT_FDCWD, folder, 0700, &err))
        prune(archive, folder, false);
    if (archive->files >= LOG_ARCHIVE_FILES || archive->bytes + text.len > LOG_ARCHIVE_BYTES)
        prune(archive, folder, true);

    scoped(free_drop) char *draft = xasprintf("%s/draft", folder);
    scoped(free_drop) char *path =
        xasprintf("%s/%019" PRId64 ".%s", folder, now_ns, obj_str(about, "namespace"));
    if (file_write(AT_FDCWD, draft, buf_slice(&text), 0600, &err) && rename(draft, path) == 0) {
        archive->bytes += text.len;
        archive->files++;
    } else {
        unlink(draft);
    }
}

static json_t *read_about(const char *path)
{
    char head[ABOUT_MAX];
    scoped(fd_drop) int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, head, sizeof head);
    struct slice rest = {head, (size_t)MAX(size, 0)};
    scoped(err_fini) struct err err = {0};
    json_auto_t *about = obj_parse(slice_cut(&rest, '\n'), &err);
    if (!json_is_object(about))
        return NULL;
    if (obj_int(about, "format", 1) > FORMAT_VERSION)
        obj_set(about, "newer", json_true());
    obj_set(about, "format", NULL);
    json_object_set_new(about, "path", json_string_nocheck(path));
    return take(about);
}

json_t *log_archive_list(const char *state_dir, const char *ns, int64_t since_ns)
{
    json_t *found = json_array();
    scoped(free_drop) char *folder = xasprintf(FOLDER, state_dir);
    scoped(listing_fini) struct listing listing = listing_read(folder);
    for (int i = 0; i < listing.count; i++) {
        const char *name = listing.entries[i]->d_name;
        char *end;
        if (strtoll(name, &end, 10) < since_ns || *end != '.' || !text_eq(end + 1, ns))
            continue;
        scoped(free_drop) char *path = xasprintf("%s/%s", folder, name);
        json_array_append_new(found, read_about(path));
    }
    return found;
}
