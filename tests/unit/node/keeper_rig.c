#include "node/keeper_rig.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/delay.h"
#include "base/file.h"
#include "base/text.h"
#include "unit.h"

struct keeper_rig rig;

static int blobs = -1;

static void on_too_late(void *late)
{
    *(bool *)late = true;
}

void rig_await(const bool *flag)
{
    bool late = false;
    struct delay *deadline = delay_new(&rig.loop, on_too_late, &late);
    delay_start(deadline, 60000);
    while (!*flag && !late)
        uv_run(&rig.loop, UV_RUN_ONCE);
    delay_free(deadline);
    if (late)
        fail_msg("the keeper did not answer");
}

void rig_done(void *arg, const struct err *failure)
{
    struct rig_verdict *verdict = arg;
    verdict->known = true;
    if (failure)
        err_set(&verdict->err, failure->code, "%s", failure->message);
}

void rig_wait(struct rig_verdict *verdict, const char *failure)
{
    rig_await(&verdict->known);
    if (failure)
        unit_assert_contains(verdict->err.message, failure);
    else if (verdict->err.code)
        fail_msg("%s", verdict->err.message);
    err_fini(&verdict->err);
    verdict->known = false;
}

/* Pods */

static void on_created(void *arg, const union address *address, const struct err *failure)
{
    struct rig_pod *pod = arg;
    if (address)
        pod->address = *address;
    rig_done(&pod->created, failure);
}

static void on_start_failed(void *arg, const char *container, const struct err *failure)
{
    rig_done(&((struct rig_pod *)arg)->started, failure);
}

static void on_started(void *arg, const char *container, pid_t pid)
{
    on_start_failed(arg, container, NULL);
}

static void on_exited(void *arg, const char *container, const struct keeper_exit *exit)
{
    struct rig_pod *pod = arg;
    pod->ended = true;
    pod->exit = *exit;
    snprintf(pod->message, sizeof pod->message, "%s", exit->message);
    pod->exit.message = pod->message;
}

void rig_pod_create(struct rig_pod *pod, struct keeper_pod_spec spec)
{
    static const struct keeper_pod_events events = {on_created, on_started, on_start_failed,
                                                    on_exited};
    static int count;
    *pod = (struct rig_pod){0};
    snprintf(pod->uid, sizeof pod->uid, "uid-%d", ++count);
    spec.uid = spec.uid ?: pod->uid;
    spec.hostname = spec.hostname ?: "pod";
    pod->handle = keeper_pod_create(rig.keeper, &spec, &events, pod);
}

void rig_pod_remove(struct rig_pod *pod)
{
    struct rig_verdict removed = {0};
    keeper_pod_remove(pod->handle, rig_done, &removed);
    rig_wait(&removed, NULL);
    err_fini(&pod->created.err);
    err_fini(&pod->started.err);
}

void rig_start(struct rig_pod *pod, struct keeper_container_spec spec, const char *script)
{
    const char *const *args = LIST("sh", "-c", script), *const *layers = LIST(rig.busybox);
    spec.name = spec.name ?: "main";
    spec.args = spec.args ?: args;
    spec.layers = spec.layers ?: layers;
    pod->ended = false;
    keeper_container_start(pod->handle, &spec);
}

char *rig_run(struct rig_pod *pod, struct keeper_container_spec spec, const char *script)
{
    rig_start(pod, spec, script);
    rig_wait(&pod->started, NULL);
    rig_await(&pod->ended);
    scoped(free_drop) char *path =
        keeper_log_path(rig.keeper, pod->uid, spec.name ?: "main", spec.run);
    scoped(buf_fini) struct buf log = {0};
    scoped(err_fini) struct err err = {0};
    if (!file_read(AT_FDCWD, path, 64 << 20, &log, &err))
        fail_msg("%s", err.message);
    struct buf printed = {0};
    for (struct slice rest = buf_slice(&log); rest.len;) {
        struct slice record = slice_cut(&rest, '\n');
        slice_cut(&record, ' ');
        slice_cut(&record, ' ');
        bool whole = slice_eq(slice_cut(&record, ' '), SLICE("F"));
        buf_printf(&printed, "%.*s%s", SLICE_ARG(record), whole ? "\n" : "");
    }
    return buf_take(&printed);
}

