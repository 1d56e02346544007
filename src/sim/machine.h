/* The state of a launch: a Machine for each cluster of blocks that is running, and their warps. By default a cluster
 * is one block. */
#ifndef NAIAD_SIM_MACHINE_H
#define NAIAD_SIM_MACHINE_H

#include "sim/program.h"
#include "support/map.h"
#include "support/pages.h"

enum { BARRIER_COUNT = 16, SLICE = 1 << 14 };
/* The most that a cluster may have. */
enum { MAX_CLUSTER_WARPS = 64, MAX_MBARRIERS = 192, MAX_AGENTS = MAX_CLUSTER_WARPS + MAX_MBARRIERS };
/* Clusters at once. An H100 has room for so many of any kernel's blocks. */
enum { MAX_RESIDENTS = 132 };

typedef enum { PROXY_SHARED, PROXY_GLOBAL, PROXY_SPACES } ProxySpace;

/* What has happened before a point of the execution. An agent is a warp, or an mbarrier that stands for the copies
 * that complete on it. Each entry is the last time, on that agent's own clock, that is covered. */
typedef struct {
    uint32_t ordered[MAX_AGENTS];
    uint32_t fenced[PROXY_SPACES][MAX_AGENTS]; /* and followed by a proxy fence for that space */
} History;

/* Who did something to memory, and when. */
typedef struct {
    uint32_t time;
    int step;
    uint8_t agent, lane;
    bool is_atomic;
    bool is_async; /* made through the asynchronous proxy */
} Stamp;

/* Lanes of a diverged warp that stand at the same step. */
typedef enum { PATH_READY, PATH_YIELDED, PATH_PARKED } PathState;

typedef struct {
    int next;
    Lanes lanes;
    PathState state;
} Path;

typedef enum { WARP_RUNNING, WARP_YIELDED, WARP_AT_BARRIER, WARP_AT_CLUSTER_BARRIER, WARP_EXITED } WarpState;

/* For each lane, 1 + the parameter that its pointer derives from, or 0. */
typedef struct {
    uint8_t lanes[WARP_SIZE];
} Origins;

typedef struct Machine Machine;
typedef struct ThreadBlock ThreadBlock;
typedef struct CopyQueue CopyQueue;
typedef struct BulkQueue BulkQueue;
typedef struct WgmmaQueue WgmmaQueue;
typedef struct TensorQueue TensorQueue;
typedef struct TensorMemory TensorMemory;
typedef struct Mbarriers Mbarriers;
typedef struct ShadowUnit ShadowUnit;
typedef struct ShadowPage ShadowPage;
typedef struct Author Author;
typedef struct Product Product;
typedef struct Traffic Traffic;

struct Warp {
    Machine *machine;
    ThreadBlock *block;
    const Row *constants;
    Row *rows;
    Origins *origins; /* for each row */
    uint8_t *local;
    int index, agent;       /* its number in its block, and in its cluster */
    uint32_t program_id[3]; /* for findings: that of its block, unless an annotation has named another */
    WarpState state;
    const Step *step; /* being executed */
    int next;
    Lanes active, live;
    Lanes early;           /* have yet to wait for the kernel ahead */
    bool is_vouched_for;   /* its accesses need no such wait */
    Path paths[WARP_SIZE]; /* of the lanes that are live but not active */
    int path_count;
    int rejoin; /* the nearest later step at which another path stands */
    int slice;  /* backward branches left before other warps get a turn */
    const Step *polled;
    uint64_t polled_address;

    uint32_t clock;
    History history;
    History fenced_history; /* at its last fence for the cluster, which is all that a relaxed arrival passes on */
    uint32_t cluster_arrivals, cluster_waits;
    uint64_t forgets; /* executed so far */
    /* Each is NULL until it is first needed. */
    CopyQueue *copies;
    WgmmaQueue *wgmmas;
    TensorQueue *tensor_queue;
};

typedef struct {
    uint32_t waiting;      /* a bit for each warp */
    int arrived, expected; /* threads; 0 expects all that have not exited */
    int votes, voters;
    const Step *first;
    History history;
} Barrier;

