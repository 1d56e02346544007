#include "ir/ir.h"

#include <string.h>

#include "ir/spelling.h"
#include "support/bits.h"

#define AS_INFO(id, text, nargs, flags) [OP_##id] = {text, nargs, flags},
const OpInfo op_info[OP_COUNT] = {OPS(AS_INFO)};
#undef AS_INFO

static Value **new_values(Kernel *kernel, int count, const Type *types, Inst *def, Block *block)
{
    Value **list = NEW_ARRAY(kernel->ctx, Value *, count);
    for (int i = 0; i < count; i++) {
        list[i] = NEW(kernel->ctx, Value);
        *list[i] = (Value){.type = types[i], .id = kernel->nvalues++, .index = i, .def = def, .block = block};
    }
    return list;
}

Kernel *new_kernel(Context *ctx, const char *name, int nparams, const Type *params)
{
    Kernel *kernel = NEW(ctx, Kernel);
    *kernel = (Kernel){.ctx = ctx, .name = name, .facts = NEW_ARRAY(ctx, uint16_t, nparams)};
    kernel->alias_class = NEW_ARRAY(ctx, int, nparams);
    for (int i = 0; i < nparams; i++)
        kernel->alias_class[i] = i;
    kernel->body = new_block(kernel, NULL, nparams, params);
    return kernel;
}

Block *new_block(Kernel *kernel, Block *outer, int nparams, const Type *params)
{
    Block *block = NEW(kernel->ctx, Block);
    block->outer = outer;
    block->nparams = nparams;
    block->params = new_values(kernel, nparams, params, NULL, block);
    return block;
}

Inst *new_inst(Kernel *kernel, Op op, int nargs, Value *const *args, int nresults, const Type *results,
               const Attr *attr)
{
    Inst *inst = NEW(kernel->ctx, Inst);
    inst->op = op;
    if (attr)
        inst->attr = *attr;
    inst->nargs = nargs;
    inst->args = duplicate(kernel->ctx, args, (size_t)nargs * sizeof(Value *));
    inst->nresults = nresults;
    inst->results = new_values(kernel, nresults, results, inst, NULL);
    return inst;
}

/* Instructions mostly arrive in their order, so each takes little of the gap that it falls in. */
static void set_order(Inst *inst)
{
    const uint64_t spacing = (uint64_t)1 << 32, parts = 1024;
    uint64_t low = inst->prev ? inst->prev->order : 0;
    inst->order = low + (inst->next ? (inst->next->order - low) / parts : spacing);
    if (inst->order == low)
        FOR_INSTS(each, inst->parent)
            each->order = (each->prev ? each->prev->order : 0) + spacing;
}

void insert_inst(Block *block, Inst *before, Inst *inst)
{
    inst->parent = block;
    inst->next = before;
    inst->prev = before ? before->prev : block->last;
    *(inst->prev ? &inst->prev->next : &block->first) = inst;
    *(before ? &before->prev : &block->last) = inst;
    set_order(inst);
    for (int i = 0; i < inst->nresults; i++)
        inst->results[i]->block = block;
    for (int i = 0; i < inst->nblocks; i++)
        inst->blocks[i]->outer = inst->op == OP_WHILE && i ? inst->blocks[0] : block;
}

void attach_block(Inst *inst, Block *block)
{
    block->owner = inst;
    inst->blocks[inst->nblocks++] = block;
}

/* The instruction keeps its own links, so that a walk may go on from it. */
void remove_inst(Inst *inst)
{
    *(inst->prev ? &inst->prev->next : &inst->parent->first) = inst->next;
    *(inst->next ? &inst->next->prev : &inst->parent->last) = inst->prev;
    inst->parent = NULL;
}

static int number_block(const Block *block, int next)
{
    for (int i = 0; i < block->nparams; i++)
        block->params[i]->id = next++;
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nresults; i++)
            inst->results[i]->id = next++;
        for (int i = 0; i < inst->nblocks; i++)
            next = number_block(inst->blocks[i], next);
    }
    return next;
}

