/* A loaded tile in which no index wraps is a plain strided matrix, perhaps padded with zeros, and the access analysis
 * says which. A dot then reads it where it lies, and writes sums that are stored unchanged where they belong. */
#include "cpu/cpu.h"
#include "cpu/demand.h"
#include "ir/rewrite.h"
#include "opt/opt.h"

typedef struct {
    const int *uses; /* from before the accesses were described */
    Accesses accesses;
    const Access **demands; /* by the id of a dot's result */
    bool *is_summed;        /* by value id: a loop's result to which it only adds a dot */
} Borrower;

static bool can_be_left_to_dot(const Inst *inst)
{
    if (!inst || inst->op != OP_CAST)
        return inst && inst->op == OP_PERMUTE;
    Scalar from = inst->args[0]->type.scalar;
    return inst->results[0]->type.scalar == TY_F32 && (from == TY_F16 || from == TY_BF16);
}

/* The LOAD that gives `operand`, perhaps transposed or widened, to this dot alone and with no write in between; or
 * NULL. */
static Inst *find_load(const Borrower *borrower, const Inst *dot, const Value *operand)
{
    while (can_be_left_to_dot(operand->def) && borrower->uses[operand->id] == 1)
        operand = operand->def->args[0];
    Inst *load = defined_by(operand, OP_LOAD);
    if (!load || borrower->uses[operand->id] > 1 || load->parent != dot->parent || operand->type.rank != 2)
        return NULL;
    for (const Inst *inst = load; inst != dot; inst = inst->next)
        if (has_effects(inst))
            return NULL;
    const Access *access = access_of(&borrower->accesses, load);
    return access->base && !access->gather && !access->residual ? load : NULL;
}

static void require(Builder *b, Value **all, Op comparison, Value *x, Value *y)
{
    *all = build_binary(b, OP_AND, *all, build_binary(b, comparison, x, y));
}

/* An operand that may be borrowed. */
typedef struct {
    Value *box[BOX_AXES + 2 * BOX_ARGS_PER_AXIS]; /* the operands of its BOX_LOAD */
    Value *is_plain;                              /* that is the tile, but for its end along k */
    Value *end, *is_whole;                        /* along k */
    bool ends_in_zeros;
} Loan;

/* How far along an axis of the dot's result anything is stored. */
static Value *wanted_extent(Rewriter *r, const Access *demand, int axis, Value *extent)
{
    return demand ? build_select(&r->b, rewritten(r, demand->exact), rewritten(r, demand->axes[axis].end), extent)
                  : extent;
}

/* `side` is 0 for a, and 1 for b. `demand` may be NULL. */
static Loan describe_loan(Rewriter *r, const Access *access, const Value *operand, int side, const Access *demand)
{
    Builder *b = &r->b;
    bool transposed = false;
    for (const Value *view = operand; view->def->op != OP_LOAD; view = view->def->args[0])
        transposed ^= view->def->op == OP_PERMUTE && view->def->attr.list[0];
    Value *exact = rewritten(r, access->exact), *corner = rewritten(r, access->base);
    Value *zero = build_int(b, scalar_type(TY_I64), 0);
    Loan loan = {.is_plain = build_binary(b, OP_AND, exact, rewritten(r, access->enabled)),
                 .ends_in_zeros = is_constant(access->value, 0)};
    for (int i = 0; i < 2; i++) {
        const AccessAxis *axis = &access->axes[i];
        Value *extent = build_int(b, zero->type, access->type.shape[i]), *offset = rewritten(r, axis->offset);
        Value *end = rewritten(r, axis->end);
        require(b, &loan.is_plain, OP_EQ, rewritten(r, axis->first), zero);
        Value *wanted = (i ^ transposed) == side ? wanted_extent(r, demand, side, extent) : extent;
        if ((i ^ transposed) != side) {
            loan.end = end;
            loan.is_whole = build_binary(b, OP_EQ, end, extent);
        } else if (!loan.ends_in_zeros) {
            require(b, &loan.is_plain, OP_LE, wanted, end);
        }
        if (axis->modulus)
            require(b, &loan.is_plain, OP_LE, build_binary(b, OP_ADD, offset, wanted), rewritten(r, axis->modulus));
        Value **args = loan.box + BOX_AXES + (i ^ transposed) * BOX_ARGS_PER_AXIS;
        args[BOX_EXTENT] =
            loan.ends_in_zeros ? build_binary(b, OP_MIN, build_select(b, exact, end, extent), wanted) : wanted;
        args[BOX_STRIDE] = rewritten(r, axis->stride);
        args[BOX_OFFSET] = zero;
        corner = build_binary(b, OP_ADDPTR, corner, build_binary(b, OP_MUL, offset, args[BOX_STRIDE]));
    }
    loan.box[BOX_BASE] = corner;
    loan.box[BOX_VALUE] = build_bits(b, element_type(access->type), 0);
    return loan;
}

