/* The checking interpreter: values worked out by hand, and the faults that it must catch. */
#include "harness.h"
#include "ir_text.h"
#include "support/text.h"

enum { WORDS = 16 };

/* `%at` points to the first eight words, `%x` is what they hold, and the next eight are `%out`. */
static const char *kernel_around(Context *ctx, const char *body)
{
    return format_string(ctx,
                         "kernel k(%%p: *i32, %%n: i32) {\n"
                         "%%0: i32 = const 0\n %%1: i32 = const 1\n %%8: i32 = const 8\n %%yes: i1 = const 1\n"
                         "%%all: i1[8] = broadcast %%yes\n %%ns: i32[8] = broadcast %%n\n %%i: i32[8] = iota\n"
                         "%%ps: *i32[8] = broadcast %%p\n %%at: *i32[8] = addptr %%ps, %%i\n"
                         "%%8s: i32[8] = broadcast %%8\n %%out: *i32[8] = addptr %%at, %%8s\n"
                         "%%x: i32[8] = load %%at, %%all, %%ns\n%s\n}",
                         body);
}

typedef struct {
    _Alignas(16) int32_t words[WORDS];
} Memory;

static const Memory initial = {{3, 1, 4, 1, 5, 9, 2, 6}};

/* The body defines `%y`. */
static void expect(Context *ctx, const char *body, int64_t n, const char *wanted)
{
    Memory memory = initial;
    const char *text = kernel_around(ctx, format_string(ctx, "%s\nstore %%out, %%all, %%y", body));
    run_on(kernel_from(ctx, text), &memory, sizeof memory, &n);
    Text got = {.ctx = ctx};
    for (int i = WORDS / 2; i < WORDS; i++)
        text_printf(&got, "%s%d", got.size ? " " : "", memory.words[i]);
    CHECK_STRING(text_string(&got), wanted);
}

static const char *failure(Context *ctx, const char *body, int64_t n)
{
    Memory memory = initial;
    return failure_of(ctx, kernel_around(ctx, body), &memory, sizeof memory, &n);
}

static void tiles_move_and_combine(Context *ctx)
{
    expect(ctx, "%m: i32[2,4] = reshape %x\n %t: i32[4,2] = permute %m list=[1,0]\n %y: i32[8] = reshape %t", 0,
           "3 5 1 9 4 2 1 6");
    expect(ctx,
           "%m: i32[2,4] = reshape %x\n %s: i32[2,2] = slice %m axis=1 start=1\n"
           "%c: i32[2,4] = concat %s, %s axis=1\n %y: i32[8] = reshape %c",
           0, "1 4 1 4 9 2 9 2");
    expect(ctx, "%j: i32[8] = sub %ns, %i\n %y: i32[8] = gather %x, %j", 7, "6 2 9 5 1 4 1 3");
    expect(ctx, "%y: i32[8] = histogram %x, %all", 0, "0 2 1 1 1 1 1 0");
    expect(ctx, "%y: i32[8] = scan %x reverse (%a: i32, %b: i32) {\n %d: i32 = sub %a, %b\n yield %d\n }", 0,
           "-19 -16 -15 -11 -10 -5 4 6");
    expect(ctx,
           "%m: i32[2,2,2] = reshape %x\n %r: i32[2,2] = reduce %m axis=1 (%a: i32, %b: i32) {\n"
           "%s: i32 = add %a, %b\n yield %s\n }\n %c: i32[4,2] = concat %r, %r\n %y: i32[8] = reshape %c",
           0, "7 2 7 15 7 2 7 15");
    expect(ctx,
           "%m: i32[2,2,2] = reshape %x\n %a: i8[2,2,2] = cast %m\n %d: i32[2,2,2] = dot %a, %a, %m\n"
           "%y: i32[8] = reshape %d",
           0, "16 5 20 6 48 108 24 60");
}

static void loops_swap_what_they_carry(Context *ctx)
{
    const char *swapping = "%m: i32 = const -1\n"
                           "%y: i32[8], %z: i32[8] = for %n, %0, %m, %x, %i (%k: i32, %a: i32[8], %b: i32[8]) {\n"
                           "yield %b, %a\n }";
    expect(ctx, swapping, 3, "0 1 2 3 4 5 6 7");
    expect(ctx, swapping, 2, "3 1 4 1 5 9 2 6");
    expect(ctx, swapping, -1, "3 1 4 1 5 9 2 6");
}

static void blocks_share_out_the_programs(Context *ctx)
{
    expect(ctx,
           "%b: i32 = cta_id\n %bs: i32 = num_ctas\n %old: i32 = atomic %p, %yes, %b atomic=add\n"
           "%sum: i32 = add %b, %bs\n %sums: i32[8] = broadcast %sum\n %y: i32[8] = add %x, %sums",
           0, "6 4 7 4 8 12 5 9");
}

