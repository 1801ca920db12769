#include "codegen/templates/matrix/nvidia_tiles.h"

int swizzled_bytes(struct swizzled_tile tile)
{
    return tile.rows * tile.chunks * CHUNK_BYTES;
}

expr swizzled_offset(struct graph *g, struct swizzled_tile tile, expr row, expr chunk)
{
    const int across = tile.chunks < PANEL_CHUNKS ? tile.chunks : PANEL_CHUNKS;
    expr panel = expr_floor_div(g, chunk, expr_index(g, across));
    expr twist = index_digit(g, row, PANEL_CHUNKS / across, across);
    expr column = index_digit(g, chunk, 1, across);
    if (!expr_is(twist, 0))
        column = expr_binary(g, OP_XOR, column, twist);
    expr line = expr_add(g, expr_scale(g, panel, tile.rows), row);
    return expr_scale(g, expr_add(g, expr_scale(g, line, across), column), CHUNK_BYTES);
}

static int chunk_elements(const struct feed *feed)
{
    return CHUNK_BYTES / (int)dtype_size(feed->type);
}

struct swizzled_tile feed_tile(const struct feed *feed)
{
    if (feed->staging.is_transposed)
        return (struct swizzled_tile){feed->tile_k, feed->tile_own / chunk_elements(feed)};
    return (struct swizzled_tile){feed->tile_own, feed->tile_k / chunk_elements(feed)};
}

/* A work-item's sums are pairs, eight rows of the tile apart. Filling the rows in another order
 * makes those pairs neighbours in the output, so that the epilogue works on wide vectors. */
static expr source_row(struct graph *g, const struct feed *feed, expr row)
{
    const int block = 4 * feed->run;
    if (feed->run == 2)
        return row;
    expr start = expr_scale(g, expr_floor_div(g, row, expr_index(g, block)), block);
    expr owner = expr_scale(g, index_digit(g, row, 2, 4), feed->run);
    expr pair = expr_scale(g, index_digit(g, row, 8, feed->run / 2), 2);
    return expr_add(g, expr_add(g, start, owner), expr_add(g, pair, index_digit(g, row, 1, 2)));
}

static void copy_chunk(struct kernel *k, struct graph *g, const struct feed *feed, const char *to,
                       expr element, expr is_inside)
{
    struct plain_read read;
    if (!as_plain_read(g, element, feed->type, &read)) {
        /* Its guard has folded away: the whole chunk is padding. */
        kernel_line(k, "STORE_CHUNK(%s, (uint4)0);", to);
        return;
    }
    const char *from = emit_pointer(k, read.load);
    kernel_line(k, "COPY_CHUNK(%s, %s, %s);", to, from,
                emit_scalar(k, expr_and(g, is_inside, read.is_inside)));
}

static const char *compute_chunk(struct kernel *k, struct graph *g, const struct node *node,
                                 const struct feed *feed, expr element, expr is_inside)
{
    element = expr_select(g, is_inside, element, expr_number(g, TYPE_F32, 0));
    expr lane = kernel_lane(k, chunk_elements(feed));
    const char *vector = emit_vector(k, element, lane);
    emit_overflow_watch(k, vector, lane, operand_overflow(g, node, feed->operand->element));
    return kernel_format(k, "%s(%s)", feed->type == TYPE_F16 ? "pack_chunk" : "as_uint4", vector);
}

/* Where a chunk comes from, and whether that is within the operand. */
static expr chunk_source(struct kernel *k, struct graph *g, const struct contraction *c,
                         const struct feed *feed, expr batch, const expr *place, expr *is_inside)
{
    const int width = chunk_elements(feed);
    const bool is_transposed = feed->staging.is_transposed;
    expr lane = feed->staging.is_computed ? kernel_lane(k, width) : expr_index(g, 0);
    expr along = expr_scale(g, place[1], width);
    expr own = expr_add(g, feed->first, is_transposed ? along : source_row(g, feed, place[0]));
    expr depth =
        expr_add(g, expr_scale(g, place[2], feed->tile_k), is_transposed ? place[0] : along);
    expr depth_in_lane = is_transposed ? depth : expr_add(g, depth, lane);
    expr last = expr_divisible(g, c->extents[AXIS_K], width) ? depth : depth_in_lane;
    *is_inside = expr_and(g, expr_less(g, own, c->extents[feed->operand->own]),
                          expr_less(g, last, c->extents[AXIS_K]));
    return operand_at(g, feed->operand, batch, is_transposed ? expr_add(g, own, lane) : own,
                      depth_in_lane);
}

