#include "ir/verify.h"

#include "ir/buffer.h"
#include "support/bits.h"
#include "support/text.h"

typedef struct {
    const Kernel *kernel;
    const Inst *inst;      /* the one being checked, if any */
    const Value **visible; /* by id */
    bool *defined;         /* by id */
} Verifier;

/* Sets of scalar types. */
#define ONLY(id) (1U << TY_##id)
enum {
    WIDE_INTS = ONLY(I32) | ONLY(I64) | ONLY(U32) | ONLY(U64),
    INTS = WIDE_INTS | ONLY(I8) | ONLY(I16) | ONLY(U8) | ONLY(U16),
    WIDE_FLOATS = ONLY(F32) | ONLY(F64),
    FLOATS = WIDE_FLOATS | ONLY(F16) | ONLY(BF16),
    FP8S = ONLY(F8E4M3) | ONLY(F8E5M2),
    NUMBERS = ONLY(I1) | INTS | FLOATS | FP8S,
    OFFSETS = ONLY(I32) | ONLY(I64),
};

static _Noreturn void reject(const Verifier *v, const char *rule)
{
    Context *ctx = v->kernel->ctx;
    const Inst *inst = v->inst;
    Text text = {.ctx = ctx};
    text_add(&text, inst ? op_info[inst->op].text : "the kernel");
    for (int i = 0; inst && i < inst->nargs; i++)
        text_printf(&text, "%s%s", i ? ", " : " of ", inst->args[i] ? type_text(ctx, &inst->args[i]->type) : "nothing");
    for (int i = 0; inst && i < inst->nresults; i++)
        text_printf(&text, "%s%s", i ? ", " : " giving ", type_text(ctx, &inst->results[i]->type));
    fail_as(ctx, FAULT_INTERNAL, inst ? inst->loc : NULL, "invalid IR: %s: %s", text_string(&text), rule);
}

static void require(const Verifier *v, bool holds, const char *rule)
{
    if (!holds)
        reject(v, rule);
}

static void require_type(const Verifier *v, const Value *value, Type type)
{
    if (!type_equal(&value->type, &type)) {
        Context *ctx = v->kernel->ctx;
        reject(v, format_string(ctx, "expected %s, found %s", type_text(ctx, &type), type_text(ctx, &value->type)));
    }
}

static bool is_in(Scalar scalar, unsigned set)
{
    return set >> scalar & 1;
}

static void require_in(const Verifier *v, const Value *value, unsigned set)
{
    if (!is_in(value->type.scalar, set))
        reject(v, format_string(v->kernel->ctx, "%s is not allowed here", type_text(v->kernel->ctx, &value->type)));
}

static void require_scalar_in(const Verifier *v, const Value *value, unsigned set)
{
    require_in(v, value, set);
    require(v, !value->type.rank, "expected a scalar");
}

static void require_alike(const Verifier *v, int count, Value *const *values, int wanted, Value *const *models)
{
    require(v, count == wanted, "wrong number of values passed to or from a block");
    for (int i = 0; i < count; i++)
        require_type(v, values[i], models[i]->type);
}

static void require_axis(const Verifier *v, int rank)
{
    require(v, v->inst->attr.axis >= 0 && v->inst->attr.axis < rank, "no such axis");
}

/* ---- The rules of each op ---- */

static unsigned lanewise_domain(Op op)
{
    switch (op) {
    case OP_MULHI:
    case OP_CLZ:
    case OP_POPCOUNT: return WIDE_INTS;
    case OP_DIV: return INTS | WIDE_FLOATS;
    case OP_REM:
    case OP_SHL:
    case OP_SHR: return INTS;
    case OP_AND:
    case OP_OR:
    case OP_XOR: return INTS | ONLY(I1);
    case OP_FMA: return FLOATS;
    case OP_SQRT:
    case OP_ROUND: return WIDE_FLOATS;
    case OP_RSQRT:
    case OP_EXP2:
    case OP_LOG2: return ONLY(F32);
    case OP_HINT: return NUMBERS | ONLY(PTR);
    case OP_ALIGNED: return WIDE_INTS | ONLY(PTR);
    default: return is_comparison(op) ? INTS | FLOATS | ONLY(I1) | ONLY(PTR) : INTS | FLOATS;
    }
}

