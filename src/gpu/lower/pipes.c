/* Pipes.
 *
 * Each slot has two mbarriers. `full` completes when every filling warp has committed and all that they started has
 * landed; `empty` when every reading warp has released. Each end goes round the slots with a cursor of its own.
 * Each filling thread's copies arrive too, once for each slot. A pack that has started none arrives in their stead:
 * compute-sanitizer misreads the cp.async.mbarrier.arrive that raises the count itself.
 * An issuing warp holds no slot: the tensor cores release the one that it has just read. */
#include "gpu/lower/sync.h"
#include "gpu/lower/tensor_memory.h"

enum { SLOT_BYTES = 2 * MBARRIER_BYTES };

typedef struct {
    Reg *slot, *parity; /* variables: the next slot, and the phase of its barrier to wait for */
    Reg *held;          /* the slot last taken */
} Cursor;

struct Pipe {
    int stages;
    int pack;      /* threads that arrive as one */
    Reg *arrivals; /* a variable: what a pack counts for in the slot being filled, which is 1 once it has copied */
    Reg *base;
    Cursor filling, reading;
};

static Reg *full_barrier(Code *c, const Pipe *pipe, Reg *slot)
{
    return int_add(c, pipe->base, mul_constant(c, slot, SLOT_BYTES));
}

static Reg *empty_barrier(Code *c, const Pipe *pipe, Reg *slot)
{
    return add_constant(c, full_barrier(c, pipe, slot), MBARRIER_BYTES);
}

void on_barrier(Code *c, Reg *guard, const char *text, Reg *barrier)
{
    Reg *address[2];
    split_address(c, barrier, address);
    add_step(c, STEP_EFFECT, guard, text, 0, 2, address);
}

Reg *filling_barrier(const Lowering *l)
{
    return full_barrier(l->code, l->sync->filling, l->sync->filling->filling.held);
}

Reg *has_turn_to_fill(const Lowering *l)
{
    Code *c = l->code;
    if (!l->schedule->partitions.takes_turns)
        return no_bit_of(c, l->warp, UINT32_MAX);
    return compare(c, "eq.b", l->warp, and_constant(c, l->sync->filling->filling.held, WARPGROUP_WARPS - 1));
}

void track_copies(Lowering *l)
{
    set_variable(l->code, l->sync->filling->arrivals, constant(l->code, B32, 1));
}

void wait_for_phase_in(Lowering *l, const char *scope, Reg *barrier, Reg *parity)
{
    Reg *operands[3] = {[2] = parity};
    split_address(l->code, barrier, operands);
    const char *text = spell(l->code,
                             "{\n\t.reg .pred done;\nwait:\n\tmbarrier.try_wait.parity%s.shared::cta.b64 done, [$+$], "
                             "$;\n\t@!done bra.uni wait;\n\t}",
                             scope);
    add_step(l->code, STEP_EFFECT, NULL, text, 0, 3, operands)->is_verbatim = true;
}

void wait_for_phase(Lowering *l, Reg *barrier, Reg *parity)
{
    wait_for_phase_in(l, "", barrier, parity);
}

Reg *elect_lane(Lowering *l)
{
    Reg *elected = variable(l->code, PRED);
    add_step(l->code, STEP_VALUE, NULL, "elect.sync _|$, -1", 1, 1, &elected);
    return elected;
}

/* Gathers a pack, and gives the thread that arrives for it. */
static Reg *lead_pack(Lowering *l, int pack)
{
    if (pack > 1)
        add_effect(l->code, "bar.warp.sync -1");
    return no_bit_of(l->code, l->thread, (uint64_t)pack - 1);
}

void arrive(Lowering *l, int pack, Reg *barrier)
{
    on_barrier(l->code, lead_pack(l, pack), "mbarrier.arrive.shared::cta.b64 _, [$+$]", barrier);
}

