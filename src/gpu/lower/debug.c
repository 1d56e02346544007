/* PRINT and ASSERT, through the driver's vprintf and __assertfail. */
#include <string.h>

#include "gpu/lower/arithmetic.h"
#include "gpu/lower/debug.h"

/* A string in the module, as bytes so that nothing in it can be taken for PTX. */
static Reg *string_address(Lowering *l, const char *string)
{
    Code *c = l->code;
    int number = l->debug->strings++;
    text_printf(&c->declarations, ".global .align 1 .b8 __string_%d[%zu] = {", number, strlen(string) + 1);
    for (; *string; string++)
        text_printf(&c->declarations, "%d, ", (unsigned char)*string);
    text_add(&c->declarations, "0};\n");
    Reg *address = compute(c, B64, spell(c, "mov.u64 $, __string_%d", number), NULL, NULL, NULL);
    return compute(c, B64, "cvta.global.u64", address, NULL, NULL);
}

static void call(Lowering *l, const char *function, bool returns, int count, Reg *const *arguments)
{
    Text text = {.ctx = l->ctx};
    text_add(&text, returns ? "{\n\t.param .b32 result;\n" : "{\n");
    for (int i = 0; i < count; i++) {
        int bits = width_bits(arguments[i]->width);
        text_printf(&text, "\t.param .b%d argument%d;\n\tst.param.b%d [argument%d], $;\n", bits, i, bits, i);
    }
    text_printf(&text, "\tcall %s%s, (", returns ? "(result), " : "", function);
    for (int i = 0; i < count; i++)
        text_printf(&text, "%sargument%d", i ? ", " : "", i);
    text_add(&text, ");\n\t}");
    add_step(l->code, STEP_EFFECT, NULL, text_string(&text), 0, count, arguments)->is_verbatim = true;
}

/* ---- Printing, in Triton's format ---- */

typedef struct {
    Reg *items[3 + MAX_RANK + 1];
    int count;
} Arguments;

static void print_if(Lowering *l, Reg *condition, Reg *format, const Arguments *arguments)
{
    Code *c = l->code;
    if (!l->debug->declared_printf) {
        text_add(&c->declarations,
                 ".extern .func (.param .b32 result) vprintf(.param .b64 format, .param .b64 list);\n");
        text_printf(&c->locals, "\t.local .align 8 .b8 __arguments[%d];\n", 8 * COUNT_OF(arguments->items));
        l->debug->declared_printf = true;
    }
    Reg *list = compute(c, B64, "mov.u64 $, __arguments", NULL, NULL, NULL);
    open_scope(c, SCOPE_DIVERGENT | SCOPE_COLD);
    for (int i = 0, offset = 0; i < arguments->count; i++) {
        int bytes = width_bits(arguments->items[i]->width) / 8;
        offset = (int)round_up(offset, bytes);
        add_step(c, STEP_EFFECT, NULL, spell(c, "st.local.b%d [$+%d], $", 8 * bytes, offset), 0, 2,
                 (Reg *[]){list, arguments->items[i]});
        offset += bytes;
    }
    call(l, "vprintf", true, 2, (Reg *[]){format, compute(c, B64, "cvta.local.u64", list, NULL, NULL)});
    add_if(c, condition, close_scope(c), NULL);
}

static Arguments program_ids(Lowering *l)
{
    Arguments arguments = {.count = 3};
    for (int axis = 0; axis < 3; axis++)
        arguments.items[axis] =
            compute(l->code, B32, spell(l->code, "mov.u32 $, %%ctaid.%c", "xyz"[axis]), NULL, NULL, NULL);
    return arguments;
}

static void add_escaped(Text *format, const char *text)
{
    for (; text && *text; text++)
        text_append(format, *text == '%' ? "%%" : text, *text == '%' ? 2 : 1);
}

/* Before its extents were padded. */
static int true_extent(const Inst *inst, const Type *type, int axis)
{
    return inst->attr.list[axis] ? inst->attr.list[axis] : type->shape[axis];
}

