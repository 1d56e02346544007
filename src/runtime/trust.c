#define _XOPEN_SOURCE 700 /* NOLINT(bugprone-reserved-identifier): for realpath and S_ISVTX */
#include "runtime/trust.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_open_to_others(const struct stat *status)
{
    return !S_ISLNK(status->st_mode) && status->st_mode & (S_IWGRP | S_IWOTH);
}

static bool is_ours_or_roots(const struct stat *status)
{
    return status->st_uid == geteuid() || status->st_uid == 0;
}

/* Whether only its owner can write the folder, and no stranger could have put it, or a folder above, where it is. In a
 * place such as /tmp anyone could have. `folder` receives its status. */
static bool is_out_of_reach(char *path, struct stat *folder)
{
    if (stat("/", folder))
        return false;
    for (char *end = path; *end;) {
        end += 1 + strcspn(end + 1, "/");
        char saved = *end;
        struct stat next;
        *end = '\0';
        bool is_safe = !lstat(path, &next) &&
                       (!is_open_to_others(folder) || (folder->st_mode & S_ISVTX && is_ours_or_roots(&next))) &&
                       !stat(path, folder);
        *end = saved;
        if (!is_safe)
            return false;
    }
    return !is_open_to_others(folder);
}

bool is_trusted(const struct stat *file, const char *directory)
{
    if (!S_ISREG(file->st_mode) || is_open_to_others(file))
        return false;
    if (file->st_uid == geteuid())
        return true;
    char given[PATH_MAX], real[PATH_MAX];
    size_t size = strlen(directory) + 1;
    struct stat folder;
    return size <= sizeof given && realpath(directory, real) &&
           is_out_of_reach(memcpy(given, directory, size), &folder) && is_out_of_reach(real, &folder) &&
           (file->st_uid == folder.st_uid || file->st_uid == 0);
}
