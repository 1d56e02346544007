/* The CPU back end: tile IR to C, for the system's compiler. docs/cpu.md explains the code that it writes. */
#ifndef NAIAD_CPU_CPU_H
#define NAIAD_CPU_CPU_H

#include "cpu/abi.h"
#include "ir/ir.h"

typedef struct {
    const Loc *loc;
    const char *text;
    Type type; /* of the condition */
} CpuAssertion;

typedef struct {
    const char *source; /* defines CPU_ENTRY_NAME, a CpuEntry */
    size_t scratch_bytes;
    uint64_t work; /* roughly the elements that one program computes; a loop counts as many trips */
    bool prints, has_dots;
    bool may_wait;    /* for another program, as any while loop may */
    uint64_t written; /* the arguments that it may write through, as written_roots gives them */
    uint64_t asked;   /* the bits of CpuCall.apart that it looks at */
    bool keeps_sums;  /* pending in its scratch memory, at `sums_offset`, for CpuRoutines.finish_sums */
    size_t sums_offset;
    const CpuAssertion *assertions;
    int nassertions;
} CpuProgram;

/* Do short masked work for every element, without testing whether any needs it. */
void cpu_flatten(Kernel *kernel);
/* Reverse the axes of every tile, if more accesses are then contiguous along their last. */
void cpu_mirror(Kernel *kernel);
/* Where a loop only accumulates a tile that is then reduced along its rows, reduce on each trip instead. */
void cpu_drop_accumulators(Kernel *kernel);
/* Leave only dots of int8, bf16, fp32 or fp64, no common arithmetic on tiles of fp16, and accesses whose contiguous
 * axis is their last. Fails for inline assembly. */
void cpu_legalize(Kernel *kernel);
/* Where a dot's operand is loaded just for it, give it `if (whole) BOX_LOAD else LOAD`. Such a box is never copied: the
 * dot, which follows at once, reads it where it lies. In either branch, what lies beyond the box's extents is zero or
 * is never stored. */
void cpu_borrow_operands(Kernel *kernel);
bool has_dots(const Kernel *kernel);
CpuProgram cpu_emit(const Kernel *kernel);

/* The text of standalone.inc, with all that it includes. */
extern const char cpu_standalone_support[];

/* Each level has all that the one before it has. */
typedef enum { CPU_PORTABLE, CPU_AVX2, CPU_AVX512 } CpuLevel;

/* The highest that this processor has. */
CpuLevel cpu_level(void);
CpuRoutines cpu_routines(CpuLevel level);

#endif