/* Whether one row's elements lie further apart than neighbouring rows', as in a small window. */
static bool is_scattered(const struct contraction *c, const struct feed *feed)
{
    const bool has_short_runs = feed->staging.width == 1 && c->k_run->max < chunk_elements(feed);
    return !feed->staging.is_transposed && (feed->operand->runs_along_own || has_short_runs);
}

/* Neighbouring work-items take neighbours in memory: chunks of a row, or else of a column. */
static void place_fetch(struct graph *g, const struct feed *feed, bool goes_down, expr item,
                        int group_size, int number, expr *place)
{
    const struct swizzled_tile tile = feed_tile(feed);
    const int rows_at_once = group_size / tile.chunks;
    place[0] = expr_offset(g, index_digit(g, item, goes_down ? 1 : tile.chunks, rows_at_once),
                           (int64_t)number * rows_at_once);
    place[1] = index_digit(g, item, goes_down ? rows_at_once : 1, tile.chunks);
}

void emit_feed(struct kernel *k, struct graph *g, const struct contraction *c,
               const struct feed *feed, const struct tile *tile, int group_size, expr step,
               expr address)
{
    const struct swizzled_tile layout = feed_tile(feed);
    const int depth = kernel_depth(k);
    for (int i = 0; i * group_size < layout.rows * layout.chunks; i++) {
        expr place[] = {NULL, NULL, step}; /* row, chunk and step */
        place_fetch(g, feed, is_scattered(c, feed), tile->item, group_size, i, place);
        expr is_in_tile = expr_less(g, place[0], expr_index(g, layout.rows));
        if (!expr_is(is_in_tile, 1))
            kernel_open(k, "if (%s)", emit_scalar(k, is_in_tile));
        expr is_inside;
        expr element = chunk_source(k, g, c, feed, tile->batch, place, &is_inside);
        const char *to =
            emit_scalar(k, expr_add(g, address, swizzled_offset(g, layout, place[0], place[1])));
        if (feed->staging.is_computed)
            kernel_line(k, "STORE_CHUNK(%s, %s);", to,
                        compute_chunk(k, g, c->node, feed, element, is_inside));
        else
            copy_chunk(k, g, feed, to, element, is_inside);
        kernel_close_to(k, depth);
    }
}

void emit_fragments(struct kernel *k, struct graph *g, const struct feed *feed, const char *into,
                    expr address, expr own, expr chunk, expr lane)
{
    const bool is_a = feed->operand->own == AXIS_M;
    const bool is_transposed = feed->staging.is_transposed;
    expr line = index_digit(g, lane, 1, 8);
    expr own_eighth = expr_add(g, expr_floor_div(g, own, expr_index(g, 8)),
                               index_digit(g, lane, is_a ? 8 : 16, 2));
    chunk = expr_add(g, chunk, index_digit(g, lane, is_a ? 16 : 8, 2));
    expr row = expr_add(g, expr_scale(g, is_transposed ? chunk : own_eighth, 8), line);
    expr offset = swizzled_offset(g, feed_tile(feed), row, is_transposed ? own_eighth : chunk);
    kernel_line(k, "LOAD_%sFRAGMENTS(%s, %s);", is_transposed ? "TRANSPOSED_" : "", into,
                emit_scalar(k, expr_add(g, address, offset)));
    for (int i = 0; feed->type == TYPE_F32 && i < 4; i++)
        kernel_line(k, "%s[%d] = round_to_tf32(%s[%d]);", into, i, into, i);
}
