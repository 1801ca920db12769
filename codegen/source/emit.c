/* Expressions as C, one element or one vector at a time. What has no vector form is computed
 * lane by lane, so every expression can be asked for as a vector. */
#include "codegen/source/internal.h"

#include "ir/address.h"

enum {
    MOST_NESTED_CHOICES = 12
};

int lane_count(expr lane)
{
    return lane->op == OP_VAR ? (int)lane->extent->min : 1;
}

const char *kernel_type(struct kernel *k, enum dtype type, expr lane)
{
    if (lane_count(lane) == 1)
        return register_type(k, type);
    return kernel_format(k, "%s%d", dtype_is_float(type) ? "float" : "int", lane_count(lane));
}

/* Vectors of any of these integers are held as int, so one type serves for them and for masks. */
static bool has_vector_form(enum dtype type)
{
    if (dtype_is_float(type) || type == TYPE_BOOL)
        return type == TYPE_F32 || type == TYPE_F16;
    return dtype_bits(type) < 32 || type == TYPE_I32;
}

const char *type_of(struct kernel *k, expr e)
{
    if (e->type == TYPE_INDEX)
        return is_long_index(k, e) ? "long" : "int";
    return register_type(k, e->type);
}

const char *as_operand(struct kernel *k, struct code code, enum precedence least)
{
    return code.precedence >= least ? code.text : kernel_format(k, "(%s)", code.text);
}

int scope_for(const struct kernel *k, expr e, const struct code *operands, int count)
{
    if (e->has & (HAS_LOAD | HAS_CHECK))
        return kernel_depth(k);
    int depth = 0;
    for (int i = 0; i < count; i++)
        depth = operands[i].depth > depth ? operands[i].depth : depth;
    return depth;
}

static expr in_lane(struct kernel *k, expr e, expr lane, int number)
{
    return lane->op == OP_VAR ? expr_replace(k->g, e, lane, expr_index(k->g, number)) : e;
}

bool is_contiguous_vector(struct graph *g, expr address, expr lane)
{
    return !(expr_sub(g, address, lane)->vars & lane->vars);
}

bool is_aligned_vector(struct graph *g, expr address, expr lane)
{
    expr start = expr_sub(g, address, lane);
    return !(start->vars & lane->vars) && expr_divisible(g, start, lane_count(lane));
}

static bool is_one_vector(struct kernel *k, enum dtype type, expr address, expr lane)
{
    return k->allows_unaligned_vectors && type == TYPE_F32
               ? is_contiguous_vector(k->g, address, lane)
               : has_vector_form(type) && is_aligned_vector(k->g, address, lane);
}

/* PoCL's vloadn() and vstoren() move a vector in pieces. */
static void write_unaligned_type(struct kernel *k, struct writer *w, int width)
{
    (void)k;
    writer_printf(w, "typedef struct __attribute__((packed)) { float%d lanes; } unaligned%d;\n",
                  width, width);
}

const char *unaligned_vector(struct kernel *k, const char *pointer, int width)
{
    const char *type =
        use_function(k, kernel_format(k, "unaligned%d", width), write_unaligned_type, width);
    return kernel_format(k, "((global %s *)(%s))->lanes", type, pointer);
}

const char *register_text(const struct kernel *k, const struct value *value)
{
    for (int i = 0; i < k->registers.count; i++) {
        if (k->registers.items[i].value == value)
            return k->registers.items[i].text;
    }
    return NULL;
}

static const char *pointer_text(struct kernel *k, const struct value *value, bool is_written,
                                expr address)
{
    const char *offset = as_operand(k, emit_code(k, address), BINDS_AS_PRODUCT);
    return kernel_format(k, "%s + %s", tensor_parameter(k, value, is_written), offset);
}

