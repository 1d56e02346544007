/* The naiad command. It knows the compiler only through naiad.h. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "files.h"
#include "naiad.h"
#include "options.h"

static const char help[] =
    "Naiad compiles kernels written in the Triton language.\n"
    "\n"
    "usage: naiad compile FILE --kernel NAME --signature SIGNATURE [OPTION...]\n"
    "       naiad explain FILE --kernel NAME --signature SIGNATURE [OPTION...]\n"
    "       naiad layout TILE LAYOUT [--svg | --color]\n"
    "       naiad cache [show | clear]\n"
    "       naiad enable | disable | doctor\n"
    "       naiad --help | --version\n"
    "\n"
    "compile writes the code; explain says how each load, store, dot and loop was compiled, and why.\n"
    "FILE is Python source, or - for standard input. It is read and never run.\n"
    "layout draws the banks of a tile such as 'fp16[16,64]' laid out as plain, swizzled or '64:+8', or its\n"
    "threads, given a layout from --emit layouts.\n"
    "enable has `import triton` give Naiad throughout a Python environment, until disable; doctor says what is in "
    "use.\n"
    "\n"
    "  --kernel NAME          the function to compile\n"
    "  --signature SIGNATURE  one entry for each parameter: a type, a type with a divisor, or a constant,\n"
    "                         as in '*fp16:16, i32:8, fp32, 64'\n"
    "  --target TARGET        sm_90 (the default), sm_80, sm_86, sm_89, sm_90_plain, sm_100, sm_100a, sm_120,\n"
    "                         gpu for the card in this machine, cpu or linalg\n"
    "  --unstructured FORM    for linalg: an access with no structure is a loop (the default) or a gather\n"
    "  --num-warps N          warps in a program (4)\n"
    "  --num-stages N         buffers for each pipelined load (3)\n"
    "  --max-registers N      registers for each thread\n"
    "  --shared-layout KIND   padded or swizzled, wherever the hardware allows (the best for each buffer)\n"
    "  --schedule LIST        optimizations to switch off or to force, as in -tma-stores,+persistence\n"
    "  --no-fp-fusion         never fuse a product into a sum\n"
    "  --no-line-info         leave source positions out of the PTX\n"
    "  --debug                keep device_assert\n"
    "  --sanitize-overflow    with --debug, assert that integers of under 64 bits do not wrap\n"
    "  --emit STAGE           what to write (ptx); with c, -o NAME gives NAME.h and NAME.c, which launch the\n"
    "                         kernel with nothing but the CUDA driver\n"
    "  --all                  explain every line, not only a screenful of the costliest\n"
    "  --json                 explain in JSON\n"
    "  -o, --output FILE      where to write it (standard output)\n"
    "\n"
    "The exit status is 0 on success, 1 for a fault in the input and 2 for wrong usage.\n"
    "\n"
    "Stages, in order:";

static int show_help(void)
{
    enum { STAGES_IN_A_ROW = 8 };
    fputs(help, stdout);
    const char *stage;
    for (size_t i = 0; (stage = naiad_stage_name(NAIAD_TARGET_SM_90, i)); i++)
        printf("%s%s", i % STAGES_IN_A_ROW ? " " : "\n  ", stage);
    return write_file("-", "\n") ? EXIT_SUCCESS : EXIT_BAD_INPUT;
}

/* Print and free the error, and give the exit status for it. */
static int report(naiad_error *error)
{
    int status = EXIT_BAD_INPUT;
    if (error->kind == NAIAD_ERROR_USAGE)
        status = misused("%s", error->report);
    else
        fprintf(stderr, "%s%s\n", error->path ? "" : "naiad: ", error->report);
    naiad_error_free(error);
    return status;
}

/* Standard output is for the code. */
static void print_message(void *data, naiad_message_kind kind, const char *text)
{
    (void)data;
    fprintf(stderr, "%s%s\n", kind == NAIAD_MESSAGE_WARNING ? "naiad: warning: " : "", text);
}

