#include "runtime/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/trust.h"
#include "support/text.h"

enum { FOLDERS = 16, KEY_DIGITS = 2 * sizeof(Digest) };

static const char format[8] = "naiad 1\n";
static const char suffix[] = ".naiad";
static const char digits[] = "0123456789abcdef";

typedef struct {
    char format[sizeof format];
    Digest key, checksum;
} Header;

/* ---- Entries ---- */

static const char *folder_path(Context *ctx, const Cache *cache, int folder)
{
    return format_string(ctx, "%s/%x", cache->directory, (unsigned)folder);
}

static int folder_of(const Digest *key)
{
    return key->bytes[0] >> 4;
}

static const char *entry_name(Context *ctx, const Digest *key)
{
    char *name = NEW_ARRAY(ctx, char, KEY_DIGITS + 1);
    for (int i = 0; i < KEY_DIGITS; i++)
        name[i] = digits[key->bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return name;
}

Digest cache_key_named(Context *ctx, const char *name)
{
    if (strspn(name, digits) != KEY_DIGITS || name[KEY_DIGITS])
        fail_as(ctx, FAULT_USAGE, NULL, "'%.100s' is not the name of an entry in the cache", name);
    Digest key = {0};
    for (int i = 0; i < KEY_DIGITS; i++)
        key.bytes[i / 2] |= (uint8_t)((strchr(digits, name[i]) - digits) << (i % 2 ? 0 : 4));
    return key;
}

static const char *entry_path(Context *ctx, const Cache *cache, const Digest *key)
{
    const char *folder = folder_path(ctx, cache, folder_of(key));
    return format_string(ctx, "%s/%s%s", folder, entry_name(ctx, key), suffix);
}

static void tell_of_entry(Context *ctx, const Cache *cache, const Digest *key)
{
    if (cache->on_entry)
        cache->on_entry(cache->entry_data, entry_name(ctx, key));
}

static Header header_for(const Digest *key, Bytes contents)
{
    Header header = {.key = *key, .checksum = sha256(contents.data, contents.size)};
    memcpy(header.format, format, sizeof format);
    return header;
}

Bytes cache_read(Context *ctx, const Cache *cache, const Digest *key)
{
    if (!cache->directory[0])
        return (Bytes){0};
    const char *path = entry_path(ctx, cache, key);
    struct stat status;
    if (lstat(path, &status) || status.st_size < (off_t)sizeof(Header) || (uint64_t)status.st_size > cache->limit)
        return (Bytes){0};

    /* Allocated first, since that can fail and so jump past the close. */
    size_t size = (size_t)status.st_size;
    char *data = allocate(ctx, size + 1, 1);
    int file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return (Bytes){0};
    bool whole =
        !fstat(file, &status) && is_trusted(&status, cache->directory) && read(file, data, size) == (ssize_t)size;
    if (whole)
        futimens(file, NULL);
    close(file);
    if (!whole)
        return (Bytes){0};

    Bytes contents = {data + sizeof(Header), size - sizeof(Header)};
    Header expected = header_for(key, contents);
    if (memcmp(data, &expected, sizeof expected) != 0)
        return (Bytes){0};
    tell_of_entry(ctx, cache, key);
    return contents;
}

/* ---- Folders ---- */

typedef struct {
    const char *path;
    uint64_t size;
    int64_t used; /* in nanoseconds */
} File;

typedef struct {
    const char *path;
    DIR *stream;
    VEC(File) files;
    uint64_t bytes;
    int error;
} Listing;

/* An entry, or the temporary file of a writer, which may have died. */
static bool is_ours(const char *name)
{
    return strspn(name, digits) == KEY_DIGITS && !strncmp(name + KEY_DIGITS, suffix, strlen(suffix));
}

static void collect_files(Context *ctx, void *data)
{
    Listing *listing = data;
    for (const struct dirent *item; (item = readdir(listing->stream));) {
        struct stat status;
        if (!is_ours(item->d_name) || fstatat(dirfd(listing->stream), item->d_name, &status, AT_SYMLINK_NOFOLLOW))
            continue;
        File file = {format_string(ctx, "%s/%s", listing->path, item->d_name), (uint64_t)status.st_size,
                     (int64_t)((uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec)};
        PUSH(ctx, listing->files, file);
        listing->bytes += file.size;
    }
}

static Listing list_folder(Context *ctx, const Cache *cache, int folder)
{
    Listing listing = {.path = folder_path(ctx, cache, folder)};
    listing.stream = opendir(listing.path);
    if (!listing.stream) {
        listing.error = errno == ENOENT ? 0 : errno;
        return listing;
    }
    bool listed = context_run(ctx, collect_files, &listing);
    closedir(listing.stream);
    if (!listed)
        fail_again(ctx);
    return listing;
}

static int by_last_use(const void *left, const void *right)
{
    const File *a = left, *b = right;
    return (a->used > b->used) - (a->used < b->used);
}

static void shrink_folder(Context *ctx, const Cache *cache, int folder, uint64_t allowed)
{
    Listing listing = list_folder(ctx, cache, folder);
    if (listing.bytes <= allowed)
        return;
    qsort(listing.files.items, (size_t)listing.files.count, sizeof(File), by_last_use);
    for (int i = 0; i < listing.files.count && listing.bytes > allowed; i++) {
        unlink(listing.files.items[i].path);
        listing.bytes -= listing.files.items[i].size;
    }
}

/* Those who may read the cache's folder may read its entries. A folder that Naiad makes is private. */
static mode_t other_readers(const Cache *cache)
{
    struct stat status;
    return stat(cache->directory, &status) ? 0 : status.st_mode & (S_IRGRP | S_IROTH);
}

/* Returns the errno of the first that could not be made. Only opening the file will tell whether that matters. */
static int make_folders_above(char *path, mode_t readers)
{
    int error = 0;
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (!mkdir(path, S_IRWXU))
            chmod(path, S_IRWXU | readers | readers >> 2);
        else if (errno != EEXIST && !error)
            error = errno;
        *slash = '/';
    }
    return error;
}

/* ---- Writing ---- */

static int write_all(int file, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(file, (const char *)data + done, size - done);
        if (count < 0 && errno != EINTR)
            return errno;
        done += count < 0 ? 0 : (size_t)count;
    }
    return 0;
}

