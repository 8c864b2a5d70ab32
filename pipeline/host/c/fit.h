/* From a picture of any size to the frame that the NPU takes, and from the network's pixels back. */
#ifndef FIT_H
#define FIT_H

#include <math.h>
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

/* In these four, `axis` is 0 for x and 1 for y. */

static inline int along(extent size, int axis) { return axis ? size.height : size.width; }

static inline double moved(double place, const mapping *back, int axis)
{
    return place * back->scale[axis] + back->offset[axis];
}

static inline float clipped(double place, extent size, int axis)
{
    return place > 0 ? (float)fmin(place, along(size, axis)) : 0;
}

/* Where the centre of one of the picture's pixels lies, on a map of so many cells that spans the network's input. */
static inline double in_cells(int pixel, const mapping *back, int cells, int axis)
{
    return (pixel + 0.5 - back->offset[axis]) / back->scale[axis] * cells / along(MODEL.network, axis);
}

#endif
