"""Who may do what: tokens, RBAC, impersonation, and the administrator's token."""
import contextlib
import copy
import http.client
import json
import ssl

import pytest

from harness.api import Api, ApiError
from harness.host import until
from harness.namespace import Namespace, service
from harness.workloads import container_status, core, pod, script, secret

RBAC = "rbac.authorization.k8s.io"
APPLY_PATCH = "application/apply-patch+yaml"
REVIEW = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


def refusal(call, *args, **kwargs):
    with pytest.raises(ApiError) as caught:
        call(*args, **kwargs)
    return caught.value


def rule(verbs, resources, group="", **more):
    return {"verbs": verbs.split(), "resources": resources.split(), "apiGroups": [group], **more}


def rbac(kind, name, labels=None, **fields):
    return {"apiVersion": f"{RBAC}/v1", "kind": kind,
            "metadata": {"name": name, "labels": labels or {}}, **fields}


def binding(name, role, subject, kind="RoleBinding"):
    """`role` and `subject` are "Kind/name"."""
    def reference(text):
        return dict(zip(("kind", "name"), text.split("/")))
    return rbac(kind, name, roleRef=reference(role), subjects=[reference(subject)])


def holding(ns, token):
    """The namespace as the holder of a token sees it."""
    knap = copy.copy(ns.knap)
    knap.api = copy.copy(knap.api)
    knap.api.token = token
    return Namespace(knap, ns.name)


def token_of(ns, name, **spec):
    path = ns.path("serviceaccounts", f"{name}/token")
    return ns.knap.api.call("POST", path, {"spec": spec})["status"]["token"]


def account(ns, name, *rules):
    ns.create(core("ServiceAccount", name))
    if rules:
        ns.create(rbac("Role", name, rules=list(rules)))
        ns.create(binding(name, f"Role/{name}", f"ServiceAccount/{name}"))
    return holding(ns, token_of(ns, name))


def whoami(ns, headers=None):
    return ns.knap.api.call("POST", REVIEW, {}, headers)["status"]["userInfo"]


def test_without_a_token_only_health_and_version_answer(ns):
    api = holding(ns, "").knap.api
    for path in "/healthz", "/livez", "/readyz", "/version":
        assert api.raw("GET", path).status == 200
    for path in ("/", "/api", "/apis", "/openapi/v2", "/openapi/v3", "/nothing", "/knap/v1/images",
                 "/knap/v1/token", "/readyz/x", REVIEW, ns.path("pods", "x/exec")):
        for method in "GET", "POST":
            assert api.raw(method, path, None, {"Impersonate-User": "x"}).status == 401, path


def test_kubectl_grants_asks_and_is_refused(ns):
    user = f"system:serviceaccount:{ns.name}:bot"
    ns.kubectl("create", "serviceaccount", "bot")
    ns.kubectl("create", "role", "reader", "--verb=get,list", "--resource=ksvc,pods/log")
    ns.kubectl("create", "rolebinding", "reader", "--role=reader",
               f"--serviceaccount={ns.name}:bot")
    token = "--token=" + ns.kubectl("create", "token", "bot", "--duration=20m").stdout.strip()

    me = json.loads(ns.kubectl("auth", "whoami", token, "-ojson").stdout)["status"]["userInfo"]
    assert me["username"] == user and f"system:serviceaccounts:{ns.name}" in me["groups"]
    assert ns.kubectl("auth", "can-i", "get", "pods", "--subresource=log", token).stdout == "yes\n"
    assert ns.kubectl("auth", "can-i", "get", "pods", "--as", user, check=False).stdout == "no\n"
    listed = ns.kubectl("auth", "can-i", "--list", token).stdout
    assert "services.serving.knative.dev" in listed and "[/apis/*]" in listed
    assert ns.kubectl("delete", "ksvc", "x", token, check=False).stderr == (
        f'Error from server (Forbidden): services.serving.knative.dev "x" is forbidden: User '
        f'"{user}" cannot delete resource "services" in API group "serving.knative.dev" in the '
        f'namespace "{ns.name}"\n')


