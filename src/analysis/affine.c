/* Sums and products commute with wrapping, so a form in a narrow type is always right. Only where the kernel reads
 * it as a whole number (to widen it, compare it or take a remainder) does `exact` gain a test that nothing wrapped. */
#include "analysis/affine.h"

#include "support/bits.h"

enum { SCALAR_DEPTH = 6, MODERATE_BITS = 60 };

static Value *wide_int(Builder *b, int64_t number)
{
    return build_int(b, scalar_type(TY_I64), number);
}

static Value *spread(Builder *b, Value *x, const Type *shape)
{
    return build_broadcast(b, x, shape->rank, shape->shape);
}

static void require(Builder *b, Affine *form, Value *condition)
{
    form->exact = build_binary(b, OP_AND, form->exact, condition);
}

/* ---- What is known of scalars ---- */

/* 2^result divides x. */
static int known_zeros(const Value *x, int depth)
{
    uint64_t bits;
    if (constant_bits(x, &bits))
        return trailing_zeros(bits);
    if (!depth--)
        return 0;
    const Inst *def = x->def, *loop = x->block->owner;
    if (!def && loop && loop->op == OP_FOR && x->index == 0)
        return min_int(known_zeros(loop->args[FOR_START], depth), known_zeros(loop->args[FOR_STEP], depth));
    switch (def ? def->op : OP_COUNT) {
    case OP_ADD:
    case OP_SUB: return min_int(known_zeros(def->args[0], depth), known_zeros(def->args[1], depth));
    case OP_MUL: return min_int(known_zeros(def->args[0], depth) + known_zeros(def->args[1], depth), 64);
    case OP_ALIGNED: return known_zeros(def->args[0], depth);
    case OP_CAST: return scalar_is_int(def->args[0]->type.scalar) ? known_zeros(def->args[0], depth) : 0;
    default: return 0;
    }
}

/* The magnitude of the i64 x is at most 2^result. */
static int magnitude_bits(const Value *x, int depth)
{
    int64_t number;
    if (constant_int(x, &number))
        return bit_length((uint64_t)(number < 0 ? ~number : number));
    const Inst *def = depth-- ? x->def : NULL;
    switch (def ? def->op : OP_COUNT) {
    case OP_ADD:
    case OP_SUB: return max_int(magnitude_bits(def->args[0], depth), magnitude_bits(def->args[1], depth)) + 1;
    case OP_MUL: return magnitude_bits(def->args[0], depth) + magnitude_bits(def->args[1], depth);
    case OP_CAST: return scalar_is_int(def->args[0]->type.scalar) ? scalar_bits(def->args[0]->type.scalar) : 64;
    default: return 64;
    }
}

Value *is_moderate(Builder *b, Value *x, Scalar scalar)
{
    if (scalar_bits(scalar) < 64 || (scalar == TY_I64 && magnitude_bits(x, SCALAR_DEPTH) <= MODERATE_BITS))
        return build_bits(b, scalar_type(TY_I1), 1);
    int64_t limit = (int64_t)1 << MODERATE_BITS;
    Value *above = build_binary(b, OP_LE, wide_int(b, scalar == TY_I64 ? -limit : 0), x);
    return build_binary(b, OP_AND, above, build_binary(b, OP_LE, x, wide_int(b, limit)));
}

static Value *fits(Builder *b, Value *x, Scalar narrow)
{
    return build_binary(b, OP_EQ, build_cast(b, build_cast(b, x, narrow), TY_I64), x);
}

/* ---- Forms ---- */

static Affine zero_form(Builder *b, Type type)
{
    if (type.scalar == TY_PTR)
        type = with_shape(scalar_type(TY_I64), type.rank, type.shape);
    Value *zero = build_bits(b, element_type(type), 0);
    return (Affine){.type = type, .constant = zero, .exact = build_bits(b, scalar_type(TY_I1), 1)};
}

static Affine opaque_form(Builder *b, Value *tile)
{
    Affine form = zero_form(b, tile->type);
    Value *scalar = uniform_source(tile);
    if (tile->type.scalar == TY_PTR)
        form.base = scalar;
    else if (scalar)
        form.constant = scalar;
    else if (type_elements(&tile->type) == 1)
        form.constant = build_reshape(b, tile, 0, NULL);
    else
        form.gather = tile;
    return form;
}

