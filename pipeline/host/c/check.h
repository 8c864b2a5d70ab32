/* `--check`: whether the NPU's outputs for input0.bin are those of prep's simulation. */
#ifndef CHECK_H
#define CHECK_H

/* Compares each output with the expected<i>.npy beside `input0`, and prints a line for each.
 * Gives how many differ; or says on standard error why it cannot tell, and gives -1. */
int count_differing(const char *input0, const float *const *outputs);

#endif
