/* What a kernel says: its promises, its assertions and its prints. */
#include <inttypes.h>

#include "check/machine.h"
#include "ir/eval.h"
#include "ir/print.h"
#include "support/bits.h"
#include "support/text.h"

static void add_element(Text *out, Scalar scalar, uint64_t bits, bool hex)
{
    if (hex && scalar_is_float(scalar))
        text_printf(out, "%a", element_as_double(scalar, bits));
    else if (hex)
        text_printf(out, "0x%0*" PRIx64, scalar_bytes(scalar) * 2, bits);
    else if (scalar == TY_PTR)
        text_printf(out, "0x%" PRIx64, bits);
    else if (scalar_is_float(scalar))
        text_printf(out, "%f", element_as_double(scalar, bits));
    else if (scalar_is_signed(scalar))
        text_add_int(out, element_as_int(scalar, bits));
    else
        text_printf(out, "%" PRIu64, bits);
}

/* ---- Hints ---- */

typedef struct {
    const Machine *m;
    const Inst *inst;
    const Type *type;
    const uint64_t *elements;
} Hinted;

static _Noreturn void refuse_hint(const Hinted *h, int index, int axis, const char *complaint)
{
    static const char *const names[] = {"multiple_of", "max_contiguous", "max_constancy"};
    Text text = {.ctx = h->m->ctx};
    text_printf(&text, "false hint: %s promises %d", names[h->inst->attr.hint], h->inst->attr.list[axis]);
    if (h->type->rank > 1)
        text_printf(&text, " along axis %d", axis);
    text_add(&text, ", but ");
    add_element(&text, h->type->scalar, h->elements[index], false);
    text_printf(&text, " %s", complaint);
    fail_at_element(h->m, FAULT_INPUT, h->inst, h->type, index, text_string(&text));
}

/* Whether an element is `steps` more than the one before it along an axis. Pointers step by whole elements. */
static bool follows(const Hinted *h, int index, int axis, uint64_t steps)
{
    uint64_t unit = h->type->scalar == TY_PTR ? (uint64_t)scalar_bytes(h->type->pointee) : 1;
    uint64_t difference = h->elements[index] - h->elements[index - elements_after(h->type, axis)];
    return (difference & low_mask(scalar_bits(h->type->scalar))) == steps * unit;
}

/* The axes along which the elements come in contiguous pairs, as a bit set. */
static unsigned contiguous_axes(const Hinted *h)
{
    unsigned axes = 0;
    for (int axis = 0; axis < h->type->rank; axis++) {
        int extent = h->type->shape[axis], stride = elements_after(h->type, axis);
        bool paired = extent > 1;
        for (int i = 0, count = type_elements(h->type); paired && i < count; i++)
            paired = i / stride % extent % 2 == 0 || follows(h, i, axis, 1);
        axes |= (unsigned)paired << axis;
    }
    return axes;
}

static void check_multiple(const Hinted *h, int index, const int *position, unsigned contiguous)
{
    unsigned continued = 0;
    for (int axis = 0; axis < h->type->rank; axis++)
        continued |= (unsigned)(position[axis] && follows(h, index, axis, 1)) << axis;
    unsigned promised = contiguous ? contiguous & ~continued : continued ? 0 : ~0U;
    int64_t number = element_as_int(h->type->scalar, h->elements[index]);
    for (int axis = 0; axis < max_int(h->type->rank, 1); axis++) {
        int multiple = promised >> axis & 1 ? max_int(h->inst->attr.list[axis], 1) : 1;
        if (scalar_is_signed(h->type->scalar) ? number % multiple != 0 : (uint64_t)number % (uint64_t)multiple != 0)
            refuse_hint(h, index, axis, "is not such a multiple");
    }
}

static void check_runs(const Hinted *h, int index, const int *position)
{
    bool contiguous = h->inst->attr.hint == HINT_CONTIGUOUS;
    for (int axis = 0; axis < h->type->rank; axis++)
        if (position[axis] % max_int(h->inst->attr.list[axis], 1) && !follows(h, index, axis, contiguous))
            refuse_hint(h, index, axis, "breaks the run");
}

