#include "gpu/schedule/dots.h"

#include <string.h>

#include "analysis/effects.h"
#include "gpu/schedule/candidates.h"
#include "gpu/schedule/misaligned.h"

enum { MAX_DECODING_DEPTH = 20 };

KernelFacts gather_facts(Kernel *kernel)
{
    KernelFacts known = {.kernel = kernel, .accesses = describe_accesses_loosely(kernel)};
    known.facts = analyze_facts(kernel);
    return known;
}

const Inst *end_of_product(const Inst *dot)
{
    for (const Inst *inst = dot; inst; inst = inst->next)
        if (is_dot(inst) && inst->args[DOT_C]->def == dot)
            dot = inst;
    return dot;
}

/* ---- The instruction ---- */

typedef struct {
    const char *cause, *remedy;
} Obstacle;

static Obstacle obstacle_to_tensor_cores(const Schedule *s, const Inst *dot)
{
    const Type *a = &dot->args[DOT_A]->type;
    int depth = a->shape[a->rank - 1];
    if (a->scalar == TY_F64)
        return (Obstacle){"fp64 does not go to the tensor cores", NULL};
    if ((a->scalar != TY_F32 || dot->attr.tf32) && depth * scalar_bytes(a->scalar) >= DOT_STEP_BYTES)
        return (Obstacle){0};
    /* Operands that the tensor cores will not get may have been widened by now. */
    const Inst *widening = defined_by(dot->args[DOT_A], OP_CAST);
    int least = DOT_STEP_BYTES / scalar_bytes(widening ? widening->args[0]->type.scalar : a->scalar);
    if (depth < least || a->scalar != TY_F32 || dot->attr.tf32)
        return (Obstacle){format_string(s->ctx, "K is %d, too short for the tensor cores", depth),
                          format_string(s->ctx, "make K at least %d", least)};
    return (Obstacle){"the tensor cores have no IEEE fp32", "pass input_precision=\"tf32\" or \"tf32x3\""};
}

static bool is_padded_buffer(const Schedule *s, Value *operand)
{
    const Inst *load = defined_by(under_permutes(operand, &(int){0}), OP_BUFFER_LOAD);
    const char *layout = load ? load->args[0]->def->attr.text : NULL;
    return layout ? strchr(layout, ':') != NULL : load && s->options->shared_layout == SHARED_PADDED;
}

static Obstacle obstacle_to_tcgen05(const Schedule *s, const Inst *dot)
{
    enum { FRAGMENT_ELEMENTS = 16 * MMA_COLUMNS };
    if (type_elements(&dot->args[DOT_C]->type) < s->candidate.warps * FRAGMENT_ELEMENTS)
        return (Obstacle){"some warps would have no sums of their own", "lower num_warps"};
    if (dot->attr.span && scalar_is_fp8(dot->args[DOT_A]->type.scalar))
        return (Obstacle){"it is not known how many bits tcgen05 keeps of a sum of fp8",
                          "leave out max_num_imprecise_acc"};
    return (Obstacle){objection(s, USE_TCGEN05, NULL, NULL), NULL};
}

/* For the product as it stands, or else transposed. The same goes for tcgen05. */
static Obstacle obstacle_to_wgmma(const Schedule *s, const Inst *dot, bool is_transposed)
{
    const Type *c = &dot->args[DOT_C]->type;
    bool is_later = has(s->target, HAS_TCGEN05);
    int rows = c->shape[is_transposed], columns = c->shape[!is_transposed], least = MMA_COLUMNS << is_later;
    const char *name = optimization_names[async_mma_of(s)];
    if (!has(s->target, HAS_ASYNC_MMA))
        return (Obstacle){"this GPU has no wgmma", NULL};
    if (c->rank > 2)
        return (Obstacle){format_string(s->ctx, "%s takes no batch", name), "loop over the batch"};
    if (s->candidate.warps < WARPGROUP_WARPS)
        return (Obstacle){format_string(s->ctx, "%s needs four warps", name), "raise num_warps"};
    if (rows < WGMMA_ROWS || columns < least)
        return (Obstacle){format_string(s->ctx, "the result is %d by %d, and %s needs %d by %d", rows, columns, name,
                                        WGMMA_ROWS, least),
                          "use a larger tile"};
    if (is_padded_buffer(s, dot->args[is_transposed ? DOT_A : DOT_B]))
        return (Obstacle){
            format_string(s->ctx, "%s would need a copy of the padded buffer, which costs more than it gains", name),
            "leave the buffer's layout to the compiler"};
    return is_later ? obstacle_to_tcgen05(s, dot) : (Obstacle){objection(s, USE_WGMMA, NULL, NULL), NULL};
}

