/* Whose files may be run as code. */
#ifndef NAIAD_RUNTIME_TRUST_H
#define NAIAD_RUNTIME_TRUST_H

#include <stdbool.h>
#include <sys/stat.h>

/* Whether a file found under `directory`, an absolute path, can have been written only by this user, or by root or the
 * directory's owner if no stranger could have made or changed that directory. */
bool is_trusted(const struct stat *file, const char *directory);

#endif