struct ThreadBlock {
    uint32_t id[3];
    int rank;
    Warp *warps;
    int live_warps;
    uint64_t forgets; /* the most that one of its warps has executed */
    Barrier barriers[BARRIER_COUNT];
    uint32_t shared;                 /* where its memory begins in the machine's */
    Stamp visits[MAX_CLUSTER_WARPS]; /* the last access to that memory by each warp of another block */
    TensorMemory *tensor_memory;     /* NULL until it is first needed */
};

typedef struct {
    uint32_t phase;
    History arriving, completed;
} ClusterBarrier;

/* The storage that a pointer parameter points into. */
typedef struct {
    const char *name; /* NULL if the parameter is no pointer */
    uint64_t pointer, begin, end;
    int element_size;
} Extent;

/* The first read of shared memory that was never written. It is reported a little later, unless a write that should
 * have come before it turns up meanwhile, which makes it a race. */
typedef struct {
    Warp *warp; /* NULL if there has been none */
    const Step *step;
    int lane;
    uint32_t place;
} JunkRead;

/* What all the clusters of a launch change. */
typedef struct {
    Context *ctx;
    uint32_t time;    /* every clock takes its next reading from here */
    uint64_t changes; /* to memory that another cluster could be waiting on */
    uint64_t loops;
    uint64_t random;
    Machine *residents[MAX_RESIDENTS];
    int resident_count;

    Map pages;        /* of the shadow of global memory */
    ShadowPage *page; /* the last one asked for, which may be NULL */
    uint64_t page_number;
    bool has_bulk_writes;
} Device;

struct Machine {
    Context *ctx;
    Device *device;
    const SimProgram *program;
    const SimLaunch *launch;
    ThreadBlock *blocks;
    Warp *warps; /* block after block */
    int block_count, warp_count, block_warps, live_warps;
    ClusterBarrier cluster_barrier;
    int stale_polls;        /* since anything last happened that a thread could be waiting for */
    uint64_t polled_after;  /* so many of the device's changes */
    uint32_t switch_odds;   /* one access to global memory in so many ends a warp's turn; or 0 */
    uint32_t longest_burst; /* of turns, before another cluster's */

    /* The shared memories of all the blocks, `shared_span` apart. An offset into it is called a place. */
    uint8_t *shared;
    uint32_t shared_span, shared_end; /* the end is that of one block's addresses */
    uint8_t *data, *params;
    Extent *extents;
    PageCache pages;

    ShadowUnit *shadow;
    int agent_count, reader_count; /* the readers come first: the warps, and then those for their tcgen05 products */
    uint32_t cluster_start;        /* what is no later belongs to earlier clusters */
    JunkRead junk_read;
    /* Each is NULL until it is first needed. */
    Author *author;
    Mbarriers *mbarriers;
    BulkQueue *bulk;
    Product *product;
    Traffic *traffic; /* for each step, when profiling */
};

static inline uint32_t sim_tick(const Machine *machine)
{
    return ++machine->device->time;
}

static inline const uint64_t *read_row(const Warp *warp, Slot slot)
{
    return slot < 0 ? warp->constants[~slot] : warp->rows[slot];
}

static inline const uint64_t *source_row(const Warp *warp, const Step *step, int index)
{
    return read_row(warp, step->slots[step->result_count + index]);
}

static inline int source_count(const Step *step)
{
    return step->slot_count - step->result_count;
}

/* For writing anything but a pointer of known origin. */
static inline uint64_t *result_row(Warp *warp, const Step *step, int index)
{
    warp->origins[step->slots[index]] = (Origins){0};
    return warp->rows[step->slots[index]];
}

static inline uint8_t origin_of(const Warp *warp, Slot slot, int lane)
{
    return slot < 0 ? 0 : warp->origins[slot].lanes[lane];
}

static inline int first_lane(Lanes lanes)
{
    return __builtin_ctz(lanes);
}

/* Other paths may be using their lanes of the row for anything. */
static inline Lanes true_lanes(const uint64_t *predicates)
{
    Lanes lanes = 0;
    for (int lane = 0; lane < WARP_SIZE; lane++)
        lanes |= (Lanes)(predicates[lane] & 1) << lane;
    return lanes;
}

/* Extended to 64 bits as its type says. */
static inline uint64_t extend(DataType type, uint64_t x)
{
    uint64_t sign = (uint64_t)(type.kind == KIND_SIGNED) << (type.bits - 1);
    return ((x & low_mask(type.bits)) ^ sign) - sign;
}

