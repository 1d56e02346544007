/* Reads a PTX module: its directives, variables and scopes. Only the wanted kernel's body is decoded. */
#include <limits.h>

#include "sim/machine.h"
#include "sim/parser.h"

enum { MAX_DEPTH = 200, MAX_REGISTERS = 1 << 22, MAX_SPACE_SIZE = 1 << 24, MAX_ALIGNMENT = 1 << 16 };

static Map *map_for(PtxParser *p, PtxSymbolKind kind)
{
    return kind == SYMBOL_RANGE ? &p->ranges : &p->names;
}

static PtxSymbol *declare(PtxParser *p, PtxSymbolKind kind, PtxToken name)
{
    Context *ctx = p->lexer.ctx;
    PtxSymbol *symbol = NEW(ctx, PtxSymbol);
    void **place = map_slot(ctx, map_for(p, kind), name.text, (size_t)name.size);
    *symbol = (PtxSymbol){.kind = kind, .name = name, .depth = p->depth, .shadowed = *place};
    if (symbol->shadowed && symbol->shadowed->depth == p->depth)
        sim_refuse(&p->lexer, "%.*s is declared twice", name.size, name.text);
    *place = symbol;
    PUSH(ctx, p->declared, symbol);
    return symbol;
}

/* A branch whose label is not in this scope is left to the scopes around it. */
static void close_scope(PtxParser *p, int first_branch)
{
    int kept = first_branch;
    for (int i = first_branch; i < p->branches.count; i++) {
        PendingBranch branch = p->branches.items[i];
        const PtxSymbol *label = map_get(&p->names, branch.label.text, (size_t)branch.label.size);
        if (label && label->kind == SYMBOL_LABEL && label->depth == p->depth)
            p->program->steps.items[branch.step].target = (int)label->value;
        else
            p->branches.items[kept++] = branch;
    }
    p->branches.count = kept;
    while (p->declared.count && p->declared.items[p->declared.count - 1]->depth == p->depth) {
        const PtxSymbol *symbol = p->declared.items[--p->declared.count];
        *map_slot(p->lexer.ctx, map_for(p, symbol->kind), symbol->name.text, (size_t)symbol->name.size) =
            symbol->shadowed;
    }
    p->depth--;
}

static DataType parse_type(PtxLexer *lexer)
{
    PtxToken name = sim_expect(lexer, PTX_DOTTED, "a type");
    DataType type = sim_type_named(&name);
    if (!type.bits)
        sim_refuse(lexer, "the simulator does not model declarations with .%.*s", name.size, name.text);
    return type;
}

static void parse_registers(PtxParser *p)
{
    PtxLexer *lexer = &p->lexer;
    DataType type = parse_type(lexer);
    do {
        PtxToken name = sim_expect(lexer, PTX_NAME, "a register's name");
        bool is_range = sim_accept_mark(lexer, '<');
        PtxSymbol *symbol = declare(p, is_range ? SYMBOL_RANGE : SYMBOL_REGISTER, name);
        symbol->bits = type.bits;
        symbol->count = is_range ? sim_expect_count(lexer, MAX_REGISTERS) : 1;
        symbol->slots = NEW_ARRAY(lexer->ctx, Slot, symbol->count);
        if (is_range)
            sim_expect_mark(lexer, '>');
    } while (sim_accept_mark(lexer, ','));
    sim_expect_mark(lexer, ';');
}

typedef struct {
    PtxToken name;
    DataType type;
    int alignment, size; /* the size is 0 for `name[]` */
} Variable;

static int parse_alignment(PtxLexer *lexer)
{
    int alignment = sim_accept_dotted(lexer, "align") ? sim_expect_count(lexer, MAX_ALIGNMENT) : 1;
    if (!is_power_of_two((uint64_t)alignment))
        sim_refuse(lexer, "an alignment must be a power of two");
    return alignment;
}

static Variable parse_variable(PtxLexer *lexer)
{
    Variable variable = {.alignment = parse_alignment(lexer)};
    variable.type = parse_type(lexer);
    variable.size = variable.type.bits / 8;
    if (!variable.size)
        sim_refuse(lexer, "a predicate can only be a register");
    variable.alignment = max_int(variable.alignment, variable.size);
    if (sim_accept_dotted(lexer, "ptr")) {
        if (lexer->token.kind == PTX_DOTTED && sim_word_index(&lexer->token, "global shared const local") >= 0)
            sim_advance(lexer);
        parse_alignment(lexer);
    }
    variable.name = sim_expect(lexer, PTX_NAME, "a variable's name");
    while (sim_accept_mark(lexer, '[')) {
        variable.size *= at_mark(lexer, ']') ? 0 : sim_expect_count(lexer, MAX_SPACE_SIZE / max_int(variable.size, 1));
        sim_expect_mark(lexer, ']');
    }
    return variable;
}

