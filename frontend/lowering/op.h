/* The toolkit for writing a lowering: the function that turns one ONNX operator into IR nodes.
 *
 * A helper that finds the node invalid or unsupported does not return: op_refuse() jumps back to
 * lower_node(), and the arena owns whatever was built. So a lowering need not check for errors.
 * Afterwards, the node is also refused if an attribute was not read or an output was not set. */
#ifndef FRONTEND_LOWERING_OP_H
#define FRONTEND_LOWERING_OP_H

#include "frontend/files/tensor.h"
#include "frontend/lowering/table.h"

/* One ONNX node, while it is lowered. */
struct op {
    struct graph *g;
    struct lowering *lowering;
    struct scope *scope;
    const Onnx__NodeProto *proto;
    const char *context; /* "node 'conv1' (Conv)" */
    int64_t opset;
    int variant; /* from its row */
    int input_count;
    int output_count;
    struct value **inputs;   /* NULL where one is omitted, or is no tensor */
    struct datum **operands; /* the inputs, of whatever kind */
    struct datum **results;
    bool *attribute_read;
    struct error *err;
    jmp_buf refused;
};

struct ints {
    int count;
    const int64_t *items;
};

struct floats {
    int count;
    const float *items;
};

/* Distinct axes of a tensor, in the order that the model gave. */
struct axes {
    int count;
    int items[MAX_RANK];
    unsigned mask;
};

/* ---- Refusing (op.c) ---- */

_Noreturn void op_refuse(struct op *op, const char *format, ...) PRINTF_LIKE(2, 3);
/* Refuses with the message that a failed call left in op->err. */
void op_check(struct op *op, bool ok);
/* Refuses with the error that `op->err` holds already. */
_Noreturn void op_fail(struct op *op);
/* Refuses with an error that the option would cure; see error_ask_for(). */
#define op_ask_for(op, ...) ((void)error_ask_for((op)->err, __VA_ARGS__), op_fail(op))
/* States a fact about sizes. It is proved or refused now if possible, and else checked at run
 * time. */
void op_require(struct op *op, expr holds, const char *format, ...) PRINTF_LIKE(3, 4);
/* `what` names the two sizes, as in "the inner dimensions". Returns the simpler one. */
expr op_require_equal(struct op *op, expr a, expr b, const char *what);
/* `what` names the things that `count` counts, as in "the channels". */
expr op_divide_exactly(struct op *op, expr count, expr divisor, const char *what);

/* For expr_checked(): a fault that names the node. */
int op_add_fault(struct op *op, const char *message);
/* Tells the user of a guess, and goes on. */
void op_warn(struct op *op, const char *format, ...) PRINTF_LIKE(2, 3);

/* ---- Guesses and assumptions (suppose.c) ---- */

/* Returns the value that a uniform condition has in this form of the model; another form gets the
 * opposite. `what` says why it matters, as in "its branches differ in rank". */
bool op_guess(struct op *op, expr condition, const char *what);
/* The same for a condition that is nearly always true. Only small models get both forms by
 * default. */
bool op_guess_true(struct op *op, expr condition, const char *what);
/* Guesses a short list's length among a few candidates, so that it is a constant in this form. */
void op_guess_length(struct op *op, expr length, int likeliest);
/* Returns whether this form assumes the likely fact. If not, the lowering must not rely on it. */
bool op_assume(struct op *op, expr holds, const char *what);
bool op_assume_equal(struct op *op, expr a, expr b, const char *what);
/* Dimensions with the same name may differ. Call this where an operator combines two sets of sizes,
 * to assume that symbols of the same name in the two are equal. */
void op_trust_names(struct op *op, const expr *a, int a_count, const expr *b, int b_count);
struct expr_list symbols_in(struct graph *g, const expr *sizes, int count);
bool is_listed(struct expr_list list, expr x);

/* How far the lowering had come before a branch or a loop. */
struct checkpoint {
    int fetched;
    int counters;
    int guesses;
};

struct checkpoint op_checkpoint(const struct op *op);
/* Forgets what was read from the device inside a region, since it is not known after it. */
void op_leave_region(struct op *op, struct checkpoint outside);
/* The same for a region that is thrown away. It also forgets the guesses made there. */
void op_abandon_region(struct op *op, struct checkpoint outside);

