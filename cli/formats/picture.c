#include "cli/formats/picture.h"

#include "cli/formats/exif.h"

#include <limits.h>
#include <math.h>
#include <stb/stb_image.h>
#include <stb/stb_image_write.h>
#include <string.h>

enum {
    RGBA = 4,
    ALPHA = 3,
    MAX_PNG_BYTES = INT_MAX / 8 /* stb computes sizes in ints */
};

/* Where a tensor keeps a picture. */
struct layout {
    int channel_axis; /* -1 for a grey picture with none */
    int height_axis;  /* the width's is the next */
};

/* Rows of pixels, each of `channels` samples from 0 to 1. */
struct image {
    int64_t width;
    int64_t height;
    int64_t channels;
    float *samples;
};

bool is_picture(struct bytes file)
{
    static const char *const magics[] = {"\211PNG", "\377\330\377", "BM", "GIF8"};
    for (int i = 0; i < COUNT_OF(magics); i++)
        if (bytes_start_with(file, magics[i]))
            return true;
    return false;
}

static bool is_channel_count(int64_t size)
{
    return size == 1 || size == 3 || size == RGBA;
}

static bool is_one_picture(int64_t batch)
{
    return batch == 1 || batch == ANY_SIZE;
}

static bool find_layout(const struct host_tensor *tensor, struct layout *layout)
{
    if (tensor->rank == 2) {
        *layout = (struct layout){.channel_axis = -1, .height_axis = 0};
        return true;
    }
    if (tensor->rank != 3 && (tensor->rank != 4 || !is_one_picture(tensor->dims[0])))
        return false;
    const int first = tensor->rank - 3;
    const int last = tensor->rank - 1;
    if (!is_channel_count(tensor->dims[first]) && is_channel_count(tensor->dims[last]))
        *layout = (struct layout){.channel_axis = last, .height_axis = first};
    else if (tensor->rank == 3 && is_one_picture(tensor->dims[0]))
        *layout = (struct layout){.channel_axis = -1, .height_axis = 1};
    else
        *layout = (struct layout){.channel_axis = first, .height_axis = first + 1};
    return layout->channel_axis < 0 || tensor->dims[layout->channel_axis] == ANY_SIZE ||
           is_channel_count(tensor->dims[layout->channel_axis]);
}

/* The position in a tensor of the sample that an image keeps at `sample`. */
static int64_t tensor_position(struct layout layout, const struct image *image, int64_t sample)
{
    if (layout.channel_axis > layout.height_axis)
        return sample;
    return sample % image->channels * image->width * image->height + sample / image->channels;
}

static struct image make_image(struct arena *arena, int64_t width, int64_t height, int64_t channels)
{
    float *samples =
        arena_array(arena, (size_t)width * (size_t)height, (size_t)channels * sizeof *samples);
    return (struct image){width, height, channels, samples};
}

/* Returns whether any transparency was left out. */
static bool take_channels(const uint16_t *pixels, const struct image *image)
{
    bool transparent = false;
    for (int64_t i = 0; i < image->width * image->height; i++, pixels += RGBA) {
        const double luma = 0.299 * pixels[0] + 0.587 * pixels[1] + 0.114 * pixels[2];
        for (int64_t c = 0; c < image->channels; c++)
            image->samples[i * image->channels + c] =
                (float)((image->channels == 1 ? luma : pixels[c]) / UINT16_MAX);
        transparent |= pixels[ALPHA] != UINT16_MAX;
    }
    return transparent && image->channels != RGBA;
}

