/* libcurl.h: libcurl, loaded on first use. `libcurl.easy_init` stands for curl_easy_init. */
#pragma once

#include <curl/curl.h>

#include "base/err.h"

/* clang-format off */
#define LIBCURL_FUNCTIONS(X) \
    X(easy_cleanup) X(easy_getinfo) X(easy_header) X(easy_init) X(easy_setopt) X(easy_strerror) \
    X(free) X(global_init) X(multi_add_handle) X(multi_cleanup) X(multi_info_read) X(multi_init) \
    X(multi_perform) X(multi_poll) X(multi_remove_handle) X(slist_append) X(slist_free_all) \
    X(url) X(url_cleanup) X(url_get) X(url_set)
/* clang-format on */

#define LIBCURL_SLOT(name) __typeof__(curl_##name) *(name);

extern struct libcurl {
    LIBCURL_FUNCTIONS(LIBCURL_SLOT)
} libcurl;

/* Safe on any thread. Call before using `libcurl`. */
bool libcurl_load(struct err *err);

/* Appends "name: value", unless `value` is NULL. */
void libcurl_add_header(struct curl_slist **headers, const char *name, const char *value);
