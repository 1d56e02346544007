/* Sorting what the back end reports by the lines of the user's source. */
#include "api/explanation.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *const basis_names[] = {
    [BASIS_PROVED] = "proved", [BASIS_GUARDED] = "guarded", [BASIS_PROMISED] = "promised"};

const char *const work_names[] = {
    [WORK_ARITHMETIC] = "arithmetic",
    [WORK_DIVISION] = "division",
    [WORK_FUNCTIONS] = "special functions",
    [WORK_TENSOR_CORES] = "tensor cores",
    [WORK_EXCHANGE] = "moving tiles between threads",
    [WORK_MEMORY] = "global memory",
    [WORK_WAITING] = "waiting for loads",
};

/* ---- Remarks in the order of the source ---- */

const Loc *users_position(const Loc *at)
{
    while (at && at->caller && !strncmp(at->source->path, "prelude/", strlen("prelude/")))
        at = at->caller;
    return at;
}

static int compare_texts(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "");
}

int compare_lines(const Loc *a, const Loc *b)
{
    int paths = compare_texts(a->source->path, b->source->path);
    return paths ? paths : a->line - b->line;
}

static int compare_remarks(const void *left, const void *right)
{
    const Remark *a = left, *b = right;
    const int differences[] = {
        compare_lines(a->at, b->at),
        a->at->column - b->at->column,
        compare_texts(a->subject, b->subject),
        b->bytes - a->bytes,
        b->buffers - a->buffers,
        compare_texts(a->instruction, b->instruction),
        (int)a->basis - (int)b->basis,
        compare_texts(a->detail, b->detail),
        compare_texts(a->cause, b->cause),
    };
    for (int i = 0; i < COUNT_OF(differences); i++)
        if (differences[i])
            return differences[i];
    return 0;
}

/* Unrolling and pipelining repeat an access, and with it its remark. */
Remarks distinct_remarks(Context *ctx, const Explanation *e)
{
    const Remarks *made = &e->compilation->program.remarks;
    Remarks placed = {0}, distinct = {0};
    for (int i = 0; i < made->count; i++) {
        Remark remark = made->items[i];
        remark.at = users_position(remark.at);
        if (remark.at)
            PUSH(ctx, placed, remark);
    }
    if (placed.count)
        qsort(placed.items, (size_t)placed.count, sizeof(Remark), compare_remarks);
    for (int i = 0; i < placed.count; i++)
        if (!i || compare_remarks(&placed.items[i - 1], &placed.items[i]))
            PUSH(ctx, distinct, placed.items[i]);
    return distinct;
}

static bool is_same_refusal(const Decision *a, const Decision *b)
{
    return a->what == b->what && a->at == b->at && !strcmp(a->cause, b->cause);
}

Decisions other_refusals(Context *ctx, const Schedule *s)
{
    Decisions refusals = {0};
    for (int i = 0; i < s->decisions.count; i++) {
        Decision decision = s->decisions.items[i];
        decision.at = users_position(decision.at);
        bool is_new = decision.cause && decision.what != USE_WGMMA && decision.what != USE_TCGEN05 &&
                      decision.what != USE_PIPELINING;
        for (int j = 0; is_new && j < refusals.count; j++)
            is_new = !is_same_refusal(&refusals.items[j], &decision);
        if (is_new)
            PUSH(ctx, refusals, decision);
    }
    return refusals;
}

/* ---- Lines in the order of their cost ---- */

static int compare_places(const void *left, const void *right)
{
    return compare_lines(((const Cost *)left)->at, ((const Cost *)right)->at);
}

static int compare_shares(const void *left, const void *right)
{
    const LineCost *a = left, *b = right;
    return a->percent != b->percent ? b->percent - a->percent : compare_lines(a->at, b->at);
}

LineCosts ranked_lines(Context *ctx, const Explanation *e)
{
    const GpuProgram *program = &e->compilation->program;
    Costs costs = {0};
    double total = 1;
    for (int i = 0; i < program->costs.count + program->remarks.count; i++) {
        int remark = i - program->costs.count; /* its line is listed even if it costs nothing */
        Cost cost = remark < 0 ? program->costs.items[i] : (Cost){.at = program->remarks.items[remark].at};
        cost.at = users_position(cost.at);
        total += cost.cycles;
        if (cost.at)
            PUSH(ctx, costs, cost);
    }
    if (costs.count)
        qsort(costs.items, (size_t)costs.count, sizeof(Cost), compare_places);
    LineCosts lines = {0};
    for (int i = 0; i < costs.count;) {
        LineCost line = {.at = costs.items[i].at};
        double cycles[WORK_COUNT] = {0}, sum = 0;
        for (; i < costs.count && !compare_lines(line.at, costs.items[i].at); i++)
            cycles[costs.items[i].work] += costs.items[i].cycles;
        for (Work work = 0; work < WORK_COUNT; work++) {
            sum += cycles[work];
            line.work = cycles[work] > cycles[line.work] ? work : line.work;
        }
        line.percent = (int)lround(100 * sum / total);
        PUSH(ctx, lines, line);
    }
    if (lines.count)
        qsort(lines.items, (size_t)lines.count, sizeof(LineCost), compare_shares);
    return lines;
}
