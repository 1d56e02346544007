#include "api/assembler.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

static bool run_ptxas(FILE *input, FILE *log, int arch)
{
    char target[32];
    snprintf(target, sizeof target, "-arch=sm_%d%s", arch, arch >= 90 ? "a" : "");
    char *arguments[] = {"ptxas", "-v", target, "-o", "/dev/fd/1", "-", NULL};
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions))
        return false;
    pid_t child = 0;
    bool started = !posix_spawn_file_actions_adddup2(&actions, fileno(input), STDIN_FILENO) &&
                   !posix_spawn_file_actions_adddup2(&actions, fileno(log), STDERR_FILENO) &&
                   !posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) &&
                   !posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    while (started && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    return started;
}

static void read_number_before(const char *line, const char *unit, int *number)
{
    const char *end = strstr(line, unit), *digits = end;
    while (digits && digits > line && isdigit((unsigned char)digits[-1]))
        digits--;
    if (digits != end)
        *number = (int)strtol(digits, NULL, 10);
}

RegisterUse ask_assembler(const char *ptx, int arch)
{
    RegisterUse use = {0};
    FILE *input = tmpfile(), *log = tmpfile();
    if (input && log && fputs(ptx, input) != EOF && !fseek(input, 0, SEEK_SET) && run_ptxas(input, log, arch)) {
        rewind(log);
        for (char line[1024]; fgets(line, sizeof line, log);) {
            read_number_before(line, " registers,", &use.registers);
            read_number_before(line, " bytes stack frame", &use.local_bytes);
        }
    }
    if (input)
        fclose(input);
    if (log)
        fclose(log);
    return use;
}
