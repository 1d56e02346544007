/* A buffer is a plain array here: its layout changes only where its elements lie on a GPU. A copy reads memory at once,
 * but its elements may not be touched until a wait has covered it. Only the compiler makes copies, so a breach is an
 * internal error. */
#include <string.h>

#include "check/machine.h"
#include "ir/buffer.h"

typedef struct {
    uint64_t *elements;
    int64_t *groups;
    int64_t landed;
} Buffer;

static void make_buffer(Machine *m, const Value *buffer)
{
    Type type = buffer_type(buffer);
    size_t count = (size_t)type_elements(&type);
    Cell *cell = cell_of(m, buffer);
    if (!cell->work)
        cell->work = duplicate(
            m->ctx,
            &(Buffer){.elements = NEW_ARRAY(m->ctx, uint64_t, count), .groups = NEW_ARRAY(m->ctx, int64_t, count)},
            sizeof(Buffer));
    memset(((Buffer *)cell->work)->groups, HOLDS_NOTHING, count * sizeof(int64_t));
}

Slot slot_in(const Machine *m, const Value *ring, int index)
{
    const Buffer *buffer = cell_of(m, ring)->work;
    Type type = slot_type(ring);
    int count = type_elements(&type), first = index * count;
    return (Slot){buffer->elements + first, buffer->groups + first, count};
}

/* Gives the index of the tile's first element, and each axis's stride. */
static int locate_corner(const Machine *m, const Inst *inst, const BufferAccess *access, int *strides)
{
    Type type = buffer_type(access->buffer);
    int first = 0;
    for (int axis = type.rank - 1, stride = 1; axis >= 0; stride *= type.shape[axis--]) {
        int start = (int32_t)*cell_of(m, access->corner[axis])->elements, extent = extent_in_buffer(access, axis);
        if (start < 0 || start > type.shape[axis] - extent)
            fail_at_element(m, FAULT_INPUT, inst, NULL, -1,
                            format_string(m->ctx, "the view takes %d from index %d of a buffer's axis that has %d",
                                          extent, start, type.shape[axis]));
        strides[axis] = stride;
        first += start * stride;
    }
    return first;
}

static void require_landed(const Machine *m, const Inst *inst, const Value *buffer, int64_t group)
{
    if (group > ((const Buffer *)cell_of(m, buffer)->work)->landed)
        fail_at_element(m, FAULT_INTERNAL, inst, NULL, -1,
                        "internal error: a buffer is used before the wait for its copy");
}

static void access_buffer(Machine *m, const Inst *inst, uint64_t *tile)
{
    BufferAccess access = buffer_access(inst);
    const Buffer *buffer = cell_of(m, access.buffer)->work;
    int strides[MAX_RANK] = {0}, position[MAX_RANK], first = locate_corner(m, inst, &access, strides);
    bool is_slot = is_ring(access.buffer);
    for (int i = 0, count = type_elements(access.tile); i < count; i++) {
        int at = first + (is_slot ? i : 0);
        if (!is_slot)
            element_position(access.tile, i, position);
        for (int axis = 0; !is_slot && axis < access.tile->rank; axis++)
            at += position[axis] * strides[access.axes[axis]];
        require_landed(m, inst, access.buffer, buffer->groups[at]);
        if (inst->op != OP_BUFFER_LOAD) {
            buffer->elements[at] = tile[i];
            buffer->groups[at] = inst->op == OP_BUFFER_COPY ? m->committed + 1 : HOLDS_DATA;
        } else if (buffer->groups[at] != HOLDS_NOTHING) {
            tile[i] = buffer->elements[at];
        } else {
            fail_at_element(m, is_slot ? FAULT_INTERNAL : FAULT_INPUT, inst, access.tile, i,
                            "a read of shared memory that was never written");
        }
    }
}

static void copy_tile(Machine *m, const Inst *inst)
{
    uint64_t *loaded = scratch(m, (size_t)cell_of(m, inst->args[ARG_VALUE])->count * sizeof *loaded);
    run_load(m, inst, loaded);
    access_buffer(m, inst, loaded);
}

static void copy_rectangle(Machine *m, const Inst *inst)
{
    const Value *ring = inst->args[ARG_BUFFER];
    uint64_t index = *operand(m, inst, ARG_SLOT);
    if (index >= (uint64_t)ring->def->attr.stages)
        fail_at_element(m, FAULT_INTERNAL, inst, NULL, -1, "internal error: a ring has no such slot");
    Slot slot = slot_in(m, ring, (int)index);
    require_landed(m, inst, ring, slot.groups[0]);
    run_bulk_load(m, inst, slot.elements);
    for (int i = 0; i < slot.count; i++)
        slot.groups[i] = m->committed + 1;
}

static int64_t *last_with_tag(Machine *m, const Inst *inst, int position)
{
    return &m->last_tagged[*operand(m, inst, position) % TAG_COUNT];
}

/* Groups land in order. The tags come last, and so are met first. */
static void wait_for_groups(Machine *m, const Inst *inst)
{
    int64_t through = m->committed - inst->attr.stages;
    for (int i = inst->nargs - 1; i >= 0; i--) {
        if (inst->args[i]->type.scalar == TY_PTR) {
            Buffer *buffer = cell_of(m, inst->args[i])->work;
            buffer->landed = buffer->landed < through ? through : buffer->landed;
        } else if (*last_with_tag(m, inst, i) > through) {
            through = *last_with_tag(m, inst, i);
        }
    }
}

void run_buffer_op(Machine *m, const Inst *inst)
{
    switch (inst->op) {
    case OP_BUFFER: make_buffer(m, inst->results[0]); break;
    case OP_BUFFER_LOAD: access_buffer(m, inst, result(m, inst, 0)); break;
    case OP_BUFFER_STORE: access_buffer(m, inst, operand(m, inst, 0)); break;
    case OP_BUFFER_COPY: copy_tile(m, inst); break;
    case OP_COPY_WAIT: wait_for_groups(m, inst); break;
    case OP_COPY_COMMIT:
        m->committed++;
        if (inst->nargs)
            *last_with_tag(m, inst, 0) = m->committed;
        break;
    default: copy_rectangle(m, inst);
    }
}
