/* Chooses the nodes of a graph that the provider takes. The compiler has the last word: a node that
 * it refuses stays with ONNX Runtime, and the rest is divided and compiled again. */
#ifndef PROVIDER_SESSION_CLAIM_H
#define PROVIDER_SESSION_CLAIM_H

#include "provider/piece/piece.h"

/* A piece that has been compiled, and that ONNX Runtime has yet to fuse. */
struct claim {
    struct claim *next;
    struct piece *piece;
    /* Its nodes' ids. */
    size_t node_count;
    size_t ids[];
};

/* Tells ONNX Runtime of the pieces, and adds them to `claims`. An EPContext node needs no claim.
 * `has_fused` says that an earlier offer, of this graph or another, has led to pieces. */
void claim_graph(const struct scope *s, const struct settings *settings, const OrtGraph *handle,
                 OrtEpGraphSupportInfo *support, bool has_fused, struct claim **claims);

/* Removes the claim that has this node, and returns its piece; or NULL. */
struct piece *redeem_claim(struct claim **claims, const struct node *node);
void drop_claims(struct claim **claims);

#endif
