#include "objects.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "places.h"

/* Adds those of a span's rows whose score passes. `inputs[0]` is `numbers`, and the rest are ROWS.once's. */
static void add_rows(const row_span *span, float *numbers, const float *const *inputs, float least, candidates *found)
{
    for (int row = span->start; row < span->stop;) {
        int count = 0;
        for (; row < span->stop && count < ROWS.batch; row++)
            if (inputs[1][row] >= least)
                numbers[count++] = (float)(row - span->start);
        const float *table = NULL;
        if (count) /* the rest of the batch repeats earlier numbers, and is not read */
            span->run(inputs, &table);
        for (int i = 0; i < count; i++, table += found->columns)
            if (table[COLUMN_SCORE] >= least)
                memcpy(found->rows + found->count++ * found->columns, table, sizeof(float) * found->columns);
    }
}

int find_candidates(const float *const *outputs, float least_score, candidates *found)
{
    float numbers[ROWS.batch];
    const float *inputs[1 + ROWS.once_count];
    inputs[0] = memset(numbers, 0, sizeof numbers);
    ROWS.once(outputs, inputs + 1);
    size_t most = 1;
    for (int row = 0; row < MODEL.cells.height; row++)
        most += inputs[1][row] >= least_score;

    const int columns = COLUMN_REST + MODEL.has_angles + 3 * MODEL.keypoint_count + MODEL.mask_count;
    free(found->rows);
    *found = (candidates){malloc(sizeof(float) * columns * most), 0, columns, MODEL.mask_count ? inputs[2] : NULL};
    for (const row_span *span = ROWS.spans; found->rows && span->run; span++)
        add_rows(span, numbers, inputs, least_score, found);
    return found->rows ? 0 : -1;
}

void place_corners(object *one, const double *centre, const double *half_sides, double angle, const mapping *back,
                   extent picture_size)
{
    static const int signs[4][2] = {{-1, -1}, {1, -1}, {1, 1}, {-1, 1}};
    const double c = cos(angle), s = sin(angle);
    for (int k = 0; k < 4; k++) {
        const double x = signs[k][0] * half_sides[0], y = signs[k][1] * half_sides[1];
        const double turned[2] = {x * c - y * s, x * s + y * c};
        for (int axis = 0; axis < 2; axis++) {
            const double place = moved(centre[axis] + turned[axis], back, axis);
            const float inside = clipped(place, picture_size, axis);
            one->corners[2 * k + axis] = (float)place;
            one->box[axis] = k ? fminf(one->box[axis], inside) : inside;
            one->box[axis + 2] = k ? fmaxf(one->box[axis + 2], inside) : inside;
        }
    }
}

static void place_object(object *one, const mapping *back, extent size)
{
    const float *row = one->row;
    for (int side = 0; side < 4; side++)
        one->box[side] = clipped(moved(row[side], back, side % 2), size, side % 2);
    if (MODEL.has_angles) {
        const double half[2] = {((double)row[2] - row[0]) / 2, ((double)row[3] - row[1]) / 2};
        const double centre[2] = {row[0] + half[0], row[1] + half[1]};
        place_corners(one, centre, half, row[COLUMN_REST], back, size);
    }
    for (int i = 0; i < 3 * MODEL.keypoint_count; i++) {
        const float value = or_zero(row[COLUMN_REST + MODEL.has_angles + i]);
        one->keypoints[i] = i % 3 == 2 ? value : clipped(moved(value, back, i % 3), size, i % 3);
    }
}

object *decode_objects(const candidates *given, double iou, extent picture_size, int *count)
{
    result_cap cap = usual_cap();
    return decode_objects_within(&cap, given, iou, picture_size, count);
}

object *decode_objects_within(result_cap *cap, const candidates *given, double iou, extent picture_size, int *count)
{
    int *kept = malloc(sizeof(int) * (given->count + 1));
    *count = kept ? suppress_candidates(given, iou, cap, kept) : -1;
    const int floats = 3 * MODEL.keypoint_count;
    object *found = *count < 0 ? NULL : malloc((sizeof(object) + sizeof(float) * floats) * (*count + 1));
    const mapping back = mapping_back(picture_size);
    for (int k = 0; found && k < *count; k++) {
        const float *row = given->rows + kept[k] * given->columns;
        found[k] = (object){.label = class_of(row), .score = row[COLUMN_SCORE], .row = row};
        found[k].keypoints = (float *)(found + *count) + k * floats;
        place_object(found + k, &back, picture_size);
    }
    free(kept);
    return found;
}
