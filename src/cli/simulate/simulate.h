/* simulate.h: knap simulate, a row of the command table. */
#pragma once

#include "base/err.h"

bool command_simulate(int argc, char **argv, struct err *err);