void number_values(Kernel *kernel)
{
    kernel->nvalues = number_block(kernel->body, 0);
}

bool is_comparison(Op op)
{
    return op == OP_EQ || op == OP_NE || op == OP_LT || op == OP_LE;
}

/* By the table, so that a new attribute cannot be forgotten. Strings are equal only if they are the same string. */
bool attr_equal(const Attr *a, const Attr *b)
{
    static const size_t sizes[] = {[FIELD_FLAG] = sizeof(bool),
                                   [FIELD_NUMBER] = sizeof(int),
                                   [FIELD_CHOICE] = sizeof(int),
                                   [FIELD_LIST] = sizeof a->list,
                                   [FIELD_STRING] = sizeof(char *)};
    if (!memcmp((const char *)a, (const char *)b, sizeof *a))
        return true;
    for (const AttrField *field = attr_fields; field->name; field++)
        if (memcmp((const char *)a + field->offset, (const char *)b + field->offset, sizes[field->kind]) != 0)
            return false;
    return a->bits == b->bits;
}

bool has_flag(const Inst *inst, int flag)
{
    int flags = op_info[inst->op].flags;
    if (inst->attr.is_pure)
        flags = (flags & ~EFFECT) | PURE;
    if (inst->attr.is_volatile)
        flags |= EFFECT;
    return flags & flag;
}

static bool has_flag_within(const Inst *inst, int flag)
{
    for (int i = 0; i < inst->nblocks; i++)
        FOR_INSTS(inner, inst->blocks[i])
            if (has_flag_within(inner, flag))
                return true;
    return has_flag(inst, flag);
}

bool has_effects(const Inst *inst)
{
    return has_flag_within(inst, EFFECT);
}

bool is_pure(const Inst *inst)
{
    for (int i = 0; i < inst->nblocks; i++)
        FOR_INSTS(inner, inst->blocks[i])
            if (inner->op != OP_YIELD && !is_pure(inner))
                return false;
    return has_flag(inst, PURE);
}

Inst *defined_by(const Value *value, Op op)
{
    return value->def && value->def->op == op ? value->def : NULL;
}

Value *uniform_source(Value *value)
{
    while (value->type.rank && defined_by(value, OP_BROADCAST))
        value = value->def->args[0];
    return value->type.rank ? NULL : value;
}

bool constant_bits(const Value *value, uint64_t *bits)
{
    while (defined_by(value, OP_BROADCAST))
        value = value->def->args[0];
    if (!defined_by(value, OP_CONST))
        return false;
    *bits = value->def->attr.bits;
    return true;
}

bool constant_int(const Value *value, int64_t *number)
{
    Scalar scalar = value->type.scalar;
    uint64_t bits;
    if (!scalar_is_int(scalar) || !constant_bits(value, &bits))
        return false;
    *number = scalar_is_signed(scalar) ? sign_extend(bits, scalar_bits(scalar)) : (int64_t)bits;
    return true;
}

bool is_constant(const Value *value, uint64_t bits)
{
    uint64_t actual;
    return constant_bits(value, &actual) && actual == bits;
}

bool any_inst(const Block *block, bool (*test)(const Inst *inst))
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            if (any_inst(inst->blocks[i], test))
                return true;
        if (test(inst))
            return true;
    }
    return false;
}

bool block_within(const Block *block, const Block *ancestor)
{
    while (block && block != ancestor)
        block = block->outer;
    return block != NULL;
}

bool is_at_or_after(const Inst *inst, const Inst *first)
{
    while (inst && inst != first)
        inst = inst->prev;
    return inst;
}

bool is_load(const Inst *inst)
{
    return inst->op == OP_LOAD;
}

bool is_reduction(const Inst *inst)
{
    return inst->op == OP_REDUCE;
}

