/* checksum.h: sums of text that never change, so that the names of objects may rest on them. */
#pragma once

#include <stdint.h>

/* RFC 1950. Knative and cert-manager put it into names and labels. */
uint32_t checksum_adler32(const char *text);

/* FNV-1a, mixed so that texts which differ little rank independently. */
uint64_t checksum_wide(const char *text);
