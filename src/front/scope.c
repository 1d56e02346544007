#include "front/scope.h"

#include <string.h>

#include "front/attribute.h"
#include "front/constant.h"
#include "front/expression.h"
#include "front/frame.h"
#include "front/host.h"
#include "front/library.h"
#include "front/statement.h"
#include "support/text.h"

typedef enum { FROM_HOST, FROM_PRELUDE, FROM_FILE } Origin;

/* A statement that binds a name, at the top level of a file or in a function round the kernel. */
typedef struct Definition {
    const Node *statement;
    const Node *alias;        /* within an import */
    const struct Test *tests; /* that must hold for the statement to run */
    int position;             /* among the file's definitions */
    Scope *whole;             /* of its level, for a function to find its globals in */
    Object *object;           /* once evaluated */
    struct Definition *earlier;
} Definition;

typedef struct Test {
    const Node *node;
    bool outcome;
    int position;
    const struct Test *outer;
} Test;

typedef struct {
    Map definitions; /* the latest of each name; "*" has the imports of everything */
    int count;
    Scope *whole;       /* of the level that is being collected */
    const Node *kernel; /* its DEF, if there is just one */
    const Node *inner;  /* the DEF or CLASS of this level that the kernel lies in */
} File;

struct Scope {
    Origin origin;
    Map found;
    void *handle;
    int prelude_file;
    File *file;
    int visible; /* a statement sees only the definitions before it */
    Scope *rest; /* or NULL: for a name that has none of those */
};

static Scope *new_scope(Evaluator *ev, Scope model)
{
    return duplicate(ev->ctx, &model, sizeof model);
}

Scope *host_scope(Evaluator *ev, void *handle)
{
    return new_scope(ev, (Scope){.origin = FROM_HOST, .handle = handle});
}

Scope *prelude_scope(Evaluator *ev, int file)
{
    return new_scope(ev, (Scope){.origin = FROM_PRELUDE, .prelude_file = file});
}

static void define(Evaluator *ev, File *file, const char *name, size_t size, Definition definition)
{
    void **slot = map_slot(ev->ctx, &file->definitions, name, size);
    definition.earlier = *slot;
    definition.position = file->count;
    definition.whole = file->whole;
    *slot = duplicate(ev->ctx, &definition, sizeof definition);
}

static void define_target(Evaluator *ev, File *file, const Node *target, Definition definition)
{
    if (target->kind == NODE_NAME)
        define(ev, file, target->text, strlen(target->text), definition);
    else if (target->kind == NODE_STARRED)
        define_target(ev, file, target->value, definition);
    for (int i = 0; i < target->items.count && (target->kind == NODE_TUPLE || target->kind == NODE_LIST); i++)
        define_target(ev, file, target->items.nodes[i], definition);
}

static void collect_simple(Evaluator *ev, File *file, const Node *node, const Test *tests)
{
    Definition definition = {.statement = node, .tests = tests};
    bool is_import = node->kind == NODE_IMPORT || node->kind == NODE_IMPORT_FROM;
    if (node->kind == NODE_DEF || node->kind == NODE_CLASS || node->kind == NODE_PARAMETER)
        define(ev, file, node->text, strlen(node->text), definition);
    else if ((node->kind == NODE_ANN_ASSIGN && node->value) || node->kind == NODE_AUG_ASSIGN || node->kind == NODE_FOR)
        define_target(ev, file, node->target, definition);
    for (int i = 0; i < node->items.count && (is_import || node->kind == NODE_ASSIGN); i++) {
        const Node *item = definition.alias = node->items.nodes[i];
        if (is_import && !item->target)
            define(ev, file, item->text, strcspn(item->text, "."), definition);
        else
            define_target(ev, file, is_import ? item->target : item, definition);
    }
    file->count++;
}

/* Gives their number, at any depth, and the last of them. */
static int find_defs(NodeList statements, const char *name, const Node **last)
{
    int count = 0;
    for (int i = 0; i < statements.count; i++) {
        const Node *node = statements.nodes[i];
        if (node->kind == NODE_DEF && !strcmp(node->text, name)) {
            *last = node;
            count++;
        }
        count += find_defs(node->body, name, last);
        count += find_defs(node->orelse, name, last);
        count += find_defs(node->finally, name, last);
    }
    return count;
}

static bool holds_kernel(const File *file, NodeList statements)
{
    const Node *found = NULL;
    return file->kernel && find_defs(statements, file->kernel->text, &found);
}

