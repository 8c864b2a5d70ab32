#include "decode.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "fit.h"

typedef struct {
    float score;
    int row;
} candidate;

static int best_first(const void *left, const void *right)
{
    const candidate *a = left, *b = right;
    return a->score > b->score ? -1 : a->score < b->score ? 1 : a->row - b->row;
}

static double area(double width, double height) { return fmax(width, 0) * fmax(height, 0); }

static double overlap(const float *a, const float *b)
{
    const double shared = area(fmin(a[2], b[2]) - fmax(a[0], b[0]), fmin(a[3], b[3]) - fmax(a[1], b[1]));
    return shared / fmax(area(a[2] - a[0], a[3] - a[1]) + area(b[2] - b[0], b[3] - b[1]) - shared, 1e-12);
}

static int has_area(const float *box)
{
    return box[2] > box[0] && box[3] > box[1] && isfinite(box[2] - box[0] + box[3] - box[1]);
}

int decode_boxes(const float *const *results, float least_score, extent picture_size, detection *found)
{
    const float *parts[3];
    run_task(results, parts);
    const float *boxes = parts[0], *scores = parts[1], *labels = parts[2];
    candidate *candidates = malloc(sizeof(candidate) * MODEL.cells.height);
    if (!candidates)
        return -1;
    int count = 0, kept = 0;
    for (int row = 0; row < MODEL.cells.height; row++)
        if (scores[row] >= least_score && has_area(boxes + 4 * row))
            candidates[count++] = (candidate){scores[row], row};
    qsort(candidates, count, sizeof(candidate), best_first);

    for (int i = 0; i < count && i < MODEL.most_candidates && kept < MODEL.most_detections; i++) {
        detection next = {(int)labels[candidates[i].row], candidates[i].score, {0}};
        memcpy(next.box, boxes + 4 * candidates[i].row, sizeof next.box);
        int beaten = 0;
        for (int k = 0; k < kept && !beaten; k++)
            beaten = found[k].label == next.label && overlap(found[k].box, next.box) > MODEL.nms_overlap;
        if (!beaten)
            found[kept++] = next;
    }
    free(candidates);

    const mapping back = mapping_back(picture_size);
    for (int k = 0; k < kept; k++)
        for (int side = 0; side < 4; side++)
            found[k].box[side] = (float)(found[k].box[side] * back.scale[side % 2] + back.offset[side % 2]);
    return kept;
}

int decode_classes(const float *const *results, int most, detection *found)
{
    const float *scores;
    run_task(results, &scores);
    int kept = 0;
    for (int label = 0; label < MODEL.cells.width; label++) {
        int at = kept < most ? kept++ : most;
        for (; at > 0 && scores[label] > found[at - 1].score; at--)
            if (at < most)
                found[at] = found[at - 1];
        if (at < most)
            found[at] = (detection){label, scores[label], {0}};
    }
    return kept;
}

/* The cell under the centre of one of the picture's pixels, along x (0) or y (1); -1 outside the map. */
static int cell_of(int pixel, const mapping *back, int axis)
{
    const int cells = axis ? MODEL.cells.height : MODEL.cells.width;
    const int length = axis ? MODEL.network.height : MODEL.network.width;
    const double cell = floor((pixel + 0.5 - back->offset[axis]) / back->scale[axis] * cells / length);
    return cell >= 0 && cell < cells ? (int)cell : -1;
}

void decode_labels(const float *const *results, extent picture_size, int *labels)
{
    const float *map;
    run_task(results, &map);

    /* The last row holds each column's cell until its own turn. */
    const mapping back = mapping_back(picture_size);
    int *columns = labels + (size_t)(picture_size.height - 1) * picture_size.width;
    for (int x = 0; x < picture_size.width; x++)
        columns[x] = cell_of(x, &back, 0);
    for (int y = 0; y < picture_size.height; y++) {
        const int row = cell_of(y, &back, 1);
        for (int x = 0; x < picture_size.width; x++) {
            const float label = row >= 0 && columns[x] >= 0 ? map[row * MODEL.cells.width + columns[x]] : -1;
            *labels++ = label < 1e9f ? (int)label : -1;
        }
    }
}
