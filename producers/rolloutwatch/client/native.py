"""Joins calls of the C library into one native function, which can run where Python cannot.

That is inside a signal handler, and on a thread while another holds the GIL. `ctypes` takes the GIL back after every
call, and a compiled extension would have to be built for each trainer's platform.
"""

import ctypes
import mmap
import os
import struct
import sys
from collections.abc import Callable, Sequence
from typing import Any

Call = Sequence[int]
"""The address of a function, and up to three integers or addresses to call it with."""


def _x86_64(calls: Sequence[Call]) -> bytes:
    code = b"\xf3\x0f\x1e\xfa\x50"  # endbr64; push rax, which aligns the stack
    for call in calls:
        for register, value in zip((0xB8, 0xBF, 0xBE, 0xBA), call, strict=False):
            code += struct.pack("<BBQ", 0x48, register, value)  # mov rax, rdi, rsi and rdx
        code += b"\xff\xd0"  # call rax
    return code + b"\x58\xc3"  # pop rax; ret


def _aarch64(calls: Sequence[Call]) -> bytes:
    words = [0xA9BF7BFD]  # stp x29, x30, [sp, -16]!
    for call in calls:
        for register, value in zip((16, 0, 1, 2), call, strict=False):
            # movk, for each quarter of the register
            words += [0xF2800000 | part << 21 | (value >> 16 * part & 0xFFFF) << 5 | register for part in range(4)]
        words.append(0xD63F0200)  # blr x16
    words += [0xA8C17BFD, 0xD65F03C0]  # ldp x29, x30, [sp], 16; ret
    return struct.pack(f"<{len(words)}I", *words)


_ASSEMBLERS: dict[str, Callable[[Sequence[Call]], bytes]] = {"x86_64": _x86_64, "aarch64": _aarch64}


class Library:
    """The C library. Raises OSError where there is none that this knows how to call.

    Nothing that it hands out is ever freed, since a signal may come after the interpreter has gone.
    """

    def __init__(self) -> None:
        machine = os.uname().machine if sys.platform == "linux" and hasattr(os, "uname") else ""
        if machine not in _ASSEMBLERS or sys.maxsize < 2**32:
            raise OSError("only 64-bit Linux on x86 or ARM is supported")
        self._assemble = _ASSEMBLERS[machine]
        self._library = ctypes.PyDLL(None)

    def address(self, name: str) -> int:
        return ctypes.cast(getattr(self._library, name), ctypes.c_void_p).value or 0

    def call(self, name: str, *arguments: int) -> int:
        """Keeps the GIL meanwhile. Returns the function's `int`."""
        return int(getattr(self._library, name)(*map(ctypes.c_void_p, arguments)))

    def wait(self, name: str, *arguments: int) -> int:
        """The same for a function that blocks."""
        return int(ctypes.CFUNCTYPE(ctypes.c_int)(self.address(name))(*map(ctypes.c_void_p, arguments)))

    def page(self) -> int:
        """Zeroed memory, of which a forked child gets its own copy."""
        memory = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(memory))
        return ctypes.addressof(ctypes.c_char.from_buffer(memory))

    def function(self, *calls: tuple[Any, ...]) -> int:
        """The address of a function that makes these calls in turn. Each is a name and its arguments."""
        code, page = self._assemble([(self.address(name), *arguments) for name, *arguments in calls]), self.page()
        ctypes.memmove(page, code, len(code))
        if self.call("mprotect", page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_EXEC):
            raise OSError("this process may not make memory executable")
        return page
