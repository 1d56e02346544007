/* Code for the processor: from C to a loaded function, by way of the system's compiler and the disk cache. */
#ifndef NAIAD_RUNTIME_CPU_CODE_H
#define NAIAD_RUNTIME_CPU_CODE_H

#include "cpu/cpu.h"
#include "runtime/cache.h"

typedef struct {
    const char *compiler;  /* a command, perhaps with options of its own; NULL to look for one */
    const char *temporary; /* a directory */
    CpuLevel level;
} CpuToolchain;

typedef struct {
    void *library;
    CpuEntry *entry;
    CpuProgram program;
} CpuCode;

/* Of the source, the compiler and its options, which name all of the processor's features that the code may use. */
Digest cpu_code_key(Context *ctx, const CpuToolchain *toolchain, const char *source);
/* A shared object. Fails with FAULT_SYSTEM if there is no compiler, or if it fails. */
Bytes cpu_compile(Context *ctx, const CpuToolchain *toolchain, const char *source);
/* Code that is yet to be loaded, with a copy of `program` in `ctx`. */
CpuCode cpu_describe(Context *ctx, const CpuProgram *program);
void cpu_load(Context *ctx, const CpuToolchain *toolchain, CpuCode *code, Bytes object);
void cpu_unload(CpuCode *code);

#endif
