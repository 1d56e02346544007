/* A whole kernel: its entry, its body, and the passes over the finished code. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/lower/lower.h"
#include "ir/print.h"

enum { CROWDED_REGISTERS = 255, MARGIN_OF_ERROR = 16 };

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
    for (int axis = 0; l->is_persistent && axis < 3; axis++)
        text_printf(&declarations, ",\n\t.param .u32 __grid_%d", axis);
    if (l->is_persistent)
        text_add(&declarations, ",\n\t.param .u32 __counter");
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

/* Waiting ahead of every access, wherever the source does, leaves the passes free to move loads. */
static void order_launches(Lowering *l)
{
    if (l->options->is_dependent)
        add_effect(l->code, "griddepcontrol.wait");
    if (l->options->starts_dependents)
        add_effect(l->code, "griddepcontrol.launch_dependents");
}

static bool asks_for_block(const Inst *inst)
{
    return inst->op == OP_BLOCK_ID;
}

/* Whether each trip loads enough for one block to keep memory busy, given the registers to start all its loads at once.
 * The assembler would keep half of them for a second block. */
static bool is_heavy_loop(const Inst *inst)
{
    enum { HEAVY_BYTES = 65536 };
    return inst->op == OP_FOR && bytes_per_trip(inst) >= HEAVY_BYTES;
}

static int check_registers(const Lowering *l, Entry *entry)
{
    int peak = peak_registers(l->code, l->roles ? l->consumers : l->code->root);
    /* Left to itself, the assembler may answer a hopeless excess by spilling down to 32 registers. Below that it
     * does better alone: told that one block is enough, it takes more registers than it needs. */
    entry->min_blocks = peak > CROWDED_REGISTERS || (!l->roles && any_inst(l->kernel->body, is_heavy_loop));
    if (l->roles && l->roles->attr.list[1] && peak > l->roles->attr.list[1] + MARGIN_OF_ERROR)
        fail_as(l->ctx, FAULT_RESOURCES, NULL, "%s has no registers to spare for a producer", l->kernel->name);
    return peak;
}

static bool is_transposed_dot(const Inst *inst)
{
    return inst->op == OP_DOT && inst->attr.reverse;
}

/* While a block brings an operand into registers, only another block can keep the tensor cores busy. The assembler
 * would give that up for a few registers. */
static bool should_pair(const Lowering *l, int registers, int shared_bytes)
{
    int each = REGISTER_FILE / 2 / (l->options->num_warps * WARP_SIZE);
    return !l->roles && l->options->num_warps == 8 && any_inst(l->kernel->body, is_transposed_dot) &&
           registers > each / 2 && registers <= each + MARGIN_OF_ERROR &&
           2 * (shared_bytes + SYSTEM_BYTES) <= MULTIPROCESSOR_BYTES;
}

GpuProgram gpu_emit(Kernel *kernel, const GpuOptions *options)
{
    Context *ctx = kernel->ctx;
    Code code;
    start_code(&code, ctx);
    const Outlet *outlet = find_outlet(kernel);
    Lowering l = {.code = &code,
                  .ctx = ctx,
                  .kernel = kernel,
                  .options = options,
                  .outlet = outlet,
                  .plan = plan_layouts(kernel, options),
                  .uses = count_uses(kernel),
                  .values = NEW_ARRAY(ctx, Lowered, kernel->nvalues)};
    FOR_INSTS(inst, kernel->body)
        l.roles = inst->op == OP_IS_PRODUCER ? inst : l.roles;
    l.is_persistent = any_inst(kernel->body, asks_for_block);
    int residents = l.is_persistent ? l.roles->attr.pack : 0;
    l.shared_limit = residents > 1 ? MULTIPROCESSOR_BYTES / residents - SYSTEM_BYTES : options->shared_limit;
    Entry entry = {.name = entry_name(ctx, kernel->name),
                   .arch = options->capability ? options->capability : options->arch,
                   .version = options->capability ? options->newest_ptx : 0,
                   .threads = options->num_warps * WARP_SIZE + (l.roles ? WARPGROUP_SIZE : 0),
                   .max_registers = options->max_registers,
                   .line_info = options->line_info};
    /* Warpgroups can trade registers only if the count that all start with is fixed. */
    int consumers = options->num_warps * WARP_SIZE / WARPGROUP_SIZE;
    if (l.roles && l.roles->attr.list[0])
        entry.max_registers = (l.roles->attr.list[0] + consumers * l.roles->attr.list[1]) / (1 + consumers);
    Text parameters = load_parameters(&l);
    identify_thread(&l, entry.threads);
    order_launches(&l);
    lower_block(&l, kernel->body);
    if (l.map_store)
        release_maps(&l);
    for (int i = 0; i < l.maps.count; i++)
        text_printf(&parameters, ",\n\t.param .align %d .b8 __map_%d[%d]", TENSOR_MAP_ALIGNMENT, i, TENSOR_MAP_BYTES);
    entry.parameters = text_string(&parameters);

    remove_unused_steps(&code);
    coalesce_moves(&code);
    int registers = check_registers(&l, &entry);
    int shared_bytes = allocate_shared(&code);
    if (shared_bytes > l.shared_limit)
        fail_as(ctx, FAULT_RESOURCES, NULL,
                "%s needs %d bytes of shared memory, and a block can have %d; use smaller tiles", kernel->name,
                shared_bytes, l.shared_limit);
    if (should_pair(&l, registers, shared_bytes))
        entry.min_blocks = 2;
    synchronize(&code);
    return (GpuProgram){.ptx = print_code(&code, &entry),
                        .entry = entry.name,
                        .threads = entry.threads,
                        .registers = registers,
                        .shared_bytes = shared_bytes,
                        .maps = l.maps.items,
                        .nmaps = l.maps.count,
                        .residents = residents,
                        .shared = describe_shared_memory(&l),
                        .remarks = make_remarks(&l)};
}

static void annotate_layout(Text *out, const Value *value, void *data)
{
    const Plan *plan = data;
    if (value->type.rank == 0 || !plan->values[value->id].is_anchored)
        return;
    Layout layout = natural_layout(plan, value);
    print_layout(out, &layout, &value->type, plan->nthread_bits);
}

void gpu_print_layouts(Text *out, Kernel *kernel, const GpuOptions *options)
{
    Plan plan = *plan_layouts(kernel, options);
    print_kernel(out, kernel, annotate_layout, &plan);
}
