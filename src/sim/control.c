/* Branches, exits, traps, and the two functions that a kernel can call: vprintf and __assertfail. */
#include <inttypes.h>

#include "sim/decode.h"
#include "sim/memory.h"

enum { MAX_FIELD_WIDTH = 9999 };

static uint64_t read_value(Warp *warp, int lane, Space space, uint64_t address, int size)
{
    sim_check_alignment(warp, lane, address, size);
    return load_bytes(sim_host_bytes(warp, lane, &space, &address, (uint64_t)size, ACCESS_READ, 0), size);
}

static const char *read_string(Warp *warp, int lane, uint64_t address)
{
    Text text = {.ctx = warp->machine->ctx};
    for (char c; address && (c = (char)read_value(warp, lane, SPACE_GENERIC, address + text.size, 1));)
        text_append(&text, &c, 1);
    return address ? text_string(&text) : "(null)";
}

/* `mode` has a bit for each argument that is a variable in local memory, and not the value itself. */
static uint64_t argument(Warp *warp, int lane, int index, int size)
{
    uint64_t value = source_row(warp, warp->step, index)[lane];
    return warp->step->mode >> index & 1 ? read_value(warp, lane, SPACE_LOCAL, value, size) : value;
}

typedef struct {
    Warp *warp;
    int lane;
    uint64_t next; /* in the buffer of values */
    Text text;
} Printer;

static uint64_t next_value(Printer *printer, int size)
{
    uint64_t address = (printer->next + (uint64_t)size - 1) & -(uint64_t)size;
    printer->next = address + (uint64_t)size;
    return read_value(printer->warp, printer->lane, SPACE_GENERIC, address, size);
}

static const char *copy_number(const char *format, Text *spec)
{
    int value = 0;
    for (; *format >= '0' && *format <= '9'; format++)
        value = min_int(10 * value + *format - '0', MAX_FIELD_WIDTH);
    if (value)
        text_add_int(spec, value);
    return format;
}

/* `format` follows a percent sign. Gives what follows the conversion. */
static const char *print_conversion(Printer *printer, const char *format)
{
    Text spec = {.ctx = printer->text.ctx}, *out = &printer->text;
    size_t flags = strspn(format, "#0- +");
    text_append(&spec, format - 1, flags + 1);
    format = copy_number(format + flags, &spec);
    if (*format == '.') {
        text_add(&spec, ".");
        format = copy_number(format + 1, &spec);
    }
    int bits = *format == 'l' ? 64 : *format != 'h' ? 32 : format[1] == 'h' ? 8 : 16;
    format += strspn(format, "hl");
    char letter = *format;
    if (!letter || !strchr("%diouxXcspaAeEfFgG", letter))
        sim_fail(printer->warp, printer->lane,
                 "the format of printf has a conversion that the simulator does not model");
    bool is_integer = strchr("diouxX", letter);
    text_printf(&spec, "%s%c", is_integer ? "ll" : "", letter);
    if (is_integer) {
        uint64_t value = next_value(printer, bits == 64 ? 8 : 4);
        text_printf(out, spec.data, strchr("di", letter) ? (uint64_t)sign_extend(value, bits) : value & low_mask(bits));
    } else if (letter == 'c') {
        text_printf(out, spec.data, (int)next_value(printer, 4));
    } else if (letter == 's') {
        text_printf(out, spec.data, read_string(printer->warp, printer->lane, next_value(printer, 8)));
    } else if (letter == 'p') {
        text_printf(out, "0x%" PRIx64, next_value(printer, 8));
    } else if (letter == '%') {
        text_add(out, "%");
    } else {
        text_printf(out, spec.data, f64_from_bits(next_value(printer, 8)));
    }
    return format + 1;
}

