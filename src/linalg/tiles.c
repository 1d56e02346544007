/* Tiles as tensors. A chain of lanewise ops and views becomes one linalg.generic, whose indexing maps do the views. */
#include <string.h>

#include "analysis/affine.h"
#include "linalg/writer.h"

enum { NO_LOOP = -1 };

/* For each axis of a tile, the loop of the generic that runs along it, or NO_LOOP for position 0. */
typedef struct {
    int loops[MAX_RANK];
} Coordinates;

/* A linalg.generic or a nest of loops in the making. Its body is written aside, since inputs are found on the way. */
typedef struct {
    Writer *w;
    const Type *shape;
    const Nest *loops; /* NULL for a generic */
    Text body, *outside;
    Text maps, inputs, input_types, parameters;
    Map elements;
} Fusion;

static Coordinates identity_coordinates(const Type *shape)
{
    Coordinates at = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        at.loops[axis] = axis;
    return at;
}

static Fusion new_fusion(Writer *w, const Type *shape)
{
    Text empty = {.ctx = w->ctx};
    return (Fusion){w, shape, NULL, empty, w->out, empty, empty, empty, empty, {0}};
}

static void add_map(Fusion *f, const Coordinates *at, int rank)
{
    Text loops = {.ctx = f->w->ctx}, axes = loops;
    for (int i = 0; i < f->shape->rank; i++)
        add_listed(&loops, "d%d", i);
    for (int axis = 0; axis < rank; axis++)
        add_listed(&axes, "%s%d", at->loops[axis] == NO_LOOP ? "" : "d",
                   at->loops[axis] == NO_LOOP ? 0 : at->loops[axis]);
    add_listed(&f->maps, "%s",
               map_alias(f->w, format_string(f->w->ctx, "(%s) -> (%s)", text_string(&loops), text_string(&axes))));
}

static const char *add_input(Fusion *f, const char *container, const char *tile, const Type *type,
                             const Coordinates *at)
{
    const char *element = fresh_name(f->w, "in");
    add_map(f, at, type->rank);
    add_listed(&f->inputs, "%s", tile);
    add_listed(&f->input_types, "%s", container_type(f->w, container, type));
    add_listed(&f->parameters, "%s: %s", element, mlir_scalar(type->scalar));
    return element;
}

static const char *write_empty(Writer *w, const Type *type)
{
    return write_op(w, "tensor.empty() : %s", container_type(w, "tensor", type));
}

/* `name` is that of the result, or NULL if the destination is a buffer. */
static void write_header(Fusion *f, const char *name, const char *destination)
{
    Writer *w = f->w;
    Text kinds = {.ctx = w->ctx}, operands = kinds;
    for (int i = 0; i < f->shape->rank; i++)
        add_listed(&kinds, "\"parallel\"");
    if (f->inputs.size)
        text_printf(&operands, " ins(%s : %s)", text_string(&f->inputs), text_string(&f->input_types));
    Coordinates at = identity_coordinates(f->shape);
    add_map(f, &at, f->shape->rank);
    text_printf(&operands, " outs(%s : %s)", destination, container_type(w, name ? "tensor" : "memref", f->shape));
    add_listed(&f->parameters, "%s: %s", fresh_name(w, "out"), mlir_scalar(f->shape->scalar));
    open_region(w, "%s%slinalg.generic {indexing_maps = [%s], iterator_types = [%s]}%s", name ? name : "",
                name ? " = " : "", text_string(&f->maps), text_string(&kinds), text_string(&operands));
    write_label(w, text_string(&f->parameters));
}

static const char *finish_generic(Fusion *f, const char *source_name, const char *element)
{
    Writer *w = f->w;
    const char *empty = write_empty(w, f->shape), *name = fresh_name(w, source_name);
    write_header(f, name, empty);
    text_add(w->out, text_string(&f->body));
    write_line(w, "linalg.yield %s : %s", element, mlir_scalar(f->shape->scalar));
    close_region(w, format_string(w->ctx, " -> %s", mlir_type(w, f->shape)));
    return name;
}

void open_buffer_generic(Writer *w, int count, Value *const *values, const char **elements, const char *buffer,
                         const Type *type)
{
    Fusion f = new_fusion(w, type);
    Coordinates at = identity_coordinates(type);
    for (int i = 0; i < count; i++) {
        elements[i] = name_of(w, values[i]);
        if (values[i]->type.rank)
            elements[i] =
                add_input(&f, "memref", tile_to_buffer(w, elements[i], &values[i]->type), &values[i]->type, &at);
    }
    write_header(&f, NULL, buffer);
}

/* ---- Fused elements ---- */

static void go_inside(Fusion *f)
{
    f->w->out = &f->body;
    f->w->depth += f->loops ? f->loops->rank : 1;
}

