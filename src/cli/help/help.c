#include "cli/help/help.h"

#include "base/alloc.h"
#include "base/text.h"
#include "cli/exit.h"
#include "cli/flags.h"
#include "cli/output.h"

static void print_heading(FILE *out, const char *text)
{
    fputc('\n', out);
    output_styled(out, STYLE_STRONG, text);
    fputc('\n', out);
}

void help_print_commands(FILE *out)
{
    fputs("knap " HELP_TAGLINE ".\n\nUsage: knap COMMAND [ARGUMENTS]\n", out);
    print_heading(out, "Commands:");
    for (const struct command *command = commands; command->name; command++)
        fprintf(out, "  %-11s %s\n", command->name, command->summary);
    print_heading(out, "Exit status:");
    for (enum exit_status status = 0; status < EXIT_COUNT; status++)
        fprintf(out, "  %d  %s\n", (int)status, exit_meaning(status));
    fputs("\n`knap COMMAND --help` gives a command's flags and examples.\n", out);
}

static void print_usage(const struct usage *usage, const void *arg)
{
    const struct command *command = arg;
    printf("Usage: knap %s\n\n%s\n", usage->synopsis, usage->about);
    print_heading(stdout, "Examples:");
    for (struct slice rest = slice_of(command->examples); rest.len;) {
        struct slice line = slice_cut(&rest, '\n');
        printf("  %.*s\n", SLICE_ARG(line));
    }
    if (usage->flag_count)
        print_heading(stdout, "Flags:");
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

void help_print_command(const struct command *command)
{
    flags_inspect(command->run, print_usage, command);
}

bool command_help(int argc, char **argv, struct err *err)
{
    const struct usage usage = {.synopsis = "help [COMMAND]",
                                .about = "Lists the commands, or describes one."};
    if (!flags_parse(&usage, &argc, argv, err))
        return false;
    if (!argc) {
        help_print_commands(stdout);
        return true;
    }
    const struct command *command = command_find(argv[0], err);
    if (command)
        help_print_command(command);
    return command;
}
