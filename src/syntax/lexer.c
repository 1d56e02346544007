#include "syntax/lexer.h"

#include <string.h>

#include "syntax/encoding.h"
#include "syntax/identifier.h"

typedef struct {
    Loc opened_at;
    char mark;
    int length; /* 1 or 3 marks */
    bool is_raw, is_bytes, is_formatted;
} Quote;

static void lex_token(Lexer *lexer);

const char *token_kind_description(TokenKind kind)
{
#define QUOTED(id, text) "'" text "'",
#define PLAIN(id, text) text,
    static const char *const descriptions[] = {KEYWORDS(QUOTED) PUNCTUATION(QUOTED) OTHER_TOKENS(PLAIN)};
    return descriptions[kind];
}

static Loc cursor(const Lexer *lexer)
{
    return (Loc){lexer->source, lexer->line, (int)(lexer->at - lexer->line_start) + 1, NULL};
}

static _Noreturn void fail_here(const Lexer *lexer, const char *message)
{
    Loc at = cursor(lexer);
    fail(lexer->ctx, &at, "%s", message);
}

static Token *emit_at(Lexer *lexer, TokenKind kind, Loc at, const char *text)
{
    Token token = {.kind = kind, .text = text, .size = (int)(lexer->at - text), .line = at.line, .column = at.column};
    PUSH(lexer->ctx, lexer->tokens, token);
    return &lexer->tokens.items[lexer->tokens.count - 1];
}

/* The next `size` bytes make a token. */
static Token *emit(Lexer *lexer, TokenKind kind, size_t size)
{
    Loc at = cursor(lexer);
    lexer->at += size;
    return emit_at(lexer, kind, at, lexer->at - size);
}

