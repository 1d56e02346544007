/* The nests that write: to scratch memory, and to the kernel's arrays. */
#include "analysis/roots.h"
#include "cpu/nest.h"

static void assign_lanes(Nest *nest, const char *out, const char *offset, Term term, Scalar scalar)
{
    const char *lane = lane_text(nest, term, scalar);
    write_in(nest, &nest->lanes);
    c_line(nest->e, "%s[%s] = %s;", out, offset, lane);
}

void write_run(Nest *nest, const char *out, Term term, Scalar scalar)
{
    Emitter *e = nest->e;
    if (!term.unrounded || !has_long_runs(nest)) {
        assign_lanes(nest, out, "k", term, scalar);
        return;
    }
    write_in(nest, &nest->setup);
    const char *wide = lease_scratch(e, TY_F32, nest->extent, e->position);
    assign_lanes(nest, wide, "k", (Term){.kind = VARYING, .text = term.unrounded}, TY_F32);
    write_in(nest, &nest->after);
    c_line(e, "routines->narrow_fp16s(%s, %s, n);", out, wide);
}

/* Closes the nest. */
static void write_elements(Nest *nest, const char *out, const Type *layout, Term term)
{
    int axis = nest->index.axis;
    if (axis >= 0 && elements_after(layout, axis) == 1)
        write_run(nest, TEXT(nest->e, "(%s + %s)", out, run_offset(nest, layout)), term, layout->scalar);
    else
        assign_lanes(nest, out, lane_offset(nest, layout, &nest->index), term, layout->scalar);
    close_nest(nest);
}

void write_tile(Emitter *e, const char *out, const Type *layout, const Value *tile)
{
    Nest nest;
    open_nest(&nest, e, &tile->type);
    write_elements(&nest, out, layout, element_of(&nest, tile));
}

void fill_tile(Emitter *e, const Value *tile)
{
    const char *out = home_of(e, tile);
    Nest nest;
    open_nest(&nest, e, &tile->type);
    write_elements(&nest, out, &tile->type, computed_element(&nest, tile));
}

/* ---- Stores ---- */

/* A run goes to its array if `direct` holds, by way of `spare` if it is not contiguous there. Else it stays in `spare`.
 */
static void stream_store(Nest *nest, Scalar scalar, Term address, Term value, const char *direct, const char *spare)
{
    Emitter *e = nest->e;
    const char *pointer = TEXT(e, "%s *", c_memory_type(scalar));
    int size = scalar_bytes(scalar);
    const char *out = new_variable(
        e, pointer, TEXT(e, "%s && %s == %d ? (%s)%s : %s", direct, address.step, size, pointer, address.text, spare));
    write_run(nest, out, value, scalar);
    write_in(nest, &nest->after);
    c_line(e, "if (%s && %s != %d) routines->copy((void *)%s, %s, %s, %d, n, %d);", direct, address.step, size,
           address.text, address.step, spare, size, size);
}

/* The value comes from `staged`, unless that is NULL. */
static void store_elements(Emitter *e, const Inst *store, const char *staged)
{
    const Value *tile = store->args[ARG_VALUE];
    Scalar scalar = tile->type.scalar;
    Nest nest;
    open_nest(&nest, e, &tile->type);
    Term address = element_of(&nest, store->args[ARG_POINTER]), mask = element_of(&nest, store->args[ARG_MASK]);
    Term value = staged ? (Term){.kind = VARYING,
                                 .text = TEXT(e, "%s[%s]", staged, lane_offset(&nest, &tile->type, &nest.index))}
                        : element_of(&nest, tile);
    if (address.kind != LINEAR || mask.kind != UNIFORM) {
        nest.in_order = true; /* of several writes to one address, the last stays */
        const char *place = lane_text(&nest, address, TY_PTR);
        assign_lanes(&nest, TEXT(e, "if (%s) ((%s *)%s)", mask.text, c_memory_type(scalar), place), "0", value, scalar);
    } else {
        nest.guard = mask.text;
        write_in(&nest, &nest.setup);
        if (staged)
            c_line(e, "routines->copy((void *)%s, %s, %s + %s, %d, n, %d);", address.text, address.step, staged,
                   run_offset(&nest, &tile->type), scalar_bytes(scalar), scalar_bytes(scalar));
        else
            stream_store(&nest, scalar, address, value, "1", lease_scratch(e, scalar, nest.extent, e->position));
    }
    close_nest(&nest);
}

