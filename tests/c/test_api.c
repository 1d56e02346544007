/* The promises of naiad.h, on the host's targets. */
#include "api_fixtures.h"
#include "support/context.h"

static const naiad_target host_targets[] = {NAIAD_TARGET_CHECK, NAIAD_TARGET_SIM_90, NAIAD_TARGET_SIM_80};
static _Alignas(16) float x[2048], y[2048];
static naiad_runtime *runtime;
static naiad_error *error;

static struct {
    int count;
    naiad_message_kind kind;
    char text[PATH_MAX];
} heard;

static void listen(void *data, naiad_message_kind kind, const char *text)
{
    CHECK(data == &heard);
    heard.count++;
    heard.kind = kind;
    snprintf(heard.text, sizeof heard.text, "%s", text);
}

static naiad_runtime *listening_runtime(const char *cache)
{
    naiad_runtime_options options = {
        .size = sizeof options, .cache_directory = cache, .on_message = listen, .message_data = &heard};
    heard.count = 0;
    return naiad_runtime_create(&options, &error);
}

static void test_every_alignment_is_right(naiad_target target)
{
    naiad_kernel *kernel = kernel_from(runtime, definition_of(AXPY_SOURCE, AXPY_SIGNATURE));
    CHECK_INT(naiad_kernel_argument_count(kernel), 4);
    for (size_t i = 0; i <= 4; i++)
        CHECK_INT(naiad_kernel_may_write(kernel, i), i == 1);
    static const int lengths[] = {1024, 1000, 1004, 1002, 1001, 1, 0};
    for (int i = 0; i < COUNT_OF(lengths); i++)
        for (int offset = 0; offset < 4; offset++)
            CHECK(axpy_is_right(kernel, target, x + offset, y + offset / 2, lengths[i], &error));
    require_no_error(error);
    naiad_kernel_free(kernel);
}

static void test_scalars_arrive_whole(naiad_target target)
{
    naiad_kernel *kernel = kernel_from(
        runtime, definition_of(KERNEL_SOURCE("def kernel(flag, Out, small, wide, short, half, double, brain, big, f):\n"
                                             "    values = flag, small, wide, short, half, double, brain, big, f\n"
                                             "    for i in tl.static_range(9):\n"
                                             "        tl.store(Out + i, values[i].to(tl.float64))\n"),
                               "i1, *fp64, i8, i64, u16, fp16, fp64, bf16, u32, fp32"));
    double out[9] = {0};
    naiad_argument arguments[] = {
        {.integer = 2},   {.pointer = out}, {.integer = -128}, {.integer = -5000000000}, {.integer = 65535},
        {.real = 2049.5}, {.real = 0.1},    {.real = 257.5},   {.integer = 4000000000},  {.real = 0.1}};
    const double expected[] = {1, -128, -5e9, 65535, 2050, 0.1, 258, 4e9, 0.1F};
    naiad_launch_options launch = grid_of(1);
    naiad_variant *variant = naiad_variant_get(kernel, target, arguments, &error);
    naiad_launch(variant, arguments, &launch, &error);
    require_no_error(error);
    for (int i = 0; i < COUNT_OF(out); i++)
        CHECK_THAT(out[i] == expected[i], "argument %d arrived as %g, not %g", i, out[i], expected[i]);

    arguments[2].integer = 128;
    CHECK(!naiad_launch(variant, arguments, &launch, &error));
    CHECK_ERROR(error, USAGE, "'small' is 128, which does not fit its type, i8");
    naiad_kernel_free(kernel);
}

static void test_buffers_bound_accesses(naiad_target target)
{
    naiad_kernel *kernel = kernel_from(runtime, definition_of(AXPY_SOURCE, AXPY_SIGNATURE));
    naiad_argument arguments[] = {{.pointer = x}, {.pointer = y}, {.real = 1}, {.integer = 100}};
    naiad_buffer buffers[4] = {{x, 400}, {y, 400}};
    naiad_launch_options launch = grid_of(1);
    launch.buffers = buffers;
    naiad_variant *variant = naiad_variant_get(kernel, target, arguments, &error);
    CHECK(naiad_launch(variant, arguments, &launch, &error));
    buffers[0].bytes = 396;
    CHECK(!naiad_launch(variant, arguments, &launch, &error));
    CHECK_ERROR(error, INPUT, "test.py:6:");
    naiad_kernel_free(kernel);
}

