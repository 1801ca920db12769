#include "passes/pipeline.h"

static const struct pass {
    const char *name;
    bool (*run)(struct graph *g, struct error *err);
    /* In its place, for a pass that reads options. */
    bool (*run_with)(struct graph *g, const struct pass_options *options, struct error *err);
} pipeline[] = {
    {"simplify", .run = simplify},
    {"fit-sizes", .run = fit_sizes},
    {"pair-states", .run_with = pair_states},
    {"append-states", .run = append_states},
    {"widen-halves", .run = widen_halves},
    {"keep-integers", .run = keep_integers},
    {"inline-views", .run = inline_views},
    {"fold-constants", .run = fold_constants},
    {"inline-sizes", .run = inline_sizes},
    {"inline-views", .run = inline_views},
    {"split-large", .run = split_large},
    {"remove-duplicates", .run = remove_duplicates},
    {"split-axes", .run = split_axes},
    {"fuse-epilogues", .run = fuse_epilogues},
    {"detach-results", .run = detach_results},
    {"fold-scales", .run = fold_scales},
    {"fold-constants", .run = fold_constants},
    {"split-axes", .run = split_axes},
    {"inline-maps", .run = inline_maps},
    {"spread-scatters", .run = spread_scatters},
    {"split-axes", .run = split_axes},
    {"prepare-attention", .run = prepare_attention},
    {"fuse-remaining", .run = fuse_remaining},
    {"split-axes", .run = split_axes},
    {"merge-siblings", .run = merge_siblings},
    {"fold-constants", .run = fold_constants},
    {"inline-views", .run = inline_views},
    {"inline-maps", .run = inline_maps},
    {"split-axes", .run = split_axes},
    {"choose-layouts", .run = choose_layouts},
    {"gather-channels", .run = gather_channels},
    {"split-axes", .run = split_axes},
    {"own-outputs", .run = own_outputs},
    {"choose-precision", .run_with = choose_precision},
    {"divide-exactly", .run = divide_exactly},
};

bool run_pipeline(struct graph *g, const struct pass_options *options,
                  const struct pass_observer *observer, struct error *err)
{
    g->origin = NULL;
    if (!graph_verify(g, err))
        return error_wrap(err, "internal error in the frontend; please report it");
    for (int i = 0; i < COUNT_OF(pipeline); i++) {
        const struct pass *pass = &pipeline[i];
        const bool ok = pass->run ? pass->run(g, err) : pass->run_with(g, options, err);
        if (!ok || !remove_dead(g, err) || !finish_pass(g, pass->name, observer, err))
            return false;
    }
    return true;
}
