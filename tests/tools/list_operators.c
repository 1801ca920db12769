/* Prints the operator table, a row a line: domain, name, opset and the first input's types. */
#include "frontend/lowering/table.h"

#include <stdio.h>
#include <string.h>

static void print_row(const struct op_row *row)
{
    const char *dot = strrchr(row->name, '.');
    if (dot)
        printf("%.*s %s %d", (int)(dot - row->name), row->name, dot + 1, row->since);
    else
        printf("ai.onnx %s %d", row->name, row->since);
    for (unsigned type = 0; row->max_inputs > 0 && (uint64_t)row->types >> type != 0; type++)
        if (row->types >> type & 1)
            printf(" %s", dtype_name((enum dtype)type));
    printf("\n");
}

int main(void)
{
    for (int f = 0; op_family_at(f); f++)
        for (const struct op_row *row = op_family_at(f); row->name; row++)
            print_row(row);
    return 0;
}
