#include "syntax/syntax.h"

#include <string.h>

#include "syntax/encoding.h"
#include "syntax/parser.h"

static const Node *module(Context *ctx, const Source *clean)
{
    Parser p;
    parser_start(&p, ctx, clean);
    Node *node = new_node(&p, NODE_MODULE, (Loc){clean, clean->first_line, 1, NULL});
    int mark = begin_list(&p);
    while (!at_token(&p, TOK_END))
        statement(&p);
    node->body = end_list(&p, mark);
    return finish_node(&p, node);
}

const Node *parse_module(Context *ctx, const Source *source)
{
    return module(ctx, clean_source(ctx, source, true));
}

const Node *parse_function(Context *ctx, const Source *source)
{
    const Node *file = module(ctx, clean_source(ctx, source, false));
    if (file->body.count != 1 || file->body.nodes[0]->kind != NODE_DEF)
        fail(ctx, &file->loc, "expected the definition of one function");
    return file->body.nodes[0];
}

const Node *parse_expression(Context *ctx, const Source *source)
{
    Parser p;
    parser_start(&p, ctx, clean_source(ctx, source, false));
    const Node *node = star_expressions(&p);
    expect_token(&p, TOK_NEWLINE);
    expect_token(&p, TOK_END);
    return node;
}

static void drop_line(Source *rest)
{
    const char *newline = memchr(rest->text, '\n', rest->size);
    size_t size = newline ? (size_t)(newline - rest->text) + 1 : rest->size;
    *rest = (Source){rest->path, rest->text + size, rest->size - size, rest->first_line + 1};
}

static bool continues_def(char first)
{
    return first == ' ' || first == '\n' || first == '\r' || first == ')';
}

bool next_top_level_def(Source *rest, Source *def, const char **name, size_t *name_size)
{
    static const char keyword[] = "def ";
    size_t skipped = strlen(keyword);
    while (rest->size > skipped && memcmp(rest->text, keyword, skipped) != 0)
        drop_line(rest);
    const char *name_end = rest->size > skipped ? memchr(rest->text, '(', rest->size) : NULL;
    if (!name_end)
        return false;
    *def = *rest;
    *name = rest->text + skipped;
    *name_size = (size_t)(name_end - *name);
    do
        drop_line(rest);
    while (rest->size && continues_def(*rest->text));
    def->size -= rest->size;
    return true;
}

#define AS_TEXT(id, text) text,

const char *node_description(NodeKind kind)
{
    static const char *const descriptions[] = {NODES(AS_TEXT)};
    return descriptions[kind];
}

const char *operator_text(Operator op)
{
    static const char *const texts[] = {OPERATORS(AS_TEXT)};
    return texts[op];
}

void visit_named_targets(const Node *node, void (*visit)(const Node *target, void *data), void *data)
{
    if (!node || node->kind == NODE_LAMBDA)
        return;
    if (node->kind == NODE_NAMED)
        visit(node->target, data);
    const Node *parts[] = {node->value, node->left, node->right, node->test};
    for (int i = 0; i < COUNT_OF(parts); i++)
        visit_named_targets(parts[i], visit, data);
    for (int i = 0; i < node->items.count; i++)
        visit_named_targets(node->items.nodes[i], visit, data);
}

typedef struct {
    const char *name;
    bool is_found;
} NameSearch;

static void compare_name(const Node *target, void *data)
{
    NameSearch *search = data;
    search->is_found |= !search->name || !strcmp(search->name, target->text);
}

bool has_named_expression(const Node *node, const char *name)
{
    NameSearch search = {name, false};
    visit_named_targets(node, compare_name, &search);
    return search.is_found;
}
