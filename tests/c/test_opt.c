/* Each pass leaves the shape that the back ends count on, and a kernel that does to memory what it did before. */
#include "harness.h"
#include "ir/verify.h"
#include "ir_text.h"
#include "opt/opt.h"
#include "support/text.h"

enum { WORDS = 256 };

static Kernel *kernel_around(Context *ctx, const char *body)
{
    return kernel_from(ctx, format_string(ctx,
                                          "kernel k(%%p: *i32, %%n: i32) {\n"
                                          "%%0: i32 = const 0\n %%1: i32 = const 1\n %%4: i32 = const 4\n"
                                          "%%yes: i1 = const 1\n %%all: i1[4] = broadcast %%yes\n"
                                          "%%ns: i32[4] = broadcast %%n\n %%4s: i32[4] = broadcast %%4\n"
                                          "%%i: i32[4] = iota\n %%ps: *i32[4] = broadcast %%p\n"
                                          "%%at: *i32[4] = addptr %%ps, %%i\n%s\n}",
                                          body));
}

/* The body of the kernel after the pass, which has been run against the original for `%n` from -5 to 5. */
static const Block *after(Context *ctx, void (*pass)(Kernel *), const char *body)
{
    Kernel *original = kernel_around(ctx, body), *changed = kernel_around(ctx, body);
    pass(changed);
    verify_kernel(changed);
    for (int64_t n = -5; n <= 5; n++) {
        _Alignas(16) int32_t want[WORDS], got[WORDS];
        for (int i = 0; i < WORDS; i++)
            want[i] = got[i] = i * 37 % 101 - 50;
        const char *printed = run_on(original, want, sizeof want, &n);
        CHECK_STRING(run_on(changed, got, sizeof got, &n), printed);
        CHECK_THAT(!memcmp(got, want, sizeof got), "for n = %d, memory differs after\n%s", (int)n,
                   kernel_text(changed));
    }
    return changed->body;
}

static void dead_and_unchanging_carried_values_go(Context *ctx)
{
    const Block *body = after(ctx, remove_dead_code,
                              "%a: i32, %b: i32, %c: i32, %d: i32 = for %0, %n, %1, %1, %4, %n, %0 "
                              "(%k: i32, %dead: i32, %same: i32, %fed: i32, %used: i32) {\n"
                              "%twice: i32 = add %dead, %dead\n %more: i32 = mul %fed, %same\n"
                              "yield %twice, %same, %more, %fed\n }\n"
                              "%unused: i32 = load %p, %yes, %0\n %kept: i32 = load %p, %yes, %0 volatile\n"
                              "store %p, %yes, %d");
    CHECK_INT(find_op(body, OP_FOR)->nresults, 2);
    CHECK_INT(count_ops(body, OP_ADD), 0);
    CHECK_INT(count_ops(body, OP_LOAD), 1);
}

static void constant_control_flow_is_inlined(Context *ctx)
{
    const Block *body =
        after(ctx, simplify,
              "%a: i32 = for %1, %4, %4, %n (%k: i32, %x: i32) {\n %c: i1 = eq %k, %1\n"
              "%r: i32 = if %c {\n %y: i32 = mul %x, %x\n yield %y\n } else {\n yield %0\n }\n"
              "yield %r\n }\n for %4, %1, %1 (%j: i32) {\n store %at, %all, %i\n }\n store %p, %yes, %a");
    CHECK_INT(count_ops(body, OP_FOR) + count_ops(body, OP_IF), 0);
    CHECK_INT(count_ops(body, OP_STORE), 1);
}

static void sums_go_into_dots_but_not_for_fp8(Context *ctx)
{
    const char *format = "%%x: i32[4] = load %%at, %%all, %%ns\n %%m: i32[2,2] = reshape %%x\n"
                         "%%a: %s[2,2] = cast %%m\n %%c: fp32[2,2] = cast %%m\n %%z: fp32 = const 0\n"
                         "%%zs: fp32[2,2] = broadcast %%z\n %%d: fp32[2,2] = dot %%a, %%a, %%zs\n"
                         "%%s: fp32[2,2] = add %%c, %%d\n %%f: fp32[4] = reshape %%s\n %%y: i32[4] = cast %%f\n"
                         "store %%at, %%all, %%y";
    CHECK_INT(count_ops(after(ctx, simplify, format_string(ctx, format, "fp16")), OP_ADD), 0);
    CHECK_INT(count_ops(after(ctx, simplify, format_string(ctx, format, "fp8e5")), OP_ADD), 1);
}

