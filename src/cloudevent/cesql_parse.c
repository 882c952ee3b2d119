/* Precedence climbing straight over the text. Sections are those of the CESQL 1.0 specification. */
#include <ctype.h>

#include "base/alloc.h"
#include "cloudevent/cesql_tree.h"
#include "cloudevent/value.h"

struct parser {
    const char *text, *at; /* `at` is never on white space */
    size_t depth;
    bool functions_must_exist;
    struct err *err;
};

/* Section 3.6, loosest first. */
enum level {
    LEVEL_LOGIC,
    LEVEL_COMPARISON,
    LEVEL_SUM,
    LEVEL_PRODUCT,
    LEVEL_MATCH, /* LIKE and IN */
    LEVEL_UNARY,
};

/* A symbol comes before those that start it. */
static const struct binary {
    const char *token;
    enum cesql_op op;
    enum level level;
} binaries[] = {
    {"AND", CESQL_AND, LEVEL_LOGIC},
    {"OR", CESQL_OR, LEVEL_LOGIC},
    {"XOR", CESQL_XOR, LEVEL_LOGIC},
    {"=", CESQL_EQUAL, LEVEL_COMPARISON},
    {"!=", CESQL_NOT_EQUAL, LEVEL_COMPARISON},
    {"<>", CESQL_NOT_EQUAL, LEVEL_COMPARISON},
    {"<=", CESQL_LESS_EQUAL, LEVEL_COMPARISON},
    {"<", CESQL_LESS, LEVEL_COMPARISON},
    {">=", CESQL_GREATER_EQUAL, LEVEL_COMPARISON},
    {">", CESQL_GREATER, LEVEL_COMPARISON},
    {"+", CESQL_ADD, LEVEL_SUM},
    {"-", CESQL_SUBTRACT, LEVEL_SUM},
    {"*", CESQL_MULTIPLY, LEVEL_PRODUCT},
    {"/", CESQL_DIVIDE, LEVEL_PRODUCT},
    {"%", CESQL_REMAINDER, LEVEL_PRODUCT},
};

void cesql_free(struct cesql *expression)
{
    if (!expression)
        return;
    for (size_t i = 0; i < expression->operand_count; i++)
        cesql_free(expression->operands[i]);
    free(expression->operands);
    free(expression->text);
    free(expression);
}

void cesql_drop(struct cesql **expression)
{
    cesql_free(*expression);
}

static struct cesql *node_new(enum cesql_op op)
{
    struct cesql *node = xcalloc(1, sizeof *node);
    node->op = op;
    return node;
}

/* Returns NULL. */
printf_like(3, 4) static struct cesql *fail(struct parser *p, const char *at, const char *fmt, ...)
{
    size_t position = 1;
    for (const char *c = p->text; c < at; c++)
        position += (*c & 0xc0) != 0x80;
    va_list args;
    va_start(args, fmt);
    scoped(free_drop) char *message = xvasprintf(fmt, args);
    va_end(args);
    err_set(p->err, ERR_INVALID, "at position %zu: %s", position, message);
    return NULL;
}

/* The run of letters, digits and underscores that comes next. */
static struct slice next_word(const struct parser *p)
{
    size_t len = 0;
    while (isalnum((unsigned char)p->at[len]) || p->at[len] == '_')
        len++;
    return (struct slice){p->at, len};
}

static struct cesql *expected(struct parser *p, const char *what)
{
    if (!*p->at)
        return fail(p, p->at, "expected %s, but the expression ends", what);
    size_t len = MIN(next_word(p).len, 40) ?: 1;
    while ((p->at[len] & 0xc0) == 0x80)
        len++;
    return fail(p, p->at, "expected %s, but found \"%.*s\"", what, (int)len, p->at);
}

static void advance(struct parser *p, size_t len)
{
    p->at += len;
    p->at += strspn(p->at, " \t\r\n");
}

/* Takes a symbol, or a whole word in any case. */
static bool accept_token(struct parser *p, const char *token)
{
    struct slice want = slice_of(token);
    if (isalpha((unsigned char)*token) ? !slice_eq_nocase(next_word(p), want)
                                       : strncmp(p->at, token, want.len) != 0)
        return false;
    advance(p, want.len);
    return true;
}

static bool is_keyword(struct slice word)
{
    static const char *const keywords[] = {"AND", "OR",     "XOR",  "NOT",  "LIKE",
                                           "IN",  "EXISTS", "TRUE", "FALSE"};
    for (size_t i = 0; i < countof(keywords); i++)
        if (slice_eq_nocase(word, slice_of(keywords[i])))
            return true;
    return false;
}

