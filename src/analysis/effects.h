/* What instructions may do to memory and to other programs. Every pass that moves, repeats or reorders an access asks
 * here.
 *
 * Memory is told apart by the argument that a pointer derives from. Arguments that overlap at launch share an alias
 * class, and count as one. A pointer of unknown origin, such as one that is loaded, may reach any class. */
#ifndef NAIAD_ANALYSIS_EFFECTS_H
#define NAIAD_ANALYSIS_EFFECTS_H

#include "ir/ir.h"

/* A bit for each alias class. The last bit stands for all later classes too. */
typedef uint64_t AliasSet;

enum {
    /* It may learn that another program or stream has got somewhere, so no later read may start before it: an atomic
     * whose result is used, a volatile load, a load that a `while` polls, or the clock. */
    WAITS = 1,
    /* It may tell another that this program has got somewhere, so no earlier access may end after it. */
    SIGNALS = 2,
    SYNCHRONIZES = WAITS | SIGNALS,
    /* A barrier of the user's, next to which a plain store or load may serve as a flag. */
    MEETS = 4,
    NAMES_LAUNCH = 8,  /* inline PTX that may ask how the program was launched, or which thread it is */
    REPORTS = 16,      /* prints or asserts */
    USES_BUFFERS = 32, /* of the user's, in shared memory */
};

typedef struct {
    AliasSet reads, writes;
    unsigned flags;
} Effects;

/* Valid until the kernel changes. */
typedef struct {
    const Kernel *kernel;
    const int *uses;
    Effects whole;
    const bool *steers_while; /* by id */
    AliasSet written_by_name; /* through pointers of known origin */
    AliasSet written[9];      /* through any, by the bytes of an element */
} EffectAnalysis;

const EffectAnalysis *analyze_effects(const Kernel *kernel);

AliasSet alias_set(const Kernel *kernel, const Value *pointer);
/* Both include nested blocks. */
Effects inst_effects(const EffectAnalysis *analysis, const Inst *inst);
Effects block_effects(const EffectAnalysis *analysis, const Block *block);
Effects join_effects(Effects a, Effects b);

/* Whether two threads that run this load, or this inline PTX, on the same operands may get different results. */
bool is_unrepeatable(const EffectAnalysis *analysis, const Inst *inst);
/* Whether it is inline PTX that means to give each thread a result of its own. */
bool names_thread(const Inst *inst);

/* Whether the value is sure to be the same on every trip of the loop with this first block. */
bool is_loop_invariant(const Block *loop, const Value *value);

#endif
