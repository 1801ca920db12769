/* A small file can describe a vast graph. These lie far above real models; docs/command.md lists
 * them. */
#ifndef FRONTEND_LIMITS_H
#define FRONTEND_LIMITS_H

enum {
    MAX_NODES = 200000, /* in the file, and again with its functions and loops expanded */
    MAX_NESTING = 64,   /* of functions and graphs */
    MAX_EXPANSION_MEGABYTES = 300,
    /* Besides that: a branch may hold all of the weights, and some operators rearrange theirs. */
    WEIGHT_COPIES = 3,
    /* protobuf-c recurses without a limit. A nested graph takes three levels. */
    MAX_MESSAGE_DEPTH = 100,
    /* Each element is a tensor of its own, and each turn of an unrolled loop a copy of its body. */
    MAX_SEQUENCE_LENGTH = 4096,
    /* Everything that handles a dimension recurses through it. */
    MAX_DIM_DEPTH = 1000,
    MAX_DIM_ATOMS = 1 << 16
};

#endif
