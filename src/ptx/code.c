#include "ptx/code.h"

#include <stdio.h>
#include <string.h>

#include "support/bits.h"

enum { PATIENCE = 12 };
enum { MAX_STEPS = 1000000 }; /* NVIDIA's assembler would need many minutes for as much */

void start_code(Code *c, Context *ctx)
{
    *c = (Code){.ctx = ctx, .version = 81, .declarations = {.ctx = ctx}, .locals = {.ctx = ctx}};
    c->scope = c->root = NEW(ctx, Scope);
    c->root->barrier = "bar.sync 0";
}

static const char *intern(Code *c, const char *text, size_t size)
{
    void **slot = map_slot(c->ctx, &c->names, text, size);
    if (!*slot)
        *slot = duplicate(c->ctx, text, size + 1);
    return *slot;
}

const char *spell(Code *c, const char *format, ...)
{
    char text[256];
    va_list args;
    va_start(args, format);
    int size = vsnprintf(text, sizeof text, format, args);
    va_end(args);
    ENSURE(c->ctx, size >= 0 && size < (int)sizeof text);
    return intern(c, text, (size_t)size);
}

int width_bits(Width width)
{
    return width == PRED ? 1 : 8 << width;
}

Reg *variable(Code *c, Width width)
{
    Reg *reg = NEW(c->ctx, Reg);
    reg->id = c->registers.count;
    reg->width = width;
    reg->scope = reg->declared_in = c->scope;
    reg->ones = low_mask(width_bits(width));
    PUSH(c->ctx, c->registers, reg);
    return reg;
}

Reg *variable_from(Code *c, Reg *value)
{
    Reg *reg = variable(c, value->width);
    set_variable(c, reg, value);
    return reg;
}

Reg *literal(Code *c, Width width, uint64_t bits)
{
    const uint64_t key[] = {width, bits & low_mask(width_bits(width))};
    void **slot = map_slot(c->ctx, &c->literals, key, sizeof key);
    if (!*slot) {
        Reg *reg = variable(c, width);
        reg->scope = c->root;
        reg->is_literal = reg->is_constant = true;
        reg->ones = reg->bits = key[1];
        *slot = reg;
    }
    return *slot;
}

static const char *move_text(Width width)
{
    static const char *const texts[] = {"mov.pred", "mov.b16", "mov.b32", "mov.b64"};
    return texts[width];
}

void insert_step(Scope *scope, Step *step, Step *before)
{
    step->next = before;
    step->prev = before ? before->prev : scope->last;
    *(step->prev ? &step->prev->next : &scope->first) = step;
    *(before ? &before->prev : &scope->last) = step;
}

void remove_step(Scope *scope, Step *step)
{
    *(step->prev ? &step->prev->next : &scope->first) = step->next;
    *(step->next ? &step->next->prev : &scope->last) = step->prev;
}

static void place_step(Scope *scope, Step *step);

void settle(Reg *reg)
{
    if (!reg || !reg->pending)
        return;
    Step *step = reg->pending;
    reg->pending = NULL;
    place_step(reg->scope, step);
}

static void place_step(Scope *scope, Step *step)
{
    for (int i = step->ndefs; i < step->noperands; i++)
        settle(step->operands[i]);
    settle(step->guard);
    insert_step(scope, step, NULL);
}

static Step *new_step(Code *c, StepKind kind, const char *text, int ndefs, int noperands, Reg *const *operands)
{
    if (++c->nsteps > MAX_STEPS)
        fail(c->ctx, c->loc,
             "the kernel comes to more than %d PTX instructions; use smaller tiles, more warps or less unrolling",
             MAX_STEPS);
    Step *step = NEW(c->ctx, Step);
    step->kind = kind;
    step->text = text;
    step->ndefs = ndefs;
    step->noperands = noperands;
    step->operands = noperands ? duplicate(c->ctx, operands, (size_t)noperands * sizeof(Reg *)) : NULL;
    step->loc = c->loc;
    return step;
}

Step *add_step(Code *c, StepKind kind, Reg *guard, const char *text, int ndefs, int noperands, Reg *const *operands)
{
    if (guard && guard->is_constant && !guard->bits)
        return NULL;
    Step *step = new_step(c, kind, text, ndefs, noperands, operands);
    step->guard = guard && guard->is_constant ? NULL : guard;
    place_step(c->scope, step);
    return step;
}

void add_effect(Code *c, const char *text)
{
    add_step(c, STEP_EFFECT, NULL, text, 0, 0, NULL);
}

void set_variable(Code *c, Reg *to, Reg *from)
{
    if (from->is_constant)
        from = literal(c, from->width, from->bits);
    if (to != from)
        add_step(c, STEP_MOVE, NULL, move_text(to->width), 1, 2, (Reg *[]){to, from});
}

void set_variables(Code *c, int count, Reg *const *to, Reg *const *from)
{
    Map targets = {0};
    Reg **sources = NEW_ARRAY(c->ctx, Reg *, count);
    for (int i = 0; i < count; i++)
        if (to[i] != from[i])
            *map_slot(c->ctx, &targets, &to[i]->id, sizeof(int)) = to[i];
    for (int i = 0; i < count; i++) {
        settle(from[i]);
        sources[i] = map_get(&targets, &from[i]->id, sizeof(int)) ? variable_from(c, from[i]) : from[i];
    }
    for (int i = 0; i < count; i++)
        set_variable(c, to[i], sources[i]);
}

