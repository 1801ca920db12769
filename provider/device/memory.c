#include "provider/device/memory.h"

#include "base/os/memory.h"

enum {
    SMALLEST_BLOCK_BYTES = 256,
    SIZES_PER_DOUBLING = 8,
    /* Idle blocks may take this much more than the tensors ever did at one time. */
    IDLE_ALLOWANCE_BYTES = 16 << 20,
    MOST_IDLE_FREES = 4096 /* a block goes if it is not reused while so many others are freed */
};

struct block {
    char *address;
    size_t bytes;
    struct device *device;
    cl_mem buffer;
    bool is_pinned;
    uint64_t freed_at; /* by the memory's clock; 0 while it is in use */
};

/* Few sizes, so that a tensor that grows from run to run can mostly reuse its block. */
static size_t round_size(size_t bytes)
{
    size_t step = SMALLEST_BLOCK_BYTES;
    while (step <= bytes / SIZES_PER_DOUBLING / 2)
        step *= 2;
    return (bytes + step - 1) / step * step;
}

static bool create_block(struct block *block)
{
    const cl_mem_flags flags = CL_MEM_READ_WRITE | (block->is_pinned ? CL_MEM_ALLOC_HOST_PTR : 0);
    block->buffer = OPENCL(clCreateBuffer)(block->device->context, flags, block->bytes, NULL, NULL);
    if (!block->buffer)
        return false;
    if (block->is_pinned)
        block->address = OPENCL(clEnqueueMapBuffer)(block->device->queue, block->buffer, CL_TRUE,
                                                    CL_MAP_READ | CL_MAP_WRITE, 0, block->bytes, 0,
                                                    NULL, NULL, NULL);
    else
        block->address = os_reserve_addresses(block->bytes);
    if (block->address)
        return true;
    (void)OPENCL(clReleaseMemObject)(block->buffer);
    return false;
}

static void destroy_block(const struct block *block)
{
    if (block->is_pinned) {
        (void)OPENCL(clEnqueueUnmapMemObject)(block->device->queue, block->buffer, block->address,
                                              0, NULL, NULL);
        (void)OPENCL(clFinish)(block->device->queue);
    } else {
        os_release_addresses(block->address, block->bytes);
    }
    (void)OPENCL(clReleaseMemObject)(block->buffer);
}

