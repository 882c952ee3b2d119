/* The profile allows what the defaults of Docker and containerd allow. A call that it does not name
 * fails with ENOSYS, so that programs which know newer ones fall back as on an older kernel. */
#include "node/keeper/syscalls.h"

#include <errno.h>
#include <linux/capability.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/encode.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"

enum {
    MAX_FILTER_BYTES = 64 << 10,
    NAMESPACE_FLAGS = CLONE_NEWNS | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID |
                      CLONE_NEWNET | CLONE_NEWCGROUP,
};

static const char *const allowed[] = {
    /* files */
    "access cachestat chdir chmod chown chown32 close close_range copy_file_range creat dup dup2 "
    "dup3 faccessat faccessat2 fadvise64 fadvise64_64 fallocate fchdir fchmod fchmodat fchmodat2 "
    "fchown fchown32 fchownat fcntl fcntl64 fdatasync flock fstat fstat64 fstatat64 fstatfs "
    "fstatfs64 fsync ftruncate ftruncate64 futimesat getcwd getdents getdents64 ioctl lchown "
    "lchown32 link linkat _llseek lseek lstat lstat64 mkdir mkdirat mknod mknodat "
    "name_to_handle_at newfstatat open openat openat2 pipe pipe2 pread64 preadv preadv2 pwrite64 "
    "pwritev pwritev2 read readahead readlink readlinkat readv rename renameat renameat2 rmdir "
    "sendfile sendfile64 splice stat stat64 statfs statfs64 statx symlink symlinkat sync "
    "sync_file_range sync_file_range2 syncfs tee truncate truncate64 umask unlink unlinkat utime "
    "utimensat utimensat_time64 utimes vmsplice write writev",
    /* extended attributes */
    "fgetxattr flistxattr fremovexattr fsetxattr getxattr getxattrat lgetxattr listxattr "
    "listxattrat llistxattr lremovexattr lsetxattr removexattr removexattrat setxattr setxattrat",
    /* waiting for events */
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 "
    "fanotify_mark inotify_add_watch inotify_init inotify_init1 inotify_rm_watch io_cancel "
    "io_destroy io_getevents io_pgetevents io_pgetevents_time64 io_setup io_submit _newselect poll "
    "ppoll ppoll_time64 pselect6 pselect6_time64 select",
    /* memory */
    "brk madvise map_shadow_stack membarrier memfd_create memfd_secret mincore mlock mlock2 "
    "mlockall mmap mmap2 mprotect mremap mseal msync munlock munlockall munmap pkey_alloc "
    "pkey_free pkey_mprotect remap_file_pages",
    /* processes and threads */
    "execve execveat exit exit_group fork futex futex_requeue futex_time64 futex_wait futex_waitv "
    "futex_wake get_robust_list get_thread_area getpgid getpgrp getpid getppid getsid gettid "
    "pidfd_open prctl process_mrelease process_vm_readv process_vm_writev ptrace restart_syscall "
    "rseq set_robust_list set_thread_area set_tid_address setpgid setsid vfork wait4 waitid "
    "waitpid",
    /* scheduling and resources */
    "getcpu getpriority getrlimit getrusage ioprio_get ioprio_set prlimit64 sched_get_priority_max "
    "sched_get_priority_min sched_getaffinity sched_getattr sched_getparam sched_getscheduler "
    "sched_rr_get_interval sched_rr_get_interval_time64 sched_setaffinity sched_setattr "
    "sched_setparam sched_setscheduler sched_yield setpriority setrlimit times ugetrlimit",
    /* signals */
    "kill pause pidfd_send_signal rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo "
    "rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_sigtimedwait_time64 rt_tgsigqueueinfo "
    "sigaltstack signalfd signalfd4 sigprocmask sigreturn tgkill tkill",
    /* credentials, and restricting oneself further */
    "capget capset getegid getegid32 geteuid geteuid32 getgid getgid32 getgroups getgroups32 "
    "getresgid getresgid32 getresuid getresuid32 getuid getuid32 landlock_add_rule "
    "landlock_create_ruleset landlock_restrict_self seccomp setfsgid setfsgid32 setfsuid "
    "setfsuid32 setgid setgid32 setgroups setgroups32 setregid setregid32 setresgid setresgid32 "
    "setresuid setresuid32 setreuid setreuid32 setuid setuid32",
    /* time; the kernel itself refuses to adjust the clock without CAP_SYS_TIME */
    "adjtimex alarm clock_adjtime clock_adjtime64 clock_getres clock_getres_time64 clock_gettime "
    "clock_gettime64 clock_nanosleep clock_nanosleep_time64 getitimer gettimeofday nanosleep "
    "setitimer time timer_create timer_delete timer_getoverrun timer_gettime timer_gettime64 "
    "timer_settime timer_settime64 timerfd_create timerfd_gettime timerfd_gettime64 "
    "timerfd_settime timerfd_settime64",
    /* sockets */
    "accept accept4 bind connect getpeername getsockname getsockopt listen recv recvfrom recvmmsg "
    "recvmmsg_time64 recvmsg send sendmmsg sendmsg sendto setsockopt shutdown socketpair",
    /* System V and POSIX IPC */
    "ipc mq_getsetattr mq_notify mq_open mq_timedreceive mq_timedreceive_time64 mq_timedsend "
    "mq_timedsend_time64 mq_unlink msgctl msgget msgrcv msgsnd semctl semget semop semtimedop "
    "semtimedop_time64 shmat shmctl shmdt shmget",
    /* the machine, and single architectures */
    "getrandom sysinfo uname arch_prctl modify_ldt arm_fadvise64_64 arm_sync_file_range breakpoint "
    "cacheflush set_tls riscv_flush_icache riscv_hwprobe",
};

