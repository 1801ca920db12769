/* Checks against stored outputs, in ONNX's test layout:
 *
 *     FOLDER/model.onnx
 *     FOLDER/test_data_set_0/input_0.pb, output_0.pb, ... */
#include "cli/commands/check/check.h"

#include "cli/commands/common/compare.h"
#include "cli/formats/tensor_file.h"
#include "cli/model.h"
#include "cli/options.h"
#include "cli/terminal.h"

#include <stdlib.h>
#include <string.h>

struct data_set {
    const char *folder;
    struct tensor_list inputs;
    struct tensor_list outputs;
    struct collections collections;
    clonx_compile_options options; /* if the folder brings its own model */
};

struct test_case {
    const char *folder;
    struct model *model;
    bool owns_model;
    struct writer bound; /* the names of the inputs that the model was compiled with */
};

struct tally {
    int passed;
    int passed_bound;
    int failed;
};

static const char *stored_path(struct cli *cli, const char *folder, const char *kind, int index)
{
    const char *stem =
        path_join(cli->arena, folder, arena_printf(cli->arena, "%s_%d", kind, index));
    const char *pb = arena_printf(cli->arena, "%s.pb", stem);
    const char *npy = arena_printf(cli->arena, "%s.npy", stem);
    return path_exists(pb) ? pb : path_exists(npy) ? npy : NULL;
}

bool read_stored(struct cli *cli, const char *folder, const char *kind, struct tensor_list *list)
{
    for (;;) {
        const char *path = stored_path(cli, folder, kind, list->count);
        struct host_tensor tensor;
        if (!path)
            return true;
        if (!read_stored_tensor(cli->arena, path, kind, &tensor, cli->err))
            return false;
        list_push(cli->arena, list, tensor);
    }
}

static bool has_name(const struct host_tensor *tensor, const char *name)
{
    return tensor->name && strcmp(tensor->name, name) == 0;
}

static const struct host_tensor *find_by_name(const struct tensor_list *list, const char *name)
{
    for (int i = 0; i < list->count; i++)
        if (has_name(&list->items[i], name))
            return &list->items[i];
    return NULL;
}

/* One stored tensor for each port: by name if every port's is there, else by position. */
static bool match_stored(struct cli *cli, const struct tensor_list *ports,
                         const struct tensor_list *stored, const char *kind,
                         struct tensor_list *matched)
{
    bool by_name = true;
    for (int i = 0; i < ports->count; i++)
        by_name = by_name && find_by_name(stored, ports->items[i].name);
    if (!by_name && stored->count != ports->count)
        return error_set(cli->err, "the model has %d %s%s, but %d %s stored as %s_0.pb and so on",
                         ports->count, kind, plural(ports->count), stored->count,
                         stored->count == 1 ? "is" : "are", kind);
    *matched = (struct tensor_list){0};
    for (int i = 0; i < ports->count; i++) {
        const char *name = ports->items[i].name;
        const struct host_tensor *named = by_name ? find_by_name(stored, name) : NULL;
        list_push(cli->arena, matched, named ? *named : stored->items[i]);
        matched->items[i].name = name;
    }
    return true;
}

/* After a failure that asks for an input to be bound, binds the stored one. */
static bool bind_stored(struct cli *cli, struct test_case *test, struct data_set *set,
                        const char *path)
{
    const struct concern wanted = cli->err->about;
    if (cli->err->kind != ERROR_NEEDS_OPTION || !wanted.subject ||
        strcmp(wanted.option, "bind") != 0)
        return false;
    const struct tensor_list stored = set->inputs;
    struct tensor_list ports;
    if (!set->collections.found && (!list_model_inputs(cli, path, &ports) ||
                                    !match_stored(cli, &ports, &stored, "input", &set->inputs)))
        return false;
    const struct host_tensor *input = find_by_name(&set->inputs, wanted.subject);
    for (uint64_t i = 0; i < set->options.bind_count; i++)
        if (strcmp(set->options.bind[i].input, wanted.subject) == 0)
            return false;
    if (!input)
        return false;
    bind_tensor(cli, input, &set->options);
    writer_printf(&test->bound, "%s%s", test->bound.length > 0 ? ", " : "", wanted.subject);
    return true;
}

static const char *find_model(struct cli *cli, const char *folder)
{
    const char *inside = path_join(cli->arena, folder, "model.onnx");
    const char *above = path_join(cli->arena, folder, "../model.onnx");
    const bool is_data_set = stored_path(cli, folder, "output", 0) != NULL;
    return !path_exists(inside) && is_data_set && path_exists(above) ? above : inside;
}

static bool compile_case(struct cli *cli, struct test_case *test, struct data_set *set)
{
    const char *path = find_model(cli, test->folder);
    test->bound = set->collections.names;
    do {
        model_close(test->model);
        if (model_compile(cli, path, &set->options, test->model))
            return true;
    } while (bind_stored(cli, test, set, path));
    return false;
}

