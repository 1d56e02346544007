/* Sets a launch and its clusters up, and words its findings. */
#include <limits.h>

#include "sim/memory.h"

static int shared_limit_of(int arch)
{
    bool is_small = arch == 86 || arch == 89 || arch / 10 == 12;
    return (is_small ? 99 : arch < 90 ? 163 : 227) << 10;
}

const char *sim_describe_step(const Machine *machine, const Step *step)
{
    Context *ctx = machine->ctx;
    const char *source = step->at ? format_string(ctx, " (%s:%d)", step->at->source->path, step->at->line) : "";
    return format_string(ctx, "PTX line %d%s: %s", step->line, source, sim_quote(ctx, step->text));
}

static const char *describe_program(Context *ctx, const uint32_t id[3])
{
    return format_string(ctx, "program (%u, %u, %u)", id[0], id[1], id[2]);
}

const char *sim_describe_block(const ThreadBlock *block)
{
    return describe_program(block->warps->machine->ctx, block->id);
}

const char *sim_describe_peer(const Warp *reader, const Warp *warp, int lane)
{
    Context *ctx = warp->machine->ctx;
    const char *who = lane == SEVERAL_LANES ? format_string(ctx, "warp %d", warp->index)
                                            : format_string(ctx, "thread %d", warp->index * WARP_SIZE + lane);
    return reader && reader->block == warp->block
               ? who
               : format_string(ctx, "%s of %s", who, describe_program(ctx, warp->program_id));
}

const char *sim_describe_thread(const Warp *warp, int lane)
{
    return sim_describe_peer(NULL, warp, lane);
}

const char *sim_describe_place(const Warp *reader, uint32_t place)
{
    Context *ctx = reader->machine->ctx;
    const ThreadBlock *block = block_holding(reader->machine, place);
    uint32_t byte = place - block->shared - SHARED_BEGIN;
    if (block == reader->block)
        return format_string(ctx, "byte %u of shared memory", byte);
    return format_string(ctx, "byte %u of the shared memory of %s", byte, sim_describe_block(block));
}

void sim_fail_on_junk(Machine *machine)
{
    JunkRead read = machine->junk_read;
    if (!read.warp)
        return;
    machine->junk_read.warp = NULL;
    read.warp->step = read.step;
    sim_fail(read.warp, read.lane, "uninitialised shared memory: %s is read here, but was never written",
             sim_describe_place(read.warp, read.place));
}

void sim_fail(const Warp *warp, int lane, const char *format, ...)
{
    sim_fail_on_junk(warp->machine);
    Context *ctx = warp->machine->ctx;
    Text text = {.ctx = ctx};
    va_list args;
    va_start(args, format);
    text_vprintf(&text, format, args);
    va_end(args);
    fail(ctx, warp->step->at, "%s\n  in %s, at PTX line %d: %s", text_string(&text), sim_describe_thread(warp, lane),
         warp->step->line, sim_quote(ctx, warp->step->text));
}

static void check_launch(Context *ctx, const SimProgram *program, const SimLaunch *launch)
{
    int most = program->max_threads ? min_int(program->max_threads, MAX_WARPS * WARP_SIZE) : MAX_WARPS * WARP_SIZE;
    if (launch->threads < 1 || launch->threads > most)
        fail(ctx, NULL, "%s takes 1 to %d threads, not %d", program->name, most, launch->threads);
    if (program->required_threads && launch->threads != program->required_threads)
        fail(ctx, NULL, "%s requires %d threads, not %d", program->name, program->required_threads, launch->threads);
    if (launch->params_size < (size_t)program->params_size)
        fail(ctx, NULL, "%s takes %d bytes of parameters, not %zu", program->name, program->params_size,
             launch->params_size);
    for (int axis = 0; axis < 3; axis++)
        if (launch->grid[axis] % program->cluster[axis])
            fail(ctx, NULL, "%s has clusters of %u blocks along axis %d, which do not divide the grid's %u",
                 program->name, program->cluster[axis], axis, launch->grid[axis]);
    long long shared = (long long)launch->shared_bytes + program->dynamic_begin - SHARED_BEGIN;
    int limit = launch->shared_limit ? launch->shared_limit : shared_limit_of(program->arch);
    if (launch->shared_bytes < 0 || shared > limit)
        fail_as(ctx, FAULT_RESOURCES, NULL, "%s needs %lld bytes of shared memory, but sm_%d has %d", program->name,
                shared, program->arch, limit);
}

