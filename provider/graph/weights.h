/* The weights of a source. Once they are on the device, ONNX Runtime frees its copy, and the
 * provider keeps none in memory either. To be able to compile again, it refers to those that lie in
 * the model's external files, and moves the others to the session's store. */
#ifndef PROVIDER_GRAPH_WEIGHTS_H
#define PROVIDER_GRAPH_WEIGHTS_H

#include "provider/graph/graph.h"
#include "provider/graph/store.h"
#include "provider/graph/wire.h"

struct weights {
    struct pool *pool;
    const char *model_path;     /* absolute; NULL if the model came from memory */
    struct loose_weight *loose; /* those that are in no external file */
    size_t loose_count;
    struct external_file *files;         /* those files */
    const struct model_file *model_file; /* if the store may have found loose ones in it */
};

struct weights weights_start(const struct scope *s, struct pool *pool, const OrtGraph *g);

/* These write a TensorProto. They fail with ORT_NOT_IMPLEMENTED unless it holds numbers. */
void put_initializer(struct wire *w, struct weights *weights, struct value *value);
void put_inline_tensor(struct wire *w, int field, const OrtValue *tensor);

/* Ends their use of ONNX Runtime's memory, and of the graph. With `copies`, they do not depend on
 * the model's own file either. */
void weights_detach(const struct scope *s, struct weights *weights, struct store *store,
                    bool copies);
/* Tells the compiler where they are. Fails if one of the model's files has changed. */
void weights_lend(const struct scope *s, const struct weights *weights, clonx_source *model);
/* All of them as files in memory, for a reader that opens none. They last as long as the scope. */
const clonx_data_file *weights_in_memory(const struct scope *s, const struct weights *weights,
                                         size_t *count);

#endif
