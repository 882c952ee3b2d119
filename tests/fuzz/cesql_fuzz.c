/* Any text is refused with a position or can be evaluated, and the index agrees with the result. */
#include "../unit/cloudevent/laws.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    laws_of_cesql((struct slice){(const char *)data, size});
    return 0;
}
