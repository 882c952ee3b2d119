#include "node/log/record.h"

bool log_record_parse(struct slice line, struct log_record *record)
{
    struct slice time = slice_cut(&line, ' ');
    slice_cut(&line, ' '); /* the stream */
    struct slice tag = slice_cut(&line, ' ');
    bool ends_line = slice_eq(tag, SLICE("F"));
    if (!ends_line && !slice_eq(tag, SLICE("P")))
        return false;
    *record = (struct log_record){time, line, ends_line};
    return true;
}
