/* console.h: the web page, and the endpoints that it reads. For the control loop. It keeps no
 * state, and leaves HTTP and authentication to whoever serves it. */
#pragma once

#include "api/kind.h"
#include "base/json.h"
#include "base/slice.h"

struct cluster;

struct console_file {
    const char *type;
    struct slice bytes;
};

/* A file of the page; "" names the page itself. */
bool console_find_file(const char *name, struct console_file *file);

struct console_call {
    struct cluster *cluster;
    const char *method;
    const char *path;          /* below the console's own: "services/default/hello" */
    const char *since, *after; /* query parameters; may be NULL */
    struct slice body;

    const char *user;
    /* Whether the user has that right. `ns` and `name` may be NULL. */
    bool (*may)(void *arg, const char *verb, enum kind_id kind, const char *ns, const char *name,
                struct err *err);
    void *may_arg;

    /* New arrays in the forms of node_report_devices, node_log_list_gone and plane_report. Each may
     * be NULL, in a mode that has no such thing. */
    json_t *(*devices)(void *arg);
    json_t *(*gone_logs)(void *arg, const char *ns);
    json_t *(*topics)(void *arg);
    void *arg;
};

/* The answer, or NULL. After a PUT, sync the cluster before giving it. */
json_t *console_answer(const struct console_call *call, struct err *err);
