/* Which instruction computes each dot, and which way round. */
#ifndef NAIAD_GPU_SCHEDULE_DOTS_H
#define NAIAD_GPU_SCHEDULE_DOTS_H

#include "analysis/access.h"
#include "gpu/layout/dots.h"
#include "gpu/schedule/schedule.h"

/* What the dot would get as it stands. */
DotUnit best_unit(const Schedule *s, const Inst *dot);
/* Sets attr.unit, once the dots have their last form. */
void choose_dot_units(Kernel *kernel, Schedule *s);
/* Whether each trip computes it element by element from what it loads. */
bool is_decoded_operand(const Inst *dot, int operand);
/* In each thread. */
int sum_registers(const Schedule *s, const Inst *dot);
bool has_large_sums(const Schedule *s, const Inst *dot);

/* Dots of one block that add to one another's results make one product. */
const Inst *end_of_product(const Inst *dot);

typedef struct {
    const Kernel *kernel;
    const ValueFacts *facts;
    Accesses accesses;
} KernelFacts;

/* May add unused instructions to the kernel. */
KernelFacts gather_facts(Kernel *kernel);

bool choose_transposition(Schedule *s, const KernelFacts *known, const Inst *dot);

/* For a dot that is decoded in parts, by threads that start with few registers. */
void shrink_parts(Schedule *s, Inst *dot);

#endif
