#include "node/keeper/crun.h"

#include <signal.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"

#define CRUN "run/crun"
/* Each bundle is a state folder of its own, so one name serves for every container. */
#define CONTAINER_ID "container"

enum {
    MAX_NOTE_BYTES = 64 << 10
};

char *crun_find_program(const char *name)
{
    const char *folders = getenv("PATH") ?: "/usr/local/bin:/usr/bin:/bin";
    for (struct slice rest = slice_of(folders); rest.len;) {
        struct slice folder = slice_cut(&rest, ':');
        scoped(free_drop) char *path = xasprintf("%.*s/%s", SLICE_ARG(folder), name);
        if (slice_has_prefix(folder, SLICE("/")) && access(path, X_OK) == 0)
            return take(path);
    }
    return NULL;
}

/* The server only names a class, so it cannot have the keeper run a program that root has not set
 * up as a runtime. */
bool crun_find_other(const char *class_name, char **runtime, struct err *err)
{
    if (!class_name || text_eq(class_name, "crun"))
        return true;
    bool runc = text_eq(class_name, "runc");
    scoped(free_drop) char *name = xasprintf("%s%s", runc ? "" : "knap-runtime-", class_name);
    return (*runtime = crun_find_program(name)) ||
           err_set(err, ERR_NOT_FOUND,
                   "runtimeClassName %s needs the program %s in knap's PATH: %s", class_name, name,
                   runc ? "install it, for example with `apt install runc`"
                        : "link an OCI runtime to that name, or remove the field");
}

/* Nothing of the keeper's signal handling or environment must reach a container. */
static bool become_crun(const char *runtime, const char *const *args, struct err *err)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    /* Not signal(), which refuses the two that glibc keeps and its posix_spawn leaves ignored. */
    static const uint64_t default_action[4];
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, default_action, NULL, sizeof(uint64_t));
    execve(runtime ?: CRUN, (char *const *)args, (char *[]){NULL});
    return err_errno(err, "cannot run %s", runtime ?: "crun");
}