static bool load_image(struct arena *arena, const char *path, struct bytes file, int64_t channels,
                       struct image *image, struct notices *notices, struct error *err)
{
    if (file.size > INT_MAX)
        return error_set(err, "the picture is over 2 GB; give a .npy file instead");
    int width = 0;
    int height = 0;
    int stored = 0;
    uint16_t *pixels =
        stbi_load_16_from_memory(file.data, (int)file.size, &width, &height, &stored, RGBA);
    if (!pixels || width < 1 || height < 1) {
        stbi_image_free(pixels);
        return error_set(err, "the picture is damaged or of an unusual kind; save it again "
                              "as PNG or JPEG");
    }
    if (channels == ANY_SIZE)
        channels = stored < 3 ? 1 : 3;
    *image = make_image(arena, width, height, channels);
    if (take_channels(pixels, image))
        notice_add(arena, notices, (struct concern){0}, "%s: its transparency is ignored", path);
    stbi_image_free(pixels);
    return true;
}

static void turn_upright(struct arena *arena, const char *path, struct orientation turn,
                         struct image *image, struct notices *notices)
{
    if (!turn.mirrors_x && !turn.mirrors_y && !turn.transposes)
        return;
    notice_add(arena, notices, (struct concern){0},
               "%s: turned upright, as its EXIF orientation says", path);
    const struct image from = *image;
    *image = make_image(arena, turn.transposes ? from.height : from.width,
                        turn.transposes ? from.width : from.height, from.channels);
    for (int64_t i = 0; i < from.width * from.height; i++) {
        const int64_t x = turn.mirrors_x ? from.width - 1 - i % from.width : i % from.width;
        const int64_t y = turn.mirrors_y ? from.height - 1 - i / from.width : i / from.width;
        const int64_t place = turn.transposes ? x * image->width + y : y * image->width + x;
        memcpy(image->samples + place * from.channels, from.samples + i * from.channels,
               (size_t)from.channels * sizeof(float));
    }
}

/* Bilinear. When shrinking, the filter widens so that every source pixel counts. */
static float resample(const float *line, int64_t stride, int64_t count, double scale, int64_t at)
{
    const double centre = ((double)at + 0.5) * scale;
    const double radius = fmax(scale, 1);
    const int64_t end = (int64_t)fmin(ceil(centre + radius), (double)count);
    double sum = 0;
    double weights = 0;
    for (int64_t i = (int64_t)fmax(centre - radius, 0); i < end; i++) {
        const double weight = fmax(1 - fabs((double)i + 0.5 - centre) / radius, 0);
        sum += weight * line[i * stride];
        weights += weight;
    }
    return (float)(sum / weights);
}

/* Resizes the rows and transposes, so that doing it twice resizes both ways. */
static struct image resize_rows(struct arena *arena, const struct image *from, int64_t width)
{
    const struct image to = make_image(arena, from->height, width, from->channels);
    const double scale = (double)from->width / (double)width;
    for (int64_t y = 0; y < from->height; y++) {
        const float *row = from->samples + y * from->width * from->channels;
        for (int64_t x = 0; x < width; x++)
            for (int64_t c = 0; c < to.channels; c++)
                to.samples[(x * to.width + y) * to.channels + c] =
                    resample(row + c, from->channels, from->width, scale, x);
    }
    return to;
}

static void fit_size(struct arena *arena, const char *path, const int64_t *wanted,
                     struct image *image, struct notices *notices)
{
    const int64_t height = wanted[0] == ANY_SIZE ? image->height : wanted[0];
    const int64_t width = wanted[1] == ANY_SIZE ? image->width : wanted[1];
    if (width == image->width && height == image->height)
        return;
    notice_add(arena, notices, (struct concern){0},
               "%s: resized from %lldx%lld to the model's %lldx%lld", path, (long long)image->width,
               (long long)image->height, (long long)width, (long long)height);
    const struct image halfway = resize_rows(arena, image, width);
    *image = resize_rows(arena, &halfway, height);
}

