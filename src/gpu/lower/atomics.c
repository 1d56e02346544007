/* Atomics. The elements of a tile are not ordered among themselves, so they go relaxed, between one pair of fences. */
#include "gpu/lower/arithmetic.h"
#include "gpu/lower/global.h"
#include "gpu/lower/shared.h"

static const char *const SCOPES[] = {"gpu", "cta", "sys"};

/* Before Hopper there is no atomic addition of bf16. */
static const char ADD_BF16_BY_SWAPPING[] =
    "{\n\t.reg .b16 seen, sum, one;\n\t.reg .pred retry;\n\tmov.b16 one, 0x3F80;\n\tmov.b16 $0, 0;\nagain:\n"
    "\tmov.b16 seen, $0;\n\tfma.rn.bf16 sum, seen, one, $3;\n\tatom.relaxed.%s.global.cas.b16 $0, [$1+$2], seen, sum;\n"
    "\tsetp.ne.b16 retry, $0, seen;\n\t@retry bra again;\n\t}";

static const char *operation(Lowering *l, const Inst *inst, const Vectors *v)
{
    static const char *const names[] = {"add", "min", "max", "and", "or", "xor", "exch"};
    Scalar scalar = inst->args[ARG_VALUE]->type.scalar;
    AtomicKind kind = inst->attr.atomic;
    int bits = scalar_bits(scalar), words = words_in(&v->vector, v->element_bytes);
    if (inst->op == OP_ATOMIC_CAS || kind > ATOMIC_MAX)
        return spell(l->code, "%s.b%d", inst->op == OP_ATOMIC_CAS ? "cas" : names[kind], bits);
    if (!scalar_is_float(scalar))
        return spell(l->code, "%s.%c%d", names[kind], kind != ATOMIC_ADD && scalar_is_signed(scalar) ? 's' : 'u', bits);
    return spell(l->code, "add%s%s.%s%s", bits == 16 ? ".noftz" : "",
                 words == 1   ? ""
                 : words == 2 ? ".v2"
                              : ".v4",
                 type_suffix(scalar), bits == 16 && v->vector.count ? "x2" : "");
}

/* Only additions of floats come in vectors, and only vectors that are proved are used. */
static Vectors cut_for_atomic(Lowering *l, const Inst *inst, const Layout *layout)
{
    Scalar scalar = inst->args[ARG_VALUE]->type.scalar;
    for (int bits = !adds_floats(inst)                             ? 0
                    : has(l->schedule->target, HAS_VECTOR_ATOMICS) ? 3
                                                                   : scalar == TY_F16;
         ; bits--) {
        Vectors v = cut_into_vectors(l, inst, layout, bits);
        if (v.alignment == v.bytes && is_truth(v.is_regular, true))
            return v;
    }
}

typedef struct {
    Vectors v;
    Tile value, expected, old;
    const char *order;
} Atomic;

static void add_by_swapping(Lowering *l, const Inst *inst, Reg *guard, Reg *const *operands)
{
    open_scope(l->code, SCOPE_DIVERGENT);
    const char *text = format_string(l->ctx, ADD_BF16_BY_SWAPPING, SCOPES[inst->attr.scope]);
    add_step(l->code, STEP_EFFECT, NULL, text, 1, 4, operands)->is_verbatim = true;
    add_if(l->code, guard, close_scope(l->code), NULL);
}

