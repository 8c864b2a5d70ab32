/* Memory for the program itself, which ends where there is none. The decoders give an error instead. */
#ifndef ALLOCATE_H
#define ALLOCATE_H

#include <stdio.h>
#include <stdlib.h>

static inline void out_of_memory(void)
{
    fprintf(stderr, "out of memory\n");
    exit(1);
}

/* Zeros, to be freed. */
static inline void *allocate(size_t count, size_t bytes)
{
    void *memory = calloc(count ? count : 1, bytes);
    if (!memory)
        out_of_memory();
    return memory;
}

#endif
