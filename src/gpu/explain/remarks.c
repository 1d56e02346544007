/* What the back end decided, in the user's terms. The lowering notes how it cut each access into vectors; all else is
 * read off the final IR and the schedule. */
#include "gpu/explain/remarks.h"

#include "gpu/explain/blame.h"
#include "gpu/lower/copies.h"
#include "gpu/lower/global.h"
#include "gpu/schedule/tma.h"

typedef struct {
    Lowering *l;
    Remarks remarks;
    bool in_producer; /* whose loops repeat those of the other threads */
    bool behind_tma;  /* in the branch for the tiles that TMA cannot bring */
} Reporter;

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
    int elements = type_elements(&v->inst->args[ARG_POINTER]->type), threads = l->schedule->candidate.warps * WARP_SIZE;
    if (elements / threads * v->element_bytes < VECTOR_BYTES)
        return (Blame){format_string(l->ctx, "%d threads share only %d elements", threads, elements),
                       "use a larger tile or fewer warps"};
    if (v->inst->op == OP_BUFFER_COPY && !is_ring(v->inst->args[ARG_BUFFER]))
        return (Blame){"the view's elements are not in aligned runs of 16 bytes along the same axis",
                       "pad by multiples of 16 bytes, and start slices on them"};
    if (v->inst->op == OP_BUFFER_COPY)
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

    int bits = widest_vector_bits(l->plan->facts, v->inst, &chain), widest = v->element_bytes << bits;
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

/* Adds to the remark, and to the blame if that is empty, where a warp's instruction uses only part of each sector. */
static void describe_sectors(const Lowering *l, const Vectors *v, Remark *remark, Blame *blame)
{
    const Value *pointer = v->inst->args[ARG_POINTER];
    Chain chain = address_chain(l->plan, pointer);
    Layout one = drop_registers(v->layout, ~v->run);
    int bits = warp_run_bits(&one, &chain), used = v->element_bytes << bits;
    uint32_t varying = tile_mask(&pointer->type) & ~constant_along(&l->plan->facts[pointer->id].hoped);
    int runs = 1 << count_ones((thread_bits(&one, 0, LANE_BITS) | v->run) & varying & ~chain_mask(&chain, bits));
    remark->sectors = runs * max_int(1, used / SECTOR_BYTES);
    if (!chain.count || used >= SECTOR_BYTES || chain_mask(&chain, bits) == varying)
        return;
    remark->detail =
        format_string(l->ctx, "%s%swastes sectors: an instruction uses %d of their %d bytes",
                      remark->detail ? remark->detail : "", remark->detail ? "; " : "", used, SECTOR_BYTES);
    if (blame->cause)
        return;
    if (bits == chain.count)
        *blame = (Blame){format_string(l->ctx, "only %d bytes at a time are adjacent", used),
                         format_string(l->ctx, "make runs of %d elements", SECTOR_BYTES / v->element_bytes)};
    else
        *blame = (Blame){"the tile keeps the layout of the tiles that it meets, which saves a conversion", NULL};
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
    const Value *target = v->inst->args[ARG_BUFFER];
    remark->buffers = buffers_of(target);
    if (v->bytes >= MIN_COPY_BYTES)
        remark->instruction = skips_first_cache(v) ? "cp.async.cg" : "cp.async.ca";
    bool is_unaligned = target->def->attr.unaligned;
    if (is_unaligned) {
        remark->instruction = "cp.async.cg";
        remark->bytes = VECTOR_BYTES;
    }
    if (r->behind_tma)
        remark->detail = "for the tiles at an edge";
    else if (is_unaligned)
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
    if (inst->op == OP_STORE)
        return plan_of_store(l->schedule, inst)->map->base == MADE_BY_KERNEL;
    return !launch_knows_rows(l->kernel, inst->args[RECTANGLE_ARRAY], inst->args[RECTANGLE_STRIDE], &(HostProduct){0});
}

