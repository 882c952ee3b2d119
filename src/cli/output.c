#include "cli/output.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "base/yaml.h"
#include "cli/exit.h"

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
    return exit_usage(
        err, "-o takes json, yaml, name or wide, not \"%s\"; to pick fields, pipe json to jq",
        text);
}

bool output_data_parse(const char *text, enum output_format *format, struct err *err)
{
    return (output_format_parse(text, format, err) &&
            (*format == OUTPUT_PLAIN || output_is_data(*format))) ||
           exit_usage(err, "-o takes json or yaml here, not \"%s\"", text);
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

void output_styled(FILE *out, enum output_style style, const char *text)
{
    static const char *const codes[] = {[STYLE_STRONG] = "1",
                                        [STYLE_GOOD] = "1;32",
                                        [STYLE_WARNING] = "1;33",
                                        [STYLE_BAD] = "1;31"};
    scoped(free_drop) char *safe = xstrdup(text ?: "");
    blank_controls(safe, true);
    if (style != STYLE_PLAIN && isatty(fileno(out)) && text_empty(getenv("NO_COLOR")) &&
        !text_eq(getenv("TERM"), "dumb"))
        fprintf(out, "\033[%sm%s\033[0m", codes[style], safe);
    else
        fputs(safe, out);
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
    fflush(stdout);
    output_styled(stderr, STYLE_BAD, "knap:");
    output_note(" %s%s%s", err->path ?: "", err->path ? ": " : "", err->message);
    exit_for(err);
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