/* Put a variable after the `*end` bytes that its space holds so far. */
static PtxSymbol *place_variable(PtxParser *p, const Variable *variable, Space space, int *end)
{
    PtxSymbol *symbol = declare(p, SYMBOL_VARIABLE, variable->name);
    symbol->space = space;
    symbol->value = (uint64_t)round_up(*end, variable->alignment);
    *end = (int)symbol->value + variable->size;
    if (*end > MAX_SPACE_SIZE)
        sim_refuse(&p->lexer, "the variables of one state space take more than %d bytes", MAX_SPACE_SIZE);
    return symbol;
}

static void parse_initializer(PtxLexer *lexer, DataType type, Text *bytes)
{
    bool is_list = sim_accept_mark(lexer, '{');
    do {
        PtxToken number = sim_parse_number(lexer);
        if (number.kind == PTX_F64 && type.bits == 32)
            number.value = f32_to_bits((float)f64_from_bits(number.value));
        text_append(bytes, (const char *)&number.value, type.bits / 8);
    } while (is_list && sim_accept_mark(lexer, ','));
    if (is_list)
        sim_expect_mark(lexer, '}');
}

static void pad_to(Text *data, size_t size)
{
    while (data->size < size)
        text_append(data, "", 1);
}

static void parse_data(PtxParser *p, Variable variable)
{
    Text *data = &p->program->data, bytes = {.ctx = p->lexer.ctx};
    if (sim_accept_mark(&p->lexer, '='))
        parse_initializer(&p->lexer, variable.type, &bytes);
    if (bytes.size > (size_t)(variable.size ? variable.size : MAX_SPACE_SIZE))
        sim_refuse(&p->lexer, "there are more initial values than elements");
    variable.size = max_int(variable.size, (int)bytes.size);
    int end = (int)data->size;
    PtxSymbol *symbol = place_variable(p, &variable, SPACE_GLOBAL, &end);
    pad_to(data, symbol->value);
    text_append(data, text_string(&bytes), bytes.size);
    pad_to(data, (size_t)end);
    symbol->value += window_of(SPACE_DATA);
}

/* The arguments of a call are declared as parameters, and kept in local memory. */
static bool parse_declaration(PtxParser *p, const PtxToken *directive)
{
    enum { SHARED, LOCAL, PARAM };
    int space = sim_word_index(directive, "shared local param global const");
    if (space < 0)
        return false;
    Variable variable = parse_variable(&p->lexer);
    if (space == SHARED && !variable.size) {
        declare(p, SYMBOL_DYNAMIC, variable.name)->space = SPACE_SHARED;
        p->dynamic_alignment = max_int(p->dynamic_alignment, variable.alignment);
    } else if (space == SHARED) {
        place_variable(p, &variable, SPACE_SHARED, &p->static_end);
    } else if (space <= PARAM) {
        place_variable(p, &variable, SPACE_LOCAL, &p->program->local_size);
    } else {
        parse_data(p, variable);
    }
    sim_expect_mark(&p->lexer, ';');
    return true;
}

/* A .loc may come before its .file. */
static Source *parse_file_number(PtxParser *p)
{
    int number = sim_expect_count(&p->lexer, INT_MAX);
    void **source = map_slot(p->lexer.ctx, &p->files, &number, sizeof number);
    if (!*source)
        *source = duplicate(p->lexer.ctx, &(Source){.path = "<unknown>"}, sizeof(Source));
    return *source;
}

static void parse_file(PtxParser *p)
{
    Source *source = parse_file_number(p);
    PtxToken quoted = sim_expect(&p->lexer, PTX_STRING, "a file's name");
    Text path = {.ctx = p->lexer.ctx};
    for (int i = 0; i < quoted.size; i++) {
        i += quoted.text[i] == '\\';
        text_append(&path, quoted.text + i, 1);
    }
    source->path = text_string(&path);
    source->first_line = 1;
    while (sim_accept_mark(&p->lexer, ','))
        sim_expect(&p->lexer, PTX_INTEGER, "a number");
}

static Loc *parse_position(PtxParser *p)
{
    Loc *at = NEW(p->lexer.ctx, Loc);
    at->source = parse_file_number(p);
    at->line = sim_expect_count(&p->lexer, INT_MAX);
    at->column = max_int(sim_expect_count(&p->lexer, INT_MAX), 1);
    return at;
}

