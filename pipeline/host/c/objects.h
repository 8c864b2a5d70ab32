/* From a detector's outputs on the NPU to its objects. Only the cells whose score passes are decoded. */
#ifndef OBJECTS_H
#define OBJECTS_H

#include "candidates.h"
#include "fit.h"

/* Everything is in the picture's pixels. */
typedef struct {
    int label;
    float score;
    float box[4];     /* x1, y1, x2, y2, clipped to the picture; around the corners where there are any */
    float corners[8]; /* of a rotated box or a region: x and y of each, clockwise; only a region's are clipped */
    float *keypoints; /* x, y and score of each of MODEL.keypoint_count, clipped to the picture */
    const float *row; /* its candidate */
} object;

/* Does the work of run_tail and run_task, from the NPU's dequantized outputs. Gives 0, or -1 where memory ran out.
 * `found` starts as zeros and may be used again for the next frame; free its `rows` in the end. */
int find_candidates(const float *const *outputs, float least_score, candidates *found);

/* After NMS, best first, in one block to be freed; NULL where memory ran out. */
object *decode_objects(const candidates *given, double iou, extent picture_size, int *count);

/* Does the same with a cap of your own in place of the usual one. */
object *decode_objects_within(result_cap *cap, const candidates *given, double iou, extent picture_size, int *count);

/* With MODEL.mask_count: the number of pixels in an object's mask, or -1 where memory ran out. Unless `mask` is NULL,
 * it has a byte for each pixel of the picture, and those pixels are set to 1. */
long object_mask(const candidates *given, const object *one, extent picture_size, uint8_t *mask);

/* Sets the corners of a rectangle that is turned about its centre, and the box around them. */
void place_corners(object *one, const double *centre, const double *half_sides, double angle, const mapping *back,
                   extent picture_size);

#endif
