#include "analysis/facts.h"

enum {
    MAX_HOPED_STEP = 1 << 24, /* so that the steps of a tile cannot add up to a whole wrap */
    MIN_HOPED_PERIOD = 16,    /* `i % n` is expected to count up only if it wraps at most this often */
    VECTOR_ZEROS = 3,         /* of the number of elements in a usual vector */
};

uint32_t constant_along(const Facts *facts)
{
    uint32_t bits = 0;
    FOR_BITS(bit, facts->known)
        if (!facts->step[trailing_zeros(bit)])
            bits |= bit;
    return bits;
}

int alignment_zeros(const Facts *facts, uint32_t run)
{
    int zeros = facts->zeros;
    FOR_BITS(bit, facts->known & ~run)
        zeros = min_int(zeros, trailing_zeros((uint64_t)facts->step[trailing_zeros(bit)]));
    return zeros;
}

int known_zeros(const ValueFacts *facts, const Value *value, uint32_t run)
{
    return max_int(alignment_zeros(&facts[value->id].hoped, run), alignment_zeros(&facts[value->id].proved, run));
}

int64_t total_step(const Facts *facts, uint32_t bits)
{
    uint64_t total = 0;
    FOR_BITS(bit, bits)
        total += (uint64_t)facts->step[trailing_zeros(bit)];
    return (int64_t)total;
}

Chain contiguous_chain(const Facts *facts, int unit)
{
    Chain chain = {0};
    for (bool found = true; found;) {
        found = false;
        FOR_BITS(bit, facts->known)
            if (!found && facts->step[trailing_zeros(bit)] == unit * ((int64_t)1 << chain.count)) {
                chain.bit[chain.count++] = bit;
                found = true;
            }
    }
    return chain;
}

bool may_have_regular_rows(const ValueFacts *facts, const Inst *access, uint32_t along)
{
    const Value *pointer = access->args[ARG_POINTER];
    Chain chain = contiguous_chain(&facts[pointer->id].hoped, scalar_bytes(pointer->type.pointee));
    int i = 0;
    FOR_BITS(bit, along)
        if (i == chain.count || chain.bit[i++] != bit)
            return false;
    return !(along & ~constant_along(&facts[access->args[ARG_MASK]->id].hoped));
}

uint32_t chain_mask(const Chain *chain, int count)
{
    uint32_t mask = 0;
    for (int i = 0; i < count; i++)
        mask |= chain->bit[i];
    return mask;
}

/* ---- The algebra of facts. Steps of unknown bits are kept at 0. ---- */

static Facts keep_only(Facts facts, uint32_t bits)
{
    facts.zeros = alignment_zeros(&facts, bits);
    FOR_BITS(bit, facts.known & ~bits)
        facts.step[trailing_zeros(bit)] = 0;
    facts.known &= bits;
    return facts;
}

static Facts scaled(Facts facts, uint64_t factor, int width)
{
    FOR_BITS(bit, facts.known) {
        int64_t *step = &facts.step[trailing_zeros(bit)];
        *step = sign_extend((uint64_t)*step * factor, width);
    }
    facts.zeros = min_int(facts.zeros + trailing_zeros(factor), 64);
    return facts;
}

static Facts sum(Facts a, Facts b, int width)
{
    uint32_t known = a.known & b.known;
    a = keep_only(a, known);
    b = keep_only(b, known);
    FOR_BITS(bit, known) {
        int i = trailing_zeros(bit);
        a.step[i] = sign_extend((uint64_t)a.step[i] + (uint64_t)b.step[i], width);
    }
    a.zeros = min_int(a.zeros, b.zeros);
    return a;
}

static uint32_t same_steps(const Facts *a, const Facts *b)
{
    uint32_t same = 0;
    FOR_BITS(bit, a->known & b->known)
        if (a->step[trailing_zeros(bit)] == b->step[trailing_zeros(bit)])
            same |= bit;
    return same;
}

/* What holds of a value that is one or the other, the choice being the same along `steady`. */
static Facts either(Facts a, Facts b, uint32_t steady)
{
    uint32_t known = same_steps(&a, &b) & steady;
    a = keep_only(a, known);
    a.zeros = min_int(a.zeros, alignment_zeros(&b, known));
    return a;
}

/* The bits along which the value stays inside one aligned window of at most 2^`limit` numbers. It cannot wrap there,
 * or cross a multiple of 2^`limit`. */