/* ---- Functions (functions.c) ---- */

/* Inside a function, replaces references to the function's attributes by the call's values. */
void resolve_references(struct op *op);
struct value *lower_call(struct graph *g, struct op *op);

/* ---- Operands (operands.c) ---- */

bool op_has_input(const struct op *op, int i);
struct value *op_input(struct op *op, int i);
struct value *op_input_of(struct op *op, int i, unsigned types);
/* The same, but NULL if the input is omitted. */
struct value *op_optional_input(struct op *op, int i, unsigned types);
/* An input that must have the first one's type. */
struct value *op_input_alike(struct op *op, int i);
/* An input that must have exactly this shape. */
struct value *op_input_shaped(struct op *op, int i, unsigned types, const struct shape *shape);
/* Refuses an input whose rank is out of range, and otherwise returns it. */
struct value *op_expect_rank(struct op *op, int i, int min, int max);
/* An input of one rank, and of the first one's type. */
struct value *op_input_ranked(struct op *op, int i, int rank);
/* Refuses a node that has this optional input. `what` names it, as in "a quantised cache". */
void op_forbid_input(struct op *op, int i, const char *what);
/* The only element of an input, which may be computed at run time. */
expr op_scalar(struct op *op, int i, unsigned types);
/* The elements of a short input, as uniform expressions. What depends on data is read from the
 * device, at the cost of a wait; integers that are read are clamped to +-MAX_ELEMENTS. */
struct expr_list op_fetch(struct op *op, int i, unsigned types);
/* The same, as indices. Constants are clamped too: MAX_ELEMENTS stands for infinity. */
struct expr_list op_indices(struct op *op, int i);
expr op_index(struct op *op, int i);
/* An input that decides the graph's structure, such as axes, and so must be a constant. */
struct ints op_ints(struct op *op, int i);
/* A list that was attribute `name` until it became input `i` at opset `since`; empty if absent. */
struct expr_list op_moved_indices(struct op *op, const char *name, int since, int i);
struct ints op_moved_ints(struct op *op, const char *name, int since, int i);
bool op_wants_output(const struct op *op, int i);
void op_set_output(struct op *op, int i, struct value *value);
/* For operators whose row has ANY_DATUM, so that their inputs may be sequences or optionals. */
bool op_operand_given(const struct op *op, int i);
struct datum *op_operand(struct op *op, int i);
struct value_list op_sequence(struct op *op, int i);
void op_set_result(struct op *op, int i, struct datum *datum);
/* Lowers a graph from one of the node's attributes once, and returns its outputs. */
struct datum **call_body(struct op *op, const Onnx__GraphProto *graph,
                         struct datum *const *arguments);
/* Refuses a datum that is no tensor; `what` names it. */
struct value *datum_tensor(struct op *op, const struct datum *datum, const char *what);
/* A graph input whose elements `x` is computed from, or NULL. */
const char *find_deciding_input(struct graph *g, const struct value *x);
/* Refuses because `x`, which `what` names, is not known when compiling; asks for `bind`. */
_Noreturn void op_refuse_unknown(struct op *op, const struct value *x, const char *what);

/* ---- Reading from the device (fetch.c) ---- */

/* The first `count` elements, as uniform expressions. */
struct expr_list fetch_elements(struct op *op, struct value *x, int count);
expr fetch_condition(struct op *op, struct value *x);

/* ---- Attributes (attributes.c) ---- */

