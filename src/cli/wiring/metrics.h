/* metrics.h: the metrics that are read from other parts' reports at each scrape. Each function
 * appends whole families. */
#pragma once

#include "base/json.h"

/* From plane_report. */
void metrics_write_backlogs(struct buf *out, const json_t *topics);

/* From node_report_devices. */
void metrics_write_devices(struct buf *out, const json_t *devices);
