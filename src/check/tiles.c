/* Ops that move or combine the elements of a tile. */
#include <string.h>

#include "check/machine.h"
#include "ir/eval.h"

/* Fill `out`, in row-major order, from elements that lie `strides` apart. Returns the end of what it wrote. */
static uint64_t *copy_strided(uint64_t *out, const uint64_t *in, int rank, const int *shape, const int *strides)
{
    if (rank <= 1) {
        ptrdiff_t count = rank ? shape[0] : 1, stride = strides[0];
        for (ptrdiff_t i = 0; i < count; i++)
            out[i] = in[i * stride];
        return out + count;
    }
    for (ptrdiff_t i = 0; i < shape[0]; i++)
        out = copy_strided(out, in + i * strides[0], rank - 1, shape + 1, strides + 1);
    return out;
}

void run_view(Machine *m, const Inst *inst)
{
    const Type *from = &inst->args[0]->type, *to = &inst->results[0]->type;
    const uint64_t *in = operand(m, inst, 0);
    if (inst->op == OP_RESHAPE) {
        memcpy(result(m, inst, 0), in, (size_t)type_elements(to) * sizeof *in);
        return;
    }
    int strides[MAX_RANK] = {0};
    for (int axis = 0; axis < from->rank; axis++) {
        int source = inst->op == OP_PERMUTE ? inst->attr.list[axis] : axis;
        strides[axis] = from->shape[source] > 1 ? elements_after(from, source) : 0;
    }
    if (inst->op == OP_SLICE)
        in += (ptrdiff_t)inst->attr.start * strides[inst->attr.axis];
    copy_strided(result(m, inst, 0), in, to->rank, to->shape, strides);
}

void run_concat(Machine *m, const Inst *inst)
{
    const Type *half = &inst->args[0]->type;
    size_t run = (size_t)elements_after(half, inst->attr.axis - 1), count = (size_t)type_elements(half);
    for (size_t at = 0; at < count; at += run)
        for (int side = 0; side < 2; side++)
            memcpy(result(m, inst, 0) + 2 * at + (size_t)side * run, operand(m, inst, side) + at,
                   run * sizeof(uint64_t));
}

void run_gather(Machine *m, const Inst *inst)
{
    const Type *from = &inst->args[0]->type, *to = &inst->results[0]->type;
    const uint64_t *source = operand(m, inst, 0), *indices = operand(m, inst, 1);
    uint64_t *out = result(m, inst, 0);
    int axis = inst->attr.axis, extent = from->shape[axis], inner = elements_after(to, axis);
    for (int i = 0, count = type_elements(to); i < count; i++) {
        int outer = i / (inner * to->shape[axis]), index = (int)(indices[i] % (uint64_t)extent);
        out[i] = source[(outer * extent + index) * inner + i % inner];
    }
}

void run_histogram(Machine *m, const Inst *inst)
{
    const uint64_t *values = operand(m, inst, 0), *mask = operand(m, inst, 1);
    uint64_t *counts = result(m, inst, 0), bins = (uint64_t)inst->results[0]->type.shape[0];
    memset(counts, 0, bins * sizeof *counts);
    for (int i = 0; i < inst->args[0]->type.shape[0]; i++)
        if (mask[i] && values[i] < bins)
            counts[values[i]]++;
}

/* ---- DOT: summed in doubles, which hold every integer result exactly, and rounded once ---- */

static double *decode_operand(const Machine *m, const Inst *inst, int index, double *out)
{
    const Cell *cell = cell_of(m, inst->args[index]);
    for (int i = 0; i < cell->count; i++)
        *out++ = element_as_double(inst->args[index]->type.scalar, cell->elements[i]);
    return out;
}

static void add_scaled(double *restrict sums, double factor, const double *restrict row, ptrdiff_t count)
{
    for (ptrdiff_t i = 0; i < count; i++)
        sums[i] += factor * row[i];
}

void run_dot(Machine *m, const Inst *inst)
{
    const Type *left = &inst->args[0]->type, *type = &inst->results[0]->type;
    ptrdiff_t height = type->shape[type->rank - 2], width = type->shape[type->rank - 1];
    ptrdiff_t depth = left->shape[left->rank - 1], count = type_elements(type);
    double *a = scratch(m, (size_t)(type_elements(left) + type_elements(&inst->args[1]->type) + count) * sizeof *a);
    double *b = decode_operand(m, inst, 0, a), *c = decode_operand(m, inst, 1, b);
    decode_operand(m, inst, 2, c);
    for (ptrdiff_t row = 0; row < count / width; row++)
        for (ptrdiff_t k = 0; k < depth; k++)
            add_scaled(c + row * width, a[row * depth + k], b + (row / height * depth + k) * width, width);
    uint64_t *out = result(m, inst, 0);
    for (ptrdiff_t i = 0; i < count; i++)
        out[i] = type->scalar == TY_I32 ? (uint32_t)(int64_t)c[i]
                                        : float_encode(float_format(type->scalar), c[i], TOWARD_NEAREST, false);
}

