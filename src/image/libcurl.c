#include "image/libcurl.h"

#include "base/alloc.h"
#include "base/dynlib.h"

struct libcurl libcurl;

static bool init(struct err *err)
{
    CURLcode code = libcurl.global_init(CURL_GLOBAL_DEFAULT);
    return code == CURLE_OK ||
           err_set(err, ERR_SYSTEM, "cannot start libcurl: %s", libcurl.easy_strerror(code));
}

#define SYMBOL(name) {"curl_" #name, &libcurl.name},

static const struct dynlib_symbol symbols[] = {LIBCURL_FUNCTIONS(SYMBOL)};

bool libcurl_load(struct err *err)
{
    static struct dynlib lib = {
        .soname = "libcurl.so.4",
        .package = "libcurl4",
        .symbols = symbols,
        .symbol_count = countof(symbols),
        .init = init,
    };
    return dynlib_load(&lib, err);
}

void libcurl_add_header(struct curl_slist **headers, const char *name, const char *value)
{
    if (!value)
        return;
    scoped(free_drop) char *line = xasprintf("%s: %s", name, value);
    *headers = libcurl.slist_append(*headers, line);
    if (!*headers)
        abort();
}
