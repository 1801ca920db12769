#include "cli/options.h"

#include "base/writer.h"
#include "cli/terminal.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct option {
    const char *name;
    const char *value; /* its placeholder; NULL if it takes none, and "[=...]" if it may */
    unsigned commands;
    bool (*parse)(struct cli *cli, const char *value, void *field);
    size_t field; /* an offset in struct arguments */
    const char *help;
};

enum {
    COMPILING = FOR_COMPILE | FOR_RUN | FOR_BENCH | FOR_CHECK | FOR_INSPECT,
    RUNNING = FOR_RUN | FOR_BENCH | FOR_CHECK,
    NEEDS_ONNX = 256,
    DEFAULT_TUNE_SECONDS = 60
};

void *append_copy(struct arena *arena, const void *items, size_t count, const void *item,
                  size_t size)
{
    char *longer = arena_array(arena, count + 1, size);
    if (count > 0)
        memcpy(longer, items, count * size);
    memcpy(longer + count * size, item, size);
    return longer;
}

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t");
}

/* Reads a whole number that is not negative, and the spaces round it. */
static bool take_number(const char **text, int64_t *number)
{
    const char *start = skip_spaces(*text);
    if (!isdigit((unsigned char)*start))
        return false;
    char *end = NULL;
    errno = 0;
    *number = strtoll(start, &end, 10);
    *text = skip_spaces(end);
    return errno == 0;
}

static bool parse_flag(struct cli *cli, const char *value, void *field)
{
    (void)cli;
    (void)value;
    *(bool *)field = true;
    return true;
}

static bool parse_text(struct cli *cli, const char *value, void *field)
{
    *(const char **)field = value;
    return *value || usage_error(cli, "the value is empty");
}

static bool parse_at_least(struct cli *cli, const char *value, int least, int *field)
{
    int64_t number = 0;
    if (!take_number(&value, &number) || *value || number < least || number > INT_MAX)
        return usage_error(cli, "expected a whole number, %d or more", least);
    *field = (int)number;
    return true;
}

static bool parse_count(struct cli *cli, const char *value, void *field)
{
    return parse_at_least(cli, value, 0, field);
}

static bool parse_positive(struct cli *cli, const char *value, void *field)
{
    return parse_at_least(cli, value, 1, field);
}

static bool parse_seconds(struct cli *cli, const char *value, void *field)
{
    *(int *)field = DEFAULT_TUNE_SECONDS;
    return !value || parse_positive(cli, value, field);
}

static bool parse_seed(struct cli *cli, const char *value, void *field)
{
    char *end = NULL;
    errno = 0;
    *(uint64_t *)field = strtoull(value, &end, 10);
    cli->args.has_seed = true;
    return (isdigit((unsigned char)*value) && !*end && errno == 0) ||
           usage_error(cli, "expected a whole number from 0 to 2^64 - 1");
}

static bool parse_tolerance(struct cli *cli, const char *value, void *field)
{
    char *end = NULL;
    const double number = strtod(value, &end);
    if (end == value || *end || !isfinite(number) || number < 0)
        return usage_error(cli, "expected a number that is not negative, such as 1e-3");
    *(double *)field = number;
    return true;
}

static bool parse_format(struct cli *cli, const char *value, void *field)
{
    static const char *const names[] = {
        [FORMAT_NPY] = "npy", [FORMAT_PB] = "pb", [FORMAT_PNG] = "png"};
    for (int format = FORMAT_NPY; format < COUNT_OF(names); format++) {
        if (strcasecmp(value, names[format]) == 0) {
            *(enum tensor_format *)field = (enum tensor_format)format;
            return true;
        }
    }
    return usage_error(cli, "the formats are npy, pb and png");
}

static bool parse_kept(struct cli *cli, const char *value, void *field)
{
    clonx_compile_options *options = field;
    add_option(cli->arena, options, keep_fp32, value);
    return *value || usage_error(cli, "expected a pattern for nodes' names, as in '*/head/*'");
}

static bool parse_pre(struct cli *cli, const char *value, void *field)
{
    clonx_source source = {.size = sizeof source, .path = value};
    *(const clonx_source **)field = arena_copy(cli->arena, &source, sizeof source);
    return *value || usage_error(cli, "the value is empty");
}