static void verify_lanewise(const Verifier *v, const Inst *inst)
{
    Value *const *args = inst->args;
    const Value *result = inst->results[0];
    for (int i = 0; i < inst->nargs; i++)
        require(v, same_shape(&args[i]->type, &result->type), "shapes differ");
    switch (inst->op) {
    case OP_SELECT:
        require_in(v, args[0], ONLY(I1));
        require_type(v, args[1], result->type);
        require_type(v, args[2], result->type);
        break;
    case OP_CAST:
        require_in(v, args[0], NUMBERS);
        require_in(v, result, NUMBERS);
        break;
    case OP_BITCAST:
        require(v, scalar_bits(args[0]->type.scalar) == scalar_bits(result->type.scalar), "widths differ");
        break;
    case OP_ADDPTR:
        require_in(v, args[0], ONLY(PTR));
        require_in(v, args[1], OFFSETS);
        require_type(v, result, args[0]->type);
        break;
    default:
        require_in(v, args[0], lanewise_domain(inst->op));
        for (int i = 1; i < inst->nargs; i++)
            require_type(v, args[i], args[0]->type);
        require_type(v, result, is_comparison(inst->op) ? with_scalar(args[0]->type, TY_I1) : args[0]->type);
        require(v, inst->attr.rounding <= ROUND_NEAREST || is_in(result->type.scalar, WIDE_FLOATS),
                "only fp32 and fp64 have directed rounding");
    }
}

static void verify_asm(const Verifier *v, const Inst *inst)
{
    require(v, inst->attr.text && inst->attr.constraints && inst->attr.pack > 0, "needs text, constraints and pack");
    const Value *model = inst->nresults ? inst->results[0] : inst->nargs ? inst->args[0] : NULL;
    for (int i = 0; model && i < inst->nargs + inst->nresults; i++) {
        const Value *value = i < inst->nargs ? inst->args[i] : inst->results[i - inst->nargs];
        require(v, same_shape(&value->type, &model->type), "shapes differ");
    }
}

static Type permuted_type(const Verifier *v, const Type *source)
{
    Type type = *source;
    unsigned seen = 0;
    for (int axis = 0; axis < type.rank; axis++) {
        int from = v->inst->attr.list[axis];
        require(v, from >= 0 && from < type.rank && !(seen >> from & 1), "the list is not a permutation");
        seen |= 1U << from;
        type.shape[axis] = source->shape[from];
    }
    return type;
}

static void verify_rearrangement(const Verifier *v, const Inst *inst)
{
    const Type *source = &inst->args[0]->type, *result = &inst->results[0]->type;
    Type wanted = with_shape(*source, result->rank, result->shape);
    int axis = inst->attr.axis;
    if (inst->op == OP_BROADCAST) {
        require(v, !source->rank || source->rank == result->rank, "ranks differ");
        for (int i = 0; i < source->rank; i++)
            require(v, source->shape[i] == 1 || source->shape[i] == result->shape[i], "only an extent of 1 can grow");
    } else if (inst->op == OP_RESHAPE) {
        require(v, type_elements(source) == type_elements(result), "the number of elements differs");
    } else if (inst->op == OP_PERMUTE) {
        wanted = permuted_type(v, source);
    } else {
        require_axis(v, source->rank);
        wanted = *source;
        wanted.shape[axis] = inst->op == OP_CONCAT ? 2 * source->shape[axis] : result->shape[axis];
    }
    if (inst->op == OP_SLICE)
        require(v, inst->attr.start >= 0 && inst->attr.start <= source->shape[axis] - result->shape[axis],
                "the slice is out of range");
    if (inst->op == OP_CONCAT || inst->op == OP_GATHER)
        require_type(v, inst->args[1], inst->op == OP_CONCAT ? *source : with_scalar(*result, TY_I32));
    require_type(v, inst->results[0], wanted);
}

/* `operands` are a and b. */
static void verify_scaling(const Verifier *v, Value *const *operands, Value *const *scales, const Type *sums)
{
    for (int i = 0; i < 2; i++) {
        const Type *operand = &operands[i]->type, *type = &scales[i]->type;
        require_in(v, operands[i], ONLY(U8) | FP8S);
        require_in(v, scales[i], ONLY(U8) | ONLY(F8E4M3));
        require(v, sums->rank == 2 && operand->rank == 2 && type->rank == 2, "ranks must all be 2");
        int depth = operand->shape[!i] << (operand->scalar == TY_U8), groups = scales[0]->type.shape[1];
        require(v,
                operand->shape[i] == sums->shape[i] && type->shape[0] == sums->shape[i] && type->shape[1] == groups &&
                    (depth == 16 * groups || depth == 32 * groups),
                "extents do not match");
    }
}

