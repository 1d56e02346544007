/* Cutting an access into vectors, with run-time tests for whatever about them is only hoped.
 *
 * A hope is always about a monotonic function of values that count evenly along the vector: a comparison, a quotient, a
 * clamp. If the two ends of the vector come out as hoped then so does all between, so a test costs two elements. */
#include "gpu/lower/arithmetic.h"
#include "gpu/lower/global.h"

typedef struct {
    Lowering *l;
    Map seen;
    bool has_edges;
} Guard;

static const ValueFacts *facts_of(const Guard *g, const Value *value)
{
    return &g->l->plan->facts[value->id];
}

/* The corners of a vector at which `a` minus `b` is least and greatest. `b` may be NULL. */
typedef struct {
    uint32_t low, high;
} Ends;

static Ends ends_of(const Facts *a, const Facts *b, uint32_t run)
{
    Ends ends = {0};
    FOR_BITS(bit, run) {
        int64_t step = total_step(a, bit) - (b ? total_step(b, bit) : 0);
        ends.low |= step < 0 ? bit : 0;
        ends.high |= step > 0 ? bit : 0;
    }
    return ends;
}

static Tile corner(Guard *g, const Value *value, Layout firsts, uint32_t bits)
{
    firsts.offset |= bits;
    return request(g->l, value, &firsts);
}

static void require(Guard *g, const Tile *holds, int i, Reg *condition)
{
    holds->regs[i] = both(g->l->code, holds->regs[i], condition);
}

static void require_no_wrap(Guard *g, const Value *value, const Tile *holds, uint32_t run)
{
    const Layout *firsts = &holds->layout;
    const ValueFacts *facts = facts_of(g, value);
    Ends ends = ends_of(&facts->hoped, NULL, run);
    int zeros = min_int(alignment_zeros(&facts->hoped, run), 30);
    if (!ends.low && total_step(&facts->hoped, run) < (int64_t)1 << zeros)
        return;
    Tile low = corner(g, value, *firsts, ends.low), high = corner(g, value, *firsts, ends.high);
    for (int i = 0; i < register_count(firsts); i++)
        require(g, holds, i, lower_comparison(g->l, OP_LE, value->type.scalar, low.regs[i], high.regs[i]));
}

static void require_leap(Guard *g, const Value *value, const Tile *holds, uint32_t run)
{
    const Layout *firsts = &holds->layout;
    const Inst *inst = value->def;
    const Value *last = inst->args[inst->nargs - 1];
    require_no_wrap(g, last, holds, run);
    if (inst->op == OP_CAST || inst->op == OP_ADDPTR)
        return;
    const Value *other = inst->args[inst->nargs - 2];
    require_no_wrap(g, other, holds, run);

    /* A remainder by a whole number of vectors wraps within one only where it is negative. */
    int zeros =
        min_int(alignment_zeros(&facts_of(g, other)->hoped, run), alignment_zeros(&facts_of(g, last)->hoped, run));
    g->has_edges |= inst->op != OP_REM || zeros < count_ones(run);

    const Facts *hoped = &facts_of(g, value)->hoped;
    Ends ends = ends_of(&facts_of(g, other)->hoped, &facts_of(g, last)->hoped, run);
    int64_t rise = total_step(hoped, ends.high) - total_step(hoped, ends.low);
    Tile low = corner(g, value, *firsts, ends.low), high = corner(g, value, *firsts, ends.high);
    for (int i = 0; i < register_count(firsts); i++) {
        Reg *expected = rise ? add_constant(g->l->code, low.regs[i], rise) : low.regs[i];
        require(g, holds, i, lower_comparison(g->l, OP_EQ, value->type.scalar, expected, high.regs[i]));
    }
}

static void require_steps(Guard *g, const Value *value, const Tile *holds, uint32_t run, const IndexMap *view);

/* For each vector that starts in `firsts`, whether `value` has its hoped steps along `run`. */
static const Tile *has_steps(Guard *g, const Value *value, const Layout *firsts, uint32_t run)
{
    const struct {
        Layout firsts;
        uint32_t id, run;
    } key = {*firsts, (uint32_t)value->id, run};
    void **seen = map_slot(g->l->ctx, &g->seen, &key, sizeof key);
    if (*seen)
        return *seen;
    Tile *holds = *seen = NEW(g->l->ctx, Tile);
    *holds = filled_tile(g->l, firsts, truth(g->l->code, true));
    const Inst *inst = value->def;
    IndexMap view = has_flag(inst, VIEW) ? view_map(inst) : (IndexMap){0};
    for (int i = 0; i < inst->nargs; i++)
        require_steps(g, inst->args[i], holds, run, has_flag(inst, VIEW) ? &view : NULL);
    if (facts_of(g, value)->leap & run)
        require_leap(g, value, holds, run);
    return holds;
}

