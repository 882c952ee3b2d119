/* output.h: what the client commands print. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/err.h"

enum output_format {
    OUTPUT_PLAIN,
    OUTPUT_WIDE,
    OUTPUT_NAME,
    OUTPUT_JSON,
    OUTPUT_YAML,
};

/* The value of -o, which may be NULL. */
bool output_format_parse(const char *text, enum output_format *format, struct err *err);

/* The same for a command that prints either its own text or data. */
#define OUTPUT_HELP_DATA "Print as json or yaml"
bool output_data_parse(const char *text, enum output_format *format, struct err *err);

static inline bool output_is_data(enum output_format format)
{
    return format == OUTPUT_JSON || format == OUTPUT_YAML;
}

/* For those two formats. */
void output_value(enum output_format format, const json_t *value);
/* A List of the objects in `items`; with `unwrap`, a lone object by itself. */
void output_objects(enum output_format format, const json_t *items, bool unwrap);

enum output_style {
    STYLE_PLAIN,
    STYLE_STRONG,
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_BAD,
};

/* In colour only on a terminal, and without $NO_COLOR. Control characters are shown as spaces. */
void output_styled(FILE *out, enum output_style style, const char *text);

/* One message on standard error, after what standard output has so far. */
void output_note(const char *fmt, ...) printf_like(1, 2);

/* Prints `err`, notes the exit status that suits it, and empties it. */
void output_error(struct err *err);

enum {
    OUTPUT_MAX_COLUMNS = 64
};

/* Aligned columns. Start from {0}. A column keeps its width from one batch of rows to the next. */
struct output_table {
    size_t widths[OUTPUT_MAX_COLUMNS];
};

/* `rows` is an array of arrays of values. Control characters are shown as spaces. */
void output_rows(struct output_table *table, const json_t *rows);