/* The dot then stops at that end, and so reads nothing that is masked. */
static Value *end_together(Builder *b, const Loan *loans)
{
    if (!loans[0].ends_in_zeros || !loans[1].ends_in_zeros)
        return build_int(b, scalar_type(TY_I1), 0);
    Value *together = build_binary(b, OP_AND, loans[0].is_plain, loans[1].is_plain);
    require(b, &together, OP_EQ, loans[0].end, loans[1].end);
    require(b, &together, OP_LT, build_int(b, loans[0].end->type, 0), loans[0].end);
    return together;
}

static Value *copy_chain(Rewriter *r, const Value *operand)
{
    if (operand->def->op != OP_LOAD)
        copy_chain(r, operand->def->args[0]);
    copy_inst(r, operand->def);
    return rewritten(r, operand);
}

/* `type` is NULL if the branches yield nothing. */
static Inst *finish_choice(Builder *b, Value *condition, Block **branches, const Type *type)
{
    b->block = branches[0]->outer;
    Inst *choice = build_inst(b, OP_IF, 1, &condition, type != NULL, type, NULL);
    for (int i = 0; i < 2; i++)
        attach_block(choice, branches[i]);
    return choice;
}

static Value *borrow(Rewriter *r, const Loan *loan, Value *together, const Value *operand)
{
    Builder *b = &r->b;
    Value *is_borrowed = build_binary(b, OP_OR, together, build_binary(b, OP_AND, loan->is_plain, loan->is_whole));
    Type type = with_scalar(operand->type, loan->box[BOX_VALUE]->type.scalar);
    Block *outer = b->block, *branches[2];
    for (int i = 0; i < 2; i++) {
        b->block = branches[i] = new_block(b->kernel, outer, 0, NULL);
        Value *tile = i ? copy_chain(r, operand) : build(b, OP_BOX_LOAD, type, COUNT_OF(loan->box), loan->box, NULL);
        tile = build_cast(b, tile, operand->type.scalar);
        build_yield(b, 1, &tile);
    }
    return finish_choice(b, is_borrowed, branches, &operand->type)->results[0];
}

static bool stores_sums(const Borrower *borrower, const Inst *store)
{
    const Value *sums = store->args[ARG_VALUE];
    const Access *access = access_of(&borrower->accesses, store);
    return borrower->is_summed[sums->id] && borrower->uses[sums->id] == 1 && next_effect(sums->def) == store &&
           sums->type.rank == 2 && access->base && !access->gather && !access->residual && !access->axes[0].modulus &&
           !access->axes[1].modulus;
}

