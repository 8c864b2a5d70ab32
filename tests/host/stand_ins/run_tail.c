/* Stands in for main.c: reads the NPU's outputs as floats from standard input, and writes the tail's results.
 */
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

int main(void)
{
    float *outputs[32] = {NULL};
    const float *results[256];
    for (int i = 0; i < MODEL.output_count; i++) {
        outputs[i] = malloc(sizeof(float) * MODEL.outputs[i].count);
        if (fread(outputs[i], sizeof(float), MODEL.outputs[i].count, stdin) != MODEL.outputs[i].count)
            return 1;
    }
    run_tail((const float *const *)outputs, results);
    for (int i = 0; i < MODEL.result_count; i++)
        fwrite(results[i], sizeof(float), MODEL.results[i].count, stdout);
    for (int i = 0; i < MODEL.output_count; i++)
        free(outputs[i]);
    return 0;
}