static void repeated_loads_are_narrowed(Context *ctx)
{
    const char *format = "%%c: i1 = lt %%0, %%n\n %%cs: i1[4] = broadcast %%c\n"
                         "%%x: i32[4] = load %%ps, %%cs, %s\n store %%at, %%all, %%x";
    CHECK_INT(find_op(after(ctx, simplify, format_string(ctx, format, "%ns")), OP_LOAD)->results[0]->type.rank, 0);
    CHECK_INT(find_op(after(ctx, simplify, format_string(ctx, format, "%i")), OP_LOAD)->results[0]->type.rank, 1);
}

static void loads_are_shared_until_an_effect(Context *ctx)
{
    const Block *body = after(ctx, simplify,
                              "%a: i32[4] = load %at, %all, %ns\n %b: i32[4] = load %at, %all, %4s\n"
                              "%c: i32[4] = add %a, %b\n for %0, %n, %1 (%k: i32) {\n store %at, %all, %c\n }\n"
                              "%d: i32[4] = load %at, %all, %ns\n %e: i32[4] = add %d, %i\n store %at, %all, %e");
    CHECK_INT(count_ops(body, OP_LOAD), 2);
}

static void a_hoisted_load_runs_only_if_its_loop_would(Context *ctx)
{
    const Block *body = after(ctx, hoist_invariants,
                              "%sum: i32 = for %0, %n, %1, %0 (%k: i32, %s: i32) {\n"
                              "%q: *i32 = addptr %p, %n\n %x: i32 = load %q, %yes, %0\n"
                              "%t: i32 = add %s, %x\n yield %t\n }\n store %p, %yes, %sum");
    CHECK(find_op(body, OP_LOAD)->parent == body);
}

static void only_pure_invariants_are_hoisted(Context *ctx)
{
    const Block *body = after(ctx, hoist_invariants,
                              "for %0, %n, %1 (%j: i32) {\n for %0, %j, %1 (%k: i32) {\n"
                              "%q: i32 = div %4, %n\n %r: i32 = reduce %i (%a: i32, %b: i32) {\n"
                              "%s: i32 = add %a, %b\n %t: i32 = xor %s, %j\n yield %t\n }\n"
                              "%x: i32 = load %p, %yes, %0\n %y: i32 = sub %x, %q\n %z: i32 = sub %y, %r\n"
                              "store %p, %yes, %z\n }\n }");
    const Block *outer = find_op(body, OP_FOR)->blocks[0];
    CHECK(find_op(body, OP_DIV)->parent == body);
    CHECK(find_op(body, OP_REDUCE)->parent == outer);
    CHECK(find_op(body, OP_LOAD)->parent->outer == outer);
}

static bool yields_a_tile(const Inst *inst)
{
    return inst->op == OP_YIELD && inst->nargs && inst->args[inst->nargs - 1]->type.rank;
}

static void stepped_tiles_become_scalars_through_a_nest(Context *ctx)
{
    const Block *body =
        after(ctx, carry_scalars,
              "%end: *i32[4] = for %0, %n, %1, %at (%j: i32, %a: *i32[4]) {\n"
              "%count: i32, %b: *i32[4] = while %0, %a (%k: i32, %c: *i32[4]) {\n"
              "%go: i1 = lt %k, %j\n yield %go\n } do {\n"
              "store %c, %all, %ns\n %odd: i1 = eq %k, %1\n"
              "%d: *i32[4] = if %odd {\n yield %c\n } else {\n %e: *i32[4] = addptr %c, %4s\n yield %e\n }\n"
              "%next: i32 = add %k, %1\n yield %next, %d\n }\n"
              "%f: *i32[4] = addptr %b, %4s\n yield %f\n }\n store %end, %all, %i");
    CHECK(!any_inst(body, yields_a_tile));
    CHECK_INT(find_op(body, OP_FOR)->results[0]->type.scalar, TY_I64);
}

