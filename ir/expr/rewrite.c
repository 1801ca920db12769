/* Walks over expressions. Each visits a shared part once, by stamping it with the walk's number. */
#include "ir/expr/pool.h"

expr expr_rebuild(struct graph *g, expr e, const expr *args)
{
    switch (e->op) {
    case OP_CONST:
    case OP_VAR:
    case OP_SYMBOL:
    case OP_ACC:
        return pool_settle(e);
    case OP_LOAD:
        return expr_load(g, e->source, args);
    case OP_CAST:
        return expr_cast(g, e->type, args[0]);
    case OP_BITCAST:
        return expr_bitcast(g, e->type, args[0]);
    case OP_SELECT:
        return expr_select(g, args[0], args[1], args[2]);
    case OP_CHECKED:
        return expr_checked(g, args[0], args[1], e->number);
    default:
        break;
    }
    if (e->count == 1)
        return expr_unary(g, e->op, args[0]);
    expr result = args[0];
    for (int i = 1; i < e->count; i++)
        result = expr_binary(g, e->op, result, args[i]);
    return result;
}

struct rewriter {
    struct graph *g;
    expr_rule rule;
    void *context;
    uint64_t only_with_vars; /* if not 0, parts without these variables stay as they are */
    uint64_t visit;
};

enum {
    MAX_ARGS = 64
};

static expr rewrite(const struct rewriter *r, expr e)
{
    struct pool_entry *entry = pool_entry(e);
    if (r->only_with_vars && !(e->vars & r->only_with_vars))
        return e;
    if (entry->visit == r->visit)
        return entry->rewritten;
    expr args[MAX_ARGS];
    args[0] = NULL;
    bool must_rebuild = !r->rule;
    for (int i = 0; i < e->count; i++) {
        args[i] = rewrite(r, e->args[i]);
        must_rebuild |= args[i] != e->args[i];
    }
    expr result = r->rule ? r->rule(r->g, e, args, r->context) : NULL;
    if (!result)
        result = must_rebuild ? expr_rebuild(r->g, e, args) : e;
    entry->visit = r->visit;
    entry->rewritten = result;
    return result;
}

expr expr_rewrite(struct graph *g, expr e, expr_rule rule, void *context)
{
    return rewrite(&(struct rewriter){g, rule, context, 0, ++g->pool->visits}, e);
}

struct substitution {
    const expr *replacements;
    int count;
};

static expr substitute_var(struct graph *g, expr e, const expr *args, void *context)
{
    (void)g;
    (void)args;
    const struct substitution *s = context;
    return e->op == OP_VAR && e->number < s->count ? s->replacements[e->number] : NULL;
}

expr expr_substitute(struct graph *g, expr e, const expr *replacements, int count)
{
    uint64_t replaced = 0;
    for (int i = 0; i < count; i++)
        replaced |= replacements[i] ? var_bit(i) : 0;
    if (!(e->vars & replaced))
        return e;
    struct substitution s = {replacements, count};
    return rewrite(&(struct rewriter){g, substitute_var, &s, replaced, ++g->pool->visits}, e);
}

static expr replace_part(struct graph *g, expr e, const expr *args, void *context)
{
    (void)g;
    (void)args;
    const expr *pair = context;
    return e == pair[0] ? pair[1] : NULL;
}

expr expr_replace(struct graph *g, expr e, expr part, expr replacement)
{
    expr pair[] = {part, replacement};
    return rewrite(&(struct rewriter){g, replace_part, pair, part->vars, ++g->pool->visits}, e);
}

void collect_parts(struct arena *arena, struct expr_list *parts, expr e, uint64_t visit)
{
    if (pool_entry(e)->visit == visit)
        return;
    pool_entry(e)->visit = visit;
    for (int i = 0; i < e->count; i++)
        collect_parts(arena, parts, e->args[i], visit);
    list_push(arena, parts, e);
}