static void on_exec(void *arg, const struct keeper_exec_result *result, const struct err *failure)
{
    struct rig_exec *exec = arg;
    if (result) {
        exec->result = *result;
        snprintf(exec->output, sizeof exec->output, "%s", result->output);
    }
    rig_done(&exec->verdict, failure);
}

void rig_exec(struct rig_pod *pod, const char *const *args, int64_t timeout_ms,
              struct rig_exec *exec)
{
    *exec = (struct rig_exec){0};
    keeper_container_exec(pod->handle, "main", args, timeout_ms, on_exec, exec);
}

void rig_expect(struct rig_pod *pod, const char *script, const char *want)
{
    struct rig_exec exec;
    rig_exec(pod, LIST("sh", "-c", script), 50000, &exec);
    rig_wait(&exec.verdict, NULL);
    if (exec.result.timed_out || !text_eq(exec.output, want))
        fail_msg("`%s` printed \"%s\", not \"%s\"", script, exec.output, want);
}

/* The rig itself */

int rig_open_blob(const char *diff_id)
{
    return openat(blobs, diff_id, O_RDONLY | O_CLOEXEC);
}

/* Runs `script` in an empty folder, and keeps an archive of that under its diff ID. */
static char *make_layer(const char *dir, const char *script)
{
    scoped(free_drop) char *command = xasprintf(
        "set -e; cd \"$(mktemp -d -p %s)\"; chmod 755 .; %s; tar cf ../layer.tar .; cd ..; "
        "id=sha256:$(sha256sum layer.tar | cut -c -64); mv layer.tar $id; printf $id",
        dir, script);
    char diff_id[80] = "";
    FILE *shell = popen(command, "re");
    if (!shell || !fgets(diff_id, sizeof diff_id, shell) || pclose(shell) != 0)
        fail_msg("cannot make a layer: is busybox-static installed?");
    return xstrdup(diff_id);
}

static void unpack(const char *diff_id)
{
    struct rig_verdict unpacked = {0};
    keeper_layer_unpack(rig.keeper, diff_id, rig_open_blob(diff_id), rig_done, &unpacked);
    rig_wait(&unpacked, NULL);
}

static int run_confined(const char *dir, int (*tests)(void))
{
    rig.busybox = make_layer(
        dir, "mkdir bin etc; cp /bin/busybox bin; \"$PWD/bin/busybox\" --install bin; echo base > "
             "etc/motd; "
             "printf 'root:x:0:0::/root:\\napp:x:1000:2000::/home/app:\\n' > etc/passwd; "
             "printf 'app:x:2000:\\nstaff:x:50:other,app\\n' > etc/group");
    rig.patch = make_layer(dir, "mkdir bin etc; echo patch > etc/motd; : > bin/.wh.yes");
    scoped(free_drop) char *data_dir = xasprintf("%s/data", dir);
    scoped(free_drop) char *open_up = xasprintf("chmod -R a+rX %s", dir);
    scoped(err_fini) struct err err = {0};
    blobs = open(dir, O_PATH | O_CLOEXEC);
    if (system(open_up) != 0 ||
        !(rig.keeper = keeper_start(&(struct keeper_options){.data_dir = data_dir}, &err)) ||
        !keeper_confine(rig.keeper, &err))
        fail_msg("%s", err.message);
    uv_loop_init(&rig.loop);
    keeper_attach(rig.keeper, &rig.loop);
    unpack(rig.busybox);
    unpack(rig.patch);

    int failed = tests();

    keeper_detach(rig.keeper);
    uv_run(&rig.loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&rig.loop), 0);
    if (!keeper_stop(rig.keeper, &err))
        fail_msg("%s", err.message);
    return failed;
}

int rig_main(int (*tests)(void))
{
    scoped(unit_dir_drop) char *dir = unit_dir_new();
    pid_t child = fork();
    if (child == 0)
        exit(run_confined(dir, tests) != 0);
    int status = -1;
    waitpid(child, &status, 0);
    return status != 0;
}
