/* Buffers in shared memory, their views, and the groups in which copies into them are waited for. */
#include "gpu/lower/banks.h"
#include "gpu/lower/copies.h"
#include "gpu/lower/shared.h"

/* One register has the tags of the last groups, a byte each. */
#define RECENT_TAGS "__recent_copies"
#define EACH_BYTE INT64_C(0x0101010101010101)

enum { SWIZZLE_PERIOD = 1024 };

static SharedTile new_scratch_buffer(Lowering *l, const Inst *inst)
{
    Type type = buffer_type(inst->results[0]);
    const Arrangement *arrangement = choose_arrangement(l, inst);
    SharedTile whole = {.element_bytes = scalar_bytes(type.scalar), .arrangement = arrangement};
    whole = give_memory(l, whole, arranged_bytes(arrangement, &type), "buffer");
    if (inst->attr.for_wgmma)
        whole.region->alignment = SWIZZLE_PERIOD;
    return whole;
}

static void lower_allocation(Lowering *l, const Inst *inst)
{
    SharedTile whole = (inst->attr.unaligned ? new_unaligned_ring
                        : inst->attr.ring    ? new_ring
                                             : new_scratch_buffer)(l, inst);
    l->values[inst->results[0]->id].shared = whole;
    /* Whatever used this memory before is waited for here, and not on the way to each copy. */
    begin_access(l->code, (Access){.region = whole.region, .kind = ACCESS_REFILL});
    /* The sanitizer would take what it held for the buffer's contents. */
    if (!inst->attr.ring)
        add_step(l->code, STEP_EFFECT, NULL, spell(l->code, "//sim: forget [$], %d", whole.region->bytes), 0, 1,
                 &whole.base);
}

SharedTile slot_of(Lowering *l, const Value *ring, const Value *slot)
{
    return moved_by(l, l->values[ring->id].shared, mul_constant(l->code, scalar_of(l, slot), slot_bytes_of(ring)));
}

static SharedTile view_of(Lowering *l, const BufferAccess *access)
{
    if (is_ring(access->buffer))
        return slot_of(l, access->buffer, access->corner[0]);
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

static void lower_access(Lowering *l, const Inst *inst)
{
    BufferAccess access = buffer_access(inst);
    SharedTile view = view_of(l, &access);
    Scalar scalar = access.tile->scalar;
    if (inst->op == OP_BUFFER_COPY) {
        lower_copy(l, inst, &view);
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

/* ---- Groups ---- */

static Reg *tag_of(Lowering *l, const Value *tag)
{
    Code *c = l->code;
    if (!l->shared->has_tags) {
        Scope *scope = c->scope;
        text_add(&c->locals, "\t.reg .b64 " RECENT_TAGS ";\n");
        c->scope = c->root;
        add_effect(c, "mov.b64 " RECENT_TAGS ", 0");
        c->scope = scope;
        l->shared->has_tags = true;
    }
    return resize(c, scalar_of(l, tag), B64, false);
}

static void lower_commit(Lowering *l, const Inst *inst)
{
    add_effect(l->code, "cp.async.commit_group");
    if (inst->nargs)
        add_step(l->code, STEP_EFFECT, NULL, "mad.lo.u64 " RECENT_TAGS ", " RECENT_TAGS ", 256, $", 0, 1,
                 (Reg *[]){tag_of(l, inst->args[0])});
}

/* The top bit is set in the first byte of the recent tags that holds this one, and in none before it. */
static Reg *find_tag(Lowering *l, Reg *tag)
{
    Code *c = l->code;
    Reg *operands[] = {variable(c, B64), mul_constant(c, tag, EACH_BYTE)};
    add_step(c, STEP_EFFECT, NULL, "xor.b64 $, " RECENT_TAGS ", $", 1, 2, operands);
    Reg *inverse = xor_constant(c, operands[0], UINT64_MAX);
    return compute(c, B64, "and.b64", add_constant(c, operands[0], -EACH_BYTE), inverse, NULL);
}

static void lower_wait(Lowering *l, const Inst *inst)
{
    Code *c = l->code;
    int buffers = 0;
    while (buffers < inst->nargs && inst->args[buffers]->type.scalar == TY_PTR)
        buffers++;
    Reg *found = NULL;
    for (int i = buffers; i < inst->nargs; i++) {
        Reg *own = find_tag(l, tag_of(l, inst->args[i]));
        found = found ? compute(c, B64, "or.b64", found, own, NULL) : own;
    }
    for (int younger = 0; found && younger < TAGGED_GROUPS; younger++)
        add_step(c, STEP_EFFECT, any_bit_of(c, found, (uint64_t)0x80 << 8 * younger),
                 spell(c, "cp.async.wait_group %d", younger), 0, 0, NULL);
    add_effect(c, spell(c, "cp.async.wait_group %d", inst->attr.stages));
    for (int i = 0; i < buffers; i++)
        end_access(c, (Access){.region = l->values[inst->args[i]->id].shared.region, .kind = ACCESS_LANDED});
    /* A ring is read where its users ask, which may be where the threads cannot meet. */
    if (is_ring(inst->args[0]))
        add_step(c, STEP_BARRIER, NULL, NULL, 0, 0, NULL);
}

void lower_buffer_op(Lowering *l, const Inst *inst)
{
    switch (inst->op) {
    case OP_BUFFER: lower_allocation(l, inst); break;
    case OP_COPY_COMMIT: lower_commit(l, inst); break;
    case OP_COPY_WAIT: lower_wait(l, inst); break;
    default: lower_access(l, inst);
    }
}
