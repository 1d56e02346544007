/* Derive every barrier, proxy fence and wgmma wait, each as late as it can be.
 *
 * The walk tracks the accesses made since the last barrier, and the groups of wgmmas that may be in flight. A step that
 * touches a group's registers, or overwrites what it reads, waits for that group and no younger one. An access that
 * conflicts with an earlier one gets a barrier. Loops are walked until their state stops growing.
 *
 * A ring is one region, but a refill only conflicts with reads from earlier trips: those that are `aged`. */
#include "ptx/code.h"
#include "support/bits.h"

enum { MAX_PENDING = 24, MAX_FLIGHTS = 16, MAX_YOUNGER = 7, GROUP_TAGS = 64 };

typedef struct {
    Access access;
    bool aged;
} Pending;

typedef struct {
    const Step *commit;
    int younger; /* groups that are sure to have been committed since */
    bool aged;
} Flight;

typedef struct {
    Pending pending[MAX_PENDING];
    Flight flights[MAX_FLIGHTS];
    int npending, nflights;
    /* Too much to list: take it that everything conflicts. */
    bool many_pending, many_flights;
    bool unfenced; /* a write that the asynchronous proxy will read */
} State;

typedef struct {
    Code *code;
    /* By register id, the tags of the groups that accumulate in it, and of those that only read it. Two groups may
     * have one tag, which costs a wait at worst. */
    uint64_t *accumulates, *feeds;
    int groups;
    const char *barrier; /* of the partition being walked */
} Synchronizer;

/* A commit has no use for `keep`, so it holds the group's number. */
static uint64_t tag_of(const Step *commit)
{
    return (uint64_t)1 << commit->keep % GROUP_TAGS;
}

static void tag_groups(Synchronizer *s, const Scope *scope)
{
    FOR_STEPS(step, scope) {
        for (int i = 0; i < 2 && step->inner[i]; i++)
            tag_groups(s, step->inner[i]);
        for (int i = 0; step->kind == STEP_TENSOR && i < step->noperands; i++) {
            uint64_t *tags = i < step->ndefs ? s->accumulates : s->feeds;
            /* Descriptors are read at issue. */
            if (step->operands[i]->width != B64)
                tags[step->operands[i]->id] |= (uint64_t)1 << s->groups % GROUP_TAGS;
        }
        if (step->kind == STEP_COMMIT)
            step->keep = s->groups++;
    }
}

/* ---- States ---- */

static bool add_pending(State *state, Pending p)
{
    for (int i = 0; i < state->npending; i++) {
        const Pending *q = &state->pending[i];
        if (q->access.region == p.access.region && q->access.kind == p.access.kind && q->aged == p.aged &&
            q->access.owner == p.access.owner)
            return false;
    }
    if (state->npending < MAX_PENDING) {
        state->pending[state->npending++] = p;
        return true;
    }
    bool changed = !state->many_pending;
    state->many_pending = true;
    return changed;
}

static bool add_flight(State *state, Flight f)
{
    for (int i = 0; i < state->nflights; i++) {
        Flight *g = &state->flights[i];
        if (g->commit == f.commit && g->aged == f.aged) {
            bool changed = f.younger < g->younger;
            g->younger = min_int(g->younger, f.younger);
            return changed;
        }
    }
    if (state->nflights < MAX_FLIGHTS) {
        state->flights[state->nflights++] = f;
        return true;
    }
    bool changed = !state->many_flights;
    state->many_flights = true;
    return changed;
}

static bool merge(State *into, const State *from, bool age)
{
    bool changed = from->many_pending > into->many_pending || from->many_flights > into->many_flights ||
                   from->unfenced > into->unfenced;
    into->many_pending |= from->many_pending;
    into->many_flights |= from->many_flights;
    into->unfenced |= from->unfenced;
    for (int i = 0; i < from->npending; i++)
        changed |= add_pending(into, (Pending){from->pending[i].access, age || from->pending[i].aged});
    for (int i = 0; i < from->nflights; i++) {
        Flight f = from->flights[i];
        f.aged |= age;
        changed |= add_flight(into, f);
    }
    return changed;
}

