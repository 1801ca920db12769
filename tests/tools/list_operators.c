/* Prints the operator table, a row a line: domain, name, opset and the first input's types. */
#include "frontend/lowering/table.h"

#include <stdio.h>

static void print_row(const struct op_family *family, const struct op_row *row)
{
    printf("%s %s %d", *family->domain ? family->domain : "ai.onnx", row->name, row->since);
    for (unsigned type = 0; row->max_inputs > 0 && (uint64_t)row->types >> type != 0; type++)
        if (row->types >> type & 1)
            printf(" %s", dtype_name((enum dtype)type));
    printf("\n");
}

int main(void)
{
    for (int f = 0; op_family_at(f); f++)
        for (int r = 0; r < op_family_at(f)->count; r++)
            print_row(op_family_at(f), &op_family_at(f)->rows[r]);
    return 0;
}
