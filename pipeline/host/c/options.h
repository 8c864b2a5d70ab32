/* The command line. */
#ifndef OPTIONS_H
#define OPTIONS_H

typedef struct {
    const char *model, *file, *dump, *labels;
    double score, iou;
    int check, repeat, most_results;
} options;

/* Gives 0, or says on standard error what is wrong and gives -1. With --check, `file` is set to input0.bin. */
int read_options(int argc, char **argv, options *given);

int is_tensor(const char *path);

#endif
