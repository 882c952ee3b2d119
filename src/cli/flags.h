/* flags.h: command-line flags, in the forms that kubectl takes: --name value, --name=value,
 * -n value, -nvalue and -n=value, before, between or after the other arguments. */
#pragma once

#include "base/err.h"

/* The values of a flag that may be repeated. They point into argv; free `items`. */
struct flag_list {
    const char **items;
    size_t count;
};

/* One row per flag. Exactly one target is set, and holds the default. */
struct flag {
    const char *name;
    char letter;       /* or 0 */
    const char *value; /* what the help calls the value, such as "DIR" */
    const char *help;

    bool *on;
    const char **text;
    int64_t *number;
    struct flag_list *list;
};

struct usage {
    const char *synopsis; /* "get TYPE [NAME...]" */
    const char *about;
    const struct flag *flags;
    size_t flag_count;
};

/* argv[0] is the command's name. Sets the targets, and leaves only the other arguments in argv,
 * from index 0 and followed by NULL, with their number in *argc. */
bool flags_parse(const struct usage *usage, int *argc, char **argv, struct err *err);

/* The flag that `word` names, or NULL. *value is what the word itself gives it, or NULL. */
const struct flag *flags_find(const struct usage *usage, const char *word, const char **value);

/* Shows `visit` a command's usage: the command runs up to its flags_parse, which then fails. */
void flags_inspect(bool (*command)(int argc, char **argv, struct err *err),
                   void (*visit)(const struct usage *usage, const void *arg), const void *arg);
