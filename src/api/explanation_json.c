/* The explanation for programs. */
#include "api/explanation.h"
#include "syntax/encoding.h"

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

static void add_cost(Text *out, const LineCost *line)
{
    add_string(out, "file", line->at->source->path);
    add_number(out, "line", line->at->line, true);
    add_number(out, "percent", line->percent, true);
    add_string(out, "mostly", work_names[line->work]);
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
    text_add(out, "],\n \"costs\": [");
    LineCosts lines = ranked_lines(out->ctx, e);
    for (int i = 0; i < lines.count && lines.items[i].percent; i++) {
        text_add(out, i ? ",\n  {" : "\n  {");
        add_cost(out, &lines.items[i]);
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
