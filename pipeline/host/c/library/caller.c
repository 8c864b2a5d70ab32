/* The library for a caller who runs the network in a runtime of their own, which `make NPU=none` builds.
 * It stands in for a back end, and adds the two functions that go around the caller's run. It is compiled after api.c. */
#include "npu.h"

#ifdef WITHOUT_NPU

#include "caller.h"
#include "files.h"
#include "ports.h"

struct npu {
    int is_nb;              /* Any other file is model.tflite, or was made from it. */
    prep_encoding stored[]; /* of a job's own buffers: the input's, then each output's */
};

static int check_file(const char *path, int *is_nb, prep_error *error)
{
    size_t length;
    uint32_t chip = 0;
    char *contents = read_file(path, &length, error);
    if (!contents)
        return -1;
    const int is_whole = length >= 12;
    const int is_tflite = is_whole && (!memcmp(contents + 4, "TFL3", 4) || !memcmp(contents + 4, "ADLA", 4));
    if ((*is_nb = is_whole && !memcmp(contents, "VPMN", 4)))
        memcpy(&chip, contents + 8, sizeof chip);
    free(contents);
    if (!*is_nb && !is_tflite)
        return fail(error, PREP_BAD_FILE, "%s is not a .nb, .tflite or .adla file; give the one that your runtime loads", path);
    if (*is_nb && chip != CHIP_ID)
        return fail(error, PREP_BAD_FILE, "%s is for chip 0x%X, and this model is for %s; run `prep board dims` on it", path,
                    (unsigned)chip, BOARD_NAME);
    return 0;
}

/* A job holds plain pixels or floats, so that nothing is rounded twice on the way to the caller's encoding. */
npu *open_npu(const char *path, prep_error *error)
{
    const int count = 1 + MODEL.described.output_count;
    npu *self = calloc(1, sizeof(npu) + (size_t)count * sizeof(prep_encoding));
    if (self ? check_file(path, &self->is_nb, error) : fail_for_memory(error)) {
        free(self);
        return NULL;
    }
    for (int i = 0; i < count; i++)
        self->stored[i] = (prep_encoding){i == 0 && TAKES_PIXELS ? PREP_UINT8 : PREP_FLOAT32, 1, 0};
    return self;
}

const prep_encoding *npu_encodings(const npu *self) { return self->stored; }

int run_npu(npu *self, void *input, void *const *outputs, prep_error *error)
{
    (void)self, (void)input, (void)outputs;
    return fail(error, PREP_NPU_FAILED, "this library was built with NPU=none, and runs no network; call its fit_into, "
                                        "then your runtime, and then its decode_from");
}

void close_npu(npu *self) { free(self); }

/* Port 0 is the input, and the outputs follow. */
static const prep_tensor *tensor_of_port(int port) { return port ? &MODEL.described.outputs[port - 1] : &MODEL.described.input; }

static int has_channels_moved(const npu *self, int port) { return !self->is_nb && CHANNELS_MOVE[port]; }

/* Returns the size that the runtime should list at one position. */
static unsigned size_to_list(const npu *self, int port, int position)
{
    static const int channels_last[] = {0, 2, 3, 1};
    const prep_tensor *tensor = tensor_of_port(port);
    const int axis = has_channels_moved(self, port) ? channels_last[position] : position;
    return (unsigned)tensor->shape[self->is_nb ? tensor->rank - 1 - axis : axis];
}

/* Runtimes add and drop axes of length 1, and some fill the list up with zeros. */
static int has_sizes_of(const npu *self, int port, const prep_buffer *buffer)
{
    int at = 0;
    for (int position = 0; position < tensor_of_port(port)->rank; position++) {
        const unsigned wanted = size_to_list(self, port, position);
        while (wanted > 1 && at < PREP_MOST_AXES && buffer->sizes[at] <= 1)
            at++;
        if (wanted > 1 && (at == PREP_MOST_AXES || buffer->sizes[at++] != wanted))
            return 0;
    }
    while (at < PREP_MOST_AXES && buffer->sizes[at] <= 1)
        at++;
    return at == PREP_MOST_AXES;
}

static int fail_for_sizes(const npu *self, int port, prep_error *error)
{
    char sizes[PREP_MOST_AXES * 12] = "";
    for (int position = 0; position < tensor_of_port(port)->rank; position++)
        sprintf(sizes + strlen(sizes), "%s%u", position ? "," : "", size_to_list(self, port, position));
    return fail(error, PREP_BAD_ARGUMENT, "no buffer has the sizes %s of \"%s\"; copy them as the runtime lists them, and "
                                          "check that its file was made from this folder", sizes, tensor_of_port(port)->name);
}

