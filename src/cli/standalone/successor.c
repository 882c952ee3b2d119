#include "cli/standalone/successor.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/delay.h"
#include "base/encode.h"
#include "base/file.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/data/formats.h"
#include "cli/standalone/retreat.h"

/* The first holds JSON: {handover, keeper, dataDir}. The others name descriptors. Neither they
 * nor the answer may ever change. */
#define TRIAL_VARIABLE "KNAP_TRIAL"
#define BEQUEST_VARIABLE "KNAP_BEQUEST"
#define PREDECESSOR_VARIABLE "KNAP_PREDECESSOR"
#define TRIAL_ANSWER "knap can take over\n"

enum {
    /* Raise it with any change to the bequest, or to what a remnant sends or relays. */
    HANDOVER_VERSION = 1,
    TRIAL_PATIENCE_MS = 30 * 1000,
    TRIAL_OUTPUT_MAX = 1024,
    BEQUEST_MAX = 64 << 20,
};

struct trial {
    uv_process_t process;
    int output; /* a file in memory */
    struct delay *deadline;
    struct err failure;
    void (*done)(void *arg, const struct err *failure);
    void *arg;
};

static void on_trial_closed(uv_handle_t *handle)
{
    struct trial *trial = container_of(handle, struct trial, process);
    delay_free(trial->deadline);
    fd_drop(&trial->output);
    if (trial->done)
        trial->done(trial->arg, trial->failure.code ? &trial->failure : NULL);
    err_fini(&trial->failure);
    free(trial);
}

static void on_trial_ended(uv_process_t *process, int64_t status, int signal)
{
    struct trial *trial = container_of(process, struct trial, process);
    char text[TRIAL_OUTPUT_MAX + 1] = "";
    ssize_t size = MAX(pread(trial->output, text, TRIAL_OUTPUT_MAX, 0), 0);
    bool passed = strstr(text, TRIAL_ANSWER) && !status;
    while (size && text[size - 1] == '\n')
        text[--size] = '\0';
    if (!delay_armed(trial->deadline))
        err_set(&trial->failure, ERR_SYSTEM, "it gave no answer in %d s", TRIAL_PATIENCE_MS / 1000);
    else if (signal)
        err_set(&trial->failure, ERR_SYSTEM, "it was ended by signal %d", signal);
    else if (!passed)
        err_set(&trial->failure, ERR_SYSTEM, "it ended with status %d, and said: %s", (int)status,
                size ? text : "nothing");
    uv_close((uv_handle_t *)process, on_trial_closed);
}

static void on_trial_overdue(void *arg)
{
    struct trial *trial = arg;
    uv_process_kill(&trial->process, SIGKILL);
}

/* One more entry before those of `others`, all borrowed. setenv would not be safe beside threads.
 */
static char **environment_with(char *entry, char **others)
{
    size_t count = 0;
    while (others[count])
        count++;
    char **all = xcalloc(count + 2, sizeof *all);
    all[0] = entry;
    memcpy(all + 1, others, count * sizeof *all);
    return all;
}

struct trial *successor_try(uv_loop_t *loop, int binary, char **argv, const char *data_dir,
                            void (*done)(void *arg, const struct err *failure), void *arg)
{
    struct trial *trial = xmalloc(sizeof *trial);
    *trial = (struct trial){.output = memfd_create("trial", MFD_CLOEXEC),
                            .deadline = delay_new(loop, on_trial_overdue, trial),
                            .done = done,
                            .arg = arg};
    json_auto_t *terms = json_pack("{s:i, s:i, s:o}", "handover", HANDOVER_VERSION, "keeper",
                                   (int)keeper_protocol(), "dataDir", obj_text(data_dir));
    scoped(free_drop) char *text = obj_dump(terms);
    scoped(free_drop) char *entry = xasprintf(TRIAL_VARIABLE "=%s", text);
    scoped(free_drop) char **environment = environment_with(entry, environ);
    uv_stdio_container_t streams[] = {{.flags = UV_IGNORE},
                                      {UV_INHERIT_FD, .data.fd = trial->output},
                                      {UV_INHERIT_FD, .data.fd = trial->output},
                                      {UV_INHERIT_FD, .data.fd = binary}};
    int code = uv_spawn(loop, &trial->process,
                        &(uv_process_options_t){.exit_cb = on_trial_ended,
                                                .file = "/proc/self/fd/3",
                                                .args = argv,
                                                .env = environment,
                                                .stdio = streams,
                                                .stdio_count = countof(streams)});
    delay_start(trial->deadline, TRIAL_PATIENCE_MS);
    if (code) {
        err_set(&trial->failure, ERR_SYSTEM, "user %u cannot execute it: %s", getuid(),
                uv_strerror(code));
        uv_close((uv_handle_t *)&trial->process, on_trial_closed);
    }
    return trial;
}

void successor_cancel(struct trial *trial)
{
    if (!trial)
        return;
    trial->done = NULL;
    if (uv_is_active((uv_handle_t *)&trial->process))
        uv_process_kill(&trial->process, SIGKILL);
}

bool successor_is_on_trial(void)
{
    return getenv(TRIAL_VARIABLE) != NULL;
}

