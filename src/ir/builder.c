#include "ir/builder.h"

#include "ir/eval.h"
#include "ir/fold.h"
#include "support/bits.h"

Inst *build_inst(Builder *b, Op op, int nargs, Value *const *args, int nresults, const Type *results, const Attr *attr)
{
    Inst *inst = new_inst(b->kernel, op, nargs, args, nresults, results, attr);
    inst->loc = b->loc;
    insert_inst(b->block, b->before && b->before->parent == b->block ? b->before : NULL, inst);
    return inst;
}

void build_yield(Builder *b, int count, Value *const *values)
{
    build_inst(b, OP_YIELD, count, values, 0, NULL, NULL);
}

/* ---- Sharing ---- */

/* A PURE instruction without blocks, but for the attributes that seldom tell two apart. */
typedef struct {
    uint32_t words[8 + MAX_RANK];
    size_t count;
} Key;

static void add_word(Key *key, uint64_t word)
{
    key->words[key->count++] = (uint32_t)word;
}

static void make_key(Key *key, Op op, const Type *type, int nargs, Value *const *args, const Attr *attr)
{
    key->count = 0;
    add_word(key, op | type->scalar << 8 | type->pointee << 16 | (unsigned)type->rank << 24);
    add_word(key, (uint64_t)attr->axis);
    add_word(key, (uint64_t)attr->start);
    bool swap = (op_info[op].flags & COMMUTES) && args[0]->id > args[1]->id;
    for (int i = 0; i < nargs; i++)
        add_word(key, (uint64_t)args[i ^ swap]->id);
    for (int axis = 0; axis < type->rank; axis++)
        add_word(key, (uint64_t)type->shape[axis]);
    if (op == OP_CONST) {
        add_word(key, attr->bits);
        add_word(key, attr->bits >> 32);
    }
}

/* A block that already has its place in an outer one does not see what was added there afterwards. */
static bool is_visible(const Value *value, const Block *block)
{
    const Inst *through = NULL;
    for (; block && block != value->block; block = block->outer)
        through = block->owner;
    return block && value->def->parent && !(through && through->parent == block && through->order <= value->def->order);
}

static Value *share(Builder *b, Op op, const Type *type, int nargs, Value *const *args, const Attr *attr)
{
    Key key;
    make_key(&key, op, type, nargs, args, attr);
    void **slot = map_slot(b->kernel->ctx, &b->shared, key.words, key.count * sizeof key.words[0]);
    const Value *known = *slot;
    if (!known || !is_visible(known, b->block) || !attr_equal(&known->def->attr, attr))
        *slot = build_inst(b, op, nargs, args, 1, type, attr)->results[0];
    return *slot;
}

/* So that matchers see one spelling: a constant goes second, and so does a float scalar beside a tile. */
static bool belongs_second(Value *x, Value *other)
{
    uint64_t bits;
    return constant_bits(x, &bits) || (scalar_is_float(x->type.scalar) && uniform_source(x) && !uniform_source(other));
}

Value *build(Builder *b, Op op, Type type, int nargs, Value *const *args, const Attr *attr)
{
    static const Attr no_attr;
    int flags = op_info[op].flags;
    if (!(flags & PURE))
        return build_inst(b, op, nargs, args, 1, &type, attr)->results[0];
    ENSURE(b->kernel->ctx, nargs == op_info[op].nargs || op == OP_DOT);
    attr = attr ? attr : &no_attr;

    Value *swapped[2];
    if (nargs == 2 && (flags & COMMUTES) && belongs_second(args[0], args[1])) {
        swapped[0] = args[1];
        swapped[1] = args[0];
        args = swapped;
    }
    Value *folded = NULL;
    if (flags & LANEWISE)
        folded = fold_lanewise(b, op, &type, args, attr);
    else if ((flags & VIEW) || op == OP_CONCAT || op == OP_GATHER || op == OP_IOTA)
        folded = fold_shape(b, op, &type, args, attr);
    return folded ? folded : share(b, op, &type, nargs, args, attr);
}

/* ---- Shorthands ---- */

Value *build_bits(Builder *b, Type type, uint64_t bits)
{
    Type element = element_type(type);
    Value *scalar = share(b, OP_CONST, &element, 0, NULL, &(Attr){.bits = bits & low_mask(scalar_bits(type.scalar))});
    return build_broadcast(b, scalar, type.rank, type.shape);
}

