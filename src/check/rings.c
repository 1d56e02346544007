/* A fill reads memory at once, but its slot may be neither read nor refilled until a wait has covered it. Only the
 * pipeliner makes rings, so a breach is an internal error.
 *
 * A producer runs to its end before the readers start, which is as far ahead as it could ever get. So a pipe queues
 * the contents of each committed slot, and puts them back at the wait. */
#include <string.h>

#include "check/machine.h"

enum { HOLDS_NOTHING = 0, DELIVERED = -1 };

typedef struct {
    uint64_t *elements; /* of one slot after another */
    int64_t *groups;    /* per slot: the number, from 1, of the group of its last fill */
    int64_t landed;
} Ring;

typedef struct {
    uint64_t *elements;
    int64_t *group;
} Slot;

typedef struct Parcel {
    struct Parcel *next;
    uint64_t elements[]; /* of one ring after another */
} Parcel;

typedef struct {
    Parcel *oldest, *newest, *spare;
    int64_t acquired, taken, released;
} Pipe;

static void require(const Machine *m, const Inst *inst, bool holds, const char *message)
{
    if (!holds)
        fail_at_element(m, FAULT_INTERNAL, inst, NULL, -1, message);
}

static void make_ring(Machine *m, const Inst *inst)
{
    Cell *cell = cell_of(m, inst->results[0]);
    size_t stages = (size_t)inst->attr.stages;
    Ring *ring = cell->work;
    if (!ring) {
        ring = cell->work = NEW(m->ctx, Ring);
        ring->elements = NEW_ARRAY(m->ctx, uint64_t, stages * (size_t)cell->count);
        ring->groups = NEW_ARRAY(m->ctx, int64_t, stages);
    }
    for (size_t i = 0; i < stages; i++)
        ring->groups[i] = HOLDS_NOTHING;
}

static Slot slot_of(const Machine *m, const Value *value, int64_t index)
{
    const Cell *cell = cell_of(m, value);
    const Ring *ring = cell->work;
    return (Slot){ring->elements + index * cell->count, &ring->groups[index]};
}

/* The slot named by two operands, a ring and an index. No fill of it may be on its way. */
static Slot settled_slot(const Machine *m, const Inst *inst, int position)
{
    const Value *value = inst->args[position];
    const Ring *ring = cell_of(m, value)->work;
    uint64_t index = *operand(m, inst, position + 1);
    require(m, inst, index < (uint64_t)value->def->attr.stages, "internal error: a ring has no such slot");
    Slot slot = slot_of(m, value, (int64_t)index);
    require(m, inst, *slot.group <= ring->landed || *slot.group <= m->landed,
            "internal error: a ring's slot is used before the wait for its fill");
    return slot;
}

static void wait_for_groups(Machine *m, const Inst *inst)
{
    int64_t through = m->committed - inst->attr.stages;
    for (int i = 0; i < inst->nargs; i++) {
        Ring *ring = cell_of(m, inst->args[i])->work;
        if (ring->landed < through)
            ring->landed = through;
    }
    if (!inst->nargs && m->landed < through)
        m->landed = through;
}

static void fill_slot(Machine *m, const Inst *inst)
{
    Slot slot = settled_slot(m, inst, ARG_RING);
    (inst->op == OP_RING_FILL ? run_load : run_bulk_load)(m, inst, slot.elements);
    *slot.group = m->committed + 1;
}

static void read_slot(Machine *m, const Inst *inst)
{
    Slot slot = settled_slot(m, inst, 0);
    require(m, inst, *slot.group != HOLDS_NOTHING, "internal error: a ring's slot is read but holds nothing");
    const Cell *cell = cell_of(m, inst->results[0]);
    memcpy(cell->elements, slot.elements, (size_t)cell->count * sizeof *slot.elements);
}

/* ---- Pipes ---- */

static void make_pipe(Machine *m, const Inst *inst)
{
    Cell *cell = cell_of(m, inst->results[0]);
    if (!cell->work)
        cell->work = NEW(m->ctx, Pipe);
    Pipe *pipe = cell->work;
    *pipe = (Pipe){.spare = pipe->spare};
}