static int count_terms(const Affine *form)
{
    int count = 0;
    for (int axis = 0; axis < form->type.rank; axis++)
        count += form->terms[axis].stride != NULL;
    return count;
}

int only_axis(const Affine *form)
{
    for (int axis = 0; axis < form->type.rank; axis++)
        if (form->terms[axis].stride)
            return count_terms(form) == 1 && !form->gather && !form->terms[axis].modulus ? axis : -1;
    return -1;
}

/* The axis of a form that is offset + i and no more, or -1. */
static int bare_axis(const Affine *form)
{
    int axis = only_axis(form);
    return axis >= 0 && is_constant(form->terms[axis].stride, 1) && is_constant(form->constant, 0) ? axis : -1;
}

static Value *first_of_term(Builder *b, const Term *term)
{
    return build_binary(b, OP_MUL, build_cast(b, term->offset, term->stride->type.scalar), term->stride);
}

Value *first_element(Builder *b, const Affine *form)
{
    Value *sum = form->constant;
    for (int axis = 0; axis < form->type.rank; axis++)
        if (form->terms[axis].stride && !form->terms[axis].modulus)
            sum = build_binary(b, OP_ADD, sum, first_of_term(b, &form->terms[axis]));
    return sum;
}

static void add_to_gather(Builder *b, Affine *form, Value *tile)
{
    if (form->gather) {
        Type both = tile->type;
        for (int axis = 0; axis < both.rank; axis++)
            both.shape[axis] = max_int(both.shape[axis], form->gather->type.shape[axis]);
        Value *so_far = spread(b, form->gather, &both);
        tile = build_binary(b, OP_ADD, so_far, spread(b, tile, &both));
    }
    form->gather = tile;
}

static void absorb_term(Builder *b, Affine *form, int axis)
{
    Term term = form->terms[axis];
    if (!term.stride)
        return;
    Type thin = form->type;
    for (int other = 0; other < thin.rank; other++)
        thin.shape[other] = other == axis ? thin.shape[axis] : 1;
    Value *index = build_cast(b, build_iota(b, thin.shape[axis]), TY_I64);
    index = build_binary(b, OP_ADD, index, spread(b, term.offset, &index->type));
    if (term.modulus)
        index = build_binary(b, OP_REM, index, spread(b, term.modulus, &index->type));
    Value *stride = spread(b, term.stride, &index->type);
    index = build_binary(b, OP_MUL, build_cast(b, index, thin.scalar), stride);
    add_to_gather(b, form, build_reshape(b, index, thin.rank, thin.shape));
    form->terms[axis] = (Term){0};
}

void absorb_gathered_terms(Builder *b, Affine *form)
{
    for (int axis = 0; form->gather && axis < form->type.rank; axis++)
        if (form->gather->type.shape[axis] > 1)
            absorb_term(b, form, axis);
}

/* All of a form but its base, as one tile. */
static Value *whole_tile(Builder *b, Affine form)
{
    for (int axis = 0; axis < form.type.rank; axis++)
        absorb_term(b, &form, axis);
    add_to_gather(b, &form, spread(b, form.constant, &form.type));
    return form.gather;
}

/* ---- Arithmetic ---- */

static Affine scaled(Builder *b, Affine form, Value *factor)
{
    form.constant = build_binary(b, OP_MUL, form.constant, factor);
    if (form.gather)
        form.gather = build_binary(b, OP_MUL, form.gather, spread(b, factor, &form.gather->type));
    for (int axis = 0; axis < form.type.rank; axis++)
        if (form.terms[axis].stride)
            form.terms[axis].stride = build_binary(b, OP_MUL, form.terms[axis].stride, factor);
    return form;
}

static Affine negated(Builder *b, Affine form)
{
    return scaled(b, form, build_bits(b, form.constant->type, UINT64_MAX));
}

