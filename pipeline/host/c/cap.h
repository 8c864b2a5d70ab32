/* The caps on a picture's results. They bound the time that decoding takes when a model gives every cell a high score. */
#ifndef CAP_H
#define CAP_H

#include <limits.h>
#include <stdio.h>

#include "model.h"

/* A decoder that leaves something out because of a cap says so on standard error, once for each `result_cap`. */
typedef struct {
    int most_results;
    int is_reached;
} result_cap;

static inline result_cap usual_cap(void) { return (result_cap){MODEL.most_detections, 0}; }

/* Returns how many of the best candidates are looked at. That cap grows in proportion with the cap on results. */
static inline int most_candidates(const result_cap *cap)
{
    const double grown = (double)cap->most_results * MODEL.most_candidates / MODEL.most_detections;
    return grown > INT_MAX ? INT_MAX : grown > MODEL.most_candidates ? (int)grown : MODEL.most_candidates;
}

/* Reports the cap, if any, that left something out. `found` counts up to one result more than the cap allows, and
 * `passed` counts the candidates whose score passes. Returns how many of the results stay. */
static inline int apply_cap(result_cap *cap, int found, int passed)
{
    const int has_more = found > cap->most_results;
    if (!has_more && passed <= most_candidates(cap))
        return found;
    if (!cap->is_reached)
        fprintf(stderr, "warning: the cap of %d %s was reached, so those with lower scores were left out; "
                        "lift it with a --max-results above %d\n",
                has_more ? cap->most_results : most_candidates(cap), has_more ? "results" : "candidates", cap->most_results);
    cap->is_reached = 1;
    return has_more ? cap->most_results : found;
}

/* Reports the cap of an export that chooses its own rows, if they are all taken. `lowest` is the least score. */
static inline void check_exported_rows(result_cap *cap, int passed, float lowest)
{
    if (cap->is_reached || passed != MODEL.exported_rows || lowest < MODEL.confident)
        return;
    fprintf(stderr, "warning: all %d rows that the model gives hold an object, so there may be more; "
                    "--max-results cannot lift this cap, so export the model with a higher one\n", passed);
    cap->is_reached = 1;
}

#endif
