/* Reads, branches and loops on the device, against the interpreter. */
#include "codegen/plan/plan.h"
#include "ir/control.h"
#include "passes/passes.h"
#include "tests/unit/device_support.h"

#include <stdlib.h>
#include <string.h>

static clonx_session *open_owned(struct graph *g, const char *target)
{
    struct error err;
    assert_true(own_outputs(g, &err));
    assert_verifies(g);
    return open_on_device(g, target, NULL);
}

static int64_t statistic(clonx_session *session, const char *key)
{
    char *json = NULL;
    assert_null(clonx_session_stats(session, &json));
    const int64_t number = strtoll(strstr(json, key) + strlen(key) + strlen("\":"), NULL, 10);
    clonx_free(json);
    return number;
}

static struct shape vector(expr length)
{
    return (struct shape){1, {length}};
}

static expr length_of(const struct value *value)
{
    return value->shape.dims[0];
}

static expr first_of(struct graph *g, struct value *value)
{
    return expr_load(g, value, (expr[]){expr_index(g, 0)});
}

/* out[i] = 3 * a[i % its length] + b[i % its length] */
static struct value *mix(struct graph *g, struct value *a, struct value *b, expr length)
{
    const struct shape shape = vector(length);
    struct node *map = node_create(g, NODE_MAP);
    expr i = node_add_outer(g, map, length);
    expr x = expr_load(g, a, (expr[]){expr_floor_mod(g, i, length_of(a))});
    expr y = expr_load(g, b, (expr[]){expr_floor_mod(g, i, length_of(b))});
    return node_store(g, map, &shape, &i,
                      expr_add(g, expr_mul(g, x, expr_number(g, TYPE_I32, 3)), y));
}

/* `a`, and then the first of `b`. */
static struct value *append(struct graph *g, struct value *a, struct value *b)
{
    const struct shape shape = vector(expr_offset(g, length_of(a), 1));
    struct node *map = node_create(g, NODE_MAP);
    expr i = node_add_outer(g, map, shape.dims[0]);
    return node_store(
        g, map, &shape, &i,
        expr_select(g, expr_less(g, i, length_of(a)), expr_load(g, a, &i), first_of(g, b)));
}

/* `a`, with the first of `b` added to its first. */
static struct value *add_to_first(struct graph *g, struct value *a, struct value *b)
{
    return node_scatter(g, node_create(g, NODE_SCATTER), a, (expr[]){expr_index(g, 0)},
                        first_of(g, b), OP_ADD, NULL);
}

/* The first element modulo 3. */
static expr read_number(struct graph *g, struct value *value)
{
    expr number = expr_floor_mod(g, expr_cast(g, TYPE_INDEX, first_of(g, value)), expr_index(g, 3));
    graph_read(g, "a number", &number, 1, (struct size_range){0, 1, 2});
    return number;
}

/* One sum for each column of a stack. */
static struct value *sum_rows(struct graph *g, struct value *stack)
{
    const struct shape shape = vector(expr_offset(g, stack->shape.dims[1], 1));
    struct node *sum = node_create(g, NODE_REDUCE);
    expr at[] = {NULL, node_add_outer(g, sum, shape.dims[0])};
    at[0] = node_add_inner(g, sum, stack->shape.dims[0]);
    expr weighted =
        expr_mul(g, expr_load(g, stack, at), expr_cast(g, TYPE_I32, expr_offset(g, at[0], 1)));
    expr term = expr_select(g, expr_less(g, at[1], stack->shape.dims[1]), weighted,
                            expr_number(g, TYPE_I32, 1));
    return node_store(g, sum, &shape, &at[1], node_accumulate(g, sum, OP_ADD, term));
}

/* Random programs over vectors that are never empty. Few kernels differ, so they build quickly. */
enum {
    MOST_VALUES = 256,
    DEEPEST = 3
};

struct program {
    struct graph *g;
    uint64_t state;
    int count; /* of the values in scope */
    struct value *values[MOST_VALUES];
};

