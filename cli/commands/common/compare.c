#include "cli/commands/common/compare.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    LEAST_EXPONENT = DBL_MIN_EXP - DBL_MANT_DIG,
    EXPONENTS = DBL_MAX_EXP - LEAST_EXPONENT
};

/* Of the finite values other than zero, rounded down to a power of two; 0 if there are none. */
static double median_magnitude(const struct host_tensor *tensor)
{
    int64_t histogram[EXPONENTS] = {0};
    int64_t total = 0;
    const int64_t count = tensor_count(tensor);
    for (int64_t i = 0; i < count; i++) {
        const double x = tensor_number(tensor, i);
        if (x != 0 && isfinite(x)) {
            histogram[ilogb(x) - LEAST_EXPONENT]++;
            total++;
        }
    }
    int64_t seen = 0;
    for (int i = 0; total > 0 && i < EXPONENTS; i++) {
        seen += histogram[i];
        if (2 * seen >= total)
            return ldexp(1, i + LEAST_EXPONENT);
    }
    return 0;
}

/* The 16-bit types get two units in the last place. Narrower ones are too coarse to get any. */
static double relative_tolerance(const struct cli *cli, enum precision precision, enum dtype type)
{
    if (cli->args.rtol >= 0)
        return cli->args.rtol;
    if (precision != PRECISION_FP32)
        return 0x1p-6;
    return type == TYPE_BF16 ? 0x1p-6 : type == TYPE_F16 ? 0x1p-9 : 1e-3;
}

/* A sum that cancels to nearly zero keeps the rounding error of its terms, and the tensor's other
 * values show how large those are. */
static double absolute_tolerance(const struct cli *cli, enum precision precision,
                                 const struct host_tensor *expected)
{
    const double share = precision == PRECISION_FP32 ? 1e-4 : 0x1p-4;
    return cli->args.atol >= 0 ? cli->args.atol : fmax(share * median_magnitude(expected), 1e-7);
}

static bool may_be_probabilities(const struct host_tensor *tensor)
{
    const int64_t count = tensor_count(tensor);
    for (int64_t i = 0; i < count; i++)
        if (!(tensor_number(tensor, i) >= 0 && tensor_number(tensor, i) <= 1))
            return false;
    return true;
}

/* A small probability p is the exponential of a logit near ln p. An error of rtol in the logit,
 * which would pass if the model ended there, changes p by |ln p| times rtol. */
static double logit_gain(double p)
{
    return p > 0 ? fmax(1, -log(p)) : 1;
}

/* How far beyond the tolerance; positive if at all. */
static double excess(double actual, double expected, double rtol, double atol)
{
    if (actual == expected || (isnan(actual) && isnan(expected)))
        return 0;
    if (!isfinite(actual) || !isfinite(expected))
        return INFINITY;
    return fabs(actual - expected) - (atol + rtol * fabs(expected));
}

static const char *find_wrong_elements(struct cli *cli, enum precision precision,
                                       const struct host_tensor *actual,
                                       const struct host_tensor *expected)
{
    const enum dtype type = expected->type;
    const double rtol = relative_tolerance(cli, precision, type);
    const double atol = absolute_tolerance(cli, precision, expected);
    const int64_t count = tensor_count(expected);
    const bool by_logits = cli->args.rtol < 0 && may_be_probabilities(expected);
    int64_t wrong = 0;
    int64_t worst_position = 0;
    double worst = 0;
    for (int64_t i = 0; i < count; i++) {
        const union scalar a = scalar_load_packed(type, actual->data, i);
        const union scalar b = scalar_load_packed(type, expected->data, i);
        double beyond = a.i != b.i;
        if (dtype_is_float(type))
            beyond = excess(a.f, b.f, by_logits ? rtol * logit_gain(b.f) : rtol, atol);
        else if (actual->strings && expected->strings)
            beyond = strcmp(tensor_string(actual, i), tensor_string(expected, i)) != 0;
        wrong += beyond > 0;
        if (beyond > worst) {
            worst = beyond;
            worst_position = i;
        }
    }
    if (wrong == 0)
        return NULL;
    const char *tolerance = dtype_is_float(type)
                                ? arena_printf(cli->arena, " (rtol %g%s, atol %g)", rtol,
                                               by_logits ? " of the logit" : "", atol)
                                : "";
    return arena_printf(cli->arena, "%lld of %lld values differ%s; at %s it is %s, not %s",
                        (long long)wrong, (long long)count, tolerance,
                        position_text(cli->arena, expected, worst_position),
                        element_text(cli->arena, actual, worst_position),
                        element_text(cli->arena, expected, worst_position));
}

const char *find_difference(struct cli *cli, enum precision precision,
                            const struct host_tensor *actual, const struct host_tensor *expected)
{
    /* Strings may be expected as their positions, which is how a .npy file holds them. */
    const bool types_agree =
        actual->type == expected->type && (actual->strings || !expected->strings);
    if (types_agree && actual->rank == expected->rank &&
        memcmp(actual->dims, expected->dims, (size_t)actual->rank * sizeof *actual->dims) == 0)
        return find_wrong_elements(cli, precision, actual, expected);
    return arena_printf(cli->arena, "it is %s %s, not %s %s", tensor_type_text(actual),
                        dims_text(cli->arena, actual), tensor_type_text(expected),
                        dims_text(cli->arena, expected));
}