static void fill_tensor(struct arena *arena, const struct image *image, struct layout layout,
                        struct host_tensor *tensor)
{
    tensor->dims[0] = 1;
    tensor->dims[layout.height_axis] = image->height;
    tensor->dims[layout.height_axis + 1] = image->width;
    if (layout.channel_axis >= 0)
        tensor->dims[layout.channel_axis] = image->channels;
    void *data = tensor_allocate(arena, tensor);
    const int64_t count = tensor_count(tensor);
    for (int64_t i = 0; i < count; i++) {
        const double sample = image->samples[i];
        const union scalar x = {.f = tensor->type == TYPE_U8 ? rint(sample * UINT8_MAX) : sample};
        scalar_store_packed(tensor->type, data, tensor_position(layout, image, i),
                            scalar_cast(tensor->type, TYPE_F64, x));
    }
}

bool picture_decode(struct arena *arena, const char *path, struct bytes file,
                    const struct host_tensor *port, struct host_tensor *tensor,
                    struct notices *notices, struct error *err)
{
    struct layout layout;
    if (!find_layout(port, &layout) || (!dtype_is_float(port->type) && port->type != TYPE_U8))
        return error_set(err,
                         "input '%s' is %s %s, which is not one picture in floats or uint8 with 1, "
                         "3 or 4 channels; give a .npy file instead",
                         port->name, dtype_numpy_name(port->type), dims_text(arena, port));
    struct image image;
    const int64_t channels = layout.channel_axis < 0 ? 1 : port->dims[layout.channel_axis];
    if (!load_image(arena, path, file, channels, &image, notices, err))
        return false;
    turn_upright(arena, path, exif_orientation(file), &image, notices);
    fit_size(arena, path, port->dims + layout.height_axis, &image, notices);
    *tensor = *port;
    fill_tensor(arena, &image, layout, tensor);
    return true;
}

static const uint8_t *quantise(struct arena *arena, const struct host_tensor *tensor,
                               struct layout layout, const struct image *image,
                               struct notices *notices)
{
    const double white = dtype_is_float(tensor->type) || tensor->type == TYPE_BOOL ? 1 : UINT8_MAX;
    const int64_t count = tensor_count(tensor);
    uint8_t *samples = arena_alloc(arena, (size_t)count);
    int64_t clipped = 0;
    for (int64_t i = 0; i < count; i++) {
        const double number = tensor_number(tensor, tensor_position(layout, image, i));
        const double level = rint(number * UINT8_MAX / white);
        samples[i] = (uint8_t)fmin(fmax(level, 0), UINT8_MAX);
        clipped += samples[i] != level;
    }
    if (clipped > 0)
        notice_add(arena, notices, (struct concern){0},
                   "output '%s': clipped %lld value%s to the range 0 to %g", tensor->name,
                   (long long)clipped, clipped == 1 ? "" : "s", white);
    return samples;
}

struct png_sink {
    struct arena *arena;
    struct bytes *png;
};

/* stb hands over a PNG in one piece. */
static void keep_png(void *context, void *data, int size)
{
    const struct png_sink *sink = context;
    *sink->png = (struct bytes){arena_copy(sink->arena, data, (size_t)size), (size_t)size};
}

bool picture_encode(struct arena *arena, const struct host_tensor *tensor, struct bytes *png,
                    struct notices *notices, struct error *err)
{
    struct layout layout;
    const int64_t count = tensor_count(tensor);
    if (!find_layout(tensor, &layout) || count == 0 || count > MAX_PNG_BYTES)
        return error_set(err,
                         "output '%s' has shape %s, which is not one picture with 1, 3 or 4 "
                         "channels; use --format npy",
                         tensor->name, dims_text(arena, tensor));
    const struct image image = {
        .height = tensor->dims[layout.height_axis],
        .width = tensor->dims[layout.height_axis + 1],
        .channels = layout.channel_axis < 0 ? 1 : tensor->dims[layout.channel_axis],
    };
    struct png_sink sink = {arena, png};
    return stbi_write_png_to_func(keep_png, &sink, (int)image.width, (int)image.height,
                                  (int)image.channels,
                                  quantise(arena, tensor, layout, &image, notices), 0) ||
           error_set(err, "output '%s': out of memory for the picture", tensor->name);
}
