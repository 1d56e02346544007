/* Ops that combine the elements of a tile. */
#include "linalg/writer.h"
#include "support/bits.h"

void write_dot(Writer *w, const Inst *inst)
{
    const Value *result = inst->results[0];
    const char *a = name_of(w, inst->args[0]), *b = name_of(w, inst->args[1]), *c = name_of(w, inst->args[2]);
    const char *type = mlir_type(w, &result->type);
    const char *op =
        format_string(w->ctx, "linalg.%s ins(%s, %s : %s, %s) outs(%s : %s) -> %s",
                      result->type.rank == 2 ? "matmul" : "batch_matmul", a, b, mlir_type(w, &inst->args[0]->type),
                      mlir_type(w, &inst->args[1]->type), c, type, type);
    bind_value(w, result, write_named(w, result->name, op));
}

/* Write the block, given the earlier operands and then the later ones, and leave its results in their place. */
static void write_combiner(Writer *w, const Inst *inst, const char **operands)
{
    const Block *block = inst->blocks[0];
    for (int i = 0; i < block->nparams; i++)
        bind_value(w, block->params[i], operands[i]);
    write_block(w, block);
    for (int i = 0; i < inst->nargs; i++)
        operands[i] = name_of(w, block->last->args[i]);
}

/* ---- Reductions ---- */

/* Whether the combiner has a value that leaves any other as it is, and its bits. */
static bool find_identity(const Inst *reduce, uint64_t *bits)
{
    const Inst *combiner = simple_combiner(reduce);
    Scalar scalar = reduce->args[0]->type.scalar;
    uint64_t ones = low_mask(scalar_bits(scalar)), top = ones ^ ones >> 1, least = scalar_is_signed(scalar) ? top : 0;
    switch (combiner ? combiner->op : OP_COUNT) {
    case OP_ADD: *bits = scalar_is_float(scalar) ? top : 0; return true;
    case OP_OR:
    case OP_XOR: *bits = 0; return true;
    case OP_AND: *bits = ones; return true;
    case OP_MAX: *bits = least; return scalar_is_int(scalar);
    case OP_MIN: *bits = ones ^ least; return scalar_is_int(scalar);
    default: return false;
    }
}

static const char *write_cross_section(Writer *w, const char *tile, const Type *whole, const Type *section, int axis,
                                       int position)
{
    Type thin = *whole;
    thin.shape[axis] = 1;
    return write_reshape(w, write_slice(w, tile, whole, &thin, axis, position), &thin, section);
}

/* The operands of a linalg.reduce. With no identity, it starts from the first elements and takes in the rest. */
static const char *reduce_operands(Writer *w, const Inst *inst)
{
    Text inputs = {.ctx = w->ctx}, input_types = inputs, starts = inputs, start_types = inputs;
    int axis = inst->attr.axis;
    uint64_t identity;
    for (int i = 0; i < inst->nargs; i++) {
        Value *tile = inst->args[i];
        const Type *result = &inst->results[i]->type;
        Type rest = tile->type;
        if (find_identity(inst, &identity)) {
            add_listed(&inputs, "%s", name_of(w, tile));
            add_listed(&starts, "%s", write_filled(w, result, constant_name(w, result->scalar, identity)));
        } else {
            rest.shape[axis]--;
            add_listed(&starts, "%s", write_cross_section(w, name_of(w, tile), &tile->type, result, axis, 0));
            add_listed(&inputs, "%s", write_slice(w, name_of(w, tile), &tile->type, &rest, axis, 1));
        }
        add_listed(&input_types, "%s", mlir_type(w, &rest));
        add_listed(&start_types, "%s", container_type(w, "tensor", result));
    }
    return format_string(w->ctx, "ins(%s : %s) outs(%s : %s) dimensions = [%d]", text_string(&inputs),
                         text_string(&input_types), text_string(&starts), text_string(&start_types), axis);
}

static void yield_scalars(Writer *w, const char *op, const Inst *inst, const char *const *names)
{
    Text values = {.ctx = w->ctx}, types = values;
    for (int i = 0; i < inst->nargs; i++) {
        add_listed(&values, "%s", names[i]);
        add_listed(&types, "%s", mlir_scalar(inst->args[i]->type.scalar));
    }
    write_line(w, "%s %s : %s", op, text_string(&values), text_string(&types));
}

static const char **reduce_tiles(Writer *w, const Inst *inst)
{
    int count = inst->nargs;
    const char *operands = reduce_operands(w, inst);
    const char **results = NEW_ARRAY(w->ctx, const char *, count),
               **scalars = NEW_ARRAY(w->ctx, const char *, 2 * count);
    Text listed = {.ctx = w->ctx}, parameters = listed;
    for (int i = 0; i < 2 * count; i++) {
        const char *name = scalars[(i + count) % (2 * count)] = fresh_name(w, i < count ? "in" : "so_far");
        add_listed(&parameters, "%s: %s", name, mlir_scalar(inst->args[i % count]->type.scalar));
    }
    for (int i = 0; i < count; i++)
        add_listed(&listed, "%s", results[i] = fresh_name(w, inst->results[i]->name));
    open_region(w, "%s = linalg.reduce %s (%s)", text_string(&listed), operands, text_string(&parameters));
    write_combiner(w, inst, scalars);
    yield_scalars(w, "linalg.yield", inst, scalars);
    close_region(w, "");
    return results;
}

