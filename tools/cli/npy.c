#include "cli/npy.h"

#include <stdlib.h>

#include "cli/input.h"

/* "\x93NUMPY", the version, and the little-endian size of the text that follows: in two bytes for version 1, and in
 * four after it. That text is a Python dictionary, padded with spaces and a line feed so that the elements start at a
 * multiple of ALIGNMENT. */
#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = 6, PREFIX_BYTES = 10, ALIGNMENT = 64, MAX_HEADER_BYTES = 128 + 24 * DNK_TOOL_MAX_RANK };

/* A code's digit is the size of an element. */
static const struct {
    const char *type;
    const char *code;
} types[] = {{"F32", "f4"}, {"F16", "f2"}, {"BF16", "V2"}, {"F64", "f8"}, {"I8", "i1"},  {"I16", "i2"},  {"I32", "i4"},
             {"I64", "i8"}, {"U8", "u1"},  {"U16", "u2"},  {"U32", "u4"}, {"U64", "u8"}, {"BOOL", "b1"}, {0}};

dnk_status dnk_cli_npy_write_header(dnk_cli_output *output, const dnk_tool_array *array, dnk_error *err) {
    size_t row = 0;
    while (types[row].type && strcmp(types[row].type, array->type) != 0) row++;
    if (!types[row].type) return dnk_cli_fail(err, DNK_UNSUPPORTED, "a .npy file cannot hold %s", array->type);
    char bytes[MAX_HEADER_BYTES] = MAGIC "\x01";
    size_t size = PREFIX_BYTES;
    size += (size_t)snprintf(bytes + size, sizeof bytes - size, "{'descr': '<%.2s', 'fortran_order': False, 'shape': (",
                             types[row].code);
    for (size_t axis = 0; axis < array->rank; axis++) {
        size += (size_t)snprintf(bytes + size, sizeof bytes - size, "%zu, ", array->shape[axis]);
    }
    size += (size_t)snprintf(bytes + size, sizeof bytes - size, ")}");
    while ((size + 1) % ALIGNMENT) bytes[size++] = ' ';
    bytes[size++] = '\n';
    bytes[PREFIX_BYTES - 2] = (char)((size - PREFIX_BYTES) & 0xFF);
    bytes[PREFIX_BYTES - 1] = (char)((size - PREFIX_BYTES) >> 8);
    return dnk_cli_output_write(output, bytes, size, err);
}

/* ---- Reading ---- */

typedef struct layout {
    size_t item_size;
    bool big_endian;
    bool fortran; /* The first axis varies fastest. */
} layout;

static dnk_status fail_header(dnk_error *err) {
    return dnk_cli_fail(err, DNK_INVALID_ARGUMENT, "its .npy header is damaged");
}

/* The text after `'key':`, or "". */
static const char *value_of(const char *header, const char *key) {
    const char *at = strstr(header, key);
    if (!at) return "";
    at += strlen(key);
    at += strspn(at, "'\" ");
    return *at == ':' ? at + 1 + strspn(at + 1, " ") : "";
}

static dnk_status read_type(const char *text, dnk_tool_array *out, layout *how, dnk_error *err) {
    if (*text == '[') return dnk_cli_fail(err, DNK_UNSUPPORTED, "arrays of records are not supported");
    if (*text != '\'' && *text != '"') return fail_header(err);
    const char *code = ++text;
    code += strspn(code, "<>|=") > 0;
    how->big_endian = *text == '>';
    for (size_t row = 0; types[row].type; row++) {
        if (strncmp(code, types[row].code, 2) != 0 || code[2] != text[-1]) continue;
        out->type = types[row].type;
        how->item_size = (size_t)(code[1] - '0');
        return DNK_OK;
    }
    return dnk_cli_fail(err, DNK_UNSUPPORTED, "the NumPy type '%.*s' is not supported; give floats, integers or bools",
                        (int)strspn(text, "<>|=0123456789abcdefghijklmnopqrstuvwxyzMOSUV[]"), text);
}

