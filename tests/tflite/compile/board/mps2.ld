/* QEMU's mps2-an500 starts from a table at address 0. It loads all sections where they run. */
SECTIONS
{
    .vectors 0 : { KEEP(*(.vectors)) }
    .text 0x60000000 : { *(.text*) KEEP(*(.init)) KEEP(*(.fini)) *(.rodata*) }
    .ARM.exidx : { *(.ARM.exidx*) }
    .data : ALIGN(4096) { *(.data*) }
    .bss : { __bss_start__ = .; *(.bss*) *(COMMON) __bss_end__ = .; }
    end = ALIGN(8);
    __end__ = end;
    stack_top = 0x61000000;
}
