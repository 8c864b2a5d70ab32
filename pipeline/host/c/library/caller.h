
/* The rest is for a program that runs the network in a runtime of its own, and is built by `make lib NPU=none`.
 * Open the same .nb, .tflite or .adla as that runtime. The library takes only the order of the axes from it: a .nb lists
 * the ONNX shape in reverse, but the other two have the channels last and list their sizes in natural order. */
#ifndef NAME_CALLER_H
#define NAME_CALLER_H

#ifndef PREP_BUFFER
#define PREP_BUFFER
/* One of the runtime's tensors. Give every member as the runtime reports it. */
typedef struct {
    void *bytes;
    size_t length;                  /* of `bytes` */
    prep_encoding stored;           /* For fixed point, the scale is 2 to the power of minus the fraction length. */
    unsigned sizes[PREP_MOST_AXES]; /* in the runtime's own order, and then zeros */
} prep_buffer;
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Fits the frame into the runtime's input. `object` is NULL for the whole frame. */
int NAME_fit_into(NAME_job *job, const prep_frame *frame, const prep_result *object, const prep_buffer *input,
                  prep_error *error);

/* Decodes the runtime's outputs for the job's last frame. They are told apart by their sizes, and those of equal sizes
 * must come in the model's order. They are copied, so the runtime may go on at once. */
const prep_results *NAME_decode_from(NAME_job *job, const prep_buffer *outputs, int count, prep_error *error);

#ifdef __cplusplus
}
#endif

#endif
