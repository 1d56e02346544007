#include "ptx_kernel.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "runtime/driver.h"

typedef struct {
    const void *in;
    void *out;
    _Alignas(64) char map[SIM_TENSOR_MAP_SIZE];
} Params;

static const char *module_text(Context *ctx, const PtxKernel *kernel)
{
    return format_string(ctx,
                         ".version 8.4\n.target %s\n.address_size 64\n"
                         ".extern .shared .align 1024 .b8 dynamic[];\n%s\n"
                         ".visible .entry test(.param .u64 in_param, .param .u64 out_param,\n"
                         "                     .param .align 64 .b8 map_param[128]) %s {\n"
                         ".reg .pred p<8>; .reg .b16 h<8>; .reg .b32 r<256>, tid, smem;\n"
                         ".reg .b64 d<16>, in, out, map;\n"
                         "ld.param.u64 in, [in_param]; ld.param.u64 out, [out_param];\n"
                         "mov.b64 map, map_param; cvta.param.u64 map, map;\n"
                         "mov.u32 tid, %%tid.x; mov.u32 smem, dynamic;\n"
                         "%s\nret;\n}\n",
                         kernel->arch == 80    ? "sm_80"
                         : kernel->arch == 100 ? "sm_100a"
                                               : "sm_90a",
                         or_nothing(kernel->declarations), or_nothing(kernel->directives), kernel->body);
}

static void append_printed(void *text, const char *data, size_t size)
{
    text_append(text, data, size);
}

static void simulate(Context *ctx, void *data)
{
    const PtxKernel *kernel = data;
    Params params = {.in = kernel->in, .out = kernel->out};
    const char *problem = kernel->tensor ? sim_encode_tensor_map(params.map, kernel->tensor) : NULL;
    if (problem)
        fail(ctx, NULL, "%s", problem);
    const SimBuffer buffers[] = {{"in", kernel->in, kernel->in_size, 4}, {"out", kernel->out, kernel->out_size, 4}};
    SimLaunch launch = {.grid = {kernel->programs ? (uint32_t)kernel->programs : 1, 1, 1},
                        .threads = kernel->threads ? kernel->threads : 32,
                        .shared_bytes = kernel->shared_bytes,
                        .params = &params,
                        .params_size = sizeof params,
                        .buffers = buffers,
                        .buffer_count = COUNT_OF(buffers),
                        .print = kernel->printed ? append_printed : NULL,
                        .print_user = kernel->printed,
                        .profile = kernel->profile,
                        .loop_limit = 1 << 20,
                        .seed = kernel->seed};
    sim_launch(ctx, sim_parse(ctx, module_text(ctx, kernel), NULL), &launch);
}

const char *simulate_ptx(Context *ctx, const PtxKernel *kernel)
{
    return context_run(ctx, simulate, (void *)kernel) ? NULL : context_report(ctx);
}

typedef struct {
    Driver driver;
    int (*allocate_managed)(void **address, size_t size, unsigned flags);
} Card;

static void find_call(Context *ctx, void *field, const char *name)
{
    void *address = dlsym(open_driver(), name);
    ENSURE(ctx, address);
    memcpy(field, &address, sizeof address);
}

static void open_card(Context *ctx, void *data)
{
    Card *card = data;
    Driver *driver = &card->driver;
    *driver = driver_load(ctx);
    int number, major;
    CudaContext *context;
    driver_check(ctx, driver, driver->card(&number, 0), "find a card");
    driver_check(ctx, driver, driver->card_attribute(&major, CARD_MAJOR, number), "identify the card");
    ENSURE(ctx, major == 9);
    driver_check(ctx, driver, driver->primary_context(&context, number), "make a context");
    driver_check(ctx, driver, driver->set_context(context), "enter the context");
    find_call(ctx, &card->allocate_managed, "cuMemAllocManaged");
    puts("comparing with the card");
}

/* NULL if there is none. */
static const Card *the_card(Context *ctx)
{
    static Card card;
    static bool has_looked, has_found;
    if (!has_looked)
        has_found = context_run(ctx, open_card, &card);
    has_looked = true;
    return has_found ? &card : NULL;
}

