#include "node/log/tail.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "node/log/record.h"

enum {
    CHUNK_SIZE = 16 * 1024,
    HEAD_SIZE = 64, /* more than a record's time, stream and tag take */
    TEXT_SEARCH_BYTES = 64 * 1024,
};

/* Goes back a chunk at a time. Each is read with the head of the record that may straddle its end.
 */
off_t log_tail_offset(int fd, int64_t *lines, off_t max_bytes)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return 0;
    off_t found = status.st_size, floor = MAX(status.st_size - max_bytes, 0);
    char chunk[1 + CHUNK_SIZE + HEAD_SIZE];
    for (off_t end = status.st_size, begin; end > floor; end = begin) {
        begin = MAX(end - CHUNK_SIZE, floor);
        chunk[0] = '\n'; /* stands for the byte before `begin` */
        bool first = begin == 0;
        ssize_t size = pread(fd, chunk + first, end - begin + HEAD_SIZE + !first, begin - !first);
        if (size + first <= end - begin)
            return found;
        for (off_t at = end - begin; at > 0; at--) {
            if (chunk[at - 1] != '\n')
                continue;
            struct slice rest = {chunk + at, MIN(size + first - at, HEAD_SIZE)};
            struct log_record record;
            bool last = found == status.st_size;
            if (!log_record_parse(slice_cut(&rest, '\n'), &record))
                continue;
            if (record.ends_line || last) {
                if (*lines == 0)
                    return found;
                --*lines;
            }
            found = begin + at - 1;
        }
    }
    return found;
}

/* Puts the file's end before what `out` holds. Returns whether that was all of the file. */
static bool prepend_tail(const char *path, int64_t *lines, size_t bytes, struct buf *out)
{
    scoped(fd_drop) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return true;
    size_t room = bytes - out->len;
    off_t offset = log_tail_offset(fd, lines, (off_t)room);
    struct buf joined = {0};
    ssize_t size = pread(fd, buf_reserve(&joined, room), room, offset);
    buf_commit(&joined, MAX(size, 0));
    buf_add_slice(&joined, buf_slice(out));
    buf_fini(out);
    *out = joined;
    return offset == 0;
}

void log_tail_records(const char *path, int64_t lines, size_t bytes, struct buf *out)
{
    scoped(buf_fini) struct buf records = {0};
    scoped(free_drop) char *older = xasprintf("%s.1", path);
    if (prepend_tail(path, &lines, bytes, &records))
        prepend_tail(older, &lines, bytes, &records);
    buf_add_slice(out, buf_slice(&records));
}

void log_tail_text(const char *path, int64_t lines, size_t bytes, struct buf *out)
{
    scoped(buf_fini) struct buf records = {0};
    scoped(buf_fini) struct buf text = {0};
    log_tail_records(path, lines, TEXT_SEARCH_BYTES, &records);
    for (struct slice rest = buf_slice(&records); rest.len;) {
        struct log_record record;
        if (log_record_parse(slice_cut(&rest, '\n'), &record)) {
            buf_add_slice(&text, record.text);
            buf_add_text(&text, record.ends_line ? "\n" : "");
        }
    }
    buf_add_slice(out, slice_skip(buf_slice(&text), text.len - MIN(text.len, bytes)));
}
