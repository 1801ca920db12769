/* Like `clonx check FOLDER...`, but runs the optimised graph in the interpreter, which spares the
 * driver's compiler. Every target's kernels are generated, and thrown away. */
#include "cli/commands/check/check.h"
#include "cli/commands/common/compare.h"
#include "cli/commands/common/host.h"
#include "cli/compiler.h"
#include "cli/options.h"
#include "compiler/compilation.h"

#include <stdlib.h>

static bool check_data_set(struct cli *cli, const struct form_list *forms, const char *folder)
{
    const struct graph *g = first_graph(forms);
    struct tensor_list inputs = {0};
    struct tensor_list outputs = {0};
    struct interpreter run;
    if (!read_stored(cli, folder, "input", &inputs) ||
        !read_stored(cli, folder, "output", &outputs))
        return false;
    if (inputs.count != g->inputs.count || outputs.count != g->outputs.count)
        return error_set(cli->err, "store one file for each input and output");
    if (!run_forms_on_host(cli, forms, &inputs, &run))
        return false;
    g = run.graph;
    for (int i = 0; i < outputs.count; i++) {
        const struct port *port = &g->outputs.items[i];
        const struct host_tensor actual = host_result(&run, port->value, port->type, &port->shape);
        const char *difference = find_difference(cli, g->precision, &actual, &outputs.items[i]);
        if (difference)
            return error_set(cli->err, "output '%s': %s", port->name, difference);
    }
    return true;
}

static bool check_folder(struct cli *cli, const char *folder)
{
    const clonx_source source = source_at(path_join(cli->arena, folder, "model.onnx"));
    struct compilation c = {.arena = cli->arena, .err = cli->err};
    clonx_compile_options options;
    struct pieces bundle;
    if (!options_for_model(cli, source.path, &options) ||
        !compilation_start(&c, &source, &options) || !compilation_load(&c) ||
        !compilation_optimise(&c))
        return false;
    for (int i = 0;; i++) {
        const char *name = arena_printf(cli->arena, "test_data_set_%d", i);
        const char *data_set = path_join(cli->arena, folder, name);
        if (i > 0 && !is_folder(data_set))
            return compilation_generate(&c, &bundle);
        if (!check_data_set(cli, &c.forms, data_set))
            return error_wrap(cli->err, "%s", name);
    }
}

int main(int argc, char **argv)
{
    struct heap heap = {0};
    if (setjmp(heap.escape) != 0)
        abort();
    struct arena lasting = {.heap = &heap};
    struct error err = {0};
    struct cli cli = {.arena = &lasting, .err = &err};
    if (argc < 2 || !parse_arguments(&cli, FOR_CHECK, argv + 1)) {
        (void)fprintf(stderr, "usage: check_passes [--rtol R] [--atol A] FOLDER...\n");
        return 2;
    }
    int failed = 0;
    for (int i = 0; i < cli.args.operands.count; i++) {
        const char *folder = cli.args.operands.items[i];
        struct arena scratch = {.heap = &heap};
        cli.arena = &scratch;
        if (check_folder(&cli, folder)) {
            printf("ok    %s\n", folder);
        } else {
            spell_error(&cli);
            printf("FAIL  %s: %s\n", folder, err.message);
            failed++;
        }
        (void)fflush(stdout);
        arena_free(&scratch);
    }
    arena_free(&lasting);
    return failed > 0;
}
