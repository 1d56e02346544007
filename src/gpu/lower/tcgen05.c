/* DOT on Blackwell's tensor cores. One thread starts the product for the whole CTA, and the sums stay in tensor memory.
 * That thread is in the first of the warps that run the program, or else in an issuing warp (schedule/issuer.c). */
#include "gpu/lower/mma.h"
#include "gpu/lower/sync.h"
#include "gpu/lower/tensor_memory.h"

enum { MAX_ROWS = 128, MAX_COLUMNS = 256, SCALES_PER_WORD = 4 };

typedef struct {
    TensorTile in_memory; /* if it has a base; or else: */
    SharedTile shared;
    bool is_transposed;
    TensorTile scales;
    IndexMap from_result;
} Operand;

static Operand prepare_operand(Lowering *l, const Inst *dot, int which)
{
    Operand o = {.from_result = operand_map(dot, which)};
    if (which == DOT_A && takes_registers(l->plan, dot)) {
        o.in_memory = store_a(l, dot);
    } else {
        o.shared = shared_operand(l, dot, which);
        o.shared.region->async_reader = true;
        o.is_transposed = o.shared.inner_axis != inner_axis_of(dot, which);
    }
    if (is_block_scaled(dot))
        o.scales = store_scales(l, dot->args[DOT_SCALES + which]);
    return o;
}

/* ---- Descriptors ---- */

static Reg *matrix_descriptor(Lowering *l, const Operand *o, const Type *type, uint32_t index)
{
    enum { ADDRESS_BITS = 18, VERSION_SHIFT = 46 };
    Code *c = l->code;
    uint64_t fields = descriptor_fields(&o->shared, type, o->is_transposed) | (uint64_t)1 << VERSION_SHIFT;
    fields += map_bits(&o->shared.offsets, index) >> 4;
    Reg *start = shift_by(c, and_constant(c, o->shared.base, low_mask(ADDRESS_BITS)), -4);
    Reg *low = add_constant(c, start, (int64_t)(fields & UINT32_MAX));
    return compute(c, B64, "mov.b64 $, {$, $}", low, constant(c, B32, fields >> 32), NULL);
}

/* Those of one row that one instruction takes. */
static int scales_per_step(const Inst *dot)
{
    return dot->args[DOT_SCALES]->type.shape[1] / step_count(dot);
}

static const char *kind_of(const Inst *dot)
{
    Scalar scalar = dot->args[DOT_A]->type.scalar;
    if (!is_block_scaled(dot))
        return scalar_is_fp8(scalar) ? "f8f6f4" : scalar == TY_I8 ? "i8" : scalar == TY_F32 ? "tf32" : "f16";
    int scales = scales_per_step(dot);
    return scales == 1   ? "mxf8f6f4.block_scale.scale_vec::1X"
           : scales == 2 ? "mxf4.block_scale.scale_vec::2X"
                         : "mxf4nvf4.block_scale.scale_vec::4X";
}

static uint32_t instruction_descriptor(const Inst *dot, const Operand *operands, int step)
{
    /* The kind tells apart those that share a code. TY_U8 is two of e2m1. */
    static const uint32_t elements[TY_COUNT] = {[TY_BF16] = 1, [TY_F32] = 2, [TY_F8E5M2] = 1, [TY_I8] = 1, [TY_U8] = 1};
    const Type *sum = &dot->args[DOT_C]->type;
    uint32_t bits =
        (uint32_t)min_int(sum->shape[1], MAX_COLUMNS) / 8 << 17 | (uint32_t)min_int(sum->shape[0], MAX_ROWS) / 16 << 24;
    for (int i = DOT_A; i <= DOT_B; i++)
        bits |= elements[dot->args[i]->type.scalar] << (7 + 3 * i) | (uint32_t)operands[i].is_transposed << (15 + i);
    if (!is_block_scaled(dot))
        return bits | (sum->scalar == TY_I32 ? 2U : sum->scalar == TY_F32) << 4;
    uint32_t byte = (uint32_t)(step * scales_per_step(dot) % SCALES_PER_WORD);
    return bits | byte << 4 | byte << 29 | (uint32_t)(dot->args[DOT_SCALES]->type.scalar == TY_U8) << 23;
}

