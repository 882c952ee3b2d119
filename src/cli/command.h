/* command.h: the commands. argv[0] is the command's name. On failure `main` prints the error's
 * message, if it has one, and exits with 1. */
#pragma once

#include "base/err.h"

bool command_serve(int argc, char **argv, struct err *err);
bool command_apply(int argc, char **argv, struct err *err);
bool command_get(int argc, char **argv, struct err *err);
bool command_delete(int argc, char **argv, struct err *err);
bool command_logs(int argc, char **argv, struct err *err);
bool command_image(int argc, char **argv, struct err *err);
