/* Dots are calls of a routine. Their operands are tiles in scratch memory, or are borrowed from the kernel's arrays. */
#include "analysis/roots.h"
#include "cpu/demand.h"
#include "cpu/emitter.h"

enum { PRODUCTS_PER_ELEMENT = 4 }; /* how many of a dot's products take as long as an element of a nest */

const Inst *borrowed_box(const Inst *inst)
{
    if (!inst || inst->op != OP_IF || !inst->nresults)
        return NULL;
    const Value *tile = inst->blocks[0]->last->args[0];
    return defined_by(defined_by(tile, OP_CAST) ? tile->def->args[0] : tile, OP_BOX_LOAD);
}

static const char *box_argument(const Emitter *e, const Inst *box, int axis, int which)
{
    return e->homes[box->args[BOX_AXES + axis * BOX_ARGS_PER_AXIS + which]->id];
}

static const char *dense_matrix(Emitter *e, const char *memory, const Type *type)
{
    return TEXT(e, "(CpuMatrix){%s, %d, 1, %s, CPU_TILE}", memory, type->shape[type->rank - 1],
                element_name(type->scalar));
}

static const char *array_place(Emitter *e, const Value *pointer)
{
    uint64_t root = root_bit(pointer_root(pointer));
    if (root & (e->program.written | LATER_ROOTS))
        return "CPU_ARRAY";
    return TEXT(e, "%s ? CPU_CONSTANT_ARRAY : CPU_ARRAY", is_apart_text(e, root));
}

/* The result's home is a CpuMatrix. */
void emit_borrowing(Emitter *e, const Inst *choice)
{
    const Value *result = choice->results[0], *loaded = choice->blocks[1]->last->args[0];
    const Inst *box = borrowed_box(choice);
    const char *memory =
        lease_scratch(e, result->type.scalar, type_elements(&result->type), e->fusion.tiles[result->id].last_use);
    const char *matrix = e->homes[result->id] = new_variable(e, "CpuMatrix", dense_matrix(e, memory, &result->type));
    c_line(e, "if (%s) {", e->homes[choice->args[0]->id]);
    c_line(e, "%s = (CpuMatrix){(void *)%s, %s, %s, %s, %s};", matrix, e->homes[box->args[BOX_BASE]->id],
           box_argument(e, box, 0, BOX_STRIDE), box_argument(e, box, 1, BOX_STRIDE),
           element_name(box->args[BOX_VALUE]->type.scalar), array_place(e, box->args[BOX_BASE]));
    c_line(e, "} else {");
    e->homes[loaded->id] = memory;
    emit_block(e, choice->blocks[1]);
    if (!e->fusion.tiles[loaded->id].stored)
        write_tile(e, memory, &result->type, loaded);
    c_line(e, "}");
}

static const char *operand_matrix(Emitter *e, const Value *tile, const char *batch)
{
    if (borrowed_box(tile->def))
        return e->homes[tile->id];
    const char *memory = add_scaled(e, e->homes[tile->id], batch, elements_after(&tile->type, 0));
    return dense_matrix(e, memory, &tile->type);
}

/* Where both operands end in zeros, as on the last trip over a ragged matrix, the rest adds nothing. */
static const char *depth_text(Emitter *e, const Inst *dot, int depth)
{
    const Inst *a = borrowed_box(dot->args[0]->def), *b = borrowed_box(dot->args[1]->def);
    if (!a || !b)
        return TEXT(e, "%d", depth);
    const char *columns = box_argument(e, a, 1, BOX_EXTENT), *rows = box_argument(e, b, 0, BOX_EXTENT);
    return TEXT(e, "(int)(%s > %s ? %s : %s > 0 ? %s : 1)", columns, rows, columns, rows, rows);
}

/* The rows of a, or the columns of b, beyond which all may count as zero. */
static const char *breadth_text(Emitter *e, const Inst *dot, int side, int extent)
{
    const Inst *box = borrowed_box(dot->args[side]->def);
    return box ? TEXT(e, "(int)%s", box_argument(e, box, side, BOX_EXTENT)) : TEXT(e, "%d", extent);
}

