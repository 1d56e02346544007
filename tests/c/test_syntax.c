/* What comparing with CPython cannot show: messages, limits, and the entry points other than a whole file. */
#include "harness.h"
#include "support/text.h"
#include "syntax/syntax.h"

typedef struct {
    const Node *(*entry)(Context *ctx, const Source *source);
    Source source;
    const Node *tree;
} Parse;

static void run_parse(Context *ctx, void *data)
{
    Parse *parse = data;
    parse->tree = parse->entry(ctx, &parse->source);
}

static const Node *parse_with(Context *ctx, const Node *(*entry)(Context *, const Source *), const char *text)
{
    Parse parse = {entry, {"k.py", text, strlen(text), 10}, NULL};
    context_run(ctx, run_parse, &parse);
    return parse.tree;
}

static const char *error_of(Context *ctx, const char *text)
{
    return parse_with(ctx, parse_module, text) ? "no error" : context_report(ctx);
}

static void test_messages(Context *ctx)
{
    static const char *const cases[][2] = {
        {"x = 1\r\ny = 2 +\r\n", "k.py:11:8: syntax error: expected an expression, found the end of the line\n"
                                 "    y = 2 +\n           ^"},
        {"f(a b)", "k.py:10:5: syntax error: expected ',' or ')', found 'b'"},
        {"for i in x\n  pass", "k.py:10:11: syntax error: expected ':'"},
        {"x = f(1,\n  2\ny = 3", "k.py:10:6: '(' is never closed"},
        {"x = [1,\n2)", "k.py:11:2: ')' does not match the '[' on line 10"},
        {"x = 1\ny = '''a\nb", "k.py:11:5: the string is never closed"},
        {"if x:\n\ty\n        z", "k.py:12:9: inconsistent use of tabs and spaces"},
        {"if x:\n    y\n  z", "k.py:12:3: the indentation matches no outer block"},
        {"x\n  y", "k.py:11:3: unexpected indentation"},
        {"def f():\nx", "k.py:11:1: syntax error: expected an indented block"},
        {"x = a \xE2\x88\x92 b", "k.py:10:7: invalid character '\xE2\x88\x92' (U+2212)"},
        {"x\n# caf\xE9", "k.py:11:6: the source is not UTF-8"},
        {"x = '\xED\xA0\x80'", "k.py:10:6: the source is not UTF-8"},
        {"x\xF4\x90\x80\x80 = 1", "k.py:10:2: "},
        {"# coding: ascii\nx = '\xE9'", "k.py:10:11: the file is not in the encoding that it declares"},
        {"# coding: nonesuch", "k.py:10:11: unknown encoding 'nonesuch'"},
        {"x + 1 = 2", "k.py:10:1: cannot assign to an expression"},
        {"def f(a, b, a): pass", "k.py:10:13: the parameter 'a' is repeated"},
        {"f(mask=1, mask=2)", "k.py:10:11: the keyword argument 'mask' is repeated"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        CHECK_CONTAINS(error_of(ctx, cases[i][0]), cases[i][1]);
}

static const char *repeated(Context *ctx, const char *const parts[3], int count)
{
    Text text = {.ctx = ctx};
    text_add(&text, parts[0]);
    for (int i = 0; i < count; i++)
        text_add(&text, parts[1]);
    text_add(&text, parts[2]);
    return text_string(&text);
}

static void test_limits(Context *ctx)
{
    static const char *const chains[][3] = {
        {"", "-", "x"},
        {"", "not ", "x"},
        {"x", "+x", ""},
        {"x", "**x", ""},
        {"x", ".y", ""},
        {"x", "()", ""},
        {"", "lambda:", "x"},
        {"x", "[0]", ""},
        {"", "x if y else ", "z"},
        {"if x: y\n", "elif x: y\n", ""},
    };
    for (int i = 0; i < COUNT_OF(chains); i++) {
        const Node *tree = parse_with(ctx, parse_module, repeated(ctx, chains[i], MAX_SYNTAX_DEPTH - 10));
        CHECK(tree && tree->depth > MAX_SYNTAX_DEPTH - 10 && tree->depth <= MAX_SYNTAX_DEPTH);
        CHECK_CONTAINS(error_of(ctx, repeated(ctx, chains[i], 50000)), "nests more than 400 deep");
    }
    CHECK_CONTAINS(error_of(ctx, repeated(ctx, (const char *[]){"", "(", ""}, 50000)), "nested brackets");
    CHECK_CONTAINS(error_of(ctx, repeated(ctx, (const char *[]){"", "f'{", ""}, 50000)), "nested brackets");
    Text staircase = {.ctx = ctx};
    for (int i = 0; i < 200; i++)
        text_printf(&staircase, "%*sif x:\n", i, "");
    CHECK_CONTAINS(error_of(ctx, text_string(&staircase)), "levels of indentation");
    CHECK_CONTAINS(error_of(ctx, memset(allocate(ctx, MAX_SOURCE_SIZE + 2, 1), '\n', MAX_SOURCE_SIZE + 1)), "16 MiB");
}

static void test_indented_function(Context *ctx)
{
    const Node *def = parse_with(ctx, parse_function, "    @jit\n    def f(a):\n# note\n        return '''\nx'''");
    REQUIRE(def);
    CHECK_STRING(def->text, "f");
    CHECK_INT(def->loc.line, 11);
    CHECK_INT(def->loc.column, 5);
    CHECK_INT(def->decorators.count, 1);
    CHECK_STRING(def->body.nodes[0]->value->text, "\nx");
    CHECK(!parse_with(ctx, parse_function, "x = 1"));
    CHECK(!parse_with(ctx, parse_function, "def f(): pass\ndef g(): pass"));
}

static void test_expression(Context *ctx)
{
    const Node *node = parse_with(ctx, parse_expression, " tl.constexpr ");
    REQUIRE(node);
    CHECK_STRING(node->text, "constexpr");
    CHECK_STRING(node->value->text, "tl");
    CHECK(!parse_with(ctx, parse_expression, "a\nb"));
    CHECK(!parse_with(ctx, parse_expression, ""));
}

/* These are here because the Python that runs the other tests may be older. */
static void test_python_3_12(Context *ctx)
{
    const Node *node = parse_with(ctx, parse_expression, "f\"a{d[\"k\"]!r:>{f\"{w}\"}}\"");
    REQUIRE(node && node->items.count == 2);
    const Node *field = node->items.nodes[1];
    CHECK_STRING(field->value->right->text, "k");
    CHECK_INT(field->integer, 'r');
    CHECK_INT(field->right->items.nodes[1]->value->kind, NODE_FSTRING);
    node = parse_with(ctx, parse_module, "type Pair[T: int, *U] = T");
    REQUIRE(node);
    CHECK_STRING(node->body.nodes[0]->text, "Pair");
    CHECK_INT(node->body.nodes[0]->type_params.nodes[1]->passing, PASS_STAR);
}

static void test_top_level_def(Context *ctx, void *unused)
{
    (void)unused;
    static const char text[] = "def exp2(x):\n    def log(): pass\n\nnot parsed $\n"
                               "def exp(\n    x,\n):\n    y = x\n\n    return y\n\n\ndef last(): pass";
    static const struct {
        const char *name;
        int line, statements;
    } expected[] = {{"exp2", 1, 1}, {"exp", 5, 2}, {"last", 13, 1}};
    Source rest = {"p.py", text, sizeof text - 1, 1}, source;
    const char *name;
    size_t size;
    for (int i = 0; i < COUNT_OF(expected); i++) {
        REQUIRE(next_top_level_def(&rest, &source, &name, &size));
        CHECK_STRING(copy_string(ctx, name, size), expected[i].name);
        const Node *def = parse_function(ctx, &source);
        CHECK_INT(def->loc.line, expected[i].line);
        CHECK_INT(def->body.count, expected[i].statements);
    }
    CHECK(!next_top_level_def(&rest, &source, &name, &size));
}

int main(void)
{
    Context ctx = {0};
    test_messages(&ctx);
    test_limits(&ctx);
    test_indented_function(&ctx);
    test_expression(&ctx);
    test_python_3_12(&ctx);
    CHECK(context_run(&ctx, test_top_level_def, NULL));
    context_free(&ctx);
    return test_status();
}
