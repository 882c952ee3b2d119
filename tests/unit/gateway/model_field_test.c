#include "unit.h"

#include "base/text.h"
#include "gateway/model_field.h"

#define FORM "multipart/form-data; charset=utf-8; boundary=b"
#define PART(disposition, text) \
    "--b\r\nContent-Disposition: form-data; " disposition "\r\n\r\n" text "\r\n"

static const struct {
    const char *type, *body, *model;
} rows[] = {
    {NULL, "{\"model\":\"a\"}", "a"},
    {"application/x-www-form-urlencoded", " {\r\n \"model\"\t: \"a/b:c\" }\n", "a/b:c"},
    {NULL, "{\"messages\":[{\"model\":\"inner\",\"n\":[1,{}]}],\"n\":-1e3,\"model\":\"a\"}", "a"},
    {NULL, "{\"p\":\"\\\",\\\"model\\\":\\\"quoted\",\"q\":\"\\\\\",\"r\":\"}]\",\"model\":\"a\"}",
     "a"},
    {NULL, "{\"\":\"model\",\"Model\":\"b\",\"model\":\"a\",\"model\":\"c\"}", "a"},
    {NULL, "{\"mod\\u0065l\":\"org\\/caf\\u00e9\"}", "org/caf\xc3\xa9"},
    {NULL, "{\"model\":\"\"}", ""},
    {NULL, ""},
    {NULL, "{}"},
    {NULL, "[{\"model\":\"a\"}]"},
    {NULL, "{\"model\":null}"},
    {NULL, "{\"model\":[\"a\"]}"},
    {NULL, "{\"model\":\"a\\u0000b\"}"},
    {NULL, "{\"model\":\"\xff\"}"},
    {NULL, "{\"a\":{\"model\":\"a\"}}"},
    {NULL, "{\"a\":1}{\"model\":\"a\"}"},
    {FORM, PART("name=\"model\"", "a") "--b--\r\n", "a"},
    {FORM,
     PART("name=\"file\"; filename=\"model\"", "name=\"model\"\r\n\r\nb")
         PART("name=model", "a") "--b--",
     "a"},
    {"Multipart/Form-Data; boundary=\"b\"", "preamble\r\n" PART("name=\"model\"", "a") "--b--",
     "a"},
    {FORM, PART("name=\"models\"", "a") "--b--"},
    {FORM, PART("name=\"model\"", "cut")},
    {"multipart/form-data", PART("name=\"model\"", "a") "--b--"},
};

/* From memory of just that size, so that a read past the end shows. */
static char *find(const char *type, const char *body, size_t size)
{
    scoped(free_drop) char *exact = memcpy(xmalloc(MAX(size, 1)), body, size);
    scoped(buf_fini) struct buf name = {0};
    return model_field_find(slice_of(type), (struct slice){exact, size}, &name) ? buf_take(&name)
                                                                                : NULL;
}

static void test_rows(void **state)
{
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(free_drop) char *got = find(rows[i].type, rows[i].body, strlen(rows[i].body));
        if (!got != !rows[i].model || !text_eq(got, rows[i].model))
            fail_msg("row %zu: %s", i, got ?: "none");
    }
}

static void test_a_body_that_is_cut_names_no_other_model(void **state)
{
    for (size_t i = 0; i < countof(rows); i++) {
        for (size_t size = 0; size < strlen(rows[i].body); size++) {
            scoped(free_drop) char *got = find(rows[i].type, rows[i].body, size);
            if (got && !(rows[i].model && text_eq(got, rows[i].model)))
                fail_msg("row %zu, cut at %zu: %s", i, size, got);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rows),
        cmocka_unit_test(test_a_body_that_is_cut_names_no_other_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
