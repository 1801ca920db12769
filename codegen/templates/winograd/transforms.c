/* Winograd's transforms. The interpolation points are 0, then pairs +p and -p, then infinity.
 * The two points of a pair share the sums of their even and their odd terms. */
#include "codegen/templates/winograd/winograd.h"

#include <math.h>

/* Points near 1 and near each other's reciprocals round less than the customary 1 and 2. */
static double point_value(int side, int point)
{
    if (point == 0)
        return 0;
    const double size = side == 2 ? 1 : point <= 2 ? 0.625 : 1.5;
    return point % 2 ? size : -size;
}

/* The polynomial whose roots are all the other finite points. Lowest power first. */
static void find_basis(int side, int point, double *coefficients)
{
    const int points = winograd_points(side);
    for (int i = 0; i < points; i++)
        coefficients[i] = i == 0;
    for (int root = 0; root < points - 1; root++) {
        for (int i = points - 1; i >= 0 && root != point; i--)
            coefficients[i] =
                (i > 0 ? coefficients[i - 1] : 0) - point_value(side, root) * coefficients[i];
    }
}

/* `sum` is NULL while it has no terms. */
static expr add_multiple(struct graph *g, expr sum, double weight, expr x)
{
    if (weight == 0)
        return sum;
    expr term = weight == 1 ? x : expr_mul(g, x, expr_number(g, TYPE_F32, weight));
    return sum ? expr_binary(g, weight == 1 ? OP_ADD : OP_FUSED_ADD, term, sum) : term;
}

static expr sum_alternate(struct graph *g, const double *weights, const struct line *x, int first)
{
    expr sum = NULL;
    for (int i = first; i < x->count; i += 2)
        sum = add_multiple(g, sum, weights[i], x->at[i]);
    return sum;
}

static void evaluate_pair(struct graph *g, const double *weights, const struct line *x, expr *pair)
{
    expr even = sum_alternate(g, weights, x, 0);
    expr odd = sum_alternate(g, weights, x, 1);
    pair[0] = expr_add(g, even, odd);
    pair[1] = expr_sub(g, even, odd);
}

struct line transform_inputs(struct graph *g, int side, const struct line *x)
{
    struct line result = {.count = winograd_points(side)};
    const int last = result.count - 1;
    double basis[MAX_POINTS] = {0};
    find_basis(side, 0, basis);
    result.at[0] = sum_alternate(g, basis, x, 0);
    for (int point = 1; point < last; point += 2) {
        find_basis(side, point, basis);
        evaluate_pair(g, basis, x, &result.at[point]);
    }
    find_basis(side, last, basis);
    result.at[last] = sum_alternate(g, basis, x, 1);
    return result;
}

static double interpolation_scale(int side, int point)
{
    double product = 1;
    for (int other = 0; other < winograd_points(side) - 1; other++)
        product *= other == point ? 1 : point_value(side, point) - point_value(side, other);
    return 1 / product;
}

struct line transform_taps(struct graph *g, int side, const struct line *x)
{
    struct line result = {.count = winograd_points(side)};
    const int last = result.count - 1;
    result.at[0] = add_multiple(g, NULL, interpolation_scale(side, 0), x->at[0]);
    for (int point = 1; point < last; point += 2) {
        double weights[MAX_POINTS] = {0};
        for (int i = 0; i < WINOGRAD_TAPS; i++)
            weights[i] = interpolation_scale(side, point) * pow(point_value(side, point), i);
        evaluate_pair(g, weights, x, &result.at[point]);
    }
    result.at[last] = x->at[WINOGRAD_TAPS - 1];
    return result;
}

struct line transform_products(struct graph *g, int side, const struct line *x)
{
    struct line result = {.count = side, .at = {x->at[0]}};
    const int last = x->count - 1;
    result.at[side - 1] = x->at[last];
    for (int i = 0; i < side; i++) {
        for (int point = 1; point < last; point += 2) {
            expr pair = expr_binary(g, i % 2 ? OP_SUB : OP_ADD, x->at[point], x->at[point + 1]);
            result.at[i] = add_multiple(g, result.at[i], pow(point_value(side, point), i), pair);
        }
    }
    return result;
}

static struct square transform_and_transpose(struct graph *g, int side, line_transform transform,
                                             const struct square *x)
{
    struct square result = {0};
    for (int i = 0; i < x->count; i++) {
        const struct line row = transform(g, side, &x->rows[i]);
        result.count = row.count;
        for (int j = 0; j < row.count; j++)
            result.rows[j].at[result.rows[j].count++] = row.at[j];
    }
    return result;
}

struct square transform_square(struct graph *g, int side, line_transform transform,
                               const struct square *x)
{
    const struct square half = transform_and_transpose(g, side, transform, x);
    return transform_and_transpose(g, side, transform, &half);
}
