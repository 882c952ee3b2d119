/* The keeper's requests, against a real keeper and real containers. */
#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "node/keeper_rig.h"
#include "unit.h"

#define POD(...) ((struct keeper_pod_spec){__VA_ARGS__})
#define CONTAINER(...) ((struct keeper_container_spec){__VA_ARGS__})
#define MISSING_LAYER "sha256:0000000000000000000000000000000000000000000000000000000000000000"
#define IDLE "trap 'exit 7' TERM; sleep 100 & wait"

static void start_idle(struct rig_pod *pod, struct keeper_container_spec spec)
{
    rig_start(pod, spec, IDLE);
    rig_wait(&pod->started, NULL);
}

static bool log_exists(const struct rig_pod *pod, uint32_t run, const char *suffix)
{
    scoped(free_drop) char *log = keeper_log_path(rig.keeper, pod->uid, "main", run);
    scoped(free_drop) char *path = xasprintf("%s%s", log, suffix);
    return access(path, R_OK) == 0;
}

static void test_what_a_container_sees(void **state)
{
    const char *caps = "awk '/^CapEff/ {print $2}' /proc/self/status";
    const struct {
        struct keeper_container_spec spec;
        const char *script, *want;
    } rows[] = {
        {{0}, "echo $$ $(hostname) $HOSTNAME $HOME $(pwd); cat", "1 web web /root /\n"},
        {{0}, "tail -n 1 /etc/hosts; cat /etc/resolv.conf", "1.2.3.4 alias\nnameserver 9.9.9.9\n"},
        {{0}, "cat /proc/sys/net/ipv4/tcp_fin_timeout", "17\n"},
        {{0},
         "ls /proc/self/fd | wc -l; grep SigIgn /proc/1/status | tr -d '04\t'",
         "4\nSigIgn:\n"},
        {{.env = LIST("HOME=/x", "A=b=c"), .cwd = "/new"}, "echo $HOME $A $(pwd)", "/x b=c /new\n"},
        {{.user = "app"}, "id -u; id -G; echo $HOME > /dev/stdout", "1000\n2000 50\n/home/app\n"},
        {{.user = "1000", .group = "staff"}, "id -g", "50\n"},
        {{.user = "77", .groups = (uint32_t[]){8}, .group_count = 1}, "id -G", "0 8\n"},
        {{0}, caps, "00000000a80425fb\n"},
        {{.user = "app"}, caps, "0000000000000000\n"},
        {{.cap_drop = LIST("ALL"), .cap_add = LIST("net_admin")}, caps, "0000000000001000\n"},
        {{.cap_drop = LIST("CAP_CHOWN")}, caps, "00000000a80425fa\n"},
        {{.no_new_privileges = true}, "grep -c '^NoNewPrivs.*1' /proc/self/status", "1\n"},
        {{0}, "unshare -U true 2>&- || echo refused", "refused\n"},
        {{.seccomp_unconfined = true}, "grep -c '^Seccomp:.0' /proc/self/status", "1\n"},
        {{.cap_add = LIST("SYS_ADMIN")}, "mount -t tmpfs x /etc && echo mounted", "mounted\n"},
        {{.read_only_root = true}, "touch /x 2>&1", "touch: /x: Read-only file system\n"},
        {{0}, "touch /mark; ls /mark", "/mark\n"},
        {{0}, "test -e /mark || echo fresh", "fresh\n"},
        {{.pids_limit = 9}, "cd /sys/fs/cgroup; cat pids.max pids/pids.max 2>&-", "9\n"},
        {{.layers = LIST(rig.busybox, rig.patch)}, "cat /etc/motd; which yes", "patch\n"},
        {{.layers = LIST(rig.busybox, rig.patch, rig.busybox)}, "cat /etc/motd", "base\n"},
        {{0}, "printf 'no newline'", "no newline\n"},
    };
    struct rig_pod pod;
    rig_pod_create(&pod, POD(.hostname = "web", .hosts = "1.2.3.4 alias\n",
                             .resolv_conf = "nameserver 9.9.9.9\n",
                             .sysctls = LIST("net.ipv4.tcp_fin_timeout=17")));
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(free_drop) char *got = rig_run(&pod, rows[i].spec, rows[i].script);
        if (!text_eq(got, rows[i].want))
            fail_msg("row %zu, `%s`: got \"%s\"", i, rows[i].script, got);
    }
    rig_pod_remove(&pod);
}