static void add_terms(Builder *b, Affine *x, Affine *y, int axis)
{
    Term *into = &x->terms[axis], *term = &y->terms[axis];
    if (into->stride && term->stride && (into->modulus || term->modulus))
        absorb_term(b, y, axis);
    if (!into->stride) {
        *into = *term;
    } else if (term->stride) {
        Value *first = first_of_term(b, into), *firsts = build_binary(b, OP_ADD, first, first_of_term(b, term));
        x->constant = build_binary(b, OP_ADD, x->constant, firsts);
        Value *stride = build_binary(b, OP_ADD, into->stride, term->stride);
        *into = (Term){.offset = wide_int(b, 0), .stride = stride};
    }
}

static Affine sum_of(Builder *b, Affine x, Affine y)
{
    x.constant = build_binary(b, OP_ADD, x.constant, y.constant);
    for (int axis = 0; axis < x.type.rank; axis++)
        add_terms(b, &x, &y, axis);
    if (y.gather)
        add_to_gather(b, &x, y.gather);
    require(b, &x, y.exact);
    return x;
}

/* What is added to an index before it is scaled is its logical offset. */
static Affine sum_of_indices(Builder *b, Affine x, Affine y)
{
    Affine sum = sum_of(b, x, y);
    int axis = only_axis(&sum);
    if (axis >= 0 && is_constant(sum.terms[axis].stride, 1)) {
        sum.terms[axis].offset = build_cast(b, first_element(b, &sum), TY_I64);
        sum.constant = build_bits(b, sum.constant->type, 0);
    }
    return sum;
}

/* ---- Changes of width ---- */

/* The least or greatest element of a tile. */
static Value *extreme(Builder *b, Op op, Value *tile)
{
    return build_reduction(b, op, build_reshape(b, tile, 1, (int[]){type_elements(&tile->type)}), 0);
}

/* An index that starts at a multiple of the tile's extent ends before the next multiple, and so before any wrap. */
static bool is_aligned_index(const Affine *form)
{
    int axis = bare_axis(form), bits = scalar_bits(form->type.scalar);
    if (axis < 0)
        return false;
    const Value *offset = form->terms[axis].offset;
    const Inst *cast = defined_by(offset, OP_CAST);
    int needed = bit_length((uint64_t)form->type.shape[axis] - 1);
    return cast && cast->args[0]->type.scalar == form->type.scalar && needed < bits &&
           known_zeros(offset, SCALAR_DEPTH) >= needed;
}

static void require_in_range(Builder *b, Affine *form, Scalar narrow)
{
    Value *zero = wide_int(b, 0), *low = first_element(b, form), *high = low;
    if (form->gather) {
        low = build_binary(b, OP_ADD, low, extreme(b, OP_MIN, form->gather));
        high = build_binary(b, OP_ADD, high, extreme(b, OP_MAX, form->gather));
    }
    for (int axis = 0; axis < form->type.rank; axis++) {
        const Term *term = &form->terms[axis];
        if (!term->stride)
            continue;
        Value *count = term->modulus ? term->modulus : wide_int(b, form->type.shape[axis]);
        Value *span = build_binary(b, OP_MUL, build_binary(b, OP_SUB, count, wide_int(b, 1)), term->stride);
        if (term->modulus) /* only these spans are large enough for their sum to wrap 64 bits */
            require(b, form, fits(b, span, TY_I32));
        low = build_binary(b, OP_ADD, low, build_binary(b, OP_MIN, span, zero));
        high = build_binary(b, OP_ADD, high, build_binary(b, OP_MAX, span, zero));
    }
    Value *low_fits = fits(b, low, narrow), *high_fits = fits(b, high, narrow);
    require(b, form, build_binary(b, OP_AND, low_fits, high_fits));
}

/* Right as it stands only if `to` is no wider. A stride counts down in an unsigned type too. */
static Affine converted(Builder *b, Affine form, Scalar to)
{
    Scalar as_signed = int_scalar(scalar_bits(form.type.scalar), true);
    form.type.scalar = to;
    form.constant = build_cast(b, form.constant, to);
    if (form.gather)
        form.gather = build_cast(b, form.gather, to);
    for (int axis = 0; axis < form.type.rank; axis++)
        if (form.terms[axis].stride)
            form.terms[axis].stride = build_cast(b, build_cast(b, form.terms[axis].stride, as_signed), to);
    return form;
}

