/* What a compilation decided, for people and for programs. docs/command-line.md describes both forms. */
#ifndef NAIAD_API_EXPLANATION_H
#define NAIAD_API_EXPLANATION_H

#include "api/passes.h"
#include "runtime/assembler.h"
#include "runtime/plan.h"

typedef struct {
    const Compilation *compilation; /* finished, for a GPU */
    const LaunchPlan *plan;
    RegisterUse use;
} Explanation;

/* Unless it `is_full`, it ends after a screenful. */
void explain_as_text(Text *out, const Explanation *e, bool is_full);
void explain_as_json(Text *out, const Explanation *e);

/* ---- What both are made from ---- */

typedef struct {
    const Loc *at;
    int percent;
    Work work; /* that has the largest part in it */
} LineCost;

typedef VEC(LineCost) LineCosts;

extern const char *const basis_names[], *const work_names[];

/* A remark on Naiad's own library belongs at the user's call. */
const Loc *users_position(const Loc *at);
int compare_lines(const Loc *a, const Loc *b);
/* In the order of the source. */
Remarks distinct_remarks(Context *ctx, const Explanation *e);
/* Those that have code or a remark, the costliest first. */
LineCosts ranked_lines(Context *ctx, const Explanation *e);
/* Those of dots and loops stand at their lines already. */
Decisions other_refusals(Context *ctx, const Schedule *s);

#endif
