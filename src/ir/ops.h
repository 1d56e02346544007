/* Every op of the tile IR, with its meaning. The enum, printer, reader, verifier, CSE and DCE all read this table.
 *
 * Operands of a LANEWISE op have the result's shape, and its type too unless noted: nothing is implicit. Integers
 * wrap. Signedness comes from the type. fp8 is only stored, moved, selected, cast and given to DOT. TY_I1 takes
 * AND, OR, XOR and comparisons but no arithmetic. Pointers take EQ to LE, as unsigned numbers. */
#ifndef NAIAD_IR_OPS_H
#define NAIAD_IR_OPS_H

#include "ir/gpu_ops.h"

enum {
    PURE = 1,     /* depends on its operands alone and cannot trap: may be shared, moved or dropped */
    LANEWISE = 2, /* each element comes from the operands' elements at the same index */
    COMMUTES = 4,
    VIEW = 8,      /* rearranges the elements of its one operand */
    READS = 16,    /* reads memory: may be dropped if unused, unless volatile */
    EFFECT = 32,   /* must be kept, in order */
    VARIADIC = -1, /* in the args column */
};

/* clang-format off */
/*    id            text            args      flags */
#define OPS(X) \
    X(CONST,        "const",        0,        PURE) /* a scalar holding attr.bits, zero-extended */ \
    X(PROGRAM_ID,   "program_id",   0,        PURE) /* i32, along attr.axis */ \
    X(NUM_PROGRAMS, "num_programs", 0,        PURE) \
    X(IOTA,         "iota",         0,        PURE) /* i32[n]: 0 to n - 1 */ \
    \
    X(BROADCAST,    "broadcast",    1,        PURE | VIEW) /* from a scalar, or from the same rank along extents of 1 */ \
    X(RESHAPE,      "reshape",      1,        PURE | VIEW) /* keeps row-major order; either side may have rank 0 */ \
    X(PERMUTE,      "permute",      1,        PURE | VIEW) /* result axis i is operand axis attr.list[i] */ \
    X(SLICE,        "slice",        1,        PURE | VIEW) /* same rank; starts at attr.start along attr.axis */ \
    X(CONCAT,       "concat",       2,        PURE) /* two operands of one type, along attr.axis */ \
    X(GATHER,       "gather",       2,        PURE) /* source, i32 indices along attr.axis; out of range: any value */ \
    \
    /* Float ADD, SUB, MUL, DIV, FMA and SQRT take attr.rounding; only fp32 and fp64 have a directed one. \
     * With attr.moderate, an fp32 DIV, SQRT or LOG2 may take a subnormal last operand for zero, and a divisor above \
     * 2^126 for infinity. If it rounds to nearest, it may then also miss a near tie, and give NaN for an infinite \
     * operand or quotient. */ \
    X(ADD,          "add",          2,        PURE | LANEWISE | COMMUTES) \
    X(SUB,          "sub",          2,        PURE | LANEWISE) \
    X(MUL,          "mul",          2,        PURE | LANEWISE | COMMUTES) \
    X(MULHI,        "mulhi",        2,        PURE | LANEWISE | COMMUTES) /* 32- and 64-bit integers */ \
    X(DIV,          "div",          2,        PURE | LANEWISE) /* fp32, fp64; integers truncate; by 0: all ones */ \
    X(REM,          "rem",          2,        PURE | LANEWISE) /* integers; has the sign of the dividend */ \
    X(MIN,          "min",          2,        PURE | LANEWISE | COMMUTES) /* NaN loses, unless attr.propagate_nan */ \
    X(MAX,          "max",          2,        PURE | LANEWISE | COMMUTES) \
    X(AND,          "and",          2,        PURE | LANEWISE | COMMUTES) \
    X(OR,           "or",           2,        PURE | LANEWISE | COMMUTES) \
    X(XOR,          "xor",          2,        PURE | LANEWISE | COMMUTES) \
    X(SHL,          "shl",          2,        PURE | LANEWISE) /* the count is unsigned; from the width up, all bits leave */ \
    X(SHR,          "shr",          2,        PURE | LANEWISE) \
    X(CLZ,          "clz",          1,        PURE | LANEWISE) /* 32- and 64-bit integers */ \
    X(POPCOUNT,     "popcount",     1,        PURE | LANEWISE) /* 32- and 64-bit integers */ \
    X(NEG,          "neg",          1,        PURE | LANEWISE) \
    X(ABS,          "abs",          1,        PURE | LANEWISE) \
    X(FMA,          "fma",          3,        PURE | LANEWISE) /* floats; rounds once */ \
    X(SQRT,         "sqrt",         1,        PURE | LANEWISE) /* fp32, fp64 */ \
    X(RSQRT,        "rsqrt",        1,        PURE | LANEWISE) /* fp32, within 2 ulp */ \
    X(EXP2,         "exp2",         1,        PURE | LANEWISE) /* fp32, within 2 ulp; ROUND_ANY may flush subnormals */ \
    X(LOG2,         "log2",         1,        PURE | LANEWISE) /* fp32, within 2 ulp or, near 1, within 2^-22 */ \
    X(ROUND,        "round",        1,        PURE | LANEWISE) /* fp32, fp64: to a whole number, by attr.rounding */ \
    X(EQ,           "eq",           2,        PURE | LANEWISE | COMMUTES) /* comparisons give i1; only NE holds of NaN */ \
    X(NE,           "ne",           2,        PURE | LANEWISE | COMMUTES) \
    X(LT,           "lt",           2,        PURE | LANEWISE) \
    X(LE,           "le",           2,        PURE | LANEWISE) \
    X(SELECT,       "select",       3,        PURE | LANEWISE) /* i1 condition, if true, if false; attr.seldom: rarely true */ \
    /* Between numbers. To i1: not equal to 0. Float to integer truncates and saturates, and NaN gives 0. To a \
     * float: attr.rounding, nearest for ROUND_ANY; fp8 saturates to its largest finite value. */ \
    X(CAST,         "cast",         1,        PURE | LANEWISE) \
    X(BITCAST,      "bitcast",      1,        PURE | LANEWISE) /* between equal widths, pointers included */ \
    X(ADDPTR,       "addptr",       2,        PURE | LANEWISE) /* pointer, i32 or i64 count of elements; adds in 64 bits */ \
    /* Its operand, with a promise attr.hint of attr.list[axis]. CONTIGUOUS and CONSTANT hold within each aligned \
     * group of that length. MULTIPLE_OF (in bytes, for pointers) holds of the first element of each contiguous \
     * run along an axis whose elements come in contiguous pairs, so [16,16] on rows of pointers speaks of the start \
     * of each row. If there is no such axis, it holds of every element that continues no run. Hints are often false, so they are \
     * only ever tested: no code relies on one. */ \
    X(HINT,         "hint",         1,        PURE | LANEWISE) \
    /* Its scalar operand, which a descriptor requires to be a multiple of attr.multiple (in bytes, for a pointer). */ \
    X(ALIGNED,      "aligned",      1,        PURE | LANEWISE) \
    /* PTX text attr.text with LLVM-style attr.constraints, over attr.pack elements at a time. Any operand and \
     * result types of one shape. An EFFECT unless attr.is_pure. */ \
    X(ASM,          "asm",          VARIADIC, LANEWISE | EFFECT) \
    \
    /* a[M,K] times b[K,N] plus c[M,N], each perhaps with one leading batch axis, summed in any order. a and b are \
     * both i8, both fp8 of either kind, or of one other float type; c is i32, fp16, fp32 or fp64. With \
     * attr.tf32, fp32 operands may lose their low 13 bits. Products of fp8 may be summed with fewer bits than c \
     * has, but at most attr.span at a time unless that is 0. An i32 sum that overflows wraps. */ \
    X(DOT,          "dot",          VARIADIC, PURE) \
    /* Its first operand, a DOT of what the others stand for: a and b as stored, in fp8 or as u8 with two e2m1 along K, \
     * and their scales [M,G] and [N,G], in u8 exponents or fp8. A target may multiply those in its place. */ \
    X(BLOCK_SCALED, "block_scaled", 5,        PURE) \
    /* n tiles of one shape, combined along attr.axis by a block of 2n scalars (n earlier, then n later) that yields \
     * n. REDUCE drops the axis, and may combine in any order. SCAN is inclusive, keeps operand order, and runs \
     * from the far end if attr.reverse. */ \
    X(REDUCE,       "reduce",       VARIADIC, PURE) \
    X(SCAN,         "scan",         VARIADIC, PURE) \
    X(HISTOGRAM,    "histogram",    2,        PURE) /* i32[n] values, i1[n] mask, to i32[bins]; others are not counted */ \
    \
    /* A load is attr.hinted if the user says that its address is aligned, which may be false. */ \
    X(LOAD,         "load",         3,        READS) /* pointer, mask, other; attr.cache, .eviction, .is_volatile */ \
    X(STORE,        "store",        3,        EFFECT) /* pointer, mask, value; attr.cache, .eviction */ \
    X(ATOMIC,       "atomic",       3,        EFFECT) /* pointer, mask, value; gives the old value, or 0 where masked */ \
    X(ATOMIC_CAS,   "atomic_cas",   4,        EFFECT) /* pointer, mask, value, expected bits */ \
    /* A box of a strided array: a scalar base, a scalar `other` or a tile to store, then for each axis an i64 \
     * extent, an i64 stride and an i32 or i64 offset. Along the axes in the bit set attr.checked, indices \
     * outside [0, extent) are masked. attr.descriptor promises 16-byte alignment of the base and of the \
     * outer strides, and a last stride of 1. */ \
    X(BOX_LOAD,     "box_load",     VARIADIC, READS) \
    X(BOX_STORE,    "box_store",    VARIADIC, EFFECT) \
    /* An array of the program's own, row-major with the extents attr.list, that starts uninitialised. The result is \
     * a pointer to its elements. attr.text, if any, is its layout in shared memory: see buffer.h. */ \
    X(BUFFER,       "buffer",       0,        EFFECT) \
    /* A box within a BUFFER: after any operands named here come the buffer and, for each of its axes, an i32 start. \
     * Axis i of the tile runs along axis attr.list[i] of the buffer. */ \
    X(BUFFER_LOAD,  "buffer_load",  VARIADIC, EFFECT) \
    X(BUFFER_STORE, "buffer_store", VARIADIC, EFFECT) /* value */ \
    X(AWAIT_EARLIER, "await_earlier", 0,      EFFECT) /* on a GPU, the kernel ahead has ended */ \
    X(LAUNCH_DEPENDENTS, "launch_dependents", 0, EFFECT) /* on a GPU, the next kernel may start; it orders nothing */ \
    X(CLOCK,        "clock",        0,        EFFECT) /* a scalar i64 that counts nanoseconds */ \
    /* With ORDER_ACQUIRE as attr.order, the relaxed atomics before it acquire, at attr.scope. */ \
    X(BARRIER,      "barrier",      0,        EFFECT) \
    /* attr.text, then each element of each operand; attr.hex. Where attr.list[axis] is not 0, only the elements \
     * below that index are printed. With attr.probe, the checking interpreter gives the operands to the host instead. */ \
    X(PRINT,        "print",        VARIADIC, EFFECT) \
    X(ASSERT,       "assert",       1,        EFFECT) /* i1 of any shape; attr.text */ \
    X(ASSUME,       "assume",       1,        EFFECT) /* a scalar i1 that the user promises */ \
    \
    /* Control flow is structured and uniform: conditions and bounds are scalars. Every block ends in YIELD. */ \
    /* attr.guessed: the two blocks mean the same, but the first takes some strides to be 1. */ \
    X(IF,           "if",           1,        0) /* two blocks, each yielding the results; attr.likely: the first */ \
    /* start, stop, step (of one 32- or 64-bit integer type), then the carried values. The block takes the index and \
     * the carried values, and yields the next ones. Trips are those of Python's range, for either sign of step, \
     * and none for a step of 0. attr.stages is the loop's own num_stages, or 0. */ \
    X(FOR,          "for",          VARIADIC, 0) \
    /* The carried values. Block 0 takes them and yields an i1; while that holds, block 1, which sees all that \
     * block 0 defines, yields the next ones. The results are the carried values when the test fails. */ \
    X(WHILE,        "while",        VARIADIC, 0) \
    X(YIELD,        "yield",        VARIADIC, 0) \
    \
    GPU_OPS(X)
/* clang-format on */

#define AS_ENUM(id, text, nargs, flags) OP_##id,
typedef enum { OPS(AS_ENUM) OP_COUNT } Op;
#undef AS_ENUM

typedef struct {
    const char *text;
    int nargs;
    int flags;
} OpInfo;

extern const OpInfo op_info[OP_COUNT];

#endif
