/* A whole kernel: its entry, its body, and the passes over the finished code. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/explain/costs.h"
#include "gpu/explain/remarks.h"
#include "gpu/gpu.h"
#include "gpu/lower/arithmetic.h"
#include "gpu/lower/copies.h"
#include "gpu/lower/debug.h"
#include "gpu/lower/global.h"
#include "gpu/lower/shared.h"
#include "gpu/lower/sync.h"
#include "gpu/lower/tensor_memory.h"
#include "gpu/lower/tma.h"
#include "gpu/schedule/candidates.h"
#include "gpu/schedule/prefetches.h"
#include "ir/print.h"

/* PTX names are ASCII, and a few are reserved. */
static const char *entry_name(Context *ctx, const char *name)
{
    static const char reserved[] = " A7 WARP_SZ function_name inlined_at vprintf ";
    Text text = {.ctx = ctx};
    if (strlen(name) < 2 || !isalpha((unsigned char)name[name[0] == '_']) ||
        strstr(reserved, format_string(ctx, " %s ", name)))
        text_add(&text, "kernel_");
    for (; *name; name++) {
        unsigned char byte = (unsigned char)*name;
        if (byte < 0x80 && (isalnum(byte) || byte == '_'))
            text_append(&text, name, 1);
        else
            text_printf(&text, "_%02x", byte);
    }
    return text_string(&text);
}

static Text load_parameters(Lowering *l)
{
    Code *c = l->code;
    Text declarations = {.ctx = l->ctx};
    const Block *body = l->kernel->body;
    for (int i = 0; i < body->nparams; i++) {
        const Value *param = body->params[i];
        int bytes = scalar_bytes(param->type.scalar);
        text_printf(&declarations, "%s\n\t.param .u%d __parameter_%d", i ? "," : "", 8 * bytes, i);
        Reg *reg = compute(c, element_width(bytes), spell(c, "ld.param.u%d $, [__parameter_%d]", 8 * bytes, i), NULL,
                           NULL, NULL);
        reg->ones &= ~low_mask(l->plan->facts[param->id].proved.zeros);
        define_scalar(l, param, param->type.scalar == TY_I1 ? any_bit_of(c, reg, 0xFF) : reg);
    }
    for (int axis = 0; takes_grid_parameters(l->schedule) && axis < 3; axis++)
        text_printf(&declarations, ",\n\t.param .u32 __grid_%d", axis);
    if (takes_grid_parameters(l->schedule))
        text_add(&declarations, ",\n\t.param .u32 __counter");
    for (int axis = 0; l->schedule->fit.is_offset && axis < 3; axis++)
        text_printf(&declarations, ",\n\t.param .u32 __first_%d", axis);
    for (int i = 0; l->schedule->fit.widening && i < BOX_PARAMETERS; i++)
        text_printf(&declarations, ",\n\t.param .u32 __launched_%d", i);
    return declarations;
}

static void identify_thread(Lowering *l, int threads)
{
    Code *c = l->code;
    l->thread = compute(c, B32, "mov.u32 $, %tid.x", NULL, NULL, NULL);
    l->thread->ones = low_mask(bit_length((uint64_t)threads - 1));
    l->warp = shuffle(c, "idx", shift_by(c, l->thread, -LANE_BITS), constant(c, B32, 0));
    l->warp->ones = l->thread->ones >> LANE_BITS;
    l->shared_base = compute(c, B32, "mov.u32 $, " SHARED_SYMBOL, NULL, NULL, NULL);
}

/* The layouts, and the last choices, which depend on them. */
static const Plan *place_tiles(Kernel *kernel, Schedule *s)
{
    propose_tma_stores(kernel, s);
    const Plan *layouts = plan_layouts(kernel, s->target->tuning, thread_bit_count(s));
    confirm_tma_stores(s, layouts);
    choose_prefetches(s, layouts, kernel->body);
    return layouts;
}

static const char *lower_kernel(Lowering *l)
{
    Text parameters = load_parameters(l);
    identify_thread(l, cta_threads(l->schedule));
    allocate_tensor_memory(l);
    if (l->schedule->fit.is_cluster)
        open_mailboxes(l);
    lower_block(l, l->kernel->body);
    wait_for_earlier_launch(l);
    if (!l->schedule->partitions.has_producer)
        free_tensor_memory(l);
    if (l->tma->map_store)
        release_maps(l);
    for (int i = 0; i < l->tma->maps.count; i++)
        text_printf(&parameters, ",\n\t.param .align %d .b8 __map_%d[%d]", TENSOR_MAP_ALIGNMENT, i, TENSOR_MAP_BYTES);
    return text_string(&parameters);
}

