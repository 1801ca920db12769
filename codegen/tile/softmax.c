#include "codegen/tile/softmax.h"

#include "codegen/lower/passes.h"

static const char *type_of(const struct softmax *s)
{
    return kernel_type(s->k, TYPE_F32, s->lane);
}

/* exp(score - top). A GPU has an instruction for exp2. */
static const char *emit_weight(const struct softmax *s, const char *score, bool is_rough)
{
    if (s->target->gpu)
        return kernel_format(s->k, "%sexp2((%s - %s) * M_LOG2E_F)", is_rough ? "native_" : "",
                             score, s->top);
    expr x = expr_sub(s->g, kernel_register(s->k, score, TYPE_F32, s->lane),
                      kernel_register(s->k, s->top, TYPE_F32, s->lane));
    expr weight =
        s->target->has_slow_builtins ? vector_weight(s->g, x) : expr_unary(s->g, OP_EXP, x);
    return emit_vector(s->k, weight, s->lane);
}

/* Sets `to` to the larger or smaller of two variables, of which only `x` may be NaN and is then
 * ignored. On a CPU that takes one instruction as a comparison, but several as fmax or fmin. */
static void emit_extreme(const struct softmax *s, const char *to, bool is_max, const char *x,
                         const char *bound)
{
    if (s->target->gpu)
        kernel_line(s->k, "%s = %s(%s, %s);", to, is_max ? "fmax" : "fmin", x, bound);
    else
        kernel_line(s->k, "%s = %s %c %s ? %s : %s;", to, x, is_max ? '>' : '<', bound, x, bound);
}

static void drop_nan(const struct softmax *s, const char *weight)
{
    if (s->drops_nan)
        emit_extreme(s, weight, false, weight, kernel_format(s->k, "(%s)(1)", type_of(s)));
}

void softmax_start(const struct softmax *s)
{
    kernel_line(s->k, "%s = -FLT_MAX;", s->largest);
    kernel_line(s->k, "%s = 0;", s->total);
}

void softmax_begin_tile(const struct softmax *s)
{
    kernel_line(s->k, "%s %s = %s;", type_of(s), s->top, s->largest);
}

void softmax_observe(const struct softmax *s, const char *score)
{
    emit_extreme(s, s->top, true, score, s->top);
}

const char *softmax_rescale(const struct softmax *s)
{
    const char *fade = kernel_format(s->k, "fade_to_%s", s->top);
    kernel_line(s->k, "%s %s = %s;", type_of(s), fade, emit_weight(s, s->largest, false));
    kernel_line(s->k, "%s = %s;", s->largest, s->top);
    kernel_line(s->k, "%s *= %s;", s->total, fade);
    drop_nan(s, fade);
    return fade;
}

/* Adding the weights to one another first keeps the chain of dependent additions short. */
void softmax_weigh(const struct softmax *s, const char *const *scores, int count)
{
    const char *sum = "";
    for (int i = 0; i < count; i++) {
        kernel_line(s->k, "%s = %s;", scores[i], emit_weight(s, scores[i], s->is_rough));
        sum = kernel_format(s->k, "%s%s%s", sum, i > 0 ? " + " : "", scores[i]);
    }
    kernel_line(s->k, "%s += %s;", s->total, sum);
    for (int i = 0; i < count; i++)
        drop_nan(s, scores[i]);
}
