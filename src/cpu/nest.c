/* Computing the elements of tiles inside a loop nest. */
#include "cpu/nest.h"

#include "analysis/roots.h"
#include "support/bits.h"

enum {
    LEAST_RUN = 4, /* in shorter rows, finding the runs costs more than it saves */
    LONG_RUN = 16,
};

void open_nest(Nest *nest, Emitter *e, const Type *shape)
{
    *nest = (Nest){.e = e, .index = {.axis = -1, .scale = 1}, .extent = 1};
    nest->head = nest->setup = nest->lanes = nest->after = (Text){.ctx = e->ctx};
    for (int axis = 0; axis < shape->rank; axis++) {
        nest->index.at[axis] = "0";
        if (shape->shape[axis] == 1)
            continue;
        if (nest->index.axis >= 0) {
            if (nest->extent > 2) /* clang would unroll whole nests, which takes long and gains nothing */
                c_line(e, "#pragma GCC unroll 1");
            nest->index.at[nest->index.axis] = open_c_loop(e, nest->extent);
            nest->loops++;
        }
        nest->index.at[axis] = "j";
        nest->index.axis = axis;
        nest->extent = shape->shape[axis];
    }
    nest->outside = e->out;
    nest->depth = e->depth;
    e->program.work += e->trips * (uint64_t)type_elements(shape);
}

void write_in(Nest *nest, Text *section)
{
    nest->e->out = section;
    nest->e->depth = nest->depth + (section != nest->outside) + (section == &nest->lanes);
}

static void write_lanes(Nest *nest, const char *loop)
{
    Emitter *e = nest->e;
    if (!nest->in_order && nest->extent >= LEAST_RUN)
        c_line(e, "#pragma omp simd%s", nest->clause ? nest->clause : "");
    c_line(e, "for (%s) {", loop);
    if (nest->block)
        c_line(e, "int k = block * %d + in_block;", nest->block);
    text_add(e->out, text_string(&nest->lanes));
    c_line(e, "}");
}

/* The mask shows the compiler that no index wraps, without which it would not vectorise. */
static void write_blocks(Nest *nest)
{
    Emitter *e = nest->e;
    c_line(e, "int blocks = (u32)n / %d & 0xFFFF;", nest->block);
    c_line(e, "for (int block = 0; block < blocks; block++) {");
    write_lanes(nest, TEXT(e, "int in_block = 0; in_block < %d; in_block++", nest->block));
    c_line(e, "}");
    c_line(e, "int block = blocks;");
    write_lanes(nest, TEXT(e, "int in_block = 0; in_block < (n & %d); in_block++", nest->block - 1));
}

void close_nest(Nest *nest)
{
    Emitter *e = nest->e;
    e->out = nest->outside;
    e->depth = nest->depth;
    c_line(e, "for (int j = 0, n; j < %d; j += n) {", nest->extent);
    c_line(e, nest->has_runs ? "n = %d - j;" : "n = %d;", nest->extent);
    text_add(e->out, text_string(&nest->head));
    if (nest->guard)
        c_line(e, "if (!%s) continue;", nest->guard);
    text_add(e->out, text_string(&nest->setup));
    if (nest->block)
        write_blocks(nest);
    else if (nest->lanes.size)
        write_lanes(nest, "int k = 0; k < n; k++");
    text_add(e->out, text_string(&nest->after));
    for (int i = 0; i <= nest->loops; i++)
        c_line(e, "}");
}

const char *lane_text(Nest *nest, Term term, Scalar scalar)
{
    if (term.kind != LINEAR)
        return term.text;
    write_in(nest, &nest->lanes);
    return new_variable(nest->e, c_type(scalar), TEXT(nest->e, "%s + k * %s", term.text, term.step));
}

bool has_long_runs(const Nest *nest)
{
    return nest->extent >= LONG_RUN;
}