/* The index among the node's attributes, or -1. This does not count as reading it. */
int attr_position(const struct op *op, const char *name);
bool attr_present(const struct op *op, const char *name);
void attr_expect(struct op *op, const char *name);
/* For an attribute that cannot change the result. */
void attr_ignore(struct op *op, const char *name);
/* Refuses a node whose attribute has any other value than the one that is implemented. */
void attr_only(struct op *op, const char *name, int64_t value);
int64_t attr_int(struct op *op, const char *name, int64_t fallback);
/* An integer from `min` to INT32_MAX. A fallback below `min` makes the attribute mandatory. */
int64_t attr_size(struct op *op, const char *name, int64_t min, int64_t fallback);
/* A mandatory integer of at least 1, as an index. */
expr attr_count(struct op *op, const char *name);
bool attr_flag(struct op *op, const char *name, bool fallback);
float attr_float(struct op *op, const char *name, float fallback);
/* Lists are empty if absent. */
struct ints attr_ints(struct op *op, const char *name);
struct floats attr_floats(struct op *op, const char *name);
/* A list that must have `count` entries. */
struct ints attr_counted(struct op *op, const char *name, int count);
/* Entry `i` of a list of `count` sizes, each `min` by default and at least that. */
int64_t attr_entry(struct op *op, const char *name, int count, int i, int64_t min);
/* A mandatory string. */
const char *attr_text(struct op *op, const char *name);
/* The position of a string among `choices`, such as "constant|reflect|edge", or -1. */
int find_choice(const char *choices, const void *text, size_t size);
/* The same for an attribute, which must be one of them; 0 if absent. */
int attr_choice(struct op *op, const char *name, const char *choices);
enum dtype attr_type(struct op *op, const char *name, enum dtype fallback);
enum dtype attr_float_type(struct op *op, const char *name, enum dtype fallback);
struct value *attr_tensor(struct op *op, const char *name);
struct name_list attr_strings(struct op *op, const char *name);
/* A graph with so many inputs and outputs. */
const Onnx__GraphProto *attr_graph(struct op *op, const char *name, int inputs, int outputs);

/* ---- Axes, shapes and loop nests (build.c) ---- */

/* Negative axes count from the end. */
int op_axis(struct op *op, int64_t axis, int rank);
struct axes op_axes(struct op *op, struct ints list, int rank);
int attr_axis(struct op *op, int64_t fallback, int rank);
/* The axes from `first` up to, but not including, `end`. */
struct axes axes_between(int first, int end);
void axes_add(struct axes *axes, int axis);
bool axes_have(const struct axes *axes, int axis);

void shape_append(struct op *op, struct shape *shape, expr dim);
void shape_extend(struct op *op, struct shape *shape, const struct shape *more);
struct shape shape_between(const struct shape *shape, int first, int end);
/* The shape with `middle` in place of shape_between(shape, first, end). */
struct shape shape_spliced(struct op *op, const struct shape *shape, int first, int end,
                           const struct shape *middle);
expr size_between(struct graph *g, const struct shape *shape, int first, int end);
struct shape shape_from_list(struct op *op, struct expr_list dims);
/* Requires that no dimension is negative, and refuses a shape too large to exist. */
void op_check_shape(struct op *op, const struct shape *shape);

/* A node under construction, with one axis for each dimension of a shape. */
struct nest {
    struct node *node;
    struct shape shape;
    expr at[MAX_RANK]; /* a position in the shape */
    unsigned inner;    /* a bit for each dimension whose axis is an inner one */
    expr count;        /* the product of those dimensions */
};

/* These three check the shape, and give every dimension an outer axis. */
struct nest nest_begin(struct op *op, enum node_kind kind, const struct shape *shape);
struct nest map_begin(struct op *op, const struct shape *shape);
/* A map over the shape of `x`, but with another length along one axis. */
struct nest map_resized(struct op *op, const struct value *x, int axis, expr length);
/* These two give some dimensions inner axes instead, for a reduction, a scan or the like. */
struct nest nest_across(struct graph *g, enum node_kind kind, const struct shape *shape,
                        struct axes inner);
struct nest nest_along(struct graph *g, enum node_kind kind, const struct shape *shape, int axis);

/* A contraction in which dimension 1 is two axes, as are the channels of a grouped convolution. */
struct grouped_nest {
    struct nest nest;
    expr group;
    expr member;
};

struct grouped_nest grouped_begin(struct op *op, const struct shape *shape, expr groups,
                                  expr members);

/* The element at a row-major offset. */
expr load_flat(struct graph *g, struct value *x, expr offset);
/* The element of `x` at the nest's position, but at `index` along one axis. */
expr load_along(struct graph *g, struct value *x, const struct nest *nest, int axis, expr index);
/* Sums a term over the inner axes. */
expr nest_sum(struct graph *g, const struct nest *nest, expr term);
/* Both store one element for each position in the whole shape. */
struct value *nest_store(struct graph *g, const struct nest *nest, expr element);
struct value *nest_store_as(struct graph *g, const struct nest *nest, enum dtype type,
                            expr element);
/* Stores one element for each row. The inner dimensions become 1, or go. */
struct value *reduction_store(struct graph *g, const struct nest *nest, bool keep_dims,
                              expr element);

