/* Fourier transforms, and the windows and filter banks that go with them. */
#include "frontend/lowering/op.h"

#include <math.h>

enum {
    /* Up to this length, one matrix product beats several launches. */
    MAX_DIRECT_LENGTH = 512,
    MAX_RADIX = 64
};

/* The dimensions of what is transformed. A part is real or imaginary. */
enum {
    SAMPLE = 2,
    PART
};

/* sin(2 pi a / b). The angle is reduced in integers, so that zeros and ones are exact. */
static expr sine_of_turns(struct graph *g, enum dtype type, expr a, expr b)
{
    const expr halves = expr_scale(g, expr_floor_mod(g, a, b), 2);
    const expr phase = expr_floor_mod(g, halves, b);
    const expr acute = expr_cast(g, type, expr_min(g, phase, expr_sub(g, b, phase)));
    const expr sine = expr_unary(g, OP_SIN, times(g, divide(g, acute, b), M_PI));
    return expr_select(g, expr_less(g, halves, b), sine, expr_unary(g, OP_NEG, sine));
}

/* [t, p, q] is what part p of a number adds to part q when it is turned by t / length. */
static struct value *make_twiddles(struct op *op, enum dtype type, expr length, bool inverse)
{
    struct graph *g = op->g;
    const expr two = expr_index(g, 2);
    const struct nest map = map_begin(op, &(struct shape){3, {length, two, two}});
    const expr quarters = expr_offset(g, expr_sub(g, map.at[1], map.at[2]), 1);
    const expr angle =
        expr_add(g, expr_scale(g, map.at[0], inverse ? 4 : -4), expr_mul(g, quarters, length));
    return nest_store(g, &map, sine_of_turns(g, type, angle, expr_scale(g, length, 4)));
}

/* The largest factor that is small enough, or else the smallest one. */
static expr choose_radix(struct graph *g, expr length, expr remaining)
{
    if (!expr_is_const(length) || length->constant.i <= MAX_DIRECT_LENGTH)
        return remaining;
    const int64_t count = remaining->constant.i;
    for (int64_t radix = MAX_RADIX; radix > 1; radix--)
        if (count % radix == 0)
            return expr_index(g, radix);
    for (int64_t radix = MAX_RADIX; radix <= MAX_DIRECT_LENGTH; radix++)
        if (count % radix == 0)
            return expr_index(g, radix);
    return remaining;
}

struct transform {
    expr length;
    expr bins; /* how many are wanted */
    int parts; /* of each that is wanted */
    bool inverse;
};

/* Turns sample j of each of the transforms that a pass joins by j * k, where k is its bin so far.
 * All of them then share one matrix. */
static struct value *turn_samples(struct op *op, const struct transform *t, struct value *x,
                                  const struct shape *samples)
{
    struct graph *g = op->g;
    const expr *dims = samples->dims;
    struct value *twiddles = make_twiddles(op, x->type, expr_mul(g, dims[0], dims[1]), t->inverse);
    const struct nest map =
        map_begin(op, &(struct shape){6,
                                      {x->shape.dims[0], x->shape.dims[1], dims[0], dims[1],
                                       dims[2], x->shape.dims[PART]}});
    const expr sample = shape_flatten(g, samples, &map.at[2]);
    const expr turn = expr_mul(g, map.at[2], map.at[3]);
    expr terms[2];
    for (int i = 0; i < 2; i++) {
        const expr part = expr_index(g, i);
        terms[i] = expr_mul(g, expr_load(g, x, (expr[]){map.at[0], map.at[1], sample, part}),
                            expr_load(g, twiddles, (expr[]){turn, part, map.at[5]}));
    }
    return reshape_value(op, nest_store(g, &map, expr_add(g, terms[0], terms[1])), &x->shape);
}

/* One pass of Stockham's FFT. Sample k * M + m of `x` is bin k of the transform of the samples
 * m, m + M, m + 2M..., where M is `stride * radix`. The same holds afterwards for M = `stride`. */
