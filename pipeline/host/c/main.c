/* Runs the model on one picture, or on input0.bin, and prints what it finds. */
#define _POSIX_C_SOURCE 200809L

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "check.h"
#include "decode.h"
#include "files.h"
#include "npu.h"
#include "tensors.h"

#define CHECK_DUMPS "check-dumps"

static const char USAGE[] =
    "usage: run_model MODEL.nb FILE [--dump FOLDER] [--score LEAST] [--labels FILE.pgm] [--repeat N]\n"
    "       run_model MODEL.nb --check\n"
    "  FILE      a picture, or input0.bin\n"
    "  --check   run input0.bin, and say whether the outputs are the expected ones\n"
    "  --dump    write the NPU's outputs there, for `prep board compare`\n"
    "  --score   the least score of a box, from 0 to 1\n"
    "  --labels  write a segmentation's class of each pixel there\n"
    "  --repeat  run N more times, and print the mean time of each step\n";

typedef struct {
    const char *model, *file, *dump, *labels;
    float score;
    int check;
    long repeat;
} options;

/* The memory of one frame, from the file to the answer. */
typedef struct {
    npu *device;
    picture loaded; /* only its size is set for input0.bin */
    void *pixels;   /* the memory behind `loaded` */
    float *values;  /* those of input0.bin */
    uint8_t *frame;
    void *input;
    float **outputs;
    const float **results;
    detection *found;
    int found_count;
    int *labels;
} work;

enum { FITTING, NPU, TAIL, DECODING, STEPS };

static int is_tensor(const char *path)
{
    const char *suffix = strrchr(path, '.');
    return suffix && strcmp(suffix, ".bin") == 0;
}

static int parse(int argc, char **argv, options *given)
{
    *given = (options){.score = MODEL.least_score};
    for (int i = 1; i < argc; i++) {
        const int has_value = i + 1 < argc;
        char *end;
        if (strcmp(argv[i], "--check") == 0) {
            given->check = 1;
        } else if (has_value && strcmp(argv[i], "--dump") == 0) {
            given->dump = argv[++i];
        } else if (has_value && strcmp(argv[i], "--labels") == 0) {
            given->labels = argv[++i];
        } else if (has_value && strcmp(argv[i], "--score") == 0) {
            given->score = strtof(argv[++i], &end);
            if (*end || end == argv[i] || !(given->score >= 0 && given->score <= 1))
                return -1;
        } else if (has_value && strcmp(argv[i], "--repeat") == 0) {
            given->repeat = strtol(argv[++i], &end, 10);
            if (*end || given->repeat < 1)
                return -1;
        } else if (argv[i][0] == '-' || given->file) {
            return -1;
        } else {
            *(given->model ? &given->file : &given->model) = argv[i];
        }
    }
    if (given->check)
        return given->model && (!given->file || is_tensor(given->file)) ? 0 : -1;
    return given->file ? 0 : -1;
}

