/* A 3x3 convolution of stride 1 in Winograd's form: the output is cut into square tiles, and each
 * of a tile's 16 or 36 points is a matrix product over the channels. */
#ifndef CODEGEN_TEMPLATES_WINOGRAD_WINOGRAD_H
#define CODEGEN_TEMPLATES_WINOGRAD_WINOGRAD_H

#include "codegen/lower/windows.h"
#include "codegen/templates/common.h"
#include "codegen/templates/winograd/transforms.h"

struct convolution {
    const struct node *node;
    struct window windows[2]; /* down and across */
    struct axis_list images;
    struct axis_list channels;
    struct axis_list filters;
    expr channel_count; /* both are constants */
    expr filter_count;

    /* What other nodes store for its kernel. */
    struct value *transformed; /* the filters if it does all the steps, and else the products */
    struct value *peaks;       /* or NULL */
};

/* A tile's image, and the first of its outputs in each dimension. */
struct image_tile {
    expr image;
    expr starts[2];
};

/* A schedule's `slices` are the outputs along a side of a tile: 2 or 4. With no `tile_m`, three
 * launches transform, multiply and transform back. Else one does it all in private memory: a
 * work-item takes `tile_m` tiles and `tile_n` filters, `tile_k` channels at a time, and multiplies
 * in register tiles of `item_m` by `item_n`. */
static inline int side_of(const struct schedule *s)
{
    return s->slices;
}

/* In convolution.c. */
bool view_as_convolution(struct graph *g, const struct node *node, struct convolution *c);
/* One dimension for the images, and one for each window. */
struct shape tile_grid(struct graph *g, const struct convolution *c, int side);
expr count_tiles(struct graph *g, const struct convolution *c, int side);
struct image_tile tile_at(struct graph *g, int side, const expr *in_grid);
/* An element of the padded input, counted from the tile's start. */
expr tile_input(struct graph *g, const struct convolution *c, const struct image_tile *tile,
                expr down, expr across, expr channel);
/* A node that does a part of the convolution's work. */
struct node *create_helper(struct graph *g, const struct convolution *c, enum node_kind kind);
/* Has a new map store the transformed filters, in blocks of so many channels and filters, as
 * [filter / block][channel / block][point][channel % block][filter % block]. */
struct value *store_filters(struct graph *g, const struct convolution *c, int side,
                            expr channel_block, expr filter_block);
/* Has new nodes store the products as [point][tile][filter]. */
struct value *store_products(struct graph *g, const struct convolution *c, int side);

/* In outliers.c. Has new nodes store the size of each pixel of the padded input, as
 * [image][down][across]. NULL if tiles of that side need none. */
struct value *store_peaks(struct graph *g, const struct convolution *c, int side);
/* Declares two masks with a bit for each of the tile's outputs, row by row. Those in `spoilt` must
 * be computed directly. Those that are also in `blank` have only zeros in their windows. */
void declare_spoilt_outputs(struct kernel *k, struct graph *g, const struct convolution *c,
                            const struct image_tile *tile, struct value *peaks);

/* In cost.c. The time of the best schedule with that side, as a share of the direct form's. It is
 * not finite if there is none. */
double winograd_share(const struct generator *gen, const struct convolution *c, int side,
                      struct schedule *s);

/* In kernels.c. */
bool winograd_fits(const struct generator *gen, const struct convolution *c,
                   const struct schedule *s);
struct launch *write_winograd_outputs(const struct generator *gen, const struct convolution *c,
                                      const struct schedule *s);
struct launch *write_whole_winograd(const struct generator *gen, const struct convolution *c,
                                    const struct schedule *s);

#endif
