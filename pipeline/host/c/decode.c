#include "decode.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "candidates.h"
#include "places.h"

typedef struct {
    float score;
    int row;
} ranking;

static int best_first(const void *left, const void *right)
{
    const ranking *a = left, *b = right;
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

/* The covariance of a rotated box taken as a Gaussian: xx, yy and xy. */
static void covariance(const float *row, double *found)
{
    const double across = pow((double)row[2] - row[0], 2) / 12, down = pow((double)row[3] - row[1], 2) / 12;
    const double c = cos(row[COLUMN_REST]), s = sin(row[COLUMN_REST]);
    found[0] = across * c * c + down * s * s;
    found[1] = across * s * s + down * c * c;
    found[2] = (across - down) * c * s;
}

static double determinant(const double *spread) { return fmax(spread[0] * spread[1] - spread[2] * spread[2], 1e-12); }

/* ProbIoU: one less the Hellinger distance of the two Gaussians. */
static double rotated_overlap(const float *one, const double *a, const float *other, const double *b)
{
    const double x = ((double)one[0] + one[2] - other[0] - other[2]) / 2;
    const double y = ((double)one[1] + one[3] - other[1] - other[3]) / 2;
    const double mean[3] = {(a[0] + b[0]) / 2, (a[1] + b[1]) / 2, (a[2] + b[2]) / 2};
    const double apart = (mean[1] * x * x + mean[0] * y * y - 2 * mean[2] * x * y) / determinant(mean) / 8;
    const double unlike = log(determinant(mean) / sqrt(determinant(a) * determinant(b))) / 2;
    return 1 - sqrt(1 - exp(-fmax(apart + unlike, 0)));
}

/* Fast NMS, as rotated boxes are trained for: a box that is itself beaten still beats others. */
static int suppress_rotated(const candidates *given, const ranking *order, int count, double iou, int most, int *kept)
{
    double *spreads = malloc(sizeof(double) * 3 * (count + 1));
    int found = spreads ? 0 : -1;
    for (int i = 0; spreads && i < count && found <= most; i++) {
        const float *next = given->rows + order[i].row * given->columns;
        covariance(next, spreads + 3 * i);
        int beaten = 0;
        for (int k = 0; k < i && !beaten; k++) {
            const float *better = given->rows + order[k].row * given->columns;
            beaten = better[COLUMN_CLASS] == next[COLUMN_CLASS] &&
                     rotated_overlap(better, spreads + 3 * k, next, spreads + 3 * i) >= iou;
        }
        if (!beaten)
            kept[found++] = order[i].row;
    }
    free(spreads);
    return found;
}

static int suppress_upright(const candidates *given, const ranking *order, int count, double iou, int most, int *kept)
{
    int found = 0;
    for (int i = 0; i < count && found <= most; i++) {
        const float *next = given->rows + order[i].row * given->columns;
        int beaten = 0;
        for (int k = 0; k < found && !beaten && !MODEL.skips_nms; k++) {
            const float *better = given->rows + kept[k] * given->columns;
            beaten = better[COLUMN_CLASS] == next[COLUMN_CLASS] && overlap(better, next) > iou;
        }
        if (!beaten)
            kept[found++] = order[i].row;
    }
    return found;
}

int suppress_candidates(const candidates *given, double iou, result_cap *cap, int *kept)
{
    ranking *order = malloc(sizeof(ranking) * (given->count + 1));
    if (!order)
        return -1;
    const int has_angles = MODEL.has_angles;
    int count = 0;
    for (int i = 0; i < given->count; i++) {
        const float *row = given->rows + i * given->columns;
        if (has_area(row) && (!has_angles || isfinite(row[COLUMN_REST])))
            order[count++] = (ranking){row[COLUMN_SCORE], i};
    }
    qsort(order, count, sizeof(ranking), best_first);
    /* Both stop at one result past the cap, which shows that the cap left something out. */
    const int found = (has_angles && !MODEL.skips_nms ? suppress_rotated : suppress_upright)(
        given, order, count < most_candidates(cap) ? count : most_candidates(cap), iou, cap->most_results, kept);
    const int staying = found < 0 ? -1 : apply_cap(cap, found, count);
    if (count)
        check_exported_rows(cap, count, order[count - 1].score);
    free(order);
    return staying;
}

int decode_classes(const float *const *results, int most, detection *found)
{
    const float *scores;
    run_task(results, &scores);
    int kept = 0;
    for (int label = 0; label < MODEL.cells.width; label++) {
        if (scores[label] == -1) /* This marks a class that outputs.classes leaves out. */
            continue;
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
    const int cells = along(MODEL.cells, axis);
    const double cell = floor(in_cells(pixel, back, cells, axis));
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

void decode_values(const float *const *results, extent picture_size, float *values)
{
    const float *map;
    run_task(results, &map);
    const mapping back = mapping_back(picture_size);
    int columns[picture_size.width];
    for (int x = 0; x < picture_size.width; x++)
        columns[x] = cell_of(x, &back, 0);
    for (int channel = 0; channel < MODEL.channels; channel++, map += MODEL.cells.height * MODEL.cells.width) {
        for (int y = 0; y < picture_size.height; y++) {
            const int row = cell_of(y, &back, 1);
            for (int x = 0; x < picture_size.width; x++)
                *values++ = row >= 0 && columns[x] >= 0 ? or_zero(map[row * MODEL.cells.width + columns[x]]) : NAN;
        }
    }
}

/* A class counts at the first of the steps that repeat it. The blank's name is empty. */
int decode_text(const float *const *results, int *characters, float *score)
{
    const float *parts[2];
    run_task(results, parts);
    int count = 0, inked = 0; /* the second stops at the last that is no space */
    double sum = 0;
    *score = 0;
    for (int step = 0; step < MODEL.cells.width; step++) {
        const int label = (int)parts[0][step], is_space = strcmp(MODEL.printed_names[label], " ") == 0;
        if (!*MODEL.printed_names[label] || (step && parts[0][step - 1] == label) || (is_space && !count))
            continue;
        characters[count++] = label;
        sum += or_zero(parts[1][step]);
        if (!is_space) {
            inked = count;
            *score = (float)(sum / count);
        }
    }
    return inked;
}

void decode_vector(const float *const *results, float *vector)
{
    const float *values;
    run_task(results, &values);
    for (int i = 0; i < MODEL.cells.width; i++)
        vector[i] = or_zero(values[i]);
}
