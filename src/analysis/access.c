#include "analysis/access.h"

#include "analysis/affine.h"

/* A mask is split into no more parts than this, since its ANDs may share operands. */
enum { MAX_MASK_PARTS = 64 };

/* The conditions that a mask joins by AND. */
typedef struct {
    Value *lower[MAX_RANK], *upper[MAX_RANK];
    Value *enabled, *residual, *exact; /* NULL for true */
} Mask;

typedef struct {
    AffineAnalysis affine;
    Accesses accesses;
    int mask_parts;
} Describer;

/* NULL stands for the op's identity. */
static Value *join(Builder *b, Op op, Value *x, Value *y)
{
    return x && y ? build_binary(b, op, x, y) : x ? x : y;
}

/* ---- Masks ---- */

static Mask mask_form(Describer *d, Value *mask);

static Mask both_masks(Builder *b, Mask x, Mask y)
{
    for (int axis = 0; axis < MAX_RANK; axis++) {
        x.lower[axis] = join(b, OP_MAX, x.lower[axis], y.lower[axis]);
        x.upper[axis] = join(b, OP_MIN, x.upper[axis], y.upper[axis]);
    }
    x.enabled = join(b, OP_AND, x.enabled, y.enabled);
    x.residual = join(b, OP_AND, x.residual, y.residual);
    x.exact = join(b, OP_AND, x.exact, y.exact);
    return x;
}

static bool view_mask(Describer *d, const Inst *view, Mask *mask)
{
    int sources[MAX_RANK] = {0};
    if (!source_axes(view, sources))
        return false;
    const Type *type = &view->results[0]->type;
    Mask from = mask_form(d, view->args[0]);
    *mask = (Mask){.enabled = from.enabled, .exact = from.exact};
    for (int axis = 0; axis < type->rank; axis++) {
        mask->lower[axis] = sources[axis] < 0 ? NULL : from.lower[sources[axis]];
        mask->upper[axis] = sources[axis] < 0 ? NULL : from.upper[sources[axis]];
    }
    if (from.residual)
        mask->residual = build(&d->affine.b, view->op, *type, 1, &from.residual, &view->attr);
    return true;
}

/* `small` < `large`, or <= unless `strict`, where one is uniform and the other counts up or down by 1. */
static bool ordering_mask(Describer *d, Value *small, Value *large, bool strict, Mask *mask)
{
    Builder *b = &d->affine.b;
    Scalar scalar = small->type.scalar;
    Value *bound = uniform_source(large) ? uniform_source(large) : uniform_source(small);
    if (!bound || !scalar_is_int(scalar) || scalar == TY_I1)
        return false;
    bool index_is_small = bound == uniform_source(large);
    Affine index = wide_form(&d->affine, index_is_small ? small : large);
    int axis = only_axis(&index);
    int64_t step;
    if (axis < 0 || !constant_int(index.terms[axis].stride, &step) || (step != 1 && (step != -1 || scalar == TY_U64)))
        return false;
    Value *start = first_element(b, &index), *limit = build_cast(b, bound, TY_I64);
    Value *start_is_moderate = is_moderate(b, start, scalar);
    Value *moderate = join(b, OP_AND, start_is_moderate, is_moderate(b, limit, scalar));
    /* At position `meet` the two sides are equal. */
    Value *meet = step > 0 ? build_binary(b, OP_SUB, limit, start) : build_binary(b, OP_SUB, start, limit);
    bool holds_before = index_is_small == (step > 0);
    Value *edge = build_binary(b, OP_ADD, meet, build_int(b, meet->type, holds_before != strict));
    *mask = (Mask){.exact = join(b, OP_AND, index.exact, moderate)};
    (holds_before ? mask->upper : mask->lower)[axis] = edge;
    return true;
}

static bool derive_mask(Describer *d, const Inst *def, Mask *mask)
{
    switch (def->op) {
    case OP_AND: {
        Mask first = mask_form(d, def->args[0]);
        *mask = both_masks(&d->affine.b, first, mask_form(d, def->args[1]));
        return true;
    }
    case OP_LT:
    case OP_LE: return ordering_mask(d, def->args[0], def->args[1], def->op == OP_LT, mask);
    case OP_XOR: {
        const Inst *test = is_constant(def->args[1], 1) ? def->args[0]->def : NULL;
        return test && (test->op == OP_LT || test->op == OP_LE) &&
               ordering_mask(d, test->args[1], test->args[0], test->op == OP_LE, mask);
    }
    default: return view_mask(d, def, mask);
    }
}

static Mask mask_form(Describer *d, Value *mask)
{
    if (uniform_source(mask))
        return (Mask){.enabled = uniform_source(mask)};
    Mask form;
    if (!mask->def || ++d->mask_parts > MAX_MASK_PARTS || !derive_mask(d, mask->def, &form))
        return (Mask){.residual = mask};
    return form;
}

/* ---- Accesses ---- */