/* Whether the array that is written is none of those that the nest reads. */
static const char *arrays_are_apart(Nest *nest, const Inst *store)
{
    uint64_t root = root_bit(pointer_root(store->args[ARG_POINTER]));
    return root & (nest->roots | LATER_ROOTS) ? "0" : is_apart_text(nest->e, root);
}

/* Whether the whole tile is one contiguous run, which spoils none of its own loads. */
static const char *run_is_apart(Nest *nest, Term address, int size)
{
    if (nest->loops || nest->reads_anywhere)
        return "0";
    Text test = {.ctx = nest->e->ctx};
    text_printf(&test, "n == %d && %s == %d", nest->extent, address.step, size);
    for (int i = 0; i < nest->streams.count; i++) {
        const Stream *stream = &nest->streams.items[i];
        text_printf(&test, " && may_stream(%s, n * %d, (u64)%s, n * %d)", address.text, size, stream->pointer,
                    stream->element_bytes);
    }
    return text_string(&test);
}

/* Compute the value into `staged`, or straight into its array. Returns a variable that tells whether it went there. */
static const char *stage_or_store(Emitter *e, const Inst *store, const char *staged)
{
    const Value *tile = store->args[ARG_VALUE];
    const char *direct = new_variable(e, "i1", "0");
    Nest nest;
    open_nest(&nest, e, &tile->type);
    Term address = element_of(&nest, store->args[ARG_POINTER]), mask = element_of(&nest, store->args[ARG_MASK]);
    Term value = element_of(&nest, tile);
    const char *out = TEXT(e, "(%s + %s)", staged, run_offset(&nest, &tile->type));
    if (address.kind == LINEAR && mask.kind == UNIFORM) {
        const char *apart = arrays_are_apart(&nest, store);
        write_in(&nest, &nest.setup);
        c_line(e, "%s = (%s) || (%s);", direct, apart, run_is_apart(&nest, address, scalar_bytes(tile->type.scalar)));
        nest.guard = TEXT(e, "(%s || !(%s))", mask.text, apart);
        c_line(e, "if (%s && !%s) continue;", direct, mask.text);
        stream_store(&nest, tile->type.scalar, address, value, direct, out);
    } else {
        write_run(&nest, out, value, tile->type.scalar);
    }
    close_nest(&nest);
    return direct;
}

/* All loads of a tile come before its store, and arguments may overlap. So a value with fused loads goes through
 * scratch memory, unless the addresses show at run time that it need not. */
void emit_store(Emitter *e, const Inst *store)
{
    const Value *tile = store->args[ARG_VALUE];
    if (!e->fusion.tiles[tile->id].loads) {
        store_elements(e, store, NULL);
        return;
    }
    const char *staged = lease_scratch(e, tile->type.scalar, type_elements(&tile->type), e->position);
    c_line(e, "if (__builtin_expect(!%s, 0)) {", stage_or_store(e, store, staged));
    store_elements(e, store, staged);
    c_line(e, "}");
}

/* ---- Atomics and other single accesses ---- */

static const char *memory_order(const Inst *atomic)
{
    static const char *const orders[] = {[ORDER_ACQ_REL] = "__ATOMIC_ACQ_REL",
                                         [ORDER_ACQUIRE] = "__ATOMIC_ACQUIRE",
                                         [ORDER_RELEASE] = "__ATOMIC_RELEASE",
                                         [ORDER_RELAXED] = "__ATOMIC_RELAXED"};
    return orders[atomic->attr.order];
}

