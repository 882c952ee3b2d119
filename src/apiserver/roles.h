/* roles.h: the default roles and bindings, and the aggregation of ClusterRoles. */
#pragma once

#include "cluster/controller.h"

/* Makes each default, or restores it unless it is annotated autoupdate: "false". */
bool roles_ensure_defaults(struct cluster *cluster, struct err *err);

extern const struct controller_type roles_aggregation_controller;
