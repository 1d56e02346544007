/* For a target with no shared memory: a buffer is a row-major array, and a view is a tile of pointers into it. */
#include "ir/buffer.h"
#include "ir/rewrite.h"
#include "opt/opt.h"

static Value *view_pointers(Rewriter *r, const BufferAccess *access)
{
    Builder *b = &r->b;
    Type whole = buffer_type(access->buffer);
    const Type *tile = access->tile;
    Value *first = rewritten(r, access->buffer);
    int strides[MAX_RANK] = {0};
    for (int axis = whole.rank - 1, stride = 1; axis >= 0; stride *= whole.shape[axis--]) {
        Value *start = rewritten(r, access->corner[axis]);
        first = build_binary(b, OP_ADDPTR, first, build_binary(b, OP_MUL, start, build_int(b, start->type, stride)));
        strides[axis] = stride;
    }
    Value *pointers = build_broadcast(b, first, tile->rank, tile->shape);
    for (int axis = 0; axis < tile->rank; axis++) {
        Value *index = build_iota(b, tile->shape[axis]);
        Value *steps = build_binary(b, OP_MUL, index, build_int(b, index->type, strides[access->axes[axis]]));
        pointers = build_binary(b, OP_ADDPTR, pointers, build_along_axis(b, steps, axis, tile->rank, tile->shape));
    }
    return pointers;
}

static bool expand_access(Rewriter *r, Inst *inst)
{
    bool is_load = inst->op == OP_BUFFER_LOAD;
    if (!is_load && inst->op != OP_BUFFER_STORE)
        return false;
    BufferAccess access = buffer_access(inst);
    Value *pointers = view_pointers(r, &access), *mask = build_bits(&r->b, with_scalar(*access.tile, TY_I1), 1);
    Value *args[] = {pointers, mask, is_load ? build_bits(&r->b, *access.tile, 0) : rewritten(r, inst->args[0])};
    const Inst *plain =
        build_inst(&r->b, is_load ? OP_LOAD : OP_STORE, COUNT_OF(args), args, is_load, access.tile, NULL);
    if (is_load)
        rewrite_as(r, inst->results[0], plain->results[0]);
    return true;
}

void expand_buffers(Kernel *kernel)
{
    if (any_inst(kernel->body, is_scratch_buffer))
        rewrite_kernel(kernel, expand_access, NULL);
}
