/* A checksum of 128 bits (XXH3), over a sequence of byte strings. */
#ifndef COMPILER_CACHE_DIGEST_H
#define COMPILER_CACHE_DIGEST_H

#include "base/files.h"

/* All zeros is that of the empty sequence. */
struct digest {
    uint64_t words[2];
};

/* Where one string ends and the next starts counts too. */
void digest_add(struct arena *arena, struct digest *digest, const void *data, size_t size);
/* NULL differs from "". */
void digest_add_text(struct arena *arena, struct digest *digest, const char *text);
void digest_add_number(struct arena *arena, struct digest *digest, int64_t number);
bool is_same_digest(struct digest a, struct digest b);
/* In hexadecimal. */
const char *digest_text(struct arena *arena, struct digest digest);

#endif