/* The vector that is_one_vector() found, as something to read or to assign to. */
static const char *vector_in_memory(struct kernel *k, const char *type, const struct value *tensor,
                                    bool is_written, expr start, expr lane)
{
    const char *pointer = pointer_text(k, tensor, is_written, start);
    if (k->allows_unaligned_vectors && tensor->type == TYPE_F32 &&
        !expr_divisible(k->g, start, lane_count(lane)))
        return unaligned_vector(k, pointer, lane_count(lane));
    return kernel_format(k, "*(global %s%s *)(%s)", is_written ? "" : "const ", type, pointer);
}

const char *emit_address(struct kernel *k, const struct value *tensor, expr address)
{
    return pointer_text(k, tensor, false, address);
}

const char *emit_pointer(struct kernel *k, expr load)
{
    return pointer_text(k, load->source, false, load_address(k->g, load));
}

/* A half is widened, or taken as bits, as part of its load. */
static expr load_behind(expr e)
{
    if (e->op == OP_BITCAST && e->type == TYPE_U16 && e->args[0]->type == TYPE_F16)
        return e->args[0]->op == OP_LOAD ? e->args[0] : e;
    return expr_as_load(e) ? expr_as_load(e) : e;
}

static bool is_single_access(struct kernel *k, expr e, expr lane)
{
    e = load_behind(e);
    if (e->op != OP_LOAD || register_text(k, e->source))
        return false;
    expr address = load_address(k->g, e);
    return lane->op != OP_VAR || is_one_vector(k, e->type, address, lane);
}

/* The C type of a load's lanes as they lie in memory. */
static const char *stored_type(struct kernel *k, expr e, expr lane)
{
    const enum dtype type = load_behind(e)->type;
    if ((type == TYPE_F16 && dtype_is_float(e->type)) || fills_words_with_bytes(type, lane))
        return kernel_packed_type(k, type, lane);
    return kernel_format(k, "%s%s", memory_type(k, type), width_suffix(k, lane_count(lane)));
}

static expr first_address(struct kernel *k, expr e, expr lane)
{
    return expr_sub(k->g, load_address(k->g, load_behind(e)), lane);
}

static const char *stored_text(struct kernel *k, expr e, expr address, expr lane)
{
    const struct value *source = load_behind(e)->source;
    if (lane->op == OP_VAR)
        return vector_in_memory(k, stored_type(k, e, lane), source, false, address, lane);
    const char *index = emit_scalar(k, address);
    return kernel_format(k, "%s[%s]", tensor_parameter(k, source, false), index);
}

/* From the stored form of a load to the one in registers. */
static const char *converted_text(struct kernel *k, expr e, const char *stored, expr lane)
{
    const enum dtype type = load_behind(e)->type;
    const int width = lane_count(lane);
    if (type == TYPE_F16 && dtype_is_float(e->type))
        return widen_text(k, width, stored);
    if (lane->op != OP_VAR)
        return decode_text(k, e->type, stored);
    if (fills_words_with_bytes(type, lane))
        return widen_bytes_text(k, type, width, stored);
    return dtype_bits(type) == 32 ? stored : kernel_format(k, "convert_int%d(%s)", width, stored);
}

static const char *plain_access_text(struct kernel *k, expr e, expr lane)
{
    return converted_text(k, e, stored_text(k, e, first_address(k, e, lane), lane), lane);
}

/* A failed check stands for index 0, which an empty dimension does not have. */
static const char *access_text(struct kernel *k, expr e, expr lane)
{
    expr load = load_behind(e);
    expr has_elements = expr_bool(k->g, true);
    for (int i = 0; i < load->count; i++) {
        if (load->args[i]->has & HAS_CHECK) {
            expr dim = load->source->shape.dims[i];
            has_elements = expr_and(k->g, has_elements, expr_less(k->g, expr_index(k->g, 0), dim));
        }
    }
    const char *access = plain_access_text(k, e, lane);
    if (expr_is(has_elements, 1))
        return access;
    return kernel_format(k, "%s ? %s : 0", emit_scalar(k, has_elements), access);
}

