#include "api/explanation.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "syntax/encoding.h"

static const char *const basis_names[] = {
    [BASIS_PROVED] = "proved", [BASIS_GUARDED] = "guarded", [BASIS_PROMISED] = "promised"};

/* ---- Remarks in the order of the source ---- */

/* A remark on Naiad's own library belongs at the user's call. */
static const Loc *users_position(const Loc *at)
{
    while (at && at->caller && !strncmp(at->source->path, "prelude/", strlen("prelude/")))
        at = at->caller;
    return at;
}

static int compare_texts(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "");
}

static int compare_remarks(const void *left, const void *right)
{
    const Remark *a = left, *b = right;
    const int differences[] = {
        compare_texts(a->at->source->path, b->at->source->path),
        a->at->line - b->at->line,
        a->at->column - b->at->column,
        compare_texts(a->subject, b->subject),
        b->bytes - a->bytes,
        b->buffers - a->buffers,
        compare_texts(a->instruction, b->instruction),
        (int)a->basis - (int)b->basis,
        compare_texts(a->detail, b->detail),
        compare_texts(a->cause, b->cause),
    };
    for (int i = 0; i < COUNT_OF(differences); i++)
        if (differences[i])
            return differences[i];
    return 0;
}

/* Unrolling and pipelining repeat an access, and with it its remark. */
static Remarks distinct_remarks(Context *ctx, const Explanation *e)
{
    const Remarks *made = &e->compilation->program.remarks;
    Remarks placed = {0}, distinct = {0};
    for (int i = 0; i < made->count; i++) {
        Remark remark = made->items[i];
        remark.at = users_position(remark.at);
        if (remark.at)
            PUSH(ctx, placed, remark);
    }
    if (placed.count)
        qsort(placed.items, (size_t)placed.count, sizeof(Remark), compare_remarks);
    for (int i = 0; i < placed.count; i++)
        if (!i || compare_remarks(&placed.items[i - 1], &placed.items[i]))
            PUSH(ctx, distinct, placed.items[i]);
    return distinct;
}

static bool is_same_refusal(const Decision *a, const Decision *b)
{
    return a->what == b->what && a->at == b->at && !strcmp(a->cause, b->cause);
}

/* Those of dots and loops stand at their lines already. */
static Decisions other_refusals(Context *ctx, const Schedule *s)
{
    Decisions refusals = {0};
    for (int i = 0; i < s->decisions.count; i++) {
        Decision decision = s->decisions.items[i];
        decision.at = users_position(decision.at);
        bool is_new = decision.cause && decision.what != USE_WGMMA && decision.what != USE_TCGEN05 &&
                      decision.what != USE_PIPELINING;
        for (int j = 0; is_new && j < refusals.count; j++)
            is_new = !is_same_refusal(&refusals.items[j], &decision);
        if (is_new)
            PUSH(ctx, refusals, decision);
    }
    return refusals;
}

/* ---- Text ---- */

static void describe_guard(Text *out, const LaunchPlan *plan, const Guard *guard)
{
    const Parameter *parameter = &plan->parameters[guard->argument];
    int divisor = largest_divisor(guard->hold), best = largest_divisor(guard->matter);
    text_printf(out, "    %s ", parameter->name);
    if (guard->hold & FACT_ONE) {
        text_add(out, "is 1\n");
        return;
    }
    bool is_pointer = parameter->scalar == TY_PTR;
    if (divisor > 1)
        text_printf(out, is_pointer ? "is aligned to %d bytes" : "is a multiple of %d", divisor);
    else
        text_add(out, is_pointer ? "may have any alignment" : "may be any number");
    if (divisor < best)
        text_printf(out, " (up to %d would count)", best);
    text_add(out, "\n");
}

static void describe_remark(Text *out, const Remark *remark)
{
    text_printf(out, "    %s at column %d:", remark->subject, remark->at->column);
    const char *separator = " ";
    if (remark->instruction) {
        text_printf(out, " %s", remark->instruction);
        separator = ", ";
    }
    if (remark->bytes) {
        text_printf(out, "%s%d %s wide", separator, remark->bytes, remark->bytes == 1 ? "byte" : "bytes");
        separator = ", ";
    }
    if (remark->basis)
        text_printf(out, " (%s)", basis_names[remark->basis]);
    if (remark->buffers)
        text_printf(out, "%spipelined over %d buffers", separator, remark->buffers);
    else if (!strcmp(remark->subject, "loop") || !strcmp(remark->subject, "load"))
        text_printf(out, "%snot pipelined", separator);
    if (remark->detail)
        text_printf(out, "; %s", remark->detail);
    if (remark->cause)
        text_printf(out, "\n        because: %s", remark->cause);
    if (remark->remedy)
        text_printf(out, "\n        to lift it: %s", remark->remedy);
    text_add(out, "\n");
}

