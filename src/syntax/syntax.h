/* Python 3.15 source to a syntax tree. The tree follows Python's own `ast` module, with one struct for every kind of
 * node. A syntax error fails the context. The tree lives in the arena, and its locations point to a
 * copy of the Source in plain UTF-8; only the path must last. */
#ifndef NAIAD_SYNTAX_SYNTAX_H
#define NAIAD_SYNTAX_SYNTAX_H

#include "support/context.h"

/* No tree is deeper than this, so it may be walked by recursion. */
enum { MAX_SYNTAX_DEPTH = 400 };
enum { MAX_SOURCE_SIZE = 16 << 20 };

/* Each row names the fields that the kind uses. `x?` may be NULL; unused fields are zero. */
/* clang-format off */
#define NODES(X) \
    X(NAME,          "a name")                      /* text */ \
    X(INT,           "a number")                    /* integer, integer_high, is_huge, real; never negative */ \
    X(FLOAT,         "a number")                    /* real */ \
    X(IMAGINARY,     "a complex number")            /* real */ \
    X(STRING,        "a string")                    /* text, size: UTF-8, with neighbours joined */ \
    X(BYTES,         "a bytes literal")             /* text, size */ \
    X(BOOL,          "True or False")               /* integer */ \
    X(NONE,          "None") \
    X(ELLIPSIS,      "an ellipsis") \
    X(FSTRING,       "an f-string")                 /* items: STRING and FORMAT */ \
    X(TEMPLATE,      "a t-string")                  /* the same */ \
    X(FORMAT,        "a replacement field")         /* {value!integer:right?}: 0, 's', 'r' or 'a'; an FSTRING */ \
    X(TUPLE,         "a tuple")                     /* items */ \
    X(LIST,          "a list")                      /* items */ \
    X(SET,           "a set")                       /* items */ \
    X(DICT,          "a dictionary")                /* items: PAIR */ \
    X(PAIR,          "a key and its value")         /* left?: right; **right has no left */ \
    X(LIST_COMP,     "a list comprehension")        /* value, items: COMP_FOR, outermost first */ \
    X(SET_COMP,      "a set comprehension")         /* the same */ \
    X(DICT_COMP,     "a dictionary comprehension")  /* the same; value is a PAIR */ \
    X(GENERATOR,     "a generator expression")      /* the same */ \
    X(COMP_FOR,      "a comprehension clause")      /* for target in value if items...; is_async */ \
    X(UNARY,         "an expression")               /* op value */ \
    X(BINARY,        "an expression")               /* left op right */ \
    X(LOGICAL,       "an expression")               /* items, two or more, joined by op: OPER_AND or OPER_OR */ \
    X(COMPARE,       "a comparison")                /* left, items: COMPARISON */ \
    X(COMPARISON,    "a comparison")                /* op value */ \
    X(CONDITIONAL,   "a conditional expression")    /* left if test else right */ \
    X(NAMED,         "an assignment expression")    /* target := value */ \
    X(LAMBDA,        "a lambda")                    /* items: PARAMETER; value */ \
    X(ATTRIBUTE,     "an attribute")                /* value.text */ \
    X(SUBSCRIPT,     "a subscript")                 /* value[right]; several indices make a TUPLE */ \
    X(SLICE,         "a slice")                     /* left?:right?:value? */ \
    X(CALL,          "a function call")             /* value(items): expressions, STARRED and KEYWORD, as written */ \
    X(KEYWORD,       "a keyword argument")          /* text=value; **value has no text */ \
    X(STARRED,       "a starred expression")        /* *value */ \
    X(AWAIT,         "'await'")                     /* value */ \
    X(YIELD,         "'yield'")                     /* value? */ \
    X(YIELD_FROM,    "'yield from'")                /* value */ \
    \
    X(MODULE,        "a module")                    /* body */ \
    X(EXPRESSION,    "an expression statement")     /* value */ \
    X(ASSIGN,        "an assignment")               /* items[0] = items[1] = ... = value */ \
    X(AUG_ASSIGN,    "an augmented assignment")     /* target op= value */ \
    X(ANN_ASSIGN,    "an annotated assignment")     /* target: annotation = value? */ \
    X(IF,            "'if'")                        /* test, body, orelse; `elif` is an IF alone in orelse */ \
    X(FOR,           "'for'")                       /* for target in value: body, orelse; is_async */ \
    X(WHILE,         "'while'")                     /* test, body, orelse */ \
    X(RETURN,        "'return'")                    /* value? */ \
    X(BREAK,         "'break'") \
    X(CONTINUE,      "'continue'") \
    X(PASS,          "'pass'") \
    X(ASSERT,        "'assert'")                    /* test, value? */ \
    X(RAISE,         "'raise'")                     /* value? from right? */ \
    X(DELETE,        "'del'")                       /* items */ \
    X(GLOBAL,        "'global'")                    /* items: NAME */ \
    X(NONLOCAL,      "'nonlocal'")                  /* items: NAME */ \
    X(IMPORT,        "'import'")                    /* items: ALIAS; `lazy` is not recorded */ \
    X(IMPORT_FROM,   "'import'")                    /* from (integer dots) text? import items: ALIAS */ \
    X(ALIAS,         "an imported name")            /* text (dotted, or "*") as target?: a NAME */ \
    X(DEF,           "a function definition")       /* text, items: PARAMETER, annotation?, body, decorators, \
                                                     * type_params, is_async; `loc` is that of `def` */ \
    X(PARAMETER,     "a parameter")                 /* text, passing, annotation?, value?: the default */ \
    X(CLASS,         "a class definition")          /* text, items as a CALL's, body, decorators, type_params */ \
    X(TYPE_ALIAS,    "a type alias")                /* type text[type_params] = value */ \
    X(WITH,          "'with'")                      /* items: WITH_ITEM, body, is_async */ \
    X(WITH_ITEM,     "a context manager")           /* value as target? */ \
    X(TRY,           "'try'")                       /* body, items: EXCEPT, orelse, finally */ \
    X(EXCEPT,        "'except'")                    /* value? as text?: body; integer is 1 for `except*` */ \
    X(MATCH,         "'match'")                     /* value, items: CASE */ \
    X(CASE,          "'case'")                      /* case target if test?: body. A pattern is the expression it \
                                                     * looks like, and `p as n` is a NAMED */
