/* TfIdfVectorizer on integers. Each column of the result counts its own n-gram in the row. */
#include "frontend/lowering/op.h"

enum {
    MAX_GRAM_LENGTH = 64
};

/* The n-gram of each column. A length of 0 means that nothing is counted there. */
struct vocabulary {
    int64_t columns;
    int longest;
    int64_t *tokens; /* [columns, longest] */
    int32_t *lengths;
    float *weights;
};

static int64_t count_columns(struct op *op, struct ints columns)
{
    int64_t count = 0;
    for (int i = 0; i < columns.count; i++) {
        if (columns.items[i] < 0 || columns.items[i] >= INT32_MAX)
            op_refuse(op, "attribute 'ngram_indexes' has an entry that is out of range");
        count = columns.items[i] < count ? count : columns.items[i] + 1;
    }
    return count;
}

static void add_gram(struct op *op, struct vocabulary *v, int64_t column, const int64_t *tokens,
                     int length, float weight)
{
    if (v->lengths[column] != 0)
        op_refuse(op, "two n-grams share a column; give each its own in 'ngram_indexes'");
    v->lengths[column] = length;
    v->weights[column] = weight;
    for (int i = 0; i < length; i++)
        v->tokens[column * v->longest + i] = tokens[i];
}

/* The pool lists the 1-grams, then the 2-grams, and so on. 'ngram_counts' has their starts. */
static struct vocabulary read_vocabulary(struct op *op)
{
    struct arena *arena = op->g->arena;
    attr_expect(op, "pool_int64s");
    const struct ints pool = attr_ints(op, "pool_int64s");
    const struct ints starts = attr_ints(op, "ngram_counts");
    const struct ints columns = attr_ints(op, "ngram_indexes");
    const struct floats weights = attr_floats(op, "weights");
    if (weights.count != 0 && weights.count != columns.count)
        op_refuse(op, "attribute 'weights' must have one entry for each n-gram");
    const int64_t shortest = attr_size(op, "min_gram_length", 1, 0);
    const int64_t longest = attr_size(op, "max_gram_length", shortest, 0);
    if (longest > starts.count || longest > MAX_GRAM_LENGTH)
        op_refuse(op, "attribute 'max_gram_length' is above the pool's longest, or %d",
                  MAX_GRAM_LENGTH);
    struct vocabulary v = {.columns = count_columns(op, columns), .longest = (int)longest};
    v.tokens = arena_array(arena, (size_t)(v.columns * longest), sizeof *v.tokens);
    v.lengths = arena_array(arena, (size_t)v.columns, sizeof *v.lengths);
    v.weights = arena_array(arena, (size_t)v.columns, sizeof *v.weights);
    int gram = 0;
    for (int length = 1; length <= longest; length++) {
        const int64_t first = starts.items[length - 1];
        const int64_t end = length < starts.count ? starts.items[length] : pool.count;
        if (first < 0 || end < first || end > pool.count || (end - first) % length != 0 ||
            (end - first) / length > columns.count - gram)
            op_refuse(op, "attributes 'ngram_counts' and 'ngram_indexes' do not fit the pool");
        for (int64_t at = first; at < end; at += length, gram++)
            if (length >= shortest)
                add_gram(op, &v, columns.items[gram], pool.items + at, length,
                         weights.count > 0 ? weights.items[gram] : 1);
    }
    return v;
}

/* Adds the inner axes to a node whose last outer axis is the column. */
static expr count_matches(struct op *op, const struct nest *nest, const struct vocabulary *v)
{
    struct graph *g = op->g;
    struct value *x = op_input(op, 0);
    const int last = x->shape.rank - 1;
    const expr column = nest->at[last];
    const expr width = x->shape.dims[last];
    struct shape table = {2, {nest->shape.dims[last], expr_index(g, v->longest)}};
    struct value *tokens = graph_add_constant(g, TYPE_I64, &table, v->tokens);
    table.rank = 1;
    const expr length = expr_load(g, graph_add_constant(g, TYPE_I32, &table, v->lengths), &column);
    const expr skips = expr_index(g, attr_size(op, "max_skip_count", 0, -1) + 1);
    const expr skip = node_add_inner(g, nest->node, expr_min(g, skips, width));
    struct nest source = *nest;
    source.at[last] = node_add_inner(g, nest->node, width);
    /* A 1-gram is the same at every skip, and counts once. */
    expr matches =
        expr_or(g, at_least(g, length, 2), expr_and(g, equals(g, length, 1), equals(g, skip, 0)));
    for (int i = 0; i < v->longest; i++) {
        const expr token = expr_load(g, tokens, (expr[]){column, expr_index(g, i)});
        const expr same = expr_equal(g, expr_cast(g, TYPE_I64, expr_load(g, x, source.at)), token);
        const expr found = zero_unless(g, expr_less(g, source.at[last], width), same);
        matches = expr_and(g, matches, expr_or(g, expr_not(g, at_least(g, length, i + 1)), found));
        source.at[last] = expr_add(g, source.at[last], expr_offset(g, skip, 1));
    }
    return nest_sum(g, nest, expr_cast(g, TYPE_I32, matches));
}

enum weighting {
    TF,
    IDF,
    TFIDF
};

static struct value *lower_tf_idf(struct graph *g, struct op *op)
{
    struct shape shape = op_expect_rank(op, 0, 1, 2)->shape;
    attr_expect(op, "mode");
    const enum weighting weighting = attr_choice(op, "mode", "TF|IDF|TFIDF");
    const struct vocabulary v = read_vocabulary(op);
    const struct shape columns = {1, {expr_index(g, v.columns)}};
    shape.dims[shape.rank - 1] = columns.dims[0];
    const struct nest nest = nest_begin(op, NODE_REDUCE, &shape);
    expr y = expr_cast(g, TYPE_F32, count_matches(op, &nest, &v));
    if (weighting == IDF)
        y = expr_min(g, y, number_like(g, y, 1));
    if (weighting == TF)
        return nest_store(g, &nest, y);
    struct value *table = graph_add_constant(g, TYPE_F32, &columns, v.weights);
    return nest_store(g, &nest, expr_mul(g, y, expr_load(g, table, &nest.at[shape.rank - 1])));
}

const struct op_row ngram_ops[] = {
    {"TfIdfVectorizer", 9, 1, 1, SIGNED, lower_tf_idf, 0},
    {0},
};
