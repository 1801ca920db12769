/* Building reads, branches and loops, and what may be assumed in them. */
#include "tests/unit/pass_support.h"

#include "ir/control.h"
#include "ir/text.h"

static expr read_condition(struct graph *g, const char *name, expr condition)
{
    expr truth = expr_cast(g, TYPE_INDEX, condition);
    graph_read(g, name, &truth, 1, (struct size_range){0, 1, 1});
    return expr_less(g, expr_index(g, 0), truth);
}

static const struct size_range any_size = {0, 2, 100};

/* N and M are symbols 0 and 1; the inputs are x: f32[N], y: f32[M] and n: i64[2]. */
static struct graph *start(void **state)
{
    return parse_graph(*state, "symbol N 0:3:8; symbol M 0:2:8\n"
                               "input %x: f32[N]; input %y: f32[M]; input %n: i64[2]");
}

static struct value *input(const struct graph *g, int number)
{
    return g->inputs.items[number].value;
}

static expr size_of(const struct value *value)
{
    return value->shape.dims[0];
}

static expr number_at(struct graph *g, struct value *value, int64_t position)
{
    expr i = expr_index(g, position);
    return expr_cast(g, TYPE_INDEX, expr_load(g, value, &i));
}

static expr read_n(struct graph *g, int64_t position)
{
    expr size = number_at(g, input(g, 2), position);
    graph_read(g, "the count", &size, 1, any_size);
    return size;
}

/* first, first + 1, ... */
static struct value *count_up(struct graph *g, expr first, expr length)
{
    struct node *map = node_create(g, NODE_MAP);
    expr i = node_add_outer(g, map, length);
    return node_store(g, map, &(struct shape){1, {length}}, &i,
                      expr_cast(g, TYPE_I64, expr_add(g, first, i)));
}

/* x is 1, 2, 3, y is 4, 5, and n is given. */
static struct tensor *inputs_with(struct graph *g, int64_t first, int64_t second)
{
    static const float numbers[] = {1, 2, 3, 4, 5};
    const int64_t n[] = {first, second};
    const struct tensor inputs[] = {{TYPE_F32, 3, numbers},
                                    {TYPE_F32, 2, numbers + 3},
                                    {TYPE_I64, 2, arena_copy(g->arena, n, sizeof n)}};
    return arena_copy(g->arena, inputs, sizeof inputs);
}

/* The graph must give the same from its text, and after the passes. */
static struct tensor *run(struct graph *g, int64_t first, int64_t second)
{
    assert_verifies(g);
    const struct tensor *inputs = inputs_with(g, first, second);
    struct tensor *outputs = interpret_outputs(g, NULL, inputs);
    struct graph *copy = parse_graph(g->arena, graph_to_text(g));
    for (int round = 0; round < 2; round++) {
        const struct tensor *again = interpret_outputs(copy, NULL, inputs);
        for (int i = 0; i < g->outputs.count; i++)
            assert_tensor_close(&again[i], &outputs[i], 0);
        apply_pass(copy, whole_pipeline);
    }
    return outputs;
}

static void assert_fails(struct graph *g, int64_t first, int64_t second, const char *message)
{
    struct graph *copy = parse_graph(g->arena, graph_to_text(g));
    apply_pass(copy, whole_pipeline);
    assert_contains(interpret_failure(g, NULL, inputs_with(g, first, second)), message);
    assert_contains(interpret_failure(copy, NULL, inputs_with(g, first, second)), message);
}

static void add_outputs(struct graph *g, struct value **values, int count)
{
    assert_non_null(values);
    for (int i = 0; i < count; i++)
        graph_add_output(g, arena_printf(g->arena, "y%d", i), values[i]);
}

static void one_read_fetches_only_what_is_unknown(void **state)
{
    struct graph *g = start(state);
    struct value *known = count_up(g, size_of(input(g, 0)), expr_index(g, 2));
    expr sizes[] = {number_at(g, input(g, 2), 0), number_at(g, known, 1),
                    number_at(g, input(g, 2), 1)};
    graph_read(g, "the count", sizes, COUNT_OF(sizes), any_size);
    assert_int_equal(g->controls.count, 1);
    assert_string_equal(expr_to_text(g, sizes[1]), "N + 1");
    graph_add_output(g, "y", count_up(g, sizes[0], sizes[2]));
    assert_elements(run(g, 7, 3), 7, 8, 9);
    assert_int_equal(run(g, 7, 0)->count, 0);
    assert_fails(g, 7, -1, "the count is -1, but must be from 0 to 100");
}

static void a_size_that_the_host_cannot_compute_is_read(void **state)
{
    struct graph *g = start(state);
    expr size = expr_cast(g, TYPE_INDEX,
                          expr_unary(g, OP_LOG1P, expr_cast(g, TYPE_F32, size_of(input(g, 0)))));
    graph_read(g, "the count", &size, 1, any_size);
    assert_int_equal(size->op, OP_SYMBOL);
    graph_add_output(g, "y", count_up(g, size, size));
    assert_elements(run(g, 0, 0), 1);
}