static void report_tma_copy(Reporter *r, const Inst *inst)
{
    Remark remark = {.subject = inst->op == OP_STORE ? "store" : "load",
                     .instruction = "cp.async.bulk.tensor",
                     .bytes = VECTOR_BYTES,
                     .buffers = inst->op == OP_RING_TMA ? buffers_of(inst->args[ARG_BUFFER]) : 0,
                     .basis = inst->attr.descriptor ? BASIS_PROMISED : BASIS_GUARDED,
                     .detail = makes_its_map(r->l, inst)
                                   ? "whole tiles, by TMA, with a tensor map that the kernel makes"
                                   : "whole tiles, by TMA"};
    if (inst->op == OP_RING_TMA && inst->args[ARG_BUFFER]->def->attr.unaligned)
        remark.detail =
            "TMA copies the rows of whole tiles as they lie in memory, and they are shifted when they are read";
    add_remark(r, inst, remark, (Blame){0});
}

static void report_access(Reporter *r, const Inst *inst)
{
    Lowering *l = r->l;
    const Vectors *v = map_get(&l->global->noted_vectors, (const void *)&inst, sizeof inst);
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
    if (inst->op == OP_BUFFER_COPY)
        describe_fill(r, v, &remark);
    if (inst->attr.by_tma) {
        report_tma_copy(r, inst);
        remark.detail = "for the tiles that TMA cannot take";
    }
    Blame blame = blame_width(l, v);
    describe_sectors(l, v, &remark, &blame);
    add_remark(r, inst, remark, blame);
}

/* ---- Dots ---- */

static Blame blame_refusal(const Lowering *l, Optimization what, const Inst *inst)
{
    const Decision *refusal = find_refusal(l->schedule, what, inst->loc);
    return refusal ? (Blame){refusal->cause, refusal->remedy} : (Blame){0};
}

static void report_dot(Reporter *r, const Inst *dot)
{
    static const char *const instructions[] = {
        [DOT_WGMMA] = "wgmma.mma_async", [DOT_MMA] = "mma.sync", [DOT_FMA] = "fma"};
    DotUnit unit = dot->attr.unit;
    Remark remark = {.subject = "dot", .instruction = is_tcgen05(dot) ? "tcgen05.mma" : instructions[unit]};
    if (unit == DOT_FMA && dot->args[DOT_C]->type.scalar == TY_I32)
        remark.instruction = "mad";
    if (unit == DOT_WGMMA)
        remark.detail = format_string(r->l->ctx, "%s is in %s", dot->attr.transposed ? "computed transposed; B" : "A",
                                      !takes_registers(r->l->plan, dot) ? "shared memory"
                                      : is_tcgen05(dot)                 ? "tensor memory"
                                                                        : "registers");
    add_remark(r, dot, remark, unit == DOT_WGMMA ? (Blame){0} : blame_refusal(r->l, async_mma_of(r->l->schedule), dot));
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

static void report_loop(Reporter *r, Inst *loop)
{
    const Lowering *l = r->l;
    const Block *body = loop->blocks[loop->nblocks - 1];
    const Inst *read = find_in_trip(body, OP_BUFFER_LOAD), *copy = find_in_trip(body, OP_BUFFER_COPY);
    read = is_ring_read(read) ? read : NULL;
    if (r->in_producer || (!read && copy && is_ring(copy->args[ARG_BUFFER])))
        return;
    Remark remark = {.subject = "loop"};
    Blame blame = {0};
    if (read) {
        remark.buffers = buffers_of(read->args[0]);
        const Partitions *partitions = &l->schedule->partitions;
        remark.detail = partitions->has_issuer     ? "an added warpgroup runs the loads, and an added warp the products"
                        : partitions->has_producer ? "an added warpgroup runs the loads"
                                                   : NULL;
    } else if (find_in_trip(body, OP_LOAD)) {
        blame = blame_refusal(l, USE_PIPELINING, loop);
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
        else if (inst->op == OP_RING_TMA)
            report_tma_copy(r, inst);
        else
            report_access(r, inst);
        for (int i = 0; !inst->attr.guessed && i < inst->nblocks; i++) {
            Reporter inner = *r;
            inner.in_producer |= i == 0 && inst->op == OP_IF && splits_partitions(inst);
            inner.in_producer &= i || inst->op != OP_IF || !defined_by(inst->args[0], OP_IS_ISSUER);
            inner.behind_tma = i == 1 && inst->op == OP_IF && find_in_trip(inst->blocks[0], OP_RING_TMA);
            report_block(&inner, inst->blocks[i]);
            r->remarks = inner.remarks;
        }
    }
}

Remarks make_remarks(Lowering *l)
{
    Reporter r = {.l = l};
    report_block(&r, l->kernel->body);
    return r.remarks;
}
