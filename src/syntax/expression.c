/* Expressions, from atoms up to tuples without parentheses. */
#include <string.h>

#include "syntax/parser.h"

typedef Node *Rule(Parser *p);

static Node *disjunction(Parser *p);
static Node *factor(Parser *p);

bool starts_expression(const Parser *p)
{
    switch (p->token->kind) {
    case TOK_NAME:
    case TOK_NUMBER:
    case TOK_STRING:
    case TOK_FSTRING_START:
    case TOK_TRUE:
    case TOK_FALSE:
    case TOK_NONE:
    case TOK_ELLIPSIS:
    case TOK_LPAREN:
    case TOK_LBRACKET:
    case TOK_LBRACE:
    case TOK_TILDE:
    case TOK_NOT:
    case TOK_LAMBDA:
    case TOK_AWAIT: return true;
    case TOK_OPERATOR: return p->token->op == OPER_ADD || p->token->op == OPER_SUB || p->token->op == OPER_MUL;
    default: return false;
    }
}

/* The next token, then `operand` as the node's value. */
static Node *prefixed(Parser *p, NodeKind kind, Rule *operand)
{
    Node *node = begin_node(p, kind);
    descend(p);
    node->value = operand(p);
    ascend(p);
    return finish_node(p, node);
}

static Node *unary(Parser *p, Operator op, Rule *operand)
{
    Node *node = prefixed(p, NODE_UNARY, operand);
    node->op = op;
    return node;
}

static bool at_star(const Parser *p)
{
    return is_operator(p->token, OPER_MUL);
}

Node *star_expression(Parser *p)
{
    return at_star(p) ? prefixed(p, NODE_STARRED, bitwise_or) : expression(p);
}

static Node *star_named_expression(Parser *p)
{
    return at_star(p) ? prefixed(p, NODE_STARRED, bitwise_or) : named_expression(p);
}

/* first (',' item)* ','? */
static Node *sequence(Parser *p, NodeKind kind, Loc at, Node *first, Rule *item)
{
    int mark = begin_list(p);
    add_item(p, first);
    while (accept_token(p, TOK_COMMA) && (starts_expression(p) || is_operator(p->token, OPER_POW)))
        add_item(p, item(p));
    Node *node = new_node(p, kind, at);
    node->items = end_list(p, mark);
    return finish_node(p, node);
}

static Node *item_or_tuple(Parser *p, Rule *item)
{
    Loc at = here(p);
    Node *first = item(p);
    return at_token(p, TOK_COMMA) ? sequence(p, NODE_TUPLE, at, first, item) : first;
}

Node *star_expressions(Parser *p)
{
    return item_or_tuple(p, star_expression);
}

Node *star_named_expressions(Parser *p)
{
    return item_or_tuple(p, star_named_expression);
}

/* Targets */

void check_target(Parser *p, const Node *target, const char *verb)
{
    NodeKind kind = target->kind;
    if (kind == NODE_TUPLE || kind == NODE_LIST) {
        for (int i = 0; i < target->items.count; i++)
            check_target(p, target->items.nodes[i], verb);
    } else if (kind == NODE_STARRED && strcmp(verb, "delete") != 0) {
        check_target(p, target->value, verb);
    } else if (kind != NODE_NAME && kind != NODE_ATTRIBUTE && kind != NODE_SUBSCRIPT) {
        fail(p->ctx, &target->loc, "cannot %s %s", verb, node_description(kind));
    }
}

/* It stops short of comparisons, or it would swallow the `in` of a loop. */
Node *star_target(Parser *p)
{
    Node *target = at_star(p) ? prefixed(p, NODE_STARRED, bitwise_or) : bitwise_or(p);
    check_target(p, target, "assign to");
    return target;
}

Node *expressions(Parser *p)
{
    return item_or_tuple(p, expression);
}

Node *star_targets(Parser *p)
{
    return item_or_tuple(p, star_target);
}

/* Brackets */

bool at_comprehension(const Parser *p)
{
    return at_token(p, TOK_FOR) || at_token(p, TOK_ASYNC);
}

