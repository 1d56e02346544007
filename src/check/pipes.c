/* A producer runs to its end before the readers start, which is as far ahead as it could ever get. So a pipe queues
 * the contents of each committed slot, and puts them back at the wait. */
#include <string.h>

#include "check/machine.h"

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

static void mark_slot(Slot slot, int64_t state)
{
    for (int i = 0; i < slot.count; i++)
        slot.groups[i] = state;
}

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
        Slot slot = slot_in(m, inst->args[i], index);
        require(m, inst, delivers || slot.groups[0] != HOLDS_NOTHING, "internal error: a slot is committed unfilled");
        memcpy(delivers ? slot.elements : packed, delivers ? packed : slot.elements,
               (size_t)slot.count * sizeof *packed);
        mark_slot(slot, delivers ? HOLDS_DATA : HOLDS_NOTHING);
        packed += slot.count;
    }
}

static void commit_slot(Machine *m, const Inst *inst, Pipe *pipe)
{
    size_t size = sizeof(Parcel);
    for (int i = 1; i < inst->nargs; i++)
        size += (size_t)slot_in(m, inst->args[i], 0).count * sizeof(uint64_t);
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

void run_pipe_op(Machine *m, const Inst *inst)
{
    if (inst->op == OP_PIPE) {
        make_pipe(m, inst);
        return;
    }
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
            mark_slot(slot_in(m, inst->args[i], slot_number(inst, pipe->released - 1)), HOLDS_NOTHING);
        pipe->released++;
    }
}
