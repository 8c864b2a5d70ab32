/* What the stand-ins share. They compute nothing: they list the tensors in a .nb's header, write the input that
 * reaches the NPU to "<.nb>.input", and answer with the bytes of "<.nb>.output<i>". */
#ifndef NB_TABLES_H
#define NB_TABLES_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    uint32_t rank, sizes[6], type, spare, quantizer;
    int32_t fl;
    float scale;
    int32_t zero_point;
    char name[64];
} record;

enum { INPUTS, OUTPUTS };
static const int OPENVX_TYPES[] = {10, 15, 3, 2, 5, 4}; /* for float32, float16, uint8, int8, uint16, int16 */

static inline uint32_t word(const char *at)
{
    uint32_t value;
    memcpy(&value, at, 4);
    return value;
}

static inline unsigned count_of(const char *nb, int side) { return word(nb + 84 + 4 * side); }

static inline record record_of(const char *nb, int side, unsigned index)
{
    record found;
    memcpy(&found, nb + word(nb + 376 + 8 * side) + sizeof found * index, sizeof found);
    return found;
}

static inline size_t values_of(record tensor)
{
    size_t count = 1;
    for (unsigned axis = 0; axis < tensor.rank; axis++)
        count *= tensor.sizes[axis];
    return count;
}

static inline size_t bytes_of(record tensor)
{
    return values_of(tensor) * (tensor.type == 0 ? 4 : tensor.type == 2 || tensor.type == 3 ? 1 : 2);
}

/* To be freed; NULL where there is no such file. */
static inline char *contents_of(const char *path, size_t *length)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return NULL;
    fseek(file, 0, SEEK_END);
    char *contents = calloc(*length = (size_t)ftell(file) + 1, 1);
    rewind(file);
    *length = fread(contents, 1, *length, file);
    fclose(file);
    return contents;
}

/* The .nb; NULL if it is missing, or for another chip than the VIM3's, as then no driver loads it. */
static inline char *load_nb(const char *path)
{
    size_t length;
    char *nb = contents_of(path, &length);
    if (nb && word(nb + 8) == 0x88)
        return nb;
    free(nb);
    return NULL;
}

static inline void write_input(const char *nb_path, const void *bytes, size_t length)
{
    char path[4200];
    sprintf(path, "%s.input", nb_path);
    FILE *file = fopen(path, "wb");
    fwrite(bytes, 1, length, file);
    fclose(file);
}

static inline char *answer(const char *nb_path, unsigned index, size_t *length)
{
    char path[4200];
    sprintf(path, "%s.output%u", nb_path, index);
    return contents_of(path, length);
}

#endif