static void only_a_hope_is_left_of_a_hint(Context *ctx)
{
    const Block *body = after(ctx, drop_hints,
                              "%first: *i32[4] = hint %at hint=multiple_of list=[16]\n"
                              "%end: *i32[4] = for %0, %n, %1, %first (%j: i32, %a: *i32[4]) {\n"
                              "%x: i32[4] = load %a, %all, %ns\n store %a, %all, %x\n"
                              "%b: *i32[4] = addptr %a, %4s\n yield %b\n }");
    CHECK(!find_op(body, OP_HINT));
    CHECK(find_op(body, OP_LOAD)->attr.hinted);
}

static void pointer_steps_add_up_in_64_bits(Context *ctx)
{
    after(
        ctx, carry_scalars,
        "%hop: i32 = const 1500000000\n %hops: i32[4] = broadcast %hop\n"
        "%far: *i32[4] = for %0, %4, %1, %at (%j: i32, %a: *i32[4]) {\n %b: *i32[4] = addptr %a, %hops\n yield %b\n }\n"
        "%back: i64 = const -6000000000\n %backs: i64[4] = broadcast %back\n"
        "%home: *i32[4] = addptr %far, %backs\n store %home, %all, %i");
}

static void boxes_become_masked_accesses(Context *ctx)
{
    const char *format = "%%e: i64 = const 3\n %%row: i64 = const %d\n %%one: i64 = const 1\n %%eight: i64 = const 8\n"
                         "%%t: i32[4,4] = box_load %%p, %%4, %%e, %%row, %%n, %%e, %%one, %%1 checked=3\n"
                         "box_store %%p, %%t, %%eight, %%eight, %%4, %%eight, %%one, %%n checked=2";
    const Block *body = after(ctx, expand_boxes, format_string(ctx, format, 5));
    CHECK_INT(count_ops(body, OP_BOX_LOAD) + count_ops(body, OP_BOX_STORE), 0);
    CHECK_INT(find_op(body, OP_LT)->args[0]->type.scalar, TY_I32);
    CHECK(uniform_source(find_op(body, OP_LOAD)->args[ARG_POINTER]->def->args[1]));
    body = after(ctx, expand_boxes, format_string(ctx, format, 0));
    CHECK_STRING(type_text(ctx, &find_op(body, OP_LOAD)->results[0]->type), "i32[1,4]");
}

static void padding_reaches_no_effect(Context *ctx)
{
    const Block *body = after(ctx, pad_extents,
                              "%j: i32[3] = iota\n print %j, %j text=\"\"\n"
                              "%three: i32 = const 3\n %threes: i32[3] = broadcast %three\n"
                              "%small: i1[3] = lt %j, %threes\n assert %small\n"
                              "%q: *i32[3] = broadcast %p\n %on: i1[3] = broadcast %yes\n"
                              "%old: i32[3] = atomic %q, %on, %threes atomic=add\n"
                              "%r: i32 = reduce %j (%a: i32, %b: i32) {\n %ok: i1 = lt %b, %three\n assert %ok\n"
                              "%m: i32 = max %a, %b\n yield %m\n }\n store %p, %yes, %r");
    CHECK_STRING(type_text(ctx, &find_op(body, OP_ATOMIC)->results[0]->type), "i32[4]");
}

int main(void)
{
    IrTest *const tests[] = {only_a_hope_is_left_of_a_hint,
                             loads_are_shared_until_an_effect,
                             a_hoisted_load_runs_only_if_its_loop_would,
                             dead_and_unchanging_carried_values_go,
                             constant_control_flow_is_inlined,
                             sums_go_into_dots_but_not_for_fp8,
                             repeated_loads_are_narrowed,
                             only_pure_invariants_are_hoisted,
                             stepped_tiles_become_scalars_through_a_nest,
                             pointer_steps_add_up_in_64_bits,
                             boxes_become_masked_accesses,
                             padding_reaches_no_effect};
    CHECK_INT(run_ir_tests(tests, COUNT_OF(tests)), 0);
    return test_status();
}
