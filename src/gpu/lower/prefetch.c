/* Prefetches: into L2 for later trips (schedule/prefetches.c), and into L1 for irregular vectors. */
#include "gpu/lower/arithmetic.h"
#include "gpu/lower/global.h"

static void prefetch(Code *c, const char *level, Reg *guard, Reg *address)
{
    Reg *operands[2];
    split_address(c, address, operands);
    add_step(c, STEP_EFFECT, guard, spell(c, "prefetch.global.%s [$+$]", level), 0, 2, operands);
}

/* The edge of a mask cuts all of one thread's vectors, and the loop over those would wait for memory on each trip. That
 * shows only in a program that has little else to do. */
void prefetch_irregular(Lowering *l, const Vectors *v)
{
    if (!v->has_edges || is_in_loop(v->inst) || any_inst(l->kernel->body, is_dot))
        return;
    for (int i = 0; i < register_count(&v->address.layout); i++)
        prefetch(l->code, "L1", negation(l->code, v->regular.regs[i]), v->address.regs[i]);
}

static Reg *has_at_most(Lowering *l, int most_programs)
{
    Code *c = l->code;
    Reg *programs = constant(c, B32, 1);
    for (int axis = 0; axis < 3; axis++)
        programs =
            int_mul(c, programs, compute(c, B32, spell(c, "mov.u32 $, %%nctaid.%c", "xyz"[axis]), NULL, NULL, NULL));
    return compare(c, "le.u", programs, constant(c, B32, (uint64_t)most_programs));
}

/* Whether there was a trip before this one, and is another `trips` after it. */
static Reg *is_midway(Lowering *l, const Inst *loop, Reg *trips)
{
    Code *c = l->code;
    Scalar scalar = loop->args[FOR_START]->type.scalar;
    Reg *index = scalar_of(l, loop->blocks[0]->params[0]), *stop = scalar_of(l, loop->args[FOR_STOP]);
    Reg *step = scalar_of(l, loop->args[FOR_STEP]);
    Reg *ahead = int_add(c, index, int_mul(c, step, resize(c, trips, step->width, false)));
    bool falls = l->plan->facts[loop->args[FOR_STEP]->id].range.high < 0;
    Reg *has_trip = lower_comparison(l, OP_LT, scalar, falls ? stop : ahead, falls ? ahead : stop);
    return both(c, has_trip, lower_comparison(l, OP_NE, scalar, index, scalar_of(l, loop->args[FOR_START])));
}

/* On the second trip, lanes that share a sector each ask for another of the trips in between, which would else all
 * wait for memory. */
static Reg *trips_ahead(Lowering *l, const Inst *loop, int most)
{
    Code *c = l->code;
    Reg *second = int_add(c, scalar_of(l, loop->args[FOR_START]), scalar_of(l, loop->args[FOR_STEP]));
    Reg *is_second = lower_comparison(l, OP_EQ, loop->args[FOR_START]->type.scalar,
                                      scalar_of(l, loop->blocks[0]->params[0]), second);
    Reg *own = add_constant(c, and_constant(c, l->thread, highest_bit((uint32_t)most) - 1), 1);
    return most == 1 ? own : choose(c, is_second, own, constant(c, B32, (uint64_t)most));
}

/* The stride is not worked out but observed: it is how far the address has moved since the last trip. A branch round
 * this would spare a large grid the arithmetic, but ptxas would wait for the loads in front of it. */
void prefetch_next_trips(Lowering *l, const Vectors *v)
{
    Code *c = l->code;
    const Inst *loop = v->inst->parent->owner;
    int trips = v->inst->attr.prefetch_trips, programs = v->inst->attr.prefetch_programs;
    if (!trips)
        return;
    Scope *body = c->scope;
    c->scope = body->parent;
    Reg *last = variable_from(c, constant(c, B32, 0));
    c->scope = body;
    rescope(c, 1, &last);
    Reg *now = resize(c, v->address.regs[0], B32, false), *ahead = trips_ahead(l, loop, trips);
    Reg *distance = compute(c, B64, "mul.wide.s32", int_sub(c, now, last), ahead, NULL);
    settle(distance);
    set_variable(c, last, now);

    Reg *starved = programs ? has_at_most(l, programs) : truth(c, true),
        *guard = both(c, starved, is_midway(l, loop, ahead));
    FOR_SUBSETS(first, v->address.layout.registers) {
        Reg *address = int_add(c, *element(&v->address, first), distance);
        prefetch(c, "L2", both(c, guard, *element(&v->mask, first)), address);
    }
}
