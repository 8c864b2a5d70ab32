#include "files.h"

#include <stdio.h>
#include <stdlib.h>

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
