/* A box's offsets are all that a loop usually changes, so they stay in scalars: the pointers are a fixed tile plus
 * one offset, and the mask of each axis compares an iota with two bounds that are clamped to fit 32 bits. */
#include "ir/rewrite.h"
#include "opt/opt.h"

typedef struct {
    Value *extent, *stride, *offset; /* all i64 */
    Value *first, *end;              /* i32: the positions in the box that are in bounds, or NULL if unchecked */
} Axis;

typedef struct {
    Value *base;
    Type type; /* of the tile */
    Axis axes[MAX_RANK];
} Box;

static Value *build_aligned(Builder *b, Value *scalar, int multiple)
{
    return build(b, OP_ALIGNED, scalar->type, 1, &scalar, &(Attr){.multiple = multiple});
}

static Value *clamp(Builder *b, Value *x, int low, int high)
{
    x = build_binary(b, OP_MIN, x, build_int(b, x->type, high));
    return build_cast(b, build_binary(b, OP_MAX, x, build_int(b, x->type, low)), TY_I32);
}

static Box read_box(Builder *b, const Inst *inst, Value *const *operands)
{
    Box box = {.base = operands[BOX_BASE], .type = *box_type(inst)};
    int aligned_elements = DESCRIPTOR_ALIGNMENT / scalar_bytes(box.type.scalar);
    if (inst->attr.descriptor)
        box.base = build_aligned(b, box.base, DESCRIPTOR_ALIGNMENT);
    Value *const *args = operands + BOX_AXES;
    for (int i = 0; i < box.type.rank; i++, args += BOX_ARGS_PER_AXIS) {
        Axis *axis = &box.axes[i];
        Value *offset = args[BOX_OFFSET];
        axis->extent = args[BOX_EXTENT];
        axis->stride = args[BOX_STRIDE];
        if (inst->attr.descriptor)
            axis->stride = i == box.type.rank - 1 ? build_int(b, axis->stride->type, 1)
                                                  : build_aligned(b, axis->stride, aligned_elements);
        axis->offset = build_cast(b, offset, TY_I64);
        if (inst->attr.checked >> i & 1) {
            axis->first = build_unary(b, OP_NEG, clamp(b, offset, -box.type.shape[i], 0));
            axis->end = clamp(b, build_binary(b, OP_SUB, axis->extent, axis->offset), 0, box.type.shape[i]);
        }
    }
    return box;
}

static Value *spread(Builder *b, Value *x, const Type *shape)
{
    return build_broadcast(b, x, shape->rank, shape->shape);
}

static Value *box_pointers(Builder *b, const Box *box, const Type *shape)
{
    Value *pointers = spread(b, box->base, shape), *corner = build_int(b, scalar_type(TY_I64), 0);
    for (int i = 0; i < shape->rank; i++) {
        const Axis *axis = &box->axes[i];
        Value *index = build_cast(b, build_iota(b, shape->shape[i]), TY_I64);
        Value *steps = build_binary(b, OP_MUL, index, spread(b, axis->stride, &index->type));
        pointers = build_binary(b, OP_ADDPTR, pointers, build_along_axis(b, steps, i, shape->rank, shape->shape));
        corner = build_binary(b, OP_ADD, corner, build_binary(b, OP_MUL, axis->offset, axis->stride));
    }
    return build_binary(b, OP_ADDPTR, pointers, spread(b, corner, shape));
}

/* `mask`, cleared where the box leaves the array along one axis. */
static Value *restrict_mask(Builder *b, Value *mask, const Box *box, int i)
{
    const Axis *axis = &box->axes[i];
    if (!axis->first)
        return mask;
    Value *index = build_iota(b, box->type.shape[i]);
    Value *inside = build_binary(b, OP_LT, index, spread(b, axis->end, &index->type));
    int64_t first;
    if (!constant_int(axis->first, &first) || first > 0)
        inside = build_binary(b, OP_AND, build_binary(b, OP_LE, spread(b, axis->first, &index->type), index), inside);
    return build_binary(b, OP_AND, mask, build_along_axis(b, inside, i, mask->type.rank, mask->type.shape));
}

/* Along an axis of stride zero, one element is loaded if any is in bounds, and the mask is applied to its copies. */
static Value *expand_load(Builder *b, const Box *box, Value *other, const Attr *attr)
{
    Type narrow = box->type;
    for (int i = 0; i < narrow.rank; i++) {
        int64_t stride;
        if (!attr->is_volatile && constant_int(box->axes[i].stride, &stride) && !stride)
            narrow.shape[i] = 1;
    }
    Value *mask = build_bits(b, with_scalar(narrow, TY_I1), 1), *kept = spread(b, mask, &box->type);
    for (int i = 0; i < narrow.rank; i++) {
        const Axis *axis = &box->axes[i];
        if (narrow.shape[i] == box->type.shape[i]) {
            mask = restrict_mask(b, mask, box, i);
        } else if (axis->first) {
            mask = build_binary(b, OP_AND, mask, spread(b, build_binary(b, OP_LT, axis->first, axis->end), &narrow));
            kept = restrict_mask(b, kept, box, i);
        }
    }
    Value *pointers = box_pointers(b, box, &narrow), *args[] = {pointers, mask, spread(b, other, &narrow)};
    Value *loaded = spread(b, build(b, OP_LOAD, narrow, COUNT_OF(args), args, attr), &box->type);
    return build_select(b, kept, loaded, spread(b, other, &box->type));
}

static Inst *expand_store(Builder *b, const Box *box, Value *tile, const Attr *attr)
{
    Value *mask = build_bits(b, with_scalar(box->type, TY_I1), 1);
    for (int i = 0; i < box->type.rank; i++)
        mask = restrict_mask(b, mask, box, i);
    Value *args[] = {box_pointers(b, box, &box->type), mask, tile};
    return build_inst(b, OP_STORE, COUNT_OF(args), args, 0, NULL, attr);
}

static bool is_box(const Inst *inst)
{
    return (inst->op == OP_BOX_LOAD || inst->op == OP_BOX_STORE) && !inst->attr.by_tma;
}

static Attr attr_of_access(const Inst *box)
{
    return (Attr){.cache = box->attr.cache,
                  .eviction = box->attr.eviction,
                  .is_volatile = box->attr.is_volatile,
                  .descriptor = box->attr.descriptor,
                  .hinted = box->attr.hinted};
}

static bool expand_box(Rewriter *r, Inst *inst)
{
    if (!is_box(inst))
        return false;
    Value **operands = rewritten_list(r, inst->nargs, inst->args, 0);
    Box box = read_box(&r->b, inst, operands);
    Attr attr = attr_of_access(inst);
    if (inst->op == OP_BOX_LOAD)
        rewrite_as(r, inst->results[0], expand_load(&r->b, &box, operands[BOX_VALUE], &attr));
    else
        expand_store(&r->b, &box, operands[BOX_VALUE], &attr);
    return true;
}

Inst *expand_box_store(Kernel *kernel, Inst *inst)
{
    Builder b = {.kernel = kernel, .block = inst->parent, .before = inst, .loc = inst->loc};
    Box box = read_box(&b, inst, inst->args);
    Attr attr = attr_of_access(inst);
    Inst *store = expand_store(&b, &box, inst->args[BOX_VALUE], &attr);
    remove_inst(inst);
    return store;
}

void expand_boxes(Kernel *kernel)
{
    if (!any_inst(kernel->body, is_box))
        return;
    rewrite_kernel(kernel, expand_box, NULL);
    remove_dead_code(kernel);
}