const char *shorten_flat_run(Nest *nest, Term term)
{
    if (term.kind != VARYING || !term.flat)
        return NULL;
    write_in(nest, &nest->head);
    const char *length = new_variable(nest->e, "int", "n");
    c_line(nest->e, "if (%s) n = 1;", term.flat);
    return length;
}

/* In 64 bits, so that the compiler need not fear that the sum wraps. */
const char *lane_offset(Nest *nest, const Type *layout, const Index *index)
{
    const char *offset = "0";
    for (int axis = 0; axis < layout->rank; axis++)
        offset = add_scaled(nest->e, offset, index->at[axis], elements_after(layout, axis));
    if (index->axis < 0)
        return offset;
    return add_scaled(nest->e, offset, "(long)k", index->scale * elements_after(layout, index->axis));
}

const char *run_offset(Nest *nest, const Type *layout)
{
    Index first = nest->index;
    first.axis = -1;
    return lane_offset(nest, layout, &first);
}

static Term new_term(Nest *nest, bool varies, Scalar scalar, const char *expression)
{
    write_in(nest, varies ? &nest->lanes : &nest->head);
    return (Term){.kind = varies ? VARYING : UNIFORM, .text = new_variable(nest->e, c_type(scalar), expression)};
}

static Term read_stored(Nest *nest, const Value *tile, const Type *layout, const Index *index)
{
    const char *home = nest->e->homes[tile->id];
    Term term = new_term(nest, index->axis >= 0, tile->type.scalar,
                         TEXT(nest->e, "%s[%s]", home, lane_offset(nest, layout, index)));
    if (index->axis >= 0 && index->scale * elements_after(layout, index->axis) == 1) {
        Index first = *index;
        first.axis = -1;
        const char *offset = lane_offset(nest, layout, &first), *padding = nest->e->paddings[tile->id];
        term.memory = TEXT(nest->e, "(%s + %s)", home, offset);
        if (padding) {
            term.flat = new_term(nest, false, TY_I1, TEXT(nest->e, "%s >= %s", offset, padding)).text;
            c_line(nest->e, "if (!%s && %s + n > %s) n = %s - (%s);", term.flat, offset, padding, padding, offset);
            nest->has_runs = true;
        }
    }
    return term;
}

static Term evaluate(Nest *nest, const Value *value, const Index *index);

/* ---- Views ---- */

static Index operand_index(Emitter *e, const Inst *view, const Index *index)
{
    const Type *from = &view->args[0]->type, *to = &view->results[0]->type;
    Index result = {.axis = -1, .scale = index->scale};
    for (int axis = 0; axis < from->rank; axis++)
        result.at[axis] = "0";
    for (int axis = 0; axis < to->rank && from->rank; axis++) {
        int source = view->op == OP_PERMUTE   ? view->attr.list[axis]
                     : view->op == OP_RESHAPE ? enclosing_axis(view, axis)
                                              : axis;
        if (to->shape[axis] == 1 || from->shape[source] == 1)
            continue;
        int scale = view->op == OP_RESHAPE ? elements_after(to, axis) / elements_after(from, source) : 1;
        result.at[source] = add_scaled(e, result.at[source], index->at[axis], scale);
        if (axis == index->axis) {
            result.axis = source;
            result.scale *= scale;
        }
    }
    if (view->op == OP_SLICE)
        result.at[view->attr.axis] = add_scaled(e, result.at[view->attr.axis], TEXT(e, "%d", view->attr.start), 1);
    return result;
}

static Term compute_view(Nest *nest, const Inst *view, const Index *index)
{
    if (view->op == OP_RESHAPE && !only_splits_axes(view))
        return read_stored(nest, view->args[0], &view->results[0]->type, index);
    Index source = operand_index(nest->e, view, index);
    return evaluate(nest, view->args[0], &source);
}

