/* Statements that hold blocks. */
#include "syntax/parser.h"

static void begin_indented(Parser *p)
{
    expect_token(p, TOK_NEWLINE);
    if (!accept_token(p, TOK_INDENT))
        fail_expected(p, "an indented block");
}

/* ':' (simple_statements | NEWLINE INDENT statement+ DEDENT) */
static NodeList block(Parser *p)
{
    expect_token(p, TOK_COLON);
    int mark = begin_list(p);
    if (at_token(p, TOK_NEWLINE)) {
        begin_indented(p);
        while (!accept_token(p, TOK_DEDENT))
            statement(p);
    } else {
        simple_statements(p);
    }
    return end_list(p, mark);
}

static NodeList optional_block(Parser *p, TokenKind keyword)
{
    return accept_token(p, keyword) ? block(p) : (NodeList){0};
}

/* `if`, `elif` and `while`. */
static Node *guarded_block(Parser *p, NodeKind kind)
{
    Node *node = begin_node(p, kind);
    node->test = named_expression(p);
    node->body = block(p);
    if (kind == NODE_IF && at_token(p, TOK_ELIF)) {
        int mark = begin_list(p);
        descend(p);
        add_item(p, finish_node(p, guarded_block(p, NODE_IF)));
        ascend(p);
        node->orelse = end_list(p, mark);
    } else {
        node->orelse = optional_block(p, TOK_ELSE);
    }
    return node;
}

static Node *for_statement(Parser *p)
{
    Node *node = begin_node(p, NODE_FOR);
    node->target = star_targets(p);
    expect_token(p, TOK_IN);
    node->value = star_expressions(p);
    node->body = block(p);
    node->orelse = optional_block(p, TOK_ELSE);
    return node;
}

/* In `with (a, b):` the parentheses hold the items; in `with (a, b) as c:` and `with (yield):`, an expression. */
static bool at_parenthesized_items(const Parser *p)
{
    if (!at_token(p, TOK_LPAREN) || p->token[1].kind == TOK_RPAREN)
        return false;
    const Token *token = p->token + 1;
    for (int depth = 1; depth; token++) {
        TokenKind kind = token->kind;
        bool begins_item = token[-1].kind == TOK_LPAREN || token[-1].kind == TOK_COMMA;
        if (depth == 1 && (kind == TOK_YIELD || kind == TOK_FOR || kind == TOK_WALRUS))
            return false;
        if (depth == 1 && begins_item && is_operator(token, OPER_MUL))
            return false;
        depth += kind == TOK_LPAREN || kind == TOK_LBRACKET || kind == TOK_LBRACE;
        depth -= kind == TOK_RPAREN || kind == TOK_RBRACKET || kind == TOK_RBRACE;
    }
    return token->kind == TOK_COLON;
}

static Node *with_statement(Parser *p)
{
    Node *node = begin_node(p, NODE_WITH);
    bool is_parenthesized = at_parenthesized_items(p) && accept_token(p, TOK_LPAREN);
    int mark = begin_list(p);
    do {
        Node *item = new_node(p, NODE_WITH_ITEM, here(p));
        item->value = expression(p);
        if (accept_token(p, TOK_AS))
            item->target = star_target(p);
        add_item(p, finish_node(p, item));
    } while (accept_token(p, TOK_COMMA) && !(is_parenthesized && at_token(p, TOK_RPAREN)));
    node->items = end_list(p, mark);
    if (is_parenthesized)
        expect_token(p, TOK_RPAREN);
    node->body = block(p);
    return node;
}

static Node *except_clause(Parser *p)
{
    Node *node = begin_node(p, NODE_EXCEPT);
    node->integer = accept_operator(p, OPER_MUL);
    if (node->integer || !at_token(p, TOK_COLON))
        node->value = expressions(p);
    if (node->value && node->value->kind == NODE_TUPLE && !node->value->parenthesized && at_token(p, TOK_AS))
        fail(p->ctx, &node->value->loc, "several exception types need parentheses before 'as'");
    if (accept_token(p, TOK_AS))
        read_name(p, node);
    node->body = block(p);
    return finish_node(p, node);
}

