/* The options of the commands that compile a kernel. */
#ifndef NAIAD_CLI_OPTIONS_H
#define NAIAD_CLI_OPTIONS_H

#include <stdbool.h>

enum { EXIT_BAD_INPUT = 1, EXIT_BAD_USAGE = 2 };

typedef struct {
    const char *file, *kernel, *signature, *target, *emit, *shared_layout, *schedule, *unstructured, *output;
    int num_warps, num_stages, max_registers;
    bool no_fp_fusion, no_line_info, debug, sanitize_overflow, json, all;
} Options;

/* Print the complaint and where to find help, and return EXIT_BAD_USAGE. */
int misused(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Read the words after the command. Returns 0, or what `misused` did. */
int read_options(Options *options, int count, char **words);

#endif
