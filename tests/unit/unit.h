/* unit.h: what every unit test includes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/err.h"
#include "base/json.h"

/* Parses one YAML (or JSON) document, and fails the test if it is malformed. */
json_t *unit_yaml(const char *text);

/* Fails the test, showing both, unless `got` equals the YAML document `want`. */
void unit_assert_json(const json_t *got, const char *want);

/* Fails the test unless `text` (may be NULL) contains `part`. */
void unit_assert_contains(const char *text, const char *part);

/* A new empty folder. Declare it scoped(unit_dir_drop) to have it removed. */
char *unit_dir_new(void);
void unit_dir_drop(char **dir);
