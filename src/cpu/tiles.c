/* Ops that combine or move the elements of whole tiles. */
#include "cpu/nest.h"
#include "support/bits.h"

void emit_transposition(Emitter *e, const Inst *permute)
{
    const Type *type = &permute->args[0]->type;
    int rows = type->shape[type->rank - 2], columns = type->shape[type->rank - 1];
    c_line(e, "routines->transpose(%s, %s, %d, %d, %d, %d);", home_of(e, permute->results[0]),
           e->homes[permute->args[0]->id], type_elements(type) / (rows * columns), rows, columns,
           scalar_bytes(type->scalar));
}

void emit_concat(Emitter *e, const Inst *concat)
{
    const Value *result = concat->results[0];
    const char *out = home_of(e, result);
    write_tile(e, out, &result->type, concat->args[0]);
    int half = elements_after(&concat->args[0]->type, concat->attr.axis - 1);
    write_tile(e, TEXT(e, "(%s + %d)", out, half), &result->type, concat->args[1]);
}

void emit_histogram(Emitter *e, const Inst *histogram)
{
    const char *counts = home_of(e, histogram->results[0]);
    int bins = histogram->results[0]->type.shape[0];
    c_line(e, "__builtin_memset(%s, 0, %d * sizeof *%s);", counts, bins, counts);
    Nest nest;
    open_nest(&nest, e, &histogram->args[0]->type);
    nest.in_order = true;
    const char *bin = lane_of(&nest, histogram->args[0]), *mask = lane_of(&nest, histogram->args[1]);
    write_in(&nest, &nest.lanes);
    c_line(e, "if (%s && (u32)%s < %d) %s[%s]++;", mask, bin, bins, counts, bin);
    close_nest(&nest);
}

/* A result of rank 0 passes through memory like any other. */
static const char *begin_result(Emitter *e, const Value *result)
{
    return result->type.rank ? home_of(e, result)
                             : lease_scratch(e, result->type.scalar, 1, end_of(&e->fusion, result->def));
}

static void finish_result(Emitter *e, const Value *result, const char *memory)
{
    if (!result->type.rank)
        e->homes[result->id] = new_variable(e, c_type(result->type.scalar), TEXT(e, "*%s", memory));
}

void emit_extraction(Emitter *e, const Inst *reshape)
{
    const char *memory = begin_result(e, reshape->results[0]);
    write_tile(e, memory, &reshape->args[0]->type, reshape->args[0]);
    finish_result(e, reshape->results[0], memory);
}

/* ---- REDUCE and SCAN ---- */

typedef struct {
    const Inst *inst;
    const char **tiles;
    int outer, extent, inner; /* the elements before the axis, along it and after it */
} Combination;

static const char *reduction_name(const Inst *op)
{
    return op->op == OP_ADD ? "CPU_SUM" : op->op == OP_MAX ? "CPU_MAX" : "CPU_MIN";
}

static void reduce_by_routine(Emitter *e, const Combination *c)
{
    const Value *result = c->inst->results[0];
    const char *out = begin_result(e, result);
    const char *name = reduction_name(simple_combiner(c->inst)), *in = e->homes[c->inst->args[0]->id];
    if (c->extent <= LONGEST_SHORT_ROW && c->extent % LEAST_SHORT_ROW == 0) {
        const char *row = open_c_loop(e, c->outer);
        c_line(e, "%s[%s] = reduce_short_row(routines, %s, %s, %d);", out, row, name, add_scaled(e, in, row, c->extent),
               c->extent);
        c_line(e, "}");
    } else if (c->outer == 1)
        c_line(e, "*%s = routines->reduce_run[%s](%s, %d);", out, name, in, c->extent);
    else
        c_line(e, "routines->reduce_rows(%s, %s, %s, %d, %d);", name, out, in, c->outer, c->extent);
    finish_result(e, result, out);
}

/* Keeps partial sums in registers, one for each lane of a block. Gives their total. */
static const char *sum_lanes(Nest *nest, Term term)
{
    enum { BLOCK = 32 };
    Emitter *e = nest->e;
    const char *lane = lane_text(nest, term, TY_F32), *sums = new_c_name(e, 't');
    write_in(nest, &nest->setup);
    c_line(e, "_Alignas(CPU_TILE_ALIGNMENT) fp32 %s[%d];", sums, BLOCK);
    c_line(e, "fill_vectors(%s, bits_of_fp32(-0.0F), %d, 4);", sums, BLOCK);
    write_in(nest, &nest->lanes);
    c_line(e, "%s[in_block] += %s;", sums, lane);
    nest->block = BLOCK;
    return TEXT(e, "n == 1 ? *%s : reduce_short_row(routines, CPU_SUM, %s, %d)", sums, sums, BLOCK);
}