static void retire(State *state, int keep)
{
    int kept = 0;
    for (int i = 0; i < state->nflights; i++) {
        Flight f = state->flights[i];
        if (f.younger < keep)
            state->flights[kept++] = f;
        /* Other warps' wgmmas may still be reading. */
        for (int j = 0; f.younger >= keep && !f.commit->is_collective && j < 2; j++)
            if (f.commit->reads[j])
                add_pending(state, (Pending){{.region = f.commit->reads[j], .kind = ACCESS_READ}, f.aged});
    }
    state->nflights = kept;
    state->many_pending |= state->many_flights;
    state->many_flights &= keep > 0;
}

/* ---- Conflicts ---- */

static bool overlap(const Region *a, const Region *b)
{
    if (a->arrays || b->arrays)
        return a->arrays & b->arrays;
    return a->offset->bits < b->offset->bits + (uint64_t)b->bytes &&
           b->offset->bits < a->offset->bits + (uint64_t)a->bytes;
}

static bool conflicts(const Pending *earlier, const Access *later)
{
    const Access *first = &earlier->access;
    if (first->owner && first->owner == later->owner)
        return false;
    if (first->kind == ACCESS_FENCE || later->kind == ACCESS_FENCE)
        return first->region->arrays && later->region->arrays;
    if (!overlap(first->region, later->region) || (first->kind == ACCESS_READ && later->kind == ACCESS_READ))
        return false;
    if (first->region != later->region || later->kind == ACCESS_READ || later->kind == ACCESS_WRITE)
        return later->kind != ACCESS_RELEASE;
    return later->kind != ACCESS_CLAIM && earlier->aged && first->kind == ACCESS_READ;
}

static bool needs_barrier(const State *state, const Access *access)
{
    if (access->kind == ACCESS_RELEASE)
        return false;
    if (access->kind == ACCESS_OVERTAKE)
        return needs_barrier(state, &(Access){.region = access->region, .kind = ACCESS_WRITE});
    for (int i = 0; i < state->npending; i++)
        if (conflicts(&state->pending[i], access))
            return true;
    return state->many_pending;
}

/* The tags of the groups that must have finished before the step, or anything in it, may run. */
static uint64_t groups_touched(const Synchronizer *s, const Step *step)
{
    uint64_t tags = 0;
    for (int i = 0; i < step->noperands; i++) {
        int id = step->operands[i]->id;
        bool is_written = i < step->ndefs;
        /* The tensor cores keep a chain on one accumulator in order. */
        tags |= (is_written && step->kind == STEP_TENSOR ? 0 : s->accumulates[id]) | (is_written ? s->feeds[id] : 0);
    }
    if (!step->inner[0] || (step->kind == STEP_LOOP && !(step->inner[0]->flags & SCOPE_DIVERGENT)))
        return tags;
    uint64_t inside[2] = {0};
    for (int i = 0; i < 2 && step->inner[i]; i++)
        FOR_STEPS(inner, step->inner[i])
            inside[i] |= groups_touched(s, inner);
    /* A wait cannot stand where threads diverge. Elsewhere it comes in front only if both branches need it. */
    return step->inner[0]->flags & SCOPE_DIVERGENT ? inside[0] | inside[1] : inside[0] & inside[1];
}

/* How many groups may stay in flight across the step, or -1 if all may. */
static int groups_to_keep(const Synchronizer *s, const State *state, const Step *step)
{
    uint64_t tags = groups_touched(s, step);
    bool is_access = step->kind == STEP_BEGIN_ACCESS;
    int keep = state->many_flights && (tags || is_access) ? 0 : MAX_YOUNGER + 1;
    for (int i = 0; i < state->nflights; i++) {
        const Flight *f = &state->flights[i];
        bool clashes = tags & tag_of(f->commit);
        for (int j = 0; is_access && j < 2; j++)
            clashes |=
                f->commit->reads[j] &&
                conflicts(&(Pending){{.region = f->commit->reads[j], .kind = ACCESS_READ}, f->aged}, &step->access);
        if (clashes)
            keep = min_int(keep, f->younger);
    }
    return keep > MAX_YOUNGER ? -1 : keep;
}

/* ---- The walk ---- */

