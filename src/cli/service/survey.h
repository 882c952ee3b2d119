/* survey.h: fetches a Service's objects, and shows what api/why.h makes of them. */
#pragma once

#include "api/config.h"
#include "cli/client.h"

/* The name in "NAME", "ksvc/NAME" or "ksvc NAME", pointing into argv; or NULL. */
const char *survey_name(int argc, char **argv, struct err *err);

/* Applies the server's scaling settings to `config`. Returns false if they cannot be read. */
bool survey_config(struct client *client, struct config *config);

/* why_service's result for the Service as it is now. */
json_t *survey_explain(struct client *client, const json_t *service, const struct config *config,
                       struct err *err);

/* The cause, the fix and the chain of a Service that is not ready. */
void survey_print_cause(FILE *out, const json_t *explanation);
