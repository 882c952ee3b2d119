#include "base/path.h"

#include "base/buf.h"

char *path_clean(const char *path)
{
    struct buf clean = {0};
    for (struct slice rest = slice_of(path); rest.len;) {
        struct slice step = slice_cut(&rest, '/');
        if (step.len && !slice_eq(step, SLICE(".")))
            buf_printf(&clean, "/%.*s", SLICE_ARG(step));
    }
    if (clean.len == 0)
        buf_add_char(&clean, '/');
    return buf_take(&clean);
}

bool path_climbs(const char *path)
{
    for (struct slice rest = slice_of(path); rest.len;)
        if (slice_eq(slice_cut(&rest, '/'), SLICE("..")))
            return true;
    return false;
}
