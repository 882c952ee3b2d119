/* roles.h: knap's account and rights, and the roles that Knative gives to others. */
#pragma once

#include "kube/install/install.h"

void roles_add(json_t *objects, const struct install *install);

/* A new PolicyRule from words joined by spaces. `names` may be NULL. */
json_t *roles_rule(const char *verbs, const char *groups, const char *resources, const char *names);
