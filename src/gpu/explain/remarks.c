/* What the back end decided, in the user's terms. The lowering notes how it cut each access into vectors; all else is
 * read off the final IR. */
#include "gpu/explain/blame.h"
#include "gpu/lower/lower.h"

typedef struct {
    Lowering *l;
    Remarks remarks;
    bool in_producer; /* whose loops repeat those of the other threads */
    bool behind_bulk; /* in the branch for the tiles that the copy engine cannot bring */
} Reporter;

void note_vectors(Lowering *l, const Vectors *v)
{
    if (l->options->explain)
        *map_slot(l->ctx, &l->noted_vectors, (const void *)&v->inst, sizeof v->inst) = duplicate(l->ctx, v, sizeof *v);
}

static void add_remark(Reporter *r, const Inst *inst, Remark remark, Blame blame)
{
    remark.at = inst->loc;
    remark.cause = blame.cause;
    remark.remedy = blame.remedy;
    PUSH(r->l->ctx, r->remarks, remark);
}

static int buffers_of(const Value *ring)
{
    return ring->def->attr.stages;
}

/* ---- Accesses ---- */

/* The vector could be wider, and its address would be aligned, but the threads do not hold enough of it. */
static Blame blame_layout(const Lowering *l, const Vectors *v)
{
    int elements = type_elements(&v->inst->args[ARG_POINTER]->type), threads = l->options->num_warps * WARP_SIZE;
    if (elements / threads * v->element_bytes < VECTOR_BYTES)
        return (Blame){format_string(l->ctx, "%d threads share only %d elements", threads, elements),
                       "use a larger tile or fewer warps"};
    if (v->inst->op == OP_BUFFER_COPY)
        return (Blame){"the view's elements are not in aligned runs of 16 bytes along the same axis",
                       "pad by multiples of 16 bytes, and start slices on them"};
    if (v->inst->op == OP_RING_FILL)
        return (Blame){"the tensor cores need this operand contiguous along K, so the copy transposes it",
                       "store the operand with K as its last axis"};
    return (Blame){"the tile keeps the layout of a dot or of tiles with wider elements, which saves a conversion",
                   NULL};
}

static Blame blame_width(const Lowering *l, const Vectors *v)
{
    const Value *pointer = v->inst->args[ARG_POINTER];
    const ValueFacts *facts = l->plan->facts;
    bool is_one_address = !(tile_mask(&pointer->type) & ~constant_along(&facts[pointer->id].hoped));
    if (v->alignment == VECTOR_BYTES || is_one_address)
        return (Blame){0};
    Chain chain = address_chain(l->plan, pointer);
    if (!chain.count && contiguous_chain(&facts[pointer->id].hoped, -v->element_bytes).count)
        return (Blame){"the addresses count downwards", "go upwards, and reverse the tile with tl.flip"};
    if (!chain.count)
        return blame_scattering(l->kernel, pointer);

    int bits = widest_vector_bits(l->plan, v->inst, &chain), widest = v->element_bytes << bits;
    uint32_t run = chain_mask(&chain, bits);
    if (v->alignment < v->bytes)
        return blame_alignment(l->kernel, facts, pointer, v->run, v->bytes);
    if (known_zeros(facts, pointer, run) < trailing_zeros((uint64_t)widest) && bits)
        return blame_alignment(l->kernel, facts, pointer, run, widest);
    if (v->bytes < widest)
        return v->inst->op == OP_ATOMIC || v->inst->op == OP_ATOMIC_CAS ? (Blame){0} : blame_layout(l, v);
    if (bits < chain.count)
        return (Blame){"the mask may differ from one element to the next",
                       "mask by comparing the index with a bound, and select by the rest with tl.where"};
    return (Blame){format_string(l->ctx, "only %d elements at a time are adjacent", 1 << chain.count),
                   format_string(l->ctx, "make runs of %d", VECTOR_BYTES / v->element_bytes)};
}

static Basis basis_of(const Vectors *v)
{
    if (v->bytes == v->element_bytes)
        return BASIS_PROVED;
    if (v->alignment < v->bytes)
        return BASIS_GUARDED;
    if (v->inst->attr.descriptor)
        return BASIS_PROMISED;
    return is_truth(v->is_regular, true) ? BASIS_PROVED : BASIS_GUARDED;
}

static void describe_fill(const Reporter *r, const Vectors *v, Remark *remark)
{
    const Value *target = v->inst->args[ARG_RING];
    remark->buffers = v->inst->op == OP_RING_FILL ? buffers_of(target) : copy_slots(r->l, target);
    if (v->bytes >= MIN_COPY_BYTES)
        remark->instruction = skips_first_cache(v) ? "cp.async.cg" : "cp.async.ca";
    bool is_raw = target->def->attr.raw;
    if (is_raw) {
        remark->instruction = "cp.async.cg";
        remark->bytes = VECTOR_BYTES;
    }
    if (r->behind_bulk)
        remark->detail = "for the tiles at an edge";
    else if (is_raw)
        remark->detail = "rows are copied as they lie in memory, and shifted when they are read";
    else if (v->bytes < MIN_COPY_BYTES)
        remark->detail = "through registers";
    else if (v->alignment < MIN_COPY_BYTES)
        remark->detail = "rows that are not aligned are shifted into place, through registers";
    else if (v->alignment < v->bytes)
        remark->detail = format_string(r->l->ctx, "rows that are not aligned go %d bytes at a time", v->alignment);
}

