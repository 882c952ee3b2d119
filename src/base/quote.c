#include "base/quote.h"

#include "base/alloc.h"
#include "base/text.h"

void quote_escape(struct buf *out, struct slice text, const char *also)
{
    size_t plain = 0;
    for (size_t i = 0; i < text.len; i++) {
        unsigned char c = text.data[i];
        bool coded = c < ' ' || c == 0x7f || (*also && strchr(also, c));
        if (!coded && c != '"' && c != '\\')
            continue;
        buf_add(out, text.data + plain, i - plain);
        buf_printf(out, coded ? "\\u%04X" : "\\%c", c);
        plain = i + 1;
    }
    buf_add_slice(out, slice_skip(text, plain));
}

void quote_json(struct buf *out, struct slice bytes)
{
    scoped(free_drop) char *text = text_from_bytes(bytes);
    buf_add_char(out, '"');
    quote_escape(out, slice_of(text), "");
    buf_add_char(out, '"');
}
