/* Reads a whole file. */
#ifndef FILES_H
#define FILES_H

#include <stddef.h>

/* Returns the contents and a final 0, to be freed. On failure it says why on standard error and returns NULL. */
char *read_file(const char *path, size_t *length);

#endif
