#include "image/libarchive.h"

#include "base/dynlib.h"

struct libarchive libarchive;

#define SYMBOL(name) {"archive_" #name, &libarchive.name},

static const struct dynlib_symbol symbols[] = {LIBARCHIVE_FUNCTIONS(SYMBOL)};

bool libarchive_load(struct err *err)
{
    static struct dynlib lib = {
        .soname = "libarchive.so.13",
        .package = "libarchive13",
        .symbols = symbols,
        .symbol_count = countof(symbols),
    };
    return dynlib_load(&lib, err);
}
