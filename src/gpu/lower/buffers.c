/* The scratch buffers that a kernel allocates itself.
 *
 * A copy into one means the same as a load and a store, so any access must first wait for the copies that it overlaps,
 * and should wait for no others. Indices are often known only at run time, so that is when it is decided: each copy is
 * a group of its own, and one register remembers which slots the last eight went to, a byte each. */
#include "gpu/lower/banks.h"
#include "gpu/lower/copies.h"
#include "gpu/lower/shared.h"
#include "gpu/schedule/in_place.h"

#define RECENT_COPIES "__recent_copies"
#define EACH_BYTE INT64_C(0x0101010101010101)

enum { REMEMBERED = 8, TAGS = 0x80, SWIZZLE_PERIOD = 1024 };

struct Buffer {
    int first_tag;
    bool has_copies;
    bool has_slots;      /* every access takes one index of the outermost axis */
    const Inst *copying; /* the start of the last run of accesses that copies into it */
};

static void survey_accesses(Buffer *state, const Value *buffer, const Block *block)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            survey_accesses(state, buffer, inst->blocks[i]);
        BufferAccess access = is_buffer_access(inst) ? buffer_access(inst) : (BufferAccess){0};
        state->has_copies |= access.buffer == buffer && inst->op == OP_BUFFER_COPY;
        state->has_slots &= access.buffer != buffer || extent_in_buffer(&access, 0) == 1;
    }
}

static void start_remembering(Lowering *l)
{
    Scope *scope = l->code->scope;
    text_add(&l->code->locals, "\t.reg .b64 " RECENT_COPIES ";\n");
    l->code->scope = l->code->root;
    add_effect(l->code, "mov.b64 " RECENT_COPIES ", 0");
    l->code->scope = scope;
}

int copy_slots(const Lowering *l, const Value *buffer)
{
    return l->values[buffer->id].buffer->has_slots ? buffer_type(buffer).shape[0] : 1;
}

static void lower_allocation(Lowering *l, const Inst *inst)
{
    const Value *buffer = inst->results[0];
    Type type = buffer_type(buffer);
    const Arrangement *arrangement = choose_arrangement(l, inst);
    SharedTile whole = {.element_bytes = scalar_bytes(type.scalar), .arrangement = arrangement};
    whole = give_memory(l, whole, arranged_bytes(arrangement, &type), "buffer");
    if (inst->attr.for_wgmma)
        whole.region->alignment = SWIZZLE_PERIOD;
    begin_access(l->code, (Access){.region = whole.region, .kind = ACCESS_REFILL});
    /* The memory may have held something else, which the sanitizer would take for the buffer's contents. */
    add_step(l->code, STEP_EFFECT, NULL, spell(l->code, "//sim: forget [$], %d", whole.region->bytes), 0, 1,
             &whole.base);

    Buffer *state = NEW(l->ctx, Buffer);
    *state = (Buffer){.first_tag = l->buffers->copy_tags, .has_slots = true};
    survey_accesses(state, buffer, inst->parent);
    if (state->has_copies && !l->buffers->copy_tags)
        start_remembering(l);
    l->values[buffer->id] = (Lowered){.shared = whole, .buffer = state};
    l->buffers->copy_tags += state->has_copies ? copy_slots(l, buffer) : 0;
}

static SharedTile view_of(Lowering *l, const BufferAccess *access)
{
    Type type = buffer_type(access->buffer);
    SharedTile view = shape_view(l->values[access->buffer->id].shared, access);
    for (int axis = 0; axis < type.rank; axis++) {
        Reg *start = scalar_of(l, access->corner[axis]);
        int most = type.shape[axis] - extent_in_buffer(access, axis);
        if ((start->is_constant ? start->bits : start->ones) > (uint64_t)most)
            add_step(l->code, STEP_EFFECT, NULL, spell(l->code, "//sim: limit $, %d", most), 0, 1, &start);
        view = moved_by(l, view, mul_constant(l->code, start, offset_stride(&type, axis)));
    }
    uint64_t origin = view.origin->is_constant ? view.origin->bits : view.origin->ones;
    view.longest_run = (int)lowest_bit((uint32_t)origin | (uint32_t)view.longest_run);
    return view;
}

/* A view that is made of whole panels, as wgmma takes them. */
static SharedTile as_panels(Lowering *l, const SharedTile *view, const Type *type)
{
    SharedTile panels = swizzled_panels(type, view->inner_axis);
    panels.region = view->region;
    panels.remark = view->remark;
    panels.base = shared_address(l, view, constant(l->code, B32, 0), 0);
    return panels;
}

/* ---- Waiting for copies ---- */