static bool run_and_compare(struct cli *cli, struct model *model, const struct data_set *set)
{
    struct tensor_list inputs;
    struct tensor_list expected;
    struct tensor_list actual;
    if (!match_stored(cli, &model->inputs, &set->inputs, "input", &inputs) ||
        !match_stored(cli, &model->outputs, &set->outputs, "output", &expected))
        return false;
    if (set->collections.found && cli->args.compile.outputs_count == 0 &&
        expected.count != set->outputs.count)
        return error_set(cli->err, "the model gives %d tensor%s in all, but %d are stored",
                         expected.count, plural(expected.count), set->outputs.count);
    struct notices notices = {0};
    for (int i = 0; i < inputs.count; i++)
        if (!match_type(cli->arena, set->folder, &model->inputs.items[i], &inputs.items[i],
                        &notices, cli->err))
            return false;
    print_notices(cli, &notices);
    if (!model_infer(cli, model, &inputs, &actual))
        return false;
    for (int i = 0; i < actual.count; i++) {
        const char *difference =
            find_difference(cli, model_precision(model), &actual.items[i], &expected.items[i]);
        if (difference)
            return error_set(cli->err, "output '%s': %s", actual.items[i].name, difference);
    }
    return true;
}

static bool read_data_set(struct cli *cli, const struct test_case *test, struct data_set *set)
{
    const char *path = find_model(cli, test->folder);
    if (test->owns_model && !path_exists(path))
        return error_set(cli->err, "it has no model.onnx; name a bundle or a model before it");
    if (test->owns_model &&
        (!options_for_model(cli, path, &set->options) ||
         !read_collections(cli, path, set->folder, &set->collections, &set->options)))
        return false;
    set->inputs = set->collections.inputs;
    set->outputs = set->collections.outputs;
    return set->collections.found || (read_stored(cli, set->folder, "input", &set->inputs) &&
                                      read_stored(cli, set->folder, "output", &set->outputs));
}

static bool check_data_set(struct cli *cli, struct test_case *test, const char *folder)
{
    struct data_set set = {.folder = folder};
    if (!read_data_set(cli, test, &set))
        return false;
    const bool is_stale = !test->model->handle || test->bound.length > 0;
    if (test->owns_model && is_stale && !compile_case(cli, test, &set))
        return false;
    return run_and_compare(cli, test->model, &set);
}

static struct file_names list_data_sets(struct cli *cli, const char *folder)
{
    const struct file_names names = folder_list(cli->arena, folder);
    struct file_names sets = {0};
    for (int i = 0; i < names.count; i++)
        if (strncmp(names.items[i], "test_data_set", strlen("test_data_set")) == 0 &&
            is_folder(path_join(cli->arena, folder, names.items[i])))
            list_push(cli->arena, &sets, names.items[i]);
    return sets;
}

static bool check_case(struct cli *cli, struct test_case *test)
{
    if (!is_folder(test->folder))
        return error_set(cli->err, "there is no such folder; check the path");
    const struct file_names sets = list_data_sets(cli, test->folder);
    for (int i = 0; i < sets.count; i++) {
        if (check_data_set(cli, test, path_join(cli->arena, test->folder, sets.items[i])))
            continue;
        if (sets.count > 1)
            error_prefix(cli->err, "%s", sets.items[i]);
        return false;
    }
    if (sets.count > 0)
        return true;
    if (stored_path(cli, test->folder, "output", 0))
        return check_data_set(cli, test, test->folder);
    return error_set(cli->err, "it has no test_data_set_0 folder and no output_0.pb; name a folder "
                               "in ONNX's test layout");
}

static void report_case(struct cli *cli, const struct test_case *test, bool ok, struct tally *tally)
{
    spell_error(cli);
    for (char *at = strchr(cli->err->message, '\n'); at; at = strchr(at, '\n'))
        *at = ' ';
    if (!ok)
        print_line(cli, "FAIL  %s: %s", test->folder, cli->err->message);
    else if (test->bound.length > 0)
        print_line(cli, "bound %s: passed with %s bound", test->folder, writer_text(&test->bound));
    else
        print_line(cli, "ok    %s", test->folder);
    (void)fflush(stdout);
    tally->failed += !ok;
    tally->passed += ok && test->bound.length == 0;
    tally->passed_bound += ok && test->bound.length > 0;
    cli->err->message[0] = '\0';
}

/* `shared` is NULL if the folder brings its own model. */
static void check_folder(struct cli *cli, const char *folder, struct model *shared,
                         struct tally *tally)
{
    struct arena *lasting = cli->arena;
    struct arena scratch = {.heap = lasting->heap};
    struct model own = {0};
    struct test_case test = {
        .folder = folder, .model = shared ? shared : &own, .owns_model = !shared};
    cli->arena = &scratch;
    report_case(cli, &test, check_case(cli, &test), tally);
    cli->arena = lasting;
    model_close(&own);
    arena_free(&scratch);
}

bool check_folders(struct cli *cli, const char *model_path)
{
    struct model shared = {0};
    struct tally tally = {0};
    const bool ready = model_path ? model_open(cli, model_path, false, &shared) : open_device(cli);
    for (int i = model_path ? 1 : 0; ready && i < cli->args.operands.count; i++)
        check_folder(cli, cli->args.operands.items[i], model_path ? &shared : NULL, &tally);
    model_close(&shared);
    if (ready)
        print_line(cli, "%d passed, %d passed with inputs bound, %d failed", tally.passed,
                   tally.passed_bound, tally.failed);
    return ready && tally.failed == 0;
}
