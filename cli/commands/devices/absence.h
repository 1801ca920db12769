/* Finds out why there is no OpenCL device. */
#ifndef CLI_COMMANDS_DEVICES_ABSENCE_H
#define CLI_COMMANDS_DEVICES_ABSENCE_H

#include "cli/cli.h"

/* If `cli->err` says that there is none, adds a line for each driver and each GPU of this machine.
 */
void explain_absent_devices(struct cli *cli);

#endif
