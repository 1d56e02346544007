/* What the parts of the checking interpreter share. Every element, of any type, takes one uint64_t. */
#ifndef NAIAD_CHECK_MACHINE_H
#define NAIAD_CHECK_MACHINE_H

#include "check/check.h"
#include "support/pages.h"
#include "support/text.h"

/* The state of one value. */
typedef struct {
    uint64_t *elements;
    int count;
    const CheckBuffer *origin; /* of pointers: a buffer that they derive from, or NULL if any may not */
    bool has_other_origins;    /* some may derive from another buffer */
    bool is_reported;          /* of a hint: that it is false */
    void *work;                /* memory that the defining instruction keeps from one run to the next */
} Cell;

typedef struct {
    Context *ctx;
    const CheckLaunch *launch;
    Cell *cells; /* by id */
    int program[3], part;
    uint64_t changes;               /* counts the elements of memory that have changed */
    int64_t committed;              /* groups of copies */
    int64_t last_tagged[TAG_COUNT]; /* the number of the last of them with each tag */
    bool is_producing;
    PageCache pages;
    Text line; /* being printed */
    void *scratch;
    size_t scratch_size;
} Machine;

static inline Cell *cell_of(const Machine *m, const Value *value)
{
    return &m->cells[value->id];
}

static inline uint64_t *operand(const Machine *m, const Inst *inst, int index)
{
    return cell_of(m, inst->args[index])->elements;
}

static inline uint64_t *result(const Machine *m, const Inst *inst, int index)
{
    return cell_of(m, inst->results[index])->elements;
}

/* run.c */
void run_block(Machine *m, const Block *block);
/* Say that a value has been computed. */
void announce(Machine *m, const Value *value);
/* Fails, adding which element (none if `index` is negative or the type a scalar) and which program were at fault. */
_Noreturn void fail_at_element(const Machine *m, Fault fault, const Inst *inst, const Type *type, int index,
                               const char *message);

/* storage.c */
void assign_storage(Machine *m, const Kernel *kernel);
/* Memory that lasts until the next call. */
void *scratch(Machine *m, size_t size);

/* tiles.c */
void run_view(Machine *m, const Inst *inst);
void run_concat(Machine *m, const Inst *inst);
void run_gather(Machine *m, const Inst *inst);
void run_dot(Machine *m, const Inst *inst);
void run_combination(Machine *m, const Inst *inst);
void run_histogram(Machine *m, const Inst *inst);

/* memory.c */
void run_load(Machine *m, const Inst *inst, uint64_t *loaded);
void run_bulk_load(Machine *m, const Inst *inst, uint64_t *loaded);
void run_store(Machine *m, const Inst *inst);
void run_atomic(Machine *m, const Inst *inst);
void run_box(Machine *m, const Inst *inst);

/* buffers.c */
void run_buffer_op(Machine *m, const Inst *inst);

/* What an element of a buffer holds, unless it comes with a group of copies: those count from 1. */
enum { HOLDS_NOTHING = 0, HOLDS_DATA = -1 };

typedef struct {
    uint64_t *elements;
    int64_t *groups;
    int count;
} Slot;
Slot slot_in(const Machine *m, const Value *ring, int index);

/* pipes.c */
void run_pipe_op(Machine *m, const Inst *inst);

/* reports.c */
void check_hint(const Machine *m, const Inst *inst);
void check_condition(const Machine *m, const Inst *inst);
void run_print(Machine *m, const Inst *inst);

#endif
