/* format.h: the version of the data folder's layout (layout.h), which includes the logs of running
 * pods. It is a number in keeper/format; a folder without one has the first. */
#pragma once

#include "base/err.h"

/* Refuses a newer knap's folder, and changes nothing. */
bool folder_check_format(const char *data_dir, struct err *err);

/* Brings a checked and locked folder to this knap's layout. */
bool folder_upgrade(const char *data_dir, struct err *err);