static void test_start_failures_say_why(void **state)
{
    const struct keeper_mount unknown = {"nope", "/v"}, climbing = {"v", "/v", "a/../.."};
    const struct {
        struct keeper_container_spec spec;
        const char *want;
    } rows[] = {
        {{.args = LIST("/absent")}, "`/absent` not found"},
        {{.args = LIST("")}, "no command"},
        {{.user = "nobody"}, "not in the image's /etc/passwd"},
        {{.group = "wheel"}, "not in the image's /etc/group"},
        {{.non_root = true}, "runAsNonRoot"},
        {{.cap_add = LIST("FLY")}, "\"FLY\" is not a capability"},
        {{.layers = LIST(MISSING_LAYER)}, "is not unpacked"},
        {{.layers = LIST("sha256:../../x")}, "not a sha256 diff ID"},
        {{.name = "../x"}, "cannot name a container"},
        {{.mounts = &unknown, .mount_count = 1}, "no volume named nope"},
        {{.mounts = &climbing, .mount_count = 1}, "without \"..\""},
        {{.memory_limit_bytes = -1}, "the memory limit"},
    };
    struct rig_pod pod;
    rig_pod_create(&pod, POD());
    for (size_t i = 0; i < countof(rows); i++) {
        rig_start(&pod, rows[i].spec, "true");
        rig_wait(&pod.started, rows[i].want);
    }
    start_idle(&pod, CONTAINER());
    rig_start(&pod, CONTAINER(), "true");
    rig_wait(&pod.started, "still running");
    rig_pod_remove(&pod);
}

static void test_bad_pods_are_refused(void **state)
{
    const struct keeper_file escaping = {"a/../../b"}, reserved = {"..data/x"};
    scoped(free_drop) char *huge = xcalloc(1, 17 << 20);
    const struct keeper_file too_large = {"a", {huge, 17 << 20}};
    const struct {
        struct keeper_volume volume;
        const char *want;
    } rows[] = {
        {{"v", .files = &escaping, .file_count = 1}, "without \"..\""},
        {{"v", .files = &reserved, .file_count = 1}, "not allowed"},
        {{"v", .files = &too_large, .file_count = 1}, "larger than 16 MiB"},
        {{"a/b", KEEPER_VOLUME_DISK}, "cannot name a volume"},
        {{"v", KEEPER_VOLUME_CLAIM, .source = ".."}, "cannot name a claim"},
        {{"v", KEEPER_VOLUME_HOST, .source = "etc"}, "must be an absolute path"},
    };
    struct rig_pod pod, twin;
    for (size_t i = 0; i < countof(rows); i++) {
        rig_pod_create(&pod, POD(.volumes = &rows[i].volume, .volume_count = 1));
        rig_start(&pod, CONTAINER(), "true");
        rig_wait(&pod.created, rows[i].want);
        rig_wait(&pod.started, "no sandbox");
        rig_pod_remove(&pod);
    }
    rig_pod_create(&pod, POD(.sysctls = LIST("kernel.core_pattern=x")));
    rig_wait(&pod.created, "sysctl kernel.core_pattern is not");
    rig_pod_remove(&pod);

    rig_pod_create(&pod, POD());
    start_idle(&pod, CONTAINER());
    rig_pod_create(&twin, POD(.uid = pod.uid));
    rig_wait(&twin.created, "exists already");
    rig_pod_remove(&twin);
    rig_expect(&pod, "echo alive", "alive\n");
    rig_pod_remove(&pod);
}

