/* The built-in functions (CESQL 1.0, section 3.5), and Knative's IS_INT and IS_BOOL. Lengths and
 * positions count characters, not bytes. */
#include <locale.h>
#include <pthread.h>
#include <wctype.h>

#include "base/utf8.h"
#include "cloudevent/cesql_tree.h"

static int64_t length_of(struct slice text)
{
    int64_t length = 0;
    for (; text.len; length++)
        utf8_next(&text);
    return length;
}

static struct slice without_first(struct slice text, int64_t count)
{
    while (text.len && count-- > 0)
        utf8_next(&text);
    return text;
}

static struct slice first(struct slice text, int64_t count)
{
    return (struct slice){text.data, text.len - without_first(text, count).len};
}

static struct cesql_value string_failed(void)
{
    return cesql_failed(CE_STRING, CESQL_FUNCTION_EVALUATION);
}

static struct cesql_value call_length(struct cesql_call call)
{
    return cesql_integer(length_of(call.arguments[0].text));
}

static struct cesql_value join(struct cesql_call call, size_t from, struct slice delimiter)
{
    size_t len = 0;
    for (size_t i = from; i < call.count; i++)
        len += (i > from ? delimiter.len : 0) + call.arguments[i].text.len;
    char *joined = cesql_alloc(call.memory, len), *at = joined;
    if (!joined)
        return string_failed();
    for (size_t i = from; i < call.count; i++) {
        if (i > from)
            at = mempcpy(at, delimiter.data, delimiter.len);
        at = mempcpy(at, call.arguments[i].text.data, call.arguments[i].text.len);
    }
    return cesql_string((struct slice){joined, len});
}

static struct cesql_value call_concat(struct cesql_call call)
{
    return join(call, 0, SLICE(""));
}

static struct cesql_value call_concat_ws(struct cesql_call call)
{
    return join(call, 1, call.arguments[0].text);
}

static locale_t unicode;

static void load_unicode(void)
{
    unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

/* libc's tables are loaded for the first letter beyond ASCII. Without them it keeps its case. */
static uint32_t in_case(uint32_t point, bool upper)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (point < 0x80)
        return upper ? towupper(point) : towlower(point);
    pthread_once(&once, load_unicode);
    if (!unicode)
        return point;
    return upper ? towupper_l(point, unicode) : towlower_l(point, unicode);
}

static struct cesql_value change_case(struct cesql_call call, bool upper)
{
    struct slice rest = call.arguments[0].text;
    /* The other case may be longer, and a bad byte becomes three. */
    char *changed = cesql_alloc(call.memory, rest.len * 3);
    if (!changed)
        return string_failed();
    size_t len = 0;
    while (rest.len)
        len += utf8_put(changed + len, in_case(utf8_next(&rest), upper));
    return cesql_string((struct slice){changed, len});
}

static struct cesql_value call_lower(struct cesql_call call)
{
    return change_case(call, false);
}

static struct cesql_value call_upper(struct cesql_call call)
{
    return change_case(call, true);
}

/* Unicode's White_Space property. */
static bool is_white_space(uint32_t c)
{
    return (c >= '\t' && c <= '\r') || c == ' ' || c == 0x85 || c == 0xa0 || c == 0x1680 ||
           (c >= 0x2000 && c <= 0x200a) || c == 0x2028 || c == 0x2029 || c == 0x202f ||
           c == 0x205f || c == 0x3000;
}

static struct cesql_value call_trim(struct cesql_call call)
{
    struct slice rest = call.arguments[0].text, kept = {rest.data, 0};
    while (rest.len) {
        if (!is_white_space(utf8_next(&rest)))
            kept.len = (size_t)(rest.data - kept.data);
        else if (!kept.len)
            kept.data = rest.data;
    }
    return cesql_string(kept);
}

static struct cesql_value one_end(struct cesql_call call, bool left)
{
    struct cesql_value value = call.arguments[0];
    int32_t count = call.arguments[1].number;
    if (count < 0)
        value.error = CESQL_FUNCTION_EVALUATION;
    else if (left)
        value.text = first(value.text, count);
    else
        value.text = without_first(value.text, length_of(value.text) - count);
    return value;
}

static struct cesql_value call_left(struct cesql_call call)
{
    return one_end(call, true);
}

static struct cesql_value call_right(struct cesql_call call)
{
    return one_end(call, false);
}

static struct cesql_value call_substring(struct cesql_call call)
{
    struct slice text = call.arguments[0].text;
    int64_t length = length_of(text), position = call.arguments[1].number;
    int64_t count = call.count > 2 ? call.arguments[2].number : length;
    if (position > length || position < -length || count < 0)
        return string_failed();
    return cesql_string(
        first(without_first(text, position > 0 ? position - 1 : length + position), count));
}

static struct cesql_value call_abs(struct cesql_call call)
{
    int64_t number = call.arguments[0].number;
    struct cesql_value value = cesql_integer(number < 0 ? -number : number);
    if (value.error)
        value.number = INT32_MAX;
    return value;
}

/* The cast of the argument is all that there is to do. */
static struct cesql_value call_cast(struct cesql_call call)
{
    return call.arguments[0];
}

static struct cesql_value call_is_int(struct cesql_call call)
{
    return cesql_boolean(!cesql_cast(call.arguments[0], CE_INTEGER, call.memory).error);
}

static struct cesql_value call_is_bool(struct cesql_call call)
{
    return cesql_boolean(!cesql_cast(call.arguments[0], CE_BOOLEAN, call.memory).error);
}

static const struct cesql_function functions[] = {
    {"LENGTH", 1, 1, "s", CE_INTEGER, call_length},
    {"CONCAT", 0, SIZE_MAX, "s", CE_STRING, call_concat},
    {"CONCAT_WS", 1, SIZE_MAX, "s", CE_STRING, call_concat_ws},
    {"LOWER", 1, 1, "s", CE_STRING, call_lower},
    {"UPPER", 1, 1, "s", CE_STRING, call_upper},
    {"TRIM", 1, 1, "s", CE_STRING, call_trim},
    {"LEFT", 2, 2, "si", CE_STRING, call_left},
    {"RIGHT", 2, 2, "si", CE_STRING, call_right},
    {"SUBSTRING", 2, 3, "si", CE_STRING, call_substring},
    {"ABS", 1, 1, "i", CE_INTEGER, call_abs},
    {"INT", 1, 1, "i", CE_INTEGER, call_cast},
    {"BOOL", 1, 1, "b", CE_BOOLEAN, call_cast},
    {"STRING", 1, 1, "s", CE_STRING, call_cast},
    {"IS_INT", 1, 1, "a", CE_BOOLEAN, call_is_int},
    {"IS_BOOL", 1, 1, "a", CE_BOOLEAN, call_is_bool},
};

const struct cesql_function *cesql_function_find(struct slice name)
{
    for (size_t i = 0; i < countof(functions); i++)
        if (slice_eq_nocase(name, slice_of(functions[i].name)))
            return &functions[i];
    return NULL;
}
