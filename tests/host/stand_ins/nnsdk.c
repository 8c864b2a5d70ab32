/* A stand-in for libnnsdk. It lists the tensors in a .nb's header, writes the input that it is given to
 * "<.nb>.input", and answers with the bytes of "<.nb>.output<i>". It computes nothing. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nn_sdk.h"

typedef struct {
    char path[4096];
    nn_output outputs;
} module;

static unsigned word(const char *at)
{
    unsigned value;
    memcpy(&value, at, 4);
    return value;
}

static tensor_info *list(const char *contents, int side)
{
    tensor_info *listed = malloc(sizeof *listed);
    *listed = (tensor_info){1, word(contents + 84 + 4 * side), NULL};
    listed->info = calloc(listed->num, sizeof(info));
    for (unsigned i = 0; i < listed->num; i++) {
        const char *record = contents + word(contents + 376 + 8 * side) + 116 * i;
        memcpy(&listed->info[i].dim_count, record, 4);
        memcpy(listed->info[i].sizes_of_dim, record + 4, 16);
        listed->info[i].data_format = word(record + 28);
        listed->info[i].quantization_format = word(record + 36);
        listed->info[i].fixed_point_pos = (int)word(record + 40);
        memcpy(&listed->info[i].TF_scale, record + 44, 4);
        listed->info[i].TF_zeropoint = (int)word(record + 48);
    }
    return listed;
}

tensor_info *aml_util_getInputTensorInfo(const char *contents) { return list(contents, 0); }
tensor_info *aml_util_getOutputTensorInfo(const char *contents) { return list(contents, 1); }

void aml_util_freeTensorInfo(tensor_info *listed)
{
    free(listed->info);
    free(listed);
}

void *aml_module_create(aml_config *config)
{
    assert(config->typeSize == sizeof *config && config->modelType == ONNX && config->nbgType == NN_NBG_FILE);
    module *self = calloc(1, sizeof *self);
    strcpy(self->path, config->path);
    return self;
}

int aml_module_input_set(void *context, nn_input *input)
{
    assert(input->typeSize == sizeof *input && input->input_index == 0 &&
           input->input_type == BINARY_RAW_DATA);
    char path[4200];
    sprintf(path, "%s.input", ((module *)context)->path);
    FILE *file = fopen(path, "wb");
    fwrite(input->input, 1, input->size, file);
    return fclose(file);
}

void *aml_module_output_get(void *context, aml_output_config_t config)
{
    assert(config.typeSize == sizeof config && config.mdType == CUSTOM_NETWORK &&
           config.format == AML_OUTDATA_RAW);
    module *self = context;
    for (;;) {
        char path[4200];
        sprintf(path, "%s.output%u", self->path, self->outputs.num);
        FILE *file = fopen(path, "rb");
        if (!file)
            return self->outputs.num ? &self->outputs : NULL;
        outBuf_t *output = &self->outputs.out[self->outputs.num++];
        fseek(file, 0, SEEK_END);
        output->buf = malloc(output->size = (unsigned)ftell(file));
        rewind(file);
        output->size = (unsigned)fread(output->buf, 1, output->size, file);
        fclose(file);
    }
}

int aml_module_destroy(void *context)
{
    module *self = context;
    for (unsigned i = 0; i < self->outputs.num; i++)
        free(self->outputs.out[i].buf);
    free(self);
    return 0;
}
