#include "telemetry/exposition.h"

#include "base/alloc.h"
#include "base/text.h"

void exposition_family(struct buf *out, const char *name, const char *type, const char *help)
{
    buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void exposition_label(struct buf *labels, const char *name, const char *value)
{
    if (text_empty(value))
        return;
    if (labels->len)
        buf_add_char(labels, ',');
    buf_add_text(labels, name);
    buf_add_text(labels, "=\"");
    scoped(free_drop) char *text = text_from_bytes(slice_of(value));
    for (const char *at = text; *at;) {
        size_t plain = strcspn(at, "\\\"\n");
        buf_add(labels, at, plain);
        at += plain;
        if (*at) {
            buf_add(labels, (char[]){'\\', *at == '\n' ? 'n' : *at}, 2);
            at++;
        }
    }
    buf_add_char(labels, '"');
}

void exposition_sample(struct buf *out, const char *name, const char *suffix,
                       const struct buf *labels, double value)
{
    buf_add_text(out, name);
    buf_add_text(out, suffix);
    if (labels->len) {
        buf_add_char(out, '{');
        buf_add_slice(out, buf_slice(labels));
        buf_add_char(out, '}');
    }
    /* Nearly all are counts, and those print several times faster as integers. */
    if (value >= 0 && value < 0x1p53 && value == (double)(long long)value)
        buf_printf(out, " %lld\n", (long long)value);
    else
        buf_printf(out, " %.15g\n", value);
}
