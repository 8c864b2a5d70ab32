/* Runs the model on one picture, or on input0.bin, and prints what it finds. */
#define _POSIX_C_SOURCE 200809L

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "allocate.h"
#include "answer.h"
#include "check.h"
#include "files.h"
#include "npu.h"
#include "pictures.h"
#include "saving.h"
#include "tensors.h"

#define CHECK_DUMPS "check-dumps"

/* The memory of one frame, from the file to the answer. */
typedef struct {
    npu *device;
    picture loaded; /* only its size is set for input0.bin */
    void *pixels;   /* the memory behind `loaded` */
    float *values;  /* those of input0.bin */
    uint8_t *frame;
    void *input;
    float **outputs;
    answer found;
} work;

enum { FITTING, NPU, TAIL, DECODING, STEPS };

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
    w->found.size = w->loaded.size;
    w->found.cap.most_results = given->most_results;
    return 0;
}

static void end_work(work *w)
{
    for (int i = 0; w->outputs && i < MODEL.output_count; i++)
        free(w->outputs[i]);
    void *memory[] = {w->pixels, w->values, w->frame, w->input, w->outputs};
    for (size_t i = 0; i < sizeof memory / sizeof memory[0]; i++)
        free(memory[i]);
    free_answer(&w->found);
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
static int run_frame(const options *given, work *w, double *milliseconds)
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

    answer_tail((const float *const *)w->outputs, given, &w->found);
    milliseconds[TAIL] += lap();

    answer_decode(given, &w->found);
    milliseconds[DECODING] += lap();
    return 0;
}

static int report(const options *given, const work *w)
{
    if (given->dump && dump_outputs(given->dump, (const float *const *)w->outputs) != 0)
        return -1;
    print_answer(&w->found);
    return given->labels ? write_labels(given->labels, given->file, w->found.labels, w->loaded.size) : 0;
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
    if (given->dump || dump_outputs(folder, (const float *const *)w->outputs) == 0)
        printf("Bring the folder \"%s\" and \"%s\" to the machine that has prep, and run\n"
               "  prep board compare OUT FOLDER --compiled MODEL.nb\n",
               folder, given->model);
    return -1;
}

static int time_steps(const options *given, work *w)
{
    static const char *const names[STEPS] = {"fitting", "NPU", "tail", "decoding"};
    double milliseconds[STEPS] = {0}, total = 0;
    for (int run = 0; run < given->repeat; run++)
        if (run_frame(given, w, milliseconds) != 0)
            return -1;
    for (int step = 0; step < STEPS; step++) {
        printf("time %s %.2f ms\n", names[step], milliseconds[step] / (double)given->repeat);
        total += milliseconds[step] / (double)given->repeat;
    }
    printf("time total %.2f ms, %.1f frames a second, the mean of %d\n", total, 1000 / total, given->repeat);
    return 0;
}

int main(int argc, char **argv)
{
    options given;
    if (read_options(argc, argv, &given) != 0)
        return 2;

    signal(SIGXFSZ, SIG_IGN); /* a file that grows past its limit is then a failed write like any other */
    work w;
    double first_run[STEPS] = {0}; /* it warms the caches, and is not among those that --repeat times */
    const int failed = start_work(&given, &w) || run_frame(&given, &w, first_run) || report(&given, &w) ||
                       (given.check && check(&given, &w)) || (given.repeat && time_steps(&given, &w));
    end_work(&w);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("the results cannot be printed");
        return 1;
    }
    return failed;
}