static int slot_number(const Inst *inst, int64_t turn)
{
    int stages = inst->args[0]->def->attr.stages;
    return (int)((turn + stages) % stages);
}

static void require_released(const Machine *m, const Inst *inst, const Pipe *pipe, int64_t turn)
{
    require(m, inst, turn < inst->args[0]->def->attr.stages - 1 + pipe->released,
            "internal error: a pipe waits for a slot that is never released");
}

/* Copy each ring's slot to or from a parcel. */
static void exchange(const Machine *m, const Inst *inst, int index, Parcel *parcel, bool delivers)
{
    uint64_t *packed = parcel->elements;
    for (int i = 1; i < inst->nargs; i++) {
        Slot slot = slot_of(m, inst->args[i], index);
        size_t count = (size_t)cell_of(m, inst->args[i])->count;
        require(m, inst, delivers || *slot.group != HOLDS_NOTHING, "internal error: a slot is committed unfilled");
        memcpy(delivers ? slot.elements : packed, delivers ? packed : slot.elements, count * sizeof *packed);
        *slot.group = delivers ? DELIVERED : HOLDS_NOTHING;
        packed += count;
    }
}

static void commit_slot(Machine *m, const Inst *inst, Pipe *pipe)
{
    size_t size = sizeof(Parcel);
    for (int i = 1; i < inst->nargs; i++)
        size += (size_t)cell_of(m, inst->args[i])->count * sizeof(uint64_t);
    Parcel *parcel = pipe->spare ? pipe->spare : allocate(m->ctx, 1, size);
    pipe->spare = parcel->next;
    parcel->next = NULL;
    exchange(m, inst, slot_number(inst, pipe->acquired - 1), parcel, false);
    *(pipe->oldest ? &pipe->newest->next : &pipe->oldest) = parcel;
    pipe->newest = parcel;
}

static void take_slot(Machine *m, const Inst *inst, Pipe *pipe)
{
    Parcel *parcel = pipe->oldest;
    if (!parcel)
        fail_at_element(m, FAULT_INTERNAL, inst, NULL, -1,
                        "internal error: a pipe waits for a commit that never comes");
    require_released(m, inst, pipe, pipe->taken);
    int index = slot_number(inst, pipe->taken++);
    exchange(m, inst, index, parcel, true);
    *result(m, inst, 0) = (uint64_t)index;
    pipe->oldest = parcel->next;
    parcel->next = pipe->spare;
    pipe->spare = parcel;
}

static void run_pipe_op(Machine *m, const Inst *inst)
{
    Pipe *pipe = cell_of(m, inst->args[0])->work;
    if (inst->op == OP_PIPE_ACQUIRE) {
        if (!m->is_producing)
            require_released(m, inst, pipe, pipe->acquired);
        *result(m, inst, 0) = (uint64_t)slot_number(inst, pipe->acquired++);
    } else if (inst->op == OP_PIPE_COMMIT) {
        commit_slot(m, inst, pipe);
    } else if (inst->op == OP_PIPE_WAIT) {
        take_slot(m, inst, pipe);
    } else {
        for (int i = 1; i < inst->nargs; i++)
            *slot_of(m, inst->args[i], slot_number(inst, pipe->released - 1)).group = HOLDS_NOTHING;
        pipe->released++;
    }
}

void run_ring_op(Machine *m, const Inst *inst)
{
    switch (inst->op) {
    case OP_RING: make_ring(m, inst); break;
    case OP_RING_FILL:
    case OP_RING_ROWS:
    case OP_RING_TMA: fill_slot(m, inst); break;
    case OP_RING_COMMIT: m->committed++; break;
    case OP_RING_WAIT: wait_for_groups(m, inst); break;
    case OP_RING_READ: read_slot(m, inst); break;
    case OP_PIPE: make_pipe(m, inst); break;
    default: run_pipe_op(m, inst);
    }
}