static void parse_loc(PtxParser *p)
{
    PtxLexer *lexer = &p->lexer;
    Loc *at = parse_position(p);
    while (sim_accept_mark(lexer, ',')) {
        PtxToken attribute = sim_expect(lexer, PTX_NAME, "function_name or inlined_at");
        if (spells(&attribute, "inlined_at")) {
            at->caller = parse_position(p);
            continue;
        }
        sim_advance(lexer);
        if (sim_accept_mark(lexer, '+'))
            sim_expect(lexer, PTX_INTEGER, "a number");
    }
    lexer->at = at->line ? at : NULL;
}

/* Up to a semicolon, or to the end of a body in braces. */
static void skip_definition(PtxLexer *lexer)
{
    for (int depth = 0;;) {
        if (lexer->token.kind == PTX_END)
            sim_expect_mark(lexer, depth ? '}' : ';');
        depth += at_mark(lexer, '{') - at_mark(lexer, '}');
        bool is_last = depth <= 0 && (at_mark(lexer, '}') || at_mark(lexer, ';'));
        sim_advance(lexer);
        if (is_last)
            return;
    }
}

static void parse_directive(PtxParser *p, PtxToken directive)
{
    if (spells(&directive, "loc"))
        parse_loc(p);
    else if (spells(&directive, "reg"))
        parse_registers(p);
    else if (spells(&directive, "file"))
        parse_file(p);
    else if (sim_word_index(&directive, "pragma section func") >= 0)
        skip_definition(&p->lexer);
    else if (!parse_declaration(p, &directive))
        sim_refuse(&p->lexer, "the simulator does not model the directive .%.*s", directive.size, directive.text);
}

static void parse_scope(PtxParser *p)
{
    PtxLexer *lexer = &p->lexer;
    int first_branch = p->branches.count;
    sim_expect_mark(lexer, '{');
    if (++p->depth > MAX_DEPTH)
        sim_refuse(lexer, "scopes are nested more than %d deep", MAX_DEPTH);
    for (sim_begin_statement(lexer); !sim_accept_mark(lexer, '}'); sim_begin_statement(lexer)) {
        if (at_mark(lexer, '{')) {
            parse_scope(p);
        } else if (lexer->token.kind == PTX_DOTTED) {
            parse_directive(p, sim_advance(lexer));
        } else if (at_mark(lexer, '@')) {
            sim_parse_instruction(p, sim_advance(lexer));
        } else if (!sim_accept_mark(lexer, ';')) {
            PtxToken name = sim_expect(lexer, PTX_NAME, "an instruction");
            if (sim_accept_mark(lexer, ':'))
                declare(p, SYMBOL_LABEL, name)->value = (uint64_t)p->program->steps.count;
            else
                sim_parse_instruction(p, name);
        }
    }
    close_scope(p, first_branch);
}

static void parse_params(PtxParser *p)
{
    PtxLexer *lexer = &p->lexer;
    if (!sim_accept_mark(lexer, '(') || sim_accept_mark(lexer, ')'))
        return;
    do {
        sim_begin_statement(lexer);
        if (!sim_accept_dotted(lexer, "param"))
            sim_refuse(lexer, "expected .param");
        Variable variable = parse_variable(lexer);
        const PtxSymbol *symbol = place_variable(p, &variable, SPACE_PARAM, &p->program->params_size);
        PUSH(lexer->ctx, p->program->params, (Param){(int)symbol->value, variable.size});
    } while (sim_accept_mark(lexer, ','));
    sim_expect_mark(lexer, ')');
}

static void parse_tuning(PtxParser *p)
{
    enum { REQUIRED, MOST, CLUSTER, EXPLICIT_CLUSTER };
    PtxLexer *lexer = &p->lexer;
    sim_begin_statement(lexer);
    PtxToken name = sim_advance(lexer);
    int which = sim_word_index(&name, "reqntid maxntid reqnctapercluster explicitcluster maxnreg minnctapersm");
    if (which < 0)
        sim_refuse(lexer, "the simulator does not model the directive .%.*s", name.size, name.text);
    if (which == CLUSTER || which == EXPLICIT_CLUSTER)
        sim_require_arch(&p->decoder, 90);
    if (which == EXPLICIT_CLUSTER)
        return;
    if (which == CLUSTER)
        p->program->cluster[1] = p->program->cluster[2] = 1;
    int product = 1;
    for (int axis = 0; axis < 3 && (!axis || sim_accept_mark(lexer, ',')); axis++) {
        int extent = sim_expect_count(lexer, MAX_WARPS * WARP_SIZE);
        product *= extent;
        if (which == CLUSTER)
            p->program->cluster[axis] = (uint32_t)extent;
    }
    if (which == REQUIRED)
        p->program->required_threads = product;
    else if (which == MOST)
        p->program->max_threads = product;
    else if (which == CLUSTER && (product < 1 || product > MAX_CLUSTER_BLOCKS))
        sim_refuse(lexer, "a cluster has 1 to %d blocks, not %d", MAX_CLUSTER_BLOCKS, product);
}