struct expr_list walk_parts(struct graph *g, const expr *roots, int count)
{
    const uint64_t visit = ++g->pool->visits;
    g->pool->walked.count = 0;
    for (int i = 0; i < count; i++)
        collect_parts(g->arena, &g->pool->walked, roots[i], visit);
    return g->pool->walked;
}

struct expr_list expr_parts(struct graph *g, struct arena *arena, const expr *roots, int count)
{
    struct expr_list parts = walk_parts(g, roots, count);
    list_unshare(arena, &parts);
    return parts;
}

struct evaluator {
    const struct graph *g;
    const int64_t *sizes; /* NULL for the typical ones */
    uint64_t visit;
};

static union scalar evaluate(const struct evaluator *v, expr e);

static union scalar evaluate_operator(const struct evaluator *v, expr e)
{
    const enum dtype operand_type = e->args[0]->type;
    union scalar x = evaluate(v, e->args[0]);
    if (e->op == OP_CAST)
        return scalar_cast(e->type, operand_type, x);
    if (e->op == OP_BITCAST)
        return scalar_bitcast(e->type, operand_type, x);
    if (e->op == OP_SELECT)
        return evaluate(v, e->args[x.i ? 1 : 2]);
    if (e->op == OP_CHECKED)
        return x.i >= 0 && x.i < evaluate(v, e->args[1]).i ? x : (union scalar){0};
    if (e->count == 1)
        return op_apply(e->op, operand_type, x, x);
    for (int i = 1; i < e->count; i++)
        x = op_apply(e->op, operand_type, x, evaluate(v, e->args[i]));
    return x;
}

/* Requirements may have narrowed its range, or tied it to older symbols. */
static union scalar evaluate_typical_symbol(const struct evaluator *v, expr symbol)
{
    if (pool_settle(symbol) != symbol)
        return evaluate(v, pool_settle(symbol));
    int64_t wished = v->g->symbols.items[symbol->number].typical;
    if (wished == 1 && symbol->moment == 0 && v->g->supposed_batch)
        wished = v->g->supposed_batch;
    const int64_t size = wished > symbol->max ? symbol->max : wished;
    return (union scalar){.i = size < symbol->min ? symbol->min : size};
}

static union scalar evaluate(const struct evaluator *v, expr e)
{
    struct pool_entry *entry = pool_entry(e);
    if (e->op == OP_SYMBOL)
        return v->sizes ? (union scalar){.i = v->sizes[e->number]} : evaluate_typical_symbol(v, e);
    if (e->count == 0)
        return e->constant;
    if (entry->visit != v->visit) {
        entry->evaluated = evaluate_operator(v, e);
        entry->visit = v->visit;
    }
    return entry->evaluated;
}

union scalar expr_evaluate(struct graph *g, expr e, const int64_t *sizes)
{
    return evaluate(&(struct evaluator){g, sizes, ++g->pool->visits}, e);
}

int64_t typical_size(struct graph *g, expr size)
{
    return expr_evaluate(g, size, NULL).i;
}

int64_t *typical_sizes_briefly(struct graph *g, const struct expr_list *parts)
{
    while (g->pool->brief_sizes.count <= g->symbols.count)
        list_push(g->arena, &g->pool->brief_sizes, 0);
    int64_t *sizes = g->pool->brief_sizes.items;
    for (int i = 0; i < parts->count; i++) {
        if (parts->items[i]->op == OP_SYMBOL)
            sizes[parts->items[i]->number] = typical_size(g, parts->items[i]);
    }
    return sizes;
}

bool expr_loads(struct graph *g, expr e, const struct value *value)
{
    const struct expr_list parts = walk_parts(g, &e, 1);
    for (int i = 0; i < parts.count; i++) {
        if (parts.items[i]->source == value)
            return true;
    }
    return false;
}

expr replace_accumulator(struct graph *g, expr e, const expr *args, void *results)
{
    (void)g;
    (void)args;
    return e->op == OP_ACC ? ((const expr *)results)[e->number] : NULL;
}