static void apply_to_vector(Lowering *l, const Atomic *a, uint32_t first)
{
    Code *c = l->code;
    const Vectors *v = &a->v;
    const Inst *inst = v->inst;
    int words = words_in(&v->vector, v->element_bytes), n = words + 2;
    Reg *operands[11], *guard = both(c, *element(&v->mask, first), is_owner(l, &v->layout));
    for (int i = 0; i < words; i++)
        operands[i] = variable_from(c, constant(c, word_width(&v->vector, v->element_bytes), 0));
    split_address(c, *element(&v->address, first), operands + words);
    if (inst->op == OP_ATOMIC_CAS)
        operands[n++] = *element(&a->expected, first);
    for (int i = 0; i < words; i++)
        operands[n++] = word_of(l, &a->value, v->element_bytes, first, &v->vector, i);

    const char *list = words > 1 ? vector_text(c, words) : "$", *scope = SCOPES[inst->attr.scope];
    bool is_swap = inst->op == OP_ATOMIC_CAS;
    if (inst->attr.atomic == ATOMIC_LOAD)
        add_step(c, STEP_EFFECT, guard, spell(c, "ld.%s.%s.global.b%d $, [$+$]", a->order, scope, 8 * v->element_bytes),
                 1, 3, operands);
    else if (inst->attr.atomic == ATOMIC_STORE)
        add_step(c, STEP_EFFECT, guard, spell(c, "st.%s.%s.global.b%d [$+$], $", a->order, scope, 8 * v->element_bytes),
                 0, 3, operands + 1);
    else if (!a->order)
        add_by_swapping(l, inst, guard, operands);
    else
        add_step(c, STEP_EFFECT, guard,
                 spell(c, "atom.global.%s.%s.%s %s, [$+$], %s%s", is_swap ? a->order : scope,
                       is_swap ? scope : a->order, operation(l, inst, v), list, is_swap ? "$, " : "", list),
                 words, n, operands);
    for (int i = 0; i < words; i++)
        set_word(l, &a->old, v->element_bytes, first, &v->vector, i, operands[i]);
}

/* Where there is one that only acquires, it need not wait for the thread's own stores. */
void add_acquire_fence(Lowering *l, MemoryScope scope)
{
    bool is_one_way = has(l->schedule->target, HAS_ACQUIRE_FENCE);
    if (is_one_way)
        l->code->version = max_int(l->code->version, ACQUIRE_FENCE_PTX);
    add_effect(l->code, spell(l->code, "fence.%s.%s", is_one_way ? "acquire" : "acq_rel", SCOPES[scope]));
}

void lower_atomic(Lowering *l, const Inst *inst)
{
    static const char *const orders[] = {"acq_rel", "acquire", "release", "relaxed"};
    const Value *result = inst->results[0];
    MemoryOrder order = inst->attr.order;
    Layout layout = access_layout(l->plan, inst);
    Atomic a = {.v = cut_for_atomic(l, inst, &layout), .old = blank_tile(l, &layout)};
    a.value = request(l, inst->args[ARG_VALUE], &layout);
    note_vectors(l, &a.v);
    if (inst->op == OP_ATOMIC_CAS)
        a.expected = request(l, inst->args[ARG_VALUE + 1], &layout);
    bool swaps =
        inst->op == OP_ATOMIC && result->type.scalar == TY_BF16 && !has(l->schedule->target, HAS_BF16_ARITHMETIC);
    bool is_fenced = swaps || register_count(&a.v.address.layout) > 1;
    bool acquires = order == ORDER_ACQ_REL || order == ORDER_ACQUIRE,
         releases = order == ORDER_ACQ_REL || order == ORDER_RELEASE;
    a.order = swaps ? NULL : orders[is_fenced ? ORDER_RELAXED : order];

    const char *fence = spell(l->code, "fence.acq_rel.%s", SCOPES[inst->attr.scope]);
    Access access = global_access(l, inst, &layout, order == ORDER_RELAXED ? ACCESS_WRITE : ACCESS_FENCE);
    begin_access(l->code, access);
    if (is_fenced && releases)
        add_effect(l->code, fence);
    FOR_SUBSETS(first, a.v.address.layout.registers)
        apply_to_vector(l, &a, first);
    if (is_fenced && acquires)
        add_effect(l->code, fence);
    end_access(l->code, access);

    if (l->uses[result->id])
        define(l, result, copy_from_owners(l, &a.old, result->type.scalar));
}

/* One thread reads it for all, since a scalar has one value in a program. */
void lower_clock(Lowering *l, const Inst *inst)
{
    Layout layout = natural_layout(l->plan, inst->results[0]);
    Tile now = blank_tile(l, &layout);
    now.regs[0] = variable(l->code, B64);
    add_step(l->code, STEP_EFFECT, NULL, "mov.u64 $, %globaltimer", 1, 1, now.regs);
    define(l, inst->results[0], copy_from_owners(l, &now, TY_I64));
}
