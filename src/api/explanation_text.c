/* The explanation for people: the schedule, then the lines that cost most. */
#include <ctype.h>
#include <string.h>

#include "api/explanation.h"

enum { SCREENFUL = 60, NOTABLE_PERCENT = 5 };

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
    if (guard->hold & SIZE_FACTS)
        text_printf(out, " from 1 to %d", largest_value(guard->hold));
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

/* Entries go to `out` until it holds a screenful. */
typedef struct {
    Text *out, rest;
    bool is_full;
} Page;

static int count_lines(const Text *text)
{
    int lines = 0;
    for (size_t i = 0; i < text->size; i++)
        lines += text->data[i] == '\n';
    return lines;
}

static Text *next_entry(Page *page, const char *heading)
{
    Text *text = page->is_full || (!page->rest.size && count_lines(page->out) < SCREENFUL) ? page->out : &page->rest;
    text_add(text, heading);
    return text;
}

static void describe_lines(Page *page, const Explanation *e)
{
    Context *ctx = page->out->ctx;
    Remarks remarks = distinct_remarks(ctx, e);
    LineCosts lines = ranked_lines(ctx, e);
    for (int i = 0; i < lines.count; i++) {
        const LineCost *line = &lines.items[i];
        int first = 0;
        while (first < remarks.count && compare_lines(remarks.items[first].at, line->at))
            first++;
        if (first == remarks.count && line->percent < NOTABLE_PERCENT)
            continue;
        Text *out = next_entry(page, "");
        quote_position(out, line->at);
        if (line->percent >= NOTABLE_PERCENT)
            text_printf(out, "    about %d%% of the work, mostly %s\n", line->percent, work_names[line->work]);
        for (int j = first; j < remarks.count && !compare_lines(remarks.items[j].at, line->at); j++)
            describe_remark(j == first ? out : next_entry(page, ""), &remarks.items[j]);
    }
}

void explain_as_text(Text *out, const Explanation *e, bool is_full)
{
    Page page = {out, {.ctx = out->ctx}, is_full};
    const Compilation *c = e->compilation;
    text_printf(out, "%s for %s: %d threads, %d bytes of shared memory", c->kernel->name, c->target.name,
                c->program.threads, c->program.shared_bytes);
    if (e->use.registers)
        text_printf(out, ", %d registers, %d bytes spilled", e->use.registers, e->use.local_bytes);
    if (c->schedule->first_warps != c->gpu->num_warps)
        text_printf(out, "\nnum_warps is raised from %d to %d, to give each thread fewer elements.", c->gpu->num_warps,
                    c->schedule->candidate.warps);
    if (c->program.grid.residents)
        text_add(out, c->program.grid.residents == 1 ? "\nOne CTA stays on each SM, and runs program after program."
                                                     : "\nTwo CTAs stay on each SM, and run program after program.");
    for (int i = 0; i < c->schedule->decisions.count; i++) {
        const Decision *d = &c->schedule->decisions.items[i];
        if (d->detail && ONLY(d->what) & GRID_SCHEDULES)
            text_printf(out, "\n%c%s.", toupper(d->detail[0]), d->detail + 1);
    }
    text_add(out, "\n");
    describe_lines(&page, e);
    for (int i = 0; i < e->plan->nguards; i++)
        describe_guard(next_entry(&page, i ? "" : "\nThis variant takes it that\n"), e->plan, &e->plan->guards[i]);
    Decisions refusals = other_refusals(out->ctx, c->schedule);
    for (int i = 0; i < refusals.count; i++)
        describe_refusal(next_entry(&page, i ? "" : "\nNot used\n"), &refusals.items[i]);
    for (int i = 0; i < c->program.shared.count; i++)
        describe_shared(next_entry(&page, i ? "" : "\nShared memory\n"), &c->program.shared.items[i]);
    if (page.rest.size)
        text_printf(out, "\n%d more lines are left out. `--all`, or explain(\"full\"), gives them.\n",
                    count_lines(&page.rest));
}
