"""On the PYTHONPATH, it takes from each Python process what Linux has and macOS lacks."""

import fcntl
import mmap
import os
import re
import select
import signal
import socket
import sys
import sysconfig

LINUX_ONLY = {
    fcntl: r"F_(ADD|GET)_SEALS|F_[GS]ETPIPE_SZ|F_NOTIFY|F_[GS]ETLEASE",
    mmap: r"MAP_(POPULATE|STACK|DENYWRITE)|MADV_(\w*HUGEPAGE|DO\w*(FORK|DUMP)|REMOVE)",
    os: r"sched_[gs]etaffinity|posix_fa\w+|POSIX_FADV_\w+|fdatasync|memfd_create|pipe2|eventfd\w*"
    r"|timerfd\w+|splice|copy_file_range|getrandom|pidfd_open|\w+xattr|waitid|unshare|setns"
    r"|O_(TMPFILE|DIRECT|PATH|NOATIME)",
    select: r"epoll|EPOLL\w+|POLLRDHUP",
    signal: r"sigtimedwait|sigwaitinfo|pidfd_send_signal|SIGRT\w+|SIGPWR",
    socket: r"TCP_(CORK|KEEPIDLE|QUICKACK|USER_TIMEOUT)|SO_PEERCRED|SOCK_(CLOEXEC|NONBLOCK)",
}


def hide_kernel_files(event, arguments):
    if event in ("open", "os.listdir", "os.scandir"):
        path = str(arguments[0])
        if path.startswith(("/proc/", "/sys/", "/dev/shm")):
            raise FileNotFoundError(2, "No such file or directory", path)
    elif event == "ctypes.dlsym" and str(arguments[1]).startswith(("inotify", "malloc_trim")):
        raise AttributeError(arguments[1])


for module, names in LINUX_ONLY.items():
    for name in filter(re.compile(names).fullmatch, dir(module)):
        delattr(module, name)
sys.addaudithook(hide_kernel_files)
sysconfig.get_config_vars()  # It finds them by the platform's name.
sys.platform = "unix"  # As "darwin", the standard library would import modules that are not built.
