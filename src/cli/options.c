#include "options.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One of the three places is set. */
typedef struct {
    const char *name;
    const char **text;
    int *number;
    bool *flag;
} Option;

int misused(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fputs("naiad: ", stderr);
    vfprintf(stderr, format, args);
    fputs("\nSee 'naiad --help'.\n", stderr);
    va_end(args);
    return EXIT_BAD_USAGE;
}

/* Of a word such as "--kernel" or "--kernel=add". All is NULL if there is no such option. */
static Option find_option(Options *options, const char *word)
{
    const Option table[] = {
        {"--kernel", .text = &options->kernel},
        {"--signature", .text = &options->signature},
        {"--target", .text = &options->target},
        {"--emit", .text = &options->emit},
        {"--unstructured", .text = &options->unstructured},
        {"--shared-layout", .text = &options->shared_layout},
        {"--schedule", .text = &options->schedule},
        {"--output", .text = &options->output},
        {"-o", .text = &options->output},
        {"--num-warps", .number = &options->num_warps},
        {"--num-stages", .number = &options->num_stages},
        {"--max-registers", .number = &options->max_registers},
        {"--no-fp-fusion", .flag = &options->no_fp_fusion},
        {"--no-line-info", .flag = &options->no_line_info},
        {"--debug", .flag = &options->debug},
        {"--sanitize-overflow", .flag = &options->sanitize_overflow},
        {"--json", .flag = &options->json},
        {"--all", .flag = &options->all},
        {0},
    };
    size_t length = strcspn(word, "=");
    const Option *option = table;
    while (option->name && (strlen(option->name) != length || strncmp(option->name, word, length) != 0))
        option++;
    return *option;
}

static int set_option(const Option *option, const char *value)
{
    if (option->flag) {
        *option->flag = true;
        return value ? misused("%s takes no value", option->name) : 0;
    }
    if (!value)
        return misused("%s needs a value", option->name);
    if (option->text) {
        *option->text = value;
        return 0;
    }
    char *end = NULL;
    long number = strtol(value, &end, 10);
    if (*end || number < 1 || number > INT_MAX)
        return misused("%s takes a positive integer, not '%s'", option->name, value);
    *option->number = (int)number;
    return 0;
}

int read_options(Options *options, int count, char **words)
{
    bool only_files = false;
    for (int i = 0; i < count; i++) {
        const char *word = words[i];
        if (!only_files && !strcmp(word, "--")) {
            only_files = true;
            continue;
        }
        if (only_files || word[0] != '-' || !word[1]) {
            if (options->file)
                return misused("one file at a time: both '%s' and '%s' were given", options->file, word);
            options->file = word;
            continue;
        }
        Option option = find_option(options, word);
        if (!option.text && !option.number && !option.flag)
            return misused("unknown option '%s'", word);
        const char *value = strchr(word, '=');
        if (value)
            value++;
        else if (!option.flag && i + 1 < count)
            value = words[++i];
        int status = set_option(&option, value);
        if (status)
            return status;
    }
    if (!options->file)
        return misused("no file was given");
    if (!options->kernel)
        return misused("--kernel is required");
    return options->signature ? 0 : misused("--signature is required");
}
