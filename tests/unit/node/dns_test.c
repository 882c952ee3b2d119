#include "unit.h"

#include "node/net/dns_message.h"
#include "node/net/resolv.h"
#include "node/spec/endpoints.h"

enum {
    TYPE_A = 1,
    TYPE_AAAA = 28,
};

static void add_service(struct directory *directory, const char *name, const char *spec,
                        const char *subsets)
{
    json_auto_t *service = json_pack("{s:{s:s, s:s}, s:o}", "metadata", "name", name, "namespace",
                                     "ns", "spec", unit_yaml(spec));
    json_auto_t *endpoints = json_pack("{s:o}", "subsets", unit_yaml(subsets));
    directory_put(directory, service_new(service, endpoints));
}

static struct directory directory_new(void)
{
    static const char two[] = "[{addresses: [{ip: 10.0.0.2}, {ip: 127.0.0.1}, {ip: 10.0.0.3}],"
                              " ports: [{name: a, port: 1000}, {name: b, port: 2000}]}]";
    struct directory directory = {0};
    add_service(&directory, "db", "{clusterIP: 10.0.4.1, ports: [{name: b, port: 80}]}", two);
    add_service(&directory, "headless",
                "{clusterIP: None, ports: [{name: a, port: 1}, {name: b, port: 2}]}", two);
    add_service(&directory, "empty", "clusterIP: None", "[]");
    add_service(&directory, "alias", "{type: ExternalName, externalName: db.ns.svc.cluster.local.}",
                "[]");
    add_service(&directory, "loop", "{type: ExternalName, externalName: loop.ns.svc.cluster.local}",
                "[]");
    add_service(&directory, "away", "{type: ExternalName, externalName: example.test}", "[]");
    return directory;
}

static struct buf query_new(const char *name, char type)
{
    struct buf query = {0};
    buf_add_slice(&query, SLICE("id\1\0\0\1\0\0\0\0\0\0"));
    for (struct slice rest = slice_of(name); rest.len;) {
        struct slice label = slice_cut(&rest, '.');
        buf_printf(&query, "%c%.*s", (char)label.len, SLICE_ARG(label));
    }
    buf_add(&query, (const char[]){0, 0, type, 0, 1}, 5);
    return query;
}

static void test_answers(void **state)
{
    static const struct {
        const char *name;
        char type;
        enum dns_action action;
        int rcode, answers;
        struct slice ending;
    } rows[] = {
        {"DB.ns.svc.Cluster.local", TYPE_A, DNS_REPLY, 0, 1, SLICE_INIT("\0\4\x0a\0\4\1")},
        {"db.ns.svc.cluster.local", TYPE_AAAA, DNS_REPLY, 0, 0},
        {"db.other.svc.cluster.local", TYPE_A, DNS_REPLY, 3, 0},
        {"example.test.cluster.local", TYPE_A, DNS_REPLY, 3, 0},
        {"headless.ns.svc.cluster.local", TYPE_A, DNS_REPLY, 0, 2, SLICE_INIT("\x0a\0\0\3")},
        {"empty.ns.svc.cluster.local", TYPE_A, DNS_REPLY, 3, 0},
        {"alias.ns.svc.cluster.local", TYPE_A, DNS_REPLY, 0, 2, SLICE_INIT("\x0a\0\4\1")},
        {"loop.ns.svc.cluster.local", TYPE_A, DNS_REPLY, 2, 0},
        {"away.ns.svc.cluster.local", TYPE_A, DNS_CHASE, 0, 0, SLICE_INIT("\4test\0\0\1\0\1")},
        {"notcluster.local", TYPE_A, DNS_FORWARD},
    };
    scoped(directory_fini) struct directory directory = directory_new();
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(buf_fini) struct buf query = query_new(rows[i].name, rows[i].type);
        scoped(buf_fini) struct buf out = {0};
        assert_int_equal(dns_answer(&directory, buf_slice(&query), DNS_UDP_MAX, &out),
                         rows[i].action);
        if (out.len &&
            ((out.data[3] & 15) != rows[i].rcode || out.data[7] != rows[i].answers ||
             !slice_eq(slice_skip(buf_slice(&out), out.len - rows[i].ending.len), rows[i].ending)))
            fail_msg("%s: rcode %d, %d answers", rows[i].name, out.data[3] & 15, out.data[7]);
    }
}

