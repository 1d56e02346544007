/* The IR of gates (schedule/gates.h). */
#include "gpu/schedule/gates.h"

#include "gpu/transform/rings.h"

typedef struct {
    Value *begin, *end; /* u64 addresses */
} Reach;

static Reach everywhere(Builder *b)
{
    Value *begin = build_bits(b, scalar_type(TY_U64), 0);
    return (Reach){begin, build_bits(b, begin->type, UINT64_MAX)};
}

/* From the element `low` past the base to that `high` past it. */
static Reach reach_between(Builder *b, Value *base, Value *low, Value *high)
{
    Value *begin = build_bitcast(b, build_binary(b, OP_ADDPTR, base, low), scalar_type(TY_U64));
    return (Reach){begin,
                   build_bitcast(b, build_binary(b, OP_ADDPTR, base, build_with_int(b, OP_ADD, high, 1)), begin->type)};
}

/* Masked elements count too, so the addresses may be wild. `access` may be NULL. */
static Reach reach_of(Rewriter *r, const Access *access)
{
    Builder *b = &r->b;
    Reach all = everywhere(b);
    if (!access)
        return all;
    Value *zero = build_int(b, scalar_type(TY_I64), 0), *low = zero, *high = zero;
    for (int i = 0; i < access->type.rank; i++) {
        const AccessAxis *axis = &access->axes[i];
        Value *stride = rewritten(r, axis->stride);
        Value *first = build_binary(b, OP_MUL, axis->modulus ? zero : rewritten(r, axis->offset), stride);
        Value *count = axis->modulus ? rewritten(r, axis->modulus) : build_int(b, zero->type, access->type.shape[i]);
        Value *span = build_binary(b, OP_MUL, build_with_int(b, OP_SUB, count, 1), stride);
        low = build_binary(b, OP_ADD, low, build_binary(b, OP_ADD, first, build_binary(b, OP_MIN, span, zero)));
        high = build_binary(b, OP_ADD, high, build_binary(b, OP_ADD, first, build_binary(b, OP_MAX, span, zero)));
    }
    Reach reach = reach_between(b, rewritten(r, access->base), low, high);
    Value *holds = build_binary(b, OP_AND, rewritten(r, access->exact), build_binary(b, OP_LT, reach.begin, reach.end));
    reach.begin = build_select(b, holds, reach.begin, all.begin);
    reach.end = build_select(b, holds, reach.end, all.end);
    return reach;
}

static void build_gate_op(Builder *b, Op op, const GatePlan *plan, Reach reach)
{
    build_inst(b, op, op_info[op].nargs, (Value *[]){plan->gate, reach.begin, reach.end}, 0, NULL, NULL);
}

void build_gates(Builder *b, Gates *gates)
{
    Type handle = scalar_type(TY_I32);
    for (int i = 0; i < gates->stores.count; i++)
        gates->stores.items[i].gate = build_inst(b, OP_GATE, 0, NULL, 1, &handle, NULL)->results[0];
}

static void await_stores(Builder *b, const Gates *gates, const Inst *load, Reach reach)
{
    for (int i = 0; i < gates->stores.count; i++)
        if (gates->stores.items[i].writes & alias_set(b->kernel, load->args[ARG_POINTER]))
            build_gate_op(b, OP_GATE_AWAIT, &gates->stores.items[i], reach);
}

void await_before_fills(Rewriter *r, const Gates *gates, const LoopPlan *plan)
{
    FOR_INSTS(inst, plan->body)
        if (inst->nresults && plan->in_slice[inst->results[0]->id] && !is_pure(inst))
            for (int i = 0; i < gates->stores.count; i++)
                build_gate_op(&r->b, OP_GATE_AWAIT, &gates->stores.items[i], everywhere(&r->b));
    copy_slice(r, plan);
    Builder *b = &r->b;
    Type truth = scalar_type(TY_I1);
    Value *all_closed = build_int(b, truth, 1);
    for (int i = 0; i < gates->stores.count; i++) {
        Value *is_pending = build(b, OP_GATE_PENDING, truth, 1, &gates->stores.items[i].gate, NULL);
        all_closed = build_binary(b, OP_AND, all_closed, build_with_int(b, OP_XOR, is_pending, 1));
    }
    Block *outer = b->block, *branches[2];
    for (int i = 0; i < 2; i++) {
        b->block = branches[i] = new_block(b->kernel, outer, 0, NULL);
        for (int j = 0; i && j < plan->loads.count; j++)
            await_stores(b, gates, plan->loads.items[j].load, reach_of(r, plan->loads.items[j].tma));
        build_yield(b, 0, NULL);
    }
    b->block = outer;
    Inst *choice = build_inst(b, OP_IF, 1, &all_closed, 0, NULL, &(Attr){.likely = true});
    attach_block(choice, branches[0]);
    attach_block(choice, branches[1]);
}

bool copy_through_gate(Rewriter *r, const Gates *gates, Inst *inst, bool is_producer)
{
    Builder *b = &r->b;
    if (is_producer && inst->op == OP_LOAD && gates->needed.has[inst->results[0]->id]) {
        Value *pointer = rewritten(r, inst->args[ARG_POINTER]), *zero = build_int(b, scalar_type(TY_I64), 0);
        await_stores(b, gates, inst, pointer->type.rank ? everywhere(b) : reach_between(b, pointer, zero, zero));
    }
    const GatePlan *plan = gates->stores.items, *end = plan + gates->stores.count;
    while (plan < end && plan->store != inst)
        plan++;
    if (plan < end && is_producer) {
        build_gate_op(b, OP_GATE_OPEN, plan, reach_of(r, plan->access));
    } else if (plan < end) {
        build_gate_op(b, OP_GATE_ENTER, plan, (Reach){0});
        copy_inst(r, inst);
        build_gate_op(b, OP_GATE_CLOSE, plan, (Reach){0});
    }
    return plan < end;
}
