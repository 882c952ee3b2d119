/* knap completion. The scripts only pass the command line to `knap completion --line`, so they
 * never go out of date. Where that offers nothing, the shell offers files. */
#include <stdio.h>

#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/exit.h"
#include "cli/flags.h"
#include "cli/resources.h"

static const char *const scripts[][2] = {
    {"bash",
     "_knap() {\n"
     "    local words\n"
     "    read -ra words <<<\"${COMP_LINE:0:COMP_POINT}\"\n"
     "    [[ ${COMP_LINE:COMP_POINT-1:1} == ' ' ]] && words+=('')\n"
     "    mapfile -t COMPREPLY < <(knap completion --line -- \"${words[@]:1}\" 2>/dev/null)\n"
     "}\n"
     "complete -o default -F _knap knap\n"},
    {"zsh",
     "#compdef knap\n"
     "_knap() {\n"
     "    local -a found\n"
     "    found=(${(f)\"$(knap completion --line -- \"${(@)words[2,CURRENT]}\" 2>/dev/null)\"})\n"
     "    if (( $#found )); then compadd -a found; else _files; fi\n"
     "}\n"
     "if [[ $funcstack[1] == _knap ]]; then _knap \"$@\"; else compdef _knap knap; fi\n"},
    {"fish", "function __knap_complete\n"
             "    set -l words (commandline -opc)\n"
             "    set -e words[1]\n"
             "    set -l current (commandline -ct)\n"
             "    knap completion --line -- $words \"$current\" 2>/dev/null | string match '*'\n"
             "    or __fish_complete_path \"$current\"\n"
             "end\n"
             "complete -c knap -f -a '(__knap_complete)'\n"},
};

/* The words after `knap`. The last is the one to complete. */
struct line {
    const struct command *command;
    char **words;
    int count;
};

static void offer(const struct line *line, const char *prefix, struct slice word)
{
    scoped(free_drop) char *whole = xasprintf("%s%.*s", prefix, SLICE_ARG(word));
    if (text_has_prefix(whole, line->words[line->count - 1]))
        puts(whole);
}

static void offer_each(const struct line *line, const char *words)
{
    for (struct slice rest = slice_of(words); rest.len;)
        offer(line, "", slice_cut(&rest, ' '));
}

static void offer_commands(const struct line *line)
{
    for (const struct command *command = commands; command->name; command++)
        offer_each(line, command->name);
}

static void offer_types(const struct line *line)
{
    for (enum kind_id id = 0; id < KIND_COUNT; id++) {
        const struct kind *kind = kind_get(id);
        if (kind_find_typed(kind->plural) == kind)
            offer_each(line, kind->plural);
        for (const char *const *name = kind->short_names; *name; name++)
            offer_each(line, *name);
    }
}

static void offer_names(const struct line *line, const struct client_flags *flags, const char *type,
                        const char *prefix)
{
    const struct kind *kind = kind_find_typed(type);
    scoped(err_fini) struct err err = {0};
    scoped(client_fini) struct client client = {0};
    if (!kind || !client_init(&client, flags, &err))
        return;
    json_auto_t *items = resource_select(&client, kind->id, client.ns, NULL, &err);
    obj_each(item, items)
        offer(line, prefix, slice_of(obj_name(item)));
}

static void offer_operand(const struct line *line, const struct client_flags *flags,
                          const char *first)
{
    const char *current = line->words[line->count - 1], *slash = strchr(current, '/');
    enum operands operands = line->command->operands;
    if (slash && (operands == OPERANDS_SERVICE || operands == OPERANDS_OBJECTS)) {
        scoped(free_drop) char *type = xmemdup(current, slash - current);
        scoped(free_drop) char *prefix = xasprintf("%s/", type);
        offer_names(line, flags, type, prefix);
    } else if (first) {
        if (operands == OPERANDS_OBJECTS)
            offer_names(line, flags, first, "");
    } else if (operands == OPERANDS_SERVICE) {
        offer_names(line, flags, "ksvc", "");
    } else if (operands == OPERANDS_OBJECTS) {
        offer_types(line);
    } else if (operands == OPERANDS_COMMAND) {
        offer_commands(line);
    } else {
        offer_each(line, line->command->verbs);
    }
}

static void offer_value(const struct line *line, const struct client_flags *flags,
                        const struct flag *flag)
{
    static const char *const formats[] = {"json", "yaml", "name", "wide"};
    if (text_eq(flag->name, "namespace"))
        offer_names(line, flags, "namespaces", "");
    for (size_t i = 0; text_eq(flag->name, "output") && i < countof(formats); i++)
        if (strstr(flag->help, formats[i]))
            offer_each(line, formats[i]);
}

static void offer_arguments(const struct usage *usage, const void *arg)
{
    const struct line *line = arg;
    struct client_flags flags = {0};
    const char *first = NULL;
    int last = line->count - 1;
    for (int i = 1; i < last; i++) {
        const char *word = line->words[i], *value = NULL;
        const struct flag *flag = flags_find(usage, word, &value);
        if (!flag) {
            first = first ?: word;
            continue;
        }
        if (!flag->on && !value && ++i == last) {
            offer_value(line, &flags, flag);
            return;
        }
        value = value ?: line->words[i];
        if (text_eq(flag->name, "namespace"))
            flags.ns = value;
        else if (text_eq(flag->name, "kubeconfig"))
            flags.kubeconfig = value;
        else if (text_eq(flag->name, "context"))
            flags.context = value;
    }
    if (*line->words[last] != '-') {
        offer_operand(line, &flags, first);
        return;
    }
    for (size_t i = 0; i < usage->flag_count; i++)
        offer(line, "--", slice_of(usage->flags[i].name));
    offer_each(line, "--help");
}

static bool complete(struct line line, struct err *err)
{
    if (line.count == 1) {
        offer_commands(&line);
        return true;
    }
    line.command = command_find(line.words[0], err);
    if (line.command)
        flags_inspect(line.command->run, offer_arguments, &line);
    return line.command;
}

bool command_completion(int argc, char **argv, struct err *err)
{
    bool line = false;
    const struct flag flags[] = {
        {"line", 0, NULL, "For the scripts: complete the last of the words after --", .on = &line},
    };
    const struct usage usage = {
        "completion bash|zsh|fish",
        "Prints a script that completes commands, flags, types and the names of objects.", flags,
        countof(flags)};
    if (!flags_parse(&usage, &argc, argv, err))
        return false;
    if (line && argc)
        return complete((struct line){.words = argv, .count = argc}, err);
    for (size_t i = 0; argc == 1 && i < countof(scripts); i++) {
        if (text_eq(argv[0], scripts[i][0])) {
            fputs(scripts[i][1], stdout);
            return true;
        }
    }
    return exit_usage(err, "name a shell: bash, zsh or fish");
}