/* Gives the result for the run. What is computed comes in pieces, which keeps a sum's rounding errors small, and an
 * extreme's operands in the first-level cache on their way to the routine. */
static const char *reduce_floats(Nest *nest, const Inst *op, Term term)
{
    enum { LONGEST_RUN = 2048 };
    Emitter *e = nest->e;
    const char *length = shorten_flat_run(nest, term), *lanes = term.memory;
    if (!lanes) {
        write_in(nest, &nest->head);
        if (nest->extent > LONGEST_RUN) {
            c_line(e, "if (n > %d) %s = %d;", LONGEST_RUN, length ? TEXT(e, "%s = n", length) : "n", LONGEST_RUN);
            nest->has_runs = true;
        }
    }
    if (!lanes && op->op != OP_ADD) {
        write_in(nest, &nest->setup);
        lanes = lease_scratch(e, TY_F32, min_int(nest->extent, LONGEST_RUN), e->position);
        write_run(nest, lanes, term, TY_F32);
    }
    const char *whole =
        lanes ? TEXT(e, "n == 1 ? *%s : routines->reduce_run[%s](%s, n)", lanes, reduction_name(op), lanes)
              : sum_lanes(nest, term);
    write_in(nest, &nest->after);
    const char *result = new_variable(e, "fp32", whole);
    if (length && op->op == OP_ADD)
        c_line(e, "if (n == 1) %s *= %s;", result, length);
    if (length)
        c_line(e, "n = %s;", length);
    return result;
}

/* The order makes no difference to integers, so the compiler can do it. */
static const char *reduce_integers(Nest *nest, const Inst *op, Term term)
{
    Emitter *e = nest->e;
    Scalar scalar = op->results[0]->type.scalar;
    const char *lane = lane_text(nest, term, scalar);
    write_in(nest, &nest->setup);
    const char *result = new_variable(e, c_type(scalar),
                                      op->op == OP_MAX   ? least_text(e, scalar)
                                      : op->op == OP_MIN ? greatest_text(e, scalar)
                                      : op->op == OP_AND ? "-1"
                                                         : "0");
    nest->clause = TEXT(e, " reduction(%s : %s)", reduction_operator(op), result);
    write_in(nest, &nest->lanes);
    c_line(e, "%s = %s;", result, lanewise_text(e, op, (const char *[]){result, lane}));
    return result;
}

static void reduce_runs(Emitter *e, const Inst *reduce)
{
    const Inst *op = simple_combiner(reduce);
    Type layout = reduce->args[0]->type;
    const char *out = begin_result(e, reduce->results[0]);
    Nest nest;
    open_nest(&nest, e, &layout);
    Term term = element_of(&nest, reduce->args[0]);
    const char *part = (layout.scalar == TY_F32 ? reduce_floats : reduce_integers)(&nest, op, term);
    Index row = nest.index;
    row.at[row.axis] = "0";
    layout.shape[row.axis] = 1;
    row.axis = -1;
    const char *place = TEXT(e, "%s[%s]", out, lane_offset(&nest, &layout, &row));
    write_in(&nest, &nest.after);
    c_line(e, "%s = j ? %s : %s;", place, lanewise_text(e, op, (const char *[]){place, part}), part);
    close_nest(&nest);
    finish_result(e, reduce->results[0], out);
}

/* Run by run, so that what is only loaded is summed as it arrives. */
static void scan_by_routine(Emitter *e, const Inst *scan)
{
    const Type *type = &scan->results[0]->type;
    const char *home = home_of(e, scan->results[0]);
    Nest nest;
    open_nest(&nest, e, type);
    const char *out = TEXT(e, "(%s + %s)", home, run_offset(&nest, type));
    Term term = element_of(&nest, scan->args[0]);
    if (!term.memory)
        write_run(&nest, out, term, TY_F32);
    write_in(&nest, &nest.after);
    c_line(e, "routines->cumsum_f32(%s, %s, n, j ? %s[-1] : -0.0F);", out, term.memory ? term.memory : out, out);
    close_nest(&nest);
}

/* Whole rows are added to the result, one after another. */
static void sum_rows(Emitter *e, const Inst *sum)
{
    const Value *tile = sum->args[0], *result = sum->results[0];
    const char *home = home_of(e, result);
    const char *each = open_c_loop(e, type_elements(&result->type));
    c_line(e, "%s[%s] = -0.0F;", home, each);
    c_line(e, "}");
    Nest nest;
    open_nest(&nest, e, &tile->type);
    const char *lane = lane_of(&nest, tile);
    Type layout = tile->type;
    Index place = nest.index;
    layout.shape[sum->attr.axis] = 1;
    place.at[sum->attr.axis] = "0";
    write_in(&nest, &nest.lanes);
    c_line(e, "%s[%s] += %s;", home, lane_offset(&nest, &layout, &place), lane);
    close_nest(&nest);
}

