/* How an instruction becomes a step. The parser splits it into modifiers and operands; the decoder of its opcode takes
 * those that it understands, and whatever is left over is refused. */
#ifndef NAIAD_SIM_DECODE_H
#define NAIAD_SIM_DECODE_H

#include "sim/lexer.h"
#include "sim/program.h"
#include "support/map.h"

typedef enum { TERM_REGISTER, TERM_SPECIAL, TERM_NUMBER, TERM_VARIABLE, TERM_SINK, TERM_UNKNOWN } TermKind;

typedef struct {
    TermKind kind;
    PtxToken token; /* its value is that of a number, or the address of a variable */
    Slot slot;      /* of a register, or of the base of a variable that has no fixed address */
    int bits;
    Space space;
    bool negated;
} Term;

/* x, x|y, {x, y}, [x + offset] or [x, {y, z}], and (x, y). */
typedef enum { FORM_PLAIN, FORM_PAIR, FORM_VECTOR, FORM_ADDRESS, FORM_LIST } Form;

typedef struct {
    Form form;
    int first, count; /* of its terms */
    int64_t offset;
} Operand;

enum { MAX_MODIFIERS = 16 };

typedef struct Opcode Opcode;

typedef struct {
    PtxLexer *lexer;
    SimProgram *program;
    Map constant_slots;
    VEC(uint64_t) constants;

    const Opcode *opcode;
    PtxToken modifiers[MAX_MODIFIERS]; /* those not yet taken */
    int modifier_count;
    VEC(Term) terms;
    VEC(Operand) operands;
    int next_operand, address_count;
    bool allows_wider; /* registers may be wider than the type, as in ld, st and cvt */
    VEC(Slot) slots;
    Step *step;
    PtxToken label; /* that a branch goes to */
} Decoder;

struct Opcode {
    const char *name;
    void (*decode)(Decoder *d);
    /* For decoders that serve several opcodes. */
    const char *types;
    int variant;
    Compute *compute;
};

/* Each ends in a row with no name. An opcode in the float table has precedence when a modifier is a float type. */
extern const Opcode sim_integer_opcodes[], sim_float_opcodes[], sim_convert_opcodes[], sim_memory_opcodes[],
    sim_atomic_opcodes[], sim_control_opcodes[], sim_collective_opcodes[], sim_barrier_opcodes[],
    sim_mbarrier_opcodes[], sim_copy_opcodes[], sim_matrix_opcodes[], sim_wgmma_opcodes[], sim_tensor_map_opcodes[],
    sim_cluster_opcodes[], sim_tensor_memory_opcodes[], sim_annotation_opcodes[];

/* Forms of another family's opcode, once the modifier that tells them apart has been taken. */
void sim_decode_bulk(Decoder *d, bool reduces);
void sim_decode_async_store(Decoder *d);
void sim_decode_cluster_barrier(Decoder *d);

static const DataType PRED_TYPE = {KIND_BITS, 1, 1, 0}, U32_TYPE = {KIND_UNSIGNED, 32, 1, 0},
                      U64_TYPE = {KIND_UNSIGNED, 64, 1, 0};

/* Its `bits` is 0 if the token names no type. */
DataType sim_type_named(const PtxToken *token);
Slot sim_constant(Decoder *d, uint64_t value);
/* The register that `*slot` names, which is created if that is still 0. */
Slot sim_register(Decoder *d, Slot *slot, int bits);
void sim_require_arch(const Decoder *d, int arch);
/* For what sm_90a brought, and plain targets lack. */
void sim_require_suffix(const Decoder *d);

/* Modifiers. `words` and `types` are lists that single spaces separate. */
bool sim_take(Decoder *d, const char *word);
int sim_take_any(Decoder *d, const char *words); /* the position in the list, or -1 */
int sim_take_one(Decoder *d, const char *words); /* refuses where sim_take_any gives -1 */
void sim_take_aligned(Decoder *d);               /* .sync.aligned */
void sim_take_flag(Decoder *d, const char *word, int flag);
DataType sim_take_type(Decoder *d, const char *types);
Space sim_take_space(Decoder *d);
bool sim_take_rounding(Decoder *d);
int sim_take_vector(Decoder *d);
bool sim_take_ordering(Decoder *d);    /* and its scope; gives whether the access is strong */
bool sim_take_cache_hints(Decoder *d); /* gives whether a policy operand follows */

/* Operands, from left to right. Each appends to the step's slots. */
const Operand *sim_peek(const Decoder *d); /* NULL after the last */
const Term *sim_term(const Decoder *d, const Operand *operand, int index);
const Operand *sim_operand(Decoder *d, Form form, int count); /* appends nothing */
void sim_result(Decoder *d, int bits);
void sim_results(Decoder *d, int count, int bits);
void sim_result_and_predicate(Decoder *d, int bits); /* gives two results, of which the second may be the sink */
void sim_add_source(Decoder *d, const Term *term, DataType type);
void sim_source(Decoder *d, DataType type);
void sim_sources(Decoder *d, int count, DataType type);
void sim_predicate(Decoder *d); /* which may be negated, and then sets STEP_NEGATED */
/* Gives the space that is really meant, for the parameters of a call live in local memory. */
Space sim_address(Decoder *d, Space space, int coordinates);
int64_t sim_immediate(Decoder *d, int64_t least, int64_t most); /* appends nothing */
/* Refuse what was not taken. */
void sim_finish_step(Decoder *d);

#endif