/* The box is used if it has some elements, in contiguous rows that do not overlap. */
static void borrow_destination(Rewriter *r, const Access *access, Inst *store)
{
    Builder *b = &r->b;
    Value *zero = build_int(b, scalar_type(TY_I64), 0), *one = build_int(b, zero->type, 1);
    Value *box[BOX_AXES + 2 * BOX_ARGS_PER_AXIS] = {rewritten(r, access->base), rewritten(r, store->args[ARG_VALUE])};
    Value *is_plain = build_binary(b, OP_AND, rewritten(r, access->exact), rewritten(r, access->enabled));
    Value **rows = box + BOX_AXES, **columns = rows + BOX_ARGS_PER_AXIS;
    for (int i = 0; i < 2; i++) {
        const AccessAxis *axis = &access->axes[i];
        Value **args = i ? columns : rows;
        args[BOX_EXTENT] = rewritten(r, axis->end);
        args[BOX_STRIDE] = rewritten(r, axis->stride);
        args[BOX_OFFSET] = zero;
        require(b, &is_plain, OP_EQ, rewritten(r, axis->first), zero);
        require(b, &is_plain, OP_LT, zero, args[BOX_EXTENT]);
        Value *skipped = build_binary(b, OP_MUL, rewritten(r, axis->offset), args[BOX_STRIDE]);
        box[BOX_BASE] = build_binary(b, OP_ADDPTR, box[BOX_BASE], skipped);
    }
    require(b, &is_plain, OP_EQ, columns[BOX_STRIDE], one);
    require(b, &is_plain, OP_LE, columns[BOX_EXTENT], rows[BOX_STRIDE]);
    Block *outer = b->block, *branches[2];
    for (int i = 0; i < 2; i++) {
        b->block = branches[i] = new_block(b->kernel, outer, 0, NULL);
        if (i)
            copy_inst(r, store);
        else
            build_inst(b, OP_BOX_STORE, COUNT_OF(box), box, 0, NULL, NULL);
        build_yield(b, 0, NULL);
    }
    finish_choice(b, is_plain, branches, NULL);
}

static bool borrow_operands(Rewriter *r, Inst *inst)
{
    const Borrower *borrower = r->data;
    if (inst->op == OP_STORE && stores_sums(borrower, inst)) {
        borrow_destination(r, access_of(&borrower->accesses, inst), inst);
        return true;
    }
    if (inst->op != OP_DOT)
        return false;
    Loan loans[2] = {0};
    for (int i = 0; i < 2; i++) {
        const Inst *load = find_load(borrower, inst, inst->args[i]);
        if (load)
            loans[i] = describe_loan(r, access_of(&borrower->accesses, load), inst->args[i], i,
                                     borrower->demands[inst->results[0]->id]);
    }
    Value *together = end_together(&r->b, loans);
    for (int i = 0; i < 2; i++)
        if (loans[i].is_plain)
            rewrite_as(r, inst->args[i], borrow(r, &loans[i], together, inst->args[i]));
    return false;
}

static bool is_dot(const Inst *inst)
{
    return inst->op == OP_DOT;
}

bool has_dots(const Kernel *kernel)
{
    return any_inst(kernel->body, is_dot);
}

static void find_demands(Borrower *borrower, const Block *block, const Inst *const *sinks)
{
    FOR_INSTS(inst, block) {
        const Value *summed = is_dot(inst) ? summed_result(inst, borrower->uses) : NULL;
        if (summed)
            borrower->is_summed[summed->id] = true;
        if (is_dot(inst))
            borrower->demands[inst->results[0]->id] = demand_of(inst, borrower->uses, sinks, &borrower->accesses);
        for (int i = 0; i < inst->nblocks; i++)
            find_demands(borrower, inst->blocks[i], sinks);
    }
}

void cpu_borrow_operands(Kernel *kernel)
{
    if (!has_dots(kernel))
        return;
    Borrower borrower = {.uses = count_uses(kernel),
                         .demands = NEW_ARRAY(kernel->ctx, const Access *, kernel->nvalues),
                         .is_summed = NEW_ARRAY(kernel->ctx, bool, kernel->nvalues)};
    const Inst **sinks = find_sinks(kernel);
    borrower.accesses = describe_accesses(kernel);
    find_demands(&borrower, kernel->body, sinks);
    rewrite_kernel(kernel, borrow_operands, &borrower);
    remove_dead_code(kernel);
}
