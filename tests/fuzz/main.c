/* libFuzzer's entry. FUZZ_TARGET names the row of tests/unit/fuzz/laws.c; without it, the names are
 * listed. */
#include <stdio.h>
#include <stdlib.h>

#include "../unit/fuzz/laws.h"

static const struct fuzz_target *target;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    const char *name = getenv("FUZZ_TARGET");
    for (target = fuzz_targets; name && target->name; target++)
        if (strcmp(target->name, name) == 0)
            return 0;
    if (name)
        printf("There is no target %s. There are:\n", name);
    for (target = fuzz_targets; target->name; target++)
        puts(target->name);
    exit(name ? 2 : 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    target->laws((struct slice){(const char *)data, size});
    return 0;
}