static void test_printing_and_assertions(naiad_target target)
{
    naiad_runtime *listening = listening_runtime("");
    naiad_definition definition = definition_of(KERNEL_SOURCE("def kernel(n):\n"
                                                              "    tl.static_print('early')\n"
                                                              "    tl.device_print('late', n)\n"
                                                              "    tl.device_assert(n < 50, 'too many')\n"),
                                                "i32");
    definition.debug = true;
    naiad_kernel *kernel = kernel_from(listening, definition);
    CHECK_STRING(heard.text, "early");
    naiad_argument n = {.integer = 43};
    naiad_launch_options launch = grid_of(1);
    CHECK(naiad_launch(naiad_variant_get(kernel, target, &n, &error), &n, &launch, &error));
    CHECK_CONTAINS(heard.text, "late: 43");
    CHECK(heard.kind == NAIAD_MESSAGE_OUTPUT && !strchr(heard.text, '\n'));
    n.integer = 51;
    CHECK(!naiad_launch(naiad_variant_get(kernel, target, &n, &error), &n, &launch, &error));
    CHECK_ERROR(error, ASSERTION, "too many");
    naiad_kernel_free(kernel);
    naiad_runtime_free(listening);
}

static void test_profile_on_request(void)
{
    setenv("NAIAD_PROFILE", "1", true);
    naiad_runtime *listening = listening_runtime("");
    unsetenv("NAIAD_PROFILE");
    naiad_kernel *kernel = kernel_from(listening, definition_of(AXPY_SOURCE, AXPY_SIGNATURE));
    CHECK(axpy_is_right(kernel, NAIAD_TARGET_SIM_90, x, y, 1024, &error));
    CHECK_INT(heard.count, 1);
    CHECK_CONTAINS(heard.text, "test.py:6");
    naiad_kernel_free(kernel);
    naiad_runtime_free(listening);
}

static void test_variants_are_shared_and_guarded(void)
{
    naiad_kernel *kernel = kernel_from(runtime, definition_of(AXPY_SOURCE, "*fp32:16, *fp32:16, fp32, i32:48, 512"));
    naiad_argument arguments[] = {{.pointer = x}, {.pointer = y}, {.real = 1}, {.integer = 64}};
    CHECK(!naiad_variant_find(kernel, NAIAD_TARGET_SIM_90, arguments));
    naiad_variant *aligned = naiad_variant_get(kernel, NAIAD_TARGET_SIM_90, NULL, &error);
    require_no_error(error);
    CHECK(naiad_variant_find(kernel, NAIAD_TARGET_SIM_90, arguments) == aligned);
    CHECK(!naiad_variant_find(kernel, NAIAD_TARGET_SIM_80, arguments));
    const naiad_variant_info *info = naiad_variant_describe(aligned);
    CHECK(info->arch == 90 && info->threads == 128 && !info->cuda_function);
    CHECK_CONTAINS(info->ptx, info->entry);

    naiad_launch_options launch = grid_of(1);
    arguments[1].pointer = y + 1;
    CHECK(!naiad_variant_find(kernel, NAIAD_TARGET_SIM_90, arguments));
    CHECK(!naiad_launch(aligned, arguments, &launch, &error));
    CHECK_ERROR(error, USAGE, "needs it aligned to 16 bytes");

    /* Code that assumes less is right for arguments that have more. */
    naiad_variant *general = naiad_variant_get(kernel, NAIAD_TARGET_SIM_90, arguments, &error);
    arguments[1].pointer = y;
    CHECK(general != aligned && naiad_launch(general, arguments, &launch, &error));
    naiad_kernel_free(kernel);
}

