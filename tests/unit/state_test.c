/* Outputs that feed inputs, from the passes to the device. */
#include "passes/pipeline.h"
#include "tests/unit/device_support.h"
#include "tests/unit/sample_bundle.h"

/* `total` sums the cache. A token of 9 is out of range. */
static const char cache[] = "symbol B 1:1:4; symbol S 0:1:8; symbol P 0:2:12\n"
                            "fault 0 \"a bad token\"\n"
                            "input %past \"past.0\": f32[B, 2, P, 2]; input %x: i32[B, S]\n"
                            "const %rows: f32[4] = [0, 100, 200, 300]\n"
                            "map [b:B, h:2, s:S, d:2] {\n"
                            "  %new: f32[B, 2, S, 2] at [b, h, s, d] =\n"
                            "    %rows[checked(index(%x[b, s]), 4, 0)] + f32(10*h + d) }\n"
                            "map [b:B, h:2, l:P + S, d:2] {\n"
                            "  %present: f32[B, 2, P + S, 2] at [b, h, l, d] =\n"
                            "    select(l < P, %past[b, h, l, d], %new[b, h, l - P, d]) }\n"
                            "reduce [b:B] over [h:2, l:P + S, d:2] {\n"
                            "  a0 = sum %present[b, h, l, d]; %total: f32[B] at [b] = a0 }\n"
                            "output \"present.0\" %present; output \"total\" %total\n";

/* The state doubles and gains a token's row. */
static const char recurrence[] =
    "symbol B 1:1:4; symbol S 0:1:8\n"
    "fault 0 \"a bad token\"\n"
    "input %h \"past.0\": f32[B]; input %x: i32[B, S]\n"
    "const %rows: f32[4] = [0, 100, 200, 300]\n"
    "map [b:B] { %next: f32[B] at [b] = 2.0 * %h[b] + %rows[checked(index(%x[b, 0]), 4, 0)] }\n"
    "output \"present.0\" %next; output \"total\" %next\n";

static struct graph *with_state(struct arena *arena, const char *text)
{
    struct graph *g = parse_graph(arena, text);
    struct error err;
    struct pass_options options = {0};
    list_push(arena, &options.state_rules, ((struct state_rule){"present.*", "past.*"}));
    if (!run_pipeline(g, &options, NULL, &err))
        fail_msg("%s", err.message);
    return g;
}

static void set_tokens(clonx_session *session, int64_t batch, const int32_t *tokens, int count)
{
    const clonx_tensor x = {.size = sizeof x,
                            .dtype = CLONX_I32,
                            .rank = 2,
                            .dims = (int64_t[]){batch, count / batch},
                            .bytes = (uint64_t)count * sizeof *tokens,
                            .host = tokens};
    assert_ok(clonx_set_input(session, 0, &x));
}

#define SET_TOKENS(session, batch, ...)                                                            \
    set_tokens(session, batch, (int32_t[]){__VA_ARGS__}, COUNT_OF(((int32_t[]){__VA_ARGS__})))

/* The first of the totals. */
static int run_total(clonx_session *session)
{
    const void *total = NULL;
    assert_ok(clonx_run(session));
    assert_ok(clonx_map_output(session, 0, &total));
    return (int)*(const float *)total;
}

static int64_t cached_length(clonx_session *session)
{
    clonx_tensor shape = {.size = sizeof shape};
    assert_ok(clonx_state_shape(session, 0, &shape));
    return shape.dims[2];
}

/* Each token adds 400 times itself, and 22. */
static void a_cache_grows_in_place_and_rewinds(void **state)
{
    clonx_session *session = open_on_device(with_state(*state, cache), "gpu", NULL);
    assert_error(clonx_state_shape(session, 0, &(clonx_tensor){0}), CLONX_INVALID, "no shape yet");
    SET_TOKENS(session, 1, 1, 2);
    assert_int_equal(run_total(session), 1244);
    assert_stats(session, "{\"launches\":2,");
    SET_TOKENS(session, 1, 3);
    for (int i = 1; i <= 11; i++)
        assert_int_equal(run_total(session), 1244 + 1222 * i);
    assert_error(clonx_run(session), CLONX_SHAPE, "P from 0 to 12; rewind, reset or set the state");

    assert_error(clonx_rewind(session, 14), CLONX_INVALID, "from 0 to its present 13");
    assert_error(clonx_rewind(session, -1), CLONX_INVALID, "'past.0' cannot be rewound");
    assert_ok(clonx_rewind(session, 1));
    assert_int_equal(run_total(session), 422 + 1222);

    SET_TOKENS(session, 2, 2, 3);
    assert_error(clonx_run(session), CLONX_SHAPE, "axis 0 must be 2; reset the state");
    assert_ok(clonx_reset(session));
    assert_int_equal(run_total(session), 822);
    clonx_session_close(session);
}

