/* A stand-in; see vx.h. */
#include "vx.h"

#define VX_VIVANTE_IMPORT_KERNEL_FROM_FILE "vx_vivante_file"

vx_kernel vxImportKernelFromURL(vx_context, const vx_char *, const vx_char *);
