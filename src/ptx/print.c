/* Finished code as PTX text. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "ptx/code.h"
#include "support/bits.h"

typedef struct {
    Text body;
    bool line_info;
    int *numbers; /* by register id: one more than its number within its width */
    int counts[B64 + 1];
    int labels;
    VEC(const char *) files;
    const Loc *loc;
} Printer;

/* Inline assembly may declare registers of any usual name. */
static const char *const PREFIXES[] = {"%_p", "%_h", "%_r", "%_d"};

static void print_register(Printer *p, const Reg *reg)
{
    if (reg->is_literal && reg->bits == (uint64_t)INT64_MIN) {
        text_add(&p->body, "0x8000000000000000");
    } else if (reg->is_literal) {
        text_add_int(&p->body,
                     reg->width == PRED ? (int64_t)reg->bits : sign_extend(reg->bits, width_bits(reg->width)));
    } else {
        if (!p->numbers[reg->id])
            p->numbers[reg->id] = ++p->counts[reg->width];
        text_add(&p->body, PREFIXES[reg->width]);
        text_add_int(&p->body, p->numbers[reg->id] - 1);
    }
}

/* The innermost place that is not in Naiad's own library. */
static const Loc *user_place(const Loc *loc)
{
    while (loc && loc->caller && strncmp(loc->source->path, "prelude/", strlen("prelude/")) == 0)
        loc = loc->caller;
    return loc;
}

static void print_place(Printer *p, const Loc *loc)
{
    loc = p->line_info ? user_place(loc) : NULL;
    if (!loc || (p->loc && p->loc->line == loc->line && p->loc->source == loc->source))
        return;
    p->loc = loc;
    int file = 0;
    while (file < p->files.count && strcmp(p->files.items[file], loc->source->path) != 0)
        file++;
    if (file == p->files.count)
        PUSH(p->body.ctx, p->files, loc->source->path);
    text_printf(&p->body, "\t.loc %d %d %d\n", file + 1, loc->line, loc->column);
}

static void print_template(Printer *p, const Step *step)
{
    const char *text = step->text;
    int next = 0;
    for (const char *mark; (mark = strchr(text, '$'));) {
        text_append(&p->body, text, (size_t)(mark - text));
        text = mark + 1;
        if (*text == '$') {
            text_append(&p->body, text++, 1);
            continue;
        }
        char *end = NULL;
        int index = isdigit((unsigned char)*text) ? (int)strtol(text, &end, 10) : next++;
        print_register(p, step->operands[index]);
        text = end ? end : text;
    }
    text_add(&p->body, text);
    for (int i = 0; text == step->text && !step->is_verbatim && i < step->noperands; i++) {
        text_add(&p->body, i ? ", " : " ");
        print_register(p, step->operands[i]);
    }
}

static void print_guard(Printer *p, const Reg *guard, bool negated)
{
    text_add(&p->body, !guard ? "\t" : negated ? "\t@!" : "\t@");
    if (guard) {
        print_register(p, guard);
        text_add(&p->body, " ");
    }
}

static void print_branch(Printer *p, const Reg *guard, bool negated, bool is_uniform, int label)
{
    print_guard(p, guard, negated);
    text_printf(&p->body, "bra%s $L_%d;\n", is_uniform ? ".uni" : "", label);
}

static void print_label(Printer *p, int label)
{
    text_printf(&p->body, "$L_%d:\n", label);
}

static void print_scope(Printer *p, const Scope *scope);

static void print_construct(Printer *p, const Step *step)
{
    int first = p->labels++, end = p->labels++;
    bool is_uniform = !(step->inner[0]->flags & SCOPE_DIVERGENT);
    const Scope *second = step->inner[1] && step->inner[1]->first ? step->inner[1] : NULL;
    if (step->kind == STEP_IF)
        print_branch(p, step->guard, true, is_uniform, second ? first : end);
    else
        print_label(p, first);
    print_scope(p, step->inner[0]);
    if (step->kind == STEP_LOOP)
        print_branch(p, step->guard, second, is_uniform, second ? end : first);
    if (second && step->kind == STEP_IF) {
        print_branch(p, NULL, false, is_uniform, end);
        print_label(p, first);
    }
    if (second)
        print_scope(p, second);
    if (second && step->kind == STEP_LOOP)
        print_branch(p, NULL, false, is_uniform, first);
    print_label(p, end);
}

static void print_scope(Printer *p, const Scope *scope)
{
    FOR_STEPS(step, scope) {
        if (step->inner[0]) {
            print_construct(p, step);
        } else if (step->kind == STEP_WAIT) {
            text_printf(&p->body, "\twgmma.wait_group.sync.aligned %d;\n", step->keep);
        } else if (step->text) {
            print_place(p, step->loc);
            print_guard(p, step->guard, false);
            print_template(p, step);
            text_add(&p->body, step->is_verbatim ? "\n" : ";\n");
        }
    }
}

/* PTX strings have no escapes. */
static void print_path(Text *out, const char *path)
{
    for (; *path; path++)
        text_append(out, *path >= ' ' && *path <= '~' && *path != '"' && *path != '\\' ? path : "?", 1);
}

const char *print_code(Code *c, const Entry *entry)
{
    Printer p = {
        .body = {.ctx = c->ctx}, .line_info = entry->line_info, .numbers = NEW_ARRAY(c->ctx, int, c->registers.count)};
    print_scope(&p, c->root);

    Text out = {.ctx = c->ctx};
    int version = entry->version > c->version ? entry->version : c->version;
    text_printf(&out, "// Generated by Naiad\n.version %d.%d\n.target %s\n.address_size 64\n\n", version / 10,
                version % 10, entry->target);
    if (c->regions.count)
        text_add(&out, ".extern .shared .align 1024 .b8 " SHARED_SYMBOL "[];\n");
    text_add(&out, text_string(&c->declarations));
    text_printf(&out, "\n.visible .entry %s(%s)\n.reqntid %d\n", entry->name, entry->parameters, entry->threads);
    if (entry->cluster)
        text_printf(&out, ".reqnctapercluster %d\n", entry->cluster);
    if (entry->max_registers)
        text_printf(&out, ".maxnreg %d\n", entry->max_registers);
    else if (entry->least_ctas)
        text_printf(&out, ".minnctapersm %d\n", entry->least_ctas);
    text_add(&out, "{\n");
    static const char *const types[] = {"pred", "b16", "b32", "b64"};
    for (int width = PRED; width <= B64; width++)
        if (p.counts[width])
            text_printf(&out, "\t.reg .%s %s<%d>;\n", types[width], PREFIXES[width], p.counts[width]);
    text_add(&out, text_string(&c->locals));
    text_append(&out, text_string(&p.body), p.body.size);
    text_add(&out, "\tret;\n}\n");
    for (int i = 0; i < p.files.count; i++) {
        text_printf(&out, ".file %d \"", i + 1);
        print_path(&out, p.files.items[i]);
        text_add(&out, "\"\n");
    }
    return text_string(&out);
}
