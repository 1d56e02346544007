/* Exchanges among the CTAs of a cluster.
 *
 * Each sends by st.async into the others' mailboxes, and waits on an mbarrier for what comes to its own. That needs no
 * fence, and nobody's memory is touched after it has exited. Two small mailboxes take turns: a CTA that has heard from
 * all the others knows that they have finished with the message before. A third takes large tiles, one at a time,
 * each after a small message. */
#include "gpu/lower/shared.h"
#include "gpu/lower/sync.h"

enum { ALL_SMALL = -2, TOKEN = -1 }; /* what a message holds, if not the one operand of that number */
enum { LARGE = 2, MAILBOXES, WORD_BYTES = 4, MOST_SMALL_BYTES = 256 };

struct Cluster {
    SharedTile memory; /* the mbarriers, and then the mailboxes */
    int small_bytes;
    Reg *rank;
    Reg *small_sent, *large_sent; /* variables that count the messages so far */
};

/* st.async takes nothing narrower than a word. */
static int sent_bytes(const Value *value)
{
    return max_int(scalar_bytes(value->type.scalar), WORD_BYTES);
}

static int piece_bytes(const Value *result)
{
    return type_elements(&result->type) * sent_bytes(result);
}

/* Of all the CTAs' pieces, in a mailbox. */
static int place_bytes(const Value *result, int parts)
{
    return (int)round_up(parts * piece_bytes(result), VECTOR_BYTES);
}

static bool is_large(const Value *result)
{
    return piece_bytes(result) > MOST_SMALL_BYTES;
}

static bool holds(const Inst *exchange, int message, int operand)
{
    return message == ALL_SMALL ? !is_large(exchange->results[operand * exchange->attr.count]) : message == operand;
}

static int message_bytes(const Inst *exchange, int message)
{
    int bytes = 0, parts = exchange->attr.count;
    for (int i = 0; i < exchange->nargs; i++)
        bytes += holds(exchange, message, i) ? place_bytes(exchange->results[i * parts], parts) : 0;
    return bytes;
}

static int longest_message(const Block *block, bool large)
{
    int bytes = 0;
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            bytes = max_int(bytes, longest_message(inst->blocks[i], large));
        for (int i = 0; inst->op == OP_EXCHANGE && i < inst->nargs; i++)
            if (holds(inst, ALL_SMALL, i) != large)
                bytes = max_int(bytes, message_bytes(inst, large ? i : ALL_SMALL));
    }
    return bytes;
}

static int mailbox_offset(const Cluster *cluster, int mailbox)
{
    return (int)round_up(MAILBOXES * MBARRIER_BYTES, VECTOR_BYTES) + mailbox * cluster->small_bytes;
}

void meet_cluster(Lowering *l, bool orders_memory)
{
    add_effect(l->code, orders_memory ? "barrier.cluster.arrive.aligned" : "barrier.cluster.arrive.relaxed.aligned");
    add_effect(l->code, "barrier.cluster.wait.aligned");
}

void open_mailboxes(Lowering *l)
{
    Code *c = l->code;
    int parts = l->schedule->fit.parts;
    Cluster *cluster = l->sync->cluster = NEW(l->ctx, Cluster);
    cluster->small_bytes = max_int(longest_message(l->kernel->body, false), VECTOR_BYTES * parts);
    int bytes = mailbox_offset(cluster, LARGE) + longest_message(l->kernel->body, true);
    cluster->memory = give_memory(l, (SharedTile){.element_bytes = WORD_BYTES}, bytes, "mailbox");
    cluster->memory.region->is_permanent = true;
    cluster->rank = compute(c, B32, "mov.u32 $, %cluster_ctarank", NULL, NULL, NULL);
    cluster->rank->ones = (uint64_t)parts - 1;
    cluster->small_sent = variable_from(c, constant(c, B32, 0));
    cluster->large_sent = variable_from(c, constant(c, B32, 0));
    Reg *is_first = no_bit_of(c, l->thread, UINT32_MAX);
    for (int i = 0; i < MAILBOXES; i++)
        on_barrier(c, is_first, "mbarrier.init.shared::cta.b64 [$+$], 1",
                   add_constant(c, cluster->memory.base, (int64_t)i * MBARRIER_BYTES));
    end_access(c, (Access){.region = cluster->memory.region, .kind = ACCESS_WRITE});
    add_effect(c, "fence.mbarrier_init.release.cluster");
    meet_cluster(l, false);
}

/* ---- One message ---- */

typedef struct {
    Reg *address, *barrier; /* in this CTA */
} Mailbox;

static Reg *in_cta(Code *c, Reg *address, Reg *rank)
{
    return compute(c, B32, "mapa.shared::cluster.u32", address, rank, NULL);
}

void send_words(Lowering *l, Reg *guard, Reg *rank, Reg *address, Reg *barrier, int count, Reg *const *words)
{
    Code *c = l->code;
    Reg *operands[7];
    split_address(c, address, operands);
    operands[0] = in_cta(c, operands[0], rank);
    for (int i = 0; i < count; i++)
        operands[2 + i] = words[i];
    operands[2 + count] = in_cta(c, barrier, rank);
    const char *text = spell(c, "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes%s.b%d [$+$], %s, [$]",
                             count > 1 ? spell(c, ".v%d", count) : "", width_bits(words[0]->width),
                             count > 1 ? vector_text(c, count) : "$");
    add_step(c, STEP_EFFECT, guard, text, 0, count + 3, operands);
}

