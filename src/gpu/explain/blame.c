#include "gpu/explain/blame.h"

#include <string.h>

#include "analysis/roots.h"
#include "support/bits.h"
#include "support/text.h"

enum { MOST_CULPRITS = 3, MOST_DEPTH = 200 };

typedef struct {
    const Value *value; /* a parameter of the kernel, or the result of a load */
    int has, needs;     /* logarithms of divisors */
} Culprit;

typedef struct {
    const Kernel *kernel;
    const ValueFacts *facts;
    bool *visited; /* by id */
    int depth;
    Culprit culprits[MOST_CULPRITS];
    int count;
    Culprit constant; /* the first that is not a multiple of enough, if its `value` is set */
} Search;

static Search start_search(const Kernel *kernel, const ValueFacts *facts)
{
    return (Search){.kernel = kernel, .facts = facts, .visited = NEW_ARRAY(kernel->ctx, bool, kernel->nvalues)};
}

static bool first_visit(Search *s, const Value *value)
{
    bool is_first = !s->visited[value->id] && s->depth < MOST_DEPTH;
    s->visited[value->id] = true;
    return is_first;
}

static bool is_input(const Search *s, const Value *value)
{
    return value->def ? value->def->op == OP_LOAD : value->block == s->kernel->body;
}

static void accuse(Search *s, Culprit culprit)
{
    if (s->count < MOST_CULPRITS)
        s->culprits[s->count++] = culprit;
}

typedef struct {
    const Value *items[2];
} Origins;

/* The values that control flow hands to `value`; none if it is computed. */
static Origins origins_of(const Value *value)
{
    const Inst *inst = value->def ? value->def : value->block->owner;
    if (inst->op == OP_IF)
        return (Origins){{inst->blocks[0]->last->args[value->index], inst->blocks[1]->last->args[value->index]}};
    if (!is_loop(inst))
        return (Origins){0};
    int index = value->index - (inst->op == OP_FOR && !value->def);
    if (index < 0)
        return (Origins){{inst->args[FOR_START], inst->args[FOR_STEP]}};
    Carried carried = loop_carried(inst);
    return (Origins){{carried.init[index], carried.next[index]}};
}

static const char *name_of(Context *ctx, const Value *value)
{
    if (value->name)
        return format_string(ctx, "`%s`", value->name);
    const Loc *at = value->def ? value->def->loc : NULL;
    return at ? format_string(ctx, "the value loaded on line %d", at->line) : "an argument";
}

static const char *array_name(const Kernel *kernel, const Value *pointer)
{
    int root = pointer_root(pointer);
    return root == ANY_ROOT ? "the array" : name_of(kernel->ctx, kernel->body->params[root]);
}

/* ---- Alignment ---- */

static void trace_alignment(Search *s, const Value *value, uint32_t run, int needs);

/* Either factor would do. In `row * stride` it is the stride that the user chooses. */
static void trace_product(Search *s, const Inst *product, uint32_t run, int needs)
{
    int first = uniform_source(product->args[1]) ? 1 : 0, before = s->count;
    for (int i = first, turn = 0; turn < 2 && s->count == before; turn++, i = 1 - i)
        trace_alignment(s, product->args[i], run, needs - known_zeros(s->facts, product->args[1 - i], run));
}

static void trace_operands(Search *s, const Inst *inst, uint32_t run, int needs)
{
    int64_t shift;
    if (has_flag(inst, VIEW)) {
        IndexMap map = view_map(inst);
        trace_alignment(s, inst->args[0], map_bits(&map, run), needs);
    } else if (inst->op == OP_ADDPTR) {
        int element_zeros = trailing_zeros((uint64_t)scalar_bytes(inst->args[0]->type.pointee));
        trace_alignment(s, inst->args[0], run, needs);
        trace_alignment(s, inst->args[1], run, needs - element_zeros);
    } else if (inst->op == OP_MUL) {
        trace_product(s, inst, run, needs);
    } else if (inst->op == OP_SHL && constant_int(inst->args[1], &shift)) {
        trace_alignment(s, inst->args[0], run, needs - (int)(shift & 63));
    } else if (has_flag(inst, LANEWISE) && inst->op != OP_DIV && inst->op != OP_SHR) {
        for (int i = inst->op == OP_SELECT; i < inst->nargs; i++)
            trace_alignment(s, inst->args[i], run, needs);
    }
}

static void trace_alignment(Search *s, const Value *value, uint32_t run, int needs)
{
    int has = known_zeros(s->facts, value, run);
    if (has >= needs || !first_visit(s, value))
        return;
    if (is_input(s, value)) {
        accuse(s, (Culprit){value, has, needs});
        return;
    }
    if (defined_by(value, OP_CONST) && !s->constant.value)
        s->constant = (Culprit){value, has, needs};
    s->depth++;
    Origins origins = origins_of(value);
    for (int i = 0; i < COUNT_OF(origins.items) && origins.items[i]; i++)
        trace_alignment(s, origins.items[i], run, needs);
    if (value->def)
        trace_operands(s, value->def, run, needs);
    s->depth--;
}

