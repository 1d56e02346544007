#include "gpu/schedule/schedule.h"

#include <string.h>

#include "support/map.h"

Schedule *new_schedule(Context *ctx, const Target *target, const GpuOptions *options, Candidate candidate)
{
    Schedule *s = NEW(ctx, Schedule);
    *s = (Schedule){
        .ctx = ctx, .target = target, .options = options, .candidate = candidate, .first_warps = candidate.warps};
    return s;
}

Candidate candidate_of(const Schedule *s)
{
    Candidate candidate = s->candidate;
    candidate.warps = s->first_warps;
    return candidate;
}

/* ---- Decisions ---- */

bool is_forced(const Schedule *s, Optimization what)
{
    return s->options->overrides.forced >> what & 1;
}

const char *objection(const Schedule *s, Optimization what, const char *obstacle, const char *drawback)
{
    if (obstacle)
        return obstacle;
    if (drawback && !is_forced(s, what))
        return drawback;
    if (s->options->overrides.off >> what & 1)
        return "it is switched off";
    return s->candidate.given_up >> what & 1 ? s->candidate.why : NULL;
}

bool allows(const Schedule *s, Optimization what)
{
    return !objection(s, what, NULL, NULL);
}

bool decide(Schedule *s, Optimization what, const Loc *at, const char *obstacle, const char *drawback)
{
    const char *cause = objection(s, what, obstacle, drawback);
    PUSH(s->ctx, s->decisions, (Decision){.what = what, .at = at, .cause = cause});
    return !cause;
}

Decision *last_decision(const Schedule *s)
{
    return &s->decisions.items[s->decisions.count - 1];
}

const Decision *find_refusal(const Schedule *s, Optimization what, const Loc *at)
{
    for (int i = 0; i < s->decisions.count; i++) {
        const Decision *decision = &s->decisions.items[i];
        if (decision->what == what && decision->at == at && decision->cause)
            return decision;
    }
    return NULL;
}

bool is_used(const Schedule *s, Optimization what)
{
    for (int i = 0; i < s->decisions.count; i++)
        if (s->decisions.items[i].what == what && !s->decisions.items[i].cause)
            return true;
    return false;
}

/* It hides a fifth of a small kernel's time. No kernel triggers early unasked: that slows large ones, and could expose
 * a race in the next. */
void choose_dependent_launch(Schedule *s)
{
    s->is_dependent = has(s->target, HAS_DEPENDENT_LAUNCH) &&
                      (s->options->is_dependent || decide(s, USE_DEPENDENT_LAUNCH, NULL, NULL, NULL));
}

/* ---- What follows from it ---- */

int thread_bit_count(const Schedule *s)
{
    return LANE_BITS + trailing_zeros((uint64_t)s->candidate.warps);
}

int cta_threads(const Schedule *s)
{
    return s->candidate.warps * WARP_SIZE + (s->partitions.has_producer + s->partitions.has_issuer) * WARPGROUP_SIZE;
}

int registers_at_entry(const Schedule *s)
{
    const Partitions *p = &s->partitions;
    int total =
        p->producer_registers + p->issuer_registers + s->candidate.warps / WARPGROUP_WARPS * p->consumer_registers;
    return total ? total / (cta_threads(s) / WARPGROUP_SIZE) : s->options->max_registers;
}

int smem_budget(const Schedule *s)
{
    int ctas = is_persistent(s) ? s->partitions.ctas_per_sm : 1;
    return ctas > 1 ? s->target->smem_per_sm / ctas - s->target->smem_reserved : s->target->smem_per_cta;
}

/* ---- Printing ---- */

static void print_cta(Text *out, const Schedule *s)
{
    static const char *const programs[] = {
        [PROGRAMS_AS_LAUNCHED] = "a CTA for each",
        [PROGRAMS_DEALT] = "dealt out to persistent CTAs",
        [PROGRAMS_ON_DEMAND] = "taken on demand by persistent CTAs",
    };
    const Partitions *p = &s->partitions;
    text_printf(out, "target: %s\nprograms: %s\nwarps: %d", s->target->ptx_target,
                s->fit.merged || (s->fit.widening && !is_persistent(s)) ? "several to a CTA"
                : s->fit.is_cluster                                     ? "a cluster for each"
                : s->fit.parts                                          ? "several CTAs for each"
                                                                        : programs[s->programs],
                s->candidate.warps);
    if (p->has_producer)
        text_printf(out, "%s and a producer warpgroup, %d CTA%s to an SM", p->has_issuer ? ", an issuing warp" : "",
                    p->ctas_per_sm, p->ctas_per_sm > 1 ? "s" : "");
    if (p->consumer_registers)
        text_printf(out, "\nregisters: %d for a consumer, %d for a producer", p->consumer_registers,
                    p->producer_registers);
    text_add(out, "\n");
}

void print_schedule(Text *out, const Schedule *s)
{
    print_cta(out, s);
    Map printed = {0}; /* unrolling repeats a place */
    for (int i = 0; i < s->decisions.count; i++) {
        const Decision *d = &s->decisions.items[i];
        const char *place = d->at ? format_string(s->ctx, "%d:%d", d->at->line, d->at->column) : "";
        const char *outcome = d->cause ? "no: " : d->detail ? "yes: " : "yes", *rest = d->cause ? d->cause : d->detail;
        const char *line =
            format_string(s->ctx, "%-8s%-21s%s%s\n", place, optimization_names[d->what], outcome, rest ? rest : "");
        void **seen = map_slot(s->ctx, &printed, line, strlen(line));
        if (!*seen)
            text_add(out, line);
        *seen = out;
    }
}
