/* A 3x3 convolution of stride 1 in Winograd's form: the output is cut into square tiles, and each
 * of a tile's 16 or 36 points is a matrix product over the channels. */
#ifndef CODEGEN_TEMPLATES_WINOGRAD_WINOGRAD_H
#define CODEGEN_TEMPLATES_WINOGRAD_WINOGRAD_H

#include "codegen/lower/windows.h"
#include "codegen/templates/common.h"

/* The template's view of a problem. */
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

    /* For tiles of 2x2 and of 4x4: the best schedule, and its time as a share of the direct form's.
     * That is not finite if there is no schedule. */
    struct schedule schedules[2];
    double shares[2];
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
                            const struct image_tile *tile, bool unrolls);

/* In cost.c. Sets the view's `schedules` and `shares`. */
void estimate_winograd(const struct problem *p);

/* In kernels.c. */
bool winograd_fits(const struct problem *p, const struct schedule *s);
void write_winograd(const struct problem *p, const struct schedule *s, struct step_list *out);

/* In transforms.c. Winograd's minimal filtering finds `side` outputs of a filter with three taps
 * from `side` + 2 products. The inputs and the filter are evaluated at as many points, multiplied
 * there, and interpolated. */
enum {
    WINOGRAD_TAPS = 3,
    MAX_POINTS = 6
};

struct line {
    int count;
    expr at[MAX_POINTS];
};

struct square {
    int count;
    struct line rows[MAX_POINTS];
};

static inline int winograd_points(int side)
{
    return side + WINOGRAD_TAPS - 1;
}

typedef struct line (*line_transform)(struct graph *g, int side, const struct line *x);
struct line transform_inputs(struct graph *g, int side, const struct line *x);
struct line transform_taps(struct graph *g, int side, const struct line *x);
struct line transform_products(struct graph *g, int side, const struct line *x);
/* Applies the transform along both dimensions. */
struct square transform_square(struct graph *g, int side, line_transform transform,
                               const struct square *x);

#endif