/* The bits of its index above those of a `piece` name the receiver. If it has none, all are. */
static void send_tile(Lowering *l, const Mailbox *to, const Value *value, const Value *piece)
{
    Code *c = l->code;
    Layout layout = value->type.rank ? natural_layout(l->plan, value) : (Layout){0};
    Tile tile = to_storage(l, request(l, value, &layout), value->type.scalar);
    uint32_t within = tile_mask(&piece->type);
    int bytes = sent_bytes(piece), parts = l->schedule->fit.parts, count = 1;
    while (count * bytes < VECTOR_BYTES && (uint32_t)count & layout.registers & within)
        count *= 2;
    Reg *index = thread_image(l, &layout, NULL), *owns = is_owner(l, &layout);
    Reg *own_place = int_add(c, to->address, mul_constant(c, l->sync->cluster->rank, piece_bytes(piece)));
    Reg *first = int_add(c, own_place, mul_constant(c, and_constant(c, index, within), bytes));
    FOR_SUBSETS(bits, layout.registers & ~((uint32_t)count - 1)) {
        Reg *words[4], *address = add_constant(c, first, (int64_t)(bits & within) * bytes);
        for (int i = 0; i < count; i++)
            words[i] = resize(c, *element(&tile, bits | (uint32_t)i), element_width(bytes), false);
        if (value->type.rank > piece->type.rank)
            send_words(l, owns, shift_by(c, add_constant(c, index, bits), -count_ones(within)), address, to->barrier,
                       count, words);
        for (int rank = 0; value->type.rank == piece->type.rank && rank < parts; rank++)
            send_words(l, owns, constant(c, B32, (uint64_t)rank), address, to->barrier, count, words);
    }
}

static void receive_tile(Lowering *l, Reg *address, const Value *result)
{
    SharedTile shared = l->sync->cluster->memory;
    shared.base = address;
    shared.element_bytes = sent_bytes(result);
    FOR_BITS(bit, tile_mask(&result->type))
        shared.offsets.image[trailing_zeros(bit)] = bit * (uint32_t)shared.element_bytes;
    Layout layout = result->type.rank ? natural_layout(l->plan, result) : (Layout){0};
    Tile tile = move_from_shared(l, &shared, &layout);
    for (int i = 0; i < register_count(&layout); i++)
        tile.regs[i] = resize(l->code, tile.regs[i], element_width(scalar_bytes(result->type.scalar)), false);
    define(l, result, from_storage(l, tile, result->type.scalar));
}

static void pass_message(Lowering *l, const Inst *inst, int message, Mailbox box, Reg *parity)
{
    Code *c = l->code;
    int parts = l->schedule->fit.parts, expected = 0;
    Mailbox to = box;
    for (int i = 0; i < inst->nargs; i++) {
        const Value *piece = inst->results[i * parts];
        if (!holds(inst, message, i))
            continue;
        send_tile(l, &to, inst->args[i], piece);
        expected += parts * piece_bytes(piece);
        to.address = add_constant(c, to.address, place_bytes(piece, parts));
    }
    if (!expected) {
        Reg *rank = l->sync->cluster->rank,
            *is_sender = compare(c, "lt.u", l->thread, literal(c, B32, (uint64_t)parts));
        Reg *receiver = and_constant(c, l->thread, (uint64_t)parts - 1);
        send_words(l, is_sender, receiver, int_add(c, to.address, mul_constant(c, rank, WORD_BYTES)), to.barrier, 1,
                   &rank);
        expected = parts * WORD_BYTES;
    }
    on_barrier(c, no_bit_of(c, l->thread, UINT32_MAX),
               spell(c, "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$+$], %d", expected), box.barrier);
    wait_for_phase_in(l, ".acquire.cluster", box.barrier, parity);
    for (int i = 0; i < inst->nargs; i++) {
        Value *const *results = inst->results + i * parts;
        if (!holds(inst, message, i))
            continue;
        for (int rank = 0; rank < parts; rank++)
            receive_tile(l, add_constant(c, box.address, (int64_t)rank * piece_bytes(*results)), results[rank]);
        box.address = add_constant(c, box.address, place_bytes(*results, parts));
    }
}

static Mailbox mailbox_at(Lowering *l, Reg *number)
{
    Code *c = l->code;
    const Cluster *cluster = l->sync->cluster;
    Reg *barrier = int_add(c, cluster->memory.base, mul_constant(c, number, MBARRIER_BYTES));
    Reg *address = int_add(c, cluster->memory.base, mul_constant(c, number, cluster->small_bytes));
    return (Mailbox){add_constant(c, address, mailbox_offset(cluster, 0)), barrier};
}

static Reg *count_one_more(Code *c, Reg *counter)
{
    Reg *before = variable_from(c, counter);
    set_variable(c, counter, add_constant(c, before, 1));
    return before;
}

static void pass_small_message(Lowering *l, const Inst *inst, int message)
{
    Code *c = l->code;
    /* What this CTA sends tells the others that all its threads have read their mail. */
    add_step(c, STEP_BARRIER, NULL, NULL, 0, 0, NULL);
    Reg *number = count_one_more(c, l->sync->cluster->small_sent);
    Mailbox box = mailbox_at(l, and_constant(c, number, 1));
    pass_message(l, inst, message, box, and_constant(c, shift_by(c, number, -1), 1));
}

void lower_exchange(Lowering *l, const Inst *inst)
{
    Code *c = l->code;
    pass_small_message(l, inst, ALL_SMALL);
    for (int i = 0, sent = 0; i < inst->nargs; i++) {
        if (holds(inst, ALL_SMALL, i))
            continue;
        if (sent++)
            pass_small_message(l, inst, TOKEN);
        Mailbox box = mailbox_at(l, constant(c, B32, LARGE));
        pass_message(l, inst, i, box, and_constant(c, count_one_more(c, l->sync->cluster->large_sent), 1));
    }
}
