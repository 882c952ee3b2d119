/* pod_logs.h: pods' logs for the console's page, passed on from the API server. */
#pragma once

#include <stdbool.h>

struct api_request;
struct link;

/* False, and the request is untouched, unless it is a GET of a pod's log. */
bool pod_logs_serve(struct link *link, struct api_request *request);