/* clang-format on */

#define AS_ENUM(id, description) NODE_##id,
typedef enum { NODES(AS_ENUM) NODE_COUNT } NodeKind;
#undef AS_ENUM

/* clang-format off */
#define OPERATORS(X) \
    X(ADD, "+") X(SUB, "-") X(MUL, "*") X(MATMUL, "@") X(DIV, "/") X(FLOOR_DIV, "//") X(MOD, "%") X(POW, "**") \
    X(SHL, "<<") X(SHR, ">>") X(BIT_AND, "&") X(BIT_OR, "|") X(BIT_XOR, "^") \
    X(PLUS, "+") X(NEG, "-") X(INVERT, "~") X(NOT, "not") X(AND, "and") X(OR, "or") \
    X(EQ, "==") X(NE, "!=") X(LT, "<") X(LE, "<=") X(GT, ">") X(GE, ">=") \
    X(IS, "is") X(IS_NOT, "is not") X(IN, "in") X(NOT_IN, "not in")
/* clang-format on */

#define AS_ENUM(id, text) OPER_##id,
typedef enum { OPERATORS(AS_ENUM) OPER_COUNT } Operator;
#undef AS_ENUM

/* How a parameter takes its argument. A type parameter is a PARAMETER too, with its bound as the annotation. */
typedef enum {
    PASS_EITHER,
    PASS_POSITIONAL_ONLY,
    PASS_KEYWORD_ONLY,
    PASS_STAR,        /* *args */
    PASS_DOUBLE_STAR, /* **kwargs */
} Passing;

typedef struct Node Node;

typedef struct {
    Node **nodes;
    int count;
} NodeList;

struct Node {
    NodeKind kind;
    Operator op;
    Passing passing;
    bool is_async;
    bool is_huge;       /* an INT of more than 128 bits: only `real` holds it */
    bool parenthesized; /* written in parentheses of its own */
    int16_t depth;      /* of the tree from here down */
    Loc loc;            /* of its first character; columns count bytes; `caller` is NULL */
    const char *text;   /* ends in a zero byte */
    size_t size;        /* of `text` */
    uint64_t integer, integer_high;
    double real;
    Node *value, *left, *right, *test, *target, *annotation;
    NodeList items, body, orelse, finally, decorators, type_params;
};

/* A whole file, as a MODULE, in the encoding that it declares; the other entry points take UTF-8. The first statement
 * may be indented, as a method cut from its class is. */
const Node *parse_module(Context *ctx, const Source *source);
/* Source that holds one DEF, perhaps indented and decorated. */
const Node *parse_function(Context *ctx, const Source *source);
/* Source that holds one expression, such as a quoted annotation. */
const Node *parse_expression(Context *ctx, const Source *source);

/* Cut the next unindented `def`, without its decorators, from the front of `rest`, for `parse_function` to parse when
 * it is needed; false if there is none. It goes by the starts of lines and does not know strings, so it is for text
 * we control, such as the prelude. */
bool next_top_level_def(Source *rest, Source *def, const char **name, size_t *name_size);

/* Call `visit` with the target of each `:=` in a node, outside any body that it has. */
void visit_named_targets(const Node *node, void (*visit)(const Node *target, void *data), void *data);
/* Whether one of them is `name`, or if that is NULL, whether there is any. */
bool has_named_expression(const Node *node, const char *name);

/* "a function call", "'while'": for messages. */
const char *node_description(NodeKind kind);
const char *operator_text(Operator op);

#endif
