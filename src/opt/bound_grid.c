/* `program_id(0) * BLOCK + arange(0, BLOCK)` wraps if the grid is large enough, and `//` and `%` round a negative
 * number the other way, so nothing can be proved of the quotient or the remainder. Indices made from those are what
 * torch.compile writes all the time. With a limit on the grid they are provably positive. In 64 bits, the
 * limit lets them be divided in 32. */
#include "ir/rewrite.h"
#include "opt/opt.h"
#include "support/bits.h"

enum {
    MAX_BLOCK_BITS = 16, /* a larger factor is more likely a hash than a block size */
    INDEX_BITS = 30,     /* leaves room for what is added afterwards */
    MAX_GROWTH_FUEL = 32,
};

typedef struct {
    int block_bits; /* of the largest factor of the program's number */
    bool divides;
} Survey;

static bool is_first_program_id(const Inst *inst)
{
    return inst && inst->op == OP_PROGRAM_ID && inst->attr.axis == 0;
}

static bool is_program_number(const Value *value)
{
    const Inst *cast = defined_by(value, OP_CAST);
    return is_first_program_id(cast ? cast->args[0]->def : value->def);
}

/* How much an index mostly grows from one program to the next. */
static double growth_of(const Value *value, int *fuel)
{
    const Inst *inst = value->def;
    if (is_first_program_id(inst))
        return 1;
    if (!inst || --*fuel < 0)
        return 0;
    if (inst->op == OP_ADD) {
        double first = growth_of(inst->args[0], fuel);
        return first + growth_of(inst->args[1], fuel);
    }
    int64_t number;
    if ((inst->op == OP_MUL || inst->op == OP_DIV) && constant_int(inst->args[1], &number) && number > 0)
        return growth_of(inst->args[0], fuel) * (inst->op == OP_MUL ? (double)number : 1 / (double)number);
    return has_flag(inst, VIEW) ? growth_of(inst->args[0], fuel) : 0;
}

static void note_factor(Survey *survey, double factor)
{
    if (factor > 1 && factor <= 1 << MAX_BLOCK_BITS)
        survey->block_bits = max_int(survey->block_bits, bit_length((uint64_t)factor - 1));
}

static void survey_block(Survey *survey, const Block *block)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            survey_block(survey, inst->blocks[i]);
        int64_t factor;
        if (inst->op == OP_MUL && is_program_number(inst->args[0]) && constant_int(inst->args[1], &factor))
            note_factor(survey, (double)factor);
        if ((inst->op != OP_DIV && inst->op != OP_REM) || !inst->results[0]->type.rank ||
            !scalar_is_signed(inst->results[0]->type.scalar))
            continue;
        survey->divides = true;
        /* The index may be made of a quotient of the program's number, as in `pid // 128 * 7168 + r`. */
        note_factor(survey, growth_of(inst->args[0], &(int){MAX_GROWTH_FUEL}));
    }
}

/* The mask changes no number within the limit, and every analysis understands it. */
static bool mask_program_id(Rewriter *r, Inst *inst)
{
    if (!is_first_program_id(inst))
        return false;
    copy_inst(r, inst);
    Value *number = rewritten(r, inst->results[0]);
    Value *mask = build_int(&r->b, number->type, *(const int *)r->data - 1);
    rewrite_as(r, inst->results[0], build_binary(&r->b, OP_AND, number, mask));
    return true;
}

int bound_grid(Kernel *kernel)
{
    return bound_grid_to(kernel, 0);
}

int bound_grid_to(Kernel *kernel, int programs)
{
    Survey survey = {0};
    survey_block(&survey, kernel->body);
    int bits = programs ? bit_length((uint64_t)programs - 1) : INDEX_BITS - survey.block_bits;
    if (!survey.divides || !survey.block_bits || bits > INDEX_BITS)
        return 0;
    int limit = 1 << bits;
    rewrite_kernel(kernel, mask_program_id, &limit);
    return limit;
}
