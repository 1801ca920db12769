/* The layout of a bundle file. All numbers are little-endian.
 *
 *     header | section table | manifest (bundle.proto) | forms | padding | weights
 *
 * Checksums are XXH3, 64 bits, with no seed. */
#ifndef RUNTIME_BUNDLE_FORMAT_H
#define RUNTIME_BUNDLE_FORMAT_H

#include <stdint.h>

/* A transfer in text mode changes the high bit or the line ends, so the magic reveals it. */
#define BUNDLE_MAGIC "\211CLONX\r\n"

#define BUNDLE_FEATURE_STATE "state"
#define BUNDLE_FEATURE_LABELS "labels"
#define BUNDLE_FEATURE_RANDOM "random"
#define BUNDLE_FEATURE_TICKETS "tickets"

enum {
    BUNDLE_MAGIC_BYTES = 8,
    BUNDLE_VERSION = 1,
    BUNDLE_PAGE_BYTES = 4096,    /* the weights section starts at a multiple of this */
    BUNDLE_WEIGHT_ALIGNMENT = 64 /* and each weight at a multiple of this, with zeros between */
};

/* How deeply the bodies of `if` and `while` steps may nest. */
enum {
    BUNDLE_MAX_NESTING = 256
};

/* The size of the key that seeds a run's random numbers. See FORMULA_RUN_KEY in bundle.proto. */
enum {
    BUNDLE_KEY_WORDS = 4,
    BUNDLE_KEY_WORD_BITS = 30
};

/* A file in the cache is named by a key in hexadecimal, and one of the first three suffixes. While
 * it is being written, the last follows, and then a few more characters. */
#define CACHE_MODEL_SUFFIX ".clonx-model"
#define CACHE_PROGRAM_SUFFIX ".clonx-program"
#define CACHE_VERDICT_SUFFIX ".clonx-verdict"
#define CACHE_UNFINISHED_SUFFIX ".part-"
enum {
    CACHE_KEY_DIGITS = 32
};

enum {
    SECTION_MANIFEST = 1,
    SECTION_WEIGHTS = 2,
    /* The manifest of a further form of the model, for runs that fail a check of the earlier forms.
     * There may be any number. It uses the first manifest's kernels and weights, and does not list
     * them. Its ports and states have the same names and types as the first's, and it has one plan
     * for each of the first's. */
    SECTION_FORM = 3
};

struct bundle_header {
    char magic[BUNDLE_MAGIC_BYTES];
    uint32_t version;
    uint32_t section_count;
    uint64_t file_bytes;
    uint64_t table_checksum; /* of the section table, which follows the header */
};

/* A reader skips kinds that it does not know. */
struct bundle_section {
    uint64_t kind;
    uint64_t offset;
    uint64_t bytes;
    uint64_t checksum;
};

#endif
