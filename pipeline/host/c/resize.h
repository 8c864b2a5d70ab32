/* OpenCV's `resize` for 8-bit pictures, with its rounding, so that the board sees what calibration saw. */
#ifndef RESIZE_H
#define RESIZE_H

#include <stdint.h>

#include "model.h"

/* Strides are bytes from one row to the next. Gives 0, or -1 where memory ran out. */
int resize_pixels(const uint8_t *from, extent old, size_t from_stride, uint8_t *to, extent size,
                  size_t to_stride, int channels, resize_mode mode);

#endif
