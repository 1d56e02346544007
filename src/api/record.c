#include "api/record.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "ir/print.h"
#include "support/bits.h"

void record_compilation(Context *ctx, const naiad_kernel *kernel, const naiad_argument *arguments)
{
    const GpuOptions *options = &kernel->options;
    Text text = {.ctx = ctx};
    text_printf(&text, RECORDED_OPTIONS "\n", options->num_warps, options->num_stages, options->max_registers,
                (int)options->shared_layout, options->fuse_products, options->is_dependent, options->overrides.off,
                options->overrides.forced);
    for (int i = 0; i < kernel->nparameters; i++)
        text_printf(&text, RECORDED_PARAMETER "\n", kernel->parameters[i].watched,
                    argument_facts(kernel->parameters, arguments, i), kernel->ir->alias_class[i]);
    print_kernel(&text, kernel->ir, NULL, NULL);

    const char *name = kernel->ir->name;
    Digest digest = sha256(text.data, text.size);
    const char *path = format_string(ctx, "%s/%.*s-%02x%02x%02x%02x.ir", kernel->runtime->record_directory,
                                     min_int((int)strcspn(name, "/"), 100), name, digest.bytes[0], digest.bytes[1],
                                     digest.bytes[2], digest.bytes[3]);
    FILE *file = fopen(path, "w");
    bool is_written = file && fputs(text_string(&text), file) != EOF;
    if (!file || fclose(file) || !is_written)
        fail_as(ctx, FAULT_SYSTEM, NULL, "NAIAD_RECORD: cannot write %s: %s", path, strerror(errno));
}
