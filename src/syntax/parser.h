/* What the parts of the recursive-descent parser share. It never backs up: it looks ahead within the line instead. */
#ifndef NAIAD_SYNTAX_PARSER_H
#define NAIAD_SYNTAX_PARSER_H

#include "syntax/lexer.h"

typedef struct {
    Context *ctx;
    Lexer lexer;
    const Token *token;  /* the next one; it and those after it last until the end of the line is passed */
    VEC(Node *) pending; /* the items of every list being read, innermost last */
    int nesting;
    bool in_pattern;
} Parser;

static inline Loc here(const Parser *p)
{
    return token_loc(&p->lexer, p->token);
}

static inline bool at_token(const Parser *p, TokenKind kind)
{
    return p->token->kind == kind;
}

static inline bool is_operator(const Token *token, Operator op)
{
    return token->kind == TOK_OPERATOR && token->op == op;
}

/* parser.c: tokens and nodes */
void parser_start(Parser *p, Context *ctx, const Source *clean);
void advance(Parser *p);
bool accept_token(Parser *p, TokenKind kind);
bool accept_operator(Parser *p, Operator op);
void expect_token(Parser *p, TokenKind kind);
bool at_word(const Parser *p, const char *word);
_Noreturn void fail_expected(const Parser *p, const char *wanted);
/* Around every recursion that brackets and indentation do not bound. */
void descend(Parser *p);
void ascend(Parser *p);

Node *new_node(Parser *p, NodeKind kind, Loc at);
/* A node that begins at the next token, which is passed. */
Node *begin_node(Parser *p, NodeKind kind);
/* Every node with children goes through this once they are set. */
Node *finish_node(Parser *p, Node *node);
/* Take a NAME token as the node's text. */
void read_name(Parser *p, Node *node);
Node *name_node(Parser *p);

/* A list is what `add_item` was given since `begin_list`. Lists nest. */
int begin_list(const Parser *p);
void add_item(Parser *p, Node *item);
NodeList end_list(Parser *p, int mark);

/* literal.c */
Node *number_literal(Parser *p);
Node *string_literal(Parser *p);

/* expression.c; the names are those of Python's grammar */
bool starts_expression(const Parser *p);
Node *bitwise_or(Parser *p);
Node *expression(Parser *p);
Node *expressions(Parser *p);
Node *named_expression(Parser *p);
Node *star_expression(Parser *p);
Node *star_expressions(Parser *p);
Node *star_named_expressions(Parser *p);
Node *yield_or_star_expressions(Parser *p);
Node *star_target(Parser *p);
Node *star_targets(Parser *p);
NodeList comprehension_clauses(Parser *p);
bool at_comprehension(const Parser *p);
/* `verb` is "assign to" or "delete". */
void check_target(Parser *p, const Node *target, const char *verb);

/* signature.c */
NodeList call_arguments(Parser *p);
/* Up to, and not past, `closer`: ')' for a definition and ':' for a lambda. */
NodeList parameters(Parser *p, TokenKind closer);
NodeList type_parameters(Parser *p);

/* pattern.c */
Node *case_pattern(Parser *p);
/* What stands for an expression while `in_pattern`. */
Node *as_pattern(Parser *p);

/* simple_statement.c and statement.c: each adds what it reads to the open list. */
void simple_statements(Parser *p);
void statement(Parser *p);

#endif
