#include "cli/standalone/retreat.h"

#include <signal.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"

static const int fatal_signals[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};

/* Global, for the signal handler. */
static struct {
    int binary;
    char **argv, **environment;
    int *fds; /* NULL unless it is armed */
    struct sigaction before[countof(fatal_signals)];
} way;

/* Safe in a signal handler. */
static void go_back(void)
{
    for (const int *fd = way.fds; *fd >= 0; fd++)
        fcntl(*fd, F_SETFD, 0);
    fexecve(way.binary, way.argv, way.environment);
}

static void on_fatal_signal(int number)
{
    go_back();
    raise(number);
}

void retreat_arm(int binary, char **argv, char **environment, int *fds)
{
    way.binary = binary;
    way.argv = argv;
    way.environment = environment;
    way.fds = fds;
    /* A signal that is blocked would stay so in the old binary. */
    const struct sigaction action = {.sa_handler = on_fatal_signal,
                                     .sa_flags = SA_NODEFER | SA_RESETHAND};
    for (size_t i = 0; i < countof(fatal_signals); i++)
        sigaction(fatal_signals[i], &action, &way.before[i]);
}

void retreat_if_armed(const struct err *cause)
{
    if (!way.fds)
        return;
    log_error("serve", "%s", cause->message);
    go_back();
}

void retreat_disarm(void)
{
    if (!way.fds)
        return;
    for (size_t i = 0; i < countof(fatal_signals); i++)
        sigaction(fatal_signals[i], &way.before[i], NULL);
    close(way.binary);
    close(way.fds[0]);
    free(take(way.fds));
    free(way.environment[0]);
    free(take(way.environment));
}
