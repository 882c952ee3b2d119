/* findings.h: what there is to say about files. A finding is {file, line, field, severity,
 * message}, where `line` and `field` may be absent, and `findings` is an array of them. */
#pragma once

#include <jansson.h>

#include "base/err.h"

enum severity {
    SEVERITY_WARNING,
    SEVERITY_ERROR,
};

/* `document` is one of documents.h. A field that the file lacks has the line of the nearest one
 * above it. Without a `field`, the line is that of the field which the message names, if any. */
void findings_add(json_t *findings, const json_t *document, enum severity severity,
                  const char *field, const char *fmt, ...) printf_like(5, 6);

/* Adds the errors in what admission, or a server, has said about the document's object. */
void findings_add_refusal(json_t *findings, const json_t *document, const struct err *refusal);

/* The same for one of admission's warnings. An unknown field is an error. */
void findings_add_caution(json_t *findings, const json_t *document, const char *caution);

size_t findings_count(const json_t *findings, enum severity severity);

/* "FILE:LINE: error: FIELD: MESSAGE" on standard error. */
void findings_print(const json_t *findings);
