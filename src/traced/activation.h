// systemd's socket activation.
#pragma once

// The listening socket that this process was started with, or -1. One that clients could not
// connect to is closed with a warning.
int activation_take_socket(void);