def test_an_account_has_only_what_was_granted(ns):
    ns.create(secret("mine", k="v"))
    bot = account(ns, "bot", rule("get list watch", "secrets", resourceNames=["mine"]),
                  rule("get", "pods/log pods/exec"), rule("list delete", "configmaps"))
    secrets, maps = ns.path("secrets"), ns.path("configmaps")
    for method, path, code in [
        ("GET", f"{secrets}/mine", 200),
        ("GET", f"{secrets}?fieldSelector=metadata.name%3Dmine", 200),
        ("GET", f"{secrets}?fieldSelector=metadata.name!%3Dmine", 403),
        ("GET", f"{secrets}/other", 403),
        ("GET", secrets, 403),
        ("GET", f"/apis/..{secrets}", 404),
        ("PUT", f"{secrets}/mine", 403),
        ("GET", "/api/v1/secrets?fieldSelector=metadata.name%3Dmine", 403),
        ("GET", "/api/v1/namespaces/default/secrets/mine", 403),
        ("GET", maps, 200),
        ("GET", f"{maps}?watch=1", 403),
        ("DELETE", f"{maps}/x", 404),
        ("DELETE", maps, 403),
        ("GET", ns.path("pods", "x"), 403),
        ("GET", ns.path("pods", "x/log"), 404),
        ("GET", ns.path("pods", "x/attach"), 403),
        ("POST", ns.path("serviceaccounts", "bot/token"), 403),
        ("GET", "/apis", 200),
        ("GET", "/knap/v1/images", 403),
        ("POST", "/knap/v1/images", 403),
    ]:
        assert bot.knap.api.raw(method, path).status == code, (method, path)
    ns.delete("rolebindings", "bot")
    assert refusal(bot.get, "secrets", "mine").code == 403


def test_a_patch_that_creates_needs_the_right_to_create(ns):
    bot = account(ns, "bot", rule("patch", "configmaps"))
    ns.create(core("ConfigMap", "old"))
    bot.patch("configmaps", "old", core("ConfigMap", "old"), APPLY_PATCH, fieldManager="x")
    assert "cannot create" in refusal(bot.patch, "configmaps", "new", core("ConfigMap", "new"),
                                      APPLY_PATCH, fieldManager="x").message


def test_endpoints_cannot_name_what_only_the_host_reaches(ns):
    def endpoints(ip):
        return core("Endpoints", "e",
                    subsets=[{"addresses": [{"ip": ip}], "ports": [{"port": 80}]}])
    bot = account(ns, "bot", rule("create", "endpoints"))
    for ip in "127.0.0.2", "0.0.0.0", "169.254.0.1", "::", "::1", "fe80::1", "::ffff:127.0.0.1":
        assert refusal(bot.create, endpoints(ip), dryRun="All").fields == [
            "subsets[0].addresses[0].ip"], ip
    for ip in "192.0.2.1", "2001:db8::1":
        bot.create(endpoints(ip), dryRun="All")
    checked = ns.knap.cli("check", "-f", "-", input=json.dumps(endpoints("::1")), check=False)
    assert "loopback" in checked.stderr


def test_paths_are_granted_only_cluster_wide(ns):
    bot = account(ns, "bot")
    group = f"Group/system:serviceaccounts:{ns.name}"
    ns.kubectl("create", "clusterrole", ns.name, "--verb=get,post", "--non-resource-url=/knap/*")
    ns.create(binding("local", f"ClusterRole/{ns.name}", group))
    assert refusal(bot.knap.api.call, "GET", "/knap/v1/images").message == (
        f'forbidden: User "system:serviceaccount:{ns.name}:bot" cannot get path "/knap/v1/images"')
    ns.create(binding(ns.name, f"ClusterRole/{ns.name}", group, "ClusterRoleBinding"))
    assert bot.knap.api.raw("GET", "/knap/v1/images").status == 200
    assert bot.knap.api.raw("DELETE", "/knap/v1/images").status == 403
    assert bot.knap.api.raw("POST", "/knap/v1/token").status == 403


