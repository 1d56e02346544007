#include "sim/decode.h"

#include <inttypes.h>

DataType sim_type_named(const PtxToken *token)
{
    static const struct {
        const char *name;
        DataType type;
    } types[] = {
        {"b32", {KIND_BITS, 32, 1, 0}},
        {"s32", {KIND_SIGNED, 32, 1, 0}},
        {"u32", {KIND_UNSIGNED, 32, 1, 0}},
        {"f32", {KIND_FLOAT, 32, 1, FLOAT_F32}},
        {"b64", {KIND_BITS, 64, 1, 0}},
        {"s64", {KIND_SIGNED, 64, 1, 0}},
        {"u64", {KIND_UNSIGNED, 64, 1, 0}},
        {"f64", {KIND_FLOAT, 64, 1, FLOAT_F64}},
        {"pred", {KIND_BITS, 1, 1, 0}},
        {"b16", {KIND_BITS, 16, 1, 0}},
        {"s16", {KIND_SIGNED, 16, 1, 0}},
        {"u16", {KIND_UNSIGNED, 16, 1, 0}},
        {"s16x2", {KIND_SIGNED, 32, 2, 0}},
        {"u16x2", {KIND_UNSIGNED, 32, 2, 0}},
        {"b8", {KIND_BITS, 8, 1, 0}},
        {"s8", {KIND_SIGNED, 8, 1, 0}},
        {"u8", {KIND_UNSIGNED, 8, 1, 0}},
        {"f16", {KIND_FLOAT, 16, 1, FLOAT_F16}},
        {"f16x2", {KIND_FLOAT, 32, 2, FLOAT_F16}},
        {"bf16", {KIND_FLOAT, 16, 1, FLOAT_BF16}},
        {"bf16x2", {KIND_FLOAT, 32, 2, FLOAT_BF16}},
        {"f32x2", {KIND_FLOAT, 64, 2, FLOAT_F32}},
        {"e2m1", {KIND_E2M1, 4, 1, 0}},
        {"e2m1x2", {KIND_E2M1, 8, 2, 0}},
        {"tf32", {KIND_TF32, 32, 1, FLOAT_F32}},
        {"e4m3", {KIND_FLOAT, 8, 1, FLOAT_E4M3}},
        {"e4m3x2", {KIND_FLOAT, 16, 2, FLOAT_E4M3}},
        {"e5m2", {KIND_FLOAT, 8, 1, FLOAT_E5M2}},
        {"e5m2x2", {KIND_FLOAT, 16, 2, FLOAT_E5M2}},
    };
    for (int i = 0; i < COUNT_OF(types); i++)
        if (spells(token, types[i].name))
            return types[i].type;
    return (DataType){0};
}

Slot sim_constant(Decoder *d, uint64_t value)
{
    Context *ctx = d->lexer->ctx;
    void **known = map_slot(ctx, &d->constant_slots, &value, sizeof value);
    if (!*known) {
        *known = duplicate(ctx, &(Slot){~d->constants.count}, sizeof(Slot));
        PUSH(ctx, d->constants, value);
    }
    return *(const Slot *)*known;
}

Slot sim_register(Decoder *d, Slot *slot, int bits)
{
    if (!*slot) {
        *slot = d->program->registers.count;
        PUSH(d->lexer->ctx, d->program->registers, (Register){.bits = (uint8_t)bits});
    }
    return *slot;
}

void sim_require_arch(const Decoder *d, int arch)
{
    if (d->program->arch < arch)
        sim_refuse(d->lexer, "this instruction needs sm_%d, but the target is sm_%d", arch, d->program->arch);
}

void sim_require_suffix(const Decoder *d)
{
    sim_require_arch(d, 90);
    if (!d->program->has_suffix)
        sim_refuse(d->lexer, "this instruction needs a target such as sm_90a, but it is plain sm_%d", d->program->arch);
}

static void remove_modifier(Decoder *d, int index)
{
    d->modifier_count--;
    memmove(&d->modifiers[index], &d->modifiers[index + 1], (size_t)(d->modifier_count - index) * sizeof(PtxToken));
}

int sim_take_any(Decoder *d, const char *words)
{
    for (int i = 0; i < d->modifier_count; i++) {
        int index = sim_word_index(&d->modifiers[i], words);
        if (index >= 0) {
            remove_modifier(d, i);
            return index;
        }
    }
    return -1;
}

bool sim_take(Decoder *d, const char *word)
{
    return sim_take_any(d, word) >= 0;
}

int sim_take_one(Decoder *d, const char *words)
{
    int index = sim_take_any(d, words);
    if (index < 0)
        sim_refuse(d->lexer, "the simulator models %s only with one of these modifiers: %s", d->opcode->name, words);
    return index;
}