/* How many blocks start at or before the address. */
static size_t count_up_to(const struct memory *memory, const void *address)
{
    size_t low = 0;
    size_t high = memory->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if ((uintptr_t)memory->blocks[middle].address <= (uintptr_t)address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct block *add_block(struct memory *memory, struct block block)
{
    if (memory->count == memory->capacity) {
        struct block *blocks = realloc(memory->blocks, (2 * memory->count + 16) * sizeof block);
        if (!blocks)
            return NULL;
        memory->blocks = blocks;
        memory->capacity = 2 * memory->count + 16;
    }
    if (!create_block(&block))
        return NULL;
    const size_t position = count_up_to(memory, block.address);
    struct block *added = &memory->blocks[position];
    memmove(added + 1, added, (memory->count++ - position) * sizeof block);
    *added = block;
    return added;
}

/* Destroys idle blocks, the longest idle first, until they take no more than so many bytes. */
static void trim(struct memory *memory, size_t most_bytes)
{
    for (;;) {
        struct block *oldest = NULL;
        for (struct block *b = memory->blocks; b != memory->blocks + memory->count; b++)
            if (b->freed_at && (!oldest || b->freed_at < oldest->freed_at))
                oldest = b;
        if (!oldest || (memory->idle_bytes <= most_bytes &&
                        memory->clock - oldest->freed_at < MOST_IDLE_FREES))
            return;
        memory->idle_bytes -= oldest->bytes;
        destroy_block(oldest);
        memory->count--;
        memmove(oldest, oldest + 1,
                (size_t)(memory->blocks + memory->count - oldest) * sizeof *oldest);
    }
}

/* The first that fits, so that equal runs get the same buffers and kernels keep their arguments. */
static struct block *reuse_block(struct memory *memory, const struct block *wanted)
{
    for (size_t i = 0; i < memory->count; i++) {
        struct block *block = &memory->blocks[i];
        if (block->freed_at && block->bytes == wanted->bytes && block->device == wanted->device &&
            block->is_pinned == wanted->is_pinned) {
            block->freed_at = 0;
            memory->idle_bytes -= block->bytes;
            return block;
        }
    }
    return NULL;
}

void *memory_allocate(struct memory *memory, struct device *device, size_t bytes, bool is_pinned)
{
    if (bytes == 0 || bytes > SIZE_MAX / 2)
        return NULL;
    struct block wanted = {.bytes = round_size(bytes), .device = device, .is_pinned = is_pinned};
    pthread_mutex_lock(&memory->mutex);
    const struct block *block = reuse_block(memory, &wanted);
    if (!block) {
        trim(memory, memory->most_used_bytes + IDLE_ALLOWANCE_BYTES);
        block = add_block(memory, wanted);
    }
    if (!block) {
        trim(memory, 0);
        wanted.bytes = bytes;
        block = add_block(memory, wanted);
    }
    void *address = block ? block->address : NULL;
    memory->used_bytes += block ? block->bytes : 0;
    if (memory->used_bytes > memory->most_used_bytes)
        memory->most_used_bytes = memory->used_bytes;
    pthread_mutex_unlock(&memory->mutex);
    return address;
}

void memory_free(struct memory *memory, void *address)
{
    pthread_mutex_lock(&memory->mutex);
    const size_t count = count_up_to(memory, address);
    struct block *block = count > 0 ? &memory->blocks[count - 1] : NULL;
    if (block && block->address == address && !block->freed_at) {
        block->freed_at = ++memory->clock;
        memory->used_bytes -= block->bytes;
        memory->idle_bytes += block->bytes;
    }
    pthread_mutex_unlock(&memory->mutex);
}

void memory_drop_idle(struct memory *memory)
{
    pthread_mutex_lock(&memory->mutex);
    trim(memory, 0);
    memory->most_used_bytes = memory->used_bytes;
    pthread_mutex_unlock(&memory->mutex);
}

void memory_close(struct memory *memory)
{
    for (size_t i = 0; i < memory->count; i++)
        destroy_block(&memory->blocks[i]);
    free(memory->blocks);
}

bool memory_find(struct memory *memory, const void *address, size_t bytes, struct place *place)
{
    pthread_mutex_lock(&memory->mutex);
    const size_t count = count_up_to(memory, address);
    const struct block block = count > 0 ? memory->blocks[count - 1] : (struct block){0};
    pthread_mutex_unlock(&memory->mutex);
    *place = (struct place){block.device, block.buffer,
                            .offset = (uintptr_t)address - (uintptr_t)block.address};
    return block.buffer && !block.freed_at && !block.is_pinned && bytes <= block.bytes &&
           place->offset <= block.bytes - bytes;
}

bool is_device_memory(const struct ort *ort, const OrtMemoryDevice *kind)
{
    return ort->ep->MemoryDevice_GetVendorId(kind) == MEMORY_VENDOR_ID &&
           ort->ep->MemoryDevice_GetMemoryType(kind) == OrtDeviceMemoryType_DEFAULT;
}

OrtStatus *memory_locate(struct memory *memory, const OrtValue *tensor, struct place *place,
                         size_t *bytes)
{
    const struct ort *ort = memory->ort;
    const void *address = NULL;
    TRY(ort->api->GetTensorSizeInBytes(tensor, bytes));
    TRY(ort->api->GetTensorData(tensor, &address));
    *place = (struct place){.host = (char *)address};
    if (*bytes == 0 || !is_device_memory(ort, ort->ep->Value_GetMemoryDevice(tensor)) ||
        memory_find(memory, address, *bytes, place))
        return NULL;
    if (!address)
        return ort_error(ort, ORT_FAIL, "the OpenCL device has no room for a tensor of %zu bytes",
                         *bytes);
    return ort_error(
        ort, ORT_INVALID_ARGUMENT,
        "a tensor is said to be on the OpenCL device, but is not in memory from this "
        "provider's allocator; allocate it there, and register the provider only once");
}
