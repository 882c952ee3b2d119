/* The laws of what pods, clients and the server send: DNS, bodies, and the keeper's requests. */
#include "fuzz/laws.h"

#include "api/route_policy.h"
#include "base/alloc.h"
#include "base/json.h"
#include "base/yaml.h"
#include "gateway/model_field.h"
#include "node/keeper/protocol.h"
#include "node/net/dns_message.h"

enum {
    DNS_HEADER_SIZE = 12,
    DNS_NAME_MAX = 255,
};

/* Services in the namespace "n". */
static const struct directory *services(void)
{
    static struct directory directory;
    if (directory.by_name.count)
        return &directory;
    scoped(err_fini) struct err err = {0};
    json_auto_t *specs = yaml_parse_one(SLICE("a: {clusterIP: 10.0.4.1}\n"
                                              "b: {clusterIP: None}\n"
                                              "c: {externalName: a.n.svc.cluster.local.}\n"
                                              "d: {externalName: d.n.svc.cluster.local}\n"
                                              "e: {externalName: example.test}\n"),
                                        &err);
    json_t *many = json_array();
    for (int i = 1; i < 50; i++)
        json_array_append_new(many, json_pack("{s:o}", "ip", json_sprintf("10.0.0.%d", i)));
    json_auto_t *endpoints = json_pack("{s:[{s:o}]}", "subsets", "addresses", many);
    obj_each_key(name, specs) {
        json_auto_t *service = json_pack("{s:{s:s, s:s}, s:O}", "metadata", "name", name,
                                         "namespace", "n", "spec", obj_get(specs, name));
        if (obj_get(service, "spec.externalName"))
            obj_set_str(service, "spec.type", "ExternalName");
        directory_put(&directory, service_new(service, endpoints));
    }
    return &directory;
}

static size_t number_at(struct slice message, size_t at)
{
    require(at + 2 <= message.len);
    return (uint8_t)message.data[at] << 8 | (uint8_t)message.data[at + 1];
}

/* RFC 1035, sections 2.3.4 and 4.1.4. */
static size_t name_end(struct slice message, size_t start)
{
    for (size_t at = start;; at += (uint8_t)message.data[at] + 1) {
        require(at < message.len && at - start < DNS_NAME_MAX);
        if (!message.data[at])
            return at + 1;
        if ((uint8_t)message.data[at] > 63) {
            require(number_at(message, at) >= 0xc000 && number_at(message, at) - 0xc000 < start);
            return at + 2;
        }
    }
}

static void require_well_formed(const struct buf *out)
{
    struct slice message = buf_slice(out);
    size_t at = DNS_HEADER_SIZE;
    for (size_t questions = number_at(message, 4); questions > 0; questions--)
        at = name_end(message, at) + 4;
    for (size_t answers = number_at(message, 6); answers > 0; answers--) {
        at = name_end(message, at) + 10;
        at += number_at(message, at - 2);
    }
    require(at == message.len && message.len <= DNS_UDP_MAX);
}

void laws_of_dns(struct slice input)
{
    const char *mark = memmem(input.data, input.len, "\xff\xff\xff", 3);
    struct slice query = {input.data, mark ? (size_t)(mark - input.data) : input.len};
    scoped(buf_fini) struct buf out = {0};
    enum dns_action action = dns_answer(services(), query, DNS_UDP_MAX, &out);
    if (action == DNS_DROP)
        return;
    if (action == DNS_FORWARD)
        dns_fail(query, &out);
    require_well_formed(&out);
    if (action == DNS_CHASE) {
        dns_finish_chase(query, slice_skip(input, query.len + (mark ? 3 : 0)), DNS_UDP_MAX, &out);
        require_well_formed(&out);
    }
    require(dns_replies_to(buf_slice(&out), query));

    /* Two servers must not answer each other for ever. */
    scoped(buf_fini) struct buf echo = {0};
    require(dns_answer(services(), buf_slice(&out), DNS_UDP_MAX, &echo) == DNS_DROP);
}

void laws_of_model_fields(struct slice input)
{
    struct slice type = slice_cut(&input, '\n');
    scoped(buf_fini) struct buf name = {0};
    require(model_field_find(type, input, &name) || name.len == 0);

    buf_truncate(&name, 0);
    bool found = model_field_find(SLICE("application/json"), input, &name);
    json_auto_t *body = json_loadb(input.data, input.len, JSON_REJECT_DUPLICATES, NULL);
    const char *model = json_string_value(json_object_get(body, "model"));
    if (!body || memchr(input.data, '\0', input.len) || slice_of(model).len > MODEL_NAME_MAX)
        return;
    require(found == (model != NULL) && slice_eq(buf_slice(&name), slice_of(model)));
}

/* If the keeper would act on `bytes`, writes the request again. */
static bool rewrite_request(struct slice bytes, struct wire *out)
{
    scoped(err_fini) struct err err = {0};
    scoped(wire_fini) struct wire in = {.reading = true};
    in.body = (struct buf){xmemdup(bytes.data, bytes.len), bytes.len, bytes.len + 1};
    struct keeper_request request = {0};
    wire_request(&in, &request);
    if (in.bad || !keeper_request_check(&request, &err))
        return false;
    wire_request(out, &request);
    return true;
}

void laws_of_keeper_requests(struct slice input)
{
    static const struct keeper_file file = {"a/b", SLICE_INIT("c"), 0644};
    static const struct keeper_volume volume = {"v", .files = &file, .file_count = 1};
    static const struct keeper_mount mount = {"v", "/v", "a"};
    static const char *const words[] = {"sh", "", NULL};
    struct keeper_request samples[] = {
        {KEEPER_CREATE_POD, .pod_spec = {"uid", "host", .volumes = &volume, .volume_count = 1}},
        {KEEPER_START, .container = {"c", .args = words, .mounts = &mount, .mount_count = 1}},
        {KEEPER_SESSION, .name = "c", .list = words},
    };
    if (!input.len)
        return;
    scoped(wire_fini) struct wire sent = {0};
    wire_request(&sent, &samples[(uint8_t)input.data[0] % countof(samples)]);
    for (struct slice edits = slice_skip(input, 1); edits.len >= 3; edits = slice_skip(edits, 3))
        sent.body.data[number_at(edits, 0) % sent.body.len] = edits.data[2];

    scoped(wire_fini) struct wire once = {0};
    scoped(wire_fini) struct wire twice = {0};
    if (!rewrite_request(buf_slice(&sent.body), &once)) {
        require(input.len > 3);
        return;
    }
    require(once.body.len <= sent.body.len && rewrite_request(buf_slice(&once.body), &twice));
    require(slice_eq(buf_slice(&once.body), buf_slice(&twice.body)));
}