static naiad_kernel *create_kernel(naiad_runtime *runtime, const Options *options, const char *source, size_t size,
                                   naiad_error **error)
{
    naiad_definition definition = {
        .size = sizeof definition,
        .function = {.name = options->kernel,
                     .source = source,
                     .source_size = size,
                     .path = strcmp(options->file, "-") ? options->file : "<stdin>"},
        .signature = options->signature,
        .num_warps = options->num_warps,
        .num_stages = options->num_stages,
        .max_registers = options->max_registers,
        .no_fp_fusion = options->no_fp_fusion,
        .no_line_info = options->no_line_info,
        .debug = options->debug,
        .sanitize_overflow = options->sanitize_overflow,
        .shared_layout = options->shared_layout,
        .schedule = options->schedule,
    };
    return naiad_kernel_create(runtime, &definition, error);
}

/* Frees the text, or reports the error. */
static int deliver(char *text, naiad_error *error, const Options *options)
{
    if (!text)
        return report(error);
    bool written = write_file(options->output, text);
    naiad_text_free(text);
    return written ? EXIT_SUCCESS : EXIT_BAD_INPUT;
}

/* "dir/name", "dir/name.c" and "dir/name.h" all give the function `name`, in dir/name.h and dir/name.c. */
static int write_c(naiad_kernel *kernel, naiad_target target, const Options *options)
{
    char path[PATH_MAX];
    size_t length = strlen(options->output);
    const char *suffix = strrchr(options->output, '.');
    if (suffix && (!strcmp(suffix, ".c") || !strcmp(suffix, ".h")))
        length -= strlen(suffix);
    if (!strcmp(options->output, "-") || length + sizeof ".c" > sizeof path)
        return misused("--emit c needs -o NAME, and writes NAME.h and NAME.c");
    snprintf(path, sizeof path, "%.*s", (int)length, options->output);
    const char *slash = strrchr(path, '/');

    naiad_error *error = NULL;
    char *header = NULL, *source = NULL;
    if (!naiad_emit_c(kernel, target, slash ? slash + 1 : path, &header, &source, &error))
        return report(error);
    memcpy(path + length, ".c", sizeof ".c");
    bool written = write_file(path, source);
    memcpy(path + length, ".h", sizeof ".h");
    written = written && write_file(path, header);
    naiad_text_free(header);
    naiad_text_free(source);
    return written ? EXIT_SUCCESS : EXIT_BAD_INPUT;
}

static int write_code(naiad_kernel *kernel, naiad_target target, const Options *options)
{
    if (options->json || options->all)
        return misused(options->json ? "--json is for explain" : "--all is for explain");
    if (options->emit && !strcmp(options->emit, "c"))
        return write_c(kernel, target, options);
    naiad_error *error = NULL;
    char *text = naiad_emit(kernel, target, NULL, options->emit, &error);
    return deliver(text, error, options);
}

static int write_explanation(naiad_kernel *kernel, naiad_target target, const Options *options)
{
    if (options->emit)
        return misused("--emit is for compile");
    naiad_error *error = NULL;
    naiad_format format = options->json ? NAIAD_AS_JSON : options->all ? NAIAD_AS_FULL_TEXT : NAIAD_AS_TEXT;
    char *text = naiad_explain(kernel, target, NULL, format, &error);
    return deliver(text, error, options);
}

/* Returns 0, or what `misused` did. */
static int apply_unstructured(const char *form, naiad_target *target)
{
    if (*target != NAIAD_TARGET_LINALG)
        return misused("--unstructured is for --target linalg");
    if (!strcmp(form, "gather"))
        *target = NAIAD_TARGET_LINALG_GATHER;
    else if (strcmp(form, "loop") != 0)
        return misused("--unstructured takes 'loop' or 'gather', not '%s'", form);
    return 0;
}

typedef int Writer(naiad_kernel *kernel, naiad_target target, const Options *options);

static int kernel_command(naiad_runtime *runtime, int count, char **words, Writer *write)
{
    Options options = {.target = "sm_90", .output = "-"};
    int status = read_options(&options, count, words);
    if (status)
        return status;
    if (is_same_file(options.file, options.output))
        return misused("the output would replace the source, %s", options.file);
    naiad_error *error = NULL;
    naiad_target target;
    if (!naiad_target_parse(options.target, &target, &error))
        return report(error);
    status = options.unstructured ? apply_unstructured(options.unstructured, &target) : 0;
    if (status)
        return status;

    size_t size = 0;
    char *source = read_file(options.file, &size);
    if (!source)
        return EXIT_BAD_INPUT;
    naiad_kernel *kernel = create_kernel(runtime, &options, source, size, &error);
    free(source);
    if (!kernel)
        return report(error);
    status = write(kernel, target, &options);
    naiad_kernel_free(kernel);
    return status;
}

