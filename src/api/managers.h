/* managers.h: the entries of metadata.managedFields. Private to api.
 *
 * In memory they are an array of the same entries, whose `fieldsV1` is a set of fieldset.h. */
#pragma once

#include "api/ownership.h"

/* NULL if any entry is not well formed. Takes NULL. */
json_t *managers_decode(const json_t *managed_fields);

/* In Kubernetes' order, without those that own nothing, and with the oldest updates folded into
 * one entry. NULL if none is left. */
json_t *managers_encode(const json_t *managers);

/* The writer's entry, added if it is absent. Borrowed. */
json_t *managers_ensure(json_t *managers, const struct kind *kind, const struct author *author);

/* Borrowed. */
json_t *manager_fields(const json_t *entry);
/* Takes `set`. */
void manager_set_fields(json_t *entry, json_t *set);

/* As conflicts name it: `"kubectl-edit" using v1`. The caller frees it. */
char *manager_describe(const json_t *entry);
