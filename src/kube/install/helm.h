/* helm.h: an install as a Helm chart. No I/O. */
#pragma once

#include "kube/install/install.h"

/* A new object from paths to the text of files. The halves are fixed, and the other choices of
 * `install` are the defaults of the chart's values. */
json_t *helm_chart(const struct install *install);
