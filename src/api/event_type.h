/* event_type.h: what an EventType refers to. */
#pragma once

#include <jansson.h>

/* A new reference from spec.reference, or else from the older spec.broker; NULL without either. */
json_t *event_type_reference(const json_t *event_type);
