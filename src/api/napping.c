#include "api/napping.h"

#include "api/keys.h"
#include "api/names.h"
#include "api/setting.h"
#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"

#define SLEEP_HOOK PREFIX_KNAP "sleep-hook"
#define WAKE_HOOK PREFIX_KNAP "wake-hook"

enum {
    MAX_CALLS = 16,
    DAY_S = 24 * 60 * 60,
};

struct draft {
    struct napping napping;
    const char *idle;
};

#define ROW(key_, type_, member) \
    .key = (key_), .type = SETTING_##type_, .offset = offsetof(struct draft, member)

static const struct setting rows[] = {
    {ROW(PREFIX_KNAP "idle", WORD, idle), SETTING_WORDS("stop", "freeze")},
    {ROW(SLEEP_HOOK, TEXT, napping.sleep_hook)},
    {ROW(WAKE_HOOK, TEXT, napping.wake_hook)},
    {ROW(PREFIX_KNAP "nap-limit", DURATION, napping.limit_ms), .fallback = "1h", .min = 1,
     .max = 365 * DAY_S},
    {ROW(PREFIX_KNAP "hook-timeout", DURATION, napping.hook_timeout_ms), .fallback = "1m", .min = 1,
     .max = 3600},
    {ROW(PREFIX_KNAP "reclaim-after", DURATION, napping.reclaim_after_ms), .fallback = "10s",
     .max = 365 * DAY_S},
    {0},
};

static struct slice cut_word(struct slice *rest)
{
    size_t length = 0;
    while (length < rest->len && rest->data[length] != ' ' && rest->data[length] != '\t')
        length++;
    struct slice word = {rest->data, length};
    *rest = slice_trim(slice_skip(*rest, length));
    return word;
}

bool napping_next_call(struct slice *hook, struct napping_call *call)
{
    struct slice line = {0};
    while (!line.len && hook->len)
        line = slice_trim(slice_cut(hook, '\n'));
    if (!line.len)
        return false;
    call->method = cut_word(&line);
    call->target = cut_word(&line);
    call->body = line;
    return true;
}

static bool check_call(const struct napping_call *call, struct err *err)
{
    static const char *const methods[] = {"GET", "POST", "PUT", "PATCH", "DELETE", NULL};
    scoped(free_drop) char *method = slice_dup(call->method);
    if (!text_in(method, methods) || !slice_has_prefix(call->target, SLICE("/")))
        return err_set(err, ERR_INVALID,
                       "must be a method and a path, such as \"POST /sleep?level=1\"");
    json_auto_t *body = call->body.len ? obj_parse(call->body, err) : NULL;
    return body || !call->body.len ||
           err_wrap(err, "what follows the path must be a JSON body; put each call on a line");
}

static bool check_hook(const char *key, const char *hook, const char *other_key, struct err *err)
{
    if (!hook)
        return err_add_cause(err, key, "is required with %s", other_key);
    struct slice rest = slice_of(hook);
    int count = 0;
    for (struct napping_call call; napping_next_call(&rest, &call);) {
        scoped(err_fini) struct err fault = {0};
        count++;
        if (!check_call(&call, &fault))
            return err_add_cause(err, key, "call %d: %s", count, fault.message);
    }
    return (count >= 1 && count <= MAX_CALLS) ||
           err_add_cause(err, key, "must have from 1 to %d calls, one on each line", MAX_CALLS);
}

bool napping_parse(const json_t *annotations, struct napping *napping, struct err *err)
{
    scoped(err_fini) struct err ignored = {0};
    err = err ?: &ignored;
    size_t causes_before = err->cause_count;
    struct draft draft = {0};
    settings_read(rows, annotations, &draft, err);
    *napping = draft.napping;
    napping->freeze = text_eq(draft.idle, "freeze");
    if (napping->sleep_hook || napping->wake_hook) {
        bool sleeps = check_hook(SLEEP_HOOK, napping->sleep_hook, WAKE_HOOK, err);
        if (!check_hook(WAKE_HOOK, napping->wake_hook, SLEEP_HOOK, err) || !sleeps)
            napping->sleep_hook = napping->wake_hook = NULL;
    }
    return err->cause_count == causes_before;
}

const char *napping_suggest(const char *key)
{
    for (const struct setting *row = rows; row->key; row++)
        if (strlen(key) <= strlen(row->key) + 2 && !text_eq(key, row->key) &&
            name_distance(key, row->key) <= 2)
            return row->key;
    return NULL;
}