static struct cesql *too_deep(struct parser *p)
{
    return fail(p, p->at, "the expression is more than %d operators deep; IN can list many values",
                CESQL_MAX_DEPTH);
}

/* Takes `operand`. NULL, from a parse that failed, fails. */
static bool add_operand(struct parser *p, struct cesql *node, struct cesql *operand)
{
    if (!operand)
        return false;
    size_t count = node->operand_count++;
    if ((count & (count - 1)) == 0)
        node->operands = xreallocarray(node->operands, count * 2 ?: 1, sizeof *node->operands);
    node->operands[count] = operand;
    node->height = MAX(node->height, operand->height + 1);
    return node->height <= CESQL_MAX_DEPTH || too_deep(p);
}

/* Takes `operand`, and gives NULL for NULL. */
static struct cesql *wrap(struct parser *p, enum cesql_op op, struct cesql *operand)
{
    scoped(cesql_drop) struct cesql *node = node_new(op);
    return add_operand(p, node, operand) ? take(node) : NULL;
}

static bool at_string(const struct parser *p)
{
    return *p->at == '\'' || *p->at == '"';
}

/* Only the quote is unescaped: every other backslash stays, for LIKE to read. */
static bool parse_string(struct parser *p, struct cesql *node)
{
    scoped(buf_fini) struct buf text = {0};
    char quote = *p->at;
    const char *c = p->at + 1;
    for (; *c != quote || c[1] == quote; c++) {
        if (!*c)
            return fail(p, p->at, "the string that starts here has no closing %c", quote);
        if (*c == quote || (*c == '\\' && c[1] == quote))
            c++;
        else if (*c == '\\' && c[1])
            buf_add_char(&text, *c++);
        buf_add_char(&text, *c);
    }
    advance(p, (size_t)(c + 1 - p->at));
    node->text_len = text.len;
    node->text = buf_take(&text);
    return true;
}

static struct cesql *parse_attribute(struct parser *p, enum cesql_op op)
{
    struct slice word = next_word(p);
    if (!word.len || is_keyword(word))
        return expected(p, op == CESQL_EXISTS ? "the name of an attribute" : "a value");
    if (memchr(word.data, '_', word.len))
        return fail(p, p->at, "the name of an attribute has only letters and digits");
    struct cesql *node = node_new(op);
    node->text = slice_dup(word);
    node->text_len = word.len;
    for (char *c = node->text; *c; c++)
        *c = ascii_lower(*c);
    advance(p, word.len);
    return node;
}

static struct cesql *parse_level(struct parser *p, enum level level);

/* One or more, and the closing parenthesis. */
static bool parse_list(struct parser *p, struct cesql *node)
{
    do
        if (!add_operand(p, node, parse_level(p, LEVEL_LOGIC)))
            return false;
    while (accept_token(p, ","));
    return accept_token(p, ")") || expected(p, "\",\" or \")\"");
}

/* From after the opening parenthesis. */
static struct cesql *parse_call(struct parser *p, struct slice name)
{
    scoped(cesql_drop) struct cesql *node = node_new(CESQL_CALL);
    if (!accept_token(p, ")") && !parse_list(p, node))
        return NULL;
    const struct cesql_function *function = cesql_function_find(name);
    size_t count = node->operand_count;
    if (function && count >= function->min_arguments && count <= function->max_arguments)
        node->function = function;
    else if (p->functions_must_exist && function)
        return fail(p, name.data, "%s does not take %zu argument%s", function->name, count,
                    count == 1 ? "" : "s");
    else if (p->functions_must_exist)
        return fail(p, name.data, "there is no function %.*s", SLICE_ARG(name));
    return take(node);
}

static struct cesql *literal_new(struct cesql_value value)
{
    struct cesql *node = node_new(CESQL_LITERAL);
    node->literal = value;
    return node;
}

/* The length of the integer that comes next, with its sign, or 0. A name may start with digits. */
static size_t integer_span(const struct parser *p)
{
    size_t sign = *p->at == '-' || *p->at == '+', digits = strspn(p->at + sign, "0123456789");
    return digits && !isalpha((unsigned char)p->at[sign + digits]) ? sign + digits : 0;
}

