#include "gpu/transform/parts.h"

Value *build_part(Builder *b, int parts)
{
    return build(b, OP_PART, scalar_type(TY_I32), 0, NULL, &(Attr){.count = parts});
}

Value *build_first_only(Builder *b, Value *mask, Value *place)
{
    Value *is_first = build_with_int(b, OP_EQ, place, 0);
    return build_binary(b, OP_AND, mask, build_broadcast(b, is_first, mask->type.rank, mask->type.shape));
}

Value **build_exchange(Builder *b, int parts, int count, Value *const *sent, const Type *received)
{
    Context *ctx = b->kernel->ctx;
    Type *types = NEW_ARRAY(ctx, Type, count * parts);
    for (int i = 0; i < count * parts; i++)
        types[i] = received[i / parts];
    const Inst *exchange = build_inst(b, OP_EXCHANGE, count, sent, count * parts, types, &(Attr){.count = parts});
    return duplicate(ctx, (const void *)exchange->results, sizeof(Value *) * (size_t)exchange->nresults);
}

Value *build_joined(Builder *b, int count, Value *const *tiles, int axis)
{
    if (count == 1)
        return tiles[0];
    Value *halves[2];
    for (int i = 0; i < 2; i++)
        halves[i] = build_joined(b, count / 2, i ? tiles + count / 2 : tiles, axis);
    Type type = halves[0]->type;
    type.shape[axis] *= 2;
    return build(b, OP_CONCAT, type, 2, halves, &(Attr){.axis = axis});
}
