/* The function, its blocks and its control flow. */
#include <string.h>

#include "analysis/roots.h"
#include "ir/buffer.h"
#include "linalg/writer.h"

/* ---- What regions take and give. A pointer that may lie in any of several memories brings its memref along. ---- */

typedef struct {
    const char *name, *type;
} Slot;

typedef VEC(Slot) Slots;

static bool brings_memory(const Value *value)
{
    return value->type.scalar == TY_PTR && pointer_root(value) == ANY_ROOT;
}

/* `values`, as they are passed to `receivers`. If `memories` has an entry yet, it must be matched; else it is set. */
static Slots passed_slots(Writer *w, const Inst *inst, int count, Value *const *values, Value *const *receivers,
                          Memory *memories)
{
    Slots slots = {0};
    for (int i = 0; i < count; i++) {
        Slot slot = {name_of(w, values[i]), mlir_type(w, &values[i]->type)};
        PUSH(w->ctx, slots, slot);
        if (!brings_memory(receivers[i]))
            continue;
        Memory memory = memory_of(w, values[i]);
        if (memories[i].name)
            require_like_memories(w, inst, memories[i], memory);
        memories[i] = memory;
        PUSH(w->ctx, slots, (Slot){memory.name, memory_type(w, memory)});
    }
    return slots;
}

/* New names for `values`, which `bind_slots` gives them once their region is open. */
static Slots new_slots(Writer *w, int count, Value *const *values, const Memory *memories)
{
    Slots slots = {0};
    for (int i = 0; i < count; i++) {
        PUSH(w->ctx, slots, (Slot){fresh_name(w, values[i]->name), mlir_type(w, &values[i]->type)});
        if (brings_memory(values[i]))
            PUSH(w->ctx, slots, (Slot){fresh_name(w, "memory"), memory_type(w, memories[i])});
    }
    return slots;
}

static void bind_slots(Writer *w, int count, Value *const *values, const Memory *memories, const Slots *slots)
{
    for (int i = 0, at = 0; i < count; i++) {
        bind_value(w, values[i], slots->items[at++].name);
        if (brings_memory(values[i]))
            bind_memory(w, values[i], (Memory){slots->items[at++].name, memories[i].stored});
    }
}

typedef enum { NAMES, TYPES, DECLARATIONS } Listing;

static const char *list_slots(Writer *w, const Slots *slots, Listing listing)
{
    Text list = {.ctx = w->ctx};
    for (int i = 0; i < slots->count; i++)
        add_listed(&list, "%s%s%s", listing == TYPES ? "" : slots->items[i].name, listing == DECLARATIONS ? ": " : "",
                   listing == NAMES ? "" : slots->items[i].type);
    return text_string(&list);
}

static const char *list_starts(Writer *w, const Slots *parameters, const Slots *starts)
{
    Text list = {.ctx = w->ctx};
    for (int i = 0; i < starts->count; i++)
        add_listed(&list, "%s = %s", parameters->items[i].name, starts->items[i].name);
    return text_string(&list);
}

static const char *assigned_to(Writer *w, const Slots *results)
{
    return results->count ? format_string(w->ctx, "%s = ", list_slots(w, results, NAMES)) : "";
}

static void write_terminator(Writer *w, const char *op, const Slots *slots)
{
    if (slots->count)
        write_line(w, "%s %s : %s", op, list_slots(w, slots, NAMES), list_slots(w, slots, TYPES));
    else
        write_line(w, "%s", op);
}

static bool accumulates_in_place(const Writer *w, const Value *next, const Value *param)
{
    return defined_by(next, OP_DOT) && next->def->args[2] == param && w->uses[param->id] == 1;
}

/* Bufferization wants a loop to yield the very buffers that it was given, so each tile is copied into its parameter.
 * One that is itself a parameter is set aside first, since it may be overwritten. */
static void copy_into_parameters(Writer *w, const Inst *loop, Slots *yielded)
{
    Carried carried = loop_carried(loop);
    for (int aside = 1; aside >= 0; aside--) {
        for (int i = 0, at = 0; i < carried.count; at += 1 + brings_memory(carried.param[i]), i++) {
            const Value *next = carried.next[i];
            Slot *slot = &yielded->items[at];
            if (!next->type.rank || accumulates_in_place(w, next, carried.param[i]) || (aside && next->def))
                continue;
            const char *into = aside ? write_op(w, "tensor.empty() : %s", slot->type) : name_of(w, carried.param[i]);
            slot->name = write_op(w, "linalg.copy ins(%s : %s) outs(%s : %s) -> %s", slot->name, slot->type, into,
                                  slot->type, slot->type);
        }
    }
}

