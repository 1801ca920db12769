#include "codegen/templates/tiled/tiled.h"

#include "base/integers.h"
#include "codegen/lower/packing.h"
#include "codegen/units/unit.h"

enum {
    MOST_FETCHES = 32 /* of one operand, by one work-item for each step */
};

static expr match(struct problem *p)
{
    return p->gen.target->has_local_memory ? match_matrices(p) : expr_bool(p->gen.g, false);
}

int elements_in_word(const struct problem *p)
{
    return WORD_BYTES / ((const struct product *)p->view)->element_bytes;
}

/* Quantised weights are unpacked along their words, so they make pairs only if those lie along k.
 */
static enum dtype choose_staged_type(const struct problem *p)
{
    const struct contraction *c = p->contraction;
    if (c->sum_type == TYPE_I32)
        return TYPE_U8;
    if (!suits_half_dots(p->gen.target->matrix_unit, c->node))
        return TYPE_F32;
    const struct weight_layout a = operand_words(p->gen.g, c, &c->a);
    const struct weight_layout words = a.field.value ? a : operand_words(p->gen.g, c, &c->b);
    return words.field.value && words.axis != AXIS_K ? TYPE_F32 : TYPE_F16;
}

/* Floats and halves are best read along the operand's own axis, and bytes along k. */
static void pack_for_tiles(struct graph *g, const struct contraction *c, struct operand *operand,
                           enum dtype type)
{
    const bool is_bytes = c->sum_type == TYPE_I32;
    const bool is_ready = expr_as_load(operand->element) && operand->runs_along_own != is_bytes &&
                          staging_width(g, c, operand, WORD_BYTES / (int)dtype_size(type)) > 1 &&
                          (type != TYPE_F16 || expr_holds_halves(operand->element));
    if (!operand->packs_at_load || is_ready || !expr_is_const(operand->readable) ||
        operand->readable->min == 0)
        return;
    const int64_t whole_quads = (operand->readable->min + 3) / 4 * 4;
    if (is_bytes)
        pack_operand_as(g, c, operand, 1, operand->bytes, CHUNK_BYTES);
    else if (type == TYPE_F16)
        pack_operand_as(g, c, operand, whole_quads, type, 1);
    else
        pack_operand(g, c, operand, whole_quads);
}

/* Also turns a quantised operand along its words. */
static struct staging tiled_staging(struct graph *g, const struct contraction *c,
                                    struct operand *operand, enum dtype type)
{
    const struct weight_layout words = operand_words(g, c, operand);
    if (!words.field.value)
        return (struct staging){
            .width = staging_width(g, c, operand, WORD_BYTES / (int)dtype_size(type))};
    operand->runs_along_own = words.axis != AXIS_K;
    return (struct staging){QUAD, .bits = words.field.bits};
}

static void prepare(struct problem *p)
{
    struct graph *g = p->gen.g;
    struct contraction *c = p->contraction;
    const enum dtype type = choose_staged_type(p);
    if (c->sum_type == TYPE_F32 && !expr_as_load(c->a.element))
        store_reused_rows(p, type);
    pack_for_tiles(g, c, &c->a, type);
    pack_for_tiles(g, c, &c->b, type);
    set_product(p, (struct product){.a = tiled_staging(g, c, &c->a, type),
                                    .b = tiled_staging(g, c, &c->b, type),
                                    .element_bytes = (int)dtype_size(type)});
}

static bool fits_in_words(const struct target *target, const struct schedule *s)
{
    const int sizes[] = {s->item_m, s->item_n, s->tile_m, s->tile_n, s->tile_k, s->slices * QUAD};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        if (sizes[i] < QUAD || sizes[i] > 1024 || !is_power_of_two(sizes[i]))
            return false;
    }
    if (s->tile_m < s->item_m || s->tile_n < s->item_n || s->tile_k < s->slices * QUAD)
        return false;
    return tiled_group_size(s) <= target->group_size &&
           gemm_local_bytes(s, TYPE_F32, 2) <= target->local_bytes &&
           larger(s->tile_m, s->tile_n) * s->tile_k <= (int64_t)MOST_FETCHES * tiled_group_size(s);
}

static bool fits(const struct problem *p, const struct schedule *s)
{
    const struct schedule words = tiled_in_words(p, s);
    return is_power_of_two(s->tile_k) && fits_in_words(p->gen.target, &words);
}

const struct kernel_template tiled_template = {
    .name = "tiled",
    .match = match,
    .prepare = prepare,
    .fits = fits,
    .candidates = list_tiled_candidates,
    .cost = tiled_cycles,
    .choose_variants = choose_along_ladder,
    .write = write_tiled,
};
