/* Which of a stream's tiles get raw rings (gpu/lower/raw.c). */
#include "analysis/roots.h"
#include "gpu/passes/streams.h"
#include "ir/tensor_map.h"

enum { MAX_MASK_DEPTH = 8, MAX_THIN_EXTENT = 32, MAX_EARLY_ELEMENTS = 32, LARGE_SUM_REGISTERS = 128 };

typedef struct {
    Stream *stream;
    const Kernel *kernel;
    const GpuOptions *options;
    const ValueFacts *facts;
    const Accesses *accesses;
    const int *uses;
} Chooser;

/* Whether a bound that the loop does not move, such as that of a padded axis, may cut the rows on every trip. */
static bool cuts_every_trip(const Stream *stream, const ValueFacts *facts, const Value *mask, uint32_t along, int depth)
{
    if (!(along & ~constant_along(&facts[mask->id].proved)))
        return false;
    const Inst *inst = mask->def;
    if (mask->block != stream->body || !inst || !depth)
        return true;
    if (has_flag(inst, VIEW)) {
        IndexMap map = view_map(inst);
        return cuts_every_trip(stream, facts, inst->args[0], map_bits(&map, along), depth - 1);
    }
    return inst->op == OP_AND && (cuts_every_trip(stream, facts, inst->args[0], along, depth - 1) ||
                                  cuts_every_trip(stream, facts, inst->args[1], along, depth - 1));
}

/* The logarithm of the alignment from which a cp.async had better put the rows in place. Both operands of an mma come
 * from registers, but unless the product is thin, several warps read each word. The B of a wgmma is copied once more,
 * which pays only where it lets A have a raw ring too. */
static int sufficient_zeros(const Stream *stream, const Inst *dot, int operand, const GpuOptions *options)
{
    const Type *result = &dot->args[DOT_C]->type;
    const Feed *a = feed_of(stream, under_permutes(dot->args[DOT_A], &(int){0}));
    DotUnit unit = dot_unit(dot, options);
    if (unit == DOT_WGMMA)
        return operand == DOT_A || (a && a->is_seen_odd && is_only_dot(dot)) ? COPIED_ROW_ZEROS : 0;
    bool is_thin = result->rank == 2 && min_int(result->shape[0], result->shape[1]) <= MAX_THIN_EXTENT;
    return unit == DOT_MMA && is_thin ? WORD_ZEROS : 0;
}

/* Pointers that no launch sees are mostly aligned. */
bool has_odd_rows(const Kernel *kernel, const ValueFacts *facts, const Inst *load, int axis, int zeros)
{
    const Value *pointer = load->args[ARG_POINTER];
    uint32_t along = axis_mask(&pointer->type, axis);
    int root = pointer_root(pointer);
    return known_zeros(facts, pointer, along) < zeros && root != ANY_ROOT && !(kernel->facts[root] & HIDES_ALIGNMENT) &&
           may_have_regular_rows(facts, load, along);
}

static bool is_strided_matrix(const Access *access, int axis)
{
    return access->type.rank == 2 && access->base && !access->gather && !access->residual &&
           is_contiguous(access, axis);
}

bool is_seen_odd(const Kernel *kernel, const ValueFacts *facts, const Accesses *accesses, const Inst *load, int axis)
{
    const Access *access = access_of(accesses, load);
    if (!is_strided_matrix(access, axis))
        return false;
    int root = pointer_root(access->base);
    if (root != ANY_ROOT && !(kernel->facts[root] & (FACT_BY_16 | HIDES_ALIGNMENT)))
        return true;
    const Value *stride = access->axes[1 - axis].stride;
    HostProduct product;
    bool is_seen = as_product(kernel, stride, &product);
    for (int i = 0; is_seen && i < product.count; i++)
        is_seen = !(kernel->facts[product.parameters[i]] & HIDES_ALIGNMENT);
    return is_seen && facts[stride->id].proved.zeros + trailing_zeros((uint64_t)scalar_bytes(access->type.scalar)) <
                          COPIED_ROW_ZEROS;
}

bool is_hoped_aligned(const Kernel *kernel, const ValueFacts *facts, const Accesses *accesses, const Inst *load,
                      int axis)
{
    if (!load->attr.hinted)
        return false;
    const Access *access = access_of(accesses, load);
    return is_strided_matrix(access, axis) ? !is_seen_odd(kernel, facts, accesses, load, axis)
                                           : pointer_root(load->args[ARG_POINTER]) == ANY_ROOT;
}

/* The load's description, if all its tiles can be taken for rectangles, those at an edge too. */
static const Access *as_rectangle(Stream *stream, const Kernel *kernel, const Accesses *accesses, Feed *feed)
{
    const Access *access = access_of(accesses, feed->load);
    if (!is_strided_matrix(access, feed->inner_axis) || !adopt_description(stream, kernel, accesses, feed))
        return NULL;
    for (int i = 0; i < 2; i++)
        if (access->axes[i].modulus && !feed->ends_at_wrap[i])
            return NULL;
    return access;
}

