/* laws.h: what must hold for any input. The fuzzers and the unit tests share it. A breach aborts.
 */
#pragma once

#include "base/slice.h"

/* Reads `input` as a structured event, a batch, a stored event, and "name:value" lines with a body
 * after an empty one. An event that is accepted must come back the same from every form. */
void laws_of_events(struct slice input);

/* Reads `input` as CESQL. A fault must have a position, and the index must not hide a match. */
void laws_of_cesql(struct slice input);
