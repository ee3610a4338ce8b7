// libFuzzer's target for every call of the kernel. .ci/fuzz builds and runs it.
#include <errno.h>
#include <sanitizer/asan_interface.h>
#include <sys/types.h>

#include "pretend_libopus.h"
#include "serial_call.h"

#define MAX_BUFFER_BYTES (4 << 20)
#define FENCE 256

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
void *__real_take_scratch(Scratch *scratch, size_t size);

static SerialCall serial;
static Buffer only_file;
static uint8_t *scratch_memory;
static size_t scratch_used;

// The kernel is compiled to call these three, so no input reaches a real path or descriptor.
// Every file is the call's largest given buffer, and it comes in short and interrupted reads.
int pretend_open(const char *path, int flags, ...) { return (void)flags, strlen(path) % 2 ? 3 : -1; }
int pretend_close(int descriptor) { return (void)descriptor, 0; }

ssize_t pretend_pread(int descriptor, void *to, size_t size, off_t offset) {
    static unsigned turn;
    errno = ++turn % 4 ? EIO : EINTR;
    if (errno == EINTR || descriptor != 3 || !holds(only_file, offset, 0)) return -1;
    size_t left = only_file.size - (size_t)offset;
    size = size < left ? size : left;
    size = size < 1000 ? size : 1000;
    memcpy(to, only_file.data + offset, size);
    return (ssize_t)size;
}

// Scratch memory is poisoned but for the parts that were taken, and a fence follows each part.
void *__wrap_take_scratch(Scratch *scratch, size_t size) {
    uint8_t *memory = __real_take_scratch(scratch, size);
    if (!memory || !__real_take_scratch(scratch, FENCE)) return NULL;
    ASAN_UNPOISON_MEMORY_REGION(memory, size);
    if (scratch_used < SCRATCH_BYTES - scratch->left) scratch_used = SCRATCH_BYTES - scratch->left;
    return memory;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    libopus = PRETEND_LIBOPUS;
    if (!scratch_memory) scratch_memory = calloc(scratch_used = SCRATCH_BYTES, 1);
    if (take_call(&serial, &(Buffer){(uint8_t *)data, size}, MAX_BUFFER_BYTES)) {
        only_file = serial.given[0];
        for (size_t at = 0; at < serial.count; at++)
            if (serial.given[at].size > only_file.size) only_file = serial.given[at];
        ASAN_POISON_MEMORY_REGION(scratch_memory, scratch_used);
        scratch_used = 0;
        serial.call->run(serial.arguments, (Scratch){scratch_memory, SCRATCH_BYTES});
    }
    release_call(&serial);
    return 0;
}

// Moves a number of 4 or 8 bytes a little, or to near a power of two.
static void change_number(Buffer bytes, unsigned *seed) {
    size_t width = rand_r(seed) % 2 ? 4 : 8, count = bytes.size / width;
    if (!count) return;
    if (count > 16 && rand_r(seed) % 4 == 0) count = 16;  // Headers come first.
    uint8_t *place = bytes.data + (size_t)rand_r(seed) % count * width;
    uint64_t number = 0;
    memcpy(&number, place, width);
    if (rand_r(seed) % 2) number = (rand_r(seed) % 4 ? (uint64_t)1 : UINT64_MAX) << (size_t)rand_r(seed) % (8 * width);
    number += (uint64_t)(rand_r(seed) % 5 - 2);
    memcpy(place, &number, width);
}

// Most changes stay inside one buffer, since moving bytes would only break the call's own framing.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    bool is_call = take_call(&serial, &(Buffer){data, size}, MAX_BUFFER_BYTES);
    release_call(&serial);
    if (!is_call || rand_r(&seed) % 32 == 0) return LLVMFuzzerMutate(data, size, max_size);
    Buffer bytes = serial.given[(size_t)rand_r(&seed) % serial.count];
    Buffer other = serial.given[(size_t)rand_r(&seed) % serial.count];
    if (other.size > bytes.size) bytes = other;
    if (!bytes.size || rand_r(&seed) % 16 == 0)
        change_number((Buffer){bytes.data - 8, 4}, &seed);  // The buffer's size.
    else if (rand_r(&seed) % 2)
        change_number(bytes, &seed);
    else
        LLVMFuzzerMutate(bytes.data, bytes.size, bytes.size);
    return size;
}
