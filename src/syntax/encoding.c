#include "syntax/encoding.h"

#include <ctype.h>
#include <iconv.h>
#include <string.h>

#include "syntax/syntax.h"

enum { MAX_UTF8_LENGTH = 4 };
#define UTF8 "UTF-8"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

int decode_utf8(const char *at, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char lead = (unsigned char)*at;
    *code = lead;
    if (lead < 0x80)
        return 1;
    if (lead < 0xC0 || lead >= 0xF8)
        return 0;
    int length = 2 + (lead >= 0xE0) + (lead >= 0xF0);
    *code &= 0x7FU >> length;
    for (int i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (at[i] & 0x3F);
    }
    bool is_surrogate = *code >= 0xD800 && *code <= 0xDFFF;
    return *code < smallest[length] || *code > 0x10FFFF || is_surrogate ? 0 : length;
}

void text_add_utf8(Text *text, uint32_t code)
{
    char bytes[MAX_UTF8_LENGTH];
    int length = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    for (int i = length - 1; i > 0; i--, code >>= 6)
        bytes[i] = (char)(0x80 | (code & 0x3F));
    bytes[0] = (char)(length == 1 ? code : 0xF00U >> length | code);
    text_append(text, bytes, (size_t)length);
}

static Loc locate(const Source *source, const char *at)
{
    Loc loc = {source, source->first_line, 1, NULL};
    for (const char *c = source->text; c < at; c++) {
        loc.line += *c == '\n';
        loc.column = *c == '\n' ? 1 : loc.column + 1;
    }
    return loc;
}

static void copy_with_plain_newlines(Context *ctx, Source *source)
{
    char *copy = allocate(ctx, source->size + 2, 1), *to = copy;
    for (const char *from = source->text, *end = from + source->size; from < end;) {
        const char *carriage_return = memchr(from, '\r', (size_t)(end - from));
        size_t size = (size_t)((carriage_return ? carriage_return : end) - from);
        to = (char *)memcpy(to, from, size) + size;
        from += size + (carriage_return != NULL);
        if (carriage_return && (from == end || *from != '\n'))
            *to++ = '\n';
    }
    if (to == copy || to[-1] != '\n')
        *to++ = '\n';
    source->text = copy;
    source->size = (size_t)(to - copy);
}

/* PEP 263: "coding:" or "coding=" in a comment that has only a comment or a blank line above it. */
static const char *find_coding_name(const char *line)
{
    for (int n = 0; n < 2; n++) {
        line += strspn(line, " \t\f");
        if (*line != '#' && *line != '\n')
            return NULL;
        for (; *line != '\n'; line++)
            if (!strncmp(line, "coding", 6) && (line[6] == ':' || line[6] == '='))
                return line + 7 + strspn(line + 7, " \t");
        line++;
    }
    return NULL;
}

/* As Python reads it, which lets Emacs add the kind of line ending, as in "utf-8-unix". */
static const char *coding_name(Context *ctx, const char *declared)
{
    static const char *const families[][2] = {
        {"utf-8", UTF8}, {"latin-1", "latin1"}, {"iso-8859-1", "latin1"}, {"iso-latin-1", "latin1"}};
    size_t length = strspn(declared, NAME_CHARACTERS);
    char *name = allocate(ctx, length + 1, 1);
    for (size_t i = 0; i < length; i++)
        name[i] = (char)(declared[i] == '_' ? '-' : tolower(declared[i]));
    for (int i = 0; i < COUNT_OF(families); i++) {
        size_t size = strlen(families[i][0]);
        if (!strncmp(name, families[i][0], size) && (!name[size] || name[size] == '-'))
            return families[i][1];
    }
    return *name ? name : UTF8;
}

/* No line is quoted, since it is not text. */
static _Noreturn void fail_not_text(Context *ctx, Source *source, const char *at, const char *message)
{
    Loc loc = locate(source, at);
    source->text = NULL;
    fail(ctx, &loc, "%s", message);
}

/* `declared` is where the source names its encoding, or NULL. */
static void decode(Context *ctx, Source *source, const char *declared, bool has_mark)
{
    const char *name = declared ? coding_name(ctx, declared) : UTF8;
    bool is_utf8 = !strcmp(name, UTF8);
    Loc at = locate(source, declared ? declared : source->text);
    if (has_mark && !is_utf8)
        fail(ctx, &at, "the file declares the encoding '%s' but begins with a UTF-8 byte-order mark", name);
    size_t unread = source->size, room = source->size * (is_utf8 ? 1 : MAX_UTF8_LENGTH);
    char *from = (char *)source->text, *decoded = allocate(ctx, room + 1, 1), *to = decoded;
    iconv_t converter = iconv_open(UTF8, name);
    if ((intptr_t)converter == -1)
        fail(ctx, &at, "unknown encoding '%s'", name);
    iconv(converter, &from, &unread, &to, &room);
    iconv_close(converter);
    if (unread && is_utf8)
        fail_not_text(ctx, source, from, "the source is not UTF-8; save it as UTF-8 or add a 'coding' line");
    if (unread || to == decoded || to[-1] != '\n' || strlen(decoded) != (size_t)(to - decoded))
        fail(ctx, &at, "the file is not in the encoding that it declares, '%s'", name);
    source->text = decoded;
    source->size = (size_t)(to - decoded);
}

const Source *clean_source(Context *ctx, const Source *source, bool obey_coding_line)
{
    Source *clean = duplicate(ctx, source, sizeof *source);
    if (!clean->text)
        *clean = (Source){source->path, "", 0, source->first_line};
    if (clean->size > MAX_SOURCE_SIZE)
        fail_not_text(ctx, clean, clean->text, format_string(ctx, "the source is over %d MiB", MAX_SOURCE_SIZE >> 20));
    bool has_mark = clean->size >= 3 && !memcmp(clean->text, "\xEF\xBB\xBF", 3);
    if (has_mark) {
        clean->text += 3;
        clean->size -= 3;
    }
    copy_with_plain_newlines(ctx, clean);
    if (strlen(clean->text) != clean->size)
        fail_not_text(ctx, clean, strchr(clean->text, '\0'), "the source holds a zero byte; is it UTF-16, or binary?");
    decode(ctx, clean, obey_coding_line ? find_coding_name(clean->text) : NULL, has_mark);
    return clean;
}