static bool makes_its_map(const Lowering *l, const Inst *inst)
{
    TensorMapPlan plan = {0};
    if (inst->op == OP_RING_BULK)
        return !launch_knows_rows(l->kernel, inst->args[BULK_ARRAY], inst->args[BULK_STRIDE], plan.strides);
    return inst->op != OP_STORE && describe_box_array(l->kernel, inst, &plan) && plan.base == MADE_BY_KERNEL;
}

static void report_bulk_copy(Reporter *r, const Inst *inst)
{
    bool is_box = inst->op == OP_BOX_LOAD || inst->op == OP_BOX_STORE;
    Remark remark = {.subject = inst->op == OP_STORE || inst->op == OP_BOX_STORE ? "store" : "load",
                     .instruction = "cp.async.bulk.tensor",
                     .bytes = VECTOR_BYTES,
                     .buffers = inst->op == OP_RING_BULK ? buffers_of(inst->args[ARG_RING]) : 0,
                     .basis = is_box ? BASIS_PROMISED : BASIS_GUARDED,
                     .detail = makes_its_map(r->l, inst)
                                   ? "whole tiles, by the copy engine, with a tensor map that the kernel makes"
                                   : "whole tiles, by the copy engine"};
    add_remark(r, inst, remark, (Blame){0});
}

static void report_access(Reporter *r, const Inst *inst)
{
    Lowering *l = r->l;
    const Vectors *v = map_get(&l->noted_vectors, (const void *)&inst, sizeof inst);
    if (!v)
        return;
    bool is_atomic = inst->op == OP_ATOMIC || inst->op == OP_ATOMIC_CAS, is_store = inst->op == OP_STORE;
    Remark remark = {
        .subject = is_atomic  ? "atomic"
                   : is_store ? "store"
                              : "load",
        .instruction = is_atomic  ? "atom.global"
                       : is_store ? "st.global"
                                  : "ld.global",
        .bytes = v->bytes,
        .basis = basis_of(v),
    };
    if (v->alignment < v->bytes)
        remark.detail = "what is not aligned is shifted into place";
    else if (!is_truth(v->is_regular, true))
        remark.detail = "a vector that a mask cuts or that wraps goes element by element";
    if (inst->op == OP_RING_FILL || inst->op == OP_BUFFER_COPY)
        describe_fill(r, v, &remark);
    if (inst == l->engine_store) {
        report_bulk_copy(r, inst);
        remark.detail = "for the tiles that the copy engine cannot take";
    }
    add_remark(r, inst, remark, blame_width(l, v));
}

/* ---- Dots ---- */

static Blame blame_unit(const Lowering *l, const Inst *dot, DotUnit unit)
{
    const Type *a = &dot->args[DOT_A]->type, *c = &dot->args[DOT_C]->type;
    if (unit == DOT_FMA && a->scalar == TY_F64)
        return (Blame){"fp64 does not go to the tensor cores", NULL};
    /* Operands that the tensor cores will not get have been widened by now. */
    const Inst *widening = defined_by(dot->args[DOT_A], OP_CAST);
    int depth = a->shape[a->rank - 1];
    int least = DOT_STEP_BYTES / scalar_bytes(widening ? widening->args[0]->type.scalar : a->scalar);
    if (unit == DOT_FMA && depth < least)
        return (Blame){format_string(l->ctx, "K is %d, too short for the tensor cores", depth),
                       format_string(l->ctx, "make K at least %d", least)};
    if (unit == DOT_FMA)
        return (Blame){"the tensor cores have no IEEE fp32", "pass input_precision=\"tf32\" or \"tf32x3\""};
    if (unit == DOT_WGMMA || l->options->arch < 90)
        return (Blame){0};
    if (c->rank > 2)
        return (Blame){"wgmma takes no batch", "loop over the batch"};
    if (l->options->num_warps * WARP_SIZE < WARPGROUP_SIZE)
        return (Blame){"wgmma needs four warps", "raise num_warps"};
    return (Blame){
        format_string(l->ctx, "the result is %d by %d, and wgmma needs %d by 8", c->shape[0], c->shape[1], WGMMA_ROWS),
        "use a larger tile"};
}

static void report_dot(Reporter *r, const Inst *dot)
{
    static const char *const instructions[] = {
        [DOT_WGMMA] = "wgmma.mma_async", [DOT_MMA] = "mma.sync", [DOT_FMA] = "fma"};
    DotUnit unit = dot_unit(dot, r->l->options);
    Remark remark = {.subject = "dot", .instruction = instructions[unit]};
    if (unit == DOT_FMA && dot->args[DOT_C]->type.scalar == TY_I32)
        remark.instruction = "mad";
    if (unit == DOT_WGMMA)
        remark.detail = format_string(r->l->ctx, "%s is in %s", dot->attr.reverse ? "computed transposed; B" : "A",
                                      takes_registers(r->l->plan, dot) ? "registers" : "shared memory");
    add_remark(r, dot, remark, blame_unit(r->l, dot, unit));
}

