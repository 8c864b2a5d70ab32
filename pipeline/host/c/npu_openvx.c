/* The back end for plain OpenVX, which `make NPU=openvx` builds. It needs only the driver's libOpenVX, on a
 * board or in the vendor's simulator, and copies the tensors' bytes without converting them. */
#include "npu.h"

#ifdef WITH_OPENVX

#include <VX/vx.h>
#include <VX/vx_khr_import_kernel.h>
#include <VX/vx_khr_nn.h>

#include "nb.h"

/* The headers of the board and of the simulator differ in this. */
#if defined(VX_VA40_EXT_SUPPORT) && VX_VA40_EXT_SUPPORT
typedef vx_size axis_length;
#else
typedef vx_uint32 axis_length;
#endif

/* OpenVX's code for each of the header's. */
static const vx_enum TYPES[] = {VX_TYPE_FLOAT32, VX_TYPE_FLOAT16, VX_TYPE_UINT8,
                                VX_TYPE_INT8,    VX_TYPE_UINT16,  VX_TYPE_INT16};

typedef struct {
    nb_tensor listed;
    encoding stored;
    vx_tensor tensor;
} port;

struct npu {
    vx_context context;
    vx_graph graph;
    vx_kernel kernel;
    vx_node node;
    void *bytes; /* room for the largest output */
    nb_order order;
    port ports[]; /* the input, then the outputs as the .nb lists them */
};

static int exists(void *object) { return object && vxGetStatus((vx_reference)object) == VX_SUCCESS; }

static int succeeded(vx_status status, const char *call)
{
    if (status != VX_SUCCESS)
        fprintf(stderr, "%s failed with status %d\n", call, (int)status);
    return status == VX_SUCCESS;
}

/* Takes the tensors from the header, as nnsdk does. */
static int read_ports(npu *self, const nb_file *file)
{
    if (nb_check_tables(file) || nb_check_count("inputs", nb_word(file, NB_COUNTS), 1) ||
        nb_check_count("outputs", nb_word(file, NB_COUNTS + 4), MODEL.output_count))
        return -1;
    const char *outputs = file->contents + nb_word(file, NB_SECTIONS + 8);
    memcpy(&self->ports[0].listed, file->contents + nb_word(file, NB_SECTIONS), sizeof(nb_tensor));
    for (int i = 0; i < MODEL.output_count; i++)
        memcpy(&self->ports[1 + i].listed, outputs + (size_t)NB_RECORD * i, sizeof(nb_tensor));
    return 0;
}

static int query_tensor(vx_meta_format meta, nb_tensor *listed)
{
    vx_size rank = 0, sizes[NB_AXES] = {0};
    vx_enum type = 0, quantizer = 0;
    vx_int8 fraction_length = 0;
    if (vxQueryMetaFormatAttribute(meta, VX_TENSOR_NUMBER_OF_DIMS, &rank, sizeof rank) || rank > NB_AXES ||
        vxQueryMetaFormatAttribute(meta, VX_TENSOR_DIMS, sizes, rank * sizeof(vx_size)) ||
        vxQueryMetaFormatAttribute(meta, VX_TENSOR_DATA_TYPE, &type, sizeof type) ||
        vxQueryMetaFormatAttribute(meta, VX_TENSOR_QUANT_FORMAT, &quantizer, sizeof quantizer))
        return -1;
    if (quantizer == VX_QUANT_DYNAMIC_FIXED_POINT &&
        vxQueryMetaFormatAttribute(meta, VX_TENSOR_FIXED_POINT_POSITION, &fraction_length, sizeof(vx_int8)))
        return -1;
    if (quantizer == VX_QUANT_AFFINE_SCALE &&
        (vxQueryMetaFormatAttribute(meta, VX_TENSOR_SCALE, &listed->scale, sizeof listed->scale) ||
         vxQueryMetaFormatAttribute(meta, VX_TENSOR_ZERO_POINT, &listed->zero_point, sizeof(vx_int32))))
        return -1;
    listed->rank = (uint32_t)rank;
    for (vx_size axis = 0; axis < rank; axis++)
        listed->sizes[axis] = (uint32_t)sizes[axis];
    while (listed->type < sizeof TYPES / sizeof TYPES[0] && TYPES[listed->type] != type)
        listed->type++;
    listed->quantizer = (uint32_t)quantizer; /* OpenVX's codes are the header's */
    listed->fraction_length = fraction_length;
    return 0;
}