/* ('async'? 'for' star_targets 'in' disjunction ('if' disjunction)*)+ */
NodeList comprehension_clauses(Parser *p)
{
    int clauses = begin_list(p);
    while (at_comprehension(p)) {
        Node *clause = new_node(p, NODE_COMP_FOR, here(p));
        clause->is_async = accept_token(p, TOK_ASYNC);
        expect_token(p, TOK_FOR);
        clause->target = star_targets(p);
        expect_token(p, TOK_IN);
        clause->value = disjunction(p);
        int conditions = begin_list(p);
        while (accept_token(p, TOK_IF))
            add_item(p, disjunction(p));
        clause->items = end_list(p, conditions);
        add_item(p, finish_node(p, clause));
    }
    return end_list(p, clauses);
}

static Node *comprehension(Parser *p, NodeKind kind, Loc at, Node *element)
{
    Node *node = new_node(p, kind, at);
    node->value = element;
    node->items = comprehension_clauses(p);
    return finish_node(p, node);
}

static Node *parenthesized_contents(Parser *p, Loc at)
{
    if (at_token(p, TOK_RPAREN))
        return new_node(p, NODE_TUPLE, at);
    if (at_token(p, TOK_YIELD))
        return yield_or_star_expressions(p);
    Node *first = star_named_expression(p);
    if (at_comprehension(p))
        return comprehension(p, NODE_GENERATOR, at, first);
    if (at_token(p, TOK_COMMA))
        return sequence(p, NODE_TUPLE, at, first, star_named_expression);
    if (first->kind == NODE_STARRED)
        fail(p->ctx, &first->loc, "cannot use a starred expression here");
    return first;
}

static Node *list_contents(Parser *p, Loc at)
{
    if (at_token(p, TOK_RBRACKET))
        return new_node(p, NODE_LIST, at);
    Node *first = star_named_expression(p);
    if (at_comprehension(p))
        return comprehension(p, NODE_LIST_COMP, at, first);
    return sequence(p, NODE_LIST, at, first, star_named_expression);
}

static Node *pair_with_key(Parser *p, Loc at, Node *key)
{
    Node *node = new_node(p, NODE_PAIR, at);
    node->left = key;
    if (key)
        expect_token(p, TOK_COLON);
    node->right = key ? expression(p) : bitwise_or(p);
    return finish_node(p, node);
}

/* expression ':' expression | '**' bitwise_or */
static Node *pair(Parser *p)
{
    Loc at = here(p);
    return pair_with_key(p, at, accept_operator(p, OPER_POW) ? NULL : expression(p));
}

static bool needs_parentheses(const Node *node)
{
    return node->kind == NODE_STARRED || (node->kind == NODE_NAMED && !node->parenthesized);
}

static Node *brace_contents(Parser *p, Loc at)
{
    if (at_token(p, TOK_RBRACE))
        return new_node(p, NODE_DICT, at);
    Loc first_at = here(p);
    Node *first = is_operator(p->token, OPER_POW) ? pair(p) : star_named_expression(p);
    if (first->kind != NODE_PAIR && at_token(p, TOK_COLON) && !needs_parentheses(first))
        first = pair_with_key(p, first_at, first);
    bool is_dict = first->kind == NODE_PAIR;
    if (at_comprehension(p))
        return comprehension(p, is_dict ? NODE_DICT_COMP : NODE_SET_COMP, at, first);
    return sequence(p, is_dict ? NODE_DICT : NODE_SET, at, first, is_dict ? pair : star_named_expression);
}

static Node *bracketed(Parser *p, Node *(*contents)(Parser *p, Loc at), TokenKind closer)
{
    Loc at = here(p);
    advance(p);
    Node *node = contents(p, at);
    expect_token(p, closer);
    node->parenthesized = closer == TOK_RPAREN;
    return node;
}

static Node *atom(Parser *p)
{
    switch (p->token->kind) {
    case TOK_NAME: return name_node(p);
    case TOK_NUMBER: return number_literal(p);
    case TOK_STRING:
    case TOK_FSTRING_START: return string_literal(p);
    case TOK_NONE: return begin_node(p, NODE_NONE);
    case TOK_ELLIPSIS: return begin_node(p, NODE_ELLIPSIS);
    case TOK_FALSE: return begin_node(p, NODE_BOOL);
    case TOK_TRUE: {
        Node *node = begin_node(p, NODE_BOOL);
        node->integer = 1;
        return node;
    }
    case TOK_LPAREN: return bracketed(p, parenthesized_contents, TOK_RPAREN);
    case TOK_LBRACKET: return bracketed(p, list_contents, TOK_RBRACKET);
    case TOK_LBRACE: return bracketed(p, brace_contents, TOK_RBRACE);
    default: fail_expected(p, "an expression");
    }
}