/* Unless `lanes_share_rows`, each four lanes read along a row of their own. */
static void make_raw(Feed *feed, const ValueFacts *facts, bool lanes_share_rows)
{
    const Value *pointer = feed->load->args[ARG_POINTER];
    uint32_t along = axis_mask(&pointer->type, feed->inner_axis);
    feed->is_raw = true;
    feed->rows_in_word = lanes_share_rows ? (1 << WORD_ZEROS) / scalar_bytes(pointer->type.pointee) : 1;
    feed->row_alignment = 1 << known_zeros(facts, pointer, along);
    /* Any eight rows may play a fragment's. Those a period apart are shifted alike, and so can share out the banks. */
    int period = VECTOR_BYTES / feed->row_alignment, rows = type_elements(&pointer->type) >> count_ones(along);
    if (!lanes_share_rows && feed->is_multiplied && rows >= 8 * period)
        feed->first_row_bit = trailing_zeros((uint64_t)period);
}

static void consider_operand(const Chooser *c, const Inst *dot, int operand)
{
    Stream *stream = c->stream;
    int k = inner_axis_of(dot, operand);
    const Value *tile = under_permutes(dot->args[operand], &k);
    Feed *feed = feed_of(stream, tile);
    if (!feed || feed->bulk || c->uses[tile->id] > 1 || feed->is_hoped_aligned)
        return;
    int axis = feed->inner_axis, bytes = scalar_bytes(tile->type.scalar);
    bool is_copied = operand == DOT_B && feed->is_multiplied;
    if (tile->type.shape[axis] * bytes < SECTOR_BYTES || (is_copied && axis != k && bytes != 2) ||
        !has_odd_rows(c->kernel, c->facts, feed->load, axis, sufficient_zeros(stream, dot, operand, c->options)))
        return;
    const Access *rows = as_rectangle(stream, c->kernel, c->accesses, feed);
    feed->is_seen_odd = rows && is_seen_odd(c->kernel, c->facts, c->accesses, feed->load, axis);
    /* Unless it is a rectangle, a tile that is cut goes element by element. */
    if (!feed->is_seen_odd &&
        (axis != k || is_copied ||
         cuts_every_trip(stream, c->facts, feed->load->args[ARG_MASK], axis_mask(&tile->type, axis), MAX_MASK_DEPTH)))
        return;
    feed->rows = rows;
    make_raw(feed, c->facts, axis != k && !is_copied);
    feed->is_copied = is_copied;
}

void choose_raw_rings(Stream *stream, const Kernel *kernel, const GpuOptions *options, const ValueFacts *facts,
                      const Accesses *accesses, const int *uses)
{
    if (slice_reads_memory(stream) || facts[stream->loop->args[FOR_STEP]->id].range.low <= 0)
        return;
    const Chooser chooser = {stream, kernel, options, facts, accesses, uses};
    FOR_INSTS(inst, stream->body)
        for (int i = DOT_A; inst->op == OP_DOT && i <= DOT_B; i++)
            consider_operand(&chooser, inst, i);
}

static bool splits_words(const Feed *feed)
{
    return feed->row_alignment < 1 << WORD_ZEROS;
}

bool raw_reads_need_registers(const Stream *stream, const GpuOptions *options)
{
    for (int i = 0; i < stream->feeds.count; i++) {
        const Feed *feed = &stream->feeds.items[i];
        int elements = type_elements(&feed->load->results[0]->type) >> nthread_bits_of(options);
        if (feed->is_raw && feed->is_multiplied && elements > MAX_EARLY_ELEMENTS)
            return true;
    }
    return false;
}

/* With two warpgroups and a small sum, the registers of the operand would cost the multiprocessor a second block. */
static bool has_registers_for_operand(const Stream *stream, const GpuOptions *options)
{
    int sum = type_elements(&stream->first_wgmma->results[0]->type) >> nthread_bits_of(options);
    return is_only_dot(stream->first_wgmma) && (options->num_warps == 4 || sum >= LARGE_SUM_REGISTERS);
}

void drop_raw_rings(Stream *stream)
{
    for (int i = 0; i < stream->feeds.count; i++) {
        Feed *feed = &stream->feeds.items[i];
        if (feed->is_multiplied) {
            feed->is_raw = feed->is_seen_odd = feed->is_copied = false;
            feed->rows = NULL;
        }
    }
}

void forgo_raw_rings(Stream *stream, const GpuOptions *options)
{
    bool pays = stream->first_wgmma && !stream->is_ragged && has_registers_for_operand(stream, options);
    for (int i = 0; i < stream->feeds.count; i++) {
        const Feed *feed = &stream->feeds.items[i];
        pays &=
            !feed->is_raw || (feed->is_seen_odd && splits_words(feed) && (!feed->is_copied || options->num_warps == 4));
    }
    if (!pays)
        drop_raw_rings(stream);
}
