/* The values of numbers and strings, and the structure of f-strings. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/bits.h"
#include "syntax/encoding.h"
#include "syntax/parser.h"

__extension__ typedef unsigned __int128 Wide;

enum { HUGE_EXPONENT = 1 << 30 };

/* The point goes into the exponent, because what `strtod` takes for a point depends on the locale. */
static double decimal_value(Context *ctx, const char *at, const char *end)
{
    Text text = {.ctx = ctx};
    int64_t fraction_digits = 0, exponent = 0;
    for (bool in_fraction = false; at < end && (*at | 0x20) != 'e'; at++) {
        in_fraction |= *at == '.';
        if (digit_value(*at) < 10) {
            text_append(&text, at, 1);
            fraction_digits += in_fraction;
        }
    }
    bool is_negative = at < end && at[1] == '-';
    for (; at < end; at++)
        if (digit_value(*at) < 10 && exponent < HUGE_EXPONENT)
            exponent = 10 * exponent + digit_value(*at);
    text_add(&text, "e");
    text_add_int(&text, (is_negative ? -exponent : exponent) - fraction_digits);
    return strtod(text_string(&text), NULL);
}

static void read_integer(Context *ctx, Node *node, const char *text, const char *end, int base)
{
    Wide value = 0;
    int lost_digits = 0;
    bool is_inexact = false;
    for (const char *at = base == 10 ? text : text + 2; at < end; at++) {
        if (*at == '_')
            continue;
        Wide next;
        if (!lost_digits && !__builtin_mul_overflow(value, (Wide)base, &next) &&
            !__builtin_add_overflow(next, (Wide)digit_value(*at), &next)) {
            value = next;
        } else {
            lost_digits++;
            is_inexact |= *at != '0';
        }
    }
    node->is_huge = lost_digits > 0;
    if (!node->is_huge) {
        node->integer = (uint64_t)value;
        node->integer_high = (uint64_t)(value >> 64);
        node->real = (double)value;
    } else if (base == 10) {
        node->real = decimal_value(ctx, text, end);
    } else {
        node->real = ldexp((double)(value | is_inexact), lost_digits * trailing_zeros((uint64_t)base));
    }
}

Node *number_literal(Parser *p)
{
    const char *text = p->token->text, *end = text + p->token->size;
    int base = number_base(text);
    Node *node = begin_node(p, NODE_INT);
    if (base != 10 || text + strspn(text, "0123456789_") >= end) {
        read_integer(p->ctx, node, text, end, base);
    } else {
        node->kind = (end[-1] | 0x20) == 'j' ? NODE_IMAGINARY : NODE_FLOAT;
        node->real = decimal_value(p->ctx, text, end);
    }
    return node;
}

static _Noreturn void fail_in_string(const Parser *p, const char *message)
{
    Loc at = here(p);
    fail(p->ctx, &at, "%s", message);
}

/* Up to `limit` digits; gives how many there were. */
static int read_code(const char *at, const char *end, int base, int limit, uint32_t *code)
{
    int count = 0;
    for (*code = 0; count < limit && at + count < end && digit_value(at[count]) < base; count++)
        *code = *code * (uint32_t)base + (uint32_t)digit_value(at[count]);
    return count;
}

static int hex_escape_digits(char letter, bool is_bytes)
{
    switch (letter) {
    case 'x': return 2;
    case 'u': return is_bytes ? 0 : 4;
    case 'U': return is_bytes ? 0 : 8;
    default: return 0;
    }
}

/* `at` is just past the backslash. An unknown escape stays as written, and so does \N{...}: we have no table of
 * names. */
static const char *add_escape(const Parser *p, Text *text, const char *at, const char *end)
{
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    bool is_bytes = p->token->is_bytes;
    char letter = (char)(at < end ? *at : '{');
    const char *simple = strchr(letters, letter);
    int hex_digits = hex_escape_digits(letter, is_bytes);
    uint32_t code = '\\';
    if (letter == '\n')
        return at + 1;
    if (simple) {
        code = (uint32_t)meanings[simple - letters];
        at++;
    } else if (digit_value(letter) < 8) {
        at += read_code(at, end, 8, 3, &code);
    } else if (hex_digits) {
        if (read_code(at + 1, end, 16, hex_digits, &code) < hex_digits || code > 0x10FFFF)
            fail_in_string(p, format_string(p->ctx, "invalid \\%c escape in the string", letter));
        at += 1 + hex_digits;
    }
    if (is_bytes)
        text_append(text, &(char){(char)code}, 1);
    else
        text_add_utf8(text, code);
    return at;
}

