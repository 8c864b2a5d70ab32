/* The lines that the program prints of its answer. printing.py prints the same. */
#include <math.h>
#include <stdio.h>

#include "allocate.h"
#include "answer.h"
#include "places.h"

static void end_with_name(int label)
{
    if (label >= 0 && label < MODEL.name_count)
        printf(" name \"%s\"", MODEL.printed_names[label]);
    putchar('\n');
}

static void print_places(const char *word, const float *places, int count)
{
    printf("%s", word);
    for (int i = 0; i < count; i++)
        printf(" %.1f", places[i]);
}

static void print_objects(const answer *found)
{
    for (int k = 0; k < found->count; k++) {
        const object *one = found->objects + k;
        printf("class %d score %.4f", one->label, one->score);
        print_places(" box", one->box, 4);
        end_with_name(one->label);
        if (MODEL.has_angles || MODEL.decode == DECODE_REGIONS) {
            print_places("  corners", one->corners, 8);
            putchar('\n');
        }
        for (int i = 0; i < MODEL.keypoint_count; i++) {
            const float *point = one->keypoints + 3 * i;
            printf("  keypoint %d at %.1f %.1f score %.4f\n", i, point[0], point[1], point[2]);
        }
        if (MODEL.mask_count)
            printf("  mask pixels %ld\n", found->mask_areas[k]);
    }
    if (found->count == 0)
        printf("nothing found\n");
}

static void print_classes(const answer *found)
{
    for (const detection *one = found->classes; one < found->classes + found->count; one++) {
        printf("class %d score %.4f", one->label, one->score);
        end_with_name(one->label);
    }
}

static void print_labels(const int *labels, extent size)
{
    const size_t pixels = (size_t)size.height * size.width;
    int last = 0;
    for (size_t i = 0; i < pixels; i++)
        last = labels[i] > last ? labels[i] : last;
    size_t *counts = allocate((size_t)last + 2, sizeof(size_t));
    for (size_t i = 0; i < pixels; i++)
        counts[labels[i] + 1]++;
    for (int label = 0; label <= last; label++) {
        if (counts[label + 1]) {
            printf("class %d pixels %zu", label, counts[label + 1]);
            end_with_name(label);
        }
    }
    free(counts);
}

static void print_text(const answer *found)
{
    printf("text \"");
    for (int i = 0; i < found->count; i++)
        fputs(MODEL.printed_names[found->labels[i]], stdout);
    printf("\" score %.4f\n", found->text_score);
}

static void print_vector(const float *vector)
{
    printf("vector");
    for (int i = 0; i < MODEL.cells.width; i++)
        printf(" %.6g", vector[i]);
    putchar('\n');
}

static void print_values(const float *values, extent size)
{
    double low = INFINITY, high = -INFINITY, sum = 0, seen = 0;
    for (size_t i = 0; i < (size_t)size.height * size.width * MODEL.channels; i++) {
        low = values[i] < low ? values[i] : low;
        high = values[i] > high ? values[i] : high;
        sum += or_zero(values[i]);
        seen += !isnan(values[i]);
    }
    printf("values min %.6g mean %.6g max %.6g\n", low, sum / seen, high);
}

static void print_ranges(const float *const *results)
{
    for (int i = 0; i < MODEL.result_count; i++) {
        float low = INFINITY, high = -INFINITY;
        for (size_t k = 0; k < MODEL.results[i].count; k++) {
            low = fminf(low, results[i][k]);
            high = fmaxf(high, results[i][k]);
        }
        printf("\"%s\" min %.6g max %.6g\n", MODEL.results[i].name, low, high);
    }
}

void print_answer(const answer *found)
{
    switch (MODEL.decode) {
    case DECODE_BOXES:
    case DECODE_REGIONS:
        print_objects(found);
        break;
    case DECODE_CLASSES:
        print_classes(found);
        break;
    case DECODE_LABELS:
        print_labels(found->labels, found->size);
        break;
    case DECODE_TEXT:
        print_text(found);
        break;
    case DECODE_VECTOR:
        print_vector(found->values);
        break;
    case DECODE_VALUES:
        print_values(found->values, found->size);
        break;
    case DECODE_NOTHING:
        print_ranges(found->results);
    }
}
