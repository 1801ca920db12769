/* Keeps a command from writing over a file that it reads. Those files are worked out from the
 * command line, not recorded as they are read. So a file is safe before it is read, and so is
 * external data that this compilation does not use. */
#include "cli/files.h"

#include "frontend/frontend.h"

#include <string.h>

struct search {
    struct cli *cli;
    const char *written;
    const char *victim; /* what would be lost, once that is found */
};

static void consider_file(struct search *search, const char *path, const char *role)
{
    struct arena *arena = search->cli->arena;
    if (search->victim || !path || !is_regular_file(path))
        return;
    if (is_same_file(path, search->written))
        search->victim = role;
    else if (frontend_has_data_at(arena, &(struct onnx_source){.path = path}, search->written))
        search->victim = arena_printf(arena, "external data of %s", path);
}

/* Both halves of NAME=FILE may hold '='. */
static void consider_word(struct search *search, const char *word, const char *role)
{
    consider_file(search, word, role);
    for (const char *equals = strchr(word, '='); equals; equals = strchr(equals + 1, '='))
        consider_file(search, equals + 1, role);
}

/* In ONNX's test layout. */
static void consider_folder(struct search *search, const char *path, bool has_data_sets)
{
    if (!is_folder(path))
        return;
    const struct file_names names = folder_list(search->cli->arena, path);
    consider_file(search, path_join(search->cli->arena, path, "../model.onnx"), "the model");
    for (int i = 0; i < names.count; i++) {
        const char *inner = path_join(search->cli->arena, path, names.items[i]);
        if (has_extension(inner, ".onnx") || has_extension(inner, ".pb") ||
            has_extension(inner, ".npy"))
            consider_file(search, inner, "a file of the test");
        else if (has_data_sets && names.items[i][0] != '.')
            consider_folder(search, inner, false);
    }
}

bool check_may_write(struct cli *cli, const char *path)
{
    if (!is_regular_file(path))
        return true;
    const struct arguments *args = &cli->args;
    struct search search = {.cli = cli, .written = path};
    for (int i = 0; i < args->operands.count; i++) {
        consider_word(&search, args->operands.items[i], i == 0 ? "the model" : "an input");
        consider_folder(&search, args->operands.items[i], true);
    }
    consider_file(&search, args->compile.pre ? args->compile.pre->path : NULL, "the --pre model");
    for (int i = 0; i < args->bindings.count; i++)
        consider_word(&search, args->bindings.items[i], "a file of --bind");
    const bool updates_tuning =
        args->compile.tuning && args->tune_seconds > 0 && strcmp(path, args->compile.tuning) == 0;
    if (!updates_tuning)
        consider_file(&search, args->compile.tuning, "the tuning file");
    return !search.victim || usage_error(cli, "writing %s would overwrite %s; choose another path",
                                         path, search.victim);
}

static bool check_dumps(struct cli *cli, const char *path, int levels)
{
    const struct file_names names = folder_list(cli->arena, path);
    bool ok = true;
    for (int i = 0; ok && i < names.count; i++) {
        const char *inner = path_join(cli->arena, path, names.items[i]);
        if (has_extension(inner, ".ir"))
            ok = check_may_write(cli, inner);
        else if (levels > 0 && names.items[i][0] != '.')
            ok = check_dumps(cli, inner, levels - 1);
    }
    return ok;
}

bool check_may_dump(struct cli *cli, const char *folder)
{
    return !folder || check_dumps(cli, folder, 2); /* a form's folder, and a target's in that */
}
