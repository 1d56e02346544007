/* Statements that hold no block. */
#include "support/text.h"
#include "syntax/parser.h"

/* item (',' item)* */
static NodeList comma_list(Parser *p, Node *(*item)(Parser *p), bool may_end_in_comma)
{
    int mark = begin_list(p);
    do
        add_item(p, item(p));
    while (accept_token(p, TOK_COMMA) && (!may_end_in_comma || starts_expression(p)));
    return end_list(p, mark);
}

static void read_dotted_name(Parser *p, Node *node)
{
    Text text = {.ctx = p->ctx};
    do {
        read_name(p, node);
        text_add(&text, text.size ? "." : "");
        text_add(&text, node->text);
    } while (accept_token(p, TOK_DOT));
    node->text = text_string(&text);
    node->size = text.size;
}

static Node *alias(Parser *p, void (*read)(Parser *p, Node *node))
{
    Node *node = new_node(p, NODE_ALIAS, here(p));
    read(p, node);
    if (accept_token(p, TOK_AS))
        node->target = name_node(p);
    return finish_node(p, node);
}

static Node *module_alias(Parser *p)
{
    return alias(p, read_dotted_name);
}

static Node *member_alias(Parser *p)
{
    return alias(p, read_name);
}

static NodeList imported_members(Parser *p)
{
    if (is_operator(p->token, OPER_MUL)) {
        int mark = begin_list(p);
        Node *all = begin_node(p, NODE_ALIAS);
        all->text = "*";
        all->size = 1;
        add_item(p, all);
        return end_list(p, mark);
    }
    bool is_parenthesized = accept_token(p, TOK_LPAREN);
    NodeList members = comma_list(p, member_alias, is_parenthesized);
    if (is_parenthesized)
        expect_token(p, TOK_RPAREN);
    return members;
}

static Node *import_from(Parser *p)
{
    Node *node = begin_node(p, NODE_IMPORT_FROM);
    for (; at_token(p, TOK_DOT) || at_token(p, TOK_ELLIPSIS); advance(p))
        node->integer += (uint64_t)p->token->size;
    if (!node->integer || !at_token(p, TOK_IMPORT))
        read_dotted_name(p, node);
    expect_token(p, TOK_IMPORT);
    node->items = imported_members(p);
    return node;
}

static Node *deleted_target(Parser *p)
{
    Node *target = bitwise_or(p);
    check_target(p, target, "delete");
    return target;
}

static Node *list_statement(Parser *p, NodeKind kind, Node *(*item)(Parser *p))
{
    Node *node = begin_node(p, kind);
    node->items = comma_list(p, item, kind == NODE_DELETE);
    return node;
}

static Node *return_statement(Parser *p)
{
    Node *node = begin_node(p, NODE_RETURN);
    if (starts_expression(p))
        node->value = star_expressions(p);
    return node;
}

static Node *raise_statement(Parser *p)
{
    Node *node = begin_node(p, NODE_RAISE);
    if (starts_expression(p))
        node->value = expression(p);
    if (node->value && accept_token(p, TOK_FROM))
        node->right = expression(p);
    return node;
}

static Node *assert_statement(Parser *p)
{
    Node *node = begin_node(p, NODE_ASSERT);
    node->test = expression(p);
    if (accept_token(p, TOK_COMMA))
        node->value = expression(p);
    return node;
}

static Node *type_alias(Parser *p)
{
    Node *node = begin_node(p, NODE_TYPE_ALIAS);
    read_name(p, node);
    node->type_params = type_parameters(p);
    expect_token(p, TOK_ASSIGN);
    node->value = expression(p);
    return node;
}

static void set_single_target(Parser *p, Node *node, NodeKind kind, Node *target)
{
    if (target->kind != NODE_NAME && target->kind != NODE_ATTRIBUTE && target->kind != NODE_SUBSCRIPT)
        fail(p->ctx, &target->loc, "%s cannot be the target of %s", node_description(target->kind),
             node_description(kind));
    node->kind = kind;
    node->target = target;
    node->op = p->token->op;
    advance(p);
}

/* What begins with an expression: it is one, or it is assigned to. */
static Node *expression_statement(Parser *p)
{
    Node *node = new_node(p, NODE_EXPRESSION, here(p));
    Node *first = yield_or_star_expressions(p);
    if (at_token(p, TOK_AUG_ASSIGN)) {
        set_single_target(p, node, NODE_AUG_ASSIGN, first);
        node->value = yield_or_star_expressions(p);
    } else if (at_token(p, TOK_COLON)) {
        set_single_target(p, node, NODE_ANN_ASSIGN, first);
        node->annotation = expression(p);
        if (accept_token(p, TOK_ASSIGN))
            node->value = yield_or_star_expressions(p);
    } else {
        int mark = begin_list(p);
        for (node->value = first; accept_token(p, TOK_ASSIGN); node->value = yield_or_star_expressions(p)) {
            check_target(p, node->value, "assign to");
            add_item(p, node->value);
            node->kind = NODE_ASSIGN;
        }
        node->items = end_list(p, mark);
    }
    return node;
}

static Node *simple_statement(Parser *p);

static Node *lazy_import(Parser *p)
{
    Loc at = here(p);
    advance(p);
    Node *node = simple_statement(p);
    node->loc = at;
    return node;
}

static Node *simple_statement(Parser *p)
{
    if (at_word(p, "lazy") && (p->token[1].kind == TOK_IMPORT || p->token[1].kind == TOK_FROM))
        return lazy_import(p);
    switch (p->token->kind) {
    case TOK_PASS: return begin_node(p, NODE_PASS);
    case TOK_BREAK: return begin_node(p, NODE_BREAK);
    case TOK_CONTINUE: return begin_node(p, NODE_CONTINUE);
    case TOK_RETURN: return return_statement(p);
    case TOK_RAISE: return raise_statement(p);
    case TOK_ASSERT: return assert_statement(p);
    case TOK_GLOBAL: return list_statement(p, NODE_GLOBAL, name_node);
    case TOK_NONLOCAL: return list_statement(p, NODE_NONLOCAL, name_node);
    case TOK_DEL: return list_statement(p, NODE_DELETE, deleted_target);
    case TOK_IMPORT: return list_statement(p, NODE_IMPORT, module_alias);
    case TOK_FROM: return import_from(p);
    default:
        if (!starts_expression(p) && !at_token(p, TOK_YIELD))
            fail_expected(p, "a statement");
        return at_word(p, "type") && p->token[1].kind == TOK_NAME ? type_alias(p) : expression_statement(p);
    }
}

void simple_statements(Parser *p)
{
    do
        add_item(p, finish_node(p, simple_statement(p)));
    while (accept_token(p, TOK_SEMICOLON) && !at_token(p, TOK_NEWLINE));
    expect_token(p, TOK_NEWLINE);
}
