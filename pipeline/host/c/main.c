/* Runs the model on one picture, or on input0.bin, and prints what it finds. */
#define _POSIX_C_SOURCE 200809L

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "decode.h"
#include "files.h"
#include "npu.h"
#include "tensors.h"

static const char USAGE[] =
    "usage: run_model MODEL.nb FILE [--dump FOLDER] [--score LEAST] [--labels FILE.pgm]\n"
    "  FILE      a picture, or input0.bin\n"
    "  --dump    write the NPU's outputs there, for `prep board compare`\n"
    "  --score   the least score of a box, from 0 to 1\n"
    "  --labels  write a segmentation's class of each pixel there\n";

typedef struct {
    const char *model, *file, *dump, *labels;
    float score;
} options;

static int parse(int argc, char **argv, options *given)
{
    *given = (options){.score = MODEL.least_score};
    for (int i = 1; i < argc; i++) {
        const int has_value = i + 1 < argc;
        if (has_value && strcmp(argv[i], "--dump") == 0) {
            given->dump = argv[++i];
        } else if (has_value && strcmp(argv[i], "--labels") == 0) {
            given->labels = argv[++i];
        } else if (has_value && strcmp(argv[i], "--score") == 0) {
            char *end;
            given->score = strtof(argv[++i], &end);
            if (*end || end == argv[i] || !(given->score >= 0 && given->score <= 1))
                return -1;
        } else if (argv[i][0] == '-' || given->file) {
            return -1;
        } else {
            *(given->model ? &given->file : &given->model) = argv[i];
        }
    }
    return given->file ? 0 : -1;
}

static void out_of_memory(void)
{
    fprintf(stderr, "out of memory\n");
    exit(1);
}

static void *allocate(size_t count, size_t bytes)
{
    void *memory = calloc(count ? count : 1, bytes);
    if (!memory)
        out_of_memory();
    return memory;
}

static int load_picture(const char *path, encoding stored, void *input, extent *size)
{
    picture loaded;
    void *memory = read_picture(path, &loaded);
    if (!memory)
        return -1;
    uint8_t *frame = allocate((size_t)MODEL.frame.height * MODEL.frame.width, frame_channels());
    if (fit_picture(&loaded, frame) != 0)
        out_of_memory();
    fill_input(frame, stored, input);
    *size = loaded.size;
    free(frame);
    free(memory);
    return 0;
}

/* The toolkit may have chosen another scale than the simulation. If not, the bytes come out as they went in.
 */
static int load_tensor(const char *path, encoding stored, void *input)
{
    size_t length, wanted = MODEL.input.count * value_bytes(MODEL.input0.type);
    if (MODEL.input0.scale == 0) {
        fprintf(stderr, "%s: this model was prepared without [calibration], so it has no input0.bin\n", path);
        return -1;
    }
    char *contents = read_file(path, &length);
    const int whole = contents && length == wanted;
    if (whole) {
        float *values = allocate(MODEL.input.count, sizeof(float));
        dequantize(contents, MODEL.input.count, MODEL.input0, values);
        quantize(values, MODEL.input.count, stored, input);
        free(values);
    } else if (contents) {
        fprintf(stderr, "%s has %zu bytes and the input has %zu\n", path, length, wanted);
    }
    free(contents);
    return whole ? 0 : -1;
}

static void print_found(const float *const *results, float least_score, extent size)
{
    detection *found = allocate(MODEL.most_detections, sizeof(detection));
    const int boxes = MODEL.decode == DECODE_BOXES;
    const int count =
        boxes ? decode_boxes(results, least_score, size, found) : decode_classes(results, 5, found);
    if (count < 0)
        out_of_memory();
    for (const detection *one = found; one < found + count; one++) {
        printf("class %d score %.4f", one->label, one->score);
        if (boxes)
            printf(" box %.1f %.1f %.1f %.1f", one->box[0], one->box[1], one->box[2], one->box[3]);
        printf("\n");
    }
    if (count == 0)
        printf("nothing found\n");
    free(found);
}

static int print_labels(const float *const *results, extent size, const char *path)
{
    const size_t pixels = (size_t)size.height * size.width;
    int *labels = allocate(pixels, sizeof(int)), last = 0;
    decode_labels(results, size, labels);
    for (size_t i = 0; i < pixels; i++)
        last = labels[i] > last ? labels[i] : last;
    size_t *counts = allocate((size_t)last + 2, sizeof(size_t));
    for (size_t i = 0; i < pixels; i++)
        counts[labels[i] + 1]++;
    for (int label = 0; label <= last; label++)
        if (counts[label + 1])
            printf("class %d pixels %zu\n", label, counts[label + 1]);
    const int status = path ? write_labels(path, labels, size) : 0;
    free(counts);
    free(labels);
    return status;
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

static int report(const options *given, const float *const *outputs, extent size)
{
    if (given->dump)
        mkdir(given->dump, 0777); /* if it fails and there is no such folder, the first dump says so */
    for (int i = 0; given->dump && i < MODEL.output_count; i++)
        if (dump_output(given->dump, i, outputs[i]) != 0)
            return -1;
    int status = 0;
    const float **results = allocate(MODEL.result_count, sizeof(float *));
    run_tail(outputs, results);
    if (MODEL.decode == DECODE_NOTHING)
        print_ranges(results);
    else if (MODEL.decode == DECODE_LABELS)
        status = print_labels(results, size, given->labels);
    else
        print_found(results, given->score, size);
    free(results);
    return status;
}

int main(int argc, char **argv)
{
    options given;
    if (parse(argc, argv, &given) != 0) {
        fputs(USAGE, stderr);
        return 2;
    }
    if (given.labels && MODEL.decode != DECODE_LABELS) {
        fprintf(stderr, "--labels: this model does not segment\n");
        return 2;
    }
    npu *device = npu_open(given.model);
    if (!device)
        return 1;
    const encoding stored = npu_input(device);
    void *input = allocate(MODEL.input.count, value_bytes(stored.type));
    float **outputs = allocate(MODEL.output_count, sizeof(float *));
    for (int i = 0; i < MODEL.output_count; i++)
        outputs[i] = allocate(MODEL.outputs[i].count, sizeof(float));

    extent size = MODEL.frame;
    const char *suffix = strrchr(given.file, '.');
    int status = suffix && strcmp(suffix, ".bin") == 0 ? load_tensor(given.file, stored, input)
                                                       : load_picture(given.file, stored, input, &size);
    if (status == 0)
        status = npu_run(device, input, outputs);
    if (status == 0)
        status = report(&given, (const float *const *)outputs, size);

    for (int i = 0; i < MODEL.output_count; i++)
        free(outputs[i]);
    free(outputs);
    free(input);
    npu_close(device);
    return status == 0 ? 0 : 1;
}