/* Attributes, calls and subscripts */

static Node *optional_expression(Parser *p)
{
    return starts_expression(p) ? expression(p) : NULL;
}

/* '*' expression | named_expression | expression? ':' expression? (':' expression?)? */
static Node *slice(Parser *p)
{
    if (at_star(p))
        return prefixed(p, NODE_STARRED, expression);
    Loc at = here(p);
    Node *lower = at_token(p, TOK_COLON) ? NULL : named_expression(p);
    if ((lower && needs_parentheses(lower)) || !accept_token(p, TOK_COLON))
        return lower;
    Node *node = new_node(p, NODE_SLICE, at);
    node->left = lower;
    node->right = optional_expression(p);
    if (accept_token(p, TOK_COLON))
        node->value = optional_expression(p);
    return finish_node(p, node);
}

static Node *slices(Parser *p)
{
    Loc at = here(p);
    Node *first = slice(p);
    if (!at_token(p, TOK_COMMA) && first->kind != NODE_STARRED)
        return first;
    int mark = begin_list(p);
    add_item(p, first);
    while (accept_token(p, TOK_COMMA) && !at_token(p, TOK_RBRACKET))
        add_item(p, slice(p));
    Node *node = new_node(p, NODE_TUPLE, at);
    node->items = end_list(p, mark);
    return finish_node(p, node);
}

static Node *primary(Parser *p)
{
    Loc at = here(p);
    for (Node *value = atom(p), *node;; value = finish_node(p, node)) {
        if (accept_token(p, TOK_DOT)) {
            node = new_node(p, NODE_ATTRIBUTE, at);
            read_name(p, node);
        } else if (at_token(p, TOK_LPAREN)) {
            node = new_node(p, NODE_CALL, at);
            node->items = call_arguments(p);
        } else if (accept_token(p, TOK_LBRACKET)) {
            node = new_node(p, NODE_SUBSCRIPT, at);
            node->right = slices(p);
            expect_token(p, TOK_RBRACKET);
        } else {
            return value;
        }
        node->value = value;
    }
}

/* Operators */

static Node *binary_node(Parser *p, Loc at, Node *left, Operator op, Node *right)
{
    Node *node = new_node(p, NODE_BINARY, at);
    node->left = left;
    node->op = op;
    node->right = right;
    return finish_node(p, node);
}

/* ('+' | '-' | '~') factor | 'await'? primary ('**' factor)? */
static Node *factor(Parser *p)
{
    if (at_token(p, TOK_TILDE))
        return unary(p, OPER_INVERT, factor);
    if (is_operator(p->token, OPER_SUB))
        return unary(p, OPER_NEG, factor);
    if (is_operator(p->token, OPER_ADD))
        return unary(p, OPER_PLUS, factor);
    Loc at = here(p);
    Node *base = at_token(p, TOK_AWAIT) ? prefixed(p, NODE_AWAIT, primary) : primary(p);
    if (!accept_operator(p, OPER_POW))
        return base;
    descend(p);
    Node *exponent = factor(p);
    ascend(p);
    return binary_node(p, at, base, OPER_POW, exponent);
}

/* A chain of the operators that bind more tightly than `floor`. */
static Node *binary(Parser *p, int floor)
{
    static const int8_t precedence[OPER_COUNT] = {
        [OPER_BIT_OR] = 1, [OPER_BIT_XOR] = 2, [OPER_BIT_AND] = 3, [OPER_SHL] = 4, [OPER_SHR] = 4,       [OPER_ADD] = 5,
        [OPER_SUB] = 5,    [OPER_MUL] = 6,     [OPER_MATMUL] = 6,  [OPER_DIV] = 6, [OPER_FLOOR_DIV] = 6, [OPER_MOD] = 6,
    };
    Loc at = here(p);
    Node *left = factor(p);
    while (at_token(p, TOK_OPERATOR) && precedence[p->token->op] > floor) {
        Operator op = p->token->op;
        advance(p);
        left = binary_node(p, at, left, op, binary(p, precedence[op]));
    }
    return left;
}

