/* Making tiles, and rearranging their elements. */
#include "front/builtin.h"
#include "front/describe.h"
#include "front/operators.h"
#include "front/tile.h"
#include "support/bits.h"

static Object *grid_value(Call *call)
{
    Evaluator *ev = call->ev;
    Attr attr = {.axis = int_argument(call, 0)};
    if (attr.axis < 0 || attr.axis > 2)
        reject(ev, "%s axis must be 0, 1, or 2 but got %d", call->builtin->name, attr.axis);
    return new_tile(ev, build(&ev->b, (Op)call->builtin->variant, scalar_type(TY_I32), 0, NULL, &attr),
                    number_dtype(TY_I32));
}

static Object *arange(Call *call)
{
    Evaluator *ev = call->ev;
    int start = int_argument(call, 0), end = int_argument(call, 1);
    if (end <= start)
        reject_call(call, "the end, %d, must be greater than the start, %d", end, start);
    if ((int64_t)end - start > MAX_TILE_ELEMENTS)
        reject_call(call, "a tile cannot have more than %d elements", MAX_TILE_ELEMENTS);
    Object *iota = new_tile(ev, build_iota(&ev->b, end - start), number_dtype(TY_I32));
    return start ? tile_binary(ev, OPER_ADD, iota, new_int(ev, start)) : iota;
}

static Object *full(Call *call)
{
    Evaluator *ev = call->ev;
    Object *value = call->args[1];
    if (!is_number(value) && (!is_tile(value) || shape_elements(tile_shape(value)) != 1))
        reject_argument(call, 1, "a scalar");
    value = reshape_tile(ev, convert(ev, value, dtype_argument(call, 2)), (Shape){0});
    return broadcast_tile(ev, value, shape_argument(call, 0));
}

static Object *broadcast(Call *call)
{
    Evaluator *ev = call->ev;
    Shape shape = common_shape_of(ev, 2, call->args);
    Object *first = broadcast_tile(ev, tile_argument(call, 0), shape);
    return new_pair(ev, first, broadcast_tile(ev, tile_argument(call, 1), shape));
}

static Object *broadcast_to(Call *call)
{
    Object *tile = tile_argument(call, 0);
    return broadcast_tile(call->ev, tile, shape_argument(call, 1));
}

static Object *reshape(Call *call)
{
    Object *tile = tile_argument(call, 0);
    return reshape_tile(call->ev, tile, shape_argument(call, 1));
}

static Object *item(Call *call)
{
    Object *tile = tile_argument(call, 0);
    if (shape_elements(tile_shape(tile)) != 1)
        reject_argument(call, 0, "a tile of one element");
    return reshape_tile(call->ev, tile, (Shape){0});
}

/* The set of the axes, each of which is counted from the end if negative. */
static unsigned axis_set(const Call *call, Shape *axes, int rank)
{
    unsigned set = 0;
    for (int i = 0; i < axes->rank; i++) {
        int axis = axes->extents[i];
        if (axis < -rank || axis >= rank)
            reject_call(call, "invalid axis %d for a result of %d axes", axis, rank);
        axes->extents[i] = axis < 0 ? axis + rank : axis;
        set |= 1U << axes->extents[i];
    }
    if (count_ones(set) != axes->rank)
        reject_call(call, "duplicate axes, normalized axes = %s", shape_text(call->ev->ctx, *axes));
    return set;
}

static Object *expand_dims(Call *call)
{
    Object *tile = tile_argument(call, 0);
    Shape shape = tile_shape(tile), axes = integers_argument(call, 1);
    int rank = shape.rank + axes.rank;
    unsigned added = axis_set(call, &axes, rank);
    for (int axis = 0; axis < rank; axis++)
        if (added >> axis & 1)
            shape = insert_axis(call->ev, shape, axis);
    return reshape_tile(call->ev, tile, shape);
}

static Object *permute(Call *call)
{
    Object *tile = tile_argument(call, 0);
    Shape order = integers_argument(call, 1);
    if (order.rank != tile_rank(tile))
        reject_call(call, "%d axes are given for %s", order.rank, describe(call->ev, tile));
    axis_set(call, &order, order.rank);
    return permute_tile(call->ev, tile, order.extents);
}

