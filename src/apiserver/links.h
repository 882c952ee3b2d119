/* links.h: links to the console, and the page that they open. */
#pragma once

#include "apiserver/passes.h"
#include "apiserver/request.h"

/* Followed by a pass's key, a slash and a file's name. */
#define LINKS_PAGE_PATH "/knap/console/"

/* Answers {path, expires}. `token` is the one that the request came with. */
void links_issue(struct passes *passes, struct api_request *request, struct slice token);

/* For a request that has not been authenticated. */
void links_serve_page(const struct passes *passes, struct api_request *request);
