/* A producer runs ahead of the other threads, and must still read what it would have read in step with them.
 *
 * Mostly it reads only what the kernel never writes. A store that might reach one of its loads, as any does through a
 * pointer that came from memory, goes through a gate. The consumers make such a store only once the producer has passed
 * it, and the producer waits for it only if the addresses turn out to overlap. */
#include "analysis/slice.h"
#include "gpu/passes/streams.h"

typedef struct {
    Context *ctx;
    const Streams *streams;
    Hazards *hazards;
    Slice slice; /* what the producer computes */
} Needs;

/* NULL unless a few scalars bound the addresses of the access. */
static const Access *bounded_access(const Streams *streams, const Inst *inst)
{
    const Access *access = access_of(&streams->accesses, inst);
    return access && access->base && !access->gather ? access : NULL;
}

static void add_hazard(Needs *n, const Inst *inst)
{
    if (is_hazard(n->hazards, inst))
        return;
    PUSH(n->ctx, *n->hazards, inst);
    for (const Inst *around = inst->parent->owner; around; around = around->parent->owner)
        add_conditions(&n->slice, around);
    const Access *access = bounded_access(n->streams, inst);
    if (!access)
        return;
    add_to_slice(&n->slice, access->base);
    add_to_slice(&n->slice, access->exact);
    for (const AccessAxis *axis = access->axes; axis < access->axes + access->type.rank; axis++) {
        add_to_slice(&n->slice, axis->offset);
        add_to_slice(&n->slice, axis->stride);
        add_to_slice(&n->slice, axis->modulus);
    }
}

/* A gate inside a stream would hold the producer to one trip ahead, and the engine's stores end unobserved. */
static bool gate_stores(Needs *n, const Block *block, AliasSet read)
{
    bool can = true;
    FOR_INSTS(inst, block) {
        if (!(inst_effects(n->streams->effects, inst).writes & read))
            continue;
        can &= inst->nblocks ? !stream_of(n->streams, inst) : inst->op == OP_STORE;
        for (int i = 0; i < inst->nblocks; i++)
            can &= gate_stores(n, inst->blocks[i], read);
        if (!inst->nblocks)
            add_hazard(n, inst);
    }
    return can;
}

static bool gate_load(Needs *n, const Inst *load)
{
    AliasSet read = inst_effects(n->streams->effects, load).reads;
    if (!(n->streams->effects->whole.writes & read))
        return true;
    add_hazard(n, load);
    return gate_stores(n, n->streams->body, read);
}

static bool can_produce(Needs *n, const Value *value)
{
    const Inst *inst = value->def;
    add_sources(&n->slice, value);
    if (!inst || inst->op == OP_IF || is_loop(inst))
        return true;
    if (inst->op == OP_LOAD)
        return gate_load(n, inst);
    return has_flag(inst, PURE) && inst->op != OP_DOT && inst->op != OP_ASM;
}

bool find_hazards(const Kernel *kernel, const Streams *streams, Hazards *hazards)
{
    Needs n = {.ctx = kernel->ctx, .streams = streams, .hazards = hazards, .slice = new_slice(kernel)};
    /* A signal is no obstacle: what the producer has read for the other threads has landed before they send it. */
    bool safe = !(streams->effects->whole.flags & ~SIGNALS);
    for (int i = 0; i < streams->list.count; i++) {
        const Stream *stream = streams->list.items[i];
        for (const Inst *around = stream->loop; around; around = around->parent->owner)
            add_conditions(&n.slice, around);
        for (int j = 0; j < stream->feeds.count; j++) {
            const Inst *load = stream->feeds.items[j].load;
            add_to_slice(&n.slice, load->args[ARG_POINTER]);
            add_to_slice(&n.slice, load->args[ARG_MASK]);
            safe &= gate_load(&n, load);
        }
    }
    for (int i = 0; safe && i < n.slice.values.count; i++)
        safe = can_produce(&n, n.slice.values.items[i]);
    return safe;
}

bool is_hazard(const Hazards *hazards, const Inst *inst)
{
    for (int i = 0; i < hazards->count; i++)
        if (hazards->items[i] == inst)
            return true;
    return false;
}

/* ---- Building ---- */

/* The addresses of the first and the last byte that the access may touch. `access` may be NULL. */
static void bound_addresses(Rewriter *r, const Access *access, Value **bounds)
{
    Builder *b = &r->b;
    Type number = scalar_type(TY_U64), count = scalar_type(TY_I64);
    bounds[0] = build_int(b, number, 0);
    bounds[1] = build_bits(b, number, UINT64_MAX);
    for (int is_last = 0; access && is_last < 2; is_last++) {
        Value *pointer = rewritten(r, access->base);
        for (int i = 0; i < access->type.rank; i++) {
            const AccessAxis *axis = &access->axes[i];
            Value *stride = rewritten(r, axis->stride);
            Value *first = axis->modulus ? build_int(b, count, 0) : rewritten(r, axis->offset);
            Value *last = axis->modulus ? rewritten(r, axis->modulus)
                                        : build_with_int(b, OP_ADD, first, access->type.shape[i] - 1);
            pointer = build_binary(b, OP_ADDPTR, pointer,
                                   build_binary(b, is_last ? OP_MAX : OP_MIN, build_binary(b, OP_MUL, first, stride),
                                                build_binary(b, OP_MUL, last, stride)));
        }
        Value *address = build_with_int(b, OP_ADD, build_bitcast(b, pointer, number),
                                        is_last ? scalar_bytes(access->type.scalar) - 1 : 0);
        bounds[is_last] = build_select(b, rewritten(r, access->exact), address, bounds[is_last]);
    }
}

void build_gate(Builder *b, GateStep step)
{
    build_inst(b, OP_GATE, 0, NULL, 0, NULL, &(Attr){.start = (int)step});
}

void build_gate_for(Rewriter *r, const Streams *streams, const Inst *access, GateStep step)
{
    Value *bounds[2];
    bound_addresses(r, access ? bounded_access(streams, access) : NULL, bounds);
    build_inst(&r->b, OP_GATE, COUNT_OF(bounds), bounds, 0, NULL, &(Attr){.start = (int)step});
}
