// Makes the calls on its standard input, and writes out each one's result and then all its buffers.
// This is how the kernel is tested on a processor for which there is no Python here.
#include <stdio.h>

#include "serial_call.h"

#define MAX_INPUT (1 << 28)

int main(void) {
    static SerialCall serial;
    static uint8_t bytes[MAX_INPUT], scratch[SCRATCH_BYTES];
    for (Buffer input = {bytes, fread(bytes, 1, sizeof bytes, stdin)}; input.size; release_call(&serial)) {
        if (!take_call(&serial, &input, MAX_INPUT)) return 1;
        int64_t result = serial.call->run(serial.arguments, (Scratch){scratch, sizeof scratch});
        fwrite(&result, sizeof result, 1, stdout);
        for (size_t at = 0; at < serial.count; at++)
            fwrite(serial.buffers[at].data, 1, serial.buffers[at].size, stdout);
    }
    return 0;
}