/* `view`, if not NULL, leads from the indices of `holds` to those of `value`. */
static void require_steps(Guard *g, const Value *value, const Tile *holds, uint32_t run, const IndexMap *view)
{
    const ValueFacts *facts = facts_of(g, value);
    run = (view ? map_bits(view, run) : run) & facts->hoped.known;
    if (!(run & ~facts->proved.known))
        return;
    Layout firsts = view ? map_layout(&holds->layout, view) : holds->layout;
    const Tile *own = has_steps(g, value, &firsts, run);
    int i = 0;
    FOR_SUBSETS(index, holds->layout.registers)
        require(g, holds, i++, *element(own, view ? map_bits(view, index) : index));
}

Reg *all_of(Code *c, const Tile *truths)
{
    Reg *all = truth(c, true);
    for (int i = 0; i < register_count(&truths->layout); i++)
        all = both(c, all, truths->regs[i]);
    return all;
}

Vectors cut_into_vectors(Lowering *l, const Inst *access, const Layout *layout, int max_bits)
{
    const Value *pointer = access->args[ARG_POINTER], *mask = access->args[ARG_MASK];
    VectorShape shape = vector_shape(l->plan, access, layout, max_bits);
    Vectors v = {.inst = access,
                 .element_bytes = shape.bytes >> shape.chain.count,
                 .bytes = shape.bytes,
                 .layout = *layout,
                 .vector = shape.chain,
                 .run = chain_mask(&shape.chain, shape.chain.count),
                 .alignment = shape.alignment};
    Layout firsts = drop_registers(*layout, v.run);
    v.address = request(l, pointer, &firsts);
    v.mask = request(l, mask, &firsts);
    Guard g = {.l = l};
    v.regular = filled_tile(l, &firsts, truth(l->code, true));
    require_steps(&g, pointer, &v.regular, v.run, NULL);
    require_steps(&g, mask, &v.regular, v.run, NULL);
    v.has_edges = g.has_edges;
    v.is_regular = all_of(l->code, &v.regular);
    return v;
}

Tile regular_rows(Lowering *l, const Inst *access, const Layout *starts, uint32_t along)
{
    const Value *pointer = access->args[ARG_POINTER], *mask = access->args[ARG_MASK];
    Guard g = {.l = l};
    Tile regular = filled_tile(l, starts, truth(l->code, may_have_regular_rows(l->plan->facts, access, along)));
    require_steps(&g, pointer, &regular, along, NULL);
    require_steps(&g, mask, &regular, along, NULL);
    return regular;
}

Reg *is_aligned(Lowering *l, const Vectors *v)
{
    Code *c = l->code;
    if (v->alignment == v->bytes)
        return truth(c, true);
    Reg *low_bits = NULL;
    for (int i = 0; i < register_count(&v->address.layout); i++) {
        Reg *bits = low_bits_of(c, v->address.regs[i], trailing_zeros((uint64_t)v->bytes));
        low_bits = !low_bits || bits == low_bits ? bits : compute(c, B32, "or.b32", low_bits, bits, NULL);
    }
    return no_bit_of(c, low_bits, (uint64_t)v->bytes - 1);
}

uint32_t rollable_bits(const Lowering *l, const Inst *access)
{
    /* An element that is data cannot be found by a number that only the running loop knows. */
    uint32_t bits = UINT32_MAX;
    for (int i = ARG_POINTER; i <= (access->op == OP_STORE ? ARG_MASK : ARG_VALUE); i++)
        bits &= ~l->plan->values[access->args[i]->id].data_bits;
    return bits;
}

void note_vectors(Lowering *l, const Vectors *v)
{
    if (l->global->notes_vectors)
        *map_slot(l->ctx, &l->global->noted_vectors, (const void *)&v->inst, sizeof v->inst) =
            duplicate(l->ctx, v, sizeof *v);
}
