/* child.h: what the builders and reconcilers of child objects have in common. */
#pragma once

#include "api/condition.h"
#include "cluster/controller.h"

/* An object in the parent's namespace with the parent's labels and annotations, less kubectl's
 * last-applied record and the keys in `dropped` (NULL-terminated; may be NULL). A key there that
 * ends in '/' stands for all that start with it. */
json_t *child_new(enum kind_id kind, const char *name, const json_t *parent,
                  const char *const *dropped);

/* pass_apply_and_peek for the object that `set` marks. A child that is someone else's, or that
 * admission refuses, also turns the condition `type` False. */
json_t *child_apply(struct pass *pass, const struct conditions *set, const char *type,
                    const json_t *want, const char *const *keep, struct err *err);

/* Turns `type` False, and fails, if the owner cannot have this child because another has it. */
bool child_check_owner(struct pass *pass, const struct conditions *set, const char *type,
                       enum kind_id kind, const char *name, struct err *err);

/* Gives the parent's API key to its child of that kind and name, if it has both. For a parent whose
 * other changes are held up: a host that it wants closed must not stay open until then. */
bool child_pass_key(struct pass *pass, const json_t *parent, enum kind_id kind, const char *name,
                    struct err *err);
