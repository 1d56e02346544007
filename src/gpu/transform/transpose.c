/* A B is computed as the transpose of B' A', where schedule/dots.c says so. */
#include "gpu/schedule/dots.h"
#include "gpu/transform/transform.h"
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
    if (inst->op != OP_DOT || !choose_transposition(t->s, &t->known, inst))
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

void transpose_dots(Kernel *kernel, Schedule *s)
{
    if (has(s->target, HAS_WGMMA) && any_inst(kernel->body, is_dot))
        rewrite_kernel(kernel, transpose_dot, &(Transposer){s, gather_facts(kernel)});
}