static void verify_dot(const Verifier *v, const Inst *inst)
{
    require(v, inst->nargs == 3 || inst->nargs == 5, "wrong number of operands");
    const Type *a = &inst->args[0]->type, *b = &inst->args[1]->type, *c = &inst->args[2]->type;
    int rank = c->rank, m = rank - 2, n = rank - 1;
    require(v, (rank == 2 || rank == 3) && a->rank == rank && b->rank == rank, "ranks must all be 2 or all be 3");
    require(v, a->shape[m] == c->shape[m] && b->shape[n] == c->shape[n] && a->shape[n] == b->shape[m],
            "extents do not match");
    require(v, rank == 2 || (a->shape[0] == c->shape[0] && b->shape[0] == c->shape[0]), "batch extents differ");
    if (inst->nargs > 3)
        verify_scaling(v, inst->args, inst->args + 3, c);
    else
        require_in(v, inst->args[0], ONLY(I8) | FP8S | FLOATS);
    require_in(v, inst->args[1], scalar_is_fp8(a->scalar) ? FP8S : 1U << a->scalar);
    require_in(v, inst->args[2], a->scalar == TY_I8 ? ONLY(I32) : ONLY(F16) | WIDE_FLOATS);
    require_type(v, inst->results[0], *c);
}

static void verify_combination(const Verifier *v, const Inst *inst)
{
    int count = inst->nargs;
    const Block *block = inst->blocks[0];
    require(v, count > 0 && inst->nresults == count, "needs one result for each operand");
    require(v, block->nparams == 2 * count && block->last->nargs == count, "the block must take 2n values and yield n");
    require_axis(v, inst->args[0]->type.rank);
    for (int i = 0; i < count; i++) {
        Type type = inst->args[i]->type, result = element_type(type);
        require(v, same_shape(&type, &inst->args[0]->type), "shapes differ");
        require_type(v, block->params[i], result);
        require_type(v, block->params[count + i], result);
        require_type(v, block->last->args[i], result);
        for (int axis = 0; axis < type.rank; axis++)
            if (inst->op == OP_SCAN || axis != inst->attr.axis)
                result.shape[result.rank++] = type.shape[axis];
        require_type(v, inst->results[i], result);
    }
}

static void verify_patch(const Verifier *v, const Inst *inst)
{
    const Block *block = inst->blocks[0];
    int count = inst->nresults;
    require(v, count > 0 && inst->nargs == 1 + count + block->nparams && block->last->nargs == count,
            "needs a mask, and an operand for each result and parameter");
    require_in(v, inst->args[0], ONLY(I1));
    for (int i = 0; i + 1 < inst->nargs; i++) {
        Type type = inst->args[1 + i]->type;
        require(v, same_shape(&type, &inst->args[0]->type), "shapes differ");
        require_type(v, i < count ? block->last->args[i] : block->params[i - count], element_type(type));
        if (i < count)
            require_type(v, inst->results[i], type);
    }
}

static void verify_access(const Verifier *v, const Inst *inst)
{
    const Value *pointer = inst->args[ARG_POINTER];
    require_in(v, pointer, ONLY(PTR));
    Type data = with_scalar(pointer->type, pointer->type.pointee);
    require_type(v, inst->args[ARG_MASK], with_scalar(data, TY_I1));
    require_type(v, inst->args[ARG_VALUE], data);
    if (inst->nresults)
        require_type(v, inst->results[0], data);
    if (inst->op == OP_ATOMIC_CAS) {
        require(v, scalar_bits(data.scalar) >= 16, "needs 16 bits or more");
        require_type(v, inst->args[ARG_VALUE + 1], data);
    } else if (inst->op == OP_ATOMIC && (inst->attr.atomic == ATOMIC_LOAD || inst->attr.atomic == ATOMIC_STORE)) {
        require_in(v, inst->results[0], INTS);
    } else if (inst->op == OP_ATOMIC) {
        AtomicKind kind = inst->attr.atomic;
        require_in(v, inst->results[0],
                   WIDE_INTS | (kind == ATOMIC_ADD ? FLOATS : 0) | (kind == ATOMIC_XCHG ? WIDE_FLOATS : 0));
    }
}