/* ---- Loops ---- */

/* Among the instructions that run in each trip, and not in an inner loop. */
static const Inst *find_in_trip(const Block *block, Op op)
{
    FOR_INSTS(inst, block) {
        const Inst *found = inst->op == op ? inst : NULL;
        for (int i = 0; !found && inst->op == OP_IF && i < inst->nblocks; i++)
            found = find_in_trip(inst->blocks[i], op);
        if (found)
            return found;
    }
    return NULL;
}

static const char *describe_roles(const Lowering *l, const Block *body)
{
    bool takes_turns = find_in_trip(body, OP_TURN) && has_step(l->code->root, STEP_TURN);
    return format_string(l->ctx, "an added warpgroup runs the loads%s",
                         takes_turns ? "; the other two take turns at the tensor cores" : "");
}

static void report_loop(Reporter *r, Inst *loop)
{
    static const Blame obstacles[] = {
        [OBSTACLE_INNER_LOOP] = {0},
        [OBSTACLE_WHILE] = {"the next trip of a while loop is not known in advance", "write it as a for loop"},
        [OBSTACLE_ONE_STAGE] = {"num_stages is 1", "raise num_stages"},
        [OBSTACLE_NO_DOT] = {"no load in it feeds a dot", "ask with tl.range(..., num_stages=3)"},
        [OBSTACLE_SHARED_MEMORY] = {"more buffers would not fit in shared memory", "use smaller tiles"},
        [OBSTACLE_EFFECTS] = {"it has a write, a barrier or a volatile access that a load may not pass",
                              "write to another argument than the one that is read"},
        [OBSTACLE_DEPENDENCE] = {"each load is under an `if`, or its address waits for the results of the trip before",
                                 "mask the loads, and compute their addresses from the loop's index"},
    };
    const Lowering *l = r->l;
    const Block *body = loop->blocks[loop->nblocks - 1];
    const Inst *read = find_in_trip(body, OP_RING_READ);
    if (r->in_producer || (!read && find_in_trip(body, OP_RING_FILL)))
        return;
    Remark remark = {.subject = "loop"};
    Blame blame = {0};
    if (read) {
        remark.buffers = buffers_of(read->args[0]);
        remark.detail = l->roles ? describe_roles(l, body) : NULL;
    } else if (find_in_trip(body, OP_LOAD)) {
        blame = obstacles[obstacle_to_stream(l->kernel, l->options, l->plan->facts, loop)];
    }
    add_remark(r, loop, remark, blame);
}

static void report_block(Reporter *r, const Block *block);

/* The version for strides of 1 speaks for both, and says where the other falls short of it. */
static void report_versions(Reporter *r, const Inst *choice)
{
    int first = r->remarks.count;
    Reporter general = {.l = r->l, .in_producer = r->in_producer};
    report_block(r, choice->blocks[0]);
    report_block(&general, choice->blocks[1]);
    for (int i = first; i < r->remarks.count; i++) {
        Remark *best = &r->remarks.items[i];
        for (int j = 0; j < general.remarks.count; j++) {
            const Remark *other = &general.remarks.items[j];
            if (other->at != best->at || other->bytes >= best->bytes || !other->bytes)
                continue;
            best->basis = BASIS_GUARDED;
            best->detail = format_string(r->l->ctx, "%s%sif the last axis's stride is not 1, %d bytes at a time",
                                         best->detail ? best->detail : "", best->detail ? "; " : "", other->bytes);
            break;
        }
    }
}

static void report_block(Reporter *r, const Block *block)
{
    FOR_INSTS(inst, block) {
        if (is_loop(inst))
            report_loop(r, inst);
        else if (inst->attr.guessed)
            report_versions(r, inst);
        else if (inst->op == OP_DOT)
            report_dot(r, inst);
        else if (inst->op == OP_RING_BULK || inst->op == OP_BOX_LOAD || inst->op == OP_BOX_STORE)
            report_bulk_copy(r, inst);
        else
            report_access(r, inst);
        for (int i = 0; !inst->attr.guessed && i < inst->nblocks; i++) {
            Reporter inner = *r;
            inner.in_producer |= i == 0 && inst->op == OP_IF && splits_roles(inst);
            inner.behind_bulk = i == 1 && inst->op == OP_IF && find_in_trip(inst->blocks[0], OP_RING_BULK);
            report_block(&inner, inst->blocks[i]);
            r->remarks = inner.remarks;
        }
    }
}

Remarks make_remarks(Lowering *l)
{
    Reporter r = {.l = l};
    if (l->options->explain)
        report_block(&r, l->kernel->body);
    return r.remarks;
}