bool successor_stand_trial(struct err *err)
{
    json_auto_t *terms = obj_parse(slice_of(getenv(TRIAL_VARIABLE)), err);
    if (!terms)
        return err_wrap(err, "$" TRIAL_VARIABLE);
    const struct {
        const char *key, *name;
        int64_t own;
    } rows[] = {{"handover", "hand-over", HANDOVER_VERSION},
                {"keeper", "keeper protocol", keeper_protocol()}};
    for (size_t i = 0; i < countof(rows); i++)
        if (obj_int(terms, rows[i].key, 0) != rows[i].own)
            return err_set(err, ERR_UNSUPPORTED,
                           "this knap has version %lld of the %s, and the running one has %lld: "
                           "stop that one and start this, which restarts the pods",
                           (long long)rows[i].own, rows[i].name,
                           (long long)obj_int(terms, rows[i].key, 0));
    return data_check_formats(obj_str(terms, "dataDir") ?: "", err) &&
           fputs(TRIAL_ANSWER, stdout) >= 0;
}

/* Those of the bequest, and of the file that describes it. The list ends with -1. */
static int *list_descriptors(const struct bequest *bequest, int file)
{
    const int usual[] = {file, bequest->ties.control, bequest->ties.lock, bequest->relay_fd};
    size_t count = countof(usual);
    int *fds = xcalloc(count + json_array_size(bequest->remnants) + 1, sizeof *fds);
    memcpy(fds, usual, sizeof usual);
    obj_each(remnant, bequest->remnants)
        fds[count++] = (int)obj_int(remnant, "link", -1);
    fds[count] = -1;
    return fds;
}

static void set_descriptor_flags(const int *fds, int flags)
{
    for (; *fds >= 0; fds++)
        fcntl(*fds, F_SETFD, flags);
}

bool successor_exec(int binary, char **argv, const struct bequest *bequest, struct err *err)
{
    scoped(buf_fini) struct buf key = {0};
    base64_encode(&key, bequest->relay_key, sizeof bequest->relay_key);
    json_auto_t *record = json_pack("{s:i, s:i, s:i, s:s, s:O}", "control", bequest->ties.control,
                                    "lock", bequest->ties.lock, "relay", bequest->relay_fd, "key",
                                    key.data, "remnants", bequest->remnants);
    scoped(free_drop) char *text = obj_dump(record);
    scoped(fd_drop) int file = memfd_create("bequest", 0);
    if (file < 0 || !fd_write_all(file, slice_of(text)) || lseek(file, 0, SEEK_SET) < 0)
        return err_errno(err, "cannot write down what the new server needs");
    scoped(free_drop) char *entry = xasprintf(BEQUEST_VARIABLE "=%d", file);
    scoped(free_drop) char **environment = environment_with(entry, environ);
    scoped(free_drop) int *fds = list_descriptors(bequest, file);
    set_descriptor_flags(fds, 0);
    int own = open("/proc/self/exe", O_PATH);
    scoped(free_drop) char *way_back = xasprintf(PREDECESSOR_VARIABLE "=%d", own);
    scoped(free_drop) char **with_way_back = environment_with(way_back, environment);
    fexecve(binary, argv, with_way_back);
    log_error("serve", "cannot execute the new binary: %s", strerror(errno));
    fd_drop(&own);
    execve("/proc/self/exe", argv, environment);
    return err_errno(err, "cannot execute the running binary anew");
}

bool successor_has_bequest(void)
{
    return getenv(BEQUEST_VARIABLE) != NULL;
}

static int take_descriptor(const char *variable)
{
    int64_t number = -1;
    text_to_i64(getenv(variable) ?: "", 0, INT32_MAX, &number);
    unsetenv(variable);
    fcntl((int)number, F_SETFD, FD_CLOEXEC);
    return (int)number;
}

/* The predecessor then gets the same bequest, but no way back of its own. */
static void keep_way_back(const struct bequest *bequest, char **argv, int file)
{
    scoped(free_drop) int *fds = list_descriptors(bequest, file);
    set_descriptor_flags(fds, FD_CLOEXEC);
    int predecessor = take_descriptor(PREDECESSOR_VARIABLE);
    if (predecessor < 0) {
        log_error("serve", "not upgraded: the new binary did not start, so the old one is back");
        close(file);
        return;
    }
    lseek(file, 0, SEEK_SET);
    char *entry = xasprintf(BEQUEST_VARIABLE "=%d", file);
    retreat_arm(predecessor, argv, environment_with(entry, environ), take(fds));
}

bool successor_inherit(struct bequest *bequest, char **argv, struct err *err)
{
    /* Executing a descriptor names the process by its number, and opens it to its user. */
    prctl(PR_SET_NAME, program_invocation_short_name);
    prctl(PR_SET_DUMPABLE, 0);
    scoped(fd_drop) int file = take_descriptor(BEQUEST_VARIABLE);
    scoped(buf_fini) struct buf text = {0};
    scoped(buf_fini) struct buf key = {0};
    json_auto_t *record =
        fd_read_all(file, BEQUEST_MAX, &text, err) ? obj_parse(buf_slice(&text), err) : NULL;
    if (!record)
        return err_wrap(err, "$" BEQUEST_VARIABLE " is only for knap itself to set");
    if (!base64_decode(&key, slice_of(obj_str(record, "key") ?: "")) ||
        key.len != sizeof bequest->relay_key)
        return err_set(err, ERR_MALFORMED, "the last server left no key");
    *bequest = (struct bequest){
        .ties = {(int)obj_int(record, "control", -1), (int)obj_int(record, "lock", -1)},
        .relay_fd = (int)obj_int(record, "relay", -1),
        .remnants = json_incref(obj_get(record, "remnants")),
    };
    memcpy(bequest->relay_key, key.data, key.len);
    keep_way_back(bequest, argv, take_fd(file));
    return true;
}
