/* plugin.h: what a Route or a DomainMapping cannot have behind another ingress plugin. */
#pragma once

#include "api/condition.h"
#include "cluster/controller.h"

/* Keys, models and sessions are the gateway's work. If the Ingress `want` asks another plugin for
 * them, turns IngressReady False and fails. */
bool plugin_check(struct pass *pass, const struct conditions *set, const json_t *want,
                  struct err *err);

/* child_pass_key for the owner's Ingress. Another plugin would go on letting every request in, so
 * its Ingress is deleted instead. */
bool plugin_pass_key(struct pass *pass, const json_t *owner, const char *name, struct err *err);