static void test_exits(void **state)
{
    struct rig_pod pod;
    rig_pod_create(&pod, POD());
    free(rig_run(&pod, CONTAINER(.user = "app", .termination_path = "/dev/termination-log"),
                 "printf why > /dev/termination-log; exit 3"));
    assert_int_equal(pod.exit.code, 3);
    assert_false(pod.exit.oom_killed);
    assert_string_equal(pod.exit.message, "why");

    rig_start(&pod, CONTAINER(), IDLE);
    keeper_container_signal(pod.handle, "main", SIGKILL); /* while it is still starting */
    rig_wait(&pod.started, NULL);
    rig_await(&pod.ended);
    assert_int_equal(pod.exit.code, 137);
    assert_int_equal(pod.exit.signal, SIGKILL);

    free(rig_run(&pod, CONTAINER(.memory_limit_bytes = 16 << 20),
                 "exec dd if=/dev/zero of=/dev/null bs=64M count=1"));
    assert_int_equal(pod.exit.code, 137);
    assert_true(pod.exit.oom_killed);

    struct keeper_usage usage;
    assert_true(keeper_pod_usage(rig.keeper, pod.uid, &usage));
    assert_true(usage.cpu_us > 0);
    rig_pod_remove(&pod);
    assert_false(keeper_pod_usage(rig.keeper, pod.uid, &usage));
}

static void test_logs(void **state)
{
    struct rig_pod pod;
    rig_pod_create(&pod, POD());
    scoped(free_drop) char *line = rig_run(&pod, CONTAINER(), "printf '%040000d\\n' 7 >&2");
    assert_int_equal(strlen(line), 40001);
    assert_true(text_has_suffix(line, "007\n"));

    scoped(free_drop) char *newest = rig_run(
        &pod, CONTAINER(.run = 1), "head -c 11000000 /dev/zero | tr '\\0' x; echo; echo end");
    assert_true(text_has_suffix(newest, "x\nend\n") && strlen(newest) < 1 << 20);
    assert_true(log_exists(&pod, 0, "") && log_exists(&pod, 1, ".1"));
    free(rig_run(&pod, CONTAINER(.run = 2), "true"));
    assert_true(!log_exists(&pod, 0, "") && log_exists(&pod, 1, ""));
    rig_pod_remove(&pod);
    assert_false(log_exists(&pod, 2, ""));
}

static void test_exec(void **state)
{
    struct rig_pod pod;
    struct rig_exec exec;
    rig_pod_create(&pod, POD());
    start_idle(&pod, CONTAINER(.user = "app", .env = LIST("A=1"), .cwd = "/etc"));
    rig_expect(&pod, "echo $A $(id -u) $(pwd) $(hostname); grep -c 'Seccomp:.2' /proc/self/status",
               "1 1000 /etc pod\n1\n");
    rig_expect(&pod, "cmp /proc/1/cgroup /proc/self/cgroup && echo same", "same\n");

    rig_exec(&pod, LIST("sh", "-c", "yes | head -c 200000 >&2; exit 5"), 50000, &exec);
    rig_wait(&exec.verdict, NULL);
    assert_int_equal(exec.result.code, 5);
    assert_int_equal(strlen(exec.output), 10240);

    rig_exec(&pod, LIST("sh", "-c", "sleep 99; true"), 20, &exec);
    rig_wait(&exec.verdict, NULL);
    assert_true(exec.result.timed_out);
    rig_expect(&pod, "while ps | grep -q 'sleep 9[9]'; do usleep 10000; done", "");

    rig_exec(&pod, LIST("/absent"), 50000, &exec);
    rig_wait(&exec.verdict, "`/absent` not found");

    keeper_container_signal(pod.handle, "main", SIGTERM);
    rig_await(&pod.ended);
    assert_int_equal(pod.exit.code, 7);
    rig_exec(&pod, LIST("true"), 50000, &exec);
    rig_wait(&exec.verdict, "not running");
    rig_pod_remove(&pod);
}