static void write_body(Writer *w, const Inst *inst, const Block *block, Memory *memories)
{
    write_block(w, block);
    Slots yielded = passed_slots(w, inst, inst->nresults, block->last->args, inst->results, memories);
    if (is_loop(inst))
        copy_into_parameters(w, inst, &yielded);
    if (yielded.count || inst->op == OP_WHILE)
        write_terminator(w, "scf.yield", &yielded);
}

/* ---- Control flow ---- */

/* The branches are written first, since they decide the types of the memories that they give. */
static void write_if(Writer *w, const Inst *inst)
{
    const char *condition = name_of(w, inst->args[0]);
    Memory *memories = NEW_ARRAY(w->ctx, Memory, inst->nresults);
    Text branches = {.ctx = w->ctx}, *outside = w->out;
    w->out = &branches;
    open_region(w, "%s", "");
    write_body(w, inst, inst->blocks[0], memories);
    if (inst->nresults || inst->blocks[1]->first != inst->blocks[1]->last) {
        next_region(w, "else");
        write_body(w, inst, inst->blocks[1], memories);
    }
    close_region(w, "");
    w->out = outside;
    Slots results = new_slots(w, inst->nresults, inst->results, memories);
    const char *types = results.count ? format_string(w->ctx, " -> (%s)", list_slots(w, &results, TYPES)) : "";
    write_line(w, "%sscf.if %s%s {", assigned_to(w, &results), condition, types);
    text_add(w->out, strchr(text_string(&branches), '\n') + 1);
    bind_slots(w, inst->nresults, inst->results, memories, &results);
}

static void write_for(Writer *w, const Inst *inst)
{
    Carried carried = loop_carried(inst);
    const Value *counter = inst->blocks[0]->params[0];
    const char *bounds[FOR_CARRIED], *index = fresh_name(w, "i");
    for (int i = 0; i < FOR_CARRIED; i++)
        bounds[i] = index_of(w, inst->args[i]);
    Memory *memories = NEW_ARRAY(w->ctx, Memory, carried.count);
    Slots starts = passed_slots(w, inst, carried.count, carried.init, carried.param, memories);
    Slots parameters = new_slots(w, carried.count, carried.param, memories);
    Slots results = new_slots(w, carried.count, inst->results, memories);
    const char *carrying = format_string(w->ctx, " iter_args(%s) -> (%s)", list_starts(w, &parameters, &starts),
                                         list_slots(w, &results, TYPES));
    open_region(w, "%sscf.for %s = %s to %s step %s%s", assigned_to(w, &results), index, bounds[FOR_START],
                bounds[FOR_STOP], bounds[FOR_STEP], carried.count ? carrying : "");
    const char *narrowed =
        format_string(w->ctx, "arith.index_cast %s : index to %s", index, mlir_type(w, &counter->type));
    bind_value(w, counter, write_named(w, counter->name, narrowed));
    bind_name(w, &w->bindings[counter->id].as_index, index);
    bind_slots(w, carried.count, carried.param, memories, &parameters);
    write_body(w, inst, inst->blocks[0], memories);
    close_region(w, "");
    bind_slots(w, carried.count, inst->results, memories, &results);
}

/* Bufferization lets a test pass on no tensors but its own parameters, so the tiles from `first` on go as buffers. */
static void pass_as_buffers(Writer *w, int count, Value *const *values, int first, Slots *slots, bool is_sender)
{
    for (int i = 0, at = 0; i < count; at += 1 + brings_memory(values[i]), i++) {
        const Type *type = &values[i]->type;
        Slot *slot = &slots->items[at];
        if (i >= first && type->rank)
            *slot =
                (Slot){is_sender ? tile_to_buffer(w, slot->name, type) : slot->name, container_type(w, "memref", type)};
    }
}

