/* The values of `format`. Each pattern leaves out rare spellings, such as leap seconds, that some parsers refuse. */
#include "base/size.h"
#include "constrain/regex.h"

#define YEAR "([1-9]\\d{3}|0[1-9]\\d\\d|00[1-9]\\d|000[1-9])"
#define BY_FOUR "(0[48]|[2468][048]|[13579][26])"
#define DAY "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
#define DATE "(" YEAR "-" DAY "|(\\d\\d" BY_FOUR "|" BY_FOUR "00)-02-29)"
#define CLOCK "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME CLOCK ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" CLOCK ")"
#define N "\\d{1,6}"
#define HOURS "T(" N "H(" N "M(" N "S)?)?|" N "M(" N "S)?|" N "S)"
#define DAYS "(" N "Y(" N "M(" N "D)?)?|" N "M(" N "D)?|" N "D)"
#define HEX "[0-9a-fA-F]"
#define UUID(version, variant) "^" HEX "{8}-" HEX "{4}-" version HEX "{3}-" variant HEX "{3}-" HEX "{12}$"
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define GROUP HEX "{1,4}"
#define GROUPS(more) "(" GROUP "(:" GROUP "){0," #more "})?"
#define LABEL "[a-zA-Z0-9](-?[a-zA-Z0-9]){0,23}"
#define HOST "(" LABEL "\\.){1,4}[a-zA-Z]{2,12}"
#define WORD "[a-zA-Z0-9_+-]+"
#define PART "([a-zA-Z0-9._~!$&'()*+,;=:@/-]|%" HEX HEX ")"
#define QUERY "(\\?(" PART "|\\?)*)?(#(" PART "|\\?)*)?"
#define URI "^[a-z][a-z0-9+.-]{0,15}://(" HOST "|localhost)(:[1-9]\\d{0,3})?(/" PART "*)?" QUERY "$"
#define SEXTET "[A-Za-z0-9+/]"
#define BASE64 "^(" SEXTET "{4})*(" SEXTET "[AQgw]==|" SEXTET "{2}[AEIMQUYcgkosw048]=)?$"

static const struct {
    const char *name, *pattern;
} FORMATS[] = {
    {"date", "^" DATE "$"},
    {"time", "^" TIME "$"},
    {"date-time", "^" DATE "T" TIME "$"},
    {"duration", "^P(" DAYS "(" HOURS ")?|" HOURS "|" N "W)$"},
    {"uuid", UUID(HEX, HEX)},
    {"uuid1", UUID("1", "[89abAB]")},
    {"uuid3", UUID("3", "[89abAB]")},
    {"uuid4", UUID("4", "[89abAB]")},
    {"uuid5", UUID("5", "[89abAB]")},
    {"uuid6", UUID("6", "[89abAB]")},
    {"uuid7", UUID("7", "[89abAB]")},
    {"uuid8", UUID("8", "[89abAB]")},
    {"ipv4", "^(" OCTET "\\.){3}" OCTET "$"},
    {"ipv6", "^((" GROUP ":){7}" GROUP
             "|" GROUPS(1) "::" GROUPS(4) "|" GROUPS(3) "::" GROUPS(2) "|" GROUPS(5) "::" GROUPS(0) ")$"},
    {"hostname", "^(" HOST "|localhost)$"},
    {"email", "^" WORD "(\\." WORD ")*@" HOST "$"},
    {"uri", URI},
    {"uri-reference", URI},
    {"byte", BASE64},
    {"base64", BASE64},
    {"binary", ""},
    {"password", ""},
    {"path", ""},
};

const char *dnk_format_pattern(const char *format) {
    for (size_t i = 0; i < DNK_COUNT_OF(FORMATS); i++) {
        if (strcmp(FORMATS[i].name, format) == 0) return FORMATS[i].pattern;
    }
    return NULL;
}
