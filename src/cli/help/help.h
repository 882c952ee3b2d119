/* help.h: what `knap help` prints. */
#pragma once

#include <stdio.h>

#include "cli/command.h"

#define HELP_TAGLINE "runs Knative Services on one machine"

void help_print_commands(FILE *out);
void help_print_command(const struct command *command);