static void test_volume_of_files(void **state)
{
    const struct keeper_file first[] = {{"a", SLICE("1"), 0400}, {"d/b", SLICE("2"), 0755}};
    const struct keeper_file second[] = {{"a", SLICE("3"), 0400}, {"c", SLICE("4"), 0444}};
    const struct keeper_volume volume = {"files", .files = first, .file_count = 2};
    const struct keeper_mount mounts[] = {{"files", "/v"}, {"files", "/etc/motd", "a"}};
    struct rig_pod pod;
    rig_pod_create(
        &pod, POD(.volumes = &volume, .volume_count = 1, .has_fs_group = true, .fs_group = 33));
    start_idle(&pod, CONTAINER(.user = "app", .mounts = mounts, .mount_count = 2));
    rig_expect(&pod, "cd /v; cat a d/b /etc/motd; stat -Lc ' %a %g' a d/b",
               "121 440 33\n 755 33\n");
    rig_expect(&pod, "grep -c ' /v tmpfs ro' /proc/mounts", "1\n");

    struct rig_verdict updated = {0};
    keeper_volume_update(pod.handle, "files", second, 2, rig_done, &updated);
    rig_wait(&updated, NULL);
    rig_expect(&pod, "cd /v; ls; cat a c /etc/motd; ls -A | wc -l", "a\nc\n3414\n");
    rig_pod_remove(&pod);
}

static void test_folder_volumes(void **state)
{
    scoped(free_drop) char *host = xasprintf("%s/on-host", keeper_info(rig.keeper)->state_dir);
    const struct keeper_volume volumes[] = {
        {"disk", KEEPER_VOLUME_DISK},
        {"memory", KEEPER_VOLUME_MEMORY, .size_bytes = 1 << 20},
        {"claim", KEEPER_VOLUME_CLAIM, .source = "data"},
        {"host", KEEPER_VOLUME_HOST, .source = host, .host_type = "DirectoryOrCreate"},
    };
    const struct keeper_mount mounts[] = {{"memory", "/d/m"},
                                          {"disk", "/d"},
                                          {"claim", "/c", "x/y"},
                                          {"host", "/h", NULL, true},
                                          {"disk", "/out", "link"}};
    const struct keeper_pod_spec spec = {.volumes = volumes, .volume_count = countof(volumes)};
    const struct keeper_container_spec container = {
        .user = "app", .mounts = mounts, .mount_count = 4};
    struct rig_pod pod;
    struct rig_verdict removed = {0};
    rig_pod_create(&pod, spec);
    free(rig_run(&pod, container,
                 "for d in /d /d/m /c /dev/shm; do echo $d > $d/f; done; ln -s / /d/link"));
    start_idle(&pod, container);
    rig_expect(&pod, "cat /d/f /d/m/f /c/f /dev/shm/f", "/d\n/d/m\n/c\n/dev/shm\n");
    rig_expect(&pod, "df -k /d/m | awk 'END {print $2}'; grep -c ' /h .* ro,' /proc/mounts",
               "1024\n1\n");
    assert_int_equal(access(host, F_OK), 0);
    rig_start(&pod, CONTAINER(.name = "other", .mounts = mounts, .mount_count = 5), "true");
    rig_wait(&pod.started, "leaves the volume");
    keeper_claim_remove(rig.keeper, "data", rig_done, &removed);
    rig_wait(&removed, "still has the claim");
    rig_pod_remove(&pod);

    static const char *const survivors[] = {"/c\n", ""};
    for (size_t i = 0; i < countof(survivors); i++) {
        rig_pod_create(&pod, spec);
        scoped(free_drop) char *got =
            rig_run(&pod, container, "cat /d/f /d/m/f /c/f /dev/shm/f 2>&-");
        assert_string_equal(got, survivors[i]);
        rig_pod_remove(&pod);
        keeper_claim_remove(rig.keeper, "data", rig_done, &removed);
        rig_wait(&removed, NULL);
    }
}

