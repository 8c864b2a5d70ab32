/* An object's mask: the pixels of its box at which the weighted sum of the prototypes is over 0, bilinearly. */
#include <math.h>
#include <stdlib.h>

#include "objects.h"
#include "places.h"

/* Where the centre of a pixel lies among the prototypes' cells, along one axis. */
typedef struct {
    int before, after;
    float share; /* of the cell after */
} between;

static between cells_around(int pixel, const mapping *back, int axis)
{
    const int cells = along(MODEL.mask_cells, axis);
    const double place = fmin(fmax(in_cells(pixel, back, cells, axis) - 0.5, 0), cells - 1);
    const int before = (int)place;
    return (between){before, before + (before + 1 < cells), (float)(place - before)};
}

/* Adds up the prototypes, in these rows and columns only. */
static void add_prototypes(const float *prototypes, const float *weights, const int *first, const int *last, float *logits)
{
    const int width = MODEL.mask_cells.width;
    for (int k = 0; k < MODEL.mask_count; k++, prototypes += MODEL.mask_cells.height * width)
        for (int y = first[1]; y <= last[1]; y++)
            for (int x = first[0]; x <= last[0]; x++)
                logits[y * width + x] += weights[k] * prototypes[y * width + x];
}

long object_mask(const candidates *given, const object *one, extent picture_size, uint8_t *mask)
{
    const mapping back = mapping_back(picture_size);
    int start[2], stop[2], first[2], last[2]; /* the pixels whose centres are in the box, and their cells */
    for (int axis = 0; axis < 2; axis++) {
        start[axis] = (int)ceil(one->box[axis] - 0.5);
        stop[axis] = (int)ceil(one->box[axis + 2] - 0.5);
        if (start[axis] >= stop[axis])
            return 0;
        first[axis] = cells_around(start[axis], &back, axis).before;
        last[axis] = cells_around(stop[axis] - 1, &back, axis).after;
    }
    const int width = MODEL.mask_cells.width;
    float *logits = calloc((size_t)(MODEL.mask_cells.height + 1) * width, sizeof(float));
    between *columns = malloc(sizeof(between) * picture_size.width);
    long area = logits && columns ? 0 : -1;
    if (area == 0) {
        add_prototypes(given->prototypes, one->row + given->columns - MODEL.mask_count, first, last, logits);
        for (int x = start[0]; x < stop[0]; x++)
            columns[x] = cells_around(x, &back, 0);
        float *line = logits + MODEL.mask_cells.height * width;
        for (int y = start[1]; y < stop[1]; y++) {
            const between row = cells_around(y, &back, 1);
            for (int x = first[0]; x <= last[0]; x++)
                line[x] = logits[row.before * width + x] * (1 - row.share) + logits[row.after * width + x] * row.share;
            for (int x = start[0]; x < stop[0]; x++) {
                const between at = columns[x];
                const int is_inside = line[at.before] * (1 - at.share) + line[at.after] * at.share > 0;
                area += is_inside;
                if (mask && is_inside)
                    mask[(size_t)y * picture_size.width + x] = 1;
            }
        }
    }
    free(logits);
    free(columns);
    return area;
}
