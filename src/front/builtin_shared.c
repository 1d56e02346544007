/* naiad.language.extra.shared: scratch buffers, and views of them. */
#include "front/builtin.h"
#include "front/constant.h"
#include "front/describe.h"
#include "front/library.h"
#include "front/operators.h"
#include "front/tile.h"
#include "ir/buffer.h"
#include "support/bits.h"
#include "support/text.h"

static Object *new_view(Evaluator *ev, const BufferView *view, const DType *element, Shape shape, int rank,
                        Object *const *corner)
{
    DType block = {.kind = DTYPE_BLOCK, .scalar = element->scalar, .element = element, .shape = shape}; /* rank 0 too */
    return new_object(ev, (Object){.kind = OBJ_VIEW,
                                   .count = rank,
                                   .items = duplicate(ev->ctx, corner, (size_t)rank * sizeof(Object *)),
                                   .dtype = duplicate(ev->ctx, &block, sizeof block),
                                   .view = duplicate(ev->ctx, view, sizeof *view)});
}

static void require_whole_program(const Call *call)
{
    if (call->ev->lanes)
        reject_call(call, "shared memory cannot be used in a function that works on one element");
}

/* NULL leaves it to the compiler. */
static const char *layout_argument(const Call *call, int index)
{
    Object *layout = call->args[index];
    if (is_none(layout) || layout->kind == OBJ_STRING)
        return is_none(layout) ? NULL : layout->text;
    Text text = {.ctx = call->ev->ctx};
    const Object *pairs = tuple_argument(call, index);
    for (int i = 0; i < pairs->count; i++) {
        const Object *pair = pairs->items[i];
        if (pair->kind != OBJ_TUPLE || pair->count != 2 || !is_integer(pair->items[0]) || !is_integer(pair->items[1]))
            reject_argument(call, index, "'plain', 'swizzled' or a list of (interval, padding) pairs");
        text_printf(&text, "%s%.0f:%+.0f", i ? ", " : "", number_as_double(pair->items[0]),
                    number_as_double(pair->items[1]));
    }
    return text.size ? text.data : "plain";
}

static Object *allocate_buffer(Call *call)
{
    enum { SHAPE, DTYPE, LAYOUT, ORDER };
    Evaluator *ev = call->ev;
    require_whole_program(call);
    Shape shape = shape_argument(call, SHAPE), order = permutation_argument(call, ORDER, shape.rank);
    const DType *element = dtype_argument(call, DTYPE);
    if (!shape.rank)
        reject_argument(call, SHAPE, "one or more extents");
    if (!is_number_dtype(element))
        reject_argument(call, DTYPE, "a type of number");

    Type stored = shaped_type(ev, element, shape);
    Attr attr = {.text = layout_argument(call, LAYOUT)};
    BufferView view = {0};
    Object *corner[MAX_RANK] = {0};
    for (int i = 0; i < shape.rank; i++) {
        int axis = order.extents[shape.rank - 1 - i];
        attr.list[i] = stored.shape[i] = shape.extents[axis];
        view.axes[axis] = i;
        corner[i] = int_tile(ev, TY_I32, 0);
    }
    if (attr.text)
        arrange_buffer(ev->ctx, ev->b.loc, &stored, attr.text);
    Type pointer = pointer_type(stored.scalar);
    view.buffer = build_inst(&ev->b, OP_BUFFER, 0, NULL, 1, &pointer, &attr)->results[0];
    return new_view(ev, &view, element, shape, shape.rank, corner);
}

/* ---- Views ---- */

/* The view, cut down to `length` from argument 1 on. */
static Object *narrow(const Call *call, int axis, int length)
{
    Evaluator *ev = call->ev;
    const Object *self = call->args[0];
    Shape shape = self->dtype->shape;
    Object *start = known_value(ev, call->args[1]);
    if (!is_integer(start) && !(is_scalar_tile(start) && is_integer_dtype(start->dtype)))
        reject_argument(call, 1, "an integer scalar");
    if (length < 1 || length > shape.extents[axis])
        reject_call(call, "a length of %d does not fit axis %d of %s", length, axis, shape_text(ev->ctx, shape));
    if (is_integer(start) && (start->integer < 0 || start->integer > shape.extents[axis] - length))
        reject_call(call, "taking %d from index %s leaves axis %d of %s", length, object_repr(ev, start), axis,
                    shape_text(ev->ctx, shape));
    shape.extents[axis] = length;
    Object *view = new_view(ev, self->view, self->dtype->element, shape, self->count, self->items);
    Object **moved = &view->items[self->view->axes[axis]];
    *moved = tile_binary(ev, OPER_ADD, *moved, convert_to(ev, start, TY_I32));
    return view;
}

