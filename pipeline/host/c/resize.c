#include "resize.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define ONE 2048 /* linear and cubic weights are rounded to 11 bits */

/* Each new position along one axis is a weighted sum of `count` old ones. */
typedef struct {
    int count;
    int *sources;
    float *weights;
} filter;

static int clamped(int value, int low, int high) { return value < low ? low : value > high ? high : value; }

static void cubic_weights(float x, float *weights)
{
    const float a = -0.75f;
    weights[0] = ((a * (x + 1) - 5 * a) * (x + 1) + 8 * a) * (x + 1) - 4 * a;
    weights[1] = ((a + 2) * x - (a + 3)) * x * x + 1;
    weights[2] = ((a + 2) * (1 - x) - (a + 3)) * (1 - x) * (1 - x) + 1;
    weights[3] = 1 - weights[0] - weights[1] - weights[2];
}

/* Sets the weights of one new position, and gives the first old position that they apply to. */
static int weigh(int at, int old, int length, resize_mode mode, int averages, int count, float *weights)
{
    const double scale = 1 / ((double)length / old);
    int first = (int)floor(at * scale);
    if (mode == RESIZE_NEAREST) {
        weights[0] = 1;
    } else if (averages) {
        for (int k = 0; k < count; k++) {
            const double covered = fmin(first + k + 1, (at + 1) * scale) - fmax(first + k, at * scale);
            weights[k] = covered > 1e-3 ? (float)(covered / scale) : 0;
        }
    } else {
        float x;
        if (mode == RESIZE_AREA) {
            x = (float)(at + 1 - (first + 1) * ((double)length / old));
            x = x <= 0 ? 0 : x - floorf(x);
        } else {
            x = (float)((at + 0.5) * scale - 0.5);
            first = (int)floorf(x);
            x -= (float)first;
        }
        if (mode == RESIZE_CUBIC) {
            cubic_weights(x, weights);
            first -= 1;
        } else {
            weights[0] = 1 - x;
            weights[1] = x;
        }
        for (int k = 0; k < count; k++)
            weights[k] = rintf(weights[k] * ONE) / ONE;
    }
    return first;
}

static filter make_filter(int old, int length, resize_mode mode, int averages)
{
    filter made;
    made.count = averages                 ? (old + length - 1) / length + 1
                 : mode == RESIZE_CUBIC   ? 4
                 : mode == RESIZE_NEAREST ? 1
                                          : 2;
    made.sources = malloc(sizeof(int) * length * made.count);
    made.weights = malloc(sizeof(float) * length * made.count);
    for (int at = 0; made.sources && made.weights && at < length; at++) {
        const int first = weigh(at, old, length, mode, averages, made.count, made.weights + at * made.count);
        for (int k = 0; k < made.count; k++)
            made.sources[at * made.count + k] = clamped(first + k, 0, old - 1);
    }
    return made;
}

static inline void filter_row(const uint8_t *from, const filter *across, int count, int width, int channels,
                              float *to)
{
    for (int x = 0; x < width; x++) {
        const int *sources = across->sources + x * count;
        const float *weights = across->weights + x * count;
        for (int channel = 0; channel < channels; channel++) {
            float sum = 0;
            for (int k = 0; k < count; k++)
                sum += from[sources[k] * channels + channel] * weights[k];
            *to++ = sum;
        }
    }
}

int resize_pixels(const uint8_t *from, extent old, size_t from_stride, uint8_t *to, extent size,
                  size_t to_stride, int channels, resize_mode mode)
{
    const int values = size.width * channels;
    if (old.height == size.height && old.width == size.width) {
        for (int y = 0; y < size.height; y++)
            memcpy(to + y * to_stride, from + y * from_stride, values);
        return 0;
    }
    /* Halving both sides is linear whichever was asked for, and enlarging by area is a kind of linear. */
    if (mode == RESIZE_AREA && old.height == 2 * size.height && old.width == 2 * size.width)
        mode = RESIZE_LINEAR;
    const int averages = mode == RESIZE_AREA && old.height >= size.height && old.width >= size.width;
    const int truncates = !averages && (mode == RESIZE_LINEAR || mode == RESIZE_AREA);
    filter across = make_filter(old.width, size.width, mode, averages);
    filter down = make_filter(old.height, size.height, mode, averages);
    float *row = malloc(sizeof(float) * values), *sums = malloc(sizeof(float) * values);
    const int ready = across.sources && across.weights && down.sources && down.weights && row && sums;

    for (int y = 0, filtered = -1; ready && y < size.height; y++) {
        memset(sums, 0, sizeof(float) * values);
        for (int k = y * down.count; k < (y + 1) * down.count; k++) {
            const float weight = down.weights[k];
            if (weight == 0)
                continue;
            if (filtered != down.sources[k]) {
                filtered = down.sources[k];
                const uint8_t *source = from + filtered * from_stride;
                if (across.count == 2 && channels == 3) /* the usual case, whose loops can then be unrolled */
                    filter_row(source, &across, 2, size.width, 3, row);
                else
                    filter_row(source, &across, across.count, size.width, channels, row);
            }
            if (truncates) /* OpenCV keeps 7 bits of each row's fraction, and 2 of each product's */
                for (int i = 0; i < values; i++)
                    sums[i] += (float)(((int)(row[i] * 128) * (int)(weight * ONE)) >> 16);
            else
                for (int i = 0; i < values; i++)
                    sums[i] += row[i] * weight;
        }
        for (int i = 0; i < values; i++)
            to[y * to_stride + i] =
                (uint8_t)clamped(truncates ? ((int)sums[i] + 2) >> 2 : (int)rintf(sums[i]), 0, 255);
    }
    free(across.sources);
    free(across.weights);
    free(down.sources);
    free(down.weights);
    free(row);
    free(sums);
    return ready ? 0 : -1;
}
