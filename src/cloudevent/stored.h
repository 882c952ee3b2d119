/* stored.h: an event as one run of bytes, for the log and for other threads. The form is versioned,
 * is the same on every machine, and includes `carried`. Neither direction allocates. */
#pragma once

#include "cloudevent/event.h"

size_t ce_stored_size(const struct ce_event *event);

/* Writes exactly ce_stored_size bytes. */
void ce_store(const struct ce_event *event, void *out);
/* The same, appended. */
void ce_store_buf(const struct ce_event *event, struct buf *out);

/* Makes an initialised event a view of `bytes`, in place of what it was. False if they are not a
 * stored event; it never reads outside them. The attributes are not checked again. */
bool ce_load(struct ce_event *event, struct slice bytes);
