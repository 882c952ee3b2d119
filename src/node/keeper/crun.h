/* crun.h: the OCI runtime, as the keeper calls it. */
#pragma once

#include "node/keeper/errand.h"

/* Finds crun and binds it read-only at run/crun, which spares it copying itself at every start to
 * be safe from containers. Returns "crun://VERSION", which the caller frees, or NULL. */
char *crun_install(struct err *err);

/* The path of a program in $PATH, or NULL. The caller frees it. */
char *crun_find_program(const char *name);

/* For errands: become crun, which leaves a process behind and notes its pid, or else the reason,
 * in a folder. The first notes in the bundle; the second in `dir`, where it finds process.json.
 * `console` is NULL, or the socket that gets a terminal's master. They return only on failure. */
bool crun_run(const char *bundle, struct err *err);
bool crun_exec(const char *bundle, const char *dir, const char *console, struct err *err);

/* Runs the poststop hooks of a container that has ended, and waits for them. For an errand. */
void crun_delete(const char *bundle);

/* The pid that such an errand has noted in `dir`, or 0 and the reason. */
pid_t crun_outcome(const char *dir, const struct errand_end *end, struct err *err);

/* From a wait status, as a shell reports it. */
int crun_exit_code(int status);
