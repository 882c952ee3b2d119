#include "node/keeper/devices.h"

#include <inttypes.h>
#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

enum {
    ANY = -1
};

#define STANDARD(major, minor)                        \
    {                                                 \
        'c', major, minor, DEVICE_READ | DEVICE_WRITE \
    }

/* As numbered in the kernel's admin-guide/devices.txt. */
static const struct device_rule standard[] = {
    STANDARD(1, 3),     /* null */
    STANDARD(1, 5),     /* zero */
    STANDARD(1, 7),     /* full */
    STANDARD(1, 8),     /* random */
    STANDARD(1, 9),     /* urandom */
    STANDARD(5, 0),     /* tty */
    STANDARD(5, 2),     /* ptmx */
    STANDARD(136, ANY), /* pts */
};

/* The standard rules and then the granted ones. NULL past the last. */
static const struct device_rule *rule_at(struct slice granted, size_t index)
{
    if (index < countof(standard))
        return &standard[index];
    index -= countof(standard);
    const struct device_rule *rules = (const void *)granted.data;
    return index < granted.len / sizeof *rules ? &rules[index] : NULL;
}

bool devices_restrict_v1(const char *cgroup_dir, struct slice granted, struct err *err)
{
    scoped(free_drop) char *deny = xasprintf("%s/devices.deny", cgroup_dir);
    scoped(free_drop) char *allow = xasprintf("%s/devices.allow", cgroup_dir);
    if (!file_write(AT_FDCWD, deny, SLICE("a"), 0, err) ||
        !file_write(AT_FDCWD, allow, SLICE("c *:* m"), 0, err) ||
        !file_write(AT_FDCWD, allow, SLICE("b *:* m"), 0, err))
        return false;
    const struct device_rule *rule;
    for (size_t i = 0; (rule = rule_at(granted, i)); i++) {
        scoped(free_drop) char *minor =
            rule->minor == ANY ? xstrdup("*") : xasprintf("%" PRId64, rule->minor);
        scoped(free_drop) char *line = xasprintf("%c %" PRId64 ":%s %s%sm", rule->type, rule->major,
                                                 minor, rule->access & DEVICE_READ ? "r" : "",
                                                 rule->access & DEVICE_WRITE ? "w" : "");
        if (!file_write(AT_FDCWD, allow, slice_of(line), 0, err))
            return err_wrap(err, "cannot allow the device \"%s\"", line);
    }
    return true;
}

static void emit(struct buf *program, uint8_t code, uint8_t to, uint8_t from, int16_t offset,
                 int32_t value)
{
    const struct bpf_insn instruction = {
        .code = code, .dst_reg = to, .src_reg = from, .off = offset, .imm = value};
    buf_add(program, &instruction, sizeof instruction);
}

static void emit_load(struct buf *program, uint8_t to, size_t field)
{
    emit(program, BPF_LDX | BPF_MEM | BPF_W, to, BPF_REG_1, field, 0);
}

static void emit_skip(struct buf *program, uint8_t test, uint8_t reg, int32_t value, int16_t count)
{
    emit(program, BPF_JMP | test | BPF_K, reg, 0, count, value);
}

/* Two instructions. */
static void emit_verdict(struct buf *program, bool allow)
{
    emit(program, BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, allow);
    emit(program, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

static void compile(struct buf *program, struct slice granted)
{
    enum {
        ACCESS = BPF_REG_2, /* the kind of access << 16 | the kind of device */
        MAJOR = BPF_REG_3,
        MINOR = BPF_REG_4,
    };
    emit_load(program, ACCESS, offsetof(struct bpf_cgroup_dev_ctx, access_type));
    emit_load(program, MAJOR, offsetof(struct bpf_cgroup_dev_ctx, major));
    emit_load(program, MINOR, offsetof(struct bpf_cgroup_dev_ctx, minor));
    emit_skip(program, BPF_JSET, ACCESS, (BPF_DEVCG_ACC_READ | BPF_DEVCG_ACC_WRITE) << 16, 2);
    emit_verdict(program, true);
    const struct device_rule *rule;
    for (size_t i = 0; (rule = rule_at(granted, i)); i++) {
        bool any = rule->minor == ANY;
        int32_t excluded = (rule->type == 'c' ? BPF_DEVCG_DEV_BLOCK : BPF_DEVCG_DEV_CHAR) |
                           (rule->access & DEVICE_READ ? 0 : BPF_DEVCG_ACC_READ << 16) |
                           (rule->access & DEVICE_WRITE ? 0 : BPF_DEVCG_ACC_WRITE << 16);
        emit_skip(program, BPF_JSET, ACCESS, excluded, any ? 3 : 4);
        emit_skip(program, BPF_JNE, MAJOR, (int32_t)rule->major, any ? 2 : 3);
        if (!any)
            emit_skip(program, BPF_JNE, MINOR, (int32_t)rule->minor, 2);
        emit_verdict(program, true);
    }
    emit_verdict(program, false);
}

bool devices_restrict_v2(const char *cgroup_dir, struct slice granted, struct err *err)
{
    scoped(buf_fini) struct buf code = {0};
    compile(&code, granted);
    union bpf_attr attr;
    memset(&attr, 0, sizeof attr);
    attr.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
    attr.insns = (uintptr_t)code.data;
    attr.insn_cnt = code.len / sizeof(struct bpf_insn);
    attr.license = (uintptr_t) "Apache-2.0";
    scoped(fd_drop) int program = syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof attr);
    if (program < 0)
        return err_errno(err, "cannot load the BPF program that limits access to devices");

    scoped(fd_drop) int cgroup = open(cgroup_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    memset(&attr, 0, sizeof attr);
    attr.target_fd = cgroup;
    attr.attach_bpf_fd = program;
    attr.attach_type = BPF_CGROUP_DEVICE;
    attr.attach_flags = BPF_F_ALLOW_OVERRIDE;
    return (cgroup >= 0 && syscall(SYS_bpf, BPF_PROG_ATTACH, &attr, sizeof attr) == 0) ||
           err_errno(err, "cannot limit access to devices in %s", cgroup_dir);
}