/* Only such a condition can stand between a load and the end of its tensor. */
static bool compares_indices(expr condition)
{
    bool found = condition->op >= OP_LESS && condition->op <= OP_EQUAL &&
                 condition->args[0]->type == TYPE_INDEX;
    for (int i = 0; i < condition->count && !found; i++)
        found = condition->args[i]->type == TYPE_BOOL &&
                (condition->depth > 16 || compares_indices(condition->args[i]));
    return found;
}

static bool must_branch(expr select)
{
    return ((select->args[1]->has | select->args[2]->has) & (HAS_LOAD | HAS_CHECK)) &&
           compares_indices(select->args[0]);
}

static const char *type_in_lanes(struct kernel *k, expr e, expr lane)
{
    return lane->op == OP_VAR ? kernel_type(k, e->type, lane) : type_of(k, e);
}

static bool is_guarded_access(struct kernel *k, expr select, expr lane)
{
    return expr_is_const(select->args[2]) && is_single_access(k, select->args[1], lane) &&
           !(load_address(k->g, load_behind(select->args[1]))->has & (HAS_LOAD | HAS_CHECK));
}

/* Where the guard fails, this reads the tensor's start and discards that. Only a tensor that may be
 * empty needs a branch, which all work-items then take alike, and which converts nothing. */
static const char *branchless_access_text(struct kernel *k, expr select, expr lane)
{
    struct graph *g = k->g;
    expr e = select->args[1];
    expr address = expr_select(g, select->args[0], first_address(k, e, lane), expr_index(g, 0));
    expr has_room = expr_less_equal(g, expr_index(g, lane_count(lane)),
                                    shape_size(g, &load_behind(e)->source->shape));
    const char *type = stored_type(k, e, lane);
    const char *stored = stored_text(k, e, address, lane);
    if (!expr_is(has_room, 1))
        stored = kernel_format(k, "%s ? %s : (%s)0", emit_scalar(k, has_room), stored, type);
    stored = define(k, kernel_depth(k), type, stored).text;
    const char *condition = emit_scalar(k, select->args[0]);
    if (expr_is(select->args[2], 0))
        return converted_text(k, e, kernel_format(k, "(%s ? %s : (%s)0)", condition, stored, type),
                              lane);
    /* Converted within the choice, it would be loaded in a branch again. */
    const char *converted =
        define(k, kernel_depth(k), type_in_lanes(k, e, lane), converted_text(k, e, stored, lane))
            .text;
    return kernel_format(k, "%s ? %s : %s", condition, converted,
                         emit_vector(k, select->args[2], lane));
}

/* Evaluates only the side that is taken. All lanes take the same. */
static struct code emit_branches(struct kernel *k, expr e, expr lane)
{
    const int depth = kernel_depth(k);
    const char *type = type_in_lanes(k, e, lane);
    const char *condition = emit_scalar(k, e->args[0]);
    if (is_guarded_access(k, e, lane)) {
        const enum dtype stored = load_behind(e->args[1])->type;
        if (k->overlaps_loads && (stored == TYPE_F16 || dtype_is_byte(stored)))
            return define(k, depth, type, branchless_access_text(k, e, lane));
        const char *access = access_text(k, e->args[1], lane);
        return define(
            k, depth, type,
            kernel_format(k, "%s ? %s : %s", condition, access, emit_vector(k, e->args[2], lane)));
    }
    const char *result = new_temporary(k, type);
    kernel_line(k, "%s %s;", type, result);
    for (int side = 1; side <= 2; side++) {
        /* Not `else`: hoisting may write a line between the two. */
        kernel_open(k, side == 1 ? "if (%s)" : "if (!(%s))", condition);
        kernel_line(k, "%s = %s;", result, emit_vector(k, e->args[side], lane));
        kernel_close_to(k, depth);
    }
    return (struct code){result, BINDS_TIGHTLY, depth};
}