static Value *build_converted(Builder *b, Type type, Scalar from, uint64_t bits)
{
    Type source = scalar_type(from);
    Lanewise cast = {OP_CAST, &(Attr){0}, &type, &source, &source};
    uint64_t converted;
    evaluate_lanes(&cast, 1, (const uint64_t *[]){&bits, NULL, NULL}, &converted);
    return build_bits(b, type, converted);
}

Value *build_int(Builder *b, Type type, int64_t number)
{
    return build_converted(b, type, TY_I64, (uint64_t)number);
}

Value *build_float(Builder *b, Type type, double number)
{
    return build_converted(b, type, TY_F64, f64_to_bits(number));
}

Value *build_unary(Builder *b, Op op, Value *x)
{
    return build(b, op, x->type, 1, &x, NULL);
}

Value *build_binary(Builder *b, Op op, Value *x, Value *y)
{
    return build(b, op, is_comparison(op) ? with_scalar(x->type, TY_I1) : x->type, 2, (Value *[]){x, y}, NULL);
}

Value *build_with_int(Builder *b, Op op, Value *x, int64_t number)
{
    return build_binary(b, op, x, build_int(b, x->type, number));
}

Value *build_select(Builder *b, Value *condition, Value *if_true, Value *if_false)
{
    return build(b, OP_SELECT, if_true->type, 3, (Value *[]){condition, if_true, if_false}, NULL);
}

Value *build_cast(Builder *b, Value *x, Scalar to)
{
    return build(b, OP_CAST, with_scalar(x->type, to), 1, &x, NULL);
}

Value *build_bitcast(Builder *b, Value *x, Type element)
{
    return build(b, OP_BITCAST, with_shape(element, x->type.rank, x->type.shape), 1, &x, NULL);
}

Value *build_iota(Builder *b, int extent)
{
    return build(b, OP_IOTA, with_shape(scalar_type(TY_I32), 1, &extent), 0, NULL, NULL);
}

Value *build_broadcast(Builder *b, Value *x, int rank, const int *shape)
{
    return build(b, OP_BROADCAST, with_shape(x->type, rank, shape), 1, &x, NULL);
}

Value *build_reshape(Builder *b, Value *x, int rank, const int *shape)
{
    return build(b, OP_RESHAPE, with_shape(x->type, rank, shape), 1, &x, NULL);
}

Value *build_permute(Builder *b, Value *x, const int *order)
{
    Attr attr = {0};
    Type type = x->type;
    for (int axis = 0; axis < type.rank; axis++) {
        attr.list[axis] = order[axis];
        type.shape[axis] = x->type.shape[order[axis]];
    }
    return build(b, OP_PERMUTE, type, 1, &x, &attr);
}

Value *build_reduction(Builder *b, Op op, Value *x, int axis)
{
    Type element = element_type(x->type), type = element;
    for (int i = 0; i < x->type.rank; i++)
        if (i != axis)
            type.shape[type.rank++] = x->type.shape[i];
    Block *combiner = b->block = new_block(b->kernel, b->block, 2, (Type[]){element, element});
    build_yield(b, 1, (Value *[]){build_binary(b, op, combiner->params[0], combiner->params[1])});
    b->block = combiner->outer;
    Inst *reduce = build_inst(b, OP_REDUCE, 1, &x, 1, &type, &(Attr){.axis = axis});
    attach_block(reduce, combiner);
    return reduce->results[0];
}

Value *build_along_axis(Builder *b, Value *x, int axis, int rank, const int *shape)
{
    int thin[MAX_RANK] = {0};
    for (int i = 0; i < rank; i++)
        thin[i] = i == axis ? x->type.shape[0] : 1;
    return build_broadcast(b, build_reshape(b, x, rank, thin), rank, shape);
}

static Value *before_broadcast(Value *x)
{
    return defined_by(x, OP_BROADCAST) ? x->def->args[0] : x;
}

Type narrowest_shape(int count, Value *const *values)
{
    Type shape = {0};
    for (int i = 0; i < count; i++) {
        const Type *source = &before_broadcast(values[i])->type;
        shape.rank = max_int(shape.rank, source->rank);
        for (int axis = 0; axis < source->rank; axis++)
            shape.shape[axis] = max_int(shape.shape[axis], source->shape[axis]);
    }
    return shape;
}

Value *build_narrowed(Builder *b, Value *x, const Type *shape)
{
    return build_broadcast(b, before_broadcast(x), shape->rank, shape->shape);
}
