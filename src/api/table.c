#include "api/table.h"

#include "api/columns.h"
#include "api/condition.h"
#include "api/object.h"
#include "base/clock.h"
#include "base/text.h"

static json_t *definition(const char *name, const char *type, const char *format, bool wide)
{
    return json_pack("{s:s, s:s, s:s, s:s, s:i}", "name", name, "type", type, "format", format,
                     "description", "", "priority", wide);
}

static bool is_name(const struct column *column)
{
    return text_eq(column->path, "metadata.name");
}

static bool name_comes_first(const struct kind *kind)
{
    for (const struct column *column = kind->columns; column->name; column++)
        if (is_name(column))
            return false;
    return true;
}

json_t *table_columns(const struct kind *kind)
{
    json_t *columns = json_array();
    if (name_comes_first(kind))
        json_array_append_new(columns, definition("Name", "string", "name", false));
    for (const struct column *column = kind->columns; column->name; column++)
        json_array_append_new(columns, definition(column->name, column->type,
                                                  is_name(column) ? "name" : "", column->wide));
    return columns;
}

json_t *table_age(const char *time, int64_t now_ms)
{
    int64_t then_ms;
    return json_string(time_parse(time, &then_ms) ? duration_format_age(now_ms - then_ms).text
                                                  : "<unknown>");
}

static json_t *cell(const struct column *column, const json_t *object, int64_t now_ms)
{
    if (column->cell)
        return column->cell(object, now_ms);
    if (column->label)
        return obj_text(obj_label(object, column->label));
    const json_t *value = obj_get(
        column->condition ? condition_get(object, column->condition) : object, column->path);
    return text_eq(column->type, "date") ? table_age(json_string_value(value), now_ms)
                                         : json_deep_copy(value);
}

/* As on Kubernetes, an empty cell of a custom kind is null, and kubectl shows either as blank. */
json_t *table_cells(const struct kind *kind, const json_t *object, int64_t now_ms)
{
    json_t *cells = name_comes_first(kind) ? json_pack("[s]", obj_name(object)) : json_array();
    for (const struct column *column = kind->columns; column->name; column++) {
        json_t *value = cell(column, object, now_ms);
        if (!value && !kind->custom)
            value = text_eq(column->type, "integer") ? json_integer(0) : json_string("");
        json_array_append_new(cells, value ?: json_null());
    }
    return cells;
}
