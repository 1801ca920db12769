/* Translates expressions of sizes into the bundle's formulas, which the runtime evaluates. */
#ifndef CODEGEN_BUNDLE_FORMULAS_H
#define CODEGEN_BUNDLE_FORMULAS_H

#include "ir/expr_map.h"
#include "ir/graph.h"
#include "runtime/bundle.pb-c.h"

struct formulas {
    struct graph *g;
    LIST(Bundle__Formula *) table;
    struct names by_contents;
    struct expr_map known; /* 1 + the position in the table */
    int *positions;   /* by symbol: among the manifest's symbols, or if it is late its variables */
    expr unsupported; /* the first part met that formulas cannot express */
    bool uses_key;
};

struct formulas *formulas_create(struct graph *g);
/* The position of the formula for `e`, added if it is new. `e` may belong to a copy of `g`. */
uint32_t formula_for(struct formulas *f, expr e);
/* Which word of the run's key a symbol is, or -1. */
int key_word_of(const struct graph *g, expr symbol);

#endif
