/* The HTTP/1 parser reads nothing past its input, accepts only heads that can be sent on, and finds
 * the same messages however the input is split. */
#include "../unit/http/transcript.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    transcript_check((struct slice){(const char *)data, size});
    return 0;
}
