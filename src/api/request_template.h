/* request_template.h: logging.request-log-template, over the fields that upstream gives it. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

enum request_text {
    REQUEST_METHOD,
    REQUEST_TARGET,
    REQUEST_HOST,
    REQUEST_PROTOCOL,
    REQUEST_PEER,
    REQUEST_REASON,
    REQUEST_NAMESPACE,
    REQUEST_SERVICE,
    REQUEST_CONFIGURATION,
    REQUEST_REVISION,
    REQUEST_POD,
    REQUEST_POD_IP,
    REQUEST_TRACE_ID,
    REQUEST_TEXTS,
};

struct request_header {
    struct slice name, value;
};

/* Texts may be any bytes. {0} is a request to check a template with. */
struct request_facts {
    struct slice texts[REQUEST_TEXTS];
    const struct request_header *headers;
    size_t header_count;
    int status;
    int64_t content_length;
    uint64_t response_bytes;
    int64_t arrived_wall_ns, latency_us, waited_us;
};

/* Upstream's JSON line, with the time and the revision added, which one stream for all revisions
 * needs. `knap simulate` reads it. */
extern const char request_template_default[];

bool request_template_render(const char *text, const struct request_facts *facts, struct buf *out,
                             struct err *err);
