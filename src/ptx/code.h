/* PTX under construction: steps in nested scopes, over untyped registers. It knows nothing of tiles.
 *
 * A pure step is shared with any equal one in sight, and leaves a loop in which it does not change, so the lowering
 * can ask for an address wherever it needs one. The lowering never writes a barrier, a proxy fence or a wait for the
 * tensor cores: it says what memory it touches, and `synchronize` derives them all.
 *
 * Steps come out in the order of the calls that make them, and C leaves the order of operands open. So at most one
 * operand of a call, an operator or an initializer may emit. */
#ifndef NAIAD_PTX_CODE_H
#define NAIAD_PTX_CODE_H

#include "support/map.h"
#include "support/text.h"

typedef struct Scope Scope;
typedef struct Step Step;

typedef enum { PRED, B16, B32, B64 } Width;

typedef struct Reg Reg;
struct Reg {
    int id;
    Width width;
    Scope *scope;       /* the outermost in which its value may be read */
    Scope *declared_in; /* differs from `scope` only while the loop that carries it is open */
    bool is_literal;    /* printed as `bits` */
    bool is_constant;   /* holds `bits` */
    uint64_t bits;
    Reg *in_register; /* of a literal: the constant that holds it, once there is one */

    /* What the integer helpers know: the bits that may be set, and perhaps that it is `base` plus `addend`. */
    uint64_t ones;
    Reg *base;
    uint64_t addend;
    Reg *terms[2];           /* of a sum */
    Reg *factors[2];         /* of a product of two variables */
    Reg *unmasked;           /* it is this AND `ones` */
    Reg *shifted, *distance; /* it is the one shifted right by the other, with or without its sign, and perhaps cut */
    Reg *multiplicand;       /* its low bits are this times `factor`, a power of two */
    uint64_t factor;
    const Step *shared_read; /* that gave this word and no more */
    /* If not NULL, it is field `part` of `whole`, so packing the fields again costs nothing. */
    Reg *whole;
    int part;

    Step *pending; /* its definition, held back until the first use */
    int patience;  /* how many more pure steps that depend on it are held back too */
};

/* A range of shared memory, or some of the arrays in global memory. */
typedef struct {
    uint64_t arrays; /* a bit for each array that it may be; 0 in shared memory */
    int bytes, alignment;
    Reg *offset;       /* a literal, which `allocate_shared` fills in */
    bool async_reader; /* the tensor cores or TMA read it, so writes need a proxy fence */
    bool is_permanent; /* shares its memory with nothing */
    int first_use, last_use;
} Region;

typedef enum {
    ACCESS_READ,
    ACCESS_WRITE,
    ACCESS_REFILL,   /* starts a copy into a slot of a ring other than the one that this trip reads */
    ACCESS_CLAIM,    /* the same where a pipe has seen to the ring's own readers */
    ACCESS_OVERTAKE, /* a write that the wgmmas of this trip do not read */
    ACCESS_RELEASE,  /* this warp must have finished reading the slots of earlier trips */
    ACCESS_ADVANCE,  /* a new trip starts on a ring */
    ACCESS_LANDED,   /* this thread's copies into a ring have arrived */
    ACCESS_FENCE,    /* an atomic that orders all the global accesses of the program */
} AccessKind;

typedef struct {
    Region *region;
    AccessKind kind;
    /* Accesses with the same owner, if it is not NULL, touch each address from one and the same thread. */
    const void *owner;
} Access;

typedef enum {
    STEP_VALUE, /* may go if what it defines is unused */
    STEP_MOVE,  /* the same, and may be coalesced */
    STEP_EFFECT,
    STEP_IF,   /* `guard`, with one or two scopes */
    STEP_LOOP, /* runs the first scope, leaves unless `guard`, runs the second if there is one, and repeats */
    STEP_BEGIN_ACCESS,
    STEP_END_ACCESS,
    STEP_BARRIER,
    STEP_TENSOR, /* a wgmma: its definitions are accumulators, and it is in flight from the next commit */
    STEP_COMMIT, /* `reads` are the regions that the group's wgmmas read */
    STEP_WAIT,   /* for all but `keep` groups */
} StepKind;

struct Step {
    StepKind kind;
    /* "$" stands for the next operand, "$3" for the fourth and "$$" for itself. With none, all operands follow. */
    const char *text;
    int ndefs, noperands; /* definitions come first */
    Reg **operands;
    Reg *guard;
    bool is_verbatim; /* a user's text: it has its own semicolons, and may write an output before reading an input */
    bool is_pure;     /* what it defines depends on its operands alone */
    Scope *inner[2];
    Access access;
    Region *reads[2];
    bool is_collective; /* a commit whose group is the whole CTA's, so that any thread's wait ends all its reads */
    int keep;
    const Loc *loc;
    Step *prev, *next;
};

