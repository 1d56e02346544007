/* Loads, stores and atomics. Each element's address is checked before it is touched. */
#include <inttypes.h>

#include "check/machine.h"
#include "ir/buffer.h"
#include "ir/eval.h"
#include "support/text.h"

typedef struct {
    Machine *m;
    const Inst *inst;
    const Type *type; /* of the elements accessed, with their shape */
    size_t size;
    bool writes;
    const CheckBuffer *origin, *recent; /* NULL if the pointer is of unknown origin */
} Access;

static Access begin_access(Machine *m, const Inst *inst, const Type *type)
{
    const CheckBuffer *origin = cell_of(m, inst->args[ARG_POINTER])->origin;
    bool reads_only = inst->op == OP_LOAD || inst->op == OP_BOX_LOAD || inst->op == OP_RING_TMA ||
                      inst->op == OP_RING_ROWS || inst->op == OP_BUFFER_COPY ||
                      (inst->op == OP_ATOMIC && inst->attr.atomic == ATOMIC_LOAD);
    return (Access){m, inst, type, (size_t)scalar_bytes(type->scalar), !reads_only, origin, origin};
}

static bool lies_in(const CheckBuffer *buffer, uint64_t address, size_t size)
{
    return address - buffer->begin < buffer->size && size <= buffer->size - (address - buffer->begin);
}

static _Noreturn void refuse(const Access *a, int index, const char *fault, const char *detail)
{
    const char *verb = !a->writes ? "load" : a->inst->nresults ? "atomic" : "store";
    fail_at_element(a->m, FAULT_INPUT, a->inst, a->type, index,
                    format_string(a->m->ctx, "%s %s of %s %s", fault, verb, scalar_name(a->type->scalar), detail));
}

/* Arguments may be views of one storage. */
static bool may_reach(const Access *a, const CheckBuffer *buffer)
{
    return cell_of(a->m, a->inst->args[ARG_POINTER])->has_other_origins ||
           lies_in(buffer, a->m->launch->args[a->origin->param], 1) || buffer == a->origin;
}

static void find_buffer(Access *a, int index, uint64_t address)
{
    const CheckLaunch *launch = a->m->launch;
    for (a->recent = launch->buffers; a->recent < launch->buffers + launch->nbuffers; a->recent++)
        if (lies_in(a->recent, address, a->size) && may_reach(a, a->recent))
            return;
    const CheckBuffer *origin = a->origin;
    refuse(a, index, "out-of-bounds",
           format_string(a->m->ctx, "at index %" PRId64 ", at byte %" PRId64 " of '%s', which has %" PRIu64 " bytes",
                         (int64_t)(address - launch->args[origin->param]) / (int64_t)a->size,
                         (int64_t)(address - origin->begin), origin->name ? origin->name : "an argument",
                         origin->size));
}

static void *locate(Access *a, int index, uint64_t address)
{
    if (address & (a->size - 1))
        refuse(a, index, "misaligned", format_string(a->m->ctx, "at address 0x%" PRIx64, address));
    if (!a->origin && !page_accessible(&a->m->pages, address, a->writes))
        refuse(a, index, "out-of-bounds",
               format_string(a->m->ctx, "at address 0x%" PRIx64 ", which this process may not %s", address,
                             a->writes ? "write" : "read"));
    if (a->origin && !lies_in(a->recent, address, a->size))
        find_buffer(a, index, address);
    return (void *)(uintptr_t)address;
}

static uint64_t read_bits(const Access *a, const void *place)
{
    switch (a->size) {
    case 1: return *(const uint8_t *)place;
    case 2: return *(const uint16_t *)place;
    case 4: return *(const uint32_t *)place;
    default: return *(const uint64_t *)place;
    }
}

static void write_bits(const Access *a, void *place, uint64_t bits)
{
    a->m->changes += read_bits(a, place) != bits;
    switch (a->size) {
    case 1: *(uint8_t *)place = (uint8_t)bits; break;
    case 2: *(uint16_t *)place = (uint16_t)bits; break;
    case 4: *(uint32_t *)place = (uint32_t)bits; break;
    default: *(uint64_t *)place = bits;
    }
}

static uint64_t load_element(Access *a, int index, uint64_t address)
{
    uint64_t bits = read_bits(a, locate(a, index, address));
    return a->type->scalar == TY_I1 ? bits != 0 : bits;
}

void run_load(Machine *m, const Inst *inst, uint64_t *loaded)
{
    Access a = begin_access(m, inst, &inst->args[ARG_VALUE]->type);
    const uint64_t *pointers = operand(m, inst, ARG_POINTER), *mask = operand(m, inst, ARG_MASK);
    const Cell *other = cell_of(m, inst->args[ARG_VALUE]);
    for (int i = 0; i < other->count; i++)
        loaded[i] = mask[i] ? load_element(&a, i, pointers[i]) : other->elements[i];
}

void run_bulk_load(Machine *m, const Inst *inst, uint64_t *loaded)
{
    const Value *ring = inst->args[ARG_BUFFER];
    Type type = slot_type(ring);
    Access a = begin_access(m, inst, &type);
    uint64_t strides[] = {*operand(m, inst, RECTANGLE_STRIDE), *operand(m, inst, RECTANGLE_STRIDE)};
    strides[ring->def->attr.axis] = 1;
    uint64_t first = *operand(m, inst, RECTANGLE_OFFSET);
    for (int axis = 0; axis < 2 && inst->op == OP_RING_TMA; axis++)
        first += ((uint64_t)type.shape[axis] - *operand(m, inst, RECTANGLE_WANTED + axis)) * strides[axis];
    for (int i = 0, width = type.shape[1]; i < type.shape[0] * width; i++) {
        uint64_t offset = first + (uint64_t)(i / width) * strides[0] + (uint64_t)(i % width) * strides[1];
        bool is_wanted = (uint64_t)(i / width) < *operand(m, inst, RECTANGLE_WANTED) &&
                         (uint64_t)(i % width) < *operand(m, inst, RECTANGLE_WANTED + 1);
        loaded[i] = is_wanted ? load_element(&a, i, *operand(m, inst, ARG_POINTER) + offset * a.size) : 0;
    }
}

