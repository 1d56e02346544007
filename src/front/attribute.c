#include "front/attribute.h"

#include <string.h>

#include "front/builtin.h"
#include "front/describe.h"
#include "front/host.h"
#include "front/library.h"
#include "front/special_methods.h"
#include "front/tile.h"

static bool is(const char *name, const char *wanted)
{
    return !strcmp(name, wanted);
}

/* `callee` may be NULL. */
static Object *new_method(Evaluator *ev, Object *callee, Object *self)
{
    return callee ? new_composite(ev, OBJ_METHOD, 2, (Object *[]){callee, self}) : NULL;
}

/* A method that takes no arguments and gives `answer`. */
static Object *answering(Evaluator *ev, Object *answer)
{
    return new_method(ev, require_member(ev, SPACE_LANGUAGE, "constexpr"), answer);
}

static Object *dtype_predicate(Evaluator *ev, const DType *dtype, const char *quality)
{
    bool is_float = dtype->kind == DTYPE_FLOAT;
    const struct {
        const char *quality;
        bool holds;
    } predicates[] = {
        {"floating", is_float},
        {"standard_floating", is_float && !is_fp8_dtype(dtype)},
        {"fp8", is_fp8_dtype(dtype)},
        {"int", is_integer_dtype(dtype)},
        {"int_signed", is_signed_dtype(dtype)},
        {"int_unsigned", is_integer_dtype(dtype) && !is_signed_dtype(dtype)},
        {"bool", dtype->kind == DTYPE_BOOL},
        {"block", dtype->kind == DTYPE_BLOCK},
        {"ptr", dtype->kind == DTYPE_POINTER},
        {"void", dtype->kind == DTYPE_VOID},
        {"const", dtype->is_const},
    };
    for (int i = 0; i < COUNT_OF(predicates); i++)
        if (is(quality, predicates[i].quality))
            return answering(ev, new_bool(ev, predicates[i].holds));
    const DType *named = parse_dtype(ev->ctx, quality);
    return named && named->name && is(quality, named->name) ? answering(ev, new_bool(ev, named == dtype)) : NULL;
}

static Object *number_dtype_attribute(Evaluator *ev, const DType *dtype, const char *name)
{
    if (is(name, "primitive_bitwidth"))
        return new_int(ev, dtype_bits(dtype));
    if (is(name, "itemsize"))
        return new_int(ev, dtype_bits(dtype) / 8);
    if (is(name, "kind"))
        return answering(ev, new_int(ev, dtype->kind));
    if (is(name, "codegen_name"))
        return answering(ev, new_string(ev, dtype->spelling));
    if (dtype->kind == DTYPE_FLOAT) {
        if (is(name, "fp_mantissa_width"))
            return new_int(ev, dtype->mantissa_bits);
        return is(name, "exponent_bias") ? new_int(ev, dtype->exponent_bias) : NULL;
    }
    if (is(name, "int_bitwidth"))
        return new_int(ev, dtype_bits(dtype));
    if (is(name, "int_signedness"))
        return require_member(ev, SPACE_SIGNEDNESS, is_signed_dtype(dtype) ? "SIGNED" : "UNSIGNED");
    if (is(name, "get_int_max_value"))
        return answering(ev, new_int(ev, dtype_max(dtype)));
    return is(name, "get_int_min_value") ? answering(ev, new_int(ev, dtype_min(dtype))) : NULL;
}

static Object *block_dtype_attribute(Evaluator *ev, const DType *dtype, const char *name)
{
    if (is(name, "shape"))
        return shape_tuple(ev, dtype->shape);
    if (is(name, "get_block_shapes"))
        return answering(ev, shape_tuple(ev, dtype->shape));
    if (is(name, "numel"))
        return new_int(ev, shape_elements(dtype->shape));
    return is(name, "nbytes") ? new_int(ev, (Integer)shape_elements(dtype->shape) * (dtype_bits(dtype) / 8)) : NULL;
}

