#include "cli/tuning.h"

#include "cli/files.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "tune/tuner.h"
#include "tune/worker.h"

#include <string.h>

enum {
    LOG_INTERVAL_S = 10 /* where there is no terminal */
};

struct reporter {
    struct cli *cli;
    bool has_begun;
    double logged_seconds;
};

bool read_tuning_file(struct cli *cli, const char *path, struct tuning_file *file)
{
    const bool may_be_new = cli->args.tune_seconds > 0;
    struct bytes contents = {0};
    *file = (struct tuning_file){0};
    if ((!may_be_new || path_exists(path)) &&
        !file_read(cli->arena, path, TUNING_FILE_MOST_BYTES + 1, &contents, cli->err))
        return false;
    if (may_be_new && contents.size == 0)
        contents = (struct bytes){(const uint8_t *)new_tuning_file, strlen(new_tuning_file)};
    return tuning_file_parse(cli->arena, path, contents.data, contents.size, file, cli->err);
}

static void report_progress(void *context, const struct tune_status *s)
{
    struct reporter *r = context;
    struct cli *cli = r->cli;
    if (!r->has_begun)
        print_notice(cli, "tuning %d kernel%s on %s (target %s) for up to %d s, into %s",
                     s->kernels, plural(s->kernels), s->device, s->target, cli->args.tune_seconds,
                     cli->args.compile.tuning);
    r->has_begun = true;
    char text[128];
    (void)snprintf(text, sizeof text, "tuning: %.0f of %d s, %d schedules tried, %.1f%% saved",
                   s->seconds, cli->args.tune_seconds, s->tried,
                   s->measured ? 100 * (1 - s->tuned_microseconds / s->default_microseconds) : 0);
    show_progress(cli, "%s", text);
    if (!cli->progress_shown && s->seconds > r->logged_seconds + LOG_INTERVAL_S) {
        print_notice(cli, "%s", text);
        r->logged_seconds = s->seconds;
    }
}

static void report_notice(void *context, const char *message)
{
    const struct reporter *r = context;
    print_notice(r->cli, "%s", message);
}

static bool save(void *context, const struct tuning_file *file)
{
    const struct reporter *r = context;
    return json_write_file(r->cli, file->name, file->root);
}

static void print_summary(struct cli *cli, const struct tune_status *s)
{
    print_line(cli, "tried %d schedule%s in %.0f s, and rejected %d as wrong or failing", s->tried,
               plural(s->tried), s->seconds, s->rejected);
    print_line(cli, "improved %d of the %d kernel%s measured: together %.3f ms, from %.3f ms",
               s->improved, s->measured, plural(s->measured), s->tuned_microseconds / 1e3,
               s->default_microseconds / 1e3);
    print_line(cli, "wrote %s", cli->args.compile.tuning);
}

bool tune_graph(struct cli *cli, struct graph *g, const struct codegen_options *options,
                struct tuning_file *file)
{
    struct reporter reporter = {.cli = cli};
    const struct tune_options search = {.seconds = cli->args.tune_seconds,
                                        .device = cli->args.device,
                                        .codegen = options,
                                        .save = save,
                                        .on_progress = report_progress,
                                        .on_notice = report_notice,
                                        .context = &reporter};
    struct tune_status status;
    show_progress(cli, "tuning: opening the device");
    if (!tune(g, file, &search, &status, cli->err))
        return false;
    if (status.device)
        print_summary(cli, &status);
    else
        print_notice(cli, "the model has no kernel that can be tuned");
    return true;
}

bool command_tune_worker(struct cli *cli)
{
    return serve_tuner(cli->arena, cli->err);
}
