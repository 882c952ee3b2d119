/* Two readers are chained, because libarchive does not show the bytes between a filter and a
 * format: the first only decompresses, and the second parses what the first gave. */
#include "image/tar.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/buf.h"

struct tar {
    struct tar_source source;
    struct archive *bytes, *entries;
    bool drained;
    int64_t size;
    struct hasher hasher;
    struct err fault; /* of a read callback; it says more than libarchive then does */
    char input[128 * 1024];
};

static bool await_input(struct tar *tar)
{
    struct pollfd fds[] = {
        {.fd = tar->source.stop_fd, .events = POLLIN},
        {.fd = tar->source.fd, .events = POLLIN},
    };
    int ready = TEMP_FAILURE_RETRY(poll(fds, countof(fds), tar->source.stall_ms));
    if (ready < 0)
        return err_errno(&tar->fault, "cannot wait for the archive");
    if (ready == 0)
        return err_set(&tar->fault, ERR_UNAVAILABLE, "nothing more of the archive came for %d s",
                       tar->source.stall_ms / 1000);
    return !fds[0].revents || err_set(&tar->fault, ERR_UNAVAILABLE, "cancelled");
}

static la_ssize_t read_input(struct archive *archive, void *arg, const void **data)
{
    (void)archive;
    struct tar *tar = arg;
    *data = tar->input;
    while (await_input(tar)) {
        ssize_t size = read(tar->source.fd, tar->input, sizeof tar->input);
        if (size >= 0)
            return size;
        if (errno != EINTR && errno != EAGAIN) {
            err_errno(&tar->fault, "cannot read the archive");
            break;
        }
    }
    return ARCHIVE_FATAL;
}

static bool fail(const struct tar *tar, struct archive *archive, struct err *err)
{
    if (tar->fault.code)
        return err_set(err, tar->fault.code, "%s", tar->fault.message);
    return err_set(err, ERR_MALFORMED, "damaged, cut short or not a tar archive (%s)",
                   libarchive.error_string(archive) ?: "it ends early");
}

static la_ssize_t read_uncompressed(struct archive *archive, void *arg, const void **data)
{
    (void)archive;
    struct tar *tar = arg;
    if (tar->drained)
        return 0;
    size_t size = 0;
    la_int64_t offset = 0;
    int result = libarchive.read_data_block(tar->bytes, data, &size, &offset);
    if (result == ARCHIVE_EOF) {
        tar->drained = true;
        return 0;
    }
    if (result != ARCHIVE_OK) {
        fail(tar, tar->bytes, &tar->fault);
        return ARCHIVE_FATAL;
    }
    tar->size += (int64_t)size;
    if (tar->size > tar->source.max_bytes) {
        err_set(&tar->fault, ERR_TOO_LARGE, "larger than the limit of %" PRId64 " bytes",
                tar->source.max_bytes);
        return ARCHIVE_FATAL;
    }
    if (tar->source.hash)
        hasher_add(&tar->hasher, (struct slice){*data, size});
    return (la_ssize_t)size;
}

static bool open_bytes(struct tar *tar, struct err *err)
{
    /* Short of ARCHIVE_OK, libarchive would decompress by running a program. */
    if (libarchive.read_support_filter_gzip(tar->bytes) != ARCHIVE_OK ||
        libarchive.read_support_filter_zstd(tar->bytes) != ARCHIVE_OK)
        return err_set(err, ERR_SYSTEM, "this system's libarchive was built without zlib or zstd");
    libarchive.read_support_format_raw(tar->bytes);
    libarchive.read_support_format_empty(tar->bytes);
    if (libarchive.read_open(tar->bytes, tar, NULL, read_input, NULL) != ARCHIVE_OK)
        return fail(tar, tar->bytes, err);

    struct archive_entry *whole = NULL;
    int result = libarchive.read_next_header(tar->bytes, &whole);
    tar->drained = result == ARCHIVE_EOF;
    return result == ARCHIVE_OK || tar->drained || fail(tar, tar->bytes, err);
}

static bool open_entries(struct tar *tar, struct err *err)
{
    libarchive.read_support_format_tar(tar->entries);
    libarchive.read_support_format_empty(tar->entries);
    return libarchive.read_open(tar->entries, tar, NULL, read_uncompressed, NULL) == ARCHIVE_OK ||
           fail(tar, tar->entries, err);
}

struct tar *tar_open(const struct tar_source *source, struct err *err)
{
    if (!libarchive_load(err))
        return NULL;
    scoped(tar_drop) struct tar *tar = xcalloc(1, sizeof *tar);
    tar->source = *source;
    tar->bytes = libarchive.read_new();
    tar->entries = libarchive.read_new();
    if (!tar->bytes || !tar->entries)
        abort();
    if (!open_bytes(tar, err) || !open_entries(tar, err))
        return NULL;
    return take(tar);
}

void tar_drop(struct tar **tar)
{
    if (!*tar)
        return;
    libarchive.read_free((*tar)->entries);
    libarchive.read_free((*tar)->bytes);
    hasher_fini(&(*tar)->hasher);
    err_fini(&(*tar)->fault);
    free(take(*tar));
}

bool tar_next(struct tar *tar, struct archive_entry **entry, struct err *err)
{
    int result = libarchive.read_next_header(tar->entries, entry);
    if (result == ARCHIVE_EOF) {
        *entry = NULL;
        return true;
    }
    /* A name that is not ASCII draws a warning in the C locale, and is then kept byte for byte. */
    if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
        return fail(tar, tar->entries, err);
    return libarchive.entry_pathname(*entry) ||
           err_set(err, ERR_MALFORMED, "an entry of the archive has no name");
}

bool tar_read(struct tar *tar, struct slice *piece, int64_t *offset, struct err *err)
{
    const void *data = NULL;
    size_t size = 0;
    la_int64_t at = 0;
    int result = ARCHIVE_OK;
    while (result == ARCHIVE_OK && size == 0)
        result = libarchive.read_data_block(tar->entries, &data, &size, &at);
    if (result != ARCHIVE_OK && result != ARCHIVE_EOF)
        return fail(tar, tar->entries, err);
    *piece = result == ARCHIVE_EOF ? SLICE("") : (struct slice){data, size};
    *offset = at;
    return true;
}

bool tar_finish(struct tar *tar, struct digest *digest, struct err *err)
{
    const void *data = NULL;
    while (!tar->drained)
        if (read_uncompressed(NULL, tar, &data) < 0)
            return fail(tar, tar->bytes, err);
    if (digest)
        *digest = hasher_finish(&tar->hasher);
    return true;
}

char *tar_clean_path(const char *path)
{
    scoped(buf_fini) struct buf clean = {0};
    struct slice rest = slice_of(path);
    while (rest.len) {
        struct slice segment = slice_cut(&rest, '/');
        if (slice_eq(segment, SLICE(".."))) {
            if (!clean.len)
                return NULL;
            const char *slash = strrchr(clean.data, '/');
            buf_truncate(&clean, slash ? (size_t)(slash - clean.data) : 0);
        } else if (segment.len && !slice_eq(segment, SLICE("."))) {
            if (clean.len)
                buf_add_char(&clean, '/');
            buf_add_slice(&clean, segment);
        }
    }
    return buf_take(&clean);
}
