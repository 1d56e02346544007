/* A loop that is not pipelined waits for memory on every trip. Many programs hide that from one another, but a small
 * grid cannot, nor can one whose threads load only a few bytes each. There each load also asks the cache for what a
 * later trip will want. A prefetch holds no register, cannot fault and orders nothing, so it may run ahead of stores
 * that the load itself could not pass. */
#include "gpu/lower/lower.h"

enum {
    MAX_SLICE = 256,
    MIN_TRIPS = 8,
    BYTES_AHEAD = 16384,
    MAX_TRIPS_AHEAD = 4,
    MAX_VECTORS = 4, /* of one load in one thread */
    /* A grid is small if it has at most a dozen warps for each multiprocessor of an H100, or if all its loads together
     * are fewer bytes than memory can deliver in its own latency. */
    MAX_WARPS = 1536,
    BYTES_IN_FLIGHT = 2 << 20,
    FEW_BYTES = 8, /* for each thread: too few even with every multiprocessor full */
};

/* Whether the value moves by the same amount on each trip, as far as can be seen within `*fuel` instructions. */
static bool moves_evenly(const Value *value, const Inst *loop, int *fuel)
{
    const Block *body = loop->blocks[0];
    if (value->block != body)
        return true;
    if (--*fuel < 0)
        return false;
    const Inst *inst = value->def;
    if (!inst) {
        const Inst *step = value->index ? loop_carried(loop).next[value->index - 1]->def : NULL;
        return !value->index || (step && (step->op == OP_ADD || step->op == OP_SUB || step->op == OP_ADDPTR) &&
                                 step->args[0] == value && step->args[1]->block != body);
    }
    switch (inst->op) {
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_SHL:
    case OP_MIN:
    case OP_ADDPTR:
    case OP_CAST:
    case OP_ALIGNED: break;
    default:
        if (!has_flag(inst, VIEW))
            return false;
    }
    for (int i = 0; i < inst->nargs; i++)
        if (!moves_evenly(inst->args[i], loop, fuel))
            return false;
    return true;
}

int bytes_per_trip(const Inst *loop)
{
    int bytes = 1;
    FOR_INSTS(inst, loop->blocks[0])
        if (inst->op == OP_LOAD && bytes < BYTES_IN_FLIGHT)
            bytes += type_elements(&inst->results[0]->type) * scalar_bytes(inst->results[0]->type.scalar);
    return bytes;
}

/* Each prefetch costs as much to issue as its load, and registers even in a grid that skips it. A loop that shifts
 * its vectors has neither to spare. */
static bool has_few_vectors(const Vectors *v)
{
    return v->alignment == v->bytes &&
           register_count(&v->address.layout) <= (v->bytes >= VECTOR_BYTES / 2 ? MAX_VECTORS : 1);
}

/* Whether the grid has too few bytes in flight to keep memory busy. */
static Reg *is_starved(Lowering *l, int bytes)
{
    Code *c = l->code;
    if (bytes >> l->plan->nthread_bits <= FEW_BYTES)
        return truth(c, true);
    Reg *programs = constant(c, B32, 1);
    for (int axis = 0; axis < 3; axis++)
        programs =
            int_mul(c, programs, compute(c, B32, spell(c, "mov.u32 $, %%nctaid.%c", "xyz"[axis]), NULL, NULL, NULL));
    return compare(c, "le.u", programs,
                   constant(c, B32, (uint64_t)max_int(MAX_WARPS / l->options->num_warps, BYTES_IN_FLIGHT / bytes)));
}

/* Whether there was a trip before this one, and is another `trips` after it. */
static Reg *is_midway(Lowering *l, const Inst *loop, int trips)
{
    Code *c = l->code;
    Scalar scalar = loop->args[FOR_START]->type.scalar;
    Reg *index = scalar_of(l, loop->blocks[0]->params[0]), *stop = scalar_of(l, loop->args[FOR_STOP]);
    Reg *ahead = int_add(c, index, mul_constant(c, scalar_of(l, loop->args[FOR_STEP]), trips));
    bool falls = l->plan->facts[loop->args[FOR_STEP]->id].range.high < 0;
    Reg *has_trip = lower_comparison(l, OP_LT, scalar, falls ? stop : ahead, falls ? ahead : stop);
    return both(c, has_trip, lower_comparison(l, OP_NE, scalar, index, scalar_of(l, loop->args[FOR_START])));
}

/* The stride is not worked out but observed: it is how far the address has moved since the last trip. */
void prefetch_next_trips(Lowering *l, const Vectors *v)
{
    Code *c = l->code;
    const Inst *loop = v->inst->parent->owner;
    const Value *pointer = v->inst->args[ARG_POINTER];
    int fuel = MAX_SLICE;
    if (!loop || loop->op != OP_FOR || v->inst->attr.is_volatile || pointer->block != v->inst->parent ||
        !has_few_vectors(v) || most_trips(loop) < MIN_TRIPS || !moves_evenly(pointer, loop, &fuel))
        return;
    int bytes = bytes_per_trip(loop), trips = max_int(1, min_int(MAX_TRIPS_AHEAD, BYTES_AHEAD / bytes));
    Scope *body = c->scope;
    c->scope = body->parent;
    Reg *last = variable_from(c, constant(c, B32, 0));
    c->scope = body;
    rescope(c, 1, &last);
    Reg *now = resize(c, v->address.regs[0], B32, false);
    Reg *distance = compute(c, B64, "mul.wide.s32", int_sub(c, now, last), literal(c, B32, (uint64_t)trips), NULL);
    settle(distance);
    set_variable(c, last, now);

    Reg *starved = is_starved(l, bytes), *guard = both(c, starved, is_midway(l, loop, trips));
    FOR_SUBSETS(first, v->address.layout.registers) {
        Reg *operands[2];
        split_address(c, int_add(c, *element(&v->address, first), distance), operands);
        add_step(c, STEP_EFFECT, both(c, guard, *element(&v->mask, first)), "prefetch.global.L2 [$+$]", 0, 2, operands);
    }
}
