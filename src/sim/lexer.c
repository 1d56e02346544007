#include "sim/lexer.h"

#include <math.h>
#include <stdlib.h>

#include "sim/program.h"

enum { QUOTE_HEAD = 110, QUOTE_TAIL = 70 };

/* Begins a comment whose text is an instruction for the simulator alone. */
#define ANNOTATION "//sim:"

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\n' || c == '\r';
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_name_char(char c)
{
    return is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || c == '$';
}

const char *sim_quote(Context *ctx, const char *text)
{
    Text line = {.ctx = ctx};
    size_t size = strcspn(text, text[0] == '.' ? ";\n" : ";");
    for (size_t i = 0; i < size; i++) {
        if (!is_space(text[i]))
            text_append(&line, text + i, 1);
        else if (i + 1 < size && !is_space(text[i + 1]))
            text_add(&line, " ");
    }
    const char *whole = text_string(&line);
    if (line.size <= QUOTE_HEAD + QUOTE_TAIL)
        return whole;
    return format_string(ctx, "%.*s ... %s", QUOTE_HEAD, whole, whole + line.size - QUOTE_TAIL);
}

void sim_refuse(const PtxLexer *lexer, const char *format, ...)
{
    Text text = {.ctx = lexer->ctx};
    va_list args;
    va_start(args, format);
    text_vprintf(&text, format, args);
    va_end(args);
    bool has_file = lexer->at && lexer->at->source->first_line; /* its .file may be still to come */
    fail(lexer->ctx, has_file ? lexer->at : NULL, "%s\n  at PTX line %d: %s", text_string(&text), lexer->statement_line,
         sim_quote(lexer->ctx, lexer->statement));
}

static const char *skip_blanks(PtxLexer *lexer, const char *p)
{
    for (;;) {
        if (is_space(*p)) {
            lexer->line += *p++ == '\n';
        } else if (p[0] == '/' && p[1] == '/') {
            p += strncmp(p, ANNOTATION, strlen(ANNOTATION)) ? strcspn(p, "\n") : strlen(ANNOTATION);
        } else if (p[0] == '/' && p[1] == '*') {
            const char *end = strstr(p + 2, "*/");
            if (!end)
                sim_refuse(lexer, "a comment never ends");
            for (; p < end + 2; p++)
                lexer->line += *p == '\n';
        } else {
            return p;
        }
    }
}

/* By hand, since strtod obeys the locale. */
static const char *scan_decimal_float(PtxToken *token, const char *p)
{
    long double digits = 0;
    long exponent = 0;
    for (bool in_fraction = false; is_digit(*p) || (*p == '.' && !in_fraction); p++) {
        if (*p == '.') {
            in_fraction = true;
        } else {
            digits = 10 * digits + (*p - '0');
            exponent -= in_fraction;
        }
    }
    long double power = (long double)exponent;
    if ((*p | 0x20) == 'e') {
        char *end;
        power += (long double)strtol(p + 1, &end, 10);
        p = end;
    }
    token->kind = PTX_F64;
    token->value = f64_to_bits((double)(power < 0 ? digits / powl(10, -power) : digits * powl(10, power)));
    return p;
}

static const char *scan_number(const PtxLexer *lexer, PtxToken *token, const char *p)
{
    int prefix = p[0] == '0' ? p[1] | 0x20 : 0;
    char after_digits = p[strspn(p, "0123456789")];
    if (after_digits == '.' || (after_digits | 0x20) == 'e')
        return scan_decimal_float(token, p);
    char *end;
    if (prefix == 'f' || prefix == 'd') {
        token->kind = prefix == 'f' ? PTX_F32 : PTX_F64;
        token->value = strtoull(p + 2, &end, 16);
        if (end - p != (prefix == 'f' ? 10 : 18))
            sim_refuse(lexer, "a float in hexadecimal needs exactly %d digits", prefix == 'f' ? 8 : 16);
        return end;
    }
    token->kind = PTX_INTEGER;
    token->value = prefix == 'b' ? strtoull(p + 2, &end, 2) : strtoull(p, &end, 0);
    return end + (*end == 'U');
}

static const char *scan_string(const PtxLexer *lexer, const char *p)
{
    for (; *p != '"'; p++) {
        p += *p == '\\';
        if (!*p || *p == '\n')
            sim_refuse(lexer, "a string never ends");
    }
    return p;
}

PtxToken sim_advance(PtxLexer *lexer)
{
    PtxToken passed = lexer->token;
    const char *p = skip_blanks(lexer, lexer->next);
    PtxToken token = {.text = p};
    if (is_digit(*p)) {
        p = scan_number(lexer, &token, p);
    } else if (is_name_char(*p) || *p == '%') {
        token.kind = PTX_NAME;
        for (p++; is_name_char(*p);)
            p++;
    } else if (*p == '.' && is_name_char(p[1])) {
        token = (PtxToken){.kind = PTX_DOTTED, .text = ++p};
        while (is_name_char(*p) || (p[0] == ':' && p[1] == ':'))
            p += *p == ':' ? 2 : 1;
    } else if (*p == '"') {
        token = (PtxToken){.kind = PTX_STRING, .text = ++p};
        p = scan_string(lexer, p);
    } else if (*p) {
        token.kind = PTX_MARK;
        p++;
    }
    token.size = (int)(p - token.text);
    lexer->token = token;
    lexer->next = p + (token.kind == PTX_STRING);
    return passed;
}

static _Noreturn void refuse_token(const PtxLexer *lexer, const char *wanted)
{
    const PtxToken *token = &lexer->token;
    if (token->kind == PTX_END)
        sim_refuse(lexer, "expected %s, but the PTX ends", wanted);
    sim_refuse(lexer, "expected %s, not '%s%.*s'", wanted, token->kind == PTX_DOTTED ? "." : "", token->size,
               token->text);
}

PtxToken sim_expect(PtxLexer *lexer, PtxTokenKind kind, const char *what)
{
    if (lexer->token.kind != kind)
        refuse_token(lexer, what);
    return sim_advance(lexer);
}

int sim_expect_count(PtxLexer *lexer, int limit)
{
    PtxToken token = sim_expect(lexer, PTX_INTEGER, "a number");
    if (token.value > (uint64_t)limit)
        sim_refuse(lexer, "%.*s is more than the limit of %d", token.size, token.text, limit);
    return (int)token.value;
}

bool sim_accept_mark(PtxLexer *lexer, char mark)
{
    if (!at_mark(lexer, mark))
        return false;
    sim_advance(lexer);
    return true;
}

void sim_expect_mark(PtxLexer *lexer, char mark)
{
    if (!sim_accept_mark(lexer, mark))
        refuse_token(lexer, format_string(lexer->ctx, "'%c'", mark));
}

bool sim_accept_dotted(PtxLexer *lexer, const char *word)
{
    if (lexer->token.kind != PTX_DOTTED || !spells(&lexer->token, word))
        return false;
    sim_advance(lexer);
    return true;
}

void sim_begin_statement(PtxLexer *lexer)
{
    lexer->statement = lexer->token.text - (lexer->token.kind == PTX_DOTTED);
    lexer->statement_line = lexer->line;
}

int sim_word_index(const PtxToken *token, const char *words)
{
    for (int index = 0;; index++) {
        int same = 0;
        while (same < token->size && words[same] == token->text[same])
            same++;
        words += same;
        if (same == token->size && (*words == ' ' || !*words))
            return index;
        while (*words != ' ')
            if (!*words++)
                return -1;
        words++;
    }
}
