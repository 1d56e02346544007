/* Accesses, element by element: in scalar loops, or as an indirect load. */
#include <string.h>

#include "linalg/writer.h"

enum { ARG_EXPECTED = ARG_VALUE + 1, MOST_OPERANDS };

/* One element of memory. */
typedef struct {
    const char *subscripted, *type;
    Scalar stored;
} Cell;

static Cell view_cell(Writer *w, Memory memory, const char *offset)
{
    const char *type = format_string(w->ctx, "memref<1x%s, strided<[1], offset: ?>>", mlir_scalar(memory.stored));
    const char *view = write_op(w, "memref.reinterpret_cast %s to offset: [%s], sizes: [1], strides: [1] : %s to %s",
                                memory.name, offset, memory_type(w, memory), type);
    return (Cell){format_string(w->ctx, "%s[%s]", view, index_constant(w, 0)), type, memory.stored};
}

/* ---- Atomics ---- */

/* The kind of memref.atomic_rmw that does an atomic on memory of its own type, or NULL. */
static const char *atomic_kind(const Inst *inst)
{
    Scalar scalar = inst->results[0]->type.scalar;
    if (inst->op == OP_ATOMIC_CAS)
        return NULL;
    switch (inst->attr.atomic) {
    case ATOMIC_ADD: return scalar_is_float(scalar) ? "addf" : "addi";
    case ATOMIC_MIN: return scalar_is_signed(scalar) ? "mins" : "minu";
    case ATOMIC_MAX: return scalar_is_signed(scalar) ? "maxs" : "maxu";
    case ATOMIC_AND: return "andi";
    case ATOMIC_LOAD: /* with zero */
    case ATOMIC_OR: return "ori";
    case ATOMIC_STORE:
    case ATOMIC_XCHG: return "assign";
    default: return NULL;
    }
}

/* An exchange moves bits, whatever their type. MLIR 19 crashes on a generic one whose new value is a constant. */
bool is_plain_atomic(const Inst *inst, Scalar stored)
{
    const char *kind = atomic_kind(inst);
    return kind &&
           (!strcmp(kind, "assign") || !strcmp(mlir_scalar(stored), mlir_scalar(inst->results[0]->type.scalar)));
}

static const char *updated_element(Writer *w, const Inst *inst, const char *old, const char *const *operands)
{
    static const Op ops[] = {[ATOMIC_ADD] = OP_ADD, [ATOMIC_MIN] = OP_MIN, [ATOMIC_MAX] = OP_MAX,
                             [ATOMIC_AND] = OP_AND, [ATOMIC_OR] = OP_OR,   [ATOMIC_XOR] = OP_XOR};
    Scalar scalar = inst->results[0]->type.scalar, bits = int_scalar(scalar_bits(scalar), false);
    if (inst->op == OP_ATOMIC && inst->attr.atomic == ATOMIC_LOAD)
        return old;
    if (inst->op == OP_ATOMIC)
        return write_named(w, NULL, binary_op(w, ops[inst->attr.atomic], scalar, old, operands[ARG_VALUE]));
    const char *found = reinterpret_scalar(w, old, scalar, bits);
    const char *expected = reinterpret_scalar(w, operands[ARG_EXPECTED], inst->args[ARG_EXPECTED]->type.scalar, bits);
    return write_op(w, "arith.select %s, %s, %s : %s", write_named(w, NULL, binary_op(w, OP_EQ, bits, found, expected)),
                    operands[ARG_VALUE], old, mlir_scalar(scalar));
}

static const char *update_cell(Writer *w, const Inst *inst, const Cell *cell, const char *const *operands)
{
    Scalar scalar = inst->results[0]->type.scalar;
    const char *element = mlir_scalar(cell->stored);
    if (is_plain_atomic(inst, cell->stored))
        return write_op(w, "memref.atomic_rmw %s %s, %s : (%s, %s) -> %s", atomic_kind(inst),
                        reinterpret_scalar(w, operands[ARG_VALUE], scalar, cell->stored), cell->subscripted, element,
                        cell->type, element);
    const char *result = fresh_name(w, NULL), *old = fresh_name(w, "old");
    open_region(w, "%s = memref.generic_atomic_rmw %s : %s", result, cell->subscripted, cell->type);
    write_label(w, format_string(w->ctx, "%s: %s", old, element));
    const char *updated = updated_element(w, inst, reinterpret_scalar(w, old, cell->stored, scalar), operands);
    write_line(w, "memref.atomic_yield %s : %s", reinterpret_scalar(w, updated, scalar, cell->stored), element);
    close_region(w, "");
    return result;
}

/* ---- Elements ---- */