static void describe_culprit(const Kernel *kernel, Text *cause, Text *remedy, const Culprit *culprit)
{
    const Value *value = culprit->value;
    const char *name = name_of(cause->ctx, value), *joint = cause->size ? " and " : "";
    const char *property = value->type.scalar == TY_PTR ? "aligned to %d bytes" : "a multiple of %d";
    const char *wanted = format_string(cause->ctx, property, 1 << culprit->needs);
    if (value->def) {
        text_printf(cause, "%s%s is known only at run time", joint, name);
        text_printf(remedy, "%spass %s as an argument, or scale it by a constant", remedy->size ? " and " : "", name);
        return;
    }
    if (kernel->facts[value->index] & HIDES_ALIGNMENT && !culprit->has) {
        text_printf(cause, "%s%s is excluded from specialization", joint, name);
        text_printf(remedy, "%sspecialize on %s and have it %s%s", joint, name,
                    value->type.scalar == TY_PTR ? "" : "be ", wanted);
        return;
    }
    if (culprit->has)
        text_printf(cause, "%s%s is only known to be %s", joint, name,
                    format_string(cause->ctx, property, 1 << culprit->has));
    else
        text_printf(cause, "%s%s is not known to be %s", joint, name, wanted);
    text_printf(remedy, "%shave %s %s%s", joint, name, value->type.scalar == TY_PTR ? "" : "be ", wanted);
}

Blame blame_alignment(const Kernel *kernel, const ValueFacts *facts, const Value *pointer, uint32_t run, int bytes)
{
    Search s = start_search(kernel, facts);
    trace_alignment(&s, pointer, run, trailing_zeros((uint64_t)bytes));
    Text cause = {.ctx = kernel->ctx}, remedy = {.ctx = kernel->ctx};
    for (int i = 0; i < s.count; i++)
        describe_culprit(kernel, &cause, &remedy, &s.culprits[i]);
    int element_bytes = scalar_bytes(pointer->type.pointee), elements = bytes / element_bytes;
    int64_t number;
    if (!s.count && s.constant.value && constant_int(s.constant.value, &number)) {
        text_printf(&cause, "the constant %lld in the address is not a multiple of %d", (long long)number,
                    1 << s.constant.needs);
        text_printf(&remedy, "pad the array, so that each row starts on a multiple of %d elements", elements);
    } else if (!s.count) {
        text_printf(&cause, "an offset that the kernel computes need not be a multiple of %d", elements);
        text_printf(&remedy, "start each row on a multiple of %d elements", elements);
    }
    text_printf(&cause, ", so %s %s %s %d-byte aligned", pointer->type.rank > 1 ? "rows of" : "the tile of",
                array_name(kernel, pointer), pointer->type.rank > 1 ? "count as" : "counts as",
                max_int(1 << min_int(known_zeros(facts, pointer, run), 4), element_bytes));
    return (Blame){text_string(&cause), text_string(&remedy)};
}

/* ---- Contiguity ---- */

/* Accuses the arguments that multiply tiles of indices, and the tiles of indices that are loaded. */
static void trace_strides(Search *s, const Value *value)
{
    if (value->type.rank == 0 || !first_visit(s, value))
        return;
    if (is_input(s, value)) {
        accuse(s, (Culprit){.value = value});
        return;
    }
    s->depth++;
    Origins origins = origins_of(value);
    for (int i = 0; i < COUNT_OF(origins.items) && origins.items[i]; i++)
        trace_strides(s, origins.items[i]);
    const Inst *inst = value->def;
    for (int i = 0; inst && has_flag(inst, LANEWISE | VIEW) && i < inst->nargs; i++) {
        const Value *stride = inst->op == OP_MUL ? uniform_source(inst->args[i]) : NULL;
        while (stride && defined_by(stride, OP_CAST))
            stride = stride->def->args[0];
        if (stride && is_input(s, stride) && first_visit(s, stride))
            accuse(s, (Culprit){.value = stride});
        trace_strides(s, inst->args[i]);
    }
    s->depth--;
}

Blame blame_scattering(const Kernel *kernel, const Value *pointer)
{
    Context *ctx = kernel->ctx;
    Search s = start_search(kernel, NULL);
    trace_strides(&s, pointer);
    const char *cause = format_string(ctx, "the elements of %s are not known to be adjacent along any axis",
                                      array_name(kernel, pointer));
    Text strides = {.ctx = ctx};
    for (int i = 0; i < s.count; i++) {
        const Value *value = s.culprits[i].value;
        if (value->type.rank == 0 && !value->def)
            text_printf(&strides, "%s%s", strides.size ? " or " : "", name_of(ctx, value));
    }
    if (strides.size)
        return (Blame){cause, format_string(ctx, "have %s be 1 (a constant, in a signature)", text_string(&strides))};
    if (s.count && !s.culprits[0].value->type.rank)
        return (Blame){format_string(ctx, "%s: %s is a stride", cause, name_of(ctx, s.culprits[0].value)),
                       "if a stride is always 1, leave it out"};
    if (s.count)
        return (Blame){format_string(ctx, "%s: %s indexes it", cause, name_of(ctx, s.culprits[0].value)),
                       "if the indices come in runs, load the start of each and add tl.arange"};
    return (Blame){cause, "access whole runs, and separate them afterwards with tl.reshape and tl.split"};
}