static void a_cache_is_set_and_read_in_the_models_order(void **state)
{
    clonx_session *session = open_on_device(with_state(*state, cache), "cpu", NULL);
    const float past[2][2][2][2] = {{{{1, 2}, {3, 4}}, {{5, 6}, {7, 8}}},
                                    {{{9, 10}, {11, 12}}, {{13, 14}, {15, 16}}}};
    const float expected[2][2][3][2] = {
        {{{1, 2}, {3, 4}, {100, 101}}, {{5, 6}, {7, 8}, {110, 111}}},
        {{{9, 10}, {11, 12}, {200, 201}}, {{13, 14}, {15, 16}, {210, 211}}}};
    float present[2][2][3][2];
    clonx_tensor tensor = {.size = sizeof tensor,
                           .dtype = CLONX_F32,
                           .rank = 4,
                           .dims = (int64_t[]){2, 2, 2, 2},
                           .bytes = sizeof past,
                           .host = past};
    assert_ok(clonx_set_state(session, 0, &tensor));
    tensor.dtype = CLONX_I32;
    assert_error(clonx_set_state(session, 0, &tensor), CLONX_INVALID, "state 'past.0' is int32");
    assert_error(clonx_set_state(session, 1, &tensor), CLONX_INVALID, "there is no state 1");
    assert_error(clonx_set_input(session, 1, &tensor), CLONX_INVALID, "there is no input 1");
    SET_TOKENS(session, 2, 1, 2);
    assert_int_equal(run_total(session), 36 + 422);
    assert_error(clonx_read_state(session, 0, present, 8), CLONX_INVALID, "'past.0' has 96 bytes");
    assert_ok(clonx_read_state(session, 0, present, sizeof present));
    assert_memory_equal(present, expected, sizeof expected);
    clonx_session_close(session);
}

static void a_failed_run_leaves_a_cache_as_it_was(void **state)
{
    clonx_session *session = open_on_device(with_state(*state, cache), "portable", NULL);
    SET_TOKENS(session, 2, 9, 9);
    assert_error(clonx_run(session), CLONX_BAD_DATA, "a bad token");
    SET_TOKENS(session, 1, 1);
    assert_ok(clonx_enqueue(session, NULL, NULL));
    assert_ok(clonx_enqueue(session, NULL, NULL));
    assert_int_equal(cached_length(session), 2);
    assert_ok(clonx_enqueue(session, NULL, NULL));
    SET_TOKENS(session, 1, 2, 9, 2);
    assert_error(clonx_run(session), CLONX_BAD_DATA, "a bad token");
    assert_int_equal(cached_length(session), 2);
    SET_TOKENS(session, 1, 0);
    assert_int_equal(run_total(session), 2 * 422 + 22);
    clonx_session_close(session);
}

static void a_fixed_state_starts_at_zero_and_is_replaced(void **state)
{
    clonx_session *session = open_on_device(with_state(*state, recurrence), "cpu", NULL);
    SET_TOKENS(session, 2, 1, 2);
    assert_int_equal(run_total(session), 100);
    assert_int_equal(run_total(session), 300);
    assert_error(clonx_rewind(session, 0), CLONX_INVALID, "'past.0' is replaced in each run");
    SET_TOKENS(session, 2, 9, 2);
    assert_error(clonx_run(session), CLONX_BAD_DATA, "a bad token");
    float h[2];
    assert_ok(clonx_read_state(session, 0, h, sizeof h));
    assert_memory_equal(h, ((float[]){300, 600}), sizeof h);

    assert_ok(clonx_enqueue(session, NULL, NULL));
    assert_error(clonx_run(session), CLONX_BAD_DATA, "a bad token");
    SET_TOKENS(session, 1, 3);
    assert_error(clonx_run(session), CLONX_INVALID, "'past.0' was lost");
    assert_ok(clonx_reset(session));
    assert_int_equal(run_total(session), 300);
    clonx_session_close(session);
}

static void appends_only_where_the_past_is_kept(void **state)
{
    static const struct {
        const char *element;
        bool appends;
    } cases[] = {
        {"select(l < P, %past[d, l], %x[d] + %past[d, 0])", true},
        {"select(l < P, %past[1 - d, l], %x[d])", false},
        {"select(l < P, 0.5 * %past[d, l], %x[d])", false},
        {"select(l < 1, %x[d], %past[d, l - 1])", false},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *text = arena_printf(
            *state,
            "symbol P 0:2:9; input %%past \"past.0\": f32[2, P]; input %%x: f32[2]\n"
            "map [l:P + 1, d:2] { %%joined: f32[P + 1, 2] at [l, d] = %s }\n"
            "map [d:2, l:P + 1] { %%present: f32[2, P + 1] at [d, l] = %%joined[l, d] }\n"
            "output \"present.0\" %%present; output \"joined\" %%joined",
            cases[i].element);
        const struct graph *g = with_state(*state, text);
        assert_true(g->states.items[0].grows);
        assert_int_equal(g->states.items[0].appends, cases[i].appends);
    }
}

static void a_state_of_unknown_shape_must_be_set(void **state)
{
    struct graph *g = with_state(*state, "symbol N 0:2:9; input %h \"past.0\": f32[N]\n"
                                         "map [i:N] { %next: f32[N] at [i] = %h[i] + 1.0 }\n"
                                         "output \"present.0\" %next");
    clonx_session *session = open_on_device(g, "cpu", NULL);
    assert_error(clonx_run(session), CLONX_INVALID, "no input decides the shape of state 'past.0'");
    float h = 5;
    const clonx_tensor tensor = {.size = sizeof tensor,
                                 .dtype = CLONX_F32,
                                 .rank = 1,
                                 .dims = (int64_t[]){1},
                                 .bytes = sizeof h,
                                 .host = &h};
    assert_ok(clonx_set_state(session, 0, &tensor));
    assert_ok(clonx_run(session));
    assert_ok(clonx_read_state(session, 0, &h, sizeof h));
    assert_true(h == 6);
    clonx_session_close(session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(a_cache_grows_in_place_and_rewinds),
        arena_test(a_cache_is_set_and_read_in_the_models_order),
        arena_test(a_failed_run_leaves_a_cache_as_it_was),
        arena_test(a_fixed_state_starts_at_zero_and_is_replaced),
        arena_test(appends_only_where_the_past_is_kept),
        arena_test(a_state_of_unknown_shape_must_be_set),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