static int check_buffer(int port, const prep_buffer *buffer, prep_error *error)
{
    const prep_tensor *tensor = tensor_of_port(port);
    const prep_encoding stored = buffer->stored;
    if ((unsigned)stored.type > PREP_FLOAT32 || (stored.type < PREP_FLOAT16 && !(stored.scale > 0 && isfinite(stored.scale))))
        return fail(error, PREP_BAD_ARGUMENT, "the buffer of \"%s\" needs the type, scale and zero point that the runtime reports", tensor->name);
    const size_t wanted = tensor->count * value_bytes(stored.type);
    if (!buffer->bytes || buffer->length < wanted)
        return fail(error, PREP_BAD_ARGUMENT, "the buffer of \"%s\" has %zu bytes, and its type needs %zu", tensor->name,
                    buffer->bytes ? buffer->length : 0, wanted);
    return 0;
}

static inline void transpose_values(const char *restrict from, char *restrict to, size_t rows, size_t columns, size_t bytes)
{
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < columns; column++)
            memcpy(to + (column * rows + row) * bytes, from + (row * columns + column) * bytes, bytes);
}

/* Copies a port's values between the model's order of axes and the runtime's. */
static void copy_port(const npu *self, int port, const char *from, char *to, size_t bytes)
{
    const prep_tensor *tensor = tensor_of_port(port);
    if (!has_channels_moved(self, port)) {
        memcpy(to, from, tensor->count * bytes);
        return;
    }
    const size_t channels = (size_t)tensor->shape[1], cells = (size_t)tensor->shape[2] * (size_t)tensor->shape[3];
    const size_t rows = port ? cells : channels, columns = port ? channels : cells;
    for (size_t start = 0; start < tensor->count * bytes; start += channels * cells * bytes) {
        if (bytes == 1) /* As a constant, it makes each copy one instruction. */
            transpose_values(from + start, to + start, rows, columns, 1);
        else
            transpose_values(from + start, to + start, rows, columns, bytes);
    }
}

int NAME_fit_into(NAME_job *job, const prep_frame *frame, const prep_result *object, const prep_buffer *input, prep_error *error)
{
    const npu *self = job->model->device;
    if (!input || !has_sizes_of(self, 0, input))
        return fail_for_sizes(self, 0, error);
    if (check_buffer(0, input, error) || NAME_fit(job, frame, object, error))
        return -1;
    const prep_tensor *tensor = &MODEL.described.input;
    const prep_encoding wanted = input->stored;
    if (TAKES_PIXELS && wanted.type == PREP_UINT8 && wanted.scale == 1 && wanted.zero_point == 0) {
        copy_port(self, 0, job->input, input->bytes, 1);
        return 0;
    }
    const stored_tensor fitted = {job->input, self->stored[0]};
    const size_t channels = has_channels_moved(self, 0) ? (size_t)tensor->shape[1] : 1;
    const size_t picture = tensor->count / (size_t)tensor->shape[0], cells = picture / channels;
    for (size_t start = 0; start < tensor->count; start += picture)
        for (size_t channel = 0; channel < channels; channel++)
            for (size_t cell = 0; cell < cells; cell++) {
                const float value = value_at(&fitted, (ptrdiff_t)(start + channel * cells + cell));
                quantize(&value, 1, wanted, (char *)input->bytes + (start + cell * channels + channel) * value_bytes(wanted.type));
            }
    return 0;
}

const prep_results *NAME_decode_from(NAME_job *job, const prep_buffer *outputs, int count, prep_error *error)
{
    const npu *self = job->model->device;
    char is_taken[sizeof CHANNELS_MOVE] = {0};
    if (!outputs || count != MODEL.described.output_count) {
        fail(error, PREP_BAD_ARGUMENT, "the model has %d outputs, and %d buffers were given", MODEL.described.output_count, outputs ? count : 0);
        return NULL;
    }
    for (int port = 1; port <= count; port++) {
        int at = 0;
        while (at < count && (is_taken[at] || !has_sizes_of(self, port, &outputs[at])))
            at++;
        if (at == count ? fail_for_sizes(self, port, error) : check_buffer(port, &outputs[at], error))
            return NULL;
        is_taken[at] = 1;
        copy_port(self, port, outputs[at].bytes, job->outputs[port - 1], value_bytes(outputs[at].stored.type));
        job->tensors[port - 1].stored = outputs[at].stored;
        if (outputs[at].stored.type >= PREP_FLOAT16)
            job->tensors[port - 1].stored = (prep_encoding){outputs[at].stored.type, 1, 0};
    }
    return NAME_decode(job);
}

#endif