static Term compute_iota(Nest *nest, const Index *index)
{
    Term first = new_term(nest, false, TY_I32, index->at[0]);
    if (index->axis < 0)
        return first;
    Term linear = {.kind = LINEAR, .text = first.text, .step = TEXT(nest->e, "%d", index->scale)};
    return nest->extent >= LEAST_RUN ? linear : (Term){.kind = VARYING, .text = lane_text(nest, linear, TY_I32)};
}

/* GCC 12 reads the wrong elements when it vectorises a gather whose index comes from a comparison. Hence volatile. */
static const char *gathered(Emitter *e, Scalar scalar, const char *address)
{
    return TEXT(e, "*(const volatile %s *)(%s)", c_memory_type(scalar), address);
}

static Term compute_gather(Nest *nest, const Inst *gather, const Index *index)
{
    const Value *source = gather->args[0];
    int axis = gather->attr.axis;
    Term chosen = evaluate(nest, gather->args[1], index);
    Index from = *index;
    from.at[axis] = TEXT(nest->e, "(u32)%s %% %d", lane_text(nest, chosen, TY_I32), source->type.shape[axis]);
    if (from.axis == axis)
        from.axis = -1;
    const char *address = TEXT(nest->e, "&%s[%s]", nest->e->homes[source->id], lane_offset(nest, &source->type, &from));
    const char *element = gathered(nest->e, source->type.scalar, address);
    return new_term(nest, from.axis >= 0 || chosen.kind != UNIFORM, source->type.scalar, element);
}

/* ---- Loads ---- */

/* A pointer to the lanes. What is masked off or not contiguous is first copied to where it is contiguous. */
static const char *stream_load(Nest *nest, Scalar scalar, Term address, Term mask, const char *other)
{
    Emitter *e = nest->e;
    const char *type = c_memory_type(scalar);
    int size = scalar_bytes(scalar);
    write_in(nest, &nest->setup);
    const char *pointer = new_variable(e, TEXT(e, "const %s *", type), TEXT(e, "(const %s *)%s", type, address.text));
    c_line(e, "if (__builtin_expect(!%s || %s != %d, 0)) {", mask.text, address.step, size);
    const char *copy = lease_scratch(e, scalar, nest->extent, e->position);
    c_line(e, "if (%s) routines->copy(%s, %d, %s, %s, n, %d);", mask.text, copy, size, pointer, address.step, size);
    c_line(e, "else fill_vectors(%s, %s, n, %d);", copy, bits_text(e, scalar, other), size);
    c_line(e, "%s = %s;", pointer, copy);
    c_line(e, "}");
    return pointer;
}

/* Where a deferred load finds its elements: in its array, or else where they were saved. */
static Term deferred_address(Nest *nest, const Inst *load, Term address, const Index *index)
{
    Emitter *e = nest->e;
    const Value *tile = load->results[0];
    const char *is_apart = is_access_apart_text(e, load);
    Index first = *index;
    if (address.kind == LINEAR)
        first.axis = -1;
    const char *saved = TEXT(e, "(u64)(%s + %s)", e->homes[tile->id], lane_offset(nest, &tile->type, &first));
    Term chosen =
        new_term(nest, address.kind != LINEAR, TY_PTR, TEXT(e, "%s ? %s : %s", is_apart, address.text, saved));
    if (address.kind != LINEAR)
        return chosen;
    const char *step = TEXT(e, "%s ? %s : %d", is_apart, address.step, scalar_bytes(tile->type.scalar));
    return (Term){.kind = LINEAR, .text = chosen.text, .step = new_variable(e, "i64", step)};
}

