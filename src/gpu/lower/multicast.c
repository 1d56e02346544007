/* Multicast between two neighbouring CTAs, wherever they turn out to want the same tile.
 *
 * Nothing is assumed of what either runs. On each trip, once its slot is free, a producer sends the other the
 * rectangles that it wants. One that both want is fetched once, by each in turn, into both slots. A producer that has
 * finished goes on sending that it wants nothing, until the other has finished too. So they count the same trips and
 * use the same slots, and neither exits with a message on its way.
 *
 * The warp whose turn it is sends and receives. It may send for a slot's next round before the other has read the last
 * message, so each slot has two mailboxes. */
#include "gpu/lower/sync.h"

enum { KEY_WORDS = 4, KEY_BYTES = 4 * KEY_WORDS, SHAPE = KEY_WORDS - 1 };
/* In place of a shape. To the first, a CTA adds its rank. */
enum { NO_RECTANGLE = 0x40000000, FINISHED = 0x60000000 };

struct Pairing {
    int tiles, mailboxes;
    Reg *base, *rank, *is_paired;
    Reg *mailbox, *parity; /* variables: of the next message */
    const Value *rings[MAX_OFFERS];
    Reg *is_shared[MAX_OFFERS]; /* variables, for this trip */
};

typedef struct {
    Reg *words[MAX_OFFERS][KEY_WORDS];
} Message;

/* An mbarrier, and then the keys. */
static int mailbox_bytes(const Pairing *p)
{
    return (1 + p->tiles) * KEY_BYTES;
}

void pair_up(Lowering *l, int stages)
{
    Code *c = l->code;
    Pairing *p = l->sync->pairing = NEW(l->ctx, Pairing);
    p->tiles = l->schedule->multicast_tiles;
    p->mailboxes = 2 * stages;
    Region *region = shared_region(c, p->mailboxes * mailbox_bytes(p), KEY_BYTES);
    region->is_permanent = true;
    p->base = compute(c, B32, "add.s32", l->shared_base, region->offset, NULL);
    p->rank = compute(c, B32, "mov.u32 $, %cluster_ctarank", NULL, NULL, NULL);
    p->is_paired = any_bit_of(c, compute(c, B32, "mov.u32 $, %cluster_nctarank", NULL, NULL, NULL), 2);
    p->mailbox = variable_from(c, constant(c, B32, 0));
    p->parity = variable_from(c, constant(c, B32, 0));
    for (int i = 0; i < p->tiles; i++)
        p->is_shared[i] = variable_from(c, truth(c, false));
    Reg *is_first = no_bit_of(c, l->thread, UINT32_MAX);
    for (int i = 0; i < p->mailboxes; i++)
        on_barrier(c, is_first, "mbarrier.init.shared::cta.b64 [$+$], 1",
                   add_constant(c, p->base, (int64_t)i * mailbox_bytes(p)));
    end_access(c, (Access){.region = region, .kind = ACCESS_WRITE});
    add_effect(c, "fence.mbarrier_init.release.cluster");
    meet_cluster(l, false);
}

static Reg *next_mailbox(Code *c, const Pairing *p)
{
    return int_add(c, p->base, mul_constant(c, variable_from(c, p->mailbox), mailbox_bytes(p)));
}

static void move_on(Code *c, const Pairing *p)
{
    Reg *next = add_constant(c, variable_from(c, p->mailbox), 1), *parity = variable_from(c, p->parity);
    Reg *wraps = compare(c, "eq.b", next, literal(c, B32, (uint64_t)p->mailboxes));
    set_variable(c, p->mailbox, choose(c, wraps, constant(c, B32, 0), next));
    set_variable(c, p->parity, choose(c, wraps, xor_constant(c, parity, 1), parity));
}

static void send(Lowering *l, const Message *message)
{
    Code *c = l->code;
    const Pairing *p = l->sync->pairing;
    Reg *sends = no_bit_of(c, l->thread, WARP_SIZE - 1), *mailbox = next_mailbox(c, p);
    Reg *other = xor_constant(c, p->rank, 1);
    for (int i = 0; i < p->tiles; i++)
        send_words(l, sends, other, add_constant(c, mailbox, (int64_t)(1 + i) * KEY_BYTES), mailbox, KEY_WORDS,
                   message->words[i]);
}