/* For i below `count`: tile[target + i] = combine(tile[earlier + i * spacing], tile[later + i * spacing]). */
static void combine_slices(Emitter *e, const Combination *c, const char *count, const char *earlier, const char *later,
                           int spacing, const char *target)
{
    const Block *block = c->inst->blocks[0];
    int tiles = c->inst->nargs;
    const char *lane = new_c_name(e, 'i');
    if (is_pure(c->inst) && c->extent * c->inner * spacing > 2)
        c_line(e, "#pragma omp simd");
    c_line(e, "for (long %s = 0; %s < %s; %s++) {", lane, lane, count, lane);
    for (int i = 0; i < 2 * tiles; i++)
        e->homes[block->params[i]->id] = new_variable(
            e, c_type(block->params[i]->type.scalar),
            TEXT(e, "%s[%s]", c->tiles[i % tiles], add_scaled(e, i < tiles ? earlier : later, lane, spacing)));
    emit_block(e, block);
    for (int i = 0; i < tiles; i++)
        c_line(e, "%s[%s + %s] = %s;", c->tiles[i], target, lane, e->homes[block->last->args[i]->id]);
    c_line(e, "}");
}

static void copy_results(Emitter *e, const Combination *c, const char **results, const char *to, const char *from,
                         int count)
{
    for (int i = 0; i < c->inst->nresults; i++)
        copy_tile(e, TEXT(e, "%s + %s", results[i], to), TEXT(e, "%s + %s", c->tiles[i], from), count);
}

/* Whether the combiner is a few ops on scalars, which need no memory and may be written out more than once. */
static bool has_plain_combiner(const Inst *inst)
{
    enum { LONGEST = 32 };
    int length = 0;
    FOR_INSTS(step, inst->blocks[0])
        length += step->nblocks || (step->nresults && step->results[0]->type.rank) ? LONGEST : 1;
    return length <= LONGEST;
}

/* How many elements are left when the loop over halves ends. Only steps of a known size get vectors that fit them. */
static int halves_written_out(const Combination *c)
{
    enum { WIDEST_VECTOR = 16 };
    bool is_worth = c->inner == 1 && is_power_of_two((uint64_t)c->extent) && has_plain_combiner(c->inst);
    return !is_worth ? 1 : c->extent <= LONGEST_SHORT_ROW ? c->extent : WIDEST_VECTOR;
}

/* Vectorises along any axis, and rounds as little as a GPU's tree. */
static void reduce_by_halves(Emitter *e, const Combination *c, const char **results)
{
    const char *row = open_c_loop(e, c->outer), *first = add_scaled(e, "0", row, c->extent * c->inner);
    const char *left = new_c_name(e, 'i');
    int rest = halves_written_out(c);
    c_line(e, "for (long %s = %d; %s > %d; %s -= %s / 2) {", left, c->extent, left, rest, left, left);
    combine_slices(e, c, TEXT(e, "%s / 2 * %d", left, c->inner), first,
                   add_scaled(e, first, TEXT(e, "%s - %s / 2", left, left), c->inner), 1, first);
    c_line(e, "}");
    while (rest /= 2)
        combine_slices(e, c, TEXT(e, "%d", rest), first, TEXT(e, "%s + %d", first, rest), 1, first);
    copy_results(e, c, results, add_scaled(e, "0", row, c->inner), first, c->inner);
    c_line(e, "}");
}

/* All rows at once, so that vectors stay full when little is left of each. */
static void reduce_by_pairs(Emitter *e, const Combination *c, const char **results)
{
    const char *pairs = new_c_name(e, 'i');
    c_line(e, "for (long %s = %d; %s >= %d; %s /= 2) {", pairs, c->outer * c->extent / 2, pairs, c->outer, pairs);
    combine_slices(e, c, pairs, "0", "1", 2, "0");
    c_line(e, "}");
    copy_results(e, c, results, "0", "0", c->outer);
}

static void reduce_in_place(Emitter *e, const Combination *c)
{
    const char **results = NEW_ARRAY(e->ctx, const char *, c->inst->nresults);
    for (int i = 0; i < c->inst->nresults; i++)
        results[i] = begin_result(e, c->inst->results[i]);
    bool has_many_rows = c->outer > 1 && c->inner == 1 && is_power_of_two((uint64_t)c->extent);
    (has_many_rows ? reduce_by_pairs : reduce_by_halves)(e, c, results);
    for (int i = 0; i < c->inst->nresults; i++)
        finish_result(e, c->inst->results[i], results[i]);
}

