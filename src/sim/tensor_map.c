/* Tensor maps, made on the host or in a kernel. */
#include "sim/tensor_map.h"

#include "sim/decode.h"
#include "sim/memory.h"

/* In the order of the driver's codes. */
static const DataType element_types[] = {
    {KIND_UNSIGNED, 8, 1, 0},        {KIND_UNSIGNED, 16, 1, 0},      {KIND_UNSIGNED, 32, 1, 0},
    {KIND_SIGNED, 32, 1, 0},         {KIND_UNSIGNED, 64, 1, 0},      {KIND_SIGNED, 64, 1, 0},
    {KIND_FLOAT, 16, 1, FLOAT_F16},  {KIND_FLOAT, 32, 1, FLOAT_F32}, {KIND_FLOAT, 64, 1, FLOAT_F64},
    {KIND_FLOAT, 16, 1, FLOAT_BF16}, {KIND_TF32, 32, 1, FLOAT_F32},  {KIND_TF32, 32, 1, FLOAT_F32},
    {KIND_TF32, 32, 1, FLOAT_F32},
};

DataType sim_tensor_element(const TensorMap *map)
{
    return element_types[map->data_type];
}

static const char *check_axes(const TensorMap *map, uint64_t alignment)
{
    for (int axis = 0; axis < map->rank; axis++) {
        if (map->extents[axis] < 1 || map->extents[axis] > (uint64_t)1 << 32)
            return "an extent must be from 1 to 2^32";
        if (map->box[axis] < 1 || map->box[axis] > 256)
            return "an extent of the box must be from 1 to 256";
        if (map->element_strides[axis] < 1 || map->element_strides[axis] > 8)
            return "an element stride must be from 1 to 8";
        if (axis && (map->strides[axis - 1] % alignment || map->strides[axis - 1] >> 40))
            return "a stride must be a multiple of 16 bytes (32 with that interleave) below 2^40";
    }
    return NULL;
}

static const char *check_map(const TensorMap *map)
{
    enum { INTERLEAVE_32 = 2, SWIZZLE_32 = 1 };
    if (map->data_type >= COUNT_OF(element_types) || map->interleave > 2 || map->swizzle > 3 || map->oob_fill > 1)
        return "the data type, interleave, swizzle or fill has no such code";
    if (map->rank < (map->interleave ? 3 : 1) || map->rank > MAX_TENSOR_RANK)
        return "the rank must be from 1 to 5, and at least 3 with an interleave";
    uint64_t alignment = map->interleave == INTERLEAVE_32 ? 32 : UNIT;
    if (!map->base)
        return "the base must not be null";
    if (map->base % alignment)
        return "the base must be a multiple of 16 bytes (32 with that interleave)";
    DataType type = sim_tensor_element(map);
    uint64_t row_bytes = (uint64_t)map->box[0] * type.bits / 8;
    if (!map->interleave && row_bytes % UNIT)
        return "a row of the box must be a multiple of 16 bytes";
    if (!map->interleave && map->swizzle && row_bytes > (uint64_t)swizzle_width(map))
        return "a row of the box must be no wider than the swizzle";
    if (map->interleave == INTERLEAVE_32 && map->swizzle != SWIZZLE_32)
        return "an interleave of 32 bytes needs a swizzle of 32 bytes";
    if (map->oob_fill && type.kind < KIND_FLOAT)
        return "only floats can be filled with NaN";
    return check_axes(map, alignment);
}

/* What does not fit stays invalid. */
static uint8_t narrow_code(uint64_t code)
{
    return code > UINT8_MAX ? UINT8_MAX : (uint8_t)code;
}

const char *sim_encode_tensor_map(void *map, const SimTensor *tensor)
{
    TensorMap encoded;
    memset(&encoded, 0, sizeof encoded);
    encoded.base = (uintptr_t)tensor->base;
    encoded.rank = narrow_code((uint64_t)tensor->rank);
    encoded.data_type = narrow_code((uint64_t)tensor->data_type);
    encoded.interleave = narrow_code((uint64_t)tensor->interleave);
    encoded.swizzle = narrow_code((uint64_t)tensor->swizzle);
    encoded.oob_fill = narrow_code((uint64_t)tensor->oob_fill);
    memcpy(encoded.strides, tensor->strides, sizeof encoded.strides);
    memcpy(encoded.extents, tensor->extents, sizeof encoded.extents);
    memcpy(encoded.box, tensor->box, sizeof encoded.box);
    memcpy(encoded.element_strides, tensor->element_strides, sizeof encoded.element_strides);
    const char *problem =
        (unsigned)tensor->l2_promotion > 3 ? "the L2 promotion has no such code" : check_map(&encoded);
    if (!problem)
        memcpy(map, &encoded, sizeof encoded);
    return problem;
}

static bool is_modelled(const TensorMap *map)
{
    DataType type = sim_tensor_element(map);
    for (int axis = 0; axis < map->rank; axis++)
        if (map->element_strides[axis] != 1)
            return false;
    return !map->interleave && type.kind != KIND_TF32 &&
           (!map->swizzle || (int)map->box[0] * type.bits / 8 == swizzle_width(map));
}