static void add_statements(struct program *p, int depth);

static int roll(struct program *p, int sides)
{
    p->state = p->state * 6364136223846793005U + 1442695040888963407U;
    return (int)((p->state >> 33) % (uint64_t)sides);
}

static struct value *pick(struct program *p)
{
    const int recent = p->count < 3 || roll(p, 3) == 0 ? p->count : 3;
    return p->values[p->count - 1 - roll(p, recent)];
}

static void keep(struct program *p, struct value *value)
{
    assert_true(p->count < MOST_VALUES);
    p->values[p->count++] = value;
}

static void add_branch(struct program *p, int depth, struct value *results[2])
{
    const int outer = p->count;
    add_statements(p, depth + 1);
    results[0] = pick(p);
    results[1] = pick(p);
    p->count = outer;
}

static void add_if(struct program *p, int depth)
{
    struct graph *g = p->g;
    struct value *values[2];
    struct branches *branches =
        if_begin(g, expr_less(g, expr_index(g, 0), read_number(g, pick(p))));
    add_branch(p, depth, values);
    if_else(g, branches, values, 2);
    add_branch(p, depth, values);
    struct value **results = if_end(g, branches, values);
    keep(p, results[0]);
    keep(p, results[1]);
}

static void add_loop(struct program *p, int depth)
{
    struct graph *g = p->g;
    const int outer = p->count;
    struct value *initial[] = {pick(p), pick(p), pick(p)};
    struct loop *loop = loop_begin(g, roll(p, 2) ? expr_index(g, 3) : read_number(g, pick(p)));
    keep(p, loop_carry(g, loop, initial[0], 1));
    keep(p, loop_carry(g, loop, initial[1], 1));
    struct value *next[2];
    add_branch(p, depth, next);
    if (roll(p, 2))
        next[0] = append(g, p->values[outer], next[0]);
    struct value *stacked =
        roll(p, 3) ? mix(g, next[0], next[1], length_of(initial[2])) : initial[2];
    expr again =
        roll(p, 2) ? expr_bool(g, true) : expr_less(g, expr_index(g, 0), read_number(g, next[1]));
    struct value **results = loop_end(g, loop, again, next, &stacked, 1);
    p->count = outer;
    keep(p, results[0]);
    keep(p, sum_rows(g, results[2]));
    keep(p, results[1]);
}

static void add_statements(struct program *p, int depth)
{
    for (int left = depth == 0 ? 5 : roll(p, 4); left > 0; left--) {
        const int kind = roll(p, depth < DEEPEST ? 6 : 4);
        struct value *a = pick(p);
        struct value *b = pick(p);
        if (kind == 0)
            keep(p, add_to_first(p->g, a, b));
        else if (kind == 1)
            keep(p, mix(p->g, a, b, length_of(a)));
        else if (kind == 2)
            keep(p, mix(p->g, a, b, expr_offset(p->g, read_number(p->g, b), 1)));
        else if (kind == 3)
            keep(p, append(p->g, a, b));
        else
            (kind == 4 ? add_if : add_loop)(p, depth);
    }
}

static void random_programs_agree(void **state)
{
    struct graph *g = parse_graph(*state, "symbol N 1:4:100; input %x: i32[N]");
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct program p = {g, seed, 1, {g->inputs.items[0].value}};
        add_statements(&p, 0);
        for (int i = p.count - 3; i < p.count; i++)
            graph_add_output(g, arena_printf(g->arena, "y%d", g->outputs.count), p.values[i]);
    }
    clonx_session *session = open_owned(g, "portable");
    int64_t *sizes = arena_array(g->arena, (size_t)g->symbols.count, sizeof *sizes);
    static const int64_t lengths[] = {4, 1, 77, 9, 9};
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        sizes[0] = lengths[i];
        int32_t x[100];
        for (int k = 0; k < COUNT_OF(x); k++)
            x[k] = i + k * k;
        const struct tensor input = {TYPE_I32, sizes[0], x};
        const struct tensor *expected = interpret_outputs(g, sizes, &input);
        const struct tensor *actual = device_outputs(session, g, sizes, &input);
        for (int k = 0; k < g->outputs.count; k++)
            assert_tensor_close(&actual[k], &expected[k], 0);
    }
    clonx_session_close(session);
}