static void a_fact_about_a_late_size_changes_nothing_before_it(void **state)
{
    struct graph *g = start(state);
    expr n = size_of(input(g, 0));
    expr late = read_n(g, 0);
    assert_true(graph_require_equal(g, late, expr_offset(g, expr_scale(g, n, 2), 1), "odd"));
    assert_string_equal(expr_to_text(g, expr_rewrite(g, late, NULL, NULL)), "2*N + 1");
    expr bound = read_n(g, 1);
    assert_true(graph_require(g, expr_less_equal(g, bound, expr_index(g, 5)), "small"));
    assert_true(graph_require(g, expr_less_equal(g, n, bound), "enough"));
    assert_int_equal(n->max, 8);
    assert_int_equal(g->requirements.count, 0);
    graph_add_output(g, "y", count_up(g, n, late));
    assert_elements(run(g, 7, 3), 3, 4, 5, 6, 7, 8, 9);
    assert_fails(g, 6, 3, "odd");
    assert_fails(g, 7, 2, "enough");
}

static void what_a_branch_assumes_ends_with_it(void **state)
{
    struct graph *g = start(state);
    expr n = size_of(input(g, 0));
    expr m = size_of(input(g, 1));
    expr older = expr_scale(g, n, 3);
    struct value *shape = count_up(g, m, expr_index(g, 1));
    struct branches *branches = if_begin(g, expr_less(g, n, expr_index(g, 3)));
    assert_true(graph_require_equal(g, m, expr_index(g, 5), "five"));
    expr newer = expr_offset(g, expr_scale(g, n, 3), 1);
    assert_int_equal(older->max, 6);
    assert_int_equal(newer->max, 7);
    assert_true(expr_is(value_element(g, shape, 0), 5));
    if_else(g, branches, &shape, 1);
    assert_int_equal(n->min, 3);
    add_outputs(g, if_end(g, branches, &shape), 1);

    assert_int_equal(n->min, 0);
    assert_int_equal(older->max, 24);
    assert_int_equal(newer->max, 25);
    assert_ptr_equal(expr_rewrite(g, m, NULL, NULL), m);
    assert_string_equal(expr_to_text(g, value_element(g, shape, 0)), "i64(M)");
    assert_elements(run(g, 0, 0), 2);
    assert_contains(interpret_failure(g, (int64_t[]){2, 2, 0}, NULL), "five");
}

static void branches_may_differ_in_size(void **state)
{
    struct graph *g = start(state);
    expr wanted = expr_less(g, expr_index(g, 0), number_at(g, input(g, 2), 0));
    struct branches *branches = if_begin(g, read_condition(g, "the choice", wanted));
    if_else(g, branches,
            (struct value *[]){input(g, 0), count_up(g, expr_index(g, 9), read_n(g, 1))}, 2);
    add_outputs(g, if_end(g, branches, (struct value *[]){input(g, 1), input(g, 2)}), 2);
    assert_elements(&run(g, 1, 3)[0], 1, 2, 3);
    assert_elements(&run(g, 1, 3)[1], 9, 10, 11);
    assert_elements(&run(g, 0, -5)[0], 4, 5);
    assert_elements(&run(g, 0, -5)[1], 0, -5);
}

static void sizes_that_agree_within_a_branch_need_no_symbol(void **state)
{
    struct graph *g = start(state);
    expr n = size_of(input(g, 0));
    expr zero = expr_index(g, 0);
    struct branches *branches = if_begin(g, expr_equal(g, n, expr_index(g, 1)));
    if_else(g, branches, (struct value *[]){count_up(g, zero, expr_index(g, 1))}, 1);
    struct value **results = if_end(g, branches, (struct value *[]){count_up(g, n, n)});
    assert_ptr_equal(size_of(results[0]), n);
}

static void carried_values_swap_and_stacks_fill_in_place(void **state)
{
    struct graph *g = start(state);
    expr two = expr_index(g, 2);
    expr trips = number_at(g, input(g, 2), 0);
    graph_read(g, "the trips", &trips, 1, (struct size_range){INT64_MIN, 4, INT64_MAX});
    struct value *other = count_up(g, expr_index(g, 10), two);
    struct loop *loop = loop_begin(g, trips);
    struct value *a = loop_carry(g, loop, input(g, 2), 0);
    struct value *b = loop_carry(g, loop, other, 0);
    struct value *stacked[] = {a, count_up(g, loop_counter(loop), size_of(input(g, 1)))};
    struct value **results =
        loop_end(g, loop, expr_bool(g, true), (struct value *[]){b, a}, stacked, 2);
    add_outputs(g, results, 4);
    assert_int_equal(results[2]->producer->kind, NODE_END_LOOP);

    const struct tensor *y = run(g, 3, 4);
    assert_elements(&y[0], 10, 11);
    assert_elements(&y[1], 3, 4);
    assert_elements(&y[2], 3, 4, 10, 11, 3, 4);
    assert_elements(&y[3], 0, 1, 1, 2, 2, 3);
    y = run(g, -1, 4);
    assert_elements(&y[0], -1, 4);
    assert_int_equal(y[2].count, 0);
}