/* Returns the old value. The processor's atomics work on integers, so floats pass as their bits. */
static const char *update_atomically(Emitter *e, const Inst *inst, const char *const *operands)
{
    static const char *const functions[] = {[ATOMIC_ADD] = "fetch_add",
                                            [ATOMIC_AND] = "fetch_and",
                                            [ATOMIC_OR] = "fetch_or",
                                            [ATOMIC_XOR] = "fetch_xor",
                                            [ATOMIC_XCHG] = "exchange_n"};
    Scalar scalar = inst->results[0]->type.scalar;
    AtomicKind kind = inst->attr.atomic;
    const char *word = TEXT(e, "u%d", 8 * scalar_bytes(scalar)), *value = operands[ARG_VALUE];
    const char *place = TEXT(e, "(%s *)%s", word, operands[ARG_POINTER]), *order = memory_order(inst);
    if (inst->op == OP_ATOMIC_CAS) {
        const char *seen =
            new_variable(e, word, bits_text(e, inst->args[ARG_VALUE + 1]->type.scalar, operands[ARG_VALUE + 1]));
        c_line(e, "__atomic_compare_exchange_n(%s, &%s, %s, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);", place, seen,
               bits_text(e, scalar, value));
        return from_bits_text(e, scalar, seen);
    }
    if (kind == ATOMIC_LOAD)
        return from_bits_text(e, scalar, TEXT(e, "__atomic_load_n(%s, %s)", place, order));
    if (kind == ATOMIC_STORE) {
        c_line(e, "__atomic_store_n(%s, %s, %s);", place, bits_text(e, scalar, value), order);
        return "0";
    }
    if (functions[kind] && !(kind == ATOMIC_ADD && scalar_is_float(scalar)))
        return from_bits_text(
            e, scalar, TEXT(e, "__atomic_%s(%s, %s, %s)", functions[kind], place, bits_text(e, scalar, value), order));

    const char *seen = new_variable(e, word, TEXT(e, "__atomic_load_n(%s, __ATOMIC_RELAXED)", place));
    const char *old = from_bits_text(e, scalar, seen);
    const char *next = kind == ATOMIC_ADD
                           ? arithmetic_text(e, OP_ADD, scalar, (const char *[]){old, value})
                           : TEXT(e, "%s %c %s ? %s : %s", old, "><"[kind == ATOMIC_MIN], value, old, value);
    c_line(e, "while (!__atomic_compare_exchange_n(%s, &%s, %s, 1, %s, __ATOMIC_RELAXED)) continue;", place, seen,
           bits_text(e, scalar, next), order);
    return old;
}

static const char *access_element(Emitter *e, const Inst *inst, const char *const *operands)
{
    Scalar scalar = inst->results[0]->type.scalar;
    const char *result = new_variable(e, c_type(scalar), inst->op == OP_LOAD ? operands[ARG_VALUE] : "0");
    c_line(e, "if (%s) {", operands[ARG_MASK]);
    const char *found = inst->op != OP_LOAD ? update_atomically(e, inst, operands)
                                            : TEXT(e, "*(const %s%s *)%s", inst->attr.is_volatile ? "volatile " : "",
                                                   c_memory_type(scalar), operands[ARG_POINTER]);
    c_line(e, "%s = %s;", result, found);
    c_line(e, "}");
    return result;
}

/* Where nobody asks for the old values, a routine adds several neighbours at once. Returns whether it does. */
static bool add_runs_atomically(Nest *nest, const Inst *inst)
{
    Emitter *e = nest->e;
    if (inst->op != OP_ATOMIC || inst->attr.atomic != ATOMIC_ADD || inst->results[0]->type.scalar != TY_F32 ||
        e->uses[inst->results[0]->id])
        return false;
    Term address = element_of(nest, inst->args[ARG_POINTER]), mask = element_of(nest, inst->args[ARG_MASK]);
    if (address.kind != LINEAR || mask.kind != UNIFORM)
        return false;
    Term value = element_of(nest, inst->args[ARG_VALUE]);
    nest->guard = mask.text;
    write_in(nest, &nest->setup);
    const char *addends = lease_scratch(e, TY_F32, nest->extent, e->position);
    write_run(nest, addends, value, TY_F32);
    write_in(nest, &nest->after);
    c_line(e, "routines->add_atomically((void *)%s, %s, %s, n);", address.text, address.step, addends);
    return true;
}

void emit_single_accesses(Emitter *e, const Inst *inst)
{
    const Value *result = inst->results[0];
    const char *operands[4] = {0};
    if (!result->type.rank) {
        for (int i = 0; i < inst->nargs; i++)
            operands[i] = e->homes[inst->args[i]->id];
        e->homes[result->id] = access_element(e, inst, operands);
        return;
    }
    const char *out = home_of(e, result);
    Nest nest;
    open_nest(&nest, e, &result->type);
    if (add_runs_atomically(&nest, inst)) {
        close_nest(&nest);
        return;
    }
    nest.in_order = true;
    for (int i = 0; i < inst->nargs; i++)
        operands[i] = lane_of(&nest, inst->args[i]);
    write_in(&nest, &nest.lanes);
    write_elements(&nest, out, &result->type, (Term){.kind = VARYING, .text = access_element(e, inst, operands)});
}