static bool print_version(void *arg, struct wire *result, struct err *err)
{
    (void)arg, (void)result;
    scoped(fd_drop) int file = open("run/version", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    dup2(file, STDOUT_FILENO);
    return become_crun(NULL, (const char *[]){"crun", "--root=run", "--version", NULL}, err);
}

char *crun_install(struct err *err)
{
    scoped(free_drop) char *path = crun_find_program("crun");
    if (!path) {
        err_set(err, ERR_NOT_FOUND,
                "crun, which runs the containers, is not in PATH: install it, for example with "
                "`apt install crun`");
        return NULL;
    }
    if (!file_write(AT_FDCWD, CRUN, SLICE(""), 0700, err))
        return NULL;
    if (mount(path, CRUN, NULL, MS_BIND, NULL) < 0 ||
        mount_setattr(AT_FDCWD, CRUN, 0, &(struct mount_attr){.attr_set = MOUNT_ATTR_RDONLY},
                      sizeof(struct mount_attr)) < 0) {
        err_errno(err, "cannot bind %s", path);
        return NULL;
    }
    scoped(wire_fini) struct wire nothing = {0};
    scoped(buf_fini) struct buf printed = {0};
    const struct slice prefix = SLICE("crun version ");
    if (!errand_run(&(struct errand_spec){.work = print_version}, &nothing, err) ||
        !file_read(AT_FDCWD, "run/version", MAX_NOTE_BYTES, &printed, err) ||
        !slice_has_prefix(buf_slice(&printed), prefix)) {
        err_set(err, ERR_UNSUPPORTED, "`%s --version` does not answer as crun does: reinstall crun",
                path);
        return NULL;
    }
    struct slice rest = slice_skip(buf_slice(&printed), prefix.len), line = slice_cut(&rest, '\n');
    return xasprintf("crun://%.*s", SLICE_ARG(line));
}

/* crun changes its working folder, so it gets absolute paths. */
static char *option(const char *name, const char *dir, const char *file)
{
    scoped(free_drop) char *here = getcwd(NULL, 0);
    return xasprintf("--%s=%s/%s%s", name, here, dir, file);
}

/* The runtime starts inside the container's cgroup and must leave cgroups alone. runc has no switch
 * for that, but as "rootless" it goes on where it may not make one. */
static const char *no_cgroups(const char *runtime)
{
    return runtime ? "--rootless=true" : "--cgroup-manager=disabled";
}

/* Takes `input`, the option that says what to run. */
static bool call(const char *runtime, const char *bundle, const char *dir, const char *command,
                 char *input, const char *console, struct err *err)
{
    scoped(free_drop) char *what = input;
    scoped(free_drop) char *root = option("root", bundle, "/state");
    scoped(free_drop) char *log = option("log", dir, "/log");
    scoped(free_drop) char *pid_file = option("pid-file", dir, "/pid");
    scoped(free_drop) char *terminal = console ? option("console-socket", console, "") : NULL;
    const char *args[12] = {runtime ?: "crun",   root,    log,      "--log-format=json",
                            no_cgroups(runtime), command, pid_file, what};
    size_t count = 0;
    while (args[count])
        count++;
    if (!text_eq(command, "create"))
        args[count++] = "--detach";
    if (terminal)
        args[count++] = terminal;
    args[count] = CONTAINER_ID;
    return become_crun(runtime, args, err);
}

bool crun_run(const char *runtime, const char *bundle, struct err *err)
{
    struct mount_attr seal = {.attr_set = MOUNT_ATTR_RDONLY};
    if (runtime && mount_setattr(AT_FDCWD, "/sys/fs/cgroup", AT_RECURSIVE, &seal, sizeof seal) < 0)
        return err_errno(err, "cannot keep %s from making cgroups", runtime);
    return call(runtime, bundle, bundle, "run", option("bundle", bundle, ""), NULL, err);
}

bool crun_create(const char *bundle, struct err *err)
{
    return call(NULL, bundle, bundle, "create", option("bundle", bundle, ""), NULL, err);
}

/* What `crun start` does (libcrun_status_write_exec_fifo), without the milliseconds that it takes
 * to load crun. Should a later crun keep the pipe elsewhere, this fails and nothing has run. */
bool crun_start(const char *bundle)
{
    scoped(free_drop) char *path = xasprintf("%s/state/" CONTAINER_ID "/exec.fifo", bundle);
    scoped(fd_drop) int fifo = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    return fifo >= 0 && unlink(path) == 0 && write(fifo, "", 1) == 1;
}

bool crun_exec(const char *runtime, const char *bundle, const char *dir, const char *console,
               struct err *err)
{
    return call(runtime, bundle, dir, "exec", option("process", dir, "/process.json"), console,
                err);
}

struct deletion {
    const char *runtime, *bundle;
};

static bool become_delete(void *arg, struct wire *result, struct err *err)
{
    (void)result;
    const struct deletion *deletion = arg;
    const char *runtime = deletion->runtime, *bundle = deletion->bundle;
    scoped(free_drop) char *root = option("root", bundle, "/state");
    scoped(free_drop) char *log = option("log", bundle, "/log");
    return become_crun(runtime,
                       (const char *[]){runtime ?: "crun", root, log, no_cgroups(runtime), "delete",
                                        CONTAINER_ID, NULL},
                       err);
}

/* By the runtime specification, a poststop hook that fails changes nothing. */
void crun_delete(const char *runtime, const char *bundle)
{
    struct deletion deletion = {runtime, bundle};
    scoped(wire_fini) struct wire nothing = {0};
    scoped(err_fini) struct err ignored = {0};
    errand_run(&(struct errand_spec){.work = become_delete, .arg = &deletion}, &nothing, &ignored);
}

static struct slice read_note(const char *dir, const char *name, struct buf *text)
{
    scoped(free_drop) char *path = xasprintf("%s/%s", dir, name);
    scoped(err_fini) struct err absent = {0};
    file_read(AT_FDCWD, path, MAX_NOTE_BYTES, text, &absent);
    return slice_trim(buf_slice(text));
}

pid_t crun_outcome(const char *dir, const struct errand_end *end, struct err *err)
{
    scoped(buf_fini) struct buf pid_text = {0};
    scoped(buf_fini) struct buf log = {0};
    uint64_t pid;
    if (!end->failure && slice_to_u64(read_note(dir, "pid", &pid_text), INT32_MAX, &pid) && pid > 1)
        return pid;

    if (end->failure)
        err_set(err, end->failure->code, "%s", end->failure->message);
    else
        err_set(err, ERR_SYSTEM, "the runtime ended without starting the process");
    for (struct slice rest = read_note(dir, "log", &log); rest.len;) {
        scoped(err_fini) struct err malformed = {0};
        json_auto_t *entry = obj_parse(slice_cut(&rest, '\n'), &malformed);
        if (obj_str(entry, "msg"))
            err_set(err, ERR_INVALID, "%s", obj_str(entry, "msg"));
    }
    return 0;
}

int crun_exit_code(int status)
{
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