static struct cesql *parse_operand(struct parser *p)
{
    struct slice digits = {p->at, integer_span(p)}, word = next_word(p);
    if (digits.len) {
        int32_t number;
        if (!ce_integer_parse(digits, &number))
            return fail(p, p->at, "the integer does not fit in 32 bits");
        advance(p, digits.len);
        return literal_new(cesql_integer(number));
    }
    if (at_string(p)) {
        scoped(cesql_drop) struct cesql *node = node_new(CESQL_LITERAL);
        if (!parse_string(p, node))
            return NULL;
        node->literal = cesql_string((struct slice){node->text, node->text_len});
        return take(node);
    }
    if (accept_token(p, "(")) {
        scoped(cesql_drop) struct cesql *inner = parse_level(p, LEVEL_LOGIC);
        return !inner || accept_token(p, ")") ? take(inner) : expected(p, "an operator or \")\"");
    }
    if (accept_token(p, "TRUE"))
        return literal_new(cesql_boolean(true));
    if (accept_token(p, "FALSE"))
        return literal_new(cesql_boolean(false));
    if (accept_token(p, "NOT"))
        return wrap(p, CESQL_NOT, parse_level(p, LEVEL_UNARY));
    if (accept_token(p, "-"))
        return wrap(p, CESQL_NEGATE, parse_level(p, LEVEL_UNARY));
    if (accept_token(p, "EXISTS"))
        return parse_attribute(p, CESQL_EXISTS);
    if (word.len && !is_keyword(word)) {
        advance(p, word.len);
        if (accept_token(p, "("))
            return parse_call(p, word);
        p->at = word.data;
    }
    return parse_attribute(p, CESQL_ATTRIBUTE);
}

static bool at_match(const struct parser *p)
{
    struct parser ahead = *p;
    return accept_token(&ahead, "NOT") || accept_token(&ahead, "LIKE") ||
           accept_token(&ahead, "IN");
}

/* [NOT] LIKE or [NOT] IN. Takes `left`. */
static struct cesql *parse_match(struct parser *p, struct cesql *left)
{
    bool negated = accept_token(p, "NOT"), like = accept_token(p, "LIKE");
    scoped(cesql_drop) struct cesql *node = wrap(p, like ? CESQL_LIKE : CESQL_IN, left);
    const char *start = p->at;
    if (!node)
        return NULL;
    if (like) {
        if (!at_string(p))
            return expected(p, "a pattern in quotes");
        if (!parse_string(p, node))
            return NULL;
        if (node->text_len > CESQL_MAX_PATTERN_BYTES)
            return fail(p, start, "the pattern is longer than %d bytes", CESQL_MAX_PATTERN_BYTES);
    } else {
        if (!accept_token(p, "IN"))
            return expected(p, "LIKE or IN");
        if (!accept_token(p, "("))
            return expected(p, "\"(\"");
        if (!parse_list(p, node))
            return NULL;
    }
    return negated ? wrap(p, CESQL_NOT, take(node)) : take(node);
}

static const struct binary *accept_binary(struct parser *p, enum level level)
{
    for (size_t i = 0; i < countof(binaries); i++)
        if (binaries[i].level >= level && accept_token(p, binaries[i].token))
            return &binaries[i];
    return NULL;
}

/* Takes `left`. */
static struct cesql *parse_binary(struct parser *p, struct cesql *left, const struct binary *binary)
{
    scoped(cesql_drop) struct cesql *node = wrap(p, binary->op, left);
    enum level right = binary->level == LEVEL_LOGIC ? LEVEL_LOGIC : binary->level + 1;
    return node && add_operand(p, node, parse_level(p, right)) ? take(node) : NULL;
}

/* An operand, with every operator after it that binds at least as tightly as `level`. */
static struct cesql *parse_level(struct parser *p, enum level level)
{
    if (p->depth > CESQL_MAX_DEPTH)
        return too_deep(p);
    p->depth++;
    struct cesql *left = parse_operand(p);
    while (left) {
        const struct binary *binary = accept_binary(p, level);
        if (binary)
            left = parse_binary(p, left, binary);
        else if (level <= LEVEL_MATCH && at_match(p))
            left = parse_match(p, left);
        else
            break;
    }
    p->depth--;
    return left;
}

static struct cesql *parse(const char *text, bool functions_must_exist, struct err *err)
{
    struct parser p = {text, text, 0, functions_must_exist, err};
    if (strlen(text) > CESQL_MAX_BYTES)
        return fail(&p, text + CESQL_MAX_BYTES, "the expression is longer than %d bytes",
                    CESQL_MAX_BYTES);
    advance(&p, 0);
    scoped(cesql_drop) struct cesql *root = parse_level(&p, LEVEL_LOGIC);
    return root && *p.at ? expected(&p, "an operator") : take(root);
}

struct cesql *cesql_parse(const char *text, struct err *err)
{
    return parse(text, false, err);
}

struct cesql *cesql_parse_filter(const char *text, struct err *err)
{
    return parse(text, true, err);
}