static Term compute_load(Nest *nest, const Inst *load, const Term *operands, const Index *index)
{
    Emitter *e = nest->e;
    Scalar scalar = load->results[0]->type.scalar;
    Term address = operands[ARG_POINTER], mask = operands[ARG_MASK], other = operands[ARG_VALUE];
    bool is_deferred = e->fusion.tiles[load->results[0]->id].deferred && e->homes[load->results[0]->id];
    if (is_deferred)
        address = deferred_address(nest, load, address, index);
    else
        nest->roots |= root_bit(pointer_root(load->args[ARG_POINTER]));
    const char *otherwise = lane_text(nest, other, scalar), *loaded;
    if (address.kind == LINEAR && mask.kind == UNIFORM) {
        const char *pointer = stream_load(nest, scalar, address, mask, other.kind == UNIFORM ? otherwise : "0");
        if (!is_deferred)
            PUSH(e->ctx, nest->streams, (Stream){pointer, scalar_bytes(scalar)});
        loaded = TEXT(e, "%s[k]", pointer);
        if (other.kind == UNIFORM) {
            Term term = new_term(nest, true, scalar, loaded);
            term.memory = pointer;
            term.flat = is_constant(load->args[ARG_MASK], 1) ? NULL : TEXT(e, "!%s", mask.text);
            return term;
        }
    } else if (address.kind == VARYING) {
        loaded = gathered(e, scalar, address.text);
    } else {
        loaded = TEXT(e, "*(const %s *)%s", c_memory_type(scalar), lane_text(nest, address, TY_PTR));
    }
    bool varies = address.kind != UNIFORM || mask.kind != UNIFORM || other.kind != UNIFORM;
    nest->reads_anywhere |= varies && (address.kind != LINEAR || mask.kind != UNIFORM);
    return new_term(nest, varies, scalar, TEXT(e, "%s ? %s : %s", mask.text, loaded, otherwise));
}

/* ---- Any element ---- */

/* GCC 12 vectorises no loop that uses a condition from outside it, so this one seems to depend on the lane. */
static const char *lane_condition(Nest *nest, Term uniform)
{
    Term bound = new_term(nest, false, TY_I32, TEXT(nest->e, "opaque(%s ? INT32_MAX : 0)", uniform.text));
    return new_term(nest, true, TY_I1, TEXT(nest->e, "k < %s", bound.text)).text;
}

/* The same for a choice between floats, which then takes one instruction. */
static const char *blended(Nest *nest, Term uniform, Term yes, Term no)
{
    Term ones = new_term(nest, false, TY_U32, TEXT(nest->e, "opaque(-%s)", uniform.text));
    return TEXT(nest->e, "fp32_of_bits((bits_of_fp32(%s) & %s) | (bits_of_fp32(%s) & ~%s))", yes.text, ones.text,
                no.text, ones.text);
}

/* An fp16 as an fp32, or NULL if there is no quicker way than the usual. Compilers do not vectorise with the
 * processor's own conversions, but a routine has them. */
static const char *quickly_widened(Nest *nest, Term half)
{
    Emitter *e = nest->e;
    if (half.unrounded)
        return TEXT(e, "round_as_fp16(%s)", half.unrounded);
    if (!half.memory || !has_long_runs(nest))
        return NULL;
    write_in(nest, &nest->setup);
    const char *wide = lease_scratch(e, TY_F32, nest->extent, e->position);
    c_line(e, "routines->widen_fp16s(%s, %s, n);", wide, half.memory);
    return TEXT(e, "%s[k]", wide);
}

static bool is_cast(const Inst *inst, Scalar from, Scalar to)
{
    return inst->op == OP_CAST && inst->args[0]->type.scalar == from && inst->results[0]->type.scalar == to;
}

static const char *flat_condition(Term term)
{
    return term.kind == UNIFORM ? "1" : term.flat;
}

static const char *flat_result(Nest *nest, const Inst *inst, const Term *operands)
{
    const char *all = "1";
    if (inst->op == OP_SELECT && operands[0].kind == UNIFORM) {
        const char *yes = flat_condition(operands[1]), *no = flat_condition(operands[2]);
        all = yes || no ? TEXT(nest->e, "%s ? %s : %s", operands[0].text, yes ? yes : "0", no ? no : "0") : NULL;
    } else {
        for (int i = 0; all && i < inst->nargs; i++)
            all = flat_condition(operands[i]) ? TEXT(nest->e, "%s && %s", all, flat_condition(operands[i])) : NULL;
    }
    return all ? new_term(nest, false, TY_I1, all).text : NULL;
}

