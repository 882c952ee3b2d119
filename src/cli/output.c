#include "cli/output.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "base/yaml.h"

enum {
    COLUMN_GAP = 3
};

bool output_format_parse(const char *text, enum output_format *format, struct err *err)
{
    static const char *const names[] = {
        [OUTPUT_PLAIN] = "",    [OUTPUT_WIDE] = "wide", [OUTPUT_NAME] = "name",
        [OUTPUT_JSON] = "json", [OUTPUT_YAML] = "yaml",
    };
    for (size_t i = 0; i < countof(names); i++) {
        if (text_eq(text, names[i])) {
            *format = (enum output_format)i;
            return true;
        }
    }
    return err_set(err, ERR_INVALID,
                   "-o takes json, yaml, name or wide, not \"%s\"; to pick fields, pipe json to jq",
                   text);
}

void output_value(enum output_format format, const json_t *value)
{
    if (format == OUTPUT_JSON) {
        json_dumpf(value, stdout, JSON_INDENT(4) | JSON_SORT_KEYS | JSON_ENCODE_ANY);
        putchar('\n');
        return;
    }
    scoped(buf_fini) struct buf text = {0};
    yaml_write(&text, value);
    fwrite(text.data, 1, text.len, stdout);
}

void output_objects(enum output_format format, const json_t *items, bool unwrap)
{
    json_auto_t *list = json_pack("{s:s, s:s, s:{s:s}, s:O}", "apiVersion", "v1", "kind", "List",
                                  "metadata", "resourceVersion", "", "items", items);
    output_value(format, unwrap && json_array_size(items) == 1 ? json_array_get(items, 0) : list);
}

/* What others wrote must not steer the terminal. */
static void blank_controls(char *text, bool keep_newlines)
{
    for (unsigned char *c = (unsigned char *)text; *c; c++) {
        if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0) /* C1 in UTF-8 */
            c[0] = c[1] = ' ';
        else if ((*c < ' ' || *c == 0x7f) && !(keep_newlines && *c == '\n'))
            *c = ' ';
    }
}

void output_note(const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    scoped(free_drop) char *text = xvasprintf(fmt, args);
    va_end(args);
    blank_controls(text, true);
    fflush(stdout);
    fprintf(stderr, "%s\n", text);
}

void output_error(struct err *err)
{
    output_note("knap: %s", err->message);
    err_fini(err);
}

static char *cell_text(const json_t *cell)
{
    char *text = json_is_null(cell)     ? xstrdup("")
                 : json_is_string(cell) ? xstrdup(json_string_value(cell))
                                        : obj_dump(cell);
    blank_controls(text, false);
    return text;
}

static size_t count_characters(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

static void print_row(const struct output_table *table, const json_t *row)
{
    int owed = 0; /* padding is printed only once something follows it */
    for (size_t i = 0; i < MIN(json_array_size(row), OUTPUT_MAX_COLUMNS); i++) {
        scoped(free_drop) char *text = cell_text(json_array_get(row, i));
        if (*text) {
            printf("%*s%s", owed, "", text);
            owed = 0;
        }
        owed += (int)(table->widths[i] + COLUMN_GAP - count_characters(text));
    }
    putchar('\n');
}

void output_rows(struct output_table *table, const json_t *rows)
{
    obj_each(row, rows) {
        for (size_t i = 0; i < MIN(json_array_size(row), OUTPUT_MAX_COLUMNS); i++) {
            scoped(free_drop) char *text = cell_text(json_array_get(row, i));
            table->widths[i] = MAX(table->widths[i], count_characters(text));
        }
    }
    obj_each(row, rows)
        print_row(table, row);
}