/* Of a `try`, the body is taken to succeed, and a branch that holds the kernel to be taken. What a loop binds cannot be
 * known without running it. */
static void collect(Evaluator *ev, File *file, NodeList statements, const Test *tests)
{
    for (int i = 0; i < statements.count; i++) {
        const Node *node = statements.nodes[i];
        collect_simple(ev, file, node, tests);
        bool in_body = holds_kernel(file, node->body);
        if (node->kind == NODE_DEF || node->kind == NODE_CLASS) {
            file->inner = in_body ? node : file->inner;
            continue;
        }
        if (node->kind == NODE_IF && (in_body || holds_kernel(file, node->orelse))) {
            collect(ev, file, in_body ? node->body : node->orelse, tests);
            continue;
        }
        bool is_tested = node->kind == NODE_IF || node->kind == NODE_FOR || node->kind == NODE_WHILE;
        for (int outcome = 1; outcome >= 0; outcome--) {
            Test test = {node, outcome, file->count, tests};
            collect(ev, file, outcome ? node->body : node->orelse,
                    is_tested ? duplicate(ev->ctx, &test, sizeof test) : tests);
        }
        collect(ev, file, node->finally, tests);
    }
}

/* A method does not see the names of its class. */
static void collect_level(Evaluator *ev, File *file, const Node *level)
{
    file->whole = new_scope(ev, (Scope){.origin = FROM_FILE, .file = file});
    file->inner = NULL;
    for (int i = 0; level->kind == NODE_DEF && i < level->items.count; i++)
        collect_simple(ev, file, level->items.nodes[i], NULL);
    for (int i = 0; i < level->body.count; i++) {
        NodeList statement = {&level->body.nodes[i], 1};
        if (level->kind != NODE_CLASS || holds_kernel(file, statement))
            collect(ev, file, statement, NULL);
    }
    file->whole->visible = file->count;
}

Scope *file_scope(Evaluator *ev, const Node *module, const char *kernel)
{
    File *file = NEW(ev->ctx, File);
    if (find_defs(module->body, kernel, &file->kernel) != 1)
        file->kernel = NULL;
    collect_level(ev, file, module);
    if (!map_get(&file->definitions, kernel, strlen(kernel)))
        while (file->inner)
            collect_level(ev, file, file->inner);
    return file->whole;
}

static Scope *scope_at(Evaluator *ev, File *file, int position)
{
    return new_scope(ev, (Scope){.origin = FROM_FILE, .file = file, .visible = position});
}

/* Evaluate as the file's top level would at `position`, until the frame that this returns is restored. */
static Frame *enter_top_level(Evaluator *ev, File *file, int position)
{
    Function *top = NEW(ev->ctx, Function);
    top->name = "<module>";
    top->scope = scope_at(ev, file, position);
    top->keeps_constants = true;
    Frame *outer = ev->frame;
    ev->frame = new_frame(ev, top, NULL);
    return outer;
}

static _Noreturn void needs_python(Evaluator *ev, const char *what)
{
    reject(ev, "%s needs Python; compile this kernel through the Python package", what);
}

static bool holds(Evaluator *ev, File *file, const Test *test)
{
    if (!test)
        return true;
    if (!holds(ev, file, test->outer))
        return false;
    if (test->node->kind != NODE_IF)
        needs_python(ev, "a name that is bound in a loop at the top level");
    Frame *outer = enter_top_level(ev, file, test->position);
    bool outcome = constant_truth(ev, evaluate(ev, test->node->test));
    ev->frame = outer;
    return outcome == test->outcome;
}

/* NULL unless it is Naiad under either name, or `math`. */
static Object *find_module(Evaluator *ev, const char *path)
{
    size_t size = strcspn(path, ".");
    const char *package = copy_string(ev->ctx, path, size);
    if (!strcmp(package, "triton") || !strcmp(package, "naiad"))
        return object_at_path(ev, path + size + (path[size] == '.'));
    return strcmp(path, "math") ? NULL : new_namespace(ev, SPACE_MATH);
}

static Object *evaluate_import(Evaluator *ev, const Node *statement, const Node *alias)
{
    bool is_from = statement->kind == NODE_IMPORT_FROM;
    const char *path = is_from ? statement->text : alias->text;
    if (!is_from && !alias->target)
        path = copy_string(ev->ctx, path, strcspn(path, "."));
    Object *module = path && !(is_from && statement->integer) ? find_module(ev, path) : NULL;
    if (!module)
        needs_python(ev, format_string(ev->ctx, "importing '%s'", path ? path : alias->text));
    return is_from ? get_attribute(ev, module, alias->text) : module;
}