/* These fail with EPERM whatever the capabilities. */
static const char refused[] =
    "add_key io_uring_enter io_uring_register io_uring_setup kexec_file_load kexec_load keyctl "
    "migrate_pages move_pages pivot_root request_key swapoff swapon uselib userfaultfd";

/* These fail with EPERM unless the container has the capability, or the other one. */
static const struct gate {
    int capability, other;
    const char *calls;
} gates[] = {
    {CAP_SYS_ADMIN, CAP_SYS_ADMIN,
     "fanotify_init fsconfig fsmount fsopen fspick lookup_dcookie mount mount_setattr move_mount "
     "open_tree quotactl quotactl_fd setdomainname sethostname setns umount umount2 unshare"},
    {CAP_BPF, CAP_SYS_ADMIN, "bpf"},
    {CAP_PERFMON, CAP_SYS_ADMIN, "perf_event_open"},
    {CAP_SYSLOG, CAP_SYS_ADMIN, "syslog"},
    {CAP_DAC_READ_SEARCH, CAP_DAC_READ_SEARCH, "open_by_handle_at"},
    {CAP_SYS_BOOT, CAP_SYS_BOOT, "reboot"},
    {CAP_SYS_CHROOT, CAP_SYS_CHROOT, "chroot"},
    {CAP_SYS_MODULE, CAP_SYS_MODULE, "delete_module finit_module init_module"},
    {CAP_SYS_NICE, CAP_SYS_NICE, "get_mempolicy mbind set_mempolicy set_mempolicy_home_node"},
    {CAP_SYS_PACCT, CAP_SYS_PACCT, "acct"},
    {CAP_SYS_PTRACE, CAP_SYS_PTRACE, "kcmp pidfd_getfd process_madvise"},
    {CAP_SYS_RAWIO, CAP_SYS_RAWIO, "ioperm iopl"},
    {CAP_SYS_TIME, CAP_SYS_TIME, "clock_settime clock_settime64 settimeofday stime"},
    {CAP_SYS_TTY_CONFIG, CAP_SYS_TTY_CONFIG, "vhangup"},
};

static bool opens(const struct gate *gate, uint64_t capabilities)
{
    return (capabilities >> gate->capability | capabilities >> gate->other) & 1;
}

/* Adds a rule that allows the calls or fails them with EPERM, and returns it. */
static json_t *add_calls(json_t *rules, bool allow, const char *calls)
{
    json_t *names = json_array();
    for (struct slice rest = slice_of(calls); rest.len;) {
        struct slice name = slice_cut(&rest, ' ');
        json_array_append_new(names, json_stringn(name.data, name.len));
    }
    json_t *rule = json_pack("{s:o, s:s, s:o*}", "names", names, "action",
                             allow ? "SCMP_ACT_ALLOW" : "SCMP_ACT_ERRNO", "errnoRet",
                             allow ? NULL : json_integer(EPERM));
    json_array_append_new(rules, rule);
    return rule;
}

static const char *const comparisons[] = {
    [SCMP_CMP_LT] = "SCMP_CMP_LT",
    [SCMP_CMP_EQ] = "SCMP_CMP_EQ",
    [SCMP_CMP_MASKED_EQ] = "SCMP_CMP_MASKED_EQ", /* none of the value's bits is set */
};

/* Compares the call's first argument. */
static void allow_if(json_t *rules, const char *call, enum scmp_compare how, json_int_t value)
{
    obj_set(add_calls(rules, true, call), "args",
            json_pack("[{s:i, s:s, s:I}]", "index", 0, "op", comparisons[how], "value", value));
}

static void add_conditional_calls(json_t *rules, bool admin)
{
    /* PER_LINUX, PER_LINUX32, either with UNAME26, and the query. */
    static const uint32_t personas[] = {0x0, 0x8, 0x20000, 0x20008, 0xffffffff};
    for (size_t i = 0; i < countof(personas); i++)
        allow_if(rules, "personality", SCMP_CMP_EQ, personas[i]);
    /* AF_VSOCK reaches the hypervisor from any network namespace. Families above it are allowed one
     * by one, since the kernel ignores the upper half of the argument. */
    allow_if(rules, "socket", SCMP_CMP_LT, AF_VSOCK);
    for (int family = AF_VSOCK + 1; family < AF_MAX; family++)
        allow_if(rules, "socket", SCMP_CMP_EQ, family);
    /* A filter cannot see the flags of clone3, whose ENOSYS makes the C library use clone. */
    if (admin)
        add_calls(rules, true, "clone clone3");
    else
        allow_if(rules, "clone", SCMP_CMP_MASKED_EQ, NAMESPACE_FLAGS);
}