Affine wide_form(AffineAnalysis *a, Value *value)
{
    Builder *b = &a->b;
    Scalar narrow = value->type.scalar;
    Affine form = affine_form(a, value);
    if (scalar_bits(narrow) == 64)
        return converted(b, form, TY_I64);
    absorb_gathered_terms(b, &form);
    if (!count_terms(&form) && form.gather) {
        form.gather = build_binary(b, OP_ADD, form.gather, spread(b, form.constant, &form.gather->type));
        form.constant = build_bits(b, form.constant->type, 0);
    }
    Affine wide = converted(b, form, TY_I64);
    if (count_terms(&form) && !is_aligned_index(&form))
        require_in_range(b, &wide, narrow);
    return wide;
}

static bool cast_form(AffineAnalysis *a, Value *x, const Type *type, Affine *form)
{
    Scalar from = x->type.scalar, to = type->scalar;
    if (from == TY_PTR && to == TY_PTR && scalar_bytes(x->type.pointee) == scalar_bytes(type->pointee)) {
        *form = affine_form(a, x);
        form->base = form->base ? build_bitcast(&a->b, form->base, element_type(*type)) : NULL;
        return true;
    }
    if (!scalar_is_int(from) || from == TY_I1 || to == TY_PTR)
        return false;
    *form = scalar_bits(to) > scalar_bits(from) ? wide_form(a, x) : affine_form(a, x);
    for (int axis = 0; axis < form->type.rank; axis++)
        if (form->terms[axis].modulus && scalar_bits(from) == 64 && scalar_bits(to) < 64)
            absorb_term(&a->b, form, axis);
    *form = converted(&a->b, *form, to);
    return true;
}

static bool remainder_form(AffineAnalysis *a, Value *dividend, Value *divisors, Affine *form)
{
    Builder *b = &a->b;
    Value *divisor = uniform_source(divisors);
    if (!divisor)
        return false;
    Affine index = wide_form(a, dividend);
    int axis = only_axis(&index);
    if (axis < 0 || !is_constant(index.terms[axis].stride, 1))
        return false;
    Value *offset = first_element(b, &index), *modulus = build_cast(b, divisor, TY_I64);
    Term term = {offset, modulus, build_int(b, divisor->type, 1)};
    *form = zero_form(b, dividend->type);
    form->terms[axis] = term;
    require(b, form, index.exact);
    require(b, form, is_moderate(b, term.offset, divisor->type.scalar));
    require(b, form, build_binary(b, OP_LE, wide_int(b, 0), term.offset));
    require(b, form, build_binary(b, OP_LT, wide_int(b, 0), term.modulus));
    return true;
}

/* where(i < n, i, 0) */
static bool clamp_form(AffineAnalysis *a, const Inst *select, Affine *form)
{
    const Inst *test = defined_by(select->args[0], OP_LT);
    return test && test->args[0] == select->args[1] && is_constant(select->args[2], 0) &&
           remainder_form(a, test->args[0], test->args[1], form);
}

/* ---- Views ---- */

static bool reshape_sources(const Type *from, const Type *to, int *sources)
{
    for (int axis = 0, source = 0; axis < to->rank; axis++) {
        sources[axis] = -1;
        if (to->shape[axis] == 1)
            continue;
        while (from->shape[source] == 1)
            source++;
        if (from->shape[source] != to->shape[axis])
            return false;
        sources[axis] = source++;
    }
    return true;
}

bool source_axes(const Inst *view, int *sources)
{
    if (view->op != OP_BROADCAST && view->op != OP_PERMUTE && view->op != OP_RESHAPE)
        return false;
    const Type *from = &view->args[0]->type, *to = &view->results[0]->type;
    if (view->op == OP_RESHAPE)
        return reshape_sources(from, to, sources);
    for (int axis = 0; axis < to->rank; axis++) {
        int source = view->op == OP_PERMUTE ? view->attr.list[axis] : axis;
        sources[axis] = from->shape[source] > 1 ? source : -1;
    }
    return true;
}