/* Splits at the last '=', as a name may hold one. NULL if there is no name. */
static const char *take_name(struct cli *cli, const char **text)
{
    const char *equals = strrchr(*text, '=');
    if (!equals || equals == *text)
        return NULL;
    const char *name = arena_printf(cli->arena, "%.*s", (int)(equals - *text), *text);
    *text = equals + 1;
    return name;
}

static bool parse_state(struct cli *cli, const char *value, void *field)
{
    clonx_compile_options *options = field;
    clonx_state_option rule = {.output = take_name(cli, &value)};
    rule.input = value;
    if (!rule.output || !*rule.input)
        return usage_error(cli,
                           "expected an output's name and an input's, as in 'present.*=past.*'");
    add_option(cli->arena, options, state, rule);
    return true;
}

static bool take_size(const char **text, int64_t *size)
{
    const char *start = skip_spaces(*text);
    if (strncmp(start, "-1", strlen("-1")) != 0 || isdigit((unsigned char)start[strlen("-1")]))
        return take_number(text, size);
    *size = -1;
    *text = skip_spaces(start + strlen("-1"));
    return true;
}

/* 1x3x224x224, 1,3,224,224, [1, 3, 224, 224] or (5,). */
static bool take_dims(const char *text, int64_t *dims, clonx_shape_option *shape)
{
    static const char times[] = "\xc3\x97";
    text = skip_spaces(text);
    const char *closer = *text == '[' ? "]" : *text == '(' ? ")" : "";
    text = skip_spaces(text + strlen(closer));
    while (shape->rank < MAX_RANK && take_size(&text, &dims[shape->rank])) {
        shape->rank++;
        if (strncmp(text, times, strlen(times)) == 0)
            text += strlen(times);
        else if (*text && strchr("xX,", *text))
            text++;
        else
            continue;
        if (!*skip_spaces(text))
            return false;
    }
    return strcmp(skip_spaces(text), closer) == 0 && (shape->rank > 0 || *closer);
}

static bool parse_shape(struct cli *cli, const char *value, void *field)
{
    clonx_compile_options *options = field;
    int64_t *dims = arena_array(cli->arena, MAX_RANK, sizeof *dims);
    clonx_shape_option shape = {.input = take_name(cli, &value), .dims = dims};
    if (!shape.input || !take_dims(value, dims, &shape))
        return usage_error(cli, "expected an input's name and its sizes, as in image=1x3x224x224 "
                                "or, with the quotes, 'image=[1, 3, 224, 224]'");
    for (uint64_t i = 0; i < options->shape_count; i++)
        if (strcmp(options->shape[i].input, shape.input) == 0)
            return usage_error(cli, "'%s' already has a shape", shape.input);
    add_option(cli->arena, options, shape, shape);
    return true;
}

static bool take_range(const char *text, clonx_dim_option *dim)
{
    if (!take_number(&text, &dim->min))
        return false;
    dim->typical = dim->min;
    dim->max = dim->min;
    if (!*text)
        return true;
    return *text++ == ':' && take_number(&text, &dim->typical) && *text++ == ':' &&
           take_number(&text, &dim->max) && !*text;
}

static bool parse_dim(struct cli *cli, const char *value, void *field)
{
    clonx_compile_options *options = field;
    clonx_dim_option dim = {.name = take_name(cli, &value)};
    if (!dim.name || !take_range(value, &dim))
        return usage_error(cli, "expected NAME=N or NAME=MIN:TYPICAL:MAX, as in batch=1:8:32");
    if (dim.min > dim.typical || dim.typical > dim.max)
        return usage_error(cli, "MIN:TYPICAL:MAX must be in rising order");
    if (dim.max > SYMBOL_UNBOUNDED)
        return usage_error(cli, "a size is at most %lld", (long long)SYMBOL_UNBOUNDED);
    for (uint64_t i = 0; i < options->dim_count; i++)
        if (strcmp(options->dim[i].name, dim.name) == 0)
            return usage_error(cli, "'%s' already has a size", dim.name);
    add_option(cli->arena, options, dim, dim);
    return true;
}

static bool parse_length(struct cli *cli, const char *value, void *field)
{
    clonx_compile_options *options = field;
    clonx_length_option length = {.input = take_name(cli, &value)};
    if (!length.input)
        return usage_error(cli, "expected an input's name and a number, as in images=2");
    int count = 0;
    if (!parse_count(cli, value, &count))
        return false;
    length.length = count;
    add_option(cli->arena, options, length, length);
    return true;
}

