/* Atomics, and the other accesses that go element by element. */
#include <limits.h>

#include "analysis/roots.h"
#include "cpu/nest.h"

static const char *memory_order(const Inst *atomic)
{
    static const char *const orders[] = {[ORDER_ACQ_REL] = "__ATOMIC_ACQ_REL",
                                         [ORDER_ACQUIRE] = "__ATOMIC_ACQUIRE",
                                         [ORDER_RELEASE] = "__ATOMIC_RELEASE",
                                         [ORDER_RELAXED] = "__ATOMIC_RELAXED"};
    return orders[atomic->attr.order];
}

/* Returns the old value. The processor's atomics work on integers, so floats pass as their bits. */
static const char *update_atomically(Emitter *e, const Inst *inst, const char *const *operands)
{
    static const char *const functions[] = {[ATOMIC_ADD] = "fetch_add",
                                            [ATOMIC_AND] = "fetch_and",
                                            [ATOMIC_OR] = "fetch_or",
                                            [ATOMIC_XOR] = "fetch_xor",
                                            [ATOMIC_XCHG] = "exchange_n"};
    Scalar scalar = inst->results[0]->type.scalar;
    AtomicKind kind = inst->attr.atomic;
    const char *word = TEXT(e, "u%d", 8 * scalar_bytes(scalar)), *value = operands[ARG_VALUE];
    const char *place = TEXT(e, "(%s *)%s", word, operands[ARG_POINTER]), *order = memory_order(inst);
    if (inst->op == OP_ATOMIC_CAS) {
        const char *seen =
            new_variable(e, word, bits_text(e, inst->args[ARG_VALUE + 1]->type.scalar, operands[ARG_VALUE + 1]));
        c_line(e, "__atomic_compare_exchange_n(%s, &%s, %s, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);", place, seen,
               bits_text(e, scalar, value));
        return from_bits_text(e, scalar, seen);
    }
    if (kind == ATOMIC_LOAD)
        return from_bits_text(e, scalar, TEXT(e, "__atomic_load_n(%s, %s)", place, order));
    if (kind == ATOMIC_STORE) {
        c_line(e, "__atomic_store_n(%s, %s, %s);", place, bits_text(e, scalar, value), order);
        return "0";
    }
    if (functions[kind] && !(kind == ATOMIC_ADD && scalar_is_float(scalar)))
        return from_bits_text(
            e, scalar, TEXT(e, "__atomic_%s(%s, %s, %s)", functions[kind], place, bits_text(e, scalar, value), order));

    const char *seen = new_variable(e, word, TEXT(e, "__atomic_load_n(%s, __ATOMIC_RELAXED)", place));
    const char *old = from_bits_text(e, scalar, seen);
    const char *next = kind == ATOMIC_ADD
                           ? arithmetic_text(e, OP_ADD, scalar, (const char *[]){old, value})
                           : TEXT(e, "%s %c %s ? %s : %s", old, "><"[kind == ATOMIC_MIN], value, old, value);
    c_line(e, "while (!__atomic_compare_exchange_n(%s, &%s, %s, 1, %s, __ATOMIC_RELAXED)) continue;", place, seen,
           bits_text(e, scalar, next), order);
    return old;
}

static const char *access_element(Emitter *e, const Inst *inst, const char *const *operands)
{
    Scalar scalar = inst->results[0]->type.scalar;
    const char *result = new_variable(e, c_type(scalar), inst->op == OP_LOAD ? operands[ARG_VALUE] : "0");
    c_line(e, "if (%s) {", operands[ARG_MASK]);
    const char *found = inst->op != OP_LOAD ? update_atomically(e, inst, operands)
                                            : TEXT(e, "*(const %s%s *)%s", inst->attr.is_volatile ? "volatile " : "",
                                                   c_memory_type(scalar), operands[ARG_POINTER]);
    c_line(e, "%s = %s;", result, found);
    c_line(e, "}");
    return result;
}

/* ---- Sums of fp32 whose old values nobody asks for ---- */

static bool is_blind_sum(const Emitter *e, const Inst *inst)
{
    return inst->op == OP_ATOMIC && inst->attr.atomic == ATOMIC_ADD && inst->results[0]->type.scalar == TY_F32 &&
           !e->uses[inst->results[0]->id];
}

