"""The operators that can be compiled, by family.

To add one, write a function under `@lowers(NAME)` in its family's file, and any new C kernel in
the `.h` beside it. Calls of CMSIS-NN go in `*_cmsis.h`. Files and kernels are found by themselves.
The figures for `instructions` were counted in QEMU, on code from GCC 12 at -O2.
"""
