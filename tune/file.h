/* The tuning file, as docs/tuning.md describes it. What this version has no use for is kept. */
#ifndef TUNE_FILE_H
#define TUNE_FILE_H

#include "cli/json.h"
#include "codegen/tuning/sites.h"

struct tuning_file {
    const char *path;
    cJSON *root; /* the caller deletes it, after a failure too */
};

/* With `may_be_new`, a file that is missing or empty has no devices yet. */
bool tuning_file_read(struct cli *cli, const char *path, bool may_be_new, struct tuning_file *file);
/* The entries for a device and a target; they are added if need be. */
bool tuning_file_entries(struct cli *cli, struct tuning_file *file, const char *device,
                         const char *driver, const struct target *target, cJSON **entries);
const char *entry_name(struct cli *cli, const struct site *site);
/* Adds a tuning to the options for each device that has a schedule for one of the graph's kernels.
 * For the first form, which is the one that is tuned, it prints a notice for what it leaves out. */
void tuning_file_apply(struct cli *cli, const struct tuning_file *file, struct graph *g, int form,
                       struct codegen_options *options);

#endif