static const char *operation_text(struct kernel *k, expr e, int width, const char *const *operands)
{
    if (e->op == OP_EXACT_DIV && e->type == TYPE_F32)
        return exact_quotient_text(k, width, operands[0], operands[1]);
    if (e->op == OP_EXACT_SQRT && e->type == TYPE_F32)
        return exact_root_text(k, width, operands[0]);
    if (e->op == OP_CAST)
        return cast_text(k, e->type, e->args[0]->type, operands[0]);
    if (e->op == OP_BITCAST)
        return bitcast_text(k, e->type, e->args[0]->type, operands[0]);
    if (e->op == OP_SELECT)
        return kernel_format(k, "%s ? %s : %s", operands[0], operands[1], operands[2]);
    const bool compares_longs = e->type == TYPE_BOOL && e->args[0]->type == TYPE_INDEX &&
                                (is_long_index(k, e->args[0]) || is_long_index(k, e->args[1]));
    return operator_text(k, e->op, compares_longs ? TYPE_I64 : e->args[0]->type, operands[0],
                         operands[1]);
}

static struct code emit_operation(struct kernel *k, expr e)
{
    struct code operands[3];
    const char *texts[3] = {0};
    const bool compares_sums =
        e->type == TYPE_BOOL && e->op != OP_CAST && e->args[0]->type == TYPE_INDEX;
    for (int i = 0; i < e->count; i++) {
        operands[i] = emit_code(k, e->args[i]);
        texts[i] = as_operand(k, operands[i], compares_sums ? BINDS_AS_SUM : BINDS_TIGHTLY);
    }
    const char *text = operation_text(k, e, 1, texts);
    return define(k, scope_for(k, e, operands, e->count), type_of(k, e), text);
}

static struct code emit_load(struct kernel *k, expr e)
{
    const char *held = register_text(k, load_behind(e)->source);
    if (!held)
        return define(k, kernel_depth(k), type_of(k, e), access_text(k, e, kernel_lane(k, 1)));
    if (e->count > 0)
        held = kernel_format(k, "%s.s%x", held, (unsigned)e->args[0]->min);
    return (struct code){held, BINDS_TIGHTLY, kernel_depth(k)};
}

struct code emit_code(struct kernel *k, expr e)
{
    if (expr_is_const(e))
        return (struct code){literal(k, e), BINDS_TIGHTLY, 0};
    const struct code *known = recall(k, e);
    if (known)
        return *known;
    struct code code;
    if (e->op == OP_LOAD || is_single_access(k, e, kernel_lane(k, 1)))
        code = emit_load(k, e);
    else if (e->op == OP_SELECT && must_branch(e))
        code = emit_branches(k, e, kernel_lane(k, 1));
    else if (e->type != TYPE_INDEX || !emit_index_operator(k, e, &code))
        code = emit_operation(k, e);
    return remember(k, e, code);
}

const char *emit_scalar(struct kernel *k, expr e)
{
    return emit_code(k, e).text;
}

static const char *gather_lanes(struct kernel *k, expr e, expr lane, const char *sign)
{
    struct writer lanes = {.arena = &k->arena};
    for (int i = 0; i < lane_count(lane); i++) {
        const char *element = emit_scalar(k, in_lane(k, e, lane, i));
        writer_printf(&lanes, "%s%s%s", i > 0 ? ", " : "", sign, element);
    }
    return kernel_format(k, "(%s)(%s)", kernel_type(k, e->type, lane), writer_text(&lanes));
}

/* A condition for the vector form of `?:`. */
static const char *emit_mask(struct kernel *k, expr e, expr lane)
{
    if (!(e->vars & lane->vars))
        return emit_scalar(k, e);
    if (e->op < OP_LESS || e->op > OP_EQUAL || !has_vector_form(e->args[0]->type))
        return gather_lanes(k, e, lane, "-");
    const char *a = emit_vector(k, e->args[0], lane);
    const char *b = emit_vector(k, e->args[1], lane);
    return kernel_format(k, "(%s)", operator_text(k, e->op, TYPE_F32, a, b));
}

static bool works_on_vectors(expr e)
{
    if (e->op == OP_LOAD)
        return false;
    if (e->op == OP_BITCAST)
        return dtype_bits(e->type) == 32 && has_vector_form(e->args[0]->type);
    if (e->op == OP_CAST)
        return has_vector_form(e->args[0]->type);
    if (e->op == OP_SELECT)
        return !must_branch(e);
    return e->type == TYPE_F32 || has_integer_vector_operator(e->op);
}

