/* Four bytes: the form's version, a bit for each core attribute that is present, and the counts of
 * extensions and of carried headers. Then the core values; each extension as a type byte, a name
 * and a value; each header as a name and a value; and the payload. Every name, value and payload is
 * its length in base 128, low digits first, and then its bytes. */
#include "cloudevent/stored.h"

enum {
    FORM_VERSION = 1,
    HEAD_BYTES = 4,
    MORE_DIGITS = 0x80,
};

_Static_assert(CE_CORE_COUNT <= 8 && CE_EXTENSION_SLOTS <= UINT8_MAX, "each must fit a byte");

static size_t size_of(struct slice s)
{
    size_t size = s.len + 1;
    for (size_t len = s.len; len >= MORE_DIGITS; len >>= 7)
        size++;
    return size;
}

size_t ce_stored_size(const struct ce_event *event)
{
    size_t size = HEAD_BYTES + size_of(event->data);
    for (enum ce_core core = 0; core < CE_CORE_COUNT; core++)
        if (event->core[core].data)
            size += size_of(event->core[core]);
    for (size_t i = 0; i < event->extension_count; i++)
        size += 1 + size_of(event->extensions[i].name) + size_of(event->extensions[i].value);
    for (size_t i = 0; i < event->carried_count; i++)
        size += size_of(event->carried[i].name) + size_of(event->carried[i].value);
    return size;
}

static uint8_t *put(uint8_t *out, struct slice s)
{
    size_t len = s.len;
    for (; len >= MORE_DIGITS; len >>= 7)
        *out++ = (uint8_t)(len | MORE_DIGITS);
    *out++ = (uint8_t)len;
    return s.len ? mempcpy(out, s.data, s.len) : out;
}

void ce_store(const struct ce_event *event, void *out)
{
    uint8_t *head = out, *at = head + HEAD_BYTES, present = 0;
    for (enum ce_core core = 0; core < CE_CORE_COUNT; core++) {
        if (event->core[core].data) {
            present |= 1u << core;
            at = put(at, event->core[core]);
        }
    }
    head[0] = FORM_VERSION;
    head[1] = present;
    head[2] = (uint8_t)event->extension_count;
    head[3] = (uint8_t)event->carried_count;
    for (size_t i = 0; i < event->extension_count; i++) {
        *at++ = (uint8_t)event->extensions[i].type;
        at = put(put(at, event->extensions[i].name), event->extensions[i].value);
    }
    for (size_t i = 0; i < event->carried_count; i++)
        at = put(put(at, event->carried[i].name), event->carried[i].value);
    put(at, event->data);
}

void ce_store_buf(const struct ce_event *event, struct buf *out)
{
    size_t size = ce_stored_size(event);
    ce_store(event, buf_reserve(out, size));
    buf_commit(out, size);
}

static bool get(struct slice *rest, struct slice *s)
{
    uint64_t len = 0;
    for (size_t i = 0; i < MIN(rest->len, 5); i++) {
        uint8_t digit = (uint8_t)rest->data[i];
        len |= (uint64_t)(digit & (MORE_DIGITS - 1)) << 7 * i;
        if (digit & MORE_DIGITS)
            continue;
        if (len > rest->len - i - 1)
            return false;
        *s = (struct slice){rest->data + i + 1, len};
        *rest = slice_skip(*rest, i + 1 + len);
        return true;
    }
    return false;
}

static bool get_extension(struct slice *rest, struct ce_attribute *extension)
{
    if (!rest->len || (uint8_t)*rest->data > CE_BOOLEAN)
        return false;
    extension->type = (uint8_t)*rest->data;
    *rest = slice_skip(*rest, 1);
    return get(rest, &extension->name) && get(rest, &extension->value);
}

bool ce_load(struct ce_event *event, struct slice bytes)
{
    ce_fini(event);
    const uint8_t *head = (const uint8_t *)bytes.data;
    if (bytes.len < HEAD_BYTES || head[0] != FORM_VERSION || head[2] > CE_EXTENSION_SLOTS ||
        head[3] > CE_CARRIED_SLOTS)
        return false;
    struct slice rest = slice_skip(bytes, HEAD_BYTES);
    for (enum ce_core core = 0; core < CE_CORE_COUNT; core++)
        if (head[1] >> core & 1 && !get(&rest, &event->core[core]))
            return false;
    for (; event->extension_count < head[2]; event->extension_count++)
        if (!get_extension(&rest, &event->extensions[event->extension_count]))
            return false;
    for (; event->carried_count < head[3]; event->carried_count++) {
        struct ce_header *header = &event->carried[event->carried_count];
        if (!get(&rest, &header->name) || !get(&rest, &header->value))
            return false;
    }
    return get(&rest, &event->data) && !rest.len;
}
