/* The form of roles and bindings. Whether the writer may grant them is a matter of authorization.
 */
#include "api/admission.h"

static bool is_namespaced(const struct admission *a)
{
    return a->request->kind->namespaced;
}

static bool lists(const struct spot *rule, const char *field)
{
    return json_array_size(obj_get(rule->json, field)) > 0;
}

static void check_listed(const struct spot *rule, const char *field)
{
    if (!lists(rule, field))
        refuse(rule, field, "must have at least one value");
}

static void check_rule(const struct spot *rule)
{
    check_listed(rule, "verbs");
    if (!lists(rule, "nonResourceURLs")) {
        check_listed(rule, "apiGroups");
        check_listed(rule, "resources");
    } else if (is_namespaced(rule->admission)) {
        refuse(rule, "nonResourceURLs", "needs a ClusterRole: such URLs are in no namespace");
    } else if (lists(rule, "apiGroups") || lists(rule, "resources") ||
               lists(rule, "resourceNames")) {
        refuse(rule, "nonResourceURLs", "needs a rule of its own, apart from resources");
    }
}

void role_validate(struct admission *a)
{
    spot_each(rule, &a->root, "rules")
        check_rule(&rule);
    spot_each(selector, &a->root, "aggregationRule.clusterRoleSelectors")
        check_selector(&selector, NULL);
}

static bool is_service_account(const struct spot *subject)
{
    return text_eq(obj_str(subject->json, "kind"), "ServiceAccount");
}

void binding_defaults(struct admission *a)
{
    default_text(a->object, "roleRef.apiGroup", RBAC_GROUP);
    spot_each(subject, &a->root, "subjects")
        if (!is_service_account(&subject))
            default_text(subject.json, "apiGroup", RBAC_GROUP);
}

static void check_subject(const struct spot *subject)
{
    check_present(subject, "kind");
    check_present(subject, "name");
    check_word(subject, "kind", WORDS("ServiceAccount", "User", "Group"));
    if (!is_service_account(subject)) {
        check_word(subject, "apiGroup", WORDS(RBAC_GROUP));
        return;
    }
    check_name(subject, "name", name_fault_subdomain);
    if (obj_get(subject->json, "apiGroup"))
        refuse(subject, "apiGroup", "must be empty for a ServiceAccount");
    if (!is_namespaced(subject->admission))
        check_present(subject, "namespace");
}

void binding_validate(struct admission *a)
{
    struct spot role = spot_at(&a->root, "roleRef");
    check_word(&role, "apiGroup", WORDS(RBAC_GROUP));
    check_present(&role, "kind");
    check_word(&role, "kind",
               is_namespaced(a) ? WORDS("Role", "ClusterRole") : WORDS("ClusterRole"));
    check_present(&role, "name");
    check_name(&role, "name", name_fault_path_segment);
    check_immutable(a, "roleRef");
    spot_each(subject, &a->root, "subjects")
        check_subject(&subject);
}