void sim_take_aligned(Decoder *d)
{
    sim_take_one(d, "sync");
    sim_take_one(d, "aligned");
    d->step->flags |= STEP_ALIGNED;
}

void sim_take_flag(Decoder *d, const char *word, int flag)
{
    if (sim_take(d, word))
        d->step->flags |= (uint16_t)flag;
}

DataType sim_take_type(Decoder *d, const char *types)
{
    for (int i = 0; i < d->modifier_count; i++) {
        DataType type = sim_type_named(&d->modifiers[i]);
        if (!type.bits)
            continue;
        if (sim_word_index(&d->modifiers[i], types) < 0)
            break;
        remove_modifier(d, i);
        return type;
    }
    sim_refuse(d->lexer, "the simulator models %s only with one of these types here: %s", d->opcode->name, types);
}

Space sim_take_space(Decoder *d)
{
    static const Space spaces[] = {SPACE_GENERIC, SPACE_GLOBAL, SPACE_SHARED, SPACE_SHARED, SPACE_CLUSTER,
                                   SPACE_LOCAL,   SPACE_PARAM,  SPACE_PARAM,  SPACE_GLOBAL};
    return spaces[1 + sim_take_any(d, "global shared shared::cta shared::cluster local param param::entry const")];
}

bool sim_take_rounding(Decoder *d)
{
    int rounding = sim_take_any(d, "rn rz rm rp");
    d->step->rounding = (uint8_t)max_int(rounding, 0);
    return rounding >= 0;
}

int sim_take_vector(Decoder *d)
{
    return 1 << (1 + sim_take_any(d, "v2 v4 v8"));
}

bool sim_take_ordering(Decoder *d)
{
    sim_take_any(d, "cta cluster gpu sys");
    return sim_take_any(d, "weak volatile relaxed acquire release acq_rel") > 0;
}

bool sim_take_cache_hints(Decoder *d)
{
    sim_take_any(d, "L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate");
    sim_take_any(d, "L2::64B L2::128B L2::256B");
    return sim_take(d, "L2::cache_hint");
}

const Operand *sim_peek(const Decoder *d)
{
    return d->next_operand < d->operands.count ? &d->operands.items[d->next_operand] : NULL;
}

const Term *sim_term(const Decoder *d, const Operand *operand, int index)
{
    return &d->terms.items[operand->first + index];
}

const Operand *sim_operand(Decoder *d, Form form, int count)
{
    static const char *const names[] = {"a single value", "a pair", "a vector", "an address", "a list"};
    const Operand *operand = sim_peek(d);
    if (!operand)
        sim_refuse(d->lexer, "operand %d is missing", d->next_operand + 1);
    d->next_operand++;
    bool both_single = count == 1 && form <= FORM_VECTOR && operand->form <= FORM_VECTOR;
    if (operand->form != form && !both_single)
        sim_refuse(d->lexer, "operand %d must be %s", d->next_operand, names[form]);
    if (operand->count != count)
        sim_refuse(d->lexer, "operand %d has %d elements, but needs %d", d->next_operand, operand->count, count);
    return operand;
}

static void check_width(const Decoder *d, const Term *term, int bits)
{
    if (term->bits != bits && !(d->allows_wider && term->bits > bits))
        sim_refuse(d->lexer, "%.*s has %d bits, but the instruction needs %d", term->token.size, term->token.text,
                   term->bits, bits);
}

static _Noreturn void refuse_term(const Decoder *d, const Term *term, const char *wanted)
{
    if (term->kind == TERM_UNKNOWN)
        sim_refuse(d->lexer, "%.*s is not declared", term->token.size, term->token.text);
    sim_refuse(d->lexer, "expected %s, not %s%.*s", wanted, term->negated ? "!" : "", term->token.size,
               term->token.text);
}

static void add_result(Decoder *d, const Term *term, int bits)
{
    if ((term->kind != TERM_REGISTER && term->kind != TERM_SINK) || term->negated)
        refuse_term(d, term, "a register to write");
    if (term->kind == TERM_REGISTER)
        check_width(d, term, bits);
    if (!d->step->result_count++)
        d->step->result_mask = low_mask(term->kind == TERM_REGISTER ? term->bits : bits);
    PUSH(d->lexer->ctx, d->slots, term->slot);
}

void sim_results(Decoder *d, int count, int bits)
{
    const Operand *operand = sim_operand(d, count == 1 ? FORM_PLAIN : FORM_VECTOR, count);
    for (int i = 0; i < count; i++)
        add_result(d, sim_term(d, operand, i), bits);
}

void sim_result(Decoder *d, int bits)
{
    sim_results(d, 1, bits);
}