void emit_dot(Emitter *e, const Inst *dot)
{
    const Type *type = &dot->results[0]->type;
    int m = type->shape[type->rank - 2], n = type->shape[type->rank - 1], k = dot->args[0]->type.shape[type->rank - 1];
    const char *out = home_of(e, dot->results[0]), *batch = type->rank > 2 ? open_c_loop(e, type->shape[0]) : "0";
    const char *c = is_constant(dot->args[2], 0) ? "0" : add_scaled(e, e->homes[dot->args[2]->id], batch, m * n);
    const char *call =
        TEXT(e, "&(CpuDot){%s, %s, %s, %s, %d, %d, %s, %s, %s, scratch}", add_scaled(e, out, batch, m * n),
             operand_matrix(e, dot->args[0], batch), operand_matrix(e, dot->args[1], batch), c, m, n,
             depth_text(e, dot, k), breadth_text(e, dot, 0, m), breadth_text(e, dot, 1, n));
    const char *pending = e->pending_dots[dot->results[0]->id];
    if (pending)
        c_line(e, "if (!join_dot(&%s, %s)) routines->defer_dot(&%s, %s);", pending, call, pending, call);
    else
        c_line(e, "routines->dot(%s);", call);
    if (type->rank > 2)
        c_line(e, "}");
    e->program.work += e->trips * (uint64_t)type_elements(type) * (uint64_t)k / PRODUCTS_PER_ELEMENT;
}

/* ---- A loop that only sums dots becomes, as it runs, one long dot. ---- */

static bool may_defer(const Emitter *e, const Inst *loop, const Inst *dot)
{
    return dot && dot->parent->owner == loop && summed_result(dot, e->uses) && !has_effects(loop) &&
           e->homes[dot->args[2]->id] == e->homes[dot->results[0]->id] && borrowed_box(dot->args[0]->def) &&
           borrowed_box(dot->args[1]->def);
}

/* Sums that start at zero are first written by the first dot, or behind the loop if it had no trip. */
bool begin_deferring_dots(Emitter *e, const Inst *loop, int index)
{
    Carried carried = loop_carried(loop);
    const Inst *dot = defined_by(carried.next[index], OP_DOT);
    if (!may_defer(e, loop, dot) || dot->args[2] != carried.param[index])
        return false;
    bool starts_at_zero = is_constant(carried.init[index], 0);
    const char *start = TEXT(e, "{.c = %s}", starts_at_zero ? "0" : e->homes[dot->args[2]->id]);
    e->pending_dots[dot->results[0]->id] = new_variable(e, "CpuDot", start);
    return starts_at_zero;
}

static void finish_deferred_dot(Emitter *e, const Value *sums)
{
    Carried carried = loop_carried(sums->def);
    const char *pending = e->pending_dots[carried.next[sums->index]->id];
    if (!pending)
        return;
    c_line(e, "routines->dot(&%s);", pending);
    if (is_constant(carried.init[sums->index], 0))
        c_line(e, "if (!%s.out) fill_vectors(%s, 0, %d, %d);", pending, e->homes[sums->id], type_elements(&sums->type),
               scalar_bytes(sums->type.scalar));
}

void finish_deferred_dots(Emitter *e, const Inst *loop)
{
    const Inst *box = destination_box(next_effect(loop));
    for (int i = 0; i < loop->nresults; i++)
        if (!box || box->args[BOX_VALUE] != loop->results[i])
            finish_deferred_dot(e, loop->results[i]);
}

const Inst *destination_box(const Inst *inst)
{
    return inst && inst->op == OP_IF && inst->blocks[0]->first->op == OP_BOX_STORE ? inst->blocks[0]->first : NULL;
}

static uint64_t operand_roots(const Value *sums)
{
    const Inst *dot = loop_carried(sums->def).next[sums->index]->def;
    uint64_t roots = 0;
    for (int i = 0; i < 2; i++)
        roots |= root_bit(pointer_root(borrowed_box(dot->args[i]->def)->args[BOX_BASE]));
    return roots;
}

/* If all trips have joined, the one dot writes to the array, and its stores overlap its products. */
void emit_store_of_sums(Emitter *e, const Inst *choice)
{
    const Inst *box = destination_box(choice);
    const Value *sums = box->args[BOX_VALUE];
    const char *pending = e->pending_dots[loop_carried(sums->def).next[sums->index]->id];
    uint64_t root = root_bit(pointer_root(box->args[BOX_BASE]));
    if (pending && !(root & (LATER_ROOTS | operand_roots(sums))))
        c_line(e, "if (!(%s && %s && routines->dot_into(&%s, (void *)%s, %s, %s, %s)))", e->homes[choice->args[0]->id],
               is_apart_text(e, root), pending, e->homes[box->args[BOX_BASE]->id], box_argument(e, box, 0, BOX_STRIDE),
               box_argument(e, box, 0, BOX_EXTENT), box_argument(e, box, 1, BOX_EXTENT));
    c_line(e, "{");
    finish_deferred_dot(e, sums);
    emit_block(e, choice->blocks[1]);
    c_line(e, "}");
}
