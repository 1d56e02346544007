/* Prints, in Triton's format, and assertions. */
#include <string.h>

#include "cpu/nest.h"

/* As the inside of a string literal that printf will read. */
static void add_escaped(Text *out, const char *text)
{
    for (; text && *text; text++) {
        if (*text == '%')
            text_add(out, "%%");
        else if (*text < ' ' || *text > '~' || strchr("\"\\?", *text))
            text_printf(out, "\\%03o", (unsigned char)*text);
        else
            text_append(out, text, 1);
    }
}

static void add_element(Emitter *e, Text *format, Text *operands, Scalar scalar, const char *x, bool hex)
{
    int bytes = scalar_bytes(scalar);
    if ((hex && !scalar_is_float(scalar)) || scalar == TY_PTR) {
        text_printf(format, "0x%%0%dllx", hex ? 2 * bytes : 1);
        text_printf(operands, ", (unsigned long long)(u%d)%s", 8 * bytes, bits_text(e, scalar, x));
    } else if (scalar_is_float(scalar)) {
        text_add(format, hex ? "%a" : "%f");
        text_printf(operands, ", %s", widened_text(e, scalar, x));
    } else {
        text_add(format, scalar_is_signed(scalar) ? "%lld" : "%llu");
        text_printf(operands, ", (long long)%s", x);
    }
}

static void print_line(Emitter *e, const Text *format, const Text *operands)
{
    c_line(e, "call->print(call, \"pid (%%d, %%d, %%d)%s\", x, y, z%s);", text_string(format), text_string(operands));
}

static void print_operand(Emitter *e, const Inst *print, int which)
{
    const Type *type = &print->args[which]->type;
    Text format = {.ctx = e->ctx}, operands = {.ctx = e->ctx};
    Nest nest;
    open_nest(&nest, e, type);
    nest.in_order = true;
    text_add(&format, " idx (");
    for (int axis = 0; axis < type->rank; axis++) {
        text_printf(&format, "%s%%%zud", axis ? ", " : "", strlen(TEXT(e, "%d", type->shape[axis] - 1)));
        text_printf(&operands, ", (int)%s%s", nest.index.at[axis], axis == nest.index.axis ? " + k" : "");
    }
    text_add(&format, ")");
    add_escaped(&format, print->attr.text);
    if (print->nargs > 1)
        text_printf(&format, "(operand %d) ", which);
    add_element(e, &format, &operands, type->scalar, lane_of(&nest, print->args[which]), print->attr.hex);
    write_in(&nest, &nest.lanes);
    print_line(e, &format, &operands);
    close_nest(&nest);
}

void emit_print(Emitter *e, const Inst *print)
{
    e->program.prints = true;
    for (int which = 0; which < print->nargs; which++)
        print_operand(e, print, which);
    if (!print->nargs) {
        Text format = {.ctx = e->ctx};
        add_escaped(&format, print->attr.text);
        print_line(e, &format, &(Text){.ctx = e->ctx});
    }
}

void emit_assert(Emitter *e, const Inst *assertion)
{
    const Value *condition = assertion->args[0];
    PUSH(e->ctx, e->assertions, (CpuAssertion){assertion->loc, assertion->attr.text, condition->type});
    Nest nest;
    open_nest(&nest, e, &condition->type);
    nest.in_order = true;
    const char *holds = lane_of(&nest, condition);
    write_in(&nest, &nest.lanes);
    c_line(e, "if (!%s) return (CpuOutcome){%d, %s};", holds, e->assertions.count,
           lane_offset(&nest, &condition->type, &nest.index));
    close_nest(&nest);
}