static int cache_command(naiad_runtime *runtime, int count, char **words)
{
    bool clearing = count == 1 && !strcmp(words[0], "clear");
    if (count > 1 || (count == 1 && !clearing && strcmp(words[0], "show") != 0))
        return misused("cache takes 'show' or 'clear', not '%s'", words[count - 1]);
    naiad_error *error = NULL;
    uint64_t entries = 0, bytes = 0;
    if (!naiad_cache_usage(runtime, &entries, &bytes, &error) || (clearing && !naiad_cache_clear(runtime, &error)))
        return report(error);
    const char *directory = naiad_cache_directory(runtime);
    if (directory[0])
        printf("%s: %s%" PRIu64 " %s, %" PRIu64 " bytes\n", directory, clearing ? "removed " : "", entries,
               entries == 1 ? "entry" : "entries", bytes);
    else
        puts("the cache is off");
    return EXIT_SUCCESS;
}

static int layout_command(int count, char **words)
{
    bool is_colored = isatty(STDOUT_FILENO) && !getenv("NO_COLOR");
    naiad_format format = is_colored ? NAIAD_AS_COLORED_TEXT : NAIAD_AS_TEXT;
    const char *given[2] = {0};
    int ngiven = 0;
    for (int i = 0; i < count; i++) {
        if (!strcmp(words[i], "--svg") || !strcmp(words[i], "--color"))
            format = !strcmp(words[i], "--svg") ? NAIAD_AS_SVG : NAIAD_AS_COLORED_TEXT;
        else if (!strncmp(words[i], "--", 2) || ngiven == 2)
            return misused("layout does not take '%s'", words[i]);
        else
            given[ngiven++] = words[i];
    }
    if (ngiven < 2)
        return misused("layout needs a tile and a layout, as in: naiad layout 'fp16[16,64]' '64:+8'");
    naiad_error *error = NULL;
    char *text = naiad_draw_layout(given[0], given[1], format, &error);
    return deliver(text, error, &(Options){.output = "-"});
}

/* These concern a Python environment: the one that this program was installed in, or else that of the PATH. */
static int python_command(int count, char **words)
{
    if (count > 1)
        return misused("%s takes no arguments", words[0]);
    char python[PATH_MAX] = "";
    ssize_t length = readlink("/proc/self/exe", python, sizeof python - sizeof "python3");
    char *slash = length > 0 ? strrchr(python, '/') : NULL;
    if (slash) {
        memcpy(slash + 1, "python3", sizeof "python3");
        execl(python, python, "-m", "naiad", words[0], (char *)NULL);
    }
    execlp("python3", "python3", "-m", "naiad", words[0], (char *)NULL);
    fprintf(stderr, "naiad: %s needs Python, and there is no python3\n", words[0]);
    return EXIT_BAD_INPUT;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return misused("no command was given");
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (!strcmp(argv[i], "--help") || !strcmp(argv[i], "-h"))
            return show_help();
    if (!strcmp(argv[1], "--version"))
        return printf("naiad %s\n", naiad_version()) < 0;
    if (!strcmp(argv[1], "layout"))
        return layout_command(argc - 2, argv + 2);
    if (!strcmp(argv[1], "enable") || !strcmp(argv[1], "disable") || !strcmp(argv[1], "doctor"))
        return python_command(argc - 1, argv + 1);
    Writer *write = !strcmp(argv[1], "compile") ? write_code : !strcmp(argv[1], "explain") ? write_explanation : NULL;
    if (!write && strcmp(argv[1], "cache") != 0)
        return misused("unknown command '%s'", argv[1]);

    naiad_error *error = NULL;
    naiad_runtime_options options = {.size = sizeof options, .on_message = print_message};
    naiad_runtime *runtime = naiad_runtime_create(&options, &error);
    if (!runtime)
        return report(error);
    int status =
        write ? kernel_command(runtime, argc - 2, argv + 2, write) : cache_command(runtime, argc - 2, argv + 2);
    naiad_runtime_free(runtime);
    return status;
}