static Node *try_statement(Parser *p)
{
    Node *node = begin_node(p, NODE_TRY);
    node->body = block(p);
    if (!at_token(p, TOK_EXCEPT) && !at_token(p, TOK_FINALLY))
        fail_expected(p, "'except' or 'finally'");
    int mark = begin_list(p);
    while (at_token(p, TOK_EXCEPT)) {
        Node *clause = except_clause(p);
        add_item(p, clause);
        if (clause->integer != p->pending.items[mark]->integer)
            fail(p->ctx, &clause->loc, "one 'try' cannot have both 'except' and 'except*'");
    }
    node->items = end_list(p, mark);
    node->orelse = optional_block(p, TOK_ELSE);
    node->finally = optional_block(p, TOK_FINALLY);
    return node;
}

/* `match` is also a plain name, but no simple statement ends in a colon. */
static bool at_match_statement(const Parser *p)
{
    return at_word(p, "match") && p->lexer.tokens.items[p->lexer.tokens.count - 2].kind == TOK_COLON;
}

static Node *case_clause(Parser *p)
{
    if (!at_word(p, "case"))
        fail_expected(p, "'case'");
    Node *node = begin_node(p, NODE_CASE);
    node->target = case_pattern(p);
    if (accept_token(p, TOK_IF))
        node->test = named_expression(p);
    node->body = block(p);
    return finish_node(p, node);
}

static Node *match_statement(Parser *p)
{
    Node *node = begin_node(p, NODE_MATCH);
    node->value = star_named_expressions(p);
    if (node->value->kind == NODE_STARRED)
        fail_expected(p, "','");
    expect_token(p, TOK_COLON);
    begin_indented(p);
    int mark = begin_list(p);
    while (!accept_token(p, TOK_DEDENT))
        add_item(p, case_clause(p));
    node->items = end_list(p, mark);
    return node;
}

static Node *function_definition(Parser *p)
{
    Node *node = begin_node(p, NODE_DEF);
    read_name(p, node);
    node->type_params = type_parameters(p);
    expect_token(p, TOK_LPAREN);
    node->items = parameters(p, TOK_RPAREN);
    expect_token(p, TOK_RPAREN);
    if (accept_token(p, TOK_ARROW))
        node->annotation = expression(p);
    node->body = block(p);
    return node;
}

static Node *class_definition(Parser *p)
{
    Node *node = begin_node(p, NODE_CLASS);
    read_name(p, node);
    node->type_params = type_parameters(p);
    if (at_token(p, TOK_LPAREN))
        node->items = call_arguments(p);
    if (node->items.count && node->items.nodes[0]->kind == NODE_GENERATOR && !node->items.nodes[0]->parenthesized)
        fail(p->ctx, &node->items.nodes[0]->loc, "a class cannot derive from a generator expression");
    node->body = block(p);
    return node;
}

static Node *compound_statement(Parser *p);

static Node *async_statement(Parser *p)
{
    Loc at = here(p);
    advance(p);
    if (!at_token(p, TOK_DEF) && !at_token(p, TOK_FOR) && !at_token(p, TOK_WITH))
        fail_expected(p, "'def', 'for' or 'with'");
    Node *node = compound_statement(p);
    node->is_async = true;
    node->loc = at;
    return node;
}

static Node *decorated_definition(Parser *p)
{
    int mark = begin_list(p);
    while (accept_operator(p, OPER_MATMUL)) {
        add_item(p, named_expression(p));
        expect_token(p, TOK_NEWLINE);
    }
    NodeList decorators = end_list(p, mark);
    if (!at_token(p, TOK_CLASS) && p->token[at_token(p, TOK_ASYNC)].kind != TOK_DEF)
        fail_expected(p, "'def' or 'class' after a decorator");
    Node *node = compound_statement(p);
    node->decorators = decorators;
    return node;
}

/* NULL if none begins here. */
static Node *compound_statement(Parser *p)
{
    switch (p->token->kind) {
    case TOK_IF: return guarded_block(p, NODE_IF);
    case TOK_WHILE: return guarded_block(p, NODE_WHILE);
    case TOK_FOR: return for_statement(p);
    case TOK_WITH: return with_statement(p);
    case TOK_TRY: return try_statement(p);
    case TOK_DEF: return function_definition(p);
    case TOK_CLASS: return class_definition(p);
    case TOK_ASYNC: return async_statement(p);
    default:
        if (is_operator(p->token, OPER_MATMUL))
            return decorated_definition(p);
        return at_match_statement(p) ? match_statement(p) : NULL;
    }
}

void statement(Parser *p)
{
    if (at_token(p, TOK_INDENT)) {
        Loc at = here(p);
        fail(p->ctx, &at, "unexpected indentation");
    }
    Node *compound = compound_statement(p);
    if (compound)
        add_item(p, finish_node(p, compound));
    else
        simple_statements(p);
}