/* h = tanh(h W + x[t]), stacked. */
static void a_recurrence_takes_at_most_one_launch_a_step(void **state)
{
    struct graph *g =
        parse_graph(*state, "symbol T 0:20:1000; input %x: f32[T, 5, 24]\n"
                            "input %h: f32[5, 24]; const %w: f32[24, 24] = random(-0.2, 0.2)\n"
                            "output \"w\" %w");
    struct value *x = g->inputs.items[0].value;
    struct value *w = g->outputs.items[--g->outputs.count].value;
    struct loop *loop = loop_begin(g, x->shape.dims[0]);
    struct value *h = loop_carry(g, loop, g->inputs.items[1].value, 0);
    struct node *cell = node_create(g, NODE_CONTRACT);
    const struct position at = node_add_outers(g, cell, &h->shape);
    expr k = node_add_inner(g, cell, h->shape.dims[1]);
    expr sum = node_contract(g, cell, expr_load(g, h, (expr[]){at.at[0], k}),
                             expr_load(g, w, (expr[]){k, at.at[1]}));
    sum = expr_add(g, sum, expr_load(g, x, (expr[]){loop_counter(loop), at.at[0], at.at[1]}));
    struct value *next = node_store(g, cell, &h->shape, at.at, expr_unary(g, OP_TANH, sum));
    struct value **results = loop_end(g, loop, expr_bool(g, true), &next, &next, 1);
    graph_add_output(g, "last", results[0]);
    graph_add_output(g, "all", results[1]);
    static const char *const targets[] = {"cpu", "gpu", "portable"};
    for (int i = 0; i < COUNT_OF(targets); i++) {
        const bool runs_on_device = strcmp(targets[i], "portable") != 0;
        clonx_session *session = open_owned(g, targets[i]);
        static const int64_t steps[] = {3, 0, 500, 1};
        for (int j = 0; j < COUNT_OF(steps); j++) {
            assert_device_agrees(session, g, (int64_t[]){steps[j], 0}, 2e-5);
            assert_int_equal(statistic(session, "launches"),
                             1 + (runs_on_device ? steps[j] > 0 : steps[j]));
        }
        clonx_session_close(session);
    }
}

static void data_chooses_among_variants(void **state)
{
    struct graph *g = parse_graph(*state, "input %rows: i32[1]; input %x: f32[256]\n"
                                          "input %w: f32[32, 256]");
    expr rows = expr_cast(g, TYPE_INDEX, first_of(g, g->inputs.items[0].value));
    graph_read(g, "the rows", &rows, 1, (struct size_range){0, 512, SYMBOL_UNBOUNDED});
    const struct shape shape = {2, {rows, expr_index(g, 256)}};
    struct node *product = node_create(g, NODE_CONTRACT);
    const struct position at = node_add_outers(g, product, &shape);
    expr k = node_add_inner(g, product, expr_index(g, 32));
    expr along = expr_floor_mod(g, expr_add(g, at.at[0], k), shape.dims[1]);
    expr sum = node_contract(g, product, expr_load(g, g->inputs.items[1].value, &along),
                             expr_load(g, g->inputs.items[2].value, (expr[]){k, at.at[1]}));
    graph_add_output(g, "y", node_store(g, product, &shape, at.at, sum));
    const struct step_list steps = plan_for_target(g, find_target("gpu"), NULL)->run;
    int variants = 0;
    for (int i = 0; i < steps.count; i++)
        variants += steps.items[i].launch && steps.items[i].node->kind == NODE_CONTRACT;
    assert_true(variants > 1);
    clonx_session *session = open_owned(g, "gpu");
    struct tensor *inputs = seeded_inputs(g, NULL);
    static const int32_t counts[] = {3, 4100, 0, 500};
    for (int i = 0; i < COUNT_OF(counts); i++) {
        inputs[0].data = &counts[i];
        assert_tensor_close(device_outputs(session, g, NULL, inputs),
                            interpret_outputs(g, NULL, inputs), 2e-5);
        assert_int_equal(count_launches(session, "tiled"), counts[i] > 0);
    }
    clonx_session_close(session);
}