/* A constant vector: a copy of `count` items of type `from`, converted. */
struct value *make_vector(struct graph *g, enum dtype type, int count, const void *items,
                          enum dtype from);
/* A tensor that holds one element everywhere. */
struct value *filled_with(struct op *op, const struct shape *shape, expr element);
struct value *zeros_of(struct op *op, enum dtype type, const struct shape *shape);
/* The same elements in another shape of the same size. */
struct value *reshape_value(struct op *op, struct value *x, const struct shape *shape);
/* An index from data into a dimension: negative ones count from its end, and one that is out of
 * range fails the run. `uses` is the number of elements that are looked up. */
expr op_data_index(struct op *op, expr index, expr dim, expr uses);
/* An integer from data, as an index. The run fails with `message` unless 0 <= x < limit. */
expr op_checked_index(struct op *op, expr x, expr limit, const char *message);
/* The index of the element that is nearest to a whole number, in a dimension that is not empty. */
expr nearest_index(struct graph *g, expr x, expr dim);

/* ---- Broadcasting (broadcast.c) ---- */

/* Requires that the shape has one element, as must all that were broadcast to it. `what` names
 * it. */
void op_require_single(struct op *op, const struct shape *shape, const char *what);
/* The shape that both broadcast to. This does not check that they can; the next two functions
 * do. */
struct shape broadcast_shapes(struct op *op, const struct shape *a, const struct shape *b);
/* The position in `from` that is broadcast to position `at` in `to`. */
struct position broadcast_position(struct op *op, const struct shape *from, const struct shape *to,
                                   const expr *at);
expr broadcast_load(struct op *op, struct value *x, const struct shape *to, const expr *at);
/* All the dimensions of a stack of matrices but the last two. */
struct shape batch_shape(const struct value *x);
/* The position of an element of the matrix in `x` that is broadcast to position `at` in `batch`. */
struct position matrix_position(struct op *op, const struct value *x, const struct shape *batch,
                                const expr *at, expr row, expr column);

/* ---- Arithmetic ---- */

/* Converts to the type that arithmetic is done in, such as f32 for an f16. */
static inline expr widen(struct graph *g, expr x)
{
    return expr_cast(g, dtype_for_arithmetic(x->type), x);
}

static inline expr load_wide(struct graph *g, struct value *x, const expr *at)
{
    return widen(g, expr_load(g, x, at));
}

/* An integer from data, as an index. */
static inline expr load_place(struct graph *g, struct value *places, const expr *at)
{
    return expr_cast(g, TYPE_INDEX, expr_load(g, places, at));
}

static inline expr number_like(struct graph *g, expr x, double number)
{
    return expr_number(g, x->type, number);
}

static inline expr plus(struct graph *g, expr x, double number)
{
    return expr_add(g, x, number_like(g, x, number));
}

static inline expr times(struct graph *g, expr x, double number)
{
    return number == 1 ? x : expr_mul(g, x, number_like(g, x, number));
}

/* The divisor takes the dividend's type, so it may be a count. */
static inline expr divide(struct graph *g, expr x, expr divisor)
{
    return expr_binary(g, OP_DIV, x, expr_cast(g, x->type, divisor));
}

static inline expr clamp(struct graph *g, expr x, expr low, expr high)
{
    return expr_min(g, expr_max(g, x, low), high);
}

static inline expr at_least(struct graph *g, expr x, double low)
{
    return expr_less_equal(g, number_like(g, x, low), x);
}

static inline expr exceeds(struct graph *g, expr x, double number)
{
    return expr_less(g, number_like(g, x, number), x);
}

static inline expr equals(struct graph *g, expr x, double number)
{
    return expr_equal(g, x, number_like(g, x, number));
}

static inline expr is_nan(struct graph *g, expr x)
{
    return expr_not(g, expr_equal(g, x, x));
}

static inline expr zero_unless(struct graph *g, expr condition, expr x)
{
    return expr_select(g, condition, x, number_like(g, x, 0));
}

/* A dimension, simplified with what has been required since it was built. */
static inline expr refresh(struct graph *g, expr dim)
{
    return expr_is_const(dim) ? dim : expr_rewrite(g, dim, NULL, NULL);
}

#endif
