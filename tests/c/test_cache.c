/* The disk cache by itself: what it gives back is what was written, or nothing. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

#include "api_fixtures.h"
#include "runtime/cache.h"
#include "support/text.h"

enum { ROOMY = 1 << 24 };

static Digest key_of(int number)
{
    return sha256(&number, sizeof number);
}

static Bytes contents_of(Context *ctx, int number)
{
    Text text = {.ctx = ctx};
    for (int i = 0; i < 100 + number % 50; i++)
        text_printf(&text, "%d,", number);
    return (Bytes){text.data, text.size};
}

static int put(Context *ctx, const Cache *cache, int number)
{
    Digest key = key_of(number);
    return cache_write(ctx, cache, &key, contents_of(ctx, number));
}

static bool holds(Context *ctx, const Cache *cache, int number)
{
    Digest key = key_of(number);
    Bytes got = cache_read(ctx, cache, &key), want = contents_of(ctx, number);
    return got.data && CHECK_INT(got.size, want.size) && CHECK_STRING(got.data, want.data);
}

static void note_file(const char *path, const struct stat *status, void *data)
{
    CHECK_INT(status->st_mode & (S_IRWXG | S_IRWXO), 0);
    if (S_ISREG(status->st_mode))
        snprintf(((Path *)data)->text, sizeof(Path), "%s", path);
}

/* Also checks that all of the cache is private. */
static Path only_file(const Cache *cache)
{
    Path path = {""};
    walk_tree(cache->directory, note_file, &path);
    return path;
}

static void test_damage_reads_as_absent(Context *ctx, Cache *cache)
{
    CHECK(!holds(ctx, cache, 1));
    CHECK_INT(put(ctx, cache, 1), 0);
    CHECK(holds(ctx, cache, 1));
    CHECK(!holds(ctx, cache, 2));

    Path path = only_file(cache);
    int file = open(path.text, O_RDWR);
    off_t size = lseek(file, 0, SEEK_END);
    for (off_t at = 0; at < size; at++) {
        char byte = 0;
        REQUIRE(pread(file, &byte, 1, at) == 1 && pwrite(file, &(char){(char)(byte ^ 1)}, 1, at) == 1);
        CHECK(!holds(ctx, cache, 1));
        REQUIRE(pwrite(file, &byte, 1, at) == 1);
    }
    CHECK(holds(ctx, cache, 1));
    for (off_t length = size + 1; length >= 0; length--)
        CHECK(!ftruncate(file, length) && holds(ctx, cache, 1) == (length == size));
    close(file);
    CHECK_INT(put(ctx, cache, 1), 0);
    CHECK(holds(ctx, cache, 1));
}

static void test_what_others_could_write_is_ignored(Context *ctx, Cache *cache)
{
    put(ctx, cache, 1);
    Path path = only_file(cache), moved = path_in(cache->directory, "moved");
    CHECK(!chmod(path.text, 0666) && !holds(ctx, cache, 1));
    CHECK(!chmod(path.text, 0600) && holds(ctx, cache, 1));
    CHECK(!rename(path.text, moved.text) && !symlink(moved.text, path.text) && !holds(ctx, cache, 1));
}

static void give_away(const char *path, const struct stat *status, void *owner)
{
    (void)status;
    REQUIRE(!lchown(path, *(const uid_t *)owner, (gid_t)-1));
}

static bool holds_for(uid_t user, Context *ctx, const Cache *cache)
{
    REQUIRE(!seteuid(user));
    bool held = holds(ctx, cache, 1);
    REQUIRE(!seteuid(0));
    return held;
}

/* Only root can play the three users. */
static void test_another_users_cache(Context *ctx, Cache *cache)
{
    uid_t builder = 1001, reader = 1002, stranger = 1003;
    Path root = temporary_directory(), image = path_in(root.text, "image"), link = path_in(root.text, "link");
    Path folder = path_in(image.text, "cache"), by_link = path_in(link.text, "cache");
    cache->directory = folder.text;
    REQUIRE(!chmod(root.text, 0755) && !mkdir(image.text, 0) && !chmod(image.text, 0755));
    put(ctx, cache, 1);
    Path entry = only_file(cache);
    remove_tree(folder.text);
    REQUIRE(!mkdir(folder.text, 0) && !chmod(folder.text, 0755) && !put(ctx, cache, 1));
    struct stat status;
    CHECK(!stat(entry.text, &status) && (status.st_mode & 0777) == 0644);
    if (!geteuid() && !chown(folder.text, builder, (gid_t)-1)) {
        walk_tree(folder.text, give_away, &builder);
        CHECK(holds_for(reader, ctx, cache));
        CHECK(!chown(entry.text, stranger, (gid_t)-1) && !holds_for(reader, ctx, cache));
        CHECK(!chown(entry.text, builder, (gid_t)-1) && holds_for(reader, ctx, cache));
        CHECK(!chmod(folder.text, 0777) && !holds_for(reader, ctx, cache) && !chmod(folder.text, 0555));
        CHECK(!chmod(image.text, 01777) && !holds_for(reader, ctx, cache) && !chmod(image.text, 0755));

        cache->directory = by_link.text;
        CHECK(!chmod(root.text, 01777) && !symlink(image.text, link.text) && holds_for(reader, ctx, cache));
        CHECK(!lchown(link.text, stranger, (gid_t)-1) && !holds_for(reader, ctx, cache));
    }
    chmod(folder.text, 0700);
    remove_tree(root.text);
}

