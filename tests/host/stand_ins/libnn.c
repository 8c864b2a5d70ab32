/* A stand-in for the libnn_*.so that KSNN's converter writes, with the faults that the real ones show under qemu.
 * Where those would corrupt memory or crash, this one notes it in `crashed`. */
#include <math.h>

#include "nb_tables.h"

#define SLOTS 8

typedef struct {
    record listed;
    char *bytes;
} tensor;

static char path[4096];
static unsigned outputs;
static tensor tensors[64]; /* the input, then the outputs */

void *graph;
tensor *input_tensor[SLOTS], *output_tensor[SLOTS];
int crashed;

/* A real library has its tensors compiled in. This one has those of `own_nb`. */
int NPU_CreateNeuralNetwork(const char *nb_path, const char *own_nb)
{
    char *nb = load_nb(own_nb);
    strcpy(path, nb_path);
    memset(input_tensor, 0, sizeof input_tensor);
    memset(output_tensor, 0, sizeof output_tensor);
    crashed = 0;
    if (!(graph = nb ? tensors : NULL))
        return -1;
    outputs = count_of(nb, OUTPUTS);
    for (unsigned i = 0; i <= outputs; i++)
        tensors[i].listed = record_of(nb, i ? OUTPUTS : INPUTS, i ? i - 1 : 0);
    free(nb);
    return 0;
}

int NPU_GetOutputTensorNum(void) { return (int)outputs; }

record NPU_GetInputTensor(int index)
{
    crashed |= !graph;
    return (input_tensor[index] = tensors)->listed;
}

record NPU_GetOutputTensor(int index)
{
    crashed |= !graph || index >= SLOTS; /* `graph` lies behind the slots */
    return (output_tensor[index % SLOTS] = &tensors[1 + index])->listed;
}

int vsi_nn_CopyDataToTensor(void *given_graph, tensor *to, const void *bytes)
{
    if (given_graph != graph || to != tensors)
        return -1;
    write_input(path, bytes, bytes_of(to->listed));
    return 0;
}

int NPU_ProcessGraph(void)
{
    for (unsigned i = 0; i < outputs; i++) {
        size_t length;
        free(tensors[1 + i].bytes);
        if (!(tensors[1 + i].bytes = answer(path, i, &length)))
            return -1;
    }
    return 0;
}

void *vsi_nn_ConvertTensorToData(void *given_graph, tensor *from)
{
    if (given_graph != graph || !from)
        return NULL;
    return memcpy(malloc(bytes_of(from->listed)), from->bytes, bytes_of(from->listed));
}

void vsi_nn_Free(void *bytes) { free(bytes); }

/* Subnormal numbers become zero. */
static float from_half(uint16_t half)
{
    const int exponent = half >> 10 & 31;
    return exponent ? (half >> 15 ? -1 : 1) * ldexpf(1024 + (half & 1023), exponent - 25) : 0;
}

/* It writes nothing for a float32 output. */
int NPU_ConvertTensorToData_F32(int index, float *values)
{
    const record listed = tensors[1 + index].listed;
    const void *bytes = tensors[1 + index].bytes;
    for (size_t i = 0; listed.type != 0 && i < values_of(listed); i++) {
        if (listed.type == 1)
            values[i] = from_half(((const uint16_t *)bytes)[i]);
        else if (listed.type == 2)
            values[i] = (float)(((const uint8_t *)bytes)[i] - listed.zero_point) * listed.scale;
        else
            values[i] = ldexpf(listed.type == 3 ? ((const int8_t *)bytes)[i] : ((const int16_t *)bytes)[i], -listed.fl);
    }
    return 0;
}
