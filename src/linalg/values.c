/* Where each value is written, and what it is called there. */
#include <string.h>

#include "analysis/roots.h"
#include "linalg/writer.h"

/* A chain of instructions is cut at this length, which bounds recursion and what a cold path repeats. */
enum { LONGEST_CHAIN = 64 };

/* ---- Fusion. A tile gets a tensor of its own unless all its uses end in one linalg.generic, once for each element.
 * What is made of indices and scalars alone is cheap enough to compute again. ---- */

typedef struct {
    const Writer *w;
    int first_derived;
    bool *standalone, *is_index, *is_live;
    int *depth;
    const Inst **fused_into;
} Planner;

static void measure_chains(Planner *p, const Block *block)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            measure_chains(p, inst->blocks[i]);
        if (!is_pure(inst))
            continue;
        int depth = 0;
        bool is_index = fits_in_generic(inst);
        for (int i = 0; i < inst->nargs; i++) {
            const Value *arg = inst->args[i];
            depth = p->depth[arg->id] > depth ? p->depth[arg->id] : depth;
            is_index &= !arg->type.rank || p->is_index[arg->id];
        }
        for (int i = 0; i < inst->nresults; i++) {
            int id = inst->results[i]->id;
            p->is_live[id] = p->standalone[id] = depth == LONGEST_CHAIN;
            p->depth[id] = p->standalone[id] ? 0 : depth + 1;
            p->is_index[id] = is_index && !p->standalone[id];
        }
    }
}

static void need_whole(Planner *p, const Value *value)
{
    if (!value)
        return;
    p->is_live[value->id] = true;
    p->standalone[value->id] |= value->type.rank || value->id < p->first_derived;
}

static bool is_fusible_view(const Inst *inst)
{
    return inst && fits_in_generic(inst) && has_flag(inst, VIEW);
}

static void need_elements(Planner *p, const Value *value, const Inst *root)
{
    bool repeated = false;
    for (; is_fusible_view(value->def); value = value->def->args[0])
        repeated |= value->def->op == OP_BROADCAST;
    const Inst *earlier = p->fused_into[value->id];
    bool once = !repeated && value->block == root->parent && (!earlier || earlier == root);
    if (!value->def || !fits_in_generic(value->def) || !(once || p->is_index[value->id]))
        need_whole(p, value);
    p->is_live[value->id] = true;
    p->fused_into[value->id] = root;
}

static void need_description(Planner *p, const Inst *inst)
{
    const Access *access = access_of(&p->w->accesses, inst);
    need_whole(p, inst->nresults ? least_source(access->value) : access->value);
    need_whole(p, access->base);
    need_whole(p, access->gather);
    need_whole(p, access->enabled);
    need_whole(p, access->exact);
    for (const AccessAxis *axis = access->axes; axis < access->axes + access->type.rank; axis++) {
        const Value *const scalars[] = {axis->offset, axis->stride, axis->modulus, axis->first, axis->end};
        for (int i = 0; i < COUNT_OF(scalars); i++)
            need_whole(p, scalars[i]);
    }
}

static void need_operands(Planner *p, const Inst *inst)
{
    bool is_access = access_of(&p->w->accesses, inst);
    if (is_access && is_structured(p->w, inst)) {
        need_description(p, inst);
        return;
    }
    const Inst *root = is_access && !is_indirect(p->w, inst) ? inst : NULL;
    if (fits_in_generic(inst))
        root = p->standalone[inst->results[0]->id] ? inst : p->fused_into[inst->results[0]->id];
    for (int i = 0; i < inst->nargs; i++) {
        if (root)
            need_elements(p, inst->args[i], root);
        else
            need_whole(p, is_access && i != ARG_POINTER ? least_source(inst->args[i]) : inst->args[i]);
    }
}

static void plan_block(Planner *p, const Block *block)
{
    FOR_INSTS_REVERSE(inst, block) {
        bool is_live = !is_pure(inst) && inst->op != OP_ASSUME;
        for (int i = 0; i < inst->nresults; i++)
            is_live |= p->is_live[inst->results[i]->id];
        if (!is_live)
            continue;
        for (int i = inst->nblocks - 1; i >= 0; i--)
            plan_block(p, inst->blocks[i]);
        need_operands(p, inst);
    }
}

const bool *find_standalone(const Writer *w, const Kernel *kernel, int first_derived)
{
    int count = kernel->nvalues;
    Planner p = {
        .w = w,
        .first_derived = first_derived,
        .standalone = NEW_ARRAY(w->ctx, bool, count),
        .is_index = NEW_ARRAY(w->ctx, bool, count),
        .is_live = NEW_ARRAY(w->ctx, bool, count),
        .depth = NEW_ARRAY(w->ctx, int, count),
        .fused_into = NEW_ARRAY(w->ctx, const Inst *, count),
    };
    measure_chains(&p, kernel->body);
    plan_block(&p, kernel->body);
    return p.standalone;
}

