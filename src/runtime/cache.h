/* The disk cache: bytes under a digest, shared by any number of processes without a lock.
 *
 * An entry is written under a temporary name and renamed, so it is whole or absent. It carries its format, its key and
 * a checksum, and anything that fails those tests or that a stranger could have written counts as absent. Entries
 * are spread over sixteen folders by their first digit. Each folder keeps to its share of the limit by dropping what
 * was used longest ago, so a write lists one folder only. */
#ifndef NAIAD_RUNTIME_CACHE_H
#define NAIAD_RUNTIME_CACHE_H

#include "support/context.h"
#include "support/sha256.h"

typedef struct {
    const char *directory;                          /* "" when off */
    uint64_t limit;                                 /* in bytes */
    void (*on_entry)(void *data, const char *name); /* NULL, or told of each that is read or written */
    void *entry_data;
} Cache;

typedef struct {
    const char *data;
    size_t size;
} Bytes;

/* The key of the entry with this name. Fails if no entry could have it. */
Digest cache_key_named(Context *ctx, const char *name);

/* The contents, followed by a zero byte; `data` is NULL if there are none. */
Bytes cache_read(Context *ctx, const Cache *cache, const Digest *key);
/* Returns 0, or the errno of what prevented it. */
int cache_write(Context *ctx, const Cache *cache, const Digest *key, Bytes contents);

/* Writing past the process's limit would raise a signal that ends it. */
bool may_write_file_of(uint64_t size);

/* These see only the files that the cache made, whatever else its directory holds. They fail with FAULT_SYSTEM. */
void cache_measure(Context *ctx, const Cache *cache, uint64_t *entries, uint64_t *bytes);
void cache_clear(Context *ctx, const Cache *cache);

#endif
