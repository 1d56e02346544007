/* Merges views, and moves broadcasts outward, where lanewise ops and loads can see them. */
#include "ir/fold.h"

static Value *broadcast_to(Builder *b, Value *x, const Type *type)
{
    return build_broadcast(b, x, type->rank, type->shape);
}

static Value *slice(Builder *b, Value *x, int axis, int start, int extent)
{
    Type type = x->type;
    type.shape[axis] = extent;
    return build(b, OP_SLICE, type, 1, &x, &(Attr){.axis = axis, .start = start});
}

/* Only where the reshape does no more than add and drop axes of extent 1. */
static Value *reshape_broadcast(Builder *b, const Type *type, const Value *x)
{
    Value *source = x->def->args[0];
    Type narrow = *type;
    for (int axis = 0, from = 0; axis < type->rank; axis++) {
        if (type->shape[axis] == 1)
            continue;
        while (x->type.shape[from] == 1)
            from++;
        if (x->type.shape[from] != type->shape[axis])
            return NULL;
        narrow.shape[axis] = source->type.shape[from++];
    }
    return broadcast_to(b, build_reshape(b, source, narrow.rank, narrow.shape), type);
}

static Value *fold_reshape(Builder *b, const Type *type, const Value *x)
{
    if (defined_by(x, OP_RESHAPE))
        return build_reshape(b, x->def->args[0], type->rank, type->shape);
    return defined_by(x, OP_BROADCAST) ? reshape_broadcast(b, type, x) : NULL;
}

static Value *fold_permute(Builder *b, const Type *type, Value *x, const int *order)
{
    bool moves_elements = false;
    for (int axis = 0, last = -1; axis < type->rank; axis++) {
        if (type->shape[axis] > 1) {
            moves_elements |= order[axis] < last;
            last = order[axis];
        }
    }
    if (!moves_elements)
        return build_reshape(b, x, type->rank, type->shape);
    if (defined_by(x, OP_BROADCAST))
        return broadcast_to(b, build_permute(b, x->def->args[0], order), type);
    if (!defined_by(x, OP_PERMUTE))
        return NULL;
    int combined[MAX_RANK] = {0};
    for (int axis = 0; axis < type->rank; axis++)
        combined[axis] = x->def->attr.list[order[axis]];
    return build_permute(b, x->def->args[0], combined);
}

static Value *fold_slice(Builder *b, const Type *type, const Value *x, int axis, int start)
{
    const Inst *def = x->def;
    int extent = type->shape[axis], half = x->type.shape[axis] / 2;
    switch (def ? def->op : OP_COUNT) {
    case OP_IOTA: return build_with_int(b, OP_ADD, build_iota(b, extent), start);
    case OP_BROADCAST:
        if (def->args[0]->type.shape[axis] == 1)
            return broadcast_to(b, def->args[0], type);
        return broadcast_to(b, slice(b, def->args[0], axis, start, extent), type);
    case OP_SLICE: return def->attr.axis == axis ? slice(b, def->args[0], axis, def->attr.start + start, extent) : NULL;
    case OP_CONCAT:
        if (def->attr.axis != axis || (start < half && start + extent > half))
            return NULL;
        return slice(b, def->args[start >= half], axis, start % half, extent);
    default: return NULL;
    }
}

Value *fold_shape(Builder *b, Op op, const Type *type, Value *const *args, const Attr *attr)
{
    if (op == OP_IOTA)
        return type->shape[0] == 1 ? build_int(b, *type, 0) : NULL;
    Value *x = args[0], *scalar = uniform_source(x);
    if (op != OP_PERMUTE && op != OP_GATHER && same_shape(type, &x->type))
        return x;
    if (op == OP_BROADCAST)
        return defined_by(x, OP_BROADCAST) ? broadcast_to(b, x->def->args[0], type) : NULL;
    if (scalar && (op != OP_CONCAT || scalar == uniform_source(args[1])))
        return broadcast_to(b, scalar, type);
    switch (op) {
    case OP_RESHAPE: return fold_reshape(b, type, x);
    case OP_PERMUTE: return fold_permute(b, type, x, attr->list);
    case OP_SLICE: return fold_slice(b, type, x, attr->axis, attr->start);
    default: return NULL;
    }
}
