#include "unit.h"

#include "base/file.h"
#include "base/yaml.h"

json_t *unit_yaml(const char *text)
{
    scoped(err_fini) struct err err = {0};
    json_t *value = yaml_parse_one(slice_of(text), &err);
    if (!value)
        fail_msg("%s in: %s", err.message, text);
    return value;
}

void unit_assert_json(const json_t *got, const char *want)
{
    json_auto_t *wanted = unit_yaml(want);
    scoped(free_drop) char *got_text = obj_dump(got);
    scoped(free_drop) char *want_text = obj_dump(wanted);
    assert_string_equal(got_text, want_text);
}

void unit_assert_contains(const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        fail_msg("\"%s\" lacks \"%s\"", text ?: "(null)", part);
}

char *unit_dir_new(void)
{
    char *dir = xasprintf("%s/knap-unit-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    assert_non_null(mkdtemp(dir));
    return dir;
}

void unit_dir_drop(char **dir)
{
    scoped(err_fini) struct err err = {0};
    if (*dir && !dir_remove(AT_FDCWD, *dir, &err))
        fail_msg("%s", err.message);
    free(take(*dir));
}