static Step *insert_before(Synchronizer *s, Scope *scope, Step *before, StepKind kind)
{
    Step *step = NEW(s->code->ctx, Step);
    step->kind = kind;
    step->loc = before ? before->loc : NULL;
    insert_step(scope, step, before);
    return step;
}

static void pass_barrier(const Synchronizer *s, State *state, Step *barrier)
{
    if (state->unfenced)
        barrier->text = spell(s->code, "fence.proxy.async.shared::cta;\n\t%s", s->barrier);
    else if (!barrier->text)
        barrier->text = s->barrier;
    state->npending = 0;
    state->many_pending = state->unfenced = false;
}

/* ptxas serialises a loop in which a partial wait is followed by a full one, so both are made full. */
static void strengthen_last_wait(Step *before)
{
    for (Step *step = before->prev; step && step->kind != STEP_COMMIT; step = step->prev) {
        if (step->kind == STEP_WAIT)
            step->keep = 0;
        if (step->inner[0] && (has_step(step->inner[0], STEP_COMMIT) || has_step(step->inner[1], STEP_COMMIT)))
            return;
    }
}

static void wait_before(Synchronizer *s, Scope *scope, Step *before, State *state, int keep)
{
    Step *wait = insert_before(s, scope, before, STEP_WAIT);
    wait->keep = keep;
    if (!keep)
        strengthen_last_wait(wait);
    retire(state, keep);
}

static void record_access(State *state, Access access)
{
    if (access.kind == ACCESS_ADVANCE) {
        State aged = {0};
        merge(&aged, state, true);
        *state = aged;
    }
    if (access.kind != ACCESS_READ && access.kind != ACCESS_WRITE && access.kind != ACCESS_LANDED &&
        access.kind != ACCESS_FENCE)
        return;
    state->unfenced |= access.kind != ACCESS_READ && access.region->async_reader;
    add_pending(state, (Pending){.access = access});
}

static void walk(Synchronizer *s, Scope *scope, State *state);

static void walk_to_end(Synchronizer *s, Scope *scope, State *state)
{
    s->barrier = scope->barrier;
    walk(s, scope, state);
    if (state->nflights)
        wait_before(s, scope, NULL, state, 0);
}

static void walk_branches(Synchronizer *s, Scope *scope, Step *step, State *state)
{
    State otherwise = *state;
    for (int i = 0; i < 2 && step->inner[i]; i++)
        (step->inner[i]->barrier ? walk_to_end : walk)(s, step->inner[i], i ? &otherwise : state);
    /* ptxas serialises every wgmma if a register is an accumulator in flight on one path, and assigned on the
     * other. */
    if (!step->inner[1] && otherwise.nflights && !state->nflights && has_step(step->inner[0], STEP_COMMIT))
        wait_before(s, scope, step, &otherwise, 0);
    for (int i = 0; i < 2 && step->inner[1]; i++) {
        if (!has_step(step->inner[i], STEP_COMMIT))
            continue;
        State *end = i ? &otherwise : state;
        uint64_t tags = 0;
        FOR_STEPS(other, step->inner[!i])
            tags |= groups_touched(s, other);
        for (int j = 0; j < end->nflights; j++)
            if (tags & tag_of(end->flights[j].commit))
                wait_before(s, step->inner[i], NULL, end, 0);
    }
    merge(state, &otherwise, false);
}

/* Whether something in the scope conflicts with what is pending, before a barrier is sure to have come. */
static bool meets_pending(const Scope *scope, const State *state)
{
    FOR_STEPS(step, scope) {
        if (step->kind == STEP_BARRIER)
            return false;
        if (step->kind == STEP_BEGIN_ACCESS && needs_barrier(state, &step->access))
            return true;
        for (int i = 0; i < 2 && step->inner[i]; i++)
            if (meets_pending(step->inner[i], state))
                return true;
    }
    return false;
}

/* Whether a wait in front of the step may be for results, and not just for the operands to be free. */
static bool is_for_sums(const Synchronizer *s, const Step *step)
{
    for (int i = 0; i < step->noperands; i++)
        if (s->accumulates[step->operands[i]->id])
            return true;
    return step->inner[0];
}