Node *bitwise_or(Parser *p)
{
    return binary(p, 0);
}

static bool accept_comparison(Parser *p, Operator *op)
{
    const Token *token = p->token;
    switch (token->kind) {
    case TOK_COMPARISON: *op = token->op; break;
    case TOK_IN: *op = OPER_IN; break;
    case TOK_IS: *op = token[1].kind == TOK_NOT ? OPER_IS_NOT : OPER_IS; break;
    case TOK_NOT: *op = OPER_NOT_IN; break;
    default: return false;
    }
    advance(p);
    if (*op == OPER_IS_NOT || *op == OPER_NOT_IN)
        expect_token(p, *op == OPER_IS_NOT ? TOK_NOT : TOK_IN);
    return true;
}

static Node *comparison(Parser *p)
{
    Loc at = here(p);
    Node *left = bitwise_or(p);
    int mark = begin_list(p);
    Operator op;
    for (Loc link_at = here(p); accept_comparison(p, &op); link_at = here(p)) {
        Node *link = new_node(p, NODE_COMPARISON, link_at);
        link->op = op;
        link->value = bitwise_or(p);
        add_item(p, finish_node(p, link));
    }
    NodeList links = end_list(p, mark);
    if (!links.count)
        return left;
    Node *node = new_node(p, NODE_COMPARE, at);
    node->left = left;
    node->items = links;
    return finish_node(p, node);
}

static Node *inversion(Parser *p)
{
    return at_token(p, TOK_NOT) ? unary(p, OPER_NOT, inversion) : comparison(p);
}

static Node *logical(Parser *p, TokenKind joiner, Rule *operand)
{
    Loc at = here(p);
    Node *first = operand(p);
    if (!at_token(p, joiner))
        return first;
    int mark = begin_list(p);
    add_item(p, first);
    while (accept_token(p, joiner))
        add_item(p, operand(p));
    Node *node = new_node(p, NODE_LOGICAL, at);
    node->op = joiner == TOK_AND ? OPER_AND : OPER_OR;
    node->items = end_list(p, mark);
    return finish_node(p, node);
}

static Node *conjunction(Parser *p)
{
    return logical(p, TOK_AND, inversion);
}

static Node *disjunction(Parser *p)
{
    return logical(p, TOK_OR, conjunction);
}

static Node *lambda(Parser *p)
{
    Node *node = begin_node(p, NODE_LAMBDA);
    node->items = parameters(p, TOK_COLON);
    expect_token(p, TOK_COLON);
    node->value = expression(p);
    return finish_node(p, node);
}

/* disjunction ('if' disjunction 'else' expression)? */
static Node *conditional(Parser *p)
{
    Loc at = here(p);
    Node *value = disjunction(p);
    if (!accept_token(p, TOK_IF))
        return value;
    Node *node = new_node(p, NODE_CONDITIONAL, at);
    node->left = value;
    node->test = disjunction(p);
    expect_token(p, TOK_ELSE);
    node->right = expression(p);
    return finish_node(p, node);
}

Node *expression(Parser *p)
{
    if (p->in_pattern)
        return as_pattern(p);
    descend(p);
    Node *node = at_token(p, TOK_LAMBDA) ? lambda(p) : conditional(p);
    ascend(p);
    return node;
}

Node *named_expression(Parser *p)
{
    if (p->in_pattern || !at_token(p, TOK_NAME) || p->token[1].kind != TOK_WALRUS)
        return expression(p);
    Node *node = new_node(p, NODE_NAMED, here(p));
    node->target = name_node(p);
    advance(p);
    node->value = expression(p);
    return finish_node(p, node);
}

Node *yield_or_star_expressions(Parser *p)
{
    if (!at_token(p, TOK_YIELD))
        return star_expressions(p);
    Node *node = begin_node(p, NODE_YIELD);
    if (accept_token(p, TOK_FROM)) {
        node->kind = NODE_YIELD_FROM;
        node->value = expression(p);
    } else if (starts_expression(p)) {
        node->value = star_expressions(p);
    }
    return finish_node(p, node);
}