static void go_outside(Fusion *f)
{
    f->w->out = f->outside;
    f->w->depth -= f->loops ? f->loops->rank : 1;
}

static const char *element_of(Fusion *f, Value *value, const Coordinates *at);

static const char *position_of(const Fusion *f, int loop)
{
    if (loop == NO_LOOP)
        return index_constant(f->w, 0);
    return f->loops ? f->loops->indices[loop] : write_op(f->w, "linalg.index %d : index", loop);
}

static const char *read_element(Fusion *f, const char *tile, const Type *type, const Coordinates *at)
{
    if (!f->loops)
        return add_input(f, "tensor", tile, type, at);
    Nest place = {.rank = type->rank};
    for (int axis = 0; axis < type->rank; axis++)
        place.indices[axis] = position_of(f, at->loops[axis]);
    return extract_element(f->w, tile, type, &place);
}

static const char *gathered_element(Fusion *f, const Inst *gather, const Coordinates *at)
{
    Writer *w = f->w;
    const Type *source = &gather->args[0]->type;
    go_outside(f);
    const char *tile = name_of(w, gather->args[0]);
    go_inside(f);
    Nest place = {.rank = source->rank};
    const char *wanted = write_op(w, "arith.index_castui %s : i32 to index", element_of(f, gather->args[1], at));
    const char *last = index_constant(w, source->shape[gather->attr.axis] - 1);
    for (int axis = 0; axis < source->rank; axis++)
        place.indices[axis] = axis == gather->attr.axis
                                  ? write_named(w, NULL, binary_op(w, OP_MIN, TY_PTR, wanted, last))
                                  : position_of(f, at->loops[axis]);
    return extract_element(w, tile, source, &place);
}

static const char *compute_element(Fusion *f, const Inst *inst, const Coordinates *at)
{
    Writer *w = f->w;
    int sources[MAX_RANK] = {0};
    if (inst->op == OP_IOTA)
        return write_op(w, "arith.index_cast %s : index to i32", position_of(f, at->loops[0]));
    if (inst->op == OP_GATHER)
        return gathered_element(f, inst, at);
    if (source_axes(inst, sources)) {
        Coordinates from = {0};
        for (int axis = 0; axis < inst->args[0]->type.rank; axis++)
            from.loops[axis] = NO_LOOP;
        for (int axis = 0; axis < inst->results[0]->type.rank; axis++)
            if (sources[axis] >= 0)
                from.loops[sources[axis]] = at->loops[axis];
        return element_of(f, inst->args[0], &from);
    }
    const char *operands[3] = {0};
    for (int i = 0; i < inst->nargs; i++) {
        operands[i] = element_of(f, inst->args[i], at);
        if (inst->args[i]->type.scalar == TY_PTR) { /* the body must bind nothing that outlives it */
            go_outside(f);
            memory_of(w, inst->args[i]);
            go_inside(f);
        }
    }
    return write_named(w, inst->results[0]->name, scalar_op(w, inst, operands));
}

static const char *element_of(Fusion *f, Value *value, const Coordinates *at)
{
    Writer *w = f->w;
    struct {
        int id;
        Coordinates at;
    } key = {value->id, *at};
    const char *element = map_get(&f->elements, &key, sizeof key);
    if (element)
        return element;
    const Inst *def = value->def;

    if (def && fits_in_generic(def) && (def->op == OP_BROADCAST || !w->standalone[value->id])) {
        element = compute_element(f, def, at);
    } else {
        go_outside(f);
        element = name_of(w, value);
        go_inside(f);
        element = value->type.rank ? read_element(f, element, &value->type, at) : element;
    }
    *map_slot(w->ctx, &f->elements, &key, sizeof key) = (void *)element;
    return element;
}

static const char *write_fused(Writer *w, const Inst *inst)
{
    const Value *result = inst->results[0];
    Fusion f = new_fusion(w, &result->type);
    Coordinates at = identity_coordinates(f.shape);
    go_inside(&f);
    const char *element = compute_element(&f, inst, &at);
    go_outside(&f);
    return finish_generic(&f, result->name, element);
}

Nest open_fused_loops(Writer *w, const Type *shape, int count, Value *const *values, const char **elements)
{
    Nest nest = name_loops(w, shape);
    Fusion f = new_fusion(w, shape);
    f.loops = &nest;
    Coordinates at = identity_coordinates(shape);
    go_inside(&f);
    for (int i = 0; i < count; i++)
        elements[i] = element_of(&f, values[i], &at);
    go_outside(&f);
    open_element_loops(w, shape, &nest);
    text_add(w->out, text_string(&f.body));
    return nest;
}

bool fits_in_generic(const Inst *inst)
{
    int sources[MAX_RANK];
    return inst->nresults == 1 && inst->results[0]->type.rank &&
           (inst->op == OP_IOTA || (has_flag(inst, LANEWISE) && inst->op != OP_ASM) || source_axes(inst, sources));
}