bool scope_encloses(const Scope *outer, const Scope *inner)
{
    while (inner->depth > outer->depth)
        inner = inner->parent;
    return inner == outer;
}

static Scope *home_of_pure_step(const Code *c, int depth_of_operands)
{
    Scope *home = c->scope;
    for (Scope *s = c->scope; s->depth > depth_of_operands && !(s->flags & SCOPE_COLD); s = s->parent)
        if (s->flags & SCOPE_HOISTS)
            home = s->parent;
    return home;
}

Reg *compute(Code *c, Width width, const char *text, Reg *x, Reg *y, Reg *z)
{
    const void *const key[] = {intern(c, text, strlen(text)), x, y, z};
    void **slot = map_slot(c->ctx, &c->shared_steps, (const void *)key, sizeof key);
    if (*slot && scope_encloses(((Reg *)*slot)->scope, c->scope))
        return *slot;

    Reg *result = variable(c, width), *operands[] = {result, x, y, z};
    int count = 1, depth = 0, patience = PATIENCE;
    for (; count < COUNT_OF(operands) && operands[count]; count++) {
        depth = max_int(depth, operands[count]->scope->depth);
        if (operands[count]->pending && !operands[count]->is_constant)
            patience = min_int(patience, operands[count]->patience - 1);
    }
    result->scope = result->declared_in = home_of_pure_step(c, depth);
    Step *step = new_step(c, STEP_VALUE, text, 1, count, operands);
    step->is_pure = true;
    if (patience > 0 && patience < PATIENCE) {
        result->pending = step;
        result->patience = patience;
    } else {
        place_step(result->scope, step);
    }
    *slot = result;
    return result;
}

Reg *unhurried(Code *c, Reg *value)
{
    Reg *copy = variable(c, value->width);
    copy->pending = new_step(c, STEP_MOVE, move_text(value->width), 1, 2, (Reg *[]){copy, value});
    copy->patience = PATIENCE;
    return copy;
}

Reg *constant(Code *c, Width width, uint64_t bits)
{
    Reg *value = literal(c, width, bits);
    if (!value->in_register) {
        Reg *reg = value->in_register = variable(c, width);
        reg->scope = reg->declared_in = c->root;
        reg->is_constant = true;
        reg->ones = reg->bits = value->bits;
        reg->pending = new_step(c, STEP_VALUE, move_text(width), 1, 2, (Reg *[]){reg, value});
        reg->pending->loc = NULL;
    }
    return value->in_register;
}

Scope *open_scope(Code *c, int flags)
{
    Scope *scope = NEW(c->ctx, Scope);
    *scope = (Scope){.parent = c->scope, .depth = c->scope->depth + 1, .flags = flags};
    return c->scope = scope;
}

Scope *close_scope(Code *c)
{
    Scope *scope = c->scope;
    c->scope = scope->parent;
    return scope;
}

static void add_construct(Code *c, StepKind kind, Reg *guard, Scope *first, Scope *second)
{
    Step *step = new_step(c, kind, NULL, 0, 0, NULL);
    step->guard = guard;
    step->inner[0] = first;
    step->inner[1] = second;
    place_step(c->scope, step);
}

void add_if(Code *c, Reg *condition, Scope *then, Scope *otherwise)
{
    add_construct(c, STEP_IF, condition, then, otherwise);
}

void add_loop(Code *c, Scope *head, Reg *again, Scope *tail)
{
    add_construct(c, STEP_LOOP, again, head, tail);
}

void rescope(Code *c, int count, Reg *const *variables)
{
    for (int i = 0; i < count; i++)
        variables[i]->scope = c->scope;
}

Scope *uniform_scope(const Code *c)
{
    Scope *uniform = c->scope;
    for (Scope *s = c->scope; s; s = s->parent)
        if (s->flags & SCOPE_DIVERGENT)
            uniform = s->parent;
    return uniform;
}

Region *shared_region(Code *c, int bytes, int alignment)
{
    Region *region = NEW(c->ctx, Region);
    *region = (Region){.bytes = bytes, .alignment = alignment, .offset = variable(c, B32), .first_use = -1};
    region->offset->is_literal = true;
    region->offset->scope = c->root;
    PUSH(c->ctx, c->regions, region);
    return region;
}

static void mark_access(Code *c, StepKind kind, Access access)
{
    Step *step = new_step(c, kind, NULL, 0, 0, NULL);
    step->access = access;
    place_step(c->scope, step);
}

void begin_access(Code *c, Access access)
{
    mark_access(c, STEP_BEGIN_ACCESS, access);
}

void end_access(Code *c, Access access)
{
    mark_access(c, STEP_END_ACCESS, access);
}

bool has_step(const Scope *scope, StepKind kind)
{
    for (const Step *step = scope ? scope->first : NULL; step; step = step->next)
        if (step->kind == kind || has_step(step->inner[0], kind) || has_step(step->inner[1], kind))
            return true;
    return false;
}