/* Adds the roots of blind sums to `*summed`. Gives those at which it could show when a sum arrives. */
static uint64_t watched_roots(const Emitter *e, const Block *block, uint64_t *summed)
{
    uint64_t watched = LATER_ROOTS;
    FOR_INSTS(inst, block) {
        if (is_blind_sum(e, inst))
            *summed |= root_bit(pointer_root(inst->args[ARG_POINTER]));
        else if (inst->op == OP_ATOMIC || inst->op == OP_ATOMIC_CAS || inst->op == OP_WHILE ||
                 (inst->op == OP_LOAD && inst->attr.is_volatile))
            watched = UINT64_MAX;
        else if (inst->op == OP_LOAD || inst->op == OP_BOX_LOAD || inst->op == OP_STORE)
            watched |= root_bit(pointer_root(inst->args[ARG_POINTER]));
        for (int i = 0; i < inst->nblocks; i++)
            watched |= watched_roots(e, inst->blocks[i], summed);
    }
    return watched;
}

/* Sums may wait until the end of the launch if the kernel does nothing else with their array, and signals to nobody. */
void plan_pending_sums(Emitter *e, const Kernel *kernel)
{
    uint64_t summed = 0, watched = watched_roots(e, kernel->body, &summed);
    e->summed_roots = summed & LATER_ROOTS ? 0 : summed & ~watched;
    if (!e->summed_roots)
        return;
    size_t begin = e->leases.count ? e->leases.items[e->leases.count - 1].end : 0;
    PUSH(e->ctx, e->leases, (Lease){begin, begin + CPU_SUMS_BYTES, INT_MAX});
    e->program.keeps_sums = true;
    e->program.sums_offset = begin;
    e->program.scratch_bytes = begin + CPU_SUMS_BYTES;
}

static const char *pending_sums(Emitter *e, const Inst *sum)
{
    uint64_t root = root_bit(pointer_root(sum->args[ARG_POINTER]));
    return root & e->summed_roots ? TEXT(e, "%s ? scratch + %zu : 0", is_apart_text(e, root), e->program.sums_offset)
                                  : "0";
}

static void add_tile(Emitter *e, const Inst *sum)
{
    Nest nest;
    open_nest(&nest, e, &sum->args[ARG_VALUE]->type);
    Term address = element_of(&nest, sum->args[ARG_POINTER]), mask = element_of(&nest, sum->args[ARG_MASK]);
    Term value = element_of(&nest, sum->args[ARG_VALUE]);
    write_in(&nest, &nest.setup);
    const char *addends = lease_scratch(e, TY_F32, nest.extent, e->position), *sums = pending_sums(e, sum);
    write_run(&nest, addends, value, TY_F32);
    if (address.kind == LINEAR && mask.kind == UNIFORM) {
        nest.guard = mask.text;
        write_in(&nest, &nest.after);
        c_line(e, "routines->add_run(%s, %s, %s, %s, n);", sums, address.text, address.step, addends);
    } else {
        const char *place = lane_text(&nest, address, TY_PTR), *is_live = lane_text(&nest, mask, TY_I1);
        nest.guard = mask.kind == UNIFORM ? mask.text : NULL;
        write_in(&nest, &nest.setup);
        const char *places = lease_scratch(e, TY_PTR, nest.extent, e->position);
        Term live = {.kind = VARYING, .text = nest.guard ? place : TEXT(e, "%s ? %s : 0", is_live, place)};
        write_run(&nest, places, live, TY_PTR);
        write_in(&nest, &nest.after);
        c_line(e, "routines->add_scattered(%s, %s, %s, n);", sums, places, addends);
    }
    close_nest(&nest);
}

static void emit_blind_sum(Emitter *e, const Inst *sum)
{
    if (sum->results[0]->type.rank)
        add_tile(e, sum);
    else
        c_line(e, "if (%s) routines->add_run(%s, %s, 0, &%s, 1);", e->homes[sum->args[ARG_MASK]->id],
               pending_sums(e, sum), e->homes[sum->args[ARG_POINTER]->id],
               new_variable(e, "fp32", e->homes[sum->args[ARG_VALUE]->id]));
}

void emit_single_accesses(Emitter *e, const Inst *inst)
{
    const Value *result = inst->results[0];
    const char *operands[4] = {0};
    if (is_blind_sum(e, inst)) {
        emit_blind_sum(e, inst);
        return;
    }
    if (!result->type.rank) {
        for (int i = 0; i < inst->nargs; i++)
            operands[i] = e->homes[inst->args[i]->id];
        e->homes[result->id] = access_element(e, inst, operands);
        return;
    }
    const char *out = home_of(e, result);
    Nest nest;
    open_nest(&nest, e, &result->type);
    nest.in_order = true;
    for (int i = 0; i < inst->nargs; i++)
        operands[i] = lane_of(&nest, inst->args[i]);
    write_in(&nest, &nest.lanes);
    write_elements(&nest, out, &result->type, (Term){.kind = VARYING, .text = access_element(e, inst, operands)});
}
