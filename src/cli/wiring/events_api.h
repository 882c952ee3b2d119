/* events_api.h: the paths behind `knap events`. docs/event-tools.md describes them. */
#pragma once

struct api_request;
struct plane;

#define EVENTS_API_PATH "/knap/v1/events"

/* Authorizes and answers a request for EVENTS_API_PATH or a path below it. */
void events_api_handle(struct plane *plane, struct api_request *request);
