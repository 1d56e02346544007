/* For each path on standard input, print one line: the file's syntax tree, or "error" and the message.
 * cpython_oracle.py prints CPython's trees in the same form. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "support/floats.h"
#include "support/text.h"
#include "syntax/syntax.h"

#define AS_NAME(id, text) #id,
static const char *const kind_names[] = {NODES(AS_NAME)};
static const char *const operator_names[] = {OPERATORS(AS_NAME)};

static void dump(const Node *node, bool with_positions);

static void dump_child(const char *field, const Node *child, bool with_positions)
{
    if (!child)
        return;
    printf(" %s=", field);
    dump(child, with_positions);
}

static void dump_list(const char *field, NodeList list, bool with_positions)
{
    for (int i = 0; i < list.count; i++)
        dump_child(field, list.nodes[i], with_positions);
}

static void dump_scalars(const Node *node)
{
    NodeKind kind = node->kind;
    if (kind == NODE_UNARY || kind == NODE_BINARY || kind == NODE_LOGICAL || kind == NODE_COMPARISON ||
        kind == NODE_AUG_ASSIGN)
        printf(" op=%s", operator_names[node->op]);
    if (node->passing)
        printf(" passing=%d", node->passing);
    if (node->is_async)
        printf(" is_async=1");
    if (node->size)
        printf(" text=");
    for (size_t i = 0; i < node->size; i++)
        printf(node->text[i] > ')' && node->text[i] < 0x7F ? "%c" : "%%%02X", (unsigned char)node->text[i]);
    if (node->integer)
        printf(" integer=%" PRIu64, node->integer);
    if (node->integer_high)
        printf(" integer_high=%" PRIu64, node->integer_high);
    if (node->real != 0)
        printf(" real=%" PRIu64, f64_to_bits(node->real));
}

/* CPython has no position for these. */
static bool is_glue(NodeKind kind)
{
    return kind == NODE_MODULE || kind == NODE_PAIR || kind == NODE_COMP_FOR || kind == NODE_COMPARISON ||
           kind == NODE_WITH_ITEM || kind == NODE_CASE;
}

/* Nor, or not in every version, for what these hold. */
static bool hides_positions(NodeKind kind)
{
    return kind == NODE_FSTRING || kind == NODE_TEMPLATE || kind == NODE_ALIAS || kind == NODE_GLOBAL ||
           kind == NODE_NONLOCAL;
}

static void dump(const Node *node, bool with_positions)
{
    printf("(%s", kind_names[node->kind]);
    if (with_positions && !is_glue(node->kind))
        printf("@%d:%d", node->loc.line, node->loc.column);
    bool inner = with_positions && !hides_positions(node->kind);
    dump_scalars(node);
    dump_child("value", node->value, inner);
    dump_child("left", node->left, inner);
    dump_child("right", node->right, inner);
    dump_child("test", node->test, inner);
    dump_child("target", node->target, inner && node->kind != NODE_CASE);
    dump_child("annotation", node->annotation, inner);
    dump_list("items", node->items, inner);
    dump_list("body", node->body, inner);
    dump_list("orelse", node->orelse, inner);
    dump_list("finally", node->finally, inner);
    dump_list("decorators", node->decorators, inner);
    dump_list("type_params", node->type_params, inner);
    printf(")");
}

static void dump_file(Context *ctx, void *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        fail(ctx, NULL, "cannot open the file");
    Text text = {.ctx = ctx};
    char chunk[BUFSIZ];
    for (size_t size; (size = fread(chunk, 1, sizeof chunk, file));)
        text_append(&text, chunk, size);
    fclose(file);
    dump(parse_module(ctx, &(Source){path, text_string(&text), text.size, 1}), true);
}

int main(void)
{
    for (char path[FILENAME_MAX]; fgets(path, sizeof path, stdin);) {
        path[strcspn(path, "\n")] = '\0';
        Context ctx = {0};
        if (!context_run(&ctx, dump_file, path))
            printf("error on line %d: %s", ctx.fault_at ? ctx.fault_at->line : 0, ctx.message);
        printf("\n");
        context_free(&ctx);
    }
    return 0;
}
