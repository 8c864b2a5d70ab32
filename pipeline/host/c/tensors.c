#include "tensors.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "fit.h"

size_t value_bytes(value_type type)
{
    return type == TYPE_FLOAT32 ? 4 : type == TYPE_UINT8 || type == TYPE_INT8 ? 1 : 2;
}

static unsigned reversed_size(const tensor_shape *tensor, unsigned position)
{
    return position < (unsigned)tensor->rank ? (unsigned)tensor->shape[tensor->rank - 1 - position] : 1;
}

int check_sizes(const tensor_shape *wanted, const unsigned *sizes_of_dim, unsigned dim_count, unsigned room)
{
    int same = 1;
    for (unsigned i = 0; i < room; i++)
        same &= (i < dim_count ? sizes_of_dim[i] : 1) == reversed_size(wanted, i);
    if (same)
        return 0;
    fprintf(stderr, "\"%s\" should have sizes_of_dim:", wanted->name);
    for (int i = 0; i < wanted->rank; i++)
        fprintf(stderr, "%s%u", i ? "," : "", reversed_size(wanted, i));
    fprintf(stderr, " and the .nb has ");
    for (unsigned i = 0; i < dim_count && i < room; i++)
        fprintf(stderr, "%s%u", i ? "," : "", sizes_of_dim[i]);
    fprintf(stderr, "; run `prep board dims` on it\n");
    return -1;
}

static uint16_t to_half(float value)
{
    const uint16_t sign = signbit(value) ? 0x8000 : 0;
    const float size = fminf(fabsf(value), 65504);
    const int exponent = size < 0x1p-14f ? -14 : ilogbf(size);
    return (uint16_t)(sign | (((exponent + 14) << 10) + (int)rintf(ldexpf(size, 10 - exponent))));
}

static float from_half(uint16_t half)
{
    const uint32_t bits = (uint32_t)(half & 0x7fff) << 13;
    float size;
    memcpy(&size, &bits, sizeof size);
    size = (half & 0x7c00) != 0x7c00 ? size * 0x1p112f : half & 0x3ff ? NAN : INFINITY;
    return half & 0x8000 ? -size : size;
}

static int level(float value, encoding stored, float low, float high)
{
    return (int)fminf(fmaxf(rintf(value / stored.scale) + (float)stored.zero_point, low), high);
}

void quantize(const float *values, size_t count, encoding stored, void *to)
{
    for (size_t i = 0; i < count; i++) {
        switch (stored.type) {
        case TYPE_UINT8: ((uint8_t *)to)[i] = (uint8_t)level(values[i], stored, 0, 255); break;
        case TYPE_INT8: ((int8_t *)to)[i] = (int8_t)level(values[i], stored, -128, 127); break;
        case TYPE_INT16: ((int16_t *)to)[i] = (int16_t)level(values[i], stored, -32768, 32767); break;
        case TYPE_FLOAT16: ((uint16_t *)to)[i] = to_half(values[i]); break;
        case TYPE_FLOAT32: ((float *)to)[i] = values[i]; break;
        }
    }
}

void dequantize(const void *from, size_t count, encoding stored, float *values)
{
    switch (stored.type) {
    case TYPE_UINT8:
        for (size_t i = 0; i < count; i++)
            values[i] = (float)(((const uint8_t *)from)[i] - stored.zero_point) * stored.scale;
        break;
    case TYPE_INT8:
        for (size_t i = 0; i < count; i++)
            values[i] = (float)(((const int8_t *)from)[i] - stored.zero_point) * stored.scale;
        break;
    case TYPE_INT16:
        for (size_t i = 0; i < count; i++)
            values[i] = (float)(((const int16_t *)from)[i] - stored.zero_point) * stored.scale;
        break;
    case TYPE_FLOAT16:
        for (size_t i = 0; i < count; i++)
            values[i] = from_half(((const uint16_t *)from)[i]);
        break;
    case TYPE_FLOAT32: memcpy(values, from, count * sizeof(float)); break;
    }
}

/* A pixel has 256 values, so each channel's arithmetic is a table. */
static void fill_channel(const uint8_t *frame, int channel, encoding stored, void *input)
{
    const size_t pixels = (size_t)MODEL.frame.height * MODEL.frame.width, channels = frame_channels();
    const size_t step = MODEL.interleaved ? channels : 1,
                 start = MODEL.interleaved ? (size_t)channel : channel * pixels;
    float values[256];
    union {
        uint8_t one[256];
        uint16_t two[256];
        float four[256];
    } table;
    for (int pixel = 0; pixel < 256; pixel++)
        values[pixel] = (float)((pixel / MODEL.divide_by - MODEL.mean[channel]) / MODEL.std[channel]);
    quantize(values, 256, stored, &table);
    frame += channel;
    if (value_bytes(stored.type) == 1)
        for (size_t i = 0; i < pixels; i++)
            ((uint8_t *)input)[start + i * step] = table.one[frame[i * channels]];
    else if (value_bytes(stored.type) == 2)
        for (size_t i = 0; i < pixels; i++)
            ((uint16_t *)input)[start + i * step] = table.two[frame[i * channels]];
    else
        for (size_t i = 0; i < pixels; i++)
            ((float *)input)[start + i * step] = table.four[frame[i * channels]];
}

static int is_plain_copy(encoding stored)
{
    int plain =
        stored.type == TYPE_UINT8 && stored.scale == 1 && stored.zero_point == 0 && MODEL.divide_by == 1;
    for (int channel = 0; channel < frame_channels(); channel++)
        plain &= MODEL.mean[channel] == 0 && MODEL.std[channel] == 1;
    return plain && (MODEL.interleaved || frame_channels() == 1);
}

void fill_input(const uint8_t *frame, encoding stored, void *input)
{
    const size_t bytes = MODEL.input.count / MODEL.input.shape[0] * value_bytes(stored.type);
    if (is_plain_copy(stored))
        memcpy(input, frame, bytes);
    else
        for (int channel = 0; channel < frame_channels(); channel++)
            fill_channel(frame, channel, stored, input);
    for (int copy = 1; copy < MODEL.input.shape[0]; copy++)
        memcpy((uint8_t *)input + copy * bytes, input, bytes);
}
