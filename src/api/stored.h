/* Compilations as the disk cache holds them. */
#ifndef NAIAD_API_STORED_H
#define NAIAD_API_STORED_H

#include "api/passes.h"
#include "runtime/cache.h"

/* Of all that decides the results of a compilation for a GPU, before its passes. The translated IR stands for the
 * source, its callees, its globals and its constants. */
Digest compilation_key(const Compilation *c, const char *movable_folder);

/* For what a caller keeps under its own key. */
Digest text_key(Context *ctx, const char *key);

Bytes pack_results(const Compilation *c);
/* Set the results, which then point into `packed`; false if it is malformed. */
bool unpack_results(Compilation *c, Bytes packed);

#endif
