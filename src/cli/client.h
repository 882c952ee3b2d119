/* client.h: the commands' way to an API server, knap's or Kubernetes'. It blocks. */
#pragma once

#include <jansson.h>

#include "cli/kubeconfig.h"
#include "image/libcurl.h"

/* The flags that every client command has, and their rows for its table. */
struct client_flags {
    const char *kubeconfig, *context, *ns, *output;
};

#define CLIENT_FLAGS(f, formats)                                                                  \
    {"namespace", 'n', "NAME", "The namespace, if not the context's", .text = &(f).ns},           \
        {"output", 'o', "FORMAT", "Print as " formats, .text = &(f).output},                      \
        {"kubeconfig", 0, "FILE", "The kubeconfig, if not $KUBECONFIG", .text = &(f).kubeconfig}, \
    {                                                                                             \
        "context", 0, "NAME", "The context, if not the current one", .text = &(f).context         \
    }

/* Start from {0}. */
struct client {
    struct kubeconfig config;
    const char *ns;
    bool ns_given;     /* by -n */
    json_t *documents; /* discovery's, by path */
    json_t *warned;    /* a set: each warning is printed once */
    CURLM *multi;
};

bool client_init(struct client *client, const struct client_flags *flags, struct err *err);
/* Free its calls first. */
void client_fini(struct client *client);

struct client_request {
    const char *method;       /* NULL is GET */
    const char *path;         /* with its query, escaped */
    const char *accept;       /* NULL is JSON */
    const char *content_type; /* NULL is JSON */
    const char *token;        /* for a replica behind the API server's proxy, or NULL */
    const json_t *body;
    FILE *upload; /* streamed as the body */
    bool endless; /* the answer may pause for any time */
};

/* The answer, or NULL and an error with the code that suits the status. Warnings are printed. */
json_t *client_call(struct client *client, const struct client_request *request, struct err *err);

/* Prints a warning, unless it has been printed before. */
void client_warn(struct client *client, const char *text);

/* Sets `err` from a Status object. Several causes are put on lines of their own. */
bool client_fail_status(const json_t *status, struct err *err);

/* A call whose answer is read line by line while it arrives. Any number can run at once. */
struct client_stream;

struct client_stream *client_stream_new(struct client *client,
                                        const struct client_request *request);
/* Takes NULL. */
void client_stream_free(struct client_stream *stream);
void client_stream_drop(struct client_stream **stream);

/* Flushes standard output, and waits until some stream has moved on, or for about a second. */
void client_wait(struct client *client);

/* The next line that has arrived, with its newline, valid until the next call. The last line may
 * have none. */
bool client_stream_line(struct client_stream *stream, struct slice *line);

/* Whether the call is over. If it failed, it also sets `err`. */
bool client_stream_ended(const struct client_stream *stream, struct err *err);
