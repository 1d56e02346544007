/* The sanitizer of global memory, which watches only where ordinary accesses meet asynchronous copies. Each unit that
 * the launch has written remembers its last write.
 *
 * Within a cluster, Histories say what comes first. Between clusters there are none: a write is taken to come before
 * whatever follows another cluster's next atomic or volatile access, and any fence in either that follows it will do.
 */
#include <inttypes.h>

#include "sim/memory.h"

enum { PAGE_UNITS = 64 };

/* One run of a cluster, which its writes outlive. */
struct Author {
    uint32_t fenced_at, synchronized_at; /* its last proxy fence and its last strong access */
};

struct BulkWrite {
    bool is_complete, reduces;
    Stamp wait; /* that completed it */
};

typedef struct {
    const Author *author; /* NULL if there has been no write */
    const BulkWrite *bulk;
    Stamp stamp;
    uint32_t made_at, changed_at;
    uint16_t bytes; /* a bit for each */
} Write;

struct ShadowPage {
    Write writes[PAGE_UNITS];
};

static Write *write_at(Device *device, uint64_t address, bool creates)
{
    uint64_t number = address / UNIT / PAGE_UNITS;
    if (number != device->page_number) {
        device->page_number = number;
        device->page = map_get(&device->pages, &number, sizeof number);
    }
    if (!device->page && creates) {
        device->page = NEW(device->ctx, ShadowPage);
        *map_slot(device->ctx, &device->pages, &number, sizeof number) = device->page;
    }
    return device->page ? &device->page->writes[address / UNIT % PAGE_UNITS] : NULL;
}

static uint16_t bytes_of(uint64_t address, int size)
{
    return (uint16_t)(low_mask(size) << address % UNIT);
}

/* NULL if the launch has written none of these bytes. */
static const Write *last_write(Device *device, uint64_t address, int size)
{
    const Write *write = write_at(device, address, false);
    return write && (write->bytes & bytes_of(address, size)) ? write : NULL;
}

static Author *author_of(Machine *machine)
{
    if (!machine->author)
        machine->author = NEW(machine->ctx, Author);
    return machine->author;
}

static _Noreturn void fail_against(const Warp *warp, int lane, uint64_t address, const char *finding,
                                   const char *problem, const Write *write)
{
    const Machine *machine = warp->machine;
    uint8_t origin = sim_pointer_origin(machine, address);
    const Extent *extent = origin ? &machine->extents[origin - 1] : NULL;
    const char *place = extent ? format_string(machine->ctx, "byte %" PRId64 " of '%s'",
                                               (int64_t)(address - extent->pointer), extent->name)
                               : format_string(machine->ctx, "global memory at 0x%" PRIx64, address);
    sim_fail(warp, lane, "%s: %s %s%s\n  at %s", finding, place, problem,
             write->author == machine->author ? "" : " in another program",
             sim_describe_step(machine, &machine->program->steps.items[write->stamp.step]));
}

/* Otherwise the two programs race, which is not for this file to judge. */
static bool may_follow(Machine *machine, const Write *write)
{
    const Author *own = author_of(machine);
    return write->author == own || own->synchronized_at > write->made_at;
}

/* The completion of a bulk store is itself a proxy fence. */
static void check_complete(Warp *warp, int lane, uint64_t address, const Write *write)
{
    if (!write || !write->bulk || !may_follow(warp->machine, write))
        return;
    if (!write->bulk->is_complete)
        fail_against(warp, lane, address, "missing wait", "is used here before the end of a bulk store to it", write);
    if (write->author == warp->machine->author && !sim_comes_after(warp, lane, &write->bulk->wait))
        fail_against(warp, lane, address, "race", "is used here with no barrier after the wait for a bulk store to it",
                     write);
}

static void check_fenced(Warp *warp, int lane, uint64_t address, const Write *write)
{
    if (!write || write->bulk || !may_follow(warp->machine, write))
        return;
    const Author *own = warp->machine->author;
    if (write->author == own ? write->stamp.time > warp->history.fenced[PROXY_GLOBAL][write->stamp.agent]
                             : write->made_at >= own->fenced_at && write->made_at >= write->author->fenced_at)
        fail_against(warp, lane, address, "missing fence.proxy.async",
                     "is copied here, but no proxy fence follows the ordinary write to it", write);
}

void sim_note_global_fence(Machine *machine)
{
    author_of(machine)->fenced_at = sim_tick(machine);
}

void sim_note_global_read(Warp *warp, int lane, uint64_t address, int size)
{
    if (warp->machine->device->has_bulk_writes)
        check_complete(warp, lane, address, last_write(warp->machine->device, address, size));
}

void sim_note_global_strong(Machine *machine)
{
    if (machine->program->has_copies)
        author_of(machine)->synchronized_at = sim_tick(machine);
}

void sim_note_global_write(Warp *warp, int lane, uint64_t address, int size, bool changes)
{
    Machine *machine = warp->machine;
    if (!machine->program->has_copies)
        return;
    Write *write = write_at(machine->device, address, true);
    check_complete(warp, lane, address, write);
    uint16_t earlier = write->author == author_of(machine) && !write->bulk ? write->bytes : 0;
    *write = (Write){.author = machine->author,
                     .stamp = sim_stamp(warp, lane, warp->step),
                     .made_at = machine->device->time,
                     .changed_at = changes ? machine->device->time : write->changed_at,
                     .bytes = earlier | bytes_of(address, size)};
}

void sim_begin_bulk_read(Warp *warp, int lane, uint64_t address, int size)
{
    const Write *write = last_write(warp->machine->device, address, size);
    check_complete(warp, lane, address, write);
    check_fenced(warp, lane, address, write);
}

void sim_check_source(Warp *warp, const Step *step, int lane, uint64_t address, int size, uint32_t issued_at,
                      bool is_exact)
{
    const Write *write = last_write(warp->machine->device, address, size);
    if (!write || write->changed_at < issued_at || (!is_exact && write->author != warp->machine->author))
        return;
    warp->step = step;
    fail_against(warp, lane, address, "changing source", "is still being copied when it is written", write);
}

BulkWrite *sim_new_bulk_write(Machine *machine, bool reduces)
{
    BulkWrite *bulk = NEW(machine->ctx, BulkWrite);
    bulk->reduces = reduces;
    machine->device->has_bulk_writes = true;
    return bulk;
}

void sim_begin_bulk_write(Warp *warp, int lane, uint64_t address, const BulkWrite *bulk)
{
    Machine *machine = warp->machine;
    Write *write = write_at(machine->device, address, true);
    bool commutes = write->bulk == bulk || (write->bulk && write->bulk->reduces && bulk->reduces);
    if (write->author && !commutes) {
        check_complete(warp, lane, address, write);
        check_fenced(warp, lane, address, write);
    }
    uint32_t now = machine->device->time;
    *write = (Write){author_of(machine), bulk, sim_stamp(warp, lane, warp->step), now, now, bytes_of(0, UNIT)};
}

void sim_end_bulk_write(BulkWrite *bulk, Stamp wait)
{
    bulk->is_complete = true;
    bulk->wait = wait;
}
