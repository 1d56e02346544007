/* The tile scheduler of a persistent kernel: which program a CTA runs after its first.
 *
 * On a card of its own, CTA b of B runs programs b, b + B, b + 2B and so on, which keeps neighbours in step and lets
 * them share reads of L2. If another kernel holds some SMs, the last CTAs start only when others end,
 * and then all take programs from a counter instead. So they do anyway if programs differ in their work.
 *
 * One word settles which, and is the counter. The last CTA marks it as it starts, unless some CTA has already
 * asked for its second program. Whoever makes the last request of the launch clears it. One thread of the producer
 * asks, and tells the others through shared memory. */
#include "gpu/lower/sync.h"
#include "recipe/counters.h"

#define ALL_RESIDENT 0x80000000U

enum { SETTLED = 2 }; /* a `phase` in which there is nothing more to ask */

struct Scheduler {
    Reg *word;
    Reg *full, *empty, *answer; /* in shared memory: two mbarriers, and what they guard */
    Reg *phase;                 /* a variable: their parity */
};

static Reg *read_special(Code *c, const char *text)
{
    return compute(c, B32, text, NULL, NULL, NULL);
}

static Reg *count_ctas(Code *c)
{
    return read_special(c, "mov.u32 $, %nctaid.x");
}

static Reg *count_programs(Code *c)
{
    Reg *count = constant(c, B32, 1);
    for (int axis = 0; axis < 3; axis++)
        count = int_mul(c, count, read_special(c, spell(c, "ld.param.u32 $, [__grid_%d]", axis)));
    return count;
}

void create_scheduler(Lowering *l)
{
    Code *c = l->code;
    text_printf(&c->declarations, ".global .align 4 .b8 __counters[%d];\n", NAIAD_COUNTERS * (int)sizeof(uint32_t));
    Reg *number = read_special(c, "ld.param.u32 $, [__counter]"), *has_counter = any_bit_of(c, number, UINT32_MAX);
    Region *region = shared_region(c, 3 * MBARRIER_BYTES, MBARRIER_BYTES);
    region->is_permanent = true;
    Scheduler *s = l->sync->scheduler = NEW(l->ctx, Scheduler);
    s->word = step_address(c, compute(c, B64, "mov.u64 $, __counters", NULL, NULL, NULL), number, sizeof(uint32_t));
    s->full = compute(c, B32, "add.s32", l->shared_base, region->offset, NULL);
    s->empty = add_constant(c, s->full, MBARRIER_BYTES);
    s->answer = add_constant(c, s->empty, MBARRIER_BYTES);
    Reg *unasked = constant(c, B32, 0);
    s->phase = variable_from(c, choose(c, has_counter, unasked, constant(c, B32, SETTLED)));

    /* A launch of one round needs none of this, and the first warp is busy setting up the pipes. */
    Reg *is_first = compare(c, "eq.b", l->thread, literal(c, B32, WARP_SIZE)),
        *sets_up = both(c, is_first, has_counter);
    open_scope(c, SCOPE_DIVERGENT | SCOPE_COLD);
    int threads = cta_threads(l->schedule) - l->schedule->partitions.has_issuer * (WARPGROUP_SIZE - WARP_SIZE);
    on_barrier(c, NULL, "mbarrier.init.shared::cta.b64 [$+$], 1", s->full);
    on_barrier(c, NULL, spell(c, "mbarrier.init.shared::cta.b64 [$+$], %d", threads), s->empty);
    Reg *following = add_constant(c, read_special(c, "mov.u32 $, %ctaid.x"), 1);
    Reg *is_last = compare(c, "eq.b", following, count_ctas(c));
    Reg *old = variable(c, B32);
    if (l->schedule->programs == PROGRAMS_DEALT) {
        if (l->sync->must_wait) /* an earlier launch may have had the same word */
            add_step(c, STEP_EFFECT, is_last, "griddepcontrol.wait", 0, 0, NULL);
        add_step(c, STEP_EFFECT, is_last, "atom.relaxed.gpu.global.cas.b32 $, [$], 0, $", 1, 3,
                 (Reg *[]){old, s->word, literal(c, B32, ALL_RESIDENT)});
    }
    add_if(c, sets_up, close_scope(c), NULL);
    end_access(c, (Access){.region = region, .kind = ACCESS_WRITE});
}

/* Each CTA asks once if all are resident. Otherwise there is a request after every program. */
static void ask(Lowering *l, Reg *parity)
{
    Code *c = l->code;
    const Scheduler *s = l->sync->scheduler;
    Reg *asks = no_bit_of(c, l->thread, UINT32_MAX);
    open_scope(c, SCOPE_DIVERGENT);
    Reg *before = variable(c, B32), *ctas = count_ctas(c), *programs = count_programs(c);
    add_step(c, STEP_EFFECT, NULL, "atom.relaxed.gpu.global.add.u32 $, [$], 1", 1, 2, (Reg *[]){before, s->word});
    Reg *all_resident = any_bit_of(c, before, ALL_RESIDENT);
    Reg *requests = choose(c, all_resident, add_constant(c, ctas, ALL_RESIDENT), programs);
    Reg *is_last = compare(c, "eq.b", add_constant(c, before, 1), requests);
    add_step(c, STEP_EFFECT, is_last, "st.relaxed.gpu.global.b32 [$], 0", 0, 1, &s->word);
    Reg *next = int_add(c, ctas, before), *answer = choose(c, all_resident, constant(c, B32, 0), next);
    wait_for_phase(l, s->empty, xor_constant(c, parity, 1));
    add_step(c, STEP_EFFECT, NULL, "st.shared.b32 [$], $", 0, 2, (Reg *[]){s->answer, answer});
    on_barrier(c, NULL, "mbarrier.arrive.shared::cta.b64 _, [$+$]", s->full);
    add_if(c, asks, close_scope(c), NULL);
    add_effect(c, "bar.warp.sync -1");
}

void lower_next_program(Lowering *l, const Inst *inst)
{
    Code *c = l->code;
    const Scheduler *s = l->sync->scheduler;
    Reg *program = variable_from(c, constant(c, B32, 0)), *parity = variable_from(c, s->phase);
    Reg *is_open = compare(c, "ne.b", parity, literal(c, B32, SETTLED));
    open_scope(c, SCOPE_COLD);
    if (l->sync->in_producer)
        ask(l, parity);
    wait_for_phase(l, s->full, parity);
    Reg *answer = variable(c, B32);
    add_step(c, STEP_EFFECT, NULL, "ld.shared.b32 $, [$]", 1, 2, (Reg *[]){answer, s->answer});
    arrive(l, 1, s->empty);
    answer = shuffle(c, "idx", answer, constant(c, B32, 0)); /* so that ptxas knows it to be uniform */
    set_variable(c, program, answer);
    Reg *goes_on = any_bit_of(c, answer, UINT32_MAX), *flipped = xor_constant(c, parity, 1);
    set_variable(c, s->phase, choose(c, goes_on, flipped, constant(c, B32, SETTLED)));
    add_if(c, is_open, close_scope(c), NULL);
    define_scalar(l, inst->results[0], variable_from(c, program));
}
