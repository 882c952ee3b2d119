/* family_text.h: a tally's samples in one family. Private to telemetry. */
#pragma once

#include "base/buf.h"
#include "telemetry/family.h"

void family_write_head(struct buf *out, const struct family *family);

/* Appends nothing if the family does not apply. */
void family_write(struct buf *out, const struct family *family, const struct tally *tally);
