/* The gate between a producer and the stores that it might read: see hazards.c. */
#include "gpu/lower/lower.h"

struct Gate {
    Reg *passed, *stored; /* mbarriers */
    Reg *parity;          /* a variable: of the next store */
    Reg *first, *last;    /* variables: the addresses of the last store */
};

static Gate *create_gate(Lowering *l)
{
    Code *c = l->code;
    Region *region = shared_region(c, 2 * MBARRIER_BYTES, MBARRIER_BYTES);
    region->is_permanent = true;
    Gate *gate = NEW(l->ctx, Gate);
    Reg *base = compute(c, B32, "add.s32", l->shared_base, region->offset, NULL);
    *gate = (Gate){base, add_constant(c, base, MBARRIER_BYTES), variable_from(c, constant(c, B32, 0)),
                   variable_from(c, constant(c, B64, UINT64_MAX)), variable_from(c, constant(c, B64, 0))};
    Reg *is_first = no_bit_of(c, l->thread, UINT32_MAX);
    on_barrier(c, is_first, spell(c, "mbarrier.init.shared::cta.b64 [$+$], %d", WARPGROUP_SIZE / WARP_SIZE),
               gate->passed);
    on_barrier(c, is_first, spell(c, "mbarrier.init.shared::cta.b64 [$+$], %d", l->options->num_warps), gate->stored);
    end_access(c, (Access){.region = region, .kind = ACCESS_WRITE});
    return gate;
}

static void wait_for_last_store(Lowering *l)
{
    wait_for_phase(l, l->gate->stored, xor_constant(l->code, variable_from(l->code, l->gate->parity), 1));
    add_effect(l->code, "fence.proxy.async.global");
}

static void check_gate(Lowering *l, Reg *first, Reg *last)
{
    Code *c = l->code;
    Reg *overlaps = both(c, compare(c, "le.u", first, variable_from(c, l->gate->last)),
                         compare(c, "le.u", variable_from(c, l->gate->first), last));
    open_scope(c, SCOPE_COLD);
    wait_for_last_store(l);
    set_variable(c, l->gate->first, constant(c, B64, UINT64_MAX));
    set_variable(c, l->gate->last, constant(c, B64, 0));
    add_if(c, overlaps, close_scope(c), NULL);
}

void lower_gate(Lowering *l, const Inst *inst)
{
    Code *c = l->code;
    const Gate *gate = l->gate;
    switch ((GateStep)inst->attr.start) {
    case GATE_CREATE: l->gate = create_gate(l); return;
    case GATE_CHECK: check_gate(l, scalar_of(l, inst->args[0]), scalar_of(l, inst->args[1])); return;
    case GATE_ENTER: wait_for_phase(l, gate->passed, variable_from(c, gate->parity)); return;
    case GATE_LEAVE: arrive(l, WARP_SIZE, gate->stored); break;
    case GATE_PASS:
        wait_for_last_store(l);
        arrive(l, WARP_SIZE, gate->passed);
        set_variable(c, gate->first, scalar_of(l, inst->args[0]));
        set_variable(c, gate->last, scalar_of(l, inst->args[1]));
        break;
    }
    set_variable(c, gate->parity, xor_constant(c, variable_from(c, gate->parity), 1));
}