static const char *touch_element(Writer *w, const Inst *inst, Memory memory, const char *const *operands)
{
    Scalar scalar = inst->args[ARG_VALUE]->type.scalar;
    Cell cell = view_cell(w, memory, operands[ARG_POINTER]);
    if (inst->op == OP_STORE) {
        write_line(w, "memref.store %s, %s : %s", reinterpret_scalar(w, operands[ARG_VALUE], scalar, cell.stored),
                   cell.subscripted, cell.type);
        return NULL;
    }
    const char *old = inst->op == OP_LOAD ? write_op(w, "memref.load %s : %s", cell.subscripted, cell.type)
                                          : update_cell(w, inst, &cell, operands);
    return reinterpret_scalar(w, old, cell.stored, scalar);
}

/* `type` is NULL for a branch with no result. */
static const char *open_branch(Writer *w, const char *condition, const char *source_name, const char *type)
{
    if (!type) {
        open_region(w, "scf.if %s", condition);
        return NULL;
    }
    const char *result = fresh_name(w, source_name);
    open_region(w, "%s = scf.if %s -> %s", result, condition, type);
    return result;
}

static const char *masked_element(Writer *w, const Inst *inst, Memory memory, const char *const *operands)
{
    if (is_constant(inst->args[ARG_MASK], 1))
        return touch_element(w, inst, memory, operands);
    Scalar scalar = inst->args[ARG_VALUE]->type.scalar;
    const char *type = inst->nresults ? mlir_scalar(scalar) : NULL;
    const char *result = open_branch(w, operands[ARG_MASK], NULL, type);
    const char *element = touch_element(w, inst, memory, operands);
    if (type) {
        write_line(w, "scf.yield %s : %s", element, type);
        next_region(w, "else");
        write_line(w, "scf.yield %s : %s", inst->op == OP_LOAD ? operands[ARG_VALUE] : constant_name(w, scalar, 0),
                   type);
    }
    close_region(w, "");
    return result;
}

static const char *write_loops(Writer *w, const Inst *inst)
{
    Memory memory = memory_of(w, inst->args[ARG_POINTER]);
    const Type *type = &inst->args[ARG_VALUE]->type;
    const char *operands[MOST_OPERANDS] = {0}, *buffer = inst->nresults && type->rank ? write_buffer(w, type) : NULL;
    Nest nest = open_fused_loops(w, type, inst->nargs, inst->args, operands);
    const char *element = masked_element(w, inst, memory, operands);
    if (buffer)
        store_element(w, element, buffer, type, &nest);
    close_element_loops(w, &nest);
    return buffer ? buffer_to_tile(w, inst->results[0]->name, buffer, type) : element;
}

/* On buffers, because MLIR takes a linalg.generic on tensors to be pure, and would move this one past a store. */
static const char *write_indirect_load(Writer *w, const Inst *load)
{
    Memory memory = memory_of(w, load->args[ARG_POINTER]);
    const Type *type = &load->results[0]->type;
    Value *inputs[] = {load->args[ARG_POINTER], least_source(load->args[ARG_MASK]),
                       least_source(load->args[ARG_VALUE])};
    const char *operands[MOST_OPERANDS] = {0}, *buffer = write_buffer(w, type);
    open_buffer_generic(w, COUNT_OF(inputs), inputs, operands, buffer, type);
    write_line(w, "linalg.yield %s : %s", masked_element(w, load, memory, operands), mlir_scalar(type->scalar));
    close_region(w, "");
    return buffer_to_tile(w, load->results[0]->name, buffer, type);
}

Value *least_source(Value *value)
{
    return uniform_source(value) ? uniform_source(value) : value;
}

bool is_indirect(const Writer *w, const Inst *inst)
{
    return w->unstructured == UNSTRUCTURED_GATHER && inst->op == OP_LOAD && inst->results[0]->type.rank;
}

/* ---- Choosing ---- */

static const char *write_either_way(Writer *w, const Inst *inst, Value *exact)
{
    const char *type = inst->nresults ? mlir_type(w, &inst->results[0]->type) : NULL;
    const char *result = open_branch(w, name_of(w, exact), type ? inst->results[0]->name : NULL, type);
    for (int branch = 0; branch < 2; branch++) {
        if (branch) {
            next_region(w, "else");
            write_line(w, "// An index wrapped, or was negative under a modulus.");
        }
        const char *tile = branch ? write_loops(w, inst) : write_structured(w, inst);
        if (type)
            write_line(w, "scf.yield %s : %s", tile, type);
    }
    close_region(w, "");
    return result;
}

static bool is_polled(const Inst *inst)
{
    for (const Block *block = inst->parent; inst->attr.is_volatile && block->owner; block = block->owner->parent)
        if (block->owner->op == OP_WHILE)
            return true;
    return false;
}

void write_access(Writer *w, const Inst *inst)
{
    const Access *access = access_of(&w->accesses, inst);
    if (is_polled(inst))
        refuse_export(w, inst, "a volatile load in a while loop");
    const char *result;
    if (is_structured(w, inst))
        result = is_constant(access->exact, 1) ? write_structured(w, inst) : write_either_way(w, inst, access->exact);
    else
        result = is_indirect(w, inst) ? write_indirect_load(w, inst) : write_loops(w, inst);
    if (result)
        bind_value(w, inst->results[0], result);
}
