"""Process 1 of the test cluster: `python3 -m harness.cluster_init FOLDER`, in new namespaces.

It runs one node with its control plane, DNS and a registry, and starts again whichever of them
ends. When it is killed, the kernel ends all the rest and drops their mounts, links and rules.
"""
import json
import os
import secrets
import subprocess
import sys
from pathlib import Path

from .cluster import (API_SERVICE_IP, NODE_IP, PAUSE, POD_NET, REGISTRY, SERVICE_NET, cgroup_name,
                      cgroup_roots)
from .kubernetes import make_certificate

# The kubelet writes these, which belong to the whole host.
HOST_SYSCTLS = ["vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops",
                "kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes"]
API_NAME = "kubernetes.default.svc"


def run(*command):
    subprocess.run(command, check=True)


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else json.dumps(content))


def make_machine():
    for name in "lib", "log":
        os.mkdir(name)
        run("mount", "--bind", name, f"/var/{name}")
    run("mount", "-t", "tmpfs", "tmpfs", "/run")
    for name in HOST_SYSCTLS:
        write(f"/run/sysctl/{name}", Path("/proc/sys", name).read_text())
        run("mount", "--bind", f"/run/sysctl/{name}", f"/proc/sys/{name}")
    write("resolv.conf", f"nameserver {NODE_IP}\nsearch svc.cluster.local cluster.local\n")
    run("mount", "--bind", "resolv.conf", "/etc/resolv.conf")
    run("mount", "--make-rshared", "/")
    write("/proc/sys/kernel/hostname", "node")
    write("/proc/sys/net/ipv4/ip_forward", "1")
    for command in ("link set lo up", "link add node up type bridge",
                    f"address add {NODE_IP}/32 dev node", f"route add {SERVICE_NET} dev node"):
        run("ip", *command.split())


def configure(cgroup):
    here, token = Path.cwd(), secrets.token_hex()
    authority = make_certificate(
        here, f"IP:{NODE_IP},IP:{API_SERVICE_IP},DNS:{API_NAME},DNS:{API_NAME}.cluster.local")
    write("tokens", f"{token},admin,admin,system:masters\n")
    write("kubeconfig", {
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": f"https://{NODE_IP}:6443",
                                                  "certificate-authority-data": authority}}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}]})
    write("registry.yaml", {
        "version": "0.1", "log": {"level": "error"}, "http": {"addr": f"{NODE_IP}:80"},
        "storage": {"filesystem": {"rootdirectory": "/var/lib/registry"}}})
    write("Corefile", f"""cluster.local {{
        bind {NODE_IP}
        kubernetes {{
            kubeconfig "{here}/kubeconfig" test
            ttl 0
        }}
    }}
    . {{
        bind {NODE_IP}
        hosts /dev/null {{
            {NODE_IP} {REGISTRY}
        }}
    }}""")
    write("cni/pods.conflist", {"cniVersion": "0.4.0", "name": "pods", "plugins": [{
        "type": "ptp",
        "ipam": {"type": "host-local", "subnet": POD_NET, "routes": [{"dst": "0.0.0.0/0"}]}}]})
    write(f"registries/{REGISTRY}/hosts.toml", f'[host."http://{NODE_IP}"]')
    write("containerd.toml", f"""version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{PAUSE}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        cni = {{bin_dir = "/usr/lib/cni", conf_dir = "{here}/cni"}}
        registry = {{config_path = "{here}/registries"}}""")
    write("kubelet.json", {
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": "certificate"}},
        "authorization": {"mode": "AlwaysAllow"},
        "tlsCertFile": "certificate", "tlsPrivateKeyFile": "key",
        "cgroupRoot": f"/{cgroup}", "failCgroupV1": False, "failSwapOn": False, "oomScoreAdj": 0,
        "clusterDNS": [NODE_IP], "clusterDomain": "cluster.local", "resolvConf": "",
        "volumePluginDir": "/var/lib/volume-plugins", "maxPods": 250, "registryPullQPS": 0,
        # Nothing is evicted or collected because the host's disk is rather full.
        "evictionHard": {"memory.available": "100Mi"}, "imageGCHighThresholdPercent": 100})


def programs():
    client = "--kubeconfig=kubeconfig"
    alone = [client, "--leader-elect=false", "--secure-port=0"]
    return [
        ["etcd", "--data-dir=/var/lib/etcd", "--unsafe-no-fsync"],
        ["docker-registry", "serve", "registry.yaml"],
        ["containerd", "--config=containerd.toml"],
        ["kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", f"--advertise-address={NODE_IP}",
         f"--service-cluster-ip-range={SERVICE_NET}", "--authorization-mode=RBAC",
         "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
         "--token-auth-file=tokens", "--tls-cert-file=certificate", "--tls-private-key-file=key",
         "--kubelet-client-certificate=certificate", "--kubelet-client-key=key",
         "--kubelet-preferred-address-types=InternalIP",
         "--service-account-key-file=certificate", "--service-account-signing-key-file=key",
         f"--service-account-issuer=https://{API_NAME}.cluster.local",
         "--feature-gates=WatchList=false"],  # it needs a newer etcd than conda-forge's
    ], [
        ["kube-scheduler", *alone],
        ["kube-controller-manager", *alone, "--use-service-account-credentials",
         "--root-ca-file=certificate", "--service-account-private-key-file=key",
         "--flex-volume-plugin-dir=/var/lib/volume-plugins", "--kube-api-qps=200",
         # After an outage of the API server it may see the node's heartbeats late.
         "--node-monitor-grace-period=10m",
         "--feature-gates=WatchListClient=false"],
        ["kubelet", client, "--config=kubelet.json", f"--node-ip={NODE_IP}"],
        ["kube-proxy", client, f"--cluster-cidr={POD_NET}", "--iptables-min-sync-period=0",
         "--conntrack-max-per-core=0", "--oom-score-adj=0"],
        ["coredns", "-conf", "Corefile"],
    ]


def supervise(command):
    """A test holds a program down with the file hold/NAME."""
    name = command[0]
    script = """while :; do
        while [ -e "hold/$0" ]; do sleep 0.1; done
        "$0" "$@"
        sleep 0.5
    done"""
    with open(f"../logs/{name}.log", "w") as log:
        subprocess.Popen(["sh", "-c", script, *command], stdout=log, stderr=log)


def main(folder):
    os.chdir(folder / "state")
    os.mkdir("hold")
    for root in cgroup_roots():
        (root / cgroup_name(folder)).mkdir(exist_ok=True)
    make_machine()
    configure(cgroup_name(folder))
    first, clients = programs()
    for command in first:
        supervise(command)
    run("curl", "-fsS", "--retry", "300", "--retry-delay", "1", "--retry-all-errors", "--cacert",
        "certificate", f"https://{NODE_IP}:6443/readyz")
    for command in clients:
        supervise(command)
    Path("started").touch()
    while True:
        os.wait()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