static void create_blocks(Machine *machine)
{
    Context *ctx = machine->ctx;
    const SimProgram *program = machine->program;
    machine->blocks = NEW_ARRAY(ctx, ThreadBlock, machine->block_count);
    machine->warps = NEW_ARRAY(ctx, Warp, machine->warp_count);
    for (int rank = 0; rank < machine->block_count; rank++) {
        ThreadBlock *block = &machine->blocks[rank];
        block->rank = rank;
        block->warps = &machine->warps[(ptrdiff_t)rank * machine->block_warps];
        block->shared = (uint32_t)rank * machine->shared_span;
    }
    for (int i = 0; i < machine->warp_count; i++) {
        Warp *warp = &machine->warps[i];
        warp->machine = machine;
        warp->block = &machine->blocks[i / machine->block_warps];
        warp->index = i % machine->block_warps;
        warp->agent = i;
        warp->constants = program->constants;
        warp->rows = NEW_ARRAY(ctx, Row, program->registers.count);
        warp->origins = NEW_ARRAY(ctx, Origins, program->registers.count);
        warp->local = allocate(ctx, WARP_SIZE, (size_t)program->local_size);
    }
}

Machine *sim_copy_machine(const Machine *model)
{
    enum { SWIZZLE_PERIOD = 1024 };
    Context *ctx = model->ctx;
    const SimProgram *program = model->program;
    Machine *machine = NEW(ctx, Machine);
    *machine = (Machine){.ctx = ctx,
                         .device = model->device,
                         .program = program,
                         .launch = model->launch,
                         .data = model->data,
                         .params = model->params,
                         .extents = model->extents,
                         .traffic = model->traffic};
    machine->block_count = (int)(program->cluster[0] * program->cluster[1] * program->cluster[2]);
    machine->block_warps = (model->launch->threads + WARP_SIZE - 1) / WARP_SIZE;
    machine->warp_count = machine->block_count * machine->block_warps;
    machine->reader_count = machine->agent_count = machine->warp_count << program->has_tensor_memory;
    if (machine->reader_count > MAX_CLUSTER_WARPS)
        fail(ctx, NULL, "the simulator models at most %d warps in a cluster, but %s has %d",
             MAX_CLUSTER_WARPS >> program->has_tensor_memory, program->name, machine->warp_count);
    machine->shared_end = (uint32_t)(program->dynamic_begin + model->launch->shared_bytes);
    machine->shared_span = (uint32_t)round_up(machine->shared_end, SWIZZLE_PERIOD);
    machine->shared = allocate(ctx, (size_t)machine->block_count, machine->shared_span);
    create_blocks(machine);
    sim_create_shadow(machine);
    return machine;
}

static Machine *create_machine(Context *ctx, const SimProgram *program, const SimLaunch *launch)
{
    Machine model = {.ctx = ctx, .device = NEW(ctx, Device), .program = program, .launch = launch};
    model.device->ctx = ctx;
    model.data = duplicate(ctx, program->data.data, program->data.size);
    model.params = duplicate(ctx, launch->params, (size_t)program->params_size);
    sim_find_extents(&model);
    if (launch->profile)
        sim_begin_profile(&model);
    return sim_copy_machine(&model);
}

static uint32_t position_value(const Warp *warp, Position position, int axis)
{
    uint32_t id = warp->block->id[axis], grid = warp->machine->launch->grid[axis];
    uint32_t cluster = warp->machine->program->cluster[axis];
    const uint32_t values[POSITION_COUNT] = {id, grid, id / cluster, grid / cluster, id % cluster, cluster};
    return values[position];
}

static uint64_t special_value(const Warp *warp, Special special, int lane)
{
    const Machine *machine = warp->machine;
    if (special >= SPECIAL_POSITIONS)
        return position_value(warp, (special - SPECIAL_POSITIONS) / 3, (int)(special - SPECIAL_POSITIONS) % 3);
    switch (special) {
    case SPECIAL_THREAD: return (uint64_t)warp->index * WARP_SIZE + (uint64_t)lane;
    case SPECIAL_THREADS: return (uint64_t)machine->launch->threads;
    case SPECIAL_LANE: return (uint64_t)lane;
    case SPECIAL_WARP: return (uint64_t)warp->index;
    case SPECIAL_RANK: return (uint64_t)warp->block->rank;
    case SPECIAL_RANKS: return (uint64_t)machine->block_count;
    case SPECIAL_LANES_EQ: return (uint64_t)1 << lane;
    case SPECIAL_LANES_LT: return low_mask(lane);
    case SPECIAL_LANES_LE: return low_mask(lane + 1);
    case SPECIAL_LANES_GT: return ALL_LANES & ~low_mask(lane + 1);
    case SPECIAL_LANES_GE: return ALL_LANES & ~low_mask(lane);
    case SPECIAL_DYNAMIC_BEGIN:
        return sim_map_address(machine, (uint64_t)machine->program->dynamic_begin, warp->block->rank);
    case SPECIAL_DYNAMIC_SIZE: return (uint64_t)machine->launch->shared_bytes;
    default: return 0;
    }
}