static bool parse_form(struct cli *cli, const char *value, void *field)
{
    clonx_compile_options *options = field;
    add_option(cli->arena, options, form, value);
    return true;
}

static bool parse_absent(struct cli *cli, const char *value, void *field)
{
    clonx_compile_options *options = field;
    add_option(cli->arena, options, absent, value);
    return true;
}

static bool parse_feed(struct cli *cli, const char *value, void *field)
{
    clonx_compile_options *options = field;
    add_option(cli->arena, options, feed, value);
    return true;
}

static bool parse_binding(struct cli *cli, const char *value, void *field)
{
    (void)field;
    if (!strchr(value, '='))
        return usage_error(cli, "expected an input's name and a file, as in axes=axes.npy");
    list_push(cli->arena, &cli->args.bindings, value);
    return true;
}

/* The next name of a list. A backslash before a comma makes it part of the name. */
static const char *take_item(struct cli *cli, const char **text)
{
    const char *from = skip_spaces(*text);
    char *item = arena_alloc(cli->arena, strlen(from) + 1);
    for (char *to = item; *from && *from != ',';) {
        if (from[0] == '\\' && from[1] == ',')
            from++;
        *to++ = *from++;
    }
    *text = *from ? from + 1 : from;
    return item;
}

static bool parse_outputs(struct cli *cli, const char *value, void *field)
{
    clonx_compile_options *options = field;
    do {
        const char *name = take_item(cli, &value);
        if (!*name)
            return usage_error(cli, "expected tensors' names with commas between them");
        add_option(cli->arena, options, outputs, name);
    } while (*value);
    return true;
}

static bool parse_targets(struct cli *cli, const char *value, void *field)
{
    clonx_compile_options *options = field;
    do {
        const char *name = take_item(cli, &value);
        if (!*name)
            return usage_error(cli, "expected targets with commas between them, as in gpu,cpu");
        add_option(cli->arena, options, target, name);
    } while (*value);
    return true;
}

#define FIELD(name) offsetof(struct arguments, name)

