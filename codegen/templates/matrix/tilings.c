/* The schedules among which the matrix template's cost model and the tuner choose. */
#include "codegen/templates/matrix/matrix.h"

enum {
    FEWEST_ITEMS = 128 /* in a group, without asynchronous copies */
};

/* With asynchronous copies. Each as the subgroups in a team, item_m, item_n, tile_m, tile_n,
 * tile_k, slices and stages. Teams of four are for an instruction that so many subgroups run
 * together. */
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

/* Without them, for subgroups of any size. Each as tile_m, tile_n, tile_k and slices. */
static const int prefetched_tiles[][4] = {
    {128, 128, 32, 1}, {256, 128, 32, 1}, {256, 64, 32, 1}, {128, 64, 32, 1}, {128, 64, 64, 1},
    {64, 128, 32, 1},  {64, 128, 64, 1},  {128, 32, 32, 1}, {128, 32, 64, 1}, {32, 128, 64, 1},
    {64, 64, 32, 1},   {64, 64, 64, 1},   {64, 32, 64, 1},  {64, 32, 64, 2},  {32, 64, 64, 1},
    {32, 64, 64, 2},   {16, 128, 32, 1},  {16, 64, 64, 1},  {16, 64, 64, 2},  {32, 32, 64, 1},
    {32, 32, 128, 2},  {32, 32, 128, 4},  {16, 32, 128, 2}, {16, 32, 128, 4}, {32, 16, 128, 4},
    {16, 16, 128, 4},  {16, 16, 256, 4},  {16, 16, 256, 8},
};

/* The tiles have room for twice as many bytes as halves. */
static void offer_depths(const struct problem *p, struct schedule s, struct candidates *out)
{
    offer(p, s, out);
    s.tile_k *= 2;
    if (p->contraction->sum_type == TYPE_I32)
        offer(p, s, out);
}

/* Teams are as square as they can be, since they then load the fewest fragments. */
static struct schedule share_tile(const struct mma *mma, const int *tile, int group_size)
{
    struct schedule s = {"matrix", mma->lanes, tile[0], tile[1],    tile[0],
                         tile[1],  tile[2],    tile[3], .stages = 2};
    while (matrix_group_size(&s) < group_size && s.item_m * s.item_n > mma->m * mma->n) {
        if (s.item_n == mma->n || (s.item_m >= s.item_n && s.item_m > mma->m))
            s.item_m /= 2;
        else
            s.item_n /= 2;
    }
    return s;
}

static void list_prefetched(const struct problem *p, const struct mma *mma, struct candidates *out)
{
    const int most = p->gen.target->group_size;
    for (int i = 0; i < COUNT_OF(prefetched_tiles); i++) {
        int last = 0;
        for (int items = most < FEWEST_ITEMS ? most : FEWEST_ITEMS; items <= most; items *= 2) {
            const struct schedule s = share_tile(mma, prefetched_tiles[i], items);
            if (matrix_group_size(&s) > last)
                offer_depths(p, s, out);
            last = matrix_group_size(&s);
        }
    }
}

static void list_copied(const struct problem *p, struct candidates *out)
{
    const struct product *product = p->view;
    for (int i = 0; (product->a.bits || product->b.bits) && i < COUNT_OF(quantised_tilings); i++)
        offer(p, as_schedule(p, quantised_tilings[i]), out);
    for (int i = 0; i < COUNT_OF(tilings); i++)
        offer_depths(p, as_schedule(p, tilings[i]), out);
}

void list_matrix_tilings(const struct problem *p, struct candidates *out)
{
    const struct mma *mma = matrix_instruction(p, &(struct schedule){0});
    if (mma->copy)
        list_copied(p, out);
    else
        list_prefetched(p, mma, out);
    out->sizes = describe_staging(p);
}
