#include "tune/process.h"

#include "base/os/paths.h"
#include "base/timing.h"
#include "tune/spawn.h"

#include <stdlib.h>
#include <string.h>

enum {
    QUOTED_LOG_BYTES = 600,
    ENDING_BYTES = 64
};

struct header {
    int64_t tag;
    uint64_t size;
};

const char *own_executable(struct arena *arena)
{
    char *path = arena_alloc(arena, OS_PATH_BYTES);
    os_own_executable(path);
    return path;
}

static bool send_message(os_file channel, int tag, struct pieces pieces)
{
    struct header header = {tag, pieces_size(pieces)};
    bool ok = channel_transfer(channel, &header, sizeof header, true);
    for (int i = 0; ok && i < pieces.count; i++)
        ok = channel_transfer(channel, (void *)pieces.items[i].data, pieces.items[i].size, true);
    return ok;
}

static bool receive_message(os_file channel, struct arena *arena, struct message *message)
{
    struct header header;
    if (!channel_transfer(channel, &header, sizeof header, false))
        return false;
    void *data = arena_alloc(arena, header.size + 1);
    *message = (struct message){(int)header.tag, data, header.size};
    return channel_transfer(channel, data, header.size, false);
}

void child_send_pieces(const struct child *child, struct pieces pieces)
{
    if (!send_message(child->channel, 0, pieces))
        child_kill(child);
}

void child_send(const struct child *child, const void *data, size_t size)
{
    child_send_pieces(child, (struct pieces){&(struct bytes){data, size}, 1, 1});
}

void child_expect(struct child *child, int seconds)
{
    child->patience = seconds;
    child->since_ms = milliseconds_now();
}

void children_stop(struct child *children, int count)
{
    /* All are killed first, so that they leave side by side. */
    for (int i = 0; i < count; i++)
        if (children[i].process)
            child_kill(&children[i]);
    for (int i = 0; i < count; i++)
        if (children[i].process)
            child_reap(&children[i], (char[ENDING_BYTES]){0}, ENDING_BYTES);
}

static const char *quote_log(const struct child *child, struct arena *arena)
{
    char text[QUOTED_LOG_BYTES + 1] = "";
    struct os_status log = {0};
    (void)os_file_status(child->log, &log);
    int64_t count = os_read_at(child->log, text, QUOTED_LOG_BYTES,
                               log.size > QUOTED_LOG_BYTES ? log.size - QUOTED_LOG_BYTES : 0);
    while (count > 0 && (text[count - 1] == '\n' || text[count - 1] == '\r'))
        text[--count] = '\0';
    return count > 0 ? arena_printf(arena, ", after printing:\n%s", text) : "";
}

static struct message give_up_on(struct child *child, int tag, struct arena *arena)
{
    const char *quote = quote_log(child, arena);
    const int patience = child->patience;
    char ending[ENDING_BYTES];
    child_reap(child, ending, sizeof ending);
    const char *text =
        tag == MESSAGE_HUNG
            ? arena_printf(arena, "the driver did not answer within %d s%s", patience, quote)
            : arena_printf(arena, "the driver crashed (%s)%s", ending, quote);
    return (struct message){tag, text, strlen(text)};
}

int children_await(struct child *children, int count, int milliseconds, struct arena *arena,
                   struct message *message)
{
    bool is_ready[MOST_CHILDREN] = {0};
    channels_await(children, count, milliseconds, is_ready);
    for (int i = 0; i < count; i++) {
        struct child *child = &children[i];
        const bool is_late =
            child->patience && milliseconds_now() > child->since_ms + 1e3 * child->patience;
        if (!is_ready[i] && !is_late)
            continue;
        if (!is_ready[i])
            *message = give_up_on(child, MESSAGE_HUNG, arena);
        else if (!receive_message(child->channel, arena, message))
            *message = give_up_on(child, MESSAGE_CRASHED, arena);
        child->patience = 0;
        return i;
    }
    return -1;
}

bool parent_connect(struct parent *parent, struct error *err)
{
    return take_channel(parent) ||
           error_set(err, "this command is only for the processes that clonx itself starts");
}

struct message parent_receive(const struct parent *parent, struct arena *arena)
{
    struct message message;
    if (!receive_message(parent->channel, arena, &message))
        _Exit(1);
    return message;
}

void parent_send(const struct parent *parent, int tag, const void *data, size_t size)
{
    if (!empty_own_log() ||
        !send_message(parent->channel, tag, (struct pieces){&(struct bytes){data, size}, 1, 1}))
        _Exit(1);
}

bool parent_send_failure(const struct parent *parent, const struct error *err)
{
    parent_send(parent, MESSAGE_FAILED, err->message, strlen(err->message));
    return false;
}
