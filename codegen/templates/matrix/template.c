/* How the matrix template wants its operands, and which schedules it can run. */
#include "codegen/templates/matrix/matrix.h"

#include "base/integers.h"
#include "codegen/lower/packing.h"

enum {
    MOST_SUMS = 128,   /* in one work-item */
    MOST_FETCHES = 16, /* of chunks, by one work-item for each step */
    MOST_STAGES = 8,
    LARGEST_SIZE = 512
};

enum dtype staged_type(const struct contraction *c, const struct operand *operand)
{
    return c->sum_type == TYPE_I32 ? operand->bytes : matrix_operand_type(c->node);
}

struct staging matrix_staging(struct graph *g, const struct contraction *c,
                              const struct operand *operand)
{
    const enum dtype type = staged_type(c, operand);
    const int width = chunk_elements(type);
    const struct weight_layout words = operand_words(g, c, operand);
    /* A fast load can transpose only halves. */
    if (words.chunk >= width && (words.axis == AXIS_K || type == TYPE_F16))
        return (struct staging){width, words.axis != AXIS_K, .bits = words.field.bits};
    const bool is_transposed = type == TYPE_F16 && operand->runs_along_own &&
                               loads_vectors_along(g, c, operand, operand->own, width);
    const enum flat_axis axis = is_transposed ? operand->own : AXIS_K;
    return (struct staging){widest_load(g, c, operand, axis, type), is_transposed,
                            .is_computed = !can_copy_operand(g, c, operand, axis, type)};
}

static expr match(struct problem *p)
{
    const bool suits = suits_matrix_unit(p->gen.target->matrix_unit, p->node);
    return suits ? match_matrices(p) : expr_bool(p->gen.g, false);
}

/* A weight that cannot be copied from where it is gets stored at load as [batch][own][k]. */
static void prepare(struct problem *p)
{
    struct graph *g = p->gen.g;
    struct contraction *c = p->contraction;
    if (c->sum_type == TYPE_F32 && matrix_staging(g, c, &c->a).is_computed)
        store_reused_rows(p, matrix_operand_type(c->node));
    struct operand *const operands[] = {&c->a, &c->b};
    for (int i = 0; i < COUNT_OF(operands); i++) {
        const enum dtype type = staged_type(c, operands[i]);
        if (operands[i]->packs_at_load && !can_copy_operand(g, c, operands[i], AXIS_K, type))
            pack_operand_as(g, c, operands[i], 1, type, chunk_elements(type));
    }
    set_product(p, (struct product){.a = matrix_staging(g, c, &c->a),
                                    .b = matrix_staging(g, c, &c->b),
                                    .element_bytes = (int)dtype_size(staged_type(c, &c->a))});
}

const struct mma *matrix_instruction(const struct problem *p, const struct schedule *s)
{
    return find_instruction(p->gen.target->matrix_unit, matrix_operand_type(p->contraction->node),
                            s->width);
}

/* Each as the subgroups in a team, item_m, item_n, tile_m, tile_n, tile_k, slices and stages. Teams
 * of four are for an instruction that so many subgroups run together. */
static const int tilings[][8] = {
    {4, 64, 256, 128, 256, 64, 1, 4},
    {4, 64, 192, 128, 192, 64, 1, 5},
    {4, 128, 128, 256, 128, 64, 1, 4},
    {4, 64, 128, 128, 128, 64, 1, 3},
    {4, 64, 128, 128, 128, 64, 1, 6},
    {4, 64, 96, 128, 96, 64, 1, 4},
    {4, 64, 64, 128, 64, 64, 1, 4},
    {4, 64, 64, 128, 64, 64, 1, 3},
    {4, 128, 64, 256, 64, 64, 1, 2},
    {4, 64, 64, 128, 64, 128, 1, 4},
    {4, 64, 128, 64, 128, 64, 1, 3},
    {4, 64, 64, 64, 64, 64, 1, 4},
    {4, 64, 64, 64, 64, 128, 2, 5},
    {4, 64, 32, 64, 32, 128, 2, 6},
    {4, 64, 32, 64, 32, 256, 2, 4},
    {4, 64, 96, 64, 96, 128, 2, 5},
    {1, 64, 64, 128, 128, 32, 1, 3},
    {1, 64, 32, 128, 128, 32, 1, 3},
    {1, 32, 64, 128, 64, 32, 1, 4},
    {1, 32, 32, 128, 64, 32, 1, 4},
    {1, 32, 32, 64, 128, 32, 1, 4},
    {1, 32, 32, 128, 32, 32, 1, 4},
    {1, 32, 32, 64, 64, 32, 1, 4},
    {1, 32, 32, 64, 64, 64, 1, 3},
    {1, 16, 32, 64, 64, 64, 1, 3},
    {1, 16, 32, 64, 32, 32, 1, 4},
    {1, 32, 32, 64, 32, 64, 4, 4},
    {1, 16, 32, 32, 64, 64, 2, 4},
    {1, 16, 16, 32, 32, 64, 1, 4},
    {1, 16, 32, 32, 32, 128, 4, 3},
    {1, 16, 32, 32, 32, 256, 4, 5},
    {1, 16, 32, 16, 32, 128, 8, 4},
    {1, 16, 32, 16, 32, 256, 8, 6},
    {1, 32, 16, 32, 16, 256, 8, 6},
    {1, 16, 16, 16, 16, 256, 8, 3},
    {1, 16, 16, 16, 16, 256, 8, 8},
    {1, 16, 16, 16, 16, 64, 4, 4},
    {1, 16, 32, 16, 128, 64, 2, 2},
    /* For tf32, whose elements are twice as large. */
    {1, 64, 64, 128, 128, 16, 1, 3},
    {1, 32, 32, 128, 64, 16, 1, 4},
    {1, 32, 32, 64, 64, 32, 2, 3},
    {1, 16, 32, 32, 32, 64, 4, 3},
    {1, 16, 16, 16, 16, 128, 8, 3},
};