/* Drivers fuse only within a statement. */
static const char *multiply_add_text(struct kernel *k, expr e, expr lane)
{
    const char *a = emit_vector(k, e->args[0]->args[0], lane);
    const char *b = emit_vector(k, e->args[0]->args[1], lane);
    return kernel_format(k, "%s * %s + %s", a, b, emit_vector(k, e->args[1], lane));
}

/* A table is looked up lane by lane, but the bytes that index it are computed all at once. */
static expr with_indices_in_vectors(struct kernel *k, expr e, expr lane)
{
    expr load = load_behind(e);
    if (load->op != OP_LOAD || load->count != 1)
        return e;
    expr index = load->args[0]->op == OP_ADD ? NULL : load->args[0];
    for (int i = 0; !index && i < load->args[0]->count; i++)
        index = load->args[0]->args[i]->op == OP_CAST ? load->args[0]->args[i] : NULL;
    if (!index || index->op != OP_CAST || !dtype_is_byte(index->args[0]->type))
        return e;
    expr bytes = index->args[0];
    return expr_replace(k->g, e, bytes,
                        kernel_register(k, emit_vector(k, bytes, lane), bytes->type, lane));
}

static const char *vector_text(struct kernel *k, expr e, expr lane)
{
    if (is_single_access(k, e, lane))
        return access_text(k, e, lane);
    const char *rounded = emit_rounded_bytes(k, e, lane);
    if (rounded)
        return widen_bytes_text(k, e->type, lane_count(lane), rounded);
    if (!works_on_vectors(e))
        return gather_lanes(k, with_indices_in_vectors(k, e, lane), lane, "");
    if (e->op == OP_FUSED_ADD && e->args[0]->op == OP_MUL && e->type == TYPE_F32)
        return multiply_add_text(k, e, lane);
    const char *operands[3] = {0};
    for (int i = 0; i < e->count; i++) {
        const bool is_condition = e->op == OP_SELECT && i == 0;
        operands[i] = (is_condition ? emit_mask : emit_vector)(k, e->args[i], lane);
    }
    if (e->op == OP_CAST)
        return vector_cast_text(k, e->type, e->args[0]->type, lane_count(lane), operands[0]);
    if (e->op == OP_BITCAST)
        return kernel_format(k, "as_%s(%s)", kernel_type(k, e->type, lane), operands[0]);
    if (e->op == OP_SELECT || e->type == TYPE_F32)
        return operation_text(k, e, lane_count(lane), operands);
    return integer_vector_text(k, e->op, e->type, lane_count(lane), operands[0], operands[1]);
}

const char *emit_vector(struct kernel *k, expr e, expr lane)
{
    if (lane->op != OP_VAR)
        return as_operand(k, emit_code(k, e), BINDS_TIGHTLY);
    const char *type = kernel_type(k, e->type, lane);
    if (!(e->vars & lane->vars))
        return kernel_format(k, "(%s)(%s)", type, emit_scalar(k, e));
    if (e->op == OP_LOAD && register_text(k, e->source))
        return register_text(k, e->source);
    const struct code *known = recall(k, e);
    if (known)
        return known->text;
    if (e->op == OP_SELECT && must_branch(e) && !(e->args[0]->vars & lane->vars))
        return remember(k, e, emit_branches(k, e, lane)).text;
    const char *text = vector_text(k, e, lane);
    return remember(k, e, define(k, kernel_depth(k), type, text)).text;
}

const char *emit_widened(struct kernel *k, const char *halves, expr lane)
{
    const char *floats = widen_text(k, lane_count(lane), halves);
    return define(k, kernel_depth(k), kernel_type(k, TYPE_F32, lane), floats).text;
}