/* For any other format, such as acuitylite's, the driver lists the tensors: the inputs, then the outputs. */
static int query_ports(npu *self)
{
    vx_uint32 count = 0, inputs = 0;
    int failed = vxQueryKernel(self->kernel, VX_KERNEL_PARAMETERS, &count, sizeof count) != VX_SUCCESS;
    for (vx_uint32 i = 0; !failed && i < count; i++) {
        vx_parameter parameter = vxGetKernelParameterByIndex(self->kernel, i);
        vx_enum direction = 0;
        vx_meta_format meta = NULL;
        failed = vxQueryParameter(parameter, VX_PARAMETER_DIRECTION, &direction, sizeof direction) ||
                 vxQueryParameter(parameter, VX_PARAMETER_META_FORMAT, &meta, sizeof meta) ||
                 (i <= (vx_uint32)MODEL.output_count && query_tensor(meta, &self->ports[i].listed));
        inputs += direction == VX_INPUT;
        vxReleaseParameter(&parameter);
    }
    if (failed)
        return nb_fail("the driver cannot list the tensors of this .nb; convert the model with Khadas's toolkit");
    return nb_check_count("inputs", inputs, 1) || nb_check_count("outputs", count - inputs, MODEL.output_count);
}

static port *output_port(npu *self, int output) { return &self->ports[1 + self->order.listed_as[output]]; }

static int check_ports(npu *self)
{
    if (nb_check_tensor(&self->ports[0].listed, NB_AXES, &MODEL.input, &self->ports[0].stored))
        return -1;
    size_t largest = 1;
    for (int i = 0; i < MODEL.output_count; i++) {
        port *output = output_port(self, i);
        if (nb_check_tensor(&output->listed, NB_AXES, &MODEL.outputs[i], &output->stored))
            return -1;
        largest = MODEL.outputs[i].count > largest ? MODEL.outputs[i].count : largest;
    }
    return (self->bytes = malloc(largest * sizeof(float))) ? 0 : nb_fail("out of memory");
}

static int import_kernel(npu *self, const char *path)
{
    if (!exists(self->context = vxCreateContext())) {
        self->context = NULL;
        return nb_fail("vxCreateContext failed; is galcore loaded, and may this user open /dev/galcore?");
    }
    if (!exists(self->kernel = vxImportKernelFromURL(self->context, VX_VIVANTE_IMPORT_KERNEL_FROM_FILE, path))) {
        self->kernel = NULL;
        return nb_fail("the driver cannot load this .nb; is it whole, and for this chip and driver?");
    }
    return 0;
}

static vx_tensor create_tensor(vx_context context, const nb_tensor *listed)
{
    axis_length sizes[NB_AXES];
    for (uint32_t axis = 0; axis < listed->rank; axis++)
        sizes[axis] = listed->sizes[axis];
    vx_tensor_create_params_t wanted = {.num_of_dims = listed->rank,
                                        .sizes = sizes,
                                        .data_format = TYPES[listed->type],
                                        .quant_format = (vx_enum)listed->quantizer};
    if (listed->quantizer == NB_FIXED_POINT) {
        wanted.quant_data.dfp.fixed_point_pos = (vx_int8)listed->fraction_length;
    } else if (listed->quantizer == NB_AFFINE) {
        wanted.quant_data.affine.scale = listed->scale;
        wanted.quant_data.affine.zeroPoint = listed->zero_point;
    }
    vx_tensor tensor = vxCreateTensor2(context, &wanted, sizeof wanted);
    return exists(tensor) ? tensor : NULL;
}

