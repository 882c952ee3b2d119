/* command.h: the command table, from which help, completion and the manual page are made. */
#pragma once

#include "base/err.h"

/* What a command's arguments name, for completion. */
enum operands {
    OPERANDS_OTHER,
    OPERANDS_SERVICE,
    OPERANDS_OBJECTS,
    OPERANDS_COMMAND,
};

struct command {
    const char *name, *summary;
    /* argv[0] is the command's name. It calls flags_parse before it does anything else. On failure
     * `main` prints the error's message, if it has one. */
    bool (*run)(int argc, char **argv, struct err *err);
    const char *examples; /* lines, each with its newline */
    const char *verbs;    /* the words that may come first, joined by spaces, or NULL */
    enum operands operands;
};

/* Ends with a row without a name. */
extern const struct command commands[];

/* NULL, and an error that names the nearest command, if there is none. */
const struct command *command_find(const char *name, struct err *err);

bool command_serve(int argc, char **argv, struct err *err);
bool command_deploy(int argc, char **argv, struct err *err);
bool command_why(int argc, char **argv, struct err *err);
bool command_logs(int argc, char **argv, struct err *err);
bool command_apply(int argc, char **argv, struct err *err);
bool command_check(int argc, char **argv, struct err *err);
bool command_get(int argc, char **argv, struct err *err);
bool command_delete(int argc, char **argv, struct err *err);
bool command_image(int argc, char **argv, struct err *err);
bool command_console(int argc, char **argv, struct err *err);
bool command_events(int argc, char **argv, struct err *err);
bool command_install(int argc, char **argv, struct err *err);
bool command_sidecar(int argc, char **argv, struct err *err);
bool command_token(int argc, char **argv, struct err *err);
bool command_backup(int argc, char **argv, struct err *err);
bool command_restore(int argc, char **argv, struct err *err);
bool command_completion(int argc, char **argv, struct err *err);
bool command_man(int argc, char **argv, struct err *err);
bool command_help(int argc, char **argv, struct err *err);