static GridRule grid_rule(const Schedule *s)
{
    GridRule rule = {.residents = is_persistent(s) ? s->partitions.ctas_per_sm : 0,
                     .merged = s->fit.merged,
                     .parts = s->fit.parts,
                     .merged_axis = s->fit.merged_axis,
                     .nalternatives = s->nalternatives,
                     .coordinates = s->coordinates,
                     .is_widened = s->fit.widening != NULL,
                     .is_offset = s->fit.is_offset,
                     .pairs_up = s->multicast_tiles != 0,
                     .odd_maps = s->pairs_if_odd ? s->multicast_tiles : 0};
    memcpy(rule.alternatives, s->alternatives, sizeof rule.alternatives);
    for (int i = 0; i < rule.nalternatives; i++)
        rule.alternatives[i].takes_last_wave &= s->splits_last_wave;
    return rule;
}

GpuProgram gpu_emit(Kernel *kernel, Schedule *s, bool explains)
{
    Context *ctx = kernel->ctx;
    Code code;
    start_code(&code, ctx);
    const Plan *layouts = place_tiles(kernel, s);
    choose_dependent_launch(s);
    Lowering l = {.code = &code,
                  .ctx = ctx,
                  .kernel = kernel,
                  .schedule = s,
                  .plan = layouts,
                  .uses = count_uses(kernel),
                  .pairs = choose_pairs(kernel, layouts),
                  .values = NEW_ARRAY(ctx, Lowered, kernel->nvalues),
                  .shared = &(SharedState){0},
                  .global = &(GlobalState){.notes_vectors = explains},
                  .sync = &(SyncState){.must_wait = s->is_dependent},
                  .tma = &(TmaState){0},
                  .debug = &(DebugState){0}};
    const char *parameters = lower_kernel(&l);
    if (l.tensor && l.tensor->overflows)
        give_up_tcgen05(s, "the sums and operands exceed the 512 columns of tensor memory");
    remove_unused_steps(&code);
    coalesce_moves(&code);
    int registers = peak_registers(&code, l.sync->consumers ? l.sync->consumers : code.root, &s->loop_registers);
    int shared_bytes = allocate_shared(&code);
    choose_occupancy(s, kernel, registers, shared_bytes);
    synchronize(&code);
    spell_tensor_waits(&l, code.root);

    Entry entry = {.name = entry_name(ctx, kernel->name),
                   .parameters = parameters,
                   .target = s->target->ptx_target,
                   .version = s->target->ptx_version,
                   .threads = cta_threads(s),
                   .max_registers = registers_at_entry(s),
                   .least_ctas = s->least_ctas,
                   .cluster = s->fit.is_cluster ? s->fit.parts : 0,
                   .line_info = s->options->line_info};
    SharedRemarks shared = describe_shared_memory(&l);
    Remarks remarks = explains ? make_remarks(&l) : (Remarks){0};
    return (GpuProgram){.ptx = print_code(&code, &entry),
                        .entry = entry.name,
                        .threads = entry.threads,
                        .registers = registers,
                        .shared_bytes = shared_bytes,
                        .maps = l.tma->maps.items,
                        .nmaps = l.tma->maps.count,
                        .grid = grid_rule(s),
                        .is_dependent = s->is_dependent,
                        .shared = shared,
                        .remarks = remarks,
                        .costs = explains ? estimate_costs(&code, &remarks) : (Costs){0}};
}

static void annotate_layout(Text *out, const Value *value, void *data)
{
    const Plan *plan = data;
    if (value->type.rank == 0 || !plan->values[value->id].is_anchored)
        return;
    Layout layout = natural_layout(plan, value);
    print_layout(out, &layout, &value->type, plan->nthread_bits);
}

void gpu_print_layouts(Text *out, Kernel *kernel, Schedule *s)
{
    Plan plan = *place_tiles(kernel, s);
    print_kernel(out, kernel, annotate_layout, &plan);
}
