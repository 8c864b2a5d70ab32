#include "check.h"

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "files.h"
#include "model.h"

/* Reads a .npy file of float32 into `values`. Its header's length is at byte 8. Gives 0 or -1. */
static int read_expected(const char *path, size_t count, float *values)
{
    size_t length;
    char *contents = read_file(path, &length);
    if (!contents)
        return -1;
    const size_t start = length < 10 ? 0 : 10u + (uint8_t)contents[8] + 256u * (uint8_t)contents[9];
    const int whole = start && length == start + count * sizeof(float);
    if (whole)
        memcpy(values, contents + start, count * sizeof(float));
    else
        fprintf(stderr, "%s is cut off, or is another model's; copy the board folder again\n", path);
    free(contents);
    return whole ? 0 : -1;
}

static int differs(int index, const float *values, const float *expected)
{
    const allowance allowed = MODEL.allowances[index];
    const size_t count = MODEL.outputs[index].count;
    double squares = 0, excess_squares = 0, largest = 0;
    for (size_t i = 0; i < count; i++) {
        const double error = fabs((double)values[i] - expected[i]);
        squares += error * error;
        excess_squares += error <= allowed.rounding ? 0 : (error - allowed.rounding) * (error - allowed.rounding);
        largest = error > largest ? error : largest;
    }
    /* A NaN among the values makes the first comparison false. */
    const int matches = sqrt(excess_squares / count) <= allowed.typical && largest - allowed.rounding <= allowed.largest;
    printf("output %d \"%s\" %s: off by %.1f levels RMS and %.1f at most\n", index, MODEL.outputs[index].name,
           matches ? "matches" : "DIFFERS", sqrt(squares / count) / allowed.level, largest / allowed.level);
    return !matches;
}

int count_differing(const char *input0, const float *const *outputs)
{
    const char *slash = strrchr(input0, '/');
    const int folder = slash ? (int)(slash + 1 - input0) : 0;
    int differing = 0;
    for (int i = 0; differing >= 0 && i < MODEL.output_count; i++) {
        char path[4200];
        snprintf(path, sizeof path, "%.*sexpected%d.npy", folder, input0, i);
        float *expected = malloc(MODEL.outputs[i].count * sizeof(float));
        if (!expected)
            perror(path);
        if (expected && read_expected(path, MODEL.outputs[i].count, expected) == 0)
            differing += differs(i, outputs[i], expected);
        else
            differing = -1;
        free(expected);
    }
    return differing;
}
