/* The library of one model, for C and C++. It opens the model, runs frames through it, and gives their results.
 *
 * It never prints and never ends the program. A function that can fail returns NULL or -1 and fills in `error`,
 * which may be NULL. It takes all of its memory as it opens. Handles share nothing, so each may have its own thread. */
#ifndef NAME_H
#define NAME_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* The libraries of all models share these types, so that a frame or a result can go from one to the next. */
#ifndef PREP_TYPES
#define PREP_TYPES 1

typedef enum { PREP_OK, PREP_BAD_ARGUMENT, PREP_BAD_FILE, PREP_NPU_FAILED, PREP_NO_MEMORY } prep_status;

typedef struct {
    prep_status status;
    char message[1024];
} prep_error;

typedef struct {
    double score;    /* the least score of a box or a region */
    double iou;      /* the most that non-maximum suppression lets two boxes of a class overlap */
    int max_results; /* the most boxes or regions that a frame gives */
} prep_options;

typedef enum { PREP_RGB, PREP_BGR, PREP_GRAY, PREP_NV12, PREP_YUYV } prep_format;
typedef enum { PREP_LIMITED_RANGE, PREP_FULL_RANGE } prep_range; /* Y runs from 16 to 235, or from 0 to 255. */
typedef enum { PREP_BT601, PREP_BT709 } prep_matrix;

#define PREP_LONGEST_SIDE 1048576

typedef struct {
    prep_format format;
    int width, height;
    const uint8_t *pixels;
    size_t stride;         /* the bytes from one row to the next, or 0 if there is no gap */
    const uint8_t *chroma; /* NV12's plane of U and V, with the same stride, or NULL if it follows the Y plane */
    prep_range range;      /* These two apply to NV12 and YUYV. */
    prep_matrix matrix;
} prep_frame;

/* Describes a frame without gaps. For NV12 and YUYV, it states the limited range and BT.601. */
static inline prep_frame prep_frame_of(prep_format format, int width, int height, const void *pixels)
{
    prep_frame frame;
    memset(&frame, 0, sizeof frame);
    frame.format = format;
    frame.width = width;
    frame.height = height;
    frame.pixels = (const uint8_t *)pixels;
    return frame;
}

/* Returns the bytes of one row's pixels. Two neighbours share their U and V, so an odd width is rounded up. */
static inline size_t prep_row_bytes(prep_format format, int width)
{
    const size_t pixels = (size_t)width;
    return format == PREP_YUYV ? (pixels + 1) / 2 * 4 : format == PREP_RGB || format == PREP_BGR ? 3 * pixels : pixels;
}

static inline size_t prep_stride(const prep_frame *frame)
{
    return frame->stride ? frame->stride : prep_row_bytes(frame->format, frame->width);
}

static inline size_t prep_chroma_stride(const prep_frame *frame)
{
    return prep_stride(frame) + (prep_stride(frame) == (size_t)frame->width && frame->width % 2);
}

/* Returns the bytes of the whole frame, with NV12's second plane. */
static inline size_t prep_frame_bytes(const prep_frame *frame)
{
    const size_t rows = (size_t)frame->height, chroma_rows = frame->format == PREP_NV12 ? (rows + 1) / 2 : 0;
    return rows * prep_stride(frame) + chroma_rows * prep_chroma_stride(frame);
}

#define PREP_MOST_AXES 16

typedef struct {
    const char *name;
    size_t count; /* of its values */
    int rank;
    int shape[PREP_MOST_AXES]; /* as in ONNX; the board lists the same axes in reverse */
} prep_tensor;

typedef enum { PREP_UINT8, PREP_INT8, PREP_INT16, PREP_FLOAT16, PREP_FLOAT32 } prep_type;

/* Says how a tensor is stored: real = (stored - zero_point) * scale. */
typedef struct {
    prep_type type;
    float scale;
    int zero_point;
} prep_encoding;

/* Says what a model's results are, and so which members of a prep_result are set. */
typedef enum {
    PREP_TENSORS, /* no task: each output with its tensor, values, min, mean and max */
    PREP_BOXES,   /* each object with its class, score and box, and perhaps corners, keypoints or a mask */
    PREP_REGIONS, /* each line of text with its score, box and corners */
    PREP_CLASSES, /* the five likeliest, each with its score */
    PREP_LABELS,  /* each class of a segmentation with its mask_area, the largest first */
    PREP_TEXT,    /* one, with its text and score */
    PREP_VECTOR,  /* one, with its values */
    PREP_VALUES   /* one, with the min, mean and max of a map */
} prep_kind;