static const struct option options[] = {
    {"-o", "FILE", FOR_COMPILE, parse_text, FIELD(output),
     "the bundle (default: the model's path, ending in .clonx)"},
    {"-o", "DIR", FOR_RUN, parse_text, FIELD(output), "write output_0.npy, output_1.npy, ... here"},
    {"--format", "npy|pb|png", FOR_RUN, parse_format, FIELD(format), "of the files that -o writes"},
    {"--top", "K", FOR_RUN, parse_positive, FIELD(top), "print the K highest scores of each row"},
    {"--runs", "N", FOR_BENCH, parse_positive, FIELD(runs),
     "timed runs (default: a second's worth, 5 to 1000)"},
    {"--warmup", "N", FOR_BENCH, parse_count, FIELD(warmup),
     "untimed runs before them (default: a quarter second's worth)"},
    {"--profile", NULL, FOR_BENCH, parse_flag, FIELD(profile), "also time each kernel"},
    {"--trace", "FILE", FOR_BENCH, parse_text, FIELD(trace),
     "write one run's timeline, for Perfetto"},
    {"--rtol", "R", FOR_CHECK, parse_tolerance, FIELD(rtol),
     "relative tolerance (default: 1e-3; of its logit, for a probability)"},
    {"--atol", "A", FOR_CHECK, parse_tolerance, FIELD(atol),
     "absolute tolerance (default: 1e-4 of the median magnitude)"},
    {"--kernels", "DIR", FOR_INSPECT, parse_text, FIELD(kernels),
     "write each plan's OpenCL C source here"},
    {"--test", NULL, FOR_DEVICES, parse_flag, FIELD(test), "check each plan on each device"},
    {"--bench", NULL, FOR_DEVICES, parse_flag, FIELD(bench),
     "measure the default device, for a report to send us"},
    {"--device", "N|NAME", FOR_DEVICES, parse_text, FIELD(device), "take only this device"},
    {"--plan", "TARGET", FOR_DEVICES, parse_text, FIELD(plan), "take only this target's plan"},
    {"--timeout", "SECONDS", FOR_DEVICES, parse_positive, FIELD(timeout),
     "after which a check has hung (default: 120)"},
    {"--clear", NULL, FOR_CACHE, parse_flag, FIELD(clear), "remove all its entries"},
    {"--json", NULL, FOR_BENCH | FOR_INSPECT | FOR_DEVICES | FOR_CACHE, parse_flag, FIELD(json),
     "print JSON"},
    {"--device", "N|NAME", RUNNING, parse_text, FIELD(device),
     "default: $CLONX_DEVICE, else the best GPU, else a CPU"},
    {"--tune", "[=SECONDS]", FOR_COMPILE, parse_seconds, FIELD(tune_seconds),
     "search for faster kernels on the device (default: 60)"},
    {"--binaries", NULL, FOR_COMPILE, parse_flag, FIELD(binaries),
     "add the device's binaries, also to a bundle, for a quick first start there"},
    {"--device", "N|NAME", FOR_COMPILE, parse_text, FIELD(device), "the one for those two"},
    {"--plan", "TARGET", RUNNING, parse_text, FIELD(plan), "use this target's plan"},
    {"--seed", "N", RUNNING, parse_seed, FIELD(seed), "make random operators repeat their draws"},
    {"--dim", "NAME=N", COMPILING, parse_dim, FIELD(compile),
     "a dimension's size; or its range, as NAME=MIN:TYPICAL:MAX"},
    {"--shape", "NAME=SIZExSIZE...", COMPILING | NEEDS_ONNX, parse_shape, FIELD(compile),
     "fix an input's shape, as in image=1x3x224x224; -1 leaves a size open"},
    {"--bind", "NAME=FILE", COMPILING | NEEDS_ONNX, parse_binding, 0, "make an input a constant"},
    {"--feed", "NAME", COMPILING | NEEDS_ONNX, parse_feed, FIELD(compile),
     "take an input from each run, not from its initialiser"},
    {"--length", "NAME=N", COMPILING | NEEDS_ONNX, parse_length, FIELD(compile),
     "take a sequence as the inputs NAME.0, NAME.1, ..."},
    {"--absent", "NAME", COMPILING | NEEDS_ONNX, parse_absent, FIELD(compile),
     "leave an optional input empty"},
    {"--form", "NAME", COMPILING | NEEDS_ONNX, parse_form, FIELD(compile),
     "add the form of the model that a failed run named"},
    {"--outputs", "LIST", COMPILING | NEEDS_ONNX, parse_outputs, FIELD(compile),
     "compute these tensors instead of the model's outputs"},
    {"--pre", "FILE.onnx", COMPILING | NEEDS_ONNX, parse_pre, FIELD(compile.pre),
     "a model to fuse in front, whose outputs feed the inputs"},
    {"--state", "OUTPUT=INPUT", (COMPILING & ~FOR_CHECK) | NEEDS_ONNX, parse_state, FIELD(compile),
     "feed back on the device, as in 'present.*=past.*'"},
    {"--precision", "fp32|tf32|fp16", COMPILING | NEEDS_ONNX, parse_text, FIELD(compile.precision),
     "the least that will do (default: fp32)"},
    {"--keep-fp32", "GLOB", COMPILING | NEEDS_ONNX, parse_kept, FIELD(compile),
     "keep the nodes with such names in float32"},
    {"--target", "LIST", COMPILING | NEEDS_ONNX, parse_targets, FIELD(compile),
     "some of portable, gpu, gpu-amd, amd-dot, amd-gfx11, amd-gfx12, amd-cdna, gpu-intel, "
     "intel-dpas8, "
     "intel-dpas16, gpu-small, cpu, cpu-wide, "
     "nvidia-sm75, nvidia-sm80, nvidia-sm90, nvidia-plain"},
    {"--tuning", "FILE", COMPILING | NEEDS_ONNX, parse_text, FIELD(compile.tuning),
     "use what --tune found, with no device; --tune adds to it"},
    {"--dump-ir", "DIR", COMPILING | NEEDS_ONNX, parse_text, FIELD(compile.dump_ir),
     "write the graph here after each pass"},
    {"--help", NULL, COMPILING | FOR_DEVICES | FOR_CACHE, parse_flag, FIELD(help),
     "show this text"},
};

static const struct option *find_option(unsigned command, const char *word, size_t length)
{
    for (int i = 0; i < COUNT_OF(options); i++) {
        const struct option *option = &options[i];
        if (option->commands & command && strlen(option->name) == length &&
            strncmp(option->name, word, length) == 0)
            return option;
    }
    return NULL;
}

static bool value_is_optional(const struct option *option)
{
    return option->value && option->value[0] == '[';
}