/* The input0.bin of the board folder that this program was built in; or else the working folder's. */
static const char *find_input0(const char *program)
{
    static char path[4096];
    const char *slash = strrchr(program, '/');
    snprintf(path, sizeof path, "%.*s../input0.bin", slash ? (int)(slash + 1 - program) : 0, program);
    return slash && access(path, F_OK) == 0 ? path : "input0.bin";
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

/* The real values of input0.bin, to be freed; NULL on failure. */
static float *read_tensor(const char *path)
{
    size_t length, wanted = MODEL.input.count * value_bytes(MODEL.input0.type);
    if (MODEL.input0.scale == 0) {
        fprintf(stderr, "%s: this model was prepared without [calibration], so it has no input0.bin\n", path);
        return NULL;
    }
    char *contents = read_file(path, &length);
    float *values = contents && length == wanted ? allocate(MODEL.input.count, sizeof(float)) : NULL;
    if (values)
        dequantize(contents, MODEL.input.count, MODEL.input0, values);
    else if (contents)
        fprintf(stderr, "%s has %zu bytes and the input has %zu\n", path, length, wanted);
    free(contents);
    return values;
}

static int start_work(const options *given, work *w)
{
    *w = (work){.loaded.size = MODEL.frame};
    if (!(w->device = npu_open(given->model)))
        return -1;
    if (is_tensor(given->file))
        w->values = read_tensor(given->file);
    else
        w->pixels = read_picture(given->file, &w->loaded);
    if (!w->values && !w->pixels)
        return -1;
    w->frame = allocate((size_t)MODEL.frame.height * MODEL.frame.width, frame_channels());
    w->input = allocate(MODEL.input.count, value_bytes(npu_input(w->device).type));
    w->outputs = allocate(MODEL.output_count, sizeof(float *));
    for (int i = 0; i < MODEL.output_count; i++)
        w->outputs[i] = allocate(MODEL.outputs[i].count, sizeof(float));
    w->results = allocate(MODEL.result_count, sizeof(float *));
    w->found = allocate(MODEL.most_detections, sizeof(detection));
    if (MODEL.decode == DECODE_LABELS)
        w->labels = allocate((size_t)w->loaded.size.height * w->loaded.size.width, sizeof(int));
    return 0;
}

static void end_work(work *w)
{
    for (int i = 0; w->outputs && i < MODEL.output_count; i++)
        free(w->outputs[i]);
    void *memory[] = {w->pixels, w->values, w->frame, w->input, w->outputs, w->results, w->found, w->labels};
    for (size_t i = 0; i < sizeof memory / sizeof memory[0]; i++)
        free(memory[i]);
    npu_close(w->device);
}

/* The milliseconds since the last call. */
static double lap(void)
{
    static struct timespec last;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const double passed = (double)(now.tv_sec - last.tv_sec) * 1e3 + (double)(now.tv_nsec - last.tv_nsec) / 1e6;
    last = now;
    return passed;
}

/* Takes the frame through every step, and adds each step's time to `milliseconds`. */
static int run_frame(work *w, float least_score, double *milliseconds)
{
    lap();
    if (w->values) /* if the toolkit chose the simulation's scale, the bytes come out as they went in */
        quantize(w->values, MODEL.input.count, npu_input(w->device), w->input);
    else if (fit_picture(&w->loaded, w->frame) == 0)
        fill_input(w->frame, npu_input(w->device), w->input);
    else
        out_of_memory();
    milliseconds[FITTING] += lap();

    if (npu_run(w->device, w->input, w->outputs) != 0)
        return -1;
    milliseconds[NPU] += lap();

    run_tail((const float *const *)w->outputs, w->results);
    milliseconds[TAIL] += lap();

    if (MODEL.decode == DECODE_BOXES)
        w->found_count = decode_boxes(w->results, least_score, w->loaded.size, w->found);
    else if (MODEL.decode == DECODE_CLASSES)
        w->found_count = decode_classes(w->results, 5, w->found);
    else if (MODEL.decode == DECODE_LABELS)
        decode_labels(w->results, w->loaded.size, w->labels);
    if (w->found_count < 0)
        out_of_memory();
    milliseconds[DECODING] += lap();
    return 0;
}

static void print_found(const detection *found, int count)
{
    for (const detection *one = found; one < found + count; one++) {
        printf("class %d score %.4f", one->label, one->score);
        if (MODEL.decode == DECODE_BOXES)
            printf(" box %.1f %.1f %.1f %.1f", one->box[0], one->box[1], one->box[2], one->box[3]);
        printf("\n");
    }
    if (count == 0)
        printf("nothing found\n");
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
    for (int label = 0; label <= last; label++)
        if (counts[label + 1])
            printf("class %d pixels %zu\n", label, counts[label + 1]);
    free(counts);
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

static int dump_outputs(const char *folder, const work *w)
{
    mkdir(folder, 0777); /* if it fails and there is no such folder, the first dump says so */
    for (int i = 0; i < MODEL.output_count; i++)
        if (dump_output(folder, i, w->outputs[i]) != 0)
            return -1;
    return 0;
}

static int report(const options *given, const work *w)
{
    if (given->dump && dump_outputs(given->dump, w) != 0)
        return -1;
    if (MODEL.decode == DECODE_NOTHING)
        print_ranges(w->results);
    else if (MODEL.decode == DECODE_LABELS)
        print_labels(w->labels, w->loaded.size);
    else
        print_found(w->found, w->found_count);
    return given->labels ? write_labels(given->labels, w->labels, w->loaded.size) : 0;
}

static int check(const options *given, const work *w)
{
    const int differing = count_differing(given->file, (const float *const *)w->outputs);
    if (differing < 0)
        return -1;
    if (differing == 0 && !MODEL.check_is_blind) {
        printf("check passed: the outputs match prep's simulation\n");
        return 0;
    }
    if (differing)
        printf("check FAILED: %d of %d outputs differ from prep's simulation\n", differing, MODEL.output_count);
    else
        printf("check cannot tell: quantization moves this model's outputs so far that a blank input would pass\n");
    const char *folder = given->dump ? given->dump : CHECK_DUMPS;
    if (given->dump || dump_outputs(folder, w) == 0)
        printf("Bring the folder \"%s\" and \"%s\" to the machine that has prep, and run\n"
               "  prep board compare OUT FOLDER --compiled MODEL.nb\n",
               folder, given->model);
    return -1;
}

static int time_steps(const options *given, work *w)
{
    static const char *const names[STEPS] = {"fitting", "NPU", "tail", "decoding"};
    double milliseconds[STEPS] = {0}, total = 0;
    for (long run = 0; run < given->repeat; run++)
        if (run_frame(w, given->score, milliseconds) != 0)
            return -1;
    for (int step = 0; step < STEPS; step++) {
        printf("time %s %.2f ms\n", names[step], milliseconds[step] / (double)given->repeat);
        total += milliseconds[step] / (double)given->repeat;
    }
    printf("time total %.2f ms, %.1f frames a second, the mean of %ld\n", total, 1000 / total, given->repeat);
    return 0;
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
    if (given.check && !MODEL.allowances) {
        fprintf(stderr, "--check: this model was prepared without [calibration], so it has no input0.bin\n");
        return 2;
    }
    if (!given.file)
        given.file = find_input0(argv[0]);

    work w;
    double first_run[STEPS] = {0}; /* it warms the caches, and is not among those that --repeat times */
    const int failed = start_work(&given, &w) || run_frame(&w, given.score, first_run) || report(&given, &w) ||
                       (given.check && check(&given, &w)) || (given.repeat && time_steps(&given, &w));
    end_work(&w);
    return failed;
}
