/* From a picture of any size to the frame that the NPU takes, and from the network's pixels back. */
#ifndef FIT_H
#define FIT_H

#include <stdint.h>

#include "model.h"

/* Interleaved 8-bit pixels: three channels, or one for COLOR_GRAY. */
typedef struct {
    const uint8_t *pixels;
    extent size;
    size_t stride; /* bytes from one row to the next */
    color_order color;
} picture;

/* picture = network * scale + offset, along x and along y. */
typedef struct {
    double scale[2], offset[2];
} mapping;

int frame_channels(void);

/* Writes MODEL.frame's rows of interleaved pixels in MODEL.color. Gives 0, or -1 where memory ran out. */
int fit_picture(const picture *source, uint8_t *frame);

mapping mapping_back(extent picture_size);

#endif
