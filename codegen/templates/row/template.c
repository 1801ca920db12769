/* Chooses a reduction's schedule. Memory is the limit, so it wants many wide loads at once. */
#include "codegen/templates/row/row.h"

enum {
    SHORT_ROW = 16,
    VECTORS_PER_SLICE = 4,
    SCALARS_PER_SLICE = 12
};

static expr match(struct problem *p)
{
    return expr_bool(p->gen.g, p->node->kind != NODE_MAP);
}

static void list_candidates(const struct problem *p, struct candidates *out)
{
    const int64_t length = typical_size(p->gen.g, node_extent(p->gen.g, p->node, p->node->inner));
    for (int width = widest_vector(p); width >= 1; width /= 2) {
        for (int slices = 1; slices <= length && slices <= p->gen.target->group_size; slices *= 2)
            offer(p, (struct schedule){"row", width, .slices = slices}, out);
    }
}

static struct schedule choose(const struct problem *p)
{
    struct graph *g = p->gen.g;
    const struct target *target = p->gen.target;
    const struct node *node = p->node;
    const bool is_across = rows_are_columns(g, node);
    const bool cooperates = target->has_local_memory;
    expr length = node_extent(g, node, node->inner);
    expr run = row_run(g, node);
    struct schedule s = {"row", .width = first_width(p, UINT64_MAX), .slices = 1};
    /* Work-items that cooperate read neighbouring scalars as fast as a ragged vector. */
    while (s.width > 1 &&
           (!row_fits(p, &s) ||
            (!is_across && (length->max < s.width ||
                            (cooperates && !expr_divisible(g, run ? run : length, s.width))))))
        s.width /= 2;
    const int64_t rows =
        typical_size(g, node_extent(g, node, ~node->inner)) / (is_across ? s.width : 1);
    const int64_t steps = typical_size(g, length) / (is_across ? 1 : s.width);
    const int each = s.width == 1 ? SCALARS_PER_SLICE : VECTORS_PER_SLICE;
    for (;;) {
        struct schedule wider = s;
        wider.slices *= 2;
        const bool lacks_items =
            rows * s.slices < target->busy_items && wider.slices * (is_across ? 2 : 1) <= steps;
        const bool is_scattered = !is_across && steps > (int64_t)s.slices * each;
        /* Unless there are so few columns that their groups would leave the device idle. */
        const bool keeps_columns_together =
            !is_across || wider.slices * 4 <= target->group_size || rows < 4 ||
            (rows * s.slices * SHORT_ROW < target->busy_items && steps > s.slices * SHORT_ROW);
        if (!(lacks_items || is_scattered) || !keeps_columns_together || !row_fits(p, &wider))
            return s;
        s = wider;
    }
}

const struct kernel_template row_template = {
    .name = "row",
    .match = match,
    .fits = row_fits,
    .candidates = list_candidates,
    .choose = choose,
    .write = write_row,
};