/* Whether all the results in flight are waited for before anything more is committed. A wait for operands does not
 * count: it belongs after the wait for the next slot, whose latency it hides. */
static bool begins_by_waiting(const Synchronizer *s, const Scope *scope)
{
    FOR_STEPS(step, scope) {
        if (step->kind == STEP_WAIT && !step->keep)
            return !step->next || is_for_sums(s, step->next);
        if (step->kind == STEP_COMMIT || has_step(step->inner[0], STEP_COMMIT) || has_step(step->inner[1], STEP_COMMIT))
            return false;
    }
    return false;
}

static void walk_loop(Synchronizer *s, const Step *step, State *state)
{
    State entry = *state, inside, exit;
    do {
        inside = entry;
        walk(s, step->inner[0], &inside);
        exit = inside;
        if (step->inner[1])
            walk(s, step->inner[1], &inside);
    } while (merge(&entry, &inside, true));
    /* Nothing is gained by putting this wait off, and ptxas may serialise every wgmma if it is. */
    if (exit.nflights && !step->inner[1] && begins_by_waiting(s, step->inner[0]))
        wait_before(s, step->inner[0], NULL, &exit, 0);
    *state = exit;
}

static bool is_unordered(const Scope *scope)
{
    return scope && (scope->flags & SCOPE_UNORDERED || is_unordered(scope->parent));
}

/* Whether a barrier in front of the construct serves better than one in it: once and not on every trip, or for all. */
static bool meets_in_front(const Scope *scope, const Step *step, const State *state)
{
    if (is_unordered(scope))
        return false;
    if (step->inner[0]->flags & SCOPE_UNORDERED)
        return meets_pending(step->inner[0], state) || (step->inner[1] && meets_pending(step->inner[1], state));
    return step->kind == STEP_LOOP && meets_pending(step->inner[0], state);
}

static void walk(Synchronizer *s, Scope *scope, State *state)
{
    FOR_STEPS(step, scope) {
        int keep = state->nflights ? groups_to_keep(s, state, step) : -1;
        /* The barrier that a write needs after its wait may be there already. */
        bool writes = step->kind == STEP_BEGIN_ACCESS &&
                      (step->access.kind == ACCESS_WRITE || step->access.kind == ACCESS_OVERTAKE);
        Step *barrier = writes && step->prev && step->prev->kind == STEP_BARRIER ? step->prev : NULL;
        if (keep >= 0)
            wait_before(s, scope, barrier ? barrier : step, state, keep);
        if (keep >= 0 && barrier)
            pass_barrier(s, state, barrier);
        if (step->inner[0] && step->inner[0]->flags & SCOPE_DIVERGENT)
            continue;
        if (step->inner[0] && meets_in_front(scope, step, state))
            pass_barrier(s, state, insert_before(s, scope, step, STEP_BARRIER));
        switch (step->kind) {
        case STEP_IF: walk_branches(s, scope, step, state); break;
        case STEP_LOOP: walk_loop(s, step, state); break;
        case STEP_BEGIN_ACCESS:
            if (needs_barrier(state, &step->access) && !(step->access.region->arrays && is_unordered(scope)))
                pass_barrier(s, state, insert_before(s, scope, step, STEP_BARRIER));
            break;
        case STEP_END_ACCESS: record_access(state, step->access); break;
        case STEP_BARRIER: pass_barrier(s, state, step); break;
        case STEP_COMMIT:
            for (int i = 0; i < state->nflights; i++)
                state->flights[i].younger = min_int(state->flights[i].younger + 1, MAX_YOUNGER);
            add_flight(state, (Flight){.commit = step});
            break;
        case STEP_WAIT:
            if (!step->keep)
                strengthen_last_wait(step);
            retire(state, step->keep);
            break;
        default: break;
        }
    }
}

void synchronize(Code *c)
{
    Synchronizer s = {.code = c,
                      .accumulates = NEW_ARRAY(c->ctx, uint64_t, c->registers.count),
                      .feeds = NEW_ARRAY(c->ctx, uint64_t, c->registers.count)};
    tag_groups(&s, c->root);
    State state = {0};
    walk_to_end(&s, c->root, &state);
}
