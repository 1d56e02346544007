#include "ir/loops.h"

Type *types_of(Context *ctx, const Values *values)
{
    Type *types = NEW_ARRAY(ctx, Type, values->count);
    for (int i = 0; i < values->count; i++)
        types[i] = values->items[i]->type;
    return types;
}

Block *open_for(Builder *b, const Values *args)
{
    return b->block = new_block(b->kernel, b->block, args->count - FOR_STEP, types_of(b->kernel->ctx, args) + FOR_STEP);
}

Value **close_for(Builder *b, const Values *args, const Values *next, int stages)
{
    Block *body = b->block;
    build_yield(b, next->count, next->items);
    b->block = body->outer;
    Inst *loop = build_inst(b, OP_FOR, args->count, args->items, next->count, types_of(b->kernel->ctx, next),
                            &(Attr){.stages = stages});
    attach_block(loop, body);
    return loop->results;
}
