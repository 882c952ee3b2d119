/* status.h: what knap's issuers add to the status of a Certificate, and Routes read there. */
#pragma once

#include "api/keys.h"
#include "base/json.h"

/* Present while a certificate that is still good is being replaced. False after a failure. */
#define CONDITION_RENEWING "Renewing"

/* The reasons for Ready=False that mean a certificate is there, but bad. */
#define REASON_EXPIRED "Expired"
#define REASON_SECRET_INVALID "SecretInvalid"

#define REASON_WILDCARD_NEEDS_SECRET "WildcardNeedsSecret"

/* The Service of a challenge that the gateway answers itself. It does not exist. */
#define ACME_SERVICE "knap-acme"

/* Keys of status.annotations. */
#define NOTE_THUMBPRINT PREFIX_KNAP "acme-thumbprint"
#define NOTE_FAILURES PREFIX_KNAP "failures"
#define NOTE_FAILED_ATTEMPT PREFIX_KNAP "failed-attempt"
#define NOTE_LAST_ERROR PREFIX_KNAP "last-error"
#define NOTE_RETRY_AT PREFIX_KNAP "retry-at"

static inline const char *status_note(const json_t *certificate, const char *key)
{
    return json_string_value(json_object_get(obj_get(certificate, "status.annotations"), key));
}

/* NULL removes it. */
static inline void status_set_note(json_t *certificate, const char *key, const char *text)
{
    json_t *notes = obj_ensure(certificate, "status.annotations");
    if (text)
        json_object_set_new(notes, key, obj_text(text));
    else
        json_object_del(notes, key);
    if (json_object_size(notes) == 0)
        obj_set(certificate, "status.annotations", NULL);
}
