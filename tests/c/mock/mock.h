/* The controls and counters of the mock CUDA driver. */
#ifndef NAIAD_TESTS_MOCK_H
#define NAIAD_TESTS_MOCK_H

#include <stdbool.h>

typedef struct {
    bool capturing;              /* as if another thread were capturing a graph */
    const char *assembler_error; /* if set, loading fails with this log */
    int registers, local_bytes;  /* what every function is said to use */

    _Atomic int modules; /* loaded now */
    _Atomic int retains, launches;
    void *_Atomic last_stream;
    _Atomic int waits; /* for that stream */
    _Atomic int dependent_launches;
    _Atomic int encoded_maps;
    const char *_Atomic last_ptx; /* that was launched */
    char orderings[256];          /* a line for each stream that waited for another, with the launches until then */
} MockCuda;

MockCuda *mock_cuda(void);

#endif