static int optional_axis(const Call *call, int index)
{
    int rank = call->args[0]->dtype->shape.rank;
    if (!rank)
        reject_call(call, "the view is of one element, and has no axis");
    return is_none(call->args[index]) ? 0 : axis_argument(call, index, rank);
}

static Object *slice_view(Call *call)
{
    return narrow(call, optional_axis(call, 3), int_argument(call, 2));
}

static Object *index_view(Call *call)
{
    int axis = optional_axis(call, 2);
    const Object *thin = narrow(call, axis, 1);
    BufferView view = *thin->view;
    for (int i = axis; i < MAX_RANK; i++)
        view.axes[i] = i + 1 < MAX_RANK ? view.axes[i + 1] : 0;
    return new_view(call->ev, &view, thin->dtype->element, remove_axis(thin->dtype->shape, axis), thin->count,
                    thin->items);
}

static Object *permute_view(Call *call)
{
    const Object *self = call->args[0];
    Shape shape = self->dtype->shape, order = permutation_argument(call, 1, shape.rank);
    BufferView view = *self->view;
    for (int i = 0; i < shape.rank; i++) {
        shape.extents[i] = self->dtype->shape.extents[order.extents[i]];
        view.axes[i] = self->view->axes[order.extents[i]];
    }
    return new_view(call->ev, &view, self->dtype->element, shape, self->count, self->items);
}

static Object *transpose_view(Call *call)
{
    int rank = call->args[0]->dtype->shape.rank;
    if (rank < 2)
        reject_call(call, "the view must have two or more axes, not %d", rank);
    Shape order = {.rank = rank};
    for (int i = 0; i < rank; i++)
        order.extents[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    call->args[1] = shape_tuple(call->ev, order);
    return permute_view(call);
}

/* ---- Accesses ---- */

/* Stores `value`, or loads if that is NULL. */
static Object *access_view(const Call *call, const Object *value)
{
    Evaluator *ev = call->ev;
    const Object *self = call->args[0];
    Shape shape = self->dtype->shape;
    require_whole_program(call);
    if (!block_within(ev->b.block, self->view->buffer->block))
        reject_call(call, "the buffer was allocated in a branch or a loop that has ended");
    if (!is_power_of_two((uint64_t)shape_elements(shape)))
        reject_call(call, "the view's extents must be powers of two, not %s; index or slice it first",
                    shape_text(ev->ctx, shape));
    Value *args[2 + MAX_RANK] = {value ? value->value : NULL, self->view->buffer};
    for (int i = 0; i < self->count; i++)
        args[2 + i] = self->items[i]->value;
    Attr attr = {0};
    for (int i = 0; i < shape.rank; i++)
        attr.list[i] = self->view->axes[i];
    if (value) {
        build_inst(&ev->b, OP_BUFFER_STORE, 2 + self->count, args, 0, NULL, &attr);
        return ev->none;
    }
    Type type = shaped_type(ev, self->dtype->element, shape);
    const Inst *load = build_inst(&ev->b, OP_BUFFER_LOAD, 1 + self->count, args + 1, 1, &type, &attr);
    return new_tile(ev, load->results[0], self->dtype->element);
}

static Object *load_view(Call *call)
{
    return access_view(call, NULL);
}

static Object *store_view(Call *call)
{
    const DType *block = call->args[0]->dtype;
    tile_argument(call, 1);
    return access_view(call, broadcast_tile(call->ev, convert(call->ev, call->args[1], block->element), block->shape));
}

/* The back end makes a copy of any load that is only stored. */
static Object *copy_to_view(Call *call)
{
    call->args[1] = call_member(call->ev, SPACE_LANGUAGE, "load", 2, call->args + 1);
    return store_view(call);
}

const Builtin shared_builtins[] = {
    {"shared.allocate", "shape dtype layout? order?", allocate_buffer, 0},
    {"view.index", "self index axis?", index_view, 0},
    {"view.slice", "self start length axis?", slice_view, 0},
    {"view.permute", "self *dims", permute_view, 0},
    {"view.trans", "self", transpose_view, 0},
    {"view.load", "self", load_view, 0},
    {"view.store", "self value", store_view, 0},
    {"view.copy_from", "self pointer mask?", copy_to_view, 0},
    {0},
};
