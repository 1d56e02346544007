/* PATCH. A thread takes its elements in groups, and branches round a group of which it needs none. The block then runs
 * for the whole group at once. One that is seldom needed stands once, in a loop over the elements that need it. */
#include "gpu/lower/arithmetic.h"

enum { UNROLLED_GROUP = 8, ROLLED_GROUP = 16 };

typedef struct {
    const Inst *inst;
    Reg **mask;
    Tile *results, *inputs;
} Patch;

static void set_results(Lowering *l, const Patch *p, int index, Reg *guard)
{
    for (int i = 0; i < p->inst->nresults; i++) {
        Reg *result = p->results[i].regs[index], *value = scalar_of(l, p->inst->blocks[0]->last->args[i]);
        const char *text = result->width == PRED ? "mov.pred" : spell(l->code, "mov.b%d", width_bits(result->width));
        add_step(l->code, STEP_VALUE, guard, text, 1, 2, (Reg *[]){result, value});
    }
}

static void run_block(Lowering *l, const Patch *p)
{
    l->combines = truth(l->code, true);
    lower_block(l, p->inst->blocks[0]);
    l->combines = NULL;
    l->code->loc = p->inst->loc;
}

static void patch_each(Lowering *l, const Patch *p, int first, int count)
{
    const Block *block = p->inst->blocks[0];
    for (int index = first; index < first + count; index++) {
        for (int i = 0; i < block->nparams; i++)
            define_scalar(l, block->params[i], p->inputs[i].regs[index]);
        run_block(l, p);
        set_results(l, p, index, p->mask[index]);
    }
}

static void patch_in_a_loop(Lowering *l, const Patch *p, int first, int count)
{
    Code *c = l->code;
    const Block *block = p->inst->blocks[0];
    Reg *wanted = constant(c, B32, 0), *is_in_hand[ROLLED_GROUP];
    for (int j = 0; j < count; j++)
        wanted = int_add(c, wanted, choose(c, p->mask[first + j], constant(c, B32, 1U << j), constant(c, B32, 0)));
    BitLoop loop = open_bit_loop(l, wanted, trailing_zeros((uint64_t)count), 0);
    for (int j = 0; j < count; j++)
        is_in_hand[j] = compare(c, "eq.b", loop.number, literal(c, B32, (uint64_t)j));
    for (int i = 0; i < block->nparams; i++) {
        Reg *input = p->inputs[i].regs[first];
        for (int j = 1; j < count; j++)
            input = choose(c, is_in_hand[j], p->inputs[i].regs[first + j], input);
        define_scalar(l, block->params[i], input);
    }
    run_block(l, p);
    for (int j = 0; j < count; j++)
        set_results(l, p, first + j, is_in_hand[j]);
    close_bit_loop(l, &loop);
}

void lower_patch(Lowering *l, const Inst *inst)
{
    Code *c = l->code;
    Layout layout = natural_layout(l->plan, inst->results[0]);
    Tile *operands = NEW_ARRAY(l->ctx, Tile, inst->nargs);
    for (int i = 0; i < inst->nargs; i++)
        operands[i] = request(l, inst->args[i], &layout);
    Patch p = {inst, operands[0].regs, NEW_ARRAY(l->ctx, Tile, inst->nresults), operands + 1 + inst->nresults};
    int total = register_count(&layout);
    bool is_unrolled = total == 1 || !inst->attr.seldom;
    int count = min_int(total, is_unrolled ? UNROLLED_GROUP : ROLLED_GROUP);
    for (int i = 0; i < inst->nresults; i++) {
        p.results[i] = blank_tile(l, &layout);
        for (int j = 0; j < total; j++)
            p.results[i].regs[j] = variable_from(c, operands[1 + i].regs[j]);
    }
    for (int first = 0; first < total; first += count) {
        Reg *is_needed = truth(c, false);
        for (int j = 0; j < count; j++)
            is_needed = either(c, is_needed, p.mask[first + j]);
        open_scope(c, SCOPE_DIVERGENT | SCOPE_COLD);
        (is_unrolled ? patch_each : patch_in_a_loop)(l, &p, first, count);
        add_if(c, is_needed, close_scope(c), NULL);
    }
    for (int i = 0; i < inst->nresults; i++)
        define(l, inst->results[i], p.results[i]);
}
