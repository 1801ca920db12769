#include "cli/commands/common/trials.h"

#include "cli/terminal.h"

#include <string.h>

/* A build's log is for the notice, and for --json. */
void print_trials(struct cli *cli, const char *label, const cJSON *description)
{
    const cJSON *trial = NULL;
    cJSON_ArrayForEach (trial, json_field(description, "trials")) {
        const char *reason = json_text(trial, "reason");
        print_line(cli, "%s%s in %s: %s; %.*s", label, json_text(trial, "plan"),
                   json_text(trial, "operands"), json_text(trial, "verdict"),
                   (int)strcspn(reason, "\n"), reason);
    }
}