static void quote_position(Text *out, const Loc *at)
{
    size_t length = 0;
    const char *line = source_line(at, &length);
    for (; length && (*line == ' ' || *line == '\t'); length--)
        line++;
    text_printf(out, "\n%s:%d: %.*s\n", at->source->path, at->line, (int)length, line ? line : "");
}

static void describe_shared(Text *out, const SharedRemark *remark)
{
    const Loc *at = users_position(remark->at);
    text_printf(out, "    %s", remark->purpose);
    if (at)
        text_printf(out, " for %s:%d", at->source->path, at->line);
    text_printf(out, ": %d bytes at %d, %s", remark->bytes, remark->offset, remark->layout);
    if (remark->padding)
        text_printf(out, " [%s]", remark->padding);
    text_add(out, remark->ways > 1 ? format_string(out->ctx, ", %d-way bank conflicts\n", remark->ways)
                                   : ", no bank conflicts\n");
}

static void describe_refusal(Text *out, const Decision *refusal)
{
    text_printf(out, "    %s", optimization_names[refusal->what]);
    if (refusal->at)
        text_printf(out, " at %s:%d:%d", refusal->at->source->path, refusal->at->line, refusal->at->column);
    text_printf(out, ", because %s\n", refusal->cause);
}

void explain_as_text(Text *out, const Explanation *e)
{
    const Compilation *c = e->compilation;
    text_printf(out, "%s for %s: %d threads, %d bytes of shared memory", c->kernel->name, c->target.name,
                c->program.threads, c->program.shared_bytes);
    if (e->use.registers)
        text_printf(out, ", %d registers, %d bytes spilled", e->use.registers, e->use.local_bytes);
    if (c->schedule->first_warps != c->gpu->num_warps)
        text_printf(out, "\nnum_warps is raised from %d to %d, to keep the tiles in registers.", c->gpu->num_warps,
                    c->schedule->candidate.warps);
    if (c->program.grid.residents)
        text_add(out, c->program.grid.residents == 1 ? "\nOne CTA stays on each SM, and runs program after program."
                                                     : "\nTwo CTAs stay on each SM, and run program after program.");
    for (int i = 0; i < c->schedule->decisions.count; i++) {
        const Decision *d = &c->schedule->decisions.items[i];
        if (d->detail && (d->what == USE_MERGING || d->what == USE_SPLITTING || d->what == USE_LONE_PIPELINING))
            text_printf(out, "\n%c%s.", toupper(d->detail[0]), d->detail + 1);
    }
    text_add(out, e->plan->nguards ? "\n\nThis variant takes it that\n" : "\n");
    for (int i = 0; i < e->plan->nguards; i++)
        describe_guard(out, e->plan, &e->plan->guards[i]);

    Remarks remarks = distinct_remarks(out->ctx, e);
    for (int i = 0; i < remarks.count; i++) {
        const Loc *at = remarks.items[i].at, *before = i ? remarks.items[i - 1].at : NULL;
        if (!before || before->line != at->line || strcmp(before->source->path, at->source->path) != 0)
            quote_position(out, at);
        describe_remark(out, &remarks.items[i]);
    }
    Decisions refusals = other_refusals(out->ctx, c->schedule);
    text_add(out, refusals.count ? "\nNot used\n" : "");
    for (int i = 0; i < refusals.count; i++)
        describe_refusal(out, &refusals.items[i]);
    text_add(out, c->program.shared.count ? "\nShared memory\n" : "");
    for (int i = 0; i < c->program.shared.count; i++)
        describe_shared(out, &c->program.shared.items[i]);
}

/* ---- JSON ---- */

/* Each writes a member, with what must go before it. */
static void add_key(Text *out, const char *key)
{
    text_printf(out, "%s\"%s\": ", out->data[out->size - 1] == '{' ? "" : ", ", key);
}

