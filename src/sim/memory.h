/* Addresses, and the checks that every access goes through. */
#ifndef NAIAD_SIM_MEMORY_H
#define NAIAD_SIM_MEMORY_H

#include "sim/machine.h"

/* The widest access of one thread, and the grain of the asynchronous units. */
enum { UNIT = 16 };

typedef enum { ACCESS_READ, ACCESS_WRITE, ACCESS_UPDATE } AccessKind;

/* One step's access to one of its address operands. */
typedef struct {
    AccessKind kind;
    int size;
    Lanes lanes;
    Lanes global, shared; /* filled in by sim_locate, like the rest */
    uint64_t addresses[WARP_SIZE];
    uint8_t *bytes[WARP_SIZE];
} Access;

/* address.c. `source` counts among the step's sources, and `ordinal` among its addresses. */
void sim_find_extents(Machine *machine);
uint8_t sim_param_origin(const Machine *machine, uint64_t offset);
/* For a pointer that has not passed through registers: the parameter that holds it, or else one into its storage. */
uint8_t sim_pointer_origin(const Machine *machine, uint64_t pointer);
uint64_t sim_address_in(const Warp *warp, const Step *step, int source, int ordinal, int lane);
/* The shared address `address` as any thread of the cluster would reach it in the block of that rank. */
uint32_t sim_map_address(const Machine *machine, uint64_t address, int rank);
void sim_check_alignment(const Warp *warp, int lane, uint64_t address, int alignment);
/* The host's bytes for a range, once it is known to be in bounds. A generic address is resolved where it stands, and a
 * shared one becomes a place. */
uint8_t *sim_host_bytes(Warp *warp, int lane, Space *space, uint64_t *address, uint64_t size, AccessKind kind,
                        uint8_t origin);
/* The place of a range that must lie in shared memory. */
uint32_t sim_shared_range(Warp *warp, int lane, Space space, uint64_t address, uint64_t size, int alignment);
void sim_locate(Warp *warp, Access *access, Space space, int source, int ordinal);

static inline ThreadBlock *block_holding(const Machine *machine, uint32_t place)
{
    return &machine->blocks[place / machine->shared_span];
}

static inline uint64_t load_bytes(const uint8_t *bytes, int size)
{
    uint64_t value = 0;
    switch (size) { /* constant sizes make single moves */
    case 2: memcpy(&value, bytes, 2); break;
    case 4: memcpy(&value, bytes, 4); break;
    case 8: memcpy(&value, bytes, 8); break;
    default: value = *bytes;
    }
    return value;
}

static inline void store_bytes(uint8_t *bytes, int size, uint64_t value)
{
    switch (size) {
    case 2: memcpy(bytes, &value, 2); break;
    case 4: memcpy(bytes, &value, 4); break;
    case 8: memcpy(bytes, &value, 8); break;
    default: *bytes = (uint8_t)value;
    }
}

/* The swizzle of wgmma and TMA, for rows of `width` bytes; a width of one unit leaves the address alone. */
static inline uint32_t swizzled(uint32_t address, int width)
{
    return address ^ (address >> 7 & (uint32_t)(width / UNIT - 1)) << 4;
}

static inline bool sim_comes_after(const Warp *warp, int lane, const Stamp *stamp)
{
    return stamp->time <= warp->history.ordered[stamp->agent] ||
           (stamp->agent == warp->agent && stamp->lane == lane && lane != SEVERAL_LANES);
}

/* memory.c: a step that may be part of a spin loop looked at global memory and changed nothing. */
void sim_poll_memory(Warp *warp, const Access *access);

/* races.c */
void sim_create_shadow(Machine *machine);
void sim_start_clocks(Machine *machine);
void sim_join(const Machine *machine, History *into, const History *from);
/* Add what the warp knows and has done to `history`. Its lanes are ordered too if that is its own history. */
void sim_release(Warp *warp, History *history);
void sim_fence_proxy(Warp *warp, ProxySpace space);
Stamp sim_stamp(const Warp *warp, int lane, const Step *step);

/* Each range is either aligned to its size, a power of two, or made of whole units. Writes are noted before they are
 * made; `data` may be NULL. */
void sim_note_read(Warp *warp, int lane, uint32_t place, int size);
void sim_note_write(Warp *warp, int lane, uint32_t place, int size, const uint8_t *data);
void sim_note_atomic(Warp *warp, int lane, uint32_t place, int size, AccessKind kind);
void sim_begin_async_read(Warp *warp, int lane, uint32_t place, int size);
void sim_end_async_read(Machine *machine, Stamp stamp, uint32_t place, int size);
void sim_begin_async_write(Warp *warp, int lane, uint32_t place, int size, const uint8_t *data);
void sim_end_async_write(Machine *machine, Stamp stamp, uint32_t place, int size);
/* Make a range that begins at a unit count as never written. */
void sim_forget(Machine *machine, uint32_t place, int size);

/* proxies.c. Each range lies within one unit of global memory. */
typedef struct BulkWrite BulkWrite;
void sim_note_global_fence(Machine *machine);
/* The cluster has made an access by which it may have heard from another. */
void sim_note_global_strong(Machine *machine);
void sim_note_global_read(Warp *warp, int lane, uint64_t address, int size);
void sim_note_global_write(Warp *warp, int lane, uint64_t address, int size, bool changes);
void sim_begin_bulk_read(Warp *warp, int lane, uint64_t address, int size);
/* At the end of a copy. One that is not exact may have read more than it needs, which other programs may write. */
void sim_check_source(Warp *warp, const Step *step, int lane, uint64_t address, int size, uint32_t issued_at,
                      bool is_exact);
BulkWrite *sim_new_bulk_write(Machine *machine, bool reduces);
void sim_begin_bulk_write(Warp *warp, int lane, uint64_t address, const BulkWrite *bulk);
void sim_end_bulk_write(BulkWrite *bulk, Stamp wait);

/* profile.c */
void sim_begin_profile(Machine *machine);
void sim_count_traffic(const Warp *warp, const Access *access);
void sim_write_profile(const Machine *machine, Text *out);

#endif
