/* The value is kept as digits × 2^shift × 10^exponent, so that no float rounds it. */
#include "base/quantity.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"

static bool read_suffix(const char *suffix, int *shift, int64_t *exponent)
{
    static const struct {
        const char *name;
        int shift, exponent;
    } suffixes[] = {
        {"", 0, 0},    {"n", 0, -9},  {"u", 0, -6},  {"m", 0, -3},  {"k", 0, 3},   {"M", 0, 6},
        {"G", 0, 9},   {"T", 0, 12},  {"P", 0, 15},  {"E", 0, 18},  {"Ki", 10, 0}, {"Mi", 20, 0},
        {"Gi", 30, 0}, {"Ti", 40, 0}, {"Pi", 50, 0}, {"Ei", 60, 0},
    };
    for (size_t i = 0; i < countof(suffixes); i++) {
        if (text_eq(suffix, suffixes[i].name)) {
            *shift = suffixes[i].shift;
            *exponent = suffixes[i].exponent;
            return true;
        }
    }
    *shift = 0;
    return (*suffix == 'e' || *suffix == 'E') && text_to_i64(suffix + 1, -1000, 1000, exponent);
}

bool quantity_parse(const char *text, int64_t *milli, struct err *err)
{
    const char *c = text ?: "";
    bool negative = *c == '-', fraction = false, any = false;
    unsigned __int128 digits = 0;
    int64_t exponent = 3, suffix_exponent;
    int shift;
    for (c += negative || *c == '+'; isdigit((unsigned char)*c) || (*c == '.' && !fraction); c++) {
        if (*c == '.') {
            fraction = true;
            continue;
        }
        any = true;
        if (digits < INT64_MAX / 10) {
            digits = digits * 10 + (unsigned)(*c - '0');
            exponent -= fraction;
        } else {
            exponent += !fraction;
        }
    }
    if (!any || !read_suffix(c, &shift, &suffix_exponent))
        return err_set(err, ERR_INVALID, "\"%s\" is not a quantity such as 250m, 2 or 512Mi",
                       text ?: "");
    digits <<= shift;
    for (exponent += suffix_exponent; exponent < 0; exponent++)
        digits = (digits + 9) / 10;
    for (; exponent > 0 && digits <= INT64_MAX; exponent--)
        digits *= 10;
    int64_t size = digits > INT64_MAX ? INT64_MAX : (int64_t)digits;
    *milli = negative ? -size : size;
    return true;
}

bool quantity_from_json(const json_t *value, int64_t *milli, struct err *err)
{
    if (!json_is_number(value))
        return quantity_parse(json_string_value(value), milli, err);
    scoped(free_drop) char *text =
        json_is_real(value) ? xasprintf("%.15g", json_real_value(value)) : obj_dump(value);
    return quantity_parse(text, milli, err);
}
