/* Tensor maps, from the IR's values to a bulk copy, and persistent grids: in the simulator, through the driver, and
 * ahead of time. */
#include <dlfcn.h>

#include "api_fixtures.h"
#include "ir/builder.h"
#include "mock.h"
#include "runtime/device.h"
#include "runtime/host.h"
#include "runtime/standalone.h"

/* Copies the 8 by 8 box at row 2 and column 8, swizzled as it lies in shared memory, to `out`. Then adds the
 * number of blocks, and the grid's extents. */
static const char ptx[] =
    ".version 8.0\n.target sm_90a\n.address_size 64\n"
    ".extern .shared .align 1024 .b8 shared[];\n"
    ".visible .entry copy(.param .u64 in, .param .u64 out, .param .u32 rows, .param .u16 quads,\n"
    "                     .param .u32 grid_x, .param .u32 grid_y, .param .u32 grid_z, .param .u32 counter,\n"
    "                     .param .align 64 .b8 map[128])\n"
    "{\n"
    ".reg .pred p; .reg .b32 tile, bar, t, x; .reg .b64 m, to, wide;\n"
    "mov.u32 tile, shared; add.u32 bar, tile, 256; mov.u32 t, %tid.x; setp.eq.u32 p, t, 0;\n"
    "mov.u64 m, map; cvta.param.u64 m, m;\n"
    "@p mbarrier.init.shared::cta.b64 [bar], 1;\n"
    "fence.proxy.async.shared::cta; bar.sync 0; griddepcontrol.wait;\n"
    "@p mbarrier.arrive.expect_tx.shared::cta.b64 _, [bar], 256;\n"
    "@p cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [m, {8, 2}], [bar];\n"
    "wait: mbarrier.try_wait.parity.shared::cta.b64 p, [bar], 0; @!p bra wait;\n"
    "shl.b32 t, t, 2; add.u32 tile, tile, t; ld.shared.b32 x, [tile];\n"
    "ld.param.u64 to, [out]; cvt.u64.u32 wide, t; add.u64 to, to, wide; st.global.b32 [to], x;\n"
    ".reg .b32 n<4>; setp.eq.u32 p, t, 0;\n"
    "mov.u32 n0, %nctaid.x; ld.param.u32 n1, [grid_x]; ld.param.u32 n2, [grid_y]; ld.param.u32 n3, [grid_z];\n"
    "cvt.rn.f32.u32 n0, n0; cvt.rn.f32.u32 n1, n1; cvt.rn.f32.u32 n2, n2; cvt.rn.f32.u32 n3, n3;\n"
    "@p st.global.v4.b32 [to + 256], {n0, n1, n2, n3};\n"
    "ret;\n}\n";

enum { ROWS = 9, QUADS = 3, STRIDE = 8 * QUADS, THREADS = 64, SHARED_BYTES = 264 };
enum { CARD_BLOCKS = 128 }; /* of the mock's 132 multiprocessors: the grid's 210 programs take two rounds either way */

static _Alignas(16) float in[ROWS][STRIDE], out[THREADS + 4];
static const Parameter parameters[] = {{"in", TY_PTR, TY_F32, 0, 0},
                                       {"out", TY_PTR, TY_F32, 0, 0},
                                       {"rows", .scalar = TY_I32},
                                       {"quads", .scalar = TY_I16}};
static TensorMapPlan map = {.base = 0, .rank = 2, .box = {8, 8}, .swizzle_bytes = 32};
static const LaunchPlan plan = {.parameters = parameters, .nparameters = 4};
static naiad_argument arguments[] = {{.pointer = in}, {.pointer = out}, {.integer = ROWS}, {.integer = QUADS}};
static const naiad_launch_options options = {.size = sizeof options, .grid = {5, 6, 7}, .trust_pointers = true};

/* Sets the map's extents to rows by 4 * quads, and its stride to twice that. */
static Kernel *plan_from_ir(Context *ctx)
{
    const Type types[] = {pointer_type(TY_F32), pointer_type(TY_F32), scalar_type(TY_I32), scalar_type(TY_I16)};
    Kernel *kernel = new_kernel(ctx, "copy", COUNT_OF(types), types);
    Builder b = {.kernel = kernel, .block = kernel->body};
    Value *rows = kernel->body->params[2], *quads = build_cast(&b, kernel->body->params[3], TY_I32);
    Value *columns = build_binary(&b, OP_MUL, quads, build_int(&b, quads->type, 4));
    Value *stride = build_cast(&b, build_binary(&b, OP_MUL, build_int(&b, quads->type, 2), columns), TY_I64);
    CHECK(as_product(kernel, columns, &map.extents[0]) && as_product(kernel, rows, &map.extents[1]));
    CHECK(as_product(kernel, stride, &map.strides[1]));

    HostProduct unused;
    CHECK(!as_product(kernel, build_binary(&b, OP_ADD, rows, columns), &unused));
    CHECK(!as_product(kernel, build_cast(&b, rows, TY_I8), &unused));
    CHECK(!as_product(kernel, build(&b, OP_PROGRAM_ID, rows->type, 0, NULL, NULL), &unused));
    return kernel;
}

static void check_box(int blocks)
{
    CHECK(out[THREADS] == (float)blocks && out[THREADS + 1] == 5 && out[THREADS + 2] == 6 && out[THREADS + 3] == 7);
    for (int i = 0; i < THREADS; i++) {
        int row = 2 + i / 8, column = 8 + (i % 8 ^ i / 32 * 4);
        CHECK(row < arguments[2].integer && column < 4 * QUADS ? out[i] == in[row][column] : out[i] == 0);
    }
    memset(out, 0, sizeof out);
}