static void test_shared_processes(void **state)
{
    struct rig_pod pod;
    rig_pod_create(&pod, POD(.share_processes = true));
    start_idle(&pod, CONTAINER());
    scoped(free_drop) char *seen =
        rig_run(&pod, CONTAINER(.name = "other"),
                "sleep 98 & "
                "until ps | grep -m 1 -o 'exit [7]'; do usleep 10000; done; cat /proc/1/comm");
    assert_string_equal(seen, "exit 7\ncatatonit\n");
    rig_expect(&pod, "while ps | grep -q 'sleep 9[8]'; do usleep 10000; done", "");
    rig_pod_remove(&pod);
}

static bool connects(union address address, uint16_t port)
{
    scoped(fd_drop) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    address.v4.sin_port = htons(port);
    return connect(fd, &address.any, sizeof address.v4) == 0;
}

struct port_list {
    bool known;
    char text[64];
};

static void on_ports(void *arg, const struct keeper_port *ports, size_t count)
{
    struct port_list *list = arg;
    list->known = true;
    for (size_t i = 0, len = 0; i < count; i++)
        len += snprintf(list->text + len, sizeof list->text - len, "%u%s ", ports[i].port,
                        ports[i].loopback_only ? "L" : "");
}

static void test_ports_and_loopback(void **state)
{
    struct rig_pod pod, neighbour;
    rig_pod_create(&pod, POD());
    rig_start(&pod, CONTAINER(.user = "app"), "httpd -p 127.0.0.1:3000; httpd -p 80; " IDLE);
    rig_wait(&pod.started, NULL);
    rig_expect(&pod, "until nc localhost 80; do usleep 10000; done 2>&-", "");
    struct port_list list = {0};
    keeper_pod_ports(pod.handle, on_ports, &list);
    rig_await(&list.known);
    assert_string_equal(list.text, "80 3000L ");
    assert_true(connects(pod.address, 80));
    assert_false(connects(pod.address, 3000));

    struct rig_verdict exposed = {0};
    keeper_pod_expose_loopback(pod.handle, 3000, rig_done, &exposed);
    rig_wait(&exposed, NULL);
    assert_true(connects(pod.address, 3000));

    scoped(free_drop) char *script =
        xasprintf("for port in 80 3000; do nc %s $port 2>&- && echo $port; done",
                  address_format_ip(&pod.address).text);
    rig_pod_create(&neighbour, POD());
    scoped(free_drop) char *reached = rig_run(&neighbour, CONTAINER(), script);
    assert_string_equal(reached, "80\n");
    rig_pod_remove(&neighbour);
    rig_pod_remove(&pod);
}

struct listener {
    struct rig_verdict verdict;
    int fd;
};

static void on_listening(void *arg, int fd, const struct err *failure)
{
    struct listener *listener = arg;
    listener->fd = fd;
    rig_done(&listener->verdict, failure);
}

static void expect_connection(int listener)
{
    assert_int_equal(poll(&(struct pollfd){listener, POLLIN}, 1, 50000), 1);
    assert_int_equal(close(accept(listener, NULL, NULL)), 0);
}

static void test_cluster_ips(void **state)
{
    const struct keeper_info *info = keeper_info(rig.keeper);
    union address address = info->bridge;
    struct listener listener = {0};
    address.v4.sin_port = htons(543);
    keeper_service_listen(rig.keeper, &address, on_listening, &listener);
    rig_wait(&listener.verdict, "the range of cluster IPs");

    address.v4.sin_addr.s_addr = htonl(info->service_network + 5);
    keeper_service_listen(rig.keeper, &address, on_listening, &listener);
    rig_wait(&listener.verdict, NULL);
    assert_true(connects(address, 543));
    expect_connection(listener.fd);
    assert_false(connects(address, 544));

    struct rig_pod pod;
    scoped(free_drop) char *script =
        xasprintf("ip=%s; nc $ip 544 || nc $ip 543", address_format_ip(&address).text);
    rig_pod_create(&pod, POD());
    rig_start(&pod, CONTAINER(), script);
    expect_connection(listener.fd);
    rig_pod_remove(&pod);
    close(listener.fd);
}

