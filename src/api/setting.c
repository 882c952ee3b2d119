#include "api/setting.h"

#include <strings.h>

#include "api/config.h"
#include "api/keys.h"
#include "base/buf.h"
#include "base/clock.h"
#include "base/quantity.h"
#include "base/text.h"

union value {
    const char *text;
    bool flag;
    int32_t integer; /* also an enum */
    double real;
    int64_t ms;
};

static const size_t value_sizes[] = {
    [SETTING_TEXT] = sizeof(const char *), [SETTING_WORD] = sizeof(const char *),
    [SETTING_ENUM] = sizeof(int32_t),      [SETTING_QUANTITY] = sizeof(const char *),
    [SETTING_BOOL] = sizeof(bool),         [SETTING_INT] = sizeof(int32_t),
    [SETTING_REAL] = sizeof(double),       [SETTING_DURATION] = sizeof(int64_t),
};

static int find_word(const char *text, const char *const *words)
{
    for (int i = 0; words[i]; i++)
        if (strcasecmp(text, words[i]) == 0)
            return i;
    return -1;
}

static bool in_range(const struct setting *row, double number)
{
    if (row->flags & SETTING_OR_MINUS_ONE && number == -1)
        return true;
    return (row->flags & SETTING_ABOVE_MIN ? number > row->min : number >= row->min) &&
           (row->max == 0 || number <= row->max);
}

static bool parse(const struct setting *row, const char *text, union value *value)
{
    static const char *const truths[] = {"false", "true",     "f",       "t", "0",
                                         "1",     "disabled", "enabled", NULL};
    scoped(err_fini) struct err ignored = {0};
    bool disabled = row->flags & SETTING_OR_DISABLED && strcasecmp(text, "disabled") == 0;
    int64_t number = CONFIG_DISABLED;
    switch (row->type) {
    case SETTING_TEXT:
        value->text = text;
        return true;
    case SETTING_WORD:
        number = find_word(text, row->words);
        value->text = number < 0 ? NULL : row->words[number];
        return number >= 0;
    case SETTING_ENUM:
        value->integer = find_word(text, row->words);
        return value->integer >= 0;
    case SETTING_QUANTITY:
        value->text = *text ? text : NULL;
        return !*text || (quantity_parse(text, &number, &ignored) && number >= 0);
    case SETTING_BOOL:
        number = find_word(text, truths);
        value->flag = number % 2 == 1;
        return number >= 0;
    case SETTING_INT:
        if (!disabled &&
            !(text_to_i64(text, INT32_MIN, INT32_MAX, &number) && in_range(row, number)))
            return false;
        value->integer = number;
        return true;
    case SETTING_REAL:
        return text_to_double(text, &value->real) && in_range(row, value->real);
    case SETTING_DURATION:
        value->ms = CONFIG_DISABLED;
        return disabled ||
               (duration_parse(text, &value->ms, &ignored) && in_range(row, value->ms / 1e3) &&
                !(row->flags & SETTING_WHOLE_SECONDS && value->ms % 1000));
    }
    return false;
}

static void describe_bound(const struct setting *row, double bound, struct buf *out)
{
    if (row->type == SETTING_DURATION)
        buf_add_text(out, duration_format((int64_t)(bound * 1e3)).text);
    else
        buf_printf(out, "%g", bound);
}

static void describe_number(const struct setting *row, const char *noun, struct buf *out)
{
    buf_printf(out, "%s %s ", noun, row->flags & SETTING_ABOVE_MIN ? "above" : "of at least");
    describe_bound(row, row->min, out);
    if (row->max != 0) {
        buf_add_text(out, " and at most ");
        describe_bound(row, row->max, out);
    }
    if (row->flags & SETTING_WHOLE_SECONDS)
        buf_add_text(out, ", in whole seconds");
    if (row->flags & SETTING_OR_DISABLED)
        buf_add_text(out, ", or \"disabled\"");
    if (row->flags & SETTING_OR_MINUS_ONE)
        buf_add_text(out, ", or -1");
}

/* What a good value looks like. */
static void describe(const struct setting *row, struct buf *out)
{
    switch (row->type) {
    case SETTING_QUANTITY:
        buf_add_text(out, "a quantity such as 500m or 1Gi");
        break;
    case SETTING_BOOL:
        buf_add_text(out, "true or false");
        break;
    case SETTING_INT:
        describe_number(row, "an integer", out);
        break;
    case SETTING_REAL:
        describe_number(row, "a number", out);
        break;
    case SETTING_DURATION:
        describe_number(row, "a duration with a unit,", out);
        break;
    default:
        buf_add_text(out, "one of");
        for (const char *const *word = row->words; *word; word++)
            buf_printf(out, "%s \"%s\"", word == row->words ? "" : ",", *word);
    }
}

bool setting_has_key(const struct setting *row, const char *key)
{
    return *key &&
           (text_eq(row->key, key) || text_eq(row->legacy[0], key) || text_eq(row->legacy[1], key));
}

const char *setting_key(const struct setting *row, const json_t *map)
{
    const char *keys[] = {row->key, row->legacy[0], row->legacy[1]};
    for (size_t i = 0; i < countof(keys) && keys[i]; i++)
        if (json_is_string(json_object_get(map, keys[i])))
            return keys[i];
    return NULL;
}

bool setting_read(const struct setting *row, const json_t *map, void *target, struct err *err)
{
    const char *key = setting_key(row, map);
    const char *text = key ? json_string_value(json_object_get(map, key)) : NULL;
    union value value;
    bool found = text && parse(row, text, &value);
    if (text && !found && err) {
        scoped(buf_fini) struct buf wanted = {0};
        describe(row, &wanted);
        err_add_cause(err, key, "invalid value \"%s\": must be %s", text, wanted.data);
    }
    if (!(row->flags & SETTING_CHECK_ONLY) &&
        (found || (row->fallback && parse(row, row->fallback, &value))))
        memcpy((char *)target + row->offset, &value, value_sizes[row->type]);
    return found;
}

void settings_read(const struct setting *rows, const json_t *map, void *target, struct err *err)
{
    for (; rows && rows->key; rows++)
        setting_read(rows, map, target, err);
}

bool setting_is_autoscaler_class(const char *name)
{
    return text_eq(name, AUTOSCALER_CLASS_KPA) || text_eq(name, AUTOSCALER_CLASS_HPA) ||
           (*name && !text_has_suffix(name, ".knative.dev"));
}
