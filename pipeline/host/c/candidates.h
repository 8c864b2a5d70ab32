/* What a detector proposes, before non-maximum suppression (NMS). decode.c has the NMS. */
#ifndef CANDIDATES_H
#define CANDIDATES_H

#include <math.h>

#include "cap.h"

/* A detector's candidates, one a row: x1, y1, x2, y2 in the network's pixels, score and class. Then come an angle,
 * x, y and score of each keypoint, and a weight for each of the masks' prototypes, where the model has them. */
enum { COLUMN_SCORE = 4, COLUMN_CLASS, COLUMN_REST };
typedef struct {
    float *rows;
    int count, columns;
    const float *prototypes;
} candidates;

static inline int class_of(const float *row) { return fabsf(row[COLUMN_CLASS]) < 1e9f ? (int)row[COLUMN_CLASS] : -1; }

/* Class-wise NMS. Writes the numbers of the rows that stay, best first; `kept` has room for all the rows.
 * Gives how many there are, or -1 where memory ran out. */
int suppress_candidates(const candidates *given, double iou, result_cap *cap, int *kept);

#endif
