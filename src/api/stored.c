#include "api/stored.h"

#include <string.h>

#include "ir/print.h"

/* A hash of the compiler's own sources, which the build generates. */
extern const char build_identity[];

_Static_assert(sizeof(GpuOptions) == 40, "a new option belongs in compilation_key");
_Static_assert((sizeof(GpuProgram) - sizeof(GridRule)) / sizeof(void *) == 12,
               "a new result belongs in pack_results and unpack_results");

static void add_string(Text *text, const char *string)
{
    text_append(text, string, strlen(string) + 1);
}

static void add_path(Text *text, const char *path, const char *movable_folder)
{
    bool moves = movable_folder && !strncmp(path, movable_folder, strlen(movable_folder));
    text_add(text, moves ? "within " : "at ");
    add_string(text, moves ? path + strlen(movable_folder) : path);
}

/* Positions reach the PTX, in its line table and in the messages of assertions. */
static void add_positions(Text *text, const Block *block, const char *movable_folder, const Source **current)
{
    FOR_INSTS(inst, block) {
        for (const Loc *at = inst->loc; at; at = at->caller) {
            if (at->source != *current)
                add_path(text, at->source->path, movable_folder);
            *current = at->source;
            const int position[] = {at->line, at->column};
            text_append(text, (const char *)position, sizeof position);
        }
        text_add(text, "\n");
        for (int i = 0; i < inst->nblocks; i++)
            add_positions(text, inst->blocks[i], movable_folder, current);
    }
}

Digest compilation_key(const Compilation *c, const char *movable_folder)
{
    const Kernel *kernel = c->kernel;
    const GpuOptions *gpu = c->gpu;
    Text text = {.ctx = kernel->ctx};
    const Target *target = &c->target;
    text_printf(&text, "%s %d %s %d %x %d\n", build_identity, target->arch, target->ptx_target, target->ptx_version,
                target->features, target->smem_per_cta);
    text_printf(&text, "%d %d %d %d %llx %llx %d %d %d %d\n", gpu->num_warps, gpu->num_stages, gpu->max_registers,
                gpu->shared_layout, gpu->overrides.off, gpu->overrides.forced, gpu->fuse_products, gpu->line_info,
                gpu->is_dependent, gpu->alternative);
    print_kernel(&text, kernel, NULL, NULL);
    text_append(&text, (const char *)kernel->facts, (size_t)kernel->body->nparams * sizeof *kernel->facts);
    text_append(&text, (const char *)kernel->alias_class, (size_t)kernel->body->nparams * sizeof(int));
    add_positions(&text, kernel->body, movable_folder, &(const Source *){NULL});
    return sha256(text.data, text.size);
}

Digest text_key(Context *ctx, const char *key)
{
    const char *whole = format_string(ctx, "text %s %s", build_identity, key);
    return sha256(whole, strlen(whole));
}

/* This, the tensor maps, the facts that matter, the entry's name and the PTX. Remarks and costs are made afresh when
 * wanted. */
typedef struct {
    int threads, shared_bytes, nmaps, is_dependent;
    GridRule grid;
} Counts;

Bytes pack_results(const Compilation *c)
{
    const GpuProgram *program = &c->program;
    Counts counts = {program->threads, program->shared_bytes, program->nmaps, program->is_dependent, program->grid};
    Text text = {.ctx = c->kernel->ctx};
    text_append(&text, (const char *)&counts, sizeof counts);
    text_append(&text, (const char *)program->maps, (size_t)program->nmaps * sizeof *program->maps);
    text_append(&text, (const char *)c->matter, (size_t)c->kernel->body->nparams);
    add_string(&text, program->entry);
    add_string(&text, program->ptx);
    return (Bytes){text.data, text.size};
}

/* NULL if there are too few bytes left. */
static const char *take(Bytes *rest, size_t size)
{
    if (size > rest->size)
        return NULL;
    rest->data += size;
    rest->size -= size;
    return rest->data - size;
}

static const char *take_string(Bytes *rest)
{
    return take(rest, strnlen(rest->data, rest->size) + 1);
}

bool unpack_results(Compilation *c, Bytes packed)
{
    Counts counts;
    const char *start = packed.data ? take(&packed, sizeof counts) : NULL;
    if (!start)
        return false;
    memcpy(&counts, start, sizeof counts);
    size_t map_bytes = (size_t)counts.nmaps * sizeof(TensorMapPlan);
    const char *maps = counts.nmaps >= 0 ? take(&packed, map_bytes) : NULL;
    if (!maps)
        return false;
    c->program = (GpuProgram){.threads = counts.threads,
                              .shared_bytes = counts.shared_bytes,
                              .maps = duplicate(c->kernel->ctx, maps, map_bytes),
                              .nmaps = counts.nmaps,
                              .grid = counts.grid,
                              .is_dependent = counts.is_dependent};
    c->matter = (const uint8_t *)take(&packed, (size_t)c->kernel->body->nparams);
    c->program.entry = take_string(&packed);
    c->program.ptx = take_string(&packed);
    return c->matter && c->program.entry && c->program.ptx && !packed.size;
}
