"""Compile the kernels of the modules named in the arguments, beside a search that needs them.

numba compiles one function at a time in a process. This one ends when its standard input closes.
"""

import os
import sys
import threading
from contextlib import suppress

if __name__ == "__main__":
    threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0)), daemon=True).start()
    from smoteopt_ray import kernels

    for name in sys.argv[1:]:
        for kernel in vars(getattr(kernels, name)).values():
            if isinstance(kernel, kernels.compiler.Kernel):
                with suppress(TimeoutError):  # another process is compiling it
                    kernel.load(timeout=0)