/* Only `jit` is looked for. Decorators such as `autotune` concern the launch, and need not even be known. */
static Object *evaluate_def(Evaluator *ev, File *file, const Definition *definition)
{
    const Node *def = definition->statement;
    Function *function = NEW(ev->ctx, Function);
    *function = (Function){.name = def->text, .node = def, .scope = definition->whole, .keeps_constants = true};
    function->defining_scope = scope_at(ev, file, definition->position);
    function->defining_scope->rest = definition->whole;
    for (int i = 0; i < def->decorators.count; i++) {
        const Node *decorator = def->decorators.nodes[i];
        const char *name = (decorator->kind == NODE_CALL ? decorator->value : decorator)->text;
        const Definition *origin = name ? map_get(&file->definitions, name, strlen(name)) : NULL;
        if (origin && origin->statement->kind == NODE_IMPORT_FROM)
            name = origin->alias->text;
        if (name && !strcmp(name, "jit"))
            function->keeps_constants = false;
    }
    return new_object(ev, (Object){.kind = OBJ_FUNCTION, .function = function});
}

static Object *refuse_tile(Evaluator *ev, Object *leaf, void *data)
{
    (void)data;
    if (is_tile(leaf))
        reject(ev, "a tile cannot be made at the top level of a file, only inside a kernel");
    return leaf;
}

static Object *evaluate_definition(Evaluator *ev, File *file, const Definition *definition, const char *name)
{
    const Node *statement = definition->statement;
    switch (statement->kind) {
    case NODE_IMPORT:
    case NODE_IMPORT_FROM: return evaluate_import(ev, statement, definition->alias);
    case NODE_DEF: return evaluate_def(ev, file, definition);
    case NODE_CLASS: needs_python(ev, format_string(ev->ctx, "the class '%s'", name));
    case NODE_PARAMETER:
        needs_python(ev, format_string(ev->ctx, "'%s', a parameter of the function round the kernel,", name));
    case NODE_FOR: needs_python(ev, "a name that is bound in a loop at the top level");
    default: break;
    }
    Frame *outer = enter_top_level(ev, file, definition->position);
    Node *statements[] = {(Node *)statement};
    run_statements(ev, (NodeList){statements, 1});
    Object *object = map_leaves(ev, find_variable(ev->frame, name)->object, refuse_tile, NULL);
    ev->frame = outer;
    return object;
}

static Definition *latest_definition(Evaluator *ev, const Scope *scope, Definition *definition)
{
    while (definition && (definition->position >= scope->visible || !holds(ev, scope->file, definition->tests)))
        definition = definition->earlier;
    return definition;
}

static Object *find_in_file(Evaluator *ev, const Scope *scope, const char *name)
{
    const Map *definitions = &scope->file->definitions;
    Definition *definition = latest_definition(ev, scope, map_get(definitions, name, strlen(name)));
    if (definition && !definition->object)
        definition->object = evaluate_definition(ev, scope->file, definition, name);
    if (definition)
        return definition->object;
    if (!strcmp(name, "__name__"))
        return new_string(ev, "<module>");
    definition = map_get(definitions, "*", 1);
    for (; (definition = latest_definition(ev, scope, definition)); definition = definition->earlier) {
        Object *module = definition->statement->text ? find_module(ev, definition->statement->text) : NULL;
        Object *member = module ? find_attribute(ev, module, name) : NULL;
        if (member)
            return member;
    }
    return scope->rest ? find_in_file(ev, scope->rest, name) : NULL;
}

Object *find_in_scope(Evaluator *ev, Scope *scope, const char *name)
{
    if (scope->origin == FROM_HOST)
        return host_resolve(ev, scope->handle, name);
    return scope->origin == FROM_FILE ? find_in_file(ev, scope, name) : find_in_prelude(ev, scope->prelude_file, name);
}

Object *find_global(Evaluator *ev, const char *name)
{
    Scope *scope = ev->frame->function->scope;
    Object *object = map_get(&scope->found, name, strlen(name));
    if (object)
        return object;
    object = find_in_scope(ev, scope, name);
    if (!object)
        object = find_member(ev, SPACE_PYTHON, name);
    if (object)
        *map_slot(ev->ctx, &scope->found, name, strlen(name)) = object;
    return object;
}