static void test_specialization_can_be_refused(void)
{
    naiad_value values[] = {
        {NAIAD_VARIABLE, .variable = {"*fp32", 0, NAIAD_SPECIALIZE_ONLY_ONE}},
        {NAIAD_VARIABLE, .variable = {"*fp32", 0, NAIAD_SPECIALIZE_NEVER}},
        {NAIAD_VARIABLE, .variable = {"fp32", 0, NAIAD_SPECIALIZE}},
        {NAIAD_VARIABLE, .variable = {"i32", 0, NAIAD_SPECIALIZE_NEVER}},
        {NAIAD_INT, .integer = AXPY_BLOCK},
    };
    naiad_definition definition = definition_of(AXPY_SOURCE, NULL);
    definition.values = values;
    definition.value_count = COUNT_OF(values);
    naiad_kernel *kernel = kernel_from(runtime, definition);
    CHECK(axpy_is_right(kernel, NAIAD_TARGET_SIM_90, x, y, 1024, &error));
    naiad_argument odd[] = {{.pointer = x + 1}, {.pointer = y + 3}, {.real = 1}, {.integer = 1}};
    CHECK(naiad_variant_find(kernel, NAIAD_TARGET_SIM_90, odd));
    CHECK(axpy_is_right(kernel, NAIAD_TARGET_SIM_90, x + 1, y + 3, 1, &error));
    naiad_kernel_free(kernel);
}

static void test_first_error_is_kept(void)
{
    naiad_definition definition = definition_of(KERNEL_SOURCE("def kernel(X):\n    tl.store(X, nothing)\n"), "*i32");
    naiad_launch_options launch = grid_of(1);
    naiad_kernel *kernel = naiad_kernel_create(runtime, &definition, &error);
    CHECK(!naiad_launch(naiad_variant_get(kernel, NAIAD_TARGET_CHECK, NULL, &error), NULL, &launch, &error));
    CHECK(!naiad_emit(kernel, NAIAD_TARGET_SM_90, NULL, NULL, &error));
    REQUIRE(error);
    CHECK_STRING(error->path, "test.py");
    CHECK(error->line == 5 && error->column == 17);
    CHECK_CONTAINS(error->message, "nothing");
    CHECK_ERROR(error, INPUT, "    tl.store(X, nothing)\n");

    CHECK(!naiad_kernel_create(runtime, &definition, NULL));
    CHECK(!naiad_launch(NULL, NULL, &launch, &error));
    CHECK_ERROR(error, USAGE, "the variant is NULL");
    naiad_kernel_free(NULL);
    naiad_runtime_free(NULL);
    naiad_text_free(NULL);
}

static void check_refused(naiad_definition definition, const char *part)
{
    CHECK(!naiad_kernel_create(runtime, &definition, &error));
    CHECK_ERROR(error, USAGE, part);
}

static void test_wrong_definitions(void)
{
    const naiad_definition good = definition_of(AXPY_SOURCE, AXPY_SIGNATURE);
    naiad_definition bad = good;
    bad.num_warps = 3;
    check_refused(bad, "num_warps must be a power of two");
    bad = good, bad.num_stages = -1;
    check_refused(bad, "num_stages");
    bad = good, bad.max_registers = 1000;
    check_refused(bad, "registers");
    bad = good, bad.size = 0;
    check_refused(bad, "size field");
    bad = good, bad.function.source = NULL;
    check_refused(bad, "needs a name and a source");
    bad = good, bad.value_count = 1;
    check_refused(bad, "not both");
}

static void test_structs_of_other_versions(void)
{
    struct {
        naiad_definition known;
        int64_t unknown;
    } newer = {definition_of(AXPY_SOURCE, AXPY_SIGNATURE), 0};
    newer.known.size = sizeof newer;
    naiad_kernel_free(naiad_kernel_create(runtime, &newer.known, &error));
    require_no_error(error);
    newer.unknown = 1;
    CHECK(!naiad_kernel_create(runtime, &newer.known, &error));
    CHECK_ERROR(error, USAGE, "does not know");

    naiad_definition older = newer.known;
    older.size = offsetof(naiad_definition, num_warps);
    older.num_warps = 3;
    naiad_kernel_free(kernel_from(runtime, older));
}

