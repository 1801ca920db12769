#include "passes/pipeline.h"

#include "ir/verify.h"
#include "passes/passes.h"

static const struct pass {
    const char *name;
    bool (*run)(struct graph *g, struct error *err);
} pipeline[] = {
    {"simplify", simplify},
    {"fit-sizes", fit_sizes},
    {"pair-states", pair_states},
    {"append-states", append_states},
    {"widen-halves", widen_halves},
    {"inline-views", inline_views},
    {"fold-constants", fold_constants},
    {"inline-sizes", inline_sizes},
    {"inline-views", inline_views},
    {"split-large", split_large},
    {"remove-duplicates", remove_duplicates},
    {"split-axes", split_axes},
    {"fuse-epilogues", fuse_epilogues},
    {"detach-results", detach_results},
    {"fold-scales", fold_scales},
    {"fold-constants", fold_constants},
    {"split-axes", split_axes},
    {"inline-maps", inline_maps},
    {"spread-scatters", spread_scatters},
    {"split-axes", split_axes},
    {"prepare-attention", prepare_attention},
    {"fuse-remaining", fuse_remaining},
    {"split-axes", split_axes},
    {"merge-siblings", merge_siblings},
    {"fold-constants", fold_constants},
    {"inline-views", inline_views},
    {"inline-maps", inline_maps},
    {"split-axes", split_axes},
    {"choose-layouts", choose_layouts},
    {"split-axes", split_axes},
    {"own-outputs", own_outputs},
    {"choose-precision", choose_precision},
    {"divide-exactly", divide_exactly},
};

bool run_pipeline(struct graph *g, const struct pass_observer *observer, struct error *err)
{
    g->origin = NULL;
    if (!graph_verify(g, err))
        return error_wrap(err, "internal error in the frontend; please report it");
    for (int i = 0; i < COUNT_OF(pipeline); i++) {
        const struct pass *pass = &pipeline[i];
        if (!pass->run(g, err) || !remove_dead(g, err))
            return false;
        if (!graph_verify(g, err))
            return error_wrap(err, "internal error in pass %s; please report it", pass->name);
        if (observer && !observer->after_pass(observer->context, g, pass->name, err))
            return false;
    }
    return true;
}
