/* resources.h: what a server calls its kinds, learnt by discovery, and the objects that a command
 * line names. */
#pragma once

#include "api/kind.h"
#include "cli/client.h"

/* Its strings last as long as the client. */
struct resource {
    const char *api_version, *kind, *plural;
    bool namespaced;
};

/* Of an object's apiVersion and kind. */
bool resource_of_object(struct client *client, const json_t *object, struct resource *resource,
                        struct err *err);

/* Of a row of the kind table, without asking the server. */
struct resource resource_of_kind(enum kind_id id);

/* The path of a collection, or with `name` of one object. A NULL `ns` is every namespace. */
struct buf resource_path(const struct resource *resource, const char *ns, const char *name);

/* As kubectl prints it: "service.serving.knative.dev/hello". The caller frees it. */
char *resource_label(const struct resource *resource, const char *name);

/* Puts `object` in the namespace that it belongs to, or in none. One that -n contradicts fails. */
bool resource_place(const struct client *client, const struct resource *resource, json_t *object,
                    struct err *err);

struct subject {
    struct resource resource;
    const char *name; /* NULL: all of the kind. Points into argv */
};

/* Start from {0}. */
struct subjects {
    struct subject *items;
    size_t count;
};

/* From "TYPE[,TYPE...] [NAME...]" or "TYPE/NAME...". A type is a plural, singular, short name or
 * category, in any case, and may be followed by ".GROUP" or ".VERSION.GROUP". */
bool subjects_parse(struct client *client, int argc, char **argv, struct subjects *subjects,
                    struct err *err);
void subjects_fini(struct subjects *subjects);

/* Every page of the collection at `path`, joined. With `accept`, it may be a Table. */
json_t *resource_list(struct client *client, const struct resource *resource, const char *path,
                      const char *accept, struct err *err);

/* An array of the objects of a kind that match a label selector, which may be NULL. */
json_t *resource_select(struct client *client, enum kind_id id, const char *ns,
                        const char *selector, struct err *err);

/* One object, or NULL. If it is absent, the error names the nearest one. */
json_t *resource_get(struct client *client, enum kind_id id, const char *ns, const char *name,
                     struct err *err);
