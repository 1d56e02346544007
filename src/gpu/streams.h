/* Which loads of a loop are started several trips early, into rings of buffers in shared memory, and by what means.
 *
 * The instructions that compute the loads' addresses are the stream's slice. It is run a second time for a later trip,
 * either by the same threads (pipeline.c) or by a warpgroup that does nothing else (roles.c). */
#ifndef NAIAD_GPU_STREAMS_H
#define NAIAD_GPU_STREAMS_H

#include "analysis/access.h"
#include "gpu/dots.h"
#include "ir/rewrite.h"

typedef VEC(Value *) Values;

typedef struct {
    const Inst *load;
    int inner_axis;     /* of its ring */
    const Access *bulk; /* if the copy engine can bring the tile whenever all of it is wanted */
    Value *array;       /* and then the argument that it lies in */
    bool is_multiplied; /* a wgmma reads it */
    Value *ring;        /* a new value, once built */
} Feed;

typedef struct {
    Context *ctx;
    Inst *loop;
    Block *body;
    Carried carried;
    VEC(Feed) feeds; /* in the order of the body */
    Values slice;    /* parameters of the body, and results of its instructions */
    bool *in_slice;  /* by id */
    int stages;
    int stage_bytes, other_bytes; /* of shared memory: one slot of each ring, and operands that are in none */
    const Inst *first_wgmma;      /* that reads a ring, if any */
    bool has_bulk;
    bool is_preloaded; /* it has a slot for every trip */
    bool is_ragged;    /* some tile may have to come in pieces of less than 16 bytes, by way of L1 */
    Value *pipe;       /* a new value, if the rings are guarded by barriers in shared memory */
} Stream;

typedef struct {
    const GpuOptions *options;
    VEC(Stream *) list;
} Streams;

/* May add unused instructions to the kernel. */
Streams find_streams(Kernel *kernel, const GpuOptions *options);
/* NULL if the instruction is not such a loop. */
Stream *stream_of(const Streams *streams, const Inst *loop);
Feed *feed_of(const Stream *stream, const Value *tile);
/* Whether the slice needs carried value `i`. */
bool slice_carries(const Stream *stream, int i);

/* Whether a read of `root` may move to an earlier trip of a loop with this block in it. */
bool may_run_ahead(const Block *block, int root);

/* Of a bulk feed: whether its row numbers are taken modulo something. */
bool has_wrapping_rows(const Feed *feed);

/* ---- Building, during a rewrite ---- */

void build_pipe(Builder *b, Stream *stream);
void build_rings(Builder *b, Stream *stream);
/* The slice and the fills, once the parameters that the slice needs are mapped. With a pipe, it names the slot. */
void build_fills(Rewriter *r, const Stream *stream, Value *slot);
/* An op on all the stream's rings, after its pipe if it has one. */
Value *build_ring_op(Builder *b, const Stream *stream, Op op, const Attr *attr);
/* An instruction of the body, a streamed load becoming a read of `slot`. */
void build_consumer_inst(Rewriter *r, const Stream *stream, Inst *inst, Value *slot);
/* Whether a FOR has a trip at `index`, or one step after the trip at `index`. */
Value *build_has_trip(Builder *b, Value *index, Value *stop, Value *step, bool one_further);
/* `args` are a FOR's operands. */
Block *open_for(Builder *b, const Values *args);
Value **close_for(Builder *b, const Values *args, const Values *next, int stages);
Type *types_of(Context *ctx, const Values *values);

/* Whether it has an effect that may be a way for programs to signal to each other, or may name the thread. */
bool may_signal(const Inst *inst);
/* Rewrite the kernel with a producer warpgroup, if that is safe and likely to pay. */
bool assign_roles(Kernel *kernel, Streams *streams);

#endif
