/* A stand-in; see vx.h. */
#include "vx.h"

typedef struct {
    vx_uint32 num_of_dims, *sizes;
    vx_enum data_format, quant_format;
    union {
        struct {
            vx_int8 fixed_point_pos;
        } dfp;
        struct {
            float scale;
            vx_int32 zeroPoint;
        } affine;
    } quant_data;
} vx_tensor_create_params_t;

vx_tensor vxCreateTensor2(vx_context, const vx_tensor_create_params_t *, vx_size);