/* Places are in the frame's pixels. Text is UTF-8, in which the bytes C0 80 stand for a null character. */
typedef struct {
    int class_number;  /* -1 where there is none */
    const char *label; /* the class's name, or NULL */
    float score;
    int has_box;
    float box[4]; /* x1, y1, x2, y2, clipped to the frame; it holds the corners where there are any */
    int has_corners;
    float corners[8]; /* x and y of each, clockwise; only a region's are clipped */
    int keypoint_count;
    const float *keypoints; /* x, y and score of each */
    long mask_area;         /* in pixels, or -1 where there is no mask */
    const char *text;
    size_t value_count;
    const float *values;
    const prep_tensor *tensor;
    double min, mean, max;
} prep_result;

/* Says what left results out: `max_results`, the cap on candidates that grows with it, or the model's own rows. */
typedef enum { PREP_NO_CAP, PREP_RESULTS_CAP, PREP_CANDIDATES_CAP, PREP_ROWS_CAP } prep_cap;

enum { PREP_FITTING, PREP_NPU, PREP_TAIL, PREP_DECODING, PREP_STEPS };

typedef struct {
    prep_kind kind;
    int count;
    const prep_result *items; /* best first */
    int width, height;        /* of the frame, or of the crop; masks and maps have this size */
    prep_cap cap;
    int cap_size;
    double milliseconds[PREP_STEPS];
} prep_results;

typedef struct {
    prep_kind kind;
    prep_tensor input;
    int output_count;
    const prep_tensor *outputs; /* the NPU's */
    int map_channels;           /* 0 unless the results are PREP_LABELS or PREP_VALUES */
} prep_description;

#elif PREP_TYPES != 1
#error "these libraries come from releases of prep whose types differ; prepare all the models with one release"
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct NAME_model NAME_model;

/* Loads a .nb, and refuses one that is not this model's. `options` may be NULL for the defaults. */
NAME_model *NAME_open(const char *file, const prep_options *options, prep_error *error);

/* Returns the frame's results, which stay valid until this handle decodes again or is closed. */
const prep_results *NAME_run(NAME_model *model, const prep_frame *frame, prep_error *error);

/* Does the same for the part of the frame in which another model found `object`. It crops the upright or rotated
 * box, or aligns the keypoints if this model was prepared with preprocess.align. Places are still the frame's. */
const prep_results *NAME_run_crop(NAME_model *model, const prep_frame *frame, const prep_result *object,
                                  prep_error *error);

void NAME_close(NAME_model *model);

prep_options NAME_defaults(void);
const prep_description *NAME_describe(void);

/* Writes a byte for each pixel, row by row: 1 inside the mask of the last results' item `index`, and else 0. */
int NAME_mask(NAME_model *model, int index, uint8_t *mask, prep_error *error);

/* Writes the class or the values of each pixel for the last results, one channel after the other.
 * NAN marks what a crop hid from the network, and -1 a class that outputs.classes leaves out. */
int NAME_map(NAME_model *model, float *values, prep_error *error);

/* The rest is for a program that overlaps the steps of several frames. A job carries one frame through three steps.
 * Each step may have a thread of its own, while the others work on other jobs. A job is freed with its handle. */
typedef struct NAME_job NAME_job;

NAME_job *NAME_new_job(NAME_model *model, prep_error *error);

/* Makes the NPU's input, after which the frame is no longer needed. `object` is NULL for the whole frame. */
int NAME_fit(NAME_job *job, const prep_frame *frame, const prep_result *object, prep_error *error);

/* Takes the place of that step for a caller who has the input tensor itself. */
void NAME_feed(NAME_job *job, const void *values, prep_encoding stored);

int NAME_infer(NAME_job *job, prep_error *error);
const prep_results *NAME_decode(NAME_job *job);

/* Writes the real values of one of the NPU's outputs, once the job has been inferred. */
void NAME_output(const NAME_job *job, int index, float *values);

#ifdef __cplusplus
}
#endif

#endif
