#include "node/keeper/uplink.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "node/keeper/crun.h"
#include "node/keeper/errand.h"

#define LINK "uplink"
#define TARGET "PID"

enum {
    START_PATIENCE_MS = 30000,
    LOOK_EVERY_MS = 5,
    FIRST_PAUSE_MS = 250,
    LONGEST_PAUSE_MS = 60000,
    MAX_ROUTES_BYTES = 1 << 20,
};

/* pasta would copy the host's address, which pods then could not reach, so it gets slirp's. */
static const char *const programs[][32] = {
    {"pasta",       "--foreground", "--quiet",   "--config-net", "--ipv4-only",
     "--no-map-gw", "--ns-ifname",  LINK,        "--mtu",        "65520",
     "--address",   "10.0.2.100",   "--netmask", "24",           "--gateway",
     "10.0.2.2",    "--tcp-ports",  "none",      "--udp-ports",  "none",
     "--tcp-ns",    "none",         "--udp-ns",  "none",         TARGET},
    {"slirp4netns", "--configure", "--disable-host-loopback", "--disable-dns", "--enable-seccomp",
     "--mtu=65520", TARGET, LINK},
};

__attribute__((noreturn)) static void become(const char *path, const char *const *program,
                                             pid_t target, int output)
{
    const char *args[countof(programs[0])] = {0};
    for (size_t i = 0; program[i]; i++)
        args[i] = text_eq(program[i], TARGET) ? xasprintf("%d", target) : program[i];
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL); /* pasta fails if it finds SIGPIPE ignored */
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    close_other_fds(NULL, 0);
    execv(path, (char *const *)args);
    perror(path);
    _exit(EXIT_FAILURE);
}

/* False once the program has ended. */
static bool read_output(struct uplink *uplink)
{
    char bytes[4096];
    ssize_t size = read(uplink->output, bytes, sizeof bytes);
    for (struct slice rest = {bytes, MAX(size, 0)}; rest.len;) {
        struct slice line = slice_trim(slice_cut(&rest, '\n'));
        /* pasta adds such a line to each of its own where no syslog runs. */
        if (line.len && !slice_has_prefix(line, SLICE("Failed to send")))
            snprintf(uplink->last_line, sizeof uplink->last_line, "%.*s", SLICE_ARG(line));
    }
    return size > 0;
}

static void stop(struct uplink *uplink)
{
    if (uplink->pid > 0) {
        kill(uplink->pid, SIGKILL);
        waitpid(uplink->pid, NULL, 0);
    }
    uplink->pid = 0;
    fd_drop(&uplink->output);
}

static bool has_default_route(pid_t target)
{
    scoped(free_drop) char *path = xasprintf("/proc/%d/net/route", target);
    scoped(buf_fini) struct buf routes = {0};
    scoped(err_fini) struct err gone = {0};
    return file_read(AT_FDCWD, path, MAX_ROUTES_BYTES, &routes, &gone) &&
           strstr(buf_slice(&routes).data, LINK "\t00000000");
}

static bool await_route(struct uplink *uplink)
{
    struct pollfd output = {.fd = uplink->output, .events = POLLIN};
    for (int waited_ms = 0; waited_ms < START_PATIENCE_MS; waited_ms += LOOK_EVERY_MS) {
        if (poll(&output, 1, LOOK_EVERY_MS) > 0 && !read_output(uplink))
            return false;
        if (has_default_route(uplink->target))
            return true;
    }
    return false;
}

static bool start_program(struct uplink *uplink, const char *const *program, struct err *err)
{
    scoped(free_drop) char *path = crun_find_program(program[0]);
    int ends[2];
    if (!path)
        return err_set(err, ERR_NOT_FOUND, "not in PATH");
    if (pipe2(ends, O_CLOEXEC) < 0)
        return err_errno(err, "cannot make a pipe");
    snprintf(uplink->last_line, sizeof uplink->last_line, "it gave no cause");
    uplink->output = ends[0];
    uplink->pid = fork();
    if (uplink->pid == 0)
        become(path, program, uplink->target, ends[1]);
    close(ends[1]);
    if (await_route(uplink))
        return true;
    stop(uplink);
    return err_set(err, ERR_UNAVAILABLE, "%s", uplink->last_line);
}

bool uplink_start(struct uplink *uplink, struct err *err)
{
    scoped(buf_fini) struct buf causes = {0};
    if (access("/dev/net/tun", R_OK | W_OK) < 0)
        return err_errno(err, "pasta and slirp4netns need /dev/net/tun");
    for (size_t i = 0; i < countof(programs); i++) {
        scoped(err_fini) struct err failure = {0};
        if (start_program(uplink, programs[i], &failure))
            return true;
        buf_printf(&causes, "%s%s: %s", i ? "; " : "", programs[i][0], failure.message);
    }
    return err_set(err, ERR_UNAVAILABLE, "%s", causes.data);
}

void uplink_maintain(struct uplink *uplink, int until_fd)
{
    for (int pause_ms = FIRST_PAUSE_MS;;) {
        struct pollfd watched[] = {{.fd = until_fd, .events = POLLIN},
                                   {.fd = uplink->output, .events = POLLIN}};
        int ready = poll(watched, countof(watched), uplink->pid ? -1 : pause_ms);
        if (watched[0].revents)
            break;
        if (watched[1].revents && !read_output(uplink)) {
            log_warn("keeper", "the pods' way out has ended, and is started again: %s",
                     uplink->last_line);
            stop(uplink);
        } else if (ready == 0) {
            scoped(err_fini) struct err as_before = {0};
            pause_ms = MIN(pause_ms * 2, LONGEST_PAUSE_MS);
            if (uplink_start(uplink, &as_before))
                log_info("keeper", "pods can reach the outside now");
        }
    }
    stop(uplink);
}