TensorMap sim_read_tensor_map(Warp *warp, int lane, uint64_t address)
{
    TensorMap map;
    Space space = SPACE_GENERIC;
    sim_check_alignment(warp, lane, address, TENSOR_MAP_ALIGNMENT);
    memcpy(&map, sim_host_bytes(warp, lane, &space, &address, sizeof map, ACCESS_READ, 0), sizeof map);
    if (space == SPACE_SHARED || space == SPACE_LOCAL)
        sim_fail(warp, lane, "a tensor map must be a parameter or lie in global memory");
    const char *problem = check_map(&map);
    if (problem)
        sim_fail(warp, lane, "invalid tensor map: %s", problem);
    if (!is_modelled(&map))
        sim_fail(warp, lane,
                 "the simulator does not model tensor maps with an interleave, element strides, a type that is "
                 "rounded or flushed, or rows narrower than their swizzle");
    return map;
}

enum { BOX, EXTENT, ELEMENT_STRIDE, STRIDE, BASE, RANK, ELEMENT_TYPE, INTERLEAVE, SWIZZLE, FILL };

static void replace_field(TensorMap *map, int field, int axis, uint64_t value)
{
    static const uint8_t driver_codes[] = {0, 1, 2, 3, 4, 5, 6, 7, 10, 8, 9, 11, 12};
    switch (field) {
    case BOX: map->box[axis] = (uint32_t)value; break;
    case EXTENT: map->extents[axis] = value; break;
    case ELEMENT_STRIDE: map->element_strides[axis] = (uint32_t)value; break;
    case STRIDE: map->strides[axis] = value; break;
    case BASE: map->base = value; break;
    case RANK: map->rank = narrow_code(value + 1); break;
    case ELEMENT_TYPE: map->data_type = value < sizeof driver_codes ? driver_codes[value] : UINT8_MAX; break;
    case INTERLEAVE: map->interleave = narrow_code(value); break;
    case SWIZZLE: map->swizzle = narrow_code(value); break;
    default: map->oob_fill = narrow_code(value);
    }
}

static uint8_t *map_bytes(Warp *warp, int lane, Space space, int operand, AccessKind kind)
{
    uint64_t address = sim_address_in(warp, warp->step, operand, operand, lane);
    sim_check_alignment(warp, lane, address, SIM_TENSOR_MAP_SIZE);
    return sim_host_bytes(warp, lane, &space, &address, SIM_TENSOR_MAP_SIZE, kind,
                          origin_of(warp, warp->step->slots[operand], lane));
}

static void run_replace(Warp *warp, const Step *step, Lanes lanes)
{
    FOR_LANES(lane, lanes) {
        TensorMap map;
        uint8_t *bytes = map_bytes(warp, lane, step->space, 0, ACCESS_WRITE);
        memcpy(&map, bytes, sizeof map);
        replace_field(&map, step->mode, step->size, source_row(warp, step, 1)[lane]);
        memcpy(bytes, &map, sizeof map);
    }
}

static void run_publish(Warp *warp, const Step *step, Lanes lanes)
{
    (void)step;
    if (!sim_converge(warp, lanes, ALL_LANES))
        return;
    int lane = first_lane(lanes);
    const uint8_t *source = map_bytes(warp, lane, SPACE_SHARED, 1, ACCESS_READ);
    memcpy(map_bytes(warp, lane, SPACE_GLOBAL, 0, ACCESS_WRITE), source, SIM_TENSOR_MAP_SIZE);
}

static void decode_publish(Decoder *d)
{
    static const char *const required[] = {"global", "shared::cta", "tensormap::generic", "release"};
    for (int i = 0; i < COUNT_OF(required); i++)
        sim_take_one(d, required[i]);
    sim_take_one(d, "cta cluster gpu sys");
    sim_take_aligned(d);
    d->step->run = run_publish;
    sim_address(d, SPACE_GLOBAL, 0);
    sim_address(d, SPACE_SHARED, 0);
    sim_immediate(d, SIM_TENSOR_MAP_SIZE, SIM_TENSOR_MAP_SIZE);
}

static void decode_tensormap(Decoder *d)
{
    Step *step = d->step;
    sim_require_arch(d, 90);
    if (sim_take_one(d, "replace cp_fenceproxy")) {
        decode_publish(d);
        return;
    }
    sim_require_suffix(d);
    sim_take_one(d, "tile");
    sim_take_one(d, "b1024");
    step->mode = (uint8_t)sim_take_one(d, "box_dim global_dim element_stride global_stride global_address rank "
                                          "elemtype interleave_layout swizzle_mode fill_mode");
    step->run = run_replace;
    step->space = (uint8_t)sim_address(d, sim_take_space(d), 0);
    if (step->mode <= STRIDE)
        step->size = (int)sim_immediate(d, 0, MAX_TENSOR_RANK - 1 - (step->mode == STRIDE));
    sim_source(d, sim_take_type(d, step->mode == STRIDE || step->mode == BASE ? "b64" : "b32"));
}

const Opcode sim_tensor_map_opcodes[] = {
    {.name = "tensormap", .decode = decode_tensormap},
    {0},
};
