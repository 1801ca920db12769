/* The command's side of --binaries: it has the device's driver build a bundle's kernels, and adds
 * the results to that bundle. Only a bundle's maker needs this, so it is not in libclonx. */
#ifndef CLI_BINARIES_H
#define CLI_BINARIES_H

#include "base/files.h"
#include "cli/cli.h"

/* Writes the bundle to `output`, with binaries for the plan that the device takes. They replace any
 * that it had for that device and driver. Messages call the bundle `name`. */
bool write_with_binaries(struct cli *cli, const char *name, struct bytes bundle,
                         const char *output);

#endif
