/* The NPU's tensors: their sizes and their numbers. */
#ifndef TENSORS_H
#define TENSORS_H

#include <stdint.h>

#include "model.h"

size_t value_bytes(value_type type);

/* Compares the runtime's `sizes_of_dim` with a shape. `room` is how many entries its header has space for.
 * Gives 0, or says what differs on standard error and gives -1. */
int check_sizes(const tensor_shape *wanted, const unsigned *sizes_of_dim, unsigned dim_count, unsigned room);

/* Writes the input tensor for a frame from fit_picture, repeated over the batch. */
void fill_input(const uint8_t *frame, encoding stored, void *input);

void quantize(const float *values, size_t count, encoding stored, void *to);
void dequantize(const void *from, size_t count, encoding stored, float *values);

#endif
