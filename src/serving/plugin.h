/* plugin.h: what a Route or a DomainMapping cannot have behind another ingress plugin. */
#pragma once

#include "api/condition.h"
#include "cluster/controller.h"

/* Keys, models and sessions are the gateway's work, so another plugin would let every request in.
 * If the Ingress `want` asks that of one, turns IngressReady False, takes the hosts away from the
 * plugin, and fails. */
bool plugin_check(struct pass *pass, const struct conditions *set, const json_t *want,
                  struct err *err);