/* ---- Whole tiles ---- */

const char *write_filled(Writer *w, const Type *type, const char *scalar)
{
    const char *tensor = container_type(w, "tensor", type);
    return write_op(w, "linalg.fill ins(%s : %s) outs(%s : %s) -> %s", scalar, mlir_scalar(type->scalar),
                    write_empty(w, type), tensor, tensor);
}

const char *reinterpret_tile(Writer *w, const char *tile, const Type *type, Scalar to)
{
    if (!strcmp(mlir_scalar(type->scalar), mlir_scalar(to)))
        return tile;
    Type result = with_scalar(*type, to);
    Fusion f = new_fusion(w, &result);
    Coordinates at = identity_coordinates(type);
    go_inside(&f);
    const char *element = reinterpret_scalar(w, read_element(&f, tile, type, &at), type->scalar, to);
    go_outside(&f);
    return finish_generic(&f, NULL, element);
}

static const char *number_list(Writer *w, int count, const int *numbers)
{
    Text list = {.ctx = w->ctx};
    for (int i = 0; i < count; i++)
        add_listed(&list, "%d", numbers[i]);
    return format_string(w->ctx, "[%s]", text_string(&list));
}

/* The offsets, sizes and strides of a part that starts at `start` along `axis`. */
static const char *slice_operands(Writer *w, const Type *part, int axis, int start)
{
    int offsets[MAX_RANK] = {0}, strides[MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    offsets[axis] = start;
    return format_string(w->ctx, "%s %s %s", number_list(w, part->rank, offsets),
                         number_list(w, part->rank, part->shape), number_list(w, part->rank, strides));
}

const char *write_slice(Writer *w, const char *tile, const Type *whole, const Type *part, int axis, int start)
{
    return write_op(w, "tensor.extract_slice %s%s : %s to %s", tile, slice_operands(w, part, axis, start),
                    mlir_type(w, whole), mlir_type(w, part));
}

const char *write_reshape(Writer *w, const char *tile, const Type *from, const Type *to)
{
    static const int axes[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    Type flat = with_shape(*from, 1, (int[]){type_elements(from)});
    if (!to->rank)
        return write_op(w, "tensor.collapse_shape %s [] : %s into %s", tile, mlir_type(w, from),
                        container_type(w, "tensor", to));
    if (from->rank > 1)
        tile = write_op(w, "tensor.collapse_shape %s [%s] : %s into %s", tile, number_list(w, from->rank, axes),
                        mlir_type(w, from), mlir_type(w, &flat));
    if (to->rank > 1)
        tile = write_op(w, "tensor.expand_shape %s [%s] output_shape %s : %s into %s", tile,
                        number_list(w, to->rank, axes), number_list(w, to->rank, to->shape), mlir_type(w, &flat),
                        mlir_type(w, to));
    return tile;
}

static const char *write_concat(Writer *w, const Inst *inst)
{
    const Type *half = &inst->args[0]->type, *type = &inst->results[0]->type;
    const char *whole = write_empty(w, type);
    for (int i = 0; i < 2; i++)
        whole = write_op(w, "tensor.insert_slice %s into %s%s : %s into %s", name_of(w, inst->args[i]), whole,
                         slice_operands(w, half, inst->attr.axis, i * half->shape[inst->attr.axis]), mlir_type(w, half),
                         mlir_type(w, type));
    return whole;
}

static const char *write_transpose(Writer *w, const Inst *inst)
{
    const Type *type = &inst->results[0]->type;
    const char *source = name_of(w, inst->args[0]);
    return write_op(w, "linalg.transpose ins(%s : %s) outs(%s : %s) permutation = %s", source,
                    mlir_type(w, &inst->args[0]->type), write_empty(w, type), mlir_type(w, type),
                    number_list(w, type->rank, inst->attr.list));
}

const char *write_tensor(Writer *w, const Inst *inst)
{
    const Type *type = &inst->results[0]->type;
    Value *uniform = uniform_source(inst->results[0]);
    if (uniform)
        return write_filled(w, type, name_of(w, uniform));
    bool from_tensor = inst->nargs && w->bindings[inst->args[0]->id].name;
    if (inst->op == OP_CONCAT)
        return write_concat(w, inst);
    if (inst->op == OP_SLICE)
        return write_slice(w, name_of(w, inst->args[0]), &inst->args[0]->type, type, inst->attr.axis, inst->attr.start);
    if (inst->op == OP_RESHAPE && (from_tensor || !fits_in_generic(inst)))
        return write_reshape(w, name_of(w, inst->args[0]), &inst->args[0]->type, type);
    return inst->op == OP_PERMUTE && from_tensor ? write_transpose(w, inst) : write_fused(w, inst);
}
