/* record.h: one line of a log file, in the CRI's format. No I/O. */
#pragma once

#include "base/slice.h"

struct log_record {
    struct slice time; /* RFC 3339 in UTC with nine decimals, so that times compare as text */
    struct slice text;
    bool ends_line;
};

/* `line` is without its line end. */
bool log_record_parse(struct slice line, struct log_record *record);
