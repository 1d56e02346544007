/* How many neighbouring elements a thread takes in a load or store.
 *
 * Tiles of one size that meet in element-wise work give each thread the same run of elements, so that no conversion
 * lies between them. A long run gives narrow elements wide accesses, but cuts those of wide elements into several, each
 * of which uses a part of every sector. So the run is chosen by a cost that counts instructions, sectors and shuffles.
 * The operands of a dot change layout anyway, and so do not meet its result. */
#ifndef NAIAD_GPU_WIDTHS_H
#define NAIAD_GPU_WIDTHS_H

#include "analysis/facts.h"
#include "gpu/target/target.h"

typedef struct Widths Widths;

Widths *survey_widths(const Kernel *kernel, const ValueFacts *facts, const Tuning *tuning);
/* Both give a logarithm. The second is for a tile that no access decides. */
int access_vector_bits(const Widths *widths, const Inst *access);
int default_vector_bits(const Widths *widths, const Type *type);

/* Unpacking lengthens a thread's run: the 2^`loaded_bits` elements of `load` have grown to 2^`stored_bits` where
 * `store` takes them. Shortens the load's run if that costs less, and says whether it did. */
bool shorten_run(Widths *widths, const Inst *load, int loaded_bits, const Inst *store, int stored_bits);

/* How many leading bits of the chain can make one vector, at best: its mask must be constant over it. */
int widest_vector_bits(const ValueFacts *facts, const Inst *access, const Chain *chain);
/* Whether a vector of so many bytes that is not aligned is shifted into place. If not, it goes in aligned pieces. */
bool can_shift(const Inst *access, int bytes);
/* Whether it is the only kind of atomic that comes in vectors. */
bool adds_floats(const Inst *access);

#endif
