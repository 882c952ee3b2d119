/* early.h: holds a request for a topic of an earlier run, until its subscribers are known again. */
#pragma once

#include "eventing/plane/station.h"

/* Takes the stream, and offers it to the station again soon. False, and nothing is done, once the
 * station has had its time to start. */
bool early_hold(struct station *station, struct http_stream *stream, bool end);