static struct value *fft_pass(struct op *op, const struct transform *t, struct value *x, expr done,
                              expr radix, expr stride)
{
    struct graph *g = op->g;
    const struct shape samples = {3, {done, radix, stride}};
    if (!expr_is(done, 1))
        x = turn_samples(op, t, x, &samples);
    struct value *twiddles = make_twiddles(op, x->type, radix, t->inverse);
    const bool is_last = expr_is(stride, 1);
    const expr bins = is_last && expr_is(done, 1) ? t->bins : radix;
    const expr parts = expr_index(g, is_last ? t->parts : 2);
    const expr *dims = x->shape.dims;
    /* A contraction may store its matrix, whose size would be the square of the length. */
    const bool is_product = radix->max <= MAX_DIRECT_LENGTH;
    const struct nest nest =
        nest_begin(op, is_product ? NODE_CONTRACT : NODE_REDUCE,
                   &(struct shape){6, {dims[0], dims[1], bins, done, stride, parts}});
    const expr j = node_add_inner(g, nest.node, radix);
    const expr part = node_add_inner(g, nest.node, dims[PART]);
    const expr sample = shape_flatten(g, &samples, (expr[]){nest.at[3], j, nest.at[4]});
    const expr turn = expr_floor_mod(g, expr_mul(g, j, nest.at[2]), radix);
    const expr term = expr_load(g, x, (expr[]){nest.at[0], nest.at[1], sample, part});
    const expr factor = expr_load(g, twiddles, (expr[]){turn, part, nest.at[5]});
    const expr sum = is_product ? node_contract(g, nest.node, term, factor)
                                : nest_sum(g, &nest, expr_mul(g, term, factor));
    const struct shape shape = {4, {dims[0], dims[1], size_between(g, &nest.shape, 2, 5), parts}};
    return reshape_value(op, nest_store(g, &nest, sum), &shape);
}

/* From [a, b, length, part] to [a, bin, b, part], or with `bins_last` to [a, b, bin, part]. */
static struct value *transform(struct op *op, const struct transform *t, struct value *x,
                               bool bins_last)
{
    struct graph *g = op->g;
    expr done = expr_index(g, 1);
    expr stride = t->length;
    do {
        const expr radix = choose_radix(g, t->length, stride);
        stride = radix == stride ? expr_index(g, 1) : expr_floor_div(g, stride, radix);
        x = fft_pass(op, t, x, done, radix, stride);
        done = expr_mul(g, done, radix);
    } while (!expr_is(stride, 1));
    const int place = bins_last ? 2 : 1;
    struct shape shape = x->shape;
    shape.dims[place] = t->bins;
    shape.dims[3 - place] = x->shape.dims[1];
    const struct nest map = map_begin(op, &shape);
    const expr y =
        expr_load(g, x, (expr[]){map.at[0], map.at[3 - place], map.at[place], map.at[3]});
    return nest_store_as(g, &map, op_input(op, 0)->type, t->inverse ? divide(g, y, t->length) : y);
}

static expr read_size(struct op *op, int i, int min)
{
    const expr size = op_index(op, i);
    op_require(op, at_least(op->g, size, min), "input %d must be at least %d", i, min);
    return refresh(op->g, size);
}

static expr half_spectrum(struct graph *g, expr length)
{
    return expr_offset(g, expr_floor_div(g, length, expr_index(g, 2)), 1);
}

/* `real_only` is for a transform that returns one side of the spectrum. */
static void check_parts(struct op *op, bool real_only)
{
    const struct shape *shape = &op_input(op, 0)->shape;
    op_require(op,
               expr_within(op->g, expr_offset(op->g, shape->dims[shape->rank - 1], -1),
                           expr_index(op->g, real_only ? 1 : 2)),
               "the signal's last dimension must be %s", real_only ? "1 (real)" : "1 or 2");
}

static int read_dft_axis(struct op *op, int rank)
{
    int64_t axis = op->opset < 20 ? attr_int(op, "axis", 1) : -2;
    if (op_has_input(op, 2))
        axis = op_ints(op, 2).count == 1 ? op_ints(op, 2).items[0] : -1;
    if (op_axis(op, axis, rank) == rank - 1)
        op_refuse(op, "the axis must be one number, and not the last dimension");
    return op_axis(op, axis, rank);
}

/* Pads or cuts [a, sample, b, part] to [a, b, length, part]. A `mirrored` signal is one side of a
 * real signal's spectrum, and the other side is its conjugate. */