static void a_growing_value_is_appended_to(void **state)
{
    struct graph *g = parse_graph(*state, "input %x: i32[2]");
    struct value *x = g->inputs.items[0].value;
    struct loop *loop = loop_begin(g, expr_index(g, 1000));
    struct value *next = append(g, loop_carry(g, loop, x, 1), x);
    graph_add_output(g, "y", loop_end(g, loop, expr_bool(g, true), &next, NULL, 0)[0]);
    clonx_session *session = open_owned(g, "portable");
    assert_device_agrees(session, g, NULL, 0);
    char *json = NULL;
    assert_null(clonx_session_stats(session, &json));
    assert_contains(json, "\"launches\":1000,\"flops\":1000,"); /* one element each */
    clonx_free(json);
    clonx_session_close(session);
}

static void assert_run_fails(clonx_session *session, int32_t first, int32_t code, const char *part)
{
    const clonx_tensor x = {sizeof x,       CLONX_I32, 1,      sizeof first,
                            (int64_t[]){1}, NULL,      &first, NULL};
    assert_null(clonx_set_input(session, 0, &x));
    clonx_error *error = clonx_run(session);
    assert_int_equal(clonx_error_code(error), code);
    assert_contains(clonx_error_message(error), part);
    clonx_error_free(error);
}

static void a_branch_requires_only_if_it_runs(void **state)
{
    struct graph *g = parse_graph(*state, "symbol N 1:8:100; input %x: i32[N]");
    struct value *x = g->inputs.items[0].value;
    expr number = expr_cast(g, TYPE_INDEX, first_of(g, x));
    graph_read(g, "the first", &number, 1, (struct size_range){0, 1, SYMBOL_UNBOUNDED});
    graph_require(g, expr_not(g, expr_equal(g, number, expr_index(g, 7))), "seven is unlucky");
    struct branches *branches = if_begin(g, expr_equal(g, number, expr_index(g, 1)));
    graph_require(g, expr_less(g, expr_index(g, 5), length_of(x)), "x is too short");
    struct value *shorter = mix(g, x, x, expr_offset(g, length_of(x), -5));
    if_else(g, branches, &shorter, 1);
    struct value *square = mix(g, x, x, expr_mul(g, number, number));
    graph_add_output(g, "y", if_end(g, branches, &square)[0]);
    clonx_session *session = open_owned(g, "portable");
    assert_run_fails(session, 1, CLONX_SHAPE, "x is too short");
    assert_run_fails(session, 7, CLONX_BAD_DATA, "seven is unlucky");
    assert_run_fails(session, -1, CLONX_BAD_DATA, "the first comes to -1");
    assert_run_fails(session, 50000, CLONX_BAD_DATA, "too large for 32-bit indices");
    const struct tensor input = {TYPE_I32, 1, (int32_t[]){2}};
    const struct tensor expected = {TYPE_I32, 4, (int32_t[]){8, 8, 8, 8}};
    assert_tensor_close(device_outputs(session, g, (int64_t[]){1, 0, 0}, &input), &expected, 0);
    clonx_session_close(session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(random_programs_agree),
        arena_test(a_recurrence_takes_at_most_one_launch_a_step),
        arena_test(data_chooses_among_variants),
        arena_test(a_growing_value_is_appended_to),
        arena_test(a_branch_requires_only_if_it_runs),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
