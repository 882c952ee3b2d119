/* env.h: a container's variables and command line, by the kubelet's rules. No I/O. */
#pragma once

#include "node/spec/plan.h"
#include "node/spec/strings.h"

/* An object of name → value, in order: service links, envFrom, env. The values need not be UTF-8.
 * NULL on failure; ERR_UNAVAILABLE means that the pod's address is needed first. */
json_t *env_resolve(const json_t *plan, const struct pod_identity *pod, const json_t *container,
                    struct err *err);

/* Appends `text` with each $(NAME) that `env` has replaced, and "$$" as "$". Fails if the result
 * is longer than the kernel lets one argument be. */
bool env_expand(const json_t *env, const char *text, struct buf *out, struct err *err);

/* Adds each string of `array`, which may be NULL, expanded. */
bool env_expand_all(const json_t *env, const json_t *array, struct strings *out, struct err *err);

/* Adds "NAME=value" for the image's variables that `env` does not replace, and then for `env`. */
void env_list(const json_t *env, const json_t *image_env, struct strings *out);
