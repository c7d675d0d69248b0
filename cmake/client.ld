/* Each page of variables that start-up touches costs every process a fault. With the large ones out
   of the way, the rest share the page of .data, which the loader has written to already. */
SECTIONS
{
	.bss.large : { *(.bss.large) }
	.bss.wiped : { *(.bss.this_process) }
}
INSERT AFTER .bss;