static uint32_t window_bits(const Facts *facts, int limit)
{
    for (int k = min_int(min_int(limit, facts->zeros), 30); k > 0; k--) {
        uint32_t inside = 0;
        FOR_BITS(bit, facts->known) {
            int64_t step = facts->step[trailing_zeros(bit)];
            if (step >= 0 && step < (int64_t)1 << k)
                inside |= bit;
        }
        if (alignment_zeros(facts, inside) >= k && total_step(facts, inside) < (int64_t)1 << k)
            return inside;
    }
    return constant_along(facts);
}

static uint32_t gentle_bits(const Facts *facts, int64_t limit)
{
    uint32_t bits = 0;
    FOR_BITS(bit, facts->known)
        if (facts->step[trailing_zeros(bit)] <= limit && facts->step[trailing_zeros(bit)] >= -limit)
            bits |= bit;
    return bits;
}

static Facts constant_facts(uint32_t bits)
{
    return (Facts){.known = bits};
}

/* ---- One instruction ---- */

typedef struct {
    const ValueFacts *values;
    bool from_hoped; /* which of the operands' facts to start from */
    bool hopeful;    /* whether to add hopes of this instruction's own */
} Premises;

static const Facts *facts_of(const Premises *p, const Value *value)
{
    return p->from_hoped ? &p->values[value->id].hoped : &p->values[value->id].proved;
}

static bool may_hope(const Premises *p, const Value *value)
{
    return p->hopeful && scalar_is_int(value->type.scalar) && scalar_bits(value->type.scalar) >= 32;
}

static int unit_step(const Type *type)
{
    return type->scalar == TY_PTR ? scalar_bytes(type->pointee) : 1;
}

static uint32_t constant_operands(const Premises *p, const Inst *inst)
{
    uint32_t bits = tile_mask(&inst->results[0]->type);
    for (int i = 0; i < inst->nargs; i++)
        bits &= constant_along(facts_of(p, inst->args[i]));
    return bits;
}

static Facts view_facts(const Premises *p, const Inst *inst)
{
    const Facts *operand = facts_of(p, inst->args[0]);
    IndexMap map = view_map(inst);
    Facts facts = {.zeros = alignment_zeros(operand, ~map.offset)};
    FOR_BITS(bit, tile_mask(&inst->results[0]->type)) {
        uint32_t source = map.image[trailing_zeros(bit)];
        if (!(source & ~operand->known))
            facts.known |= bit;
        if (source)
            facts.step[trailing_zeros(bit)] = operand->step[trailing_zeros(source)];
    }
    return facts;
}

/* Steps survive extension to 64 bits only where the narrow value does not wrap. */
static Facts widened(const Premises *p, const Value *value)
{
    const Facts *facts = facts_of(p, value);
    int width = scalar_bits(value->type.scalar);
    Range range = p->values[value->id].range;
    if (width == 64 || (width > 1 && range.high - range.low < (int64_t)1 << (width - 1)))
        return *facts;
    uint32_t bits = window_bits(facts, width - 1);
    return keep_only(*facts, may_hope(p, value) ? bits | gentle_bits(facts, MAX_HOPED_STEP) : bits);
}

static Facts cast_facts(const Premises *p, const Inst *inst)
{
    const Value *x = inst->args[0];
    Scalar from = x->type.scalar, to = inst->results[0]->type.scalar;
    if (scalar_is_float(from) || scalar_is_float(to) || to == TY_I1)
        return constant_facts(constant_operands(p, inst));
    return scalar_bits(to) > scalar_bits(from) ? widened(p, x) : scaled(*facts_of(p, x), 1, scalar_bits(to));
}

static Facts product_facts(const Premises *p, const Inst *inst, int width)
{
    const Facts *a = facts_of(p, inst->args[0]), *b = facts_of(p, inst->args[1]);
    uint64_t number;
    if (constant_bits(inst->args[1], &number)) {
        if (inst->op == OP_SHL)
            number = number < (uint64_t)width ? (uint64_t)1 << number : 0;
        return scaled(*a, number, width);
    }
    Facts facts = keep_only(*a, constant_operands(p, inst));
    if (inst->op == OP_MUL)
        facts.zeros = min_int(facts.zeros + alignment_zeros(b, 0), 64);
    return facts;
}

/* The bits along which `x` is proved to step by multiples of a power of two, without wrapping. */
static uint32_t multiple_bits(const Premises *p, const Value *x, int64_t divisor)
{
    const ValueFacts *known = &p->values[x->id];
    int width = scalar_bits(x->type.scalar);
    if (divisor <= 0 || !is_power_of_two((uint64_t)divisor))
        return 0;
    uint32_t bits = 0;
    FOR_BITS(bit, known->range.low >= 0 && !(known->range.high >> (width - 1)) ? known->proved.known
                                                                               : window_bits(&known->proved, width - 1))
        if (known->proved.step[trailing_zeros(bit)] % divisor == 0)
            bits |= bit;
    return bits;
}

