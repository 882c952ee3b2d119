#include "api/cluster_issuer.h"

#include "api/schema_tables.h"

static const struct field secret_key_fields[] = {
    FIELD("name", 0, STRING, .description = "A Secret in " SYSTEM_NAMESPACE "."),
    FIELD("key", 0, STRING, .description = "A key of its data."),
    {0},
};

static const struct field binding_fields[] = {
    FIELD("keyID", 0, STRING, .description = "The name that the authority gave the key."),
    OBJECT("keySecretRef", 0, secret_key_fields, .description = "The key, in base64url."),
    FIELD("keyAlgorithm", 0, STRING, .description = "Has no effect: it is always HS256."),
    {0},
};

static const struct field solver_fields[] = {
    NULLABLE("http01", 0, OPAQUE, .description = "The gateway answers, whatever this holds."),
    NULLABLE("dns01", 0, OPAQUE, .description = "Has no effect."),
    FIELD("selector", 0, OPAQUE, .description = "Has no effect."),
    {0},
};

static const struct field acme_fields[] = {
    FIELD("server", 0, STRING, .description = "The URL of the ACME directory."),
    FIELD("email", 0, STRING, .description = "The contact of a new account."),
    FIELD("caBundle", 0, BYTES, .description = "More authorities to trust for the server, as PEM."),
    FIELD("skipTLSVerify", 0, BOOL, .description = "Is refused: use caBundle."),
    FIELD("profile", 0, STRING, .description = "Which of the server's profiles to order."),
    FIELD("preferredChain", 0, STRING, .description = "Has no effect."),
    OBJECT("privateKeySecretRef", 0, secret_key_fields,
           .description = "The account's key, which is made if the Secret is absent."),
    FIELD("disableAccountKeyGeneration", 0, BOOL, .description = "Never makes that key."),
    NULLABLE("externalAccountBinding", 0, OBJECT, .fields = binding_fields,
             .description = "For an authority that knows its customers beforehand."),
    OBJECTS("solvers", 0, solver_fields, .description = "If any are listed, one must be http01."),
    {0},
};

static const struct field ca_fields[] = {
    FIELD("secretName", 0, STRING,
          .description = "A Secret in " SYSTEM_NAMESPACE " with tls.crt and tls.key."),
    {0},
};

static const struct field spec_fields[] = {
    NULLABLE("acme", 0, OBJECT, .fields = acme_fields,
             .description = "Orders from an ACME server."),
    NULLABLE("ca", 0, OBJECT, .fields = ca_fields, .description = "Signs with your authority."),
    NULLABLE("selfSigned", 0, OPAQUE, .description = "Signs with knap's local authority."),
    {0},
};

static const struct field status_fields[] = {
    FIELD("observedGeneration", 0, INT64,
          .description = "The generation that this status describes."),
    OBJECTS("conditions", 0, condition_fields, .description = "Whether it works and, if not, why."),
    {0},
};

const struct field cluster_issuer_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, spec_fields, .description = "Where certificates come from."),
    OBJECT("status", 0, status_fields, .description = "Whether it can be used."),
    {0},
};

static void check_secret_name(const struct spot *spot, const char *field)
{
    if (check_present(spot, field))
        check_name(spot, field, name_fault_subdomain);
}

static void check_acme(const struct spot *acme)
{
    if (check_present(acme, "server") &&
        !text_has_prefix(obj_str(acme->json, "server"), "https://"))
        refuse(acme, "server", "must be an https:// URL");
    if (obj_bool(acme->json, "skipTLSVerify", false))
        refuse(acme, "skipTLSVerify", "knap always verifies the server: put its CA in caBundle");
    check_secret_name(acme, "privateKeySecretRef.name");
    if (obj_get(acme->json, "externalAccountBinding")) {
        check_present(acme, "externalAccountBinding.keyID");
        check_secret_name(acme, "externalAccountBinding.keySecretRef.name");
        check_present(acme, "externalAccountBinding.keySecretRef.key");
    }
    bool http01 = json_array_size(obj_get(acme->json, "solvers")) == 0;
    spot_each(solver, acme, "solvers")
        http01 = http01 || obj_get(solver.json, "http01");
    if (!http01)
        refuse(acme, "solvers", "must include http01, the only challenge that knap answers");
}

void cluster_issuer_validate(struct admission *a)
{
    struct spot spec = spot_at(&a->root, "spec"), acme = spot_at(&spec, "acme");
    check_choice(&spec, WORDS("acme", "ca", "selfSigned"));
    if (acme.json)
        check_acme(&acme);
    if (obj_get(spec.json, "ca"))
        check_secret_name(&spec, "ca.secretName");
}