/* Over one byte, which may end a line. */
static void step(Lexer *lexer)
{
    if (*lexer->at++ == '\n') {
        lexer->line++;
        lexer->line_start = lexer->at;
    }
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_ascii_name_part(char c)
{
    return (unsigned)((c | 0x20) - 'a') < 26 || c == '_' || is_digit(c);
}

/* Blanks and indentation */

static void skip_continuation(Lexer *lexer)
{
    if (lexer->at[1] != '\n' || !lexer->at[2])
        fail_here(lexer, "a backslash must end its line, and another line must follow");
    lexer->at++;
    step(lexer);
}

static void skip_blanks(Lexer *lexer)
{
    for (;;) {
        char c = *lexer->at;
        if (c == ' ' || c == '\t' || c == '\f')
            lexer->at++;
        else if (c == '#')
            lexer->at = strchr(lexer->at, '\n');
        else if (c == '\\')
            skip_continuation(lexer);
        else if (c == '\n' && lexer->nbrackets)
            step(lexer);
        else
            return;
    }
}

static Indent measure_indent(Lexer *lexer)
{
    for (Indent indent = {0, 0};;) {
        char c = *lexer->at;
        if (c == '\\' && !indent.wide_tabs) {
            skip_continuation(lexer);
            continue;
        }
        if (c == ' ')
            indent = (Indent){indent.wide_tabs + 1, indent.narrow_tabs + 1};
        else if (c == '\t')
            indent = (Indent){(indent.wide_tabs | 7) + 1, indent.narrow_tabs + 1};
        else if (c == '\f')
            indent = (Indent){0, 0};
        else
            return indent;
        lexer->at++;
    }
}

static Indent skip_blank_lines(Lexer *lexer)
{
    for (;; step(lexer)) {
        Indent indent = measure_indent(lexer);
        skip_blanks(lexer);
        if (*lexer->at != '\n')
            return indent;
    }
}

static void change_indent(Lexer *lexer, Indent indent)
{
    static const char mixed_tabs[] = "inconsistent use of tabs and spaces in indentation";
    if (!lexer->nindents)
        lexer->indents[lexer->nindents++] = indent;
    const Indent *top = &lexer->indents[lexer->nindents - 1];
    if (indent.wide_tabs > top->wide_tabs) {
        if (indent.narrow_tabs <= top->narrow_tabs)
            fail_here(lexer, mixed_tabs);
        if (lexer->nindents == MAX_INDENTS)
            fail_here(lexer, format_string(lexer->ctx, "more than %d levels of indentation", MAX_INDENTS - 1));
        lexer->indents[lexer->nindents++] = indent;
        emit(lexer, TOK_INDENT, 0);
        return;
    }
    for (; lexer->nindents > 1 && indent.wide_tabs < top->wide_tabs; top--, lexer->nindents--)
        emit(lexer, TOK_DEDENT, 0);
    if (indent.wide_tabs != top->wide_tabs)
        fail_here(lexer, "the indentation matches no outer block");
    if (indent.narrow_tabs != top->narrow_tabs)
        fail_here(lexer, mixed_tabs);
}

/* Brackets and operators */

static void open_bracket(Lexer *lexer, TokenKind kind)
{
    if (lexer->nbrackets == MAX_BRACKETS)
        fail_here(lexer, format_string(lexer->ctx, "more than %d nested brackets", MAX_BRACKETS));
    lexer->brackets[lexer->nbrackets++] = lexer->tokens.count;
    emit(lexer, kind, 1);
}

static const Token *innermost_bracket(const Lexer *lexer)
{
    return &lexer->tokens.items[lexer->brackets[lexer->nbrackets - 1]];
}

static void close_bracket(Lexer *lexer, TokenKind kind, TokenKind opener)
{
    if (!lexer->nbrackets)
        fail_here(lexer, format_string(lexer->ctx, "unmatched '%c'", *lexer->at));
    const Token *open = innermost_bracket(lexer);
    if (open->kind != opener)
        fail_here(lexer, format_string(lexer->ctx, "'%c' does not match the '%c' on line %d", *lexer->at, *open->text,
                                       open->line));
    lexer->nbrackets--;
    emit(lexer, kind, 1);
}

static _Noreturn void fail_unclosed(const Lexer *lexer)
{
    const Token *open = innermost_bracket(lexer);
    Loc at = token_loc(lexer, open);
    fail(lexer->ctx, &at, "'%c' is never closed", *open->text);
}

static _Noreturn void fail_invalid_character(const Lexer *lexer)
{
    uint32_t code;
    int length = decode_utf8(lexer->at, &code);
    Loc at = cursor(lexer);
    if (code <= ' ' || (code >= 0x7F && code <= 0xA0))
        fail(lexer->ctx, &at, "invalid character U+%04X", code);
    fail(lexer->ctx, &at, "invalid character '%.*s' (U+%04X)", length, lexer->at, code);
}

static Token *lex_arithmetic(Lexer *lexer, Operator op, size_t size)
{
    bool assigns = lexer->at[size] == '=';
    Token *token = emit(lexer, assigns ? TOK_AUG_ASSIGN : TOK_OPERATOR, size + assigns);
    token->op = op;
    return token;
}

static Token *lex_comparison(Lexer *lexer, Operator op, size_t size)
{
    Token *token = emit(lexer, TOK_COMPARISON, size);
    token->op = op;
    return token;
}

static Token *lex_angle(Lexer *lexer, Operator strict, Operator or_equal, Operator shift)
{
    if (lexer->at[1] == lexer->at[0])
        return lex_arithmetic(lexer, shift, 2);
    return lexer->at[1] == '=' ? lex_comparison(lexer, or_equal, 2) : lex_comparison(lexer, strict, 1);
}

static Token *lex_symbol(Lexer *lexer)
{
    char next = lexer->at[1];
    switch (*lexer->at) {
    case ',': return emit(lexer, TOK_COMMA, 1);
    case ';': return emit(lexer, TOK_SEMICOLON, 1);
    case '~': return emit(lexer, TOK_TILDE, 1);
    case ':': return next == '=' ? emit(lexer, TOK_WALRUS, 2) : emit(lexer, TOK_COLON, 1);
    case '.': return next == '.' && lexer->at[2] == '.' ? emit(lexer, TOK_ELLIPSIS, 3) : emit(lexer, TOK_DOT, 1);
    case '=': return next == '=' ? lex_comparison(lexer, OPER_EQ, 2) : emit(lexer, TOK_ASSIGN, 1);
    case '!': return next == '=' ? lex_comparison(lexer, OPER_NE, 2) : emit(lexer, TOK_BANG, 1);
    case '<': return lex_angle(lexer, OPER_LT, OPER_LE, OPER_SHL);
    case '>': return lex_angle(lexer, OPER_GT, OPER_GE, OPER_SHR);
    case '-': return next == '>' ? emit(lexer, TOK_ARROW, 2) : lex_arithmetic(lexer, OPER_SUB, 1);
    case '*': return next == '*' ? lex_arithmetic(lexer, OPER_POW, 2) : lex_arithmetic(lexer, OPER_MUL, 1);
    case '/': return next == '/' ? lex_arithmetic(lexer, OPER_FLOOR_DIV, 2) : lex_arithmetic(lexer, OPER_DIV, 1);
    case '+': return lex_arithmetic(lexer, OPER_ADD, 1);
    case '%': return lex_arithmetic(lexer, OPER_MOD, 1);
    case '@': return lex_arithmetic(lexer, OPER_MATMUL, 1);
    case '&': return lex_arithmetic(lexer, OPER_BIT_AND, 1);
    case '|': return lex_arithmetic(lexer, OPER_BIT_OR, 1);
    case '^': return lex_arithmetic(lexer, OPER_BIT_XOR, 1);
    default: fail_invalid_character(lexer);
    }
}

/* Numbers */

int number_base(const char *text)
{
    switch (text[0] == '0' ? text[1] | 0x20 : 0) {
    case 'x': return 16;
    case 'o': return 8;
    case 'b': return 2;
    default: return 10;
    }
}

/* Digits, each perhaps after one underscore. */
static const char *skip_digits(const char *at, int base)
{
    while (digit_value(at[*at == '_']) < base)
        at += 1 + (*at == '_');
    return at;
}

static const char *skip_fraction_and_exponent(const char *at)
{
    if (*at == '.')
        at = is_digit(at[1]) ? skip_digits(at + 1, 10) : at + 1;
    if ((*at | 0x20) == 'e') {
        const char *digits = at + 1 + (at[1] == '+' || at[1] == '-');
        if (is_digit(*digits))
            at = skip_digits(digits, 10);
    }
    return at + ((*at | 0x20) == 'j');
}

/* Python still takes `1if x else 2`. */
static bool may_follow_number(const char *at)
{
    static const char *const words[] = {"and", "else", "for", "if", "in", "is", "not", "or"};
    if (!is_ascii_name_part(*at))
        return true;
    for (int i = 0; i < COUNT_OF(words); i++)
        if (!strncmp(at, words[i], strlen(words[i])))
            return true;
    return false;
}

static void lex_number(Lexer *lexer)
{
    const char *start = lexer->at;
    int base = number_base(start);
    const char *digits = base == 10 ? start : start + 2;
    const char *whole_end = skip_digits(digits, base);
    const char *end = base == 10 ? skip_fraction_and_exponent(whole_end) : whole_end;
    if (end == digits || !may_follow_number(end))
        fail_here(lexer, "invalid number");
    if (base == 10 && end == whole_end && *start == '0' && start + strspn(start, "0_") < end)
        fail_here(lexer, "a decimal integer may not begin with 0; octal is written 0o17");
    emit(lexer, TOK_NUMBER, (size_t)(end - start));
}

/* Strings */

static bool at_closing_quote(const Lexer *lexer, const Quote *quote)
{
    const char *at = lexer->at;
    if (!*at || (*at == '\n' && quote->length == 1))
        fail(lexer->ctx, &quote->opened_at, "the string is never closed");
    return *at == quote->mark && (quote->length == 1 || (at[1] == quote->mark && at[2] == quote->mark));
}

static void emit_string_text(Lexer *lexer, TokenKind kind, Loc at, const char *text, const Quote *quote)
{
    Token *token = emit_at(lexer, kind, at, text);
    token->is_raw = quote->is_raw;
    token->is_bytes = quote->is_bytes;
}

/* A backslash hides the next character, but not a brace, unless that belongs to \N{...}. */
static void skip_fstring_escape(Lexer *lexer, const Quote *quote)
{
    lexer->at++;
    if (!quote->is_raw && lexer->at[0] == 'N' && lexer->at[1] == '{') {
        while (*lexer->at != '}' && !at_closing_quote(lexer, quote))
            step(lexer);
        lexer->at += *lexer->at == '}';
    } else if (*lexer->at != '{' && *lexer->at != '}') {
        step(lexer);
    }
}

static void lex_replacement_field(Lexer *lexer, const Quote *quote);

/* Text and fields, up to the closing quote or, in a format specification, the closing brace. */
static void lex_fstring_parts(Lexer *lexer, const Quote *quote, bool in_format)
{
    for (;;) {
        Loc at = cursor(lexer);
        const char *text = lexer->at;
        while (*lexer->at != '{' && *lexer->at != '}' && !at_closing_quote(lexer, quote)) {
            if (*lexer->at == '\\')
                skip_fstring_escape(lexer, quote);
            else
                step(lexer);
        }
        char stop = *lexer->at;
        bool is_doubled = !in_format && stop != quote->mark && lexer->at[1] == stop;
        lexer->at += is_doubled;
        if (lexer->at > text)
            emit_string_text(lexer, TOK_FSTRING_TEXT, at, text, quote);
        if (is_doubled)
            lexer->at++;
        else if (stop == '{')
            lex_replacement_field(lexer, quote);
        else if (stop == '}' && !in_format)
            fail_here(lexer, "a single '}' in an f-string; write '}}'");
        else
            return;
    }
}

static void lex_replacement_field(Lexer *lexer, const Quote *quote)
{
    open_bracket(lexer, TOK_LBRACE);
    for (int depth = lexer->nbrackets; lexer->nbrackets >= depth;) {
        skip_blanks(lexer);
        if (*lexer->at == ':' && lexer->nbrackets == depth) {
            emit(lexer, TOK_COLON, 1);
            lex_fstring_parts(lexer, quote, true);
            if (*lexer->at != '}')
                fail_unclosed(lexer);
        }
        lex_token(lexer);
    }
}

static void lex_string(Lexer *lexer, Quote quote, size_t prefix_size)
{
    const char *at = lexer->at + prefix_size;
    quote.opened_at = cursor(lexer);
    quote.mark = *at;
    quote.length = at[1] == *at && at[2] == *at ? 3 : 1;
    if (quote.is_formatted) {
        emit(lexer, TOK_FSTRING_START, prefix_size + (size_t)quote.length);
        lex_fstring_parts(lexer, &quote, false);
        emit(lexer, TOK_FSTRING_END, (size_t)quote.length);
        return;
    }
    const char *text = lexer->at = at + quote.length;
    while (!at_closing_quote(lexer, &quote)) {
        lexer->at += *lexer->at == '\\';
        step(lexer);
    }
    emit_string_text(lexer, TOK_STRING, quote.opened_at, text, &quote);
    lexer->at += quote.length;
}

static bool read_string_prefix(const char *text, size_t size, Quote *quote)
{
    static const char prefixes[][3] = {"r", "u", "b", "f", "rb", "br", "rf", "fr", "t", "rt", "tr"};
    if (size > 2)
        return false;
    const char lower[3] = {(char)(text[0] | 0x20), (char)(size == 2 ? text[1] | 0x20 : 0), '\0'};
    *quote =
        (Quote){.is_raw = strchr(lower, 'r'), .is_bytes = strchr(lower, 'b'), .is_formatted = strpbrk(lower, "ft")};
    for (int i = 0; i < COUNT_OF(prefixes); i++)
        if (!strcmp(lower, prefixes[i]))
            return true;
    return false;
}

/* Names */

static TokenKind keyword_or_name(const char *text, size_t size)
{
#define AS_TEST(id, word) \
    if (size == sizeof(word) - 1 && !memcmp(text, word, sizeof(word) - 1)) \
        return TOK_##id;
    KEYWORDS(AS_TEST)
    return TOK_NAME;
}

static void lex_word(Lexer *lexer)
{
    const char *start = lexer->at, *end = start;
    bool is_unicode = false;
    for (;;) {
        while (is_ascii_name_part(*end))
            end++;
        if (!(*end & 0x80))
            break;
        uint32_t code;
        int length = decode_utf8(end, &code);
        if (!is_identifier_character(code, end == start)) {
            lexer->at = end;
            fail_invalid_character(lexer);
        }
        end += length;
        is_unicode = true;
    }
    size_t size = (size_t)(end - start);
    Quote quote;
    if ((*end == '"' || *end == '\'') && read_string_prefix(start, size, &quote))
        lex_string(lexer, quote, size);
    else
        emit(lexer, keyword_or_name(start, size), size)->is_unicode = is_unicode;
}

static void lex_token(Lexer *lexer)
{
    char c = *lexer->at;
    switch (c) {
    case '\0': fail_unclosed(lexer); /* outside brackets, a newline would have come first */
    case '(': open_bracket(lexer, TOK_LPAREN); break;
    case '[': open_bracket(lexer, TOK_LBRACKET); break;
    case '{': open_bracket(lexer, TOK_LBRACE); break;
    case ')': close_bracket(lexer, TOK_RPAREN, TOK_LPAREN); break;
    case ']': close_bracket(lexer, TOK_RBRACKET, TOK_LBRACKET); break;
    case '}': close_bracket(lexer, TOK_RBRACE, TOK_LBRACE); break;
    case '"':
    case '\'': lex_string(lexer, (Quote){0}, 0); break;
    default:
        if (is_digit(c) || (c == '.' && is_digit(lexer->at[1])))
            lex_number(lexer);
        else if (is_ascii_name_part(c) || (c & 0x80))
            lex_word(lexer);
        else
            lex_symbol(lexer);
    }
}

void lexer_start(Lexer *lexer, Context *ctx, const Source *source)
{
    *lexer = (Lexer){.ctx = ctx, .source = source, .line = source->first_line};
    lexer->at = lexer->line_start = source->text;
}

void lex_line(Lexer *lexer)
{
    lexer->tokens.count = 0;
    Indent indent = skip_blank_lines(lexer);
    if (!*lexer->at) {
        for (; lexer->nindents > 1; lexer->nindents--)
            emit(lexer, TOK_DEDENT, 0);
        emit(lexer, TOK_END, 0);
        return;
    }
    change_indent(lexer, indent);
    for (; *lexer->at != '\n'; skip_blanks(lexer))
        lex_token(lexer);
    emit(lexer, TOK_NEWLINE, 0);
    step(lexer);
}
