/* strings.h: a growing list of C strings that ends with NULL, as exec takes it. Start from {0}. */
#pragma once

#include <jansson.h>

struct strings {
    char **items; /* NULL while there is none */
    size_t count;
};

/* Takes `text`. */
void strings_add(struct strings *strings, char *text);
/* Copies each string of a JSON array, which may be NULL. */
void strings_add_array(struct strings *strings, const json_t *array);
void strings_fini(struct strings *strings);

static inline const char *const *strings_list(const struct strings *strings)
{
    return (const char *const *)strings->items;
}
