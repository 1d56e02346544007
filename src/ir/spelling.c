#include "ir/spelling.h"

#include <float.h>
#include <stdlib.h>

#include "ir/eval.h"
#include "support/text.h"

_Static_assert(sizeof(Rounding) == sizeof(int), "a choice is read and written as an int");

static const char *const roundings[] = {"any", "nearest", "zero", "down", "up", NULL};
static const char *const hints[] = {"multiple_of", "contiguous", "constant", NULL};
static const char *const caches[] = {"default", "ca", "cg", "cs", "cv", "wb", "wt", NULL};
static const char *const evictions[] = {"normal", "first", "last", NULL};
static const char *const atomics[] = {"add", "min", "max", "and", "or", "xor", "xchg", "load", "store", NULL};
static const char *const orders[] = {"acq_rel", "acquire", "release", "relaxed", NULL};
static const char *const scopes[] = {"gpu", "cta", "sys", NULL};
static const char *const units[] = {"unchosen", "wgmma", "mma", "fma", NULL};
static const char *const divisions[] = {"any", "direct", "reciprocal", NULL};

const AttrField attr_fields[] = {
    {"text", FIELD_STRING, offsetof(Attr, text), NULL},
    {"constraints", FIELD_STRING, offsetof(Attr, constraints), NULL},
    {"hint", FIELD_CHOICE, offsetof(Attr, hint), hints},
    {"list", FIELD_LIST, offsetof(Attr, list), NULL},
    {"axis", FIELD_NUMBER, offsetof(Attr, axis), NULL},
    {"start", FIELD_NUMBER, offsetof(Attr, start), NULL},
    {"stages", FIELD_NUMBER, offsetof(Attr, stages), NULL},
    {"pack", FIELD_NUMBER, offsetof(Attr, pack), NULL},
    {"checked", FIELD_NUMBER, offsetof(Attr, checked), NULL},
    {"span", FIELD_NUMBER, offsetof(Attr, span), NULL},
    {"probe", FIELD_NUMBER, offsetof(Attr, probe), NULL},
    {"multiple", FIELD_NUMBER, offsetof(Attr, multiple), NULL},
    {"rounding", FIELD_CHOICE, offsetof(Attr, rounding), roundings},
    {"cache", FIELD_CHOICE, offsetof(Attr, cache), caches},
    {"eviction", FIELD_CHOICE, offsetof(Attr, eviction), evictions},
    {"atomic", FIELD_CHOICE, offsetof(Attr, atomic), atomics},
    {"order", FIELD_CHOICE, offsetof(Attr, order), orders},
    {"scope", FIELD_CHOICE, offsetof(Attr, scope), scopes},
    {"propagate_nan", FIELD_FLAG, offsetof(Attr, propagate_nan), NULL},
    {"reverse", FIELD_FLAG, offsetof(Attr, reverse), NULL},
    {"tf32", FIELD_FLAG, offsetof(Attr, tf32), NULL},
    {"volatile", FIELD_FLAG, offsetof(Attr, is_volatile), NULL},
    {"pure", FIELD_FLAG, offsetof(Attr, is_pure), NULL},
    {"hex", FIELD_FLAG, offsetof(Attr, hex), NULL},
    {"descriptor", FIELD_FLAG, offsetof(Attr, descriptor), NULL},
    {"guessed", FIELD_FLAG, offsetof(Attr, guessed), NULL},
    {"likely", FIELD_FLAG, offsetof(Attr, likely), NULL},
    {"divergent", FIELD_FLAG, offsetof(Attr, divergent), NULL},
    {"seldom", FIELD_FLAG, offsetof(Attr, seldom), NULL},
    {"moderate", FIELD_FLAG, offsetof(Attr, moderate), NULL},
    {"hinted", FIELD_FLAG, offsetof(Attr, hinted), NULL},
    {"by_tma", FIELD_FLAG, offsetof(Attr, by_tma), NULL},
    {"decodes_b", FIELD_FLAG, offsetof(Attr, decodes_b), NULL},
    {"tcgen05", FIELD_FLAG, offsetof(Attr, tcgen05), NULL},
    {"transposed", FIELD_FLAG, offsetof(Attr, transposed), NULL},
    {"in_place", FIELD_FLAG, offsetof(Attr, in_place), NULL},
    {"for_wgmma", FIELD_FLAG, offsetof(Attr, for_wgmma), NULL},
    {"fences_proxy", FIELD_FLAG, offsetof(Attr, fences_proxy), NULL},
    {"ring", FIELD_FLAG, offsetof(Attr, ring), NULL},
    {"overlaps", FIELD_FLAG, offsetof(Attr, overlaps), NULL},
    {"overtakes", FIELD_FLAG, offsetof(Attr, overtakes), NULL},
    {"unaligned", FIELD_FLAG, offsetof(Attr, unaligned), NULL},
    {"shifts_repeat", FIELD_FLAG, offsetof(Attr, shifts_repeat), NULL},
    {"unit", FIELD_CHOICE, offsetof(Attr, unit), units},
    {"division", FIELD_CHOICE, offsetof(Attr, division), divisions},
    {"early", FIELD_FLAG, offsetof(Attr, is_early), NULL},
    {"has_order", FIELD_FLAG, offsetof(Attr, has_order), NULL},
    {"count", FIELD_NUMBER, offsetof(Attr, count), NULL},
    {"first_bits", FIELD_NUMBER, offsetof(Attr, first_bits), NULL},
    {"next_bits", FIELD_NUMBER, offsetof(Attr, next_bits), NULL},
    {"prefetch_trips", FIELD_NUMBER, offsetof(Attr, prefetch_trips), NULL},
    {"prefetch_programs", FIELD_NUMBER, offsetof(Attr, prefetch_programs), NULL},
    {"rows_per_read", FIELD_NUMBER, offsetof(Attr, rows_per_read), NULL},
    {"row_spacing", FIELD_NUMBER, offsetof(Attr, row_spacing), NULL},
    {"row_alignment", FIELD_NUMBER, offsetof(Attr, row_alignment), NULL},
    {"threads_per_arrival", FIELD_NUMBER, offsetof(Attr, threads_per_arrival), NULL},
    {0},
};

const char *second_block_word(Op op)
{
    return op == OP_IF ? "else" : "do";
}

bool is_name_character(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || (c & 0x80);
}

bool is_plain_name(const char *name)
{
    if (!name || !*name || (*name >= '0' && *name <= '9'))
        return false;
    while (is_name_character(*name))
        name++;
    return !*name;
}

const char *shortest_float(Context *ctx, Scalar scalar, uint64_t bits)
{
    for (int digits = FLT_DIG;; digits++) {
        const char *text = format_string(ctx, "%.*g", digits, element_as_double(scalar, bits));
        if (digits == DBL_DECIMAL_DIG ||
            float_encode(float_format(scalar), strtod(text, NULL), TOWARD_NEAREST, false) == bits)
            return text;
    }
}
