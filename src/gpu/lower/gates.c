/* Gates, which order a store with the reads of a producer that runs ahead of it (schedule/partitions.c).
 *
 * The producer opens the gate as it passes the store, and keeps the addresses that the store may reach. The consumers
 * store only through an open gate, and then close it. A read within those addresses waits for that, as does the next
 * opening. */
#include "gpu/lower/sync.h"

struct Gate {
    Reg *opened, *closed; /* mbarriers */
    Reg *parity;          /* a variable: of the next passage */
    Reg *begin, *end;     /* variables: the addresses that may not be stored yet */
};

static Gate *create_gate(Lowering *l)
{
    Code *c = l->code;
    Region *region = shared_region(c, 2 * MBARRIER_BYTES, MBARRIER_BYTES);
    region->is_permanent = true;
    Gate *gate = NEW(l->ctx, Gate);
    gate->opened = compute(c, B32, "add.s32", l->shared_base, region->offset, NULL);
    gate->closed = add_constant(c, gate->opened, MBARRIER_BYTES);
    gate->parity = variable_from(c, constant(c, B32, 0));
    gate->begin = variable_from(c, constant(c, B64, 0));
    gate->end = variable_from(c, constant(c, B64, 0));
    Reg *is_first = no_bit_of(c, l->thread, UINT32_MAX);
    const char *text = "mbarrier.init.shared::cta.b64 [$+$], %d";
    on_barrier(c, is_first, spell(c, text, WARPGROUP_SIZE), gate->opened);
    on_barrier(c, is_first, spell(c, text, l->schedule->candidate.warps * WARP_SIZE), gate->closed);
    end_access(c, (Access){.region = region, .kind = ACCESS_WRITE});
    return gate;
}

static void wait_until_closed(Lowering *l, const Gate *gate)
{
    wait_for_phase(l, gate->closed, xor_constant(l->code, variable_from(l->code, gate->parity), 1));
    add_effect(l->code, "fence.proxy.async.global");
}

static void pass(Lowering *l, const Gate *gate, Reg *barrier)
{
    arrive(l, 1, barrier);
    set_variable(l->code, gate->parity, xor_constant(l->code, variable_from(l->code, gate->parity), 1));
}

/* A gate that is found closed is forgotten too, so that later trips have nothing to test. */
static void await_if_within(Lowering *l, const Gate *gate, Reg *begin, Reg *end)
{
    Code *c = l->code;
    Reg *starts_before = compare(c, "lt.u", begin, variable_from(c, gate->end));
    Reg *overlaps = both(c, starts_before, compare(c, "lt.u", variable_from(c, gate->begin), end));
    Reg *is_closed = variable(c, PRED), *phase = xor_constant(c, variable_from(c, gate->parity), 1);
    add_step(c, STEP_EFFECT, NULL, "mbarrier.test_wait.parity.shared::cta.b64 $, [$], $", 1, 3,
             (Reg *[]){is_closed, gate->closed, phase});
    Reg *waits = either(c, overlaps, is_closed);
    open_scope(c, SCOPE_DIVERGENT | SCOPE_COLD);
    wait_until_closed(l, gate);
    set_variable(c, gate->end, constant(c, B64, 0));
    add_if(c, waits, close_scope(c), NULL);
}

void lower_gate_op(Lowering *l, const Inst *inst)
{
    if (inst->op == OP_GATE) {
        l->values[inst->results[0]->id].gate = create_gate(l);
        return;
    }
    const Gate *gate = l->values[inst->args[0]->id].gate;
    Reg *begin = inst->nargs > 1 ? scalar_of(l, inst->args[1]) : NULL,
        *end = begin ? scalar_of(l, inst->args[2]) : NULL;
    if (inst->op == OP_GATE_OPEN) {
        wait_until_closed(l, gate);
        set_variable(l->code, gate->begin, begin);
        set_variable(l->code, gate->end, end);
        pass(l, gate, gate->opened);
    } else if (inst->op == OP_GATE_PENDING) {
        define_scalar(l, inst->results[0], any_bit_of(l->code, variable_from(l->code, gate->end), UINT64_MAX));
    } else if (inst->op == OP_GATE_AWAIT) {
        await_if_within(l, gate, begin, end);
    } else if (inst->op == OP_GATE_ENTER) {
        wait_for_phase(l, gate->opened, variable_from(l->code, gate->parity));
    } else {
        pass(l, gate, gate->closed);
    }
}
