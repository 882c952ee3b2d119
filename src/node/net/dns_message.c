#include "node/net/dns_message.h"

#include <arpa/inet.h>

#include "api/keys.h"
#include "base/text.h"

enum {
    HEADER_SIZE = 12,
    FLAGS_AT = 2,
    QUESTIONS_AT = 4,
    ANSWERS_AT = 6,
    NAME_SIZE = 256,
    WIRE_NAME_MAX = 255, /* with the lengths of its labels, and the empty last one */
    LABEL_MAX = 63,
    POINTER = 0xc000,

    FLAG_RESPONSE = 0x8000,
    FLAG_OPCODE = 0x7800,
    FLAG_AUTHORITATIVE = 0x0400,
    FLAG_TRUNCATED = 0x0200,
    FLAG_RECURSION_DESIRED = 0x0100,
    FLAG_RECURSION_AVAILABLE = 0x0080,
    FLAG_RCODE = 0x000f,
    RCODE_FORMAT = 1,
    RCODE_FAILURE = 2,
    RCODE_NO_NAME = 3,
    RCODE_NOT_IMPLEMENTED = 4,

    TYPE_A = 1,
    TYPE_CNAME = 5,
    TYPE_AAAA = 28,
    TYPE_ANY = 255,
    CLASS_IN = 1,

    TTL_SECONDS = 5,
    ALIAS_DEPTH_MAX = 8,
};

struct question {
    char name[NAME_SIZE]; /* in lower case, without the last dot */
    uint16_t type;
    size_t end; /* of the question within its message */
};

static uint16_t read16(struct slice message, size_t at)
{
    return (uint8_t)message.data[at] << 8 | (uint8_t)message.data[at + 1];
}

static void add16(struct buf *out, uint16_t value)
{
    buf_add(out, &(uint16_t){htons(value)}, 2);
}

static void set16(struct buf *out, size_t at, uint16_t value)
{
    memcpy(out->data + at, &(uint16_t){htons(value)}, 2);
}

/* The first name of a message has nothing to point back to, so it is never compressed. */
static bool parse_question(struct slice message, struct question *question)
{
    size_t at = HEADER_SIZE, len = 0;
    if (message.len < HEADER_SIZE || read16(message, QUESTIONS_AT) != 1)
        return false;
    for (uint8_t size; at < message.len && (size = message.data[at]); at += size + 1) {
        if (size > LABEL_MAX || at + size >= message.len ||
            at + size + 2 > HEADER_SIZE + WIRE_NAME_MAX)
            return false;
        if (len)
            question->name[len++] = '.';
        for (size_t i = 1; i <= size; i++) {
            char c = message.data[at + i];
            question->name[len++] = c == '.' || c == '\0' ? '?' : ascii_lower(c);
        }
    }
    question->name[len] = '\0';
    question->end = at + 5;
    if (question->end > message.len)
        return false;
    question->type = read16(message, at + 1);
    return true;
}

static bool add_name(struct buf *out, const char *name)
{
    struct slice rest = slice_of(name);
    if (rest.len == 0 || rest.len >= NAME_SIZE - 1)
        return false;
    while (rest.len) {
        struct slice label = slice_cut(&rest, '.');
        if (label.len == 0 || label.len > LABEL_MAX)
            return false;
        buf_add_char(out, (char)label.len);
        buf_add_slice(out, label);
    }
    buf_add_char(out, 0);
    return true;
}

struct reply {
    struct buf *out;
    size_t max_size;
    uint16_t owner; /* where the name that the next record is about lies */
};

static void add_flags(struct buf *out, uint16_t flags)
{
    set16(out, FLAGS_AT, read16(buf_slice(out), FLAGS_AT) | flags);
}

/* `question_end` is HEADER_SIZE to leave the question out. */
static void begin_reply(struct buf *out, struct slice query, size_t question_end, uint16_t flags)
{
    uint16_t echoed = read16(query, FLAGS_AT) & (FLAG_OPCODE | FLAG_RECURSION_DESIRED);
    buf_truncate(out, 0);
    buf_add(out, query.data, question_end);
    memset(out->data + QUESTIONS_AT, 0, HEADER_SIZE - QUESTIONS_AT);
    set16(out, FLAGS_AT, echoed | FLAG_RESPONSE | FLAG_RECURSION_AVAILABLE | flags);
    set16(out, QUESTIONS_AT, question_end > HEADER_SIZE);
}

static void add_record(struct reply *reply, uint16_t type, struct slice data)
{
    struct buf *out = reply->out;
    if (out->len + 12 + data.len > reply->max_size ||
        read16(buf_slice(out), FLAGS_AT) & FLAG_TRUNCATED) {
        add_flags(out, FLAG_TRUNCATED);
        return;
    }
    const uint16_t head[] = {POINTER | reply->owner, type, CLASS_IN, 0, TTL_SECONDS, data.len};
    for (size_t i = 0; i < countof(head); i++)
        add16(out, head[i]);
    if (type == TYPE_CNAME)
        reply->owner = out->len;
    buf_add_slice(out, data);
    set16(out, ANSWERS_AT, read16(buf_slice(out), ANSWERS_AT) + 1);
}

static void add_ip(struct reply *reply, const struct in_addr *ip)
{
    add_record(reply, TYPE_A, (struct slice){(const char *)ip, sizeof *ip});
}

