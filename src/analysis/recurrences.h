/* Loops whose trips can be taken in runs that know nothing of one another, and whose results are folded afterwards. */
#ifndef NAIAD_ANALYSIS_RECURRENCES_H
#define NAIAD_ANALYSIS_RECURRENCES_H

#include "ir/ir.h"

/* How a carried value x goes on. f and g do not depend on what is carried, counters aside. */
typedef enum {
    COUNTER,    /* x + step, for an invariant step */
    SUM,        /* x + f */
    EXTREME,    /* max(x, f), or min, or the same by a comparison */
    CHOICE,     /* g if the leader's f is strictly better than the leader, else x: the place of a maximum */
    SCALED_SUM, /* x * 2^(c (m - m')) + f * 2^(-c m'), as its leader goes from m to m': an online softmax */
} RecurrenceKind;

typedef struct {
    RecurrenceKind kind;
    const Inst *update; /* of a COUNTER or an EXTREME */
    bool is_greatest;   /* of an EXTREME */
    int leader;         /* which of the carried values: an EXTREME */
    /* Of a SCALED_SUM: c is `rate` times `factor`, an invariant scalar or NULL. The leader runs along `axis` if any. */
    double rate;
    Value *factor;
    int axis;
    bool is_inexact; /* the exponent is not 0 for the greatest element, as in a fused x * c - m * c */
} Recurrence;

/* One for each carried value of a FOR. NULL if one is of no such kind, or if an effect depends on one that is not a
 * COUNTER. */
const Recurrence *find_recurrences(const Kernel *kernel, const Inst *loop);

#endif
