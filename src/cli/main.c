/* main.c: the command table. */
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/flags.h"

static bool command_version(int argc, char **argv, struct err *err)
{
    const struct usage usage = {.synopsis = "version", .about = "Prints knap's version."};
    if (!flags_parse(&usage, &argc, argv, err))
        return false;
    puts("knap " KNAP_VERSION);
    return true;
}

static const struct command {
    const char *name, *summary;
    bool (*run)(int argc, char **argv, struct err *err);
} commands[] = {
    {"serve", "Run the API, the gateway and the pods on this machine", command_serve},
    {"apply", "Create or update objects from YAML or JSON", command_apply},
    {"get", "List, show or watch objects", command_get},
    {"delete", "Delete objects", command_delete},
    {"logs", "Print the logs of a Service or a pod", command_logs},
    {"image", "Import, list or remove images", command_image},
    {"version", "Print the version", command_version},
};

static void print_commands(FILE *out)
{
    fputs("knap runs Knative Services on one machine.\n\nUsage: knap COMMAND [ARGUMENTS]\n\n", out);
    for (size_t i = 0; i < countof(commands); i++)
        fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].summary);
    fputs("\n`knap COMMAND --help` lists a command's flags.\n", out);
}

static bool run(int argc, char **argv, struct err *err)
{
    if (text_in(argv[0], (const char *const[]){"help", "-h", "--help", NULL})) {
        print_commands(stdout);
        return true;
    }
    const char *name = text_eq(argv[0], "--version") ? "version" : argv[0];
    for (size_t i = 0; i < countof(commands); i++)
        if (text_eq(name, commands[i].name))
            return commands[i].run(argc, argv, err);
    return err_set(err, ERR_INVALID, "unknown command \"%s\"; `knap help` lists the commands",
                   name);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_commands(stderr);
        return EXIT_FAILURE;
    }
    scoped(err_fini) struct err err = {0};
    bool ok = run(argc - 1, argv + 1, &err);
    if (fflush(stdout) != 0 && ok)
        ok = err_errno(&err, "cannot write the output");
    if (!ok && err.message)
        fprintf(stderr, "knap: %s%s%s\n", err.path ?: "", err.path ? ": " : "", err.message);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
