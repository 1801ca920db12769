#include "codegen/templates/dispatch.h"

#include "codegen/lower/long_rows.h"
#include "codegen/lower/phases.h"
#include "codegen/lower/vector_maths.h"
#include "codegen/templates/matrix/matrix.h"
#include "codegen/templates/winograd/winograd.h"

bool is_forced(const struct generator *gen, enum template_kind kind)
{
    return gen->forced && gen->forced->kind == kind;
}

void add_launch(const struct generator *gen, struct launches *list, const struct launch *launch,
                expr applies)
{
    struct graph *g = gen->g;
    list->steps[list->count++] = (struct step){
        .launch = launch, .items = expr_select(g, applies, launch->items, expr_index(g, 0))};
}

void restrict_launches(struct graph *g, struct step *steps, int count, expr condition)
{
    for (int i = 0; i < count; i++) {
        if (steps[i].kind == STEP_LAUNCH)
            steps[i].items = expr_select(g, condition, steps[i].items, expr_index(g, 0));
    }
}

const struct tiling *tiling_for(const struct target *target, const struct node *node)
{
    return suits_matrix_unit(target->matrix_unit, node) ? &matrix_tiling : &plain_tiling;
}

static void write_tiled_variants(const struct generator *gen, struct contraction *c,
                                 struct launches *list)
{
    struct graph *g = gen->g;
    const struct tiling *tiling = tiling_for(gen->target, c->node);
    const struct product product = tiling->prepare(g, c);
    struct variant variants[MAX_VARIANTS];
    int count = choose_tiled_variants(gen, c, tiling, &product, variants);
    if (is_forced(gen, tiling->kind) && tiling->fits(gen->target, &product, gen->forced))
        count = add_forced_variant(gen, c, variants, count);
    for (int i = 0; i < count; i++) {
        if (!expr_is(variants[i].applies, 0))
            add_launch(gen, list, tiling->write(gen, c, &variants[i].schedule),
                       variants[i].applies);
    }
}

struct launches write_launches(const struct generator *gen, struct node *node, bool is_helper)
{
    struct launches list = {0};
    struct contraction c;
    roughen_half_results(gen->g, node);
    if (gen->target->has_slow_builtins)
        spell_out_slow_functions(gen->g, node);
    split_phases(gen->g, node);
    if (write_winograd_kernels(gen, node, &list))
        return list;
    if (write_lone_matvec(gen, node, &list))
        return list;
    if (view_as_matrices(gen->g, node, gen->target, &c)) {
        (gen->target->has_local_memory ? write_tiled_variants : write_blocked_kernel)(gen, &c,
                                                                                      &list);
        add_matvec_variant(gen, node, &c, &list);
        return list;
    }
    if (!is_helper)
        split_long_rows(gen->g, gen->target, node);
    write_simple_kernel(gen, node, &list);
    return list;
}
