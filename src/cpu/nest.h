/* A loop nest over the elements of a tile. Its innermost loop goes over the *lanes* of one *run*: a stretch of a row
 * over which every mask is constant and every address steps evenly.
 *
 *     for each row
 *         for (j = 0; j < extent; j += n)
 *             head     what is the same for all lanes, at lane 0. Each comparison that makes a mask, each remainder
 *                      and each index that might wrap shortens n to where its outcome would change.
 *             setup    now that n is final, a pointer for each load: to the array if the run is contiguous and
 *                      unmasked, and otherwise to a copy of its elements
 *             for (k = 0; k < n; k++)
 *                 lanes
 *             after    calls of routines, for what the lanes left in scratch memory
 *
 * So masks become loop bounds, and one loop serves the edges and odd strides too. Nothing is assumed: a run is as
 * short as one element if need be. */
#ifndef NAIAD_CPU_NEST_H
#define NAIAD_CPU_NEST_H

#include "cpu/emitter.h"

/* How a value behaves over a run. */
typedef struct {
    enum { UNIFORM, LINEAR, VARYING } kind;
    const char *text;      /* in the head, at lane 0; for VARYING, in the lanes */
    const char *step;      /* of LINEAR, wrapping like the value, and signed; in bytes for pointers */
    const char *memory;    /* of VARYING, if the setup has a pointer to the lanes side by side */
    const char *flat;      /* of VARYING: a condition in the head under which all lanes are alike, as padding is */
    const char *unrounded; /* of a VARYING fp16, if the lanes round it to nearest from this fp32 */
} Term;

/* The element of a tile that lane k stands for: `at`, plus k times `scale` along `axis`. */
typedef struct {
    const char *at[MAX_RANK];
    int axis, scale; /* no axis is -1 */
} Index;

/* The memory that a fused load reads during the lanes. */
typedef struct {
    const char *pointer;
    int element_bytes;
} Stream;

typedef struct {
    Emitter *e;
    Index index;
    int extent, loops;
    Text *outside, head, setup, lanes, after;
    int depth;
    Map terms;
    VEC(Stream) streams;
    bool has_runs;
    bool reads_anywhere; /* some load is no stream */
    uint64_t roots;      /* of the loads */
    /* For the user to set. Without a `guard`, the lanes always run. */
    bool in_order;
    bool keeps_rows_whole; /* until it meets a load */
    const char *guard;
    const char *clause; /* of the lanes' `omp simd` */
    int block;          /* if not 0, the lanes go in blocks of so many, and `in_block` counts within each */
} Nest;

void open_nest(Nest *nest, Emitter *e, const Type *shape);
void close_nest(Nest *nest);
/* Lines now go to one of the nest's four sections, or `outside`, in front of its runs. */
void write_in(Nest *nest, Text *section);

/* The element of a tile of the nest's shape, or a scalar. */
Term element_of(Nest *nest, const Value *value);
/* The same from the operands of its instruction, although the tile is stored. */
Term computed_element(Nest *nest, const Value *tile);
/* As an expression for the lanes. */
const char *lane_of(Nest *nest, const Value *value);
const char *lane_text(Nest *nest, Term term, Scalar scalar);
/* Whether the runs may be long enough to pay for the call of a routine. */
bool has_long_runs(const Nest *nest);
/* Have only the first lane of a flat run computed. Gives the variable that keeps the run's length, which the user must
 * put back in `n`; or NULL if it changes nothing. Nothing may be evaluated afterwards. */
const char *shorten_flat_run(Nest *nest, Term term);
/* Where a lane's element lies in memory laid out as `layout`. */
const char *lane_offset(Nest *nest, const Type *layout, const Index *index);
/* The same for the first lane of the nest's own index. */
const char *run_offset(Nest *nest, const Type *layout);

/* ---- memory.c ---- */

/* Have the lanes side by side from `out` on, a pointer that the setup knows. */
void write_run(Nest *nest, const char *out, Term term, Scalar scalar);
/* The same for all runs, into memory laid out as `layout`. Closes the nest. */
void write_elements(Nest *nest, const char *out, const Type *layout, Term term);

/* ---- runs.c ---- */

/* Make `*result` UNIFORM or LINEAR if the op keeps it so, perhaps by shortening the run. `operands` are not all
 * UNIFORM, and none is VARYING. */
bool follow_linear(Nest *nest, const Inst *inst, const Term *operands, Term *result);

#endif
