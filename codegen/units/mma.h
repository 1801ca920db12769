/* A matrix multiply-accumulate (MMA) instruction, described as data. The lanes of a subgroup run it
 * together, and add the product of A (m x k) and B (k x n) to an m x n block of sums. Each lane
 * holds a few values of each matrix, its fragment, in a private array: operands are packed in uints
 * and sums are floats, or ints for bytes. Kernels are written against the description, and know no
 * vendor.
 *
 * A subgroup is `lanes` consecutive work-items. */
#ifndef CODEGEN_UNITS_MMA_H
#define CODEGEN_UNITS_MMA_H

#include "codegen/tile/gemm.h"

enum {
    MOST_DIGITS = 4
};

/* x / stride % count, where x numbers the lane, or the value within the lane's fragment. */
struct digit {
    bool is_of_lane;
    int stride;
    int count;
};

// clang-format off
#define LANE(stride, count) {true, stride, count}
#define VALUE(stride, count) {false, stride, count}
// clang-format on

/* Where a lane's values lie in a matrix. Each coordinate is a list of digits, lowest first, so
 * {LANE(4, 8), VALUE(2, 2)} is lane / 4 % 8 + 8 * (value / 2 % 2). */
struct fragment_layout {
    struct digit row[MOST_DIGITS];
    struct digit column[MOST_DIGITS];
};

/* Macros (uint *words, chunk_address()) that load fragments as NVIDIA's ldmatrix does. Each of the
 * `words` comes from a block whose rows are one chunk long, and the lanes pass the addresses of
 * those rows in turn. */
struct fast_load {
    const char *call;
    const char *transposed_call;
    int words; /* a whole number of fragments of either operand */
};

struct mma {
    int m;
    int n;
    int k;
    int lanes;
    enum dtype operand; /* f16; f32, of which it may read fewer digits; or i8, for any bytes */
    struct fragment_layout a;
    struct fragment_layout b; /* as n x k, so that k is the column of both operands */
    /* A lane's columns must be adjacent, and its values must run along those first. */
    struct fragment_layout sums;
    /* A macro (sums, const uint *a, const uint *b). For bytes it also takes the types of A and B,
     * each as the token i8 or u8. */
    const char *call;
    const char *definitions; /* OpenCL C, behind a guard, for all that the description names */

    /* The rest may be NULL. */
    const char *attribute; /* of the kernel, such as one that sets the size of subgroups */
    const char *round;     /* uint (uint): applied to each word of an operand */
    const char *pack;      /* uint (float low, float high): rounds to two halves */
    const char *exchange;  /* a macro (to, x, mask): `to` takes the float x of lane ^ mask */
    const struct half_pairs *halves; /* for unpacking quantised weights */
    const struct fast_load *load;
    const struct async_copy *copy;
    void (*declare_tiles)(struct kernel *k, int bytes); /* where a local array would not do */
    /* For an instruction that reads its operands from the tiles, and has no `a`, `b` or `call`. */
    const struct main_loop *main_loop;
};

struct place {
    expr row;
    expr column;
};

struct place locate_value(struct graph *g, const struct fragment_layout *layout, expr lane,
                          expr value);
int count_values(const struct fragment_layout *layout);
/* How many of a lane's consecutive values lie side by side along a coordinate. */
int adjacent_values(const struct digit *coordinate);
/* How many rows of an operand are loaded at once. `layout` is the instruction's `a` or `b`. */
int loaded_rows(const struct mma *mma, const struct fragment_layout *layout);

/* Gives the kernel its array `tiles`, and the instruction's definitions. */
void declare_tiles(struct kernel *k, const struct mma *mma, int bytes);

struct subgroup {
    struct kernel *k;
    struct graph *g;
    const struct mma *mma;
    expr lane;
    const char *signs; /* the further arguments of an instruction for bytes, as ", u8, i8" */
};

/* Fragments of an operand, for `rows` consecutive rows, one after another in a private array. */
struct fragments {
    const char *array;
    const struct fragment_layout *layout;
    int rows; /* a multiple of loaded_rows() */
    const struct shared_tile *tile;
    bool is_transposed; /* k runs down the tile's columns, not along its rows */
};

/* Declares the array, and loads the fragments that start at that row and k of the operand. */
void load_fragments(const struct subgroup *s, const struct fragments *f, expr row, expr depth);

/* The `number`th fragment in a private array. */
struct fragment {
    const char *array;
    expr number;
};

void emit_mma(const struct subgroup *s, struct fragment sums, struct fragment a, struct fragment b);

/* A subgroup's share of a GEMM: item_m x item_n sums of the group's tile, over one slice of each
 * step. The C array `sums` holds their fragments, row after row. */
struct team {
    struct subgroup subgroup;
    struct gemm *gemm;
    expr first_row;
    expr first_column;
    expr slice;
};

int count_sums(const struct schedule *s);
/* Opens a loop over the team's instructions along one step. Returns the k at which each starts. */
expr open_depths(const struct team *t);

/* A product of halves that is waited for at once. It adds m x `columns` sums to a private array. */
struct whole_product {
    const char *sums;
    int columns;
    int depth;
    const char *fragments; /* of A, laid out as the sums and packed; or NULL, and A is in a tile */
    const struct stage *a;
    expr first_row;
    const struct stage *b;
    bool b_is_transposed;
};

/* An instruction's own way through the steps of a GEMM. */
struct main_loop {
    /* What it asks beyond the template's rules. */
    bool (*fits)(const struct schedule *s, bool b_is_transposed);
    /* How many steps are being fetched while one is multiplied. */
    int (*steps_ahead)(const struct schedule *s);
    void (*write)(const struct team *t);
    /* For attention, whose heads must be a multiple of `head_multiple`. */
    void (*multiply)(const struct whole_product *p);
    int head_multiple;
    const char *publish; /* a macro (), for before the barrier that follows the filling of a tile */
};

#endif