/* The calls that nnsdk makes through ovxlib. The node is wired as the trailer says, which may be another order
 * than the header's. That is right only together with vxIdentifyGraphInputsAndOutputs, in the header's order:
 * the board's driver writes output i to the graph's output i, and to the node's only where the graph has none. */
static int build_graph(npu *self)
{
    const int count = 1 + MODEL.output_count;
    vx_reference *tensors = calloc((size_t)count, sizeof(vx_reference));
    int built = tensors && exists(self->graph = vxCreateGraph(self->context));
    for (int i = 0; built && i < count; i++) {
        self->ports[i].tensor = create_tensor(self->context, &self->ports[i].listed);
        built = (tensors[i] = (vx_reference)self->ports[i].tensor) != NULL;
    }
    built = built && exists(self->node = vxCreateGenericNode(self->graph, self->kernel));
    for (int i = 0; built && i < count; i++) {
        const vx_reference tensor = tensors[i ? 1 + self->order.wired_to[i - 1] : 0];
        built = succeeded(vxSetParameterByIndex(self->node, (vx_uint32)i, tensor), "vxSetParameterByIndex");
    }
    built = built &&
            succeeded(vxIdentifyGraphInputsAndOutputs(self->graph, 1, tensors, (vx_uint32)count - 1, tensors + 1),
                      "vxIdentifyGraphInputsAndOutputs") &&
            succeeded(vxVerifyGraph(self->graph), "vxVerifyGraph");
    free(tensors);
    return built ? 0 : nb_fail("the driver does not take this .nb; is it for this chip and driver?");
}

npu *npu_open(const char *path)
{
    nb_file file = {0};
    npu *self = calloc(1, sizeof(npu) + sizeof(port) * (1 + MODEL.output_count));
    int failed = self ? nb_read(path, &file) || nb_find_order(&file, &self->order) : nb_fail("out of memory");
    if (!failed && nb_has_tables(&file))
        failed = read_ports(self, &file) || check_ports(self) || import_kernel(self, path);
    else if (!failed)
        failed = import_kernel(self, path) || query_ports(self) || check_ports(self);
    free(file.contents);
    if (!failed && build_graph(self) == 0)
        return self;
    npu_close(self);
    return NULL;
}

encoding npu_input(const npu *self) { return self->ports[0].stored; }

static int copy_tensor(const port *copied, void *bytes, vx_enum usage)
{
    vx_size start[NB_AXES] = {0}, end[NB_AXES], strides[NB_AXES], stride = value_bytes(copied->stored.type);
    for (uint32_t axis = 0; axis < copied->listed.rank; axis++) {
        end[axis] = copied->listed.sizes[axis];
        strides[axis] = stride;
        stride *= end[axis];
    }
    const vx_status status =
        vxCopyTensorPatch(copied->tensor, copied->listed.rank, start, end, strides, bytes, usage, VX_MEMORY_TYPE_HOST);
    return succeeded(status, "vxCopyTensorPatch");
}

int npu_run(npu *self, void *input, float *const *outputs)
{
    if (!copy_tensor(self->ports, input, VX_WRITE_ONLY) || !succeeded(vxProcessGraph(self->graph), "vxProcessGraph"))
        return -1;
    for (int i = 0; i < MODEL.output_count; i++) {
        const port *output = output_port(self, i);
        if (!copy_tensor(output, self->bytes, VX_READ_ONLY))
            return -1;
        dequantize(self->bytes, MODEL.outputs[i].count, output->stored, outputs[i]);
    }
    return 0;
}

void npu_close(npu *self)
{
    if (!self)
        return;
    if (exists(self->node))
        vxReleaseNode(&self->node);
    if (exists(self->graph))
        vxReleaseGraph(&self->graph);
    for (int i = 0; i <= MODEL.output_count; i++)
        if (self->ports[i].tensor)
            vxReleaseTensor(&self->ports[i].tensor);
    if (self->kernel)
        vxReleaseKernel(&self->kernel);
    if (self->context)
        vxReleaseContext(&self->context);
    free(self->order.listed_as);
    free(self->bytes);
    free(self);
}

#endif
