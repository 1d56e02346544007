/* The patterns of `match`. Each is read as the expression that it looks like, and then checked. */
#include <string.h>

#include "syntax/parser.h"

static bool is_capture(const Node *node)
{
    return node->kind == NODE_NAME && !node->parenthesized;
}

static bool is_binding(const Node *node)
{
    return is_capture(node) && strcmp(node->text, "_") != 0;
}

static bool is_dotted_name(const Node *node)
{
    return node->kind == NODE_NAME ||
           (node->kind == NODE_ATTRIBUTE && !node->value->parenthesized && is_dotted_name(node->value));
}

static bool is_signed_number(const Node *node, bool may_be_imaginary)
{
    if (node->kind == NODE_UNARY && (node->op == OPER_NEG || node->op == OPER_PLUS) && !node->value->parenthesized)
        node = node->value;
    return node->kind == NODE_INT || node->kind == NODE_FLOAT || (may_be_imaginary && node->kind == NODE_IMAGINARY);
}

static bool is_value(const Node *node)
{
    switch (node->kind) {
    case NODE_STRING:
    case NODE_FSTRING:
    case NODE_TEMPLATE:
    case NODE_BYTES:
    case NODE_BOOL:
    case NODE_NONE: return true;
    case NODE_ATTRIBUTE: return is_dotted_name(node);
    case NODE_BINARY:
        return (node->op == OPER_ADD || node->op == OPER_SUB) && is_signed_number(node->left, false) &&
               node->right->kind == NODE_IMAGINARY;
    default: return is_signed_number(node, true);
    }
}

static void require(Parser *p, const Node *node, bool is_valid)
{
    if (!is_valid)
        fail(p->ctx, &node->loc, "invalid pattern");
}

static void check_pattern(Parser *p, const Node *node);

static void check_item(Parser *p, const Node *parent, const Node *item, bool is_last)
{
    if (item->kind == NODE_STARRED) {
        require(p, item, parent->kind != NODE_CALL && is_capture(item->value));
    } else if (item->kind == NODE_KEYWORD) {
        require(p, item, item->text);
        check_pattern(p, item->value);
    } else if (item->kind == NODE_PAIR) {
        require(p, item, item->left ? is_value(item->left) : is_last && is_binding(item->right));
        check_pattern(p, item->right);
    } else {
        check_pattern(p, item);
    }
}

static void check_pattern(Parser *p, const Node *node)
{
    NodeKind kind = node->kind;
    if (kind == NODE_BINARY && node->op == OPER_BIT_OR) {
        check_pattern(p, node->left);
        check_pattern(p, node->right);
    } else if (kind == NODE_NAMED) {
        require(p, node->target, is_binding(node->target));
        check_pattern(p, node->value);
    } else if (kind == NODE_TUPLE || kind == NODE_LIST || kind == NODE_DICT || kind == NODE_CALL) {
        require(p, node, kind != NODE_CALL || (is_dotted_name(node->value) && !node->value->parenthesized));
        for (int i = 0; i < node->items.count; i++)
            check_item(p, node, node->items.nodes[i], i == node->items.count - 1);
    } else {
        require(p, node, kind == NODE_NAME || is_value(node));
    }
}

Node *as_pattern(Parser *p)
{
    Loc at = here(p);
    Node *pattern = bitwise_or(p);
    if (!accept_token(p, TOK_AS))
        return pattern;
    Node *node = new_node(p, NODE_NAMED, at);
    node->value = pattern;
    node->target = name_node(p);
    return finish_node(p, node);
}

Node *case_pattern(Parser *p)
{
    p->in_pattern = true;
    Node *pattern = star_expressions(p);
    p->in_pattern = false;
    check_pattern(p, pattern);
    return pattern;
}