/* ---- Products ---- */

static Reg *scales_address(Lowering *l, const Inst *dot, const Operand *o, int which, uint32_t first, int step)
{
    const Type *sum = &dot->args[DOT_C]->type, *type = &o->scales.type;
    uint32_t row = gather_bits(first, axis_mask(sum, which)), scale = (uint32_t)(step * scales_per_step(dot));
    return tensor_address(l, &o->scales, row * (uint32_t)type->shape[1] + scale);
}

/* The block of the result at `first`, for one step along K. */
static void multiply(Lowering *l, const Inst *dot, const Operand *operands, const TensorTile *sums, uint32_t first,
                     int step, Reg *adds, Reg *elected)
{
    Code *c = l->code;
    Reg *regs[11];
    int count = 2;
    split_address(c, tensor_address(l, sums, first), regs);
    for (int i = DOT_A; i <= DOT_B; i++) {
        const Operand *o = &operands[i];
        uint32_t index = map_bits(&o->from_result, first) | step_index(dot, i, step);
        if (o->in_memory.base)
            split_address(c, tensor_address(l, &o->in_memory, index), regs + count++);
        else
            regs[count] = matrix_descriptor(l, o, &dot->args[i]->type, index);
        count++;
    }
    regs[count++] = constant(c, B32, instruction_descriptor(dot, operands, step));
    for (int i = DOT_A; is_block_scaled(dot) && i <= DOT_B; i++, count += 2)
        split_address(c, scales_address(l, dot, &operands[i], i, first, step), regs + count);
    regs[count++] = adds;
    const char *text =
        spell(c, "tcgen05.mma.cta_group::1.kind::%s [$+$], %s, $, $, %s$", kind_of(dot),
              operands[DOT_A].in_memory.base ? "[$+$]" : "$", is_block_scaled(dot) ? "[$+$], [$+$], " : "");
    add_step(c, STEP_EFFECT, elected, text, 0, count, regs);
}

/* Gives the lane that did. */
static Reg *issue(Lowering *l, const Inst *dot, const Operand *operands, const TensorTile *sums, Reg *adds)
{
    uint32_t columns = axis_mask(&sums->type, 1);
    uint32_t blocks =
        tensor_rows(dot, &sums->type).blocks | (columns ^ lowest_bits(columns, trailing_zeros(MAX_COLUMNS)));
    Reg *elected = elect_lane(l);
    for (int step = 0; step < step_count(dot); step++)
        FOR_SUBSETS(first, blocks)
            multiply(l, dot, operands, sums, first, step, step ? truth(l->code, true) : adds, elected);
    return elected;
}

static void issue_from_first_warp(Lowering *l, const Inst *dot, const Operand *operands, const TensorTile *sums,
                                  Reg *adds)
{
    Code *c = l->code;
    uint64_t read = operands[DOT_A].in_memory.chunks | operands[DOT_A].scales.chunks | operands[DOT_B].scales.chunks;
    Region *regions[] = {operands[DOT_A].shared.region, operands[DOT_B].shared.region};
    begin_products(l, sums->chunks, read, regions);
    Reg *is_first = no_bit_of(c, l->warp, UINT32_MAX);
    open_scope(c, SCOPE_DIVERGENT | SCOPE_COLD); /* the descriptors are cheap, and only this warp needs them */
    commit_products(l, issue(l, dot, operands, sums, adds));
    add_if(c, is_first, close_scope(c), NULL);
    end_products(l, read, regions);
}

void lower_tcgen05(Lowering *l, const Inst *dot)
{
    Reg *adds;
    const TensorTile *sums = place_addend(l, dot, &adds);
    Operand operands[2];
    int first = first_operand_to_prepare(dot);
    operands[first] = prepare_operand(l, dot, first);
    operands[!first] = prepare_operand(l, dot, !first);
    if (l->sync->in_issuer)
        issue(l, dot, operands, sums, adds);
    else
        issue_from_first_warp(l, dot, operands, sums, adds);
    define_sums(l, dot, sums);
}
