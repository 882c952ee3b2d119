#include "image/tarball.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/file.h"
#include "unit.h"

static la_ssize_t append(struct archive *archive, void *out, const void *data, size_t size)
{
    buf_add(out, data, size);
    return (la_ssize_t)size;
}

static void write_entry(struct archive *archive, const struct tarball_entry *row)
{
    static const char letters[] = "fdlhpcb";
    static const unsigned types[] = {AE_IFREG, AE_IFDIR, AE_IFLNK, AE_IFREG,
                                     AE_IFIFO, AE_IFCHR, AE_IFBLK};
    size_t size = row->type != 'f' ? 0 : row->size ?: strlen(row->text ?: "");
    struct archive_entry *entry = archive_entry_new();
    archive_entry_copy_pathname(entry, row->path);
    archive_entry_set_filetype(entry, types[strchr(letters, row->type) - letters]);
    archive_entry_set_perm(entry, row->mode ?: 0755);
    archive_entry_set_uid(entry, row->owner);
    archive_entry_set_gid(entry, row->owner ? row->owner + 1 : 0);
    archive_entry_set_mtime(entry, TARBALL_MTIME, 0);
    archive_entry_set_size(entry, (la_int64_t)size);
    if (row->type == 'l')
        archive_entry_copy_symlink(entry, row->text);
    if (row->type == 'h')
        archive_entry_copy_hardlink(entry, row->text);
    if (row->type == 'c' || row->type == 'b')
        archive_entry_set_rdev(entry, makedev(1, 3));
    if (row->attribute)
        archive_entry_xattr_add_entry(entry, row->attribute, row->value.data, row->value.len);
    assert_true(archive_write_header(archive, entry) >= ARCHIVE_WARN);
    if (size)
        assert_int_equal(archive_write_data(archive, row->text, size), size);
    archive_entry_free(entry);
}

static struct buf write_archive(struct archive *archive, const struct tarball_entry *entries)
{
    struct buf out = {0};
    archive_write_set_bytes_in_last_block(archive, 1);
    assert_int_equal(archive_write_open(archive, &out, NULL, append, NULL), ARCHIVE_OK);
    for (; entries->path; entries++)
        write_entry(archive, entries);
    assert_int_equal(archive_write_free(archive), ARCHIVE_OK);
    return out;
}

struct buf tarball_make(const struct tarball_entry *entries)
{
    struct archive *archive = archive_write_new();
    archive_write_set_format_pax(archive);
    return write_archive(archive, entries);
}

struct buf tarball_compress(struct slice bytes, enum tarball_compression compression)
{
    struct archive *archive = archive_write_new();
    archive_write_set_format_raw(archive);
    if (compression == TARBALL_GZIP)
        archive_write_add_filter_gzip(archive);
    if (compression == TARBALL_ZSTD)
        archive_write_add_filter_zstd(archive);
    return write_archive(archive, (struct tarball_entry[]){{"-", 'f', bytes.data, bytes.len}, {0}});
}

int tarball_fd(struct slice bytes)
{
    int fd = memfd_create("tarball", MFD_CLOEXEC);
    assert_true(fd >= 0 && fd_write_all(fd, bytes) && lseek(fd, 0, SEEK_SET) == 0);
    return fd;
}
