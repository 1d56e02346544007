/* What an expression evaluates to. An object never changes once it is made. */
#ifndef NAIAD_FRONT_OBJECT_H
#define NAIAD_FRONT_OBJECT_H

#include "front/dtype.h"
#include "front/evaluator.h"

typedef struct Builtin Builtin;
typedef struct Function Function;

typedef enum {
    OBJ_NONE,
    OBJ_BOOL,   /* integer */
    OBJ_INT,    /* integer */
    OBJ_FLOAT,  /* real */
    OBJ_STRING, /* text */
    OBJ_ELLIPSIS,
    OBJ_DTYPE,         /* dtype */
    OBJ_TILE,          /* value, and the dtype of an element. Scalars known only at run time are tiles too */
    OBJ_TUPLE,         /* items, fields. Lists are tuples too */
    OBJ_AGGREGATE,     /* items, fields, and as its handle the host's class */
    OBJ_BLOCK_POINTER, /* items as BoxPart says, and the dtype of the block */
    OBJ_DESCRIPTOR,    /* the same */
    OBJ_VIEW,          /* view, the dtype of the block, and as items an i32 start for each axis of the buffer */
    OBJ_SLICE,         /* items: start, stop, step */
    OBJ_RANGE,         /* items: start, stop, step; range */
    OBJ_FUNCTION,      /* function */
    OBJ_BUILTIN,       /* builtin */
    OBJ_METHOD,        /* items: what to call, and its first argument */
    OBJ_NAMESPACE,     /* space */
    OBJ_HOST,          /* handle */
    /* Only ever held by a variable. `text` says why it cannot be read: */
    OBJ_OUT_OF_SCOPE, /* it was bound in a block that has ended */
    OBJ_CONFLICT,     /* the arms of a branch left values in it that do not merge */
} ObjectKind;

/* A scalar pointer, two tuples of i64 scalars, and then a block pointer's tuple of offsets or the scalar that a
 * descriptor pads with. The last is None unless loads are rounded to tf32. */
typedef enum {
    PART_BASE,
    PART_EXTENTS,
    PART_STRIDES,
    PART_OFFSETS,
    PART_PADDING = PART_OFFSETS,
    PART_ROUNDING,
    PART_COUNT
} BoxPart;

typedef enum {
    SPACE_PACKAGE,
    SPACE_LANGUAGE,
    SPACE_EXTRA,
    SPACE_CUDA,
    SPACE_LIBDEVICE,
    SPACE_SHARED,
    SPACE_PROPAGATE_NAN,
    SPACE_SIGNEDNESS,
    SPACE_KIND,
    SPACE_PYTHON,
    SPACE_MATH,    /* Python's module, for want of a host */
    SPACE_PRELUDE, /* what only the prelude sees */
    SPACE_COUNT,
} Namespace;

/* What is known at compile time of a view of a scratch buffer. */
typedef struct {
    Value *buffer;
    int axes[MAX_RANK]; /* for each of the view's, the buffer's; 0 beyond its rank */
} BufferView;

struct Object {
    ObjectKind kind;
    int count;
    Object **items;
    int depth;  /* of objects within objects */
    int weight; /* how many there are within, repeats included */
    const DType *dtype;
    void *handle; /* the host's own object for this one, or NULL */
    union {
        Integer integer;
        double real;
        const char *text;
        Value *value;
        const char *const *fields; /* NULL unless the tuple is named */
        struct {
            bool is_static;
            int stages;
        } range;
        const Function *function;
        const Builtin *builtin;
        const BufferView *view;
        Namespace space;
    };
};

typedef VEC(Object *) Objects;

/* A copy of `model` in the arena. Its `items` are kept, not copied. */
Object *new_object(Evaluator *ev, Object model);
Object *new_bool(Evaluator *ev, bool truth);
Object *new_int(Evaluator *ev, Integer integer);
Object *new_float(Evaluator *ev, double real);
Object *new_string(Evaluator *ev, const char *text);
Object *new_dtype(Evaluator *ev, const DType *dtype);
Object *new_tile(Evaluator *ev, Value *value, const DType *dtype);
/* `items` is copied. */
Object *new_composite(Evaluator *ev, ObjectKind kind, int count, Object *const *items);
Object *new_tuple(Evaluator *ev, int count, Object *const *items);
Object *new_pair(Evaluator *ev, Object *first, Object *second);
Object *shape_tuple(Evaluator *ev, Shape shape);
/* Like `model` but for its items, which are kept. */
Object *with_items(Evaluator *ev, const Object *model, Object **items);

bool is_none(const Object *object);
bool is_integer(const Object *object); /* bools included */
bool is_number(const Object *object);
bool is_tile(const Object *object);
double number_as_double(const Object *number);

/* Whether one can stand for the other in every use: 1 and 1.0 differ, and NaN is NaN. */
bool same_object(const Object *a, const Object *b);
/* Whether two objects with items differ at most in those. */
bool same_form(const Object *a, const Object *b);

/* Rebuild an object, with `change` applied to everything in it that has no items. */
typedef Object *LeafChange(Evaluator *ev, Object *leaf, void *data);
Object *map_leaves(Evaluator *ev, Object *object, LeafChange *change, void *data);

#endif