static void parse_entry(PtxParser *p, const char *wanted)
{
    PtxLexer *lexer = &p->lexer;
    SimProgram *program = p->program;
    PtxToken name = sim_expect(lexer, PTX_NAME, "a kernel's name");
    if (program->name || (wanted && !spells(&name, wanted))) {
        skip_definition(lexer);
        return;
    }
    program->name = copy_string(lexer->ctx, name.text, (size_t)name.size);
    p->depth++;
    parse_params(p);
    while (lexer->token.kind == PTX_DOTTED)
        parse_tuning(p);
    parse_scope(p);
    close_scope(p, 0);
    Step end = {.run = sim_run_exit, .guard = ZERO_SLOT, .guard_negated = true, .line = lexer->line, .text = "}"};
    PUSH(lexer->ctx, program->steps, end);
    lexer->at = NULL;
}

static void parse_target(PtxParser *p)
{
    do {
        PtxToken name = sim_expect(&p->lexer, PTX_NAME, "a target");
        if (strncmp(name.text, "sm_", 3) != 0)
            continue;
        p->program->arch = 0;
        for (int i = 3; i < min_int(name.size, 6) && name.text[i] >= '0' && name.text[i] <= '9'; i++)
            p->program->arch = 10 * p->program->arch + name.text[i] - '0';
        char last = name.text[name.size - 1];
        p->program->has_suffix = last == 'a' || last == 'f';
    } while (sim_accept_mark(&p->lexer, ','));
}

static void parse_module(PtxParser *p, const char *entry)
{
    PtxLexer *lexer = &p->lexer;
    for (sim_advance(lexer); lexer->token.kind != PTX_END;) {
        sim_begin_statement(lexer);
        PtxToken directive = sim_expect(lexer, PTX_DOTTED, "a directive");
        if (spells(&directive, "version")) {
            sim_expect(lexer, PTX_F64, "a version");
        } else if (spells(&directive, "target")) {
            parse_target(p);
        } else if (spells(&directive, "address_size")) {
            if (sim_expect_count(lexer, INT_MAX) != 64)
                sim_refuse(lexer, "the simulator models only 64-bit addresses");
        } else if (spells(&directive, "entry")) {
            parse_entry(p, entry);
        } else if (sim_word_index(&directive, "visible extern weak common") < 0) {
            parse_directive(p, directive);
        }
    }
}

static void refuse_unresolved_branch(PtxParser *p)
{
    const PendingBranch *branch = &p->branches.items[0];
    const Step *step = &p->program->steps.items[branch->step];
    p->lexer.statement = step->text;
    p->lexer.statement_line = step->line;
    p->lexer.at = step->at;
    sim_refuse(&p->lexer, "there is no label %.*s", branch->label.size, branch->label.text);
}

static const Row *spread_constants(Context *ctx, const Decoder *d)
{
    Row *rows = NEW_ARRAY(ctx, Row, d->constants.count);
    for (int i = 0; i < d->constants.count; i++)
        for (int lane = 0; lane < WARP_SIZE; lane++)
            rows[i][lane] = d->constants.items[i];
    return (const Row *)rows;
}

const SimProgram *sim_parse(Context *ctx, const char *ptx, const char *entry)
{
    SimProgram *program = NEW(ctx, SimProgram);
    *program = (SimProgram){.data = {.ctx = ctx}, .cluster = {1, 1, 1}};
    PUSH(ctx, program->registers, (Register){.bits = 64}); /* the sink */
    const char *text = copy_string(ctx, ptx, strlen(ptx));
    PtxParser p = {.lexer = {.ctx = ctx, .next = text, .line = 1, .statement = text, .statement_line = 1},
                   .decoder = {.lexer = &p.lexer, .program = program},
                   .program = program,
                   .static_end = SHARED_BEGIN,
                   .dynamic_alignment = 16};
    sim_constant(&p.decoder, 0); /* ZERO_SLOT */
    sim_index_opcodes(&p);
    parse_module(&p, entry);
    if (!program->name)
        fail(ctx, NULL, "the PTX has no kernel%s%s", entry ? " called " : "", entry ? entry : "");
    if (p.branches.count)
        refuse_unresolved_branch(&p);
    program->dynamic_begin = (int)round_up(p.static_end, p.dynamic_alignment);
    program->constants = spread_constants(ctx, &p.decoder);
    sim_assign_rows(ctx, program);
    return program;
}
