/* The only file that calls Amlogic's nnsdk. It follows the vendor's documents and has not run on a board. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <nn_sdk.h>

#include "files.h"
#include "npu.h"
#include "tensors.h"

struct npu {
    void *context;
    encoding stored[]; /* the input's, then each output's */
};

static int fail(const char *message)
{
    fprintf(stderr, "%s\n", message);
    return -1;
}

static int read_encoding(const info *tensor, encoding *stored)
{
    *stored = (encoding){TYPE_FLOAT32, 1, 0};
    switch (tensor->data_format) {
    case NN_BUFFER_FORMAT_FP32: return 0;
    case NN_BUFFER_FORMAT_FP16: stored->type = TYPE_FLOAT16; return 0;
    case NN_BUFFER_FORMAT_UINT8: stored->type = TYPE_UINT8; break;
    case NN_BUFFER_FORMAT_INT8: stored->type = TYPE_INT8; break;
    case NN_BUFFER_FORMAT_INT16: stored->type = TYPE_INT16; break;
    default: return fail("a tensor of the .nb has a data_format other than uint8, int8, int16 or float");
    }
    /* The fields of the scheme that is not in use hold junk. */
    if (tensor->quantization_format == NN_BUFFER_QUANTIZE_TF_ASYMM)
        *stored = (encoding){stored->type, tensor->TF_scale, tensor->TF_zeropoint};
    else if (tensor->quantization_format == NN_BUFFER_QUANTIZE_DYNAMIC_FIXED_POINT)
        stored->scale = ldexpf(1, -(int8_t)tensor->fixed_point_pos);
    else if (tensor->quantization_format != NN_BUFFER_QUANTIZE_NONE)
        return fail("a tensor of the .nb has an unknown quantization_format");
    return 0;
}

/* Checks the inputs or the outputs, reads their encodings, and frees `listed`. */
static int read_tensors(tensor_info *listed, const char *side, const tensor_shape *wanted, int count,
                        encoding *stored)
{
    if (!listed)
        return fail("nnsdk cannot list the tensors of this file; is it a .nb?");
    int status = listed->valid == 1 ? 0 : fail("nnsdk cannot list the tensors of this file; is it a .nb?");
    if (status == 0 && listed->num != (unsigned)count) {
        fprintf(stderr, "the .nb has %u %s and should have %d; run `prep board dims` on it\n", listed->num,
                side, count);
        status = -1;
    }
    for (int i = 0; status == 0 && i < count; i++) {
        const info *tensor = &listed->info[i];
        const unsigned room = sizeof tensor->sizes_of_dim / sizeof tensor->sizes_of_dim[0];
        if (check_sizes(&wanted[i], tensor->sizes_of_dim, tensor->dim_count, room) ||
            read_encoding(tensor, &stored[i]))
            status = -1;
    }
    aml_util_freeTensorInfo(listed);
    return status;
}

npu *npu_open(const char *path)
{
    size_t length;
    char *contents = read_file(path, &length); /* the two aml_util calls take the contents, not the path */
    npu *self = contents ? calloc(1, sizeof(npu) + sizeof(encoding) * (1 + MODEL.output_count)) : NULL;
    if (self && (length < 4 || memcmp(contents, "VPMN", 4) != 0)) {
        fprintf(stderr, "%s is not a .nb file\n", path);
    } else if (self &&
               !read_tensors(aml_util_getInputTensorInfo(contents), "inputs", &MODEL.input, 1,
                             self->stored) &&
               !read_tensors(aml_util_getOutputTensorInfo(contents), "outputs", MODEL.outputs,
                             MODEL.output_count, self->stored + 1)) {
        aml_config config = {
            .typeSize = sizeof config, .path = path, .modelType = ONNX, .nbgType = NN_NBG_FILE};
        if (!(self->context = aml_module_create(&config)))
            fail("aml_module_create failed; is the .nb for this chip and driver, and is galcore loaded?");
    }
    free(contents);
    if (self && self->context)
        return self;
    free(self);
    return NULL;
}

encoding npu_input(const npu *self) { return self->stored[0]; }

int npu_run(npu *self, void *input, float *const *outputs)
{
    const int bytes = (int)(MODEL.input.count * value_bytes(self->stored[0].type));
    nn_input given = {.typeSize = sizeof given, .size = bytes, .input = input, .input_type = BINARY_RAW_DATA};
    if (aml_module_input_set(self->context, &given) != 0)
        return fail("aml_module_input_set failed");
    aml_output_config_t config = {
        .typeSize = sizeof config, .mdType = CUSTOM_NETWORK, .format = AML_OUTDATA_RAW};
    const nn_output *got = aml_module_output_get(self->context, config);
    if (!got || got->num != (unsigned)MODEL.output_count)
        return fail("aml_module_output_get failed");
    for (int i = 0; i < MODEL.output_count; i++) {
        const encoding stored = self->stored[1 + i];
        if (got->out[i].size != MODEL.outputs[i].count * value_bytes(stored.type))
            return fail("an output's size in bytes does not fit its shape; run `prep board dims` on the .nb");
        dequantize(got->out[i].buf, MODEL.outputs[i].count, stored, outputs[i]);
    }
    return 0;
}

void npu_close(npu *self)
{
    if (self)
        aml_module_destroy(self->context);
    free(self);
}
