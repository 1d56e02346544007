/* The GPU back end: tile IR to PTX. */
#ifndef NAIAD_GPU_GPU_H
#define NAIAD_GPU_GPU_H

#include "gpu/explain/remark.h"
#include "ir/tensor_map.h"
#include "support/text.h"

/* How the tensor maps of one kernel are shared out. */
enum { MAX_BOX_MAPS = MAX_TENSOR_MAPS / 2, MAX_STREAM_MAPS = MAX_TENSOR_MAPS - MAX_BOX_MAPS };

enum { MULTIPROCESSOR_BYTES = 233472, SYSTEM_BYTES = 1024 /* of that, for each block */ }; /* on sm_90 */

/* What to give up of the shared memory that the compiler spends for speed. Each level includes those before it. */
typedef enum { THRIFT_NONE, THRIFT_NO_PRODUCER, THRIFT_TWO_STAGES, THRIFT_NO_RINGS } Thrift;

typedef enum { SHARED_ANY, SHARED_SWIZZLED, SHARED_PADDED, SHARED_PLAIN } SharedLayout;

typedef struct {
    int arch; /* 80 or 90; code for 80 runs on every later card */
    int num_warps, num_stages;
    int max_registers;          /* per thread; 0 leaves it to the assembler */
    int shared_limit;           /* bytes a block may use */
    SharedLayout shared_layout; /* to force, wherever the hardware allows */
    bool fuse_products;         /* whether ROUND_ANY lets a product fuse into a sum */
    bool line_info;
    bool is_dependent;      /* it may be launched before the kernel ahead of it has ended */
    bool starts_dependents; /* the kernel behind it may be launched early */
    bool is_for_old_driver; /* one before CUDA 12.5, under which a kernel cannot make its own tensor maps */
    bool explain;           /* whether to make remarks; the code is the same */
    uint8_t thrift;         /* a Thrift; the caller raises it if the kernel does not fit */
    int newest_ptx;         /* that the driver takes, 86 for 8.6; 0 with no driver */
    /* With inline PTX on a card, the target to name, 86 for sm_86, and the code then claims the newest PTX; else 0. */
    int capability;
} GpuOptions;

/* The entry takes the kernel's parameters in order, each as an integer of `scalar_bytes` bytes, and then its tensor
 * maps, each as `.param .align 64 .b8 name[128]`. */
typedef struct {
    const char *ptx;
    const char *entry;
    int threads;
    int registers;    /* an estimate of what a thread needs, for the compiler alone */
    int shared_bytes; /* dynamic */
    const TensorMapPlan *maps;
    int nmaps;
    /* If not 0, so many blocks stay on each multiprocessor. They lie along x alone, and loop over the programs. The
     * grid's three extents and the number of a counter then follow the kernel's own parameters, each as a .u32. */
    int residents;
    Remarks remarks;
    SharedRemarks shared;
} GpuProgram;

/* Passes over the IR, in the order in which they run. */
void gpu_choose_boxes(Kernel *kernel, const GpuOptions *options);
void gpu_unroll(Kernel *kernel, const GpuOptions *options);
void gpu_thin_packed_loads(Kernel *kernel, const GpuOptions *options);
void gpu_scale_maxima(Kernel *kernel, const GpuOptions *options);
void gpu_legalize(Kernel *kernel, const GpuOptions *options);
void gpu_orient_dots(Kernel *kernel, const GpuOptions *options);
void gpu_agree_on_scalars(Kernel *kernel);
void gpu_pipeline(Kernel *kernel, const GpuOptions *options);
void gpu_make_copies(Kernel *kernel);
void gpu_read_in_place(Kernel *kernel, const GpuOptions *options);

/* More warps than the options say, if a thread would need so many `registers` that it must spill. */
int gpu_better_warps(const Kernel *kernel, const GpuOptions *options, int registers);

/* The IR with the layout of each tile. */
void gpu_print_layouts(Text *out, Kernel *kernel, const GpuOptions *options);
/* Fails with FAULT_RESOURCES if the kernel needs more shared memory than there is. */
GpuProgram gpu_emit(Kernel *kernel, const GpuOptions *options);

#endif
