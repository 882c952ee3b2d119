#include <stdio.h>

#include "api/admit.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/exit.h"
#include "cli/help/help.h"
#include "cli/output.h"
#include "cloudevent/filter.h"

static bool asks_for_help(const char *word)
{
    return text_eq(word, "-h") || text_eq(word, "--help");
}

static bool run(int argc, char **argv, struct err *err)
{
    const char *name = asks_for_help(argv[0])          ? "help"
                       : text_eq(argv[0], "--version") ? "version"
                                                       : argv[0];
    const struct command *command = command_find(name, err);
    if (!command)
        return false;
    for (int i = 1; i < argc && !text_eq(argv[i], "--"); i++) {
        if (asks_for_help(argv[i])) {
            help_print_command(command);
            return true;
        }
    }
    /* The finer statuses describe a client's dealings with a server. */
    return command->run(argc, argv, err) ||
           (command->run == command_serve && exit_with(EXIT_FAILED));
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        help_print_commands(stderr);
        return EXIT_USAGE;
    }
    admit_set_filter_check(ce_filter_check);
    scoped(err_fini) struct err err = {0};
    bool ok = run(argc - 1, argv + 1, &err);
    if (fflush(stdout) != 0 && ok)
        ok = err_errno(&err, "cannot write the output");
    if (ok)
        return EXIT_OK;
    if (err.message)
        output_error(&err);
    return (int)(exit_noted() ?: EXIT_FAILED);
}
