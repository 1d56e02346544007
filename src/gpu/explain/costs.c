/* Each instruction is charged the cycles for which it keeps its quarter of an H100's SM busy. Nothing overlaps and
 * every loop makes the same number of trips, so this ranks the lines of one kernel and predicts no time. */
#include "gpu/explain/costs.h"

#include <stdlib.h>
#include <string.h>

#include "support/bits.h"

enum {
    TRIPS = 32,
    SECTOR_CYCLES = 4,  /* from L2 */
    LEAST_SECTORS = 4,  /* an instruction that moves fewer is no quicker */
    STALL_CYCLES = 100, /* of memory's latency, the part that other warps do not hide */
};

static const struct {
    const char *opcode;
    Work work;
    int cycles;
} prices[] = {
    {"ld.global", WORK_MEMORY, 0},
    {"ld.relaxed", WORK_MEMORY, 0},
    {"ld.volatile", WORK_MEMORY, 0},
    {"st.global", WORK_MEMORY, 0},
    {"cp.async.ca", WORK_MEMORY, 0},
    {"cp.async.cg", WORK_MEMORY, 0},
    {"atom.", WORK_MEMORY, 0},
    {"red.", WORK_MEMORY, 0},
    {"mma.", WORK_TENSOR_CORES, 6},
    {"wgmma.mma_async", WORK_TENSOR_CORES, 0},
    {"tcgen05.mma", WORK_TENSOR_CORES, 64},
    {"ld.shared", WORK_EXCHANGE, 8},
    {"st.shared", WORK_EXCHANGE, 8},
    {"ldmatrix", WORK_EXCHANGE, 16},
    {"stmatrix", WORK_EXCHANGE, 16},
    {"shfl.", WORK_EXCHANGE, 4},
    {"div.s64", WORK_DIVISION, 80},
    {"div.u64", WORK_DIVISION, 80},
    {"rem.s64", WORK_DIVISION, 80},
    {"rem.u64", WORK_DIVISION, 80},
    {"div.", WORK_DIVISION, 16},
    {"rem.", WORK_DIVISION, 16},
    {"rcp.", WORK_DIVISION, 8},
    {"ex2.", WORK_FUNCTIONS, 8},
    {"lg2.", WORK_FUNCTIONS, 8},
    {"sin.", WORK_FUNCTIONS, 8},
    {"cos.", WORK_FUNCTIONS, 8},
    {"tanh.", WORK_FUNCTIONS, 8},
    {"sqrt.", WORK_FUNCTIONS, 8},
    {"rsqrt.", WORK_FUNCTIONS, 8},
    {"cvt.", WORK_ARITHMETIC, 2},
};

typedef struct {
    Context *ctx;
    Map remarks; /* by place: that of the access with the most sectors, or of a loop that waits */
    Costs costs;
} Estimator;

static const Remark *remark_at(const Estimator *e, const Loc *at)
{
    return map_get(&e->remarks, (const void *)&at, sizeof at);
}

static void charge(Estimator *e, const Loc *at, Work work, double cycles)
{
    Cost *last = e->costs.count ? &e->costs.items[e->costs.count - 1] : NULL;
    if (last && last->at == at && last->work == work)
        last->cycles += cycles;
    else
        PUSH(e->ctx, e->costs, (Cost){at, work, cycles});
}

/* A product of 64 by N takes N / 2 cycles, whatever its type. */
static int cycles_of_wgmma(const char *text)
{
    const char *shape = strstr(text, ".m64n");
    return shape ? (int)strtol(shape + strlen(".m64n"), NULL, 10) / 2 : 1;
}

static void charge_instruction(Estimator *e, const Step *step, double times)
{
    int i = 0;
    while (i < COUNT_OF(prices) && strncmp(step->text, prices[i].opcode, strlen(prices[i].opcode)) != 0)
        i++;
    Work work = i < COUNT_OF(prices) ? prices[i].work : WORK_ARITHMETIC;
    int cycles = i < COUNT_OF(prices) ? prices[i].cycles : 1;
    if (work == WORK_MEMORY) {
        const Remark *access = remark_at(e, step->loc);
        cycles = SECTOR_CYCLES * max_int(access ? access->sectors : 0, LEAST_SECTORS);
    }
    charge(e, step->loc, work, times * (cycles ? cycles : cycles_of_wgmma(step->text)));
}

static bool is_taken(const Scope *scope)
{
    return scope && !(scope->flags & SCOPE_COLD);
}

static void charge_scope(Estimator *e, const Scope *scope, double times)
{
    FOR_STEPS(step, scope) {
        /* Partitions both run. Of other branches, each is taken half the time. */
        bool is_choice =
            step->kind == STEP_IF && is_taken(step->inner[0]) && is_taken(step->inner[1]) && !step->inner[1]->barrier;
        double inner = step->kind == STEP_LOOP ? times * TRIPS : is_choice ? times / 2 : times;
        for (int i = 0; i < 2; i++)
            if (is_taken(step->inner[i]))
                charge_scope(e, step->inner[i], inner);
        const Remark *loop = step->kind == STEP_LOOP ? remark_at(e, step->loc) : NULL;
        if (loop && !loop->sectors)
            charge(e, step->loc, WORK_WAITING, inner * STALL_CYCLES);
        else if (step->text && step->kind != STEP_MOVE)
            charge_instruction(e, step, times);
    }
}

Costs estimate_costs(const Code *code, const Remarks *remarks)
{
    Estimator e = {.ctx = code->ctx};
    for (int i = 0; i < remarks->count; i++) {
        Remark *remark = &remarks->items[i];
        const Remark *known = remark_at(&e, remark->at);
        bool waits = remark->cause && !strcmp(remark->subject, "loop");
        if (waits || remark->sectors > (known ? known->sectors : 0))
            *map_slot(e.ctx, &e.remarks, (const void *)&remark->at, sizeof remark->at) = remark;
    }
    charge_scope(&e, code->root, 1);
    return e.costs;
}