static void describe_pointers(Describer *d, Value *pointers, Access *access)
{
    Builder *b = &d->affine.b;
    Affine form = affine_form(&d->affine, pointers);
    if (!form.base)
        return;
    absorb_gathered_terms(b, &form);
    access->base = build_binary(b, OP_ADDPTR, form.base, form.constant);
    access->gather = form.gather;
    access->exact = form.exact;
    for (int i = 0; i < access->type.rank; i++) {
        AccessAxis *axis = &access->axes[i];
        axis->gathered = form.gather && form.gather->type.shape[i] > 1;
        axis->offset = form.terms[i].offset;
        axis->stride = form.terms[i].stride;
        axis->modulus = form.terms[i].modulus;
    }
}

static void describe_tile(Describer *d, const Inst *inst, Access *access)
{
    access->value = inst->args[ARG_VALUE];
    access->type = access->value->type;
    describe_pointers(d, inst->args[ARG_POINTER], access);
    d->mask_parts = 0;
    Mask mask = mask_form(d, inst->args[ARG_MASK]);
    access->enabled = mask.enabled;
    access->residual = mask.residual;
    access->exact = join(&d->affine.b, OP_AND, access->exact, mask.exact);
    for (int i = 0; i < access->type.rank; i++) {
        access->axes[i].lower = mask.lower[i];
        access->axes[i].upper = mask.upper[i];
    }
}

static void describe_box(Builder *b, const Inst *inst, Access *access)
{
    access->type = *box_type(inst);
    access->base = inst->args[BOX_BASE];
    access->value = inst->args[BOX_VALUE];
    Value *const *args = inst->args + BOX_AXES;
    for (int i = 0; i < access->type.rank; i++, args += BOX_ARGS_PER_AXIS) {
        AccessAxis *axis = &access->axes[i];
        axis->offset = build_cast(b, args[BOX_OFFSET], TY_I64);
        axis->stride = args[BOX_STRIDE];
        if (inst->attr.checked >> i & 1) {
            axis->lower = build_unary(b, OP_NEG, axis->offset);
            axis->upper = build_binary(b, OP_SUB, args[BOX_EXTENT], axis->offset);
        }
    }
}

static Value *clamp(Builder *b, Value *x, Value *low, Value *high)
{
    return build_binary(b, OP_MAX, build_binary(b, OP_MIN, x, high), low);
}

static void fill_defaults(Builder *b, Access *access)
{
    Value *zero = build_int(b, scalar_type(TY_I64), 0), *always = build_bits(b, scalar_type(TY_I1), 1);
    access->enabled = access->enabled ? access->enabled : always;
    access->exact = access->exact ? access->exact : always;
    for (int i = 0; i < access->type.rank; i++) {
        AccessAxis *axis = &access->axes[i];
        Value *extent = build_int(b, zero->type, access->type.shape[i]);
        if (!axis->stride)
            axis->offset = axis->stride = zero;
        axis->first = axis->lower ? clamp(b, axis->lower, zero, extent) : zero;
        axis->end = axis->upper ? clamp(b, axis->upper, axis->first, extent) : extent;
    }
}

static void describe(Describer *d, Inst *inst)
{
    Builder *b = &d->affine.b;
    Context *ctx = b->kernel->ctx;
    Access *access = NEW(ctx, Access);
    b->block = inst->parent;
    b->before = inst;
    b->loc = inst->loc;
    if (inst->op == OP_BOX_LOAD || inst->op == OP_BOX_STORE)
        describe_box(b, inst, access);
    else
        describe_tile(d, inst, access);
    fill_defaults(b, access);
    *map_slot(ctx, &d->accesses.by_inst, &(uintptr_t){(uintptr_t)inst}, sizeof(uintptr_t)) = access;
}

static void describe_block(Describer *d, const Block *block)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            describe_block(d, inst->blocks[i]);
        Op op = inst->op;
        if (op == OP_LOAD || op == OP_STORE || op == OP_ATOMIC || op == OP_ATOMIC_CAS || op == OP_BOX_LOAD ||
            op == OP_BOX_STORE)
            describe(d, inst);
    }
}

Accesses describe_accesses(Kernel *kernel)
{
    Describer d = {.affine = {.b = {.kernel = kernel}}};
    describe_block(&d, kernel->body);
    return d.accesses;
}

Accesses describe_accesses_loosely(Kernel *kernel)
{
    Describer d = {.affine = {.b = {.kernel = kernel}, .wraps_loosely = true}};
    describe_block(&d, kernel->body);
    return d.accesses;
}

const Access *access_of(const Accesses *accesses, const Inst *inst)
{
    return map_get(&accesses->by_inst, &(uintptr_t){(uintptr_t)inst}, sizeof(uintptr_t));
}

bool is_contiguous(const Access *access, int axis)
{
    return access->base && access->type.shape[axis] > 1 && !access->axes[axis].gathered &&
           is_constant(access->axes[axis].stride, 1);
}
