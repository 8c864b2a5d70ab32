/* From run_tail's results to the task's answer. MODEL.decode says which of these applies. */
#ifndef DECODE_H
#define DECODE_H

#include "model.h"

typedef struct {
    int label;
    float score;
    float box[4]; /* x1, y1, x2, y2 in the picture's pixels, clipped to it */
} detection;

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
