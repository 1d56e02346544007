/* The nests that write: to scratch memory, and to the kernel's arrays. */
#include "analysis/roots.h"
#include "cpu/nest.h"
#include "support/bits.h"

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

static void write_padded_run(Nest *nest, const char *out, Term term, Scalar scalar)
{
    const char *length = nest->extent > LONGEST_SHORT_ROW ? shorten_flat_run(nest, term) : NULL;
    int size = scalar_bytes(scalar);
    write_run(nest, out, term, scalar);
    if (!length)
        return;
    write_in(nest, &nest->after);
    c_line(nest->e, "if (n != %s) routines->copy(%s, %d, %s, 0, n = %s, %d);", length, out, size, out, length, size);
}

void write_elements(Nest *nest, const char *out, const Type *layout, Term term)
{
    int axis = nest->index.axis;
    if (axis >= 0 && elements_after(layout, axis) == 1)
        write_padded_run(nest, TEXT(nest->e, "(%s + %s)", out, run_offset(nest, layout)), term, layout->scalar);
    else
        assign_lanes(nest, out, lane_offset(nest, layout, &nest->index), term, layout->scalar);
    close_nest(nest);
}

void write_tile(Emitter *e, const char *out, const Type *layout, const Value *tile)
{
    Nest nest;
    open_nest(&nest, e, &tile->type);
    nest.keeps_rows_whole = has_whole_rows(&e->fusion, &tile->type);
    write_elements(&nest, out, layout, element_of(&nest, tile));
}

/* Returns whether it could. */
static bool load_whole_rows(Nest *nest, const Inst *load)
{
    Emitter *e = nest->e;
    const Value *tile = load->results[0];
    uint64_t other;
    if (!loads_whole_rows(&e->fusion, load) || !constant_bits(load->args[ARG_VALUE], &other))
        return false;
    Term address = element_of(nest, load->args[ARG_POINTER]), mask = element_of(nest, load->args[ARG_MASK]);
    if (address.kind != LINEAR || mask.kind != UNIFORM)
        return false;
    Scalar scalar = tile->type.scalar;
    int size = scalar_bytes(scalar);
    int filled = nest->loops ? nest->extent : (int)round_up(nest->extent, CPU_TILE_ALIGNMENT / size);
    const char *home = e->homes[tile->id], *offset = run_offset(nest, &tile->type);
    write_in(nest, &nest->setup);
    const char *out = new_variable(e, TEXT(e, "%s *", c_memory_type(scalar)), TEXT(e, "%s + %s", home, offset));
    c_line(e, "if (n == %d && %s && %s == %d) {", nest->extent, mask.text, address.step, size);
    copy_tile(e, out, TEXT(e, "(const %s *)%s", c_memory_type(scalar), address.text), nest->extent);
    c_line(e, "break;");
    c_line(e, "}");
    if (filled * size % CPU_TILE_ALIGNMENT == 0) {
        c_line(e, "if (__builtin_expect(!j && %s && %s == %d, 1)) {", mask.text, address.step, size);
        c_line(e, "begin_row(%s, %d, %s, n * %d, %#llx, %d);", out, filled * size, address.text, size,
               (unsigned long long)other, size);
        c_line(e, "continue;");
        c_line(e, "}");
    }
    c_line(e, "if (!j) {");
    c_line(e, "#pragma omp simd");
    c_line(e, "for (long k = 0; k < %d; k++) %s[k] = %s;", filled, out, constant_text(e, scalar, other));
    c_line(e, "}");
    c_line(e, "if (!%s) continue;", mask.text);
    c_line(e, "if (%s == %d) merge_run(%s, (%s) * %d, %s, n * %d);", address.step, size, home, offset, size,
           address.text, size);
    c_line(e, "else routines->copy(%s, %d, (void *)%s, %s, n, %d);", out, size, address.text, address.step, size);
    close_nest(nest);
    return true;
}

void fill_tile(Emitter *e, const Value *tile)
{
    bool overwrites = e->homes[tile->id]; /* a carried tile, from which an address may come */
    const char *out = home_of(e, tile);
    Nest nest;
    open_nest(&nest, e, &tile->type);
    if (!overwrites && load_whole_rows(&nest, tile->def))
        return;
    nest.keeps_rows_whole = has_whole_rows(&e->fusion, &tile->type);
    Term term = computed_element(&nest, tile);
    if (term.flat && !nest.loops && nest.extent > LONGEST_SHORT_ROW) {
        write_in(&nest, nest.outside);
        e->paddings[tile->id] = new_variable(e, "int", "0");
        write_in(&nest, &nest.head);
        c_line(e, "%s = %s ? j : %d;", e->paddings[tile->id], term.flat, nest.extent);
    }
    write_elements(&nest, out, &tile->type, term);
}

void save_unless_apart(Emitter *e, const Inst *load)
{
    const Value *tile = load->results[0];
    const char *out =
        lease_scratch(e, tile->type.scalar, type_elements(&tile->type), e->fusion.tiles[tile->id].last_use);
    c_line(e, "if (!(%s)) {", is_access_apart_text(e, load));
    write_tile(e, out, &tile->type, tile);
    c_line(e, "}");
    e->homes[tile->id] = out;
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