/* The quotient is constant along `steady`, and along `whole` its steps are the dividend's, divided. */
static Facts quotient_facts(const Premises *p, const Value *x, int64_t divisor, uint32_t steady, uint32_t whole)
{
    const Facts *dividend = &p->values[x->id].proved;
    Facts facts = constant_facts(steady | whole);
    FOR_BITS(bit, whole)
        facts.step[trailing_zeros(bit)] = dividend->step[trailing_zeros(bit)] / divisor;
    if (!whole)
        return facts;
    int shift = trailing_zeros((uint64_t)divisor);
    uint32_t proved = whole | (steady & window_bits(dividend, shift));
    facts.zeros = max_int(alignment_zeros(dividend, proved) - shift, 0);
    return facts;
}

/* DIV and REM, and SHR and AND where they divide by a power of two. The quotient is constant, and the remainder has
 * the dividend's steps, wherever no multiple of the divisor is crossed. */
static Facts division_facts(const Premises *p, const Inst *inst)
{
    const Value *x = inst->args[0], *n = inst->args[1];
    const Facts *dividend = facts_of(p, x);
    int width = scalar_bits(x->type.scalar), divisor_zeros = alignment_zeros(facts_of(p, n), 0);
    int64_t divisor = MAX_HOPED_STEP;
    bool is_constant = constant_int(n, &divisor), rounds_down = p->values[x->id].range.low >= 0;
    if (inst->op == OP_SHR || inst->op == OP_AND) {
        uint64_t number = (uint64_t)divisor;
        if (!is_constant || (inst->op == OP_SHR ? number >= 31 : number >> 31 || !is_power_of_two(number + 1)))
            return constant_facts(constant_operands(p, inst));
        divisor_zeros = inst->op == OP_SHR ? (int)number : trailing_zeros(number + 1);
        divisor = (int64_t)1 << divisor_zeros;
        rounds_down = true;
    }
    /* Division by zero gives any value. */
    bool is_defined = is_constant ? divisor != 0 : p->values[n->id].range.low > 0;
    uint32_t bits =
        rounds_down && is_defined ? window_bits(dividend, min_int(divisor_zeros, width - 1)) : constant_along(dividend);
    /* A warp's vectors would cross a multiple of a small divisor nearly every time, unless it is made of whole ones. */
    Range divisors = p->values[n->id].range;
    bool is_hopeless = !is_constant && divisors.low > 0 && divisors.high <= SMALL_LIMIT && divisor_zeros < VECTOR_ZEROS;
    if (may_hope(p, x) && divisor > 0 && !is_hopeless) {
        int64_t limit = divisor < MAX_HOPED_STEP ? divisor : MAX_HOPED_STEP;
        bits |=
            window_bits(dividend, is_constant ? divisor_zeros : 0) | gentle_bits(dividend, limit / MIN_HOPED_PERIOD);
        bits &= gentle_bits(dividend, MAX_HOPED_STEP) | constant_along(dividend);
    }
    bits &= constant_along(facts_of(p, n));
    uint32_t whole = is_constant && rounds_down ? multiple_bits(p, x, divisor) & ~bits : 0;
    if (inst->op == OP_DIV || inst->op == OP_SHR)
        return quotient_facts(p, x, divisor, bits, whole);
    Facts facts = keep_only(*dividend, bits);
    facts.zeros = min_int(facts.zeros, divisor_zeros);
    facts.known |= whole;
    return facts;
}

static Facts comparison_facts(const Premises *p, const Inst *inst)
{
    /* `x < n` and `n <= x` change only as x reaches n. */
    const Value *x = inst->args[inst->op == OP_LE], *n = inst->args[inst->op == OP_LT];
    if (!scalar_is_int(x->type.scalar))
        return constant_facts(constant_operands(p, inst));
    const Facts *moving = facts_of(p, x), *bound = facts_of(p, n);
    int limit = min_int(alignment_zeros(bound, 0), scalar_bits(x->type.scalar) - 1);
    uint32_t bits = window_bits(moving, limit) & constant_along(bound);
    if (may_hope(p, x))
        bits = (constant_along(moving) | constant_along(bound)) & gentle_bits(moving, MAX_HOPED_STEP) &
               gentle_bits(bound, MAX_HOPED_STEP);
    return constant_facts(bits);
}

