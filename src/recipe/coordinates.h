/* Which tiles a grid covers. A matmul turns its program's number into a row and a column of tiles, by any swizzle:
 *
 *     program   0 1 2 3 4 5
 *     row       0 1 0 1 0 1     a box of 2 by 3
 *     column    0 0 1 1 2 2
 *
 * Those are its coordinates. The launch works them out for every program. If they fill a box, each place once, the
 * swizzle no longer matters, and CTAs may divide that box among them in larger tiles (gpu/schedule/widening.c). */
#ifndef NAIAD_RECIPE_COORDINATES_H
#define NAIAD_RECIPE_COORDINATES_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { MAX_COORDINATES = 4, MAX_FORMULAS = 56, MAX_FORMULA_INPUTS = 8, MAX_BOX_PROGRAMS = 1 << 18, BOX_MEMOS = 32 };

typedef enum {
    FORMULA_CONSTANT,
    FORMULA_INPUT_32,
    FORMULA_INPUT_64,
    FORMULA_PROGRAMS,
    FORMULA_PROGRAM,
    FORMULA_ADD,
    FORMULA_SUB,
    FORMULA_MUL,
    FORMULA_DIV,
    FORMULA_REM,
    FORMULA_MIN,
    FORMULA_MAX,
    FORMULA_AND,
    FORMULA_OR,
    FORMULA_XOR,
    FORMULA_SHL,
    FORMULA_SHR,
    FORMULA_EQ,
    FORMULA_NE,
    FORMULA_LT,
    FORMULA_LE,
    FORMULA_SELECT
} FormulaOp;

/* One step of signed arithmetic. */
typedef struct {
    uint8_t op, x, y, z; /* the operands are earlier formulas */
    int32_t number;      /* a constant, a place among the inputs, or an axis */
} Formula;

typedef struct {
    int count;
    int axes;                       /* of the grid, a bit for each that they depend on */
    int merged[MAX_COORDINATES];    /* so many neighbours along each share a CTA */
    int results[MAX_COORDINATES];   /* the formula of each */
    int ninputs, nfixed, nformulas; /* the first `nfixed` are the same in all programs */
    int inputs[MAX_FORMULA_INPUTS]; /* integer arguments */
    Formula formulas[MAX_FORMULAS];
} Coordinates;

/* All zeros if the programs fill none. */
typedef struct {
    uint32_t extents[MAX_COORDINATES];
} ProgramBox;

/* All that a box depends on. */
typedef struct {
    uint64_t inputs[MAX_FORMULA_INPUTS];
    int64_t grid[3];
} BoxQuestion;

/* The box of a recent launch. */
typedef struct {
    bool in_use;
    BoxQuestion question;
    ProgramBox box;
} BoxMemo;

#define NO_RESULT INT64_MAX

static inline int64_t apply_formula(const Formula *f, const int32_t *values, const BoxQuestion *q,
                                    const int32_t *program)
{
    int64_t x = values[f->x], y = values[f->y];
    switch ((FormulaOp)f->op) {
    case FORMULA_CONSTANT: return f->number;
    case FORMULA_INPUT_32: return (int32_t)(uint32_t)q->inputs[f->number];
    case FORMULA_INPUT_64: return (int64_t)q->inputs[f->number];
    case FORMULA_PROGRAMS: return q->grid[f->number];
    case FORMULA_PROGRAM: return program[f->number];
    case FORMULA_ADD: return x + y;
    case FORMULA_SUB: return x - y;
    case FORMULA_MUL: return x * y;
    case FORMULA_DIV: return y > 0 ? (int32_t)x / (int32_t)y : NO_RESULT;
    case FORMULA_REM: return y > 0 ? (int32_t)x % (int32_t)y : NO_RESULT;
    case FORMULA_MIN: return x < y ? x : y;
    case FORMULA_MAX: return x < y ? y : x;
    case FORMULA_AND: return x & y;
    case FORMULA_OR: return x | y;
    case FORMULA_XOR: return x ^ y;
    case FORMULA_SHL: return y >= 0 && y < 32 ? x * (INT64_C(1) << y) : NO_RESULT;
    case FORMULA_SHR: return y >= 0 && y < 32 ? x >> y : NO_RESULT;
    case FORMULA_EQ: return x == y;
    case FORMULA_NE: return x != y;
    case FORMULA_LT: return x < y;
    case FORMULA_LE: return x <= y;
    case FORMULA_SELECT: return x ? y : values[f->z];
    }
    return NO_RESULT;
}

