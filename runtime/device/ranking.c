#include "runtime/device/ranking.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

const char *clx_device_kind(const struct clx_description *about)
{
    return about->is_gpu ? "gpu" : "cpu";
}

static bool contains(const char *text, const char *part)
{
    for (; *text; text++) {
        size_t i = 0;
        while (part[i] && tolower((unsigned char)text[i]) == tolower((unsigned char)part[i]))
            i++;
        if (!part[i])
            return true;
    }
    return false;
}

static bool matches(const struct clx_description *about, size_t index, const char *selector)
{
    const size_t digits = strspn(selector, "0123456789");
    if (!selector[0])
        return true;
    if (!selector[digits] && digits <= 2)
        return strtoul(selector, NULL, 10) == index;
    if (strcmp(selector, "gpu") == 0 || strcmp(selector, "cpu") == 0)
        return strcmp(selector, clx_device_kind(about)) == 0;
    return contains(about->title, selector) || contains(about->vendor, selector) ||
           contains(about->platform, selector) || contains(about->platform_version, selector);
}

/* Drivers do not say which card a device is, so any GPU of the same family may be the same one. */
static bool has_better_driver(const struct clx_device_list *list,
                              const struct clx_description *about)
{
    for (size_t i = 0; about->is_gpu && about->is_clover && i < list->count; i++) {
        const struct clx_description *other = &list->items[i];
        if (other->is_gpu && !other->is_clover && strcmp(other->family, about->family) == 0)
            return true;
    }
    return false;
}

static enum clx_class class_of(const struct clx_device_list *list, size_t index)
{
    return has_better_driver(list, &list->items[index]) ? CLX_GPU_BY_OLD_DRIVER
                                                        : list->items[index].device_class;
}

static double speed_of(const struct clx_description *about)
{
    return (double)about->compute_units * about->unit_lanes * about->megahertz;
}

static bool is_better(const struct clx_device_list *list, size_t a, size_t b)
{
    if (class_of(list, a) != class_of(list, b))
        return class_of(list, a) > class_of(list, b);
    return speed_of(&list->items[a]) > speed_of(&list->items[b]);
}

struct clx_ranking clx_rank_devices(const struct clx_device_list *list, const char *selector)
{
    struct clx_ranking ranking = {0};
    for (size_t i = 0; i < list->count; i++) {
        if (!matches(&list->items[i], i, selector))
            continue;
        size_t place = ranking.count++;
        for (; place > 0 && is_better(list, i, ranking.items[place - 1]); place--)
            ranking.items[place] = ranking.items[place - 1];
        ranking.items[place] = i;
    }
    return ranking;
}