def test_default_roles_cover_serving_and_aggregate(ns):
    users = {role: account(ns, role) for role in ("view", "edit", "admin")}
    for role in users:
        ns.create(binding(role, f"ClusterRole/{role}", f"ServiceAccount/{role}"))

    def allowed(method, path, body=None):
        return " ".join(role for role, user in users.items()
                        if user.knap.api.raw(method, path, body, dryRun="All").status < 400)
    until(lambda: allowed("GET", ns.path("revisions")) == "view edit admin", "aggregation")
    assert allowed("POST", ns.path("ksvc"), service("x")) == "edit admin"
    assert allowed("GET", ns.path("secrets")) == "edit admin"
    assert allowed("POST", ns.path("rolebindings"),
                   binding("x", "ClusterRole/edit", "User/x")) == "admin"
    assert not allowed("GET", "/api/v1/namespaces/default/pods") + allowed("GET", "/api/v1/nodes")

    extra = rule("list", "roles", RBAC)
    ns.create(rbac("ClusterRole", ns.name, {f"{RBAC}/aggregate-to-view": "true"}, rules=[extra]))
    until(lambda: allowed("GET", ns.path("roles")) == "view edit admin", "the rule to join")
    ns.delete("clusterroles", ns.name)
    until(lambda: extra not in ns.get("clusterroles", "view")["rules"], "the rule to leave")
    until(lambda: allowed("GET", ns.path("roles")) == "admin", "the right to end")


def test_nobody_grants_more_than_they_hold(ns):
    bot = account(ns, "bot", rule("create patch", "roles rolebindings", RBAC), rule("get", "pods"),
                  rule("bind", "clusterroles", RBAC, resourceNames=["view"]))
    bot.create(rbac("Role", "less", rules=[rule("get", "pods", resourceNames=["x"])]))
    bot.create(binding("less", "Role/less", "User/x"))
    bot.create(binding("view", "ClusterRole/view", "User/x"))

    more = [rule("get", "pods secrets")]
    message = refusal(bot.create, rbac("Role", "more", rules=more)).message
    assert message.startswith(f'roles.{RBAC} "more" is forbidden: user "system:serviceaccount:')
    assert message.endswith('not currently held:\n{APIGroups:[""], Resources:["secrets"], '
                            'Verbs:["get"]}')
    assert refusal(bot.patch, "roles", "bot", {"rules": more}).code == 403
    assert refusal(bot.patch, "roles", "bot", rbac("Role", "bot", rules=more), APPLY_PATCH,
                   fieldManager="x", force="true").code == 403
    for role in "ClusterRole/cluster-admin", "Role/later":
        assert refusal(bot.create, binding("more", role, "ServiceAccount/bot")).code == 403

    ns.create(rbac("ClusterRole", ns.name, rules=[rule("create", "clusterroles", RBAC)]))
    ns.create(binding(ns.name, f"ClusterRole/{ns.name}",
                      f"User/system:serviceaccount:{ns.name}:bot", "ClusterRoleBinding"))
    assert refusal(bot.create, rbac("ClusterRole", "x", rules=[rule("get", "pods")])).code == 403
    assert "aggregationRule" in refusal(bot.create, rbac(
        "ClusterRole", "x", aggregationRule={"clusterRoleSelectors": [{}]})).message


def test_impersonation_is_honoured_or_refused(ns):
    assert whoami(ns, {"Impersonate-User": "ann", "Impersonate-Group": "dev",
                       "Impersonate-Uid": "7", "Impersonate-Extra-a%2fb": "c"}) == {
        "username": "ann", "groups": ["dev", "system:authenticated"], "uid": "7",
        "extra": {"a/b": ["c"]}}
    assert ns.knap.api.raw("GET", ns.path("pods"), None, {"Impersonate-User": "ann"}).status == 403
    for headers in {"Impersonate-Group": "dev"}, {"Impersonate-User": ""}, {"Impersonate-X": "y"}:
        assert refusal(whoami, ns, headers).code == 400

    bot = account(ns, "bot", rule("impersonate", "serviceaccounts users groups"))
    other = {"Impersonate-User": f"system:serviceaccount:{ns.name}:default"}
    assert f"system:serviceaccounts:{ns.name}" in whoami(bot, other)["groups"]
    for headers in ({"Impersonate-User": "knap-admin"}, {**other, "Impersonate-Uid": "1"},
                    {"Impersonate-User": "system:serviceaccount:default:default"},
                    {**other, "Impersonate-Group": "system:masters"}):
        assert "cannot impersonate" in refusal(whoami, bot, headers).message