/* ---- REDUCE and SCAN. An operand is laid out as one row for each position along the axis. ---- */

typedef struct {
    const Inst *inst;
    const Inst *shortcut; /* the one op of the block, to be applied to whole rows; or NULL */
    uint64_t *rows;       /* of one operand after another */
    ptrdiff_t extent, width;
} Combination;

static uint64_t *row_of(const Combination *c, int operand_index, ptrdiff_t position)
{
    return c->rows + (operand_index * c->extent + position) * c->width;
}

static void combine_rows(Machine *m, const Combination *c, ptrdiff_t earlier, ptrdiff_t later, ptrdiff_t target)
{
    if (c->shortcut) {
        Lanewise lanewise = lanewise_of(c->shortcut);
        const uint64_t *operands[] = {row_of(c, 0, earlier), row_of(c, 0, later), NULL};
        evaluate_lanes(&lanewise, (int)c->width, operands, row_of(c, 0, target));
        return;
    }
    const Block *block = c->inst->blocks[0];
    int count = c->inst->nargs;
    for (ptrdiff_t lane = 0; lane < c->width; lane++) {
        for (int i = 0; i < 2 * count; i++) {
            *cell_of(m, block->params[i])->elements =
                i < count ? row_of(c, i, earlier)[lane] : row_of(c, i - count, later)[lane];
            announce(m, block->params[i]);
        }
        run_block(m, block);
        for (int i = 0; i < count; i++)
            row_of(c, i, target)[lane] = *operand(m, block->last, i);
    }
}

/* Pairs of neighbours first, which rounds about as little as a GPU's tree does. */
static void reduce_rows(Machine *m, const Combination *c)
{
    for (ptrdiff_t gap = 1; gap < c->extent; gap *= 2)
        for (ptrdiff_t at = 0; at + gap < c->extent; at += 2 * gap)
            combine_rows(m, c, at, at + gap, at);
}

static void scan_rows(Machine *m, const Combination *c)
{
    ptrdiff_t step = c->inst->attr.reverse ? -1 : 1, at = c->inst->attr.reverse ? c->extent - 1 : 0;
    for (ptrdiff_t done = 1; done < c->extent; done++, at += step)
        combine_rows(m, c, at, at + step, at + step);
}

/* Hillis and Steele's scan. Going against its direction, each round reads only what the one before left. */
static void scan_rows_by_doubling(Machine *m, const Combination *c)
{
    ptrdiff_t step = c->inst->attr.reverse ? -1 : 1, last = c->inst->attr.reverse ? 0 : c->extent - 1;
    for (ptrdiff_t gap = 1; gap < c->extent; gap *= 2)
        for (ptrdiff_t done = 0, at = last; done < c->extent - gap; done++, at -= step)
            combine_rows(m, c, at - gap * step, at, at);
}

void run_combination(Machine *m, const Inst *inst)
{
    const Type *type = &inst->args[0]->type;
    int extent = type->shape[inst->attr.axis], inner = elements_after(type, inst->attr.axis);
    int count = type_elements(type), outer = count / (extent * inner);
    Combination c = {inst, m->launch->observe ? NULL : simple_combiner(inst), NULL, extent, count / extent};
    /* The block may need scratch memory of its own. */
    Cell *home = cell_of(m, inst->results[0]);
    if (!home->work)
        home->work = NEW_ARRAY(m->ctx, uint64_t, (size_t)count * (size_t)inst->nargs);
    c.rows = home->work;
    for (int i = 0; i < inst->nargs; i++)
        copy_strided(row_of(&c, i, 0), operand(m, inst, i), 3, (int[]){extent, outer, inner},
                     (int[]){inner, extent * inner, 1});
    if (inst->op == OP_REDUCE)
        reduce_rows(m, &c);
    else
        (needs_tree_order(inst) ? scan_rows_by_doubling : scan_rows)(m, &c);
    for (int i = 0; i < inst->nargs; i++)
        copy_strided(result(m, inst, i), row_of(&c, i, 0), 3, (int[]){outer, inst->op == OP_SCAN ? extent : 1, inner},
                     (int[]){inner, outer * inner, 1});
}
