/* A core is a patch of cells whose probability passes. Its region is the least rectangle around it, grown. */
#include "regions.h"

#include <math.h>
#include <stdlib.h>

#include "places.h"

typedef struct {
    int x, y;
} point;

/* Its cells are `count` neighbours in the list of all cores' cells. */
typedef struct {
    double score;
    int first, count;
} core;

typedef struct {
    double centre[2], sides[2], angle;
} rectangle;

/* Cores grow by a cell to the right and down, which joins broken ones. Gives the number of marked cells. */
static size_t mark_cores(const float *map, uint8_t *marks)
{
    const int width = MODEL.cells.width, cells = MODEL.cells.height * width;
    for (int at = 0; at < cells; at++)
        marks[at] = map[at] > MODEL.core_threshold;
    for (uint8_t *row = marks; row < marks + cells; row += width)
        for (int x = width - 1; x > 0; x--)
            row[x] |= row[x - 1];
    for (int at = cells - 1; at >= width; at--)
        marks[at] |= marks[at - width];
    size_t marked = 0;
    for (int at = 0; at < cells; at++)
        marked += marks[at];
    return marked;
}

/* Lists the marked cells that hang together with `start`, also across corners, and takes their marks away. */
static core flood(const float *map, uint8_t *marks, point start, point *cells, int first)
{
    const extent size = MODEL.cells;
    int end = first;
    double sum = 0;
    cells[end++] = start;
    marks[start.y * size.width + start.x] = 0;
    for (int next = first; next < end; next++) {
        const point at = cells[next];
        sum += or_zero(map[at.y * size.width + at.x]);
        for (int y = at.y - (at.y > 0); y <= at.y + 1 && y < size.height; y++) {
            for (int x = at.x - (at.x > 0); x <= at.x + 1 && x < size.width; x++) {
                if (marks[y * size.width + x])
                    cells[end++] = (point){x, y};
                marks[y * size.width + x] = 0;
            }
        }
    }
    return (core){sum / (end - first), first, end - first};
}

static int best_first(const void *left, const void *right)
{
    const core *a = left, *b = right;
    return a->score > b->score ? -1 : a->score < b->score ? 1 : a->first - b->first;
}

/* The convex hull of a core, whose first cell is in its top row. `hull` has room for two points a row of the map. */
static int convex_hull(const point *cells, int count, point *hull)
{
    const int top = cells[0].y;
    int rows = 0;
    for (int i = 0; i < count; i++)
        rows = cells[i].y - top >= rows ? cells[i].y - top + 1 : rows;

    /* The outline: down each row's last cell, and up each row's first. */
    for (int row = 0; row < rows; row++) {
        hull[row] = (point){-1, top + row};
        hull[2 * rows - 1 - row] = (point){MODEL.cells.width, top + row};
    }
    for (const point *at = cells; at < cells + count; at++) {
        point *last = hull + (at->y - top), *first = hull + (2 * rows - 1 - (at->y - top));
        last->x = at->x > last->x ? at->x : last->x;
        first->x = at->x < first->x ? at->x : first->x;
    }
    int kept = 0;
    for (int i = 0, fixed = 0; i < 2 * rows; i++) {
        const point next = hull[i];
        fixed = i == rows ? kept : fixed; /* each side is a chain of its own */
        for (; kept >= fixed + 2; kept--) {
            const point a = hull[kept - 2], b = hull[kept - 1];
            if ((long)(b.x - a.x) * (next.y - a.y) > (long)(b.y - a.y) * (next.x - a.x))
                break;
        }
        hull[kept++] = next;
    }
    return kept;
}

/* The direction of an edge, in quarter turns brought to within 45 degrees of level. */
static point levelled(point from, point to)
{
    point edge = {to.x - from.x, to.y - from.y};
    if (!edge.x && !edge.y)
        return (point){1, 0};
    while (edge.y < -edge.x || edge.y >= edge.x)
        edge = (point){edge.y, -edge.x};
    return edge;
}

