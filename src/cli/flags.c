#include "cli/flags.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"

static void print_usage(const struct usage *usage)
{
    printf("Usage: knap %s\n\n%s\n", usage->synopsis, usage->about);
    if (usage->flag_count)
        puts("\nFlags:");
    for (size_t i = 0; i < usage->flag_count; i++) {
        const struct flag *flag = &usage->flags[i];
        scoped(free_drop) char *form = xasprintf("--%s %s", flag->name, flag->value ?: "");
        if (flag->letter)
            printf("  -%c, %-26s %s", flag->letter, form, flag->help);
        else
            printf("      %-26s %s", form, flag->help);
        if (flag->text && !text_empty(*flag->text))
            printf(" (default %s)", *flag->text);
        putchar('\n');
    }
}

/* The flag that `word` names. *value is what the word itself gives it, or NULL. */
static const struct flag *find_flag(const struct usage *usage, const char *word, const char **value)
{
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
            return err_set(err, ERR_INVALID, "--%s is true or false, not \"%s\"", flag->name,
                           value);
        *flag->on = !text_eq(value, "false");
    } else if (!value) {
        return err_set(err, ERR_INVALID, "--%s needs a value", flag->name);
    } else if (flag->number) {
        if (!text_to_i64(value, INT64_MIN, INT64_MAX, flag->number))
            return err_set(err, ERR_INVALID, "--%s needs a whole number, not \"%s\"", flag->name,
                           value);
    } else if (flag->list) {
        flag->list->items = xreallocarray(flag->list->items, flag->list->count + 1, sizeof value);
        flag->list->items[flag->list->count++] = value;
    } else {
        *flag->text = value;
    }
    return true;
}

bool flags_parse(const struct usage *usage, int *argc, char **argv, struct err *err)
{
    int kept = 0;
    bool ended = false;
    for (int i = 1; i < *argc; i++) {
        const char *word = argv[i], *value;
        if (ended || word[0] != '-' || !word[1]) {
            argv[kept++] = argv[i];
        } else if (text_eq(word, "--")) {
            ended = true;
        } else if (text_eq(word, "-h") || text_eq(word, "--help")) {
            print_usage(usage);
            exit(EXIT_SUCCESS);
        } else {
            const struct flag *flag = find_flag(usage, word, &value);
            if (!flag)
                return err_set(err, ERR_INVALID, "unknown flag %s; --help lists the flags", word);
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