static void test_a_reply_that_does_not_fit_is_marked(void **state)
{
    scoped(directory_fini) struct directory directory = directory_new();
    scoped(buf_fini) struct buf query = query_new("headless.ns.svc.cluster.local", TYPE_A);
    scoped(buf_fini) struct buf out = {0};
    dns_answer(&directory, buf_slice(&query), query.len + 20, &out);
    assert_int_equal(out.len, query.len + 16);
    assert_true(out.data[2] & 2);
}

/* Exact copies, so that the sanitizer sees any read past the end. */
static void test_cut_and_damaged_messages(void **state)
{
    scoped(directory_fini) struct directory directory = directory_new();
    scoped(buf_fini) struct buf query = query_new("alias.ns.svc.cluster.local", TYPE_A);
    scoped(buf_fini) struct buf reply = {0};
    dns_answer(&directory, buf_slice(&query), DNS_UDP_MAX, &reply);

    for (size_t len = 1; len <= reply.len; len++) {
        for (size_t at = 0; at < len; at++) {
            scoped(free_drop) char *copy = memcpy(xmalloc(len), reply.data, len);
            scoped(buf_fini) struct buf out = {0};
            copy[at] ^= (char)(at * len);
            dns_finish_chase(buf_slice(&query), (struct slice){copy, len}, DNS_UDP_MAX, &out);
            assert_true(dns_replies_to(buf_slice(&out), buf_slice(&query)));
            buf_fini(&out);
            copy[MIN(2, len - 1)] = 0;
            enum dns_action action =
                dns_answer(&directory, (struct slice){copy, len}, DNS_UDP_MAX, &out);
            assert_int_equal(action == DNS_DROP, len < 12);
        }
    }
}

static void test_connections_take_turns(void **state)
{
    scoped(directory_fini) struct directory directory = directory_new();
    struct service *db = directory_find_ip(&directory, (struct in_addr){htonl(0x0a000401)});
    const struct in_addr client = {0};
    for (uint32_t i = 0; i < 4; i++) {
        const struct backend *backend = service_pick(db, 80, client);
        assert_int_equal(ntohl(backend->ip.s_addr), 0x0a000002 + i % 2);
        assert_int_equal(backend->target_port, 2000);
    }
    assert_null(service_pick(db, 81, client));
    db->sticky = true;
    assert_ptr_equal(service_pick(db, 80, client), service_pick(db, 80, client));
}

static void test_endpoints(void **state)
{
    json_auto_t *service =
        unit_yaml("spec: {selector: {app: a}, ports: [{port: 80, targetPort: web}]}");
    json_auto_t *pods = unit_yaml(
        "- metadata: {name: up, labels: &labels {app: a}}\n"
        "  spec: &spec {containers: [{}, {ports: [{name: web, containerPort: 81}]}]}\n"
        "  status: {podIP: 10.0.0.2, conditions: [{type: Ready, status: 'True'}]}\n"
        "- {metadata: {name: down, labels: *labels}, spec: *spec, status: {podIP: 10.0.0.3}}\n"
        "- {metadata: {name: portless, labels: *labels}, status: {podIP: 10.0.0.4}}\n"
        "- {metadata: {name: other}, spec: *spec, status: {podIP: 10.0.0.5}}\n");
    json_auto_t *subsets = endpoints_subsets(service, pods);
    unit_assert_json(subsets,
                     "- ports: [{port: 81, protocol: TCP}]\n"
                     "  addresses: [{ip: 10.0.0.2, targetRef: &ref {kind: Pod, name: up, "
                     "namespace: '', uid: ''}}]\n"
                     "  notReadyAddresses: [{ip: 10.0.0.3, targetRef: {<<: *ref, name: down}}]\n");
}

static void test_resolv_conf(void **state)
{
    scoped(resolv_fini) struct resolv resolv = resolv_parse(SLICE(
        "# x\nnameserver bad\nnameserver\t192.0.2.1 ; y\ndomain a\nsearch b . c\nnameserver ::1"));
    assert_int_equal(resolv.server_count, 2);
    assert_string_equal(address_format(&resolv.servers[0]).text, "192.0.2.1:53");
    unit_assert_json(resolv.search, "[b, c]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_answers),
        cmocka_unit_test(test_a_reply_that_does_not_fit_is_marked),
        cmocka_unit_test(test_cut_and_damaged_messages),
        cmocka_unit_test(test_connections_take_turns),
        cmocka_unit_test(test_endpoints),
        cmocka_unit_test(test_resolv_conf),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
