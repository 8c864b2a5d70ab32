/* From run_tail's results to the task's answer. MODEL.decode says which of these applies. */
#ifndef DECODE_H
#define DECODE_H

#include <math.h>

#include "model.h"

typedef struct {
    int label;
    float score;
    float box[4]; /* x1, y1, x2, y2 in the picture's pixels, clipped to it */
} detection;

/* A detector's candidates, one a row: x1, y1, x2, y2 in the network's pixels, score and class. Then come an angle,
 * x, y and score of each keypoint, and a weight for each of the masks' prototypes, where the model has them. */
enum { COLUMN_SCORE = 4, COLUMN_CLASS, COLUMN_REST };
typedef struct {
    float *rows;
    int count, columns;
    const float *prototypes;
} candidates;

static inline float or_zero(float value) { return isnan(value) ? 0 : value; }

static inline int class_of(const float *row) { return fabsf(row[COLUMN_CLASS]) < 1e9f ? (int)row[COLUMN_CLASS] : -1; }

/* Class-wise NMS. Writes the numbers of the rows that stay, best first; `kept` has room for MODEL.most_detections.
 * Gives how many there are, or -1 where memory ran out. */
int suppress(const candidates *given, double iou, int *kept);

/* Upright boxes alone, from whole tensors; objects.h is faster and gives more. Class-wise NMS, best first.
 * `found` has room for MODEL.most_detections. Gives how many there are, or -1 where memory ran out. */
int decode_boxes(const float *const *results, float least_score, extent picture_size, detection *found);

/* Up to `most` of the likeliest classes, best first, with a probability and no box. Gives how many. */
int decode_classes(const float *const *results, int most, detection *found);

/* A class for each pixel of the picture, row by row; -1 where a crop hid the pixel from the network. */
void decode_labels(const float *const *results, extent picture_size, int *labels);

/* Likewise for each of MODEL.channels, one after the other; NAN where a crop hid the pixel. */
void decode_values(const float *const *results, extent picture_size, float *values);

/* The characters of a line, as places in MODEL.names, without spaces at its ends; and the mean of their scores.
 * `characters` has room for MODEL.cells.width. Gives how many there are. */
int decode_text(const float *const *results, int *characters, float *score);

/* Writes MODEL.cells.width values. */
void decode_vector(const float *const *results, float *vector);

#endif