static Term compute_lanewise(Nest *nest, const Inst *inst, const Term *operands)
{
    bool all_uniform = true, any_varying = false;
    for (int i = 0; i < inst->nargs; i++) {
        all_uniform &= operands[i].kind == UNIFORM;
        any_varying |= operands[i].kind == VARYING;
    }
    Term result;
    if (!all_uniform && !any_varying && follow_linear(nest, inst, operands, &result))
        return result;
    const char *lanes[3], *wide = is_cast(inst, TY_F16, TY_F32) ? quickly_widened(nest, operands[0]) : NULL;
    if (wide) {
        result = new_term(nest, true, TY_F32, wide);
        result.flat = operands[0].flat;
        return result;
    }
    if (inst->op == OP_SELECT && inst->results[0]->type.scalar == TY_F32 && any_varying &&
        operands[0].kind == UNIFORM) {
        result = new_term(nest, true, TY_F32, blended(nest, operands[0], operands[1], operands[2]));
        result.flat = flat_result(nest, inst, operands);
        return result;
    }
    for (int i = 0; i < inst->nargs; i++) {
        Scalar scalar = inst->args[i]->type.scalar;
        bool is_outer_condition = scalar == TY_I1 && operands[i].kind == UNIFORM && !all_uniform;
        lanes[i] = is_outer_condition ? lane_condition(nest, operands[i]) : lane_text(nest, operands[i], scalar);
    }
    result = new_term(nest, !all_uniform, inst->results[0]->type.scalar, lanewise_text(nest->e, inst, lanes));
    if (!all_uniform && is_cast(inst, TY_F32, TY_F16) && inst->attr.rounding <= ROUND_NEAREST)
        result.unrounded = operands[0].text;
    result.flat = all_uniform ? NULL : flat_result(nest, inst, operands);
    return result;
}

static Term compute(Nest *nest, const Inst *inst, const Index *index)
{
    if (has_flag(inst, VIEW))
        return compute_view(nest, inst, index);
    if (inst->op == OP_IOTA)
        return compute_iota(nest, index);
    if (inst->op == OP_GATHER)
        return compute_gather(nest, inst, index);
    Term operands[3] = {0};
    nest->keeps_rows_whole &= inst->op != OP_LOAD;
    for (int i = 0; i < inst->nargs; i++)
        operands[i] = evaluate(nest, inst->args[i], index);
    return inst->op == OP_LOAD ? compute_load(nest, inst, operands, index) : compute_lanewise(nest, inst, operands);
}

static Term evaluate(Nest *nest, const Value *value, const Index *index)
{
    Emitter *e = nest->e;
    if (!value->type.rank)
        return (Term){.kind = UNIFORM, .text = e->homes[value->id]};
    Text key = {.ctx = e->ctx};
    text_printf(&key, "%d %d %d", value->id, index->axis, index->scale);
    for (int axis = 0; axis < value->type.rank; axis++)
        text_printf(&key, ",%s", index->at[axis]);
    const Term *known = map_get(&nest->terms, key.data, key.size);
    if (known)
        return *known;

    const TilePlan *plan = &e->fusion.tiles[value->id];
    Term term = plan->stored && !plan->recomputed ? read_stored(nest, value, &value->type, index)
                                                  : compute(nest, value->def, index);
    *map_slot(e->ctx, &nest->terms, key.data, key.size) = duplicate(e->ctx, &term, sizeof term);
    return term;
}

Term element_of(Nest *nest, const Value *value)
{
    return evaluate(nest, value, &nest->index);
}

Term computed_element(Nest *nest, const Value *tile)
{
    return compute(nest, tile->def, &nest->index);
}

const char *lane_of(Nest *nest, const Value *value)
{
    return lane_text(nest, element_of(nest, value), value->type.scalar);
}
