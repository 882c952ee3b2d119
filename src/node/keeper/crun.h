/* crun.h: the OCI runtime, as the keeper calls it. Where `runtime` is not NULL it is the path of
 * another program to call in crun's place, which has runc's command line. */
#pragma once

#include "node/keeper/errand.h"

/* Finds crun and binds it read-only at run/crun, which spares it copying itself at every start to
 * be safe from containers. Returns "crun://VERSION", which the caller frees, or NULL. */
char *crun_install(struct err *err);

/* The path of a program in $PATH, or NULL. The caller frees it. */
char *crun_find_program(const char *name);

/* Sets *runtime, which the caller frees, for a pod's runtimeClassName. That may be NULL. */
bool crun_find_other(const char *class_name, char **runtime, struct err *err);

/* For errands: become crun, which leaves a process behind and notes its pid, or else the reason,
 * in a folder. The first two note in the bundle; the third in `dir`, where it finds process.json.
 * `console` is NULL, or the socket that gets a terminal's master. They return only on failure.
 * crun_run needs a mount namespace of its own. */
bool crun_run(const char *runtime, const char *bundle, struct err *err);
bool crun_create(const char *bundle, struct err *err);
bool crun_exec(const char *runtime, const char *bundle, const char *dir, const char *console,
               struct err *err);

/* Lets the process that crun_create left become the container's command. Does not block. */
bool crun_start(const char *bundle);

/* Runs the poststop hooks of a container that has ended, and waits for them. For an errand. */
void crun_delete(const char *runtime, const char *bundle);

/* The pid that such an errand has noted in `dir`, or 0 and the reason. */
pid_t crun_outcome(const char *dir, const struct errand_end *end, struct err *err);

/* From a wait status, as a shell reports it. */
int crun_exit_code(int status);
