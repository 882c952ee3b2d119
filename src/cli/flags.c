#include "cli/flags.h"

#include "base/alloc.h"
#include "base/text.h"
#include "cli/exit.h"
#include "cli/help/guess.h"

/* A command's flags point at its locals, so they exist only while it runs. */
static struct {
    void (*visit)(const struct usage *usage, const void *arg);
    const void *arg;
} inspector;

void flags_inspect(bool (*command)(int argc, char **argv, struct err *err),
                   void (*visit)(const struct usage *usage, const void *arg), const void *arg)
{
    inspector.visit = visit;
    inspector.arg = arg;
    scoped(err_fini) struct err err = {0};
    command(0, (char *[]){NULL}, &err);
}

const struct flag *flags_find(const struct usage *usage, const char *word, const char **value)
{
    if (word[0] != '-' || !word[1])
        return NULL;
    bool is_long = word[1] == '-';
    const char *end = is_long ? strchrnul(word, '=') : word + 2;
    *value = *end == '=' ? end + 1 : *end ? end : NULL;
    for (size_t i = 0; i < usage->flag_count; i++) {
        const struct flag *flag = &usage->flags[i];
        if (is_long
                ? slice_eq((struct slice){word + 2, (size_t)(end - word - 2)}, slice_of(flag->name))
                : flag->letter == word[1])
            return flag;
    }
    return NULL;
}

static bool set_flag(const struct flag *flag, const char *value, struct err *err)
{
    if (flag->on) {
        if (value && !text_eq(value, "true") && !text_eq(value, "false"))
            return exit_usage(err, "--%s is true or false, not \"%s\"", flag->name, value);
        *flag->on = !text_eq(value, "false");
    } else if (!value) {
        return exit_usage(err, "--%s needs a value", flag->name);
    } else if (flag->number) {
        if (!text_to_i64(value, INT64_MIN, INT64_MAX, flag->number))
            return exit_usage(err, "--%s needs a whole number, not \"%s\"", flag->name, value);
    } else if (flag->list) {
        flag->list->items = xreallocarray(flag->list->items, flag->list->count + 1, sizeof value);
        flag->list->items[flag->list->count++] = value;
    } else {
        *flag->text = value;
    }
    return true;
}

static bool refuse_flag(const struct usage *usage, const char *word, struct err *err)
{
    const char *name = word + strspn(word, "-");
    scoped(free_drop) char *typed = xmemdup(name, strcspn(name, "="));
    struct guess guess = {.typed = typed};
    for (size_t i = 0; i < usage->flag_count; i++)
        guess_offer(&guess, usage->flags[i].name);
    return guess.best ? exit_usage(err, "unknown flag %s; did you mean --%s?", word, guess.best)
                      : exit_usage(err, "unknown flag %s; --help lists the flags", word);
}

bool flags_parse(const struct usage *usage, int *argc, char **argv, struct err *err)
{
    if (inspector.visit) {
        take(inspector.visit)(usage, inspector.arg);
        return false;
    }
    int kept = 0;
    bool ended = false;
    for (int i = 1; i < *argc; i++) {
        const char *word = argv[i], *value = NULL;
        if (ended || word[0] != '-' || !word[1]) {
            argv[kept++] = argv[i];
        } else if (text_eq(word, "--")) {
            ended = true;
        } else {
            const struct flag *flag = flags_find(usage, word, &value);
            if (!flag)
                return refuse_flag(usage, word, err);
            if (!flag->on && !value && i + 1 < *argc)
                value = argv[++i];
            if (!set_flag(flag, value, err))
                return false;
        }
    }
    argv[kept] = NULL;
    *argc = kept;
    return true;
}