static void run_printf(Warp *warp, const Step *step, Lanes lanes)
{
    (void)step;
    const SimLaunch *launch = warp->machine->launch;
    FOR_LANES(lane, lanes) {
        Printer printer = {warp, lane, argument(warp, lane, 1, 8), {.ctx = warp->machine->ctx}};
        for (const char *format = read_string(warp, lane, argument(warp, lane, 0, 8)); *format;) {
            size_t plain = strcspn(format, "%");
            text_append(&printer.text, format, plain);
            format = format[plain] ? print_conversion(&printer, format + plain + 1) : format + plain;
        }
        if (launch->print)
            launch->print(launch->print_user, text_string(&printer.text), printer.text.size);
    }
}

static void run_assertfail(Warp *warp, const Step *step, Lanes lanes)
{
    Machine *machine = warp->machine;
    sim_fail_on_junk(machine);
    int lane = first_lane(lanes);
    Source *source = NEW(machine->ctx, Source);
    source->path = read_string(warp, lane, argument(warp, lane, 1, 8));
    Loc at = {source, (int)argument(warp, lane, 2, 4), 1, NULL};
    fail_as(machine->ctx, FAULT_ASSERTION, step->at ? step->at : &at, "assertion failed in %s: %s",
            sim_describe_thread(warp, lane), read_string(warp, lane, argument(warp, lane, 0, 8)));
}

static void run_trap(Warp *warp, const Step *step, Lanes lanes)
{
    sim_fail_on_junk(warp->machine);
    fail_as(warp->machine->ctx, FAULT_ASSERTION, step->at, "trap in %s, at PTX line %d",
            sim_describe_thread(warp, first_lane(lanes)), step->line);
}

/* The result of vprintf is left unwritten. */
static void decode_call(Decoder *d)
{
    Step *step = d->step;
    sim_take(d, "uni");
    if (sim_peek(d) && sim_peek(d)->form == FORM_LIST)
        sim_operand(d, FORM_LIST, 1);
    const PtxToken *name = &sim_term(d, sim_operand(d, FORM_PLAIN, 1), 0)->token;
    bool is_printf = spells(name, "vprintf");
    if (!is_printf && !spells(name, "__assertfail"))
        sim_refuse(d->lexer, "the simulator models calls only to vprintf and __assertfail");
    step->run = is_printf ? run_printf : run_assertfail;
    const Operand *arguments = sim_operand(d, FORM_LIST, is_printf ? 2 : 5);
    d->allows_wider = true;
    for (int i = 0; i < arguments->count; i++) {
        const Term *term = sim_term(d, arguments, i);
        step->mode |= (uint8_t)((term->kind == TERM_VARIABLE && term->space == SPACE_LOCAL) << i);
        sim_add_source(d, term, term->kind == TERM_REGISTER ? U32_TYPE : U64_TYPE);
    }
}

static void decode_branch(Decoder *d)
{
    d->step->mode = sim_take(d, "uni");
    d->step->flags |= STEP_BRANCH;
    d->step->run = sim_run_branch;
    d->label = sim_term(d, sim_operand(d, FORM_PLAIN, 1), 0)->token;
}

static void decode_exit(Decoder *d)
{
    sim_take(d, "uni");
    d->step->run = sim_run_exit;
}

static void decode_trap(Decoder *d)
{
    d->step->run = run_trap;
}

static void decode_nanosleep(Decoder *d)
{
    d->step->run = sim_run_nothing;
    sim_source(d, sim_take_type(d, "u32"));
}

static void run_grid_wait(Warp *warp, const Step *step, Lanes lanes)
{
    (void)step;
    warp->early &= ~lanes;
}

static void decode_griddepcontrol(Decoder *d)
{
    sim_require_arch(d, 90);
    d->step->run = sim_take_one(d, "launch_dependents wait") ? run_grid_wait : sim_run_nothing;
}

const Opcode sim_control_opcodes[] = {
    {.name = "bra", .decode = decode_branch},
    {.name = "ret", .decode = decode_exit},
    {.name = "exit", .decode = decode_exit},
    {.name = "trap", .decode = decode_trap},
    {.name = "call", .decode = decode_call},
    {.name = "nanosleep", .decode = decode_nanosleep},
    {.name = "griddepcontrol", .decode = decode_griddepcontrol},
    {0},
};
