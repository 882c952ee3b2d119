/* console_api.h: the console's endpoints on knap's API, in either mode. */
#pragma once

#include "console/console.h"

struct api_request;

/* Ends the request. Of `sources` it takes only the reports, with their `arg`. */
void console_api_answer(struct api_request *request, struct slice body,
                        const struct console_call *sources);

/* For the API's options. */
bool console_api_find_page(const char *name, const char **type, struct slice *bytes);
