/* How many neighbouring elements a thread takes in a load or store.
 *
 * Tiles of one size that meet in element-wise work give each thread the same run of elements, so that no conversion
 * lies between them. The operands of a dot change layout anyway, and so do not meet its result. */
#ifndef NAIAD_GPU_WIDTHS_H
#define NAIAD_GPU_WIDTHS_H

#include "analysis/facts.h"

typedef struct Widths Widths;

const Widths *survey_widths(const Kernel *kernel, const ValueFacts *facts);
/* Both give a logarithm. The second is for a tile that no access decides. */
int access_vector_bits(const Widths *widths, const Inst *access);
int default_vector_bits(const Widths *widths, const Type *type);

#endif
