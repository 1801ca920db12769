#include "codegen/templates/tiled/tiled.h"

#include "codegen/templates/ladder.h"

static expr match(struct problem *p)
{
    return p->gen.target->has_local_memory ? match_matrices(p) : expr_bool(p->gen.g, false);
}

static void pack_for_tiles(struct graph *g, const struct contraction *c, struct operand *operand)
{
    const bool is_ready = expr_as_load(operand->element) && operand->runs_along_own &&
                          staging_width(g, c, operand) > 1;
    if (operand->packs_at_load && !is_ready && expr_is_const(operand->readable) &&
        operand->readable->min > 0)
        pack_operand(g, c, operand, (operand->readable->min + 3) / 4 * 4);
}

static void prepare(struct problem *p)
{
    struct graph *g = p->gen.g;
    struct contraction *c = p->contraction;
    pack_for_tiles(g, c, &c->a);
    pack_for_tiles(g, c, &c->b);
    set_product(p, (struct product){.a = {.width = staging_width(g, c, &c->a)},
                                    .b = {.width = staging_width(g, c, &c->b)},
                                    .element_bytes = sizeof(float)});
}

static bool fits(const struct problem *p, const struct schedule *s)
{
    return tiled_fits(p->gen.target, s);
}

static void write(const struct problem *p, const struct schedule *s, struct step_list *out)
{
    add_launch(p, write_tiled(&p->gen, p->contraction, s), out);
}

const struct kernel_template tiled_template = {
    .name = "tiled",
    .match = match,
    .prepare = prepare,
    .fits = fits,
    .candidates = list_tiled_candidates,
    .cost = tiled_cycles,
    .choose_variants = choose_along_ladder,
    .write = write,
};
