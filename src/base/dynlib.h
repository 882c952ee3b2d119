/* dynlib.h: shared libraries that are loaded on first use.
 *
 * A linked library costs memory in every process from its start, for the relocations and the
 * constructors of all that it links in turn. That is megabytes for libcurl and libarchive, which an
 * idle server has no use for. A library stays loaded once it is. */
#pragma once

#include "base/err.h"

struct dynlib_symbol {
    const char *name;
    void *slot; /* the function pointer to fill */
};

struct dynlib {
    const char *soname;
    const char *package; /* named in the error if the library is absent */
    const struct dynlib_symbol *symbols;
    size_t symbol_count;
    bool (*init)(struct err *err); /* runs once the slots are filled; may be NULL */
    bool loaded;
};

/* Safe on any thread. The slots may be used once this has succeeded. */
bool dynlib_load(struct dynlib *lib, struct err *err);