static void atomics_take_turns(Context *ctx)
{
    expect(ctx, "%y: i32[8] = atomic %ps, %all, %x atomic=add", 0, "3 6 7 11 12 17 26 28");
    expect(ctx, "%old: i32[8] = atomic_cas %at, %all, %i, %ns\n %y: i32[8] = load %at, %all, %ns", 1,
           "3 1 4 3 5 9 2 6");
}

static void boxes_pad_both_ends(Context *ctx)
{
    const char *box = "%e: i64 = const 3\n %s: i64 = const 2\n %y: i32[8] = box_load %p, %8, %e, %s, %n checked=1";
    expect(ctx, box, -2, "8 8 3 4 5 8 8 8");
    expect(ctx, box, INT32_MAX, "8 8 8 8 8 8 8 8");
    CHECK_CONTAINS(failure(ctx, "%e: i64 = const 1\n %y: i32[8] = box_load %p, %8, %e, %e, %n descriptor", 1),
                   "last offset must be a multiple of 16 bytes");
}

static void a_fill_lands_only_at_its_wait(Context *ctx)
{
    const char *format = "%%r: *i32 = buffer list=[2,8] stages=2 ring\n"
                         "buffer_copy %%at, %%all, %%ns, %%r, %%0, %%0 list=[1]\n copy_commit\n"
                         "buffer_copy %%ps, %%all, %%ns, %%r, %%1, %%0 list=[1]\n copy_commit\n"
                         "copy_wait %%r stages=%d\n %%y: i32[8] = buffer_load %%r, %%n, %%0 list=[1]";
    expect(ctx, format_string(ctx, format, 1), 0, "3 1 4 1 5 9 2 6");
    expect(ctx, format_string(ctx, format, 0), 1, "3 3 3 3 3 3 3 3");
    CHECK_CONTAINS(failure(ctx, format_string(ctx, format, 1), 1), "before the wait for its copy");
    CHECK_CONTAINS(failure(ctx, format_string(ctx, format, 0), 2), "from index 2");
}

static void a_tagged_copy_lands_at_a_wait_for_its_tag(Context *ctx)
{
    const char *format = "%%r: *i32 = buffer list=[2,8] stages=2\n %%a: i32 = const 128\n %%b: i32 = const 129\n"
                         "buffer_copy %%at, %%all, %%ns, %%r, %%0, %%0 list=[1]\n copy_commit %%a\n"
                         "buffer_copy %%ps, %%all, %%ns, %%r, %%1, %%0 list=[1]\n copy_commit %%b\n"
                         "copy_wait %%r, %%%s stages=8\n %%y: i32[8] = buffer_load %%r, %%n, %%0 list=[1]";
    expect(ctx, format_string(ctx, format, "a"), 0, "3 1 4 1 5 9 2 6");
    expect(ctx, format_string(ctx, format, "b"), 1, "3 3 3 3 3 3 3 3");
    CHECK_CONTAINS(failure(ctx, format_string(ctx, format, "a"), 1), "before the wait for its copy");
}

static void a_pipe_delivers_its_slots_in_order(Context *ctx)
{
    const char *format =
        "%%pipe: i32 = pipe stages=2\n %%r: *i32 = buffer list=[2,2,4] stages=2 axis=1 ring\n %%who: i1 = is_producer\n"
        "%%y: i32[8] = if %%who {\n for %%0, %%n, %%1 (%%k: i32) {\n"
        "%%slot: i32 = pipe_acquire %%pipe, %%r\n %%row: i64 = const 2\n"
        "%%offset: i64 = cast %%k\n %%rows: i32 = const 2\n %%columns: i32 = const 4\n"
        "ring_tma %%p, %%row, %%offset, %%r, %%slot, %%rows, %%columns\n pipe_commit %%pipe, %%r\n }\n yield %%x\n } "
        "else {\n"
        "%%3: i32 = const 3\n %%last: i32[8] = for %%0, %%3, %%1, %%x (%%k: i32, %%old: i32[8]) {\n"
        "%%slot: i32 = pipe_wait %%pipe, %%r\n %s\n %%t: i32[2,4] = buffer_load %%r, %%slot, %%0, %%0 list=[1,2]\n"
        "%%new: i32[8] = reshape %%t\n yield %%new\n }\n yield %%last\n }";
    const char *releasing = format_string(ctx, format, "pipe_release %pipe, %r");
    expect(ctx, releasing, 3, "4 1 5 9 5 9 2 6");
    CHECK_CONTAINS(failure(ctx, releasing, 2), "a commit that never comes");
    CHECK_CONTAINS(failure(ctx, format_string(ctx, format, ""), 3), "never released");
}