/* An index clamped by MIN, MAX or SELECT is mostly the index. */
static Facts choice_facts(const Premises *p, const Inst *inst)
{
    const Value *first = inst->args[inst->nargs - 2], *second = inst->args[inst->nargs - 1];
    const Facts *a = facts_of(p, first), *b = facts_of(p, second);
    uint32_t steady = inst->op == OP_SELECT ? constant_along(facts_of(p, inst->args[0])) : constant_operands(p, inst);
    uint32_t all = tile_mask(&first->type);
    if (!may_hope(p, first) || (constant_along(a) == all) == (constant_along(b) == all))
        return either(*a, *b, steady);
    const Facts *index = constant_along(b) == all ? a : b;
    Facts facts = keep_only(*index, gentle_bits(index, MAX_HOPED_STEP) & (inst->op == OP_SELECT ? steady : all));
    facts.zeros = min_int(alignment_zeros(a, 0), alignment_zeros(b, 0));
    return facts;
}

static Facts integer_facts(const Premises *p, const Inst *inst)
{
    const Type *type = &inst->results[0]->type;
    int width = scalar_bits(type->scalar);
    const Facts *a = facts_of(p, inst->args[0]), *b = facts_of(p, inst->args[inst->nargs - 1]);
    switch (inst->op) {
    case OP_ADD: return sum(*a, *b, width);
    case OP_SUB: return sum(*a, scaled(*b, UINT64_MAX, width), width);
    case OP_NEG: return scaled(*a, UINT64_MAX, width);
    case OP_ADDPTR: return sum(*a, scaled(widened(p, inst->args[1]), (uint64_t)unit_step(type), 64), 64);
    case OP_MUL:
    case OP_SHL: return product_facts(p, inst, width);
    case OP_DIV:
    case OP_REM:
    case OP_SHR: return division_facts(p, inst);
    case OP_AND: {
        Facts facts = division_facts(p, inst);
        if (facts.known == constant_along(&facts))
            facts.zeros = max_int(alignment_zeros(a, 0), alignment_zeros(b, 0));
        return facts;
    }
    case OP_MIN:
    case OP_MAX:
    case OP_SELECT: return choice_facts(p, inst);
    case OP_HINT: return *a;
    case OP_ALIGNED: return (Facts){.zeros = max_int(a->zeros, trailing_zeros((uint64_t)inst->attr.multiple))};
    default: return constant_facts(constant_operands(p, inst));
    }
}

static Facts result_facts(const Premises *p, const Inst *inst)
{
    const Type *type = &inst->results[0]->type;
    Facts facts = {0};
    if (inst->op == OP_CONST) {
        facts.zeros = scalar_is_float(type->scalar) ? 0 : trailing_zeros(inst->attr.bits);
    } else if (inst->op == OP_IOTA) {
        facts = (Facts){.known = tile_mask(type), .zeros = 64};
        FOR_BITS(bit, facts.known)
            facts.step[trailing_zeros(bit)] = bit;
    } else if (has_flag(inst, VIEW)) {
        facts = view_facts(p, inst);
    } else if (inst->op == OP_CAST || inst->op == OP_BITCAST) {
        facts = cast_facts(p, inst);
    } else if (inst->op == OP_LT || inst->op == OP_LE) {
        facts = comparison_facts(p, inst);
    } else if (inst->op == OP_LOAD && !inst->attr.is_volatile) {
        facts = constant_facts(constant_operands(&(Premises){.values = p->values}, inst));
    } else if (has_flag(inst, LANEWISE) && inst->op != OP_ASM) {
        bool is_number = !scalar_is_float(type->scalar) && type->scalar != TY_I1;
        facts = is_number ? integer_facts(p, inst) : constant_facts(constant_operands(p, inst));
    }
    return facts;
}

/* ---- The walk ---- */

typedef struct {
    ValueFacts *values;
    bool *entered; /* loop parameters that have facts already: they only weaken, so nests converge quickly */
} Walk;

static void settle(Walk *w, const Value *value, Facts facts)
{
    w->values[value->id] = (ValueFacts){.proved = facts, .hoped = facts, .range = full_range(value->type.scalar)};
}

static bool weaken(Walk *w, const Value *param, const Value *incoming)
{
    Facts old = w->values[param->id].proved, facts = w->values[incoming->id].proved;
    if (w->entered[param->id])
        facts = either(old, facts, UINT32_MAX);
    w->entered[param->id] = true;
    settle(w, param, facts);
    return facts.known != old.known || facts.zeros != old.zeros;
}

static void analyze_block(Walk *w, const Block *block);

