#include "answer.h"

#include <stdlib.h>

#include "allocate.h"
#include "regions.h"

/* The first frame's memory serves the later ones. */
static void *reused(void *memory, size_t count, size_t bytes) { return memory ? memory : allocate(count, bytes); }

void answer_tail(const float *const *outputs, const options *given, answer *found)
{
    if (MODEL.decode == DECODE_BOXES) {
        if (find_candidates(outputs, (float)given->score, &found->passed) != 0)
            out_of_memory();
        return;
    }
    found->results = reused(found->results, MODEL.result_count, sizeof(float *));
    run_tail(outputs, found->results);
}

static void answer_objects(const options *given, answer *found)
{
    free(found->objects);
    found->objects = MODEL.decode == DECODE_REGIONS
                         ? decode_regions_within(&found->cap, found->results, (float)given->score, found->size, &found->count)
                         : decode_objects_within(&found->cap, &found->passed, given->iou, found->size, &found->count);
    if (!found->objects)
        out_of_memory();
    free(found->mask_areas);
    found->mask_areas = allocate(found->count, sizeof(long));
    for (int k = 0; MODEL.mask_count && k < found->count; k++)
        if ((found->mask_areas[k] = object_mask(&found->passed, found->objects + k, found->size, NULL)) < 0)
            out_of_memory();
}

void answer_decode(const options *given, answer *found)
{
    const size_t pixels = (size_t)found->size.height * found->size.width;
    switch (MODEL.decode) {
    case DECODE_BOXES:
    case DECODE_REGIONS:
        answer_objects(given, found);
        break;
    case DECODE_CLASSES:
        found->count = decode_classes(found->results, LIKELIEST, found->classes);
        break;
    case DECODE_LABELS:
        found->labels = reused(found->labels, pixels, sizeof(int));
        decode_labels(found->results, found->size, found->labels);
        break;
    case DECODE_TEXT:
        found->labels = reused(found->labels, MODEL.cells.width, sizeof(int));
        found->count = decode_text(found->results, found->labels, &found->text_score);
        break;
    case DECODE_VECTOR:
        found->values = reused(found->values, MODEL.cells.width, sizeof(float));
        decode_vector(found->results, found->values);
        break;
    case DECODE_VALUES:
        found->values = reused(found->values, pixels * MODEL.channels, sizeof(float));
        decode_values(found->results, found->size, found->values);
        break;
    case DECODE_NOTHING:
        break;
    }
}

void free_answer(answer *found)
{
    void *memory[] = {found->results, found->passed.rows, found->objects, found->mask_areas, found->labels, found->values};
    for (size_t i = 0; i < sizeof memory / sizeof memory[0]; i++)
        free(memory[i]);
}