static const LaunchRecipe *recipe_of(Context *ctx)
{
    LaunchRecipe recipe = {.narguments = 4,
                           .maps = map_recipes(ctx, parameters, &map, 1),
                           .nmaps = 1,
                           .grid.residents = 1,
                           .threads = THREADS,
                           .shared_bytes = SHARED_BYTES,
                           .is_dependent = true};
    return duplicate(ctx, &recipe, sizeof recipe);
}

static void simulate(Context *ctx, void *given)
{
    HostLaunch launch = {.plan = &plan, .arguments = given, .options = &options};
    host_simulate(ctx, sim_parse(ctx, ptx, NULL), recipe_of(ctx), &launch);
}

static void check_refused(Context *ctx, int index, naiad_argument argument, const char *part)
{
    naiad_argument *changed = duplicate(ctx, arguments, sizeof arguments);
    changed[index] = argument;
    if (CHECK(!context_run(ctx, simulate, changed)))
        CHECK_CONTAINS(ctx->message, part);
}

static void launch_through_driver(Context *ctx)
{
    Driver driver = driver_load(ctx);
    DeviceCode code = {.device = device_open(ctx, &driver, &plan, NULL)};
    device_prepare(ctx, &code, recipe_of(ctx));
    device_load(ctx, &code, &(CodeImages){ptx, "copy", NULL});
    /* A map is encoded again only when the array that it describes changes. */
    static const int rows[] = {ROWS, ROWS, ROWS - 3, ROWS - 3, ROWS}, encoded[] = {1, 1, 2, 2, 3};
    for (int i = 0; i < COUNT_OF(rows); i++) {
        arguments[2].integer = rows[i];
        device_launch(ctx, &code, &plan, arguments, &options, NULL);
        check_box(CARD_BLOCKS);
        CHECK_INT(mock_cuda()->encoded_maps, encoded[i]);
    }
    /* When the counters have run out, each program gets a CTA. */
    memset(code.function.counters->streams, 0xff, sizeof code.function.counters->streams);
    device_launch(ctx, &code, &plan, arguments, &options, NULL);
    check_box(5 * 6 * 7);
    device_unload(&code);
}

static void launch_ahead_of_time(Context *ctx, const Kernel *kernel)
{
    naiad_variant_info info = {
        .entry = "copy", .ptx = ptx, .target = "sm_90", .threads = THREADS, .shared_bytes = SHARED_BYTES};
    Text source = {.ctx = ctx};
    write_standalone_source(
        &source, &(Standalone){"copy", kernel, &(StandaloneVariant){&plan, &info, *recipe_of(ctx), false, false, {0}},
                               .nvariants = 1});

    Path directory = temporary_directory(), library = path_in(directory.text, "copy.so");
    setenv("LIBRARY", library.text, true);
    FILE *compiler = popen("cc -Wall -Wextra -Werror -shared -fPIC -x c - -o \"$LIBRARY\" -ldl", "w");
    REQUIRE(compiler && fputs(text_string(&source), compiler) != EOF && !pclose(compiler));
    void *loaded = dlopen(library.text, RTLD_NOW), *symbol = loaded ? dlsym(loaded, "copy") : NULL;
    REQUIRE(symbol);
    int (*copy)(void *, unsigned, unsigned, unsigned, float *, float *, int32_t, int16_t);
    memcpy(&copy, &symbol, sizeof symbol);
    CHECK_INT(copy(NULL, 5, 6, 7, in[0], out, -ROWS, QUADS), 0);
    CHECK_INT(copy(NULL, 5, 6, 7, in[0], out, ROWS, QUADS), 0);
    remove_tree(directory.text);
}

/* Launches that may run at once never share one, even when they run out. */
static void check_counters(Context *ctx)
{
    Counters *counters = NEW(ctx, Counters);
    bool *is_taken = NEW_ARRAY(ctx, bool, NAIAD_COUNTERS);
    int given = 0;
    for (uint64_t i = 0; i < NAIAD_COUNTERS; i++) {
        const uint32_t numbers[] = {stream_counter(counters, 7 * i), captured_counter(counters)};
        CHECK_INT(stream_counter(counters, 7 * i), numbers[0]);
        for (int j = 0; j < COUNT_OF(numbers); j++) {
            REQUIRE(numbers[j] < NAIAD_COUNTERS && !is_taken[numbers[j]]);
            is_taken[numbers[j]] = numbers[j];
            given += numbers[j] != 0;
        }
    }
    CHECK_INT(given, NAIAD_COUNTERS - 1);
}

static void run_tests(Context *ctx, void *data)
{
    (void)data;
    for (int i = 0; i < ROWS * STRIDE; i++)
        in[i / STRIDE][i % STRIDE] = (float)(i + 1);
    const Kernel *kernel = plan_from_ir(ctx);
    simulate(ctx, arguments);
    check_box(3);
    launch_through_driver(ctx);
    launch_ahead_of_time(ctx, kernel);
    check_box(CARD_BLOCKS);
    CHECK_INT(mock_cuda()->dependent_launches, mock_cuda()->launches);

    check_refused(ctx, 0, (naiad_argument){.pointer = in[0] + 1}, "'in', must be aligned to 16 bytes");
    /* The kernel is to do without a map whose stride no map can have. */
    map.strides[1].constant = 6;
    simulate(ctx, arguments);
    launch_ahead_of_time(ctx, kernel);
    check_counters(ctx);
}

int main(void)
{
    return test_in_context(run_tests);
}
