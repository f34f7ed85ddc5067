#include "server/fields.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

json_t *dnk_server_field(const json_t *object, const char *name) {
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

const char *dnk_server_c_string(const json_t *value) {
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}

bool dnk_server_is(const json_t *value, const char *text) {
    const char *theirs = dnk_server_c_string(value);
    return theirs && strcmp(theirs, text) == 0;
}

bool dnk_server_read_switch(const json_t *object, const char *name, bool *out, dnk_server_problem *problem) {
    const json_t *value = dnk_server_field(object, name);
    if (!value) return true;
    if (!json_is_boolean(value)) return dnk_server_invalid(problem, name, "must be true or false");
    *out = json_is_true(value);
    return true;
}

bool dnk_server_read_real(const json_t *object, const char *name, double min, double max, float *out,
                          dnk_server_problem *problem) {
    const json_t *value = dnk_server_field(object, name);
    if (!value) return true;
    const double number = json_number_value(value);
    if (!json_is_number(value) || number < min || number > max) {
        return dnk_server_invalid(problem, name, "must be a number from %g to %g", min, max);
    }
    *out = (float)number;
    return true;
}

bool dnk_server_read_integer(const json_t *object, const char *name, int64_t min, int64_t max, int64_t *out,
                             dnk_server_problem *problem) {
    const json_t *value = dnk_server_field(object, name);
    if (!value) return true;
    const double real = json_real_value(value);
    const bool is_whole_real = json_is_real(value) && real == floor(real) && fabs(real) <= 0x1p53;
    const int64_t number = is_whole_real ? (int64_t)real : json_integer_value(value);
    if (!(is_whole_real || json_is_integer(value)) || number < min || number > max) {
        return dnk_server_invalid(problem, name, "must be an integer from %" PRId64 " to %" PRId64, min, max);
    }
    *out = number;
    return true;
}
