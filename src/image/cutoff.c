#include "image/cutoff.h"

#include <poll.h>

#include "base/clock.h"

bool cutoff_check(const struct cutoff *cutoff, struct err *err)
{
    struct pollfd stop = {.fd = cutoff->stop_fd, .events = POLLIN};
    if (poll(&stop, 1, 0) > 0)
        return err_set(err, ERR_UNAVAILABLE, "cancelled");
    if (cutoff->deadline_ms && clock_mono_ms() >= cutoff->deadline_ms)
        return err_set(err, ERR_UNAVAILABLE, "timed out after %s",
                       duration_format(cutoff->timeout_ms).text);
    return true;
}