DotUnit best_unit(const Schedule *s, const Inst *dot)
{
    if (obstacle_to_tensor_cores(s, dot).cause)
        return DOT_FMA;
    return obstacle_to_wgmma(s, dot, false).cause ? DOT_MMA : DOT_WGMMA;
}

/* Whether the tile is computed element by element, on each trip, from what is loaded. */
static bool is_decoded(const Value *value, const Block *body, int depth)
{
    const Inst *def = value->def;
    if (value->block != body || !value->type.rank || defined_by(value, OP_LOAD) || defined_by(value, OP_IOTA))
        return true;
    if (defined_by(value, OP_GATHER) && depth)
        return is_decoded(def->args[1], body, depth - 1);
    bool decoded = def && depth && (has_flag(def, LANEWISE | VIEW) || def->op == OP_CONCAT);
    for (int i = 0; decoded && i < def->nargs; i++)
        decoded = (i && def->args[i] == def->args[0]) || is_decoded(def->args[i], body, depth - 1);
    return decoded;
}

bool is_decoded_operand(const Inst *dot, int operand)
{
    const Value *value = under_permutes(dot->args[operand], &(int){0});
    return value->block == dot->parent && !defined_by(value, OP_LOAD) &&
           is_decoded(value, dot->parent, MAX_DECODING_DEPTH);
}

int sum_registers(const Schedule *s, const Inst *dot)
{
    return type_elements(&dot->results[0]->type) >> thread_bit_count(s);
}

bool has_large_sums(const Schedule *s, const Inst *dot)
{
    return sum_registers(s, dot) >= tuning_of(s)->producer.crowding;
}

/* Whether the loop only carries the sum from one trip's dot to the next. */
static bool runs_on(const Inst *dot)
{
    const Inst *loop = dot->parent->owner;
    Carried carried = loop && loop->op == OP_FOR ? loop_carried(loop) : (Carried){0};
    for (int i = 0; i < carried.count; i++)
        if (under_permutes(carried.next[i], &(int){0}) == dot->results[0])
            return under_permutes(dot->args[DOT_C], &(int){0}) == carried.param[i];
    return false;
}

static int steps_of(const Inst *dot)
{
    const Type *a = &dot->args[DOT_A]->type;
    return a->shape[1] * scalar_bytes(a->scalar) / DOT_STEP_BYTES;
}

static void set_parts(Schedule *s, Inst *dot, int each)
{
    const Type *a = &dot->args[DOT_A]->type;
    int registers = type_bytes(a) / 4 >> thread_bit_count(s);
    dot->attr.count = min_int(steps_of(dot), max_int(2, registers / each));
}

void shrink_parts(Schedule *s, Inst *dot)
{
    set_parts(s, dot, tuning_of(s)->part_registers / 2);
}

/* Each part of K is decoded while the tensor cores multiply the part before. */
static void choose_parts(Schedule *s, Inst *dot)
{
    if (steps_of(dot) < 2 || dot->attr.span || !is_only_dot(dot) || !runs_on(dot) || !is_decoded_operand(dot, DOT_A) ||
        !decide(s, USE_STEPWISE_DECODING, dot->loc, NULL, NULL))
        return;
    set_parts(s, dot, tuning_of(s)->part_registers >> has_large_sums(s, dot));
}

static void choose_in_block(Schedule *s, const Block *block)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            choose_in_block(s, inst->blocks[i]);
        if (inst->op != OP_DOT)
            continue;
        DotUnit unit = inst->attr.unit = best_unit(s, inst);
        inst->attr.tcgen05 = unit == DOT_WGMMA && has(s->target, HAS_TCGEN05);
        inst->attr.decodes_b = unit == DOT_MMA && is_decoded_operand(inst, DOT_B) && !is_decoded_operand(inst, DOT_A);
        if (unit == DOT_MMA && !has(s->target, HAS_ASYNC_MMA))
            continue;
        Obstacle obstacle = unit == DOT_FMA ? obstacle_to_tensor_cores(s, inst) : obstacle_to_wgmma(s, inst, false);
        decide(s, async_mma_of(s), inst->loc, obstacle.cause, NULL);
        last_decision(s)->remedy = obstacle.remedy;
        if (unit == DOT_WGMMA && !is_tcgen05(inst))
            choose_parts(s, inst);
    }
}