/* The backends of one address are adjacent. */
static void add_addresses(struct reply *reply, const struct service *service)
{
    if (service->cluster_ip.s_addr) {
        add_ip(reply, &service->cluster_ip);
        return;
    }
    for (size_t i = 0; i < service->backend_count; i++)
        if (i == 0 || service->backends[i].ip.s_addr != service->backends[i - 1].ip.s_addr)
            add_ip(reply, &service->backends[i].ip);
}

static bool in_cluster(const char *name)
{
    return text_eq(name, CLUSTER_DOMAIN) || text_has_suffix(name, "." CLUSTER_DOMAIN);
}

static const struct service *find(const struct directory *directory, const char *name)
{
    static const char suffix[] = "." CLUSTER_SERVICE_DOMAIN;
    if (!text_has_suffix(name, suffix))
        return NULL;
    return map_get_slice(&directory->by_name, (struct slice){name, strlen(name) - strlen(suffix)});
}

static void make_query(struct buf *out, struct slice query, struct slice wire_name, uint16_t type)
{
    const uint16_t head[] = {read16(query, 0), FLAG_RECURSION_DESIRED, 1, 0, 0, 0};
    buf_truncate(out, 0);
    for (size_t i = 0; i < countof(head); i++)
        add16(out, head[i]);
    buf_add_slice(out, wire_name);
    add16(out, type);
    add16(out, CLASS_IN);
}

static enum dns_action answer_name(const struct directory *directory, struct slice query,
                                   struct question *question, struct reply *reply)
{
    for (int depth = 0; depth < ALIAS_DEPTH_MAX; depth++) {
        const struct service *service = find(directory, question->name);
        if (!service || !(service->alias || service->cluster_ip.s_addr || service->backend_count)) {
            add_flags(reply->out, RCODE_NO_NAME);
            return DNS_REPLY;
        }
        if (!service->alias) {
            if (question->type == TYPE_A || question->type == TYPE_ANY)
                add_addresses(reply, service);
            return DNS_REPLY;
        }
        scoped(buf_fini) struct buf alias = {0};
        if (!add_name(&alias, service->alias))
            break;
        add_record(reply, TYPE_CNAME, buf_slice(&alias));
        if (question->type != TYPE_A && question->type != TYPE_AAAA)
            return DNS_REPLY;

        size_t len = strlen(service->alias) - text_has_suffix(service->alias, ".");
        memcpy(question->name, service->alias, len);
        question->name[len] = '\0';
        if (!in_cluster(question->name)) {
            make_query(reply->out, query, buf_slice(&alias), question->type);
            return DNS_CHASE;
        }
    }
    dns_fail(query, reply->out);
    return DNS_REPLY;
}

enum dns_action dns_answer(const struct directory *directory, struct slice query, size_t max_size,
                           struct buf *out)
{
    struct question question;
    if (query.len < HEADER_SIZE || read16(query, FLAGS_AT) & FLAG_RESPONSE)
        return DNS_DROP;
    bool standard = (read16(query, FLAGS_AT) & FLAG_OPCODE) == 0;
    if (!standard || !parse_question(query, &question)) {
        begin_reply(out, query, HEADER_SIZE, standard ? RCODE_FORMAT : RCODE_NOT_IMPLEMENTED);
        return DNS_REPLY;
    }
    if (!in_cluster(question.name))
        return DNS_FORWARD;
    begin_reply(out, query, question.end, FLAG_AUTHORITATIVE);
    return answer_name(directory, query, &question, &(struct reply){out, max_size, HEADER_SIZE});
}

void dns_fail(struct slice query, struct buf *out)
{
    struct question question;
    begin_reply(out, query, parse_question(query, &question) ? question.end : HEADER_SIZE,
                RCODE_FAILURE);
}

/* Returns where the name at `at` ends, which may be past the end of the message. */
static size_t skip_name(struct slice message, size_t at)
{
    while (at < message.len && message.data[at] && (uint8_t)message.data[at] <= LABEL_MAX)
        at += message.data[at] + 1;
    return at + (at < message.len && message.data[at] ? 2 : 1);
}

void dns_finish_chase(struct slice query, struct slice resolver_reply, size_t max_size,
                      struct buf *out)
{
    struct question asked, chased;
    if (!parse_question(query, &asked) || !parse_question(resolver_reply, &chased)) {
        dns_fail(query, out);
        return;
    }
    begin_reply(out, query, asked.end, 0);
    struct reply reply = {out, max_size, HEADER_SIZE};
    add_record(&reply, TYPE_CNAME,
               (struct slice){resolver_reply.data + HEADER_SIZE, chased.end - 4 - HEADER_SIZE});

    /* Further aliases are left out: their addresses become those of the first. */
    size_t at = chased.end;
    for (uint16_t count = read16(resolver_reply, ANSWERS_AT); count > 0; count--) {
        size_t fixed = skip_name(resolver_reply, at), data = fixed + 10;
        if (data > resolver_reply.len)
            break;
        at = data + read16(resolver_reply, fixed + 8);
        if (at <= resolver_reply.len && read16(resolver_reply, fixed) == asked.type)
            add_record(&reply, asked.type, (struct slice){resolver_reply.data + data, at - data});
    }
    add_flags(out, read16(resolver_reply, FLAGS_AT) & (FLAG_RCODE | FLAG_TRUNCATED));
}

bool dns_replies_to(struct slice reply, struct slice query)
{
    return reply.len >= HEADER_SIZE && read16(reply, 0) == read16(query, 0) &&
           read16(reply, FLAGS_AT) & FLAG_RESPONSE;
}