static Object *trans(Call *call)
{
    if (tuple_argument(call, 1)->count)
        return permute(call);
    Object *tile = tile_argument(call, 0);
    int rank = tile_rank(tile), order[MAX_RANK];
    if (rank < 2)
        reject_argument(call, 0, "a tile of two or more axes");
    for (int i = 0; i < rank; i++)
        order[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    return permute_tile(call->ev, tile, order);
}

static Object *cat(Call *call)
{
    Object *first = tile_argument(call, 0), *second = tile_argument(call, 1);
    if (!tile_rank(first) || !same_tile_type(first, second))
        reject_call(call, "the operands must be tiles of one type and shape, not %s and %s", describe(call->ev, first),
                    describe(call->ev, second));
    return concat_tiles(call->ev, first, second, is_none(call->args[3]) ? 0 : axis_argument(call, 3, tile_rank(first)));
}

static Object *join(Call *call)
{
    Evaluator *ev = call->ev;
    Object *first = tile_argument(call, 0), *halves[] = {first, tile_argument(call, 1)};
    if (!dtype_equal(halves[0]->dtype, halves[1]->dtype))
        reject_call(call, "the operands must have one type, not %s and %s", describe(ev, halves[0]),
                    describe(ev, halves[1]));
    Shape shape = common_shape_of(ev, 2, halves);
    for (int i = 0; i < 2; i++)
        halves[i] = reshape_tile(ev, broadcast_tile(ev, halves[i], shape), insert_axis(ev, shape, shape.rank));
    return concat_tiles(ev, halves[0], halves[1], shape.rank);
}

static Object *split(Call *call)
{
    Evaluator *ev = call->ev;
    Object *tile = tile_argument(call, 0), *halves[2];
    Shape shape = tile_shape(tile);
    int last = shape.rank - 1;
    if (last < 0 || shape.extents[last] != 2)
        reject_argument(call, 0, "a tile whose last extent is 2");
    for (int i = 0; i < 2; i++)
        halves[i] = reshape_tile(ev, slice_tile(ev, tile, last, i, 1), remove_axis(shape, last));
    return new_tuple(ev, 2, halves);
}

static Object *gather(Call *call)
{
    Evaluator *ev = call->ev;
    Object *source = tile_argument(call, 0), *index = tile_argument(call, 1);
    Attr attr = {.axis = axis_argument(call, 2, tile_rank(source))};
    if (!is_integer_dtype(index->dtype))
        reject_argument(call, 1, "a tile of integers");
    Shape shape = tile_shape(index);
    if (shape.rank != tile_rank(source) ||
        !shape_equal(remove_axis(shape, attr.axis), remove_axis(tile_shape(source), attr.axis)))
        reject_call(call, "the shapes %s and %s must agree, except along axis %d",
                    shape_text(ev->ctx, tile_shape(source)), shape_text(ev->ctx, shape), attr.axis);
    Value *args[] = {source->value, convert_to(ev, index, TY_I32)->value};
    return new_tile(ev, build(&ev->b, OP_GATHER, shaped_type(ev, source->dtype, shape), 2, args, &attr), source->dtype);
}

/* `can_reorder` only permits: the order is always kept. */
const Builtin shape_builtins[] = {
    {"tl.program_id", "axis", grid_value, OP_PROGRAM_ID},
    {"tl.num_programs", "axis", grid_value, OP_NUM_PROGRAMS},
    {"tl.arange", "start end", arange, 0},
    {"tl.full", "shape value dtype", full, 0},
    {"tl.broadcast", "input other", broadcast, 0},
    {"tl.broadcast_to", "input *shape", broadcast_to, 0},
    {"tl.reshape", "input *shape can_reorder?", reshape, 0},
    {"tl.view", "input *shape", reshape, 0},
    {"tl.item", "input", item, 0},
    {"tl.expand_dims", "input axis", expand_dims, 0},
    {"tl.permute", "input *dims", permute, 0},
    {"tl.trans", "input *dims", trans, 0},
    {"tl.cat", "input other can_reorder? dim?", cat, 0},
    {"tl.join", "a b", join, 0},
    {"tl.split", "a", split, 0},
    {"tl.gather", "src index axis", gather, 0},
    {0},
};
