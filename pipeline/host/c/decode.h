/* From run_tail's results to the task's answer. MODEL.decode says which of these applies. */
#ifndef DECODE_H
#define DECODE_H

#include "model.h"

typedef struct {
    int label;
    float score;
    float box[4]; /* x1, y1, x2, y2 in the picture's pixels, not clipped */
} detection;

/* Class-wise NMS, best first. `found` has room for MODEL.most_detections.
 * Gives how many there are, or -1 where memory ran out. */
int decode_boxes(const float *const *results, float least_score, extent picture_size, detection *found);

/* Up to `most` of the likeliest classes, best first, with a probability and no box. Gives how many. */
int decode_classes(const float *const *results, int most, detection *found);

/* A class for each pixel of the picture, row by row; -1 where a crop hid the pixel from the network. */
void decode_labels(const float *const *results, extent picture_size, int *labels);

#endif
