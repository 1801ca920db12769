/* Reads a tuning file (docs/tuning.md), and gives its schedules to the kernels that they were
 * measured for. The file is held as a JSON tree, so that the tuner, which edits the tree and writes
 * it back, keeps the keys that this version does not know. */
#ifndef COMPILER_TUNING_FILE_H
#define COMPILER_TUNING_FILE_H

#include "base/json.h"
#include "codegen/codegen.h"
#include "codegen/tuning/sites.h"

enum {
    TUNING_FILE_MOST_DEVICES = 64
};

struct tuning_file {
    const char *name; /* for messages */
    cJSON *root;
};

/* The tree is deleted with the arena. With `may_be_new`, a file that is missing or empty has no
 * devices yet. */
bool tuning_file_read(struct arena *arena, const char *path, bool may_be_new,
                      struct tuning_file *file, struct error *err);

/* The item of "devices" for this device and target, or NULL. */
cJSON *tuning_file_section(const struct tuning_file *file, const char *device, const char *target);
/* The site's key in a section's "kernels". */
const char *tuning_key(struct arena *arena, const struct site *site);

/* Adds to the options a tuning for each form and each device that has a schedule for one of its
 * kernels. Only the first form is ever tuned, so the notices say what that one has no use for. */
void tuning_file_apply(const struct tuning_file *file, const struct form_list *forms,
                       struct codegen_options *options, struct notices *notices);

#endif
