/* A matrix multiply-accumulate (MMA) instruction, described as data. The lanes of a subgroup run it
 * together, and add the product of A (m x k) and B (k x n) to an m x n block of sums. Each lane
 * holds a few values of each matrix, its fragment, in a private array: operands are packed in uints
 * and sums are floats, or ints for bytes. Kernels are written against the description, and know no
 * vendor.
 *
 * A subgroup is `lanes` consecutive work-items. All counts and strides are powers of two. */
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
    /* If a lane has several columns, its values must run along those first. */
    struct fragment_layout sums;
    /* A macro (sums, const uint *a, const uint *b). For bytes it also takes the types of A and B,
     * each as the token i8 or u8. */
    const char *call;
    const char *definitions; /* OpenCL C, behind a guard, for all that the description names */

    /* The rest may be NULL. */
    const char *attribute; /* of the kernel, such as one that sets the size of subgroups */
    const char *round;     /* uint (uint): applied to each word of an operand */
    const char *pack;      /* uint (float low, float high): rounds to two halves */
    /* A macro (to, x, mask): `to` takes the bits of the float x of lane ^ mask. Attention needs it
     * if both the rows and the columns of the sums are spread over lanes. */
    const char *exchange;
    const struct half_pairs *halves; /* for unpacking quantised weights */
    const struct fast_load *load;
    /* A macro (uint *words, const local uint *block): the subgroup loads a fragment of `a` from its
     * m rows of k, which lie end to end. The tiles then have no swizzle. */
    const char *block_load;
    const struct async_copy *copy;
    void (*declare_tiles)(struct kernel *k, int bytes); /* where a local array would not do */
    /* For an instruction that reads its operands from the tiles, and has no `a`, `b` or `call`. */
    const struct main_loop *main_loop;

    /* Only derived descriptions have these (derived.h). */
    bool is_swapped; /* `call` takes the description's B first */
    int joined;      /* if not 0, so many calls make the instruction, with fragments end to end */
};

struct place {
    expr row;
    expr column;
};

struct place locate_value(struct graph *g, const struct fragment_layout *layout, expr lane,
                          expr value);
int count_values(const struct fragment_layout *layout);
/* How many places along a coordinate a lane's values have. */
int values_along(const struct digit *coordinate);
/* The same as locate_value() for one coordinate, with numbers. */
int coordinate_of(const struct digit *coordinate, int lane, int value);
int fragment_words(const struct mma *mma, const struct fragment_layout *layout);
/* How many rows of an operand are loaded at once. `layout` is the instruction's `a` or `b`. */
int loaded_rows(const struct mma *mma, const struct fragment_layout *layout);

/* The rows of B's tile may hold the output's columns in any order. In this one, a lane's sums from
 * neighbouring fragments make runs of `run` adjacent columns. Each function undoes the other. */
expr column_in_runs(struct graph *g, const struct mma *mma, int run, expr row);
expr row_for_runs(struct graph *g, const struct mma *mma, int run, expr column);

/* Gives the kernel its array `tiles`, and the instruction's definitions. */
void declare_tiles(struct kernel *k, const struct mma *mma, int bytes);

struct subgroup {
    struct kernel *k;
    struct graph *g;
    const struct mma *mma;
    expr lane;
    const char *signs; /* the further arguments of an instruction for bytes, as ", u8, i8" */
};

/* Rounds two C numbers to halves, in a uint. */
const char *pack_pair(const struct subgroup *s, const char *low, const char *high);

/* The `number`th fragment in a private array. */
struct fragment {
    const char *array;
    expr number;
};

/* A C pointer to it, if each fragment has `size` elements. */
const char *fragment_pointer(const struct subgroup *s, struct fragment f, int size);
/* A joined instruction takes a call for each part. Each waits for the one before, so a kernel
 * should do one part for several fragments of sums before the next. */
int count_parts(const struct mma *mma);
void emit_mma(const struct subgroup *s, struct fragment sums, struct fragment a, struct fragment b,
              int part);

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
