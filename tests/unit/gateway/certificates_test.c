#include "cluster/world.h"

#include "gateway/certificates.h"
#include "http/certificate.h"
#include "http/tls.h"

static struct {
    struct world *world;
    struct certificates certificates;
    struct tls_identity authority;
} t;

static void put_secret(const char *name, const char *cert, const char *key)
{
    json_auto_t *secret =
        json_pack("{s:s, s:s, s:{s:s}, s:{s:s, s:s}}", "apiVersion", "v1", "kind", "Secret",
                  "metadata", "name", name, "stringData", "tls.crt", cert, "tls.key", key);
    scoped(free_drop) char *text = obj_dump(secret);
    world_apply(t.world, text);
}

/* The certificate is for the name `mark`, by which a test tells it from others. */
static void put_certificate(const char *secret, const char *mark)
{
    scoped(tls_identity_fini) struct tls_identity server = {0};
    struct err err = {0};
    assert_true(tls_make_server(&t.authority, (const char *[]){mark, NULL}, 1, &server, &err));
    put_secret(secret, server.cert, server.key);
}

/* Checks what the host a.example of an Ingress with this spec.tls gets. NULL is no certificate. */
static void expect(const char *ns, const char *tls, const char *mark)
{
    scoped(free_drop) char *text = xasprintf(
        "{metadata: {namespace: %s, name: i}, spec: {tls: [%s], rules: [{hosts: [a.example]}]}}",
        ns, tls);
    json_auto_t *object = unit_yaml(text);
    struct err err = {0};
    struct ingress *ingress = ingress_compile(object, NULL, NULL, &err);
    certificates_attach(&t.certificates, ingress, object, &(struct secrets){t.world->cluster});
    const struct tls_certificate *got = ingress->hosts[0].certificate;
    if (mark ? !got || !tls_certificate_covers(got, mark) : got != NULL)
        fail_msg("%s: want %s", tls, mark ?: "none");
    ingress_unref(ingress);
}

static void test_which_entry_counts(void **state)
{
    put_certificate("one", "one");
    put_certificate("two", "two");
    expect("default", "{hosts: [A.example], secretName: one}", "one");
    expect("default", "{hosts: ['*.example'], secretName: one}", "one");
    expect("default", "{hosts: ['*.a.example', b.example], secretName: one}", NULL);
    expect("default",
           "{hosts: ['*.example'], secretName: one}, {hosts: [a.example], secretName: two}", "two");
    expect("default",
           "{hosts: [a.example], secretName: none}, {hosts: ['*.example'], secretName: two}",
           "two");
    expect("other", "{hosts: [a.example], secretName: one, secretNamespace: default}", NULL);
}

static void test_a_bad_secret_keeps_the_last_good_certificate(void **state)
{
    const char *tls = "{hosts: [a.example], secretName: s}";
    put_certificate("s", "old");
    expect("default", tls, "old");
    put_certificate("s", "new");
    expect("default", tls, "new");
    put_secret("s", "not", "pem");
    expect("default", tls, "new");
    certificates_forget(&t.certificates, "default", "s");
    expect("default", tls, NULL);
}

static int setup(void **state)
{
    struct err err = {0};
    t.world = world_new();
    return !tls_make_authority("test", 1, &t.authority, &err);
}

static int teardown(void **state)
{
    certificates_fini(&t.certificates);
    tls_identity_fini(&t.authority);
    world_free(t.world);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_which_entry_counts),
        cmocka_unit_test(test_a_bad_secret_keeps_the_last_good_certificate),
    };
    return cmocka_run_group_tests(tests, setup, teardown);
}
