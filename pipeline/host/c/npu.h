/* All that the rest needs from the NPU's runtime. A function that fails says why on standard error. */
#ifndef NPU_H
#define NPU_H

#include "model.h"

typedef struct npu npu;

/* Loads a .nb and compares its sizes_of_dim with MODEL's. Gives NULL on failure. */
npu *npu_open(const char *path);

/* How the .nb wants its input stored. */
encoding npu_input(const npu *self);

/* Runs on the input tensor's exact bytes, and dequantizes each output into `outputs`, in the model's order.
 * Gives 0 or -1. */
int npu_run(npu *self, void *input, float *const *outputs);

void npu_close(npu *self);

#endif
