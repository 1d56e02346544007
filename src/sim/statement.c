/* Reads one instruction: its guard, modifiers and operands, with their names resolved. */
#include "sim/parser.h"

enum { MAX_TERMS = 1024 };

static void index_table(Context *ctx, Map *map, const Opcode *opcode)
{
    for (; opcode->name; opcode++)
        *map_slot(ctx, map, opcode->name, strlen(opcode->name)) = (void *)opcode;
}

void sim_index_opcodes(PtxParser *p)
{
    static const Opcode *const tables[] = {
        sim_integer_opcodes, sim_convert_opcodes,       sim_memory_opcodes,     sim_atomic_opcodes,
        sim_control_opcodes, sim_collective_opcodes,    sim_barrier_opcodes,    sim_mbarrier_opcodes,
        sim_copy_opcodes,    sim_matrix_opcodes,        sim_wgmma_opcodes,      sim_tensor_map_opcodes,
        sim_cluster_opcodes, sim_tensor_memory_opcodes, sim_annotation_opcodes,
    };
    for (int i = 0; i < COUNT_OF(tables); i++)
        index_table(p->lexer.ctx, &p->opcodes, tables[i]);
    index_table(p->lexer.ctx, &p->float_opcodes, sim_float_opcodes);
}

static const Opcode *find_opcode(const PtxParser *p, const PtxToken *name)
{
    const Decoder *d = &p->decoder;
    const Opcode *plain = map_get(&p->opcodes, name->text, (size_t)name->size);
    const Opcode *floating = map_get(&p->float_opcodes, name->text, (size_t)name->size);
    if (!plain && !floating)
        sim_refuse(&p->lexer, "the simulator does not model the instruction '%.*s'", name->size, name->text);
    if (!plain || !floating)
        return plain ? plain : floating;
    for (int i = 0; i < d->modifier_count; i++)
        if (sim_type_named(&d->modifiers[i]).kind == KIND_FLOAT)
            return floating;
    return plain;
}

/* The innermost range that holds a name such as %r12. */
static PtxSymbol *find_range(const PtxParser *p, const PtxToken *name, int *index)
{
    int stem = name->size, scale = 1;
    for (*index = 0; stem > 1 && name->size - stem < 9; scale *= 10) {
        int digit = name->text[--stem] - '0';
        if (digit < 0 || digit > 9)
            break;
        *index += scale * digit;
        if (!digit && scale > 1)
            continue;
        for (PtxSymbol *range = map_get(&p->ranges, name->text, (size_t)stem); range; range = range->shadowed)
            if (*index < range->count)
                return range;
    }
    return NULL;
}

static Term special_term(PtxParser *p, PtxToken name, Special special)
{
    return (Term){
        .kind = TERM_SPECIAL, .token = name, .slot = sim_register(&p->decoder, &p->program->specials[special], 32)};
}

static Term number_term(PtxToken name, uint64_t value)
{
    name.kind = PTX_INTEGER;
    name.value = value;
    return (Term){.kind = TERM_NUMBER, .token = name};
}

/* Blocks are one-dimensional, and there is one multiprocessor. */
static Term builtin_term(PtxParser *p, PtxToken name)
{
    int index =
        sim_word_index(&name, "%tid %ntid %ctaid %nctaid %clusterid %nclusterid %cluster_ctaid %cluster_nctaid");
    if (index >= 0) {
        PtxToken component = sim_expect(&p->lexer, PTX_DOTTED, ".x, .y or .z");
        int axis = sim_word_index(&component, "x y z");
        if (axis < 0)
            sim_refuse(&p->lexer, "%.*s has no component .%.*s", name.size, name.text, component.size, component.text);
        if (index >= 2)
            return special_term(p, name, SPECIAL_POSITIONS + 3 * (index - 2) + axis);
        return axis ? number_term(name, (uint64_t)index) : special_term(p, name, SPECIAL_THREAD + index);
    }
    if ((index = sim_word_index(&name, "%laneid %warpid %cluster_ctarank %cluster_nctarank")) >= 0)
        return special_term(p, name, SPECIAL_LANE + index);
    if ((index = sim_word_index(&name, "%lanemask_eq %lanemask_lt %lanemask_le %lanemask_gt %lanemask_ge")) >= 0)
        return special_term(p, name, SPECIAL_LANES_EQ + index);
    if (sim_word_index(&name, "%clock %clock64 %globaltimer %globaltimer_lo") >= 0)
        return special_term(p, name, SPECIAL_CLOCK);
    if (spells(&name, "%dynamic_smem_size"))
        return special_term(p, name, SPECIAL_DYNAMIC_SIZE);
    if ((index = sim_word_index(&name, "%smid %nsmid")) >= 0)
        return number_term(name, (uint64_t)index);
    if (spells(&name, "WARP_SZ"))
        return number_term(name, WARP_SIZE);
    return (Term){.kind = spells(&name, "_") ? TERM_SINK : TERM_UNKNOWN, .token = name};
}

static Term named_term(PtxParser *p, PtxToken name)
{
    int index;
    PtxSymbol *range = find_range(p, &name, &index), *symbol = map_get(&p->names, name.text, (size_t)name.size);
    if (range && (!symbol || range->depth > symbol->depth))
        symbol = range;
    else
        index = 0;
    if (!symbol)
        return builtin_term(p, name);
    Term term = {.kind = TERM_VARIABLE, .token = name, .space = symbol->space};
    switch (symbol->kind) {
    case SYMBOL_LABEL: term.kind = TERM_UNKNOWN; break;
    case SYMBOL_VARIABLE: term.token.value = symbol->value; break;
    case SYMBOL_DYNAMIC: term.slot = special_term(p, name, SPECIAL_DYNAMIC_BEGIN).slot; break;
    default:
        term.kind = TERM_REGISTER;
        term.bits = symbol->bits;
        term.slot = sim_register(&p->decoder, &symbol->slots[index], symbol->bits);
    }
    return term;
}

