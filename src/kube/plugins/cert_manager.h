/* cert_manager.h: has cert-manager issue the Certificates of its class, and reports how far it is
 * and which HTTP-01 challenges need a route. */
#pragma once

#include "cluster/controller.h"

/* Its context is the cluster, which must be a remote one. */
extern const struct controller_type cert_manager_controller;
