#include "ir/print.h"

#include <inttypes.h>
#include <math.h>

#include "ir/eval.h"
#include "ir/spelling.h"

typedef struct {
    Text *out;
    Annotator *annotate;
    void *data;
} Printer;

static void print_value(Text *out, const Value *value)
{
    text_add(out, "%");
    if (is_plain_name(value->name))
        text_printf(out, "%s.", value->name);
    text_add_int(out, value->id);
}

static void print_facts(Text *out, unsigned facts)
{
    if (facts & FACT_ONE)
        text_add(out, " is 1");
    else if (facts & SIZE_FACTS)
        text_add(out, facts & FACT_SMALL ? " small" : " positive");
    for (unsigned divisor = FACT_BY_16; divisor >= FACT_BY_2; divisor /= 2) {
        if (facts & divisor) {
            text_printf(out, " by %u", divisor);
            return;
        }
    }
}

static void print_definitions(Text *out, int count, Value *const *values, const uint16_t *facts)
{
    for (int i = 0; i < count; i++) {
        text_add(out, i ? ", " : "");
        print_value(out, values[i]);
        text_printf(out, ": %s", type_text(out->ctx, &values[i]->type));
        if (facts)
            print_facts(out, facts[i]);
    }
}

/* A NaN, like a pointer, is written as its bits. */
static void print_constant(Text *out, Scalar scalar, uint64_t bits)
{
    if (scalar_is_signed(scalar)) {
        text_printf(out, " %" PRId64, element_as_int(scalar, bits));
        return;
    }
    if (scalar_is_int(scalar)) {
        text_printf(out, " %" PRIu64, bits);
        return;
    }
    if (scalar != TY_PTR && !isnan(element_as_double(scalar, bits)))
        text_printf(out, " %s", shortest_float(out->ctx, scalar, bits));
    else
        text_printf(out, " 0x%" PRIx64, bits);
}

static void print_string(Text *out, const char *string)
{
    text_add(out, "\"");
    for (; *string; string++) {
        if (*string == '\n')
            text_add(out, "\\n");
        else if (*string == '"' || *string == '\\')
            text_printf(out, "\\%c", *string);
        else
            text_append(out, string, 1);
    }
    text_add(out, "\"");
}

static void print_list(Text *out, const Inst *inst, const char *name, const int *list)
{
    int count = MAX_RANK;
    while (count && !list[count - 1])
        count--;
    if (inst->op == OP_PERMUTE)
        count = inst->results[0]->type.rank;
    for (int i = 0; i < count; i++)
        text_printf(out, i ? "%s%d" : " %s=[%d", i ? "," : name, list[i]);
    text_add(out, count ? "]" : "");
}

/* Zero is left out, except where it says what the op does. */
static bool always_shown(const Inst *inst, const AttrField *field)
{
    switch (inst->op) {
    case OP_HINT: return field->offset == offsetof(Attr, hint);
    case OP_ATOMIC: return field->offset == offsetof(Attr, atomic);
    case OP_COPY_WAIT: return field->offset == offsetof(Attr, stages);
    case OP_PROGRAM_ID:
    case OP_NUM_PROGRAMS:
    case OP_SLICE:
    case OP_CONCAT:
    case OP_GATHER:
    case OP_REDUCE:
    case OP_SCAN: return field->offset == offsetof(Attr, axis);
    default: return false;
    }
}

static void print_field(Text *out, const Inst *inst, const AttrField *field)
{
    const void *place = (const char *)&inst->attr + field->offset;
    const int *number = place;
    switch (field->kind) {
    case FIELD_FLAG:
        if (*(const bool *)place)
            text_printf(out, " %s", field->name);
        break;
    case FIELD_NUMBER:
        if (*number || always_shown(inst, field))
            text_printf(out, " %s=%d", field->name, *number);
        break;
    case FIELD_CHOICE:
        if (*number || always_shown(inst, field))
            text_printf(out, " %s=%s", field->name, field->choices[*number]);
        break;
    case FIELD_LIST: print_list(out, inst, field->name, number); break;
    case FIELD_STRING:
        if (*(const char *const *)place) {
            text_printf(out, " %s=", field->name);
            print_string(out, *(const char *const *)place);
        }
        break;
    }
}

/* Remarks on the values that a line defines, and its end. */
static void end_line(const Printer *p, int count, Value *const *values)
{
    const char *separator = "  # ";
    for (int i = 0; p->annotate && i < count; i++) {
        Text remark = {.ctx = p->out->ctx};
        p->annotate(&remark, values[i], p->data);
        if (!remark.size)
            continue;
        text_add(p->out, separator);
        separator = "; ";
        if (count > 1 || !values[i]->def) {
            print_value(p->out, values[i]);
            text_add(p->out, ": ");
        }
        text_append(p->out, remark.data, remark.size);
    }
    text_add(p->out, "\n");
}

static void print_inst(const Printer *p, const Inst *inst, int depth);

/* From the opening brace to the closing one. */
static void print_block(const Printer *p, const Block *block, int depth)
{
    text_add(p->out, " {");
    end_line(p, block->nparams, block->params);
    FOR_INSTS(inst, block)
        if (inst->op != OP_YIELD || inst->nargs)
            print_inst(p, inst, depth + 1);
    text_printf(p->out, "%*s}", 2 * depth, "");
}

static void print_inst(const Printer *p, const Inst *inst, int depth)
{
    Text *out = p->out;
    text_printf(out, "%*s", 2 * depth, "");
    print_definitions(out, inst->nresults, inst->results, NULL);
    text_add(out, inst->nresults ? " = " : "");
    text_add(out, op_info[inst->op].text);
    for (int i = 0; i < inst->nargs; i++) {
        text_add(out, i ? ", " : " ");
        print_value(out, inst->args[i]);
    }
    if (inst->op == OP_CONST)
        print_constant(out, inst->results[0]->type.scalar, inst->attr.bits);
    for (const AttrField *field = attr_fields; field->name; field++)
        print_field(out, inst, field);
    for (int i = 0; i < inst->nblocks; i++) {
        const Block *block = inst->blocks[i];
        if (i)
            text_printf(out, " %s", second_block_word(inst->op));
        if (block->nparams) {
            text_add(out, " (");
            print_definitions(out, block->nparams, block->params, NULL);
            text_add(out, ")");
        }
        print_block(p, block, depth);
    }
    end_line(p, inst->nresults, inst->results);
}

void print_kernel(Text *out, const Kernel *kernel, Annotator *annotate, void *data)
{
    text_printf(out, "kernel %s(", is_plain_name(kernel->name) ? kernel->name : "unnamed");
    print_definitions(out, kernel->body->nparams, kernel->body->params, kernel->facts);
    text_add(out, ")");
    print_block(&(Printer){out, annotate, data}, kernel->body, 0);
    text_add(out, "\n");
}

const char *element_text(Context *ctx, const Type *type, int index, const int program[3])
{
    Text text = {.ctx = ctx};
    if (index >= 0 && type->rank) {
        int position[MAX_RANK] = {0};
        element_position(type, index, position);
        for (int axis = 0; axis < type->rank; axis++)
            text_printf(&text, "%s%d", axis ? ", " : "element [", position[axis]);
        text_add(&text, "] of ");
    }
    text_printf(&text, "program (%d, %d, %d)", program[0], program[1], program[2]);
    return text_string(&text);
}

const char *assertion_text(Context *ctx, const char *text)
{
    return text && *text ? format_string(ctx, "device assertion failed: %s", text) : "device assertion failed";
}
