#include "node/engine/exec_check.h"

#include "base/alloc.h"
#include "node/engine/state.h"
#include "node/spec/env.h"

enum {
    OUTPUT_SHOWN = 256
};

static void on_done(void *arg, const struct keeper_exec_result *result, const struct err *failure)
{
    struct check *check = arg;
    if (failure) {
        check_exec_done(check, PROBE_FAILED, xstrdup(failure->message));
    } else if (result->timed_out) {
        check_exec_done(check, PROBE_FAILED, NULL);
    } else if (result->code) {
        struct slice output = slice_trim(slice_of(result->output));
        output.len = MIN(output.len, OUTPUT_SHOWN);
        check_exec_done(check, PROBE_FAILED,
                        xasprintf("the command exited with code %d%s%.*s", result->code,
                                  output.len ? ": " : "", SLICE_ARG(output)));
    } else {
        check_exec_done(check, PROBE_PASSED, NULL);
    }
}

static void *start(void *arg, const json_t *command, int64_t timeout_ms, struct check *check,
                   struct err *err)
{
    const struct container *container = arg;
    scoped(strings_fini) struct strings args = {0};
    if (!env_expand_all(container->env, command, &args, err))
        return NULL;
    return keeper_container_exec(container->pod->sandbox, container_name(container),
                                 strings_list(&args), timeout_ms, on_done, check);
}

static void cancel(void *call)
{
    keeper_cancel(call);
}

const struct check_exec exec_check = {start, cancel};
