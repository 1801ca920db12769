/* The command's side of --tune: it words the search's progress, and writes the tuning file. */
#include "cli/compiler.h"
#include "cli/os/signals.h"
#include "cli/terminal.h"
#include "tune/tuner.h"

#include <stdio.h>

enum {
    LOG_INTERVAL_S = 10 /* where there is no terminal */
};

struct reporter {
    struct cli *cli;
    bool has_begun;
    double logged_seconds;
};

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
    if (!cli->progress && s->seconds > r->logged_seconds + LOG_INTERVAL_S) {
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

static bool tune_and_report(struct cli *cli, struct compilation *c)
{
    struct reporter reporter = {.cli = cli};
    const struct tune_options search = {.seconds = cli->args.tune_seconds,
                                        .device = cli->args.device,
                                        .save = save,
                                        .on_progress = report_progress,
                                        .on_notice = report_notice,
                                        .context = &reporter};
    struct tune_status status;
    show_progress(cli, "tuning: opening the device");
    if (!tune(c, &search, &status))
        return false;
    if (status.device)
        print_summary(cli, &status);
    else
        print_notice(cli, "the model has no kernel that can be tuned");
    return true;
}

/* The search needs the optimised graph, so this takes the library's steps one at a time. */
bool tune_and_compile(struct cli *cli, const clonx_source *source, clonx_compile_options options,
                      struct pieces *bundle)
{
    struct compilation c = {.arena = cli->arena, .err = cli->err};
    options.tuning = NULL; /* which may not exist yet */
    const bool ok = compilation_start(&c, source, &options) &&
                    tuning_file_read(c.arena, cli->args.compile.tuning, true, &c.tuning, c.err) &&
                    compilation_load(&c) && compilation_optimise(&c) && tune_and_report(cli, &c) &&
                    compilation_generate(&c, bundle);
    release_signals();
    return ok;
}

bool command_tune_worker(struct cli *cli)
{
    return serve_tuner(cli->arena, cli->err);
}