static void add_string(Text *out, const char *key, const char *text)
{
    add_key(out, key);
    text_add(out, text ? "\"" : "null");
    for (const char *next = text; next && *next;) {
        uint32_t code = 0;
        int length = decode_utf8(next, &code); /* a path need not be UTF-8, and JSON must */
        if (!length || code < ' ' || code == '"' || code == '\\')
            text_printf(out, "\\u%04x", length ? code : 0xFFFD);
        else
            text_append(out, next, (size_t)length);
        next += length ? length : 1;
    }
    text_add(out, text ? "\"" : "");
}

static void add_number(Text *out, const char *key, int number, bool known)
{
    add_key(out, key);
    text_add(out, known ? format_string(out->ctx, "%d", number) : "null");
}

static void add_guard(Text *out, const LaunchPlan *plan, const Guard *guard)
{
    add_string(out, "name", plan->parameters[guard->argument].name);
    add_key(out, "is_one");
    text_add(out, guard->hold & FACT_ONE ? "true" : "false");
    add_number(out, "divisor", largest_divisor(guard->hold), true);
    add_number(out, "best_divisor", largest_divisor(guard->matter), true);
}

static void add_remark(Text *out, const Remark *remark)
{
    add_string(out, "kind", remark->subject);
    add_string(out, "file", remark->at->source->path);
    add_number(out, "line", remark->at->line, true);
    add_number(out, "column", remark->at->column, true);
    add_string(out, "instruction", remark->instruction);
    add_number(out, "bytes", remark->bytes, remark->bytes);
    add_string(out, "basis", basis_names[remark->basis]);
    add_number(out, "buffers", remark->buffers, true);
    add_string(out, "detail", remark->detail);
    add_string(out, "cause", remark->cause);
    add_string(out, "remedy", remark->remedy);
}

static void add_refusal(Text *out, const Decision *refusal)
{
    const Loc *at = refusal->at;
    add_string(out, "optimization", optimization_names[refusal->what]);
    add_string(out, "file", at ? at->source->path : NULL);
    add_number(out, "line", at ? at->line : 0, at);
    add_number(out, "column", at ? at->column : 0, at);
    add_string(out, "cause", refusal->cause);
}

static void add_shared(Text *out, const SharedRemark *remark)
{
    const Loc *at = users_position(remark->at);
    add_string(out, "kind", remark->purpose);
    add_string(out, "file", at ? at->source->path : NULL);
    add_number(out, "line", at ? at->line : 0, at);
    add_string(out, "layout", remark->layout);
    add_string(out, "padding", remark->padding);
    add_number(out, "offset", remark->offset, true);
    add_number(out, "bytes", remark->bytes, true);
    add_number(out, "ways", remark->ways, true);
}

void explain_as_json(Text *out, const Explanation *e)
{
    const Compilation *c = e->compilation;
    text_add(out, "{");
    add_string(out, "kernel", c->kernel->name);
    add_string(out, "target", c->target.name);
    add_number(out, "threads", c->program.threads, true);
    add_number(out, "shared_bytes", c->program.shared_bytes, true);
    add_key(out, "persistent");
    text_add(out, c->program.grid.residents ? "true" : "false");
    add_number(out, "registers", e->use.registers, e->use.registers);
    add_number(out, "spilled_bytes", e->use.local_bytes, e->use.registers);

    text_add(out, ",\n \"arguments\": [");
    for (int i = 0; i < e->plan->nguards; i++) {
        text_add(out, i ? ",\n  {" : "\n  {");
        add_guard(out, e->plan, &e->plan->guards[i]);
        text_add(out, "}");
    }
    text_add(out, "],\n \"operations\": [");
    Remarks remarks = distinct_remarks(out->ctx, e);
    for (int i = 0; i < remarks.count; i++) {
        text_add(out, i ? ",\n  {" : "\n  {");
        add_remark(out, &remarks.items[i]);
        text_add(out, "}");
    }
    text_add(out, "],\n \"refused\": [");
    Decisions refusals = other_refusals(out->ctx, c->schedule);
    for (int i = 0; i < refusals.count; i++) {
        text_add(out, i ? ",\n  {" : "\n  {");
        add_refusal(out, &refusals.items[i]);
        text_add(out, "}");
    }
    text_add(out, "],\n \"shared\": [");
    for (int i = 0; i < c->program.shared.count; i++) {
        text_add(out, i ? ",\n  {" : "\n  {");
        add_shared(out, &c->program.shared.items[i]);
        text_add(out, "}");
    }
    text_add(out, "]}\n");
}
