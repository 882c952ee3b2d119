/* event.h: one CloudEvent, as a view of bytes that others own. No I/O; safe on any thread.
 *
 * An event lives on the stack or in a request. It points into the headers, body or stored bytes
 * that it was read from, which must outlive it, and into itself, so it is never copied or moved.
 * To keep one, or to hand it to another thread, use its stored form (stored.h).
 *
 *     scoped(ce_fini) struct ce_event event;
 *     ce_init(&event); // not {0}, which would clear several kilobytes
 */
#pragma once

#include "base/buf.h"
#include "base/err.h"

enum {
    /* Bounds on an event that is read or checked. */
    CE_MAX_EXTENSIONS = 100,
    CE_MAX_ATTRIBUTE_BYTES = 48 * 1024,
    /* Beyond them there is room for what a broker adds. */
    CE_EXTENSION_SLOTS = CE_MAX_EXTENSIONS + 12,
    CE_CARRIED_SLOTS = 24,
};

enum ce_core {
    CE_SPECVERSION,
    CE_ID,
    CE_SOURCE,
    CE_TYPE,
    CE_DATACONTENTTYPE,
    CE_DATASCHEMA, /* "schemaurl" on the wire in version 0.3 */
    CE_SUBJECT,
    CE_TIME,
    CE_CORE_COUNT,
};

/* The types that JSON tells apart. All others, and whatever comes in a header, are strings. */
enum ce_type {
    CE_STRING,
    CE_INTEGER,
    CE_BOOLEAN,
};

struct ce_attribute {
    struct slice name;  /* in lower case */
    struct slice value; /* the string form: "5", "true" */
    enum ce_type type;
};

struct ce_header {
    struct slice name, value;
};

/* Read the members freely. Set `core` and `data` directly, and the rest through the functions. */
struct ce_event {
    struct slice core[CE_CORE_COUNT]; /* `data` is NULL in one that is absent */
    struct slice data;                /* the payload, byte for byte; may be empty */
    size_t extension_count, carried_count;

    /* Private. */
    bool saw_content_type;
    size_t scratch_used;
    struct ce_block *blocks;

    struct ce_attribute extensions[CE_EXTENSION_SLOTS];
    /* Headers that travel with the event but are no part of it, such as traceparent. */
    struct ce_header carried[CE_CARRIED_SLOTS];
    char scratch[512]; /* private */
};

/* An event with no attributes. */
void ce_init(struct ce_event *event);
/* Frees what it holds and leaves it as ce_init does. */
void ce_fini(struct ce_event *event);

/* Sets the four required attributes of version 1.0. Borrows them. */
void ce_start(struct ce_event *event, struct slice id, struct slice source, struct slice type);

/* Memory that lasts until ce_fini. The first 512 bytes cost no allocation. */
char *ce_alloc(struct ce_event *event, size_t size);
struct slice ce_copy(struct ce_event *event, struct slice bytes);

/* An attribute, core or extension, by its lower-case name. `value.data` is NULL if it is absent.
 * "schemaurl" and "datamediatype" (datacontenttype without parameters) can be read too. */
struct ce_attribute ce_get(const struct ce_event *event, struct slice name);

/* Adds or replaces an attribute, core or extension. Borrows both; a name with capitals is copied
 * in lower case. Nothing is checked until ce_check. Fails only when all slots are taken. */
bool ce_set(struct ce_event *event, struct slice name, struct slice value);
bool ce_set_typed(struct ce_event *event, struct ce_attribute attribute);
bool ce_set_integer(struct ce_event *event, struct slice name, int32_t value);
/* RFC 3339 in UTC, without trailing zeros in the fraction. */
bool ce_set_time(struct ce_event *event, struct slice name, int64_t wall_ns);
/* As ce_set_typed, but it leaves an attribute that is there as it is, and then fails too. */
bool ce_add(struct ce_event *event, struct ce_attribute attribute);
void ce_remove(struct ce_event *event, struct slice name);

/* Adds a header to `carried`, or replaces the one of that name. Borrows both. One that finds no
 * slot is dropped. */
void ce_carry(struct ce_event *event, struct slice name, struct slice value);

/* datacontenttype without its parameters; `data` is NULL if it is absent. */
struct slice ce_media_type(const struct ce_event *event);

/* The attribute that a name in any case stands for, or CE_CORE_COUNT for an extension. */
enum ce_core ce_core_find(struct slice name);
/* Its name in the event's version. */
struct slice ce_core_name(const struct ce_event *event, enum ce_core core);

/* Whether the event keeps the specification's rules and the bounds above. The error is
 * ERR_MALFORMED, and its message names the attribute. Every reader ends with this check; call it
 * on an event that you built from outside input. */
bool ce_check(const struct ce_event *event, struct err *err);

/* Whether the bytes may be an attribute's value: UTF-8 with no control character but tab. */
bool ce_value_valid(struct slice value);