static void a_loop_may_grow_its_values_and_stop_by_itself(void **state)
{
    struct graph *g = start(state);
    expr one = expr_index(g, 1);
    struct loop *loop = loop_begin(g, expr_index(g, INT64_MAX));
    struct value *list = loop_carry(g, loop, input(g, 2), 1);
    struct value *longer = count_up(g, loop_counter(loop), expr_scale(g, size_of(list), 2));
    struct value *row = count_up(g, size_of(list), read_n(g, 1));
    expr again = expr_less(g, expr_add(g, loop_counter(loop), one), number_at(g, input(g, 2), 0));
    again = read_condition(g, "the condition", again);
    struct value **results = loop_end(g, loop, again, &longer, &row, 1);
    add_outputs(g, results, 2);

    assert_elements(&run(g, 0, 2)[0], 0, 1, 2, 3);
    assert_elements(&run(g, 2, 2)[0], 1, 2, 3, 4, 5, 6, 7, 8);
    assert_elements(&run(g, 3, 2)[1], 2, 3, 4, 5, 8, 9);
    assert_int_equal(run(g, 3, 0)[1].count, 0);
}

static void a_loop_that_never_runs_requires_nothing(void **state)
{
    struct graph *g = start(state);
    struct loop *loop = loop_begin(g, read_n(g, 0));
    loop_carry(g, loop, input(g, 0), 0);
    add_outputs(g, loop_end(g, loop, expr_bool(g, true), (struct value *[]){input(g, 1)}, NULL, 0),
                1);
    graph_add_output(g, "y", input(g, 1));
    assert_elements(&run(g, 0, 0)[0], 1, 2, 3);
    assert_elements(&run(g, 0, 0)[1], 4, 5);
    assert_fails(g, 1, 0, "a value that the loop carries must keep its shape");
}

static void a_stack_needs_one_shape(void **state)
{
    struct graph *g = start(state);
    struct loop *loop = loop_begin(g, read_n(g, 0));
    struct value *row = count_up(g, expr_index(g, 7), expr_offset(g, loop_counter(loop), 1));
    add_outputs(g, loop_end(g, loop, expr_bool(g, true), NULL, &row, 1), 1);
    assert_elements(run(g, 1, 0), 7);
    assert_fails(g, 2, 0, "a value that the loop stacks must keep its shape");
}

static void an_abandoned_loop_leaves_nothing_behind(void **state)
{
    struct graph *g = start(state);
    expr n = size_of(input(g, 0));
    struct loop *loop = loop_begin(g, n);
    loop_carry(g, loop, input(g, 2), 0);
    struct value *longer = count_up(g, n, expr_index(g, 3));
    assert_null(loop_end(g, loop, expr_bool(g, true), &longer, NULL, 0));
    loop_abandon(g, loop);
    assert_int_equal(g->nodes.count, 0);
    assert_int_equal(n->min, 0);

    loop = loop_begin(g, n);
    loop_carry(g, loop, input(g, 2), 1);
    longer = count_up(g, n, expr_index(g, 3));
    add_outputs(g, loop_end(g, loop, expr_bool(g, true), &longer, NULL, 0), 1);
    assert_elements(run(g, 0, 0), 3, 4, 5);
}

static void regions_nest(void **state)
{
    struct graph *g = start(state);
    expr one = expr_index(g, 1);
    struct value *zero = count_up(g, expr_index(g, 0), one);
    struct loop *outer = loop_begin(g, read_n(g, 0));
    struct value *total = loop_carry(g, outer, zero, 0);
    struct branches *odd =
        if_begin(g, expr_equal(g, expr_floor_mod(g, loop_counter(outer), expr_index(g, 2)), one));
    struct loop *inner = loop_begin(g, loop_counter(outer));
    struct value *more =
        count_up(g, expr_offset(g, number_at(g, loop_carry(g, inner, total, 0), 0), 1), one);
    if_else(g, odd, loop_end(g, inner, expr_bool(g, true), &more, NULL, 0), 1);
    struct value **next = if_end(g, odd, &total);
    add_outputs(g, loop_end(g, outer, expr_bool(g, true), next, next, 1), 2);
    assert_elements(&run(g, 6, 0)[1], 0, 1, 1, 4, 4, 9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(one_read_fetches_only_what_is_unknown),
        arena_test(a_size_that_the_host_cannot_compute_is_read),
        arena_test(a_fact_about_a_late_size_changes_nothing_before_it),
        arena_test(what_a_branch_assumes_ends_with_it),
        arena_test(branches_may_differ_in_size),
        arena_test(sizes_that_agree_within_a_branch_need_no_symbol),
        arena_test(carried_values_swap_and_stacks_fill_in_place),
        arena_test(a_loop_may_grow_its_values_and_stop_by_itself),
        arena_test(a_loop_that_never_runs_requires_nothing),
        arena_test(a_stack_needs_one_shape),
        arena_test(an_abandoned_loop_leaves_nothing_behind),
        arena_test(regions_nest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
