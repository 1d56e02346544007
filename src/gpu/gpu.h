/* The GPU back end: tile IR to PTX. */
#ifndef NAIAD_GPU_GPU_H
#define NAIAD_GPU_GPU_H

#include "gpu/explain/remark.h"
#include "gpu/lower/allocations.h"
#include "gpu/schedule/schedule.h"
#include "ir/tensor_map.h"
#include "support/text.h"

/* The entry takes the kernel's parameters in order, each as an integer of `scalar_bytes` bytes; then any that its
 * GridRule asks for, each as a .u32; and then its tensor maps, each as `.param .align 64 .b8 name[128]`. */
typedef struct {
    const char *ptx;
    const char *entry;
    int threads;
    int registers;    /* an estimate of what a thread needs, for the compiler alone */
    int shared_bytes; /* dynamic */
    const TensorMapPlan *maps;
    int nmaps;
    GridRule grid;
    bool is_dependent; /* it waits by itself for the kernel ahead of it */
    Remarks remarks;
    Costs costs;
    SharedRemarks shared;
} GpuProgram;

/* The IR with the layout of each tile. */
void gpu_print_layouts(Text *out, Kernel *kernel, Schedule *s);
/* Fails with FAULT_RESOURCES if the schedule does not fit the card. The code is the same whether or not it `explains`.
 */
GpuProgram gpu_emit(Kernel *kernel, Schedule *s, bool explains);

#endif