static void *copy_to_card(Context *ctx, const Card *card, const void *bytes, size_t size)
{
    void **copy = NEW(ctx, void *);
    driver_check(ctx, &card->driver, card->allocate_managed(copy, size + 1, 1), "allocate");
    return size ? memcpy(*copy, bytes, size) : *copy;
}

static void launch_on_card(Context *ctx, const Card *card, const PtxKernel *kernel, Params *params)
{
    const Driver *driver = &card->driver;
    const SimTensor *t = kernel->tensor;
    if (t)
        driver_check(ctx, driver,
                     driver->encode_tensor_map(params->map, t->data_type, (unsigned)t->rank,
                                               (void *)(t->base == kernel->in ? params->in : params->out), t->extents,
                                               t->strides, t->box, t->element_strides, t->interleave, t->swizzle,
                                               t->l2_promotion, t->oob_fill),
                     "encode the tensor map");
    CudaModule *module;
    CudaFunction *function;
    driver_check(ctx, driver, driver->load_module(&module, module_text(ctx, kernel), 0, NULL, NULL), "assemble");
    driver_check(ctx, driver, driver->module_function(&function, module, "test"), "find the kernel");
    driver_check(ctx, driver,
                 driver->launch(function, kernel->programs ? (unsigned)kernel->programs : 1, 1, 1,
                                kernel->threads ? (unsigned)kernel->threads : 32, 1, 1, (unsigned)kernel->shared_bytes,
                                NULL, (void *[]){&params->in, &params->out, params->map}, NULL),
                 "launch");
    driver_check(ctx, driver, driver->wait_for_context(), "finish the kernel");
    driver->unload_module(module);
}

static const char *describe_difference(Context *ctx, const uint8_t *card, const uint8_t *simulated, size_t size)
{
    enum { SHOWN = 6 };
    Text text = {.ctx = ctx};
    int count = 0;
    for (size_t i = 0; i < size; i += 8) {
        unsigned long long theirs = 0, ours = 0;
        memcpy(&theirs, card + i, size - i < 8 ? size - i : 8);
        memcpy(&ours, simulated + i, size - i < 8 ? size - i : 8);
        if (theirs != ours && count++ < SHOWN)
            text_printf(&text, "\n  word %zu is %llx on the card, but %llx here", i / 8, theirs, ours);
    }
    return count ? format_string(ctx, "%d 64-bit words differ:%s", count, text_string(&text)) : NULL;
}

static void compare(Context *ctx, void *data)
{
    const PtxKernel *kernel = data;
    const Card *card = the_card(ctx);
    Params params = {.in = copy_to_card(ctx, card, kernel->in, kernel->in_size),
                     .out = copy_to_card(ctx, card, kernel->out, kernel->out_size)};
    simulate(ctx, data);
    launch_on_card(ctx, card, kernel, &params);
    const char *difference = describe_difference(ctx, params.out, kernel->out, kernel->out_size);
    card->driver.release((uintptr_t)params.in);
    card->driver.release((uintptr_t)params.out);
    if (difference)
        fail(ctx, NULL, "%s", difference);
}

const char *simulate_and_compare_ptx(Context *ctx, const PtxKernel *kernel)
{
    return context_run(ctx, the_card(ctx) ? compare : simulate, (void *)kernel) ? NULL : context_report(ctx);
}

PtxKernel edited_ptx(Context *ctx, PtxKernel kernel, const char *old, const char *replacement)
{
    const char *place = strstr(kernel.body, old);
    ENSURE(ctx, place);
    kernel.body =
        format_string(ctx, "%.*s%s%s", (int)(place - kernel.body), kernel.body, replacement, place + strlen(old));
    return kernel;
}

const char *report_after_edit(Context *ctx, PtxKernel kernel, const char *old, const char *replacement)
{
    kernel = edited_ptx(ctx, kernel, old, replacement);
    return simulate_ptx(ctx, &kernel);
}
