#include "ir/read.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#include "ir/eval.h"
#include "ir/spelling.h"
#include "ir/verify.h"
#include "support/bits.h"
#include "support/map.h"
#include "support/text.h"

enum { MAX_NESTING = 100 };

typedef struct {
    Context *ctx;
    const Source *source;
    const char *at, *line_start; /* in a terminated copy of the text */
    int line, depth;
    Kernel *kernel;
    Map values; /* by label */
} Reader;

/* Values that are named but not made yet. */
typedef struct {
    VEC(const char *) labels;
    VEC(Type) types;
    VEC(uint8_t) facts;
} Definitions;

/* ---- Tokens. Each reader leaves `at` on the next token, or on the end of the line. ---- */

static const Loc *here(const Reader *r)
{
    Loc *loc = NEW(r->ctx, Loc);
    *loc = (Loc){r->source, r->line, (int)(r->at - r->line_start) + 1, NULL};
    return loc;
}

static void skip_blanks(Reader *r)
{
    r->at += strspn(r->at, " \t\r");
    if (*r->at == '#')
        r->at += strcspn(r->at, "\n");
}

static void skip_lines(Reader *r)
{
    for (skip_blanks(r); *r->at == '\n'; skip_blanks(r)) {
        r->line_start = ++r->at;
        r->line++;
    }
}

static bool accept(Reader *r, const char *token)
{
    size_t size = strlen(token);
    if (strncmp(r->at, token, size) != 0 || (is_name_character(*token) && is_name_character(r->at[size])))
        return false;
    r->at += size;
    skip_blanks(r);
    return true;
}

static void expect(Reader *r, const char *token)
{
    if (!accept(r, token))
        fail(r->ctx, here(r), "expected '%s'", token);
}

static const char *read_word(Reader *r, const char *what)
{
    const char *start = r->at;
    while (is_name_character(*r->at) || *r->at == '.')
        r->at++;
    if (r->at == start)
        fail(r->ctx, here(r), "expected %s", what);
    const char *word = copy_string(r->ctx, start, (size_t)(r->at - start));
    skip_blanks(r);
    return word;
}

/* After a `strto` function that began with `errno` clear. They would skip the end of a line. */
static void end_number(Reader *r, const char *end, bool in_range)
{
    if (end == r->at || *r->at == '\n')
        fail(r->ctx, here(r), "expected a number");
    if (errno || !in_range)
        fail(r->ctx, here(r), "this number is out of range");
    r->at = end;
    skip_blanks(r);
}

static int64_t read_integer(Reader *r, int64_t low, int64_t high)
{
    char *end;
    errno = 0;
    int64_t number = strtoll(r->at, &end, 10);
    end_number(r, end, low <= number && number <= high);
    return number;
}

static uint64_t read_constant(Reader *r, Scalar scalar)
{
    uint64_t mask = low_mask(scalar_bits(scalar)), bits;
    bool is_raw = !strncmp(r->at, "0x", 2);
    if (!is_raw && scalar_is_signed(scalar))
        return (uint64_t)read_integer(r, -(int64_t)(mask / 2) - 1, (int64_t)(mask / 2)) & mask;
    char *end;
    errno = 0;
    if (!is_raw && scalar_is_float(scalar)) {
        bits = float_encode(float_format(scalar), strtod(r->at, &end), TOWARD_NEAREST, false);
        errno = 0; /* a subnormal sets it */
        end_number(r, end, true);
    } else {
        bits = strtoull(r->at, &end, is_raw ? 16 : 10);
        end_number(r, end, bits <= mask && *r->at != '-');
    }
    return bits;
}

static const char *read_string(Reader *r)
{
    if (*r->at != '"')
        fail(r->ctx, here(r), "expected a string");
    Text text = {.ctx = r->ctx};
    for (r->at++; *r->at != '"'; r->at++) {
        bool escaped = *r->at == '\\';
        r->at += escaped;
        if (!*r->at || *r->at == '\n')
            fail(r->ctx, here(r), "this string does not end");
        text_append(&text, escaped && *r->at == 'n' ? "\n" : r->at, 1);
    }
    expect(r, "\"");
    return text_string(&text);
}

