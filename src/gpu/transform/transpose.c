/* A B is computed as the transpose of B' A', where schedule/dots.c says so. */
#include "gpu/schedule/dots.h"
#include "gpu/transform/rings.h"
#include "ir/rewrite.h"

typedef struct {
    Schedule *s;
    KernelFacts known;
} Transposer;

static Value *transposed(Builder *b, Value *x)
{
    return build_permute(b, x, (const int[]){1, 0});
}

static bool transpose_dot(Rewriter *r, Inst *inst)
{
    const Transposer *t = r->data;
    if (inst->op != OP_DOT || inst->attr.transposed || !choose_transposition(t->s, &t->known, inst))
        return false;
    Builder *b = &r->b;
    Value *args[3];
    args[DOT_A] = transposed(b, rewritten(r, inst->args[DOT_B]));
    args[DOT_B] = transposed(b, rewritten(r, inst->args[DOT_A]));
    args[DOT_C] = transposed(b, rewritten(r, inst->args[DOT_C]));
    Attr attr = inst->attr;
    attr.transposed = true;
    rewrite_as(r, inst->results[0], transposed(b, build(b, OP_DOT, args[DOT_C]->type, 3, args, &attr)));
    return true;
}

static const Inst *dot_under_transpose(const Value *value)
{
    const Inst *permute = defined_by(value, OP_PERMUTE);
    return permute && value->type.rank == 2 ? defined_by(permute->args[0], OP_DOT) : NULL;
}

/* Registers are transposed by renaming them, but sums in tensor memory must be carried as the dot has them. */
static bool carry_transposed(Rewriter *r, Inst *inst)
{
    if (inst->op != OP_FOR)
        return false;
    Builder *b = &r->b;
    Carried carried = loop_carried(inst);
    Values args = {.items = rewritten_list(r, inst->nargs, inst->args, 0), .count = inst->nargs};
    for (int i = 0; i < carried.count; i++)
        if (dot_under_transpose(carried.next[i]))
            args.items[FOR_CARRIED + i] = transposed(b, args.items[FOR_CARRIED + i]);
    Value **params = open_for(b, &args)->params;
    rewrite_as(r, inst->blocks[0]->params[0], *params++);
    for (int i = 0; i < carried.count; i++)
        rewrite_as(r, carried.param[i], dot_under_transpose(carried.next[i]) ? transposed(b, params[i]) : params[i]);
    rewrite_contents(r, inst->blocks[0]);
    Values next = {.items = rewritten_list(r, carried.count, carried.next, 0), .count = carried.count};
    for (int i = 0; i < carried.count; i++)
        next.items[i] = dot_under_transpose(carried.next[i]) ? transposed(b, next.items[i]) : next.items[i];
    b->loc = inst->loc;
    Value **results = close_for(b, &args, &next, inst->attr.stages);
    for (int i = 0; i < carried.count; i++)
        rewrite_as(r, inst->results[i], dot_under_transpose(carried.next[i]) ? transposed(b, results[i]) : results[i]);
    return true;
}

void transpose_dots(Kernel *kernel, Schedule *s)
{
    if (has(s->target, HAS_ASYNC_MMA) && any_inst(kernel->body, is_dot))
        rewrite_kernel(kernel, transpose_dot, &(Transposer){s, gather_facts(kernel)});
    if (has(s->target, HAS_TCGEN05) && is_used(s, USE_TRANSPOSITION))
        rewrite_kernel(kernel, carry_transposed, NULL);
}
