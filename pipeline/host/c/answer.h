/* What the program makes of one frame's outputs, for whichever task the model has. */
#ifndef ANSWER_H
#define ANSWER_H

#include "decode.h"
#include "objects.h"
#include "options.h"

#define LIKELIEST 5

/* It starts as zeros, but for `size` and `cap`. MODEL.decode says which members are set. */
typedef struct {
    extent size; /* of the picture */
    result_cap cap;
    const float **results;
    int count; /* of the objects, classes or characters */
    candidates passed;
    object *objects;
    long *mask_areas;
    detection classes[LIKELIEST];
    int *labels; /* of the pixels, or the characters */
    float text_score;
    float *values; /* of the pixels, or the vector */
} answer;

/* The two steps that --repeat times. Where memory runs out, they end the program. */
void answer_tail(const float *const *outputs, const options *given, answer *found);
void answer_decode(const options *given, answer *found);

void print_answer(const answer *found);
void free_answer(answer *found);

#endif
