/* What the parts of the emitter share. Values are passed about as C expressions, in text. */
#ifndef NAIAD_CPU_EMITTER_H
#define NAIAD_CPU_EMITTER_H

#include "cpu/cpu.h"
#include "cpu/fusion.h"
#include "support/text.h"

typedef struct {
    size_t begin, end;
    int last_use;
} Lease;

typedef struct {
    Context *ctx;
    Fusion fusion;
    Text *out;
    int depth, names;
    int position;              /* of the instruction being emitted */
    uint64_t trips;            /* a guess at how often it runs */
    const char **homes;        /* by value id: a scalar's expression, or a pointer to a stored tile */
    const char **pending_dots; /* by the id of a dot's result: the CpuDot to which it is deferred, if any */
    const char *
        *paddings; /* by the id of a stored tile of one row: where its elements begin to be all alike, if known */
    uint64_t summed_roots; /* the arguments whose atomic sums may be left pending */
    const int *uses;       /* by value id */
    VEC(Lease) leases;     /* of scratch memory, in the order of their addresses */
    VEC(CpuAssertion) assertions;
    CpuProgram program;
} Emitter;

#define TEXT(e, ...) format_string((e)->ctx, __VA_ARGS__)

/* ---- writer.c ---- */

/* Braces at either end of the line set the indentation. */
void c_line(Emitter *e, const char *format, ...) PRINTF_LIKE(2, 3);
/* Opens a loop from 0, and returns its index. */
const char *open_c_loop(Emitter *e, int count);
const char *new_c_name(Emitter *e, char prefix);
/* A new variable that holds `expression`. */
const char *new_variable(Emitter *e, const char *type, const char *expression);
/* Both are pointers, to memory that does not overlap. */
void copy_tile(Emitter *e, const char *out, const char *in, int count);
const char *c_type(Scalar scalar);
const char *c_memory_type(Scalar scalar);
/* The CpuElement of an i8, or of a float of 16 bits or more. */
const char *element_name(Scalar scalar);
/* The test of one root's bit in CpuCall.apart. */
const char *is_apart_text(Emitter *e, uint64_t root);
/* The same for the root of an access, which must be a parameter with a bit of its own. */
const char *is_access_apart_text(Emitter *e, const Inst *access);
/* The number of elements times `index`, added to `sum`, either of which may be "0". */
const char *add_scaled(Emitter *e, const char *sum, const char *index, int elements);
/* Declares a pointer to scratch memory that nothing else uses until after the instruction at `last_use`. */
const char *lease_scratch(Emitter *e, Scalar scalar, int count, int last_use);
/* The memory of a stored tile, which is leased at the first call. */
const char *home_of(Emitter *e, const Value *tile);

/* ---- scalar.c ---- */

const char *constant_text(Emitter *e, Scalar scalar, uint64_t bits);
const char *least_text(Emitter *e, Scalar scalar);
const char *greatest_text(Emitter *e, Scalar scalar);
const char *bits_text(Emitter *e, Scalar scalar, const char *x);
const char *from_bits_text(Emitter *e, Scalar scalar, const char *bits);
/* A narrow float as an fp32; anything else as it is. */
const char *widened_text(Emitter *e, Scalar scalar, const char *x);
/* A float op that rounds to nearest. */
const char *arithmetic_text(Emitter *e, Op op, Scalar scalar, const char *const *operands);
/* One element of a LANEWISE op. Operands may be repeated in the text. */
const char *lanewise_text(Emitter *e, const Inst *inst, const char *const *operands);

/* ---- emit.c ---- */

/* All but its YIELD. */
void emit_block(Emitter *e, const Block *block);

/* ---- memory.c ---- */

/* Compute every element of `tile` into memory laid out as `layout`, whose extents are at least the tile's. */
void write_tile(Emitter *e, const char *out, const Type *layout, const Value *tile);
/* Compute a stored tile from the operands of its fusible instruction. */
void fill_tile(Emitter *e, const Value *tile);
/* For a deferred load. */
void save_unless_apart(Emitter *e, const Inst *load);
void emit_store(Emitter *e, const Inst *store);

/* ---- atomics.c ---- */

void plan_pending_sums(Emitter *e, const Kernel *kernel);
/* An atomic, or a load that is volatile or of a scalar. */
void emit_single_accesses(Emitter *e, const Inst *inst);

/* ---- dots.c ---- */

/* The BOX_LOAD of an IF that cpu_borrow_operands made, or NULL. `inst` may be NULL. */
const Inst *borrowed_box(const Inst *inst);
void emit_borrowing(Emitter *e, const Inst *choice);
void emit_dot(Emitter *e, const Inst *dot);
/* In front of a loop, for a carried value that has its home. Returns whether that needs no first value. */
bool begin_deferring_dots(Emitter *e, const Inst *loop, int index);
/* Leaves sums that go to a destination_box for emit_store_of_sums. */
void finish_deferred_dots(Emitter *e, const Inst *loop);
/* The BOX_STORE of an IF that cpu_borrow_operands made, or NULL. `inst` may be NULL. */
const Inst *destination_box(const Inst *inst);
void emit_store_of_sums(Emitter *e, const Inst *choice);

/* ---- tiles.c ---- */

void emit_combination(Emitter *e, const Inst *inst);
void emit_transposition(Emitter *e, const Inst *permute);
void emit_concat(Emitter *e, const Inst *concat);
void emit_histogram(Emitter *e, const Inst *histogram);
/* A RESHAPE to rank 0. */
void emit_extraction(Emitter *e, const Inst *reshape);

/* ---- debug.c ---- */

void emit_print(Emitter *e, const Inst *print);
void emit_assert(Emitter *e, const Inst *assertion);

#endif