/* list = "[" number { "," number } "]" */
static int read_list(Reader *r, int least, int *list)
{
    int count = 0;
    expect(r, "[");
    do {
        if (count == MAX_RANK)
            fail(r->ctx, here(r), "more than %d axes", MAX_RANK);
        list[count++] = (int)read_integer(r, least, INT_MAX);
    } while (accept(r, ","));
    expect(r, "]");
    return count;
}

/* ---- Grammar ---- */

/* type = [ "*" ] scalar [ list ] */
static Type read_type(Reader *r)
{
    bool is_pointer = accept(r, "*");
    Scalar scalar = 0;
    while (!accept(r, scalar_name(scalar)))
        if (++scalar == TY_PTR)
            fail(r->ctx, here(r), "expected a type");
    Type type = is_pointer ? pointer_type(scalar) : scalar_type(scalar);
    if (*r->at == '[')
        type.rank = read_list(r, 1, type.shape);
    return type;
}

/* facts = [ "is" "1" | "small" | "positive" ] [ "by" number ] */
static uint8_t read_facts(Reader *r)
{
    int64_t facts = accept(r, "is") ? read_integer(r, FACT_ONE, FACT_ONE) : 0;
    if (!facts)
        facts = accept(r, "small") ? SIZE_FACTS : accept(r, "positive") ? FACT_POSITIVE : 0;
    int64_t divisor = accept(r, "by") ? read_integer(r, 1, INT_MAX) : 1;
    for (int fact = FACT_BY_2; fact <= FACT_BY_16; fact *= 2)
        facts |= divisor % fact ? 0 : fact;
    return (uint8_t)facts;
}

/* definitions = [ "%" label ":" type facts { "," "%" label ":" type facts } ] */
static Definitions read_definitions(Reader *r)
{
    Definitions list = {0};
    if (*r->at != '%')
        return list;
    do {
        expect(r, "%");
        PUSH(r->ctx, list.labels, read_word(r, "a label"));
        expect(r, ":");
        PUSH(r->ctx, list.types, read_type(r));
        PUSH(r->ctx, list.facts, r->kernel ? 0 : read_facts(r));
    } while (accept(r, ","));
    return list;
}

static void define(Reader *r, const Loc *at, const Definitions *list, Value *const *values)
{
    for (int i = 0; i < list->labels.count; i++) {
        const char *label = list->labels.items[i];
        void **slot = map_slot(r->ctx, &r->values, label, strlen(label));
        if (*slot && block_within(values[i]->block, ((Value *)*slot)->block))
            fail(r->ctx, at, "%%%s is defined twice", label);
        *slot = values[i];
        if (*label < '0' || *label > '9')
            values[i]->name = copy_string(r->ctx, label, strcspn(label, "."));
    }
}

static Value *read_operand(Reader *r)
{
    const Loc *at = here(r);
    expect(r, "%");
    const char *label = read_word(r, "a label");
    Value *value = map_get(&r->values, label, strlen(label));
    if (!value)
        fail(r->ctx, at, "%%%s is not defined", label);
    return value;
}

static int read_choice(Reader *r, const AttrField *field)
{
    for (int i = 0; field->choices[i]; i++)
        if (accept(r, field->choices[i]))
            return i;
    fail(r->ctx, here(r), "expected a kind of %s", field->name);
}

/* attribute = flag | name "=" ( number | choice | list | string ) */
static void read_attribute(Reader *r, Attr *attr)
{
    const AttrField *field = attr_fields;
    while (!accept(r, field->name))
        if (!(++field)->name)
            fail(r->ctx, here(r), "expected an attribute");
    void *place = (char *)attr + field->offset;
    if (field->kind != FIELD_FLAG)
        expect(r, "=");
    switch (field->kind) {
    case FIELD_FLAG: *(bool *)place = true; break;
    case FIELD_NUMBER: *(int *)place = (int)read_integer(r, 0, INT_MAX); break;
    case FIELD_CHOICE: *(int *)place = read_choice(r, field); break;
    case FIELD_LIST: read_list(r, 0, place); break;
    case FIELD_STRING: *(const char **)place = read_string(r); break;
    }
}

static void read_inst(Reader *r, Block *block);

