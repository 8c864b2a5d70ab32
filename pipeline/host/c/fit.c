#include "fit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "resize.h"

typedef struct {
    int top, left;
    extent size;
} window;

/* The window `taken` from the source is resized to the window `placed` in the target. */
typedef struct {
    window taken, placed;
} placement;

static window centred(double height, double width, extent within)
{
    const extent size = {(int)fmax(1, rint(height)), (int)fmax(1, rint(width))};
    return (window){(within.height - size.height) / 2, (within.width - size.width) / 2, size};
}

static placement place(extent source, extent target, double crop)
{
    const double down = (double)target.height / source.height, across = (double)target.width / source.width;
    const double height = source.height * fmin(down, across), width = source.width * fmin(down, across);
    const double kept = crop / fmax(down, across);
    placement found = {{0, 0, source}, {0, 0, target}};
    if (MODEL.fit == FIT_CROP)
        found.taken = centred(target.height * kept, target.width * kept, source);
    else if (MODEL.fit == FIT_LETTERBOX_CENTER)
        found.placed = centred(height, width, target);
    else if (MODEL.fit == FIT_LETTERBOX) /* the small term keeps 383.99999 from losing a row */
        found.placed.size = (extent){(int)fmax(1, height + 1e-6), (int)fmax(1, width + 1e-6)};
    return found;
}

int frame_channels(void) { return MODEL.color == COLOR_GRAY ? 1 : 3; }

/* The picture's rows in the frame's number of channels. Grey is weighed as OpenCV does. */
static uint8_t *with_frame_channels(const picture *source)
{
    const int red = source->color == COLOR_BGR ? 2 : 0;
    uint8_t *pixels = malloc((size_t)source->size.height * source->size.width * frame_channels());
    uint8_t *to = pixels;
    for (int y = 0; pixels && y < source->size.height; y++) {
        const uint8_t *from = source->pixels + y * source->stride;
        for (int x = 0; x < source->size.width; x++, to += frame_channels()) {
            if (source->color == COLOR_GRAY) {
                memset(to, from[x], 3);
            } else {
                const uint8_t *pixel = from + 3 * x;
                *to = (uint8_t)((pixel[red] * 9798 + pixel[1] * 19235 + pixel[2 - red] * 3735 + 16384) >> 15);
            }
        }
    }
    return pixels;
}

int fit_picture(const picture *source, uint8_t *frame)
{
    const int channels = frame_channels();
    const size_t stride = (size_t)MODEL.frame.width * channels, bytes = stride * MODEL.frame.height;
    picture from = *source;
    uint8_t *converted = NULL;
    if ((from.color == COLOR_GRAY) != (MODEL.color == COLOR_GRAY)) {
        if (!(converted = with_frame_channels(source)))
            return -1;
        from = (picture){converted, from.size, (size_t)from.size.width * channels, MODEL.color};
    }
    const placement at = place(from.size, MODEL.frame, MODEL.frame_crop);
    memset(frame, MODEL.pad, bytes);
    const int status =
        resize_pixels(from.pixels + at.taken.top * from.stride + at.taken.left * channels, at.taken.size,
                      from.stride, frame + at.placed.top * stride + at.placed.left * channels, at.placed.size,
                      stride, channels, MODEL.interpolation);
    for (size_t i = 0; from.color != MODEL.color && i < bytes; i += 3) {
        const uint8_t first = frame[i];
        frame[i] = frame[i + 2];
        frame[i + 2] = first;
    }
    free(converted);
    return status;
}

static mapping undoing(placement at, mapping so_far)
{
    const double scale[2] = {(double)at.taken.size.width / at.placed.size.width,
                             (double)at.taken.size.height / at.placed.size.height};
    const int placed[2] = {at.placed.left, at.placed.top}, taken[2] = {at.taken.left, at.taken.top};
    for (int axis = 0; axis < 2; axis++) {
        so_far.scale[axis] *= scale[axis];
        so_far.offset[axis] = (so_far.offset[axis] - placed[axis]) * scale[axis] + taken[axis];
    }
    return so_far;
}

mapping mapping_back(extent picture_size)
{
    const mapping none = {{1, 1}, {0, 0}};
    const mapping to_frame = undoing(place(MODEL.frame, MODEL.network, MODEL.network_crop), none);
    return undoing(place(picture_size, MODEL.frame, MODEL.frame_crop), to_frame);
}
