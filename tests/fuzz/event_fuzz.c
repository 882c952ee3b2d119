/* The readers of events stay within their input, and what they accept survives every other form. */
#include "../unit/cloudevent/laws.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    laws_of_events((struct slice){(const char *)data, size});
    return 0;
}
