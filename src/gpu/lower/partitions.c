/* The producer and the consumers of a warp-specialized CTA. */
#include "gpu/lower/sync.h"
#include "gpu/lower/tensor_memory.h"
#include "gpu/lower/tma.h"

/* Named barriers. Number 0 is for all the threads. */
enum { CONSUMERS_MEET = 1, PRODUCERS_MEET };

static const Pipe *pipe_before(const Lowering *l, const Inst *inst)
{
    while (inst->op != OP_PIPE)
        inst = inst->prev;
    return l->values[inst->results[0]->id].pipe;
}

static void trade_registers(Lowering *l, int registers)
{
    const char *way = registers < registers_at_entry(l->schedule) ? "dec" : "inc";
    if (registers)
        add_effect(l->code, spell(l->code, "setmaxnreg.%s.sync.aligned.u32 %d", way, registers));
}

static Scope *lower_partition(Lowering *l, const Inst *choice, const Block *block, bool is_producer)
{
    Code *c = l->code;
    Lowering all = *l;
    const Partitions *partitions = &l->schedule->partitions;
    int registers = is_producer ? partitions->producer_registers : partitions->consumer_registers;
    int first_region = c->regions.count;
    l->sync->in_producer = is_producer;
    l->plan = is_producer ? all.plan->producer : all.plan;
    int threads = 1 << l->plan->nthread_bits;
    open_scope(c, 0)->barrier = spell(c, "bar.sync %d, %d", is_producer ? PRODUCERS_MEET : CONSUMERS_MEET, threads);
    trade_registers(l, registers);
    l->thread = and_constant(c, all.thread, (uint64_t)threads - 1);
    l->warp = and_constant(c, all.warp, (uint64_t)threads / WARP_SIZE - 1);
    bool must_wait = l->sync->must_wait;
    lower_block(l, block);
    wait_for_earlier_launch(l);
    l->sync->must_wait = must_wait; /* in the next partition */
    if (is_producer && l->sync->pairing)
        part_from_pair(l);
    if (!is_producer)
        free_tensor_memory(l);
    if (l->tma->has_lingering_store)
        finish_box_stores(l);
    if (l->tma->map_store && is_producer)
        wait_for_all_fills(l, pipe_before(l, choice));
    if (l->tma->map_store)
        release_maps(l);
    /* The two partitions run at the same time, whatever their order here. */
    for (int i = first_region; is_producer && i < c->regions.count; i++)
        c->regions.items[i]->is_permanent = true;
    l->plan = all.plan;
    l->thread = all.thread;
    l->warp = all.warp;
    return close_scope(c);
}

static Reg *is_past(Lowering *l, int warps)
{
    return compare(l->code, "ge.u", l->warp, literal(l->code, B32, (uint64_t)warps));
}

/* The other warps of its group only give up their registers. A release may not arrive after the CTA has gone. */
static Scope *lower_issuer(Lowering *l, const Inst *choice, const Block *block)
{
    Code *c = l->code;
    open_scope(c, 0);
    trade_registers(l, l->schedule->partitions.issuer_registers);
    bool must_wait = l->sync->must_wait;
    wait_for_earlier_launch(l);
    Reg *is_first = no_bit_of(c, l->warp, WARPGROUP_WARPS - 1);
    open_scope(c, SCOPE_DIVERGENT);
    l->sync->in_producer = false;
    l->sync->in_issuer = true;
    lower_block(l, block);
    wait_for_all_releases(l, pipe_before(l, choice));
    l->sync->in_issuer = false;
    l->sync->must_wait = must_wait;
    add_if(c, is_first, close_scope(c), NULL);
    return close_scope(c);
}

static Scope *lower_added_warps(Lowering *l, const Inst *choice)
{
    if (!l->schedule->partitions.has_issuer)
        return lower_partition(l, choice, choice->blocks[0], true);
    const Inst *roles = choice->blocks[0]->last->prev;
    open_scope(l->code, 0);
    Reg *is_issuer = is_past(l, l->schedule->candidate.warps + WARPGROUP_WARPS);
    Scope *producer = lower_partition(l, choice, roles->blocks[1], true),
          *issuer = lower_issuer(l, choice, roles->blocks[0]);
    add_if(l->code, is_issuer, issuer, producer);
    return close_scope(l->code);
}

void lower_partitions(Lowering *l, const Inst *choice)
{
    Reg *is_producer = is_past(l, l->schedule->candidate.warps);
    Scope *producer = lower_added_warps(l, choice), *consumers = lower_partition(l, choice, choice->blocks[1], false);
    l->sync->must_wait = false;
    add_if(l->code, is_producer, producer, consumers);
    l->sync->consumers = consumers;
}
