#include "files.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef WITH_STB
#include <stb/stb_image.h>
#endif

char *read_file(const char *path, size_t *length)
{
    FILE *file = fopen(path, "rb");
    const int readable = file && (fgetc(file), !ferror(file)) && fseek(file, 0, SEEK_END) == 0;
    const long size = readable ? ftell(file) : -1;
    char *contents = size >= 0 && fseek(file, 0, SEEK_SET) == 0 ? calloc((size_t)size + 1, 1) : NULL;
    if (contents)
        *length = fread(contents, 1, (size_t)size, file);
    else
        perror(path);
    if (file)
        fclose(file);
    return contents;
}

/* The next number of a PPM header, or 0. */
static int header_number(char **at)
{
    for (int comment = 0; **at && (comment || **at == '#' || isspace((unsigned char)**at)); ++*at)
        comment = (comment || **at == '#') && **at != '\n';
    const long number = strtol(*at, at, 10);
    return number > 0 && number < 65536 ? (int)number : 0;
}

static int parse_ppm(char *contents, size_t length, picture *loaded)
{
    if (contents[0] != 'P' || (contents[1] != '5' && contents[1] != '6'))
        return 0;
    char *at = contents + 2;
    const int width = header_number(&at), height = header_number(&at), largest = header_number(&at);
    const color_order color = contents[1] == '5' ? COLOR_GRAY : COLOR_RGB;
    const size_t stride = (size_t)width * (color == COLOR_GRAY ? 1 : 3), start = (size_t)(at - contents) + 1;
    *loaded = (picture){(const uint8_t *)at + 1, {height, width}, stride, color};
    return width && height && largest == 255 && start <= length &&
           (length - start) / stride >= (size_t)height;
}

void *read_picture(const char *path, picture *loaded)
{
    size_t length;
    char *contents = read_file(path, &length);
    if (!contents || parse_ppm(contents, length, loaded))
        return contents;
#ifdef WITH_STB
    /* stb_image would take a cut-off PPM for a whole one. */
    int width, height;
    uint8_t *pixels = contents[0] == 'P' ? NULL : stbi_load(path, &width, &height, NULL, 3);
    free(contents);
    if (pixels)
        *loaded = (picture){pixels, {height, width}, (size_t)width * 3, COLOR_RGB};
    else
        fprintf(stderr, "%s is cut off, damaged, or not a JPEG, PNG, BMP or 8-bit PPM\n", path);
    return pixels;
#else
    free(contents);
    fprintf(stderr,
            "%s is not a whole 8-bit binary PPM; for JPEG and PNG, install libstb-dev and run `make -B`\n",
            path);
    return NULL;
#endif
}

int write_labels(const char *path, const int *labels, extent size)
{
    FILE *file = fopen(path, "wb");
    int written = file && fprintf(file, "P5\n%d %d\n255\n", size.width, size.height) > 0;
    for (size_t i = 0; written && i < (size_t)size.height * size.width; i++)
        written = fputc(labels[i] < 0 || labels[i] > 255 ? 255 : labels[i], file) != EOF;
    if (file && fclose(file) == 0 && written)
        return 0;
    perror(path);
    return -1;
}