static struct value *fit_signal(struct op *op, struct value *x, expr length, bool mirrored)
{
    struct graph *g = op->g;
    const expr *dims = x->shape.dims;
    const struct nest map =
        map_begin(op, &(struct shape){4, {dims[0], dims[2], length, dims[PART]}});
    const expr sample = mirrored ? expr_min(g, map.at[SAMPLE], expr_sub(g, length, map.at[SAMPLE]))
                                 : map.at[SAMPLE];
    const expr y =
        zero_unless(g, expr_less(g, sample, dims[1]),
                    load_wide(g, x, (expr[]){map.at[0], sample, map.at[1], map.at[PART]}));
    const expr flips =
        expr_and(g, expr_less(g, sample, map.at[SAMPLE]), equals(g, map.at[PART], 1));
    return nest_store(g, &map, expr_select(g, flips, expr_unary(g, OP_NEG, y), y));
}

static struct value *lower_dft(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 2, MAX_RANK);
    const int last = x->shape.rank - 1;
    const int axis = read_dft_axis(op, x->shape.rank);
    const bool onesided = attr_flag(op, "onesided", false);
    struct transform t = {.inverse = attr_flag(op, "inverse", false)};
    const bool to_real = onesided && t.inverse;
    check_parts(op, onesided && !t.inverse);
    const expr samples = x->shape.dims[axis];
    t.length = to_real ? expr_scale(g, expr_offset(g, samples, -1), 2) : samples;
    if (op_has_input(op, 1))
        t.length = read_size(op, 1, 1);
    op_require(op, at_least(g, t.length, 1), "the signal is too short");
    t.bins = onesided && !t.inverse ? half_spectrum(g, t.length) : t.length;
    t.parts = to_real ? 1 : 2;
    const struct shape flat = {4,
                               {size_between(g, &x->shape, 0, axis), samples,
                                size_between(g, &x->shape, axis + 1, last), x->shape.dims[last]}};
    struct value *signal = fit_signal(op, reshape_value(op, x, &flat), t.length, to_real);
    struct shape shape = x->shape;
    shape.dims[axis] = t.bins;
    shape.dims[last] = expr_index(g, t.parts);
    return reshape_value(op, transform(op, &t, signal, false), &shape);
}

/* As in ONNX Runtime, a real signal may lack its last dimension. */
static struct value *lower_stft(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 2, 3);
    const bool onesided = attr_flag(op, "onesided", true);
    if (x->shape.rank == 3)
        check_parts(op, onesided);
    const expr step = read_size(op, 1, 1);
    struct transform t = {.length = x->shape.dims[1], .parts = 2};
    if (op_has_input(op, 3))
        t.length = read_size(op, 3, 1);
    else if (op_has_input(op, 2))
        t.length = shape_size(g, &op_input(op, 2)->shape);
    const expr slack = expr_sub(g, x->shape.dims[1], t.length);
    op_require(op, expr_and(g, at_least(g, t.length, 1), at_least(g, slack, 0)),
               "a frame must have at least one sample, and no more than the signal");
    t.bins = onesided ? half_spectrum(g, t.length) : t.length;
    const expr frames = expr_offset(g, expr_floor_div(g, slack, step), 1);
    const expr parts = size_between(g, &x->shape, 2, x->shape.rank);
    const struct nest map =
        map_begin(op, &(struct shape){4, {x->shape.dims[0], frames, t.length, parts}});
    const expr sample = expr_add(g, expr_mul(g, map.at[1], step), map.at[SAMPLE]);
    expr y = load_wide(g, x, (expr[]){map.at[0], sample, map.at[PART]});
    if (op_has_input(op, 2)) {
        struct value *window =
            op_input_shaped(op, 2, 1U << x->type, &(struct shape){1, {t.length}});
        y = expr_mul(g, y, load_wide(g, window, &map.at[SAMPLE]));
    }
    return transform(op, &t, nest_store(g, &map, y), true);
}

enum window_kind {
    BLACKMAN,
    HAMMING,
    HANN
};

