/* Dots: dot.c, wgmma.c and tcgen05.c. */
#ifndef NAIAD_GPU_LOWER_MMA_H
#define NAIAD_GPU_LOWER_MMA_H

#include "gpu/lower/lowering.h"

void lower_dot(Lowering *l, const Inst *dot);
void lower_wgmma(Lowering *l, const Inst *dot);
void lower_tcgen05(Lowering *l, const Inst *dot);
/* Of both: all of a matrix descriptor but its address, and which operand is to be made ready first. */
uint64_t descriptor_fields(const SharedTile *shared, const Type *type, bool is_transposed);
int first_operand_to_prepare(const Inst *dot);
/* A dot's operand in shared memory: the ring slot that it is, or else a copy. */
SharedTile shared_operand(Lowering *l, const Inst *dot, int operand);
/* The registers that give one tensor-core instruction its A, whose first element has index `first`. */
void a_fragment(Lowering *l, const Inst *dot, const Tile *a, uint32_t first, Reg **words);
/* The tensor cores keep fp16 sums two to a register, which stands at the index of the first. */
Tile accumulator_words(Lowering *l, const Inst *dot, const Tile *elements);
void define_accumulator(Lowering *l, const Inst *dot, const Tile *words);
/* Tensor-core instructions go along K in steps. */
int step_count(const Inst *dot);
uint32_t step_index(const Inst *dot, int operand, int step);
/* Such as "f32.f16.f16". */
const char *dot_types(Lowering *l, const Inst *dot);

#endif