def test_a_token_ends_with_what_it_names(ns):
    bot = account(ns, "bot")
    ns.create(secret("leash"))
    leashed = holding(ns, ns.kubectl("create", "token", "bot", "--bound-object-kind=Secret",
                                     "--bound-object-name=leash").stdout.strip())
    assert whoami(leashed)["uid"] == ns.get("serviceaccounts", "bot")["metadata"]["uid"]
    ns.delete("secrets", "leash")
    assert refusal(whoami, leashed).message.endswith(f"Secret {ns.name}/leash has been deleted")

    foreign = token_of(ns, "bot", audiences=["vault"])
    assert "audience" in refusal(whoami, holding(ns, foreign)).message
    review = ns.knap.api.call("POST", "/apis/authentication.k8s.io/v1/tokenreviews",
                              {"spec": {"token": foreign, "audiences": ["other", "vault"]}})
    assert review["status"]["authenticated"] and review["status"]["audiences"] == ["vault"]
    assert ns.knap.api.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": {
        "groups": ["system:authenticated"],
        "nonResourceAttributes": {"verb": "get", "path": "/api"}}})["status"]["allowed"]
    assert refusal(token_of, ns, "bot", expirationSeconds=599).fields == ["spec.expirationSeconds"]
    assert refusal(token_of, ns, "nobody").code == 404

    assert whoami(bot)
    ns.delete("serviceaccounts", "bot")
    ns.create(core("ServiceAccount", "bot"))
    assert refusal(whoami, bot).code == 401


def test_a_pods_token_has_no_rights_and_ends_with_the_pod(ns):
    ns.create(pod("p", script("cat /t/token", volumeMounts=[{"name": "t", "mountPath": "/t"}]),
                  restartPolicy="Never", volumes=[{"name": "t", "projected": {
                      "sources": [{"serviceAccountToken": {"path": "token"}}]}}]))
    container_status(ns, "p", lambda status: "terminated" in status["state"])
    inside = holding(ns, ns.logs("p").strip())
    assert whoami(inside)["extra"]["authentication.kubernetes.io/pod-name"] == ["p"]
    assert refusal(inside.get, "pods", "p").code == 403
    ns.delete("pods", "p")
    until(lambda: not ns.get("pods", "p"), "the pod to go")
    assert refusal(whoami, inside).code == 401


def test_an_open_watch_ends_with_its_right_or_its_account(ns):
    def names(events):
        seen = []
        with contextlib.suppress(http.client.IncompleteRead, ConnectionError, ssl.SSLEOFError):
            seen.extend(event["object"]["metadata"]["name"] for event in events)
        return seen

    kept, unbound, deleted = (account(ns, name, rule("watch", "secrets"))
                              for name in ("kept", "unbound", "deleted"))
    with (kept.watch("secrets") as goes_on, unbound.watch("secrets") as without_right,
          deleted.watch("secrets") as without_account):
        ns.delete("rolebindings", "unbound")
        ns.delete("serviceaccounts", "deleted")
        assert names(without_right) == names(without_account) == []
        ns.create(secret("later"))
        assert next(goes_on)["object"]["metadata"]["name"] == "later"


def test_rotation_ends_the_old_token_and_its_watches(own_knap):
    knap = own_knap(start=False).start()
    ns = knap.namespace("default")
    old, bot = knap.api, account(ns, "bot")
    ns.delete("clusterrolebindings", "system:basic-user")
    assert refusal(whoami, bot).code == 403
    with ns.watch("secrets") as events:
        answer = old.call("POST", "/knap/v1/token")
        with contextlib.suppress(http.client.IncompleteRead, ConnectionError, ssl.SSLEOFError):
            assert not list(events)
    assert answer["kubeconfig"] == knap.kubeconfig.read_text()
    assert old.raw("GET", "/api").status == 401
    assert Api(knap.kubeconfig).raw("GET", "/api").status == 200

    knap.restart()
    assert knap.api.token == answer["token"] != old.token
    assert whoami(bot), "a restart keeps accounts' tokens, and restores the default bindings"