bool may_write_file_of(uint64_t size)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) || size <= limit.rlim_cur;
}

/* There is no fsync: what a power cut leaves half written fails its checksum. */
int cache_write(Context *ctx, const Cache *cache, const Digest *key, Bytes contents)
{
    uint64_t size = sizeof(Header) + contents.size, share = cache->limit / FOLDERS;
    if (!cache->directory[0] || size > share)
        return 0;
    if (!may_write_file_of(size))
        return EFBIG;
    shrink_folder(ctx, cache, folder_of(key), share - size);

    const char *path = entry_path(ctx, cache, key), *pattern = format_string(ctx, "%s.XXXXXX", path);
    char *temporary = duplicate(ctx, pattern, strlen(pattern) + 1);
    mode_t readers = other_readers(cache);
    int folder_error = make_folders_above(temporary, readers);
    int file = mkstemp(temporary);
    if (file < 0)
        return errno == ENOENT && folder_error ? folder_error : errno;

    fchmod(file, S_IRUSR | S_IWUSR | readers);
    Header header = header_for(key, contents);
    int error = write_all(file, &header, sizeof header);
    if (!error)
        error = write_all(file, contents.data, contents.size);
    if (close(file) && !error)
        error = errno;
    if (!error && rename(temporary, path))
        error = errno;
    if (error)
        unlink(temporary);
    else
        tell_of_entry(ctx, cache, key);
    return error == ENOENT ? 0 : error; /* another process has just cleared the cache */
}

/* ---- The whole cache ---- */

static Listing readable_folder(Context *ctx, const Cache *cache, int folder)
{
    Listing listing = list_folder(ctx, cache, folder);
    if (listing.error)
        fail_as(ctx, FAULT_SYSTEM, NULL, "cannot read %s: %s", listing.path, strerror(listing.error));
    return listing;
}

void cache_measure(Context *ctx, const Cache *cache, uint64_t *entries, uint64_t *bytes)
{
    *entries = *bytes = 0;
    for (int folder = 0; cache->directory[0] && folder < FOLDERS; folder++) {
        Listing listing = readable_folder(ctx, cache, folder);
        *entries += (uint64_t)listing.files.count;
        *bytes += listing.bytes;
    }
}

/* The folders stay, so that a writer never finds its own gone. */
void cache_clear(Context *ctx, const Cache *cache)
{
    for (int folder = 0; cache->directory[0] && folder < FOLDERS; folder++) {
        Listing listing = readable_folder(ctx, cache, folder);
        for (int i = 0; i < listing.files.count; i++) {
            const char *path = listing.files.items[i].path;
            if (unlink(path) && errno != ENOENT)
                fail_as(ctx, FAULT_SYSTEM, NULL, "cannot remove %s: %s", path, strerror(errno));
        }
    }
}