static struct value *lower_window(struct graph *g, struct op *op)
{
    /* The sums of cosines, rewritten as polynomials in the square of the half angle's sine, which
     * do not cancel near the ends. */
    double coefficients[][3] = {
        [BLACKMAN] = {0, 0.36, 0.64},
        [HAMMING] = {4.0 / 46, 42.0 / 46, 0},
        [HANN] = {0, 1, 0},
    };
    double *c = coefficients[op->variant];
    if (op->variant == HAMMING && op->opset >= 29) {
        const double beta = attr_float(op, "beta", 0.46F);
        c[0] = attr_float(op, "alpha", 0.54F) - beta;
        c[1] = 2 * beta;
    }
    const enum dtype type = attr_type(op, "output_datatype", TYPE_F32);
    const expr size = read_size(op, 0, 0);
    const expr period = expr_max(g, expr_offset(g, size, attr_flag(op, "periodic", true) ? 0 : -1),
                                 expr_index(g, 1));
    const struct nest map = map_begin(op, &(struct shape){1, {size}});
    const expr sine =
        sine_of_turns(g, type == TYPE_F64 ? type : TYPE_F32, map.at[0], expr_scale(g, period, 2));
    const expr square = expr_mul(g, sine, sine);
    const expr y = plus(g, expr_mul(g, square, plus(g, times(g, square, c[2]), c[1])), c[0]);
    return nest_store_as(g, &map, type, y);
}

static expr read_log_frequency(struct op *op, int i)
{
    const expr hertz = expr_cast(op->g, TYPE_F64, op_scalar(op, i, FLOATS));
    return expr_unary(op->g, OP_LOG1P, divide(op->g, hertz, number_like(op->g, hertz, 700)));
}

/* The bins where the triangles start, peak and end, evenly spaced in mels. They are rounded down,
 * so they take doubles; constant ones are folded. */
static struct value *place_triangles(struct op *op, expr triangles, expr length)
{
    struct graph *g = op->g;
    const expr count = expr_offset(g, triangles, 2);
    const struct nest map = map_begin(op, &(struct shape){1, {count}});
    const expr low = read_log_frequency(op, 3);
    const expr step = divide(g, expr_sub(g, read_log_frequency(op, 4), low), count);
    const expr mel = expr_add(g, low, expr_mul(g, step, expr_cast(g, TYPE_F64, map.at[0])));
    const expr hertz = times(g, expr_unary(g, OP_EXPM1, mel), 700);
    const expr bin =
        divide(g, expr_mul(g, hertz, expr_cast(g, TYPE_F64, expr_offset(g, length, 1))),
               op_scalar(op, 2, SIGNED));
    return nest_store_as(g, &map, TYPE_F32, expr_unary(g, OP_FLOOR, bin));
}

static struct value *lower_mel_weight_matrix(struct graph *g, struct op *op)
{
    const enum dtype type = attr_type(op, "output_datatype", TYPE_F32);
    const enum dtype real = type == TYPE_F64 ? type : TYPE_F32;
    const expr triangles = read_size(op, 0, 0);
    const expr length = read_size(op, 1, 0);
    struct value *edges = place_triangles(op, triangles, length);
    const struct nest map =
        map_begin(op, &(struct shape){2, {half_spectrum(g, length), triangles}});
    expr corners[3];
    for (int i = 0; i < COUNT_OF(corners); i++)
        corners[i] =
            expr_cast(g, real, expr_load(g, edges, (expr[]){expr_offset(g, map.at[1], i)}));
    const expr bin = expr_cast(g, real, map.at[0]);
    const expr foot = expr_select(g, expr_less(g, bin, corners[1]), corners[0], corners[2]);
    const expr slope = divide(g, expr_sub(g, bin, foot), expr_sub(g, corners[1], foot));
    const expr inside = expr_and(g, expr_less(g, corners[0], bin), expr_less(g, bin, corners[2]));
    const expr y = expr_select(g, expr_equal(g, bin, corners[1]), number_like(g, bin, 1),
                               zero_unless(g, inside, slope));
    return nest_store_as(g, &map, type, y);
}

const struct op_row signal_ops[] = {
    {"BlackmanWindow", 17, 1, 1, SIGNED, lower_window, BLACKMAN},
    {"DFT", 17, 1, 2, FLOATS, lower_dft, 0},
    {"DFT", 20, 1, 3, FLOATS, lower_dft, 0},
    {"HammingWindow", 17, 1, 1, SIGNED, lower_window, HAMMING},
    {"HannWindow", 17, 1, 1, SIGNED, lower_window, HANN},
    {"MelWeightMatrix", 17, 5, 5, SIGNED, lower_mel_weight_matrix, 0},
    {"STFT", 17, 2, 4, FLOATS, lower_stft, 0},
    {0},
};
