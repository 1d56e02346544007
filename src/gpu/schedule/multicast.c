/* Whether neighbouring CTAs share their loads (lower/multicast.c). The exchange costs a large tile 2%, so it is for
 * loops that L2 holds back: those of small tiles that no merging can reach, and those of merged tiles whose
 * rows straddle sectors. */
#include "gpu/schedule/loops.h"

/* One stride along K then makes all the tiles straddle. */
static bool has_rows_along_k(const LoopPlan *plan)
{
    const Inst *dot = plan->first_wgmma;
    for (int i = DOT_A; i <= DOT_B; i++) {
        int k = inner_axis_of(dot, i);
        const LoadPlan *load = plan_of_load(plan, under_permutes(dot->args[i], &k));
        if (!load || load->inner_axis != k || load->staging.is_used)
            return false;
    }
    return true;
}

static bool is_not_tma(const LoadPlan *load)
{
    return !load->tma;
}

void choose_multicast(const Planner *p)
{
    Schedule *s = p->s;
    LoopPlan *plan = s->loops.items[0];
    const Inst *dot = plan->first_wgmma;
    if (!has(s->target, HAS_WGMMA) || s->loops.count > 1 || !plan->has_tma || !dot || s->fit.parts)
        return;
    bool is_plain = is_only_dot(dot) && s->partitions.ctas_per_sm == 1;
    /* Tiles that are large as launched seem to lose by all this, in one round of tiles or with gathered rows. */
    bool is_merged = is_plain && s->fit.widening;
    bool is_large = is_merged && is_persistent(s) && has_large_sums(s, dot) && !plan->needs_producer;
    bool is_grouped = is_plain && plan->needs_producer && !has_large_sums(s, dot) && !any_load(plan, is_not_tma);
    bool may_pay = is_grouped || (is_large && has_rows_along_k(plan));
    bool is_used = (may_pay || is_forced(s, USE_MULTICAST)) && decide(s, USE_MULTICAST, plan->loop->loc, NULL, NULL);
    /* One warp needs about as long for a trip's tests and fills as the tensor cores do for 128 by 128 by 64. */
    s->partitions.takes_turns = is_used || is_merged;
    if (!is_used)
        return;
    s->pairs_if_odd = !is_grouped && !is_forced(s, USE_MULTICAST);
    last_decision(s)->detail =
        s->pairs_if_odd ? "if the rows of its operands are not a multiple of 32 bytes apart" : NULL;
    FOR_LOADS(load, plan)
    {
        load->is_offered = load->tma && s->multicast_tiles < MAX_OFFERS;
        s->multicast_tiles += load->is_offered;
    }
}