static Affine view_form(AffineAnalysis *a, const Inst *view)
{
    Builder *b = &a->b;
    Affine from = affine_form(a, view->args[0]), form = from;
    const Type *shape = &view->results[0]->type;
    form.type = with_shape(from.type, shape->rank, shape->shape);
    int sources[MAX_RANK] = {0}, thin[MAX_RANK] = {0};
    bool keeps_axes = source_axes(view, sources);
    for (int axis = 0; axis < MAX_RANK; axis++) {
        bool kept = keeps_axes && axis < shape->rank && sources[axis] >= 0;
        form.terms[axis] = kept ? from.terms[sources[axis]] : (Term){0};
        thin[axis] = kept && from.gather ? from.gather->type.shape[sources[axis]] : 1;
    }
    if (!keeps_axes) {
        Affine flat = opaque_form(b, build(b, view->op, form.type, 1, (Value *[]){whole_tile(b, from)}, &view->attr));
        form.constant = flat.constant;
        form.gather = flat.gather;
    } else if (from.gather) {
        Value *ordered = view->op == OP_PERMUTE ? build_permute(b, from.gather, view->attr.list) : from.gather;
        form.gather = build_reshape(b, ordered, shape->rank, thin);
    }
    return form;
}

/* ---- Instructions ---- */

static bool product_form(AffineAnalysis *a, const Inst *mul, Affine *form)
{
    for (int side = 1; side >= (mul->op == OP_SHL); side--) {
        Value *factor = uniform_source(mul->args[side]);
        if (!factor)
            continue;
        if (mul->op == OP_SHL)
            factor = build_binary(&a->b, OP_SHL, build_int(&a->b, factor->type, 1), factor);
        *form = scaled(&a->b, affine_form(a, mul->args[!side]), factor);
        return true;
    }
    return false;
}

static bool derive_form(AffineAnalysis *a, const Inst *def, Affine *form)
{
    Builder *b = &a->b;
    switch (def->op) {
    case OP_IOTA:
        *form = zero_form(b, def->results[0]->type);
        form->terms[0].offset = wide_int(b, 0);
        form->terms[0].stride = build_int(b, form->constant->type, 1);
        return true;
    case OP_ALIGNED: *form = affine_form(a, def->args[0]); return true;
    case OP_NEG: *form = negated(b, affine_form(a, def->args[0])); return true;
    case OP_ADD:
    case OP_SUB: {
        Affine x = affine_form(a, def->args[0]), y = affine_form(a, def->args[1]);
        *form = sum_of_indices(b, x, def->op == OP_SUB ? negated(b, y) : y);
        return true;
    }
    case OP_ADDPTR: {
        Affine pointers = affine_form(a, def->args[0]);
        *form = pointers.base ? sum_of(b, pointers, wide_form(a, def->args[1])) : pointers;
        return true;
    }
    case OP_MUL:
    case OP_SHL: return product_form(a, def, form);
    case OP_REM: return remainder_form(a, def->args[0], def->args[1], form);
    case OP_SELECT: return a->wraps_loosely && clamp_form(a, def, form);
    case OP_CAST:
    case OP_BITCAST: return cast_form(a, def->args[0], &def->results[0]->type, form);
    default:
        if (has_flag(def, VIEW))
            *form = view_form(a, def);
        return has_flag(def, VIEW);
    }
}

/* Whether a form says nothing that the tile itself does not. */
static bool is_all_gather(const Affine *form)
{
    return !form->base && form->gather && same_shape(&form->gather->type, &form->type);
}

Affine affine_form(AffineAnalysis *a, Value *value)
{
    Builder *b = &a->b;
    const Affine *known = map_get(&a->known, &value->id, sizeof value->id);
    if (known && block_within(b->block, known->block))
        return *known;
    Affine form = {0};
    a->depth++;
    if (uniform_source(value) || !value->def || a->depth > MAX_CHAIN || !derive_form(a, value->def, &form) ||
        is_all_gather(&form))
        form = opaque_form(b, value);
    a->depth--;
    form.block = b->block;
    Affine *kept = duplicate(b->kernel->ctx, &form, sizeof form);
    *map_slot(b->kernel->ctx, &a->known, &value->id, sizeof value->id) = kept;
    return form;
}
