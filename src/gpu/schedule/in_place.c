/* A tile that is loaded from a scratch buffer only to be multiplied stays in the buffer, and the dots read it there as
 * they would a slot of a ring. That is the same as long as nothing writes the buffer before the last of them. */
#include "gpu/schedule/in_place.h"

#include <string.h>

#include "gpu/layout/dots.h"
#include "ir/buffer.h"

typedef struct {
    Schedule *s;
    const ValueFacts *facts;
    const int *uses;
} Finder;

/* The uses of one load, as they are met. */
typedef struct {
    const Finder *finder;
    const Inst *load;
    int unmet; /* of the load and its PERMUTEs */
    bool has_wgmma, is_refused;
} Trail;

/* Whether the tile is whole rows of a buffer that is swizzled, or may be, as wgmma needs. */
static bool is_made_of_panels(const Finder *f, const BufferAccess *access)
{
    Type type = buffer_type(access->buffer);
    const char *layout = access->buffer->def->attr.text;
    int last = type.rank - 1, rows = last > 0 ? extent_in_buffer(access, last - 1) : 0;
    if (rows < SWIZZLE_ROWS || !can_swizzle(&type) || extent_in_buffer(access, last) != type.shape[last])
        return false;
    bool is_one_panel = type.shape[last] * scalar_bytes(type.scalar) <= BANK_ROW_BYTES;
    if (layout ? strcmp(layout, "swizzled") != 0 || !is_one_panel : f->s->options->shared_layout == SHARED_PADDED)
        return false;
    return rows == type.shape[last - 1] ||
           (is_one_panel && type.shape[last - 1] % SWIZZLE_ROWS == 0 &&
            f->facts[access->corner[last - 1]->id].proved.zeros >= trailing_zeros(SWIZZLE_ROWS));
}

static bool can_read(Trail *trail, const Inst *dot, int operand)
{
    /* A loop of other dots is better served from registers. */
    if (dot->attr.unit != DOT_WGMMA)
        return dot->parent == trail->load->parent;
    BufferAccess access = buffer_access(trail->load);
    int axis = 0;
    under_permutes(dot->args[operand], &axis);
    trail->has_wgmma = true;
    return is_made_of_panels(trail->finder, &access) &&
           wgmma_reads(dot, operand, access.axes[axis] > access.axes[!axis] ? 0 : 1);
}

static void follow(Trail *trail, const Inst *inst)
{
    if (is_buffer_access(inst) && inst->op != OP_BUFFER_LOAD)
        trail->is_refused |= buffer_access(inst).buffer == buffer_access(trail->load).buffer;
    for (int i = 0; i < inst->nargs; i++) {
        if (under_permutes(inst->args[i], &(int){0}) != trail->load->results[0])
            continue;
        trail->unmet--;
        if (inst->op == OP_PERMUTE)
            trail->unmet += trail->finder->uses[inst->results[0]->id];
        else if (inst->op != OP_DOT || i == DOT_C || !can_read(trail, inst, i))
            trail->is_refused = true;
    }
    for (int i = 0; i < inst->nblocks; i++)
        FOR_INSTS(inner, inst->blocks[i])
            follow(trail, inner);
}

static void mark_loads(const Finder *f, const Block *block)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            mark_loads(f, inst->blocks[i]);
        if (inst->op != OP_BUFFER_LOAD || inst->attr.in_place || !f->uses[inst->results[0]->id])
            continue;
        Trail trail = {.finder = f, .load = inst, .unmet = f->uses[inst->results[0]->id]};
        for (const Inst *later = inst->next; later && trail.unmet && !trail.is_refused; later = later->next)
            follow(&trail, later);
        inst->attr.in_place =
            !trail.unmet && !trail.is_refused && decide(f->s, USE_IN_PLACE_OPERANDS, inst->loc, NULL, NULL);
        inst->attr.for_wgmma = inst->attr.in_place && trail.has_wgmma;
        buffer_access(inst).buffer->def->attr.for_wgmma |= inst->attr.for_wgmma;
    }
}

/* ---- Writes that need not wait for wgmma ---- */

/* A slot's index is congruent to this sum, modulo the number of slots. */
typedef struct {
    const Value *base; /* NULL for 0 */
    int64_t offset;
} Residue;

static Residue residue_of(const Value *index, int slots)
{
    int64_t number;
    if (constant_int(index, &number))
        return (Residue){NULL, number % slots};
    const Inst *inst = index->def;
    if (!inst || inst->nargs != 2 || !constant_int(inst->args[1], &number))
        return (Residue){index, 0};
    bool is_mask = inst->op == OP_AND && is_power_of_two((uint64_t)slots) && (~number & (slots - 1)) == 0;
    if (is_mask || (inst->op == OP_REM && number && number % slots == 0))
        return residue_of(inst->args[0], slots);
    if (inst->op != OP_ADD && inst->op != OP_SUB)
        return (Residue){index, 0};
    Residue sum = residue_of(inst->args[0], slots);
    sum.offset += inst->op == OP_ADD ? number % slots : -(number % slots);
    return sum;
}

static bool take_different_slots(const BufferAccess *a, const BufferAccess *b)
{
    int slots = buffer_type(a->buffer).shape[0];
    Residue x = residue_of(a->corner[0], slots), y = residue_of(b->corner[0], slots);
    return extent_in_buffer(a, 0) == 1 && extent_in_buffer(b, 0) == 1 && x.base == y.base &&
           (x.offset - y.offset) % slots;
}

static bool may_read(const Inst *inst, const BufferAccess *written)
{
    for (int i = 0; i < inst->nblocks; i++)
        FOR_INSTS(inner, inst->blocks[i])
            if (may_read(inner, written))
                return true;
    if (inst->op != OP_BUFFER_LOAD || !inst->attr.for_wgmma)
        return false;
    BufferAccess read = buffer_access(inst);
    return read.buffer == written->buffer && !take_different_slots(&read, written);
}

/* Whether a BUFFER_COPY goes to another slot than all that wgmma has been given since the buffer was
 * allocated, leaving aside earlier trips of the loops around it. */
static bool overtakes_wgmma(const Inst *copy)
{
    BufferAccess access = buffer_access(copy);
    for (const Inst *inst = copy; inst != access.buffer->def;) {
        if (inst->prev && may_read(inst->prev, &access))
            return false;
        if (!inst->prev && inst->parent->owner->op == OP_WHILE && inst->parent != inst->parent->owner->blocks[0])
            inst = inst->parent->owner->blocks[0]->last;
        else
            inst = inst->prev ? inst->prev : inst->parent->owner;
    }
    return true;
}

static void mark_copies(const Block *block)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            mark_copies(inst->blocks[i]);
        if (inst->op == OP_BUFFER_COPY && !is_ring(inst->args[ARG_BUFFER]))
            inst->attr.overtakes = overtakes_wgmma(inst);
    }
}

void choose_in_place_operands(Kernel *kernel, Schedule *s)
{
    if (!any_inst(kernel->body, is_scratch_buffer))
        return;
    if (any_inst(kernel->body, is_dot))
        mark_loads(&(Finder){s, analyze_facts(kernel), count_uses(kernel)}, kernel->body);
    mark_copies(kernel->body);
}