static void commit(Lowering *l, const Pipe *pipe)
{
    Code *c = l->code;
    Reg *barrier = filling_barrier(l), *operands[3] = {[2] = variable_from(c, pipe->arrivals)};
    Reg *has_copied = compare(c, "eq.b", operands[2], constant(c, B32, 1));
    on_barrier(c, has_copied, "cp.async.mbarrier.arrive.noinc.shared::cta.b64 [$+$]", barrier);
    split_address(c, barrier, operands);
    add_step(c, STEP_EFFECT, lead_pack(l, pipe->pack), "mbarrier.arrive.shared::cta.b64 _, [$+$], $", 0, 3, operands);
}

static Pipe *create_pipe(Lowering *l, const Attr *attr)
{
    Code *c = l->code;
    int stages = attr->stages, pack = attr->threads_per_arrival;
    Pipe *pipe = NEW(l->ctx, Pipe);
    Region *region = shared_region(c, stages * SLOT_BYTES, SLOT_BYTES);
    region->is_permanent = region->async_reader = true;
    *pipe = (Pipe){
        .stages = stages, .pack = pack, .base = compute(c, B32, "add.s32", l->shared_base, region->offset, NULL)};
    Cursor *cursors[] = {&pipe->filling, &pipe->reading};
    for (int i = 0; i < COUNT_OF(cursors); i++) {
        Reg *slot = variable_from(c, constant(c, B32, 0)), *parity = variable_from(c, constant(c, B32, 0));
        *cursors[i] = (Cursor){slot, parity, NULL};
    }

    bool has_issuer = l->schedule->partitions.has_issuer;
    int readers = has_issuer ? 1 : l->schedule->candidate.warps * WARP_SIZE / pack,
        fillers = l->schedule->partitions.has_producer ? WARPGROUP_SIZE / pack : readers;
    fillers += fillers * pack;
    Reg *is_first = no_bit_of(c, l->thread, UINT32_MAX);
    open_scope(c, SCOPE_DIVERGENT);
    for (int i = 0; i < stages; i++) {
        Reg *slot = constant(c, B32, (uint64_t)i), *empty = empty_barrier(c, pipe, slot);
        on_barrier(c, NULL, spell(c, "mbarrier.init.shared::cta.b64 [$+$], %d", fillers), full_barrier(c, pipe, slot));
        on_barrier(c, NULL, spell(c, "mbarrier.init.shared::cta.b64 [$+$], %d", readers), empty);
    }
    add_if(c, is_first, close_scope(c), NULL);
    /* ptxas may have the whole warp initialise a barrier, in which compute-sanitizer would see a race. */
    add_effect(c, "bar.warp.sync -1");
    for (int i = 0; i < stages - !has_issuer; i++)
        on_barrier(c, is_first, spell(c, "mbarrier.arrive.shared::cta.b64 _, [$+$], %d", readers),
                   empty_barrier(c, pipe, constant(c, B32, (uint64_t)i)));
    end_access(c, (Access){.region = region, .kind = ACCESS_WRITE});
    return pipe;
}

/* Wait for the cursor's slot, and move on. */
static Reg *take_slot(Lowering *l, const Pipe *pipe, Cursor *cursor, Reg *(*barrier)(Code *, const Pipe *, Reg *))
{
    Code *c = l->code;
    Reg *slot = cursor->held = variable_from(c, cursor->slot), *parity = variable_from(c, cursor->parity);
    wait_for_phase(l, barrier(c, pipe, slot), parity);
    Reg *is_last = compare(c, "eq.b", slot, literal(c, B32, (uint64_t)pipe->stages - 1));
    set_variable(c, cursor->slot, choose(c, is_last, constant(c, B32, 0), add_constant(c, slot, 1)));
    set_variable(c, cursor->parity, choose(c, is_last, xor_constant(c, parity, 1), parity));
    return slot;
}

