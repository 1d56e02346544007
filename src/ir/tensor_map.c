#include "ir/tensor_map.h"

static bool multiply_by(const Kernel *kernel, const Value *value, HostProduct *product, int depth)
{
    int64_t number;
    if (!scalar_is_int(value->type.scalar) || value->type.rank || depth > 2 * MAX_FACTORS)
        return false;
    if (constant_int(value, &number))
        return !__builtin_mul_overflow(product->constant, number, &product->constant);
    const Inst *def = value->def;
    if (!def) {
        if (value->block != kernel->body || value->type.scalar == TY_I1 || product->count == MAX_FACTORS)
            return false;
        product->parameters[product->count++] = value->index;
        return true;
    }
    if (def->op == OP_MUL)
        return multiply_by(kernel, def->args[0], product, depth + 1) &&
               multiply_by(kernel, def->args[1], product, depth + 1);
    bool widens = def->op == OP_CAST && scalar_bits(value->type.scalar) >= scalar_bits(def->args[0]->type.scalar);
    return (widens || def->op == OP_ALIGNED) && multiply_by(kernel, def->args[0], product, depth + 1);
}

bool as_product(const Kernel *kernel, const Value *value, HostProduct *product)
{
    *product = (HostProduct){.constant = 1};
    return multiply_by(kernel, value, product, 0);
}
