#ifndef NAIAD_TESTS_EMULATED_AMX_H
#define NAIAD_TESTS_EMULATED_AMX_H

#include "cpu/abi.h"

/* The routines of AVX-512, with AMX in software. Only on x86-64. */
void install_emulated_amx_routines(CpuRoutines *routines);

#endif
