"""The seccomp filter: what Landlock does not cover, or covers only on newer kernels.

It is an allowlist, so a system call that a later Linux kernel adds is denied.
"""

import errno
import fcntl
import mmap
import os
import socket
import termios

import pyseccomp as seccomp
from pyseccomp import EQ, MASKED_EQ, Arg

_ALLOWED_CALLS = """
    read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close close_range
    sendfile copy_file_range dup dup2 dup3 pipe pipe2 fsync fdatasync ftruncate flock fadvise64
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat
    getdents getdents64 getcwd chdir fchdir umask creat mkdir mkdirat rmdir unlink unlinkat
    rename renameat renameat2
    brk munmap mremap mprotect madvise mincore msync membarrier get_mempolicy mbind
    futex set_robust_list rseq set_tid_address arch_prctl exit exit_group restart_syscall wait4
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigtimedwait rt_sigsuspend sigaltstack
    alarm pause setitimer getitimer nanosleep clock_nanosleep clock_gettime clock_getres
    gettimeofday time times getrusage getrlimit sysinfo uname getrandom getcpu
    getpid getppid gettid getuid geteuid getgid getegid getgroups getresuid getresgid getpgrp
    sched_yield sched_getaffinity sched_getparam sched_getscheduler
    sched_get_priority_max sched_get_priority_min
    poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait
    epoll_pwait2 eventfd eventfd2
    bind listen accept accept4 shutdown getsockname getpeername getsockopt setsockopt
    sendto recvfrom recvmsg
"""
# These could reach other files or processes. Copying a file or starting a thread calls them, so
# they report success and do nothing.
_NO_OP_CALLS = """
    chmod fchmod fchmodat chown fchown lchown fchownat utime utimes utimensat futimesat
    listxattr llistxattr flistxattr sched_setscheduler sched_setaffinity setpriority
"""
# Callers fall back to an older call, whose arguments a filter can read.
_ENOSYS_CALLS = "clone3 openat2"

_CLONE_THREAD = 0x10000
_SOCKET_TYPE_MASK = 0xF
_PR_SET_NAME, _PR_GET_NAME = 15, 16
# Not F_SETOWN, which would send signals to another process, nor F_SETLEASE, which would stall it.
_FCNTL_COMMANDS = (
    fcntl.F_DUPFD,
    fcntl.F_DUPFD_CLOEXEC,
    fcntl.F_GETFD,
    fcntl.F_SETFD,
    fcntl.F_GETFL,
    fcntl.F_SETFL,
)
_IOCTL_REQUESTS = (
    termios.TCGETS,
    termios.TIOCGWINSZ,
    termios.FIONBIO,
    termios.FIONREAD,
    termios.FIOCLEX,
    termios.FIONCLEX,
)


def restrict_syscalls() -> None:
    """Load the filter into this process."""
    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))

    def add_rules(action: int, names: str, *conditions: Arg) -> None:
        for name in names.split():
            # Each architecture lacks some of these calls.
            if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) >= 0:
                rules.add_rule(action, name, *conditions)

    def allow_calls(names: str, *conditions: Arg) -> None:
        add_rules(seccomp.ALLOW, names, *conditions)

    allow_calls(_ALLOWED_CALLS)
    add_rules(seccomp.ERRNO(0), _NO_OP_CALLS)
    add_rules(seccomp.ERRNO(errno.ENOSYS), _ENOSYS_CALLS)

    # Before Landlock ABI 3, opening a file to read it could still truncate it.
    for name, flags in (("open", 1), ("openat", 2)):
        allow_calls(name, Arg(flags, MASKED_EQ, os.O_TRUNC, 0))
        for mode in (os.O_WRONLY, os.O_RDWR):
            allow_calls(name, Arg(flags, MASKED_EQ, os.O_ACCMODE, mode))
    # Memory that is both shared and anonymous would count toward no limit.
    for flag in (mmap.MAP_SHARED, mmap.MAP_ANONYMOUS):
        allow_calls("mmap", Arg(3, MASKED_EQ, flag, 0))
    # Threads but no processes, so nothing outlives the run or escapes its limits.
    allow_calls("clone", Arg(0, MASKED_EQ, _CLONE_THREAD, _CLONE_THREAD))
    # The kernel listens for the grader. It never connects, and has no datagram socket to send on.
    stream = Arg(1, MASKED_EQ, _SOCKET_TYPE_MASK, socket.SOCK_STREAM)
    allow_calls("socket socketpair", Arg(0, EQ, socket.AF_UNIX), stream)
    allow_calls("kill tgkill", Arg(0, EQ, os.getpid()))
    allow_calls("prlimit64", Arg(0, EQ, 0))
    for name, argument_index, values in (
        ("fcntl", 1, _FCNTL_COMMANDS),
        ("ioctl", 1, _IOCTL_REQUESTS),
        ("prctl", 0, (_PR_SET_NAME, _PR_GET_NAME)),
    ):
        for value in values:
            allow_calls(name, Arg(argument_index, EQ, value))
    rules.load()
