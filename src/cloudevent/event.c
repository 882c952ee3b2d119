#include "cloudevent/event.h"

#include "base/alloc.h"
#include "cloudevent/value.h"

/* What ce_alloc hands out once the scratch is used up. */
struct ce_block {
    struct ce_block *next;
    char bytes[];
};

static const struct slice core_names[CE_CORE_COUNT] = {
    [CE_SPECVERSION] = SLICE_INIT("specversion"),
    [CE_ID] = SLICE_INIT("id"),
    [CE_SOURCE] = SLICE_INIT("source"),
    [CE_TYPE] = SLICE_INIT("type"),
    [CE_DATACONTENTTYPE] = SLICE_INIT("datacontenttype"),
    [CE_DATASCHEMA] = SLICE_INIT("dataschema"),
    [CE_SUBJECT] = SLICE_INIT("subject"),
    [CE_TIME] = SLICE_INIT("time"),
};

void ce_init(struct ce_event *event)
{
    memset(event, 0, offsetof(struct ce_event, extensions));
}

void ce_fini(struct ce_event *event)
{
    for (struct ce_block *block = event->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    ce_init(event);
}

void ce_start(struct ce_event *event, struct slice id, struct slice source, struct slice type)
{
    event->core[CE_SPECVERSION] = SLICE("1.0");
    event->core[CE_ID] = id;
    event->core[CE_SOURCE] = source;
    event->core[CE_TYPE] = type;
}

char *ce_alloc(struct ce_event *event, size_t size)
{
    if (size <= sizeof event->scratch - event->scratch_used) {
        event->scratch_used += size;
        return event->scratch + event->scratch_used - size;
    }
    struct ce_block *block = xmalloc(sizeof *block + size);
    block->next = event->blocks;
    event->blocks = block;
    return block->bytes;
}

struct slice ce_copy(struct ce_event *event, struct slice bytes)
{
    if (!bytes.len)
        return SLICE("");
    return (struct slice){memcpy(ce_alloc(event, bytes.len), bytes.data, bytes.len), bytes.len};
}

enum ce_core ce_core_find(struct slice name)
{
    enum ce_core core = 0;
    while (core < CE_CORE_COUNT && !slice_eq_nocase(name, core_names[core]))
        core++;
    return core;
}

struct slice ce_core_name(const struct ce_event *event, enum ce_core core)
{
    return core == CE_DATASCHEMA && ce_is_v03(event) ? SLICE("schemaurl") : core_names[core];
}

struct slice ce_media_type(const struct ce_event *event)
{
    struct slice type = event->core[CE_DATACONTENTTYPE];
    return type.data ? slice_trim(slice_cut(&type, ';')) : type;
}

/* Its index, or the count. */
static size_t extension_find(const struct ce_event *event, struct slice name)
{
    size_t i = 0;
    while (i < event->extension_count && !slice_eq(event->extensions[i].name, name))
        i++;
    return i;
}

struct ce_attribute ce_get(const struct ce_event *event, struct slice name)
{
    struct ce_attribute found = {.name = name};
    enum ce_core core = ce_core_find(name);
    if (core < CE_CORE_COUNT) {
        found.value = event->core[core];
        return found;
    }
    size_t i = extension_find(event, name);
    if (i < event->extension_count)
        return event->extensions[i];
    if (slice_eq(name, SLICE("schemaurl")))
        found.value = event->core[CE_DATASCHEMA];
    else if (slice_eq(name, SLICE("datamediatype")))
        found.value = ce_media_type(event);
    return found;
}

static struct slice in_lower_case(struct ce_event *event, struct slice name)
{
    size_t i = 0;
    while (i < name.len && ascii_lower(name.data[i]) == name.data[i])
        i++;
    if (i == name.len)
        return name;
    char *lower = ce_alloc(event, name.len);
    for (i = 0; i < name.len; i++)
        lower[i] = ascii_lower(name.data[i]);
    return (struct slice){lower, name.len};
}

/* False if the attribute was left out: it is there and `replace` is not set, or no slot is free. */
static bool put(struct ce_event *event, struct ce_attribute attribute, bool replace)
{
    if (!attribute.value.data)
        attribute.value = SLICE("");
    enum ce_core core = ce_core_find(attribute.name);
    if (core < CE_CORE_COUNT) {
        if (event->core[core].data && !replace)
            return false;
        event->core[core] = attribute.value;
        return true;
    }
    attribute.name = in_lower_case(event, attribute.name);
    size_t i = extension_find(event, attribute.name);
    if (i == CE_EXTENSION_SLOTS || (i < event->extension_count && !replace))
        return false;
    event->extensions[i] = attribute;
    event->extension_count += i == event->extension_count;
    return true;
}

bool ce_add(struct ce_event *event, struct ce_attribute attribute)
{
    return put(event, attribute, false);
}

bool ce_set_typed(struct ce_event *event, struct ce_attribute attribute)
{
    return put(event, attribute, true);
}

bool ce_set(struct ce_event *event, struct slice name, struct slice value)
{
    return ce_set_typed(event, (struct ce_attribute){name, value, CE_STRING});
}

bool ce_set_integer(struct ce_event *event, struct slice name, int32_t value)
{
    char digits[CE_INTEGER_BYTES];
    struct slice text = ce_copy(event, ce_integer_format(digits, value));
    return ce_set_typed(event, (struct ce_attribute){name, text, CE_INTEGER});
}

bool ce_set_time(struct ce_event *event, struct slice name, int64_t wall_ns)
{
    return ce_set(event, name, ce_time_format(event, wall_ns));
}

void ce_remove(struct ce_event *event, struct slice name)
{
    enum ce_core core = ce_core_find(name);
    size_t i = extension_find(event, name);
    if (core < CE_CORE_COUNT)
        event->core[core] = (struct slice){0};
    else if (i < event->extension_count)
        memmove(&event->extensions[i], &event->extensions[i + 1],
                (--event->extension_count - i) * sizeof event->extensions[0]);
}

void ce_carry(struct ce_event *event, struct slice name, struct slice value)
{
    size_t i = 0;
    while (i < event->carried_count && !slice_eq_nocase(event->carried[i].name, name))
        i++;
    if (i == CE_CARRIED_SLOTS)
        return;
    event->carried[i] = (struct ce_header){name, value};
    event->carried_count += i == event->carried_count;
}
