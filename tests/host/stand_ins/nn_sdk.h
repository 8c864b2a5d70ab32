/* A stand-in for the part of nnsdk's header that the host code uses. */
#ifndef STAND_IN_NN_SDK_H
#define STAND_IN_NN_SDK_H

enum { CAFFE = 0, ONNX = 4 };
enum { NN_NBG_FILE, NN_NBG_MEMORY };
enum { RGB24_RAW_DATA, TENSOR_RAW_DATA, QTENSOR_RAW_DATA, BINARY_RAW_DATA };
enum { CUSTOM_NETWORK = 99 };
enum { AML_OUTDATA_FLOAT32, AML_OUTDATA_RAW };

typedef struct {
    int typeSize;
    const char *path;
    int modelType, nbgType;
} aml_config;
typedef struct {
    int typeSize, input_index, size;
    unsigned char *input;
    int input_type;
} nn_input;
typedef struct {
    int typeSize, mdType, format;
} aml_output_config_t;
typedef struct {
    unsigned size;
    unsigned char *buf;
} outBuf_t;
typedef struct {
    unsigned num;
    outBuf_t out[32];
} nn_output;
typedef struct {
    unsigned dim_count, sizes_of_dim[4], data_format, quantization_format;
    int fixed_point_pos;
    float TF_scale;
    int TF_zeropoint;
} info;
typedef struct {
    unsigned valid, num;
    info *info;
} tensor_info;

void *aml_module_create(aml_config *config);
int aml_module_input_set(void *context, nn_input *input);
void *aml_module_output_get(void *context, aml_output_config_t config);
int aml_module_destroy(void *context);
tensor_info *aml_util_getInputTensorInfo(const char *contents);
tensor_info *aml_util_getOutputTensorInfo(const char *contents);
void aml_util_freeTensorInfo(tensor_info *listed);

#endif
