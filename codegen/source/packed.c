/* Vectors of halves or bytes, packed in uints as they lie in memory. What is only moved is never
 * widened on its way. */
#include "codegen/source/internal.h"

#include "ir/address.h"
#include "ir/rounding.h"

#include <math.h>

const char *kernel_packed_type(struct kernel *k, enum dtype narrow, expr lane)
{
    const int bytes = lane_count(lane) * (int)dtype_size(narrow);
    return bytes == 1 ? "uchar" : packed_halves_type(k, bytes / 2);
}

static bool is_guard(expr e, expr lane)
{
    return e->op == OP_SELECT && !((e->args[0]->vars | e->args[2]->vars) & lane->vars);
}

bool find_guarded_load(struct graph *g, expr vector, expr lane, struct guarded_load *found)
{
    expr e = vector;
    bool pads_with_zeros = true;
    found->is_inside = expr_bool(g, true);
    while (is_guard(e, lane) || (e->op == OP_CAST && e->type == vector->type)) {
        if (e->op == OP_SELECT) {
            found->is_inside = expr_and(g, found->is_inside, e->args[0]);
            pads_with_zeros &= expr_is(e->args[2], 0);
        }
        e = e->args[e->op == OP_SELECT];
    }
    if (e->op != OP_LOAD)
        return false;
    found->load = e;
    found->padding = pads_with_zeros ? expr_number(g, vector->type, 0)
                                     : expr_replace(g, vector, e, expr_number(g, e->type, 0));
    expr address = load_address(g, e);
    return !((address->has | found->is_inside->has) & (HAS_LOAD | HAS_CHECK)) &&
           is_aligned_vector(g, address, lane);
}

static enum dtype narrow_type(expr e)
{
    return e->type == TYPE_F32 ? TYPE_F16 : TYPE_U8;
}

static bool may_be_nan(expr x)
{
    if (x->op == OP_MUL && expr_is_const(x->args[1]) && isfinite(x->args[1]->constant.f))
        x = x->args[0];
    return x->op != OP_CAST || dtype_is_float(x->args[0]->type);
}

/* The conversion saturates by itself, so only a narrower limit or a NaN costs an instruction. */
const char *emit_rounded_bytes(struct kernel *k, expr byte, expr lane)
{
    struct graph *g = k->g;
    struct rounding r;
    if (!fills_words_with_bytes(byte->type, lane) || !as_rounding(g, byte, &r) ||
        !expr_is(r.zero, 0))
        return NULL;
    expr x = r.unit == 1 ? r.real : expr_mul(g, r.real, expr_number(g, TYPE_F32, 1 / r.unit));
    if (r.low > dtype_lowest(r.type).i || (r.low < 0 && may_be_nan(r.real)))
        x = expr_binary(g, OP_AT_LEAST, x, expr_number(g, TYPE_F32, (double)r.low));
    if (r.high < dtype_highest(r.type).i)
        x = expr_binary(g, OP_AT_MOST, x, expr_number(g, TYPE_F32, (double)r.high));
    return round_bytes_text(k, r.type, lane_count(lane), emit_vector(k, x, lane));
}

static const char *narrowed_text(struct kernel *k, expr e, expr lane)
{
    if (expr_is(e, 0))
        return kernel_format(k, "(%s)(0)", kernel_packed_type(k, narrow_type(e), lane));
    if (e->type == TYPE_F32)
        return narrow_text(k, lane_count(lane), emit_vector(k, e, lane));
    const char *rounded = e->op == OP_CAST ? emit_rounded_bytes(k, e->args[0], lane) : NULL;
    if (rounded)
        return rounded;
    /* Narrowing and widening again leaves the low byte as it is. */
    while (e->op == OP_CAST && (dtype_is_byte(e->args[0]->type) || e->args[0]->type == TYPE_I32))
        e = e->args[0];
    return narrow_bytes_text(k, lane_count(lane), emit_vector(k, e, lane));
}

/* NULL if the lanes do not lie packed in memory. */
static const char *access_text(struct kernel *k, expr e, expr lane)
{
    struct guarded_load found;
    if (!(e->vars & lane->vars) && !(e->has & HAS_LOAD))
        return narrowed_text(k, e, lane);
    if (!find_guarded_load(k->g, e, lane, &found) || register_text(k, found.load->source) ||
        !(e->type == TYPE_F32 ? found.load->type == TYPE_F16 : dtype_is_byte(found.load->type)))
        return NULL;
    const char *access = kernel_format(
        k, "*(global const %s *)(%s)", kernel_packed_type(k, narrow_type(e), lane),
        emit_address(k, found.load->source, expr_sub(k->g, load_address(k->g, found.load), lane)));
    if (expr_is(found.is_inside, 1))
        return access;
    const char *is_inside = emit_scalar(k, found.is_inside);
    return kernel_format(k, "%s ? %s : %s", is_inside, access,
                         narrowed_text(k, found.padding, lane));
}

/* The same in several accesses, of `width` lanes each. */
static const char *accesses_text(struct kernel *k, expr e, expr lane, int width)
{
    expr inner = kernel_lane(k, width);
    struct writer list = {.arena = &k->arena};
    for (int first = 0; first < lane_count(lane); first += width) {
        expr piece = expr_replace(k->g, e, lane, expr_offset(k->g, inner, first));
        const char *access = access_text(k, piece, inner);
        if (!access)
            return NULL;
        writer_printf(&list, "%s%s", first > 0 ? ", " : "", access);
    }
    return kernel_format(k, "(%s)(%s)", kernel_packed_type(k, narrow_type(e), lane),
                         writer_text(&list));
}

const char *emit_packed(struct kernel *k, expr e, expr lane)
{
    const int in_word = (int)(sizeof(uint32_t) / dtype_size(narrow_type(e)));
    const char *text = access_text(k, e, lane);
    for (int width = lane_count(lane) / 2; !text && width >= in_word; width /= 2)
        text = accesses_text(k, e, lane, width);
    return text ? text : narrowed_text(k, e, lane);
}
