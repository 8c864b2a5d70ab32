/* From run_tail's results to the regions that hold text. */
#ifndef REGIONS_H
#define REGIONS_H

#include "objects.h"

/* Best first, in one block to be freed; NULL where memory ran out. Their corners are clipped to the picture. */
object *decode_regions(const float *const *results, float least_score, extent picture_size, int *count);

/* Does the same with a cap of your own in place of the usual one. */
object *decode_regions_within(result_cap *cap, const float *const *results, float least_score, extent picture_size,
                              int *count);

#endif
