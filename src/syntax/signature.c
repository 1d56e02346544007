/* The arguments of calls and the parameters of definitions, with the rules for their order. */
#include "support/map.h"
#include "syntax/parser.h"

static void check_unique(Parser *p, Map *seen, Node *named, const char *what)
{
    void **slot = map_slot(p->ctx, seen, named->text, named->size);
    if (*slot)
        fail(p->ctx, &named->loc, "the %s '%s' is repeated", what, named->text);
    *slot = named;
}

/* '*' expression | '**' expression | NAME '=' expression | named_expression */
static Node *argument(Parser *p)
{
    Node *node;
    if (is_operator(p->token, OPER_MUL)) {
        node = begin_node(p, NODE_STARRED);
    } else if (is_operator(p->token, OPER_POW)) {
        node = begin_node(p, NODE_KEYWORD);
    } else if (at_token(p, TOK_NAME) && p->token[1].kind == TOK_ASSIGN) {
        node = new_node(p, NODE_KEYWORD, here(p));
        read_name(p, node);
        advance(p);
    } else {
        return named_expression(p);
    }
    node->value = expression(p);
    return finish_node(p, node);
}

/* A generator may share the parentheses of a call that has no other argument. */
static Node *bare_generator(Parser *p, Loc at, Node *element, bool is_first)
{
    Node *node = new_node(p, NODE_GENERATOR, at);
    node->value = element;
    node->items = comprehension_clauses(p);
    if (!is_first || element->kind == NODE_KEYWORD || at_token(p, TOK_COMMA))
        fail(p->ctx, &element->loc, "this generator expression needs parentheses of its own");
    return finish_node(p, node);
}

NodeList call_arguments(Parser *p)
{
    Loc at = here(p);
    expect_token(p, TOK_LPAREN);
    int mark = begin_list(p);
    Map keywords = {0};
    bool after_keyword = false, after_mapping = false;
    while (!accept_token(p, TOK_RPAREN)) {
        Node *node = argument(p);
        if (at_comprehension(p))
            node = bare_generator(p, at, node, begin_list(p) == mark);
        if (node->kind == NODE_KEYWORD) {
            after_keyword = true;
            after_mapping |= !node->text;
            if (node->text)
                check_unique(p, &keywords, node, "keyword argument");
        } else if (node->kind == NODE_STARRED ? after_mapping : after_keyword) {
            fail(p->ctx, &node->loc, "a positional argument follows a keyword argument");
        }
        add_item(p, node);
        if (!accept_token(p, TOK_COMMA) && !at_token(p, TOK_RPAREN))
            fail_expected(p, "',' or ')'");
    }
    return end_list(p, mark);
}

typedef struct {
    TokenKind closer;
    int mark;
    Map names;
    Passing passing; /* of a plain parameter at this point; PASS_DOUBLE_STAR when none may come */
    bool after_slash, after_default;
} Signature;

static Passing parameter_stars(Parser *p, Passing plain)
{
    if (accept_operator(p, OPER_MUL))
        return PASS_STAR;
    return accept_operator(p, OPER_POW) ? PASS_DOUBLE_STAR : plain;
}

static void slash(Parser *p, Signature *signature)
{
    if (signature->after_slash || signature->passing != PASS_EITHER || begin_list(p) == signature->mark)
        fail_expected(p, "a parameter");
    advance(p);
    signature->after_slash = true;
    for (int i = signature->mark; i < p->pending.count; i++)
        p->pending.items[i]->passing = PASS_POSITIONAL_ONLY;
}

static void parameter(Parser *p, Signature *signature)
{
    Loc at = here(p);
    Passing passing = parameter_stars(p, signature->passing);
    if (passing == PASS_STAR && signature->passing != PASS_EITHER)
        fail(p->ctx, &at, "'*' may appear only once among the parameters");
    if (passing >= PASS_STAR)
        signature->passing = passing == PASS_STAR ? PASS_KEYWORD_ONLY : PASS_DOUBLE_STAR;
    if (passing == PASS_STAR && !at_token(p, TOK_NAME)) {
        if (!at_token(p, TOK_COMMA) || p->token[1].kind != TOK_NAME)
            fail(p->ctx, &at, "a named parameter must follow a bare '*'");
        return;
    }
    Node *node = new_node(p, NODE_PARAMETER, here(p));
    node->passing = passing;
    read_name(p, node);
    check_unique(p, &signature->names, node, "parameter");
    if (signature->closer != TOK_COLON && accept_token(p, TOK_COLON))
        node->annotation = passing == PASS_STAR ? star_expression(p) : expression(p);
    if (passing < PASS_STAR && accept_token(p, TOK_ASSIGN))
        node->value = expression(p);
    if (passing == PASS_EITHER && signature->after_default && !node->value)
        fail(p->ctx, &at, "a parameter without a default follows one with a default");
    signature->after_default |= node->value != NULL;
    add_item(p, finish_node(p, node));
}

NodeList parameters(Parser *p, TokenKind closer)
{
    Signature signature = {.closer = closer, .mark = begin_list(p), .passing = PASS_EITHER};
    while (!at_token(p, closer) && signature.passing != PASS_DOUBLE_STAR) {
        if (is_operator(p->token, OPER_DIV))
            slash(p, &signature);
        else
            parameter(p, &signature);
        if (!accept_token(p, TOK_COMMA) && !at_token(p, closer))
            fail_expected(p, closer == TOK_COLON ? "',' or ':'" : "',' or ')'");
    }
    return end_list(p, signature.mark);
}

NodeList type_parameters(Parser *p)
{
    int mark = begin_list(p);
    if (!accept_token(p, TOK_LBRACKET))
        return end_list(p, mark);
    do {
        Node *node = new_node(p, NODE_PARAMETER, here(p));
        node->passing = parameter_stars(p, PASS_EITHER);
        read_name(p, node);
        if (node->passing == PASS_EITHER && accept_token(p, TOK_COLON))
            node->annotation = expression(p);
        if (accept_token(p, TOK_ASSIGN))
            node->value = node->passing == PASS_STAR ? star_expression(p) : expression(p);
        add_item(p, finish_node(p, node));
    } while (accept_token(p, TOK_COMMA) && !at_token(p, TOK_RBRACKET));
    expect_token(p, TOK_RBRACKET);
    return end_list(p, mark);
}
