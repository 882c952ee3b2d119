/* formats.h: whether this knap can use what a data folder holds. */
#pragma once

#include "base/err.h"

/* Within a data folder, and within a backup. */
#define DATA_SERVER "server"
#define DATA_STATE DATA_SERVER "/state"
#define DATA_IMAGES DATA_SERVER "/images"
#define DATA_OBJECTS DATA_STATE "/objects.db"
#define DATA_EVENTS DATA_STATE "/events.db"

/* Fails if a part is of a newer format, or is not knap's. It changes nothing, so a server may be
 * running there. An absent part passes. */
bool data_check_formats(const char *data_dir, struct err *err);