void run_store(Machine *m, const Inst *inst)
{
    Access a = begin_access(m, inst, &inst->args[ARG_VALUE]->type);
    const uint64_t *pointers = operand(m, inst, ARG_POINTER), *mask = operand(m, inst, ARG_MASK);
    const Cell *values = cell_of(m, inst->args[ARG_VALUE]);
    for (int i = 0; i < values->count; i++)
        if (mask[i])
            write_bits(&a, locate(&a, i, pointers[i]), values->elements[i]);
}

static uint64_t updated(const Machine *m, const Inst *inst, int index, uint64_t old)
{
    static const Op ops[] = {[ATOMIC_ADD] = OP_ADD, [ATOMIC_MIN] = OP_MIN, [ATOMIC_MAX] = OP_MAX,
                             [ATOMIC_AND] = OP_AND, [ATOMIC_OR] = OP_OR,   [ATOMIC_XOR] = OP_XOR};
    uint64_t value = operand(m, inst, ARG_VALUE)[index];
    if (inst->op == OP_ATOMIC_CAS)
        return old == operand(m, inst, ARG_VALUE + 1)[index] ? value : old;
    if (inst->attr.atomic != ATOMIC_XCHG && inst->attr.atomic != ATOMIC_STORE) {
        const Type *type = &inst->results[0]->type;
        Lanewise lanewise = {ops[inst->attr.atomic], &inst->attr, type, type, type};
        evaluate_lanes(&lanewise, 1, (const uint64_t *[]){&old, &value, NULL}, &value);
    }
    return value;
}

void run_atomic(Machine *m, const Inst *inst)
{
    Access a = begin_access(m, inst, &inst->results[0]->type);
    const Cell *old = cell_of(m, inst->results[0]);
    for (int i = 0; i < old->count; i++) {
        old->elements[i] = 0;
        if (operand(m, inst, ARG_MASK)[i]) {
            void *place = locate(&a, i, operand(m, inst, ARG_POINTER)[i]);
            old->elements[i] = read_bits(&a, place);
            if (a.writes)
                write_bits(&a, place, updated(m, inst, i, old->elements[i]));
        }
    }
}

/* ---- Boxes ---- */

static int64_t box_number(const Access *a, int axis, int which)
{
    int position = BOX_AXES + axis * BOX_ARGS_PER_AXIS + which;
    return element_as_int(a->inst->args[position]->type.scalar, *operand(a->m, a->inst, position));
}

static void require_aligned(const Access *a, const char *what, uint64_t bytes)
{
    if (bytes % DESCRIPTOR_ALIGNMENT)
        fail_at_element(a->m, FAULT_INPUT, a->inst, NULL, -1,
                        format_string(a->m->ctx, "a descriptor's %s must be a multiple of %d bytes, but leaves %d over",
                                      what, DESCRIPTOR_ALIGNMENT, (int)(bytes % DESCRIPTOR_ALIGNMENT)));
}

static void check_descriptor(const Access *a)
{
    int last = a->type->rank - 1;
    require_aligned(a, "base", *operand(a->m, a->inst, BOX_BASE));
    for (int axis = 0; axis < last; axis++)
        require_aligned(a, "stride", (uint64_t)box_number(a, axis, BOX_STRIDE) * a->size);
    require_aligned(a, "last offset", (uint64_t)box_number(a, last, BOX_OFFSET) * a->size);
    if (box_number(a, last, BOX_STRIDE) != 1)
        fail_at_element(a->m, FAULT_INPUT, a->inst, NULL, -1, "a descriptor's last stride must be 1");
}

/* Visit the elements from `index` on that share their positions before `axis`, and return the next index. */
static int walk_box(Access *a, int axis, int index, uint64_t address, bool inside)
{
    uint64_t extent = (uint64_t)box_number(a, axis, BOX_EXTENT), at = (uint64_t)box_number(a, axis, BOX_OFFSET);
    uint64_t stride = (uint64_t)box_number(a, axis, BOX_STRIDE) * a->size;
    bool checked = a->inst->attr.checked >> axis & 1;
    const uint64_t *value = operand(a->m, a->inst, BOX_VALUE);
    for (int i = 0; i < a->type->shape[axis]; i++, at++) {
        bool kept = inside && (!checked || ((int64_t)extent > 0 && at < extent));
        uint64_t place = address + at * stride;
        if (axis + 1 < a->type->rank) {
            index = walk_box(a, axis + 1, index, place, kept);
            continue;
        }
        if (!a->writes)
            result(a->m, a->inst, 0)[index] = kept ? load_element(a, index, place) : *value;
        else if (kept)
            write_bits(a, locate(a, index, place), value[index]);
        index++;
    }
    return index;
}

void run_box(Machine *m, const Inst *inst)
{
    Access a = begin_access(m, inst, box_type(inst));
    if (inst->attr.descriptor)
        check_descriptor(&a);
    walk_box(&a, 0, 0, *operand(m, inst, BOX_BASE), true);
}
