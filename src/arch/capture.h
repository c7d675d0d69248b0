#pragma once

#include "arch/regs.h"

// Stores REGS_AT_CALL as they will be when this call returns. Only the client has it.
void regs_capture(struct regs *regs);
