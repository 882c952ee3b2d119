/* transcript.h: what the HTTP/1 parser makes of some bytes, as text. For the tests and the fuzzer.
 */
#pragma once

#include "base/buf.h"

enum transcript_of {
    OF_REQUESTS,
    OF_RESPONSES,
    OF_RESPONSES_TO_HEAD,
};

/* Feeds `input` to a parser, `step` bytes at a time. The result, which the caller frees, looks like
 * "GET h /p 1.1 [a=b] len=2 {hi}": then "..." if more is needed, or "!400 why" for a refusal.
 * Aborts if an accepted head is one that could not be sent on. */
char *transcript(enum transcript_of kind, struct slice input, size_t step);

/* Aborts if the way that `input` is split changes what it means. */
void transcript_check(struct slice input);
