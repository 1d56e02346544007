/* The scratch buffers that a kernel allocates itself.
 *
 * A copy into one means the same as a load and a store, so any access must first wait for the copies that it overlaps,
 * and should wait for no others. Indices are often known only at run time, so that is when it is decided: each copy is
 * a group of its own, and one register remembers which slots the last eight went to, a byte each. */
#include "gpu/banks.h"

#define RECENT_COPIES "__recent_copies"

enum { REMEMBERED = 8, TAGS = 0x80 };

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

static const char *default_layout(const Lowering *l, const Type *type)
{
    int bytes = scalar_bytes(type->scalar), row = type->shape[type->rank - 1] * bytes;
    if (l->options->shared_layout != SHARED_PADDED)
        return can_swizzle(type) ? "swizzled" : "plain";
    return format_string(l->ctx, "%d:+%d", max_int(row & -row, BANK_ROW_BYTES) / bytes, VECTOR_BYTES / bytes);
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
    Arrangement *arrangement = NEW(l->ctx, Arrangement);
    *arrangement =
        arrange_buffer(l->ctx, inst->loc, &type, inst->attr.text ? inst->attr.text : default_layout(l, &type));
    SharedTile whole = {.element_bytes = scalar_bytes(type.scalar), .arrangement = arrangement};
    whole = give_memory(l, whole, arranged_bytes(arrangement, &type), "buffer");
    begin_access(l->code, (Access){.region = whole.region, .kind = ACCESS_REFILL});
    /* The memory may have held something else, which the sanitizer would take for the buffer's contents. */
    add_step(l->code, STEP_EFFECT, NULL, spell(l->code, "//sim: forget [$], %d", whole.region->bytes), 0, 1,
             &whole.base);

    Buffer *state = NEW(l->ctx, Buffer);
    *state = (Buffer){.first_tag = l->copy_tags, .has_slots = true};
    survey_accesses(state, buffer, inst->parent);
    if (state->has_copies && !l->copy_tags)
        start_remembering(l);
    l->values[buffer->id] = (Lowered){.shared = whole, .buffer = state};
    l->copy_tags += state->has_copies ? copy_slots(l, buffer) : 0;
}

static SharedTile view_of(Lowering *l, const BufferAccess *access)
{
    Type type = buffer_type(access->buffer);
    SharedTile view = l->values[access->buffer->id].shared;
    for (int axis = 0; axis < type.rank; axis++)
        view = moved_by(l, view, mul_constant(l->code, scalar_of(l, access->corner[axis]), offset_stride(&type, axis)));
    for (int axis = 0; axis < access->tile->rank; axis++) {
        for (int n = 0; axis_bit(access->tile, axis, n); n++)
            view.offsets.image[trailing_zeros(axis_bit(access->tile, axis, n))] =
                offset_stride(&type, access->axes[axis]) << n;
        if (access->axes[axis] > access->axes[view.inner_axis])
            view.inner_axis = axis;
    }
    uint64_t origin = view.origin->is_constant ? view.origin->bits : view.origin->ones;
    view.longest_run = (int)lowest_bit((uint32_t)origin | (uint32_t)longest_run(view.arrangement));
    return view;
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

static void wait_for_tag(Lowering *l, Reg *tag)
{
    Code *c = l->code;
    Reg *operands[] = {variable(c, B64), mul_constant(c, tag, 0x0101010101010101)};
    add_step(c, STEP_EFFECT, NULL, "xor.b64 $, " RECENT_COPIES ", $", 1, 2, operands);
    for (int younger = 0; younger < REMEMBERED; younger++) {
        Reg *is_ours = no_bit_of(c, operands[0], (uint64_t)0xFF << 8 * younger);
        add_step(c, STEP_EFFECT, is_ours, spell(c, "cp.async.wait_group %d", younger), 0, 0, NULL);
    }
}

/* The accesses that follow this one are waited for with it, as far as they can be, so that one barrier serves all. */
static void wait_for_run(Lowering *l, const Inst *first)
{
    Reg *last_tag = NULL;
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
            wait_for_tag(l, tag);
        last_tag = tag;
        lowered->buffer->copying = inst->op == OP_BUFFER_COPY ? first : lowered->buffer->copying;
        end_access(l->code, (Access){.region = lowered->shared.region, .kind = ACCESS_LANDED});
        l->accesses_waited_for++;
    }
    add_effect(l->code, spell(l->code, "cp.async.wait_group %d", REMEMBERED));
}

static void lower_copy(Lowering *l, const Inst *inst, const BufferAccess *access, const SharedTile *view)
{
    Reg *tag = tag_of(l, access);
    start_copy(l, inst, view, ACCESS_WRITE);
    add_effect(l->code, "cp.async.commit_group");
    add_step(l->code, STEP_EFFECT, NULL, "mad.lo.u64 " RECENT_COPIES ", " RECENT_COPIES ", 256, $", 0, 1, &tag);
}

static void lower_access(Lowering *l, const Inst *inst)
{
    BufferAccess access = buffer_access(inst);
    if (l->values[access.buffer->id].buffer->has_copies) {
        if (!l->accesses_waited_for)
            wait_for_run(l, inst);
        l->accesses_waited_for--;
    }
    SharedTile view = view_of(l, &access);
    Scalar scalar = access.tile->scalar;
    if (inst->op == OP_BUFFER_COPY) {
        lower_copy(l, inst, &access, &view);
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
