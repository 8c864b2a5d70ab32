/* What Khadas's real libraries need of a board, besides the calls of ../openvx.c. It is built on the headers of
 * Khadas's package, and preloaded. */
#define _GNU_SOURCE
#include <dlfcn.h>

#include <vsi_nn_pub.h>

#include "../openvx.c"

int access(const char *path, int mode)
{
    int (*real)(const char *, int) = dlsym(RTLD_NEXT, "access");
    return strcmp(path, "/dev/galcore") == 0 ? 0 : real(path, mode);
}

int aml_util_getHardwareStatus(int *chip, int *power, int *version)
{
    *chip = 0x88;
    return 0;
}

vx_status vxQueryHardwareCaps(vx_context context, const vx_hardware_caps_params_t *caps, vx_size size)
{
    return VX_SUCCESS;
}

vx_status vxSetGraphAttribute(vx_graph graph, vx_enum name, const void *value, vx_size size) { return VX_SUCCESS; }
vx_status vxSetNodeAttribute(vx_node node, vx_enum name, const void *value, vx_size size) { return VX_SUCCESS; }
vx_status vxSetTensorAttribute(vx_tensor tensor, vx_enum name, const void *value, vx_size size) { return VX_SUCCESS; }
vx_status vxSetReferenceName(vx_reference object, const vx_char *name) { return VX_SUCCESS; }
vx_status vxFlushHandle(vx_reference object) { return VX_SUCCESS; }
vx_status vxReleaseTensorAddressing(vx_tensor_addressing *addressing) { return VX_SUCCESS; }

vx_tensor_addressing vxCreateTensorAddressing(vx_context context, vx_uint32 *sizes, vx_uint32 *strides, vx_uint8 rank)
{
    return OBJECT(vx_tensor_addressing);
}

vx_tensor vxCreateTensorFromHandle2(vx_context context, const vx_tensor_create_params_t *wanted, vx_size size,
                                    const vx_tensor_addressing addressing, void *const memory, vx_enum type)
{
    vx_tensor tensor = vxCreateTensor2(context, wanted, size);
    tensor->memory = memory;
    return tensor;
}

vx_status vxSwapTensorHandle(vx_tensor tensor, void *next, void **previous)
{
    if (previous)
        *previous = tensor->memory;
    if (next)
        tensor->memory = next;
    return VX_SUCCESS;
}

/* KSNN's converter writes this one function of a libnn_*.so for the model. Here it takes the .nb's tensors. */
vsi_nn_graph_t *vnn_CreateModel(const char *path)
{
    char *nb = load_nb(path);
    if (!nb)
        return NULL;
    const unsigned outputs = count_of(nb, OUTPUTS);
    vsi_nn_graph_t *graph = vsi_nn_CreateGraph(vsi_nn_CreateContext(), 1 + outputs, 1);
    vsi_nn_SetGraphInputs(graph, NULL, 1);
    vsi_nn_SetGraphOutputs(graph, NULL, outputs);
    vsi_nn_node_t *node = vsi_nn_AddNode(graph, VSI_NN_OP_NBG, 1, outputs, NULL);
    node->nn_param.nbg.type = VSI_NN_NBG_FILE;
    node->nn_param.nbg.url = path;
    for (unsigned i = 0; i <= outputs; i++) {
        const record listed = i < outputs ? record_of(nb, OUTPUTS, i) : record_of(nb, INPUTS, 0);
        vsi_nn_tensor_attr_t tensor = {.dim_num = listed.rank};
        for (unsigned axis = 0; axis < listed.rank; axis++)
            tensor.size[axis] = listed.sizes[axis];
        tensor.dtype.vx_type = OPENVX_TYPES[listed.type];
        tensor.dtype.qnt_type = listed.quantizer;
        if (listed.quantizer == VSI_NN_QNT_TYPE_DFP)
            tensor.dtype.fl = listed.fl;
        if (listed.quantizer == VSI_NN_QNT_TYPE_AFFINE_ASYMMETRIC)
            tensor.dtype.scale = listed.scale, tensor.dtype.zero_point = listed.zero_point;
        const vsi_nn_tensor_id_t id = vsi_nn_AddTensor(graph, VSI_NN_TENSOR_ID_AUTO, &tensor, NULL);
        if (i < outputs)
            graph->output.tensors[i] = node->output.tensors[i] = id;
        else
            graph->input.tensors[0] = node->input.tensors[0] = id;
    }
    free(nb);
    return vsi_nn_SetupGraph(graph, FALSE) == VSI_SUCCESS ? graph : NULL;
}
