/* A stand-in for the part of the OpenVX headers that the host code uses. */
#ifndef STAND_IN_VX_H
#define STAND_IN_VX_H

#include <stddef.h>
#include <stdint.h>

typedef char vx_char;
typedef int8_t vx_int8;
typedef int32_t vx_int32, vx_enum, vx_status;
typedef uint32_t vx_uint32;
typedef size_t vx_size;
typedef struct _vx_reference *vx_reference;
typedef struct _vx_context *vx_context;
typedef struct _vx_graph *vx_graph;
typedef struct _vx_kernel *vx_kernel;
typedef struct _vx_node *vx_node;
typedef struct _vx_parameter *vx_parameter;
typedef struct _vx_meta_format *vx_meta_format;
typedef struct _vx_tensor_t *vx_tensor;

enum { VX_FAILURE = -1, VX_SUCCESS };
enum { VX_TYPE_INT8 = 2, VX_TYPE_UINT8, VX_TYPE_INT16, VX_TYPE_UINT16, VX_TYPE_FLOAT32 = 10, VX_TYPE_FLOAT16 = 15 };
enum { VX_QUANT_NONE, VX_QUANT_DYNAMIC_FIXED_POINT, VX_QUANT_AFFINE_SCALE };
enum { VX_INPUT, VX_READ_ONLY, VX_WRITE_ONLY, VX_MEMORY_TYPE_HOST };
enum { VX_KERNEL_PARAMETERS, VX_PARAMETER_DIRECTION, VX_PARAMETER_META_FORMAT };
enum { VX_TENSOR_NUMBER_OF_DIMS, VX_TENSOR_DIMS, VX_TENSOR_DATA_TYPE, VX_TENSOR_QUANT_FORMAT };
enum { VX_TENSOR_FIXED_POINT_POSITION = 4, VX_TENSOR_SCALE, VX_TENSOR_ZERO_POINT };

vx_context vxCreateContext(void);
vx_graph vxCreateGraph(vx_context);
vx_node vxCreateGenericNode(vx_graph, vx_kernel);
vx_status vxGetStatus(vx_reference);
vx_status vxSetParameterByIndex(vx_node, vx_uint32, vx_reference);
vx_status vxIdentifyGraphInputsAndOutputs(vx_graph, vx_uint32, vx_reference *, vx_uint32, vx_reference *);
vx_status vxVerifyGraph(vx_graph);
vx_status vxProcessGraph(vx_graph);
vx_status vxCopyTensorPatch(vx_tensor, vx_size, const vx_size *, const vx_size *, const vx_size *, void *, vx_enum,
                            vx_enum);
vx_status vxQueryKernel(vx_kernel, vx_enum, void *, vx_size);
vx_parameter vxGetKernelParameterByIndex(vx_kernel, vx_uint32);
vx_status vxQueryParameter(vx_parameter, vx_enum, void *, vx_size);
vx_status vxQueryMetaFormatAttribute(vx_meta_format, vx_enum, void *, vx_size);
vx_status vxReleaseParameter(vx_parameter *);
vx_status vxReleaseTensor(vx_tensor *);
vx_status vxReleaseKernel(vx_kernel *);
vx_status vxReleaseNode(vx_node *);
vx_status vxReleaseGraph(vx_graph *);
vx_status vxReleaseContext(vx_context *);

#endif
