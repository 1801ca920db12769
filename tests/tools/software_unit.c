/* Copies an OpenCL program from stdin to stdout, with its matrix instructions in software. */
#include "base/writer.h"
#include "tests/unit/software_matrix_unit.h"

#include <stdio.h>

static void convert(void *heap)
{
    struct arena arena = {.heap = heap};
    struct writer source = {.arena = &arena};
    char line[4096];
    while (fgets(line, sizeof line, stdin))
        writer_append(&source, line);
    (void)fputs(with_software_instructions(&arena, writer_text(&source)), stdout);
}

int main(void)
{
    struct heap heap = {0};
    return heap_run(&heap, convert, &heap) != HEAP_RETURNED || fflush(stdout) != 0;
}
