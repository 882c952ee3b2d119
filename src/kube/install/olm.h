/* olm.h: an install as a bundle for the Operator Lifecycle Manager. No I/O.
 *
 * A bundle can hold no StatefulSet, no second namespace and no webhook with certificates of its
 * own. So its Deployment is an installer, which applies the very objects that are otherwise
 * printed. */
#pragma once

#include "kube/install/install.h"

/* A new object from paths to the text of files. Takes `args`, the installer's arguments. */
json_t *olm_bundle(const struct install *install, json_t *args);
