/* Which loads of a loop are started several trips early, into rings of buffers in shared memory, and by what means.
 *
 * The instructions that compute the loads' addresses are the stream's slice. It is run a second time for a later trip,
 * either by the same threads (pipeline.c) or by a warpgroup that does nothing else (roles.c). */
#ifndef NAIAD_GPU_STREAMS_H
#define NAIAD_GPU_STREAMS_H

#include "analysis/access.h"
#include "analysis/effects.h"
#include "gpu/layout/dots.h"
#include "ir/rewrite.h"

typedef VEC(Value *) Values;

typedef struct {
    const Inst *load;
    int inner_axis;        /* of its ring */
    const Access *bulk;    /* if the copy engine can bring most tiles */
    Value *array;          /* and then where its offsets count from */
    bool is_multiplied;    /* a wgmma reads it */
    bool ends_at_wrap[2];  /* by axis: what lies past its modulus is never used */
    bool is_raw;           /* its ring holds rows as they lie in memory (raw.c) */
    bool is_seen_odd;      /* see the function */
    bool is_hoped_aligned; /* likewise */
    bool is_copied;        /* from its raw ring to where wgmma can read it */
    const Access *rows;    /* of a raw ring, if most tiles are rectangles */
    int rows_in_word;      /* of a raw ring: how many a thread reads together */
    int first_row_bit;     /* of a raw ring: see `raw_row_bit` */
    int row_alignment;     /* of a raw ring, in bytes */
    Value *ring;           /* a new value, once built */
} Feed;

typedef struct {
    Context *ctx;
    const Kernel *kernel;
    Inst *loop;
    Block *body;
    Carried carried;
    Effects effects;
    bool has_inner_loop;
    VEC(Feed) feeds; /* in the order of the body */
    Values slice;    /* parameters of the body, and results of its instructions */
    bool *in_slice;  /* by id */
    int stages;
    int stage_bytes, other_bytes; /* of shared memory: one slot of each ring, and operands that are in none */
    const Inst *first_wgmma;      /* that reads a ring, if any */
    const Inst *release_after;    /* the slot of the trip before is given up after this; if NULL, at the top */
    bool has_bulk;
    bool needs_producer; /* to hide the making of its tensor maps */
    bool is_ragged;      /* some tile may have to come in pieces of less than 16 bytes, by way of L1 */
    Value *pipe;         /* a new value, if the rings are guarded by barriers in shared memory */
    bool is_preloaded;   /* it has a slot for every trip */
} Stream;

typedef struct {
    const GpuOptions *options;
    const Block *body; /* of the kernel, before any rewrite */
    const EffectAnalysis *effects;
    Accesses accesses;
    VEC(Stream *) list;
} Streams;

/* May add unused instructions to the kernel. */
Streams find_streams(Kernel *kernel, const GpuOptions *options);
/* NULL if the instruction is not such a loop. */
Stream *stream_of(const Streams *streams, const Inst *loop);
Feed *feed_of(const Stream *stream, const Value *tile);
/* Whether the slice needs carried value `i`. */
bool slice_carries(const Stream *stream, int i);
bool slice_reads_memory(const Stream *stream);
/* Lets the fills of `feed` use the description of its load. False if that cannot be computed ahead. */
bool adopt_description(Stream *stream, const Kernel *kernel, const Accesses *accesses, Feed *feed);

/* Leave all its fills to the threads. */
void forgo_engine(Stream *stream);
/* Such as a vector of scales: an element or two for each thread. */
bool is_small(const Feed *feed);
/* Whether the ordinary fill is worth the registers that keep its addresses from trip to trip. */
bool keeps_addresses(const Feed *feed);

/* ---- Building, during a rewrite ---- */

void build_pipe(Builder *b, Stream *stream);
void build_rings(Builder *b, Stream *stream);
/* Once the parameters that it needs are mapped. */
void copy_slice(Rewriter *r, const Stream *stream);
/* The slice and the fills, once the parameters that the slice needs are mapped. With a pipe, it names the slot. */
void build_fills(Rewriter *r, const Stream *stream, Value *slot);
/* An op on all the stream's rings, after its pipe if it has one. */
Value *build_ring_op(Builder *b, const Stream *stream, Op op, const Attr *attr);
/* An instruction of the body, a streamed load becoming a read of `slot`. */
void build_consumer_inst(Rewriter *r, const Stream *stream, Inst *inst, Value *slot);
/* `args` are a FOR's operands. */
Block *open_for(Builder *b, const Values *args);
Value **close_for(Builder *b, const Values *args, const Values *next, int stages);
Type *types_of(Context *ctx, const Values *values);

/* ---- choose_raw.c ---- */

/* Logarithms of alignments: the least that a cp.async takes, and the least at which it beats a raw ring. */
enum { WORD_ZEROS = 2, COPIED_ROW_ZEROS = 3 };

/* Whether the load's rows along `axis` are mostly contiguous, and may well start on fewer than 2^`zeros` bytes. */
bool has_odd_rows(const Kernel *kernel, const ValueFacts *facts, const Inst *load, int axis, int zeros);
/* Of such a load: whether it is a rectangle, and the launch has seen its odd base or stride. Rows that are only not
 * known to be aligned mostly are, and a guarded cp.async is then quicker than a raw ring. */
bool is_seen_odd(const Kernel *kernel, const ValueFacts *facts, const Accesses *accesses, const Inst *load, int axis);
/* Whether a hint says that its rows are aligned, and the launch has seen nothing to the contrary. */
bool is_hoped_aligned(const Kernel *kernel, const ValueFacts *facts, const Accesses *accesses, const Inst *load,
                      int axis);
void choose_raw_rings(Stream *stream, const Kernel *kernel, const GpuOptions *options, const ValueFacts *facts,
                      const Accesses *accesses, const int *uses);
/* Whether the operands of the trip before must give up their registers before a raw ring is read. */
bool raw_reads_need_registers(const Stream *stream, const GpuOptions *options);
/* Those that a wgmma reads: at any rate, or else if they pay only where a producer fills them. */
void drop_raw_rings(Stream *stream);
void forgo_raw_rings(Stream *stream, const GpuOptions *options);

/* ---- rectangles.c ---- */

/* After the slice: these set the operands of a RING_BULK or a RING_ROWS, but for its slot, and give whether it can
 * stand for the load. */
Value *plan_bulk_fill(Rewriter *r, const Feed *feed, Value **args);
/* The usual tile is whole, and so is that of the next trip, which lies further on. */
Value *plan_rows_fill(Rewriter *r, const Stream *stream, const Feed *feed, bool is_usual, Value **args);
/* After the slice: for each element, whether the next trip reads one at least 16 bytes further on. */
Value *build_is_followed(Rewriter *r, const Stream *stream, const Feed *feed);

/* ---- hazards.c ---- */

bool can_run_ahead(const Kernel *kernel, const Streams *streams);

/* ---- roles.c ---- */

/* Rewrite the kernel with a producer warpgroup, if that is safe and likely to pay. */
bool assign_roles(Kernel *kernel, Streams *streams);

#endif