/* Define a Compute from an expression in the step `s` and one lane's operands `a`, `b`, `c` and `e`. */
#define LANEWISE(name, expression) \
    static void name(const Step *s, uint64_t *restrict out, const uint64_t *const in[4]) \
    { \
        const uint64_t *as = in[0], *bs = in[1], *cs = in[2], *es = in[3]; \
        for (int lane = 0; lane < WARP_SIZE; lane++) { \
            uint64_t a = as[lane], b = bs[lane], c = cs[lane], e = es[lane]; \
            (void)s, (void)a, (void)b, (void)c, (void)e; \
            out[lane] = (expression); \
        } \
    }

/* A lane that stands for several lanes of its warp, or for all. */
enum { SEVERAL_LANES = WARP_SIZE };

/* launch.c: room for one more cluster of the same launch. */
Machine *sim_copy_machine(const Machine *model);
/* Clusters are numbered with x fastest. Gives the parity of its position. */
bool sim_start_cluster(Machine *machine, uint64_t number);
void sim_finish_cluster(Machine *machine);
/* A finding, at the step that the warp is executing. */
_Noreturn void sim_fail(const Warp *warp, int lane, const char *format, ...) PRINTF_LIKE(3, 4);
/* Report the junk read, if there is one. It may be the cause of anything that has gone wrong since. */
void sim_fail_on_junk(Machine *machine);
/* "PTX line 7 (file:3): text" */
const char *sim_describe_step(const Machine *machine, const Step *step);
/* "thread 3 of program (1, 0, 0)" */
const char *sim_describe_thread(const Warp *warp, int lane);
/* The same, but silent on the program if it is that of `reader`. */
const char *sim_describe_peer(const Warp *reader, const Warp *warp, int lane);
/* "byte 8 of shared memory", and of which program if it is not that of `reader`. */
const char *sim_describe_place(const Warp *reader, uint32_t place);
const char *sim_describe_block(const ThreadBlock *block);

/* warp.c */
void sim_run_warp(Warp *warp);
void sim_write_row(Warp *warp, const Step *step, int index, const uint64_t *values, Lanes lanes);
Run sim_run_lanewise, sim_run_split, sim_run_branch, sim_run_exit, sim_run_nothing;
/* Whether all of `members` that have not exited are at this step. If not, the step is retried when they are. */
bool sim_converge(Warp *warp, Lanes lanes, Lanes members);
/* The same for a step that needs all 32 lanes. */
bool sim_converge_whole(Warp *warp, Lanes lanes);

/* A source that must be the same in every lane. */
uint64_t sim_uniform_source(const Warp *warp, const Step *step, int index);

/* schedule.c */
void sim_run_clusters(Machine *first, uint64_t clusters);
/* The step accesses memory that other clusters see, so another warp may run when it is done. */
void sim_offer_turn(Warp *warp);
/* The step looked at `address` and changed nothing. If it keeps doing so, others get a turn. Gives whether they
 * have had so many that nothing will ever change. */
bool sim_poll_is_hopeless(Warp *warp, uint64_t address);

/* collective.c: sim_converge for the member masks that are the step's last operand. */
bool sim_gather_members(Warp *warp, const Step *step, Lanes lanes);

/* barrier.c */
void sim_release_barriers(ThreadBlock *block);
_Noreturn void sim_fail_deadlock(const Machine *machine);

/* cluster.c */
void sim_leave_cluster(Warp *warp);
/* Check an access to the shared memory of another block. */
void sim_visit_block(Warp *warp, int lane, ThreadBlock *block);
/* Add a line on the cluster's barrier, and give a warp that waits there, if any does. */
const Warp *sim_describe_cluster_barrier(const Machine *machine, Text *text);

/* What happens to asynchronous operations that are still in flight when a cluster ends. */
void sim_finish_copies(Warp *warp);
void sim_finish_wgmmas(Machine *machine);
void sim_finish_tensor_memory(Machine *machine);
void sim_finish_bulk(Machine *machine);
void sim_finish_mbarriers(Machine *machine);

/* wgmma.c: check a STEP_GUARDED step. */
void sim_guard_registers(Warp *warp, const Step *step);

#endif