/* It lies along one of the hull's edges. Of equal areas it takes the most level one; whole numbers keep them equal. */
static rectangle least_rectangle(const point *hull, int count)
{
    rectangle best = {{0, 0}, {0, 0}, 0};
    double least = INFINITY, its_slope = 0;
    for (int i = 0; i < count; i++) {
        const point edge = levelled(hull[i], hull[(i + 1) % count]);
        const double c = edge.x, s = edge.y, square = c * c + s * s, slope = s / c;
        double low[2] = {INFINITY, INFINITY}, high[2] = {-INFINITY, -INFINITY};
        for (const point *at = hull; at < hull + count; at++) {
            const double turned[2] = {at->x * c + at->y * s, at->y * c - at->x * s};
            for (int axis = 0; axis < 2; axis++) {
                /* With fmin and fmax here, gcc 12 for aarch64 stops with an internal error as it vectorizes the loop. */
                low[axis] = turned[axis] < low[axis] ? turned[axis] : low[axis];
                high[axis] = turned[axis] > high[axis] ? turned[axis] : high[axis];
            }
        }
        const double width = high[0] - low[0], height = high[1] - low[1], area = width * height / square;
        const int is_more_level = fabs(slope) == fabs(its_slope) ? slope < its_slope : fabs(slope) < fabs(its_slope);
        if (area < least || (area == least && is_more_level)) {
            const double x = (low[0] + high[0]) / (2 * square), y = (low[1] + high[1]) / (2 * square);
            best = (rectangle){{x * c - y * s, x * s + y * c}, {width / sqrt(square), height / sqrt(square)}, atan(slope)};
            least = area;
            its_slope = slope;
        }
    }
    return best;
}

static object region_of(const rectangle *around, double score, extent picture_size)
{
    const double *sides = around->sides;
    const double margin = MODEL.unclip_ratio * sides[0] * sides[1] / (2 * (sides[0] + sides[1]));
    const double half[2] = {sides[0] / 2 + margin, sides[1] / 2 + margin};
    mapping back = mapping_back(picture_size);
    back.scale[0] *= (double)MODEL.network.width / MODEL.cells.width;
    back.scale[1] *= (double)MODEL.network.height / MODEL.cells.height;

    object found = {.score = (float)score};
    place_corners(&found, around->centre, half, around->angle, &back, picture_size);
    for (int i = 0; i < 8; i++)
        found.corners[i] = clipped(found.corners[i], picture_size, i % 2);
    return found;
}

/* Lists the cores whose score passes, best first, and returns how many there are. */
static int find_cores(const float *map, uint8_t *marks, float least_score, point *cells, core *cores)
{
    const extent size = MODEL.cells;
    int count = 0;
    for (int at = 0, listed = 0; at < size.height * size.width; at++) {
        if (marks[at]) {
            cores[count] = flood(map, marks, (point){at % size.width, at / size.width}, cells, listed);
            listed += cores[count].count;
            count += cores[count].score >= least_score;
        }
    }
    qsort(cores, count, sizeof(core), best_first);
    return count;
}

object *decode_regions(const float *const *results, float least_score, extent picture_size, int *count)
{
    result_cap cap = usual_cap();
    return decode_regions_within(&cap, results, least_score, picture_size, count);
}

object *decode_regions_within(result_cap *cap, const float *const *results, float least_score, extent picture_size,
                              int *count)
{
    const float *map;
    run_task(results, &map);
    const extent size = MODEL.cells;
    uint8_t *marks = malloc((size_t)size.height * size.width);
    const size_t marked = marks ? mark_cores(map, marks) : 0;
    point *cells = malloc(sizeof(point) * (marked + 2 * size.height));
    core *cores = malloc(sizeof(core) * (marked + 1));
    const int passed = marks && cells && cores ? find_cores(map, marks, least_score, cells, cores) : -1;
    object *found = passed < 0 ? NULL : malloc(sizeof(object) * (passed + 1));

    *count = 0;
    if (found) {
        point *hull = cells + marked;
        for (int i = 0; i < passed && i < most_candidates(cap) && *count <= cap->most_results; i++) {
            const rectangle around = least_rectangle(hull, convex_hull(cells + cores[i].first, cores[i].count, hull));
            if (fmin(around.sides[0], around.sides[1]) >= MODEL.least_side)
                found[(*count)++] = region_of(&around, cores[i].score, picture_size);
        }
        *count = apply_cap(cap, *count, passed);
    }
    free(marks);
    free(cells);
    free(cores);
    return found;
}