static Message receive(Lowering *l)
{
    Code *c = l->code;
    const Pairing *p = l->sync->pairing;
    Reg *mailbox = next_mailbox(c, p), *is_first = no_bit_of(c, l->thread, WARP_SIZE - 1);
    on_barrier(c, is_first, spell(c, "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$+$], %d", p->tiles * KEY_BYTES),
               mailbox);
    wait_for_phase_in(l, ".acquire.cluster", mailbox, variable_from(c, p->parity));
    Message message = {0};
    for (int i = 0; i < p->tiles; i++) {
        Reg *operands[KEY_WORDS + 2];
        for (int j = 0; j < KEY_WORDS; j++)
            operands[j] = message.words[i][j] = variable(c, B32);
        split_address(c, add_constant(c, mailbox, (int64_t)(1 + i) * KEY_BYTES), operands + KEY_WORDS);
        add_step(c, STEP_EFFECT, NULL, "ld.shared.v4.b32 {$, $, $, $}, [$+$]", KEY_WORDS, COUNT_OF(operands), operands);
    }
    return message;
}

static void write_key(Lowering *l, const Inst *offer, Reg **key)
{
    Code *c = l->code;
    Value *const *args = offer->args;
    Reg *offset =
        mul_constant(c, scalar_of(l, args[RECTANGLE_OFFSET]), scalar_bytes(args[RECTANGLE_ARRAY]->type.pointee));
    Reg *address = int_add(c, scalar_of(l, args[RECTANGLE_ARRAY]), offset);
    key[0] = resize(c, address, B32, false);
    key[1] = resize(c, shift_by(c, address, -32), B32, false);
    key[2] = resize(c, scalar_of(l, args[RECTANGLE_STRIDE]), B32, false);
    Reg *rows = shift_by(c, scalar_of(l, args[RECTANGLE_WANTED]), 16);
    Reg *shape = int_add(c, rows, scalar_of(l, args[RECTANGLE_WANTED + 1]));
    Reg *none = add_constant(c, l->sync->pairing->rank, NO_RECTANGLE);
    key[SHAPE] = choose(c, scalar_of(l, args[OFFER_HOLDS]), shape, none);
}

void lower_offers(Lowering *l, const Inst *inst)
{
    if (inst->prev && inst->prev->op == OP_OFFER_TILE)
        return;
    Code *c = l->code;
    Pairing *p = l->sync->pairing;
    Message own = {0};
    Reg *has_turn = both(c, p->is_paired, has_turn_to_fill(l));
    open_scope(c, SCOPE_DIVERGENT);
    for (int i = 0; i < p->tiles; i++, inst = inst->next) {
        p->rings[i] = inst->args[ARG_BUFFER];
        write_key(l, inst, own.words[i]);
    }
    send(l, &own);
    Message other = receive(l);
    for (int i = 0; i < p->tiles; i++) {
        Reg *is_same = truth(c, true);
        for (int j = 0; j < KEY_WORDS; j++)
            is_same = both(c, is_same, compare(c, "eq.b", own.words[i][j], other.words[i][j]));
        set_variable(c, p->is_shared[i], is_same);
    }
    add_if(c, has_turn, close_scope(c), NULL);
    move_on(c, p);
}

Reg *is_multicast(Lowering *l, const Value *ring, Reg **is_own_turn)
{
    const Pairing *p = l->sync->pairing;
    for (int i = 0; p && i < p->tiles; i++) {
        if (p->rings[i] != ring)
            continue;
        Reg *turn = int_add(l->code, variable_from(l->code, p->mailbox), p->rank);
        *is_own_turn = (i ? any_bit_of : no_bit_of)(l->code, turn, 1);
        return variable_from(l->code, p->is_shared[i]);
    }
    return NULL;
}

void part_from_pair(Lowering *l)
{
    Code *c = l->code;
    const Pairing *p = l->sync->pairing;
    Reg *stays = both(c, p->is_paired, no_bit_of(c, l->warp, UINT32_MAX));
    add_step(c, STEP_BARRIER, NULL, NULL, 0, 0, NULL); /* the other warps have read their mail */
    Message last = {0};
    for (int i = 0; i < p->tiles * KEY_WORDS; i++)
        last.words[i / KEY_WORDS][i % KEY_WORDS] = constant(c, B32, FINISHED);
    open_scope(c, SCOPE_DIVERGENT);
    open_scope(c, SCOPE_REPEATS | SCOPE_DIVERGENT);
    send(l, &last);
    Reg *goes_on = compare(c, "ne.b", receive(l).words[0][SHAPE], literal(c, B32, FINISHED));
    settle(goes_on);
    move_on(c, p);
    add_effect(c, "bar.warp.sync -1");
    add_loop(c, close_scope(c), goes_on, NULL);
    add_if(c, stays, close_scope(c), NULL);
}