static void mark_rings(Lowering *l, const Inst *inst, void (*mark)(Code *, Access), AccessKind kind)
{
    for (int i = 1; i < inst->nargs; i++)
        mark(l->code, (Access){.region = l->values[inst->args[i]->id].shared.region, .kind = kind});
}

void keep_issuers_rings(Lowering *l)
{
    mark_rings(l, l->sync->issuers_wait, end_access, ACCESS_ADVANCE);
}

static void release_previous(Lowering *l, const Pipe *pipe)
{
    Code *c = l->code;
    Reg *slot = pipe->reading.held, *last = constant(c, B32, (uint64_t)pipe->stages - 1);
    Reg *wraps = no_bit_of(c, slot, UINT32_MAX), *previous = choose(c, wraps, last, add_constant(c, slot, -1));
    arrive(l, pipe->pack, empty_barrier(c, pipe, previous));
}

void lower_pipe_op(Lowering *l, const Inst *inst)
{
    if (inst->op == OP_PIPE) {
        l->values[inst->results[0]->id].pipe = create_pipe(l, &inst->attr);
        if (l->schedule->multicast_tiles)
            pair_up(l, inst->attr.stages);
        if (inst->next->op != OP_PIPE)
            add_step(l->code, STEP_BARRIER, NULL, NULL, 0, 0, NULL);
        return;
    }
    Pipe *pipe = l->values[inst->args[0]->id].pipe;
    if (inst->op == OP_PIPE_ACQUIRE) {
        mark_rings(l, inst, begin_access, ACCESS_CLAIM);
        define_scalar(l, inst->results[0], take_slot(l, pipe, &pipe->filling, empty_barrier));
        pipe->arrivals = variable_from(l->code, constant(l->code, B32, (uint64_t)pipe->pack + 1));
        l->sync->filling = pipe;
    } else if (inst->op == OP_PIPE_COMMIT) {
        commit(l, pipe);
        l->sync->filling = NULL;
    } else if (inst->op == OP_PIPE_WAIT) {
        define_scalar(l, inst->results[0], take_slot(l, pipe, &pipe->reading, full_barrier));
        /* A filler cannot fence what it has only started, so the reader does. */
        if (inst->args[0]->def->attr.fences_proxy)
            add_effect(l->code, "fence.proxy.async.shared::cta");
        if (l->sync->in_issuer) {
            add_effect(l->code, FENCE_AFTER);
            l->sync->issuers_wait = inst;
        }
        mark_rings(l, inst, end_access, ACCESS_ADVANCE);
    } else if (l->sync->in_issuer) {
        Reg *empty = empty_barrier(l->code, pipe, pipe->reading.held);
        commit_to(l, elect_lane(l), empty);
    } else {
        mark_rings(l, inst, begin_access, ACCESS_RELEASE);
        release_previous(l, pipe);
    }
}

/* For the last phase that the cursor has brought about, on a barrier that began `ahead` of its slot's uses. */
static void wait_for_all_slots(Lowering *l, const Pipe *pipe, const Cursor *cursor,
                               Reg *(*barrier_of)(Code *, const Pipe *, Reg *), int ahead)
{
    Code *c = l->code;
    Reg *next = variable_from(c, cursor->slot),
        *parity = xor_constant(c, variable_from(c, cursor->parity), (uint64_t)ahead);
    for (int i = 0; i < pipe->stages; i++) {
        Reg *slot = constant(c, B32, (uint64_t)i);
        Reg *barrier = barrier_of(c, pipe, slot), *is_passed = compare(c, "lt.u", slot, next);
        wait_for_phase(l, barrier, choose(c, is_passed, parity, xor_constant(c, parity, 1)));
    }
}

void wait_for_all_fills(Lowering *l, const Pipe *pipe)
{
    wait_for_all_slots(l, pipe, &pipe->filling, full_barrier, 0);
}

void wait_for_all_releases(Lowering *l, const Pipe *pipe)
{
    wait_for_all_slots(l, pipe, &pipe->reading, empty_barrier, 1);
}