/* False if anything exceeds 32 bits, so the width that the kernel counts in makes no difference. */
static inline bool apply_formulas(const Coordinates *c, int first, const BoxQuestion *q, const int32_t *program,
                                  int32_t *values)
{
    for (int i = first; i < c->nformulas; i++) {
        int64_t value = apply_formula(&c->formulas[i], values, q, program);
        values[i] = (int32_t)value;
        if (values[i] != value)
            return false;
    }
    return true;
}

static inline int64_t programs_along(const Coordinates *c, const int64_t *grid, int axis)
{
    return c->axes >> axis & 1 ? grid[axis] : 1;
}

/* With no `seen`, makes the box hold every program. With it, marks their places, and fails if one is taken twice. */
static inline bool visit_programs(const Coordinates *c, const BoxQuestion *q, int64_t count, ProgramBox *box,
                                  uint8_t *seen)
{
    int32_t values[MAX_FORMULAS] = {0}, program[3] = {0, 0, 0};
    for (int64_t n = 0; n < count; n++) {
        if (!apply_formulas(c, n ? c->nfixed : 0, q, program, values))
            return false;
        uint32_t place = 0;
        for (int i = 0; i < c->count; i++) {
            uint32_t at = (uint32_t)values[c->results[i]];
            if (at >= count)
                return false;
            box->extents[i] = at < box->extents[i] ? box->extents[i] : at + 1;
            place = place * box->extents[i] + at;
        }
        if (seen && seen[place / 8] >> place % 8 & 1)
            return false;
        if (seen)
            seen[place / 8] |= (uint8_t)(1 << place % 8);
        for (int axis = 0; axis < 3 && ++program[axis] == programs_along(c, q->grid, axis); axis++)
            program[axis] = 0;
    }
    return true;
}

static inline ProgramBox survey_programs(const Coordinates *c, const BoxQuestion *q)
{
    ProgramBox box = {{0}}, none = {{0}};
    int64_t count = 1, places = 1;
    for (int axis = 0; axis < 3; axis++)
        count *= programs_along(c, q->grid, axis);
    /* The merged CTAs lie along the first of the axes, which may have a lower limit. */
    if (count > (c->axes & 1 ? (int)MAX_BOX_PROGRAMS : UINT16_MAX) || !visit_programs(c, q, count, &box, NULL))
        return none;
    for (int i = 0; i < c->count && places <= count; i++)
        places *= box.extents[i];
    uint8_t seen[MAX_BOX_PROGRAMS / 8 + 1];
    memset(seen, 0, (size_t)count / 8 + 1);
    return places == count && visit_programs(c, q, count, &box, seen) ? box : none;
}

/* `memos` are BOX_MEMOS, zeroed at first. No launch waits for another: a thread that finds one in use does without. */
static inline ProgramBox find_box(const Coordinates *c, BoxMemo *memos, const uint64_t *words, const int64_t *grid)
{
    BoxQuestion q = {{0}, {grid[0], grid[1], grid[2]}};
    uint64_t hash = 0;
    for (int i = 0; i < c->ninputs; i++)
        q.inputs[i] = words[c->inputs[i]];
    for (int i = 0; i < 3 + c->ninputs; i++)
        hash = (hash ^ hash >> 32 ^ (i < 3 ? (uint64_t)grid[i] : q.inputs[i - 3])) * UINT64_C(0x9e3779b97f4a7c15);
    /* Two questions that hash alike must not drive each other out, so each may have any of a few memos. */
    enum { WAYS = 4 };
    BoxMemo *set = &memos[(hash >> 56) % (BOX_MEMOS / WAYS) * WAYS];
    if (__atomic_test_and_set(&set->in_use, __ATOMIC_ACQUIRE))
        return survey_programs(c, &q);
    int way = 0;
    while (way < WAYS && memcmp(&set[way].question, &q, sizeof q) != 0)
        way++;
    if (way == WAYS) {
        for (way--; way; way--) {
            set[way].question = set[way - 1].question;
            set[way].box = set[way - 1].box;
        }
        set->question = q;
        set->box = survey_programs(c, &q);
    }
    ProgramBox box = set[way].box;
    __atomic_clear(&set->in_use, __ATOMIC_RELEASE);
    return box;
}

/* The grid of merged programs. Where there is no box, each has one member. */
static inline void merge_grid(const Coordinates *c, const ProgramBox *box, const int64_t *grid, int64_t *merged)
{
    int64_t count = 1;
    for (int i = 0; i < c->count; i++)
        count *= ((int64_t)box->extents[i] + c->merged[i] - 1) / c->merged[i];
    for (int axis = 0; axis < 3; axis++) {
        bool is_replaced = count && c->axes >> axis & 1;
        merged[axis] = is_replaced ? count : grid[axis];
        count = is_replaced ? 1 : count;
    }
}

#endif
