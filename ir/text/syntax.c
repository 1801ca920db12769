#include "ir/text/syntax.h"

#include <ctype.h>
#include <string.h>

const struct infix text_infixes[] = {
    {"||", OP_OR, BINDS_OR, false, false},
    {"&&", OP_AND, BINDS_AND, false, false},
    {"<=", OP_LESS_EQUAL, BINDS_COMPARISON, false, false},
    {"<", OP_LESS, BINDS_COMPARISON, false, false},
    {"==", OP_EQUAL, BINDS_COMPARISON, false, false},
    {">=", OP_LESS_EQUAL, BINDS_COMPARISON, true, false},
    {">", OP_LESS, BINDS_COMPARISON, true, false},
    {"!=", OP_EQUAL, BINDS_COMPARISON, false, true},
    {"+", OP_ADD, BINDS_SUM, false, false},
    {"-", OP_SUB, BINDS_SUM, false, false},
    {"*", OP_MUL, BINDS_PRODUCT, false, false},
    {"//", OP_FLOOR_DIV, BINDS_PRODUCT, false, false},
    {"/", OP_DIV, BINDS_PRODUCT, false, false},
    {"%", OP_FLOOR_MOD, BINDS_PRODUCT, false, false},
    {NULL, OP_CONST, BINDS_OR, false, false},
};

const char *text_kind_name(enum node_kind kind)
{
    static const char *const names[] = {
        [NODE_MAP] = "map",       [NODE_REDUCE] = "reduce",     [NODE_CONTRACT] = "contract",
        [NODE_SCAN] = "scan",     [NODE_SORT] = "sort",         [NODE_SCATTER] = "scatter",
        [NODE_FILTER] = "filter", [NODE_READ] = "read",         [NODE_IF] = "if",
        [NODE_ELSE] = "else",     [NODE_END_IF] = "end_if",     [NODE_LOOP] = "loop",
        [NODE_REPEAT] = "repeat", [NODE_END_LOOP] = "end_loop",
    };
    return (int)kind < COUNT_OF(names) ? names[kind] : NULL;
}

const char *text_accumulator_name(enum expr_op op)
{
    static const char *const names[OP_COUNT] = {
        [OP_ADD] = "sum", [OP_MUL] = "product", [OP_MIN] = "min", [OP_MAX] = "max"};
    return names[op];
}

size_t text_identifier_length(const char *text)
{
    if (isdigit((unsigned char)text[0]))
        return 0;
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return length;
}

bool text_is_plain_name(const char *name)
{
    static const char *const reserved[] = {"true",    "false", "inf", "nan", "sum",
                                           "product", "min",   "max", "dot"};
    if (!name[0] || name[text_identifier_length(name)])
        return false;
    for (int i = 0; i < COUNT_OF(reserved); i++)
        if (strcmp(name, reserved[i]) == 0)
            return false;
    /* Axes, accumulators, late symbols and shared parts are written as i0, a0, n0 and t0. */
    return !strchr("iant", name[0]) || !name[1] || name[1 + strspn(name + 1, "0123456789")];
}
