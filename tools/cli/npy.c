#include "cli/npy.h"

/* "\x93NUMPY", the version, and the little-endian size of the text that follows. That text is a Python dictionary,
 * padded with spaces and a line feed so that the elements start at a multiple of ALIGNMENT. */
enum { PREFIX_BYTES = 10, ALIGNMENT = 64, MAX_HEADER_BYTES = 128 + 24 * DNK_CLI_NPY_MAX_RANK };

dnk_status dnk_cli_npy_write_header(dnk_cli_output *output, const dnk_cli_npy_header *header, dnk_error *err) {
    const char order = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>';
    char bytes[MAX_HEADER_BYTES] = "\x93NUMPY\x01";
    size_t size = PREFIX_BYTES;
    size += (size_t)snprintf(bytes + size, sizeof bytes - size,
                             "{'descr': '%c%.4s', 'fortran_order': False, 'shape': (", order, header->type);
    for (size_t axis = 0; axis < header->rank; axis++) {
        size += (size_t)snprintf(bytes + size, sizeof bytes - size, "%zu, ", header->shape[axis]);
    }
    size += (size_t)snprintf(bytes + size, sizeof bytes - size, ")}");
    while ((size + 1) % ALIGNMENT) bytes[size++] = ' ';
    bytes[size++] = '\n';
    bytes[PREFIX_BYTES - 2] = (char)((size - PREFIX_BYTES) & 0xFF);
    bytes[PREFIX_BYTES - 1] = (char)((size - PREFIX_BYTES) >> 8);
    return dnk_cli_output_write(output, bytes, size, err);
}