static Object *dtype_attribute(Evaluator *ev, Object *owner, const char *name)
{
    const DType *dtype = owner->dtype;
    if (is(name, "element_ty"))
        return dtype->element ? new_dtype(ev, dtype->element) : NULL;
    if (!strncmp(name, "is_", 3))
        return dtype_predicate(ev, dtype, name + 3);
    if (is(name, "with_element_ty"))
        return new_method(ev, find_builtin(ev, "dtype.", name), owner);
    if (is(name, "scalar"))
        return new_dtype(ev, element_dtype(dtype));
    if (is(name, "name"))
        return new_string(ev, dtype_text(ev->ctx, dtype));
    if (dtype->kind == DTYPE_BLOCK)
        return block_dtype_attribute(ev, dtype, name);
    if (dtype->kind == DTYPE_POINTER && is(name, "address_space"))
        return new_string(ev, "global");
    if (is(name, "const") && dtype->kind == DTYPE_POINTER)
        return new_bool(ev, dtype->is_const);
    return is_number_dtype(dtype) ? number_dtype_attribute(ev, dtype, name) : NULL;
}

/* Every function of the language is also a method of its first argument. */
static Object *language_method(Evaluator *ev, Object *owner, const char *name)
{
    Object *member = find_member(ev, SPACE_LANGUAGE, is(name, "to") ? "cast" : name);
    bool is_function = member && (member->kind == OBJ_BUILTIN || member->kind == OBJ_FUNCTION);
    return is_function ? new_method(ev, member, owner) : NULL;
}

static Object *tile_attribute(Evaluator *ev, Object *tile, const char *name)
{
    if (is(name, "dtype"))
        return new_dtype(ev, tile->dtype);
    if (is(name, "type"))
        return new_dtype(ev, tile_type(ev, tile));
    if (is(name, "shape"))
        return shape_tuple(ev, tile_shape(tile));
    if (is(name, "numel"))
        return new_int(ev, shape_elements(tile_shape(tile)));
    if (is(name, "T"))
        return call_member(ev, SPACE_LANGUAGE, "trans", 1, &tile);
    if (!strncmp(name, "__", 2) || !strncmp(name, "logical_", 8))
        return new_method(ev, find_operator_method(ev, name), tile);
    return language_method(ev, tile, name);
}

static Object *number_attribute(Evaluator *ev, Object *number, const char *name)
{
    if (is(name, "dtype") || is(name, "shape") || is(name, "numel"))
        return tile_attribute(ev, to_tile(ev, number), name);
    Object *method = is_integer(number) ? find_builtin(ev, "int.", name) : NULL;
    return method ? new_method(ev, method, number) : language_method(ev, number, name);
}

static Object *narrowed_extent(Evaluator *ev, Object *extent, void *data)
{
    (void)data;
    return convert_to(ev, extent, TY_I32);
}

static Object *descriptor_attribute(Evaluator *ev, Object *descriptor, const char *name)
{
    if (is(name, "shape"))
        return map_leaves(ev, descriptor->items[PART_EXTENTS], narrowed_extent, NULL);
    if (is(name, "strides"))
        return descriptor->items[PART_STRIDES];
    if (is(name, "block_shape"))
        return shape_tuple(ev, descriptor->dtype->shape);
    if (is(name, "block_type"))
        return new_dtype(ev, descriptor->dtype);
    if (is(name, "dtype"))
        return new_dtype(ev, descriptor->dtype->element);
    return new_method(ev, find_builtin(ev, "descriptor.", name), descriptor);
}

static Object *view_attribute(Evaluator *ev, Object *view, const char *name)
{
    if (is(name, "shape"))
        return shape_tuple(ev, view->dtype->shape);
    if (is(name, "dtype"))
        return new_dtype(ev, view->dtype->element);
    return new_method(ev, find_builtin(ev, "view.", name), view);
}

static Object *find_field(const Object *owner, const char *name)
{
    for (int i = 0; i < owner->count && owner->fields; i++)
        if (is(name, owner->fields[i]))
            return owner->items[i];
    return NULL;
}

