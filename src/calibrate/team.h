/* The threads and float kernels that calibration computes with. Work is cut into items whose sizes do not depend on
 * the number of threads, so neither do the results. */
#ifndef DNK_CALIBRATE_TEAM_H
#define DNK_CALIBRATE_TEAM_H

#include "kernels/kernels.h"
#include "platform/pool.h"

/* Columns that one work item takes, which is what the widest float kernel holds in registers. */
enum { DNK_BAND_STRIPS = 4, DNK_BAND = DNK_BAND_STRIPS * DNK_PANEL };

typedef struct dnk_team {
    dnk_pool *pool;
    const dnk_kernels *kernels;
} dnk_team;

/* With the best kernels that run here. Free the team after a failure too. */
dnk_status dnk_team_create(size_t threads, dnk_team *out, dnk_error *err);
void dnk_team_free(dnk_team *team);

/* Calls `task` once for each item. `worker` is under dnk_pool_size. */
typedef void dnk_task(void *context, size_t item, size_t worker);
void dnk_team_each(const dnk_team *team, size_t count, dnk_task *task, void *context);

/* Adds a product of F32 operands to its `out`, on the calling thread, in slices of depth that stay in the cache. */
void dnk_team_accumulate(const dnk_team *team, dnk_float_product product);

#endif
