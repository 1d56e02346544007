#include "gpu/schedule/gates.h"

#include "gpu/schedule/tma.h"

enum { MAX_GATES = 4 }; /* each takes five of a producer's registers */

static AliasSet read_ahead(const Planner *p, const Slice *slice)
{
    AliasSet reads = 0;
    for (int i = 0; i < p->s->loops.count; i++)
        FOR_LOADS(load, p->s->loops.items[i])
    reads |= inst_effects(p->effects, load->load).reads;
    for (int i = 0; i < slice->values.count; i++)
        if (defined_by(slice->values.items[i], OP_LOAD))
            reads |= inst_effects(p->effects, slice->values.items[i]->def).reads;
    return reads;
}

static bool has_gate(const Gates *gates, const Inst *store)
{
    for (int i = 0; i < gates->stores.count; i++)
        if (gates->stores.items[i].store == store)
            return true;
    return false;
}

static bool add_gate(const Planner *p, Gates *gates, Slice *slice, const Inst *store)
{
    if (store->op != OP_STORE || gates->stores.count == MAX_GATES)
        return false;
    for (const Inst *around = store->parent->owner; around; around = around->parent->owner) {
        if (plan_of_loop(p->s, around))
            return false;
        add_conditions(slice, around);
    }
    const Access *access = access_of(&p->known.accesses, store);
    access = access->base && !access->gather ? access : NULL;
    for (int i = 0; access && i < access->type.rank; i++) {
        add_to_slice(slice, access->axes[i].offset);
        add_to_slice(slice, access->axes[i].stride);
        add_to_slice(slice, access->axes[i].modulus);
    }
    add_to_slice(slice, access ? access->base : NULL);
    add_to_slice(slice, access ? access->exact : NULL);
    close_slice(slice);
    PUSH(p->s->ctx, gates->stores, (GatePlan){store, access, inst_effects(p->effects, store).writes, NULL});
    return true;
}

/* Each gate may have the producer read more, which other stores may reach. */
Gates *plan_gates(const Planner *p, Slice *slice)
{
    Gates *gates = NEW(p->s->ctx, Gates);
    Insts accesses = list_accesses(p->effects);
    for (int before = -1; before < gates->stores.count;) {
        before = gates->stores.count;
        AliasSet reads = read_ahead(p, slice);
        for (int i = 0; i < accesses.count; i++)
            if (inst_effects(p->effects, accesses.items[i]).writes & reads && !has_gate(gates, accesses.items[i]) &&
                !add_gate(p, gates, slice, accesses.items[i]))
                return NULL;
    }
    gates->needed = *slice;
    return gates;
}
