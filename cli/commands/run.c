/* clonx run */
#include "base/writer.h"
#include "cli/commands/common/inputs.h"
#include "cli/formats/npy.h"
#include "cli/formats/picture.h"
#include "cli/terminal.h"
#include "frontend/frontend.h"

#include <math.h>
#include <stdlib.h>

enum {
    PREVIEW_ELEMENTS = 10
};

struct score {
    double number;
    int64_t position;
};

static void print_preview(struct cli *cli, const struct host_tensor *output)
{
    const int64_t count = tensor_count(output);
    struct writer w = {.arena = cli->arena};
    for (int64_t i = 0; i < count && i < PREVIEW_ELEMENTS; i++)
        writer_printf(&w, " %s", element_text(cli->arena, output, i));
    if (count > 0)
        print_line(cli, " %s%s", writer_text(&w), count > PREVIEW_ELEMENTS ? " ..." : "");
}

/* Highest first. A NaN comes before all, so that it is seen. */
static int compare_scores(const void *first, const void *second)
{
    const struct score *a = first;
    const struct score *b = second;
    if (!isnan(a->number) != !isnan(b->number))
        return isnan(a->number) ? -1 : 1;
    if (islessgreater(a->number, b->number))
        return a->number > b->number ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static void print_top(struct cli *cli, const struct host_tensor *output)
{
    /* Some classifiers end in [batch, classes, 1, 1]. */
    struct host_tensor rows = *output;
    while (rows.rank > 2 && rows.dims[rows.rank - 1] == 1)
        rows.rank--;
    const int64_t length = rows.rank > 0 ? rows.dims[--rows.rank] : 1;
    const int64_t row_count = length > 0 ? tensor_count(&rows) : 0;

    struct score *scores = arena_array(cli->arena, (size_t)length, sizeof *scores);
    for (int64_t row = 0; row < row_count; row++) {
        for (int64_t i = 0; i < length; i++)
            scores[i] = (struct score){tensor_number(output, row * length + i), i};
        qsort(scores, (size_t)length, sizeof *scores, compare_scores);
        if (row_count > 1)
            print_line(cli, "  row %s", position_text(cli->arena, &rows, row));
        for (int64_t i = 0; i < length && i < cli->args.top; i++)
            print_line(cli, "%8lld  %s", (long long)scores[i].position,
                       element_text(cli->arena, output, row * length + scores[i].position));
    }
}

static bool encode(struct cli *cli, struct host_tensor output, struct bytes *file)
{
    if (cli->args.format == FORMAT_PNG) {
        struct notices notices = {0};
        const bool ok = picture_encode(cli->arena, &output, file, &notices, cli->err);
        print_notices(cli, &notices);
        return ok;
    }
    if (cli->args.format == FORMAT_PB) {
        file->data = frontend_encode_tensor(cli->arena, &output, &file->size);
        return true;
    }
    if (output.strings)
        print_notice(cli,
                     "output '%s': written as positions among its labels, which `clonx "
                     "inspect --json` lists; --format pb writes the strings",
                     output.name);
    const enum dtype stored = npy_type_for(output.type);
    if (stored != output.type) {
        print_notice(cli, "output '%s': written as %s, as .npy has no %s", output.name,
                     dtype_numpy_name(stored), dtype_numpy_name(output.type));
        if (!tensor_convert(cli->arena, &output, stored, cli->err))
            return false;
    }
    *file = npy_encode(cli->arena, &output);
    return true;
}

static const char *output_path(struct cli *cli, int index)
{
    static const char *const extensions[] = {
        [FORMAT_UNSET] = "npy", [FORMAT_NPY] = "npy", [FORMAT_PB] = "pb", [FORMAT_PNG] = "png"};
    const char *name =
        arena_printf(cli->arena, "output_%d.%s", index, extensions[cli->args.format]);
    return path_join(cli->arena, cli->args.output, name);
}

/* Encodes all first, so that an output that cannot be written replaces no file. */
static bool write_outputs(struct cli *cli, const struct tensor_list *outputs)
{
    struct bytes *files = arena_array(cli->arena, (size_t)outputs->count, sizeof *files);
    for (int i = 0; i < outputs->count; i++)
        if (!encode(cli, outputs->items[i], &files[i]) ||
            !check_may_write(cli, output_path(cli, i)))
            return false;
    if (!folder_make(cli->arena, cli->args.output, cli->err))
        return false;
    for (int i = 0; i < outputs->count; i++)
        if (!write_file(cli, output_path(cli, i), files[i].data, files[i].size))
            return false;
    return true;
}

static void print_outputs(struct cli *cli, const struct tensor_list *outputs)
{
    for (int i = 0; i < outputs->count; i++) {
        const struct host_tensor *output = &outputs->items[i];
        print_line(cli, "%s: %s %s%s%s", output->name, tensor_type_text(output),
                   dims_text(cli->arena, output), cli->args.output ? " -> " : "",
                   cli->args.output ? output_path(cli, i) : "");
        if (cli->args.top > 0 && !output->strings)
            print_top(cli, output);
        else if (!cli->args.output)
            print_preview(cli, output);
    }
}

bool command_run(struct cli *cli)
{
    if (cli->args.format != FORMAT_UNSET && !cli->args.output)
        return usage_error(cli, "--format needs -o DIR, the folder for the files");
    struct model model;
    struct tensor_list inputs;
    struct tensor_list outputs;
    const bool ran = model_open(cli, cli->args.operands.items[0], false, &model) &&
                     read_inputs(cli, &model, &inputs) &&
                     require_all_inputs(cli, &model, &inputs) &&
                     model_infer(cli, &model, &inputs, &outputs);
    model_close(&model);
    if (!ran || (cli->args.output && !write_outputs(cli, &outputs)))
        return false;
    print_outputs(cli, &outputs);
    return true;
}
