/* A session of ONNX Runtime's own that computes a piece on the CPU.
 *
 * A piece with an input of unknown rank is compiled only when it runs. If the compiler refuses it
 * then, it is too late to decline its nodes, and this does their work instead. */
#ifndef PROVIDER_PIECE_STAND_IN_H
#define PROVIDER_PIECE_STAND_IN_H

#include "provider/graph/source.h"

/* The session goes to `pool`. It takes inputs of any shape. */
OrtSession *stand_in_create(const struct scope *s, struct pool *pool, const struct source *source);

/* The inputs' elements are on the host. So are the outputs', which last as long as the scope. */
OrtValue **stand_in_run(const struct scope *s, OrtSession *session, const struct source *source,
                        const clonx_tensor *inputs);

#endif