/* ---- Scans and histograms, for which Linalg has no op ---- */

static const char *load_from(Writer *w, const char *buffer, const Type *type, const Nest *at)
{
    return write_op(w, "memref.load %s%s : %s", buffer, nest_subscript(w, at), container_type(w, "memref", type));
}

/* Combine each element with the one `gap` before it in the scan's order, going from the first or from the last. */
static void sweep(Writer *w, const Inst *inst, const char *const *buffers, int gap, bool from_last)
{
    int count = inst->nargs, axis = inst->attr.axis;
    const char **scalars = NEW_ARRAY(w->ctx, const char *, 2 * count);
    Type steps = inst->args[0]->type;
    steps.shape[axis] -= gap;
    Nest nest = name_loops(w, &steps), lower = nest, upper = nest;
    open_element_loops(w, &steps, &nest);
    if (inst->attr.reverse != from_last)
        lower.indices[axis] =
            write_op(w, "arith.subi %s, %s : index", index_constant(w, steps.shape[axis] - 1), nest.indices[axis]);
    upper.indices[axis] = write_op(w, "arith.addi %s, %s : index", lower.indices[axis], index_constant(w, gap));
    Nest earlier = inst->attr.reverse ? upper : lower, later = inst->attr.reverse ? lower : upper;
    for (int i = 0; i < 2 * count; i++)
        scalars[i] = load_from(w, buffers[i % count], &inst->args[i % count]->type, i < count ? &earlier : &later);
    write_combiner(w, inst, scalars);
    for (int i = 0; i < count; i++)
        store_element(w, scalars[i], buffers[i], &inst->args[i]->type, &later);
    close_element_loops(w, &nest);
}

/* Gives a tensor for each operand. The tree is Hillis and Steele's. */
static const char **scan_tiles(Writer *w, const Inst *inst)
{
    int count = inst->nargs;
    const char **buffers = NEW_ARRAY(w->ctx, const char *, count);
    for (int i = 0; i < count; i++)
        buffers[i] = tile_to_buffer(w, name_of(w, inst->args[i]), &inst->args[i]->type);
    if (needs_tree_order(inst))
        for (int gap = 1; gap < inst->args[0]->type.shape[inst->attr.axis]; gap *= 2)
            sweep(w, inst, buffers, gap, true);
    else
        sweep(w, inst, buffers, 1, false);
    for (int i = 0; i < count; i++)
        buffers[i] = buffer_to_tile(w, inst->results[i]->name, buffers[i], &inst->args[i]->type);
    return buffers;
}

void write_scan(Writer *w, const Inst *inst)
{
    const char **tiles = scan_tiles(w, inst);
    for (int i = 0; i < inst->nresults; i++)
        bind_value(w, inst->results[i], tiles[i]);
}

/* MLIR takes a linalg.reduce to be pure, and may run it one element at a time. */
static bool must_run_as_scan(const Inst *reduce)
{
    const Inst *op = simple_combiner(reduce);
    return !is_pure(reduce) || (needs_tree_order(reduce) && !(op && (op->op == OP_MIN || op->op == OP_MAX)));
}

void write_reduce(Writer *w, const Inst *inst)
{
    const char **tiles = must_run_as_scan(inst) ? scan_tiles(w, inst) : reduce_tiles(w, inst);
    for (int i = 0, axis = inst->attr.axis; i < inst->nresults; i++) {
        const Type *whole = &inst->args[i]->type, *type = &inst->results[i]->type;
        if (must_run_as_scan(inst))
            tiles[i] = write_cross_section(w, tiles[i], whole, type, axis, whole->shape[axis] - 1);
        bind_value(w, inst->results[i], type->rank ? tiles[i] : extract_element(w, tiles[i], type, &(Nest){0}));
    }
}

void write_histogram(Writer *w, const Inst *inst)
{
    const Type *type = &inst->results[0]->type;
    const char *operands[2], *counts = write_buffer(w, type);
    fill_buffer(w, constant_name(w, TY_I32, 0), counts, type);
    Nest nest = open_fused_loops(w, &inst->args[0]->type, COUNT_OF(operands), inst->args, operands);
    const char *value = operands[0], *counted = operands[1];
    Nest bin = {1, {write_op(w, "arith.index_castui %s : i32 to index", value)}};
    const char *in_range =
        write_op(w, "arith.cmpi ult, %s, %s : index", bin.indices[0], index_constant(w, type->shape[0]));
    open_region(w, "scf.if %s", write_op(w, "arith.andi %s, %s : i1", counted, in_range));
    const char *count = load_from(w, counts, type, &bin);
    store_element(w, write_op(w, "arith.addi %s, %s : i32", count, constant_name(w, TY_I32, 1)), counts, type, &bin);
    close_region(w, "");
    close_element_loops(w, &nest);
    bind_value(w, inst->results[0], buffer_to_tile(w, inst->results[0]->name, counts, type));
}
