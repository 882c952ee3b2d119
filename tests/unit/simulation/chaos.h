/* chaos.h: makes a cluster as unreliable to its controllers as a distant API server may be.
 *
 * In a storm a controller's write may fail, take effect and still fail, be sent twice, or fail and
 * take effect later, after others. Notices of changes come late, each kind at its own pace, and old
 * ones come again. Syncs fail. A user's writes are left alone.
 *
 * It also stands in for randomness and for the clock that ends slices of work, so that the seed
 * alone decides the order of passes. The program needs the --wrap flags of CMakeLists.txt. */
#pragma once

#include "cluster/cluster.h"

/* One at a time. It starts out calm. */
void chaos_start(struct cluster *cluster, uint32_t seed);
/* After the controllers are freed. Returns the number of faults that there were. */
size_t chaos_stop(void);

/* When a storm ends, all that was held back arrives. */
void chaos_set_storm(bool storm);
