#include "tests/unit/pass_support.h"

#include "passes/pipeline.h"

bool whole_pipeline(struct graph *g, struct error *err)
{
    return run_pipeline(g, &(struct pass_options){0}, NULL, err);
}

void apply_pass(struct graph *g, pass_function pass)
{
    struct error err;
    if (!pass(g, &err) || !remove_dead(g, &err))
        fail_msg("%s", err.message);
    assert_verifies(g);
}

static void compare_at_an_end(struct graph *actual, struct graph *expected, bool greatest)
{
    const int count = expected->symbols.count;
    int64_t *sizes = arena_array(expected->arena, (size_t)count, sizeof *sizes);
    for (int i = 0; i < count; i++)
        sizes[i] = greatest ? expected->symbols.items[i].max : expected->symbols.items[i].min;
    for (int i = 0; i < expected->requirements.count; i++) {
        if (!expr_evaluate(expected, expected->requirements.items[i].holds, sizes).i)
            return;
    }
    assert_same_results(actual, expected, sizes, 1e-5);
}

struct graph *checked_pass(void **state, pass_function pass, const char *text)
{
    struct graph *g = parse_graph(*state, text);
    struct graph *original = parse_graph(*state, text);
    apply_pass(g, pass);
    assert_same_results(g, original, NULL, 1e-5);
    compare_at_an_end(g, original, false);
    compare_at_an_end(g, original, true);
    return g;
}

void assert_pass(void **state, pass_function pass, const char *head, const char *before,
                 const char *after)
{
    struct graph *g = checked_pass(state, pass, arena_printf(*state, "%s\n%s", head, before));
    assert_graph_is(g, arena_printf(*state, "%s\n%s", head, after));
}

void assert_no_change(void **state, pass_function pass, const char *text)
{
    assert_pass(state, pass, text, "", "");
}