static void fill_with_junk(uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)(JUNK >> i % 2 * 8);
}

static void start_warp(Warp *warp)
{
    const SimProgram *program = warp->machine->program;
    for (int i = 0; i < program->registers.count; i++) {
        Register reg = program->registers.items[i];
        for (int lane = 0; reg.needs_junk && lane < WARP_SIZE; lane++)
            warp->rows[i][lane] = JUNK & low_mask(reg.bits);
    }
    for (int i = 0; i < SPECIAL_COUNT; i++)
        for (int lane = 0; program->specials[i] && lane < WARP_SIZE; lane++)
            warp->rows[program->specials[i]][lane] = special_value(warp, i, lane);
    memset(warp->origins, 0, (size_t)program->registers.count * sizeof(Origins));
    fill_with_junk(warp->local, (size_t)program->local_size * WARP_SIZE);
    warp->live = warp->active = (Lanes)low_mask(warp->machine->launch->threads - warp->index * WARP_SIZE);
    warp->early = warp->machine->launch->is_dependent ? warp->live : 0;
    warp->state = WARP_YIELDED;
    warp->next = 0;
    warp->rejoin = INT_MAX;
    warp->slice = SLICE;
    warp->polled = NULL;
    memcpy(warp->program_id, warp->block->id, sizeof warp->program_id);
    warp->forgets = warp->block->forgets;
    warp->cluster_arrivals = warp->cluster_waits = warp->machine->cluster_barrier.phase;
}

bool sim_start_cluster(Machine *machine, uint64_t number)
{
    const uint32_t *extents = machine->program->cluster;
    uint32_t position[3];
    for (int axis = 0; axis < 3; axis++) {
        uint32_t count = machine->launch->grid[axis] / extents[axis];
        position[axis] = (uint32_t)(number % count);
        number /= count;
    }
    for (int rank = 0; rank < machine->block_count; rank++) {
        ThreadBlock *block = &machine->blocks[rank];
        for (uint32_t axis = 0, rest = (uint32_t)rank; axis < 3; rest /= extents[axis++])
            block->id[axis] = position[axis] * extents[axis] + rest % extents[axis];
        block->live_warps = machine->block_warps;
        for (int i = 0; i < BARRIER_COUNT; i++)
            if (block->barriers[i].arrived)
                block->barriers[i] = (Barrier){0};
        fill_with_junk(machine->shared + block->shared, machine->shared_end);
    }
    sim_start_clocks(machine);
    for (int i = 0; i < machine->warp_count; i++)
        start_warp(&machine->warps[i]);
    machine->live_warps = machine->warp_count;
    machine->stale_polls = 0;
    machine->author = NULL;
    return (position[0] ^ position[1] ^ position[2]) & 1;
}

void sim_finish_cluster(Machine *machine)
{
    for (int i = 0; i < machine->warp_count; i++)
        sim_finish_copies(&machine->warps[i]);
    sim_finish_wgmmas(machine);
    sim_finish_tensor_memory(machine);
    sim_finish_bulk(machine);
    sim_finish_mbarriers(machine);
}

void sim_launch(Context *ctx, const SimProgram *program, const SimLaunch *launch)
{
    if (launch->cluster) {
        SimProgram *clustered = duplicate(ctx, program, sizeof *program);
        clustered->cluster[0] = launch->cluster;
        program = clustered;
    }
    check_launch(ctx, program, launch);
    Machine *machine = create_machine(ctx, program, launch);
    uint64_t clusters = 1;
    for (int axis = 0; axis < 3; axis++)
        clusters *= launch->grid[axis] / program->cluster[axis];
    sim_run_clusters(machine, clusters);
    if (launch->profile)
        sim_write_profile(machine, launch->profile);
}