static void verify_buffer(const Verifier *v, const Value *buffer)
{
    require(v, defined_by(buffer, OP_BUFFER), "expected a buffer");
    require_scalar_in(v, buffer, ONLY(PTR));
    Type type = buffer_type(buffer);
    int64_t elements = type.rank > 0;
    for (int axis = 0; axis < type.rank && elements > 0 && elements <= MAX_TILE_ELEMENTS; axis++)
        elements *= max_int(type.shape[axis], 0);
    require(v, elements > 0 && elements <= MAX_TILE_ELEMENTS, "impossible extents");
    require(v, !is_ring(buffer) || buffer->def->attr.stages == type.shape[0], "a ring's first axis is its slots");
}

static void verify_bulk(const Verifier *v, const Inst *inst)
{
    const Value *ring = inst->args[ARG_BUFFER];
    verify_buffer(v, ring);
    require(v, is_ring(ring) && slot_type(ring).rank == 2 && ring->def->attr.axis < 2, "expected a ring of matrices");
    require_scalar_in(v, inst->args[ARG_SLOT], ONLY(I32));
    require_scalar_in(v, inst->args[ARG_POINTER], ONLY(PTR));
    require_scalar_in(v, inst->args[RECTANGLE_STRIDE], ONLY(I64));
    require_scalar_in(v, inst->args[RECTANGLE_OFFSET], ONLY(I64));
    for (int i = RECTANGLE_WANTED; i < RECTANGLE_OPERANDS; i++)
        require_scalar_in(v, inst->args[i], ONLY(I32));
    if (inst->op == OP_RING_ROWS) {
        require(v, ring->def->attr.unaligned, "expected an unaligned ring");
        require_scalar_in(v, inst->args[ROWS_FOLLOWED], ONLY(I1));
    }
}

static void verify_exchange(const Verifier *v, const Inst *inst)
{
    int parts = inst->attr.count;
    require(v, parts > 0 && inst->nresults == (int64_t)parts * inst->nargs,
            "needs a result from each CTA for each operand");
    for (int i = 0; i < inst->nresults; i++) {
        Type sent = inst->args[i / parts]->type;
        bool has_rows = sent.rank > inst->results[i / parts * parts]->type.rank && sent.shape[0] == parts;
        require_type(v, inst->results[i], has_rows ? with_shape(sent, sent.rank - 1, sent.shape + 1) : sent);
    }
}

static void verify_pipe_op(const Verifier *v, const Inst *inst)
{
    require(v, inst->nargs > 0, "expected a pipe and its rings");
    for (int i = 0; i < inst->nargs; i++) {
        const Inst *def = defined_by(inst->args[i], i ? OP_BUFFER : OP_PIPE);
        require(v, def && def->attr.stages == inst->args[0]->def->attr.stages, "expected a pipe and its rings");
    }
    if (inst->nresults)
        require_scalar_in(v, inst->results[0], ONLY(I32));
}

static void verify_buffer_access(const Verifier *v, const Inst *inst)
{
    require(v, inst->nargs > (inst->op == OP_BUFFER_COPY ? ARG_VALUE + 1 : 1), "wrong number of operands");
    BufferAccess access = buffer_access(inst);
    verify_buffer(v, access.buffer);
    Type whole = buffer_type(access.buffer);
    bool is_copy = inst->op == OP_BUFFER_COPY, is_unaligned = access.buffer->def->attr.unaligned;
    ptrdiff_t extra = inst->args + inst->nargs - access.corner - whole.rank;
    require(v, extra == is_unaligned || (extra == 1 && is_copy && is_ring(access.buffer)), "wrong number of operands");
    if (extra)
        require_in(v, access.extra, is_copy ? ONLY(I1) : ONLY(PTR));
    require(v, access.tile->scalar == whole.scalar, "the tile's type is not the buffer's");
    for (int axis = 0; axis < whole.rank; axis++)
        require_scalar_in(v, access.corner[axis], ONLY(I32));
    unsigned seen = 0;
    for (int i = 0; i < access.tile->rank; i++) {
        int axis = access.axes[i], extent = access.tile->shape[i];
        require(v, axis >= 0 && axis < whole.rank && !(seen >> axis & 1), "no such axis");
        require(v, is_power_of_two((uint64_t)extent) && extent <= whole.shape[axis], "the tile does not fit");
        seen |= 1U << axis;
    }
    if (is_copy)
        verify_access(v, inst);
}

