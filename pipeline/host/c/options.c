#define _POSIX_C_SOURCE 200809L

#include "options.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "model.h"

static const char USAGE[] =
    "usage: run_model MODEL.nb FILE [--dump FOLDER] [--score LEAST] [--iou MOST] [--labels FILE.pgm] [--repeat N]\n"
    "                               [--max-results N]\n"
    "       run_model MODEL.nb --check\n"
    "  FILE      a picture, or input0.bin\n"
    "  --check   run input0.bin, and say whether the outputs are the expected ones\n"
    "  --dump    write the NPU's outputs there, for `prep board compare`\n"
    "  --score   the least score of a box or a region, from 0 to 1\n"
    "  --iou     the most that NMS lets two boxes of a class overlap, from 0 to 1\n"
    "  --labels  write a segmentation's class of each pixel there\n"
    "  --repeat  run N more times, and print the mean time of each step\n"
    "  --max-results  the most boxes or regions that a picture gives\n";

int is_tensor(const char *path)
{
    const char *suffix = strrchr(path, '.');
    return suffix && strcmp(suffix, ".bin") == 0;
}

static int parse_share(const char *option, const char *text, double *share)
{
    char *end;
    *share = strtod(text, &end);
    if (!*end && end != text && *share >= 0 && *share <= 1)
        return 0;
    fprintf(stderr, "%s: give a number from 0 to 1\n", option);
    return -1;
}

static int parse_count(const char *option, const char *text, int *count)
{
    char *end;
    const long number = strtol(text, &end, 10);
    *count = number < 1 ? 0 : number < INT_MAX ? (int)number : INT_MAX;
    if (!*end && *count)
        return 0;
    fprintf(stderr, "%s: give 1 or more\n", option);
    return -1;
}

static int parse(int argc, char **argv, options *given)
{
    *given = (options){.score = MODEL.least_score, .iou = MODEL.nms_overlap, .most_results = MODEL.most_detections};
    for (int i = 1; i < argc; i++) {
        const int has_value = i + 1 < argc;
        if (strcmp(argv[i], "--check") == 0) {
            given->check = 1;
        } else if (has_value && strcmp(argv[i], "--dump") == 0) {
            given->dump = argv[++i];
        } else if (has_value && strcmp(argv[i], "--labels") == 0) {
            given->labels = argv[++i];
        } else if (has_value && strcmp(argv[i], "--score") == 0) {
            if (parse_share("--score", argv[++i], &given->score) != 0)
                return -1;
        } else if (has_value && strcmp(argv[i], "--iou") == 0) {
            if (parse_share("--iou", argv[++i], &given->iou) != 0)
                return -1;
        } else if (has_value && strcmp(argv[i], "--repeat") == 0) {
            if (parse_count("--repeat", argv[++i], &given->repeat) != 0)
                return -1;
        } else if (has_value && strcmp(argv[i], "--max-results") == 0) {
            if (parse_count("--max-results", argv[++i], &given->most_results) != 0)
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

int read_options(int argc, char **argv, options *given)
{
    const char *fault = NULL;
    if (parse(argc, argv, given) != 0)
        fault = USAGE;
    else if (given->labels && MODEL.decode != DECODE_LABELS)
        fault = "--labels: this model does not segment\n";
    else if (given->check && !MODEL.allowances)
        fault = "--check: this model was prepared without [calibration], so it has no input0.bin\n";
    else if (!given->file)
        given->file = find_input0(argv[0]);
    if (fault)
        fputs(fault, stderr);
    return fault ? -1 : 0;
}
