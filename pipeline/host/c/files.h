/* Files in and out. A function that fails says why on standard error. */
#ifndef FILES_H
#define FILES_H

#include "fit.h"

/* The contents and a final 0, to be freed; NULL on failure. */
char *read_file(const char *path, size_t *length);

/* Fills in `loaded` and gives the memory that it points into, to be freed; NULL on failure.
 * Reads binary PPM and PGM; built with stb_image, also JPEG, PNG and BMP. */
void *read_picture(const char *path, picture *loaded);

/* A PGM with a byte a pixel, in which 255 stands for none and for classes past 254. Gives 0 or -1. */
int write_labels(const char *path, const int *labels, extent size);

#endif