static void verify_group_op(const Verifier *v, const Inst *inst)
{
    require(v, inst->op == OP_COPY_WAIT ? inst->attr.stages >= 0 : inst->nargs <= 1, "impossible groups");
    int i = 0;
    for (; inst->op == OP_COPY_WAIT && i < inst->nargs && inst->args[i]->type.scalar == TY_PTR; i++)
        verify_buffer(v, inst->args[i]);
    for (; i < inst->nargs; i++)
        require_scalar_in(v, inst->args[i], ONLY(I32));
}

static void verify_box(const Verifier *v, const Inst *inst)
{
    require(v, inst->nargs >= BOX_AXES, "wrong number of operands");
    const Value *base = inst->args[BOX_BASE], *tile = inst->nresults ? inst->results[0] : inst->args[BOX_VALUE];
    int rank = tile->type.rank;
    require(v, rank && inst->nargs == BOX_AXES + rank * BOX_ARGS_PER_AXIS, "wrong number of operands");
    require(v, inst->attr.checked >= 0 && inst->attr.checked < 1 << rank, "no such axis");
    require_scalar_in(v, base, ONLY(PTR));
    require_in(v, tile, 1U << base->type.pointee);
    if (inst->nresults)
        require_type(v, inst->args[BOX_VALUE], element_type(tile->type));
    for (int i = 0; i < rank * BOX_ARGS_PER_AXIS; i++)
        require_scalar_in(v, inst->args[BOX_AXES + i], i % BOX_ARGS_PER_AXIS == BOX_OFFSET ? OFFSETS : ONLY(I64));
}

static void verify_if(const Verifier *v, const Inst *inst)
{
    require_scalar_in(v, inst->args[0], ONLY(I1));
    for (int i = 0; i < 2; i++) {
        const Block *branch = inst->blocks[i];
        require(v, !branch->nparams, "a branch takes no parameters");
        require_alike(v, branch->last->nargs, branch->last->args, inst->nresults, inst->results);
    }
}

static void verify_loop(const Verifier *v, const Inst *inst)
{
    const Block *first = inst->blocks[0], *body = inst->blocks[inst->nblocks - 1];
    int count = inst->nresults, counted = inst->op == OP_FOR;
    require(v, inst->nargs == count + counted * FOR_CARRIED && first->nparams == count + counted,
            "needs an operand, a parameter and a result for each carried value");
    if (counted) {
        require_scalar_in(v, first->params[0], WIDE_INTS);
        for (int i = 0; i < FOR_CARRIED; i++)
            require_type(v, inst->args[i], first->params[0]->type);
    } else {
        require(v, first->last->nargs == 1 && !body->nparams, "the test yields one value, and the body takes none");
        require_scalar_in(v, first->last->args[0], ONLY(I1));
    }
    Carried carried = loop_carried(inst);
    require_alike(v, count, carried.init, count, inst->results);
    require_alike(v, count, carried.param, count, inst->results);
    require_alike(v, body->last->nargs, carried.next, count, inst->results);
}

