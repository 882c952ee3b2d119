/* files.c: the files of console/page, which the assembler puts into the binary. */
#include "base/text.h"
#include "console/console.h"

#define HTML "text/html; charset=utf-8"
#define SCRIPT "text/javascript; charset=utf-8"

#define FILES(X)                             \
    X(index, html, HTML)                     \
    X(icon, svg, "image/svg+xml")            \
    X(style, css, "text/css; charset=utf-8") \
    X(api, js, SCRIPT)                       \
    X(app, js, SCRIPT)                       \
    X(chart, js, SCRIPT)                     \
    X(devices, js, SCRIPT)                   \
    X(dom, js, SCRIPT)                       \
    X(events, js, SCRIPT)                    \
    X(format, js, SCRIPT)                    \
    X(load, js, SCRIPT)                      \
    X(logs, js, SCRIPT)                      \
    X(service, js, SCRIPT)                   \
    X(services, js, SCRIPT)                  \
    X(traffic, js, SCRIPT)

#define EMBED(stem, suffix, type)                                                 \
    __asm__(".pushsection .rodata\n"                                              \
            "console_" #stem ": .incbin \"console/page/" #stem "." #suffix "\"\n" \
            ".byte 0\n"                                                           \
            ".popsection");                                                       \
    extern const char console_##stem[] __attribute__((visibility("hidden")));
FILES(EMBED)

bool console_find_file(const char *name, struct console_file *file)
{
#define ROW(stem, suffix, type) {#stem "." #suffix, type, console_##stem},
    static const struct {
        const char *name, *type, *text;
    } rows[] = {FILES(ROW)};
    for (size_t i = 0; i < countof(rows); i++) {
        if (text_eq(*name ? name : "index.html", rows[i].name)) {
            *file = (struct console_file){rows[i].type, slice_of(rows[i].text)};
            return true;
        }
    }
    return false;
}