static bool parse_bare_option(struct cli *cli, const struct option *option, const char *next_word)
{
    if (next_word && *next_word && !next_word[strspn(next_word, "0123456789")])
        return usage_error(cli, "join the number to its option, as in %s=%s", option->name,
                           next_word);
    return option->parse(cli, NULL, (char *)&cli->args + option->field);
}

/* Leaves `*words` on the last word that it used. */
static bool parse_option(struct cli *cli, unsigned command, char ***words)
{
    const char *word = strcmp(**words, "-h") == 0 ? "--help" : **words;
    const size_t length = strcspn(word, "=");
    const struct option *option = find_option(command, word, length);
    if (!option)
        return usage_error(cli, "unknown option '%.*s'", (int)length, word);

    const char *value = word[length] ? word + length + 1 : NULL;
    if (value && !option->value)
        return usage_error(cli, "%s takes no value", option->name);
    if (!value && value_is_optional(option))
        return parse_bare_option(cli, option, (*words)[1]);
    if (!value)
        value = option->value ? *++*words : "";
    if (!value)
        return usage_error(cli, "%s needs a value: %s", option->name, option->value);

    if (option->commands & NEEDS_ONNX)
        cli->args.compile_option = option->name;
    return option->parse(cli, value, (char *)&cli->args + option->field) ||
           error_wrap(cli->err, "%s %s", option->name, value);
}

bool parse_arguments(struct cli *cli, unsigned command, char **words)
{
    cli->args = (struct arguments){.compile.size = sizeof(clonx_compile_options),
                                   .tune_seconds = -1,
                                   .top = -1,
                                   .timeout = -1,
                                   .runs = -1,
                                   .warmup = -1,
                                   .rtol = -1,
                                   .atol = -1};
    bool options_ended = false;
    for (; *words; words++) {
        if (options_ended || **words != '-')
            list_push(cli->arena, &cli->args.operands, *words);
        else if (strcmp(*words, "--") == 0)
            options_ended = true;
        else if (!parse_option(cli, command, &words))
            return false;
    }
    return true;
}

/* The option whose name stands in backquotes at the start of the text, or NULL. */
static const struct option *quoted_option(struct cli *cli, const char *text)
{
    const size_t length = *text == '`' ? strcspn(text + 1, "`") : 0;
    if (length == 0 || !text[length + 1])
        return NULL;
    char *flag = arena_printf(cli->arena, "--%.*s", (int)length, text + 1);
    for (char *at = strchr(flag, '_'); at; at = strchr(at, '_'))
        *at = '-';
    return find_option(COMPILING, flag, strlen(flag));
}

static const char *spell(struct cli *cli, const char *text, struct concern wanted)
{
    struct writer w = {.arena = cli->arena};
    for (const char *at = text; *at; at++) {
        const struct option *option = quoted_option(cli, at);
        if (!option) {
            writer_printf(&w, "%c", *at);
            continue;
        }
        writer_append(&w, option->name);
        if (wanted.subject && strcmp(option->name + strlen("--"), wanted.option) == 0)
            writer_printf(&w, " %s%s", wanted.subject, option->value + strlen("NAME"));
        at = strchr(at + 1, '`');
    }
    return writer_text(&w);
}

const char *spell_flags(struct cli *cli, const char *message)
{
    return spell(cli, message, (struct concern){0});
}

void spell_error(struct cli *cli)
{
    struct error *err = cli->err;
    const struct concern wanted =
        err->kind == ERROR_NEEDS_OPTION ? err->about : (struct concern){0};
    error_format_as(err, err->kind, "%s", spell(cli, err->message, wanted));
}

static void print_some_options(struct cli *cli, unsigned command, unsigned needs_onnx)
{
    for (int i = 0; i < COUNT_OF(options); i++) {
        const struct option *option = &options[i];
        if (!(option->commands & command) || (option->commands & NEEDS_ONNX) != needs_onnx)
            continue;
        const char *form =
            arena_printf(cli->arena, "%s%s%s", option->name, value_is_optional(option) ? "" : " ",
                         option->value ? option->value : "");
        print_line(cli, "  %-25s %s", form, option->help);
    }
}

void print_options(struct cli *cli, unsigned command)
{
    print_some_options(cli, command, 0);
    if (command & COMPILING & ~(unsigned)FOR_COMPILE) {
        print_blank_line(cli);
        print_line(cli, "When it compiles an .onnx file:");
    }
    print_some_options(cli, command, NEEDS_ONNX);
}