void sim_result_and_predicate(Decoder *d, int bits)
{
    bool is_pair = sim_peek(d) && sim_peek(d)->form == FORM_PAIR;
    const Operand *operand = sim_operand(d, is_pair ? FORM_PAIR : FORM_PLAIN, 1 + is_pair);
    add_result(d, sim_term(d, operand, 0), bits);
    add_result(d, is_pair ? sim_term(d, operand, 1) : &(Term){.kind = TERM_SINK}, 1);
}

static uint64_t number_as(const Decoder *d, const Term *term, DataType type)
{
    const PtxToken *token = &term->token;
    bool wants_float = type.kind == KIND_FLOAT && type.format >= FLOAT_F32;
    if (token->kind == PTX_INTEGER) {
        if (wants_float)
            refuse_term(d, term, "a float");
        return type.bits == 1 ? token->value != 0 : token->value & low_mask(type.bits);
    }
    int bits = token->kind == PTX_F32 ? 32 : 64;
    if (bits == type.bits)
        return token->value;
    if (!wants_float)
        refuse_term(d, term, "a value of the instruction's type");
    double value = float_decode(bits == 32 ? FLOAT_F32 : FLOAT_F64, token->value);
    return float_encode(type.format, value, TOWARD_NEAREST, false);
}

static Slot source_slot(Decoder *d, const Term *term, DataType type)
{
    if (term->negated || term->kind == TERM_SINK || term->kind == TERM_UNKNOWN)
        refuse_term(d, term, "a value");
    if (term->kind == TERM_NUMBER)
        return sim_constant(d, number_as(d, term, type));
    if (term->kind == TERM_REGISTER)
        check_width(d, term, type.bits);
    else if (type.bits < 32)
        refuse_term(d, term, "a narrower value");
    return term->slot ? term->slot : sim_constant(d, term->token.value & low_mask(type.bits));
}

void sim_add_source(Decoder *d, const Term *term, DataType type)
{
    Slot slot = source_slot(d, term, type);
    PUSH(d->lexer->ctx, d->slots, slot);
}

void sim_sources(Decoder *d, int count, DataType type)
{
    const Operand *operand = sim_operand(d, count == 1 ? FORM_PLAIN : FORM_VECTOR, count);
    for (int i = 0; i < count; i++)
        sim_add_source(d, sim_term(d, operand, i), type);
}

void sim_source(Decoder *d, DataType type)
{
    sim_sources(d, 1, type);
}

void sim_predicate(Decoder *d)
{
    Term term = *sim_term(d, sim_operand(d, FORM_PLAIN, 1), 0);
    if (term.negated)
        d->step->flags |= STEP_NEGATED;
    term.negated = false;
    sim_add_source(d, &term, PRED_TYPE);
}

Space sim_address(Decoder *d, Space space, int coordinates)
{
    const Operand *operand = sim_operand(d, FORM_ADDRESS, 1 + coordinates);
    const Term *base = sim_term(d, operand, 0);
    uint64_t offset = (uint64_t)operand->offset;
    if (base->kind == TERM_VARIABLE) {
        if (space == SPACE_PARAM && base->space == SPACE_LOCAL)
            space = SPACE_LOCAL;
        if (space == SPACE_GENERIC)
            offset += window_of(base->space);
        else if (window_of(space) != window_of(base->space))
            refuse_term(d, base, "a variable of the instruction's state space");
    }
    bool may_be_short = space != SPACE_GLOBAL && space != SPACE_GENERIC;
    sim_add_source(d, base, may_be_short && base->bits == 32 ? U32_TYPE : U64_TYPE);
    d->step->offsets[d->address_count++] = (int64_t)offset;
    for (int i = 1; i <= coordinates; i++)
        sim_add_source(d, sim_term(d, operand, i), U32_TYPE);
    return space;
}

int64_t sim_immediate(Decoder *d, int64_t least, int64_t most)
{
    const Term *term = sim_term(d, sim_operand(d, FORM_PLAIN, 1), 0);
    int64_t value = (int64_t)term->token.value;
    if (term->token.kind != PTX_INTEGER || value < least || value > most)
        sim_refuse(d->lexer, "operand %d must be a number from %" PRId64 " to %" PRId64, d->next_operand, least, most);
    return value;
}

void sim_finish_step(Decoder *d)
{
    if (d->modifier_count)
        sim_refuse(d->lexer, "the simulator does not model .%.*s on this %s", d->modifiers[0].size,
                   d->modifiers[0].text, d->opcode->name);
    if (sim_peek(d))
        sim_refuse(d->lexer, "there are %d operands, but the instruction takes %d", d->operands.count, d->next_operand);
    d->step->slot_count = (uint16_t)d->slots.count;
    d->step->slots = duplicate(d->lexer->ctx, d->slots.items, (size_t)d->slots.count * sizeof(Slot));
}
