/* Turns the addresses of each state space into host memory, and refuses those that are misaligned or out of bounds. */
#include <inttypes.h>

#include "sim/memory.h"

static const char *const space_names[] = {"global", "shared", "local", "parameter", "global"};
static const char *const access_names[] = {"read", "write", "atomic update"};

/* Arguments may be views of one storage, so the extent is the union of all that hold the pointer. */
static Extent find_extent(const SimLaunch *launch, uint64_t pointer)
{
    Extent extent = {.pointer = pointer, .begin = pointer, .end = pointer};
    for (int i = 0; i < launch->buffer_count; i++) {
        const SimBuffer *buffer = &launch->buffers[i];
        uint64_t begin = (uintptr_t)buffer->base, end = begin + buffer->size;
        if (!begin || pointer < begin || pointer >= end + !buffer->size)
            continue;
        if (!extent.name || (begin == pointer && extent.begin != pointer)) {
            extent.name = buffer->name ? buffer->name : "an argument";
            extent.element_size = buffer->element_size;
        }
        extent.begin = begin < extent.begin ? begin : extent.begin;
        extent.end = end > extent.end ? end : extent.end;
    }
    return extent;
}

void sim_find_extents(Machine *machine)
{
    const SimProgram *program = machine->program;
    machine->extents = NEW_ARRAY(machine->ctx, Extent, program->params.count);
    for (int i = 0; i < program->params.count; i++)
        if (program->params.items[i].size == 8)
            machine->extents[i] =
                find_extent(machine->launch, load_bytes(machine->params + program->params.items[i].offset, 8));
}

uint8_t sim_param_origin(const Machine *machine, uint64_t offset)
{
    for (int i = 0; i < min_int(machine->program->params.count, UINT8_MAX); i++)
        if ((uint64_t)machine->program->params.items[i].offset == offset && machine->extents[i].name)
            return (uint8_t)(i + 1);
    return 0;
}

uint8_t sim_pointer_origin(const Machine *machine, uint64_t pointer)
{
    uint8_t origin = 0;
    for (int i = min_int(machine->program->params.count, UINT8_MAX) - 1; i >= 0; i--) {
        const Extent *extent = &machine->extents[i];
        if (extent->name &&
            (extent->pointer == pointer || (!origin && pointer >= extent->begin && pointer < extent->end)))
            origin = (uint8_t)(i + 1);
    }
    return origin;
}

static bool holds(uint64_t begin, uint64_t end, uint64_t address, uint64_t size)
{
    return address >= begin && address <= end && size <= end - address;
}

/* A vector load may begin before its buffer, as long as it stays in the buffer's first unit. */
static bool allows(uint64_t begin, uint64_t end, uint64_t address, uint64_t size, AccessKind kind)
{
    bool reaches_buffer = kind == ACCESS_READ && address + size > begin;
    return holds(reaches_buffer ? begin / UNIT * UNIT : begin, end, address, size);
}

/* Names the element of an access that lies outside and nearest to the storage. */
static const char *describe_index(Context *ctx, const Extent *extent, uint64_t address, uint64_t size)
{
    int64_t element = extent->element_size, first = (int64_t)(address - extent->pointer), end = first + (int64_t)size;
    int64_t low = (int64_t)(extent->begin - extent->pointer), high = (int64_t)(extent->end - extent->pointer);
    if (!element)
        return "";
    int64_t byte = first < low ? (end < low ? end : low) - element : first > high ? first : high;
    return format_string(ctx, " and has no index %" PRId64, byte / element);
}

static _Noreturn void fail_outside(const Warp *warp, int lane, const Extent *extent, uint64_t address, uint64_t size,
                                   AccessKind kind)
{
    sim_fail(warp, lane,
             "out of bounds: %s of %" PRIu64 " bytes at byte %" PRId64 " of '%s', whose storage spans bytes %" PRId64
             " up to %" PRId64 "%s",
             access_names[kind], size, (int64_t)(address - extent->pointer), extent->name,
             (int64_t)(extent->begin - extent->pointer), (int64_t)(extent->end - extent->pointer),
             describe_index(warp->machine->ctx, extent, address, size));
}

/* A pointer of unknown origin may not straddle the end of a buffer, nor leave the memory of the process. */
static void check_stray(Warp *warp, int lane, uint64_t address, uint64_t size, AccessKind kind)
{
    const SimLaunch *launch = warp->machine->launch;
    Extent straddled = {0};
    for (int i = 0; i < launch->buffer_count; i++) {
        uint64_t begin = (uintptr_t)launch->buffers[i].base, end = begin + launch->buffers[i].size;
        if (begin && allows(begin, end, address, size, kind))
            return;
        if (begin && holds(begin, end, address, 1))
            straddled = find_extent(launch, begin);
    }
    if (straddled.name)
        fail_outside(warp, lane, &straddled, address, size, kind);
    PageCache *pages = &warp->machine->pages;
    bool writes = kind != ACCESS_READ;
    if (!page_accessible(pages, address, writes) || !page_accessible(pages, address + size - 1, writes))
        sim_fail(warp, lane,
                 "out of bounds: %s of %" PRIu64 " bytes at 0x%" PRIx64 ", where the process has no such memory",
                 access_names[kind], size, address);
}

static uint8_t *global_bytes(Warp *warp, int lane, uint64_t address, uint64_t size, AccessKind kind, uint8_t origin)
{
    const Extent *extent = origin ? &warp->machine->extents[origin - 1] : NULL;
    if (!extent)
        check_stray(warp, lane, address, size, kind);
    else if (!allows(extent->begin, extent->end, address, size, kind))
        fail_outside(warp, lane, extent, address, size, kind);
    return (uint8_t *)(uintptr_t)address;
}