static void test_limit_drops_the_least_used(Context *ctx, Cache *cache)
{
    cache->limit = 64 << 10;
    put(ctx, cache, 0);
    for (int number = 1; number < 600; number++) {
        CHECK_INT(put(ctx, cache, number), 0);
        CHECK(holds(ctx, cache, number));
        if (key_of(number).bytes[0] >> 4 == key_of(0).bytes[0] >> 4) {
            nanosleep(&(struct timespec){.tv_nsec = 11000000}, NULL); /* a tick of the file system's clock */
            CHECK(holds(ctx, cache, 0));
        }
    }
    uint64_t entries = 0, bytes = 0;
    cache_measure(ctx, cache, &entries, &bytes);
    CHECK(bytes <= cache->limit && bytes > cache->limit / 2);
    CHECK(!holds(ctx, cache, 1));
}

static void test_clearing_spares_other_files(Context *ctx, Cache *cache)
{
    for (int number = 0; number < 40; number++)
        put(ctx, cache, number);
    Path theirs = path_in(cache->directory, "a/notes.txt");
    close(creat(theirs.text, 0600));
    uint64_t entries = 0, bytes = 0;
    cache_measure(ctx, cache, &entries, &bytes);
    CHECK_INT(entries, 40);
    cache_clear(ctx, cache);
    cache_measure(ctx, cache, &entries, &bytes);
    CHECK_INT(entries + bytes, 0);
    CHECK(!access(theirs.text, F_OK));
}

static void test_a_failed_write_leaves_nothing(Context *ctx, Cache *cache)
{
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, before.rlim_max});
    int error = put(ctx, cache, 1);
    setrlimit(RLIMIT_FSIZE, &before);
    CHECK(error);
    Path left = only_file(cache);
    CHECK_STRING(left.text, "");

    put(ctx, cache, 1);
    Path entry = only_file(cache);
    CHECK(!unlink(entry.text) && !mkdir(entry.text, S_IRWXU) && put(ctx, cache, 1));
    left = only_file(cache);
    CHECK_STRING(left.text, "");
}

/* Writers of the same keys, with a limit that makes them drop each other's entries, and half of them killed. */
static void test_processes_killed_at_random(Context *ctx, Cache *cache)
{
    enum { PROCESSES = 32, KEYS = 100, ROUNDS = 150 };
    cache->limit = 32 << 10;
    pid_t children[PROCESSES];
    for (int i = 0; i < PROCESSES; i++) {
        children[i] = fork();
        REQUIRE(children[i] >= 0);
        if (children[i])
            continue;
        for (int round = 0; round < ROUNDS; round++)
            if (!holds(ctx, cache, (round * 7 + i) % KEYS))
                CHECK_INT(put(ctx, cache, (round * 7 + i) % KEYS), 0);
        _exit(test_status());
    }
    for (int i = PROCESSES - 1; i >= 0; i -= 2) {
        nanosleep(&(struct timespec){.tv_nsec = key_of(i).bytes[0] * 10000L}, NULL);
        kill(children[i], SIGKILL);
    }
    for (int i = 0; i < PROCESSES; i++) {
        int status = 0;
        waitpid(children[i], &status, 0);
        CHECK(status == 0 || (i % 2 && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
    }
    for (int number = 0; number < KEYS; number++)
        CHECK(holds(ctx, cache, number) || (!put(ctx, cache, number) && holds(ctx, cache, number)));
}

static void run_tests(Context *ctx, void *data)
{
    (void)data;
    static void (*const tests[])(Context *, Cache *) = {
        test_damage_reads_as_absent,      test_what_others_could_write_is_ignored, test_limit_drops_the_least_used,
        test_clearing_spares_other_files, test_a_failed_write_leaves_nothing,      test_processes_killed_at_random,
        test_another_users_cache,
    };
    for (int i = 0; i < COUNT_OF(tests); i++) {
        Path root = temporary_directory(), directory = path_in(root.text, "not/made/yet");
        tests[i](ctx, &(Cache){.directory = directory.text, .limit = ROOMY});
        remove_tree(root.text);
    }
}

int main(void)
{
    return test_in_context(run_tests);
}