static void bad_accesses_are_caught(Context *ctx)
{
    const char *shifted = "%q: *i32[8] = addptr %at, %ns\n store %q, %all, %x";
    CHECK(!failure(ctx, shifted, 8));
    CHECK_CONTAINS(failure(ctx, shifted, 9),
                   "test.ir:15:2: out-of-bounds store of i32 at index 16, at byte 64 of 'memory', which "
                   "has 64 bytes (in element [7] of program (0, 0, 0))");
    CHECK_CONTAINS(failure(ctx, shifted, -1), "at byte -4 of 'memory'");
    const char *wild = "%a: i64 = cast %n\n %q: *i32 = bitcast %a\n %v: i32 = load %q, %yes, %0";
    CHECK_CONTAINS(failure(ctx, wild, 0), "at address 0x0, which this process may not read");
    CHECK_CONTAINS(failure(ctx, wild, -8192), "may not read");
    CHECK_CONTAINS(failure(ctx, wild, 2), "misaligned load");
    expect(ctx, "%a: i64[8] = bitcast %at\n %q: *i32[8] = bitcast %a\n %y: i32[8] = atomic %q, %all, %x", 0,
           "3 1 4 1 5 9 2 6");
}

static void false_promises_are_caught(Context *ctx)
{
    const char *multiple = "%j: i32[8] = add %i, %ns\n %h: i32[8] = hint %j hint=multiple_of list=[4]";
    CHECK(!failure(ctx, multiple, -4));
    CHECK_CONTAINS(failure(ctx, multiple, 6), "false hint: multiple_of promises 4, but 6 is not such a multiple");
    const char *wrapped = "%j: i32[8] = rem %i, %ns\n %h: i32[8] = hint %j hint=contiguous list=[4]";
    CHECK(!failure(ctx, wrapped, 4));
    CHECK_CONTAINS(failure(ctx, wrapped, 6), "breaks the run (in element [6]");
    const char *grouped = "%j: i32[8] = div %i, %ns\n %h: i32[8] = hint %j hint=constant list=[2]";
    CHECK(!failure(ctx, grouped, 4));
    CHECK_CONTAINS(failure(ctx, grouped, 3), "max_constancy promises 2");
    CHECK(!failure(ctx, "%m: *i32[2,4] = reshape %at\n %h: *i32[2,4] = hint %m hint=multiple_of list=[16,16]", 0));
    CHECK_CONTAINS(failure(ctx, "%m: i32[2,4] = reshape %i\n %h: i32[2,4] = hint %m hint=multiple_of list=[1,8]", 0),
                   "promises 8 along axis 1, but 4 is not");
    CHECK_CONTAINS(failure(ctx, "%c: i1 = lt %0, %n\n assume %c", 0), "false assumption");
    CHECK_CONTAINS(failure(ctx, "%c: i1[8] = lt %x, %ns\n assert %c text=\"small\"", 9),
                   "device assertion failed: small (in element [5]");
    CHECK_INT(ctx->fault, FAULT_ASSERTION);
}

static void a_wait_for_a_later_program_is_an_error(Context *ctx)
{
    const char *spin =
        "while {\n %old: i32 = atomic_cas %p, %yes, %1, %n\n %c: i1 = ne %old, %n\n yield %c\n } do {\n }";
    CHECK(!failure(ctx, spin, 3));
    CHECK_CONTAINS(failure(ctx, spin, 0), "this loop never ends");
}

static void prints_look_like_tritons(Context *ctx)
{
    Memory memory = initial;
    const char *body =
        "%s: i32[2] = slice %x\n print %s text=\" x: \"\n print %n, %8 text=\" \" hex\n print text=\" hi\"";
    CHECK_STRING(run_on(kernel_from(ctx, kernel_around(ctx, body)), &memory, sizeof memory, (int64_t[]){-1}),
                 "pid (0, 0, 0) idx (0) x: 3\n"
                 "pid (0, 0, 0) idx (1) x: 1\n"
                 "pid (0, 0, 0) idx () (operand 0) 0xffffffff\n"
                 "pid (0, 0, 0) idx () (operand 1) 0x00000008\n"
                 "pid (0, 0, 0) hi\n");
}

int main(void)
{
    IrTest *const tests[] = {blocks_share_out_the_programs,
                             a_pipe_delivers_its_slots_in_order,
                             tiles_move_and_combine,
                             loops_swap_what_they_carry,
                             atomics_take_turns,
                             boxes_pad_both_ends,
                             a_fill_lands_only_at_its_wait,
                             a_tagged_copy_lands_at_a_wait_for_its_tag,
                             bad_accesses_are_caught,
                             false_promises_are_caught,
                             a_wait_for_a_later_program_is_an_error,
                             prints_look_like_tritons};
    CHECK_INT(run_ir_tests(tests, COUNT_OF(tests)), 0);
    return test_status();
}
