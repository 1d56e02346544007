#include "gpu/layout/vectors.h"

VectorShape vector_shape(const Plan *plan, const Inst *access, const Layout *layout, int max_bits)
{
    const Value *pointer = access->args[ARG_POINTER];
    Chain chain = address_chain(plan, pointer);
    max_bits = min_int(max_bits, widest_vector_bits(plan->facts, access, &chain));
    chain.count = min_int(max_bits, vector_bits_of(layout, &chain));
    int element_bytes = scalar_bytes(pointer->type.pointee), bytes = element_bytes << chain.count;
    int zeros = known_zeros(plan->facts, pointer, chain_mask(&chain, chain.count));
    return (VectorShape){chain, bytes, min_int(max_int(1 << min_int(zeros, 8), element_bytes), bytes)};
}

VectorShape register_vectors(const Plan *plan, const Inst *access, const Layout *layout)
{
    return vector_shape(plan, access, layout, trailing_zeros(VECTOR_BYTES));
}

Layout distinct_load_layout(const Plan *plan, const Inst *load)
{
    return drop_registers(access_layout(plan, load), constant_along(&plan->facts[load->results[0]->id].proved));
}
