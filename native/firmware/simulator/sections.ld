/* For both simulators. The link defines board_vectors, where the processor finds them, and board_stack_bytes.
 * The boards' own memories are small, so their large external one stands for both flash and RAM. */
ENTRY(board_start)

MEMORY {
  flash (rx) : ORIGIN = 0x60001000, LENGTH = 32M
  ram (rw) : ORIGIN = 0x63000000, LENGTH = 48M
}

SECTIONS {
  .vectors board_vectors : { KEEP(*(.vectors)) }
  .text : { *(.literal .literal.* .text .text.*) *(.rodata .rodata.*) . = ALIGN(4); } > flash
  .stack (NOLOAD) : { board_stack_bottom = .; . += board_stack_bytes; board_stack_top = .; } > ram
  .data : { board_data = .; *(.data .data.*) . = ALIGN(4); board_data_end = .; } > ram AT > flash
  .bss (NOLOAD) : { board_bss = .; *(.bss .bss.* COMMON) . = ALIGN(16); board_bss_end = .; } > ram AT > ram
  board_data_source = LOADADDR(.data);
  board_probe = board_bss_end;
  /DISCARD/ : { *(.ARM.exidx* .ARM.extab* .eh_frame*) }
}
