/* An index below a length. */
#include <stdlib.h>
size_t nondet_size(void);

unsigned char compute_checksum(const unsigned char *data, size_t length) {
    unsigned char checksum = 0;
    for (size_t i = 0; i < length; i++) {
        checksum ^= data[i];
    }
    return checksum;
}

int main(void) {
    size_t length = nondet_size();
    __CPROVER_assume(length <= 1 << 30);
    unsigned char *data = malloc(length);
    return data ? compute_checksum(data, length) : 0;
}
