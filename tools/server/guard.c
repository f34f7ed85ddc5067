#include "server/guard.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>

enum { MAX_NAME = 256 };

static bool lists(dnk_server_names names, const char *name) {
    for (size_t i = 0; i < names.count; i++) {
        if (strcasecmp(names.items[i], name) == 0) return true;
    }
    return false;
}

/* The name in "name:port" or "[address]:port". Returns false if the text is neither. */
static bool split_name(const char *authority, char name[MAX_NAME]) {
    const bool bracketed = authority[0] == '[';
    const char *start = authority + bracketed;
    const size_t size = strcspn(start, bracketed ? "]" : ":");
    if (size >= MAX_NAME || (bracketed && start[size] != ']')) return false;
    const char *port = start + size + bracketed;
    if (*port && (*port != ':' || port[1 + strspn(port + 1, "0123456789")])) return false;
    memcpy(name, start, size);
    name[size] = '\0';
    return true;
}

/* An address is always safe: no page can change what it means. */
static bool is_ours(const dnk_server_options *options, const char *name) {
    struct in6_addr address;
    return inet_pton(AF_INET, name, &address) == 1 || inet_pton(AF_INET6, name, &address) == 1 ||
           strcasecmp(name, "localhost") == 0 || strcasecmp(name, options->host) == 0 || lists(options->hosts, name);
}

bool dnk_server_check_host(const dnk_server_options *options, const char *host, dnk_server_problem *problem) {
    char name[MAX_NAME];
    if (!host || (split_name(host, name) && is_ours(options, name))) return true;
    return dnk_server_fail(problem, 403, "host_not_allowed", "the host '%.200s' is not allowed (--allow-host)", host);
}

bool dnk_server_shares_with(const dnk_server_options *options, const char *origin) {
    return origin && lists(options->origins, origin);
}

/* Behind a proxy that rewrites Host, our own page is known by its name. */
static bool is_own_page(const dnk_server_options *options, const char *host, const char *origin) {
    const char *mark = strstr(origin, "://");
    if (!mark) return false;
    const char *authority = mark + strlen("://");
    char name[MAX_NAME];
    return (host && strcasecmp(authority, host) == 0) || (split_name(authority, name) && lists(options->hosts, name));
}

bool dnk_server_check_origin(const dnk_server_options *options, const char *host, const char *origin,
                             dnk_server_problem *problem) {
    if (!origin || is_own_page(options, host, origin) || dnk_server_shares_with(options, origin)) return true;
    return dnk_server_fail(problem, 403, "origin_not_allowed", "the origin '%.200s' is not allowed (--allow-origin)",
                           origin);
}

/* The time depends on the length of the guess alone. `key` is not empty. */
static bool is_key(const char *guess, const char *key) {
    const size_t guess_size = strlen(guess), key_size = strlen(key);
    volatile size_t difference = guess_size ^ key_size;
    for (size_t i = 0; i < guess_size; i++) difference |= (unsigned char)(guess[i] ^ key[i % key_size]);
    return difference == 0;
}

bool dnk_server_check_key(const dnk_server_options *options, const char *authorization, dnk_server_problem *problem) {
    static const char scheme[] = "Bearer ";
    if (!options->api_key) return true;
    if (!authorization || strncasecmp(authorization, scheme, sizeof scheme - 1) != 0) {
        return dnk_server_fail(problem, 401, "invalid_api_key", "send the API key, as 'Authorization: Bearer KEY'");
    }
    const char *guess = authorization + sizeof scheme - 1;
    return is_key(guess + strspn(guess, " "), options->api_key) ||
           dnk_server_fail(problem, 401, "invalid_api_key", "the API key is wrong");
}
