#include "front/subscript.h"

#include <string.h>

#include "front/constant.h"
#include "front/describe.h"
#include "front/host.h"
#include "front/operators.h"
#include "front/special_methods.h"
#include "front/tile.h"
#include "support/text.h"

/* The positions start, start + step, ... that a slice takes. */
typedef struct {
    int start, step, count;
} Span;

static Integer known_index(Evaluator *ev, Object *index)
{
    index = known_value(ev, index);
    if (is_tile(index))
        reject(ev, "an index must be known at compile time, but this is %s; see tl.gather and tl.where",
               describe(ev, index));
    if (!is_integer(index))
        reject(ev, "an index must be an integer or a slice, not %s", describe(ev, index));
    return index->integer;
}

static int position(Evaluator *ev, Object *index, int length)
{
    Integer at = known_index(ev, index);
    if (at < -length || at >= length)
        reject(ev, "the index %s is out of range for a length of %d", object_str(ev, new_int(ev, at)), length);
    return (int)(at < 0 ? at + length : at);
}

static int clamp(Integer x, int low, int high)
{
    return x < low ? low : x > high ? high : (int)x;
}

static Span resolve_slice(Evaluator *ev, const Object *slice, int length)
{
    int step = is_none(slice->items[2]) ? 1 : clamp(known_index(ev, slice->items[2]), -length - 1, length + 1);
    if (!step)
        reject(ev, "the step of a slice cannot be zero");
    int low = step > 0 ? 0 : -1, high = low + length;
    int ends[] = {step > 0 ? low : high, step > 0 ? high : low};
    for (int i = 0; i < 2; i++) {
        if (is_none(slice->items[i]))
            continue;
        Integer end = known_index(ev, slice->items[i]);
        ends[i] = clamp(end < 0 ? end + length : end, low, high);
    }
    int distance = step > 0 ? ends[1] - ends[0] : ends[0] - ends[1];
    return (Span){ends[0], step, distance > 0 ? (distance - 1) / (step > 0 ? step : -step) + 1 : 0};
}

static Object *subscript_tuple(Evaluator *ev, const Object *tuple, Object *index)
{
    if (index->kind != OBJ_SLICE)
        return tuple->items[position(ev, index, tuple->count)];
    Span span = resolve_slice(ev, index, tuple->count);
    Object **items = NEW_ARRAY(ev->ctx, Object *, span.count);
    for (int i = 0; i < span.count; i++)
        items[i] = tuple->items[span.start + i * span.step];
    return new_tuple(ev, span.count, items);
}

static Object *subscript_string(Evaluator *ev, Object *string, Object *index)
{
    int length = 0;
    for (; string->text[length]; length++)
        if (string->text[length] & 0x80)
            reject(ev, "only ASCII strings can be indexed in a kernel");
    Span span = index->kind == OBJ_SLICE ? resolve_slice(ev, index, length) : (Span){position(ev, index, length), 1, 1};
    char *text = NEW_ARRAY(ev->ctx, char, span.count + 1);
    for (int i = 0; i < span.count; i++)
        text[i] = string->text[span.start + i * span.step];
    return new_string(ev, text);
}

static Object *take_span(Evaluator *ev, Object *tile, int axis, Span span)
{
    Shape shape = tile_shape(tile);
    if (!span.count)
        reject(ev, "the slice along axis %d of %s is empty", axis, shape_text(ev->ctx, shape));
    if (span.step == 1 || span.count == 1)
        return slice_tile(ev, tile, axis, span.start, span.count);
    shape.extents[axis] = span.count;
    Object *steps = new_tile(ev, build_iota(&ev->b, span.count), number_dtype(TY_I32));
    Object *at =
        tile_binary(ev, OPER_ADD, tile_binary(ev, OPER_MUL, steps, new_int(ev, span.step)), new_int(ev, span.start));
    Value *args[] = {tile->value, build_along_axis(&ev->b, at->value, axis, shape.rank, shape.extents)};
    return new_tile(ev, build(&ev->b, OP_GATHER, shaped_type(ev, tile->dtype, shape), 2, args, &(Attr){.axis = axis}),
                    tile->dtype);
}

/* How many axes an ellipsis among the indices stands for. */
static int spare_axes(Evaluator *ev, const Object *tile, int count, Object *const *indices)
{
    int spare = tile_rank(tile), ellipses = 0;
    for (int i = 0; i < count; i++) {
        ellipses += indices[i]->kind == OBJ_ELLIPSIS;
        spare -= indices[i]->kind != OBJ_ELLIPSIS && !is_none(indices[i]);
    }
    if (ellipses > 1)
        reject(ev, "an index can hold only one ellipsis");
    return spare > 0 ? spare : 0;
}

static bool takes_all(const Object *index)
{
    return index->kind == OBJ_SLICE && is_none(index->items[0]) && is_none(index->items[1]) && is_none(index->items[2]);
}

static Object *subscript_tile(Evaluator *ev, Object *tile, int count, Object *const *indices)
{
    int spare = spare_axes(ev, tile, count, indices), axis = 0;
    for (int i = 0; i < count; i++) {
        Object *index = indices[i];
        Shape shape = tile_shape(tile);
        if (index->kind == OBJ_ELLIPSIS) {
            axis += spare;
        } else if (is_none(index)) {
            tile = reshape_tile(ev, tile, insert_axis(ev, shape, axis++));
        } else if (takes_all(index)) {
            axis += axis < shape.rank; /* Triton lets a scalar be written x[:, None] */
        } else if (axis == shape.rank) {
            reject(ev, "unsupported tensor index: there are more indices than axes in %s", describe(ev, tile));
        } else if (index->kind == OBJ_SLICE) {
            tile = take_span(ev, tile, axis, resolve_slice(ev, index, shape.extents[axis]));
            axis++;
        } else {
            tile = slice_tile(ev, tile, axis, position(ev, index, shape.extents[axis]), 1);
            tile = reshape_tile(ev, tile, remove_axis(shape, axis));
        }
    }
    return tile;
}

Object *subscript(Evaluator *ev, Object *object, Object *index)
{
    if (is_tile(object) || is_number(object)) {
        bool several = index->kind == OBJ_TUPLE;
        return subscript_tile(ev, to_tile(ev, object), several ? index->count : 1, several ? index->items : &index);
    }
    if (object->kind == OBJ_STRING)
        return subscript_string(ev, object, index);
    if (object->kind == OBJ_TUPLE || object->kind == OBJ_RANGE ||
        (object->kind == OBJ_HOST && index->kind == OBJ_SLICE))
        return subscript_tuple(ev, iterate(ev, object), index);
    Object *operands[] = {object, known_value(ev, index)};
    Object *item = object->kind == OBJ_HOST ? host_operate(ev, "getitem", 2, operands)
                                            : call_special_method(ev, object, "__getitem__", index);
    if (!item)
        reject(ev, "%s cannot be indexed", describe(ev, object));
    return item;
}