PtxToken sim_parse_number(PtxLexer *lexer)
{
    bool negative = sim_accept_mark(lexer, '-');
    PtxTokenKind kind = lexer->token.kind;
    PtxToken token = sim_expect(lexer, kind == PTX_F32 || kind == PTX_F64 ? kind : PTX_INTEGER, "an operand");
    if (negative)
        token.value = kind == PTX_INTEGER ? -token.value : token.value ^ (uint64_t)1 << (kind == PTX_F32 ? 31 : 63);
    return token;
}

static Term parse_term(PtxParser *p)
{
    bool negated = sim_accept_mark(&p->lexer, '!');
    Term term = p->lexer.token.kind == PTX_NAME ? named_term(p, sim_advance(&p->lexer))
                                                : (Term){.kind = TERM_NUMBER, .token = sim_parse_number(&p->lexer)};
    term.negated = negated;
    return term;
}

static void add_term(PtxParser *p)
{
    if (p->decoder.terms.count == MAX_TERMS)
        sim_refuse(&p->lexer, "the instruction has too many operands");
    Term term = parse_term(p);
    PUSH(p->lexer.ctx, p->decoder.terms, term);
}

static void add_terms_until(PtxParser *p, char closer)
{
    if (sim_accept_mark(&p->lexer, closer))
        return;
    do
        add_term(p);
    while (sim_accept_mark(&p->lexer, ','));
    sim_expect_mark(&p->lexer, closer);
}

static int64_t parse_displacement(PtxLexer *lexer)
{
    uint64_t sum = 0;
    while (sim_accept_mark(lexer, '+') || at_mark(lexer, '-')) {
        PtxToken number = sim_parse_number(lexer);
        if (number.kind != PTX_INTEGER)
            sim_refuse(lexer, "an offset must be an integer");
        sum += number.value;
    }
    if ((int64_t)sum != sign_extend(sum, 32))
        sim_refuse(lexer, "an offset must fit in 32 bits");
    return (int64_t)sum;
}

static Operand parse_operand(PtxParser *p)
{
    PtxLexer *lexer = &p->lexer;
    Operand operand = {.first = p->decoder.terms.count};
    if (sim_accept_mark(lexer, '{')) {
        operand.form = FORM_VECTOR;
        add_terms_until(p, '}');
    } else if (sim_accept_mark(lexer, '(')) {
        operand.form = FORM_LIST;
        add_terms_until(p, ')');
    } else if (sim_accept_mark(lexer, '[')) {
        operand.form = FORM_ADDRESS;
        add_term(p);
        operand.offset = parse_displacement(lexer);
        if (sim_accept_mark(lexer, ',')) {
            sim_expect_mark(lexer, '{');
            add_terms_until(p, '}');
        }
        sim_expect_mark(lexer, ']');
    } else {
        add_term(p);
        Term *term = &p->decoder.terms.items[operand.first];
        if (term->kind == TERM_VARIABLE && !term->slot)
            term->token.value += (uint64_t)parse_displacement(lexer);
        if (sim_accept_mark(lexer, '|')) {
            operand.form = FORM_PAIR;
            add_term(p);
        }
    }
    operand.count = p->decoder.terms.count - operand.first;
    return operand;
}

static void parse_guard(PtxParser *p, Step *step)
{
    Term guard = parse_term(p);
    if (guard.kind != TERM_REGISTER || guard.bits != 1)
        sim_refuse(&p->lexer, "the guard %.*s is not a declared predicate", guard.token.size, guard.token.text);
    step->guard = guard.slot;
    step->guard_negated = guard.negated;
}

void sim_parse_instruction(PtxParser *p, PtxToken name)
{
    PtxLexer *lexer = &p->lexer;
    Decoder *d = &p->decoder;
    Step step = {.guard = ZERO_SLOT,
                 .guard_negated = true,
                 .line = lexer->statement_line,
                 .text = lexer->statement,
                 .at = lexer->at};
    if (name.kind != PTX_NAME) {
        parse_guard(p, &step);
        name = sim_expect(lexer, PTX_NAME, "an instruction");
    }
    d->step = &step;
    d->modifier_count = d->terms.count = d->operands.count = d->slots.count = d->next_operand = d->address_count = 0;
    d->allows_wider = false;
    while (lexer->token.kind == PTX_DOTTED && d->modifier_count < MAX_MODIFIERS)
        d->modifiers[d->modifier_count++] = sim_advance(lexer);
    d->opcode = find_opcode(p, &name);
    for (bool more = !at_mark(lexer, ';'); more; more = sim_accept_mark(lexer, ',')) {
        Operand operand = parse_operand(p);
        PUSH(lexer->ctx, d->operands, operand);
    }
    sim_expect_mark(lexer, ';');
    d->opcode->decode(d);
    sim_finish_step(d);
    d->step = NULL;
    if (step.flags & STEP_BRANCH)
        PUSH(lexer->ctx, p->branches, (PendingBranch){p->program->steps.count, d->label});
    PUSH(lexer->ctx, p->program->steps, step);
}
