/* atom and red. Lanes take their turns in order. */
#include "sim/arithmetic.h"
#include "sim/memory.h"

static uint64_t combine_floats(CombineOp op, DataType type, uint64_t old, uint64_t operand, bool flushes)
{
    uint64_t result = 0;
    int bits = part_bits(type);
    for (int shift = 0; shift < type.bits; shift += bits) {
        uint64_t a = old >> shift & low_mask(bits), b = operand >> shift & low_mask(bits), part;
        if (op != COMBINE_ADD)
            part = sim_float_extreme(type.format, a, b, op == COMBINE_MAX);
        else if (flushes && type.format == FLOAT_F32)
            part = sim_flush(FLOAT_F32, float_compute(FLOAT_F32, FLOAT_ADD, TOWARD_NEAREST, sim_flush(FLOAT_F32, a),
                                                      sim_flush(FLOAT_F32, b), 0));
        else
            part = float_compute(type.format, FLOAT_ADD, TOWARD_NEAREST, a, b, 0);
        result |= part << shift;
    }
    return result;
}

uint64_t sim_combine(CombineOp op, DataType type, uint64_t old, uint64_t operand, bool flushes)
{
    if (type.kind == KIND_FLOAT)
        return combine_floats(op, type, old, operand, flushes);
    switch (op) {
    case COMBINE_ADD: return (old + operand) & low_mask(type.bits);
    case COMBINE_MIN: return is_less(type, operand, old) ? operand : old;
    case COMBINE_MAX: return is_less(type, old, operand) ? operand : old;
    case COMBINE_AND: return old & operand;
    case COMBINE_OR: return old | operand;
    case COMBINE_XOR: return old ^ operand;
    case COMBINE_INC: return old >= operand ? 0 : old + 1;
    case COMBINE_DEC: return !old || old > operand ? operand : old - 1;
    default: return operand;
    }
}

/* Gives whether memory changed. */
static bool update_lane(Warp *warp, const Step *step, const Access *access, int lane)
{
    int size = step->type.bits / 8, count = step->size / size;
    uint64_t olds[UNIT / 2];
    bool changed = false;
    for (int i = 0; i < count; i++) {
        uint8_t *bytes = access->bytes[lane] + (ptrdiff_t)i * size;
        uint64_t old = olds[i] = load_bytes(bytes, size), operand = source_row(warp, step, 1 + i)[lane], new;
        if (step->mode == COMBINE_CAS)
            new = old == operand ? source_row(warp, step, 2)[lane] : old;
        else
            new = sim_combine(step->mode, step->type, old, operand, access->global >> lane & 1);
        store_bytes(bytes, size, new);
        changed |= new != old;
    }
    for (int i = 0; i < step->result_count && i < count; i++)
        result_row(warp, step, i)[lane] = olds[i];
    return changed;
}

static void run_atomic(Warp *warp, const Step *step, Lanes lanes)
{
    Access access = {.kind = ACCESS_UPDATE, .size = step->size, .lanes = lanes};
    sim_locate(warp, &access, step->space, 0, 0);
    bool changed = false;
    FOR_LANES(lane, lanes) {
        if (access.shared >> lane & 1)
            sim_note_atomic(warp, lane, (uint32_t)access.addresses[lane], access.size, access.kind);
        bool changes = update_lane(warp, step, &access, lane);
        if (access.global >> lane & 1)
            sim_note_global_write(warp, lane, access.addresses[lane], access.size, changes);
        changed |= changes;
    }
    if (access.global && step->result_count)
        sim_note_global_strong(warp->machine);
    if (changed)
        warp->machine->device->changes++;
    else if (step->result_count && access.addresses[first_lane(lanes)] == access.addresses[bit_length(lanes) - 1])
        sim_poll_memory(warp, &access);
}

static const char *types_for(CombineOp op, int count)
{
    if (count > 1)
        return op == COMBINE_ADD ? "f32 f16 f16x2 bf16 bf16x2" : "f16 f16x2 bf16 bf16x2";
    switch (op) {
    case COMBINE_ADD: return "f32 u32 s32 u64 f64 f16 f16x2 bf16 bf16x2";
    case COMBINE_MIN:
    case COMBINE_MAX: return "u32 s32 u64 s64";
    case COMBINE_INC:
    case COMBINE_DEC: return "u32";
    case COMBINE_CAS: return "b32 b64 b16";
    default: return "b32 b64";
    }
}

static void decode_atomic(Decoder *d)
{
    Step *step = d->step;
    bool has_result = d->opcode->variant;
    int count = sim_take_vector(d);
    step->mode = (uint8_t)sim_take_one(d, count > 1    ? "add min max"
                                          : has_result ? COMBINE_NAMES " exch cas"
                                                       : COMBINE_NAMES);
    step->type = sim_take_type(d, types_for(step->mode, count));
    step->size = count * step->type.bits / 8;
    if (step->size > UNIT)
        sim_refuse(d->lexer, "an atomic updates at most %d bytes, not %d", UNIT, step->size);
    if (step->type.kind == KIND_FLOAT && part_bits(step->type) == 16)
        sim_take_one(d, "noftz");
    if (count > 1 || step->type.format == FLOAT_BF16)
        sim_require_arch(d, 90);
    sim_take_ordering(d);
    step->flags |= STEP_STRONG;
    bool has_policy = sim_take_cache_hints(d);
    step->run = run_atomic;
    if (has_result)
        sim_results(d, count, step->type.bits);
    step->space = (uint8_t)sim_address(d, sim_take_space(d), 0);
    sim_sources(d, count, step->type);
    if (step->mode == COMBINE_CAS)
        sim_source(d, step->type);
    if (has_policy)
        sim_source(d, U64_TYPE);
}

const Opcode sim_atomic_opcodes[] = {
    {.name = "atom", .decode = decode_atomic, .variant = true},
    {.name = "red", .decode = decode_atomic},
    {0},
};