/* The body sees what the test defines. What is PURE it can compute again; the rest is passed on. */
static void write_while(Writer *w, const Inst *inst)
{
    Carried carried = loop_carried(inst);
    const Block *test = inst->blocks[0];
    VEC(Value *) passed = {0};
    for (int i = 0; i < carried.count; i++)
        PUSH(w->ctx, passed, carried.param[i]);
    FOR_INSTS(inner, test)
        for (int i = 0; i < inner->nresults && !is_pure(inner); i++)
            PUSH(w->ctx, passed, inner->results[i]);
    Memory *memories = NEW_ARRAY(w->ctx, Memory, passed.count);
    Slots starts = passed_slots(w, inst, carried.count, carried.init, carried.param, memories);
    Slots parameters = new_slots(w, carried.count, carried.param, memories);

    Text regions = {.ctx = w->ctx}, *outside = w->out;
    w->out = &regions;
    open_region(w, "%s", "");
    bind_slots(w, carried.count, carried.param, memories, &parameters);
    write_block(w, test);
    const char *condition = format_string(w->ctx, "scf.condition(%s)", name_of(w, test->last->args[0]));
    Slots onward = passed_slots(w, inst, passed.count, passed.items, passed.items, memories);
    pass_as_buffers(w, passed.count, passed.items, carried.count, &onward, true);
    write_terminator(w, condition, &onward);
    next_region(w, "do");
    Slots received = new_slots(w, passed.count, passed.items, memories);
    pass_as_buffers(w, passed.count, passed.items, carried.count, &received, false);
    write_label(w, list_slots(w, &received, DECLARATIONS));
    bind_slots(w, passed.count, passed.items, memories, &received);
    for (int i = carried.count; i < passed.count; i++) {
        Value *tile = passed.items[i];
        if (tile->type.rank)
            bind_value(w, tile, buffer_to_tile(w, tile->name, name_of(w, tile), &tile->type));
    }
    write_body(w, inst, inst->blocks[1], memories);
    close_region(w, "");
    w->out = outside;

    Slots results = new_slots(w, passed.count, passed.items, memories);
    write_line(w, "%sscf.while (%s) : (%s) -> (%s) {", assigned_to(w, &results), list_starts(w, &parameters, &starts),
               list_slots(w, &starts, TYPES), list_slots(w, &onward, TYPES));
    text_add(w->out, strchr(text_string(&regions), '\n') + 1);
    bind_slots(w, carried.count, inst->results, memories, &results);
}

/* ---- Blocks ---- */

static const char *quoted(Writer *w, const char *string)
{
    Text text = {.ctx = w->ctx};
    for (const unsigned char *c = (const unsigned char *)string; *c; c++)
        text_printf(&text, *c < ' ' || *c > '~' || *c == '"' || *c == '\\' ? "\\%02X" : "%c", *c);
    return format_string(w->ctx, "\"%s\"", text_string(&text));
}

static void write_assert(Writer *w, const Inst *inst)
{
    const char *holds;
    Nest nest = open_fused_loops(w, &inst->args[0]->type, 1, inst->args, &holds);
    write_line(w, "cf.assert %s, %s", holds, quoted(w, inst->attr.text ? inst->attr.text : ""));
    close_element_loops(w, &nest);
}

static Scalar stored_as(const Value *pointer)
{
    return pointer->type.pointee == TY_I1 ? TY_I8 : pointer->type.pointee;
}

static void write_private_array(Writer *w, const Value *pointer)
{
    Memory memory = {.stored = stored_as(pointer)};
    Type type = with_scalar(buffer_type(pointer), memory.stored);
    memory.name = write_op(w, "memref.cast %s : %s to %s", write_buffer(w, &type), container_type(w, "memref", &type),
                           memory_type(w, memory));
    bind_value(w, pointer, index_constant(w, 0));
    bind_memory(w, pointer, memory);
}

static void write_inst(Writer *w, const Inst *inst)
{
    if (access_of(&w->accesses, inst)) {
        write_access(w, inst);
        return;
    }
    switch (inst->op) {
    case OP_IF: write_if(w, inst); break;
    case OP_FOR: write_for(w, inst); break;
    case OP_WHILE: write_while(w, inst); break;
    case OP_ASSERT: write_assert(w, inst); break;
    case OP_BUFFER: write_private_array(w, inst->results[0]); break;
    case OP_ASSUME:
    case OP_AWAIT_EARLIER:
    case OP_LAUNCH_DEPENDENTS:
    case OP_BARRIER: /* a program is one thread */
    case OP_YIELD: break;
    default:
        for (int i = 0; i < inst->nresults; i++)
            if ((w->standalone[inst->results[i]->id] && inst->op != OP_CONST) || !is_pure(inst))
                name_of(w, inst->results[i]);
    }
}

