/* runtime_class.h: runtime-class-name of config-deployment, which gives pods a runtimeClassName by
 * their Revision's labels. No I/O. */
#pragma once

#include <jansson.h>

#include "base/err.h"

#define RUNTIME_CLASS_KEY "runtime-class-name"

/* A new object of class → {label: value}, from the ConfigMap's `data`, which may be NULL. Gives
 * NULL for a bad value. */
json_t *runtime_classes_read(const json_t *data, struct err *err);

/* The class for these labels, borrowed from `classes`; NULL for none. */
const char *runtime_class_for(const json_t *classes, const json_t *labels);