/* Take a STRING or FSTRING_TEXT token. */
static void add_string_token(Parser *p, Text *text)
{
    const char *at = p->token->text, *end = at + p->token->size;
    for (const char *c = at; p->token->is_bytes && c < end; c++)
        if (*c & 0x80)
            fail_in_string(p, "a bytes literal may hold only ASCII characters");
    while (at < end) {
        const char *backslash = p->token->is_raw ? NULL : memchr(at, '\\', (size_t)(end - at));
        text_append(text, at, (size_t)((backslash ? backslash : end) - at));
        at = backslash ? add_escape(p, text, backslash + 1, end) : end;
    }
    advance(p);
}

static Node *take_text(Parser *p, NodeKind kind, Loc at, Text *text)
{
    Node *node = new_node(p, kind, at);
    node->text = text_string(text);
    node->size = text->size;
    *text = (Text){.ctx = p->ctx};
    return node;
}

static void flush_text(Parser *p, Loc at, Text *text)
{
    if (text->size)
        add_item(p, take_text(p, NODE_STRING, at, text));
}

static Node *finish_fstring(Parser *p, Loc at, int mark, Text *text)
{
    flush_text(p, at, text);
    Node *node = new_node(p, NODE_FSTRING, at);
    node->items = end_list(p, mark);
    return finish_node(p, node);
}

static void fstring_parts(Parser *p, Loc at, Text *text);

static char conversion(Parser *p)
{
    const Token *bang = p->token;
    if (!accept_token(p, TOK_BANG))
        return 0;
    if (!(at_word(p, "s") || at_word(p, "r") || at_word(p, "a")) || p->token->text != bang->text + 1)
        fail_expected(p, "'s', 'r' or 'a' straight after '!'");
    advance(p);
    return bang->text[1];
}

/* '{' expression '='? ('!' letter)? (':' parts)? '}' */
static void replacement_field(Parser *p, Loc string_at, Text *text)
{
    const char *written = p->token->text + 1;
    Node *field = begin_node(p, NODE_FORMAT);
    field->value = yield_or_star_expressions(p);
    bool shows_source = accept_token(p, TOK_ASSIGN);
    if (shows_source && p->token->text > written)
        text_append(text, written, (size_t)(p->token->text - written));
    flush_text(p, string_at, text);
    field->integer = (uint64_t)conversion(p);
    Loc format_at = here(p);
    if (accept_token(p, TOK_COLON)) {
        int mark = begin_list(p);
        fstring_parts(p, format_at, text);
        field->right = finish_fstring(p, format_at, mark, text);
    }
    if (shows_source && !field->integer && !field->right)
        field->integer = 'r';
    expect_token(p, TOK_RBRACE);
    add_item(p, finish_node(p, field));
}

/* Fields, and the text before each, go to the open list. What follows the last stays in `text`. */
static void fstring_parts(Parser *p, Loc at, Text *text)
{
    for (;;) {
        if (at_token(p, TOK_FSTRING_TEXT))
            add_string_token(p, text);
        else if (at_token(p, TOK_LBRACE))
            replacement_field(p, at, text);
        else
            return;
    }
}

static bool at_template(const Parser *p)
{
    const char *prefix = p->token->text;
    return at_token(p, TOK_FSTRING_START) && ((prefix[0] | 0x20) == 't' || (prefix[1] | 0x20) == 't');
}

Node *string_literal(Parser *p)
{
    Loc at = here(p);
    Text text = {.ctx = p->ctx};
    int mark = begin_list(p);
    bool is_bytes = p->token->is_bytes, is_template = at_template(p), is_formatted = false;
    while (at_token(p, TOK_STRING) || at_token(p, TOK_FSTRING_START)) {
        if (p->token->is_bytes != is_bytes)
            fail_in_string(p, "a bytes literal cannot be joined to a string");
        if (at_template(p) != is_template)
            fail_in_string(p, "a t-string can be joined only to another");
        if (accept_token(p, TOK_FSTRING_START)) {
            is_formatted = true;
            fstring_parts(p, at, &text);
            expect_token(p, TOK_FSTRING_END);
        } else {
            add_string_token(p, &text);
        }
    }
    if (!is_formatted)
        return take_text(p, is_bytes ? NODE_BYTES : NODE_STRING, at, &text);
    Node *node = finish_fstring(p, at, mark, &text);
    node->kind = is_template ? NODE_TEMPLATE : NODE_FSTRING;
    return node;
}