void write_block(Writer *w, const Block *block)
{
    FOR_INSTS(inst, block)
        write_inst(w, inst);
}

/* ---- The function ---- */

static const char *what_is_unexportable(const Inst *inst)
{
    if (inst->op == OP_CLOCK)
        return "reading the clock";
    if (inst->op == OP_PRINT || inst->op == OP_ASM)
        return inst->op == OP_PRINT ? "tl.device_print" : "inline PTX";
    for (int i = 0; (inst->op == OP_REDUCE || inst->op == OP_SCAN) && i < inst->nargs; i++)
        if (inst->args[i]->type.scalar == TY_PTR)
            return "a reduction or a scan of pointers";
    const Type *to = inst->nresults ? &inst->results[0]->type : NULL;
    if (!to || to->scalar != TY_PTR)
        return NULL;
    if (inst->op == OP_CONST || (inst->op == OP_BITCAST && inst->args[0]->type.scalar != TY_PTR))
        return "a pointer made from an integer";
    if (inst->op == OP_BITCAST && scalar_bytes(to->pointee) != scalar_bytes(inst->args[0]->type.pointee))
        return "a cast between pointers to elements of different sizes";
    return NULL;
}

/* Refuse what cannot be exported, and note in `stored` the arrays that need to be seen as integers: MLIR can compare
 * and swap nothing else. */
static void survey(Writer *w, const Block *block, Scalar *stored)
{
    FOR_INSTS(inst, block) {
        if (what_is_unexportable(inst))
            refuse_export(w, inst, what_is_unexportable(inst));
        for (int i = 0; i < inst->nblocks; i++)
            survey(w, inst->blocks[i], stored);
        if (inst->op != OP_ATOMIC && inst->op != OP_ATOMIC_CAS)
            continue;
        int root = pointer_root(inst->args[ARG_POINTER]), bits = scalar_bits(inst->results[0]->type.scalar);
        for (int i = 0; i < w->body->nparams; i++)
            if ((i == root || root == ANY_ROOT) && scalar_bits(stored[i]) == bits && !is_plain_atomic(inst, stored[i]))
                stored[i] = int_scalar(bits, true);
    }
}

static const char *bind_parameters(Writer *w, const Scalar *stored)
{
    Text list = {.ctx = w->ctx};
    for (int i = 0; i < w->body->nparams; i++) {
        const Value *param = w->body->params[i];
        bool is_pointer = param->type.scalar == TY_PTR;
        Memory memory = {fresh_name(w, param->name), stored[i]};
        add_listed(&list, "%s: %s", memory.name, is_pointer ? memory_type(w, memory) : mlir_type(w, &param->type));
        bind_value(w, param, is_pointer ? index_constant(w, 0) : memory.name);
        if (is_pointer)
            bind_memory(w, param, memory);
    }
    for (int is_id = 0; is_id < 2; is_id++) {
        for (int axis = 0; axis < 3; axis++) {
            const char *name = format_string(w->ctx, "%s_%c", is_id ? "program_id" : "num_programs", 'x' + axis);
            add_listed(&list, "%s: i32", w->grid[is_id][axis] = fresh_name(w, name));
        }
    }
    return text_string(&list);
}

const char *linalg_export(Kernel *kernel, Unstructured unstructured)
{
    Context *ctx = kernel->ctx;
    Text body = {.ctx = ctx};
    Writer w = {.ctx = ctx, .unstructured = unstructured, .body = kernel->body, .out = &body, .depth = FUNCTION_DEPTH};
    w.maps = w.constants = body;
    Scalar *stored = NEW_ARRAY(ctx, Scalar, w.body->nparams);
    for (int i = 0; i < w.body->nparams; i++)
        stored[i] = stored_as(w.body->params[i]);
    survey(&w, w.body, stored);

    int first_derived = kernel->nvalues;
    w.accesses = describe_accesses(kernel);
    w.standalone = find_standalone(&w, kernel, first_derived);
    w.uses = count_uses(kernel);
    w.bindings = NEW_ARRAY(ctx, Binding, kernel->nvalues);
    const char *parameters = bind_parameters(&w, stored);
    write_block(&w, w.body);
    return format_string(ctx, "%smodule {\n  func.func @%s(%s) {\n%s%s    return\n  }\n}\n", text_string(&w.maps),
                         is_bare_name(kernel->name) ? kernel->name : quoted(&w, kernel->name), parameters,
                         text_string(&w.constants), text_string(&body));
}
