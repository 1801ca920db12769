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
           s->item_n % loaded_rows(mma, &mma->b) == 0 &&
           s->tile_k % (joined_depth(mma) * s->slices) == 0 && s->tile_m % s->item_m == 0 &&
           s->tile_n % s->item_n == 0 && count_sums(s) <= MOST_SUMS &&
           is_power_of_two(matrix_group_size(s)) && matrix_group_size(s) <= target->group_size;
}

/* The rows of a swizzled tile, with that many elements. */
static bool rows_fit(const struct mma *mma, const struct schedule *s, int length)
{
    const int chunks = length / chunk_elements(mma->operand);
    return is_power_of_two(chunks) &&
           chunks >= (loads_by_lane(mma) ? 1 : CHUNKS_ACROSS_BANKS / 2) &&
           chunks <= matrix_group_size(s);
}

/* Without asynchronous copies, a sum of one step may take a tile that is too large for two. */
static bool has_room(const struct problem *p, const struct mma *mma, const struct schedule *s)
{
    const struct target *target = p->gen.target;
    const bool is_one_step = !mma->copy && p->contraction->extents[AXIS_K]->max <= s->tile_k;
    const int steps = is_one_step ? 1 : s->stages;
    const int registers = target->gpu->matrix->item_registers;
    return (!registers || held_registers(mma, s, steps) <= registers) &&
           matrix_local_bytes(mma, s, steps) <= target->matrix_local_bytes;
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
           step_chunks <= MOST_FETCHES * matrix_group_size(s) && has_room(problem, mma, s);
}

const struct kernel_template matrix_template = {
    .name = "matrix",
    .match = match,
    .prepare = prepare,
    .fits = fits,
    .candidates = list_matrix_tilings,
    .cost = matrix_cycles,
    .choose_variants = choose_along_ladder,
    .write = write_matrix,
};