void choose_dot_units(Kernel *kernel, Schedule *s)
{
    choose_in_block(s, kernel->body);
    unsigned flags = any_inst(kernel->body, is_tcgen05) ? analyze_effects(kernel)->whole.flags : 0;
    if (flags & WAITS)
        give_up_tcgen05(s, "the kernel may wait for a program that is itself waiting for tensor memory");
    if (flags & NAMES_LAUNCH)
        give_up_tcgen05(s, "inline PTX may keep some threads from a product that needs them all");
}

/* ---- Transposition ----
 * wgmma reads B only from shared memory, and for tf32 and bytes only with K contiguous, but it takes A from registers
 * in any order. So the transposed product is computed when B lies the wrong way, as in a row-major product, has to
 * be decoded first, as quantised weights have, or has rows that must be shifted into place. */

static bool needs_contiguous_k(const Schedule *s, const Inst *dot)
{
    Scalar scalar = dot->args[DOT_A]->type.scalar;
    return (scalar_bytes(scalar) == 1 && !has(s->target, HAS_TCGEN05)) || (dot->attr.tf32 && scalar == TY_F32);
}

/* Whether the operand is loaded in the dot's block, and is contiguous along K or else across it. */
static bool is_loaded(const KernelFacts *known, const Inst *dot, int operand, bool along_k)
{
    int k = inner_axis_of(dot, operand);
    const Inst *load = defined_by(under_permutes(dot->args[operand], &k), OP_LOAD);
    int axis = load && load->parent == dot->parent ? contiguous_axis(known->facts, load) : NO_AXIS;
    return axis != NO_AXIS && (axis == k) == along_k;
}

/* Whether B may as well come in registers: each warpgroup needs rows of its own. */
static bool can_share_out_b(const Schedule *s, const Inst *dot)
{
    int columns = dot->results[0]->type.shape[1], warpgroups = s->candidate.warps / WARPGROUP_WARPS;
    return is_only_dot(dot) && best_unit(s, dot) == DOT_WGMMA && columns >= WGMMA_ROWS * warpgroups;
}

/* Whether B would get unaligned staging, and A needs none. A lone warpgroup does better with cp.async of words. */
static bool shifts_b(const Schedule *s, const KernelFacts *known, const Inst *dot)
{
    for (int i = DOT_A; i <= DOT_B; i++)
        if (!is_loaded(known, dot, i, true) &&
            (!is_loaded(known, dot, i, false) || (i == DOT_A && needs_contiguous_k(s, dot))))
            return false;
    const Inst *a = under_permutes(dot->args[DOT_A], &(int){0})->def;
    const Inst *b = under_permutes(dot->args[DOT_B], &(int){0})->def;
    bool copies_words = s->candidate.warps == WARPGROUP_WARPS &&
                        type_bytes(&dot->args[DOT_B]->type) <= tuning_of(s)->misaligned.bytes_in_words;
    int axis = contiguous_axis(known->facts, b);
    return can_share_out_b(s, dot) && !may_be_misaligned(known, a, contiguous_axis(known->facts, a), VECTOR_BYTES) &&
           may_be_misaligned(known, b, axis, copies_words ? MIN_COPY_BYTES : WIDE_COPY_BYTES) &&
           is_seen_misaligned(known, b, axis, WIDE_COPY_BYTES);
}

static const char *why_b_needs_registers(const Schedule *s, const KernelFacts *known, const Inst *dot)
{
    if (shifts_b(s, known, dot))
        return "B's rows are misaligned";
    if (!is_loaded(known, dot, DOT_A, true))
        return NULL;
    if (needs_contiguous_k(s, dot) && is_loaded(known, dot, DOT_B, false))
        return "B is not contiguous along K";
    return is_decoded_operand(dot, DOT_B) && can_share_out_b(s, dot) ? "B is decoded on each trip" : NULL;
}

bool choose_transposition(Schedule *s, const KernelFacts *known, const Inst *dot)
{
    const Inst *loop = dot->parent->owner;
    if (!loop || loop->op != OP_FOR || is_block_scaled(dot) || best_unit(s, dot) == DOT_FMA ||
        obstacle_to_wgmma(s, dot, true).cause)
        return false;
    const char *reason = why_b_needs_registers(s, known, dot);
    if ((!reason && !is_forced(s, USE_TRANSPOSITION)) || !decide(s, USE_TRANSPOSITION, dot->loc, NULL, NULL))
        return false;
    last_decision(s)->detail = reason;
    return true;
}