/* contents = "{" { instruction } "}", where a last yield of nothing may be left out */
static void read_contents(Reader *r, Block *block)
{
    if (++r->depth > MAX_NESTING)
        fail(r->ctx, here(r), "blocks are nested more than %d deep", MAX_NESTING);
    expect(r, "{");
    for (skip_lines(r); !accept(r, "}"); skip_lines(r))
        read_inst(r, block);
    if (!block->last || block->last->op != OP_YIELD)
        insert_inst(block, NULL, new_inst(r->kernel, OP_YIELD, 0, NULL, 0, NULL, NULL));
    r->depth--;
}

/* block = [ "(" definitions ")" ] contents */
static void read_block(Reader *r, Inst *inst, Block *outer)
{
    Definitions params = {0};
    if (accept(r, "(")) {
        params = read_definitions(r);
        expect(r, ")");
    }
    Block *block = new_block(r->kernel, outer, params.types.count, params.types.items);
    define(r, inst->loc, &params, block->params);
    read_contents(r, block);
    attach_block(inst, block);
}

/* instruction = [ definitions "=" ] op [ operands | constant ] { attribute } [ block [ ( "else" | "do" ) block ] ] */
static void read_inst(Reader *r, Block *block)
{
    const Loc *at = here(r);
    Definitions results = read_definitions(r);
    if (results.types.count)
        expect(r, "=");
    Op op = 0;
    while (!accept(r, op_info[op].text))
        if (++op == OP_COUNT)
            fail(r->ctx, here(r), "expected an op");
    VEC(Value *) args = {0};
    for (bool more = *r->at == '%'; more; more = accept(r, ","))
        PUSH(r->ctx, args, read_operand(r));

    Inst *inst = new_inst(r->kernel, op, args.count, args.items, results.types.count, results.types.items, NULL);
    inst->loc = at;
    insert_inst(block, NULL, inst);
    if (op == OP_CONST && inst->nresults)
        inst->attr.bits = read_constant(r, inst->results[0]->type.scalar);
    while (is_name_character(*r->at))
        read_attribute(r, &inst->attr);
    if (*r->at == '(' || *r->at == '{') {
        read_block(r, inst, block);
        if (accept(r, second_block_word(op)))
            read_block(r, inst, op == OP_WHILE ? inst->blocks[0] : block);
    }
    if (*r->at && *r->at != '\n' && *r->at != '}')
        fail(r->ctx, here(r), "expected the end of the line");
    define(r, at, &results, inst->results);
}

/* kernel = "kernel" name "(" definitions ")" contents */
Kernel *read_kernel(Context *ctx, const Source *source)
{
    const char *text = copy_string(ctx, source->text, source->size);
    Reader r = {.ctx = ctx, .source = source, .at = text, .line_start = text, .line = max_int(source->first_line, 1)};
    skip_lines(&r);
    const Loc *at = here(&r);
    expect(&r, "kernel");
    const char *name = read_word(&r, "the kernel's name");
    expect(&r, "(");
    Definitions params = read_definitions(&r);
    expect(&r, ")");
    r.kernel = new_kernel(ctx, name, params.types.count, params.types.items);
    for (int i = 0; i < params.facts.count; i++)
        r.kernel->facts[i] = params.facts.items[i];
    define(&r, at, &params, r.kernel->body->params);
    read_contents(&r, r.kernel->body);
    skip_lines(&r);
    if (r.at != text + source->size)
        fail(ctx, here(&r), "expected the end of the text");
    verify_kernel(r.kernel);
    return r.kernel;
}

Type read_tile_type(Context *ctx, const Source *source)
{
    const char *text = copy_string(ctx, source->text, source->size);
    Reader r = {.ctx = ctx, .source = source, .at = text, .line_start = text, .line = 1};
    Type type = read_type(&r);
    if (*r.at)
        fail(ctx, here(&r), "expected the end of the type");
    int64_t elements = 1;
    for (int axis = 0; axis < type.rank; axis++)
        if ((elements *= type.shape[axis]) > MAX_TILE_ELEMENTS)
            fail(ctx, NULL, "%s has more than %d elements", type_text(ctx, &type), MAX_TILE_ELEMENTS);
    return type;
}