static void test_wrong_launches(void)
{
    naiad_kernel *kernel = kernel_from(runtime, definition_of(AXPY_SOURCE, AXPY_SIGNATURE));
    naiad_argument arguments[] = {{.pointer = x}, {.pointer = y}, {.real = 1}, {.integer = 64}};
    naiad_variant *variant = naiad_variant_get(kernel, NAIAD_TARGET_CHECK, arguments, &error);
    naiad_launch_options launch = grid_of(-1);
    x[0] = 1, y[0] = 0;
    CHECK(naiad_launch(variant, arguments, &launch, &error) && y[0] == 0);
    launch.grid[0] = 1, launch.grid[2] = 65536;
    CHECK(!naiad_launch(variant, arguments, &launch, &error));
    CHECK_ERROR(error, USAGE, "65536 programs along axis 2");
    launch = grid_of(1);
    CHECK(!naiad_launch(variant, NULL, &launch, &error));
    CHECK_ERROR(error, USAGE, "the kernel takes 4");
    CHECK(!naiad_launch(naiad_variant_get(kernel, NAIAD_TARGET_SM_80, NULL, &error), arguments, &launch, &error));
    CHECK_ERROR(error, USAGE, "sm_80 cannot be launched");
    CHECK(!naiad_variant_get(kernel, NAIAD_TARGET_LINALG, NULL, &error));
    CHECK_ERROR(error, USAGE, "Linalg is only written as text");
    CHECK(!naiad_variant_get(kernel, 0, NULL, &error));
    CHECK_ERROR(error, USAGE, "0 is not a target");
    naiad_kernel_free(kernel);
}

static void test_every_stage_has_text(void)
{
    naiad_kernel *kernel = kernel_from(runtime, definition_of(AXPY_SOURCE, AXPY_SIGNATURE));
    static const char *const names[] = {"check", "sim", "sm_80", "linalg", "linalg:gather"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        naiad_target target = 0;
        CHECK(naiad_target_parse(names[i], &target, &error));
        CHECK_STRING(naiad_stage_name(target, 0), "front");
        const char *stage;
        for (size_t index = 0; (stage = naiad_stage_name(target, index)); index++) {
            char *text = naiad_emit(kernel, target, NULL, stage, &error);
            CHECK_CONTAINS(text, !strcmp(stage, "ptx")        ? "st.global"
                                 : !strcmp(stage, "mlir")     ? "memref.copy"
                                 : !strcmp(stage, "schedule") ? "warps: 4"
                                                              : "store");
            naiad_text_free(text);
        }
    }
    CHECK(!naiad_emit(kernel, NAIAD_TARGET_CHECK, NULL, "ptx", &error));
    CHECK_ERROR(error, USAGE, "unknown stage 'ptx'; this target has front");
    CHECK(!naiad_target_parse("sm_75", &(naiad_target){0}, &error));
    CHECK_ERROR(error, USAGE, "unknown target 'sm_75'");
    naiad_kernel_free(kernel);
}

static void test_unwritable_cache_warns_once(void)
{
    naiad_runtime *listening = listening_runtime("/dev/null/cache");
    naiad_kernel *kernel = kernel_from(listening, definition_of(AXPY_SOURCE, AXPY_SIGNATURE));
    CHECK(axpy_is_right(kernel, NAIAD_TARGET_SIM_90, x, y, 1024, &error));
    CHECK(axpy_is_right(kernel, NAIAD_TARGET_SIM_80, x, y, 1024, &error));
    CHECK(heard.count == 1 && heard.kind == NAIAD_MESSAGE_WARNING);
    CHECK_CONTAINS(heard.text, "cannot write to the cache in /dev/null/cache");
    naiad_kernel_free(kernel);
    naiad_runtime_free(listening);
}

int main(void)
{
    setenv("NAIAD_VERIFY", "1", true);
    runtime = runtime_with_cache("");
    unsetenv("NAIAD_VERIFY");
    CHECK_STRING(naiad_version(), NAIAD_VERSION);
    for (int i = 0; i < COUNT_OF(host_targets); i++) {
        test_every_alignment_is_right(host_targets[i]);
        test_scalars_arrive_whole(host_targets[i]);
        test_buffers_bound_accesses(host_targets[i]);
        test_printing_and_assertions(host_targets[i]);
    }
    test_profile_on_request();
    test_variants_are_shared_and_guarded();
    test_specialization_can_be_refused();
    test_first_error_is_kept();
    test_wrong_definitions();
    test_structs_of_other_versions();
    test_wrong_launches();
    test_every_stage_has_text();
    naiad_runtime_free(runtime);
    test_unwritable_cache_warns_once();
    require_no_error(error);
    return test_status();
}