static void resolve(Space *space, uint64_t *address)
{
    uint64_t window = *address >> SPACE_SHIFT;
    if (*space == SPACE_GENERIC || (*space == SPACE_GLOBAL && window == SPACE_DATA)) {
        *space = window <= SPACE_DATA ? (Space)window : SPACE_GLOBAL;
        *address -= window_of(*space);
        *space = *space == SPACE_SHARED ? SPACE_CLUSTER : *space;
    } else if (*space != SPACE_GLOBAL) {
        *address = (uint32_t)*address;
    }
}

/* As on the card, an address says which block it is in only if the cluster has several. */
uint32_t sim_map_address(const Machine *machine, uint64_t address, int rank)
{
    uint32_t offset = (uint32_t)(address & low_mask(RANK_SHIFT));
    return machine->block_count > 1 ? offset | (uint32_t)(rank + 1) << RANK_SHIFT : offset;
}

/* The block that a shared address is in, which then becomes an offset there. */
static ThreadBlock *find_block(Warp *warp, int lane, Space space, uint64_t *address)
{
    const Machine *machine = warp->machine;
    uint64_t rank = (*address >> RANK_SHIFT) - 1;
    if (machine->block_count == 1 || rank >= (uint64_t)machine->block_count)
        return warp->block;
    ThreadBlock *block = &machine->blocks[rank];
    *address &= low_mask(RANK_SHIFT);
    if (block == warp->block)
        return block;
    if (space != SPACE_CLUSTER)
        sim_fail(warp, lane, "out of bounds: the address is in %s, but the instruction reaches only its own block",
                 sim_describe_block(block));
    sim_visit_block(warp, lane, block);
    return block;
}

uint8_t *sim_host_bytes(Warp *warp, int lane, Space *space, uint64_t *address, uint64_t size, AccessKind kind,
                        uint8_t origin)
{
    const Machine *machine = warp->machine;
    const SimProgram *program = machine->program;
    resolve(space, address);
    if ((uint64_t)warp->early >> lane & 1 &&
        (*space == SPACE_GLOBAL || (*space == SPACE_DATA && kind != ACCESS_READ)) && !warp->is_vouched_for)
        sim_fail(warp, lane, "missing griddepcontrol.wait: the kernel ahead may still be using global memory");
    uint8_t *bytes = machine->data;
    uint64_t begin = 0, end = program->data.size, displacement = 0;
    switch (*space) {
    case SPACE_GLOBAL: return global_bytes(warp, lane, *address, size, kind, origin);
    case SPACE_SHARED:
    case SPACE_CLUSTER:
        displacement = find_block(warp, lane, *space, address)->shared;
        *space = SPACE_SHARED;
        bytes = machine->shared;
        begin = SHARED_BEGIN;
        end = machine->shared_end;
        break;
    case SPACE_LOCAL:
        end = (uint64_t)program->local_size;
        bytes = warp->local + end * (uint64_t)lane;
        break;
    case SPACE_PARAM:
        if (kind != ACCESS_READ)
            sim_fail(warp, lane, "a kernel's parameters cannot be written");
        bytes = machine->params;
        end = (uint64_t)program->params_size;
        break;
    default: break;
    }
    if (!holds(begin, end, *address, size))
        sim_fail(warp, lane, "out of bounds: %s of %" PRIu64 " bytes at byte %" PRId64 " of %" PRIu64 " of %s memory",
                 access_names[kind], size, (int64_t)(*address - begin), end - begin, space_names[*space]);
    *address += displacement;
    return bytes + *address;
}

void sim_check_alignment(const Warp *warp, int lane, uint64_t address, int alignment)
{
    if (address & (uint64_t)(alignment - 1))
        sim_fail(warp, lane, "misaligned access: the address 0x%" PRIx64 " is not a multiple of %d", address,
                 alignment);
}

uint32_t sim_shared_range(Warp *warp, int lane, Space space, uint64_t address, uint64_t size, int alignment)
{
    sim_check_alignment(warp, lane, address, alignment);
    resolve(&space, &address);
    if (space != SPACE_SHARED && space != SPACE_CLUSTER)
        sim_fail(warp, lane, "the address 0x%" PRIx64 " is not in shared memory", address);
    sim_host_bytes(warp, lane, &space, &address, size, ACCESS_READ, 0);
    return (uint32_t)address;
}

uint64_t sim_address_in(const Warp *warp, const Step *step, int source, int ordinal, int lane)
{
    return source_row(warp, step, source)[lane] + (uint64_t)step->offsets[ordinal];
}

void sim_locate(Warp *warp, Access *access, Space space, int source, int ordinal)
{
    const Step *step = warp->step;
    Slot base = step->slots[step->result_count + source];
    access->global = access->shared = 0;
    FOR_LANES(lane, access->lanes) {
        Space actual = space;
        uint64_t *address = &access->addresses[lane];
        *address = sim_address_in(warp, step, source, ordinal, lane);
        sim_check_alignment(warp, lane, *address, access->size);
        access->bytes[lane] = sim_host_bytes(warp, lane, &actual, address, (uint64_t)access->size, access->kind,
                                             origin_of(warp, base, lane));
        access->global |= (Lanes)(actual == SPACE_GLOBAL) << lane;
        access->shared |= (Lanes)(actual == SPACE_SHARED) << lane;
    }
    if (access->global || (step->flags & STEP_STRONG))
        sim_offer_turn(warp);
    if (warp->machine->traffic)
        sim_count_traffic(warp, access);
}
