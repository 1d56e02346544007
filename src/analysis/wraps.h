/* Kernels often take `rows % M` only to keep a load inside its array, and mask those rows out when they store. */
#ifndef NAIAD_ANALYSIS_WRAPS_H
#define NAIAD_ANALYSIS_WRAPS_H

#include "analysis/access.h"

/* Whether nothing comes of what `load` reads past the modulus of `axis`, provided that the indices along it are below
 * 2^31. The offset and the modulus must be the same on every trip of the FOR that the load is directly in. */
bool discards_wrapped(const Kernel *kernel, const Accesses *accesses, const Inst *load, int axis);

#endif
