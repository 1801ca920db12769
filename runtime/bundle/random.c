#include "runtime/bundle/random.h"

#include "runtime/bundle/format.h"
#include "runtime/support/checksum.h"

int64_t clx_run_key(uint64_t seed, uint64_t run, int64_t word)
{
    /* Odd, so no two runs share a key; and large, so near runs and near seeds do not cancel. */
    const uint64_t stride = UINT64_C(0x9E3779B97F4A7C15);
    const uint64_t start = word < 2 ? 0 : clx_checksum(&seed, sizeof seed, 0);
    const uint64_t key = start + run * stride;
    return (int64_t)(key >> (word % 2 * BUNDLE_KEY_WORD_BITS)) & ((1 << BUNDLE_KEY_WORD_BITS) - 1);
}
