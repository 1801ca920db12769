/* Selects the first few points of a long run, for a CPU. A heap at the start of the run holds the
 * best so far, with the last of them at its root. Few later points beat that, so a block of them is
 * tested at once, in a branchless loop that compilers vectorise. */
#include "codegen/templates/ordered/sort.h"

enum {
    BLOCK = 32 /* the bits of a uint */
};

struct selector {
    const struct sort *sort;
    struct kernel *k;
    expr row;
};

/* Each call makes a new variable, so that a load is not taken for one from before a store. */
static expr place_named(const struct selector *h, const char *name)
{
    return kernel_variable(h->k, name, h->sort->o->length);
}

static const expr *in_registers(const struct selector *h, const expr *point)
{
    for (int i = 0; i <= h->sort->keys; i++)
        emit_scalar(h->k, point[i]);
    return point;
}

static const expr *load_at(const struct selector *h, const char *name)
{
    return in_registers(h, load_point(h->sort, h->row, place_named(h, name)));
}

static void store_at_name(const struct selector *h, const char *name, const expr *point)
{
    store_point(h->sort, h->k, h->sort->runs, h->row, place_named(h, name), point);
}

static const char *goes_before(const struct selector *h, const expr *a, const expr *b)
{
    const int place = h->sort->keys;
    return emit_scalar(h->k, precedes(h->sort, a, b, expr_less(h->sort->o->g, a[place], b[place])));
}

/* Puts the point in place of the root of the heap that ends before `stop`. */
static void replace_root(const struct selector *h, const expr *point, const char *stop)
{
    struct kernel *k = h->k;
    const int depth = kernel_depth(k);
    kernel_line(k, "int hole = first;");
    kernel_open(k, "while (hole - first < (%s - first) / 2)", stop);
    kernel_line(k, "const int left = hole + (hole - first) + 1;");
    kernel_line(k, "const int right = min(left + 1, %s - 1);", stop);
    const expr *left = load_at(h, "left");
    kernel_line(k, "const int child = left + %s;", goes_before(h, left, load_at(h, "right")));
    const expr *child = load_at(h, "child");
    kernel_line(k, "if (!%s)", goes_before(h, point, child));
    kernel_line(k, "    break;");
    store_at_name(h, "hole", child);
    kernel_line(k, "hole = child;");
    kernel_close_to(k, depth);
    store_at_name(h, "hole", point);
}

/* Every real point goes before these. */
static void fill_with_blanks(const struct selector *h)
{
    const struct sort *sort = h->sort;
    expr *blank = new_point(sort);
    for (int i = 0; i <= sort->keys; i++)
        blank[i] = expr_const(sort->o->g, sort->runs[i]->type, dtype_highest(sort->runs[i]->type));
    store_point(sort, h->k, sort->runs, h->row, ordered_loop(sort->o, h->k, "at", "first", "stop"),
                blank);
    kernel_close_to(h->k, 0);
}

/* Sets a bit for each point of the block that may belong in the heap. */
static void screen_block(const struct selector *h)
{
    const struct sort *sort = h->sort;
    struct kernel *k = h->k;
    const int depth = kernel_depth(k);
    kernel_line(k, "uint hopeful = ~0U >> (%d - size);", BLOCK);
    kernel_open(k, "if (size == %d && block >= stop)", BLOCK);
    const expr *root = load_at(h, "first");
    kernel_line(k, "hopeful = 0;");
    kernel_open(k, "for (int bit = 0; bit < %d; bit++)", BLOCK);
    kernel_line(k, "const int next = block + bit;");
    const expr *point = compute_point(sort, h->row, place_named(h, "next"));
    kernel_line(k, "hopeful |= (uint)%s << bit;",
                emit_scalar(k, precedes(sort, point, root, expr_bool(sort->o->g, false))));
    kernel_close_to(k, depth);
}

static void offer_points(const struct selector *h)
{
    struct kernel *k = h->k;
    kernel_open(k, "for (int block = first, size = 0; block < end; block += size)");
    kernel_line(k, "size = min(%d, end - block);", BLOCK);
    screen_block(h);
    kernel_open(k, "for (; hopeful; hopeful &= hopeful - 1)");
    kernel_line(k, "const int at = block + (31 - clz(hopeful & -hopeful));");
    const expr *point = in_registers(h, compute_point(h->sort, h->row, place_named(h, "at")));
    kernel_open(k, "if (%s)", goes_before(h, point, load_at(h, "first")));
    replace_root(h, point, "stop");
    kernel_close_to(k, 0);
}

static void sort_heap(const struct selector *h)
{
    kernel_open(h->k, "for (int last = stop - 1; last > first; last--)");
    const expr *point = load_at(h, "last");
    store_at_name(h, "last", load_at(h, "first"));
    replace_root(h, point, "last");
}

void write_selected_runs(const struct sort *sort, expr runs)
{
    const struct ordered *o = sort->o;
    struct kernel *k = begin_launch(o->problem, "sort_select");
    for (int i = 0; i <= sort->keys; i++)
        kernel_updates(k, sort->runs[i]);
    const struct task task =
        ordered_tasks(o, k, expr_ceil_div(o->g, o->length, sort->first_run), false);
    const struct selector h = {sort, k, task.row};
    ordered_span(o, k, task.part, sort->first_run);
    kernel_line(k, "const int stop = first + min((int)(%s), end - first);",
                emit_scalar(k, sort->wanted));
    fill_with_blanks(&h);
    offer_points(&h);
    sort_heap(&h);
    ordered_finish(o, k, runs);
}