static void verify_types(const Verifier *v, const Inst *inst)
{
    Value *const *args = inst->args, *const *results = inst->results;
    switch (inst->op) {
    case OP_CONST:
        require(v, !results[0]->type.rank, "expected a scalar");
        require(v, inst->attr.bits <= low_mask(scalar_bits(results[0]->type.scalar)), "too many bits");
        break;
    case OP_PROGRAM_ID:
    case OP_NUM_PROGRAMS:
    case OP_LAUNCHED:
        require_axis(v, inst->op == OP_LAUNCHED ? MAX_RANK : 3);
        require_scalar_in(v, results[0], ONLY(I32));
        break;
    case OP_HISTOGRAM:
        require(v, args[0]->type.rank == 1, "expected rank 1");
        require_in(v, args[0], ONLY(I32));
        require_type(v, args[1], with_scalar(args[0]->type, TY_I1));
        /* fall through */
    case OP_IOTA:
        require(v, results[0]->type.rank == 1, "expected rank 1");
        require_in(v, results[0], ONLY(I32));
        break;
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_PERMUTE:
    case OP_SLICE:
    case OP_CONCAT:
    case OP_GATHER: verify_rearrangement(v, inst); break;
    case OP_ASM: verify_asm(v, inst); break;
    case OP_DOT: verify_dot(v, inst); break;
    case OP_BLOCK_SCALED:
        require_type(v, args[0], results[0]->type);
        verify_scaling(v, args + 1, args + 3, &results[0]->type);
        break;
    case OP_REDUCE:
    case OP_SCAN: verify_combination(v, inst); break;
    case OP_LOAD:
    case OP_STORE:
    case OP_ATOMIC:
    case OP_ATOMIC_CAS: verify_access(v, inst); break;
    case OP_BOX_LOAD:
    case OP_BOX_STORE: verify_box(v, inst); break;
    case OP_BUFFER: verify_buffer(v, results[0]); break;
    case OP_BUFFER_LOAD:
    case OP_BUFFER_STORE:
    case OP_BUFFER_COPY: verify_buffer_access(v, inst); break;
    case OP_CLOCK: require_scalar_in(v, results[0], ONLY(I64)); break;
    case OP_ASSERT: require_in(v, args[0], ONLY(I1)); break;
    case OP_ASSUME: require_scalar_in(v, args[0], ONLY(I1)); break;
    case OP_AGREE: require_type(v, args[0], results[0]->type); break;
    case OP_PATCH: verify_patch(v, inst); break;
    case OP_IF: verify_if(v, inst); break;
    case OP_FOR:
    case OP_WHILE: verify_loop(v, inst); break;
    case OP_RING_TMA:
    case OP_OFFER_TILE:
    case OP_RING_ROWS: verify_bulk(v, inst); break;
    case OP_PIPE_ACQUIRE:
    case OP_PIPE_COMMIT:
    case OP_PIPE_WAIT:
    case OP_PIPE_RELEASE: verify_pipe_op(v, inst); break;
    case OP_EXCHANGE: verify_exchange(v, inst); break;
    case OP_FIRST_PROGRAM:
    case OP_PART:
        require(v, inst->attr.count > 0 && inst->attr.count <= MAX_TILE_ELEMENTS, "an impossible count");
        require(v, inst->attr.axis >= 0 && inst->attr.axis < 3, "the axis must be 0, 1 or 2");
        require_scalar_in(v, results[0], ONLY(I32));
        break;
    case OP_IS_ISSUER:
    case OP_IS_PRODUCER: require_scalar_in(v, results[0], ONLY(I1)); break;
    case OP_GATE_OPEN:
    case OP_GATE_PENDING:
    case OP_GATE_AWAIT:
    case OP_GATE_ENTER:
    case OP_GATE_CLOSE:
        require(v, defined_by(inst->args[0], OP_GATE), "expected a gate");
        for (int i = 1; i < inst->nargs; i++)
            require_scalar_in(v, inst->args[i], ONLY(U64));
        break;
    case OP_PIPE: require(v, inst->attr.stages > 0, "needs a slot"); break;
    case OP_COPY_COMMIT:
    case OP_COPY_WAIT: verify_group_op(v, inst); break;
    default:
        if (has_flag(inst, LANEWISE))
            verify_lanewise(v, inst);
    }
}

/* ---- Structure ---- */

static int result_count(Op op)
{
    switch (op) {
    case OP_ASM:
    case OP_EXCHANGE:
    case OP_PATCH:
    case OP_REDUCE:
    case OP_SCAN:
    case OP_IF:
    case OP_FOR:
    case OP_WHILE: return VARIADIC;
    case OP_ATOMIC:
    case OP_ATOMIC_CAS:
    case OP_GATE:
    case OP_GATE_PENDING:
    case OP_CLOCK:
    case OP_PIPE:
    case OP_PIPE_ACQUIRE:
    case OP_PIPE_WAIT:
    case OP_NEXT_PROGRAM:
    case OP_RECEIVE_SUMS:
    case OP_BUFFER:
    case OP_BUFFER_LOAD: return 1;
    default: return op_info[op].flags & (PURE | READS) ? 1 : 0;
    }
}

