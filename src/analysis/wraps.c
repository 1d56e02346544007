/* The wrapped elements are followed forwards. They must stay at their own indices along some axis, until a store whose
 * mask ends where the wrapping starts. */
#include "analysis/wraps.h"

enum { MAX_DEPTH = 8 };

typedef struct {
    const Accesses *accesses;
    const Inst *loop;
    const AccessAxis *wrapping;
    uint8_t *axes; /* by id: a set of those along which the value has wrapped elements */
    bool has_grown;
} Trace;

static bool are_equal(const Value *x, const Value *y, int depth)
{
    const Inst *a = x->def, *b = y->def;
    if (x == y || !depth || !a || !b || a->op != b->op || !type_equal(&x->type, &y->type))
        return x == y;
    if (a->op == OP_CONST)
        return a->attr.bits == b->attr.bits;
    bool equal = a->op == OP_CAST || a->op == OP_ADD || a->op == OP_SUB || a->op == OP_MUL;
    for (int i = 0; equal && i < a->nargs; i++)
        equal = are_equal(a->args[i], b->args[i], depth - 1);
    return equal;
}

static bool ends_by_wrap(const Trace *t, const Value *upper)
{
    const Value *offset = t->wrapping->offset;
    if (upper && defined_by(upper, OP_MIN))
        return ends_by_wrap(t, upper->def->args[0]) || ends_by_wrap(t, upper->def->args[1]);
    if (!upper || (defined_by(offset, OP_CAST) && scalar_bits(offset->def->args[0]->type.scalar) < 32))
        return false;
    if (is_constant(offset, 0))
        return are_equal(upper, t->wrapping->modulus, MAX_DEPTH);
    return defined_by(upper, OP_SUB) && are_equal(upper->def->args[0], t->wrapping->modulus, MAX_DEPTH) &&
           are_equal(upper->def->args[1], offset, MAX_DEPTH);
}

static bool spread_to(Trace *t, const Value *value, int axis)
{
    t->has_grown |= !(t->axes[value->id] & 1 << axis);
    t->axes[value->id] |= (uint8_t)(1 << axis);
    return true;
}

static bool follow_use(Trace *t, const Inst *inst, int operand, int axis)
{
    const Inst *owner = inst->parent->owner;
    switch (inst->op) {
    case OP_DOT: return (operand == 2 || axis == operand) && spread_to(t, inst->results[0], axis);
    case OP_STORE:
    case OP_ATOMIC: return operand == ARG_VALUE && ends_by_wrap(t, access_of(t->accesses, inst)->axes[axis].upper);
    case OP_PERMUTE: return spread_to(t, inst->results[0], inst->attr.list[0] == axis ? 0 : 1);
    case OP_YIELD:
        if (owner == t->loop)
            spread_to(t, loop_carried(owner).param[operand], axis);
        return (owner == t->loop || owner->op == OP_IF) && spread_to(t, owner->results[operand], axis);
    default: return has_flag(inst, LANEWISE) && inst->op != OP_ASM && spread_to(t, inst->results[0], axis);
    }
}

static bool follow_block(Trace *t, const Block *block)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nargs; i++)
            for (int axis = 0; axis < 2; axis++)
                if (t->axes[inst->args[i]->id] & 1 << axis && !follow_use(t, inst, i, axis))
                    return false;
        for (int i = 0; i < inst->nblocks; i++)
            if (!follow_block(t, inst->blocks[i]))
                return false;
    }
    return true;
}

bool discards_wrapped(const Kernel *kernel, const Accesses *accesses, const Inst *load, int axis)
{
    if (load->results[0]->type.rank != 2)
        return false;
    Trace t = {.accesses = accesses,
               .loop = load->parent->owner,
               .wrapping = &access_of(accesses, load)->axes[axis],
               .axes = NEW_ARRAY(kernel->ctx, uint8_t, kernel->nvalues)};
    spread_to(&t, load->results[0], axis);
    while (t.has_grown) {
        t.has_grown = false;
        if (!follow_block(&t, kernel->body))
            return false;
    }
    return true;
}
