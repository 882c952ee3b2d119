/* view.h: which objects a read asks for, and in which form: whole, as metadata, or as a Table. */
#pragma once

#include "api/selector.h"
#include "apiserver/request.h"
#include "cluster/cluster.h"

enum view_form {
    VIEW_OBJECT,
    VIEW_METADATA,
    VIEW_TABLE,
};

struct view {
    const struct kind *kind;
    struct cluster_query query; /* borrows from the request and from the selectors */
    struct selector *labels, *fields;
    enum view_form form;
    const char *row_object; /* what a Table's row carries: Metadata, Object or None */
};

/* Reads the path, the selectors and Accept. Call view_fini after a failure too. */
bool view_init(struct view *view, const struct api_request *request, struct err *err);
void view_fini(struct view *view);

/* A list is its opening, items with commas between them, and "]}". `next` (may be NULL) is the
 * token that continues it. */
void view_open_list(const struct view *view, uint64_t version, const char *next, struct buf *out);
void view_write_item(const struct view *view, struct slice stored, struct buf *out);

/* One object on its own. A Table has column definitions only with `columns`. */
void view_write_single(const struct view *view, struct slice stored, bool columns, struct buf *out);