static void test_layers(void **state)
{
    struct rig_verdict first = {0}, second = {0};
    keeper_layer_unpack(rig.keeper, MISSING_LAYER, rig_open_blob(rig.patch), rig_done, &first);
    rig_wait(&first, "sha256:");
    assert_false(keeper_layer_present(rig.keeper, MISSING_LAYER));

    struct rig_pod pod;
    rig_pod_create(&pod, POD());
    start_idle(&pod, CONTAINER());
    keeper_layers_prune(rig.keeper, LIST(rig.patch), rig_done, &first);
    rig_wait(&first, NULL);
    assert_true(keeper_layer_present(rig.keeper, rig.patch));
    keeper_layers_prune(rig.keeper, NULL, rig_done, &first);
    rig_wait(&first, NULL);
    assert_true(keeper_layer_present(rig.keeper, rig.busybox));
    assert_false(keeper_layer_present(rig.keeper, rig.patch));
    rig_pod_remove(&pod);

    keeper_layer_unpack(rig.keeper, rig.patch, rig_open_blob(rig.patch), rig_done, &first);
    keeper_layer_unpack(rig.keeper, rig.patch, rig_open_blob(rig.patch), rig_done, &second);
    rig_wait(&first, NULL);
    rig_wait(&second, NULL);
    assert_true(keeper_layer_present(rig.keeper, rig.patch));
}

/* Each pod is removed at another stage of its start. The last is left for the keeper's own end. */
static void test_removal_at_any_moment(void **state)
{
    static struct rig_pod pods[12];
    for (size_t i = 0; i < countof(pods); i++) {
        rig_pod_create(&pods[i], POD(.share_processes = i % 3 == 0));
        rig_start(&pods[i], CONTAINER(), IDLE);
        usleep(i * 1500);
        if (i + 1 < countof(pods))
            rig_pod_remove(&pods[i]);
    }
}

static void test_the_server_is_confined(void **state)
{
    const struct keeper_info *info = keeper_info(rig.keeper);
    scoped(free_drop) char *own = xasprintf("%s/file", info->state_dir);
    scoped(free_drop) char *claims = xasprintf("%s/keeper/claims", info->data_dir);
    scoped(err_fini) struct err err = {0};
    assert_true(file_write(AT_FDCWD, own, SLICE("x"), 0600, &err));
    assert_true(access(info->data_dir, W_OK) < 0 && access(claims, R_OK) < 0);
    assert_true(access("/tmp", W_OK) < 0 && access("/dev/shm", W_OK) < 0);
    assert_true(kill(info->pid, 0) < 0 && errno == EPERM);
    /* On a descriptor that is not open, the kernel's own answer would be EBADF. */
    assert_true(ioctl(-1, TIOCSTI, "") < 0 && errno == EPERM);
    assert_true(unshare(CLONE_NEWUSER) < 0 && errno == EPERM);
}

static int run_all(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_server_is_confined),
        cmocka_unit_test(test_what_a_container_sees),
        cmocka_unit_test(test_start_failures_say_why),
        cmocka_unit_test(test_bad_pods_are_refused),
        cmocka_unit_test(test_exits),
        cmocka_unit_test(test_logs),
        cmocka_unit_test(test_exec),
        cmocka_unit_test(test_volume_of_files),
        cmocka_unit_test(test_folder_volumes),
        cmocka_unit_test(test_shared_processes),
        cmocka_unit_test(test_ports_and_loopback),
        cmocka_unit_test(test_cluster_ips),
        cmocka_unit_test(test_layers),
        cmocka_unit_test(test_removal_at_any_moment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void)
{
    return rig_main(run_all);
}