/* NULL if the slot's index has not been computed yet. Two slots with one tag only cost a wait. */
static Reg *tag_of(Lowering *l, const BufferAccess *access)
{
    Code *c = l->code;
    const Buffer *state = l->values[access->buffer->id].buffer;
    Reg *slot = state->has_slots ? scalar_of(l, access->corner[0]) : constant(c, B32, 0);
    if (!slot)
        return NULL;
    return resize(c, add_constant(c, and_constant(c, add_constant(c, slot, state->first_tag), TAGS - 1), TAGS), B64,
                  false);
}

/* The top bit is set in the first byte of the recent copies that holds the tag, and in none before it. */
static Reg *find_tag(Lowering *l, Reg *tag)
{
    Code *c = l->code;
    Reg *operands[] = {variable(c, B64), mul_constant(c, tag, EACH_BYTE)};
    add_step(c, STEP_EFFECT, NULL, "xor.b64 $, " RECENT_COPIES ", $", 1, 2, operands);
    Reg *inverse = xor_constant(c, operands[0], UINT64_MAX);
    return compute(c, B64, "and.b64", add_constant(c, operands[0], -EACH_BYTE), inverse, NULL);
}

/* `found` may be NULL. */
static void wait_for_found(Lowering *l, Reg *found)
{
    Code *c = l->code;
    for (int younger = 0; found && younger < REMEMBERED; younger++)
        add_step(c, STEP_EFFECT, any_bit_of(c, found, (uint64_t)0x80 << 8 * younger),
                 spell(c, "cp.async.wait_group %d", younger), 0, 0, NULL);
    add_effect(c, spell(c, "cp.async.wait_group %d", REMEMBERED));
}

/* The accesses that follow this one are waited for with it, as far as they can be, so that one barrier serves all. */
static void wait_for_run(Lowering *l, const Inst *first)
{
    Reg *last_tag = NULL, *found = NULL;
    for (const Inst *inst = first; inst && !inst->nblocks && !is_buffer(inst); inst = inst->next) {
        if (!is_buffer_access(inst))
            continue;
        BufferAccess access = buffer_access(inst);
        const Lowered *lowered = &l->values[access.buffer->id];
        if (!lowered->buffer->has_copies)
            continue;
        Reg *tag = tag_of(l, &access);
        if (!tag || lowered->buffer->copying == first)
            break;
        if (tag != last_tag)
            found = found ? compute(l->code, B64, "or.b64", found, find_tag(l, tag), NULL) : find_tag(l, tag);
        last_tag = tag;
        lowered->buffer->copying = inst->op == OP_BUFFER_COPY ? first : lowered->buffer->copying;
        end_access(l->code, (Access){.region = lowered->shared.region, .kind = ACCESS_LANDED});
        l->buffers->accesses_waited_for++;
    }
    wait_for_found(l, found);
}

static void lower_copy(Lowering *l, const Inst *inst, const BufferAccess *access, const SharedTile *view)
{
    Reg *tag = tag_of(l, access);
    start_copy(l, inst, view, overtakes_wgmma(inst) ? ACCESS_OVERTAKE : ACCESS_WRITE);
    add_effect(l->code, "cp.async.commit_group");
    add_step(l->code, STEP_EFFECT, NULL, "mad.lo.u64 " RECENT_COPIES ", " RECENT_COPIES ", 256, $", 0, 1, &tag);
}

static void lower_access(Lowering *l, const Inst *inst)
{
    BufferAccess access = buffer_access(inst);
    if (l->values[access.buffer->id].buffer->has_copies) {
        if (!l->buffers->accesses_waited_for)
            wait_for_run(l, inst);
        l->buffers->accesses_waited_for--;
    }
    SharedTile view = view_of(l, &access);
    Scalar scalar = access.tile->scalar;
    if (inst->op == OP_BUFFER_COPY) {
        lower_copy(l, inst, &access, &view);
    } else if (stays_shared(inst)) {
        l->values[inst->results[0]->id] = (Lowered){
            .shared = inst->attr.for_wgmma ? as_panels(l, &view, access.tile) : view, .scope = l->code->scope};
    } else if (inst->op == OP_BUFFER_LOAD) {
        Layout layout = natural_layout(l->plan, inst->results[0]);
        define(l, inst->results[0], from_storage(l, read_shared(l, &view, &layout), scalar));
    } else {
        Layout layout = natural_layout(l->plan, inst->args[0]);
        Tile tile = to_storage(l, request(l, inst->args[0], &layout), scalar);
        write_shared(l, &view, &tile);
    }
}

void lower_buffer_op(Lowering *l, const Inst *inst)
{
    if (inst->op == OP_BUFFER) {
        lower_allocation(l, inst);
    } else if (inst->op == OP_BUFFER_DRAIN) {
        add_effect(l->code, "cp.async.wait_group 0");
        end_access(l->code, (Access){.region = l->values[inst->args[0]->id].shared.region, .kind = ACCESS_LANDED});
    } else {
        lower_access(l, inst);
    }
}
