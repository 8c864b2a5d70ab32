/* A user's program that decodes whole tensors. It reads the NPU's only output, and prints the boxes. */
#include <stdio.h>
#include <stdlib.h>

#include "decode.h"

int main(int argc, char **argv)
{
    float *output = malloc(sizeof(float) * MODEL.outputs[0].count);
    detection *found = malloc(sizeof(detection) * MODEL.most_detections);
    const float *results[1], *parts[3];
    if (argc != 3 || fread(output, sizeof(float), MODEL.outputs[0].count, stdin) != MODEL.outputs[0].count)
        return 1;
    run_tail((const float *const *)&output, results);
    run_task(results, parts);
    const int count = decode_boxes(results, 0.3f, (extent){atoi(argv[1]), atoi(argv[2])}, found);
    for (const detection *one = found; one < found + count; one++)
        printf("%d %f %f %f %f %f\n", one->label, one->score, one->box[0], one->box[1], one->box[2], one->box[3]);
    free(output);
    free(found);
    return 0;
}
