#include "node/spec/strings.h"

#include "base/alloc.h"
#include "base/json.h"

void strings_add(struct strings *strings, char *text)
{
    strings->items = xreallocarray(strings->items, strings->count + 2, sizeof *strings->items);
    strings->items[strings->count++] = text;
    strings->items[strings->count] = NULL;
}

void strings_add_array(struct strings *strings, const json_t *array)
{
    obj_each(item, array)
        strings_add(strings, xstrdup(json_string_value(item) ?: ""));
}

void strings_fini(struct strings *strings)
{
    for (size_t i = 0; i < strings->count; i++)
        free(strings->items[i]);
    free(strings->items);
    *strings = (struct strings){0};
}