/* The host is asked about an instance with the present fields, to which it binds its own methods. */
static Object *aggregate_attribute(Evaluator *ev, Object *aggregate, const char *name)
{
    Object *attribute = find_field(aggregate, name);
    if (attribute || !host_attribute(ev, aggregate, name))
        return attribute;
    attribute = host_operate(ev, "getattr", 2, (Object *[]){aggregate, new_string(ev, name)});
    return attribute && attribute->kind == OBJ_FUNCTION ? new_method(ev, attribute, aggregate) : attribute;
}

static Object *types_of_items(Evaluator *ev, const Object *tuple)
{
    Object **types = NEW_ARRAY(ev->ctx, Object *, tuple->count);
    for (int i = 0; i < tuple->count; i++)
        types[i] = get_attribute(ev, tuple->items[i], "type");
    return new_tuple(ev, tuple->count, types);
}

static Object *own_attribute(Evaluator *ev, Object *owner, const char *name)
{
    switch (owner->kind) {
    case OBJ_NAMESPACE: return find_member(ev, owner->space, name);
    case OBJ_TILE: return tile_attribute(ev, owner, name);
    case OBJ_DTYPE: return dtype_attribute(ev, owner, name);
    case OBJ_DESCRIPTOR: return descriptor_attribute(ev, owner, name);
    case OBJ_VIEW: return view_attribute(ev, owner, name);
    case OBJ_BLOCK_POINTER:
        if (is(name, "dtype") || is(name, "type"))
            return new_dtype(ev, pointer_dtype(ev->ctx, owner->dtype, owner->items[PART_BASE]->dtype->is_const));
        return language_method(ev, owner, name);
    case OBJ_TUPLE:
        if (find_field(owner, name))
            return find_field(owner, name);
        if (is(name, "type"))
            return types_of_items(ev, owner);
        return is(name, "values") ? owner : NULL;
    case OBJ_AGGREGATE: {
        Object *attribute = aggregate_attribute(ev, owner, name);
        return attribute || !is(name, "type") ? attribute : types_of_items(ev, owner);
    }
    case OBJ_BUILTIN:
        if (is(owner->builtin->name, "tl.dtype") && (is(name, "SIGNEDNESS") || is(name, "KIND")))
            return new_namespace(ev, is(name, "KIND") ? SPACE_KIND : SPACE_SIGNEDNESS);
        return NULL;
    case OBJ_STRING:
        if (is(name, "format"))
            return host_operate(ev, "getattr", 2, (Object *[]){owner, new_string(ev, name)});
        return new_method(ev, find_builtin(ev, "str.", name), owner);
    default: return is_number(owner) ? number_attribute(ev, owner, name) : NULL;
    }
}

Object *find_attribute(Evaluator *ev, Object *owner, const char *name)
{
    Object *attribute = own_attribute(ev, owner, name);
    if (attribute || owner->kind == OBJ_AGGREGATE)
        return attribute;
    attribute = host_attribute(ev, owner, name);
    if (attribute && attribute->kind == OBJ_FUNCTION && owner->kind == OBJ_TUPLE)
        return new_method(ev, attribute, owner);
    if (attribute || is_tile(owner) || owner->kind == OBJ_NAMESPACE)
        return attribute;
    /* tl.constexpr's own attributes: here a constant is not wrapped in anything. */
    if (is(name, "type"))
        return call_member(ev, SPACE_LANGUAGE, "constexpr_type", 1, &owner);
    return is(name, "value") ? owner : NULL;
}

Object *get_attribute(Evaluator *ev, Object *owner, const char *name)
{
    Object *attribute = find_attribute(ev, owner, name);
    if (attribute)
        return attribute;
    if (owner->kind == OBJ_NAMESPACE)
        reject_member(ev, owner->space, name);
    reject(ev, "%s has no attribute '%s'", describe(ev, owner), name);
}
