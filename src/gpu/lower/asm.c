/* A user's PTX. It works on registers of its own, in a scope that moves the operands in and the results out. */
#include "gpu/lower/arithmetic.h"
#include "ir/assembly.h"

typedef struct {
    const Inst *inst;
    AsmPlan plan;
    const char *text;
    Chain pack;
    int nresults; /* among the plan's registers */
    Tile *operands, *results;
} Assembly;

static void add_move(Text *text, const AsmRegister *reg, const char *to, const char *from)
{
    text_printf(text, "\tmov%s %s, %s;\n", reg->type, to, from);
}

static const char *scope_text(Context *ctx, const Inst *inst, const AsmPlan *plan)
{
    Text text = {.ctx = ctx}, own = {.ctx = ctx};
    const char **names = NEW_ARRAY(ctx, const char *, plan->count);
    text_add(&text, "{\n");
    for (int i = 0; i < plan->count; i++) {
        const AsmRegister *reg = &plan->registers[i];
        names[i] = format_string(ctx, "__operand%d", reg->alias);
        if (reg->alias == i)
            text_printf(&text, "\t.reg %s %s;\n", reg->type, names[i]);
        if (!reg->is_result)
            add_move(&text, reg, names[i], format_string(ctx, "$%d", i));
    }
    add_assembly(&own, inst, plan, names);
    text_add(&text, "\t");
    for (const char *at = text_string(&own); *at; at++)
        text_append(&text, *at == '$' ? "$$" : at, *at == '$' ? 2 : 1);
    text_add(&text, "\n");
    for (int i = 0; i < plan->count && plan->registers[i].is_result; i++)
        add_move(&text, &plan->registers[i], format_string(ctx, "$%d", i), names[i]);
    text_add(&text, "\t}");
    return text_string(&text);
}

static Width register_width(const AsmRegister *reg)
{
    return reg->bits == 1 ? PRED : element_width(reg->bits / 8);
}

static Reg *as_width(Code *c, Reg *x, Width width)
{
    if (x->width == width)
        return x;
    if (x->width == PRED)
        return choose(c, x, constant(c, width, 1), constant(c, width, 0));
    return width == PRED ? any_bit_of(c, x, 1) : resize(c, x, width, false);
}

/* A boolean has a register to itself, as a word has. */
static int bytes_of(const AsmRegister *reg)
{
    return reg->value->type.scalar == TY_I1 ? 4 : scalar_bytes(reg->value->type.scalar);
}

static Reg *operand_word(Lowering *l, const Assembly *a, const AsmRegister *reg, uint32_t first)
{
    int bytes = bytes_of(reg), bits = 8 * bytes * reg->count;
    Reg *word = word_of(l, &a->operands[reg->position], bytes, first, &a->pack, reg->first / reg->count);
    if (bits < width_bits(word->width))
        word = and_constant(l->code, word, low_mask(bits));
    return as_width(l->code, word, register_width(reg));
}

static void run_on_pack(Lowering *l, const Assembly *a, uint32_t first)
{
    Code *c = l->code;
    const AsmRegister *registers = a->plan.registers;
    Reg **words = NEW_ARRAY(l->ctx, Reg *, a->plan.count);
    for (int i = 0; i < a->plan.count; i++)
        words[i] =
            i < a->nresults ? variable(c, register_width(&registers[i])) : operand_word(l, a, &registers[i], first);
    StepKind kind = a->inst->attr.is_pure ? STEP_VALUE : STEP_EFFECT;
    Step *step = add_step(c, kind, NULL, a->text, a->nresults, a->plan.count, words);
    step->is_verbatim = true;
    step->is_pure = a->inst->attr.is_pure;
    for (int i = 0; i < a->nresults; i++) {
        const AsmRegister *reg = &registers[i];
        Width width = reg->value->type.scalar == TY_I1 ? PRED : word_width(&a->pack, bytes_of(reg));
        set_word(l, &a->results[reg->position], bytes_of(reg), first, &a->pack, reg->first / reg->count,
                 as_width(c, words[i], width));
    }
}

void lower_asm(Lowering *l, const Inst *inst)
{
    if (!is_power_of_two((uint64_t)inst->attr.pack))
        fail(l->ctx, inst->loc, "inline assembly: on a GPU the pack must be a power of two, not %d", inst->attr.pack);
    Layout layout = natural_layout(l->plan, inst->results[0]);
    Assembly a = {.inst = inst,
                  .plan = plan_assembly(l->ctx, inst),
                  .operands = NEW_ARRAY(l->ctx, Tile, inst->nargs),
                  .results = NEW_ARRAY(l->ctx, Tile, inst->nresults)};
    a.text = scope_text(l->ctx, inst, &a.plan);
    while (a.nresults < a.plan.count && a.plan.registers[a.nresults].is_result)
        a.nresults++;
    /* A tile smaller than a pack fills it by repeating. */
    for (; 1 << a.pack.count < inst->attr.pack; a.pack.count++)
        a.pack.bit[a.pack.count] = 1U << a.pack.count & layout.registers;
    for (int i = 0; i < inst->nargs; i++)
        a.operands[i] = request(l, inst->args[i], &layout);
    for (int i = 0; i < inst->nresults; i++)
        a.results[i] = blank_tile(l, &layout);
    FOR_SUBSETS(first, layout.registers & ~chain_mask(&a.pack, a.pack.count))
        run_on_pack(l, &a, first);
    for (int i = 0; i < inst->nresults; i++)
        define(l, inst->results[i], a.results[i]);
}
