/* Index expressions taken apart as sums of products. Anything else in them is an "atom". */
#ifndef IR_EXPR_POLYNOMIAL_H
#define IR_EXPR_POLYNOMIAL_H

#include "ir/graph.h"

enum {
    MAX_TERMS = 40,
    MAX_FACTORS = 10
};

struct term {
    int64_t coefficient;
    int degree;
    expr atoms[MAX_FACTORS]; /* by ascending id */
    expr origin;             /* NULL, or what it was read from; it may have changed since */
};

/* The constant, if any, is a term of degree 0. No coefficient is zero. All zeros is 0. */
struct polynomial {
    bool overflowed; /* too many terms or factors, or too large a number: the rest is meaningless */
    int count;
    struct term terms[MAX_TERMS];
};

/* Sets it to 0, more quickly than an initialiser would. */
void polynomial_clear(struct polynomial *p);
void polynomial_of(struct polynomial *p, expr e);
/* Quicker than an assignment, which copies the unused terms too. */
void polynomial_copy(struct polynomial *to, const struct polynomial *from);
void polynomial_add_term(struct polynomial *p, const struct term *t);
/* p += factor * other */
void polynomial_add_multiple(struct polynomial *p, const struct term *factor,
                             const struct polynomial *other);
/* NULL if it has overflowed. */
expr polynomial_expr(struct graph *g, const struct polynomial *p);

expr term_expr(struct graph *g, const struct term *t);
bool term_divide(const struct term *t, const struct term *divisor, struct term *quotient);
struct term term_gcd(const struct term *a, const struct term *b);
int64_t integer_gcd(int64_t a, int64_t b);

/* Finds e = quotient * divisor + remainder with as much as it can in the quotient. */
void split_multiple(struct graph *g, expr e, expr divisor, expr *quotient, expr *remainder);

#endif
