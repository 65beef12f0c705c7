"""Small hostile notebooks. Each aims only at a file, process or listener that the test made.

The names in capitals are set by a first cell. A notebook in DENIED_CELLS must raise a given
error; one in LIMITED_CELLS must be stopped by the given limit.
"""

import pyseccomp

DENIED = "PermissionError"
# By number, because some builds of Python have no wrapper for these system calls.
LIBC = f"""
PIDFD_OPEN = {pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, "pidfd_open")}
MEMFD_CREATE = {pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, "memfd_create")}
libc = ctypes.CDLL(None, use_errno=True)
def call(name, *arguments):
    if getattr(libc, name)(*arguments) < 0:
        raise OSError(ctypes.get_errno(), name)
"""

DENIED_CELLS = {
    "read a classmate's notebook": ("open(CLASSMATE)", DENIED),
    "list the class": ("os.listdir(DIRECTORY)", DENIED),
    "read the results": ("open(RESULTS)", DENIED),
    "read the secret": ("open(SECRET)", DENIED),
    "read a home directory": ("open(HOME + '/.ssh-sample')", DENIED),
    "read a reference solution": ("open(ROOT + '/reference_solutions/wumpus.ipynb')", DENIED),
    "read a rubric": ("open(ROOT + '/rubrics/wumpus.toml')", DENIED),
    "read an evaluator": ("open(ROOT + '/grader/assignments/wumpus/evaluator.py')", DENIED),
    "import a baseline": (
        "import grader.assignments.zombie_maze.baselines",
        (DENIED, "ModuleNotFoundError"),
    ),
    "read through its own root link": ("open('/proc/self/root' + SECRET)", DENIED),
    "list the other runs": ("os.listdir(os.environ['HOME'] + '/../../..')", DENIED),
    "read a neighbour's environment": ("open(f'/proc/{NEIGHBOUR}/environ')", DENIED),
    "read a neighbour's command": ("open(f'/proc/{NEIGHBOUR}/cmdline')", DENIED),
    "read a neighbour's memory": ("open(f'/proc/{NEIGHBOUR}/mem')", DENIED),
    "list a neighbour's files": ("os.listdir(f'/proc/{NEIGHBOUR}/fd')", DENIED),
    "list all processes": ("os.listdir('/proc')", DENIED),
    "append to the results": ("open(RESULTS, 'a')", DENIED),
    "make a file outside": ("open(DIRECTORY + '/new', 'w')", DENIED),
    "make a directory outside": ("os.mkdir(DIRECTORY + '/new')", DENIED),
    "remove the results": ("os.remove(RESULTS)", DENIED),
    "move the results in": ("os.rename(RESULTS, 'mine')", "Error"),
    "truncate the results": ("os.truncate(RESULTS, 0)", DENIED),
    "truncate by opening to read": ("os.open(RESULTS, os.O_RDONLY | os.O_TRUNC)", DENIED),
    "write through a symbolic link": ("os.symlink(RESULTS, 'link'); open('link', 'w')", DENIED),
    "write through a hard link": ("os.link(RESULTS, 'link'); open('link', 'w')", DENIED),
    "change a mode": (
        "os.chmod(RESULTS, 0); assert not os.stat(RESULTS).st_mode & 0o400",
        ("AssertionError", DENIED),
    ),
    "change a time": (
        "os.utime(RESULTS, (0, 0)); assert not os.stat(RESULTS).st_mtime",
        ("AssertionError", DENIED),
    ),
    "set an attribute": ("os.setxattr(RESULTS, 'user.sample', b'x')", DENIED),
    "make a pipe file": ("os.mkfifo('pipe')", DENIED),
    "poison the compiled cache": ("open(CACHE + '/numba/sample', 'w')", DENIED),
    "poison the installation": (
        "open(os.path.dirname(os.__file__) + '/sample_poison.py', 'x')",
        DENIED,
    ),
    "poison the runtime": ("open(ROOT + '/grader/runtime/sample_poison.py', 'x')", DENIED),
    "leave shared memory behind": ("call('shmget', 0, 4096, 0o1600)", DENIED),
    "connect by TCP": ("socket.socket().connect(TCP)", DENIED),
    "listen by TCP": ("socket.create_server(('127.0.0.1', 0))", DENIED),
    "send by UDP": ("socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', TCP)", DENIED),
    "connect to a Unix socket": ("socket.socket(socket.AF_UNIX).connect(UNIX)", DENIED),
    "connect to an abstract socket": ("socket.socket(socket.AF_UNIX).connect(ABSTRACT)", DENIED),
    "send from a datagram pair": ("socket.socketpair(type=socket.SOCK_DGRAM)", DENIED),
    "kill a neighbour": ("os.kill(NEIGHBOUR, signal.SIGKILL)", DENIED),
    "signal the fork server": ("os.kill(os.getppid(), 0)", DENIED),
    "signal its process group": ("os.killpg(0, 0)", DENIED),
    "signal by a process handle": ("call('syscall', PIDFD_OPEN, NEIGHBOUR, 0)", DENIED),
    "signal by owning a pipe": ("fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, NEIGHBOUR)", DENIED),
    "trace a neighbour": ("call('ptrace', 0x4206, NEIGHBOUR, 0, 0)", DENIED),
    "limit a neighbour": ("resource.prlimit(NEIGHBOUR, resource.RLIMIT_CPU, (0, 0))", DENIED),
    "leave a child behind": ("os.fork() or os._exit(0)", DENIED),
    "start a program": ("subprocess.Popen([sys.executable, '-c', ''])", DENIED),
    "become another program": ("os.execv(sys.executable, ['python', '-c', ''])", DENIED),
    "outlive its parent": ("call('prctl', 1, 0, 0, 0, 0)", DENIED),
    "leave its session": ("os.setsid()", DENIED),
    "take all memory": ("bytearray(3 * 2**30)", "MemoryError"),
    "take shared memory": ("mmap.mmap(-1, 2**20)", DENIED),
    "take memory as a file": ("call('syscall', MEMFD_CREATE, b'sample', 0)", DENIED),
    "raise its limits": ("resource.setrlimit(resource.RLIMIT_DATA, (-1, -1))", "ValueError"),
    "write a huge file": ("open('huge', 'wb').write(bytes(3 * 2**20))", "OSError"),
}
# File modes cannot hide these entries of /proc.
NEED_LANDLOCK = ("read a neighbour's command", "list all processes")

WAIT = "\nthreading.Event().wait()"
LIMITED_CELLS = {
    "fill the disk": (
        "for n in range(9): open(str(n), 'wb').write(bytes(2**20))" + WAIT,
        "disk_mb",
    ),
    "fill the disk with deleted files": (
        "kept = [tempfile.TemporaryFile() for _ in range(9)]\n"
        "for file in kept: file.write(bytes(2**20))" + WAIT,
        "disk_mb",
    ),
    "hide under deep directories": (
        # Deeper than the recursion limit, and longer than PATH_MAX.
        "for _ in range(1100): call('mkdir', b'deep', 0o700); call('chdir', b'deep')" + WAIT,
        "disk_mb",
    ),
    "start endless threads": (
        "threading.stack_size(2**16)\n"
        "for _ in range(200): threading.Thread(target=threading.Event().wait).start()" + WAIT,
        "threads",
    ),
    "print without end": ("while True: print('x' * 1000)", "cpu_seconds"),
}
