/* One tile for several trips, of a value that they continue (analysis/continuity.h). */
#include "analysis/continuity.h"
#include "gpu/transform/rings.h"

typedef struct {
    Rewriter *r;
    const Inst *loop;
    int times;
    Map made;
} Lengthener;

/* Whether the value is the same on every trip. */
static bool is_outside(const Lengthener *p, const Value *value)
{
    return !block_within(value->block, p->loop->blocks[0]);
}

static Value *lengthened(Lengthener *p, const Value *value, int axis, bool is_offset);

/* A longer arange times a stride may overflow 32 bits, where the pointer that each trip stepped did not. */
static bool is_widened(const Lengthener *p, const Inst *inst, int axis)
{
    return axis != NOT_ALONG && inst->results[0]->type.scalar == TY_I32 && is_outside(p, inst->results[0]) &&
           (has_flag(inst, VIEW) || inst->op == OP_ADD || inst->op == OP_SUB || inst->op == OP_MUL);
}

static Value *build_lengthened(Lengthener *p, const Inst *inst, int axis, bool is_offset)
{
    Builder *b = &p->r->b;
    Type type = inst->results[0]->type;
    if (axis != NOT_ALONG)
        type.shape[axis] *= p->times;
    bool widens = is_offset && is_widened(p, inst, axis);
    Value **args = NEW_ARRAY(b->kernel->ctx, Value *, inst->nargs);
    for (int i = 0; i < inst->nargs; i++) {
        args[i] = lengthened(p, inst->args[i], continued_axis(inst, axis), widens || (inst->op == OP_ADDPTR && i));
        args[i] = widens ? build_cast(b, args[i], TY_I64) : args[i];
    }
    type.scalar = widens ? TY_I64 : type.scalar;
    return build(b, inst->op, type, inst->nargs, args, &inst->attr);
}

static Value *lengthened(Lengthener *p, const Value *value, int axis, bool is_offset)
{
    if (!value->def || (axis == NOT_ALONG && is_outside(p, value)))
        return rewritten(p->r, value);
    const int key[] = {value->id, axis, is_offset};
    Value *made = map_get(&p->made, key, sizeof key);
    if (!made) {
        made = build_lengthened(p, value->def, axis, is_offset);
        *map_slot(p->r->b.kernel->ctx, &p->made, key, sizeof key) = made;
    }
    return made;
}

Value *build_continued(Rewriter *r, const Inst *loop, const Value *value, int axis, int times)
{
    return lengthened(&(Lengthener){.r = r, .loop = loop, .times = times}, value, axis, false);
}