bool is_loop(const Inst *inst)
{
    return inst->op == OP_FOR || inst->op == OP_WHILE;
}

bool is_in_loop(const Inst *inst)
{
    for (const Inst *around = inst->parent->owner; around; around = around->parent->owner)
        if (is_loop(around))
            return true;
    return false;
}

Carried loop_carried(const Inst *loop)
{
    bool counted = loop->op == OP_FOR;
    return (Carried){
        .count = loop->nresults,
        .init = loop->args + (counted ? FOR_CARRIED : 0),
        .param = loop->blocks[0]->params + counted,
        .next = loop->blocks[!counted]->last->args,
    };
}

static void add_compared(Compared *list, const Inst *inst, int depth)
{
    bool joins = inst && depth && (inst->op == OP_AND || inst->op == OP_OR || inst->op == OP_XOR);
    bool compares = inst && (inst->op == OP_EQ || inst->op == OP_NE || inst->op == OP_LT || inst->op == OP_LE);
    for (int i = 0; (joins || compares) && i < inst->nargs; i++) {
        Value *operand = inst->args[i];
        bool is_new = !defined_by(operand, OP_CONST) && list->count < COUNT_OF(list->items);
        for (int j = 0; j < list->count; j++)
            is_new &= list->items[j] != operand;
        if (joins)
            add_compared(list, operand->def, depth - 1);
        else if (is_new)
            list->items[list->count++] = operand;
    }
}

Compared compared_in(Value *condition)
{
    Compared list = {0};
    add_compared(&list, condition->def, COUNT_OF(list.items));
    return list;
}

uint64_t count_trips(Scalar scalar, uint64_t start, uint64_t stop, uint64_t step)
{
    int bits = scalar_bits(scalar);
    uint64_t sign = scalar_is_signed(scalar) ? (uint64_t)1 << (bits - 1) : 0;
    bool down = step & sign;
    /* Flipping the sign bit orders signed numbers as unsigned ones. */
    uint64_t low = (down ? stop : start) ^ sign, high = (down ? start : stop) ^ sign;
    uint64_t stride = down ? -step & low_mask(bits) : step;
    return stride && low < high ? (high - low - 1) / stride + 1 : 0;
}

uint64_t most_trips(const Inst *loop)
{
    uint64_t bounds[FOR_CARRIED];
    for (int i = 0; i < FOR_CARRIED; i++)
        if (!constant_bits(loop->args[i], &bounds[i]))
            return UINT64_MAX;
    return count_trips(loop->args[0]->type.scalar, bounds[FOR_START], bounds[FOR_STOP], bounds[FOR_STEP]);
}

const Type *box_type(const Inst *inst)
{
    return &(inst->op == OP_BOX_LOAD ? inst->results[0] : inst->args[BOX_VALUE])->type;
}

bool needs_tree_order(const Inst *inst)
{
    for (int i = 0; i < inst->nargs; i++)
        if (scalar_is_float(inst->args[i]->type.scalar) && scalar_bits(inst->args[i]->type.scalar) <= 16)
            return true;
    return false;
}

Inst *simple_combiner(const Inst *inst)
{
    const Block *block = inst->blocks[0];
    Inst *op = block->first;
    if (inst->nargs != 1 || op->next != block->last || !has_flag(op, COMMUTES) || op->args[0] == op->args[1])
        return NULL;
    bool on_params = op->args[0]->block == block && op->args[1]->block == block;
    return on_params && block->last->args[0] == op->results[0] ? op : NULL;
}

static void count_block_uses(const Block *block, int *uses)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nargs; i++)
            uses[inst->args[i]->id]++;
        for (int i = 0; i < inst->nblocks; i++)
            count_block_uses(inst->blocks[i], uses);
    }
}

int *count_uses(const Kernel *kernel)
{
    int *uses = NEW_ARRAY(kernel->ctx, int, kernel->nvalues);
    count_block_uses(kernel->body, uses);
    return uses;
}