/* Quantised weights are on their way for only one step, so long steps suit them. */
static const int quantised_tilings[][8] = {
    {4, 64, 128, 128, 128, 128, 1, 3}, {4, 64, 64, 64, 64, 256, 2, 3},
    {1, 16, 16, 16, 16, 512, 8, 2},    {1, 16, 32, 16, 32, 512, 8, 2},
    {1, 16, 16, 16, 16, 256, 8, 2},    {1, 32, 32, 64, 64, 64, 1, 2},
    {1, 64, 32, 128, 128, 32, 1, 2},
};

static struct schedule as_schedule(const struct problem *p, const int *t)
{
    const int lanes = p->gen.target->matrix_unit->instructions[0]->lanes;
    return (struct schedule){"matrix", t[0] * lanes, t[1], t[2], t[3], t[4], t[5], t[6], t[7]};
}

static void list_candidates(const struct problem *p, struct candidates *out)
{
    const struct product *product = p->view;
    for (int i = 0; (product->a.bits || product->b.bits) && i < COUNT_OF(quantised_tilings); i++)
        offer(p, as_schedule(p, quantised_tilings[i]), out);
    for (int i = 0; i < COUNT_OF(tilings); i++) {
        struct schedule s = as_schedule(p, tilings[i]);
        offer(p, s, out);
        /* The tiles have room for twice as many bytes as halves. */
        s.tile_k *= 2;
        if (p->contraction->sum_type == TYPE_I32)
            offer(p, s, out);
    }
    out->sizes = describe_staging(p);
}

static bool has_whole_teams(const struct target *target, const struct mma *mma,
                            const struct schedule *s)
{
    const int sizes[] = {s->width,  s->item_m, s->item_n, s->tile_m,
                         s->tile_n, s->tile_k, s->slices};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        if (sizes[i] < 1 || sizes[i] > LARGEST_SIZE)
            return false;
    }
    return s->item_m % loaded_rows(mma, &mma->a) == 0 &&
           s->item_n % loaded_rows(mma, &mma->b) == 0 && s->tile_k % (mma->k * s->slices) == 0 &&
           s->tile_m % s->item_m == 0 && s->tile_n % s->item_n == 0 && count_sums(s) <= MOST_SUMS &&
           is_power_of_two(matrix_group_size(s)) && matrix_group_size(s) <= target->group_size;
}

/* The rows of a swizzled tile, with that many elements. */
static bool rows_fit(const struct mma *mma, const struct schedule *s, int length)
{
    const int chunks = length / chunk_elements(mma->operand);
    return is_power_of_two(chunks) && chunks >= CHUNKS_ACROSS_BANKS / 2 &&
           chunks <= matrix_group_size(s);
}

static bool fits(const struct problem *problem, const struct schedule *s)
{
    const struct target *target = problem->gen.target;
    const struct product *p = problem->view;
    const struct mma *mma = matrix_instruction(problem, s);
    if (!mma || !has_whole_teams(target, mma, s) || s->stages < 2 || s->stages > MOST_STAGES)
        return false;
    if (mma->main_loop && !mma->main_loop->fits(s, p->b.is_transposed))
        return false;
    const int step_chunks = (s->tile_m + s->tile_n) * s->tile_k / chunk_elements(mma->operand);
    return rows_fit(mma, s, p->a.is_transposed ? s->tile_m : s->tile_k) &&
           rows_fit(mma, s, p->b.is_transposed ? s->tile_n : s->tile_k) &&
           step_chunks <= MOST_FETCHES * matrix_group_size(s) &&
           matrix_local_bytes(mma, s, s->stages) <= target->matrix_local_bytes;
}

const struct kernel_template matrix_template = {
    .name = "matrix",
    .match = match,
    .prepare = prepare,
    .fits = fits,
    .candidates = list_candidates,
    .cost = matrix_cycles,
    .choose_variants = choose_along_ladder,
    .write = write_matrix,
};