/* ---- Names ---- */

void bind_value(Writer *w, const Value *value, const char *name)
{
    bind_name(w, &w->bindings[value->id].name, name);
}

static const char *write_scalar(Writer *w, const Inst *inst)
{
    const Value *result = inst->results[0];
    const char *operands[3] = {0};
    if (inst->op == OP_CONST)
        return constant_name(w, result->type.scalar, inst->attr.bits);
    if (inst->op == OP_PROGRAM_ID || inst->op == OP_NUM_PROGRAMS)
        return w->grid[inst->op == OP_PROGRAM_ID][inst->attr.axis];
    for (int i = 0; i < inst->nargs; i++)
        operands[i] = name_of(w, inst->args[i]);
    if (inst->op != OP_RESHAPE)
        return write_named(w, result->name, scalar_op(w, inst, operands));
    Nest origin = {.rank = inst->args[0]->type.rank};
    for (int axis = 0; axis < origin.rank; axis++)
        origin.indices[axis] = index_constant(w, 0);
    return extract_element(w, operands[0], &inst->args[0]->type, &origin);
}

const char *name_of(Writer *w, Value *value)
{
    const Inst *def = value->def;
    if (w->bindings[value->id].name)
        return w->bindings[value->id].name;
    ENSURE(w->ctx, def);
    switch (def->op) {
    case OP_DOT: write_dot(w, def); break;
    case OP_REDUCE: write_reduce(w, def); break;
    case OP_SCAN: write_scan(w, def); break;
    case OP_HISTOGRAM: write_histogram(w, def); break;
    default: bind_value(w, value, value->type.rank ? write_tensor(w, def) : write_scalar(w, def));
    }
    return w->bindings[value->id].name;
}

const char *index_of(Writer *w, Value *integer)
{
    int64_t number;
    if (constant_int(integer, &number))
        return index_constant(w, number);
    if (defined_by(integer, OP_CAST) && integer->type.scalar == TY_I64 &&
        scalar_is_int(integer->def->args[0]->type.scalar))
        integer = integer->def->args[0];
    const char **name = &w->bindings[integer->id].as_index;
    Scalar scalar = integer->type.scalar;
    if (!*name)
        bind_name(w, name,
                  write_op(w, "arith.index_cast%s %s : %s to index", scalar_is_signed(scalar) ? "" : "ui",
                           name_of(w, integer), mlir_scalar(scalar)));
    return *name;
}

/* ---- Memories ---- */

static Memory either_memory(Writer *w, const Inst *inst)
{
    Value *const *choices = inst->args + inst->nargs - 2;
    Memory first = memory_of(w, choices[0]), second = memory_of(w, choices[1]);
    if (first.name == second.name)
        return first;
    Value *condition = inst->op == OP_SELECT ? uniform_source(inst->args[0]) : NULL;
    if (!condition)
        refuse_export(w, inst, "a tile of pointers into more than one array");
    require_like_memories(w, inst, first, second);
    return (Memory){write_op(w, "arith.select %s, %s, %s : %s", name_of(w, condition), first.name, second.name,
                             memory_type(w, first)),
                    first.stored};
}

static Memory derive_memory(Writer *w, const Value *pointer)
{
    int root = pointer_root(pointer);
    const Inst *def = pointer->def;
    if (root != ANY_ROOT)
        return w->bindings[w->body->params[root]->id].memory;
    ENSURE(w->ctx, def);
    if (def->op == OP_SELECT || def->op == OP_CONCAT)
        return either_memory(w, def);
    ENSURE(w->ctx, is_pure(def) && def->nargs && def->args[0]->type.scalar == TY_PTR);
    return memory_of(w, def->args[0]);
}

Memory memory_of(Writer *w, const Value *pointer)
{
    while (!w->bindings[pointer->id].memory.name && defined_by(pointer, OP_ADDPTR))
        pointer = pointer->def->args[0];
    if (!w->bindings[pointer->id].memory.name)
        bind_memory(w, pointer, derive_memory(w, pointer));
    return w->bindings[pointer->id].memory;
}

void bind_memory(Writer *w, const Value *pointer, Memory memory)
{
    w->bindings[pointer->id].memory.stored = memory.stored;
    bind_name(w, &w->bindings[pointer->id].memory.name, memory.name);
}

const char *memory_type(Writer *w, Memory memory)
{
    return format_string(w->ctx, "memref<*x%s>", mlir_scalar(memory.stored));
}

void require_like_memories(Writer *w, const Inst *inst, Memory first, Memory second)
{
    if (strcmp(mlir_scalar(first.stored), mlir_scalar(second.stored)) != 0)
        refuse_export(w, inst, "a choice between pointers into arrays of different types");
}