static Reg *element_format(Lowering *l, const Inst *inst, int which)
{
    const Type *type = &inst->args[which]->type;
    const char *length = scalar_bits(type->scalar) == 64 ? "ll" : "";
    Text format = {.ctx = l->ctx};
    text_add(&format, "pid (%u, %u, %u) idx (");
    for (int axis = 0; axis < type->rank; axis++)
        text_printf(&format, "%s%%%zuu", axis ? ", " : "",
                    strlen(format_string(l->ctx, "%d", true_extent(inst, type, axis) - 1)));
    text_add(&format, ")");
    add_escaped(&format, inst->attr.text);
    if (inst->nargs > 1)
        text_printf(&format, "(operand %d) ", which);
    if (inst->attr.hex && scalar_is_float(type->scalar))
        text_add(&format, "%a\n");
    else if (inst->attr.hex)
        text_printf(&format, "0x%%0%d%sx\n", 2 * scalar_bytes(type->scalar), length);
    else if (type->scalar == TY_PTR || scalar_is_float(type->scalar))
        text_add(&format, type->scalar == TY_PTR ? "0x%llx\n" : "%f\n");
    else
        text_printf(&format, "%%%s%c\n", length, scalar_is_signed(type->scalar) ? 'd' : 'u');
    return string_address(l, text_string(&format));
}

/* Legalisation has widened floats to fp64. */
static Reg *promoted(Lowering *l, Reg *x, Scalar scalar, bool hex)
{
    bool is_signed = scalar_is_signed(scalar) && !hex;
    if (scalar_bytes(scalar) == 1)
        return extended(l, x, is_signed ? TY_I8 : TY_U8);
    return x->width == B16 ? resize(l->code, x, B32, is_signed) : x;
}

static void print_operand(Lowering *l, const Inst *inst, int which)
{
    Code *c = l->code;
    const Value *value = inst->args[which];
    Layout layout = natural_layout(l->plan, value);
    Tile tile = to_storage(l, request(l, value, &layout), value->type.scalar);
    Reg *format = element_format(l, inst, which);
    FOR_SUBSETS(index, layout.registers) {
        Reg *flat = add_constant(c, thread_image(l, &layout, NULL), index), *shown = is_owner(l, &layout);
        Arguments arguments = program_ids(l);
        for (int axis = 0; axis < value->type.rank; axis++) {
            uint32_t mask = axis_mask(&value->type, axis);
            Reg *position = shift_by(c, and_constant(c, flat, mask), mask ? -trailing_zeros(mask) : 0);
            shown =
                both(c, shown,
                     compare(c, "lt.u", position, literal(c, B32, (uint64_t)true_extent(inst, &value->type, axis))));
            arguments.items[arguments.count++] = position;
        }
        arguments.items[arguments.count++] = promoted(l, *element(&tile, index), value->type.scalar, inst->attr.hex);
        print_if(l, shown, format, &arguments);
    }
}

void lower_print(Lowering *l, const Inst *inst)
{
    for (int i = 0; i < inst->nargs; i++)
        print_operand(l, inst, i);
    if (inst->nargs)
        return;
    Text format = {.ctx = l->ctx};
    text_add(&format, "pid (%u, %u, %u)");
    add_escaped(&format, inst->attr.text);
    text_add(&format, "\n");
    Arguments arguments = program_ids(l);
    Reg *prints = is_owner(l, &(Layout){0});
    print_if(l, prints, string_address(l, text_string(&format)), &arguments);
}

/* ---- Assertions ---- */

void lower_assert(Lowering *l, const Inst *inst)
{
    Code *c = l->code;
    Layout layout = natural_layout(l->plan, inst->args[0]);
    Tile tile = request(l, inst->args[0], &layout);
    Reg *holds = truth(c, true);
    for (int i = 0; i < register_count(&layout); i++)
        holds = both(c, holds, tile.regs[i]);
    if (!l->debug->declared_assert)
        text_add(&c->declarations,
                 ".extern .func __assertfail(.param .b64 message, .param .b64 file, .param .b32 line, "
                 ".param .b64 function, .param .b64 character_size) .noreturn;\n");
    l->debug->declared_assert = true;
    Reg *checks = l->combines ? l->combines : is_owner(l, &layout);
    Reg *fails = both(c, negation(c, holds), checks);
    open_scope(c, SCOPE_DIVERGENT | SCOPE_COLD);
    Reg *message = string_address(l, inst->attr.text ? inst->attr.text : "");
    Reg *file = string_address(l, inst->loc ? inst->loc->source->path : "");
    Reg *line = constant(c, B32, inst->loc ? (uint64_t)inst->loc->line : 0);
    Reg *arguments[] = {message, file, line, string_address(l, l->kernel->name), constant(c, B64, 1)};
    call(l, "__assertfail", false, COUNT_OF(arguments), arguments);
    add_if(c, fails, close_scope(c), NULL);
}