static void test_hint(Context *ctx, void *hinted)
{
    (void)ctx;
    const Hinted *h = hinted;
    bool is_multiple = h->inst->attr.hint == HINT_MULTIPLE_OF;
    unsigned contiguous = is_multiple ? contiguous_axes(h) : 0;
    int position[MAX_RANK] = {0};
    for (int i = 0, count = type_elements(h->type); i < count; i++) {
        element_position(h->type, i, position);
        if (is_multiple)
            check_multiple(h, i, position, contiguous);
        else
            check_runs(h, i, position);
    }
}

void check_hint(const Machine *m, const Inst *inst)
{
    Cell *cell = cell_of(m, inst->results[0]);
    Hinted h = {m, inst, &inst->results[0]->type, cell->elements};
    if (cell->is_reported || (scalar_is_float(h.type->scalar) && inst->attr.hint != HINT_CONSTANT) ||
        context_run(m->ctx, test_hint, &h))
        return;
    if (!m->launch->warn || m->ctx->fault != FAULT_INPUT)
        fail_again(m->ctx);
    cell->is_reported = true;
    m->launch->warn(m->launch->data, context_report(m->ctx));
}

/* ---- Assertions and assumptions ---- */

static const char *describe_assumption(const Machine *m, const Inst *inst)
{
    Text text = {.ctx = m->ctx};
    text_add(&text, "false assumption");
    Compared values = compared_in(inst->args[0]);
    for (int i = 0; i < values.count; i++) {
        const Value *value = values.items[i];
        text_printf(&text, "%s %s is ", i ? "," : ":", value->name ? value->name : "a value compared");
        add_element(&text, value->type.scalar, cell_of(m, value)->elements[0], false);
    }
    return text_string(&text);
}

void check_condition(const Machine *m, const Inst *inst)
{
    const Cell *condition = cell_of(m, inst->args[0]);
    for (int i = 0; i < condition->count; i++) {
        if (condition->elements[i])
            continue;
        if (inst->op == OP_ASSUME)
            fail_at_element(m, FAULT_INPUT, inst, NULL, -1, describe_assumption(m, inst));
        fail_at_element(m, FAULT_ASSERTION, inst, &inst->args[0]->type, i, assertion_text(m->ctx, inst->attr.text));
    }
}

/* ---- Printing, in Triton's format ---- */

static void begin_line(Machine *m)
{
    m->line.size = 0;
    text_printf(&m->line, "pid (%d, %d, %d)", m->program[0], m->program[1], m->program[2]);
}

static void end_line(Machine *m)
{
    text_add(&m->line, "\n");
    m->launch->print(m->launch->data, m->line.data, m->line.size);
}

static int count_digits(int number)
{
    return number < 10 ? 1 : 1 + count_digits(number / 10);
}

static void print_element(Machine *m, const Inst *inst, int which, int index)
{
    const Type *type = &inst->args[which]->type;
    int position[MAX_RANK] = {0};
    element_position(type, index, position);
    begin_line(m);
    text_add(&m->line, " idx (");
    for (int axis = 0; axis < type->rank; axis++) {
        int extent = inst->attr.list[axis] ? inst->attr.list[axis] : type->shape[axis];
        if (position[axis] >= extent)
            return;
        text_printf(&m->line, "%s%*d", axis ? ", " : "", count_digits(extent - 1), position[axis]);
    }
    text_printf(&m->line, ")%s", inst->attr.text ? inst->attr.text : "");
    if (inst->nargs > 1)
        text_printf(&m->line, "(operand %d) ", which);
    add_element(&m->line, type->scalar, operand(m, inst, which)[index], inst->attr.hex);
    end_line(m);
}

void run_print(Machine *m, const Inst *inst)
{
    if (inst->attr.probe && m->launch->probe) {
        uint64_t **operands = scratch(m, (size_t)inst->nargs * sizeof *operands);
        for (int i = 0; i < inst->nargs; i++)
            operands[i] = operand(m, inst, i);
        m->launch->probe(m->ctx, m->launch->data, inst, operands);
        return;
    }
    if (!m->launch->print)
        return;
    if (!inst->nargs) {
        begin_line(m);
        text_add(&m->line, inst->attr.text ? inst->attr.text : "");
        end_line(m);
    }
    for (int which = 0; which < inst->nargs; which++)
        for (int i = 0; i < cell_of(m, inst->args[which])->count; i++)
            print_element(m, inst, which, i);
}
