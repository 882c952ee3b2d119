#include "cli/files/encoding.h"

#include "base/alloc.h"
#include "base/text.h"

static uint32_t unit_at(struct slice bytes, size_t at, bool big_endian)
{
    const unsigned char *pair = (const unsigned char *)bytes.data + at;
    return (uint32_t)pair[!big_endian] << 8 | pair[big_endian];
}

static void add_code_point(struct buf *out, uint32_t point)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    buf_add_char(out, (char)(leads[more] | point >> 6 * more));
    while (more--)
        buf_add_char(out, (char)(0x80 | (point >> 6 * more & 0x3f)));
}

/* Half a surrogate pair, or half a unit, comes out as bytes that are not UTF-8. */
static void add_utf16(struct buf *out, struct slice bytes, bool big_endian)
{
    for (size_t at = 0; at + 1 < bytes.len; at += 2) {
        uint32_t point = unit_at(bytes, at, big_endian);
        uint32_t next = at + 3 < bytes.len ? unit_at(bytes, at + 2, big_endian) : 0;
        if (point >> 10 == 0x36 && next >> 10 == 0x37) {
            point = 0x10000 + ((point & 0x3ff) << 10 | (next & 0x3ff));
            at += 2;
        }
        add_code_point(out, point);
    }
    if (bytes.len % 2)
        buf_add_char(out, '\xff');
}

bool encoding_decode(struct slice bytes, struct buf *out, struct err *err)
{
    /* Without a mark, the first character tells: it is ASCII (YAML 1.2, section 5.2). */
    scoped(buf_fini) struct buf converted = {0};
    bool big_endian = bytes.len > 1 && (!bytes.data[0] || unit_at(bytes, 0, true) == 0xfeff);
    if (big_endian || (bytes.len > 1 && (!bytes.data[1] || unit_at(bytes, 0, false) == 0xfeff))) {
        add_utf16(&converted, bytes, big_endian);
        bytes = buf_slice(&converted);
    }
    const struct slice mark = SLICE("\xef\xbb\xbf");
    for (size_t number = 1; bytes.len; number++) {
        while (slice_has_prefix(bytes, mark))
            bytes = slice_skip(bytes, mark.len);
        struct slice line = {bytes.data, 0};
        while (line.len < bytes.len && line.data[line.len] != '\n' && line.data[line.len] != '\r')
            line.len++;
        scoped(free_drop) char *valid = text_from_bytes(line);
        if (!slice_eq(slice_of(valid), line))
            return err_set(err, ERR_MALFORMED,
                           "line %zu is not UTF-8 or UTF-16 text; save the file as UTF-8", number);
        buf_add_slice(out, line);
        bytes = slice_skip(bytes, line.len);
        if (bytes.len) {
            buf_add_char(out, '\n');
            bytes = slice_skip(bytes, slice_has_prefix(bytes, SLICE("\r\n")) ? 2 : 1);
        }
    }
    return true;
}