static void analyze_index(Walk *w, const Inst *loop)
{
    const ValueFacts *start = &w->values[loop->args[FOR_START]->id], *step = &w->values[loop->args[FOR_STEP]->id];
    Range stop = w->values[loop->args[FOR_STOP]->id].range;
    const Value *index = loop->blocks[0]->params[0];
    settle(w, index, either(start->proved, step->proved, 0));
    if (step->range.low < 0 || start->range.low >= stop.high || index->type.scalar == TY_U64)
        return;
    Range range = {start->range.low, stop.high - 1};
    if (start->range.high == range.low && step->range.low == step->range.high && step->range.low > 0)
        range.high -= (int64_t)(((uint64_t)range.high - (uint64_t)range.low) % (uint64_t)step->range.low);
    w->values[index->id].range = range;
}

static void analyze_loop(Walk *w, const Inst *loop)
{
    Carried carried = loop_carried(loop);
    if (loop->op == OP_FOR)
        analyze_index(w, loop);
    for (int i = 0; i < carried.count; i++)
        weaken(w, carried.param[i], carried.init[i]);
    for (bool changed = true; changed;) {
        for (int i = 0; i < loop->nblocks; i++)
            analyze_block(w, loop->blocks[i]);
        changed = false;
        for (int i = 0; i < carried.count; i++)
            changed |= weaken(w, carried.param[i], carried.next[i]);
    }
    for (int i = 0; i < carried.count; i++)
        settle(w, loop->results[i], w->values[carried.param[i]->id].proved);
}

static void analyze_branches(Walk *w, const Inst *inst)
{
    analyze_block(w, inst->blocks[0]);
    analyze_block(w, inst->blocks[1]);
    for (int i = 0; i < inst->nresults; i++) {
        const Value *a = inst->blocks[0]->last->args[i], *b = inst->blocks[1]->last->args[i];
        settle(w, inst->results[i], either(w->values[a->id].proved, w->values[b->id].proved, UINT32_MAX));
        w->values[inst->results[i]->id].range = range_hull(w->values[a->id].range, w->values[b->id].range);
    }
}

static void analyze_result(Walk *w, const Inst *inst)
{
    ValueFacts *result = &w->values[inst->results[0]->id];
    result->range = result_range(inst, w->values);
    result->proved = result->hoped = result_facts(&(Premises){.values = w->values}, inst);
    result->leap = 0;
    if (inst->results[0]->type.rank == 0)
        return;
    Facts follows = result_facts(&(Premises){.values = w->values, .from_hoped = true}, inst);
    Facts hoped = result_facts(&(Premises){.values = w->values, .from_hoped = true, .hopeful = true}, inst);
    /* A hope that contradicts a proof, or adds nothing to it, is of no use. */
    if (same_steps(&hoped, &result->proved) != result->proved.known || hoped.known == result->proved.known)
        return;
    result->hoped = hoped;
    result->leap = hoped.known & ~same_steps(&hoped, &follows);
}

static void analyze_block(Walk *w, const Block *block)
{
    FOR_INSTS(inst, block) {
        if (is_loop(inst)) {
            analyze_loop(w, inst);
        } else if (inst->op == OP_IF) {
            analyze_branches(w, inst);
        } else if (inst->nresults == 1 && !inst->nblocks) {
            analyze_result(w, inst);
        } else {
            for (int i = 0; i < inst->nresults; i++)
                settle(w, inst->results[i], (Facts){0});
        }
    }
}

const ValueFacts *analyze_facts(const Kernel *kernel)
{
    Walk w = {NEW_ARRAY(kernel->ctx, ValueFacts, kernel->nvalues), NEW_ARRAY(kernel->ctx, bool, kernel->nvalues)};
    /* Values inside combiners are not visited. */
    for (int i = 0; i < kernel->nvalues; i++)
        w.values[i].range = full_range(TY_I64);
    for (int i = 0; i < kernel->body->nparams; i++) {
        Facts facts = {0};
        for (int zeros = 1; zeros <= 4; zeros++)
            if (kernel->facts[i] & FACT_BY_2 << (zeros - 1))
                facts.zeros = zeros;
        settle(&w, kernel->body->params[i], facts);
        Range *range = &w.values[kernel->body->params[i]->id].range;
        int64_t most = kernel->facts[i] & FACT_SMALL ? SMALL_LIMIT : INT32_MAX;
        if (kernel->facts[i] & SIZE_FACTS)
            *range = (Range){1, most < range->high ? most : range->high};
    }
    analyze_block(&w, kernel->body);
    return w.values;
}
