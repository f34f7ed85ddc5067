/* Reads the fields of a request's objects. One that is absent or null leaves *out as it was. */
#ifndef DNK_SERVER_FIELDS_H
#define DNK_SERVER_FIELDS_H

#include "server/problem.h"

/* The field, or NULL if it is absent or null, or `object` is no object. */
json_t *dnk_server_field(const json_t *object, const char *name);

/* Whether the value is this string. */
bool dnk_server_is(const json_t *value, const char *text);

/* The value's text if it is a string with no NUL, and otherwise NULL. */
const char *dnk_server_c_string(const json_t *value);

bool dnk_server_read_switch(const json_t *object, const char *name, bool *out, dnk_server_problem *problem);
bool dnk_server_read_real(const json_t *object, const char *name, double min, double max, float *out,
                          dnk_server_problem *problem);

/* Takes 3.0 too, which is how some languages write 3. */
bool dnk_server_read_integer(const json_t *object, const char *name, int64_t min, int64_t max, int64_t *out,
                             dnk_server_problem *problem);

#endif