/* The bits of a half that is only moved, so that none of them changes; else NULL. */
static expr moved_bits(struct kernel *k, expr e, int depth)
{
    if (e->op == OP_SELECT && depth > 0) {
        expr if_true = moved_bits(k, e->args[1], depth - 1);
        expr if_false = if_true ? moved_bits(k, e->args[2], depth - 1) : NULL;
        return if_false ? expr_select(k->g, e->args[0], if_true, if_false) : NULL;
    }
    const bool is_moved = e->op == OP_CONST || e->op == OP_BITCAST ||
                          (e->op == OP_LOAD && !register_text(k, e->source));
    return is_moved ? expr_bitcast(k->g, TYPE_U16, e) : NULL;
}

/* Storing a float as a half rounds it. */
static expr half_to_store(struct kernel *k, expr element)
{
    if (element->op == OP_CAST && element->args[0]->type == TYPE_F32)
        return element->args[0];
    expr bits = moved_bits(k, element, MOST_NESTED_CHOICES);
    return bits ? bits : element;
}

static void store_vector(struct kernel *k, const struct value *target, expr start, expr element,
                         expr lane)
{
    const bool packs = fills_words_with_bytes(target->type, lane);
    const char *vector = packs ? emit_packed(k, expr_cast(k->g, TYPE_I32, element), lane)
                               : emit_vector(k, element, lane);
    const char *type = kernel_format(k, "%s%d", memory_type(k, target->type), lane_count(lane));
    if (packs) {
        type = kernel_packed_type(k, target->type, lane);
    } else if (target->type == TYPE_F16 && dtype_is_float(element->type)) {
        emit_overflow_watch(k, vector, lane, target->overflow);
        type = packed_halves_type(k, lane_count(lane));
        vector = narrow_text(k, lane_count(lane), vector);
    } else if (dtype_bits(target->type) < 32) {
        vector = kernel_format(k, "convert_%s(%s)", type, vector);
    }
    kernel_line(k, "%s = %s;", vector_in_memory(k, type, target, true, start, lane), vector);
}

static void store_scalar(struct kernel *k, const struct value *target, expr address, expr element)
{
    const char *stored = emit_scalar(k, element);
    if (target->type == TYPE_F16 && dtype_is_float(element->type)) {
        emit_overflow_watch(k, stored, kernel_lane(k, 1), target->overflow);
        stored = narrow_text(k, 1, stored);
    } else {
        stored = encode_text(k, element->type, stored);
    }
    const char *place = emit_scalar(k, address);
    kernel_line(k, "%s[%s] = %s;", tensor_parameter(k, target, true), place, stored);
}

void emit_store(struct kernel *k, const struct value *target, expr address, expr element, expr lane)
{
    if (element->type == TYPE_F16)
        element = half_to_store(k, element);
    if (lane->op == OP_VAR && has_vector_form(element->type)) {
        if (is_one_vector(k, target->type, address, lane)) {
            store_vector(k, target, expr_sub(k->g, address, lane), element, lane);
            return;
        }
        if (element->vars & lane->vars)
            element = kernel_register(k, emit_vector(k, element, lane), element->type, lane);
    }
    for (int i = 0; i < lane_count(lane); i++)
        store_scalar(k, target, in_lane(k, address, lane, i), in_lane(k, element, lane, i));
}

void emit_accumulate(struct kernel *k, const char *variable, const struct accumulator *a, expr lane)
{
    const enum dtype type = a->term->type;
    if (a->factor && dtype_is_float(type)) {
        /* In one statement, so that the compiler may fuse them. */
        const char *term = emit_vector(k, a->term, lane);
        kernel_line(k, "%s += %s * %s;", variable, term, emit_vector(k, a->factor, lane));
        return;
    }
    const char *term =
        emit_vector(k, a->factor ? expr_mul(k->g, a->term, a->factor) : a->term, lane);
    kernel_line(k, "%s = %s;", variable,
                lane->op == OP_VAR && !dtype_is_float(type)
                    ? integer_vector_text(k, a->op, type, lane_count(lane), variable, term)
                    : operator_text(k, a->op, type, variable, term));
}