enum {
    SCOPE_REPEATS = 1,
    SCOPE_HOISTS = 2,    /* pure steps that do not change in it go in front of it */
    SCOPE_DIVERGENT = 4, /* only some threads enter */
    SCOPE_COLD = 8,      /* seldom entered, so nothing computed for it should occupy a register outside */
    /* The user may have only some threads enter, so no barrier in it can order global memory. */
    SCOPE_UNORDERED = 16,
};

struct Scope {
    Step *first, *last;
    Scope *parent;
    int depth, flags;
    const char *barrier; /* if set, its threads are a partition of their own, and this is how they meet */
};

#define FOR_STEPS(step, scope) for (Step * (step) = (scope)->first; (step); (step) = (step)->next)

/* Create with `start_code`. `scope` may be set to an enclosing one for a while: a construct joins its parent only
 * when it is closed, so steps added there come before it. */
typedef struct {
    Context *ctx;
    Scope *root, *scope;
    const Loc *loc;
    int nsteps; /* ever made */
    VEC(Reg *) registers;
    VEC(Region *) regions;
    Map shared_steps, names, literals;
    int version;       /* of PTX, times ten: the oldest that has all its instructions */
    Text declarations; /* at module level */
    Text locals;       /* at the top of the entry */
} Code;

void start_code(Code *c, Context *ctx);
/* Equal texts give one pointer. */
const char *spell(Code *c, const char *format, ...) PRINTF_LIKE(2, 3);
int width_bits(Width width);

Reg *literal(Code *c, Width width, uint64_t bits);
/* Its step is placed at the first use, so asking for one emits nothing. */
Reg *constant(Code *c, Width width, uint64_t bits);
/* A register that steps may assign to, until the first read. */
Reg *variable(Code *c, Width width);
Reg *variable_from(Code *c, Reg *value);

/* A pure step of up to three operands; the last ones may be NULL. */
Reg *compute(Code *c, Width width, const char *text, Reg *x, Reg *y, Reg *z);
/* A copy of `value` on which the next few pure steps are placed only when something needs them. The loads that follow
 * a load are then issued before anything waits for it. */
Reg *unhurried(Code *c, Reg *value);
/* Place the definition now, if it was held back. `reg` may be NULL. */
void settle(Reg *reg);

/* `guard` may be NULL. Returns NULL, having added nothing, if it is constant false. */
Step *add_step(Code *c, StepKind kind, Reg *guard, const char *text, int ndefs, int noperands, Reg *const *operands);
void add_effect(Code *c, const char *text);
void set_variable(Code *c, Reg *to, Reg *from);
/* As if all at once. */
void set_variables(Code *c, int count, Reg *const *to, Reg *const *from);
void insert_step(Scope *scope, Step *step, Step *before);
void remove_step(Scope *scope, Step *step);

Scope *open_scope(Code *c, int flags);
Scope *close_scope(Code *c);
/* `otherwise` and `tail` may be NULL. A tail is opened inside its head. */
void add_if(Code *c, Reg *condition, Scope *then, Scope *otherwise);
void add_loop(Code *c, Scope *head, Reg *again, Scope *tail);
/* Say that `variables` change in, or are final after, a loop: call on entering it, and again after closing it. */
void rescope(Code *c, int count, Reg *const *variables);
bool scope_encloses(const Scope *outer, const Scope *inner);
/* At any depth. `scope` may be NULL. */
bool has_step(const Scope *scope, StepKind kind);
/* The innermost open scope that all threads enter together. */
Scope *uniform_scope(const Code *c);

/* The open scope ends in `count` parts, of which `ends` are the last steps. */
void sink_into_parts(Code *c, Step *const *ends, int count);

Region *shared_region(Code *c, int bytes, int alignment);
/* Bracket the steps that touch a region. All threads must pass both, whatever lies between. */
void begin_access(Code *c, Access access);
void end_access(Code *c, Access access);

/* ---- Passes over the finished code, in the order in which they run ---- */

void remove_unused_steps(Code *c);
void coalesce_moves(Code *c);
/* Regions whose lives do not overlap share memory. Returns the bytes needed. */
int allocate_shared(Code *c);
void synchronize(Code *c);
/* About how many 32-bit registers a thread needs in the scope. */
/* `before_epilogue` gets the same as far as the last wgmma. */
int peak_registers(const Code *c, const Scope *scope, int *before_epilogue);

typedef struct {
    const char *name;
    const char *parameters; /* their declarations */
    const char *target;     /* such as "sm_90a" */
    int threads, max_registers;
    int version;    /* of PTX, if more than the code itself needs */
    int least_ctas; /* that must fit on an SM, or 0 to leave it to ptxas */
    int cluster;    /* CTAs along x, or 0 */
    bool line_info;
} Entry;

#define SHARED_SYMBOL "__shared"

const char *print_code(Code *c, const Entry *entry);

#endif
