/* admit.h: the one step that every write passes: prune, default, validate. */
#pragma once

#include "api/config.h"
#include "api/kind.h"
#include "base/err.h"

/* What to do about a field that the schema lacks. It is never stored. */
enum field_validation {
    FIELD_VALIDATION_WARN,
    FIELD_VALIDATION_STRICT,
    FIELD_VALIDATION_IGNORE,
};

struct admit_request {
    const struct kind *kind;
    /* Changed in place, also on failure, so no part of it may be shared. It has its namespace, and
     * its name unless that is still to be generated. */
    json_t *object;
    const json_t *old; /* NULL on create */
    const char *user;  /* for the creator and lastModifier annotations; NULL leaves them alone */
    const struct config *config;
    enum field_validation field_validation;
    bool status;        /* a write to the status subresource: only the schema applies */
    json_t *warnings;   /* an array that gains strings, or NULL */
    bool on_kubernetes; /* some warnings hold in one mode only */
};

/* How the message about unknown fields starts. */
#define ADMIT_STRICT_ERROR "strict decoding error: "

/* Fails with ERR_MALFORMED for unknown fields under Strict, and otherwise with ERR_INVALID and one
 * cause for each bad field. `err` must be empty.
 *
 * An update is judged on what it changes: an object that today's config would refuse can still
 * have its finalizers or labels edited. */
bool admit(const struct admit_request *request, struct err *err);

/* The same where `old` may be of any version, and may have been stored by upstream, which spells
 * out empty values. A spec that means what it meant keeps its spelling, since another one would be
 * a new generation, and so a new Revision. */
bool admit_inherited(const struct admit_request *request, struct err *err);

/* A copy of an object of a known kind, pruned and in the stored version. Otherwise NULL. */
json_t *admit_stored_form(const json_t *object, const struct config *config);

/* Prunes and defaults without judging, to compare a desired object with a stored one (`old`, which
 * may be NULL). */
void admit_defaults(const struct kind *kind, json_t *object, const json_t *old,
                    const struct config *config);

/* Checks `filter` and `filters` of a spec, with err->path relative to it. Their grammar is not this
 * folder's, so the program names the function once, before its first admit(). */
typedef bool admit_filter_check_fn(const json_t *spec, struct err *err);
void admit_set_filter_check(admit_filter_check_fn *check);

/* The container of a revision's pod spec that takes requests: the only one, or the one with a
 * port. Borrowed; NULL if there is none. */
json_t *serving_container(const json_t *pod_spec);
