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

void explain_as_text(Text *out, const Explanation *e);
void explain_as_json(Text *out, const Explanation *e);

#endif