struct companion {
    uint32_t native, token;
    const char *name;
};

/* The 32-bit architecture whose programs this machine runs too, if any. */
static const struct companion *find_companion(void)
{
    static const struct companion all[] = {
        {SCMP_ARCH_X86_64, SCMP_ARCH_X86, "SCMP_ARCH_X86"},
        {SCMP_ARCH_AARCH64, SCMP_ARCH_ARM, "SCMP_ARCH_ARM"},
    };
    for (size_t i = 0; i < countof(all); i++)
        if (all[i].native == seccomp_arch_native())
            return &all[i];
    return NULL;
}

json_t *syscalls_profile(uint64_t capabilities)
{
    json_t *rules = json_array();
    for (size_t i = 0; i < countof(allowed); i++)
        add_calls(rules, true, allowed[i]);
    for (size_t i = 0; i < countof(gates); i++)
        add_calls(rules, opens(&gates[i], capabilities), gates[i].calls);
    add_calls(rules, false, refused);
    add_conditional_calls(rules, capabilities >> CAP_SYS_ADMIN & 1);
    const struct companion *companion = find_companion();
    return json_pack("{s:s, s:i, s:[s*], s:o}", "defaultAction", "SCMP_ACT_ERRNO",
                     "defaultErrnoRet", ENOSYS, "architectures", companion ? companion->name : NULL,
                     "syscalls", rules);
}

/* A name that this libseccomp does not know is left out. Returns 0 or a negative errno. */
static int compile_rule(scmp_filter_ctx filter, const json_t *rule)
{
    const json_t *argument = json_array_get(obj_get(rule, "args"), 0);
    struct scmp_arg_cmp condition = {.datum_a = obj_int(argument, "value", 0)};
    for (size_t i = 0; argument && i < countof(comparisons); i++)
        if (text_eq(comparisons[i], obj_str(argument, "op")))
            condition.op = i;
    uint32_t action = obj_get(rule, "errnoRet") ? SCMP_ACT_ERRNO(EPERM) : SCMP_ACT_ALLOW;
    int failure = 0;
    obj_each(name, obj_get(rule, "names")) {
        int number = seccomp_syscall_resolve_name(json_string_value(name));
        if (number != __NR_SCMP_ERROR && !failure)
            failure = seccomp_rule_add_array(filter, action, number, argument != NULL, &condition);
    }
    return failure;
}

static int add_rules(scmp_filter_ctx filter, uint64_t capabilities)
{
    json_auto_t *profile = syscalls_profile(capabilities);
    const struct companion *companion = find_companion();
    int failure = seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2); /* a binary tree */
    if (!failure && companion)
        failure = seccomp_arch_add(filter, companion->token);
    obj_each(rule, obj_get(profile, "syscalls"))
        failure = failure ?: compile_rule(filter, rule);
    return failure;
}

static bool compile(uint64_t capabilities, struct buf *text, struct err *err)
{
    scoped(fd_drop) int file = memfd_create("seccomp", MFD_CLOEXEC);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int failure = filter ? add_rules(filter, capabilities) : -ENOMEM;
    failure = failure ?: seccomp_export_bpf(filter, file);
    seccomp_release(filter);
    if (failure)
        return err_set(err, ERR_SYSTEM, "cannot compile the seccomp profile: %s",
                       strerror(-failure));
    scoped(buf_fini) struct buf program = {0};
    lseek(file, 0, SEEK_SET);
    if (!fd_read_all(file, MAX_FILTER_BYTES, &program, err))
        return false;
    base64_encode(text, program.data, program.len);
    return true;
}

char *syscalls_filter(uint64_t capabilities, struct err *err)
{
    unsigned variant = 0;
    for (size_t i = 0; i < countof(gates); i++)
        variant |= (unsigned)opens(&gates[i], capabilities) << i;
    scoped(free_drop) char *path = xasprintf("run/seccomp-%x", variant);
    scoped(free_drop) char *draft = xasprintf("%s.%d", path, getpid());
    scoped(buf_fini) struct buf text = {0};
    if (access(path, F_OK) == 0)
        return file_read(AT_FDCWD, path, 2 * MAX_FILTER_BYTES, &text, err) ? buf_take(&text) : NULL;
    if (!compile(capabilities, &text, err) ||
        !file_write(AT_FDCWD, draft, buf_slice(&text), 0600, err))
        return NULL;
    rename(draft, path);
    return buf_take(&text);
}