static dnk_status read_shape(const char *text, size_t item_size, dnk_tool_array *out, dnk_error *err) {
    if (*text++ != '(') return fail_header(err);
    size_t extent = out->bytes = item_size; /* As if no axis were empty. */
    for (text += strspn(text, " "); *text != ')'; text += strspn(text, "L, ")) {
        if (*text < '0' || *text > '9') return fail_header(err);
        if (out->rank == DNK_TOOL_MAX_RANK) {
            return dnk_cli_fail(err, DNK_LIMIT_EXCEEDED, "its rank is over the limit of %d", DNK_TOOL_MAX_RANK);
        }
        char *end = NULL;
        const unsigned long long size = strtoull(text, &end, 10);
        if (__builtin_mul_overflow(extent, size ? size : 1, &extent) || extent > PTRDIFF_MAX) return fail_header(err);
        out->shape[out->rank++] = (size_t)size;
        out->bytes *= (size_t)size;
        text = end;
    }
    return DNK_OK;
}

/* Cuts the header off with a NUL, and finds where the elements start. */
static dnk_status read_header(dnk_cli_text file, dnk_tool_array *out, layout *how, size_t *out_start, dnk_error *err) {
    const uint8_t *bytes = (const uint8_t *)file.data;
    if (file.size < PREFIX_BYTES + 2 || memcmp(bytes, MAGIC, MAGIC_BYTES) != 0) {
        return dnk_cli_fail(err, DNK_INVALID_ARGUMENT, "it is not a .npy file; numpy.save writes one");
    }
    const int version = bytes[MAGIC_BYTES];
    if (version < 1 || version > 3) {
        return dnk_cli_fail(err, DNK_UNSUPPORTED, "version %d of .npy is not supported", version);
    }
    const size_t first = version == 1 ? PREFIX_BYTES : PREFIX_BYTES + 2;
    size_t size = 0;
    for (size_t i = first; i-- > PREFIX_BYTES - 2;) size = size << 8 | bytes[i];
    if (size == 0 || size > file.size - first) return fail_header(err);
    *out_start = first + size;
    file.data[*out_start - 1] = '\0';
    const char *header = file.data + first;
    const char *order = value_of(header, "fortran_order");
    how->fortran = strncmp(order, "True", 4) == 0;
    if (!how->fortran && strncmp(order, "False", 5) != 0) return fail_header(err);
    DNK_CLI_TRY(read_type(value_of(header, "descr"), out, how, err));
    return read_shape(value_of(header, "shape"), how->item_size, out, err);
}

/* Where row-major element `index` lies in Fortran's order. */
static size_t fortran_index(const dnk_tool_array *array, size_t index) {
    size_t result = 0;
    for (size_t axis = array->rank; axis-- > 0; index /= array->shape[axis]) {
        result = result * array->shape[axis] + index % array->shape[axis];
    }
    return result;
}

static void copy_elements(const char *from, const dnk_tool_array *array, const layout *how, char *to) {
    const size_t size = how->item_size;
    for (size_t index = 0; index * size < array->bytes; index++) {
        const char *item = from + size * (how->fortran ? fortran_index(array, index) : index);
        for (size_t i = 0; i < size; i++) *to++ = item[how->big_endian ? size - 1 - i : i];
    }
}

static dnk_status parse(dnk_cli_text file, dnk_tool_array *out, dnk_error *err) {
    layout how = {0};
    size_t start = 0;
    DNK_CLI_TRY(read_header(file, out, &how, &start, err));
    if (file.size - start != out->bytes) {
        return dnk_cli_fail(err, DNK_INVALID_ARGUMENT, "it has %zu bytes of elements, and its shape needs %zu",
                            file.size - start, out->bytes);
    }
    char *data = malloc(out->bytes + 1);
    if (!data) return dnk_cli_fail_memory(err);
    copy_elements(file.data + start, out, &how, data);
    out->data = data;
    return DNK_OK;
}

dnk_status dnk_cli_npy_read(const char *path, dnk_tool_array *out, dnk_error *err) {
    *out = (dnk_tool_array){0};
    dnk_cli_text file;
    DNK_CLI_TRY(dnk_cli_read_bytes(path, &file, err));
    const dnk_status status = parse(file, out, err);
    free(file.data);
    if (status != DNK_OK) dnk_cli_error_prefix(err, dnk_cli_input_name(path));
    return status;
}
