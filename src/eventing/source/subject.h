/* subject.h: what a SinkBinding does to a workload. No I/O; safe on any thread. */
#pragma once

#include "api/kind.h"

/* Whether a binding's spec.subject names the object. */
bool subject_selects(const json_t *subject, enum kind_id kind, const json_t *object);

/* The same for a whole binding, which must also be in force. */
bool subject_is_bound(const json_t *binding, enum kind_id kind, const json_t *object);

/* Whether a workload or a Namespace asks to be left alone. */
bool subject_excluded(const json_t *object);

/* Gives each container the binding's variables. NULL takes them away. */
void subject_set_variables(json_t *object, const json_t *binding);
