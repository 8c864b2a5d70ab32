/* What is particular to one model. model.c, tail.c, task.c and rows.c define it; the rest are general. */
#ifndef MODEL_H
#define MODEL_H

#include <stddef.h>

#define MOST_AXES 16

typedef struct {
    int height, width;
} extent;
typedef enum { COLOR_RGB, COLOR_BGR, COLOR_GRAY } color_order;
typedef enum { FIT_STRETCH, FIT_CROP, FIT_LETTERBOX, FIT_LETTERBOX_CENTER } fit_mode;
typedef enum { RESIZE_LINEAR, RESIZE_NEAREST, RESIZE_CUBIC, RESIZE_AREA } resize_mode;
typedef enum { TYPE_UINT8, TYPE_INT8, TYPE_INT16, TYPE_FLOAT16, TYPE_FLOAT32 } value_type;
typedef enum {
    DECODE_NOTHING,
    DECODE_BOXES,
    DECODE_CLASSES,
    DECODE_LABELS,
    DECODE_REGIONS,
    DECODE_TEXT,
    DECODE_VECTOR,
    DECODE_VALUES
} decoding;

/* How a tensor is stored: real = (stored - zero_point) * scale. */
typedef struct {
    value_type type;
    float scale;
    int zero_point;
} encoding;

typedef struct {
    const char *name;
    size_t count; /* of values */
    int rank;
    int shape[MOST_AXES]; /* as in ONNX; the board lists the same axes in reverse */
} tensor_shape;

/* A name that a toolkit may give the layer of one of the outputs. */
typedef struct {
    const char *spelling;
    int output;
} layer_name;

/* How far an output of a correct NPU may be from expected<i>.npy. Errors up to `rounding` do not count; of what
 * is left, `typical` bounds the root mean square and `largest` each value. */
typedef struct {
    float level, rounding, typical, largest;
} allowance;

typedef struct {
    /* A picture is fitted to `frame`, the NPU's input. Where `network` differs, the NPU fits the frame to it.
     */
    extent frame, network;
    fit_mode fit;
    resize_mode interpolation;
    double frame_crop, network_crop; /* the share that FIT_CROP keeps, in each of the two steps */
    int pad;
    int most_pixels; /* a larger picture is refused */

    /* The input holds (pixel / divide_by - mean) / std for each channel of `color`. */
    color_order color;
    int interleaved; /* 1 for NHWC, 0 for NCHW */
    double divide_by, mean[3], std[3];
    tensor_shape input;
    encoding input0; /* that of input0.bin; the scale is 0 where there is no such file */

    int output_count, result_count;
    const tensor_shape *outputs; /* the NPU's */
    const tensor_shape *results; /* run_tail's */

    decoding decode;
    extent cells; /* of run_task's first part: boxes x 4, a map, or 1 x classes, steps or length */
    float least_score;
    double nms_overlap;
    int most_candidates, most_detections; /* the usual caps; see cap.h */
    int exported_rows;                    /* the cap of an export that chooses its own rows, or 0 */
    float confident;                      /* the score from which such a row counts as taken */

    const layer_name *layer_names; /* ends with a NULL spelling */
    const allowance *allowances;   /* one for each output; NULL where there is no input0.bin */
    int check_is_blind;            /* they are so wide that the outputs for a blank input would pass */

    const char *const *names; /* of the classes or characters, in UTF-8 */
    const char *const *printed_names; /* the same, escaped as in a JSON string */
    int name_count;

    /* What a detector gives besides boxes; 0 where it gives none. */
    int has_angles, keypoint_count, mask_count;
    extent mask_cells; /* of each of the mask_count prototypes */
    int skips_nms;     /* the network gives each object once */

    int channels; /* of a map of values */

    /* For regions of text. The rectangle around a core grows on each side by unclip_ratio * area / perimeter. */
    float core_threshold; /* the probability over which a cell is in a line's core */
    float least_side;     /* of that rectangle, in cells */
    double unclip_ratio;
} model_description;

extern const model_description MODEL;

/* Both set pointers, to static arrays or to their own arguments, that hold until the next call. */

/* From the NPU's dequantized outputs to the outputs of the model as it was before the cut. */
void run_tail(const float *const *outputs, const float **results);

/* From run_tail's results to what decode.h reads: corners, scores and classes of all candidate boxes;
 * a probability for each class; the class and score of each step of a text; a vector; or a map. */
void run_task(const float *const *outputs, const float **results);

/* A detector's tail and task in one, row by row, as objects.c uses them. `once` reads the NPU's outputs. It gives each
 * row's bound, which is never under its score; the masks' prototypes, if there are any; and what else the spans read.
 * A span reads `batch` row numbers that count from its start, and then all of those. It gives a table of the rows. */
typedef struct {
    int start, stop;
    void (*run)(const float *const *outputs, const float **results);
} row_span;

typedef struct {
    void (*once)(const float *const *outputs, const float **results);
    int once_count, batch;
    const row_span *spans; /* ends with a NULL `run` */
} row_programs;

extern const row_programs ROWS;

#endif