static int block_count(Op op)
{
    return op == OP_IF || op == OP_WHILE ? 2 : op == OP_FOR || op == OP_REDUCE || op == OP_SCAN || op == OP_PATCH;
}

static void verify_type(const Verifier *v, const Type *type)
{
    require(v, type->scalar == TY_PTR ? type->pointee != TY_PTR : !type->pointee, "a malformed element type");
    require(v, type->rank >= 0 && type->rank <= MAX_RANK, "too many axes");
    int64_t elements = 1;
    for (int axis = 0; axis < MAX_RANK; axis++) {
        require(v, axis < type->rank ? type->shape[axis] > 0 : !type->shape[axis], "a malformed shape");
        elements *= max_int(type->shape[axis], 1);
        require(v, elements <= MAX_TILE_ELEMENTS, "too many elements");
    }
}

static void define_values(const Verifier *v, int count, Value *const *values, const Inst *def, const Block *block)
{
    for (int i = 0; i < count; i++) {
        const Value *value = values[i];
        require(v, value->def == def && value->block == block && value->index == i, "a value mistakes its origin");
        require(v, value->id >= 0 && value->id < v->kernel->nvalues && !v->defined[value->id], "a value's id is wrong");
        verify_type(v, &value->type);
        v->defined[value->id] = true;
        v->visible[value->id] = value;
    }
}

static void hide_block(const Verifier *v, const Block *block)
{
    for (int i = 0; i < block->nparams; i++)
        v->visible[block->params[i]->id] = NULL;
    FOR_INSTS(inst, block)
        for (int i = 0; i < inst->nresults; i++)
            v->visible[inst->results[i]->id] = NULL;
}

static void verify_block(Verifier *v, const Block *block, const Inst *owner, const Block *outer);

static void verify_inst(Verifier *v, const Inst *inst)
{
    int nargs = op_info[inst->op].nargs, nresults = result_count(inst->op);
    require(v, nargs == VARIADIC || inst->nargs == nargs, "wrong number of operands");
    require(v, nresults == VARIADIC || inst->nresults == nresults, "wrong number of results");
    require(v, inst->nblocks == block_count(inst->op), "wrong number of blocks");
    require(v, (inst->op == OP_YIELD) == !inst->next, "a block must end in its only yield");
    require(v, !inst->attr.is_pure || inst->op == OP_ASM, "only asm may be marked pure");
    for (int i = 0; i < inst->nargs; i++) {
        const Value *arg = inst->args[i];
        require(v, arg && arg->id < v->kernel->nvalues && v->visible[arg->id] == arg, "an operand is not visible here");
    }
    bool nested = inst->op == OP_WHILE;
    for (int i = 0; i < inst->nblocks; i++) {
        verify_block(v, inst->blocks[i], inst, nested && i ? inst->blocks[0] : inst->parent);
        if (!nested || i)
            hide_block(v, inst->blocks[i]);
    }
    if (nested)
        hide_block(v, inst->blocks[0]);
    define_values(v, inst->nresults, inst->results, inst, inst->parent);
    verify_types(v, inst);
}

static void verify_block(Verifier *v, const Block *block, const Inst *owner, const Block *outer)
{
    require(v, block->owner == owner && block->outer == outer, "a block mistakes its place");
    require(v, block->last, "a block must end in its only yield");
    define_values(v, block->nparams, block->params, NULL, block);
    FOR_INSTS(inst, block) {
        v->inst = inst;
        bool linked = (inst->prev ? inst->prev->next : block->first) == inst &&
                      (inst->next ? inst->next->prev : block->last) == inst;
        require(v, linked && inst->parent == block, "an instruction mistakes its place");
        verify_inst(v, inst);
    }
    v->inst = owner;
}

void verify_kernel(const Kernel *kernel)
{
    Verifier v = {kernel, NULL, NEW_ARRAY(kernel->ctx, const Value *, kernel->nvalues),
                  NEW_ARRAY(kernel->ctx, bool, kernel->nvalues)};
    verify_block(&v, kernel->body, NULL, NULL);
    require(&v, !kernel->body->last->nargs, "it yields a value");
    for (int i = 0; i < kernel->body->nparams; i++)
        require(&v, !kernel->body->params[i]->type.rank, "a parameter is not a scalar");
}