static void scan_in_place(Emitter *e, const Combination *c)
{
    const char *row = open_c_loop(e, c->outer), *done = open_c_loop(e, c->extent - 1);
    bool reverse = c->inst->attr.reverse;
    const char *along = reverse ? TEXT(e, "%d - %s", c->extent - 1, done) : done;
    const char *earlier = add_scaled(e, add_scaled(e, "0", row, c->extent * c->inner), along, c->inner);
    const char *later = TEXT(e, "%s %c %d", earlier, reverse ? '-' : '+', c->inner);
    combine_slices(e, c, TEXT(e, "%d", c->inner), earlier, later, 1, later);
    c_line(e, "}");
    c_line(e, "}");
}

/* Hillis and Steele's scan. Going against its direction, each round reads only what the one before left. */
static void scan_by_doubling(Emitter *e, const Combination *c)
{
    bool reverse = c->inst->attr.reverse;
    const char *row = open_c_loop(e, c->outer), *gap = new_c_name(e, 'i'), *done = new_c_name(e, 'i');
    c_line(e, "for (long %s = 1; %s < %d; %s *= 2) {", gap, gap, c->extent, gap);
    c_line(e, "for (long %s = 0; %s < %d - %s; %s++) {", done, done, c->extent, gap, done);
    const char *along = reverse ? done : TEXT(e, "%d - %s", c->extent - 1, done);
    const char *later = add_scaled(e, add_scaled(e, "0", row, c->extent * c->inner), along, c->inner);
    const char *earlier = TEXT(e, "%s %c %s * %d", later, reverse ? '+' : '-', gap, c->inner);
    combine_slices(e, c, TEXT(e, "%d", c->inner), earlier, later, 1, later);
    for (int loops = 0; loops < 3; loops++)
        c_line(e, "}");
}

/* Whether a REDUCE may work in the memory of an operand, which nothing needs afterwards. */
static bool may_consume(const Emitter *e, const Inst *inst, const Value *operand)
{
    return inst->op == OP_REDUCE && has_plain_combiner(inst) && operand->def && e->fusion.tiles[operand->id].stored &&
           e->uses[operand->id] == 1 && operand->block == inst->parent;
}

/* Each operand is copied first, if need be. */
static void combine_in_place(Emitter *e, const Combination *c)
{
    const Inst *inst = c->inst;
    for (int i = 0; i < inst->nargs; i++) {
        const Type *type = &inst->args[i]->type;
        c->tiles[i] = inst->op == OP_SCAN ? home_of(e, inst->results[i])
                      : may_consume(e, inst, inst->args[i])
                          ? e->homes[inst->args[i]->id]
                          : lease_scratch(e, type->scalar, type_elements(type), end_of(&e->fusion, inst));
    }
    for (int i = 0; i < inst->nargs; i++)
        if (!may_consume(e, inst, inst->args[i]))
            write_tile(e, c->tiles[i], &inst->args[i]->type, inst->args[i]);
    (inst->op == OP_REDUCE ? reduce_in_place : needs_tree_order(inst) ? scan_by_doubling : scan_in_place)(e, c);
}

static bool is_sum_of_rows(const Combination *c)
{
    enum { LEAST_ROW = 8, MOST_ROWS = 256 }; /* more would round noticeably worse than a tree */
    const Inst *op = simple_combiner(c->inst);
    Scalar scalar = c->inst->args[0]->type.scalar;
    return c->inst->op == OP_REDUCE && op && op->op == OP_ADD && op->attr.rounding <= ROUND_NEAREST &&
           scalar_bits(scalar) >= 32 && c->inner >= LEAST_ROW && c->extent <= MOST_ROWS;
}

void emit_combination(Emitter *e, const Inst *inst)
{
    const Type *type = &inst->args[0]->type;
    int extent = type->shape[inst->attr.axis], inner = elements_after(type, inst->attr.axis);
    Combination c = {inst, NEW_ARRAY(e->ctx, const char *, inst->nargs), type_elements(type) / (extent * inner), extent,
                     inner};
    if (is_sum_of_rows(&c))
        sum_rows(e, inst);
    else if (reduces_runs(inst))
        reduce_runs(e, inst);
    else if (!has_routine(inst))
        combine_in_place(e, &c);
    else if (inst->op == OP_SCAN)
        scan_by_routine(e, inst);
    else
        reduce_by_routine(e, &c);
}
