#include "front/frame.h"

#include <string.h>

Frame *new_frame(Evaluator *ev, const Function *function, const Loc *caller)
{
    Frame *frame = NEW(ev->ctx, Frame);
    frame->function = function;
    frame->caller = caller;
    frame->outer = ev->frame;
    frame->leaving.object = frame->stopping.object = frame->returning.object = new_bool(ev, false);
    return frame;
}

Variable *find_variable(const Frame *frame, const char *name)
{
    return map_get(&frame->variables, name, strlen(name));
}

Variable *declare_variable(Evaluator *ev, const char *name)
{
    void **slot = map_slot(ev->ctx, &ev->frame->variables, name, strlen(name));
    if (!*slot) {
        *slot = duplicate(ev->ctx, &(Variable){.name = name}, sizeof(Variable));
        PUSH(ev->ctx, ev->frame->declared, *slot);
    }
    return *slot;
}

void bind(Evaluator *ev, Variable *variable, Object *object)
{
    if (variable->object == object)
        return;
    PUSH(ev->ctx, ev->frame->trail, (Binding){variable, variable->object});
    variable->object = object;
    /* A constant is shared by all who need it, so no one name suits it. */
    if (object && is_tile(object) && !object->value->name && !ev->frame->function->is_library &&
        !defined_by(object->value, OP_CONST))
        object->value->name = variable->name;
}

Bindings rewind_trail(Evaluator *ev, int mark)
{
    Bindings *trail = &ev->frame->trail;
    Bindings changes = {0};
    begin_visits(ev);
    for (int i = mark; i < trail->count; i++) {
        Variable *variable = trail->items[i].variable;
        if (!first_visit(ev, variable))
            continue;
        PUSH(ev->ctx, changes, (Binding){variable, variable->object});
        variable->object = trail->items[i].object;
    }
    trail->count = mark;
    return changes;
}

void begin_visits(Evaluator *ev)
{
    ev->frame->visit++;
}

bool first_visit(Evaluator *ev, Variable *variable)
{
    bool first = variable->visit != ev->frame->visit;
    variable->visit = ev->frame->visit;
    return first;
}

bool is_readable(const Object *object)
{
    return object && object->kind != OBJ_OUT_OF_SCOPE && object->kind != OBJ_CONFLICT;
}
