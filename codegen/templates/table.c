/* The table of templates. A node goes to the first one that matches it, and the shapes that this
 * one does not take go to the next. */
#include "codegen/templates/template.h"

#define TEMPLATES(ROW)                                                                             \
    ROW(few_queries)       /* two products round a softmax, when a GPU decodes */                  \
    ROW(matrix_attention)  /* the same for any number of queries, on a matrix unit */              \
    ROW(tiled_attention)   /* the same through local memory */                                     \
    ROW(blocked_attention) /* and without */                                                       \
    ROW(ordered)           /* scans, sorts, scatters and non-maximum suppression */                \
    ROW(winograd)          /* large 3x3 convolutions, with fewer multiplications */                \
    ROW(matvec)            /* products of a few rows with constant weights */                      \
    ROW(matrix)            /* GEMMs on a matrix unit */                                            \
    ROW(tiled)             /* GEMMs through local memory */                                        \
    ROW(blocked)           /* GEMMs in registers, where there is no local memory */                \
    ROW(quads)             /* and those of bytes */                                                \
    ROW(transpose)         /* maps that read along one axis and write along another */             \
    ROW(pointwise)         /* other maps, pools and depthwise convolutions */                      \
    ROW(row)               /* other reductions, such as normalisations */

#define DECLARE(name) extern const struct kernel_template name##_template;
#define ADDRESS(name) &name##_template,

TEMPLATES(DECLARE)
const struct kernel_template *const templates[] = {TEMPLATES(ADDRESS)};
const int template_count = COUNT_OF(templates);
