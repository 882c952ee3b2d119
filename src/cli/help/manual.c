/* knap man: the command table as a page in man(7)'s macros. */
#include "base/text.h"
#include "cli/exit.h"
#include "cli/flags.h"
#include "cli/help/help.h"

static void print_escaped(const char *text)
{
    for (const char *c = text; *c; c++) {
        if (*c == '.' && (c == text || c[-1] == '\n'))
            fputs("\\&", stdout);
        const char *escape = *c == '\\'   ? "\\e"
                             : *c == '-'  ? "\\-"
                             : *c == '\'' ? "\\(aq"
                             : *c == '`'  ? "\\(ga"
                             : *c == '~'  ? "\\(ti"
                                          : NULL;
        if (escape)
            fputs(escape, stdout);
        else
            putchar(*c);
    }
}

static void print_flag(const struct flag *flag)
{
    fputs(".TP\n\\fB", stdout);
    if (flag->letter)
        printf("\\-%c, ", flag->letter);
    fputs("\\-\\-", stdout);
    print_escaped(flag->name);
    printf("\\fR \\fI%s\\fR\n", flag->value ?: "");
    print_escaped(flag->help);
    if (flag->text && !text_empty(*flag->text))
        printf(" (default %s)", *flag->text);
    putchar('\n');
}

static void print_command(const struct usage *usage, const void *arg)
{
    const struct command *command = arg;
    printf(".SS %s\n\\fBknap ", command->name);
    print_escaped(usage->synopsis);
    fputs("\\fR\n.PP\n", stdout);
    print_escaped(usage->about);
    putchar('\n');
    for (size_t i = 0; i < usage->flag_count; i++)
        print_flag(&usage->flags[i]);
    puts(".PP\n.EX");
    print_escaped(command->examples);
    puts(".EE");
}

bool command_man(int argc, char **argv, struct err *err)
{
    const struct usage usage = {.synopsis = "man", .about = "Prints the manual page, knap(1)."};
    if (!flags_parse(&usage, &argc, argv, err))
        return false;
    puts(".TH KNAP 1 \"\" \"knap " KNAP_VERSION "\"\n"
         ".nh\n.ad l\n"
         ".SH NAME\nknap \\- " HELP_TAGLINE "\n"
         ".SH SYNOPSIS\n.B knap\n.I COMMAND\n.RI [ ARGUMENTS ]\n"
         ".SH COMMANDS");
    for (const struct command *command = commands; command->name; command++)
        flags_inspect(command->run, print_command, command);
    puts(".SH EXIT STATUS");
    for (enum exit_status status = 0; status < EXIT_COUNT; status++)
        printf(".TP\n.B %d\n%s\n", (int)status, exit_meaning(status));
    puts(".SH ENVIRONMENT\n"
         ".TP\n.B KUBECONFIG\nThe files that name the server, separated by colons\n"
         ".TP\n.B NO_COLOR\nIf not empty, turns colour off on a terminal too\n"
         ".SH SEE ALSO\n.BR kubectl (1)");
    return true;
}
