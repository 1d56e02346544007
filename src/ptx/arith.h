/* Integer and predicate steps that fold as they are built. Constant addends are kept outermost, where they end up as
 * the offset field of a load or store. Arithmetic wraps at the operands' width. */
#ifndef NAIAD_PTX_ARITH_H
#define NAIAD_PTX_ARITH_H

#include "ptx/code.h"

Reg *int_add(Code *c, Reg *x, Reg *y);
Reg *int_sub(Code *c, Reg *x, Reg *y);
Reg *int_mul(Code *c, Reg *x, Reg *y);
Reg *add_constant(Code *c, Reg *x, int64_t number);
Reg *mul_constant(Code *c, Reg *x, int64_t number);
Reg *and_constant(Code *c, Reg *x, uint64_t mask);
Reg *or_constant(Code *c, Reg *x, uint64_t bits);
Reg *xor_constant(Code *c, Reg *x, uint64_t mask);
/* Left, or logically right if `count` is negative. */
Reg *shift_by(Code *c, Reg *x, int count);
/* To another width, by truncating or extending. */
Reg *resize(Code *c, Reg *x, Width to, bool is_signed);
/* A 32-bit register whose low `count` bits are those of `x`. */
Reg *low_bits_of(Code *c, Reg *x, int count);
/* A 64-bit address plus a signed count of elements. */
Reg *step_address(Code *c, Reg *address, Reg *count, int element_bytes);
/* The XOR of image[i] over the set bits i of `x`. */
Reg *linear_image(Code *c, Reg *x, int count, const uint32_t *image);

/* `test` is as in setp: "lt.s", "eq.b", ... */
Reg *compare(Code *c, const char *test, Reg *x, Reg *y);
/* Whether one integer is less than another, if what is known of their bits settles that; otherwise NULL. */
Reg *decided_order(Code *c, const Reg *x, const Reg *y, bool or_equal);
Reg *any_bit_of(Code *c, Reg *x, uint64_t mask);
Reg *no_bit_of(Code *c, Reg *x, uint64_t mask);
Reg *truth(Code *c, bool value);
bool is_truth(const Reg *predicate, bool value);
Reg *both(Code *c, Reg *p, Reg *q);
Reg *either(Code *c, Reg *p, Reg *q);
Reg *negation(Code *c, Reg *p);
Reg *choose(Code *c, Reg *p, Reg *if_true, Reg *if_false);

/* An element of 1 byte lives in the low bits of a 32-bit register, under junk; others fill a register of their own. */
Width element_width(int bytes);
/* Up to four bytes' worth of elements as one register, and back. */
Reg *pack(Code *c, int bytes, int count, Reg *const *elements);
Reg *unpack(Code *c, int bytes, Reg *word, int part);
/* Two halves as one register, of each of which only the bits of `mask` matter. */
Reg *pack_fields(Code *c, Reg *const *halves, uint64_t mask);

/* The operands for "[$+$]". */
void split_address(Code *c, Reg *address, Reg **operands);
/* "{$, $, ...}". */
const char *vector_text(Code *c, int count);

/* From `lane` of the same warp, for any width. `mode` is "idx", "bfly", "up" or "down". */
Reg *shuffle(Code *c, const char *mode, Reg *x, Reg *lane);
Reg *vote_all(Code *c, Reg *p);
/* A bit for each lane in which it holds. */
Reg *vote_ballot(Code *c, Reg *p);

#endif
