#include "apiserver/view.h"

#include <inttypes.h>

#include "api/object.h"
#include "api/table.h"
#include "base/clock.h"
#include "base/json_tree.h"
#include "base/text.h"

#define META_VERSION "meta.k8s.io/v1"

/* The form of the first entry that can be served. Every client that asks for another encoding
 * also takes JSON. */
static enum view_form negotiate(struct slice accept)
{
    while (accept.len) {
        struct slice entry = slice_cut(&accept, ','), as = {0}, version = {0};
        struct slice type = slice_trim(slice_cut(&entry, ';'));
        while (entry.len) {
            struct slice value = slice_trim(slice_cut(&entry, ';')), name = slice_cut(&value, '=');
            if (slice_eq(name, SLICE("as")))
                as = value;
            else if (slice_eq(name, SLICE("v")))
                version = value;
        }
        if (!slice_eq(type, SLICE("application/json")) ||
            (as.len && !slice_eq(version, SLICE("v1"))))
            continue;
        if (slice_eq(as, SLICE("Table")))
            return VIEW_TABLE;
        if (slice_has_prefix(as, SLICE("PartialObjectMetadata")))
            return VIEW_METADATA;
        if (as.len == 0)
            break;
    }
    return VIEW_OBJECT;
}

bool view_init(struct view *view, const struct api_request *request, struct err *err)
{
    *view = (struct view){
        .kind = request->kind,
        .form = negotiate(http_fields_get(request->head->fields, SLICE("Accept"))),
        .row_object = api_query(request, "includeObject"),
        .labels = selector_parse(api_query(request, "labelSelector"), err),
    };
    if (!err->code)
        view->fields =
            selector_parse_fields(request->kind, api_query(request, "fieldSelector"), err);
    if (err->code) {
        err->code = ERR_MALFORMED;
        return false;
    }
    view->query = (struct cluster_query){
        .kind = request->kind->id,
        .ns = request->ns,
        .name = request->name ?: selector_required(view->fields, "metadata.name"),
        .labels = selector_empty(view->labels) ? NULL : view->labels,
        .fields = selector_empty(view->fields) ? NULL : view->fields,
    };
    return true;
}

void view_fini(struct view *view)
{
    selector_drop(&view->labels);
    selector_drop(&view->fields);
}

static json_t *metadata_of(const json_t *object)
{
    return json_pack("{s:s, s:s, s:O*}", "kind", "PartialObjectMetadata", "apiVersion",
                     META_VERSION, "metadata", obj_get(object, "metadata"));
}

static json_t *row_of(const struct view *view, json_t *object)
{
    json_t *row = json_pack("{s:o}", "cells", table_cells(view->kind, object, clock_wall_ms()));
    if (!text_eq(view->row_object, "None"))
        obj_set(row, "object",
                text_eq(view->row_object, "Object") ? json_incref(object) : metadata_of(object));
    return row;
}

static json_t *table_new(const struct view *view, bool columns)
{
    return json_pack("{s:s, s:s, s:o?}", "kind", "Table", "apiVersion", META_VERSION,
                     "columnDefinitions", columns ? table_columns(view->kind) : NULL);
}

void view_open_list(const struct view *view, uint64_t version, const char *next, struct buf *out)
{
    json_auto_t *list = NULL;
    if (view->form == VIEW_TABLE)
        list = table_new(view, true);
    else if (view->form == VIEW_METADATA)
        list = json_pack("{s:s, s:s}", "kind", "PartialObjectMetadataList", "apiVersion",
                         META_VERSION);
    else
        list = json_pack("{s:s+, s:s}", "kind", view->kind->name, "List", "apiVersion",
                         view->kind->api_version);
    obj_set(list, "metadata.resourceVersion", json_sprintf("%" PRIu64, version));
    obj_set_str(list, "metadata.continue", next);
    obj_write(out, list);
    buf_truncate(out, out->len - strlen("}"));
    buf_add_text(out, view->form == VIEW_TABLE ? ",\"rows\":[" : ",\"items\":[");
}

static json_t *parse(const struct view *view, struct slice stored)
{
    return kind_present(view->kind, obj_load(stored));
}

void view_write_item(const struct view *view, struct slice stored, struct buf *out)
{
    if (view->form == VIEW_OBJECT && view->kind == kind_get(view->kind->id)) {
        buf_add_slice(out, stored);
        return;
    }
    json_auto_t *object = parse(view, stored);
    json_auto_t *item = view->form == VIEW_OBJECT  ? json_incref(object)
                        : view->form == VIEW_TABLE ? row_of(view, object)
                                                   : metadata_of(object);
    obj_write(out, item);
}

void view_write_single(const struct view *view, struct slice stored, bool columns, struct buf *out)
{
    if (view->form != VIEW_TABLE) {
        view_write_item(view, stored, out);
        return;
    }
    json_auto_t *object = parse(view, stored);
    json_auto_t *table = table_new(view, columns);
    obj_set_str(table, "metadata.resourceVersion", obj_resource_version(object));
    obj_set(table, "rows", json_pack("[o]", row_of(view, object)));
    obj_write(out, table);
}
