#include "gpu/schedule/misaligned.h"

#include "analysis/roots.h"
#include "ir/tensor_map.h"

int contiguous_axis(const ValueFacts *facts, const Inst *load)
{
    const Type *type = &load->results[0]->type;
    Chain chain = contiguous_chain(&facts[load->args[ARG_POINTER]->id].hoped, scalar_bytes(type->scalar));
    return chain.count ? axis_of_bit(type, chain.bit[0]) : NO_AXIS;
}

bool is_strided_matrix(const Access *access, int axis)
{
    return access->type.rank == 2 && access->base && !access->gather && !access->residual &&
           is_contiguous(access, axis);
}

/* Pointers that no launch sees are mostly aligned. */
bool may_be_misaligned(const KernelFacts *known, const Inst *load, int axis, int bytes)
{
    const Value *pointer = load->args[ARG_POINTER];
    uint32_t along = axis_mask(&pointer->type, axis);
    int root = pointer_root(pointer);
    return known_zeros(known->facts, pointer, along) < trailing_zeros((uint64_t)bytes) && root != ANY_ROOT &&
           !(known->kernel->facts[root] & HIDES_ALIGNMENT) && may_have_regular_rows(known->facts, load, along);
}

bool is_seen_misaligned(const KernelFacts *known, const Inst *load, int axis, int bytes)
{
    const Kernel *kernel = known->kernel;
    const Access *access = access_of(&known->accesses, load);
    if (!is_strided_matrix(access, axis))
        return false;
    int root = pointer_root(access->base);
    if (root != ANY_ROOT && !(kernel->facts[root] & (FACT_BY_16 | HIDES_ALIGNMENT)))
        return true;
    const Value *stride = access->axes[1 - axis].stride;
    HostProduct product;
    bool is_seen = as_product(kernel, stride, &product);
    for (int i = 0; is_seen && i < product.count; i++)
        is_seen = !(kernel->facts[product.parameters[i]] & HIDES_ALIGNMENT);
    int zeros = known->facts[stride->id].proved.zeros + trailing_zeros((uint64_t)scalar_bytes(access->type.scalar));
    return is_seen && zeros < trailing_zeros((uint64_t)bytes);
}

bool is_hoped_aligned(const KernelFacts *known, const Inst *load, int axis)
{
    if (!load->attr.hinted)
        return false;
    if (is_strided_matrix(access_of(&known->accesses, load), axis))
        return !is_seen_misaligned(known, load, axis, WIDE_COPY_BYTES);
    return pointer_root(load->args[ARG_POINTER]) == ANY_ROOT;
}
